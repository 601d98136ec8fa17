//! Asks the prover about each edit that testing has not faulted.

use std::panic::{AssertUnwindSafe, catch_unwind};

use alloy_primitives::keccak256;
use gaswise_compiler::Project;
use gaswise_prover::{Task, Verdict, Z3};
use gaswise_rules::HazardKind;
use gaswise_schemas::report::{Proof, ProofResult};
use gaswise_verifier::{Build, Remap};

use crate::{
    analysis::SubjectId,
    candidate::{self, Candidate},
    error::Failure,
    evidence::{Evidence, Proved},
    examine::Examined,
    fingerprint,
    joint::{CandidateId, Candidates},
    run::Run,
    snapshot::Snapshot,
};

/// Each contract takes a build of its own, so an edit is proved in no more than these.
const MAX_SUBJECTS: usize = 4;

/// Adds a proof to each candidate that is `wanted` and has none.
pub fn all(snapshot: &Snapshot, candidates: &mut Candidates, wanted: impl Fn(&Examined) -> bool) {
    let Some(z3) = snapshot.run.options.prover.as_deref() else { return };
    let is_open = |one: &Examined| {
        let is_unfaulted = one.decision().reason.is_none_or(|reason| reason.leaves_a_proof_open());
        is_unfaulted && one.proof().is_none() && wanted(one)
    };
    let open = Vec::from_iter(candidates.iter_mut().filter(|one| is_open(one)));
    snapshot.run.each("proving", open, |one| {
        let verdict = edits(snapshot, z3, &[&one.candidate]);
        let is_binding = !rests_on_an_invariant(one);
        one.evidence.push(Evidence::Proved(Proved { verdict, is_binding }));
    });
}

/// Leaves the later edits for another round, until those that were shown alone are shown together too.
pub fn together(snapshot: &Snapshot, candidates: &Candidates, chosen: &mut Vec<CandidateId>) {
    let options = snapshot.run.options;
    let Some(z3) = options.prover.as_deref() else { return };
    let is_shown = |one: &&Examined| one.proof().is_some_and(|p| p.result != ProofResult::Unknown);
    loop {
        let shown = chosen.iter().map(|&id| &candidates[id]).filter(is_shown);
        let shown = Vec::from_iter(shown.map(|one| &one.candidate));
        let holds = || match edits(snapshot, z3, &shown).proof.result {
            ProofResult::Proved => true,
            ProofResult::Bounded => !options.require_proof,
            ProofResult::Unknown => false,
        };
        if shown.len() < 2 || holds() {
            return;
        }
        chosen.truncate(chosen.len() / 2);
    }
}

/// A rule's analysis may know that the contract never gets into a state that the prover allows.
fn rests_on_an_invariant(one: &Examined) -> bool {
    let needs_own_storage = |fact: &Evidence| matches!(fact, Evidence::Hazard(one) if one.kind == HazardKind::OwnStorage);
    let has_limit = candidate::remaps(&[&one.candidate]).iter().any(|remap| remap.limit.is_some());
    one.candidate.model.is_none() && (has_limit || one.evidence.iter().any(needs_own_storage))
}

/// The weakest of the verdicts on the contracts whose own code holds an edit.
fn edits(snapshot: &Snapshot, z3: &Z3, with: &[&Candidate]) -> Verdict {
    let Some(rewritten) = candidate::apply(&snapshot.project, with) else {
        return Verdict::unknown("the edits overlap".into());
    };
    let (subjects, remaps) = (holders(snapshot, with), candidate::remaps(with));
    let mut verdicts = Vec::new();
    for &subject in subjects.iter().take(MAX_SUBJECTS) {
        let mut verdict = stored(snapshot, z3, subject, &rewritten, &remaps)
            .unwrap_or_else(|failure| Verdict::unknown(failure.to_string()));
        let name = &snapshot.subject(subject).name.name;
        verdict.proof.detail = format!("{name}: {}", verdict.proof.detail);
        verdicts.push(verdict);
    }
    let names = Vec::from_iter(subjects.iter().map(|&one| &*snapshot.subject(one).name.name));
    let weight = |one: &Verdict| (one.difference.is_some(), one.doubt.is_some(), one.proof.result);
    let Some(mut weakest) = verdicts.iter().rev().max_by_key(|one| weight(one)).cloned() else {
        return Verdict::unknown("no deployable contract holds this code".into());
    };
    let Proof { result, detail } = &mut weakest.proof;
    if *result != ProofResult::Unknown {
        *detail = Vec::from_iter(verdicts.iter().map(|one| &*one.proof.detail)).join(". ");
        if let Some(rest) = names.get(MAX_SUBJECTS..).filter(|rest| !rest.is_empty()) {
            *result = ProofResult::Bounded;
            *detail += &format!(". It was not tried in {}", rest.join(", "));
        }
    }
    weakest
}

/// A contract that only creates an edited one is left out: none of its own source changes.
fn holders(snapshot: &Snapshot, with: &[&Candidate]) -> Vec<SubjectId> {
    let mut subjects = Vec::new();
    for candidate in with {
        for id in snapshot.affected(candidate) {
            let subject = snapshot.subject(id);
            let touched = snapshot.analysis.units[subject.unit].touched(candidate);
            let holds = candidate.changes_settings() || !touched.is_disjoint(&subject.reach.own);
            if holds && !subjects.contains(&id) {
                subjects.push(id);
            }
        }
    }
    if subjects.iter().any(|&id| !snapshot.subject(id).is_mock) {
        subjects.retain(|&id| !snapshot.subject(id).is_mock);
    }
    subjects
}

fn stored(
    snapshot: &Snapshot,
    z3: &Z3,
    subject: SubjectId,
    rewritten: &Project,
    remaps: &[Remap],
) -> Result<Verdict, Failure> {
    let (sides, unit) = ([&snapshot.project, rewritten], snapshot.unit(subject));
    let inputs = sides.map(|side| fingerprint::of_input(&snapshot.input(subject, side)));
    let tools = (&unit.version, snapshot.run.fork(unit), z3.find().ok().map(|found| found.1));
    let key = format!("prove {:?}", (&snapshot.subject(subject).name, inputs, remaps, tools));
    snapshot.run.store.get(keccak256(key), || {
        let [original, rewrite] = sides.map(|side| snapshot.build(subject, side));
        builds(snapshot, z3, subject, [&original?, &rewrite?], remaps)
    })
}

/// Audited code is untrusted, so a fault of the prover costs only one proof.
pub fn builds(
    snapshot: &Snapshot,
    z3: &Z3,
    subject: SubjectId,
    [original, rewrite]: [&Build; 2],
    remaps: &[Remap],
) -> Result<Verdict, Failure> {
    snapshot.run.in_time()?;
    let (contract, fork) =
        (&snapshot.subject(subject).name, snapshot.run.fork(snapshot.unit(subject)));
    let task = Task { original, rewrite, contract, remaps, fork };
    let verdict = catch_unwind(AssertUnwindSafe(|| gaswise_prover::prove(&task, z3)));
    let verdict =
        verdict.map_err(|_| Failure::Fault("the prover failed; please report this".into()))?;
    if verdict.solver_failed {
        snapshot.run.store.stop_writing();
    }
    Ok(verdict)
}

pub fn note(run: &Run) -> Option<String> {
    let cause = run.options.prover.as_ref()?.why_missing()?;
    Some(format!("There is no z3 ({cause}), so only what needs no solver was proved; see --z3."))
}
