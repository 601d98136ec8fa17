//! `gaswise doctor`: tries everything that `run` would use with the same options.

mod machine;
mod models;
mod node;
mod services;

use std::{fmt::Display, path::PathBuf};

use serde::Serialize;

use crate::{
    Exit,
    auditing::{TextOrJson, json, print},
    options::ConfigFile,
    pipeline::{PipelineOptions, STACK_BYTES},
};

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, value_enum, default_value = "text")]
    format: TextOrJson,
    #[command(flatten)]
    pipeline: PipelineOptions,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Ok,
    /// It is not set up, and need not be.
    Skipped,
    /// gaswise works, but less well.
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Check {
    name: String,
    outcome: Outcome,
    detail: String,
    /// What to do about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    mend: Option<String>,
}

impl Check {
    fn ok(name: &str, detail: impl Display) -> Self {
        let detail = gaswise_llm::one_line(&detail.to_string(), 600);
        Self { name: name.into(), outcome: Outcome::Ok, detail, mend: None }
    }

    fn new(outcome: Outcome, name: &str, detail: impl Display, mend: &str) -> Self {
        Self { outcome, mend: Some(mend.into()), ..Self::ok(name, detail) }
    }

    /// What was found, or else the cause as a `severity`, with its cure.
    fn of(
        name: &str,
        tried: Result<impl Display, impl Display>,
        severity: Outcome,
        mend: &str,
    ) -> Self {
        match tried {
            Ok(found) => Self::ok(name, found),
            Err(cause) => Self::new(severity, name, cause, mend),
        }
    }

    fn line(&self) -> String {
        let word = match self.outcome {
            Outcome::Ok => "ok",
            Outcome::Skipped => "skipped",
            Outcome::Warning => "warning",
            Outcome::Failed => "FAILED",
        };
        let mend = self.mend.as_ref().map(|mend| format!("{:28}→ {mend}\n", ""));
        format!("{word:8} {:18} {}\n{}", self.name, self.detail, mend.unwrap_or_default())
    }
}

impl Args {
    pub fn run(self, config: Option<&str>) -> anyhow::Result<Exit> {
        let config = ConfigFile::locate(config);
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        let examining = thread.spawn(move || self.examine(config))?;
        examining.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    fn examine(&self, config: Option<PathBuf>) -> anyhow::Result<Exit> {
        let (options, mut all) = (&self.pipeline, Vec::new());
        // Each part is printed as it ends, since the next may wait on a time-out.
        let mut add = |checks: Vec<Check>| {
            let lines: String = checks.iter().map(Check::line).collect();
            all.extend(checks);
            if matches!(self.format, TextOrJson::Text) { print(&lines) } else { Ok(()) }
        };
        add(machine::check(options, config))?;
        let (chain_id, nodes) = node::check(options);
        add(nodes)?;
        add(vec![services::broker(options)])?;
        add(services::compiler(options))?;
        add(Vec::from_iter(services::solver(options)))?;
        add(services::explorers(options, chain_id))?;
        add(models::check(options))?;

        let failed = all.iter().filter(|check| check.outcome == Outcome::Failed).count();
        print(&match (self.format, failed) {
            (TextOrJson::Json, _) => json(&serde_json::json!({"ok": failed == 0, "checks": all}))?,
            (_, 0) => "\nNothing failed.\n".into(),
            _ => format!("\n{failed} of {} checks failed.\n", all.len()),
        })?;
        Ok(if failed == 0 { Exit::Success } else { Exit::CheckFailed })
    }
}
