//! Contracts that are really used: counted, sampled, audited again and ranked.

use gaswise_bus::Message;
use gaswise_schemas::{
    contract::Contract,
    usage::{Sample, Usage},
};
use gaswise_testkit::{
    ANVIL_CHAIN, Anvil, Fault, Sourcify, UnreliableNode, eventually, get, kafka_hosts,
};
use serde_json::{Value, json};

use super::constant_fee;
use crate::{
    doctor::doctor,
    rig::{Build, Cluster, word},
};

const OTHERS: &str = "resolver,auditor,gateway";

fn deposits(build: &Build, anvil: &Anvil, vault: &str, count: usize) -> Vec<Value> {
    (0..count).map(|_| build.call(anvil, vault, "Vault.deposit()", "")).collect()
}

fn number(hex: &Value) -> u64 {
    u64::from_str_radix(&hex.as_str().unwrap()[2..], 16).unwrap()
}

fn gas(receipts: &[Value]) -> u64 {
    receipts.iter().map(|receipt| number(&receipt["gasUsed"])).sum()
}

fn fees(receipts: &[Value]) -> u64 {
    receipts.iter().map(|one| number(&one["gasUsed"]) * number(&one["effectiveGasPrice"])).sum()
}

fn usage_of(receipts: &[Value]) -> Value {
    let (transactions, fees_wei) = (receipts.len(), fees(receipts).to_string());
    json!({"transactions": transactions, "gas": gas(receipts), "fees_wei": fees_wei})
}

/// Waits until the contract's usage is that of exactly these receipts, and `also` holds of it.
#[track_caller]
fn counted(
    cluster: &Cluster,
    address: &str,
    receipts: &[Value],
    also: impl Fn(&Value) -> bool,
) -> Value {
    let path = format!("/v1/contracts/{ANVIL_CHAIN}/{address}");
    cluster.wait_for(&path, |contract| contract["usage"] == usage_of(receipts) && also(contract))
}

/// The addresses by saving, read a page for each.
fn ranking(cluster: &Cluster) -> Vec<String> {
    let (mut addresses, mut cursor) = (Vec::new(), String::new());
    loop {
        let page =
            cluster.wait_for(&format!("/v1/contracts?sort=saving&limit=1{cursor}"), |_| true);
        let listed = page["contracts"].as_array().unwrap().iter();
        addresses.extend(listed.map(|one| one["address"].as_str().unwrap().to_owned()));
        let Some(next) = page["next"].as_str() else { return addresses };
        cursor = format!("&cursor={next}");
    }
}

#[track_caller]
fn wait_for_metric(cluster: &Cluster, name: &str, value: u64) {
    let line = format!("{name}{{chain=\"{ANVIL_CHAIN}\"}} {value}\n");
    eventually(&line, || cluster.metrics().contains(&line).then_some(()));
}

#[test]
fn a_used_contract_is_audited_again_and_ranks_above_its_unused_copy_through_kills_and_reorgs() {
    let (anvil, sourcify, build) = (Anvil::start(&[]), Sourcify::start(), Build::variant(0));
    // What the edit really saves on each deposit.
    let source = include_str!("../../rig/Vault.sol");
    let edited = Build::of(&source.replace("public fee", "public constant fee"));
    let cheaper = deposits(&edited, &anvil, &edited.deploy(&anvil, "Vault", ""), 6);

    let first = (anvil.head() + 1).to_string();
    let (used, unused) =
        (build.verified_vault(&anvil, &sourcify), build.deploy(&anvil, "Vault", ""));
    let mut cluster = Cluster::new(
        Some(&kafka_hosts()),
        &["--rpc-url", &anvil.url, "--sourcify-url", &sourcify.url, "--sample-after=4"],
    );
    cluster.arguments.extend(["--from-block".into(), first]);
    cluster.start("listener");
    cluster.start(OTHERS);
    let mut receipts = deposits(&build, &anvil, &used, 3);
    let shared = counted(&cluster, &used, &receipts, |contract| contract["state"] == "done");
    assert_eq!(shared.get("saving"), None);
    cluster.contract_in(&unused, "done");
    assert_eq!(ranking(&cluster), [&*unused, &*used]);

    cluster.process("listener").kill();
    anvil.reorg(1);
    receipts.pop();
    cluster.start("listener");
    counted(&cluster, &used, &receipts, |_| true);

    receipts.extend(deposits(&build, &anvil, &used, 2));
    let measured = counted(&cluster, &used, &receipts, |contract| contract["saving"].is_object());
    let (saving, report) = (&measured["saving"], &measured["report"]);
    let saved = gas(&receipts) - gas(&cheaper[..4]);
    assert!(saved > 8000 && saving["gas_per_day"] == saved, "{saved} is not {saving}");
    assert_eq!(
        saving["wei_per_day"],
        (fees(&receipts) as u128 * saved as u128 / gas(&receipts) as u128).to_string()
    );
    assert_eq!((&saving["sample"]["transactions"], &report["saving"]), (&json!(4), saving));
    assert_eq!(constant_fee(report)["gas"]["basis"], "workload");
    assert!(report["patch"].as_str().unwrap().contains("constant fee"));
    assert_eq!(ranking(&cluster), [&*used, &*unused]);
    wait_for_metric(&cluster, "gaswise_daily_saving_gas", saved);
    let copy = cluster.contract_in(&unused, "done");
    assert_eq!((&copy["report"], &copy["job_id"]), (&shared["report"], &measured["job_id"]));
    assert!(copy["usage"].is_null() && copy["saving"].is_null());

    // The figure follows the traffic, with no new audit, and stays below the truth.
    ["listener", "gateway"].iter().for_each(|stage| cluster.process(stage).kill());
    receipts.extend(deposits(&build, &anvil, &used, 2));
    cluster.start("listener");
    cluster.start(OTHERS);
    let grown = counted(&cluster, &used, &receipts, |_| true);
    let claimed = grown["saving"]["gas_per_day"].as_u64().unwrap();
    assert!(saved < claimed && claimed <= gas(&receipts) - gas(&cheaper), "{claimed}");
    assert!(
        grown["report"]["notes"][0].as_str().unwrap().contains(&format!("saved {claimed} gas"))
    );
    assert_eq!(cluster.events::<Sample>().last().unwrap().calls.len(), 4);

    // This reorg drops one of the sampled transactions.
    anvil.reorg(3);
    receipts.truncate(3);
    counted(&cluster, &used, &receipts, |one| one["saving"]["gas_per_day"].as_u64() < Some(saved));
    receipts.extend(deposits(&build, &anvil, &used, 1));
    let again = counted(&cluster, &used, &receipts, |contract| {
        contract["saving"]["sample"]["last_block"] == anvil.head()
    });
    assert_eq!(again["saving"]["gas_per_day"], saved);

    anvil.call("evm_increaseTime", json!([86_400]));
    anvil.mine(1);
    cluster.wait_for(&format!("/v1/contracts/{ANVIL_CHAIN}/{used}"), |contract| {
        contract["usage"].is_null() && contract["saving"]["gas_per_day"] == 0
    });
    assert_eq!(ranking(&cluster), [&*unused, &*used]);
    wait_for_metric(&cluster, "gaswise_daily_saving_gas", 0);
    assert_eq!(get(&format!("{}/v1/contracts?sort=size", cluster.url)).unwrap().0, 400);
}

