//! Nothing that was acknowledged is lost, and no sender is jammed.

use std::{
    fs,
    sync::{Arc, Mutex, mpsc},
    thread,
    time::Duration,
};

use alloy_consensus::TxEip1559;
use alloy_primitives::U256;
use gaswise_schemas::transaction::{TransactionState, TransactionStatus};
use gaswise_testkit::{Anvil, Broker, Fault, UnreliableNode, eventually};
use serde_json::json;

use super::tap;
use crate::rig::{Cluster, GWEI, Raw, Relayed, held_for, payment, quantity, rpc};

/// It is killed on each side of each call to the node, from arrival to receipt.
#[test]
fn a_kill_at_any_step_loses_nothing_and_sends_nothing_twice() {
    let (anvil, fuse) = (Anvil::start(&[]), Arc::new(Mutex::new(None::<u32>)));
    let (reached, steps) = mpsc::channel();
    let lit = fuse.clone();
    let node = tap(&anvil.url, move |method, has_answered| {
        let mut left = lit.lock().unwrap();
        // The head is polled, so those calls are no steps.
        if method == "eth_getBlockByNumber" || left.is_none() {
            return;
        }
        *left = left.and_then(|left| left.checked_sub(1));
        if left.is_none() {
            drop(left);
            let (killed, wait) = mpsc::channel::<()>();
            reached.send((format!("{method} {has_answered}"), killed)).unwrap();
            let _ = wait.recv();
        }
    });
    let mut relay = Relayed::unadvised(anvil, &node.url, &[]);
    let (wallet, mut killed_at) = (relay.wallet(0), Vec::new());
    while !killed_at.contains(&"eth_getTransactionReceipt true".into()) {
        let nonce = killed_at.len() as u32;
        let raw = wallet.sign(payment(nonce.into()));
        let body = json!({"raw": raw.hex, "deadline": held_for(300)});
        let url = relay.cluster.url.clone();
        eventually("the relay", || rpc(&format!("{url}/rpc"), "eth_chainId", json!([])));
        *fuse.lock().unwrap() = Some(nonce);
        let request = gaswise_testkit::client().post(format!("{url}/v1/transactions")).json(&body);
        let client =
            thread::spawn(move || request.send().is_ok_and(|answer| answer.status() == 202));
        let Ok((step, killed)) = steps.recv_timeout(Duration::from_secs(60)) else {
            panic!("step {nonce} never came, after {killed_at:?}");
        };
        relay.cluster.process("gateway").kill();
        drop(killed);
        let was_acknowledged = client.join().unwrap();
        relay.cluster.start("gateway");
        if !was_acknowledged {
            let (code, said) = eventually("the relay", || relay.post(&body));
            assert!(matches!(code, 200 | 202), "after a kill at {step}: {said}");
        }
        relay.reaches(raw.hash, "included");
        killed_at.push(step);
    }
    for step in ["eth_sendRawTransaction false", "eth_sendRawTransaction true"] {
        assert!(killed_at.contains(&step.into()), "{killed_at:?}");
    }
    let payee = payment(0).to.into_to();
    let received = quantity(&relay.anvil.call("eth_getBalance", json!([payee, "latest"])));
    assert_eq!(
        (received, &relay.totals()["included"]),
        (killed_at.len() as u128, &json!(killed_at.len()))
    );
}

#[test]
fn a_file_with_no_entry_is_deleted_and_an_entry_with_a_damaged_file_fails() {
    let mut relay = Relayed::start(&[]);
    let [damaged, unacknowledged] = [0, 1].map(|number| relay.wallet(number).sign(payment(0)));
    relay.hold(&damaged, "1h");
    assert!(relay.cluster.stop().contains("1 held transactions are not sent"));
    let file = |raw: &Raw| relay.cluster.folder("relay/signed").join(raw.hash.to_string());
    let files = [file(&damaged), file(&unacknowledged)];
    files.iter().for_each(|file| fs::write(file, "half").unwrap());
    relay.cluster.start("gateway");
    relay.status(damaged.hash);
    relay.hold(&relay.wallet(0).sign(payment(1)), "30s");
    assert_eq!(relay.reaches(damaged.hash, "failed")["reason_code"], "damaged");
    assert_eq!(files.map(|file| file.exists()), [false; 2]);
    relay.hold(&damaged, "30s");
    relay.reaches(damaged.hash, "included");
}

