//! What all the stages of one process share.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use gaswise_schemas::Topic;
use gaswise_store::{Store, StoreError};

use crate::{
    Bus, Condition, Health, Message, Positions, Record, Shutdown, StageError,
    runner::metrics::METRICS,
};

/// The name of the bus in health reports.
const BUS: &str = "bus";

#[derive(Clone)]
pub struct Context {
    pub bus: Arc<dyn Bus>,
    pub health: Health,
    pub shutdown: Shutdown,
    readers: Arc<Mutex<BTreeMap<&'static str, Reader>>>,
}

/// How far one stage has come.
#[derive(Clone, PartialEq)]
pub(crate) enum Reader {
    Following { topics: &'static [Topic], positions: Positions, busy: bool, caught_up: bool },
    Sharing(Topic),
}

impl Context {
    pub fn new(bus: Arc<dyn Bus>, health: Health, shutdown: Shutdown) -> Self {
        Self { bus, health, shutdown, readers: Arc::default() }
    }

    /// Publishes, and waits out an outage of the bus.
    pub fn publish(&self, messages: &[Message]) -> Result<(), StageError> {
        if messages.is_empty() {
            return Ok(());
        }
        self.on_bus(|bus| Ok(bus.publish(messages)?))?;
        for run in messages.chunk_by(|a, b| a.topic == b.topic) {
            METRICS.published.with_label_values(&[run[0].topic.name()]).inc_by(run.len() as u64);
        }
        Ok(())
    }

    /// Retries a call of the bus for as long as it fails transiently.
    pub fn on_bus<T>(
        &self,
        mut call: impl FnMut(&dyn Bus) -> Result<T, StageError>,
    ) -> Result<T, StageError> {
        self.health.persist(BUS, &self.shutdown, || call(&*self.bus))
    }

    /// Refuses a store whose offsets are those of other topics.
    pub fn claim(&self, store: &Store) -> Result<(), StageError> {
        store.pin("bus", self.bus.identity()).map_err(|error| match error {
            StoreError::Foreign { .. } => StageError::Fatal(format!(
                "{error}, or, if the topics were wiped, delete this stage's folder"
            )),
            other => other.into(),
        })
    }

    /// Visits the records from `positions` to the topic's present end, and moves `positions` along.
    pub fn read_to_end(
        &self,
        topic: Topic,
        positions: &mut Positions,
        mut visit: impl FnMut(Record),
    ) -> Result<(), StageError> {
        let ends = self.on_bus(|bus| Ok(bus.ends(&[topic])?))?;
        if positions.behind(&ends) == 0 {
            return Ok(());
        }
        let mut follower = self.on_bus(|bus| Ok(bus.follow(&[topic], positions)?))?;
        while positions.behind(&ends) > 0 {
            for record in self.on_bus(|_| Ok(follower.poll(Duration::from_millis(200))?))? {
                positions.pass(&record);
                visit(record);
            }
        }
        Ok(())
    }

    /// Refreshes the lag metrics and the bus's health until a stop is requested, or the topics are lost.
    pub fn watch(&self) -> Result<(), StageError> {
        while !self.shutdown.sleep(Duration::from_secs(2)) {
            let readers = self.readers().clone();
            // A process that only writes must notice an outage too.
            let outcome = self.bus.ends(&[Topic::Blocks]).map_err(StageError::from);
            match outcome.and_then(|_| self.lag(&readers)) {
                Ok(_) => self.health.recover(BUS),
                Err(fatal @ StageError::Fatal(_)) => return Err(fatal),
                Err(cause) => self.health.report(BUS, Condition::Failing(cause.to_string())),
            }
        }
        Ok(())
    }

    /// Whether a following stage has read all that its topics held when it started.
    pub fn has_caught_up(&self, stage: &str) -> bool {
        matches!(self.readers().get(stage), Some(Reader::Following { caught_up: true, .. }))
    }

    /// Whether `stages` readers have started, and all have read everything and have no work in hand.
    pub fn settled(&self, stages: usize) -> bool {
        let before = self.readers().clone();
        let busy =
            before.values().any(|reader| matches!(reader, Reader::Following { busy: true, .. }));
        // One stage's last output is another's input, so look twice, and see that nothing moved.
        before.len() >= stages
            && !busy
            && (0..2).all(|_| self.lag(&before).is_ok_and(|lag| lag == 0))
            && before == *self.readers()
    }

    fn lag(&self, readers: &BTreeMap<&'static str, Reader>) -> Result<u64, StageError> {
        let mut total = 0;
        for (stage, reader) in readers {
            let lag = match reader {
                Reader::Following { topics, positions, .. } => {
                    positions.behind(&self.bus.ends(topics)?)
                }
                Reader::Sharing(topic) => self.bus.backlog(*topic)?,
            };
            METRICS.lag.with_label_values(&[stage]).set(lag as i64);
            total += lag;
        }
        Ok(total)
    }

    pub(crate) fn readers(&self) -> MutexGuard<'_, BTreeMap<&'static str, Reader>> {
        self.readers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Health {
    /// Runs `call` until it gives anything but a transient failure, while `part` shows as failing.
    pub fn persist<T>(
        &self,
        part: &str,
        shutdown: &Shutdown,
        mut call: impl FnMut() -> Result<T, StageError>,
    ) -> Result<T, StageError> {
        let mut failed = false;
        for pause in pauses() {
            if shutdown.requested() {
                break;
            }
            match call() {
                Err(StageError::Transient(cause)) => {
                    failed = true;
                    METRICS.retries.with_label_values(&[part]).inc();
                    self.report(part, Condition::Failing(format!("{cause}; trying again")));
                    shutdown.sleep(pause);
                }
                outcome => {
                    if failed && outcome.is_ok() {
                        self.recover(part);
                    }
                    return outcome;
                }
            }
        }
        Err(StageError::Stopping)
    }
}

/// The endless pauses between tries.
pub(crate) fn pauses() -> impl Iterator<Item = Duration> {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(100))
        .with_max_delay(Duration::from_secs(3))
        .with_jitter()
        .without_max_times()
        .build()
}
