//! The advisor's metrics.

use std::sync::LazyLock;

use gaswise_bus::metrics::{gauge, register};
use gaswise_schemas::advice::{AdviceEvent, Score};
use prometheus::{GaugeVec, Histogram, HistogramOpts, IntGaugeVec, Opts};

type ScoreGauge = (&'static str, &'static str, fn(&Score) -> f64);

const SCORES: [ScoreGauge; 6] = [
    ("gaswise_realised_saving_ratio", "What ten-minute requests saved.", |score| {
        score.saving_pct / 100.0
    }),
    ("gaswise_realised_wait_seconds", "The mean wait of ten-minute requests.", |score| {
        score.mean_wait_s
    }),
    ("gaswise_promised_wait_seconds", "The mean wait that was promised.", |score| {
        score.promised_wait_s
    }),
    ("gaswise_gap_to_rank_ratio", "The saving beyond rank at equal wait.", |score| {
        score.gap_to_rank_pp / 100.0
    }),
    ("gaswise_paid_more_ratio", "Requests that paid more than at once.", |score| {
        score.paid_more_pct / 100.0
    }),
    ("gaswise_late_ratio", "Requests included after their deadline.", |score| {
        score.late_pct / 100.0
    }),
];

pub(crate) struct Metrics {
    pub history_blocks: IntGaugeVec,
    pub lag_blocks: IntGaugeVec,
    pub refit_seconds: Histogram,
    base_fee: GaugeVec,
    rank: GaugeVec,
    scores: [GaugeVec; SCORES.len()],
}

pub(crate) static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    let real = |name: &str, help: &str, labels: &[&str]| {
        register(GaugeVec::new(Opts::new(name, help), labels))
    };
    let refits = HistogramOpts::new(
        "gaswise_refit_duration_seconds",
        "The time to fit and index, or to load a fit.",
    );
    Metrics {
        history_blocks: gauge(
            "gaswise_advisor_history_blocks",
            "Blocks that the advisor keeps.",
            &["chain"],
        ),
        lag_blocks: gauge(
            "gaswise_advisor_lag_blocks",
            "How far the advisor is behind the head.",
            &["chain"],
        ),
        refit_seconds: register(Histogram::with_opts(
            refits.buckets(vec![0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 60.0]),
        )),
        base_fee: real("gaswise_base_fee_wei", "The base fee of the next block.", &["chain"]),
        rank: real(
            "gaswise_base_fee_rank_ratio",
            "The share of the last 300 fees that are no higher.",
            &["chain"],
        ),
        scores: SCORES.map(|(name, help, _)| real(name, help, &["chain", "policy", "patience"])),
    }
});

impl Metrics {
    pub fn observe(&self, event: &AdviceEvent) {
        let chain = event.chain_id.to_string();
        self.base_fee.with_label_values(&[&chain]).set(event.base_fee_wei.0 as f64);
        self.rank.with_label_values(&[&chain]).set(event.signals.rank.into());
        for score in &event.scores {
            let labels = [chain.as_str(), score.policy.name(), score.patience.name()];
            for (gauges, (_, _, value)) in self.scores.iter().zip(SCORES) {
                gauges.with_label_values(&labels).set(value(score));
            }
        }
    }
}
