//! `gaswise audit-job`: the child process in which the auditor stage runs one job.

use std::time::Duration;

use gaswise_engine::Options;

use crate::Exit;

#[derive(clap::Args)]
pub struct Args {
    /// Zero means one a core
    #[arg(long)]
    threads: usize,
    #[arg(long, value_parser = humantime::parse_duration)]
    budget: Duration,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Exit> {
        gaswise_auditor::run_job_from_stdin(&Options {
            threads: self.threads,
            budget: self.budget,
            ..Options::default()
        })?;
        Ok(Exit::Success)
    }
}
