//! `gaswise eval`: scores audits against labelled cases.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use crate::{
    Exit,
    auditing::{EngineArgs, TextOrJson, json, print, quoting_source},
};

#[derive(Args)]
pub struct Eval {
    /// A case (a project with labels.json), a folder of cases, or a folder of such folders
    cases: PathBuf,
    /// What proposes the findings
    #[arg(long, value_enum, default_value = "rules")]
    variant: Variant,
    #[arg(long, value_enum, default_value = "text")]
    format: TextOrJson,
    #[command(flatten)]
    engine: EngineArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Variant {
    Rules,
}

impl Eval {
    pub fn run(self) -> anyhow::Result<Exit> {
        let options = match self.variant {
            Variant::Rules => self.engine.options(),
        };
        let evaluation = gaswise_engine::eval::evaluate(&self.cases, &self.engine.solc(), &options)
            .map_err(quoting_source)?;
        drop(options);
        print(&match self.format {
            TextOrJson::Text => gaswise_render::evaluation(&evaluation, self.engine.style()),
            TextOrJson::Json => json(&evaluation)?,
        })?;
        Ok(if evaluation.complete { Exit::Success } else { Exit::Fault })
    }
}
