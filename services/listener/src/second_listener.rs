//! Notices another listener that publishes this chain's blocks on the same topic.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use gaswise_bus::{Condition, Context, StageError, now_ms};
use gaswise_schemas::{Topic, block::BlockEvent};

use crate::{CursorStore, metrics::METRICS};

const PART: &str = "second-listener";
const KEPT_STAMPS: usize = 65_536;
const POLL_EVERY: Duration = Duration::from_millis(200);
/// The other listener counts as gone after this long without a header of its own.
const GONE_AFTER: Duration = Duration::from_secs(120);

/// The `received_at_ms` of the headers that this process published, by which it knows them again.
#[derive(Clone, Default)]
pub struct OwnHeaders(Arc<Mutex<BTreeSet<u64>>>);

impl OwnHeaders {
    /// Call it before the events are published.
    pub fn note(&self, events: &[BlockEvent]) {
        let mut stamps = self.lock();
        for event in events {
            if let BlockEvent::Header(header) = event {
                stamps.insert(header.received_at_ms);
            }
        }
        while stamps.len() > KEPT_STAMPS {
            stamps.pop_first();
        }
    }

    fn lock(&self) -> MutexGuard<'_, BTreeSet<u64>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Runs until a stop is requested.
pub fn watch_for_second_listener(context: &Context, store: &CursorStore) -> Result<(), StageError> {
    // A header from before this may be one that a killed predecessor still had on its way.
    let (started_ms, chain_id) = (now_ms(), store.chain_id);
    let mut follower =
        context.on_bus(|bus| Ok(bus.follow(&[Topic::Blocks], &bus.ends(&[Topic::Blocks])?)?))?;
    let mut last_seen: Option<Instant> = None;
    loop {
        let records = context.on_bus(|_| Ok(follower.poll(Duration::ZERO)?))?;
        for record in &records {
            if let Ok(BlockEvent::Header(header)) = record.decode()
                && header.chain_id == chain_id
                && header.received_at_ms >= started_ms
                && !store.own_headers.lock().contains(&header.received_at_ms)
            {
                last_seen = Some(Instant::now());
                METRICS.foreign_headers.with_label_values(&[chain_id.to_string()]).inc();
                let cause = format!(
                    "another listener publishes chain {chain_id} on these topics, last block {}; stop one of the two",
                    header.number
                );
                context.health.report(PART, Condition::Degraded(cause));
            }
        }
        if last_seen.take_if(|seen| seen.elapsed() > GONE_AFTER).is_some() {
            context.health.recover(PART);
        }
        if records.is_empty() {
            context.shutdown.sleep(POLL_EVERY);
        }
    }
}
