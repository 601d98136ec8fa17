//! From a header's arrival at the listener until the node's pool has a transaction that it made due.

use std::{
    collections::BTreeMap,
    thread,
    time::{Duration, Instant, UNIX_EPOCH},
};

use alloy_consensus::TxEip1559;
use gaswise_schemas::{advice::AdviceEvent, block::BlockEvent};
use gaswise_testkit::{anonymous_rss_mb, fees, get, kafka_hosts};
use serde_json::json;

use crate::{
    latency::{BETWEEN_REQUESTS, HISTORY_BLOCKS, Spread},
    rig::{GWEI, Relayed, payment},
};

const SENDERS: usize = 1000;
const HELD: usize = 10_000;
const CLIENTS: usize = 4;
const SAMPLES: usize = 300;
/// Until the advisor no longer takes the jump to the high fee for a rise that any block may bring.
const SETTLING_BLOCKS: usize = 70;
/// Long enough for the receipt of the last sample to be read.
const BETWEEN_BLOCKS: Duration = Duration::from_millis(60);
/// Twice the history's usual fee, so that the advice is to wait.
const HIGH_FEE: u128 = 40 * GWEI;

pub fn run() {
    measure("embedded", None, &["listener,advisor,gateway"], 25);
    measure("Kafka", Some(&kafka_hosts()), &["listener", "advisor", "gateway"], 75);
}

fn measure(bus: &str, kafka: Option<&str>, processes: &[&str], target_ms: u32) {
    let mut relay = Relayed::with_history(kafka, &fees::reverting(HISTORY_BLOCKS, 1), 12);
    relay.advise_from(&relay.anvil.ws_url.clone(), processes);
    (0..SETTLING_BLOCKS).for_each(|_| relay.anvil.mine_at(HIGH_FEE as u64));
    relay.cluster.advice_at(relay.anvil.head());
    let alone = Vec::from_iter((0..SAMPLES).filter_map(|number| sample(&relay, number)));

    let started = Instant::now();
    thread::scope(|scope| {
        for client in 0..CLIENTS {
            let relay = &relay;
            scope.spawn(move || {
                for wallet in (client..SENDERS).step_by(CLIENTS).map(|number| relay.wallet(number))
                {
                    for nonce in 0..HELD / SENDERS {
                        let raw = wallet.sign(payment(nonce as u64)).hex;
                        let body = json!({"raw": raw, "deadline": "24h", "patience": "high"});
                        assert_eq!(relay.post(&body).unwrap().0, 202);
                    }
                }
            });
        }
    });
    let intake = HELD as f64 / started.elapsed().as_secs_f64();

    let loaded = Vec::from_iter((SAMPLES..2 * SAMPLES).filter_map(|number| sample(&relay, number)));
    assert_eq!(relay.totals()["held"], HELD);
    let memory_mb = anonymous_rss_mb(relay.cluster.process("gateway").id()).unwrap();
    relay.cluster.stop();
    let received =
        relay.cluster.events::<BlockEvent>().into_iter().filter_map(|event| match event {
            BlockEvent::Header(header) => Some((header.number, header.received_at_ms as f64)),
            _ => None,
        });
    let received: BTreeMap<u64, f64> = received.collect();
    let spread = |times: &[(u64, [f64; 2])], moment: usize| {
        Spread(times.iter().map(|(block, at)| at[moment] - received[block]).collect())
    };
    let (advised, pooled) = (spread(&loaded, 0), spread(&loaded, 1));
    println!(
        "{bus}, {HELD} held, header to first broadcast: {pooled} (target: p99 under {target_ms} ms)"
    );
    println!("{bus}, the same headers to advice: {advised} ({} samples)", loaded.len());
    println!("{bus}, to first broadcast with no others held: {}", spread(&alone, 1));
    println!(
        "{bus}, the relay's process: {memory_mb:.0} MB (target: under 300); intake {intake:.0} a second"
    );
}

/// The most that the base fee can be in the block after next, by the newest advice, and that advice's block.
fn worst_fee(relay: &Relayed) -> (f64, u64) {
    let event = get(&format!("{}/v1/advice/events", relay.cluster.url)).unwrap().1[0].take();
    let event: AdviceEvent = serde_json::from_value(event).unwrap();
    (event.base_fee_wei.0 as f64 * (1.0 + event.max_fee_rise_pct / 100.0), event.block)
}

/// Holds a transaction whose cap the next block makes unsafe, and mines that block. Gives its
/// number, and when a client first saw its advice and then the transaction, in Unix milliseconds.
fn sample(relay: &Relayed, number: usize) -> Option<(u64, [f64; 2])> {
    let (worst, head) = worst_fee(relay);
    let (safe, tip) = (worst * 1.0001, HIGH_FEE / 4);
    let raw = relay.wallet(SENDERS + number).sign(TxEip1559 {
        max_fee_per_gas: safe as u128 + tip,
        max_priority_fee_per_gas: tip,
        ..payment(0)
    });
    let body = json!({"raw": raw.hex, "deadline": "24h", "patience": "high"});
    assert_eq!(relay.post(&body).unwrap().1["state"], "held");
    thread::sleep(BETWEEN_BLOCKS);

    relay.anvil.mine_at((HIGH_FEE + HIGH_FEE / 2000 * (number as u128 + 1)) as u64);
    let when = |holds: &dyn Fn() -> bool| {
        let started = Instant::now();
        while !holds() {
            assert!(started.elapsed().as_secs() < 30, "{}", relay.status(raw.hash));
            // The advisor infers the largest rise from these made-up fees, and may have lowered it.
            if started.elapsed().as_secs() >= 1
                && matches!(worst_fee(relay), (worst, block) if block > head && worst <= safe)
            {
                assert_eq!(relay.delete(raw.hash).0, 200);
                return None;
            }
            thread::sleep(BETWEEN_REQUESTS);
        }
        Some(UNIX_EPOCH.elapsed().unwrap().as_secs_f64() * 1e3)
    };
    let url = format!("{}/v1/advice", relay.cluster.url);
    let advised = when(&|| get(&url).unwrap().1["block"] == head + 1)?;
    Some((head + 1, [advised, when(&|| relay.is_pooled(raw.hash))?]))
}