#[test]
fn a_missing_debug_api_shows_and_then_a_proxy_is_measured_without_moving_its_storage() {
    let (anvil, sourcify, build) = (Anvil::start(&[]), Sourcify::start(), Build::variant(0));
    let node = UnreliableNode::start(&anvil.url);
    node.set(Fault::Lacks(&["debug_"]));
    let proxy = build.deploy(&anvil, "Proxy", &word(&build.verified_vault(&anvil, &sourcify)));
    let receipts = deposits(&build, &anvil, &proxy, 3);
    let sourceless = anvil.deploy("0x60015ff3");
    let others = [(); 3].map(|()| anvil.send(0, Some(&sourceless), "0x"));
    let cluster = Cluster::started(
        None,
        &[
            "--rpc-url",
            &node.url,
            "--sourcify-url",
            &sourcify.url,
            "--sample-after=2",
            "--from-block=1",
        ],
    );
    cluster.wait_for("/readyz", |readiness| {
        readiness["degraded"]["recording"].as_str().is_some_and(|said| said.contains("debug API"))
    });
    wait_for_metric(&cluster, "gaswise_recording_failing", 1);
    let (code, checks) = doctor(&["--stages=listener", "--rpc-url", &node.url]);
    assert_eq!((code, &checks["recording"]["outcome"]), (Some(0), &json!("warning")));

    let refused = node.calls("debug_traceTransaction");
    node.set(Fault::None);
    let measured = counted(&cluster, &proxy, &receipts, |contract| contract["saving"].is_object());
    assert_eq!(measured["saving"]["sample"]["gas"], gas(&receipts[1..]));
    assert_eq!(measured["report"]["summary"]["workload"]["replayed"], 2);
    assert_ne!(constant_fee(&measured["report"])["status"], "verified");
    assert_eq!(measured["saving"]["gas_per_day"], 0);
    cluster.wait_for("/readyz", |readiness| readiness["degraded"]["recording"].is_null());
    wait_for_metric(&cluster, "gaswise_recording_failing", 0);
    // No call is spent on a contract without source. One refusal may have come after the count.
    counted(&cluster, &sourceless, &others, |_| true);
    assert!(node.calls("debug_traceTransaction") <= refused + 3);

    let next = Build::variant(1).deploy(&anvil, "Vault", "");
    build.call(&anvil, &proxy, "Proxy.upgrade(address)", &word(&next));
    let upgraded = cluster.wait_for(&format!("/v1/contracts/{ANVIL_CHAIN}/{proxy}"), |contract| {
        anvil.mine(1);
        contract["implementation"] == next
    });
    assert_eq!(upgraded.get("saving"), None);
}

#[test]
fn a_contract_that_only_the_topics_know_is_counted_once_in_each_transaction_that_shows_it() {
    let anvil = Anvil::start(&[]);
    // Its code logs twice.
    let [known, unknown] = [(); 2].map(|()| anvil.deploy("0x655f5fa05f5fa05f526006601af3"));
    // This calls the address in its calldata.
    let router = anvil.deploy("0x685f5f5f5f5f5f355af15f5260096017f3");
    let receipts = [(&known, &known), (&router, &known), (&router, &unknown), (&unknown, &known)]
        .map(|(to, callee)| anvil.send(0, Some(to), &format!("0x{}", word(callee))));
    let hash = &receipts[0]["blockHash"];
    let contract = json!({"chain_id": ANVIL_CHAIN, "address": known, "block": 1, "block_hash": hash, "code_hash": hash, "state": "no-source"});
    let cluster =
        Cluster::new(None, &["--rpc-url", &anvil.url, "--from-block=4", "--exit-when-done"]);
    let contract: Contract = serde_json::from_value(contract).unwrap();
    cluster.bus().publish(&[Message::of(&contract)]).unwrap();
    assert!(cluster.command("listener").output().unwrap().status.success());
    let usage = cluster.events::<Usage>();
    let usage = Vec::from_iter(usage.iter().map(|one| (json!(one.address), json!(one.day))));
    assert_eq!(usage, [(json!(known), usage_of(&receipts[..2]))]);
}
