//! A block's receipts, and the upgrades that its logs announce.

use std::{collections::BTreeSet, sync::LazyLock};

use alloy_primitives::{Address, B256, U64, U256, keccak256};
use gaswise_schemas::Wei;
use serde::Deserialize;
use serde_json::json;

use super::{Node, NodeError, NodeHeader, blocks::missing, creations::complete};

/// What ERC-1967 proxies and beacons emit.
static UPGRADE_EVENTS: LazyLock<[B256; 2]> =
    LazyLock::new(|| ["Upgraded(address)", "BeaconUpgraded(address)"].map(keccak256));

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    block_hash: B256,
    pub transaction_hash: B256,
    pub from: Address,
    to: Option<Address>,
    gas_used: Option<U64>,
    effective_gas_price: Option<U256>,
    contract_address: Option<Address>,
    /// Absent before Byzantium.
    status: Option<U64>,
    logs: Option<Vec<Log>>,
}

/// A contract that a transaction ran, and what the whole transaction cost.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub to: Address,
    pub hash: B256,
    pub gas: u64,
    /// For that gas alone: blobs, and a rollup's data, are paid apart.
    pub fee_wei: Wei,
}

#[derive(Clone, Deserialize)]
struct Log {
    address: Address,
    #[serde(default)]
    topics: Vec<B256>,
}

#[derive(Deserialize)]
struct FullBlock {
    transactions: Vec<Transaction>,
}

#[derive(Deserialize)]
struct Transaction {
    hash: B256,
    to: Option<Address>,
}

impl Receipt {
    /// The contract that the transaction itself created.
    pub fn created(&self) -> Option<Address> {
        self.contract_address.filter(|_| self.status.is_none_or(|status| !status.is_zero()))
    }

    /// One for its recipient, even if it reverted, and one for each other contract that logged. A
    /// deployment has none.
    pub fn calls(&self) -> impl Iterator<Item = Call> {
        let price = self.effective_gas_price.unwrap_or_default().saturating_to::<u128>();
        let paid = self.to.zip(self.gas_used).into_iter();
        paid.flat_map(move |(recipient, gas)| {
            let (hash, gas) = (self.transaction_hash, gas.to::<u64>());
            let fee_wei = Wei(price.saturating_mul(gas.into()));
            let logging = self.logs.iter().flatten().map(|log| log.address);
            let ran = BTreeSet::from_iter(logging.chain([recipient]));
            ran.into_iter().map(move |to| Call { to, hash, gas, fee_wei })
        })
    }

    /// The contracts that announced an upgrade.
    pub fn upgraded(&self) -> impl Iterator<Item = Address> {
        let is_upgrade =
            |log: &&Log| log.topics.first().is_some_and(|t| UPGRADE_EVENTS.contains(t));
        self.logs.iter().flatten().filter(is_upgrade).map(|log| log.address)
    }
}

impl Node {
    /// Every receipt of the block, in one call.
    pub fn block_receipts(&self, block: &NodeHeader) -> Result<Vec<Receipt>, NodeError> {
        let receipts: Option<Vec<Receipt>> =
            self.block_on(self.call("eth_getBlockReceipts", json!([block.hash])))?;
        let receipts = receipts.ok_or_else(|| missing(block.hash))?;
        // Some chains add a receipt for a system transaction that the block does not list.
        complete("receipts", receipts.len().min(block.transactions.len()), block)?;
        of_block(receipts, block)
    }

    /// The long way round: one call for each transaction that has no recipient.
    pub fn creating_receipts(&self, block: &NodeHeader) -> Result<Vec<Receipt>, NodeError> {
        let full: Option<FullBlock> =
            self.block_on(self.call("eth_getBlockByHash", json!([block.hash, true])))?;
        let transactions = full.ok_or_else(|| missing(block.hash))?.transactions;
        complete("transactions", transactions.len(), block)?;
        let creating = transactions.iter().filter(|transaction| transaction.to.is_none());
        let receipts = self.all(creating.map(async |transaction| {
            let receipt: Option<Receipt> =
                self.call("eth_getTransactionReceipt", json!([transaction.hash])).await?;
            receipt.ok_or_else(|| missing(block.hash))
        }))?;
        of_block(receipts, block)
    }

    /// The contracts that announced an upgrade in a block, without its receipts.
    pub fn upgraded_in(&self, block: B256) -> Result<Vec<Address>, NodeError> {
        let filter = json!([{"blockHash": block, "topics": [*UPGRADE_EVENTS]}]);
        let logs: Option<Vec<Log>> = self.block_on(self.call("eth_getLogs", filter))?;
        Ok(logs.unwrap_or_default().into_iter().map(|log| log.address).collect())
    }
}

fn of_block(receipts: Vec<Receipt>, block: &NodeHeader) -> Result<Vec<Receipt>, NodeError> {
    let foreign = receipts.iter().any(|receipt| receipt.block_hash != block.hash);
    if foreign { Err(missing(block.hash)) } else { Ok(receipts) }
}
