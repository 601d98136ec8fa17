//! The report of an audit.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{job::ENGINE_VERSION, profile::LineProfile, usage::DailySaving};

/// What `audit --format json` prints, and what the gateway serves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    /// The version of the engine that wrote it, which rises when the rules change. 0 if unknown.
    #[serde(default)]
    pub engine: u32,
    /// False when a budget ran out, or a contract failed or could not be deployed.
    pub complete: bool,
    pub contracts: Vec<AuditedContract>,
    pub findings: Vec<Finding>,
    pub summary: Summary,
    /// The number of calls that each saving counts, beside one deployment.
    #[serde(default)]
    pub calls: u64,
    /// What a reader must know: settings that were assumed, and work that was left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// What `--fix` wrote, or what the patch holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fix: Option<Fix>,
    /// What `--fix` would write with the same `--allow`, as a unified diff. Absent with `--no-verify`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patch: Option<String>,
    /// In the pipeline's reports: one for each set of the consents that the verified edits need.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<Patch>,
    /// Present when language models were asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub models: Option<ModelRun>,
    /// Present when the pipeline has audited a contract on a sample of its transactions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saving: Option<DailySaving>,
    /// Present with `saving`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<LineProfile>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AuditedContract {
    pub name: String,
    #[serde(default)]
    pub file: String,
    pub compiler: String,
    /// The fork whose gas prices the figures use.
    pub fork: String,
    pub outcome: Outcome,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// How many state-changing functions it has. Absent when it was not deployed and run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub functions: Option<usize>,
    /// Those of them that never ran to success.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_exercised: Vec<String>,
    /// All verified edits, measured together on this contract.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gas: Option<Gas>,
    /// How the compiled source compares with the code on chain, where that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code_match: Option<CodeMatch>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CodeMatch {
    /// Every byte is the same.
    Exact,
    /// The same but for metadata, immutables and the addresses of libraries.
    Partial,
    Different,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    #[default]
    Audited,
    Skipped,
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// Stable when lines move.
    pub id: String,
    /// The knowledge-base entry, such as `1.2`.
    pub pattern: String,
    pub rule: String,
    pub origin: Origin,
    pub contract: String,
    /// A function or modifier; null for variables, structs and settings.
    pub function: Option<String>,
    pub file: String,
    pub line: u32,
    /// The code that it concerns, as far as that stands on `line`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub excerpt: Option<Excerpt>,
    pub message: String,
    /// It lies in a bundled library, or edits one.
    pub vendored: bool,
    pub status: Status,
    /// Why the finding is not verified.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The kind of `reason`, for programs, such as `not-reached`. New kinds may be added.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason_code: Option<String>,
    /// What `--allow` must name before `--fix` applies it.
    pub needs: Vec<Consent>,
    pub gas: Option<Gas>,
    pub diff: Option<String>,
    /// Present when the origin is `model`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<ModelBasis>,
    /// The calls that show a rejected rewrite behaving differently.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counterexample: Option<String>,
    /// Whether the rewrite compiled. Absent when it was not tried.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compiled: Option<bool>,
    /// Where deployment and calls pull opposite ways, the number of calls at which they cancel.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub break_even_calls: Option<u64>,
    /// Absent when no proof was tried: there is no rewrite, it was rejected, or `--no-proof` was given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proof: Option<Proof>,
}

/// How far the bytecode of a rewrite was shown to behave as the original's does. Gas is left out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Proof {
    pub result: ProofResult,
    /// What was proved, within which bounds and on which assumptions; or what stopped the proof.
    pub detail: String,
}

/// From the strongest to the weakest.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum ProofResult {
    /// On every path of every entry point.
    Proved,
    /// On every path up to a bound, such as a number of trips of a loop.
    Bounded,
    /// Nothing was shown.
    Unknown,
}

