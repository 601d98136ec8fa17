//! When transactions go, and how they are replaced, cancelled and stopped.

use alloy_consensus::TxEip1559;
use alloy_primitives::{Address, TxKind, U256};
use gaswise_testkit::{Anvil, Fault, UnreliableNode, eventually, fees, kafka_hosts};
use serde_json::json;

use crate::rig::{GWEI, Relayed, held_for, payment, quantity};

fn outbidding(transaction: TxEip1559) -> TxEip1559 {
    TxEip1559 {
        max_fee_per_gas: transaction.max_fee_per_gas * 11 / 10,
        max_priority_fee_per_gas: transaction.max_priority_fee_per_gas * 11 / 10,
        ..transaction
    }
}

#[test]
fn on_either_bus_it_waits_out_a_high_fee_and_keeps_cap_and_deadline_when_the_advisor_stops() {
    for (kafka, processes) in [
        (None, &["listener,advisor,gateway"][..]),
        (Some(kafka_hosts()), &["listener,advisor", "gateway"]),
    ] {
        let mut relay = Relayed::with_history(kafka.as_deref(), &fees::reverting(3000, 1), 1);
        relay.advise_from(&relay.anvil.url.clone(), processes);
        let mine_at = |relay: &Relayed, gwei: u64| {
            relay.anvil.mine_at(gwei * GWEI as u64);
            relay.cluster.advice_at(relay.anvil.head());
        };
        mine_at(&relay, 40);
        let raw = relay.wallet(0).sign(payment(0));
        assert_eq!(relay.hold(&raw, "10m")["state"], "held");
        mine_at(&relay, 41);
        assert_eq!(relay.status(raw.hash)["state"], "held");
        // A stale advisor would say to wait, so the low fee lasts.
        eventually("advice to send", || {
            mine_at(&relay, 10);
            (relay.status(raw.hash)["state"] == "included").then_some(())
        });
        let status = relay.status(raw.hash);
        assert_eq!(status["reason_code"], "advice");
        assert_eq!(status["saved_wei"], (21_000 * 31 * GWEI).to_string());
        assert_eq!(status["paid_wei"], (21_000 * 11 * GWEI).to_string());

        mine_at(&relay, 40);
        relay.cluster.stop();
        relay.cluster.start("gateway");
        // A gateway that is still catching up serves older advice, which is stale too.
        let head = relay.anvil.head();
        let advice = relay
            .cluster
            .wait_for("/v1/advice", |advice| advice["stale"] == true && advice["block"] == head);
        // Safe up to a base fee of 40 gwei, by the rises that the advisor has seen.
        let cap = 40.0 * (1.0 + advice["max_fee_rise_pct"].as_f64().unwrap() / 100.0) + 1.0;
        let max_fee_per_gas = cap as u128 * GWEI;
        let capped = relay.wallet(1).sign(TxEip1559 { max_fee_per_gas, ..payment(0) });
        let status = relay.hold(&capped, "10m");
        assert_eq!(status["state"], "held", "{status} on {advice}");
        relay.anvil.mine_at(45 * GWEI as u64);
        let status = relay.mine_in(capped.hash);
        assert_eq!(status["reason_code"], "fee-cap");

        let timed = relay.wallet(2).sign(payment(0));
        relay.hold(&timed, "6s");
        assert_eq!(relay.reaches(timed.hash, "sent")["reason_code"], "deadline");
    }
}

#[test]
fn a_later_nonce_pulls_the_earlier_and_a_loss_is_shown_as_one() {
    let relay = Relayed::start(&["--no-mining"]);
    let raws = [0, 1, 2].map(|nonce| relay.wallet(0).sign(payment(nonce)));
    relay.hold(&raws[2], "1h");
    relay.hold(&raws[0], "1h");
    relay.anvil.mine_at(GWEI as u64);
    assert_eq!(relay.hold(&raws[1], "30s")["state"], "sent");
    relay.anvil.mine_at(3 * GWEI as u64);
    let first = relay.reaches(raws[0].hash, "included");
    assert_eq!(first["reason_code"], "later-nonce");
    assert_eq!(first["saved_wei"], "-42000000000000");
    assert_eq!(relay.reaches(raws[1].hash, "included")["saved_wei"], "0");
    assert_eq!(relay.status(raws[2].hash)["state"], "held");

    let mut command = crate::gaswise();
    let listed = command.args(["transactions", "--server", &relay.cluster.url]).output().unwrap();
    let text = String::from_utf8(listed.stdout).unwrap();
    assert!(
        text.contains("-0.000042000") && text.contains("and lost 0.000042000 ETH (33.33%)"),
        "{text}"
    );
    let lost = "gaswise_relay_lost_wei{chain=\"31337\"} 42000000000000";
    eventually(lost, || relay.cluster.metrics().contains(lost).then_some(()));
}

