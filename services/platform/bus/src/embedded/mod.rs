//! Topics in LMDB, for a pipeline in one process. Each has one partition.

mod readers;
mod table;

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use gaswise_schemas::Topic;
use gaswise_store::Store;
use readers::{Group, LogFollower, LogMember};
use table::TopicTable;

use crate::{Bus, BusError, Follower, Member, Message, Positions, now_ms};

const FORMAT_VERSION: u32 = 1;

/// The default bus: a durable log in one folder, which one process holds.
#[derive(Clone)]
pub struct EmbeddedLog(Arc<Log>);

struct Log {
    store: Store,
    identity: String,
    tables: BTreeMap<Topic, TopicTable>,
    groups: Mutex<BTreeMap<Topic, Group>>,
    /// Counts commits and released claims, so that readers sleep until there is news.
    changes: Mutex<u64>,
    changed: Condvar,
}

impl EmbeddedLog {
    pub fn open(folder: &Path) -> Result<Self, BusError> {
        let store = Store::open(folder, FORMAT_VERSION)?;
        let identity = store
            .pinned("identity")?
            .unwrap_or_else(|| format!("log-{:016x}", rand::random::<u64>()));
        store.pin("identity", &identity)?;
        let tables =
            Topic::ALL.into_iter().map(|topic| Ok((topic, TopicTable::open(&store, topic)?)));
        let tables = tables.collect::<Result<_, BusError>>()?;
        let (groups, changes, changed) = Default::default();
        Ok(Self(Arc::new(Log { store, identity, tables, groups, changes, changed })))
    }

    fn publish_at(&self, messages: &[Message], now_ms: u64) -> Result<(), BusError> {
        // Compressing a large value takes long, and the write lock also serves headers.
        let encoded: Vec<_> = messages
            .iter()
            .map(|message| table::encode(message, now_ms))
            .collect::<Result<_, _>>()?;
        let mut txn = self.0.store.write()?;
        for (topic, table) in &self.0.tables {
            let entries =
                messages.iter().zip(&encoded).filter(|(message, _)| message.topic == *topic);
            table.append(
                &mut txn,
                entries.map(|(message, entry)| (&*message.key, &**entry)),
                now_ms,
            )?;
        }
        txn.commit()?;
        self.0.announce();
        Ok(())
    }
}

impl Log {
    fn announce(&self) {
        *lock(&self.changes) += 1;
        self.changed.notify_all();
    }

    /// Looks, and if there is nothing, looks again after the next change or after `wait`.
    fn look<T>(
        &self,
        wait: Duration,
        mut find: impl FnMut() -> Result<Option<T>, BusError>,
    ) -> Result<Option<T>, BusError> {
        let give_up = std::time::Instant::now() + wait;
        loop {
            let seen = *lock(&self.changes);
            let left = give_up.saturating_duration_since(std::time::Instant::now());
            match find()? {
                None if !left.is_zero() => {
                    drop(
                        self.changed.wait_timeout_while(lock(&self.changes), left, |changes| {
                            *changes == seen
                        }),
                    );
                }
                found => return Ok(found),
            }
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Bus for EmbeddedLog {
    fn identity(&self) -> &str {
        &self.0.identity
    }

    fn publish(&self, messages: &[Message]) -> Result<(), BusError> {
        self.publish_at(messages, now_ms())
    }

    fn ends(&self, topics: &[Topic]) -> Result<Positions, BusError> {
        let txn = self.0.store.read()?;
        let mut ends = Positions::default();
        for topic in topics {
            match self.0.tables[topic].end(&txn)? {
                0 => {}
                end => ends.set(*topic, 0, end as i64),
            }
        }
        Ok(ends)
    }

    fn follow(&self, topics: &[Topic], from: &Positions) -> Result<Box<dyn Follower>, BusError> {
        Ok(Box::new(LogFollower {
            log: self.0.clone(),
            topics: topics.to_vec(),
            next: from.clone(),
        }))
    }

    fn share(&self, topic: Topic) -> Result<Box<dyn Member>, BusError> {
        Ok(Box::new(LogMember { log: self.0.clone(), topic, held: None }))
    }

    fn backlog(&self, topic: Topic) -> Result<u64, BusError> {
        let (txn, table) = (self.0.store.read()?, &self.0.tables[&topic]);
        Ok(table.end(&txn)?.saturating_sub(table.first_unfinished(&txn)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(topic: Topic, key: &str, value: &str) -> Message {
        Message { topic, key: key.into(), value: value.into() }
    }

    fn contents(log: &EmbeddedLog, topic: Topic) -> Vec<(i64, String)> {
        let records =
            log.follow(&[topic], &Positions::default()).unwrap().poll(Duration::ZERO).unwrap();
        records
            .into_iter()
            .map(|record| (record.offset, String::from_utf8(record.value).unwrap()))
            .collect()
    }

    #[test]
    fn records_past_their_retention_go_and_offsets_go_on() {
        let folder = tempfile::tempdir().unwrap();
        let log = EmbeddedLog::open(folder.path()).unwrap();
        for (value, hour) in [("old", 0), ("recent", 2), ("new", 25)] {
            log.publish_at(&[message(Topic::Advice, "1", value)], hour * 3_600_000).unwrap();
        }
        assert_eq!(contents(&log, Topic::Advice), [(1, "recent".into()), (2, "new".into())]);
    }

    #[test]
    fn a_compacted_topic_keeps_the_newest_of_each_key_across_a_restart() {
        let folder = tempfile::tempdir().unwrap();
        let first = [message(Topic::Reports, "a", "1"), message(Topic::Reports, "", "2")];
        EmbeddedLog::open(folder.path()).unwrap().publish_at(&first, 0).unwrap();
        let log = EmbeddedLog::open(folder.path()).unwrap();
        log.publish(&[message(Topic::Reports, "a", "3")]).unwrap();
        assert_eq!(contents(&log, Topic::Reports), [(1, "2".into()), (2, "3".into())]);
    }
}
