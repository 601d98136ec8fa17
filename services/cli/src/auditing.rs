//! The options and output that `audit`, `verify` and `eval` share.

use std::{
    io::{self, IsTerminal, Write},
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use clap::{Args, ValueEnum, builder::BoolishValueParser};
use gaswise_compiler::{LoadOptions, Solc};
use gaswise_engine::{Fork, Observer, Options, Progress, Z3};
use gaswise_render::Style;
use gaswise_solidity::{EvmVersion, Version, release};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::options::SolcOptions;

/// Without a terminal, progress is logged this often.
const LOG_PROGRESS_EVERY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, ValueEnum)]
pub enum TextOrJson {
    Text,
    Json,
}

#[derive(Args)]
#[command(next_help_heading = "Measuring")]
pub struct EngineArgs {
    /// Count each saving over one deployment and this many calls [default: 100]
    #[arg(long, value_parser = clap::value_parser!(u64).range(..=1_000_000_000))]
    calls: Option<u64>,
    /// Deploy a contract with these arguments, as in 'Vault=0xab…,100,"name"', or ABI-encoded hex; may be repeated
    #[arg(long, value_name = "CONTRACT=ARGS", value_parser = constructor_arguments)]
    constructor_args: Vec<(String, String)>,
    /// The rules and gas prices to run under: shanghai, cancun, prague, osaka or amsterdam [default: osaka, or later if the code needs it]
    #[arg(long)]
    fork: Option<Fork>,
    /// Stop after this long, with a partial result
    #[arg(long, default_value = "30m", value_parser = humantime::parse_duration)]
    budget: Duration,
    /// How many builds and runs go on at once [default: one a core]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: Option<u16>,
    /// Show everything: rejected findings, and every call that changed
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    compilers: SolcOptions,
}

#[derive(Args)]
#[command(next_help_heading = "Compiling (each overrides the project's own setting)")]
pub struct BuildArgs {
    /// The Foundry or Hardhat 3 profile [default: FOUNDRY_PROFILE or "default"; "production"]
    #[arg(long)]
    profile: Option<String>,
    /// The solc release
    #[arg(long, value_name = "VERSION", value_parser = release::parse)]
    solc: Option<Version>,
    /// Whether the optimizer runs
    #[arg(long, value_name = "on|off", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    optimizer: Option<bool>,
    /// The optimizer's runs
    #[arg(long, value_name = "RUNS")]
    optimizer_runs: Option<u32>,
    /// Compile through the IR pipeline
    #[arg(long)]
    via_ir: bool,
    /// The EVM version to compile for
    #[arg(long, value_name = "NAME")]
    evm_version: Option<EvmVersion>,
}

impl EngineArgs {
    pub fn solc(&self) -> Solc {
        Solc::new(self.compilers.config())
    }

    /// The progress bar goes away with the options.
    pub fn options(&self) -> Options {
        Options {
            threads: self.threads.map_or(0, usize::from),
            budget: self.budget,
            calls: self.calls,
            constructor_arguments: self.constructor_args.iter().cloned().collect(),
            fork: self.fork,
            prover: self.compilers.z3().map(|config| Arc::new(Z3::new(config))),
            progress: Some(if io::stderr().is_terminal() {
                progress_bar()
            } else {
                progress_log()
            }),
            ..Options::default()
        }
    }

    pub fn style(&self) -> Style {
        let color = io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        Style { color, verbose: self.verbose }
    }
}

impl BuildArgs {
    pub fn options(&self) -> LoadOptions {
        LoadOptions {
            profile: self.profile.clone(),
            solc: self.solc.clone(),
            optimizer: self.optimizer,
            optimizer_runs: self.optimizer_runs.map(u64::from),
            via_ir: self.via_ir.then_some(true),
            evm_version: self.evm_version,
            ..LoadOptions::from_env()
        }
    }
}

fn constructor_arguments(text: &str) -> Result<(String, String), &'static str> {
    let (contract, values) = text.split_once('=').ok_or("expected CONTRACT=VALUE,…")?;
    Ok((contract.trim().into(), values.into()))
}

fn progress_bar() -> Observer {
    let style = ProgressStyle::with_template("{msg:>18} {bar:30} {pos}/{len} {elapsed}");
    let bar = ProgressBar::no_length()
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear);
    Arc::new(move |Progress { stage, done, total }| {
        bar.set_message(stage);
        bar.set_length(total as u64);
        bar.set_position(done as u64);
    })
}

fn progress_log() -> Observer {
    let logged = Mutex::new(Instant::now());
    Arc::new(move |Progress { stage, done, total }| {
        let mut logged = logged.lock().unwrap_or_else(PoisonError::into_inner);
        if logged.elapsed() >= LOG_PROGRESS_EVERY {
            *logged = Instant::now();
            tracing::info!("{stage}: {done} of {total}");
        }
    })
}

/// An error that quotes source, made safe for a terminal.
pub fn quoting_source(error: impl std::fmt::Display) -> anyhow::Error {
    anyhow::anyhow!(gaswise_render::printable(&error.to_string()))
}

/// A reader that has had enough, such as `head`, is no fault.
pub fn print(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

pub fn json(value: &impl serde::Serialize) -> serde_json::Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}
