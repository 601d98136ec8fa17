//! The metrics of the runner and the bus, and the way that every component registers its own.

use std::sync::LazyLock;

use prometheus::{IntCounterVec, IntGaugeVec, Opts, core::Collector};

/// Adds a metric to the process's registry, which `/metrics` serves. Call it once for each name.
pub fn register<C: Collector + Clone + 'static>(metric: prometheus::Result<C>) -> C {
    let metric = metric.expect("metric names are valid constants");
    prometheus::register(Box::new(metric.clone())).expect("each metric is registered once");
    metric
}

pub fn counter(name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    register(IntCounterVec::new(Opts::new(name, help), labels))
}

pub fn gauge(name: &str, help: &str, labels: &[&str]) -> IntGaugeVec {
    register(IntGaugeVec::new(Opts::new(name, help), labels))
}

pub(crate) struct Metrics {
    pub records: IntCounterVec,
    pub published: IntCounterVec,
    pub dead_letters: IntCounterVec,
    pub retries: IntCounterVec,
    pub overtaken: IntCounterVec,
    pub lag: IntGaugeVec,
}

pub(crate) static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics {
    records: counter(
        "gaswise_records_total",
        "Records that a stage has finished.",
        &["stage", "topic"],
    ),
    published: counter(
        "gaswise_published_total",
        "Messages that the bus acknowledged.",
        &["topic"],
    ),
    dead_letters: counter(
        "gaswise_dead_letters_total",
        "Records refused as bad input.",
        &["stage"],
    ),
    retries: counter("gaswise_retries_total", "Passing failures that were tried again.", &["part"]),
    overtaken: counter(
        "gaswise_overtaken_records_total",
        "Records that retention deleted before a stage read them.",
        &["stage"],
    ),
    lag: gauge(
        "gaswise_consumer_lag_records",
        "Records that a stage has yet to finish.",
        &["stage"],
    ),
});
