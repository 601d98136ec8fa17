//! Counts node calls, and keeps them within a rate and a daily budget in which headers go first.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use gaswise_http::Rate;
use gaswise_process::{metrics::counter, now_ms};
use prometheus::IntCounterVec;
use serde::{Deserialize, Serialize};

use super::NodeError;

const DAY_MS: u64 = 86_400_000;
/// The share of the rate that background work may use.
const BACKGROUND_RATE: f64 = 0.7;
/// Headers' pace is judged over at least this long, so that the burst at start-up does not pass for it.
const MIN_PACE_MS: u64 = 3_600_000;

/// After a refusal, background work waits until this many calls are free. Otherwise each freed call
/// would be spent on starting the same block again.
const SAVED_UP_CALLS: f64 = 500.0;

static CALLS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter("gaswise_node_calls_total", "Calls to the node.", &["chain", "method", "outcome"])
});

pub fn count(chain_id: Option<u64>, method: &str, answered: bool) {
    let chain = chain_id.map_or("unknown".into(), |id| id.to_string());
    CALLS.with_label_values(&[chain.as_str(), method, if answered { "ok" } else { "error" }]).inc();
}

#[derive(Clone, Copy, Debug, Default)]
pub struct NodeLimits {
    pub calls_per_second: Option<f64>,
    /// By the UTC day.
    pub calls_per_day: Option<u64>,
}

/// The calls of one UTC day.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spent {
    since_ms: u64,
    headers: u64,
    background: u64,
    /// Background work was refused, and waits until it can afford a whole block.
    #[serde(skip)]
    saving_up: bool,
}

impl Spent {
    fn roll_over(&mut self, now_ms: u64) {
        if now_ms / DAY_MS != self.since_ms / DAY_MS {
            *self = Self { since_ms: now_ms, ..Self::default() };
        }
    }

    /// Background work leaves what headers will need until midnight at their pace so far. That
    /// reserve is at least half of the budget, pro rata for the time left.
    fn take(&mut self, budget: Option<u64>, background: bool, now_ms: u64) -> bool {
        self.roll_over(now_ms);
        let (budget, left_ms) =
            (budget.map_or(f64::INFINITY, |calls| calls as f64), (DAY_MS - now_ms % DAY_MS) as f64);
        let pace =
            self.headers as f64 / now_ms.saturating_sub(self.since_ms).max(MIN_PACE_MS) as f64;
        let limited = background && budget.is_finite();
        let reserve = if limited { left_ms * pace.max(budget / 2.0 / DAY_MS as f64) } else { 0.0 };
        let stock =
            if background && self.saving_up { SAVED_UP_CALLS.min(budget / 10.0) } else { 0.0 };
        let allowed = (self.headers + self.background) as f64 + reserve + stock < budget;
        if background {
            self.saving_up = !allowed;
        }
        *if background { &mut self.background } else { &mut self.headers } += u64::from(allowed);
        allowed
    }
}

pub struct Meter {
    budget: Option<u64>,
    rate: Rate,
    background_rate: Rate,
    spent: Mutex<Spent>,
}

impl Meter {
    pub fn new(limits: NodeLimits) -> Self {
        Self {
            budget: limits.calls_per_day,
            rate: Rate::per_second(limits.calls_per_second),
            background_rate: Rate::per_second(
                limits.calls_per_second.map(|calls| calls * BACKGROUND_RATE),
            ),
            spent: Mutex::default(),
        }
    }

    /// Waits for a turn, or refuses a call that the budget does not cover.
    pub async fn admit(&self, background: bool) -> Result<(), NodeError> {
        if !self.today().take(self.budget, background, now_ms()) {
            let state =
                if background { "is kept for headers" } else { "is used up until midnight UTC" };
            let calls = self.budget.unwrap_or_default();
            return Err(NodeError::OverBudget(format!(
                "today's budget of {calls} node calls {state}"
            )));
        }
        for rate in background.then_some(&self.background_rate).into_iter().chain([&self.rate]) {
            while let Err(wait) = rate.take() {
                tokio::time::sleep(wait).await;
            }
        }
        Ok(())
    }

    pub fn spent(&self) -> Spent {
        *self.today()
    }

    pub fn add(&self, mut earlier: Spent) {
        earlier.roll_over(now_ms());
        let mut today = self.today();
        today.since_ms = today.since_ms.min(earlier.since_ms);
        today.headers += earlier.headers;
        today.background += earlier.background;
    }

    fn today(&self) -> MutexGuard<'_, Spent> {
        let mut spent = self.spent.lock().unwrap_or_else(PoisonError::into_inner);
        spent.roll_over(now_ms());
        spent
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn greedy_background_work_never_costs_a_header_and_the_day_stays_within_budget() {
        let (mut spent, budget) = (Spent::default(), Some(20_000));
        for now_ms in (DAY_MS..2 * DAY_MS).step_by(12_000) {
            assert!(spent.take(budget, false, now_ms), "a header was refused at {now_ms}");
            while spent.take(budget, true, now_ms) {}
        }
        assert_eq!(spent.headers, 7200);
        assert!((12_200..=12_800).contains(&spent.background), "{spent:?}");
        assert!(spent.take(budget, true, 2 * DAY_MS), "a new day has a new budget");
    }

    #[test]
    fn the_budget_binds_headers_too() {
        let mut spent = Spent::default();
        assert_eq!((0..10).filter(|_| spent.take(Some(3), false, DAY_MS)).count(), 3);
    }
}
