//! Records the newest transactions of contracts that have source and are much used.
//!
//! Records are kept until they make a sample, so a node that traces only its last few blocks still
//! gives one, as transactions come.

use std::{
    num::NonZeroU64,
    time::{Duration, Instant},
};

use alloy_primitives::Address;
use gaswise_bus::{Condition, Health, StageError, Step, now_ms};
use gaswise_chain::{Node, NodeError};
use gaswise_schemas::{
    contract::Contract,
    job::ENGINE_VERSION,
    usage::{DAY_S, RecordedCall, Sample, Sampled},
};
use gaswise_store::{
    Database, Json, RoTxn, RwTxn, Store,
    heed::types::{Bytes, Str, Unit},
};
use serde::{Deserialize, Serialize};

use super::{
    background::Background,
    tally::{CallId, Tally},
};
use crate::metrics::METRICS;

const PART: &str = "recording";
const MAX_CALLS: u64 = 50;
/// With its source, a sample must fit the 8 MB that managed Kafka clusters take.
const MAX_SAMPLE_BYTES: usize = 4 << 20;
const MAX_RECORD_BYTES: usize = 1 << 20;
/// After this many tries for each call that it needs, a sample is put off for a day.
const TRIES_PER_CALL: usize = 3;
const SAMPLE_EVERY_S: u64 = 7 * DAY_S;
/// After a failure. It doubles from a second.
const MAX_PAUSE: Duration = Duration::from_secs(300);
const CONTRACTS_PER_STEP: usize = 256;

/// A contract, as the resolver knows it.
#[derive(Default, Serialize, Deserialize)]
struct Subject {
    job_id: Option<String>,
    implementation: Option<Address>,
    /// Earlier transactions may have run another implementation.
    from_block: u64,
    taken: Option<Taken>,
}

/// The last sample of a contract, or the last failure to take one.
#[derive(Serialize, Deserialize)]
struct Taken {
    last_block: u64,
    next_at_s: u64,
    engine: u32,
}

pub struct Sampler {
    chain_id: u64,
    node: Node,
    health: Health,
    /// Transactions in a day.
    threshold: Option<NonZeroU64>,
    subjects: Database<Bytes, Json<Subject>>,
    /// Contracts that may have something to record.
    due: Database<Bytes, Unit>,
    /// By call. Empty for one that could not be recorded.
    records: Database<Bytes, Str>,
    under_way: Option<(CallId, Background<Result<String, NodeError>>)>,
    failures: u32,
    paused_until: Instant,
}

impl Sampler {
    pub fn open(
        store: &Store,
        chain_id: u64,
        node: Node,
        threshold: Option<NonZeroU64>,
        health: Health,
    ) -> Result<Self, StageError> {
        Ok(Self {
            chain_id,
            node,
            health,
            threshold,
            subjects: store.table("sample-subjects")?,
            due: store.table("sample-due")?,
            records: store.table("sample-records")?,
            under_way: None,
            failures: 0,
            paused_until: Instant::now(),
        })
    }

    /// `newest` is the chain's newest block.
    pub fn learn(
        &mut self,
        txn: &mut RwTxn,
        tally: &Tally,
        contract: Contract,
        newest: u64,
    ) -> Result<(), StageError> {
        let Contract { deployment, job_id, implementation, .. } = contract;
        let old = self.subjects.get(txn, deployment.address.as_slice())?.unwrap_or_default();
        if (&old.job_id, old.implementation) == (&job_id, implementation) {
            return Ok(());
        }
        let is_upgrade = old.implementation.is_some_and(|old| Some(old) != implementation);
        let from_block = if is_upgrade { newest + 1 } else { old.from_block };
        let subject = Subject { job_id, implementation, from_block, taken: None };
        self.subjects.put(txn, deployment.address.as_slice(), &subject)?;
        self.under_way.take_if(|(call, _)| call.contract == deployment.address);
        self.discard(txn, deployment.address, |_, _| Ok(true))?;
        self.consider(txn, tally, deployment.address)
    }

