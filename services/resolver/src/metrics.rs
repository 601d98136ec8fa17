use std::sync::LazyLock;

use gaswise_bus::metrics::{counter, gauge};
use prometheus::{IntCounterVec, IntGaugeVec};

pub struct Metrics {
    pub contracts: IntCounterVec,
    pub waiting: IntGaugeVec,
    pub shed: IntCounterVec,
}

pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics {
    contracts: counter(
        "gaswise_contracts_total",
        "Contracts that entered a state.",
        &["chain", "state"],
    ),
    waiting: gauge(
        "gaswise_resolver_waiting",
        "Source look-ups and audit jobs that wait their turn.",
        &["chain", "work"],
    ),
    shed: counter(
        "gaswise_shed_lookups_total",
        "Source look-ups dropped from a full schedule, or after a week of failures.",
        &["chain"],
    ),
});

/// Prometheus sees a counter's first step only if it has seen the counter at zero.
pub fn start_counters(chain_id: u64) {
    let chain = chain_id.to_string();
    METRICS.shed.with_label_values(&[&chain]);
    for state in ["no-source", "queued", "retracted"] {
        METRICS.contracts.with_label_values(&[&chain, state]);
    }
}
