//! The page in Chromium, and the API against its description. The checks are in `tests/web`.

use std::{fs, process::Command};

use gaswise_schemas::{
    Event,
    advice::AdviceEvent,
    block::BlockEvent,
    contract::{Contract, DeploymentEvent},
    dead_letter::DeadLetter,
    job::{AuditJob, ReportEvent},
    pattern::PatternEvent,
    report::Report,
    transaction::TransactionStatus,
    usage::{Sample, Usage},
};
use gaswise_testkit::{ANVIL_CHAIN, Anvil, Sourcify, fees, get, root, tool};
use schemars::{JsonSchema, schema_for};
use serde_json::Value;

use crate::{
    gaswise,
    rig::{Build, Cluster, Relayed, payment},
    served::Served,
};

const TOKEN: &str = "a-token-for-tests";

#[track_caller]
fn check(script: &str, settings: &[(&str, &str)]) {
    let mut node = Command::new("node");
    node.arg(root().join("tests/web").join(script)).env("NODE_PATH", tool("web"));
    node.env("CHROMIUM", tool("chromium"));
    let output = node.envs(settings.iter().copied()).output().expect("Node.js is installed");
    let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{said}");
}

#[test]
fn the_demo_works_in_a_browser_and_answers_as_its_description_says() {
    let demo = Served::demo();
    for script in ["page.cjs", "clock.cjs", "audit.cjs", "lists.cjs"] {
        check(script, &[("SERVER", &demo.url)]);
    }
    let relay = Relayed::start(&[]);
    let raw = relay.wallet(0).sign(payment(0)).hex;
    check("openapi.cjs", &[("SERVER", &demo.url), ("RELAY", &relay.cluster.url), ("RAW", &raw)]);
}

#[test]
fn the_page_asks_for_a_token_and_says_when_it_has_nothing_fresh() {
    let folder = tempfile::tempdir().unwrap();
    // With blocks a second apart, a replay's advice is stale five seconds after its last row.
    let rows = fees::reverting(400, 1).into_iter().enumerate();
    let rows = rows.map(|(index, row)| {
        format!("{index},{},{},15000000,30000000\n", 1_700_000_000 + index, row[2])
    });
    let file = folder.path().join("blocks.csv");
    let header = "number,timestamp,base_fee_per_gas,gas_used,gas_limit\n".to_owned();
    fs::write(&file, header + &rows.collect::<String>()).unwrap();
    let stale = Served::start(gaswise().args(["run", "--token", TOKEN, "--replay"]).arg(file));
    let empty = Served::start(gaswise().args(["run", "--stages", "gateway", "--rate-limit", "8"]));
    check(
        "states.cjs",
        &[("STALE_SERVER", &stale.url), ("TOKEN", TOKEN), ("EMPTY_SERVER", &empty.url)],
    );
}

#[test]
fn the_page_shows_real_savings_and_the_gas_of_each_line() {
    let (anvil, sourcify, build) = (Anvil::start(&[]), Sourcify::start(), Build::variant(0));
    let used = build.verified_vault(&anvil, &sourcify);
    let newer = build.deploy(&anvil, "Vault", "");
    for _ in 0..3 {
        build.call(&anvil, &used, "Vault.deposit()", "");
    }
    let sources = ["--rpc-url", &anvil.url, "--sourcify-url", &sourcify.url];
    let cluster =
        Cluster::started(None, &[&sources[..], &["--sample-after=3", "--from-block=1"]].concat());
    cluster.contract_in(&newer, "done");
    let path = format!("/v1/contracts/{ANVIL_CHAIN}/{used}");
    let contract = cluster.wait_for(&path, |contract| contract["saving"].is_object());
    let profile = &contract["report"]["profile"];
    let lines = profile["lines"].as_array().unwrap().iter();
    assert_eq!(profile["own_gas"], lines.map(|line| line["gas"].as_u64().unwrap()).sum::<u64>());
    assert_eq!(profile["gas"], contract["usage"]["gas"]);
    check("traffic.cjs", &[("SERVER", &cluster.url), ("ANVIL", &anvil.url), ("USED", &used)]);
}

#[test]
fn the_page_shows_the_relays_transactions_and_ledger() {
    let anvil = Anvil::start(&[]);
    let served = Served::start(
        gaswise().args(["run", "--relay", "--rpc-url", &anvil.url]).args(["--deployments", "off"]),
    );
    check("relay.cjs", &[("SERVER", &served.url), ("ANVIL", &anvil.url)]);
}

fn topic<E: Event + JsonSchema>() -> (String, Value) {
    (format!("topics/{}.json", E::TOPIC), schema_for!(E).to_value())
}

#[test]
fn the_published_schemas_are_those_of_the_code() {
    let served = Served::start(gaswise().args(["run", "--stages", "gateway"]));
    let files = [
        ("openapi.json".into(), get(&format!("{}/openapi.json", served.url)).unwrap().1),
        ("report.json".into(), schema_for!(Report).to_value()),
        topic::<BlockEvent>(),
        topic::<AdviceEvent>(),
        topic::<DeploymentEvent>(),
        topic::<Contract>(),
        topic::<AuditJob>(),
        topic::<ReportEvent>(),
        topic::<PatternEvent>(),
        topic::<DeadLetter>(),
        topic::<Usage>(),
        topic::<Sample>(),
        topic::<TransactionStatus>(),
    ];
    for (name, schema) in files {
        let path = root().join("schemas/json").join(&name);
        if std::env::var_os("UPDATE").is_some() {
            fs::write(&path, format!("{schema:#}\n")).unwrap();
        }
        let published: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
        assert!(published == schema, "{name} is out of date: run this test with UPDATE=1");
    }
}
