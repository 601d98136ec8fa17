//! Deployed contracts: the `deployments` and `contracts` topics.

use alloy_primitives::{Address, B256};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Event, Topic};

/// The key of a contract on both topics, such as `1:0xab…`, in lower case.
pub fn contract_key(chain_id: u64, address: Address) -> String {
    format!("{chain_id}:{address:#x}")
}

/// A record of the `deployments` topic.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum DeploymentEvent {
    Created(Deployment),
    /// A reorg dropped the block that held this creation.
    Retracted(Deployment),
}

/// The creation of a contract.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Deployment {
    pub chain_id: u64,
    #[schemars(with = "String")]
    pub address: Address,
    pub block: u64,
    #[schemars(with = "String")]
    pub block_hash: B256,
    /// Keccak-256 of the runtime code.
    #[schemars(with = "String")]
    pub code_hash: B256,
    /// The sender of the transaction.
    #[schemars(with = "String")]
    pub deployer: Address,
    /// The contract that ran CREATE or CREATE2, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub factory: Option<Address>,
    #[schemars(with = "String")]
    pub transaction_hash: B256,
}

impl Event for DeploymentEvent {
    const TOPIC: Topic = Topic::Deployments;

    fn key(&self) -> String {
        let (Self::Created(deployment) | Self::Retracted(deployment)) = self;
        contract_key(deployment.chain_id, deployment.address)
    }
}

/// A record of the `contracts` topic: all that the resolver knows of one address.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Contract {
    #[serde(flatten)]
    pub deployment: Deployment,
    pub state: ContractState,
    /// The contract's name in its source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The audit that covers it, shared by all copies of its code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job_id: Option<String>,
    /// For a proxy, the contract whose code it runs. The audit is of that code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub implementation: Option<Address>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ContractState {
    /// No explorer has its source so far.
    NoSource,
    /// An audit job was sent; `reports` holds its outcome.
    Queued,
    /// A reorg dropped its creation.
    Retracted,
}

impl Event for Contract {
    const TOPIC: Topic = Topic::Contracts;

    fn key(&self) -> String {
        contract_key(self.deployment.chain_id, self.deployment.address)
    }
}
