//! What a caller may choose.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use gaswise_kb::Library;
use gaswise_prover::Z3;
use gaswise_rules::Finding;
use gaswise_schemas::report::Consent;
use gaswise_verifier::{Effort, Fork};
use gaswise_workload::Workload;
use globset::{Glob, GlobSet, GlobSetBuilder};

use crate::error::Error;

/// The rule that every model finding is filed under.
pub const MODEL_RULE: &str = "model";

const ASSUMED_CALLS: u64 = 100;

/// Told of each step that ends, from any thread.
pub type Observer = Arc<dyn Fn(Progress) + Send + Sync>;

#[derive(Clone)]
pub struct Options {
    /// 0 for one a core. The report is the same for any number.
    pub threads: usize,
    /// Past it, the report is partial and says so.
    pub budget: Duration,
    /// Run and measure rewrites. Without it every finding is `unverified`.
    pub verify: bool,
    /// A saving is over one deployment and this many calls. Absent: 100, as an assumption.
    pub calls: Option<u64>,
    /// Findings that save less gas in every call, and under 1% of deployment, are only counted.
    pub min_saving: u64,
    /// By contract name: ABI-encoded hex, or the values with commas between them.
    pub constructor_arguments: BTreeMap<String, String>,
    /// Absent: Osaka, or a later fork where the code needs one.
    pub fork: Option<Fork>,
    /// Real transactions. With them, every saving comes from them alone.
    pub workload: Option<Arc<Workload>>,
    pub selection: Selection,
    pub fixing: Fixing,
    pub allow: Vec<Consent>,
    /// Absent: no proofs are tried.
    pub prover: Option<Arc<Z3>>,
    /// The fix takes only edits that are `proved`.
    pub require_proof: bool,
    /// With it, the report gets its `patches`, each checked by a search of this length.
    pub patches: Option<Effort>,
    /// With a workload, the report gets its `profile`.
    pub profile: bool,
    /// Absent: the rules alone, and no source leaves the machine.
    pub models: Option<Models>,
    pub progress: Option<Observer>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            threads: 0,
            budget: Duration::from_secs(30 * 60),
            verify: true,
            calls: None,
            min_saving: Self::MIN_SAVING,
            constructor_arguments: BTreeMap::new(),
            fork: None,
            workload: None,
            selection: Selection::default(),
            fixing: Fixing::Skip,
            allow: Vec::new(),
            prover: None,
            require_proof: false,
            patches: None,
            profile: false,
            models: None,
            progress: None,
        }
    }
}

impl Options {
    pub const MIN_SAVING: u64 = 50;

    pub(crate) fn calls(&self) -> u64 {
        self.calls.unwrap_or(ASSUMED_CALLS)
    }
}

/// How far to work out the edits to apply. That takes a longer search, and more rounds of builds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fixing {
    Skip,
    /// The report gets its `patch`.
    Patch,
    /// Also its `fix`, since the caller will apply the patch.
    Apply,
}

/// With these, an audit sends its source to the models' servers.
#[derive(Clone)]
pub struct Models {
    pub settings: gaswise_reasoner::Settings,
    pub library: Library,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    pub stage: &'static str,
    pub done: usize,
    pub total: usize,
}

/// Which findings to keep. An empty list restricts nothing.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Rule names or pattern numbers.
    pub rules: Vec<String>,
    pub skipped_rules: Vec<String>,
    /// Files, folders or globs, from the project's root.
    pub paths: Vec<String>,
    pub skipped_paths: Vec<String>,
    pub ids: Vec<String>,
}

/// A [`Selection`] that has been checked.
pub(crate) struct Filter {
    selection: Selection,
    paths: GlobSet,
    skipped_paths: GlobSet,
}

impl Filter {
    pub fn new(selection: &Selection) -> Result<Self, Error> {
        for name in selection.rules.iter().chain(&selection.skipped_rules) {
            if name != MODEL_RULE
                && !gaswise_rules::rules().any(|rule| rule.name == name || rule.pattern == name)
            {
                let known: Vec<&str> = gaswise_rules::rules().map(|rule| rule.name).collect();
                return Err(Error::Input(format!(
                    "there is no rule {name:?}; give a pattern such as 1.2, or one of {}",
                    known.join(", ")
                )));
            }
        }
        Ok(Self {
            paths: globs(&selection.paths)?,
            skipped_paths: globs(&selection.skipped_paths)?,
            selection: selection.clone(),
        })
    }

    pub fn keeps(&self, finding: &Finding, id: &String, path: &str) -> bool {
        let Selection { rules, skipped_rules, ids, .. } = &self.selection;
        let names = |list: &[String]| {
            list.iter().any(|name| name == finding.rule || name == finding.pattern)
        };
        (rules.is_empty() || names(rules))
            && !names(skipped_rules)
            && (ids.is_empty() || ids.contains(id))
            && self.keeps_path(path)
    }

    pub fn may_keep_model_findings(&self) -> bool {
        let Selection { rules, skipped_rules, .. } = &self.selection;
        let names_a_rule = |name: &String| gaswise_rules::rules().any(|rule| rule.name == name);
        (rules.is_empty() || !rules.iter().all(names_a_rule))
            && !skipped_rules.iter().any(|name| name == MODEL_RULE)
    }

    pub fn skips_path(&self, path: &str) -> bool {
        self.skipped_paths.is_match(path)
    }

    pub fn keeps_path(&self, path: &str) -> bool {
        (self.paths.is_empty() || self.paths.is_match(path)) && !self.skipped_paths.is_match(path)
    }
}

fn globs(patterns: &[String]) -> Result<GlobSet, Error> {
    let invalid = |error: globset::Error| Error::Input(error.to_string());
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let pattern = pattern.trim_start_matches("./").trim_end_matches('/');
        for glob in [pattern.to_owned(), format!("{pattern}/**")] {
            set.add(Glob::new(&glob).map_err(invalid)?);
        }
    }
    set.build().map_err(invalid)
}
