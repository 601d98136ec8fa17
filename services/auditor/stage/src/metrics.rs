use std::{sync::LazyLock, time::Duration};

use gaswise_bus::metrics::{counter, register};
use gaswise_schemas::{
    job::JobOutcome,
    report::{Origin, Status},
};
use prometheus::{Histogram, HistogramOpts, IntCounter, IntCounterVec};

struct Metrics {
    audits: IntCounterVec,
    seconds: Histogram,
    findings: IntCounterVec,
    gas_saved: IntCounter,
}

static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics {
    audits: counter("gaswise_audits_total", "Audit jobs that ended.", &["outcome"]),
    seconds: register(Histogram::with_opts(
        HistogramOpts::new(
            "gaswise_audit_duration_seconds",
            "How long a job took, all tries together.",
        )
        .buckets(vec![1.0, 2.5, 5.0, 10.0, 20.0, 40.0, 80.0, 160.0, 320.0, 640.0]),
    )),
    findings: counter("gaswise_findings_total", "Findings in reports.", &["pattern", "status"]),
    gas_saved: register(IntCounter::new(
        "gaswise_saved_gas_total",
        "Gas that each report's verified edits save together, over one deployment and 100 calls.",
    )),
});

pub fn record(outcome: &JobOutcome, took: Duration) {
    METRICS.seconds.observe(took.as_secs_f64());
    let JobOutcome::Done { report } = outcome else {
        return METRICS.audits.with_label_values(&["failed"]).inc();
    };
    METRICS.audits.with_label_values(&[if report.complete { "done" } else { "partial" }]).inc();
    METRICS.gas_saved.inc_by(report.summary.gas.as_ref().map_or(0, |gas| gas.saving.max(0) as u64));
    for finding in &report.findings {
        // Models can name any number of patterns, and labels must stay few.
        let pattern = if finding.origin == Origin::Rule { &finding.pattern } else { "model" };
        let status = match finding.status {
            Status::Verified => "verified",
            Status::Unverified => "unverified",
            Status::Rejected => "rejected",
        };
        METRICS.findings.with_label_values(&[pattern, status]).inc();
    }
}
