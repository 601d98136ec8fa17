//! Works out what `--fix` writes: rounds of verified edits, until a round finds none.
//!
//! Edits that overlap wait for a later round, and one edit may open the way for another. The last
//! round is what a second run would do, which is why a second run changes nothing.

use std::collections::BTreeSet;

use gaswise_compiler::Project;
use gaswise_schemas::report::{Consent, Fix, Gas, Status};
use gaswise_verifier::{Effort, Remap, StoragePolicy};

use crate::{
    Error,
    bench::Bench,
    diff, joint,
    proposal::{self, Proposal},
    run::Setback,
    trial,
};

const MAX_ROUNDS: usize = 12;

/// The project after some rounds.
#[derive(Clone)]
struct State {
    project: Project,
    applied: Vec<String>,
    remaps: Vec<Remap>,
    /// Of the original project.
    subjects: BTreeSet<usize>,
    /// Against the original, where a round has measured that already.
    gas: Option<Vec<Gas>>,
}

pub struct Plan {
    pub project: Project,
    pub fix: Fix,
    /// Why it holds less than it might.
    pub note: Option<String>,
}

pub fn plan(first: &Bench, proposals: &mut [Proposal], allowed: &[Consent]) -> Result<Plan, Error> {
    let may_apply = |proposal: &Proposal| {
        let finding = &proposal.finding;
        finding.diff.is_some()
            && !finding.vendored
            && finding.needs.iter().all(|c| allowed.contains(c))
    };
    let start = State {
        project: first.project.clone(),
        applied: Vec::new(),
        remaps: Vec::new(),
        subjects: BTreeSet::new(),
        gas: Some(Vec::new()),
    };
    let mut states = vec![start];
    let mut next = advance(first, first, &states[0], proposals, may_apply);
    let mut failed: BTreeSet<String> = not_verified(proposals).collect();
    let mut note = loop {
        match next {
            Ok(Some(_)) if states.len() > MAX_ROUNDS => {
                break Some("More edits may remain; run --fix again.".to_owned());
            }
            Ok(Some(state)) => states.push(state),
            Ok(None) => break None,
            Err(setback) => break Some(format!("Some edits were not applied: {setback}.")),
        }
        let state = &states[states.len() - 1];
        next = match Bench::new(first.run, state.project.clone(), Effort::Quick) {
            Ok(bench) => {
                let mut open = proposal::from_rules(&bench);
                open.retain(may_apply);
                let hopeful =
                    open.iter().filter(|one| !failed.contains(&one.finding.id)).cloned().collect();
                let mut round = |open| {
                    let judge = |proposal| trial::judge(&bench, proposal, Effort::Quick);
                    let mut proposals = bench.run.each("verifying again", open, judge);
                    let next = advance(first, &bench, state, &mut proposals, may_apply);
                    failed.extend(not_verified(&proposals));
                    next
                };
                // What failed before is likely to fail again, so it waits until nothing else is left.
                round(hopeful).transpose().or_else(|| round(open).transpose()).transpose()
            }
            Err(Error::Compiler(gaswise_compiler::Error::OutOfTime)) => Err(Setback::OutOfTime),
            Err(error) => return Err(error),
        };
    };
    // Each round was checked against the one before it. The result must also hold against the start.
    while let Some(state) = states.pop() {
        if let Some(gas) = state.gas.clone().or_else(|| measure(first, &state)) {
            for Proposal { finding, .. } in proposals {
                if let Some(reason) =
                    finding.reason.as_mut().filter(|_| state.applied.contains(&finding.id))
                {
                    reason.push_str("; after other edits it was verified, and applied");
                }
            }
            let changed = diff::changed(&first.project, &state.project);
            let files = changed.iter().map(|file| file.path.to_owned()).collect();
            let fix = Fix { applied: state.applied, files, gas };
            return Ok(Plan { project: state.project, fix, note });
        }
        note.get_or_insert(
            "Some edits were not applied: they did not pass the last check together.".into(),
        );
    }
    unreachable!("the first state has no edits to fail")
}

fn not_verified(proposals: &[Proposal]) -> impl Iterator<Item = String> {
    let findings = proposals.iter().map(|proposal| &proposal.finding);
    findings.filter(|finding| finding.status != Status::Verified).map(|finding| finding.id.clone())
}

/// The state after one more round, if that round has anything to apply.
fn advance(
    first: &Bench,
    bench: &Bench,
    state: &State,
    proposals: &mut [Proposal],
    may_apply: impl Fn(&Proposal) -> bool,
) -> Result<Option<State>, Setback> {
    // First the report's own check, so that nothing is applied which a report would not verify.
    joint::combine(bench, proposals, &may_apply, Effort::Quick)?;
    let joint = joint::combine(bench, proposals, &may_apply, Effort::Thorough)?;
    let chosen: Vec<&Proposal> = joint.chosen.iter().map(|&index| &proposals[index]).collect();
    let project = proposal::apply(&bench.project, &chosen).filter(|_| !chosen.is_empty());
    Ok(project.map(|project| {
        let gas = state.applied.is_empty().then(|| joint.gas.values().cloned().collect());
        let mut next = State { project, gas, ..state.clone() };
        next.applied.extend(chosen.iter().map(|proposal| proposal.finding.id.clone()));
        next.remaps.extend(proposal::remaps(&chosen));
        let changed: BTreeSet<_> =
            joint.gas.keys().map(|&subject| &bench.contract(subject).id).collect();
        let subjects = 0..first.analysis.subjects.len();
        next.subjects
            .extend(subjects.filter(|&subject| changed.contains(&first.contract(subject).id)));
        next
    }))
}

fn measure(first: &Bench, state: &State) -> Option<Vec<Gas>> {
    let figures = first.run.each("measuring", Vec::from_iter(&state.subjects), |&subject| {
        let storage = StoragePolicy::Declared(state.remaps.clone());
        match first.compare_with(subject, &state.project, storage, Effort::Thorough) {
            Ok(comparison) if !joint::harms(first, subject, &comparison) => {
                Some(comparison.gas.clone())
            }
            Err(Setback::Undeployable(_)) => Some(None),
            _ => None,
        }
    });
    Some(figures.into_iter().collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
}
