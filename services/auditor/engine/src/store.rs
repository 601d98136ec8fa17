//! Finished evidence, kept in memory for this run and on disk for later ones.
//!
//! A key must cover all that its value depends on. The store adds the program itself, so no other
//! build of gaswise is ever believed.

use std::{
    collections::HashMap,
    fs::File,
    hash::Hash,
    path::Path,
    sync::{
        Arc, Mutex, OnceLock, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use alloy_primitives::B256;
use gaswise_compiler::Cache;
use serde::{Serialize, de::DeserializeOwned};

use crate::error::Failure;

const MAX_BYTES: u64 = 64 << 20;

/// Computes each key's value once, however many threads ask.
pub struct Memo<K, V>(Mutex<HashMap<K, Arc<OnceLock<V>>>>);

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn get(&self, key: K, compute: impl FnOnce() -> V) -> V {
        let cell =
            self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default().clone();
        cell.get_or_init(compute).clone()
    }
}

pub struct Store {
    /// Each result as JSON, so that a new one and a stored one reach the caller the same way.
    memory: Memo<B256, Arc<[u8]>>,
    disk: Cache,
    program: OnceLock<Option<String>>,
    writes: AtomicBool,
}

impl Store {
    pub fn new(cache_dir: &Path) -> Self {
        Self {
            memory: Memo::new(),
            disk: Cache::new(cache_dir.join("evidence"), MAX_BYTES),
            program: OnceLock::new(),
            writes: AtomicBool::new(true),
        }
    }

    pub fn get<T: Serialize + DeserializeOwned>(
        &self,
        key: B256,
        compute: impl FnOnce() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let json = self.memory.get(key, || {
            let name = self.program().map(|program| Cache::key(program, &key.to_string()));
            if let Some(json) = name.as_ref().and_then(|name| self.disk.get(name)) {
                return json.into();
            }
            let result = compute();
            let json = serde_json::to_vec(&result).unwrap_or_default();
            let lasts = result.as_ref().err().is_none_or(Failure::is_lasting);
            if let Some(name) = name.filter(|_| lasts && self.writes.load(Ordering::Relaxed)) {
                self.disk.put(&name, &json);
            }
            json.into()
        });
        serde_json::from_slice(&json)
            .unwrap_or_else(|error| Err(Failure::Fault(format!("unreadable evidence: {error}"))))
    }

    /// For when a tool has failed: what is found without it must not outlive this run.
    pub fn stop_writing(&self) {
        self.writes.store(false, Ordering::Relaxed);
    }

    /// The hash of the running program. Without one, nothing on disk is used.
    fn program(&self) -> Option<&String> {
        let hash = || {
            // On Linux this is the running program even after an upgrade has replaced its file.
            let file = File::open("/proc/self/exe");
            self.disk.hash_of(file.or_else(|_| File::open(std::env::current_exe()?))?)
        };
        self.program.get_or_init(|| hash().ok()).as_ref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outlives_its_run(prepare: fn(&Store), first: Result<u8, Failure>) -> bool {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::new(folder.path());
        prepare(&store);
        assert_eq!(store.get(B256::ZERO, || first.clone()), first);
        assert_eq!(store.get(B256::ZERO, || Ok(0)), first);
        Store::new(folder.path()).get(B256::ZERO, || Ok(0)) == first
    }

    #[test]
    fn only_what_another_run_would_find_too_is_kept() {
        assert!(outlives_its_run(|_| {}, Ok(1)));
        assert!(outlives_its_run(|_| {}, Err(Failure::Undeployable("reverts".into()))));
        assert!(!outlives_its_run(|_| {}, Err(Failure::OutOfTime)));
        assert!(!outlives_its_run(|_| {}, Err(Failure::Fault("killed".into()))));
        assert!(!outlives_its_run(Store::stop_writing, Ok(1)));
    }

    #[test]
    fn another_programs_evidence_is_not_used() {
        assert!(!outlives_its_run(|store| _ = store.program.set(Some("other".into())), Ok(1)));
    }
}
