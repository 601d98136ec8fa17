//! Works out what `--fix` writes: rounds of verified edits, until a round finds none.
//!
//! Edits that overlap wait for a later round, and one edit may open the way for another. The last
//! round is what a second run would do, which is why a second run changes nothing.

use std::collections::BTreeSet;

use gaswise_compiler::Project;
use gaswise_schemas::report::{Consent, Gas, ProofResult};
use gaswise_verifier::{Effort, Remap};

use crate::{
    analysis::SubjectId,
    candidate::{self, Candidate},
    error::{Error, Failure},
    evidence::{Evidence, Replayed},
    examine::Examined,
    joint::{self, Candidates, Joint},
    propose, prove, replay,
    schedule::Schedule,
    snapshot::Snapshot,
};

const MAX_ROUNDS: usize = 12;

/// The project after some rounds.
#[derive(Clone)]
struct State {
    project: Project,
    applied: Vec<String>,
    needs: BTreeSet<Consent>,
    remaps: Vec<Remap>,
    /// Of the original project.
    subjects: BTreeSet<SubjectId>,
}

pub struct Plan {
    pub project: Project,
    /// The ids of the candidates in it.
    pub applied: Vec<String>,
    pub needs: BTreeSet<Consent>,
    /// Against the original, for each contract that changed.
    pub gas: Vec<Gas>,
    /// On the whole workload.
    pub saving: i64,
    /// Why it holds less than it might.
    pub shortfall: Option<Shortfall>,
}

#[derive(Debug, thiserror::Error)]
pub enum Shortfall {
    #[error("More edits may remain; run --fix again.")]
    Rounds,
    #[error("The patch holds the edits that were fully checked in time.")]
    Time,
    #[error("Some edits were left out of the fix: {0}.")]
    Failed(Failure),
    #[error("Some edits were left out of the fix: they did not pass the last check together.")]
    LastCheck,
}

pub fn plan(first: &Snapshot, candidates: &mut Candidates) -> Plan {
    let (applied, needs, remaps, subjects) = Default::default();
    let mut states =
        vec![State { project: first.project.clone(), applied, needs, remaps, subjects }];
    let mut next = advance(first, first, &states[0], candidates);
    let mut failed: BTreeSet<String> = not_verified(candidates).collect();
    let mut shortfall = loop {
        let state = match next {
            Ok(Some(_)) if states.len() > MAX_ROUNDS => break Some(Shortfall::Rounds),
            Ok(Some(state)) => state,
            Ok(None) | Err(Failure::OutOfTime) => break None,
            Err(failure) => break Some(Shortfall::Failed(failure)),
        };
        next = match Snapshot::new(first.run, state.project.clone(), Effort::Quick) {
            Ok(mut snapshot) => {
                snapshot.earlier_remaps = Some(state.remaps.clone());
                next_round(first, &snapshot, &state, &mut failed)
            }
            Err(Error::Compiler(gaswise_compiler::Error::OutOfTime)) => Err(Failure::OutOfTime),
            Err(error) => break Some(Shortfall::Failed(Failure::Fault(error.to_string()))),
        };
        states.push(state);
    };
    // Each round was checked against the one before it. The result must also hold against the start.
    for state in states.into_iter().rev() {
        match measure(first, &state) {
            Ok((gas, saving)) => {
                let State { project, applied, needs, .. } = state;
                let is_cut = first.run.was_cut_short() && !applied.is_empty();
                let shortfall = shortfall.or(is_cut.then_some(Shortfall::Time));
                return Plan { project, applied, needs, gas, saving, shortfall };
            }
            Err(Shortfall::Time) => {}
            Err(other) => _ = shortfall.get_or_insert(other),
        }
    }
    unreachable!("the first state has no edits to fail")
}

/// Checks these edits together as the first round would. That goes to the store, so they can be
/// written even if the time runs out later.
pub fn secure(first: &Snapshot, mut candidates: Candidates, effort: Effort) {
    // A tool that broke will do so again in the round itself, which reports it.
    let _ = check(first, &mut candidates, effort);
}

