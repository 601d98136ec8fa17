//! Searches the compiler's settings by what they save on the workload.

use std::cmp::Reverse;

use gaswise_compiler::Unit;
use gaswise_rules::{Finding, Rewrite};
use gaswise_schemas::report::Consent;
use gaswise_solidity::Version;

use crate::{
    candidate::{self, Candidate, Setting},
    evidence::Evidence,
    replay,
    snapshot::Snapshot,
};

const RULE: (&str, &str) = ("optimizer-runs", "6.2");
/// Fewer runs only make deployment cheaper, and a workload counts that apart.
const RUNS: [u64; 4] = [200, 1_000, 10_000, 1_000_000];
/// Before it, the IR pipeline was experimental.
const STABLE_IR: Version = Version::new(0, 8, 13);

/// With a workload, any setting of the optimizer is worth measuring, and not only an unusual one.
pub fn with_search(snapshot: &Snapshot, unit: &Unit, mut findings: Vec<Finding>) -> Vec<Finding> {
    if snapshot.run.replay.get().is_none() {
        return findings;
    }
    findings.retain(|finding| finding.rule != RULE.0);
    let mut subjects =
        snapshot.listed().into_iter().filter(|&id| std::ptr::eq(snapshot.unit(id), unit));
    let is_open =
        unit.settings.optimizer.enabled && (more_runs(unit).next().is_some() || may_use_ir(unit));
    if let Some(subject) = subjects.next().filter(|_| is_open).map(|id| snapshot.subject(id)) {
        let runs = unit.settings.optimizer.runs;
        let mut finding = Finding::outside(RULE.0, RULE.1, Rewrite::Optimizer { runs: vec![runs] });
        finding.span = snapshot.analysis.tree(subject).node(subject.contract).span();
        finding.line = candidate::line_at(
            &snapshot.project.files[&subject.name.file].text,
            finding.span.start,
        );
        (finding.contract, finding.file) = (subject.name.name.clone(), subject.name.file.clone());
        finding.message =
            format!("other settings than {runs} optimizer runs may suit the workload");
        finding.needs = vec![Consent::Settings];
        findings.push(finding);
    }
    findings
}

fn more_runs(unit: &Unit) -> impl Iterator<Item = u64> {
    let optimizer = &unit.settings.optimizer;
    RUNS.into_iter().filter(|&runs| !optimizer.enabled || runs > optimizer.runs)
}

fn may_use_ir(unit: &Unit) -> bool {
    !unit.settings.via_ir && unit.version >= STABLE_IR
}

/// The settings that build and behave the same on the workload, with what each saves, best first.
/// The IR pipeline is slow, so it is tried only with the best of the runs.
pub fn measure(snapshot: &Snapshot, candidate: &Candidate) -> Vec<(Setting, i64)> {
    let affected = snapshot.affected(candidate);
    let Some(unit) = affected.first().map(|&subject| snapshot.unit(subject)) else {
        return Vec::new();
    };
    let measure = |setting| {
        let rewritten = candidate::apply(
            &snapshot.project,
            &[&candidate.with_setting(&snapshot.project, setting)],
        )?;
        let takes_effect =
            !setting.via_ir || rewritten.units.iter().any(|unit| unit.settings.via_ir);
        match takes_effect.then(|| replay::compare(snapshot, &affected, &rewritten, &[]))?? {
            Evidence::Replayed(run) if run.difference.is_none() => Some((setting, run.saving())),
            _ => None,
        }
    };
    // Of equals, the earlier gives smaller code.
    let rank = |&(_, saving): &(Setting, i64)| Reverse(saving);
    let mut measured =
        Vec::from_iter(more_runs(unit).filter_map(|runs| measure(Setting { runs, via_ir: false })));
    let best = measured.iter().min_by_key(|one| rank(one)).filter(|(_, saving)| *saving > 0);
    let runs = best.map_or(unit.settings.optimizer.runs, |(setting, _)| setting.runs);
    measured.extend(may_use_ir(unit).then(|| measure(Setting { runs, via_ir: true })).flatten());
    measured.sort_by_key(rank);
    measured
}