/// One line of source, and the part of it that is meant.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Excerpt {
    pub text: String,
    /// In characters, from 1.
    pub column: u32,
    /// The first column past the part.
    pub end_column: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    #[default]
    Rule,
    Model,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// Every changed line ran, nothing differed, and gas fell.
    Verified,
    /// It has no rewrite, or the evidence does not show that the rewrite is safe and pays.
    #[default]
    Unverified,
    /// The rewrite did not compile, differed, saved nothing or crossed the code size limit.
    Rejected,
}

/// A side effect of an edit that its owner must accept.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Consent {
    /// A storage slot moves, or the edit holds only if nothing delegates to the contract.
    Layout,
    /// Compiler settings change. Via IR, where two operands both fail, the error may be the other one's.
    Settings,
    /// Some calls cost more on average.
    Tradeoff,
    /// A language model wrote it.
    Model,
    /// It edits a library that is bundled in a deployed contract's source.
    Vendored,
}

/// Whole-transaction gas, before and after a rewrite.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Gas {
    /// The contract that was deployed and called.
    pub measured_on: String,
    #[serde(default)]
    pub basis: Basis,
    /// Over the workload's transactions. In an estimate, over one deployment plus `--calls` calls,
    /// spread over the functions that ran.
    pub saving: i64,
    pub deploy: Change,
    pub code_size: Change,
    pub calls: Vec<CallGas>,
}

/// Where the calls behind a figure come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Basis {
    /// Calls that gaswise made up.
    #[default]
    Estimate,
    /// Recorded transactions.
    Workload,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    pub before: u64,
    pub after: u64,
}

/// The mean over the same successful calls on both sides.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CallGas {
    pub function: String,
    pub before: u64,
    pub after: u64,
    /// It succeeds only once, as an initializer does, and so counts as one of the calls.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub once: bool,
    /// It is `view` or `pure`, and so costs nothing when it is called from outside the chain.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub view: bool,
    /// How often the workload calls it. Absent in an estimate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    /// The median of what the made-up calls save. Unlike the mean, one unusual call cannot move it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub median_saving: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    /// State-changing functions.
    pub functions: usize,
    /// Those of them that ran to success.
    pub functions_exercised: usize,
    /// All verified edits, measured together on the contract where they save most.
    pub gas: Option<Gas>,
    /// The same without the edits that need `layout`. Present only beside such edits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gas_keeping_layout: Option<Gas>,
    /// Findings that save less than `--min-saving`. They are neither listed nor applied.
    #[serde(default)]
    pub below_min_saving: usize,
    /// Present when there is a workload.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload: Option<WorkloadGas>,
}

/// The gas of a workload's whole transactions, without and with `patch`. Creations do not count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct WorkloadGas {
    pub transactions: usize,
    /// Those of them that replayed as they were recorded. Only these are summed.
    pub replayed: usize,
    pub before: u64,
    pub after: u64,
    /// The Foundry tests that passed, if the workload has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tests: Option<usize>,
    /// Those of them that replayed to their end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tests_replayed: Option<usize>,
    /// Of `replayed`, those in which another contract makes something of the gas that is used. Where
    /// a rewrite changes that gas, only their status is compared, and they count no saving.
    #[serde(default)]
    pub metered: usize,
    /// Present if the workload is a chain's newest transactions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub per_day: Option<crate::usage::PerDay>,
}

/// The edits that were allowed, checked together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fix {
    /// Finding ids. Some are of findings that appeared only once earlier edits were in place.
    pub applied: Vec<String>,
    pub files: Vec<String>,
    /// The original against the result, for each contract that changed.
    pub gas: Vec<Gas>,
}

/// The edits that need no consent beyond `allow`, verified together.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Patch {
    pub allow: Vec<Consent>,
    /// The ids of its findings. Of edits that overlap, it holds only one.
    pub findings: Vec<String>,
    /// On the contract where it saves most, counted as in `summary.gas`.
    pub saving: Option<i64>,
    /// A unified diff, which is empty if no edit applies.
    pub diff: String,
}

