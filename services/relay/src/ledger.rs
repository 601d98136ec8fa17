//! Every transaction's entry, their sums, and the changes that the topic does not have yet.

use std::path::Path;

use alloy_primitives::{Address, B256};
use gaswise_bus::{StageError, now_ms};
use gaswise_schemas::transaction::{
    LedgerTotals, TransactionQuery, TransactionState as State, TransactionStatus,
};
use gaswise_store::{
    Database, Json, Number, RoTxn, Store,
    heed::types::{Bytes, DecodeIgnore, Str, Unit},
};

use crate::{Refusal, entry::Entry};

const FORMAT_VERSION: u32 = 1;
const TOTALS: &str = "totals";
const DEFAULT_LIMIT: usize = 50;
const MAX_LIMIT: usize = 1000;
/// A filtered page ends after it has looked at this many.
const MAX_SCANNED: usize = 20_000;

pub struct Ledger {
    store: Store,
    /// By a number that rises with each arrival.
    entries: Database<Number, Json<Entry>>,
    numbers: Database<Bytes, Number>,
    /// The numbers of the entries that are not final.
    open: Database<Number, Unit>,
    /// The sender, nonce and hash of each entry that may be sent.
    nonces: Database<Bytes, Unit>,
    totals: Database<Str, Json<LedgerTotals>>,
    unpublished: Database<Number, Json<TransactionStatus>>,
}

impl Ledger {
    pub fn open(folder: &Path) -> Result<Self, StageError> {
        let store = Store::open(folder, FORMAT_VERSION)?;
        Ok(Self {
            entries: store.table("entries")?,
            numbers: store.table("numbers")?,
            open: store.table("open")?,
            nonces: store.table("nonces")?,
            totals: store.table("totals")?,
            unpublished: store.table("unpublished")?,
            store,
        })
    }

    pub fn pin_chain(&self, chain_id: u64) -> Result<(), StageError> {
        Ok(self.store.pin("chain", &chain_id.to_string())?)
    }

    pub fn pinned_chain(&self) -> Result<Option<u64>, StageError> {
        Ok(self.store.pinned("chain")?.and_then(|id| id.parse().ok()))
    }

    /// Stores all of them or none, and syncs the disk.
    pub fn save(&self, changed: &[&Entry]) -> Result<(), StageError> {
        let mut txn = self.store.write()?;
        let mut totals = self.totals.get(&txn, TOTALS)?.unwrap_or_default();
        for entry in changed {
            let number = match self.numbers.get(&txn, entry.hash.as_slice())? {
                Some(number) => number,
                None => next_key(self.entries, &txn)?,
            };
            match self.entries.get(&txn, &number)? {
                Some(old) => count(&mut totals, &old, -1),
                None => self.numbers.put(&mut txn, entry.hash.as_slice(), &number)?,
            }
            count(&mut totals, entry, 1);
            self.entries.put(&mut txn, &number, entry)?;
            if entry.is_final {
                self.open.delete(&mut txn, &number)?;
            } else {
                self.open.put(&mut txn, &number, &())?;
            }
            let key = [&nonce_prefix(entry.from, entry.nonce), entry.hash.as_slice()].concat();
            if entry.may_be_sent() {
                self.nonces.put(&mut txn, &key, &())?;
            } else {
                self.nonces.delete(&mut txn, &key)?;
            }
            let change = next_key(self.unpublished, &txn)?;
            self.unpublished.put(&mut txn, &change, &entry.status(None, now_ms()))?;
        }
        self.totals.put(&mut txn, TOTALS, &totals)?;
        Ok(txn.commit()?)
    }

    pub fn entry(&self, hash: B256) -> Result<Option<Entry>, StageError> {
        let txn = self.store.read()?;
        let Some(number) = self.numbers.get(&txn, hash.as_slice())? else { return Ok(None) };
        Ok(self.entries.get(&txn, &number)?)
    }

    /// Those that are not final, oldest first.
    pub fn open_entries(&self) -> Result<Vec<Entry>, StageError> {
        let (txn, mut entries) = (self.store.read()?, Vec::new());
        for number in self.open.iter(&txn)? {
            entries.extend(self.entries.get(&txn, &number?.0)?);
        }
        Ok(entries)
    }

