//! The resolver: `deployments` and `samples` in; verified source fetched; `contracts` and `audit-jobs` out.
//!
//! It calls no node, and knows nothing of what an audit does.

mod earlier_audits;
mod fair_queue;
mod jobs;
mod lookups;
mod metrics;
mod registry;
mod renewal;
mod samples;

use std::{num::NonZeroUsize, path::Path, time::Duration};

use alloy_primitives::{Address, B256, Bytes};
use earlier_audits::EarlierAudits;
use fair_queue::RETRY_LANE;
use gaswise_bus::{Context, Health, Message, Record, Stage, StageError, Step, now_ms};
use gaswise_explorer::{Explorers, Resolution, Verdict};
use gaswise_schemas::{
    Topic,
    contract::{DeploymentEvent, Sighting},
    job::{AuditJob, ReportEvent, SourceBundle},
    usage::Sample,
};
use gaswise_store::{RwTxn, Store};
use jobs::Jobs;
use lookups::{Lookups, Wanted};
use registry::{Audit, Registry};
use renewal::Renewal;

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug)]
pub struct ResolverOptions {
    pub chain_id: u64,
    /// The pauses before asking again for source that was missing.
    pub source_retries: Vec<Duration>,
    /// The most of this resolver's jobs that are on `audit-jobs` and unfinished at once. The rest
    /// wait here, where deployers take turns.
    pub audit_window: NonZeroUsize,
}

pub struct Resolver {
    chain_id: u64,
    registry: Registry,
    earlier: EarlierAudits,
    lookups: Lookups,
    jobs: Jobs,
    renewal: Renewal,
}

impl Resolver {
    pub fn open(
        folder: &Path,
        options: ResolverOptions,
        explorers: Explorers,
        health: Health,
    ) -> Result<(Store, Self), StageError> {
        let store = Store::open(folder, FORMAT_VERSION)?;
        store.pin("chain", &options.chain_id.to_string())?;
        metrics::start_counters(options.chain_id);
        let resolver = Self {
            chain_id: options.chain_id,
            registry: Registry::open(&store)?,
            earlier: EarlierAudits::open(&store)?,
            jobs: Jobs::open(&store, &options)?,
            renewal: Renewal::default(),
            lookups: Lookups::open(&store, options, explorers, health)?,
        };
        Ok((store, resolver))
    }

    /// Gives the contract's family.
    fn sighted(&mut self, sighting: Sighting, step: &mut Step) -> Result<B256, StageError> {
        let earlier = self.earlier.audit_of(&step.txn, &sighting)?;
        let family = self.registry.enrol(&sighting, earlier, step)?;
        if family.needs_source {
            let Sighting { deployment, implementation, code } = sighting;
            let deployer = deployment.deployer.unwrap_or(deployment.address);
            let wanted = Wanted::new(
                implementation.unwrap_or(deployment.address),
                family.id,
                deployer,
                code,
            );
            self.lookups.want(&mut step.txn, wanted, family.is_new)?;
        }
        Ok(family.id)
    }

    fn sampled(&self, sample: &Sample, txn: &mut RwTxn) -> Result<(), StageError> {
        let family = self.registry.family_of(txn, sample.of.address)?;
        let Some(family) = family.filter(|_| sample.of.chain_id == self.chain_id) else {
            return Ok(());
        };
        self.jobs.samples.add(txn, family, sample)?;
        // A family without an audit has its source on the schedule already.
        let Some(audit) = self.registry.audit(txn, family)? else { return Ok(()) };
        let wanted = Wanted::new(audit.source_address, family, RETRY_LANE, Bytes::new());
        self.lookups.want(txn, wanted, false)
    }

    /// Makes jobs of a family's samples, except those that were taken while the contract ran other code.
    fn audit_samples(
        &self,
        family: B256,
        shared: &AuditJob,
        step: &mut Step,
    ) -> Result<(), StageError> {
        while let Some(sample) = self.jobs.samples.take(&mut step.txn, family)? {
            let address = sample.of.address;
            if sample.of.shared_job_id == shared.id {
                match samples::job_for(sample, &shared.source, step.bus) {
                    Some(job) => self.jobs.add(&mut step.txn, RETRY_LANE, &job)?,
                    None => {
                        tracing::warn!("no sample fits a job beside the source of {address:#x}")
                    }
                }
            }
        }
        Ok(())
    }

