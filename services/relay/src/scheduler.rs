//! Finds the senders that need something done, and does it on a pool of threads.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Condvar, Mutex, PoisonError, TryLockError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use gaswise_bus::{Condition, StageError, now_ms};

use crate::{
    Relay,
    decide::settlement::is_ripe,
    entry::{Entry, Phase},
    lock,
    market::Market,
    metrics,
    senders::{Queue, Sender},
    sending::has_work,
};

/// How many senders are served at once.
pub const WORKERS: usize = 16;
/// Deadlines draw near without any news.
pub const TICK: Duration = Duration::from_millis(250);
/// After a start, having no advice yet does not count as having none for this long.
const ADVICE_GRACE: Duration = Duration::from_secs(2);
/// Senders with nothing out take turns to be checked for a nonce used elsewhere: so many a block.
const IDLE_CHECKS: usize = 8;
/// A sender with something out is checked this often even with no block: a pool can lose it.
const RECHECK_MS: u64 = 15_000;
const RETRY_MS: u64 = 1000;
/// The relay shows as degraded until its jobs have had no error for this long.
const CALM_MS: u64 = 10_000;
const PART: &str = "relay";

/// In the order of their priority.
#[derive(Clone, Copy)]
enum Job {
    Send,
    Check,
}

#[derive(Default)]
pub struct Jobs {
    waiting: Mutex<[VecDeque<Arc<Sender>>; 2]>,
    added: Condvar,
    last_error_ms: AtomicU64,
}

impl Jobs {
    fn add(&self, job: Job, sender: &Arc<Sender>) {
        if !sender.has_job[job as usize].swap(true, Relaxed) {
            lock(&self.waiting)[job as usize].push_back(sender.clone());
            self.added.notify_one();
        }
    }

    fn take(&self) -> Option<(Job, Arc<Sender>)> {
        let is_empty = |waiting: &mut [VecDeque<_>; 2]| waiting.iter().all(VecDeque::is_empty);
        let woken = self.added.wait_timeout_while(lock(&self.waiting), TICK, is_empty);
        let mut waiting = woken.unwrap_or_else(PoisonError::into_inner).0;
        let mut jobs = [Job::Send, Job::Check].into_iter();
        jobs.find_map(|job| Some((job, waiting[job as usize].pop_front()?)))
    }
}

#[derive(PartialEq)]
enum Need {
    Now,
    /// When its turn comes. Those that were checked longest ago go first.
    InTurn(u64),
    Nothing,
}

impl Relay {
    /// Runs until a stop is requested.
    pub fn schedule(&self) -> Result<(), StageError> {
        let pinned = self.ledger.pinned_chain()?;
        let (started, mut heard, mut turns_given_at) = (Instant::now(), 0, None);
        while !self.shutdown.requested() {
            self.news.wait(&mut heard, TICK);
            // What is overdue must show even if the node has been down since the start.
            let Some(chain_id) = self.chain_id.get().copied().or(pinned) else { continue };
            let market = self.market();
            if market.has_read_advice || started.elapsed() > ADVICE_GRACE {
                let head = market.head.map(|head| head.hash);
                let turns = if std::mem::replace(&mut turns_given_at, head) == head {
                    0
                } else {
                    IDLE_CHECKS
                };
                self.give_jobs(&market, turns);
            }
            self.senders.forget_idle();
            metrics::show(chain_id, &self.senders.with_troubles(self.ledger.totals()?));
            if now_ms() > self.jobs.last_error_ms.load(Relaxed) + CALM_MS {
                self.health.recover(PART);
            }
        }
        if let held @ 1.. = self.ledger.totals()?.held {
            tracing::warn!("relay: {held} held transactions are not sent until it runs again");
        }
        Ok(())
    }

