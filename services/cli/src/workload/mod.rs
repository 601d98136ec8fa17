//! `--workload`: gathers real transactions from files, from a project's tests and from a chain.

mod forge;
pub mod recording;

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
};

use alloy_primitives::Address;
use anyhow::{Context, ensure};
use clap::Args;
use gaswise_chain::Wanted;
use gaswise_engine::{LoadOptions, Options, Project};
use gaswise_workload::{ForgeSettings, Workload};

pub use self::forge::Suite;
use crate::{auditing::quoting_source, deployed::DeployedArgs};

#[derive(Args)]
#[command(next_help_heading = "Real transactions")]
pub struct WorkloadArgs {
    /// Measure on these: `tests` (runs forge test), `chain` (needs --rpc-url), or a file of recorded
    /// calls, of `forge test --json -vvv` or of a broadcast; may be repeated
    #[arg(long, value_name = "tests|chain|FILE")]
    workload: Vec<PathBuf>,
    /// The forge that runs `tests`
    #[arg(long, default_value = "forge", value_name = "PATH")]
    forge: PathBuf,
    /// For `chain`: where the contract is deployed [default: the target, if that is an address]
    #[arg(long, value_delimiter = ',')]
    address: Vec<Address>,
    /// For `chain`: how many of its newest transactions to take
    #[arg(long, default_value_t = 200, value_name = "N", value_parser = recording::count())]
    last: usize,
}

/// Source, or a deployed contract.
pub struct Target<'a> {
    pub project: Project,
    /// Present if the user gave an address in place of source.
    address: Option<Address>,
    deployed: &'a DeployedArgs,
    profile: Option<String>,
}

impl<'a> Target<'a> {
    pub fn load(
        target: &Path,
        options: &LoadOptions,
        deployed: &'a DeployedArgs,
    ) -> anyhow::Result<Self> {
        let address = target.to_str().filter(|text| text.starts_with("0x") && !target.exists());
        let address = address.and_then(|text| text.parse().ok());
        let project = match address {
            Some(address) => deployed.project(address, options)?,
            None => Project::load(target, options).map_err(quoting_source)?,
        };
        Ok(Self { project, address, deployed, profile: options.profile.clone() })
    }
}

impl WorkloadArgs {
    pub fn is_given(&self) -> bool {
        !self.workload.is_empty()
    }

    /// Puts the workload in the options. Gives the project's test suite, if that was run.
    pub fn load(&self, target: &Target, options: &mut Options) -> anyhow::Result<Option<Suite>> {
        if !self.is_given() {
            return Ok(None);
        }
        // A node may be configured for other uses, so it speaks only for a target that is an address.
        let chain_id = match target.address {
            Some(_) => target.deployed.chain()?.0,
            None => target.deployed.chain_id,
        };
        let mut workload = Workload::new(options.fork.unwrap_or_default(), chain_id);
        let mut suite = None;
        for source in &self.workload {
            match source.to_str() {
                Some("tests") => {
                    suite = Some(
                        Suite::record(&self.forge, target, &mut workload)
                            .context("--workload tests")?,
                    );
                }
                Some("chain") => self
                    .record(target, !options.profile, &mut workload)
                    .context("--workload chain")?,
                _ => {
                    let mut read = || {
                        let read =
                            workload.read(&mut File::open(source)?, &ForgeSettings::default());
                        read.map_err(quoting_source)
                    };
                    read().with_context(|| format!("the workload {}", source.display()))?;
                }
            }
        }
        options.workload = Some(Arc::new(workload));
        Ok(suite)
    }

    fn record(
        &self,
        target: &Target,
        wants_per_day: bool,
        workload: &mut Workload,
    ) -> anyhow::Result<()> {
        let addresses =
            if self.address.is_empty() { target.address.as_slice() } else { &self.address };
        ensure!(
            !addresses.is_empty(),
            "give the contract's address, as the target or with --address"
        );
        let node = target.deployed.chain()?.1.context("give a node with --rpc-url")?;
        let wanted = Wanted { addresses, last: self.last, search: recording::SEARCH };
        let hashes = recording::find(&node, wanted)?;
        recording::record(&node, &hashes, |line| {
            Ok(workload.read(&mut line.as_bytes(), &ForgeSettings::default())?)
        })?;
        workload.credited = addresses.to_vec();
        // With other transactions among them, the saving is not that of the chain's traffic.
        if self.workload.len() == 1 && wants_per_day {
            tracing::info!("counting the transactions of the last 24 hours");
            let failed = |error: &_| tracing::warn!("there is no saving per day: {error}");
            workload.survey = node.survey(addresses).inspect_err(failed).ok();
        }
        Ok(())
    }
}
