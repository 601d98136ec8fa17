//! The two ways to read the embedded log.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use gaswise_schemas::Topic;

use super::{Log, lock};
use crate::{BATCH_BYTES, BATCH_RECORDS, BusError, Follower, Member, Positions, Record};

pub struct LogFollower {
    pub(super) log: Arc<Log>,
    pub(super) topics: Vec<Topic>,
    pub(super) next: Positions,
}

impl Follower for LogFollower {
    fn poll(&mut self, wait: Duration) -> Result<Vec<Record>, BusError> {
        let Self { log, topics, next } = self;
        let batch = log.look(wait, || {
            let txn = log.store.read()?;
            let mut batch = Vec::new();
            // Each topic has its share of a batch, so a flood on one never hides another.
            for topic in &*topics {
                let mut bytes = 0;
                let from = next.get(*topic, 0).unwrap_or(0) as u64;
                for record in log.tables[topic].read(&txn, from)?.take(BATCH_RECORDS / topics.len())
                {
                    let record = record?;
                    bytes += record.value.len();
                    batch.push(record);
                    if bytes >= BATCH_BYTES / topics.len() {
                        break;
                    }
                }
            }
            Ok(Some(batch).filter(|batch| !batch.is_empty()))
        })?;
        batch.iter().flatten().for_each(|record| next.pass(record));
        Ok(batch.unwrap_or_default())
    }
}

/// Who has what, among the members of this process.
#[derive(Default)]
pub struct Group {
    /// The first offset that no member has taken.
    next: u64,
    held: BTreeSet<u64>,
    /// Taken by a member that left.
    released: BTreeSet<u64>,
}

pub struct LogMember {
    pub(super) log: Arc<Log>,
    pub(super) topic: Topic,
    pub(super) held: Option<u64>,
}

impl Member for LogMember {
    fn take(&mut self, wait: Duration) -> Result<Option<Record>, BusError> {
        let table = &self.log.tables[&self.topic];
        self.log.look(wait, || {
            let mut groups = lock(&self.log.groups);
            let group = groups.entry(self.topic).or_default();
            let txn = self.log.store.read()?;
            let first = table.first_unfinished(&txn)?;
            group.released.retain(|offset| *offset >= first);
            let from = group.released.pop_first().unwrap_or(group.next.max(first));
            let record = table.read(&txn, from)?.next().transpose()?;
            if let Some(offset) = record.as_ref().map(|record| record.offset as u64) {
                group.next = group.next.max(offset + 1);
                group.held.insert(offset);
                self.held = Some(offset);
            }
            Ok(record)
        })
    }

    fn keep_alive(&mut self) {}

    fn finish(&mut self, record: &Record) -> Result<(), BusError> {
        let mut groups = lock(&self.log.groups);
        let group = groups.entry(self.topic).or_default();
        group.held.remove(&(record.offset as u64));
        self.held = None;
        let unfinished = group.held.first().into_iter().chain(group.released.first()).min();
        let mut txn = self.log.store.write()?;
        self.log.tables[&self.topic].finish_below(&mut txn, *unfinished.unwrap_or(&group.next))?;
        Ok(txn.commit()?)
    }
}

impl Drop for LogMember {
    fn drop(&mut self) {
        if let (Some(offset), Some(group)) =
            (self.held, lock(&self.log.groups).get_mut(&self.topic))
        {
            group.held.remove(&offset);
            group.released.insert(offset);
        }
        self.log.announce();
    }
}
