//! Jobs and their reports, and the stage that stores them with the contracts.

use std::path::Path;

use gaswise_bus::{Context, Message, Record, Stage, StageError, Step, now_ms};
use gaswise_schemas::{
    Topic,
    api::{AuditState, AuditStatus, Digest},
    contract::Contract,
    job::{ENGINE_VERSION, JobHeader, JobOrigin, JobOutcome, ReportEvent, is_job_id},
    report::Report,
};
use gaswise_store::{
    Database, Json, Number, RoTxn, RwTxn, Store,
    heed::types::{Bytes, Str},
};
use serde::{Deserialize, Serialize};

use super::{
    contracts::{ContractTables, key},
    savings::{Measured, SavingTables},
};

/// A user's job with no report after this long is taken for lost, and may be sent again.
const LOST_AFTER_MS: u64 = 6 * 3_600_000;

/// What a list needs of a job, without its report.
#[derive(Serialize, Deserialize)]
pub(super) enum JobSummary {
    Queued,
    Failed(String),
    Done {
        digest: Digest,
        behind_proxy: Digest,
        #[serde(default)]
        engine: u32,
    },
}

impl JobSummary {
    /// The engine that finished the job, if one has.
    fn engine(&self) -> Option<u32> {
        match self {
            Self::Done { engine, .. } => Some(*engine),
            Self::Queued | Self::Failed(_) => None,
        }
    }

    pub(super) fn is_outdated(&self) -> bool {
        self.engine().is_some_and(|engine| engine < ENGINE_VERSION)
    }
}

#[derive(Clone)]
pub struct AuditView {
    pub(super) store: Store,
    pub(super) contracts: ContractTables,
    pub(super) savings: SavingTables,
    pub(super) summaries: Database<Str, Json<JobSummary>>,
    pub(super) reports: Database<Str, Json<Report>>,
    /// Users' jobs that have no report yet, and since when.
    waiting: Database<Str, Number>,
    /// Users' jobs that were accepted while the bus was silent, until they show on the topic.
    unsent: Database<Str, Bytes>,
}

impl AuditView {
    pub fn open(folder: &Path) -> Result<(Store, Self), StageError> {
        let store = Store::open(folder, super::FORMAT_VERSION)?;
        let view = Self {
            contracts: ContractTables::open(&store)?,
            savings: SavingTables::open(&store)?,
            summaries: store.table("standings")?,
            reports: store.table("reports")?,
            waiting: store.table("waiting")?,
            unsent: store.table("unsent")?,
            store: store.clone(),
        };
        Ok((store, view))
    }

    pub fn audit(&self, id: &str) -> Result<Option<AuditStatus>, StageError> {
        if !is_job_id(id) {
            return Ok(None);
        }
        let txn = self.store.read()?;
        let (state, reason) = match self.summaries.get(&txn, id)? {
            None => return Ok(None),
            _ if self.is_waiting(&txn, id)? => (AuditState::Queued, None),
            Some(JobSummary::Queued) => (AuditState::Queued, None),
            Some(JobSummary::Failed(reason)) => (AuditState::Failed, Some(reason)),
            Some(JobSummary::Done { .. }) => (AuditState::Done, None),
        };
        let report = self.reports.get(&txn, id)?.filter(|_| state == AuditState::Done);
        let outdated = report.as_ref().is_some_and(Report::is_outdated);
        Ok(Some(AuditStatus { id: id.into(), state, reason, outdated, report }))
    }

    /// Whether a user's request for this job would add nothing.
    pub fn is_done_or_waiting(&self, id: &str) -> Result<bool, StageError> {
        let txn = self.store.read()?;
        Ok(self.engine(&txn, id)? >= Some(ENGINE_VERSION) || self.is_waiting(&txn, id)?)
    }

    pub fn waiting_count(&self) -> Result<u64, StageError> {
        Ok(self.waiting.len(&*self.store.read()?)?)
    }

    /// Notes a job that this gateway has just sent, so that its status shows before the topic is read.
    pub fn submitted(&self, id: &str, failure_before: Option<&str>) -> Result<(), StageError> {
        let mut txn = self.store.write()?;
        // Its report may have overtaken this call.
        match self.summaries.get(&txn, id)? {
            Some(JobSummary::Done { engine, .. }) if engine >= ENGINE_VERSION => {}
            Some(JobSummary::Failed(reason)) if Some(reason.as_str()) != failure_before => {}
            _ => {
                self.summaries.get_or_put(&mut txn, id, &JobSummary::Queued)?;
                self.waiting.put(&mut txn, id, &now_ms())?;
            }
        }
        Ok(txn.commit()?)
    }

