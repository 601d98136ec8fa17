//! `gaswise audit-job`: the child process in which the auditor stage runs one job.

use std::time::Duration;

use gaswise_engine::Options;

use crate::{
    Exit,
    models::{LibraryOptions, OwnBase},
};

#[derive(clap::Args)]
pub struct Args {
    /// Zero means one a core
    #[arg(long)]
    threads: usize,
    #[arg(long, value_parser = humantime::parse_duration)]
    budget: Duration,
    #[command(flatten)]
    library: LibraryOptions,
    #[command(flatten)]
    base: OwnBase,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Exit> {
        let options = Options { threads: self.threads, budget: self.budget, ..Options::default() };
        gaswise_auditor::run_job_from_stdin(options, self.base.library(&self.library)?)?;
        Ok(Exit::Success)
    }
}