    /// Call it when a contract's usage has changed.
    pub fn consider(
        &self,
        txn: &mut RwTxn,
        tally: &Tally,
        contract: Address,
    ) -> Result<(), StageError> {
        self.discard(txn, contract, |txn, call| Ok(tally.gas(txn, call)?.is_none()))?;
        if self.wanted(txn, tally, contract)?.is_some() {
            self.due.put(txn, contract.as_slice(), &())?;
        }
        Ok(())
    }

    /// A sample that holds a dropped transaction of this contract is taken again.
    pub fn roll_back(
        &mut self,
        txn: &mut RwTxn,
        contract: Address,
        to_block: u64,
    ) -> Result<(), StageError> {
        self.under_way.take_if(|(call, _)| call.block > to_block);
        if let Some(mut subject) = self.subjects.get(txn, contract.as_slice())?
            && subject.taken.take_if(|taken| taken.last_block > to_block).is_some()
        {
            self.subjects.put(txn, contract.as_slice(), &subject)?;
        }
        self.discard(txn, contract, |_, call| Ok(call.block > to_block))
    }

    /// Stores the record that has come in, and takes the next step if it `may_ask` the node. Tells
    /// whether it has work in hand.
    pub fn advance(
        &mut self,
        step: &mut Step,
        tally: &Tally,
        may_ask: bool,
    ) -> Result<bool, StageError> {
        if let Some((call, work)) = self.under_way.take_if(|(_, work)| work.is_finished())
            && let Some(record) = self.judge(work.finish())
            && tally.gas(&step.txn, call)?.is_some()
        {
            self.records.put(&mut step.txn, &call.key(), &record)?;
        }
        if self.under_way.is_some() || !may_ask || Instant::now() < self.paused_until {
            return Ok(self.under_way.is_some());
        }
        for _ in 0..CONTRACTS_PER_STEP {
            let next = self.due.first(&step.txn)?.map(|(key, ())| Address::from_slice(key));
            let Some(contract) = next else { return Ok(false) };
            if let Some(call) = self.attend(step, tally, contract)? {
                let node = self.node.clone();
                let record = move || node.record(call.hash).map(|record| record.to_line());
                self.under_way = Some((call, Background::start(record)?));
                break;
            }
            self.due.delete(&mut step.txn, contract.as_slice())?;
        }
        Ok(true)
    }

    /// The contract and the size of its sample, if one is due.
    fn wanted(
        &self,
        txn: &RoTxn,
        tally: &Tally,
        contract: Address,
    ) -> Result<Option<(Subject, usize)>, StageError> {
        let (Some(threshold), Some(subject)) =
            (self.threshold, self.subjects.get(txn, contract.as_slice())?)
        else {
            return Ok(None);
        };
        let (_, now_s) = tally.newest(txn)?;
        let is_old = |taken: &Taken| taken.next_at_s <= now_s || taken.engine < ENGINE_VERSION;
        let is_due = subject.job_id.is_some()
            && subject.taken.as_ref().is_none_or(is_old)
            && tally.usage(txn, contract)?.transactions >= threshold.get();
        Ok(is_due.then(|| (subject, threshold.get().min(MAX_CALLS) as usize)))
    }

