//! Recorded calls: one mined transaction a line, with its block, its pre-state and its receipt.

use std::{
    collections::BTreeMap,
    io::{BufRead, Read},
};

use alloy_primitives::{Address, B256, Bytes, Log, TxKind, U8, U64, U128, U256};
use gaswise_evm::{
    Account, Code, Fork, State,
    revm::{
        context::{BlockEnv, TxEnv},
        context_interface::{
            block::BlobExcessGasAndPrice,
            either::Either,
            transaction::{AccessListItem, Authorization, SignedAuthorization},
        },
        primitives::eip4844,
    },
};
use serde::Deserialize;

use super::Workload;
use crate::{
    ReadError, Reason,
    transaction::{Expected, Outcome, Script, Transaction},
};

const MAX_LINE_BYTES: u64 = 64 << 20;
const MAINNET: u64 = 1;
/// What is kept of an account beside its code, and of a slot.
const ACCOUNT_BYTES: usize = 400;
const SLOT_BYTES: usize = 100;
/// Only mainnet's schedule is known. Elsewhere these are tried, until one gives the receipt.
const LIKELY_FORKS: [Fork; 9] = {
    use Fork::*;
    [Osaka, Prague, Cancun, Shanghai, Paris, London, Berlin, Istanbul, Amsterdam]
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record<'a> {
    chain_id: Option<U64>,
    transaction: Sent,
    block: Header,
    block_hashes: Option<BTreeMap<U64, B256>>,
    #[serde(borrow)]
    prestate: BTreeMap<Address, Prestate<'a>>,
    receipt: Receipt,
}

