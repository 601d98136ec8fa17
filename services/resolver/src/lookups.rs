//! The schedule of requests for source. Explorers are called on other threads, so none holds up the stage.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        mpsc::{Receiver, Sender, channel},
    },
    time::Duration,
};

use alloy_primitives::{Address, B256, Bytes};
use gaswise_bus::{Condition, Health, StageError};
use gaswise_explorer::{Explorers, Resolution, Target, Unavailable, Verdict};
use gaswise_store::{Database, Json, RoTxn, RwTxn, Store, heed::types};
use serde::{Deserialize, Serialize};

use crate::{
    ResolverOptions,
    fair_queue::{FairQueue, RETRY_LANE, Ticket},
    jobs::Jobs,
    metrics::METRICS,
    registry::Registry,
};

const AT_ONCE: usize = 4;
/// Addresses on the schedule. Copies may fill only half, so that there is always room for new code.
const MAX_WANTED: u64 = 200_000;
/// An explorer's failures double the pause up to this, and end an address's schedule after about a week.
const MAX_PAUSE_S: u64 = 3600;
const LONGEST_PAUSE_FAILURES: u32 = MAX_PAUSE_S.ilog2() + 2;
const MAX_FAILURES: u32 = 180;
/// The most tickets that one step removes because their family needs no source any more.
const CLEARED_PER_STEP: usize = 1024;

#[derive(Clone, Serialize, Deserialize)]
pub struct Wanted {
    pub address: Address,
    pub family: B256,
    pub deployer: Address,
    /// Empty when a newer audit is wanted, or when only an explorer has named the address.
    pub code: Bytes,
    /// Answers that said "not verified".
    misses: usize,
    /// Failures since the last such answer.
    failures: u32,
}

impl Wanted {
    pub fn new(address: Address, family: B256, deployer: Address, code: Bytes) -> Self {
        Self { address, family, deployer, code, misses: 0, failures: 0 }
    }
}

/// The family is the one that the address belonged to when the request started.
type Answer = (Ticket, B256, Result<Resolution, Unavailable>);

pub struct Lookups {
    options: ResolverOptions,
    explorers: Arc<Explorers>,
    health: Health,
    wanted: Database<types::Bytes, Json<Wanted>>,
    queue: FairQueue,
    asking: HashSet<Ticket>,
    has_more: bool,
    answers: (Sender<Answer>, Receiver<Answer>),
}

impl Lookups {
    pub fn open(
        store: &Store,
        options: ResolverOptions,
        explorers: Explorers,
        health: Health,
    ) -> Result<Self, StageError> {
        Ok(Self {
            options,
            explorers: Arc::new(explorers),
            health,
            wanted: store.table("wanted")?,
            queue: FairQueue::open(store, "lookups")?,
            asking: HashSet::new(),
            has_more: false,
            answers: channel(),
        })
    }

    /// Schedules an address. Any copy may be the one that its author verified, but the first of
    /// each program goes ahead.
    pub fn want(
        &self,
        txn: &mut RwTxn,
        wanted: Wanted,
        is_new_code: bool,
    ) -> Result<(), StageError> {
        let address = wanted.address;
        match self.wanted.get(txn, address.as_slice())? {
            Some(known) if known.family == wanted.family => return Ok(()),
            Some(_) => {}
            None if self.wanted.len(txn)?
                < if is_new_code { MAX_WANTED } else { MAX_WANTED / 2 } => {}
            None => {
                self.health.report(
                    "source-schedule",
                    Condition::Degraded("it is full, so new addresses are dropped".into()),
                );
                METRICS.shed.with_label_values(&[self.options.chain_id.to_string()]).inc();
                return Ok(());
            }
        }
        if !is_new_code {
            self.health.recover("source-schedule");
        }
        self.wanted.put(txn, address.as_slice(), &wanted)?;
        Ok(self.queue.push(
            txn,
            if is_new_code { wanted.deployer } else { RETRY_LANE },
            address.as_slice(),
        )?)
    }

    /// Whether a new request would start at once.
    pub fn has_slack(&self, txn: &RoTxn) -> Result<bool, StageError> {
        Ok(self.queue.ready(txn)? < AT_ONCE as u64)
    }

    pub fn under_way(&self) -> bool {
        self.has_more || !self.asking.is_empty()
    }

