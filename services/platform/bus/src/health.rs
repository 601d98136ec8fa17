//! What is wrong right now, for the log and for `/readyz`.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

/// How often a lasting trouble is logged again.
const REMINDER: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    /// The process cannot do its job.
    Failing(String),
    /// It does its job, but not all of it.
    Degraded(String),
}

type Troubles = BTreeMap<String, (Condition, Instant)>;

/// The parts of a process that are in trouble, by name.
#[derive(Clone, Default)]
pub struct Health(Arc<Mutex<Troubles>>);

impl Health {
    /// Records a trouble, and logs it when it starts and once a minute after that.
    pub fn report(&self, part: &str, condition: Condition) {
        let mut troubles = self.troubles();
        let logged =
            troubles.get(part).map(|trouble| trouble.1).filter(|at| at.elapsed() < REMINDER);
        if logged.is_none() {
            let (Condition::Failing(cause) | Condition::Degraded(cause)) = &condition;
            tracing::warn!("{part}: {cause}");
        }
        troubles.insert(part.into(), (condition, logged.unwrap_or_else(Instant::now)));
    }

    pub fn recover(&self, part: &str) {
        if self.troubles().remove(part).is_some() {
            tracing::info!("{part}: working again");
        }
    }

    pub fn conditions(&self) -> Vec<(String, Condition)> {
        self.troubles().iter().map(|(part, trouble)| (part.clone(), trouble.0.clone())).collect()
    }

    fn troubles(&self) -> MutexGuard<'_, Troubles> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