/// A transaction as JSON-RPC has it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sent {
    hash: Option<B256>,
    #[serde(rename = "type")]
    kind: Option<U8>,
    pub chain_id: Option<U64>,
    from: Address,
    to: Option<Address>,
    pub nonce: U64,
    gas: U64,
    gas_price: Option<U128>,
    max_fee_per_gas: Option<U128>,
    max_priority_fee_per_gas: Option<U128>,
    max_fee_per_blob_gas: Option<U128>,
    value: Option<U256>,
    input: Option<Bytes>,
    data: Option<Bytes>,
    access_list: Option<Vec<Access>>,
    blob_versioned_hashes: Option<Vec<B256>>,
    authorization_list: Option<Vec<Delegation>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Access {
    address: Address,
    storage_keys: Vec<B256>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Delegation {
    chain_id: U256,
    address: Address,
    nonce: U64,
    y_parity: U8,
    r: U256,
    s: U256,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    number: U64,
    timestamp: U64,
    gas_limit: U256,
    miner: Address,
    difficulty: Option<U256>,
    mix_hash: Option<B256>,
    base_fee_per_gas: Option<U64>,
    excess_blob_gas: Option<U64>,
}

#[derive(Deserialize)]
struct Prestate<'a> {
    balance: Option<U256>,
    nonce: Option<U64>,
    code: Option<&'a str>,
    storage: Option<BTreeMap<U256, U256>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Receipt {
    status: Option<U64>,
    gas_used: U64,
    logs: Vec<Log>,
}

pub fn read(workload: &mut Workload, text: &mut dyn BufRead) -> Result<(), ReadError> {
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        match Read::take(&mut *text, MAX_LINE_BYTES).read_until(b'\n', &mut line) {
            Ok(0) => break,
            Ok(length) if length as u64 == MAX_LINE_BYTES => {
                return Err(ReadError::TooLarge {
                    limit: MAX_LINE_BYTES >> 20,
                    what: "MiB a line",
                });
            }
            Ok(_) if line.trim_ascii().is_empty() => {}
            Ok(_) if line.trim_ascii() == b"{" && line.ends_with(b"\n") => {
                let cause = "each record must stand on one line, as `jq -c` writes it".into();
                return Err(ReadError::Malformed { line: Some(number), cause });
            }
            Ok(_) => {
                let (transaction, replayed, _) = replay(workload, line.trim_ascii(), number)?;
                workload.add(transaction, replayed)?;
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// Replays one line. Gives whether it is as recorded, and the blocks whose hashes it lacked.
pub fn check_record(line: &str) -> Result<(bool, Vec<u64>), ReadError> {
    let (transaction, replayed, mut blocks) = replay(&mut Workload::default(), line.as_bytes(), 1)?;
    blocks.retain(|number| !transaction.state.block_hashes.contains_key(number));
    Ok((replayed.is_ok(), blocks))
}

type Replayed = (Transaction, Result<Outcome, Reason>, Vec<u64>);

fn replay(workload: &mut Workload, line: &[u8], number: u64) -> Result<Replayed, ReadError> {
    let record: Record =
        serde_json::from_slice(line).map_err(|error| ReadError::of_json(error, Some(number)))?;
    let named = [record.chain_id, record.transaction.chain_id].into_iter().flatten();
    // Some nodes give 0 for a transaction that names no chain.
    for chain_id in named.filter(|chain_id| !chain_id.is_zero()) {
        workload.on_chain(chain_id.to())?;
    }
    let chain_id = workload.chain_id.unwrap_or(MAINNET);
    let (header, receipt) = (&record.block, &record.receipt);
    let mut state = prestate(workload, &record.prestate, number)?;
    let hashes = record.block_hashes.iter().flatten();
    state.block_hashes = hashes.map(|(number, hash)| (number.to(), *hash)).collect();
    let name = record.transaction.hash.map(|hash| hash.to_string());
    let mut transaction = Transaction {
        name: name.unwrap_or_else(|| format!("line {number}")),
        times: 1,
        fork: match chain_id {
            MAINNET => Fork::on_mainnet(header.number.to(), header.timestamp.to()),
            _ => workload.latest_fork.unwrap_or_else(|| header.newest_fork()),
        },
        chain_id,
        block: header.block(),
        env: record.transaction.env(),
        state,
        partial: true,
        script: Script::default(),
    };
    let expected = Expected {
        success: receipt.status.map(|status| !status.is_zero()),
        output: None,
        gas: Some(receipt.gas_used.to()),
        logs: receipt.logs.iter().map(|log| (Some(log.address), &log.data)).collect(),
    };
    let (replayed, blocks) = under_its_fork(workload, &mut transaction, &expected);
    Ok((transaction, replayed, blocks))
}

/// Tries the transaction's fork, and then others, since a test chain may have any id. Also gives the
/// blocks whose hashes the first try asked for.
pub fn under_its_fork(
    workload: &mut Workload,
    transaction: &mut Transaction,
    expected: &Expected,
) -> (Result<Outcome, Reason>, Vec<u64>) {
    let first = transaction.run(&[], None);
    let blocks = first.as_ref().map_or(Vec::new(), |outcome| outcome.seen.blocks.clone());
    let checked = |outcome: Outcome| outcome.check(expected).map(|()| outcome);
    let (usual, mut replayed) = (transaction.fork, first.and_then(checked));
    for fork in LIKELY_FORKS.into_iter().filter(|fork| *fork != usual) {
        if replayed.is_ok() {
            break;
        }
        transaction.fork = fork;
        replayed = transaction.run(&[], None).and_then(checked).or(replayed);
    }
    workload.latest_fork = replayed.is_ok().then_some(transaction.fork).or(workload.latest_fork);
    (replayed, blocks)
}

fn prestate(
    workload: &mut Workload,
    accounts: &BTreeMap<Address, Prestate>,
    line: u64,
) -> Result<State, ReadError> {
    let mut state = State::default();
    for (&address, recorded) in accounts {
        let hex = recorded.code.unwrap_or_default();
        let code = match workload.codes.get(hex) {
            Some(code) => code.clone(),
            None => {
                let code = Code::new(hex.parse().map_err(|error| ReadError::Malformed {
                    line: Some(line),
                    cause: format!("the code of {address} is not hexadecimal: {error}"),
                })?);
                workload.keep(2 * hex.len())?;
                workload.codes.entry(hex.into()).or_insert(code).clone()
            }
        };
        let nonce = recorded.nonce.unwrap_or_default().to();
        let slots = recorded.storage.iter().flatten().map(|(slot, value)| (*slot, *value));
        workload.keep(ACCOUNT_BYTES + SLOT_BYTES * slots.clone().count())?;
        state.accounts.insert(address, Account { nonce, code, storage: slots.collect() });
        state.balances.insert(address, recorded.balance.unwrap_or_default());
    }
    Ok(state)
}

impl Sent {
    pub fn env(self) -> TxEnv {
        let access = |Access { address, storage_keys }| AccessListItem { address, storage_keys };
        let authorization = |Delegation { chain_id, address, nonce, y_parity, r, s }| {
            let inner = Authorization { chain_id, address, nonce: nonce.to() };
            Either::Left(SignedAuthorization::new_unchecked(inner, y_parity.to(), r, s))
        };
        let mut env = TxEnv {
            tx_type: 0,
            caller: self.from,
            gas_limit: self.gas.to(),
            gas_price: self.max_fee_per_gas.or(self.gas_price).unwrap_or_default().to(),
            kind: TxKind::from(self.to),
            value: self.value.unwrap_or_default(),
            data: self.input.or(self.data).unwrap_or_default(),
            nonce: self.nonce.to(),
            chain_id: None,
            access_list: Vec::from_iter(self.access_list.into_iter().flatten().map(access)).into(),
            gas_priority_fee: self.max_priority_fee_per_gas.map(|fee| fee.to()),
            blob_hashes: self.blob_versioned_hashes.unwrap_or_default(),
            max_fee_per_blob_gas: self.max_fee_per_blob_gas.unwrap_or_default().to(),
            authorization_list: self
                .authorization_list
                .into_iter()
                .flatten()
                .map(authorization)
                .collect(),
        };
        match self.kind {
            Some(kind) => env.tx_type = kind.to(),
            // One that fits no type is refused when it runs.
            None => drop(env.derive_tx_type()),
        }
        env
    }
}

impl Header {
    /// That could have made a header with these fields.
    fn newest_fork(&self) -> Fork {
        match (self.base_fee_per_gas, self.excess_blob_gas) {
            (None, _) => Fork::Berlin,
            (_, None) => Fork::Shanghai,
            _ => Fork::default(),
        }
    }

    fn block(&self) -> BlockEnv {
        // Mainnet's, from Prague and from its two later changes of blob parameters.
        let fraction = match self.timestamp.to::<u64>() {
            ..1_746_612_311 => eip4844::BLOB_BASE_FEE_UPDATE_FRACTION_CANCUN,
            1_746_612_311..1_765_290_071 => eip4844::BLOB_BASE_FEE_UPDATE_FRACTION_PRAGUE,
            1_765_290_071..1_767_747_671 => 8_346_193,
            _ => 11_684_671,
        };
        // The price grows exponentially with the excess, and would overflow past this.
        let excess = self.excess_blob_gas.unwrap_or_default().to::<u64>().min(45 * fraction);
        BlockEnv {
            number: U256::from(self.number),
            beneficiary: self.miner,
            timestamp: U256::from(self.timestamp),
            gas_limit: self.gas_limit.saturating_to(),
            basefee: self.base_fee_per_gas.unwrap_or_default().to(),
            difficulty: self.difficulty.unwrap_or_default(),
            prevrandao: Some(self.mix_hash.unwrap_or_default()),
            blob_excess_gas_and_price: Some(BlobExcessGasAndPrice::new(excess, fraction)),
            ..BlockEnv::default()
        }
    }
}
