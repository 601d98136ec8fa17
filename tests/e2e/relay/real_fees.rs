//! A thousand transactions under each of two caps, on anvil with mainnet's base fees and gas used.
//!
//! A block takes one second in place of twelve, so a deadline of 50 s stands for ten minutes.

use std::{
    sync::{Arc, RwLock},
    thread,
    time::Duration,
};

use alloy_consensus::TxEip1559;
use alloy_primitives::{Address, B256, U64};
use gaswise_bus::now_ms;
use gaswise_schemas::advice::{Action, AdviceEvent, Patience};
use gaswise_testkit::{eventually, fees, shared};
use gaswise_timing::{Question, answer};
use serde_json::json;

use super::tap;
use crate::rig::{GWEI, Relayed, payment, quantity};

const FIRST_ROW: usize = 28 * 7200;
const HISTORY: usize = 28_800;
/// anvil's fee history is misnumbered until it has this many blocks, so nothing arrives before then.
const FIRST_BLOCKS: usize = 5;
const SENDERS: usize = 50;
const COUNT: usize = 1000;
const PER_BLOCK: usize = 2;
const DEADLINE_S: u64 = 50;
const TIP: u128 = 3 * GWEI / 2;
/// In tenths of the base fee.
const CAPS: [u128; 2] = [20, 12];

/// A client that signs when it is told to submit, and so has no cap.
struct Simulated {
    arrived_ms: u64,
    first_block: usize,
    submitted_for: Option<usize>,
}

