//! A real node: Foundry's anvil.

use std::process::Command;

use serde_json::{Value, json};

use crate::{Process, client, eventually, free_port, tool};

/// anvil's chain id.
pub const ANVIL_CHAIN: u64 = 31337;

/// A node on loopback that mines each transaction at once. Dropping it kills it.
pub struct Anvil {
    pub url: String,
    pub ws_url: String,
    /// Funded and unlocked.
    pub accounts: Vec<String>,
    _process: Process,
}

impl Anvil {
    pub fn start(arguments: &[&str]) -> Self {
        let port = free_port().to_string();
        let mut command = Command::new(tool("anvil"));
        let process = Process::start(
            command.args(["--quiet", "--host", "127.0.0.1", "--port", &port]).args(arguments),
        );
        let (url, ws_url) = (format!("http://127.0.0.1:{port}"), format!("ws://127.0.0.1:{port}"));
        let mut anvil = Self { url, ws_url, accounts: Vec::new(), _process: process };
        let accounts = eventually("anvil to listen", || anvil.ask("eth_accounts", &json!([])));
        anvil.accounts =
            serde_json::from_value(accounts["result"].clone()).expect("a list of accounts");
        anvil
    }

    fn ask(&self, method: &str, params: &Value) -> Option<Value> {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        client().post(&self.url).json(&request).send().ok()?.json().ok()
    }

    #[track_caller]
    pub fn call(&self, method: &str, params: Value) -> Value {
        let mut answer = self.ask(method, &params).expect("anvil answers");
        assert!(answer["error"].is_null(), "{method}: {}", answer["error"]);
        answer["result"].take()
    }

    pub fn head(&self) -> u64 {
        let head = self.call("eth_blockNumber", json!([]));
        u64::from_str_radix(&head.as_str().expect("a hex number")[2..], 16).expect("a hex number")
    }

    pub fn mine(&self, blocks: u64) {
        self.call("anvil_mine", json!([blocks]));
    }

    /// Mines one block with this base fee.
    pub fn mine_at(&self, base_fee_wei: u64) {
        self.call("anvil_setNextBlockBaseFeePerGas", json!([format!("{base_fee_wei:#x}")]));
        self.mine(1);
    }

    /// Replaces the newest `depth` blocks with empty ones.
    pub fn reorg(&self, depth: u64) {
        self.call("anvil_reorg", json!([depth, []]));
    }

    /// Sends hex `data` from the account with this index, to an address or as a creation, and gives the receipt.
    pub fn send(&self, account: usize, to: Option<&str>, data: &str) -> Value {
        let transaction =
            json!({"from": self.accounts[account], "to": to, "data": data, "gas": "0xf42400"});
        let hash = self.call("eth_sendTransaction", json!([transaction]));
        eventually("a receipt", || {
            Some(self.call("eth_getTransactionReceipt", json!([hash]))).filter(Value::is_object)
        })
    }

    /// Deploys hex creation code, and gives the address.
    #[track_caller]
    pub fn deploy(&self, code: &str) -> String {
        let receipt = self.send(0, None, code);
        assert_eq!(receipt["status"], "0x1", "the creation reverted");
        receipt["contractAddress"].as_str().expect("an address").into()
    }
}
