use std::{sync::LazyLock, time::Duration};

use gaswise_bus::metrics::{counter, register};
use gaswise_schemas::{
    job::JobOutcome,
    report::{Basis, Origin, ProofResult, Status},
};
use prometheus::{Histogram, HistogramOpts, IntCounter, IntCounterVec};

struct Metrics {
    audits: IntCounterVec,
    seconds: Histogram,
    findings: IntCounterVec,
    proofs: IntCounterVec,
    gas_saved: IntCounter,
    model_calls: IntCounter,
    model_failures: IntCounter,
    model_tokens: IntCounter,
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
    proofs: counter("gaswise_proofs_total", "Proofs that were tried of findings.", &["result"]),
    gas_saved: register(IntCounter::new(
        "gaswise_saved_gas_total",
        "Gas that each report's verified edits save together, over one deployment and 100 calls.",
    )),
    model_calls: register(IntCounter::new(
        "gaswise_model_calls_total",
        "Requests that finished audits sent to language models.",
    )),
    model_failures: register(IntCounter::new(
        "gaswise_model_failures_total",
        "Failures of the model stages that reports list.",
    )),
    model_tokens: register(IntCounter::new(
        "gaswise_model_tokens_total",
        "Tokens that finished audits used, in prompts and answers.",
    )),
});

/// Models can name any number of patterns, and labels must stay few.
const ANY_MODEL_PATTERN: &str = "model";

/// Prometheus sees a counter's first step only if it has seen the counter at zero.
pub fn start_counters() {
    for outcome in ["done", "partial", "failed"] {
        METRICS.audits.with_label_values(&[outcome]);
    }
    for result in ProofResult::ALL {
        METRICS.proofs.with_label_values(&[result.name()]);
    }
    let built_in = gaswise_kb::paper_patterns().iter().map(|pattern| pattern.id.as_str());
    for pattern in built_in.chain([ANY_MODEL_PATTERN]) {
        for status in [Status::Verified, Status::Unverified, Status::Rejected] {
            METRICS.findings.with_label_values(&[pattern, status.name()]);
        }
    }
}

pub fn record(outcome: &JobOutcome, took: Duration) {
    METRICS.seconds.observe(took.as_secs_f64());
    let JobOutcome::Done { report } = outcome else {
        return METRICS.audits.with_label_values(&["failed"]).inc();
    };
    METRICS.audits.with_label_values(&[if report.complete { "done" } else { "partial" }]).inc();
    let estimate = report.summary.gas.as_ref().filter(|gas| gas.basis == Basis::Estimate);
    METRICS.gas_saved.inc_by(estimate.map_or(0, |gas| gas.saving.max(0) as u64));
    for finding in &report.findings {
        let pattern =
            if finding.origin == Origin::Rule { &finding.pattern } else { ANY_MODEL_PATTERN };
        METRICS.findings.with_label_values(&[pattern, finding.status.name()]).inc();
        if let Some(proof) = &finding.proof {
            METRICS.proofs.with_label_values(&[proof.result.name()]).inc();
        }
    }
    if let Some(models) = &report.models {
        METRICS.model_calls.inc_by(models.calls);
        METRICS.model_failures.inc_by(models.failures.len() as u64);
        METRICS.model_tokens.inc_by(models.tokens);
    }
}