    /// Starts the requests whose turn it is.
    pub fn start(
        &mut self,
        txn: &mut RwTxn,
        registry: &Registry,
        jobs: &Jobs,
        now_ms: u64,
    ) -> Result<(), StageError> {
        for address in self.queue.take_due(txn, now_ms)? {
            self.queue.push(txn, RETRY_LANE, &address)?;
        }
        let labels = [&self.options.chain_id.to_string(), "lookups"];
        METRICS.waiting.with_label_values(&labels).set(self.wanted.len(txn)? as i64);
        self.has_more = false;
        for _ in 0..CLEARED_PER_STEP {
            let free = |ticket: &Result<Ticket, _>| {
                !ticket.as_ref().is_ok_and(|ticket| self.asking.contains(ticket))
            };
            let next = self.queue.tickets(txn)?.find(free).transpose()?;
            let Some(ticket) = next.filter(|_| self.asking.len() < AT_ONCE) else { return Ok(()) };
            match self.wanted.get(txn, ticket.item())? {
                Some(wanted) if registry.needs_source(txn, wanted.family, jobs)? => {
                    let Wanted { address, family, code, .. } = wanted;
                    let code = Some(code).filter(|code| !code.is_empty());
                    // Only a contract whose own code is at hand may turn out to be a proxy.
                    let is_implementation =
                        code.is_none() || registry.unproxied(txn, address, family)?.is_none();
                    self.ask(ticket, family, Target { address, code, is_implementation })
                }
                _ => {
                    self.wanted.delete(txn, ticket.item())?;
                    self.queue.remove(txn, &ticket)?;
                }
            }
        }
        self.has_more = true;
        Ok(())
    }

    fn ask(&mut self, ticket: Ticket, family: B256, target: Target) {
        self.asking.insert(ticket.clone());
        let (explorers, answers, chain_id) =
            (self.explorers.clone(), self.answers.0.clone(), self.options.chain_id);
        std::thread::spawn(move || {
            let answer = explorers.resolve(chain_id, &target);
            // The stage may have stopped; its ticket is still stored.
            let _ = answers.send((ticket, family, answer));
        });
    }

    /// The next verdict that has come in. It schedules the next try where there is to be one.
    pub fn next_answer(
        &mut self,
        txn: &mut RwTxn,
        now_ms: u64,
    ) -> Result<Option<(Wanted, Resolution)>, StageError> {
        while let Ok((ticket, family, answer)) = self.answers.1.try_recv() {
            self.asking.remove(&ticket);
            self.queue.remove(txn, &ticket)?;
            // A reorg may have put other code there meanwhile, which has a ticket of its own.
            let wanted =
                self.wanted.get(txn, ticket.item())?.filter(|wanted| wanted.family == family);
            let Some(mut wanted) = wanted else { continue };
            let pause = match &answer {
                Ok(Resolution { implementation: None, verdict: Verdict::Unverified }) => {
                    (wanted.misses, wanted.failures) = (wanted.misses + 1, 0);
                    self.options.source_retries.get(wanted.misses - 1).copied()
                }
                Ok(_) => None,
                Err(cause) => {
                    // A limit lengthens the pauses, and never ends the schedule.
                    let counts = !cause.is_limited || wanted.failures < LONGEST_PAUSE_FAILURES;
                    wanted.failures += u32::from(counts);
                    if wanted.failures == MAX_FAILURES {
                        tracing::warn!(
                            "giving up on the source of {}: explorers keep failing",
                            wanted.address
                        );
                        METRICS.shed.with_label_values(&[self.options.chain_id.to_string()]).inc();
                    }
                    let seconds = 2u64.saturating_pow(wanted.failures - 1).min(MAX_PAUSE_S);
                    (wanted.failures < MAX_FAILURES).then_some(Duration::from_secs(seconds))
                }
            };
            if let Some(pause) = pause {
                self.wanted.put(txn, ticket.item(), &wanted)?;
                self.queue.postpone(
                    txn,
                    now_ms.saturating_add(pause.as_millis() as u64),
                    ticket.item(),
                )?;
            } else {
                self.wanted.delete(txn, ticket.item())?;
            }
            match answer {
                Ok(verdict) => {
                    match self.explorers.paused() {
                        Some(rest) => {
                            self.health.report("explorers", Condition::Degraded(rest.to_string()))
                        }
                        None => self.health.recover("explorers"),
                    }
                    return Ok(Some((wanted, verdict)));
                }
                Err(cause) => self.health.report(
                    "explorers",
                    Condition::Degraded(format!("{cause}; asking again later")),
                ),
            }
        }
        Ok(None)
    }
}
