//! Each known contract's transactions of the last 24 hours, and their sums.
//!
//! All of it is on disk, by block, so a block can be counted again, dropped by a reorg, or grow old.

use std::{collections::BTreeSet, ops::Bound};

use alloy_primitives::{Address, B256};
use gaswise_bus::StageError;
use gaswise_chain::Call;
use gaswise_schemas::{
    Wei,
    usage::{DAY_S, DailyUsage},
};
use gaswise_store::{
    Database, Json, Number, RoTxn, RwTxn, Store,
    heed::types::{Bytes, DecodeIgnore, Unit},
};
use serde::{Deserialize, Serialize};

/// These two bound the size of a step.
const EXPIRED_PER_STEP: usize = 256;
const CHANGES_PER_STEP: usize = 4096;

/// A transaction, in the order of contracts and then of blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallId {
    pub contract: Address,
    pub block: u64,
    pub hash: B256,
}

impl CallId {
    pub fn key(self) -> Vec<u8> {
        [self.contract.as_slice(), &self.block.to_be_bytes(), self.hash.as_slice()].concat()
    }

    pub fn of_key(key: &[u8]) -> Self {
        let (contract, rest) = key.split_at(Address::len_bytes());
        Self {
            contract: Address::from_slice(contract),
            block: rest.first_chunk().map_or(0, |block| u64::from_be_bytes(*block)),
            hash: rest.last_chunk().map(B256::from).unwrap_or_default(),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Counted {
    time_s: u64,
    contracts: BTreeSet<Address>,
}

#[derive(Serialize, Deserialize)]
struct Cost {
    gas: u64,
    fee_wei: Wei,
}

pub struct Tally {
    known: Database<Bytes, Unit>,
    blocks: Database<Number, Json<Counted>>,
    calls: Database<Bytes, Json<Cost>>,
    sums: Database<Bytes, Json<DailyUsage>>,
    /// Contracts whose sums have changed since they were last taken.
    changed: Database<Bytes, Unit>,
}

impl Tally {
    pub fn open(store: &Store) -> Result<Self, StageError> {
        Ok(Self {
            known: store.table("usage-known")?,
            blocks: store.table("usage-blocks")?,
            calls: store.table("usage-calls")?,
            sums: store.table("usage-sums")?,
            changed: store.table("usage-changed")?,
        })
    }

    /// Its transactions count from here on.
    pub fn know(&self, txn: &mut RwTxn, contract: Address) -> Result<(), StageError> {
        self.known.get_or_put(txn, contract.as_slice(), &())?;
        Ok(())
    }

    /// Counts a block's calls in place of any earlier count. Without them, the block only tells the time.
    pub fn count(
        &self,
        txn: &mut RwTxn,
        block: u64,
        time_s: u64,
        calls: Option<&[Call]>,
    ) -> Result<(), StageError> {
        let mut counted = Counted { time_s, contracts: BTreeSet::new() };
        let Some(calls) = calls else {
            self.blocks.get_or_put(txn, &block, &counted)?;
            return Ok(());
        };
        self.remove(txn, block)?;
        for &Call { to: contract, hash, gas, fee_wei } in calls {
            let (key, cost) = (CallId { contract, block, hash }.key(), Cost { gas, fee_wei });
            if self.known.get(txn, contract.as_slice())?.is_some()
                && self.calls.get_or_put(txn, &key, &cost)?.is_none()
            {
                counted.contracts.insert(contract);
                let mut sum = self.usage(txn, contract)?;
                sum.add(gas, fee_wei);
                self.set(txn, contract, sum)?;
            }
        }
        Ok(self.blocks.put(txn, &block, &counted)?)
    }

    /// Gives the contracts that lose transactions.
    pub fn roll_back(
        &self,
        txn: &mut RwTxn,
        to_block: u64,
    ) -> Result<BTreeSet<Address>, StageError> {
        let mut contracts = BTreeSet::new();
        while let block = self.newest(txn)?.0
            && block > to_block
        {
            contracts.extend(self.remove(txn, block)?);
        }
        Ok(contracts)
    }

    /// Drops what is older than a day, and then takes some of the sums that have changed.
    pub fn take_changes(&self, txn: &mut RwTxn) -> Result<Vec<(Address, DailyUsage)>, StageError> {
        for _ in 0..EXPIRED_PER_STEP {
            let Some(block) = self.expired(txn)? else { break };
            self.remove(txn, block)?;
        }
        let mut changes = Vec::new();
        while changes.len() < CHANGES_PER_STEP
            && self.expired(txn)?.is_none()
            && let Some(contract) = self.changed.first(txn)?.map(|one| Address::from_slice(one.0))
        {
            self.changed.delete(txn, contract.as_slice())?;
            changes.push((contract, self.usage(txn, contract)?));
        }
        Ok(changes)
    }

    pub fn has_changes(&self, txn: &RoTxn) -> Result<bool, StageError> {
        Ok(!self.changed.is_empty(txn)? || self.expired(txn)?.is_some())
    }

    /// The newest block that was counted, and its time.
    pub fn newest(&self, txn: &RoTxn) -> Result<(u64, u64), StageError> {
        Ok(self.blocks.last(txn)?.map_or((0, 0), |(block, counted)| (block, counted.time_s)))
    }

    pub fn usage(&self, txn: &RoTxn, contract: Address) -> Result<DailyUsage, StageError> {
        Ok(self.sums.get(txn, contract.as_slice())?.unwrap_or_default())
    }

    /// Nothing, if the call no longer counts.
    pub fn gas(&self, txn: &RoTxn, call: CallId) -> Result<Option<u64>, StageError> {
        Ok(self.calls.get(txn, &call.key())?.map(|cost| cost.gas))
    }

    pub fn newest_calls(
        &self,
        txn: &RoTxn,
        contract: Address,
        count: usize,
    ) -> Result<Vec<CallId>, StageError> {
        let keys = self.calls.remap_data_type::<DecodeIgnore>();
        let newest = keys.rev_prefix_iter(txn, contract.as_slice())?.take(count);
        newest.map(|entry| Ok(CallId::of_key(entry?.0))).collect()
    }

    fn expired(&self, txn: &RoTxn) -> Result<Option<u64>, StageError> {
        let (_, now_s) = self.newest(txn)?;
        let oldest = self.blocks.first(txn)?;
        Ok(oldest.filter(|(_, one)| now_s.saturating_sub(one.time_s) >= DAY_S).map(|one| one.0))
    }

    fn remove(&self, txn: &mut RwTxn, block: u64) -> Result<BTreeSet<Address>, StageError> {
        let Some(Counted { contracts, .. }) = self.blocks.get(txn, &block)? else {
            return Ok(BTreeSet::new());
        };
        for &contract in &contracts {
            let [first, last] = [0, 0xff]
                .map(|byte| CallId { contract, block, hash: B256::repeat_byte(byte) }.key());
            let keys = (Bound::Included(&first[..]), Bound::Included(&last[..]));
            let mut sum = self.usage(txn, contract)?;
            for entry in self.calls.range(txn, &keys)? {
                let (_, cost) = entry?;
                sum.transactions -= 1;
                sum.gas = sum.gas.saturating_sub(cost.gas);
                sum.fees_wei.0 = sum.fees_wei.0.saturating_sub(cost.fee_wei.0);
            }
            self.calls.delete_range(txn, &keys)?;
            self.set(txn, contract, sum)?;
        }
        self.blocks.delete(txn, &block)?;
        Ok(contracts)
    }

    fn set(&self, txn: &mut RwTxn, contract: Address, sum: DailyUsage) -> Result<(), StageError> {
        if sum.transactions == 0 {
            self.sums.delete(txn, contract.as_slice())?;
        } else {
            self.sums.put(txn, contract.as_slice(), &sum)?;
        }
        Ok(self.changed.put(txn, contract.as_slice(), &())?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KNOWN: Address = Address::repeat_byte(1);

    fn with_tally(test: impl FnOnce(&Tally, &mut RwTxn)) {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), 1).unwrap();
        let tally = Tally::open(&store).unwrap();
        let mut txn = store.write().unwrap();
        tally.know(&mut txn, KNOWN).unwrap();
        test(&tally, &mut txn);
    }

    /// One call to the known contract, and one to another address.
    fn count(tally: &Tally, txn: &mut RwTxn, block: u64, time_s: u64, gas: u64) {
        let hash = B256::with_last_byte(block as u8);
        let call = |to| Call { to, hash, gas, fee_wei: Wei(3 * u128::from(gas)) };
        tally.count(txn, block, time_s, Some(&[call(KNOWN), call(Address::ZERO)])).unwrap();
    }

    fn only(transactions: u64, gas: u64) -> Vec<(Address, DailyUsage)> {
        vec![(KNOWN, DailyUsage { transactions, gas, fees_wei: Wei(3 * u128::from(gas)) })]
    }

    #[test]
    fn a_block_counts_once_in_any_order_and_not_after_a_reorg() {
        with_tally(|tally, txn| {
            for block in [2, 1, 3, 2] {
                count(tally, txn, block, 12 * block, 100 * block);
            }
            tally.count(txn, 3, 36, None).unwrap();
            assert_eq!(tally.take_changes(txn).unwrap(), only(3, 600));
            assert_eq!(tally.newest_calls(txn, KNOWN, 1).unwrap()[0].block, 3);
            assert_eq!(tally.roll_back(txn, 1).unwrap(), BTreeSet::from([KNOWN]));
            assert_eq!(tally.take_changes(txn).unwrap(), only(1, 100));
            assert!(!tally.has_changes(txn).unwrap());
        });
    }

    #[test]
    fn no_sum_holds_more_than_a_day_and_an_idle_contract_leaves_nothing_behind() {
        with_tally(|tally, txn| {
            (1..=300).for_each(|block| count(tally, txn, block, block, 10));
            tally.count(txn, 301, DAY_S + 299, Some(&[])).unwrap();
            assert!(tally.take_changes(txn).unwrap().is_empty() && tally.has_changes(txn).unwrap());
            assert_eq!(tally.take_changes(txn).unwrap(), only(1, 10));
            tally.count(txn, 302, DAY_S + 300, None).unwrap();
            assert_eq!(tally.take_changes(txn).unwrap(), only(0, 0));
            assert!(tally.calls.is_empty(txn).unwrap() && tally.sums.is_empty(txn).unwrap());
        });
    }
}
