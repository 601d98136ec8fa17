//! Benchmarks of the built binary, each beside a baseline from the same run.
//!
//! `cargo bench --bench benchmarks -- NAME` runs those whose name contains NAME.

mod audit;
mod backtest;
mod deployments;
mod kb;
mod latency;
mod proofs;
mod relay;
mod replay;
#[path = "../rig/mod.rs"]
mod rig;
mod slither;
mod usage;
mod workload;

const BENCHMARKS: &[(&str, fn())] = &[
    ("audit-against-compiles", audit::against_compiles),
    ("audit-against-slither", slither::speed),
    ("audit-f1-against-slither", slither::f1),
    ("proof-against-halmos", proofs::against_halmos),
    ("proof-waste", proofs::on_waste),
    ("proof-mainnet", proofs::on_mainnet),
    ("backtest", backtest::run),
    ("advice-latency", latency::run),
    ("relay-latency", relay::run),
    ("deployment-intake", deployments::intake),
    ("distant-node", deployments::distant_node),
    ("audit-workers", deployments::workers),
    ("kb-retrieval", kb::retrieval),
    ("replay", replay::run),
    ("workload", workload::run),
];

fn gaswise() -> std::process::Command {
    gaswise_testkit::gaswise(env!("CARGO_BIN_EXE_gaswise"))
}

fn main() {
    let wanted: Vec<String> =
        std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    for (name, run) in BENCHMARKS {
        if wanted.is_empty() || wanted.iter().any(|part| name.contains(part)) {
            println!("\n== {name}");
            run();
        }
    }
}
