//! Holds audit jobs back, and lets them onto `audit-jobs` a few at a time, deployers in turn.
//!
//! A topic is first in, first out: a flood that reached it would keep everyone else waiting.

use alloy_primitives::Address;
use gaswise_bus::{Context, Message, Positions, StageError, Step};
use gaswise_schemas::{
    Topic,
    job::{ENGINE_VERSION, JobOutcome, ReportEvent},
};
use gaswise_store::{
    Database, Number, RoTxn, RwTxn, Store,
    heed::types::{Bytes, Str},
};

use crate::{
    ResolverOptions,
    fair_queue::{FairQueue, RETRY_LANE},
    metrics::METRICS,
    samples::Samples,
};

const HOUR_MS: u64 = 3_600_000;
/// With this many waiting, no more source is fetched until the auditors catch up.
const MAX_WAITING: u64 = 10_000;
/// A job with no report after this long was lost, perhaps as a dead letter, and counts as failed.
const LOST_AFTER_MS: u64 = 48 * HOUR_MS;
/// A failure may have been a compiler download, or one machine, so a job is sent again after these.
const RETRIES_MS: [u64; 2] = [HOUR_MS, 24 * HOUR_MS];

pub struct Jobs {
    /// Each becomes a job once its source is at hand.
    pub samples: Samples,
    chain: String,
    window: u64,
    queue: FairQueue,
    /// Each job that is not finished for good, as it goes onto the topic.
    values: Database<Str, Bytes>,
    sent_at_ms: Database<Str, Number>,
    failures: Database<Str, Number>,
    /// The newest engine that has finished each job.
    done: Database<Str, Number>,
}

impl Jobs {
    pub fn open(store: &Store, options: &ResolverOptions) -> Result<Self, StageError> {
        Ok(Self {
            samples: Samples::open(store)?,
            chain: options.chain_id.to_string(),
            window: options.audit_window.get() as u64,
            queue: FairQueue::open(store, "jobs")?,
            values: store.table("job-values")?,
            sent_at_ms: store.table("jobs-sent")?,
            failures: store.table("job-failures")?,
            done: store.table("jobs-done-by-engine")?,
        })
    }

    /// Fills a store that does not know yet which engine finished which job.
    pub fn read_done(&self, context: &Context, store: &Store) -> Result<(), StageError> {
        if !self.done.is_empty(&*store.read()?)? {
            return Ok(());
        }
        let (mut txn, mut stored) = (store.write()?, Ok(()));
        context.read_to_end(Topic::Reports, &mut Positions::default(), |record| {
            if let Ok(ReportEvent { job_id, outcome: JobOutcome::Done { report } }) =
                record.decode()
                && stored.is_ok()
            {
                stored = self.finished(&mut txn, &job_id, report.engine);
            }
        })?;
        stored?;
        Ok(txn.commit()?)
    }

    fn finished(&self, txn: &mut RwTxn, id: &str, engine: u32) -> Result<(), StageError> {
        let newest = self.done.get(txn, id)?.unwrap_or(0).max(engine.into());
        Ok(self.done.put(txn, id, &newest)?)
    }

    /// Whether only an older engine has finished a job, and it is not under way again.
    pub fn is_outdated(&self, txn: &RoTxn, id: &str) -> Result<bool, StageError> {
        let older = self.done.get(txn, id)?.is_some_and(|engine| engine < ENGINE_VERSION.into());
        Ok(older && self.values.get(txn, id)?.is_none())
    }

    /// Whether less than a window's worth of jobs is waiting.
    pub fn has_slack(&self, txn: &RoTxn) -> Result<bool, StageError> {
        Ok(self.queue.ready(txn)? < self.window)
    }

    pub fn is_full(&self, txn: &RoTxn) -> Result<bool, StageError> {
        Ok(self.queue.ready(txn)? >= MAX_WAITING)
    }

    pub fn add(&self, txn: &mut RwTxn, deployer: Address, job: &Message) -> Result<(), StageError> {
        if self.done.get(txn, &job.key)? < Some(ENGINE_VERSION.into())
            && self.values.get_or_put(txn, &job.key, &job.value)?.is_none()
        {
            self.queue.push(txn, deployer, job.key.as_bytes())?;
        }
        Ok(())
    }

    pub fn reported(
        &self,
        txn: &mut RwTxn,
        report: &ReportEvent,
        now_ms: u64,
    ) -> Result<(), StageError> {
        let id = report.job_id.as_str();
        match &report.outcome {
            JobOutcome::Failed { .. } => self.failed(txn, id, now_ms),
            JobOutcome::Done { report } => {
                self.finished(txn, id, report.engine)?;
                self.sent_at_ms.delete(txn, id)?;
                self.forget(txn, id)
            }
        }
    }

    fn failed(&self, txn: &mut RwTxn, id: &str, now_ms: u64) -> Result<(), StageError> {
        if !self.sent_at_ms.delete(txn, id)? {
            return Ok(());
        }
        let failures = self.failures.get(txn, id)?.unwrap_or(0);
        let Some(pause_ms) = RETRIES_MS.get(failures as usize) else {
            // This engine cannot improve on the older report, so it is not asked again.
            if self.done.get(txn, id)?.is_some() {
                self.finished(txn, id, ENGINE_VERSION)?;
            }
            return self.forget(txn, id);
        };
        self.failures.put(txn, id, &(failures + 1))?;
        Ok(self.queue.postpone(txn, now_ms + pause_ms, id.as_bytes())?)
    }

    fn forget(&self, txn: &mut RwTxn, id: &str) -> Result<(), StageError> {
        self.values.delete(txn, id)?;
        self.failures.delete(txn, id)?;
        Ok(())
    }

    /// Sends jobs until the window is full.
    pub fn release(&self, step: &mut Step, now_ms: u64) -> Result<(), StageError> {
        let mut lost = Vec::new();
        for entry in self.sent_at_ms.iter(&step.txn)? {
            let (id, sent_at_ms) = entry?;
            lost.extend((now_ms.saturating_sub(sent_at_ms) > LOST_AFTER_MS).then(|| id.to_owned()));
        }
        for id in lost {
            tracing::warn!("audit job {id} has had no report for two days");
            self.failed(&mut step.txn, &id, now_ms)?;
        }
        for id in self.queue.take_due(&mut step.txn, now_ms)? {
            self.queue.push(&mut step.txn, RETRY_LANE, &id)?;
        }
        while self.sent_at_ms.len(&step.txn)? < self.window {
            let Some(ticket) = self.queue.tickets(&step.txn)?.next().transpose()? else { break };
            self.queue.remove(&mut step.txn, &ticket)?;
            let key = String::from_utf8_lossy(ticket.item()).into_owned();
            if let Some(value) = self.values.get(&step.txn, &key)?.map(<[u8]>::to_vec) {
                self.sent_at_ms.put(&mut step.txn, &key, &now_ms)?;
                step.send(Message { topic: Topic::AuditJobs, key, value });
            }
        }
        METRICS
            .waiting
            .with_label_values(&[&self.chain, "jobs"])
            .set(self.queue.ready(&step.txn)? as i64);
        Ok(())
    }
}
