//! `gaswise audit`: finds waste, and runs and measures each rewrite.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::{Args, ValueEnum};
use gaswise_engine::{Fixing, Models, Options, Selection};
use gaswise_reasoner::Variant;
use gaswise_schemas::report::{Consent, Report};

use crate::{
    Exit,
    auditing::{BuildArgs, EngineArgs, json, print, quoting_source},
    models::{ModelOptions, OwnBase},
    workload::{Target, WorkloadArgs},
};

#[derive(Args)]
pub struct Audit {
    /// A .sol file, a Foundry, Hardhat or plain folder, standard JSON, an explorer's JSON, or an address
    target: PathBuf,
    /// Apply the verified edits
    #[arg(long, conflicts_with = "no_verify")]
    fix: bool,
    /// Let edits do more: layout, settings, tradeoff, model, vendored
    #[arg(long, value_delimiter = ',', value_name = "CONSENTS", value_parser = consent)]
    allow: Vec<Consent>,
    /// Let --fix and the patch take only edits whose proof is `proved`
    #[arg(long, conflicts_with_all = ["no_verify", "no_proof"])]
    require_proof: bool,
    /// Only count findings that save less gas than this in every call, and under 1% of deployment
    #[arg(long, value_name = "GAS", default_value_t = Options::MIN_SAVING)]
    min_saving: u64,
    /// Only list findings: run and measure nothing
    #[arg(long)]
    no_verify: bool,
    /// `diff` is the patch that --fix would apply
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Exit 1 when a verified finding saves more gas than this
    #[arg(long, value_name = "GAS", conflicts_with = "no_verify")]
    fail_above: Option<u64>,
    /// An earlier JSON report, whose findings --fail-above lets pass
    #[arg(long, value_name = "REPORT", requires = "fail_above")]
    baseline: Option<PathBuf>,
    #[command(flatten)]
    workload: WorkloadArgs,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    build: BuildArgs,
    #[command(flatten)]
    engine: EngineArgs,
    #[command(flatten)]
    deployed: crate::deployed::DeployedArgs,
    #[command(flatten)]
    models: ModelOptions,
    #[command(flatten)]
    own: OwnBase,
    /// Leave the knowledge base as it is, whatever the models find
    #[arg(long)]
    no_learn: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Choosing findings")]
struct Choice {
    /// Only these rules, by name or pattern number
    #[arg(long, value_delimiter = ',')]
    rule: Vec<String>,
    /// Not these rules
    #[arg(long, value_delimiter = ',', value_name = "RULE")]
    skip_rule: Vec<String>,
    /// Only this file, folder or glob, from the project's root; may be repeated
    #[arg(long)]
    path: Vec<String>,
    /// Not this file, folder or glob; may be repeated
    #[arg(long, value_name = "PATH")]
    skip_path: Vec<String>,
    /// Only the findings with these ids
    #[arg(long, value_delimiter = ',')]
    id: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
    Markdown,
    Diff,
}

fn consent(name: &str) -> Result<Consent, String> {
    let named =
        Consent::ALL.into_iter().find(|known| known.name().eq_ignore_ascii_case(name.trim()));
    named.ok_or_else(|| "expected layout, settings, tradeoff, model or vendored".into())
}

impl Audit {
    pub fn run(self) -> anyhow::Result<Exit> {
        let patch = self.format == Format::Diff;
        ensure!(!(patch && self.no_verify), "a patch holds only verified edits; drop --no-verify");
        let baseline = self.baseline.as_deref().map(gaswise_compiler::read_json::<Report>);
        let baseline =
            baseline.transpose().context("--baseline takes a report from --format json")?;
        ensure!(
            !(self.no_verify && self.workload.is_given()),
            "--no-verify measures nothing; drop it or --workload"
        );
        let target = Target::load(&self.target, &self.build.options(), &self.deployed)?;
        let project = &target.project;
        ensure!(
            !self.fix || project.files.values().any(|file| file.disk.is_some()),
            "--fix edits source files, and this source is not in any; use --format diff"
        );
        let folder = project.folder_in_repository();
        let Choice { rule, skip_rule, path, skip_path, id } = self.choice;
        let models = match self.models.settings(Variant::Full)? {
            Some(settings) => {
                Some(Models { settings, library: self.own.library(&self.models.library)? })
            }
            None => None,
        };
        let mut options = Options {
            models: models.clone(),
            verify: !self.no_verify,
            fixing: match self.format {
                _ if self.fix => Fixing::Apply,
                Format::Json | Format::Diff => Fixing::Patch,
                Format::Text | Format::Sarif | Format::Markdown => Fixing::Skip,
            },
            allow: self.allow,
            require_proof: self.require_proof,
            min_saving: self.min_saving,
            selection: Selection {
                rules: rule,
                skipped_rules: skip_rule,
                paths: path,
                skipped_paths: skip_path,
                ids: id,
            },
            ..self.engine.options()
        };
        let suite = self.workload.load(&target, &mut options)?;
        let is_surveyed = options.workload.as_ref().is_some_and(|one| one.survey.is_some());
        if is_surveyed && options.fixing == Fixing::Skip {
            // The saving per day is the patch's.
            options.fixing = Fixing::Patch;
        }
        let solc = self.engine.solc();
        let mut audit =
            gaswise_engine::audit(target.project, &solc, &options).map_err(quoting_source)?;
        drop(options);
        tracing::info!("solc ran {} times", solc.compiles());
        if let Some(models) = models.filter(|_| !self.no_learn) {
            audit.teach(&models.library);
        }
        if audit.report.models.as_ref().is_some_and(|run| !run.complete) {
            tracing::warn!("the models did not finish; the report says why");
        }
        let broken = match suite.filter(|_| self.fix && !audit.changes().is_empty()) {
            Some(suite) => suite.broken_by(&audit.changes()).context("nothing was written")?,
            None => Vec::new(),
        };
        if !broken.is_empty() {
            audit.report.fix = None;
        } else if self.fix {
            audit.write()?;
        }
        let (report, style) = (&audit.report, self.engine.style());
        print(&match self.format {
            Format::Text => gaswise_render::text(report, style),
            Format::Json => json(report)?,
            Format::Sarif => json(&gaswise_render::sarif(report, &folder))?,
            Format::Markdown => gaswise_render::markdown(report, style),
            Format::Diff => report.patch.clone().unwrap_or_default(),
        })?;
        if !self.fix {
            audit.ensure_current()?;
        }
        if !broken.is_empty() {
            let tests = gaswise_render::printable(&broken.join("\n  "));
            eprintln!(
                "error: nothing was written, since these tests pass now and fail with the fix:\n  {tests}"
            );
            return Ok(Exit::CheckFailed);
        }
        if !report.complete {
            eprintln!("error: the audit is partial; the report says what is missing");
            return Ok(Exit::Fault);
        }
        let Some(limit) = self.fail_above else { return Ok(Exit::Success) };
        let above = gaswise_engine::new_savings_above(report, limit, baseline.as_ref());
        if above.is_empty() {
            return Ok(Exit::Success);
        }
        let ids: Vec<&str> = above.iter().map(|finding| finding.id.as_str()).collect();
        eprintln!("these new findings save more than {limit} gas: {}", ids.join(", "));
        Ok(Exit::CheckFailed)
    }
}
