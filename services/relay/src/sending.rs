//! Offers one sender's transactions to the node.

use alloy_primitives::B256;
use gaswise_bus::{StageError, now_ms};
use gaswise_chain::NodeError;
use gaswise_schemas::transaction::TransactionReason as Reason;

use crate::{
    Relay,
    decide::{
        order::{Step, plan},
        pool::{Verdict, judge},
        timing::{due_through, trigger},
    },
    entry::{Delivery, Entry, Phase},
    market::Market,
    senders::{Pause, Queue},
    transient,
};

/// How long a sender waits to try again, if no block comes: after an obstacle, and after an error.
const PAUSES_MS: (u64, u64) = (5000, 1000);

#[derive(PartialEq)]
enum Progress {
    /// The next nonce may follow.
    Offered,
    Stopped,
    /// It has ended, so the rest of the plan no longer holds.
    Failed,
}

impl Relay {
    /// Sends what is due. `arriving` was checked a moment ago, and its sender waits for the answer.
    pub(crate) fn send_due(
        &self,
        queue: &mut Queue,
        market: &Market,
        arriving: Option<B256>,
    ) -> Result<(), StageError> {
        if has_work(queue, market, now_ms()) { self.send(queue, market, arriving) } else { Ok(()) }
    }

    /// The same, and whatever the pool has lost.
    pub(crate) fn send(
        &self,
        queue: &mut Queue,
        market: &Market,
        arriving: Option<B256>,
    ) -> Result<(), StageError> {
        let outcome = self.carry_out_plan(queue, market, arriving);
        let pause = |ms: u64| Some(Pause { block: market.block(), until_ms: now_ms() + ms });
        queue.pause = match outcome {
            Ok(Progress::Offered | Progress::Failed) => None,
            Ok(Progress::Stopped) => pause(PAUSES_MS.0),
            Err(_) => pause(PAUSES_MS.1),
        };
        outcome.map(drop)
    }

    fn carry_out_plan(
        &self,
        queue: &mut Queue,
        market: &Market,
        arriving: Option<B256>,
    ) -> Result<Progress, StageError> {
        let pooled = self.node.pending_nonce(queue.from).map_err(transient)?;
        let now = now_ms();
        let due = due_through(&queue.entries, market, now);
        let mut has_waited = false;
        for (index, step) in plan(&queue.entries, queue.mined, pooled, due, now) {
            let progress = match step {
                Step::Offer { trial } => {
                    let is_arriving = arriving == Some(queue.entries[index].hash);
                    self.offer(queue, index, market, trial && !is_arriving, is_arriving)?
                }
                Step::Wait(reason) => {
                    has_waited = true;
                    self.obstruct(queue, index, reason, None)?;
                    continue;
                }
                Step::Clear => {
                    self.commit_one(queue, index, |entry| entry.obstacle = None)?;
                    continue;
                }
                Step::Fail(reason) => self.fail(queue, index, reason, None)?,
            };
            if progress != Progress::Offered || self.shutdown.requested() {
                return Ok(progress);
            }
        }
        // What is due may have a used nonce, and then has no step until the chain is checked.
        Ok(if has_waited || has_work(queue, market, now) {
            Progress::Stopped
        } else {
            Progress::Offered
        })
    }

    fn offer(
        &self,
        queue: &mut Queue,
        index: usize,
        market: &Market,
        trial: bool,
        client_waits: bool,
    ) -> Result<Progress, StageError> {
        let Some(signed) = self.vault.get(queue.entries[index].hash)? else {
            return self.fail(queue, index, Reason::Damaged, None);
        };
        match signed.trial().filter(|_| trial).map(|call| self.node.try_call(&call)) {
            // The sender's earlier transactions may yet make it run.
            Some(Err(NodeError::Reverted(words))) if queue.mined < queue.entries[index].nonce => {
                return self.obstruct(queue, index, Reason::WouldRevert, Some(words));
            }
            Some(Err(NodeError::Reverted(words))) => {
                return self.fail(queue, index, Reason::WouldRevert, Some(words));
            }
            Some(Err(error)) if error.is_transient() => return Err(transient(error)),
            _ => {}
        }
        if queue.entries[index].phase == Phase::Held {
            self.commit_one(queue, index, |entry| release(entry, market, now_ms()))?;
        }

        let answer = self.node.send_raw(&signed.bytes);
        let (entry, now) = (&mut queue.entries[index], now_ms());
        let verdict = answer
            .as_ref()
            .map_or_else(|error| judge(error, entry, client_waits, now), |()| Verdict::Taken);
        let words = answer.err().map(|error| error.to_string());
        match verdict {
            Verdict::Taken | Verdict::Outbid => {
                let obstacle = (verdict == Verdict::Outbid).then_some(Reason::NoncePending);
                self.commit_one(queue, index, |entry| {
                    entry.delivery = Delivery { taken: true, ..Delivery::default() };
                    (entry.obstacle, entry.detail) = (obstacle, None);
                })?;
                Ok(Progress::Offered)
            }
            Verdict::Refused => {
                entry.delivery.taken = false;
                entry.delivery.refused_since_ms.get_or_insert(now);
                self.obstruct(queue, index, Reason::Refused, words)
            }
            Verdict::Failed => self.fail(queue, index, Reason::Refused, words),
            Verdict::Unknown => {
                entry.delivery.taken = false;
                Err(StageError::Transient(words.unwrap_or_default()))
            }
        }
    }

    fn obstruct(
        &self,
        queue: &mut Queue,
        index: usize,
        reason: Reason,
        words: Option<String>,
    ) -> Result<Progress, StageError> {
        // A node's words often name the present fee, and storing each would flood the topic.
        if queue.entries[index].obstacle != Some(reason) {
            self.commit_one(queue, index, |entry| {
                (entry.obstacle, entry.detail) = (Some(reason), words)
            })?;
        }
        Ok(Progress::Stopped)
    }

    fn fail(
        &self,
        queue: &mut Queue,
        index: usize,
        reason: Reason,
        words: Option<String>,
    ) -> Result<Progress, StageError> {
        let hash = queue.entries[index].hash;
        self.commit_one(queue, index, |entry| entry.end(reason, words, now_ms()))?;
        tracing::warn!("relay: {hash} has failed: {reason}");
        Ok(Progress::Failed)
    }
}

/// Whether anything is due, or was released and is not with the node.
pub fn has_work(queue: &Queue, market: &Market, now_ms: u64) -> bool {
    let is_undelivered =
        |entry: &Entry| entry.is_live() && entry.phase != Phase::Held && !entry.delivery.taken;
    queue.entries.iter().any(is_undelivered)
        || due_through(&queue.entries, market, now_ms).is_some()
}

fn release(entry: &mut Entry, market: &Market, now_ms: u64) {
    entry.phase = Phase::Sent(trigger(entry, market, now_ms).unwrap_or(Reason::LaterNonce));
    entry.sent_at_ms.get_or_insert(now_ms);
    (entry.obstacle, entry.detail) = (None, None);
    entry.delivery = Delivery { never_taken: true, ..Delivery::default() };
}
