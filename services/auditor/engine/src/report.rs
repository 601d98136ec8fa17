//! Builds the report, once all evidence is in.

use std::collections::BTreeSet;

use gaswise_compiler::Project;
use gaswise_schemas::{
    job::ENGINE_VERSION,
    report::{
        AuditedContract, Finding, Fix, Gas, ModelRun, Origin, Outcome, Patch, Report, Status,
    },
};
use gaswise_solidity::{ContractId, ContractKind};

use crate::{
    analysis::{Analysed, SubjectId},
    diff,
    error::Failure,
    evidence::Evidence,
    examine::Examined,
    fix::Plan,
    joint::{Candidates, Joint},
    onchain,
    options::Fixing,
    prove,
    reason::Reason,
    replay,
    run::Run,
    snapshot::{Explored, Snapshot},
};

const OUT_OF_TIME: &str = "The time budget ran out, so this report is partial. \
    Another run with the same cache goes on from here.";

/// All that an audit has found out.
pub struct Results {
    pub candidates: Candidates,
    pub together: Result<Joint, Failure>,
    /// The same without the edits that move storage.
    pub keeping_layout: Option<Result<Joint, Failure>>,
    pub plan: Option<Plan>,
    pub patches: Vec<Patch>,
    pub models: Option<ModelRun>,
}

pub fn without_findings(run: &Run, project: &Project) -> Report {
    let mut notes = project.notes.clone();
    let complete = !run.was_cut_short();
    notes.extend((!complete).then(|| OUT_OF_TIME.into()));
    Report {
        engine: ENGINE_VERSION,
        complete,
        calls: run.options.calls(),
        notes,
        ..Report::default()
    }
}

pub fn build(snapshot: &Snapshot, results: &Results) -> Report {
    let Results { candidates, together, keeping_layout, plan, patches, models } = results;
    let listed = snapshot.listed().into_iter();
    let contracts = Vec::from_iter(listed.map(|id| contract(snapshot, id, together.as_ref().ok())));
    let mut report = without_findings(snapshot.run, &snapshot.project);
    for (contract, functions) in contracts {
        report.summary.functions += functions;
        report.summary.functions_exercised +=
            contract.functions.map_or(0, |all| all - contract.not_exercised.len());
        report.complete &= contract.outcome == Outcome::Audited;
        report.contracts.push(contract);
    }
    report.contracts.extend(parts(snapshot));
    report.models.clone_from(models);
    report.patches.clone_from(patches);
    report.findings = candidates.iter().filter_map(finding).collect();
    report.summary.below_min_saving = candidates.len() - report.findings.len();
    report.sort_findings();
    report.summary.gas = largest(snapshot, together);
    report.summary.gas_keeping_layout = keeping_layout.as_ref().and_then(|j| largest(snapshot, j));

    report.summary.workload =
        replay::summary(snapshot.run, plan.as_ref().map_or(0, |plan| plan.saving));

    report.profile = snapshot.run.options.profile.then(|| replay::line_profile(snapshot)).flatten();

    report.notes.extend(replay::notes(snapshot.run));
    report.notes.extend(prove::note(snapshot.run));
    report.notes.extend(hint_at_tests(snapshot));
    report.notes.extend(snapshot.analysis.notes.iter().cloned());
    let guesses = snapshot.analysis.units.iter().flat_map(|unit| unit.program.notes());
    report.notes.extend(BTreeSet::from_iter(guesses));
    if let Some(Plan { project, applied, gas, shortfall, .. }) = plan {
        let changed = diff::changed(&snapshot.project, project);
        let files = changed.iter().map(|file| file.path.to_owned()).collect();
        let fix = Fix { applied: applied.clone(), files, gas: gas.clone() };
        report.fix = (snapshot.run.options.fixing == Fixing::Apply).then_some(fix);
        report.patch = Some(diff::patch(&snapshot.project, project));
        report.notes.extend(shortfall.iter().map(ToString::to_string));
    }
    if let Some(failure) =
        [together].into_iter().chain(keeping_layout).find_map(|j| j.as_ref().err())
    {
        report.complete = false;
        report
            .notes
            .push(format!("A total is missing, since its check could not be run: {failure}."));
    }
    if together.as_ref().is_ok_and(|joint| joint.is_partial) {
        report
            .notes
            .push("The totals leave out the edits whose last check did not end in time.".into());
    }
    report.notes.extend(together.iter().flat_map(|joint| &joint.clashing).map(|&id| {
        let id = &candidates[id].candidate.id;
        format!("Edit {id} holds alone, but fails beside the others: do not apply all by hand.")
    }));
    if report.findings.iter().any(|finding| finding.status != Status::Rejected) {
        report.notes.push("Any edit changes the bytecode, and with it CREATE2 addresses.".into());
    }
    report
}

fn hint_at_tests(snapshot: &Snapshot) -> Option<String> {
    let has_tests = |unit: &Analysed| {
        unit.unit.support.iter().any(|file| file.ends_with(".t.sol") || file.starts_with("test/"))
    };
    let applies = snapshot.run.options.workload.is_none()
        && snapshot.project.foundry_root().is_some()
        && snapshot.analysis.units.iter().any(has_tests);
    applies.then(|| {
        "This project has Foundry tests. --workload tests measures on the calls that they make."
            .into()
    })
}