/// What the model stages did. Their failures cost only their own findings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelRun {
    /// False when a model was given up on, a budget ran out, or code was too long to show.
    pub complete: bool,
    /// Requests that were sent, repeats included.
    #[serde(default)]
    pub calls: u64,
    /// Cached answers cost none.
    pub tokens: u64,
    /// After the two models' hypotheses were matched.
    pub hypotheses: usize,
    /// Answers, hypotheses and rewrites that were dropped as malformed.
    pub malformed: usize,
    /// Hypotheses that were dropped because their snippet is not in the source.
    pub not_in_source: usize,
    pub failures: Vec<String>,
    /// The entries that this audit added to the knowledge base.
    pub learned: Vec<EntryName>,
}

/// What a model's finding rests on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelBasis {
    /// Calibrated, from 0 to 1.
    pub confidence: f64,
    /// Those that proposed it.
    pub models: Vec<String>,
    /// The entries that were retrieved for it, best first.
    pub entries: Vec<EntryName>,
}

/// An entry of the knowledge base.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct EntryName {
    pub id: String,
    pub name: String,
}

impl Report {
    /// Whether an older engine wrote it, so that a new audit should replace it.
    pub fn is_outdated(&self) -> bool {
        self.engine < ENGINE_VERSION
    }

    /// Gives the saving in place of any earlier one, as a field and as the first note.
    pub fn set_saving(&mut self, saving: DailySaving) {
        let earlier = self.saving.as_ref().map(DailySaving::to_string);
        self.notes.retain(|note| Some(note) != earlier.as_ref());
        self.notes.insert(0, saving.to_string());
        self.saving = Some(saving);
    }

    /// The report as it holds for a proxy that delegates to its contract: storage may not move.
    pub fn behind_proxy(mut self) -> Self {
        let mut withdrawn = false;
        for finding in &mut self.findings {
            if finding.needs.contains(&Consent::Layout) && finding.status != Status::Rejected {
                withdrawn |= finding.status == Status::Verified;
                finding.status = Status::Rejected;
                finding.reason = Some(
                    "it needs storage of its own, and a proxy delegates to this contract".into(),
                );
                finding.reason_code = Some("layout-pinned".into());
                finding.gas = None;
                finding.break_even_calls = None;
            }
        }
        self.patches.retain(|patch| !patch.allow.contains(&Consent::Layout));
        if withdrawn {
            self.summary.gas = self.summary.gas_keeping_layout.take();
            for contract in &mut self.contracts {
                let gas = self.summary.gas.as_ref();
                contract.gas = gas.filter(|gas| gas.measured_on == contract.name).cloned();
            }
        }
        self.sort_findings();
        self
    }

    /// The patch that makes most use of these consents.
    pub fn patch_for(&self, allow: &[Consent]) -> Option<&Patch> {
        let fits = |patch: &&Patch| patch.allow.iter().all(|need| allow.contains(need));
        self.patches.iter().filter(fits).max_by_key(|patch| patch.allow.len())
    }

    /// Verified findings first, by [`Gas::rank`]. Those in bundled libraries come last.
    pub fn sort_findings(&mut self) {
        let calls = self.calls;
        self.findings.sort_by_cached_key(|finding| {
            let verified = finding.gas.as_ref().filter(|_| finding.status == Status::Verified);
            let rank = std::cmp::Reverse(verified.map(|gas| gas.rank(calls)));
            let place = (finding.file.clone(), finding.line, finding.id.clone());
            (finding.status == Status::Rejected, finding.vendored, finding.status, rank, place)
        });
    }
}

impl Gas {
    /// What the figures come to over one deployment plus `calls` calls.
    pub fn saving_over(&self, calls: u64) -> i64 {
        let saving = self.deploy_saving() + self.spread(calls, CallGas::saving);
        saving.clamp(-i128::from(i64::MAX), i64::MAX.into()) as i64
    }

