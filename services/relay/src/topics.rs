//! Reads `advice` and writes `transactions`. An outage of the bus holds up nothing else.

use std::{sync::Arc, time::Duration};

use gaswise_bus::{Context, Message, Positions, StageError};
use gaswise_schemas::{Topic, advice::AdviceEvent};

use crate::Relay;

/// The newest advice is looked for among this many records, which all chains share.
const RECENT_RECORDS: u32 = 64;
const WAIT: Duration = Duration::from_millis(100);
const BATCH: usize = 1000;

impl Relay {
    /// Runs until a stop is requested. Only the newest advice matters, so no offset is kept.
    pub fn follow_advice(&self, context: &Context) -> Result<(), StageError> {
        let chain_id = loop {
            match self.chain_id.get() {
                Some(chain_id) => break *chain_id,
                None if self.shutdown.sleep(WAIT / 10) => return Ok(()),
                None => {}
            }
        };
        let ends = context.on_bus(|bus| Ok(bus.ends(&[Topic::Advice])?))?;
        let start = ends.clone().rewound(RECENT_RECORDS);
        let mut follower = context.on_bus(|bus| Ok(bus.follow(&[Topic::Advice], &start)?))?;
        let (mut positions, mut newest, mut is_first) = (Positions::default(), None, true);
        loop {
            if positions.behind(&ends) == 0 && (newest.is_some() || is_first) {
                is_first = false;
                self.change_market(|market| {
                    market.advice = newest.take().or(market.advice.take());
                    market.has_read_advice = true;
                });
            }
            let records = context.on_bus(|_| Ok(follower.poll(WAIT)?))?;
            records.iter().for_each(|record| positions.pass(record));
            // The gateway's view makes a dead letter of a malformed record.
            let mut events =
                records.iter().rev().filter_map(|record| record.decode::<AdviceEvent>().ok());
            newest = events.find(|event| event.chain_id == chain_id).map(Arc::new).or(newest);
        }
    }

    /// Runs until a stop is requested. Each change waits in the ledger until the bus has it.
    pub fn publish(&self, context: &Context) -> Result<(), StageError> {
        loop {
            let changes = self.ledger.unpublished(BATCH)?;
            if let Some((last, _)) = changes.last() {
                context.publish(&Vec::from_iter(
                    changes.iter().map(|change| Message::of(&change.1)),
                ))?;
                self.ledger.published(*last)?;
            }
            if self.shutdown.sleep(if changes.len() < BATCH { WAIT } else { Duration::ZERO }) {
                return Ok(());
            }
        }
    }
}
