//! Blocks in, advice and a report out, and a reorg: on both buses.

use gaswise_testkit::{Anvil, Sourcify, get, kafka_hosts};
use serde_json::{Value, json};

use super::{assert_no_block_is_lost, constant_fee};
use crate::rig::{Build, Cluster};

const GWEI: u64 = 1_000_000_000;

fn next_base_fee(anvil: &Anvil) -> Value {
    let history = anvil.call("eth_feeHistory", json!(["0x1", "latest", []]));
    json!(
        u64::from_str_radix(&history["baseFeePerGas"][1].as_str().unwrap()[2..], 16)
            .unwrap()
            .to_string()
    )
}

fn scenario(kafka: Option<&str>, node_url: fn(&Anvil) -> &str) {
    let (anvil, sourcify, build) = (Anvil::start(&[]), Sourcify::start(), Build::variant(0));
    (0..320).for_each(|block| anvil.mine_at(20 * GWEI + block * 37 % 100 * GWEI / 10));
    let mut cluster =
        Cluster::started(kafka, &["--rpc-url", node_url(&anvil), "--sourcify-url", &sourcify.url]);
    cluster.advice_at(320);
    cluster.wait_for("/readyz", |readiness| readiness["ready"] == true);

    for (base_fee, action) in [(2 * GWEI, "submit"), (200 * GWEI, "wait")] {
        anvil.mine_at(base_fee);
        let advice = cluster.advice_at(anvil.head());
        assert_eq!(advice["policies"]["rank"]["action"], action, "{advice}");
        assert_eq!(advice["base_fee_wei"], next_base_fee(&anvil));
    }

    let kept = build.verified_vault(&anvil, &sourcify);
    let report = cluster.contract_in(&kept, "done")["report"].take();
    assert_eq!(constant_fee(&report)["status"], "verified");
    assert!(constant_fee(&report)["gas"]["saving"].as_i64().unwrap() > 0);
    assert_eq!(report["contracts"][0]["code_match"], "exact");

    anvil.mine_at(300 * GWEI);
    let dropped = build.verified_vault(&anvil, &sourcify);
    cluster.contract_in(&dropped, "done");
    let withdrawn = cluster.advice_at(anvil.head());
    anvil.call("anvil_setNextBlockBaseFeePerGas", json!([format!("{:#x}", 3 * GWEI)]));
    anvil.reorg(2);
    assert_eq!(cluster.contract_in(&dropped, "retracted").get("report"), None);
    let advice = cluster.wait_for("/v1/advice", |advice| {
        advice["block"] == anvil.head() && advice["base_fee_wei"] != withdrawn["base_fee_wei"]
    });
    assert_eq!(advice["base_fee_wei"], next_base_fee(&anvil));
    assert_eq!(Vec::from_iter(cluster.contracts("").into_keys()), [kept]);
    assert_eq!(get(&format!("{}/healthz", cluster.url)).unwrap().0, 200);

    cluster.stop();
    assert_no_block_is_lost(&cluster, &anvil);
}

#[test]
fn each_stage_in_its_own_process_over_kafka_and_a_websocket() {
    scenario(Some(&kafka_hosts()), |anvil| &anvil.ws_url);
}

#[test]
fn one_process_on_the_embedded_log_over_http() {
    scenario(None, |anvil| &anvil.url);
}

#[test]
fn the_demo_says_that_it_is_simulated_and_gives_advice_and_a_verified_finding() {
    let folder = tempfile::tempdir().unwrap();
    let output = crate::gaswise().arg("demo").current_dir(&folder).output().unwrap();
    let said = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    for expected in ["simulated chain", "max fee", "Raffle.sol", "verified", "constant"] {
        assert!(
            said.to_lowercase().contains(&expected.to_lowercase()),
            "no {expected:?} in\n{said}"
        );
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0, "it left files behind");
}