    /// The first nonce from `nonce` on that no transaction of the sender has here.
    pub fn free_nonce(&self, sender: Address, mut nonce: u64) -> Result<u64, StageError> {
        let txn = self.store.read()?;
        while self.nonces.prefix_iter(&txn, &nonce_prefix(sender, nonce))?.next().is_some() {
            nonce += 1;
        }
        Ok(nonce)
    }

    pub fn totals(&self) -> Result<LedgerTotals, StageError> {
        Ok(self.totals.get(&*self.store.read()?, TOTALS)?.unwrap_or_default())
    }

    /// The entries, newest first; the next page's cursor; and the totals of the same moment.
    pub fn page(
        &self,
        query: &TransactionQuery,
    ) -> Result<(Vec<Entry>, Option<String>, LedgerTotals), Refusal> {
        let limit = query.limit.unwrap_or(DEFAULT_LIMIT);
        if !(1..=MAX_LIMIT).contains(&limit) {
            return Err(Refusal::Invalid(format!("limit must be from 1 to {MAX_LIMIT}")));
        }
        let first = query.cursor.as_deref().map_or(Ok(u64::MAX), str::parse);
        let first = first
            .map_err(|_| Refusal::Invalid("cursor must be the `next` of an earlier page".into()))?;
        let read = || -> Result<_, StageError> {
            let (txn, mut entries, mut next) = (self.store.read()?, Vec::new(), None);
            for (scanned, row) in self.entries.rev_range(&txn, &(..=first))?.enumerate() {
                let (number, entry) = row?;
                if entries.len() == limit || scanned == MAX_SCANNED {
                    next = Some(number.to_string());
                    break;
                }
                if query.from.is_none_or(|from| from == entry.from)
                    && query.state.is_none_or(|state| state == entry.state())
                {
                    entries.push(entry);
                }
            }
            Ok((entries, next, self.totals.get(&txn, TOTALS)?.unwrap_or_default()))
        };
        Ok(read()?)
    }

    /// The oldest changes, each with the number that `published` takes.
    pub fn unpublished(&self, most: usize) -> Result<Vec<(u64, TransactionStatus)>, StageError> {
        let txn = self.store.read()?;
        let changes = self.unpublished.iter(&txn)?.take(most).collect::<Result<_, _>>();
        Ok(changes?)
    }

    pub fn published(&self, through: u64) -> Result<(), StageError> {
        let mut txn = self.store.write()?;
        self.unpublished.delete_range(&mut txn, &(..=through))?;
        Ok(txn.commit()?)
    }
}

fn next_key<V>(table: Database<Number, V>, txn: &RoTxn) -> Result<u64, StageError> {
    Ok(table.remap_data_type::<DecodeIgnore>().last(txn)?.map_or(0, |(key, ())| key + 1))
}

fn nonce_prefix(sender: Address, nonce: u64) -> Vec<u8> {
    [sender.as_slice(), &nonce.to_be_bytes()].concat()
}

/// Adds an entry to the sums, or with a `sign` of -1 takes it out again.
fn count(totals: &mut LedgerTotals, entry: &Entry, sign: i64) {
    let add = |sum: &mut u64, amount: u64| *sum = sum.wrapping_add_signed(sign * amount as i64);
    let of_state = match entry.state() {
        State::Held => &mut totals.held,
        State::Sent => &mut totals.sent,
        State::Included => &mut totals.included,
        State::Replaced => &mut totals.replaced,
        State::Cancelled => &mut totals.cancelled,
        State::Failed => &mut totals.failed,
    };
    add(of_state, 1);
    let Some(bill) = entry.bill() else { return };
    // An included transaction's wait has ended, so the present time does not matter.
    add(&mut totals.waited_s, entry.waited_s(0));
    add(&mut totals.late, entry.is_late(0).into());
    add(&mut totals.paid_more, (bill.saved.0 < 0).into());
    let signed = |wei: i128| wei.wrapping_mul(sign.into());
    let add_wei = |sum: &mut u128, wei: u128| *sum = sum.wrapping_add_signed(signed(wei as i128));
    add_wei(&mut totals.paid_wei.0, bill.paid.0);
    let side = if bill.saved.0 < 0 { &mut totals.lost_wei } else { &mut totals.gained_wei };
    add_wei(&mut side.0, bill.saved.0.unsigned_abs());
    totals.saved_wei.0 = totals.saved_wei.0.wrapping_add(signed(bill.saved.0));
}