    /// The saving as a share of the workload, or of one deployment plus `calls` calls.
    pub fn reduction_pct(&self, calls: u64) -> f64 {
        let before = match self.basis {
            Basis::Workload => self.sum(false, |call| call.before.into()).1,
            Basis::Estimate => {
                i128::from(self.deploy.before) + self.spread(calls, |call| call.before.into())
            }
        };
        if before == 0 { 0.0 } else { 100.0 * self.saving as f64 / before as f64 }
    }

    /// The number of calls at which the changes to deployment and to calls cancel, if they do.
    pub fn break_even_calls(&self) -> Option<u64> {
        let ((ones, once), (count, each)) =
            (self.sum(true, CallGas::saving), self.sum(false, CallGas::saving));
        let outlay = -(self.deploy_saving() + once) as f64;
        let call = each as f64 / count.max(1) as f64;
        (outlay * call > 0.0).then(|| (outlay / call).ceil() as u64 + ones as u64)
    }

    /// Whether further calls add to the saving.
    pub fn gains_with_use(&self) -> bool {
        self.sum(false, CallGas::saving).1 > 0
    }

    /// Whether it saves on deployment, and makes ordinary calls cost more on average. Those are the
    /// repeatable calls that change state, or the views if the former cost the same.
    pub fn trades_calls_for_deployment(&self) -> bool {
        let sum = |view| self.sum(false, |call| call.saving() * i128::from(call.view == view)).1;
        let ordinary = Some(sum(false)).filter(|&saving| saving != 0).unwrap_or_else(|| sum(true));
        self.deploy_saving() > 0 && ordinary < 0
    }

    /// Whether it saves less than `min_saving` in every call, and under 1% of the deployment.
    pub fn is_below(&self, min_saving: u64) -> bool {
        min_saving > 0
            && self.calls.iter().all(|call| call.saving() < min_saving.into())
            && 100 * self.deploy_saving() < self.deploy.before.into()
    }

    /// Whether some calls get cheaper, and all of those are to views.
    pub fn helps_only_views(&self) -> bool {
        let mut cheaper = self.calls.iter().filter(|call| call.saving() > 0).peekable();
        cheaper.peek().is_some() && cheaper.all(|call| call.view)
    }

    /// Higher for a change that matters more. An estimate counts each function's median call, and
    /// ranks last if it helps only views.
    fn rank(&self, calls: u64) -> (bool, i128) {
        if self.basis == Basis::Workload {
            return (true, self.saving.into());
        }
        let skew = |call: &CallGas| call.median_saving.map_or(0, |m| call.saving() - i128::from(m));
        (!self.helps_only_views(), i128::from(self.saving) - self.spread(calls, skew))
    }

    fn deploy_saving(&self) -> i128 {
        i128::from(self.deploy.before) - i128::from(self.deploy.after)
    }

    /// A figure's total over `calls` calls. The functions share them evenly, but one that succeeds
    /// only once gets no more than one.
    fn spread(&self, calls: u64, figure: impl Fn(&CallGas) -> i128) -> i128 {
        let ((ones, once), (count, each)) = (self.sum(true, &figure), self.sum(false, &figure));
        let calls = i128::from(calls);
        if calls <= ones + count {
            return ((once + each) * calls).checked_div(ones + count).unwrap_or(0);
        }
        once + (each * (calls - ones)).checked_div(count).unwrap_or(0)
    }

    /// How many functions do, or do not, succeed only once, and the sum of a figure over them. In a
    /// workload each counts as often as it is called.
    fn sum(&self, once: bool, figure: impl Fn(&CallGas) -> i128) -> (i128, i128) {
        let calls = self.calls.iter().filter(|call| call.once == once);
        let weighted = calls.map(|call| (i128::from(call.count.unwrap_or(1)), figure(call)));
        weighted.fold((0, 0), |(count, sum), (times, figure)| (count + times, sum + times * figure))
    }
}

impl CallGas {
    fn saving(&self) -> i128 {
        i128::from(self.before) - i128::from(self.after)
    }
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Verified => "verified",
            Self::Unverified => "unverified",
            Self::Rejected => "rejected",
        }
    }
}

