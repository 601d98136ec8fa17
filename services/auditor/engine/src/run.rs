//! What every step of one audit shares: threads, the compiler, the deadline and past results.

use std::{
    collections::BTreeMap,
    sync::{
        OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Instant,
};

use alloy_primitives::{B256, keccak256};
use gaswise_compiler::{Project, Solc, Unit};
use gaswise_solidity::{EvmVersion, Input};
use gaswise_verifier::Fork;
use gaswise_workload::{Compared, Replay};
use rayon::iter::{ParallelBridge, ParallelIterator};
use serde_json::Value;

use crate::{
    error::{Error, Failure},
    fingerprint,
    options::{Filter, Options, Progress, Selection},
    store::Store,
};

/// Room to recurse over the deepest AST that the compiler crate lets through.
const STACK_BYTES: usize = 256 << 20;

pub struct Run<'a> {
    pub options: &'a Options,
    pub filter: Filter,
    pub store: Store,
    /// The project before any edit, whose contracts are found in the workload.
    pub given: OnceLock<Project>,
    /// The workload, once the project's contracts have been found in it.
    pub replay: OnceLock<Replay>,
    /// The workload's gas by function and variable, as `Contract.member`.
    pub heat: OnceLock<BTreeMap<String, u64>>,
    pub deadline: Option<Instant>,
    solc: &'a Solc,
    workload_key: OnceLock<Option<B256>>,
    out_of_time: AtomicBool,
}

impl<'a> Run<'a> {
    /// Does `work` on the audit's own threads.
    pub fn start<T: Send>(
        solc: &'a Solc,
        options: &'a Options,
        work: impl FnOnce(&Self) -> Result<T, Error> + Send,
    ) -> Result<T, Error> {
        let run = Self {
            options,
            filter: Filter::new(&options.selection)?,
            store: Store::new(solc.cache_dir()),
            given: OnceLock::new(),
            heat: OnceLock::new(),
            workload_key: OnceLock::new(),
            replay: OnceLock::new(),
            deadline: Instant::now().checked_add(options.budget),
            solc,
            out_of_time: AtomicBool::new(false),
        };
        let threads = rayon::ThreadPoolBuilder::new().num_threads(options.threads);
        threads.stack_size(STACK_BYTES).build()?.install(|| work(&run))
    }

    pub fn compile(&self, unit: &Unit, input: &Input) -> Result<Value, gaswise_compiler::Error> {
        let output = self.solc.compile_until(&unit.version, input, self.deadline);
        match output {
            Ok(_) | Err(gaswise_compiler::Error::Source(_)) => {}
            Err(gaswise_compiler::Error::OutOfTime) => {
                self.out_of_time.store(true, Ordering::Relaxed)
            }
            Err(_) => self.store.stop_writing(),
        }
        output
    }

    /// Names the workload, and all that decides which contracts are found in it.
    pub fn workload_key(&self) -> Option<B256> {
        *self.workload_key.get_or_init(|| {
            let (workload, Selection { paths, skipped_paths, .. }) =
                (self.options.workload.as_ref()?, &self.options.selection);
            // Byte for byte, since the hash of a source may tell two contracts apart.
            let given = fingerprint::of_project(self.given.get()?, |text| keccak256(text));
            let parts = (workload.digest(), given, paths, skipped_paths);
            Some(keccak256(format!("{parts:?}")))
        })
    }

    /// What the workload shows of the rewrite that `key` names.
    pub fn replayed(
        &self,
        key: B256,
        replay: impl FnOnce() -> Result<Compared, Failure>,
    ) -> Result<Compared, Failure> {
        let key = keccak256(format!("replay {key} {:?}", self.workload_key()));
        // JSON has no maps whose keys are pairs.
        let (difference, storage_difference, calls) = self.store.get(key, || {
            let Compared { difference, storage_difference, calls } = replay()?;
            Ok((difference, storage_difference, Vec::from_iter(calls)))
        })?;
        Ok(Compared { difference, storage_difference, calls: calls.into_iter().collect() })
    }

    /// When to break off and check together what has been found, so that it can be written even if
    /// the time runs out: after a third of the time that is left.
    pub fn next_pause(&self) -> Option<Instant> {
        let now = Instant::now();
        Some(now + self.deadline.filter(|&deadline| now < deadline)?.duration_since(now) / 3)
    }

    /// Asked before each piece of work that the deadline may cancel.
    pub fn in_time(&self) -> Result<(), Failure> {
        if self.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            self.out_of_time.store(true, Ordering::Relaxed);
            return Err(Failure::OutOfTime);
        }
        Ok(())
    }

    /// Whether the deadline has cancelled any work.
    pub fn was_cut_short(&self) -> bool {
        self.out_of_time.load(Ordering::Relaxed)
    }

    pub fn fork(&self, unit: &Unit) -> Fork {
        let needed = Fork::for_evm_version(unit.settings.evm_version.map(EvmVersion::name));
        self.options.fork.unwrap_or(needed)
    }

    pub fn tell(&self, stage: &'static str, done: usize, total: usize) {
        if let Some(observer) = &self.options.progress {
            observer(Progress { stage, done, total });
        }
    }

    /// Maps items on all threads. They start in order, so a deadline cuts off the last ones.
    pub fn each<T: Send, R: Send>(
        &self,
        stage: &'static str,
        items: Vec<T>,
        work: impl Fn(T) -> R + Sync,
    ) -> Vec<R> {
        let (total, done) = (items.len(), AtomicUsize::new(0));
        let tell = |done| self.tell(stage, done, total);
        tell(0);
        let mut results: Vec<(usize, R)> = (items.into_iter().enumerate().par_bridge())
            .map(|(position, item)| {
                let result = work(item);
                tell(done.fetch_add(1, Ordering::Relaxed) + 1);
                (position, result)
            })
            .collect();
        results.sort_unstable_by_key(|(position, _)| *position);
        results.into_iter().map(|(_, result)| result).collect()
    }
}
