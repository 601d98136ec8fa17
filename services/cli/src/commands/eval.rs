//! `gaswise eval`: scores audits against labelled cases.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, ensure};
use clap::{Args, ValueEnum};
use gaswise_engine::{
    MODEL_RULE, Models, Options,
    eval::{Evaluation, evaluate},
};
use gaswise_reasoner::Variant as Stages;

use crate::{
    Exit,
    auditing::{EngineArgs, TextOrJson, json, print, quoting_source},
    models::ModelOptions,
};

#[derive(Args)]
pub struct Eval {
    /// A case (a project with labels.json), a folder of cases, or a folder of such folders
    cases: PathBuf,
    /// What proposes the findings; several are compared in one table
    #[arg(long, value_enum, value_delimiter = ',', default_value = "rules")]
    variant: Vec<Variant>,
    /// Score the models alone, as the RAGas paper does
    #[arg(long)]
    without_rules: bool,
    #[arg(long, value_enum, default_value = "text")]
    format: TextOrJson,
    #[command(flatten)]
    engine: EngineArgs,
    #[command(flatten)]
    models: ModelOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Variant {
    /// No model
    Rules,
    /// All three model stages
    Full,
    /// No learning
    StaticKb,
    /// The first model alone, uncalibrated
    SingleModel,
    /// No stage 3: stage 1 writes the rewrites
    NoSynthesis,
}

impl Variant {
    fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    fn stages(self) -> Option<Stages> {
        match self {
            Self::Rules => None,
            Self::Full => Some(Stages::Full),
            Self::StaticKb => Some(Stages::StaticKb),
            Self::SingleModel => Some(Stages::SingleModel),
            Self::NoSynthesis => Some(Stages::NoSynthesis),
        }
    }
}

impl Eval {
    pub fn run(self) -> anyhow::Result<Exit> {
        // Each variant starts from the built-in entries, and leaves the user's own base alone.
        let scratch = tempfile::tempdir()?;
        let models = self.variant.iter().map(|variant| self.models(*variant, &scratch));
        let models: Vec<_> = models.collect::<anyhow::Result<_>>()?;
        let solc = self.engine.solc();
        let mut evaluations: Vec<(String, Evaluation)> = Vec::new();
        for (variant, models) in self.variant.iter().zip(models) {
            let mut options = Options { models, ..self.engine.options() };
            if self.without_rules && options.models.is_some() {
                options.selection.rules = vec![MODEL_RULE.into()];
            }
            let evaluation = evaluate(&self.cases, &solc, &options).map_err(quoting_source)?;
            evaluations.push((variant.name(), evaluation));
        }
        print(&match (self.format, evaluations.as_slice()) {
            (TextOrJson::Text, [(_, only)]) => {
                gaswise_render::evaluation(only, self.engine.style())
            }
            (TextOrJson::Json, [(_, only)]) => json(only)?,
            (TextOrJson::Text, all) => gaswise_render::ablation(all),
            (TextOrJson::Json, all) => json(&all.iter().cloned().collect::<BTreeMap<_, _>>())?,
        })?;
        let complete = evaluations.iter().all(|(_, evaluation)| evaluation.complete);
        Ok(if complete { Exit::Success } else { Exit::Fault })
    }

    fn models(
        &self,
        variant: Variant,
        scratch: &tempfile::TempDir,
    ) -> anyhow::Result<Option<Models>> {
        let (Some(stages), name) = (variant.stages(), variant.name()) else { return Ok(None) };
        let settings = self.models.settings(stages)?;
        let settings = settings
            .with_context(|| format!("--variant {name} needs --llm-url and --llm-models"))?;
        ensure!(
            stages == Stages::SingleModel || settings.proposers.len() == 2,
            "--variant {name} needs two models in --llm-models"
        );
        Ok(Some(Models { settings, library: self.models.library.at(scratch.path().join(name)) }))
    }
}