#[test]
#[ignore = "slow: ten minutes of blocks; run by tests/run --full"]
fn a_thousand_transactions_land_in_time_and_save_as_simulated_clients_do() {
    let Some(file) = shared("data/blocks/ethereum-18908895-19225694.csv.gz") else { return };
    let rows = gaswise_blockfile::read(&file).unwrap().rows;
    let rows = rows[FIRST_ROW - HISTORY..].iter();
    let rows: Vec<fees::Row> =
        rows.map(|row| [row.number, 0, row.base_fee_wei, row.gas_used, row.gas_limit]).collect();
    let mut relay = Relayed::with_history(None, &rows[..=HISTORY], 1);
    let live = &rows[HISTORY..];
    let fee = |block: usize| u128::from(live[block][2]);

    // anvil takes the next base fee only after a block, and nobody may see the block before that.
    let gate = Arc::new(RwLock::new(()));
    let passing = gate.clone();
    let node = tap(&relay.anvil.url, move |_, _| drop(passing.read()));
    let burner = Address::repeat_byte(0xfe);
    relay.anvil.call("anvil_setCode", json!([burner, "0xfe"]));
    // The block's real gas is burnt ahead of the relay's transactions, so a full block refuses them.
    let prepare = |relay: &Relayed, block: usize| {
        let anvil = &relay.anvil;
        anvil.call("anvil_setNextBlockBaseFeePerGas", json!([U64::from(live[block][2])]));
        for from in anvil.accounts[..2].iter().filter(|_| live[block][3] >= 42_000) {
            let (gas, most, tip) =
                (U64::from(live[block][3] / 2), U64::from(9000 * GWEI), U64::from(TIP + 1));
            let burn = json!({"from": from, "to": burner, "gas": gas, "maxFeePerGas": most, "maxPriorityFeePerGas": tip});
            anvil.call("eth_sendTransaction", json!([burn]));
        }
    };
    prepare(&relay, 1);
    relay.advise_from(&node.url, &["listener,advisor,gateway"]);
    let wallets = Vec::from_iter((0..CAPS.len() * SENDERS).map(|number| relay.wallet(number)));

    let question = Question::new(Duration::from_secs(DEADLINE_S), Patience::Medium).unwrap();
    let (mut simulated, mut sent) =
        (Vec::<Simulated>::new(), CAPS.map(|_| Vec::<(B256, usize)>::new()));
    let (start_s, blocks) = (now_ms() / 1000 + 1, COUNT / PER_BLOCK + DEADLINE_S as usize + 10);
    let mut had_room = vec![false];
    for block in 1..=blocks {
        let events = relay
            .cluster
            .wait_for("/v1/advice/events", |events| events[0]["block"] == live[block - 1][0]);
        let event: AdviceEvent = serde_json::from_value(events[0].clone()).unwrap();
        assert!(block <= FIRST_BLOCKS || event.base_fee_wei.0 == fee(block), "block {block}");
        for number in
            (simulated.len()..COUNT).take(if block > FIRST_BLOCKS { PER_BLOCK } else { 0 })
        {
            simulated.push(Simulated {
                arrived_ms: now_ms(),
                first_block: block,
                submitted_for: None,
            });
            for (group, cap) in CAPS.iter().enumerate() {
                let raw = wallets[group * SENDERS + number % SENDERS].sign(TxEip1559 {
                    max_fee_per_gas: fee(block) * cap / 10 + TIP,
                    max_priority_fee_per_gas: TIP,
                    ..payment((number / SENDERS) as u64)
                });
                relay.hold(&raw, &format!("{DEADLINE_S}s"));
                sent[group].push((raw.hash, block));
            }
        }
        let built_s = start_s + block as u64;
        thread::sleep(Duration::from_millis((built_s * 1000).saturating_sub(now_ms())));
        for client in simulated.iter_mut().filter(|client| client.submitted_for.is_none()) {
            let waited = Duration::from_millis(now_ms() - client.arrived_ms);
            let submits =
                answer(&event, &question.after(waited), now_ms()).action == Action::Submit;
            client.submitted_for = submits.then_some(block);
        }
        let _closed = gate.write();
        relay.anvil.call("evm_mine", json!([built_s]));
        had_room.push(live[block][3] + 21_000 <= live[block][4]);
        prepare(&relay, block + 1);
    }

    let saving_pct = |pairs: &[(usize, u128)]| {
        let at_once: u128 = pairs.iter().map(|(first, _)| fee(*first) + TIP).sum();
        100.0 * (1.0 - pairs.iter().map(|pair| pair.1).sum::<u128>() as f64 / at_once as f64)
    };
    let simulated = simulated.iter().map(|client| {
        let landed = (client.submitted_for.unwrap()..).find(|block| had_room[*block]).unwrap();
        (client.first_block, fee(landed) + TIP)
    });
    let simulated_pct = saving_pct(&Vec::from_iter(simulated));

    let (mut all_paid, mut all_saved, mut outcomes) = (0, 0, Vec::new());
    for (cap, sent) in CAPS.iter().zip(&sent) {
        let (mut prices, mut in_time, mut places) = (Vec::new(), 0, vec![(0, 0); SENDERS]);
        for (number, &(hash, first)) in sent.iter().enumerate() {
            let receipt = relay.anvil.call("eth_getTransactionReceipt", json!([hash]));
            if receipt.is_null() {
                assert_eq!(relay.status(hash)["late"], true);
                continue;
            }
            let (block, price) =
                (quantity(&receipt["blockNumber"]), quantity(&receipt["effectiveGasPrice"]));
            let place = (block, quantity(&receipt["transactionIndex"]));
            assert!(std::mem::replace(&mut places[number % SENDERS], place) < place);
            let status = relay.reaches(hash, "included");
            let (paid, saved) =
                (21_000 * price, 21_000 * ((fee(first) + TIP) as i128 - price as i128));
            assert_eq!(status["block"], block as u64);
            assert_eq!(
                [&status["paid_wei"], &status["saved_wei"]],
                [&paid.to_string(), &saved.to_string()]
            );
            let built_ms = 1000 * (start_s + block as u64 - live[0][0]);
            in_time += usize::from(
                status["late"] == false && built_ms <= status["deadline_ms"].as_u64().unwrap(),
            );
            (all_paid, all_saved) = (all_paid + paid, all_saved + saved);
            prices.push((first, price));
        }
        let (landed, saved_pct) = (prices.len(), saving_pct(&prices));
        println!(
            "cap {}: {landed} landed, {in_time} in time; saved {saved_pct:.2}%, and simulated clients {simulated_pct:.2}%",
            *cap as f64 / 10.0
        );
        outcomes.push((landed, in_time, saved_pct));
    }
    let totals = eventually("the totals", || {
        Some(relay.totals()).filter(|totals| totals["paid_wei"] == all_paid.to_string())
    });
    assert_eq!(totals["saved_wei"], all_saved.to_string());
    let received =
        quantity(&relay.anvil.call("eth_getBalance", json!([payment(0).to.into_to(), "latest"])));
    assert_eq!(received, (outcomes[0].0 + outcomes[1].0) as u128);
    let (_, in_time, saved_pct) = outcomes[0];
    assert!(
        in_time * 1000 >= COUNT * 995 && simulated_pct > 0.0 && saved_pct >= 0.8 * simulated_pct
    );
}