impl ProofResult {
    pub const ALL: [Self; 3] = [Self::Proved, Self::Bounded, Self::Unknown];

    pub fn name(self) -> &'static str {
        match self {
            Self::Proved => "proved",
            Self::Bounded => "bounded",
            Self::Unknown => "unknown",
        }
    }
}

impl Consent {
    pub const ALL: [Self; 5] =
        [Self::Layout, Self::Settings, Self::Tradeoff, Self::Model, Self::Vendored];

    /// As `--allow` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Layout => "layout",
            Self::Settings => "settings",
            Self::Tradeoff => "tradeoff",
            Self::Model => "model",
            Self::Vendored => "vendored",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gas(saving: i64) -> Option<Gas> {
        Some(Gas { saving, ..Gas::default() })
    }

    #[test]
    fn behind_a_proxy_no_figure_counts_an_edit_that_moves_storage() {
        let verified = |id: &str, saving, needs| Finding {
            id: id.into(),
            status: Status::Verified,
            gas: gas(saving),
            needs,
            ..Finding::default()
        };
        let report = Report {
            findings: vec![
                verified("moves", 900, vec![Consent::Layout]),
                verified("keeps", 50, vec![]),
            ],
            summary: Summary { gas: gas(940), gas_keeping_layout: gas(50), ..Summary::default() },
            patches: vec![
                Patch { diff: "keeps".into(), ..Patch::default() },
                Patch { allow: vec![Consent::Layout], diff: "moves".into(), ..Patch::default() },
            ],
            ..Report::default()
        }
        .behind_proxy();
        let statuses: Vec<_> = report.findings.iter().map(|f| (f.id.as_str(), f.status)).collect();
        assert_eq!(statuses, [("keeps", Status::Verified), ("moves", Status::Rejected)]);
        assert_eq!(report.summary.gas, gas(50));
        assert_eq!(report.patch_for(&Consent::ALL).unwrap().diff, "keeps");
    }

    #[test]
    fn views_rank_last_and_an_outlier_sets_no_rank() {
        let finding = |id: &str, mean: u64, median, view| {
            let median_saving = Some(median);
            let call = CallGas { before: mean, view, median_saving, ..CallGas::default() };
            let gas = Gas { saving: 100 * mean as i64, calls: vec![call], ..Gas::default() };
            Finding {
                id: id.into(),
                status: Status::Verified,
                gas: Some(gas),
                ..Finding::default()
            }
        };
        let findings = vec![
            finding("view", 9_000, 9_000, true),
            finding("outlier", 5_000, 100, false),
            finding("steady", 200, 200, false),
        ];
        let mut report = Report { findings, calls: 100, ..Report::default() };
        report.sort_findings();
        let ids: Vec<&str> = report.findings.iter().map(|finding| &*finding.id).collect();
        assert_eq!(ids, ["steady", "outlier", "view"]);
    }

    #[test]
    fn a_costlier_deployment_breaks_even_after_enough_cheaper_calls() {
        let call = CallGas { before: 130, after: 100, ..CallGas::default() };
        let deploy = Change { before: 1_000, after: 1_100 };
        let gas = Gas { saving: 200, deploy, calls: vec![call], ..Gas::default() };
        assert_eq!(gas.break_even_calls(), Some(4));
        assert!((gas.reduction_pct(10) - 100.0 * 200.0 / 2_300.0).abs() < 1e-9);
    }

    #[test]
    fn a_function_that_succeeds_once_counts_once() {
        let call = |before, once| CallGas { before, after: 100, once, ..CallGas::default() };
        let deploy = Change { before: 1_000, after: 1_600 };
        let gas = Gas { deploy, calls: vec![call(600, true), call(110, false)], ..Gas::default() };
        assert_eq!([0, 2, 100].map(|calls| gas.saving_over(calls)), [-600, -90, 890]);
        assert_eq!(gas.break_even_calls(), Some(11));
        assert_eq!(gas.saving_over(11), 0);
    }
}