    pub fn keep_unsent(&self, job: &Message) -> Result<(), StageError> {
        let mut txn = self.store.write()?;
        self.unsent.put(&mut txn, &job.key, &job.value)?;
        Ok(txn.commit()?)
    }

    fn engine(&self, txn: &RoTxn, id: &str) -> Result<Option<u32>, StageError> {
        Ok(self.summaries.get(txn, id)?.and_then(|summary| summary.engine()))
    }

    fn is_waiting(&self, txn: &RoTxn, id: &str) -> Result<bool, StageError> {
        Ok(self.waiting.get(txn, id)?.is_some())
    }

    /// Topics are read in no common order, so a job may come after its own report.
    fn queued(&self, txn: &mut RwTxn, job: &JobHeader) -> Result<(), StageError> {
        self.unsent.delete(txn, &job.id)?;
        if self.summaries.get_or_put(txn, &job.id, &JobSummary::Queued)?.is_none()
            && job.origin == JobOrigin::User
        {
            self.waiting.put(txn, &job.id, &now_ms())?;
        }
        Ok(())
    }

    fn listed(&mut self, txn: &mut RwTxn, contract: &Contract) -> Result<(), StageError> {
        self.contracts.put(txn, contract)?;
        let delegated_to = contract.implementation.iter().chain(&contract.facets);
        for address in delegated_to.chain([&contract.deployment.address]) {
            self.rank(txn, &key(contract.deployment.chain_id, *address))?;
        }
        Ok(())
    }

    fn reported(&mut self, txn: &mut RwTxn, event: ReportEvent) -> Result<(), StageError> {
        let id = event.job_id.as_str();
        self.waiting.delete(txn, id)?;
        let stored = self.engine(txn, id)?;
        let summary = match event.outcome {
            JobOutcome::Failed { reason } if stored.is_none() => JobSummary::Failed(reason),
            JobOutcome::Done { report } if stored < Some(report.engine) => {
                self.reports.put(txn, id, &report)?;
                if let Some(saving) = &report.saving {
                    let sample = saving.sample.clone();
                    self.measured(
                        txn,
                        &Measured { job_id: id.into(), engine: report.engine, sample },
                    )?;
                }
                JobSummary::Done {
                    engine: report.engine,
                    digest: Digest::of(&report),
                    behind_proxy: Digest::of(&report.behind_proxy()),
                }
            }
            _ => return Ok(()),
        };
        Ok(self.summaries.put(txn, id, &summary)?)
    }
}

impl Stage for AuditView {
    fn name(&self) -> &'static str {
        "gateway-audits"
    }

    fn inputs(&self) -> &'static [Topic] {
        &[Topic::Contracts, Topic::AuditJobs, Topic::Reports, Topic::Usage]
    }

    fn prepare(&mut self, context: &Context, store: &Store) -> Result<(), StageError> {
        let mut txn = store.write()?;
        self.rank_again(&mut txn)?;
        txn.commit()?;
        let txn = store.read()?;
        for entry in self.unsent.iter(&txn)? {
            let (id, value) = entry?;
            let job = Message { topic: Topic::AuditJobs, key: id.into(), value: value.into() };
            if context.bus.check_size(&job).is_ok() {
                context.publish(&[job])?;
            }
        }
        Ok(())
    }

    fn handle(&mut self, record: &Record, step: &mut Step) -> Result<(), StageError> {
        match record.topic {
            Topic::Contracts => self.listed(&mut step.txn, &record.decode()?),
            Topic::Usage => self.used(&mut step.txn, &record.decode()?),
            Topic::AuditJobs => self.queued(&mut step.txn, &record.decode()?),
            _ => self.reported(&mut step.txn, record.decode()?),
        }
    }

    fn flush(&mut self, step: &mut Step) -> Result<(), StageError> {
        let mut lost = Vec::new();
        for entry in self.waiting.iter(&step.txn)? {
            let (id, since_ms) = entry?;
            lost.extend((now_ms().saturating_sub(since_ms) > LOST_AFTER_MS).then(|| id.to_owned()));
        }
        for id in lost {
            self.waiting.delete(&mut step.txn, &id)?;
        }
        self.savings.show(&step.txn)
    }
}