    fn give_jobs(&self, market: &Market, turns: usize) {
        let (now, base_fee) = (now_ms(), market.next_base_fee());
        let (mut checks, mut idle) = (Vec::new(), Vec::new());
        for sender in self.senders.all() {
            let queue = match sender.queue.try_lock() {
                Ok(queue) => queue,
                Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
                // It is being served, and is looked at in the next round.
                Err(TryLockError::WouldBlock) => continue,
            };
            let is_paused = queue
                .pause
                .is_some_and(|pause| pause.block >= market.block() && now < pause.until_ms);
            let sends = !is_paused && has_work(&queue, market, now);
            let need = need_of_check(&queue, market, now);
            let live = || queue.entries.iter().filter(|entry| entry.is_live());
            sender.overdue.store(live().filter(|entry| entry.is_late(now)).count() as u64, Relaxed);
            let stranded = live().filter_map(|entry| entry.stranded_by(base_fee));
            sender.stranded.store(stranded.count() as u64, Relaxed);
            drop(queue);
            // Nothing goes to a node until its chain has been compared with the folder's.
            if sends && self.chain_id.get().is_some() {
                self.jobs.add(Job::Send, &sender);
            }
            match need {
                Need::Now => checks.push(sender),
                Need::InTurn(checked_at_ms) => idle.push((checked_at_ms, sender)),
                Need::Nothing => {}
            }
        }
        if idle.len() > turns {
            idle.select_nth_unstable_by_key(turns, |sender| sender.0);
        }
        checks.extend(idle.into_iter().take(turns).map(|sender| sender.1));
        checks.iter().for_each(|sender| self.jobs.add(Job::Check, sender));
    }

    /// Runs until a stop is requested. Give it [`WORKERS`] threads.
    pub fn work(&self) -> Result<(), StageError> {
        while !self.shutdown.requested() {
            let Some((job, sender)) = self.jobs.take() else { continue };
            let mut queue = lock(&sender.queue);
            sender.has_job[job as usize].store(false, Relaxed);
            let outcome = match job {
                Job::Send => self.send_due(&mut queue, &self.market(), None),
                Job::Check => self.check_and_send(&mut queue),
            };
            match outcome {
                Err(StageError::Transient(cause)) => {
                    self.jobs.last_error_ms.store(now_ms(), Relaxed);
                    self.health.report(PART, Condition::Degraded(format!("{cause}; trying again")));
                }
                other => other?,
            }
        }
        Ok(())
    }

    fn check_and_send(&self, queue: &mut Queue) -> Result<(), StageError> {
        self.check_chain(queue, &self.market())
            .inspect_err(|_| queue.next_check_ms = now_ms() + RETRY_MS)?;
        if queue.entries.iter().any(is_watched) {
            self.send(queue, &self.market(), None)
        } else {
            self.send_due(queue, &self.market(), None)
        }
    }
}

/// It is out, or something stopped it: any block may change that.
fn is_watched(entry: &Entry) -> bool {
    entry.is_live() && (entry.phase != Phase::Held || entry.obstacle.is_some())
}

fn need_of_check(queue: &Queue, market: &Market, now_ms: u64) -> Need {
    let Some(head) = market.head.filter(|_| now_ms >= queue.next_check_ms) else {
        return Need::Nothing;
    };
    let Some(checked) = queue.checked else { return Need::Now };
    let any = |holds: &dyn Fn(&Entry) -> bool| queue.entries.iter().any(holds);
    let has_moved = checked.head != head.hash;
    if (any(&is_watched) && (has_moved || now_ms > checked.at_ms + RECHECK_MS))
        || (has_moved && any(&|entry| entry.outcome.is_none() && entry.nonce < queue.mined))
        || (checked.reorgs != market.reorgs && any(&|entry| entry.outcome.is_some()))
        || any(&|entry| is_ripe(entry, head.number, now_ms))
    {
        Need::Now
    } else if has_moved && any(&|entry| entry.outcome.is_none()) {
        Need::InTurn(checked.at_ms)
    } else {
        Need::Nothing
    }
}
