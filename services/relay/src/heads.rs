//! Reads the node's head while there is anything to follow, so that nothing rests on the advisor.

use std::time::{Duration, Instant};

use gaswise_bus::{Condition, StageError};
use gaswise_chain::NodeError;

use crate::{Relay, market::Block, scheduler::TICK};

const PART: &str = "relay-head";
/// How often to ask a remote node once a block is overdue, on a chain with short blocks or no advice.
const POLL: Duration = Duration::from_secs(1);
/// A lower head is a lagging node at first, and after this a chain that has become shorter.
const LAG: Duration = Duration::from_secs(5);

impl Relay {
    /// Runs until a stop is requested.
    pub fn watch_heads(&self) -> Result<(), StageError> {
        self.health.persist(PART, &self.shutdown, || self.chain_id())?;
        let (mut heard, mut advised, mut lower_since) = (0, None, None);
        let (mut asked, mut moved) = (None::<Instant>, Instant::now());
        while !self.shutdown.requested() {
            self.news.wait(&mut heard, TICK);
            let market = self.market();
            if self.senders.is_empty() {
                if market.head.is_some() {
                    self.change_market(|market| market.head = None);
                }
                self.health.recover(PART);
                continue;
            }
            let advice = market.advice.as_deref();
            let newest = advice.map(|advice| (advice.block, advice.hash));
            let block_time =
                advice.and_then(|advice| Duration::try_from_secs_f64(advice.block_time_s).ok());
            let (block_time, poll) = match block_time.unwrap_or_default() {
                _ if self.node.is_loopback() => (Duration::ZERO, TICK / 2),
                block_time => (block_time, POLL.max(block_time / 4)),
            };
            let is_behind = market.head.is_none_or(|head| head.number < market.block());
            let is_overdue = (is_behind || moved.elapsed() > block_time)
                && asked.is_none_or(|asked| asked.elapsed() >= poll);
            if newest == advised && !is_overdue {
                continue;
            }
            (advised, asked) = (newest, Some(Instant::now()));
            match self.read_head(market.head, &mut lower_since) {
                Ok(has_moved) => {
                    moved = if has_moved { Instant::now() } else { moved };
                    self.health.recover(PART);
                }
                Err(cause) => self.health.report(PART, Condition::Degraded(cause.to_string())),
            }
        }
        Ok(())
    }

    /// Tells whether the head has changed.
    fn read_head(
        &self,
        last: Option<Block>,
        lower_since: &mut Option<Instant>,
    ) -> Result<bool, NodeError> {
        let header = self.node.head()?;
        let head = Block::from(&header);
        if last.is_none_or(|last| head.number >= last.number) {
            *lower_since = None;
        } else if lower_since.get_or_insert_with(Instant::now).elapsed() < LAG {
            return Ok(false);
        }
        let reorged = match last {
            Some(last) if last.hash == head.hash => return Ok(false),
            Some(last) if head.number > last.number + 1 => {
                self.node.headers(last.number..=last.number)?[0].hash != last.hash
            }
            Some(last) => header.parent_hash != last.hash,
            None => false,
        };
        self.change_market(|market| {
            market.head = Some(head);
            market.reorgs += u64::from(reorged);
        });
        Ok(true)
    }
}