#[test]
fn a_node_that_is_down_forgets_or_lags_delays_and_loses_nothing() {
    let anvil = Anvil::start(&["--no-mining"]);
    let node = UnreliableNode::start(&anvil.url);
    let mut relay = Relayed::unadvised(anvil, &node.url, &[]);
    let [first, second] = [0, 1].map(|nonce| relay.wallet(0).sign(payment(nonce)));
    node.set(Fault::Rejects(&["eth_sendRaw"], 503, -32000, "overloaded"));
    relay.hold(&first, "1s");
    node.set(Fault::Down);
    assert_eq!(relay.post(&json!({"raw": second.hex})).unwrap().0, 503);
    eventually("the totals", || (relay.totals()["overdue"] == 1).then_some(()));
    relay.cluster.process("gateway").kill();
    relay.cluster.start("gateway");
    assert_eq!(relay.status(first.hash)["late"], true);
    eventually("the totals after a start", || (relay.totals()["overdue"] == 1).then_some(()));
    node.set(Fault::None);
    eventually("the pool to have it", || relay.is_pooled(first.hash).then_some(()));

    relay.anvil.call("anvil_dropTransaction", json!([first.hash]));
    relay.anvil.mine(1);
    eventually("the pool to have it again", || relay.is_pooled(first.hash).then_some(()));

    // The nonce is used, and the backend that is asked for receipts has not heard of it.
    node.set(Fault::NoReceipts);
    relay.anvil.mine(1);
    let asked = node.calls("eth_getTransactionReceipt");
    eventually("two tries", || {
        (node.calls("eth_getTransactionReceipt") >= asked + 2).then_some(())
    });
    assert_eq!(relay.status(first.hash)["state"], "sent");
    node.set(Fault::None);
    assert_eq!(relay.reaches(first.hash, "included")["late"], true);
    assert_eq!(relay.totals()["late"], 1);
    relay.hold(&second, "1s");
    relay.mine_in(second.hash);
}

#[test]
fn a_reorg_takes_a_transaction_out_of_the_ledger_until_it_is_included_again() {
    let mut relay = Relayed::start(&["--no-mining"]);
    let raws = [0, 1].map(|nonce| relay.wallet(0).sign(payment(nonce)));
    raws.iter().for_each(|raw| drop(relay.hold(raw, "30s")));
    for while_down in [false, true] {
        relay.mine_in(raws[1].hash);
        relay.anvil.mine(2);
        if while_down {
            relay.cluster.process("gateway").kill();
        }
        relay.anvil.reorg(3);
        if while_down {
            relay.cluster.start("gateway");
        }
        raws.iter().for_each(|raw| drop(relay.reaches(raw.hash, "sent")));
        assert_eq!(
            [&relay.totals()["paid_wei"], &relay.totals()["included"]],
            [&json!("0"), &json!(0)]
        );
    }
    let status = relay.mine_in(raws[1].hash);
    let receipt = relay.anvil.call("eth_getTransactionReceipt", json!([raws[1].hash]));
    assert_eq!(status["block"], relay.anvil.head());
    assert_eq!(
        relay.totals()["paid_wei"],
        (2 * 21_000 * quantity(&receipt["effectiveGasPrice"])).to_string()
    );
}

#[test]
fn a_nonce_used_elsewhere_ends_that_transaction_and_no_other() {
    let relay = Relayed::start(&["--no-mining"]);
    let wallet = relay.wallet(0);
    let raws = [0, 1, 2].map(|nonce| wallet.sign(payment(nonce)));
    raws[..2].iter().for_each(|raw| drop(relay.hold(raw, "1h")));
    // It pays less, so the held one would push it out of the pool.
    let other = TxEip1559 { value: U256::from(5), max_fee_per_gas: 500 * GWEI, ..payment(0) };
    let other = wallet.sign(other);
    for raw in [&other, &raws[1]] {
        relay.anvil.call("eth_sendRawTransaction", json!([raw.hex]));
    }
    relay.hold(&raws[2], "30s");
    assert_eq!(relay.status(raws[0].hash)["reason_code"], "nonce-pending");
    relay.mine_in(raws[2].hash);
    assert_eq!(relay.reaches(raws[0].hash, "replaced")["reason_code"], "nonce-used");
    assert_eq!(relay.reaches(raws[1].hash, "included")["reason_code"], "sent-elsewhere");
    assert!(relay.is_pooled(other.hash) && !relay.is_pooled(raws[0].hash));

    // With nothing due, too.
    let idle = wallet.sign(payment(3));
    relay.hold(&idle, "1h");
    let other = wallet.sign(TxEip1559 { value: U256::from(5), ..payment(3) });
    relay.anvil.call("eth_sendRawTransaction", json!([other.hex]));
    relay.anvil.mine(1);
    relay.reaches(idle.hash, "replaced");
}

#[test]
#[ignore = "slow: starts a broker twice; run by tests/run --full"]
fn without_its_broker_it_takes_and_sends_and_the_topic_catches_up() {
    let (mut broker, anvil) = (Broker::start(), Anvil::start(&[]));
    let cluster = Cluster::new(Some(&broker.hosts), &["--relay", "--rpc-url", &anvil.url]);
    let mut relay = Relayed { cluster, anvil };
    relay.cluster.start("gateway");
    relay.cluster.wait_for("/readyz", |_| true);
    let raws = [0, 1, 2].map(|nonce| relay.wallet(0).sign(payment(nonce)));
    relay.hold(&raws[0], &held_for(1000));
    broker.kill();
    relay.reaches(raws[0].hash, "included");
    relay.hold(&raws[1], &held_for(2000));
    relay.cluster.process("gateway").kill();
    relay.cluster.start("gateway");
    assert_eq!(relay.reaches(raws[1].hash, "included")["late"], false);

    let _broker = broker.restart();
    relay.hold(&raws[2], "30s");
    eventually("the topic to have them all", || {
        let events = relay.cluster.events::<TransactionStatus>();
        let newest =
            |hash| events.iter().rfind(|event| event.hash == hash).map(|event| event.state);
        raws.iter().all(|raw| newest(raw.hash) == Some(TransactionState::Included)).then_some(())
    });
}
