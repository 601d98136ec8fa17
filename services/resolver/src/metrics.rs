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
        "Source look-ups dropped from a full schedule.",
        &["chain"],
    ),
});
