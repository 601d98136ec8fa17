//! `gaswise doctor`, against services that work and services that do not.

use std::collections::BTreeMap;

use axum::{Json, Router, routing::get};
use gaswise_testkit::{Anvil, Server, free_port, kafka_hosts, unique_name};
use serde_json::{Value, json};

use crate::{
    gaswise,
    scripted_chat::{ScriptedChat, say},
};

const KEY: &str = "k3yk3yk3yk3y";

/// The exit code, and each check by its name.
pub fn doctor(arguments: &[&str]) -> (Option<i32>, BTreeMap<String, Value>) {
    let folder = tempfile::tempdir().unwrap();
    let mut command = gaswise();
    command.args(["doctor", "--format=json", "--listen=127.0.0.1:0"]).current_dir(&folder);
    let output = command.args(arguments).output().unwrap();
    assert!(!format!("{output:?}").contains(KEY), "{output:?}");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0, "it left something behind");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let checks = report["checks"].as_array().unwrap().iter();
    let named = checks.map(|check| (check["name"].as_str().unwrap().trim().into(), check.clone()));
    (output.status.code(), named.collect())
}

#[test]
fn a_working_node_broker_and_compiler_pass() {
    let anvil = Anvil::start(&[]);
    anvil.mine(3);
    let (kafka, prefix) = (kafka_hosts(), unique_name());
    let (code, checks) = doctor(&[
        "--rpc-url",
        &anvil.url,
        "--deployments=traces",
        "--kafka",
        &kafka,
        "--topic-prefix",
        &prefix,
    ]);
    assert_eq!(code, Some(0), "{checks:#?}");
    for name in [
        "node",
        "clock",
        "fee history",
        "tip",
        "old headers",
        "receipts",
        "code",
        "logs",
        "traces",
        "usage",
        "recording",
        "broker",
        "compiler",
        "solver",
    ] {
        assert_eq!(checks[name]["outcome"], "ok", "{}", checks[name]);
    }
}

#[test]
fn each_fault_is_named_with_its_cure_and_without_its_key() {
    let refusing = json!({"status": "0", "result": format!("Invalid API Key {KEY}")});
    let etherscan =
        Server::start(Router::new().route("/", get(move || async move { Json(refusing) })));
    let nobody = format!("127.0.0.1:{}", free_port());
    let keyed = format!("http://{nobody}/{KEY}");
    let (code, checks) = doctor(&[
        "--stages=listener,resolver",
        "--data-dir=/dev/null/data",
        "--rpc-url",
        &keyed,
        "--kafka",
        &nobody,
        "--sourcify-url",
        &keyed,
        "--etherscan-url",
        &etherscan.url,
        "--etherscan-key",
        KEY,
    ]);
    assert_eq!(code, Some(1));
    for (name, option) in [
        ("data folder", "--data-dir"),
        ("node", "--rpc-url"),
        ("broker", "--kafka"),
        ("sourcify", "--sourcify-url"),
        ("etherscan", "--etherscan-url"),
    ] {
        assert_eq!(checks[name]["outcome"], "failed", "{}", checks[name]);
        assert!(checks[name]["mend"].as_str().unwrap().contains(option), "{}", checks[name]);
    }
    assert!(checks["etherscan"]["detail"].as_str().unwrap().contains("Invalid API Key"));
}

#[test]
fn a_node_on_another_chain_fails() {
    let anvil = Anvil::start(&[]);
    let (code, checks) = doctor(&["--stages=listener", "--rpc-url", &anvil.url, "--chain-id=1"]);
    assert_eq!((code, &checks["node"]["detail"]), (Some(1), &json!("it is on chain 31337, not 1")));
}

#[test]
fn each_model_is_asked_at_its_own_server() {
    let chat = ScriptedChat::start(|_| say(json!({"ok": true})));
    let models = format!("up,down@http://127.0.0.1:{}/v1", free_port());
    let (code, checks) = doctor(&[
        "--stages=auditor",
        "--llm-url",
        &chat.url(),
        "--llm-key",
        KEY,
        "--llm-models",
        &models,
    ]);
    let outcomes =
        ["model up", "model down", "embedding model"].map(|name| &checks[name]["outcome"]);
    assert_eq!((code, json!(outcomes)), (Some(1), json!(["ok", "failed", "ok"])), "{checks:#?}");
    assert_eq!(chat.asked("up").len(), 1);
}
