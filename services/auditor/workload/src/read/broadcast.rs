//! A Foundry broadcast: a script's transactions and their receipts. It has no pre-state, so they run
//! in order on an empty chain, and one that needed anything else is not as recorded.

use std::io::{BufRead, Read};

use alloy_primitives::{B256, Log, U64, U256, map::HashMap};
use gaswise_evm::{revm::context::BlockEnv, sandbox::WEALTH};
use serde::Deserialize;

use super::{
    Workload, genesis,
    recorded::{Sent, under_its_fork},
};
use crate::{
    ReadError,
    transaction::{Expected, Script, Transaction},
};

/// All that forge writes.
pub const KEYS: [&str; 8] =
    ["transactions", "receipts", "libraries", "pending", "returns", "timestamp", "chain", "commit"];
/// A broadcast is held whole.
const MAX_BYTES: u64 = 256 << 20;
/// A time past this is in milliseconds, as newer releases of Foundry write it.
const MAX_SECONDS: u64 = 100_000_000_000;

#[derive(Deserialize)]
struct Broadcast {
    transactions: Vec<Entry>,
    receipts: Vec<Receipt>,
    chain: u64,
    timestamp: u64,
}

#[derive(Deserialize)]
struct Entry {
    /// Absent until it is sent.
    hash: Option<B256>,
    transaction: Sent,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Receipt {
    transaction_hash: B256,
    block_number: U64,
    status: U64,
    gas_used: U64,
    logs: Vec<TimedLog>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TimedLog {
    #[serde(flatten)]
    log: Log,
    block_timestamp: Option<U64>,
}

pub fn read(workload: &mut Workload, text: &mut dyn BufRead) -> Result<(), ReadError> {
    let mut text = Read::take(text, MAX_BYTES);
    let read = serde_json::from_reader(&mut text);
    let broadcast: Broadcast = read.map_err(|error| match text.limit() {
        0 => ReadError::TooLarge { limit: MAX_BYTES >> 20, what: "MiB for a broadcast" },
        _ => ReadError::of_json(error, None),
    })?;
    match (broadcast.transactions.len(), broadcast.receipts.len()) {
        (0, _) => return Err(ReadError::Empty),
        (_, 0) => return Err(ReadError::NotSent),
        _ => workload.on_chain(broadcast.chain)?,
    }
    let receipts: HashMap<B256, &Receipt> =
        broadcast.receipts.iter().map(|receipt| (receipt.transaction_hash, receipt)).collect();
    let written = broadcast.timestamp / if broadcast.timestamp > MAX_SECONDS { 1000 } else { 1 };
    // Only logs carry a block's time. Other blocks take the latest that is known.
    let mut time = broadcast.receipts.iter().find_map(Receipt::time).unwrap_or(written);
    let mut state = workload.broadcast.take().unwrap_or_else(genesis);
    for Entry { hash, transaction } in broadcast.transactions {
        let Some(receipt) = hash.and_then(|hash| receipts.get(&hash)) else { continue };
        time = receipt.time().unwrap_or(time);
        let mut env = transaction.env();
        (env.gas_price, env.gas_priority_fee) = (0, env.gas_priority_fee.and(Some(0)));
        state.accounts.entry(env.caller).or_default().nonce = env.nonce;
        state.balances.insert(env.caller, WEALTH);
        let (number, timestamp) = (U256::from(receipt.block_number), U256::from(time));
        let mut transaction = Transaction {
            name: receipt.transaction_hash.to_string(),
            times: 1,
            fork: workload.latest_fork.unwrap_or_default(),
            chain_id: broadcast.chain,
            block: BlockEnv { number, timestamp, ..BlockEnv::default() },
            env,
            state: state.clone(),
            partial: false,
            script: Script::default(),
        };
        let expected = Expected {
            success: Some(!receipt.status.is_zero()),
            output: None,
            gas: Some(receipt.gas_used.to()),
            logs: receipt.logs.iter().map(|one| (Some(one.log.address), &one.log.data)).collect(),
        };
        let (replayed, _) = under_its_fork(workload, &mut transaction, &expected);
        if let Ok(outcome) = &replayed {
            state.apply(&outcome.behaviour);
            outcome.seen.trim(&mut transaction.state);
        }
        workload.add(transaction, replayed)?;
    }
    workload.broadcast = Some(state);
    Ok(())
}

impl Receipt {
    fn time(&self) -> Option<u64> {
        self.logs.iter().find_map(|log| log.block_timestamp).map(|time| time.to())
    }
}