#[test]
fn replacing_and_cancelling_work_as_in_a_wallet() {
    let anvil = Anvil::start(&["--no-mining"]);
    let node = UnreliableNode::start(&anvil.url);
    let relay = Relayed::unadvised(anvil, &node.url, &[]);
    let wallet = relay.wallet(0);
    let (original, faster) = (wallet.sign(payment(0)), wallet.sign(outbidding(payment(0))));
    let deadline = relay.hold(&original, "1h")["deadline_ms"].take();
    let replacement = relay.hold(&faster, "2h");
    assert_eq!([&replacement["state"], &replacement["deadline_ms"]], [&json!("held"), &deadline]);
    assert_eq!(relay.reaches(original.hash, "replaced")["replaced_by"], json!(faster.hash));

    // A cancellation that the node refuses leaves things as they were.
    let to_self = TxEip1559 { to: TxKind::Call(wallet.address), value: U256::ZERO, ..payment(0) };
    let cancel = wallet.sign(outbidding(outbidding(to_self)));
    node.set(Fault::Rejects(&["eth_sendRaw"], 200, -32000, "tx fee exceeds the configured cap"));
    assert_eq!(relay.post(&json!({"raw": cancel.hex})).unwrap().0, 400);
    assert_eq!(relay.status(faster.hash)["state"], "held");
    node.set(Fault::None);
    relay.hold(&cancel, "1h");
    relay.mine_in(cancel.hash);
    assert_eq!(relay.status(faster.hash)["state"], "cancelled");

    let (sent, sped_up) = (wallet.sign(payment(1)), wallet.sign(outbidding(payment(1))));
    assert_eq!(relay.hold(&sent, "30s")["state"], "sent");
    assert_eq!(relay.delete(sent.hash).0, 409);
    assert_eq!(relay.hold(&sped_up, "1h")["state"], "sent");
    // The block's builder had only the first.
    relay.anvil.call("anvil_reorg", json!([1, [[cancel.hex, 0], [sent.hex, 0]]]));
    relay.anvil.mine(1);
    relay.reaches(sent.hash, "included");
    assert_eq!(relay.reaches(sped_up.hash, "replaced")["replaced_by"], json!(sent.hash));

    let [deleted, behind] = [2, 3].map(|nonce| wallet.sign(payment(nonce)));
    relay.hold(&deleted, "1h");
    assert_eq!(relay.delete(deleted.hash).1["state"], "cancelled");
    let stranded = relay.hold(&behind, "48s");
    assert_eq!(
        [&stranded["stranded"], &stranded["reason_code"]],
        [&json!(true), &json!("nonce-gap")]
    );
    relay.hold(&deleted, "1h");
    relay.mine_in(behind.hash);
}

#[test]
fn one_that_has_come_to_revert_is_not_sent_unless_asked_and_its_nonce_is_free_again() {
    let (relay, contract) = (Relayed::start(&[]), Address::repeat_byte(0x99));
    let call =
        |nonce| TxEip1559 { to: TxKind::Call(contract), gas_limit: 50_000, ..payment(nonce) };
    let (careful, bold) = (relay.wallet(0), relay.wallet(1));
    let (guarded, insisted) = (careful.sign(call(0)), bold.sign(call(0)));
    relay.hold(&guarded, "1h");
    relay.post(&json!({"raw": insisted.hex, "deadline": "1h", "allow_revert": true})).unwrap();
    relay.anvil.call("anvil_setCode", json!([contract, "0x5f5ffd"]));

    let (behind, reverted_on_arrival) = (careful.sign(payment(1)), bold.sign(call(1)));
    relay.hold(&behind, "1s");
    relay.hold(&reverted_on_arrival, &held_for(500));
    assert_eq!(relay.reaches(guarded.hash, "failed")["reason_code"], "would-revert");
    for raw in [insisted, reverted_on_arrival] {
        assert_eq!(relay.reaches(raw.hash, "included")["reverted"], true);
    }
    assert_eq!(relay.reaches(behind.hash, "failed")["reason_code"], "nonce-gap");
    assert!(!relay.is_pooled(guarded.hash) && !relay.is_pooled(behind.hash));
    let next = careful.sign(payment(0));
    relay.hold(&next, "1s");
    relay.reaches(next.hash, "included");
    assert_eq!(
        quantity(&relay.anvil.call("eth_getTransactionCount", json!([careful.address, "latest"]))),
        1
    );
}

#[test]
fn one_whose_cap_is_passed_shows_as_stranded_and_lands_when_the_fee_falls() {
    let relay = Relayed::start(&["--no-mining"]);
    let raw = relay.wallet(0).sign(TxEip1559 { max_fee_per_gas: 4 * GWEI, ..payment(0) });
    relay.hold(&raw, "1h");
    relay.anvil.mine_at(50 * GWEI as u64);
    let status = relay.until(raw.hash, |status| status["state"] == "sent");
    assert_eq!(
        [&status["stranded"], &status["reason_code"]],
        [&json!(true), &json!("underpriced")]
    );
    eventually("the totals", || (relay.totals()["stranded"] == 1).then_some(()));
    relay.anvil.mine_at(GWEI as u64);
    assert_eq!(relay.mine_in(raw.hash)["saved_wei"], "0");
}