    /// Publishes the contract's sample if that is complete, or else gives the next call to record.
    fn attend(
        &self,
        step: &mut Step,
        tally: &Tally,
        contract: Address,
    ) -> Result<Option<CallId>, StageError> {
        let Some((mut subject, size)) = self.wanted(&step.txn, tally, contract)? else {
            return Ok(None);
        };
        let tried = self.tried(&step.txn, contract)?;
        let lengths = || tried.iter().map(|(_, bytes)| *bytes).filter(|bytes| *bytes > 0);
        let is_complete = lengths().count() >= size
            || lengths().sum::<usize>() > MAX_SAMPLE_BYTES - MAX_RECORD_BYTES;
        if !is_complete && tried.len() < TRIES_PER_CALL * size {
            let mut newest = tally.newest_calls(&step.txn, contract, size)?.into_iter();
            let is_new = |call: &CallId| tried.iter().all(|(earlier, _)| earlier != call);
            return Ok(newest.find(|call| call.block >= subject.from_block && is_new(call)));
        }

        let mut calls = Vec::new();
        for (call, _) in tried.iter().rev().filter(|(_, bytes)| is_complete && *bytes > 0) {
            let record = self.records.get(&step.txn, &call.key())?.unwrap_or_default().to_owned();
            let gas = tally.gas(&step.txn, *call)?;
            calls.extend(gas.map(|gas| RecordedCall { block: call.block, gas, record }));
        }
        let pause_s = if is_complete { SAMPLE_EVERY_S } else { DAY_S };
        subject.taken = Some(Taken {
            last_block: calls.first().map_or(0, |call| call.block),
            next_at_s: tally.newest(&step.txn)?.1.saturating_add(pause_s),
            engine: ENGINE_VERSION,
        });
        self.subjects.put(&mut step.txn, contract.as_slice(), &subject)?;
        self.discard(&mut step.txn, contract, |_, _| Ok(true))?;
        if let Some(shared_job_id) = subject.job_id.filter(|_| !calls.is_empty()) {
            tracing::info!("{} transactions of {contract:#x} are recorded", calls.len());
            METRICS.samples.with_label_values(&[self.chain_id.to_string()]).inc();
            let of = Sampled {
                chain_id: self.chain_id,
                address: contract,
                shared_job_id,
                is_proxy: subject.implementation.is_some(),
                taken_at_ms: now_ms(),
            };
            let usage = tally.usage(&step.txn, contract)?;
            step.emit(&Sample { of, usage, calls });
        } else {
            let cause = "were pruned, refused or over 1 MB, so it is put off for a day";
            self.show(Some(format!("most transactions of {contract:#x} {cause}")));
        }
        Ok(None)
    }

    /// What to store for a call. Nothing, if the call itself had no part in the failure.
    fn judge(&mut self, outcome: Result<String, NodeError>) -> Option<String> {
        let error = match outcome {
            Ok(record) if record.len() <= MAX_RECORD_BYTES => {
                self.failures = 0;
                self.show(None);
                return Some(record);
            }
            Ok(_) | Err(NodeError::Pruned(_) | NodeError::Missing(_)) => {
                return Some(String::new());
            }
            Err(error) => error,
        };
        let pause = MAX_PAUSE.min(Duration::from_secs(2u64.saturating_pow(self.failures)));
        (self.failures, self.paused_until) =
            (self.failures.saturating_add(1), Instant::now() + pause);
        let remedy = match error {
            NodeError::Unsupported(_) => "; use a node with the debug API, or --sample-after 0",
            _ => "",
        };
        self.show(Some(format!("contracts are not audited on their traffic: {error}{remedy}")));
        // A trace that always times out must not hold up every other.
        (!matches!(error, NodeError::Unsupported(_) | NodeError::OverBudget(_))).then(String::new)
    }

    fn show(&self, trouble: Option<String>) {
        let failing = METRICS.recording_failing.with_label_values(&[self.chain_id.to_string()]);
        failing.set(trouble.is_some().into());
        match trouble {
            Some(cause) => self.health.report(PART, Condition::Degraded(cause)),
            None => self.health.recover(PART),
        }
    }

    /// Oldest first, each with the length of its record.
    fn tried(&self, txn: &RoTxn, contract: Address) -> Result<Vec<(CallId, usize)>, StageError> {
        let all = self.records.remap_data_type::<Bytes>().prefix_iter(txn, contract.as_slice())?;
        let all = all.map(|entry| entry.map(|(key, record)| (CallId::of_key(key), record.len())));
        Ok(all.collect::<Result<_, _>>()?)
    }

    fn discard(
        &self,
        txn: &mut RwTxn,
        contract: Address,
        is_void: impl Fn(&RoTxn, CallId) -> Result<bool, StageError>,
    ) -> Result<(), StageError> {
        for (call, _) in self.tried(txn, contract)? {
            if is_void(txn, call)? {
                self.records.delete(txn, &call.key())?;
            }
        }
        Ok(())
    }
}