/// Nothing, for one that is only counted.
fn finding(examined: &Examined) -> Option<Finding> {
    let (candidate, decision) = (examined.candidate.clone(), examined.decision());
    let (mut message, mut compiled) = (candidate.source.message, None);
    let mut break_even_calls = decision.gas.as_ref().and_then(Gas::break_even_calls);
    for fact in &examined.evidence {
        match (fact, examined.candidate.setting()) {
            (Evidence::Compared(_) | Evidence::Screened { .. }, _) => compiled = Some(true),
            (Evidence::CloneBreakEven(calls), _) => break_even_calls = Some(*calls),
            (Evidence::CostlierContract(name), _) => {
                message += &format!(" (but {name} costs more)")
            }
            (Evidence::SettingsTried(tried), Some(best)) => {
                let figures =
                    tried.iter().map(|(setting, saving)| format!("{setting} saves {saving}"));
                message += &match tried.len() {
                    0 | 1 => format!(" (with {best})"),
                    _ => format!(" ({best} is best: {})", Vec::from_iter(figures).join(", ")),
                };
                if best.via_ir {
                    message +=
                        "; via IR, where two operands both fail, the error may be the other one's";
                }
            }
            _ => {}
        }
    }
    let mut counterexample = None;
    match &decision.reason {
        Some(Reason::BelowMinSaving) => return None,
        Some(Reason::CompileError(_)) => compiled = Some(false),
        Some(Reason::Differs(calls)) => counterexample = Some(calls.to_string()),
        Some(Reason::DiffersOnWorkload(transaction)) => {
            counterexample = Some(transaction.to_string())
        }
        _ => {}
    }
    Some(Finding {
        id: candidate.id,
        pattern: candidate.source.pattern.into(),
        rule: candidate.source.rule.into(),
        origin: if candidate.model.is_some() { Origin::Model } else { Origin::Rule },
        contract: candidate.source.contract,
        function: candidate.source.function,
        file: candidate.place.path,
        line: candidate.place.line,
        excerpt: candidate.place.excerpt,
        message,
        vendored: candidate.vendored,
        status: decision.status(),
        reason: decision.reason.as_ref().map(Reason::to_string),
        reason_code: decision.reason.as_ref().map(|reason| reason.code().into()),
        needs: decision.needs.into_iter().collect(),
        gas: decision.gas,
        diff: candidate.diff,
        model: candidate.model,
        counterexample,
        compiled,
        break_even_calls,
        proof: examined.proof().cloned(),
    })
}

/// Savings on different contracts are never added up, so the summary gives the largest.
fn largest(snapshot: &Snapshot, joint: &Result<Joint, Failure>) -> Option<Gas> {
    joint.as_ref().ok()?.largest(snapshot).cloned()
}

/// With its number of state-changing functions.
fn contract(snapshot: &Snapshot, id: SubjectId, joint: Option<&Joint>) -> (AuditedContract, usize) {
    let subject = snapshot.subject(id);
    let mut entry = entry(snapshot, &snapshot.analysis.units[subject.unit], subject.contract);
    match snapshot.run.options.verify.then(|| snapshot.explored(id)) {
        Some(Ok(Explored { functions, .. })) => {
            let called = snapshot
                .run
                .replay
                .get()
                .map(|one| one.exercised(&subject.name))
                .unwrap_or_default();
            entry.functions = Some(functions.len());
            entry.not_exercised = functions
                .into_iter()
                .filter(|f| !f.exercised && !called.contains(&f.signature))
                .map(|f| f.signature)
                .collect();
        }
        Some(Err(Failure::Undeployable(_)))
            if !replay::called_in_its_place(snapshot, id).is_empty() =>
        {
            return (entry, 0);
        }
        Some(Err(failure)) => {
            let is_skipped = failure == Failure::OutOfTime;
            entry.outcome = if is_skipped { Outcome::Skipped } else { Outcome::Failed };
            entry.reason = Some(failure.with_remedy(&entry.name));
        }
        None => {}
    }
    entry.gas = joint.and_then(|joint| joint.gas.get(&id)).cloned();
    entry.code_match = onchain::code_match(snapshot, id);
    let declared = || snapshot.analysis.tree(subject).state_changing_functions(subject.contract);
    let functions = entry.functions.unwrap_or_else(declared);
    (entry, functions)
}

/// Abstract contracts and libraries, which run only as a part of another contract.
fn parts(snapshot: &Snapshot) -> Vec<AuditedContract> {
    let mut parts = Vec::new();
    let units = snapshot.analysis.units.iter_enumerated().filter(|_| snapshot.target().is_none());
    for (unit, analysed) in units {
        let tree = analysed.program.tree();
        for contract in tree.contracts() {
            let file = &tree.node(contract).file().path;
            let is_part =
                matches!(tree.kind(contract), ContractKind::Abstract | ContractKind::Library);
            if !is_part || !analysed.unit.roots.contains(file) || !snapshot.is_chosen(file) {
                continue;
            }
            let mut entry = entry(snapshot, analysed, contract);
            let mut subjects = snapshot.analysis.subjects.iter().filter(|s| s.unit == unit);
            if snapshot.run.options.verify && !subjects.any(|s| tree.is_part(contract, &s.reach)) {
                entry.outcome = Outcome::Skipped;
                entry.reason =
                    Some("no deployable contract uses it, so it was read but not run".into());
            }
            parts.push(entry);
        }
    }
    parts
}

fn entry(snapshot: &Snapshot, analysed: &Analysed, contract: ContractId) -> AuditedContract {
    let contract = analysed.program.tree().node(contract);
    AuditedContract {
        name: contract.name().into(),
        file: snapshot.project.files[&contract.file().path].path.clone(),
        compiler: analysed.unit.version.to_string(),
        fork: snapshot.run.fork(&analysed.unit).name().into(),
        ..AuditedContract::default()
    }
}
