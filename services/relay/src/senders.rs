//! Each sender's open transactions, in memory. Whoever holds a queue's lock may act for its sender.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use alloy_primitives::{Address, B256};
use gaswise_bus::StageError;
use gaswise_schemas::transaction::LedgerTotals;

use crate::{Relay, entry::Entry, lock};

#[derive(Default)]
pub struct Queue {
    pub from: Address,
    /// Those that are not final, in nonce order. Only [`Relay::commit`] changes what is stored of them.
    pub entries: Vec<Entry>,
    /// The sender's nonce on chain when that was last read.
    pub mined: u64,
    /// Absent until the chain has been compared with entries that were read from disk.
    pub checked: Option<Checked>,
    /// After a check that failed, the next waits until then.
    pub next_check_ms: u64,
    /// The last try to send was stopped.
    pub pause: Option<Pause>,
}

#[derive(Clone, Copy)]
pub struct Checked {
    pub head: B256,
    pub reorgs: u64,
    pub at_ms: u64,
}

/// It lasts until a time, or until a block after `block`.
#[derive(Clone, Copy)]
pub struct Pause {
    pub block: u64,
    pub until_ms: u64,
}

#[derive(Default)]
pub struct Sender {
    pub queue: Mutex<Queue>,
    /// For each kind of job, whether one waits for a worker.
    pub has_job: [AtomicBool; 2],
    /// Counted by the scheduler, and read without waiting for the queue.
    pub overdue: AtomicU64,
    pub stranded: AtomicU64,
}

pub struct Senders {
    by_address: Mutex<HashMap<Address, Arc<Sender>>>,
    /// The live entries of all queues, and those that are being admitted.
    pub live: AtomicUsize,
}

impl Senders {
    pub fn of(mut entries: Vec<Entry>) -> Self {
        let senders = Self { by_address: Mutex::default(), live: live(&entries).into() };
        entries.sort_by_key(|entry| entry.nonce);
        for entry in entries {
            lock(&senders.get(entry.from).queue).entries.push(entry);
        }
        senders
    }

    pub fn get(&self, from: Address) -> Arc<Sender> {
        let new =
            || Sender { queue: Queue { from, ..Queue::default() }.into(), ..Sender::default() };
        lock(&self.by_address).entry(from).or_insert_with(|| new().into()).clone()
    }

    pub fn all(&self) -> Vec<Arc<Sender>> {
        lock(&self.by_address).values().cloned().collect()
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.by_address).is_empty()
    }

    pub fn forget_idle(&self) {
        // Nobody can hold the lock of a queue that only the map refers to.
        lock(&self.by_address).retain(|_, sender| {
            Arc::strong_count(sender) > 1 || !lock(&sender.queue).entries.is_empty()
        });
    }

    /// Adds the counts that change with time and fees alone.
    pub fn with_troubles(&self, mut totals: LedgerTotals) -> LedgerTotals {
        for sender in lock(&self.by_address).values() {
            totals.overdue += sender.overdue.load(Relaxed);
            totals.stranded += sender.stranded.load(Relaxed);
        }
        totals
    }
}

impl Relay {
    /// Stores what differs in `entries`, and only then makes them the queue's.
    pub(crate) fn commit(
        &self,
        queue: &mut Queue,
        mut entries: Vec<Entry>,
    ) -> Result<(), StageError> {
        let before: HashMap<B256, &Entry> =
            queue.entries.iter().map(|entry| (entry.hash, entry)).collect();
        let changed =
            Vec::from_iter(entries.iter().filter(|entry| before.get(&entry.hash) != Some(entry)));
        self.store(&changed)?;
        self.senders.live.fetch_add(live(&entries), Relaxed);
        self.senders.live.fetch_sub(live(&queue.entries), Relaxed);
        entries.retain(|entry| !entry.is_final);
        queue.entries = entries;
        Ok(())
    }

    /// The same for one entry, which must not come to life. If it becomes final, later indices move.
    pub(crate) fn commit_one(
        &self,
        queue: &mut Queue,
        index: usize,
        change: impl FnOnce(&mut Entry),
    ) -> Result<(), StageError> {
        let (before, mut entry) = (&queue.entries[index], queue.entries[index].clone());
        change(&mut entry);
        if (Entry { delivery: before.delivery, ..entry.clone() }) != *before {
            self.store(&[&entry])?;
        }
        self.senders.live.fetch_sub((before.is_live() && !entry.is_live()).into(), Relaxed);
        if entry.is_final {
            queue.entries.remove(index);
        } else {
            queue.entries[index] = entry;
        }
        Ok(())
    }

    fn store(&self, changed: &[&Entry]) -> Result<(), StageError> {
        if !changed.is_empty() {
            self.ledger.save(changed)?;
        }
        for entry in changed {
            tracing::debug!("relay: {} is {}", entry.hash, entry.state());
            if !entry.may_be_sent() {
                self.vault.remove(entry.hash);
            }
        }
        Ok(())
    }
}

fn live(entries: &[Entry]) -> usize {
    entries.iter().filter(|entry| entry.is_live()).count()
}
