//! `Vault.sol`, compiled by the real solc.

use std::sync::LazyLock;

use gaswise_compiler::{Solc, SolcConfig, SolcSource, Version};
use gaswise_testkit::{Anvil, Sourcify};
use serde_json::{Value, json};

const FILE: &str = "Vault.sol";
const COMPILER: Version = Version::new(0, 8, 30);

static SOLC: LazyLock<Solc> =
    LazyLock::new(|| Solc::new(SolcConfig { source: SolcSource::Npm, ..SolcConfig::from_env() }));

pub struct Build {
    pub input: Value,
    contracts: Value,
}

impl Build {
    /// Each variant has another factor in its runtime code.
    pub fn variant(variant: u32) -> Self {
        Self::of(&include_str!("Vault.sol").replace("1001", &(1001 + variant).to_string()))
    }

    pub fn of(source: &str) -> Self {
        let outputs = json!({"*": {"*": ["evm.bytecode.object", "evm.methodIdentifiers"]}});
        let settings =
            json!({"optimizer": {"enabled": true, "runs": 200}, "outputSelection": outputs});
        let input = json!({"language": "Solidity", "sources": {FILE: {"content": source}}, "settings": settings});
        let contracts = SOLC.compile(&COMPILER, &input).unwrap()["contracts"][FILE].take();
        Self { input, contracts }
    }

    pub fn creation_code(&self, name: &str) -> String {
        format!("0x{}", self.contracts[name]["evm"]["bytecode"]["object"].as_str().unwrap())
    }

    /// `arguments` are ABI words in hex.
    pub fn deploy(&self, anvil: &Anvil, name: &str, arguments: &str) -> String {
        anvil.deploy(&(self.creation_code(name) + arguments))
    }

    /// Calls `Contract.signature`, and gives the receipt.
    pub fn call(&self, anvil: &Anvil, address: &str, function: &str, arguments: &str) -> Value {
        let (name, signature) = function.split_once('.').unwrap();
        let selector =
            self.contracts[name]["evm"]["methodIdentifiers"][signature].as_str().unwrap();
        let receipt = anvil.send(0, Some(address), &format!("0x{selector}{arguments}"));
        assert_eq!(receipt["status"], "0x1", "{function} reverted");
        receipt
    }

    pub fn verify(&self, sourcify: &Sourcify, address: &str, name: &str) {
        sourcify.verify(address, &self.input, &format!("{FILE}:{name}"), &COMPILER.to_string());
    }

    /// Deploys a vault whose source is served.
    pub fn verified_vault(&self, anvil: &Anvil, sourcify: &Sourcify) -> String {
        let address = self.deploy(anvil, "Vault", "");
        self.verify(sourcify, &address, "Vault");
        address
    }
}

/// An address or a hex number as an ABI word.
pub fn word(hex: &str) -> String {
    format!("{:0>64}", hex.trim_start_matches("0x"))
}

/// The addresses that the factory announced in a receipt.
pub fn made(receipt: &Value) -> Vec<String> {
    receipt["logs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|log| format!("0x{}", &log["data"].as_str().unwrap()[26..]))
        .collect()
}
