//! A relay in front of anvil.

use alloy_consensus::TxEip1559;
use alloy_primitives::{Address, B256, TxKind, U256};
use gaswise_bus::now_ms;
use gaswise_testkit::{ANVIL_CHAIN, Anvil, client, eventually, fees, get};
use serde_json::{Value, json};

use super::{Cluster, Raw, Wallet};

pub const GWEI: u128 = 1_000_000_000;
/// With no advice, the relay sends this long before a deadline.
const MARGIN_MS: u64 = 48_000;

pub struct Relayed {
    pub cluster: Cluster,
    pub anvil: Anvil,
}

/// The deadline at which a relay with no advice holds a transaction for this long.
pub fn held_for(milliseconds: u64) -> String {
    format!("{}ms", MARGIN_MS + milliseconds)
}

/// A payment on anvil's chain, with a cap far above the usual base fees.
pub fn payment(nonce: u64) -> TxEip1559 {
    TxEip1559 {
        chain_id: ANVIL_CHAIN,
        nonce,
        gas_limit: 21_000,
        max_fee_per_gas: 1000 * GWEI,
        max_priority_fee_per_gas: GWEI,
        to: TxKind::Call(Address::repeat_byte(0x77)),
        value: U256::from(1),
        ..TxEip1559::default()
    }
}

/// The whole answer to a JSON-RPC call, or nothing while the server is down.
pub fn rpc(url: &str, method: &str, params: Value) -> Option<Value> {
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    client().post(url).json(&request).send().ok()?.json().ok()
}

pub fn quantity(hex: &Value) -> u128 {
    u128::from_str_radix(&hex.as_str().unwrap()[2..], 16).unwrap()
}

impl Relayed {
    /// With no advisor, so that a test can tell when each transaction goes. `node_url` leads to `anvil`.
    pub fn unadvised(anvil: Anvil, node_url: &str, arguments: &[&str]) -> Self {
        let mut cluster =
            Cluster::new(None, &[&["--relay", "--rpc-url", node_url], arguments].concat());
        cluster.start("gateway");
        cluster.wait_for("/healthz", |_| true);
        Self { cluster, anvil }
    }

    pub fn start(anvil_arguments: &[&str]) -> Self {
        let anvil = Anvil::start(anvil_arguments);
        let url = anvil.url.clone();
        Self::unadvised(anvil, &url, &[])
    }

    /// Starts no stage yet. The advisor has learned from all `rows` but the last, which is anvil's
    /// first block. Their times are replaced, so that blocks are `block_time_s` apart until now.
    pub fn with_history(kafka: Option<&str>, rows: &[fees::Row], block_time_s: u64) -> Self {
        let (&[first, _, fee, ..], history) = rows.split_last().unwrap();
        let now_s = now_ms() / 1000;
        let retimed = history.iter().map(|&[number, _, fee, used, limit]| {
            [number, now_s - (first - number) * block_time_s, fee, used, limit]
        });
        let mut cluster = Cluster::new(kafka, &["--chain-id", "31337", "--deployments", "off"]);
        let file = cluster.folder("history.csv");
        fees::write_csv(&file, &Vec::from_iter(retimed));
        let mut replay = cluster.command("listener,advisor");
        let replayed = replay.args(["--exit-when-done", "--replay"]).arg(file).output().unwrap();
        assert!(replayed.status.success(), "{}", String::from_utf8_lossy(&replayed.stderr));

        let (first, fee) = (first.to_string(), fee.to_string());
        let anvil = Anvil::start(&[
            "--no-mining",
            "--order",
            "fifo",
            "--number",
            &first,
            "--base-fee",
            &fee,
        ]);
        anvil.call("anvil_setBlockTimestampInterval", json!([block_time_s]));
        cluster.arguments.extend(["--relay", "--history-blocks", "0"].map(String::from));
        Self { cluster, anvil }
    }

    /// Starts the stages that give advice, and the gateway with the relay. On Kafka each is a process.
    pub fn advise_from(&mut self, node_url: &str, processes: &[&str]) {
        self.cluster.arguments.extend(["--rpc-url", node_url].map(String::from));
        processes.iter().for_each(|stages| self.cluster.start(stages));
        self.cluster.advice_at(self.anvil.head());
    }

    pub fn wallet(&self, number: usize) -> Wallet {
        let wallet = Wallet::numbered(number);
        self.anvil
            .call("anvil_setBalance", json!([wallet.address, U256::from(1000 * GWEI * GWEI)]));
        wallet
    }

    /// The status code and body, or nothing while the relay is down.
    pub fn post(&self, body: &Value) -> Option<(u16, Value)> {
        let response = client()
            .post(format!("{}/v1/transactions", self.cluster.url))
            .json(body)
            .send()
            .ok()?;
        Some((response.status().as_u16(), response.json().ok()?))
    }

    #[track_caller]
    pub fn hold(&self, raw: &Raw, deadline: &str) -> Value {
        let (code, status) = self.post(&json!({"raw": raw.hex, "deadline": deadline})).unwrap();
        assert_eq!(code, 202, "{status}");
        status
    }

    pub fn delete(&self, hash: B256) -> (u16, Value) {
        let response =
            client().delete(format!("{}/v1/transactions/{hash}", self.cluster.url)).send().unwrap();
        (response.status().as_u16(), response.json().unwrap())
    }

    pub fn status(&self, hash: B256) -> Value {
        self.until(hash, |_| true)
    }

    #[track_caller]
    pub fn until(&self, hash: B256, wanted: impl Fn(&Value) -> bool) -> Value {
        self.cluster.wait_for(&format!("/v1/transactions/{hash}"), wanted)
    }

    /// Waits for it to come to `state`, and fails at once if it ends otherwise.
    #[track_caller]
    pub fn reaches(&self, hash: B256, state: &str) -> Value {
        let status = self.until(hash, |status| status["state"] == state || status["final"] == true);
        assert_eq!(status["state"], state, "{status}");
        status
    }

    pub fn is_pooled(&self, hash: B256) -> bool {
        !self.anvil.call("eth_getTransactionByHash", json!([hash])).is_null()
    }

    /// For a node that does not mine by itself.
    #[track_caller]
    pub fn mine_in(&self, hash: B256) -> Value {
        eventually("the pool to have it", || self.is_pooled(hash).then_some(()));
        self.anvil.mine(1);
        self.reaches(hash, "included")
    }

    pub fn totals(&self) -> Value {
        get(&format!("{}/v1/transactions?limit=1", self.cluster.url)).unwrap().1["totals"].take()
    }
}
