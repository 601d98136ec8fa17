//! The ledger's totals. They are gauges, since they outlive a restart and a reorg can lower them.

use std::sync::LazyLock;

use gaswise_bus::metrics::register;
use gaswise_schemas::transaction::{LedgerTotals, TransactionState};
use prometheus::{GaugeVec, Opts};

type Reading = fn(&LedgerTotals) -> f64;

const SUMS: [(&str, &str, Reading); 9] = [
    ("gaswise_relay_paid_wei", "Fees on the receipts.", |totals| totals.paid_wei.0 as f64),
    ("gaswise_relay_saved_wei", "Savings less losses.", |totals| totals.saved_wei.0 as f64),
    ("gaswise_relay_gained_wei", "The savings above zero.", |totals| totals.gained_wei.0 as f64),
    ("gaswise_relay_lost_wei", "The losses.", |totals| totals.lost_wei.0 as f64),
    ("gaswise_relay_waited_seconds", "The included transactions' waits.", |totals| {
        totals.waited_s as f64
    }),
    ("gaswise_relay_paid_more_transactions", "Paid more than at once.", |totals| {
        totals.paid_more as f64
    }),
    ("gaswise_relay_late_transactions", "Included after their deadline.", |totals| {
        totals.late as f64
    }),
    ("gaswise_relay_overdue_transactions", "Past their deadline, with no receipt.", |totals| {
        totals.overdue as f64
    }),
    ("gaswise_relay_stranded_transactions", "Cannot be included as things are.", |totals| {
        totals.stranded as f64
    }),
];

struct Metrics {
    states: GaugeVec,
    sums: [(GaugeVec, Reading); SUMS.len()],
}

static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    let gauge =
        |name, help, labels: &[&str]| register(GaugeVec::new(Opts::new(name, help), labels));
    Metrics {
        states: gauge("gaswise_relay_transactions", "The ledger, by state.", &["chain", "state"]),
        sums: SUMS.map(|(name, help, reading)| (gauge(name, help, &["chain"]), reading)),
    }
});

pub fn show(chain_id: u64, totals: &LedgerTotals) {
    let chain = chain_id.to_string();
    for state in TransactionState::ALL {
        METRICS.states.with_label_values(&[&chain, state.name()]).set(totals.count(state) as f64);
    }
    for (gauge, reading) in &METRICS.sums {
        gauge.with_label_values(&[&chain]).set(reading(totals));
    }
}
