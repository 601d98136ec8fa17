//! forge, cast, viem and ethers, given nothing but the relay's URL and the timeout in the manual.

use std::{
    fs,
    path::PathBuf,
    process::{Command, Output},
    sync::LazyLock,
    thread,
    time::{Duration, Instant},
};

use gaswise_testkit::{Anvil, Forge, Process, eventually, free_port, gaswise, tool};
use serde_json::{Value, json};

use crate::rig::{Build, Cluster, Wallet, held_for, quantity, rpc};

const TOKEN: &str = "a-token-for-tests";
const PAYEE: &str = "0x7777777777777777777777777777777777777777";
/// The first transaction creates the contract that the others call.
const SCRIPT: &str = r#"pragma solidity 0.8.30;
interface Vm { function startBroadcast() external; }
contract Counter { uint256 public count; function add() external { count += 1; } }
contract Send {
    function run() external {
        Vm(0x7109709ECfa91a80626fF3989D68f67F5b1DD12D).startBroadcast();
        Counter counter = new Counter();
        for (uint256 sent = 1; sent < COUNT; sent++) counter.add();
    }
}"#;

static EXAMPLES: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = tool("relay-examples");
    passes(
        Command::new("npm")
            .args(["run", "--silent", "build"])
            .current_dir(&folder)
            .output()
            .unwrap(),
    );
    folder
});

#[track_caller]
fn passes(output: Output) {
    let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{said}");
}

fn cast(relay: &str, wallet: &Wallet, arguments: &[&str]) -> Output {
    let mut cast = gaswise(tool("cast").to_str().unwrap());
    cast.args(["send", PAYEE, "--rpc-url", relay, "--private-key", &wallet.key.to_string()]);
    cast.args(arguments).output().unwrap()
}

fn send_with(client: &str, relay: &str, wallet: &Wallet, count: usize) {
    let key = wallet.key.to_string();
    match client {
        "cast" => (0..count)
            .for_each(|_| passes(cast(relay, wallet, &["--value", "1", "--timeout", "900"]))),
        "forge" => {
            let project = tempfile::tempdir().unwrap();
            fs::write(project.path().join("foundry.toml"), "[profile.default]\n").unwrap();
            fs::write(project.path().join("Send.sol"), SCRIPT.replace("COUNT", &count.to_string()))
                .unwrap();
            let script = [
                "script",
                "Send.sol:Send",
                "--broadcast",
                "--rpc-url",
                relay,
                "--private-key",
                &key,
            ];
            passes(Forge::with_solc("0.8.30").run(project.path(), &script));
        }
        _ => {
            let mut node = Command::new("node");
            node.arg(EXAMPLES.join(format!("dist/{client}.js"))).args(vec![PAYEE; count]);
            passes(node.envs([("RELAY", relay), ("PRIVATE_KEY", &key)]).output().unwrap());
        }
    }
}

/// Each client sends `count` transactions in a row, and the relay holds each for `hold_ms`.
fn every_client_sends(node: &str, count: usize, hold_ms: u64) {
    let ask = |method: &str, params| rpc(node, method, params).unwrap()["result"].take();
    let (rich, wallets) =
        (ask("eth_accounts", json!([]))[0].take(), [0, 1, 2, 3, 4].map(Wallet::numbered));
    let fund = |wallet: Wallet| {
        ask(
            "eth_sendTransaction",
            json!([{"from": rich, "to": wallet.address, "value": "0xde0b6b3a7640000"}]),
        )
    };
    for hash in wallets.map(fund) {
        eventually("funds", || {
            Some(ask("eth_getTransactionReceipt", json!([hash]))).filter(Value::is_object)
        });
    }
    // It installs the compiler that forge needs.
    Build::variant(0);
    let mut cluster = Cluster::new(None, &["--relay", "--rpc-url", node, "--token", TOKEN]);
    cluster.start("gateway");
    cluster.wait_for("/healthz", |_| true);
    let relay = |deadline: &str| format!("{}/rpc?deadline={deadline}&token={TOKEN}", cluster.url);
    let ledger = |wallet: &Wallet| -> Vec<Value> {
        let mut command = crate::gaswise();
        command.args([
            "transactions",
            "--format",
            "json",
            "--server",
            &cluster.url,
            "--token",
            TOKEN,
        ]);
        let listed = command.args(["--from", &wallet.address.to_string()]).output().unwrap();
        serde_json::from_slice::<Value>(&listed.stdout).unwrap()["transactions"]
            .as_array()
            .unwrap()
            .clone()
    };

    thread::scope(|scope| {
        for (client, wallet) in ["forge", "cast", "viem", "ethers"].into_iter().zip(&wallets) {
            let (url, ledger, ask) = (relay(&held_for(hold_ms)), &ledger, &ask);
            scope.spawn(move || {
                let started = Instant::now();
                send_with(client, &url, wallet, count);
                assert!(
                    started.elapsed() > Duration::from_millis(hold_ms),
                    "{client} did not wait"
                );
                let sent = ask("eth_getTransactionCount", json!([wallet.address, "latest"]));
                assert_eq!(quantity(&sent), count as u128, "{client}");
                let is_settled =
                    |listed: &Vec<Value>| listed.iter().all(|one| one["state"] != "sent");
                let listed = eventually("receipts", || Some(ledger(wallet)).filter(is_settled));
                assert_eq!(listed.len(), count, "{client}");
                for one in listed {
                    let held_ms = one["sent_at_ms"].as_u64().unwrap()
                        - one["received_at_ms"].as_u64().unwrap();
                    assert!(
                        one["state"] == "included" && one["reverted"] == false,
                        "{client}: {one}"
                    );
                    assert!(held_ms >= hold_ms, "{client}: {one}");
                }
            });
        }
    });

    // cast takes its nonce from the latest block, so with --async its second send repeats it.
    let hasty = |value| {
        let fees = ["--gas-price", "9gwei", "--priority-gas-price", "1gwei"];
        cast(&relay("1h"), &wallets[4], &[&["--async", "--value", value], &fees[..]].concat())
    };
    passes(hasty("1"));
    for (value, cause) in [("2", "replacement transaction underpriced"), ("1", "already known")] {
        let second = hasty(value);
        let said = String::from_utf8_lossy(&second.stderr);
        assert!(!second.status.success() && said.contains(cause), "{said}");
    }
    assert_eq!(Vec::from_iter(ledger(&wallets[4]).iter().map(|one| &one["state"])), ["held"]);
}

#[test]
fn four_clients_each_send_three_in_a_row_on_anvil() {
    every_client_sends(&Anvil::start(&["--block-time", "1"]).url, 3, 1500);
}

#[test]
#[ignore = "slow: builds geth; run by tests/run --full"]
fn four_clients_each_send_three_in_a_row_on_geth() {
    let (port, folder) = (free_port().to_string(), tempfile::tempdir().unwrap());
    let mut geth = Command::new(tool("geth"));
    geth.args(["--dev", "--dev.period", "1", "--ipcdisable", "--nodiscover", "--datadir"])
        .arg(folder.path());
    let _geth =
        Process::start(geth.args(["--http", "--http.addr", "127.0.0.1", "--http.port", &port]));
    let url = format!("http://127.0.0.1:{port}");
    eventually("geth to listen", || rpc(&url, "eth_chainId", json!([])));
    every_client_sends(&url, 3, 1500);
}

#[test]
#[ignore = "slow: outlasts the clients' default timeouts; run by tests/run --full"]
fn with_the_manuals_timeouts_every_client_waits_out_a_long_hold() {
    every_client_sends(&Anvil::start(&["--block-time", "2"]).url, 1, 200_000);
}
