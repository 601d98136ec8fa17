//! End-to-end tests of the built binary. `tests/run` starts what they need.

mod advise;
mod audit;
mod backtest;
mod doctor;
mod documented;
mod fees;
mod history;
mod imports;
mod kb;
mod model_stages;
mod monitoring;
mod pipeline;
mod planner;
mod relay;
mod replay;
#[path = "../rig/mod.rs"]
mod rig;
mod scripted_chat;
mod served;
mod settings;
mod shared_patterns;
mod web;

/// The binary under test, with none of the caller's `GASWISE_*` settings.
fn gaswise() -> std::process::Command {
    gaswise_testkit::gaswise(env!("CARGO_BIN_EXE_gaswise"))
}