    fn resolved(
        &mut self,
        mut wanted: Wanted,
        Resolution { implementation, verdict }: Resolution,
        step: &mut Step,
    ) -> Result<(), StageError> {
        let contract = self.registry.unproxied(&step.txn, wanted.address, wanted.family)?;
        if let (Verdict::Diamond(facets), Some(_)) = (&verdict, &contract) {
            return self.registry.set_facets(wanted.address, facets.clone(), step);
        }
        // Proxies with the same code lead to different places, so this one changes family.
        if let Some(address) = implementation {
            let Some(deployment) = contract else { return Ok(()) };
            let sighting = Sighting { deployment, implementation, code: Bytes::new() };
            let family = self.sighted(sighting, step)?;
            wanted = Wanted::new(address, family, wanted.deployer, Bytes::new());
        }
        match verdict {
            _ if !self.registry.needs_source(&step.txn, wanted.family, &self.jobs)? => Ok(()),
            Verdict::Found { bundle, verified_at } => {
                self.found(wanted, *bundle, verified_at, step)
            }
            Verdict::Unusable(reason) => self.registry.lack_source(wanted.family, &reason, step),
            Verdict::Unverified | Verdict::Diamond(_) => Ok(()),
        }
    }

    fn found(
        &mut self,
        wanted: Wanted,
        mut bundle: SourceBundle,
        source_address: Address,
        step: &mut Step,
    ) -> Result<(), StageError> {
        let name =
            bundle.target.as_deref().and_then(|target| target.rsplit(':').next()).map(String::from);
        // One audit serves a program and its proxies: the gateway derives their view.
        bundle.behind_proxy = false;
        let skeleton =
            gaswise_chain::code::skeleton(bundle.deployed_code.as_deref().map_or(&[], |code| code));
        let mut job = AuditJob::for_code(bundle, skeleton);
        let outdated = self.registry.audit(&step.txn, wanted.family)?;
        if let Some(audit) = &outdated {
            job.id.clone_from(&audit.job_id);
        }
        self.audit_samples(wanted.family, &job, step)?;
        if !self.registry.needs_audit(&step.txn, wanted.family, &self.jobs)? {
            return Ok(());
        }
        let message = Message::of(&job);
        if let Err(cause) = step.bus.check_size(&message) {
            return self.registry.lack_source(
                wanted.family,
                &format!("its source is too large: {cause}"),
                step,
            );
        }
        self.jobs.add(&mut step.txn, wanted.deployer, &message)?;
        if outdated.is_some() {
            return Ok(());
        }
        self.registry.cover(wanted.family, Audit { job_id: job.id, name, source_address }, step)
    }
}

impl Stage for Resolver {
    fn name(&self) -> &'static str {
        "resolver"
    }

    fn inputs(&self) -> &'static [Topic] {
        &[Topic::Deployments, Topic::Reports, Topic::Samples]
    }

    fn prepare(&mut self, context: &Context, store: &Store) -> Result<(), StageError> {
        self.jobs.read_done(context, store)?;
        if !self.registry.is_empty(&*store.read()?)? {
            return Ok(());
        }
        self.earlier.read(context, store, self.chain_id)
    }

    fn handle(&mut self, record: &Record, step: &mut Step) -> Result<(), StageError> {
        if record.topic == Topic::Reports {
            return self.jobs.reported(&mut step.txn, &record.decode::<ReportEvent>()?, now_ms());
        }
        if record.topic == Topic::Samples {
            return self.sampled(&record.decode()?, &mut step.txn);
        }
        match record.decode::<DeploymentEvent>()? {
            event if event.deployment().chain_id != self.chain_id => Ok(()),
            DeploymentEvent::Created(sighting) | DeploymentEvent::Upgraded(sighting) => {
                match self.registry.is_superseded(&step.txn, &sighting.deployment)? {
                    true => Ok(()),
                    false => self.sighted(sighting, step).map(drop),
                }
            }
            DeploymentEvent::Retracted(deployment) => self.registry.retract(&deployment, step),
        }
    }

    fn flush(&mut self, step: &mut Step) -> Result<(), StageError> {
        let now_ms = now_ms();
        while let Some((wanted, answer)) = self.lookups.next_answer(&mut step.txn, now_ms)? {
            self.resolved(wanted, answer, step)?;
        }
        self.jobs.release(step, now_ms)?;
        self.renewal.advance(&mut step.txn, &self.registry, &self.jobs, &self.lookups, now_ms)?;
        if !self.jobs.is_full(&step.txn)? {
            self.lookups.start(&mut step.txn, &self.registry, &self.jobs, now_ms)?;
        }
        Ok(())
    }

    fn busy(&self) -> bool {
        self.lookups.under_way()
    }
}
