//! `gaswise profile`: says where a workload's gas goes.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::Args;
use gaswise_engine::Options;

use crate::{
    Exit,
    auditing::{BuildArgs, EngineArgs, TextOrJson, json, print, quoting_source},
    deployed::DeployedArgs,
    workload::{Target, WorkloadArgs},
};

#[derive(Args)]
pub struct Profile {
    /// Anything that `audit` takes
    target: PathBuf,
    #[arg(long, value_enum, default_value = "text")]
    format: TextOrJson,
    /// Also draw a flame graph
    #[arg(long, value_name = "OUT.svg")]
    flamegraph: Option<PathBuf>,
    #[command(flatten)]
    workload: WorkloadArgs,
    #[command(flatten)]
    build: BuildArgs,
    #[command(flatten)]
    engine: EngineArgs,
    #[command(flatten)]
    deployed: DeployedArgs,
}

impl Profile {
    pub fn run(self) -> anyhow::Result<Exit> {
        ensure!(self.workload.is_given(), "a profile is of real transactions; give --workload");
        let target = Target::load(&self.target, &self.build.options(), &self.deployed)?;
        let mut options = Options { profile: true, ..self.engine.options() };
        self.workload.load(&target, &mut options)?;
        let profile = gaswise_engine::profile(target.project, &self.engine.solc(), &options)
            .map_err(quoting_source)?;
        drop(options);
        if let Some(path) = &self.flamegraph {
            let drawn =
                gaswise_render::flamegraph(&profile).and_then(|svg| std::fs::write(path, svg));
            drawn.with_context(|| format!("cannot write {}", path.display()))?;
        }
        print(&match self.format {
            TextOrJson::Text => gaswise_render::profile(&profile, self.engine.style()),
            TextOrJson::Json => json(&profile)?,
        })?;
        Ok(Exit::Success)
    }
}