fn check(
    snapshot: &Snapshot,
    candidates: &mut Candidates,
    effort: Effort,
) -> Result<Joint, Failure> {
    let is_allowed = |one: &Examined| may_apply(snapshot, &one.candidate, &one.decision().needs);
    prove::all(snapshot, candidates, |one| one.is_verified() && is_allowed(one));
    let wanted = |one: &Examined| {
        let is_proved = one.proof().is_some_and(|proof| proof.result == ProofResult::Proved);
        is_allowed(one) && (is_proved || !snapshot.run.options.require_proof)
    };
    // First the report's own check, so that nothing is applied which a report would not verify.
    joint::combine(snapshot, candidates, wanted, Effort::Quick)?;
    joint::combine(snapshot, candidates, wanted, effort)
}

fn may_apply<'a>(
    snapshot: &Snapshot,
    candidate: &Candidate,
    needs: impl IntoIterator<Item = &'a Consent>,
) -> bool {
    let allowed = needs.into_iter().all(|need| snapshot.run.options.allow.contains(need));
    allowed && candidate.diff.is_some()
}

fn not_verified(candidates: &Candidates) -> impl Iterator<Item = String> {
    candidates.iter().filter(|one| !one.is_verified()).map(|one| one.candidate.id.clone())
}

fn next_round(
    first: &Snapshot,
    snapshot: &Snapshot,
    state: &State,
    failed: &mut BTreeSet<String>,
) -> Result<Option<State>, Failure> {
    let proposed = propose::from_rules(snapshot);
    let failed_before = failed.clone();
    // What failed before is likely to fail again, so it waits until nothing else is left.
    for is_doubtful in [false, true] {
        let wanted = |one: &Candidate| {
            may_apply(snapshot, one, &one.needs) && failed_before.contains(&one.id) == is_doubtful
        };
        let mut candidates = Schedule::new(snapshot, "verifying again", &proposed, wanted).finish();
        let next = advance(first, snapshot, state, &mut candidates)?;
        failed.extend(not_verified(&candidates));
        if next.is_some() {
            return Ok(next);
        }
    }
    Ok(None)
}

/// The state after one more round, if that round has anything to apply.
fn advance(
    first: &Snapshot,
    snapshot: &Snapshot,
    state: &State,
    candidates: &mut Candidates,
) -> Result<Option<State>, Failure> {
    let mut joint = check(snapshot, candidates, Effort::Thorough)?;
    prove::together(snapshot, candidates, &mut joint.chosen);
    let chosen = Vec::from_iter(joint.chosen.iter().map(|&id| &candidates[id].candidate));
    let project = candidate::apply(&snapshot.project, &chosen).filter(|_| !chosen.is_empty());
    Ok(project.map(|project| {
        let mut next = State { project, ..state.clone() };
        next.applied.extend(chosen.iter().map(|candidate| candidate.id.clone()));
        next.needs.extend(joint.chosen.iter().flat_map(|&id| candidates[id].decision().needs));
        next.remaps.extend(candidate::remaps(&chosen));
        let changed: BTreeSet<_> = joint.gas.keys().map(|&id| &snapshot.subject(id).name).collect();
        let subjects = first.analysis.subjects.indices();
        next.subjects.extend(subjects.filter(|&id| changed.contains(&first.subject(id).name)));
        next
    }))
}

/// After one round this repeats no work, so what that round checked outlives the deadline.
fn measure(first: &Snapshot, state: &State) -> Result<(Vec<Gas>, i64), Shortfall> {
    let subjects = Vec::from_iter(state.subjects.iter().copied());
    let replay = |subjects: &[SubjectId]| {
        replay::compare_to_the_end(first, subjects, &state.project, &state.remaps)
    };
    let runs = first.run.each("measuring", subjects.clone(), |subject| {
        let mut evidence =
            first.compare_with(subject, &state.project, &state.remaps, Effort::Thorough);
        if joint::holds(&state.needs, &evidence) {
            evidence.extend(replay(&[subject]));
        }
        evidence
    });
    // One transaction may run several of the contracts, so their savings cannot be added up.
    let together = Vec::from_iter(replay(&subjects));
    let saving = together.iter().find_map(Evidence::replayed).map_or(0, Replayed::saving);
    let holds = runs.iter().chain([&together]).all(|evidence| joint::holds(&state.needs, evidence));
    let mut failures = runs.iter().flatten().filter_map(Evidence::failure);
    if holds && saving >= 0 {
        Ok((runs.iter().filter_map(|evidence| joint::gas_in(evidence)).collect(), saving))
    } else if failures.any(|failure| *failure == Failure::OutOfTime) {
        Err(Shortfall::Time)
    } else {
        Err(Shortfall::LastCheck)
    }
}
