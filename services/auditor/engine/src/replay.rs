//! Finds a project's contracts in the workload, and replays it on their rewrites.

use alloy_primitives::keccak256;
use gaswise_compiler::{Project, Role, Solc};
use gaswise_schemas::{
    profile::LineProfile,
    report::WorkloadGas,
    usage::{PerDay, Survey},
};
use gaswise_verifier::{Effort, Remap};
use gaswise_workload::{Profile, Replay, Rewrite};

use crate::{
    analysis::SubjectId,
    candidate::{self, Candidate},
    error::Error,
    evidence::{Evidence, Replayed},
    options::Options,
    run::Run,
    snapshot::Snapshot,
};

/// Says where the gas of [`Options::workload`] goes.
pub fn profile(project: Project, solc: &Solc, options: &Options) -> Result<Profile, Error> {
    Run::start(solc, options, |run| {
        let snapshot = open(run, project, Effort::Quick)?;
        let replay =
            run.replay.get().ok_or_else(|| Error::Input("a profile needs a workload".into()))?;
        if replay.counts.replayed == 0 {
            return Err(Error::Input(
                "the workload deploys the contracts, but never calls them".into(),
            ));
        }
        Ok(Profile { notes: left_out(run), ..with_paths(&snapshot, replay) })
    })
}

/// The part of the profile that a report holds. Nothing, without a workload.
pub fn line_profile(snapshot: &Snapshot) -> Option<LineProfile> {
    let Profile { replayed, gas, own_gas, mut lines, .. } =
        with_paths(snapshot, snapshot.run.replay.get()?);
    lines.truncate(LineProfile::MAX_LINES);
    Some(LineProfile { transactions: replayed, gas, own_gas, lines })
}

fn with_paths(snapshot: &Snapshot, replay: &Replay) -> Profile {
    let files = &snapshot.project.files;
    replay.profile(|name| files.get(name).map_or(name, |file| &file.path).into())
}

/// The workload's figures, if a patch saves this much on it.
pub fn summary(run: &Run, saving: i64) -> Option<WorkloadGas> {
    let (counts, workload) = (&run.replay.get()?.counts, run.options.workload.as_ref()?);
    let per_day = |survey: Survey| {
        let saved_gas = saving.try_into().unwrap_or(0);
        let (gas, wei) = survey.usage.saving(counts.transactions, counts.gas, saved_gas);
        PerDay { gas, wei, survey }
    };
    let tests = workload.tests.as_ref();
    Some(WorkloadGas {
        transactions: counts.transactions as usize,
        replayed: counts.replayed as usize,
        before: counts.gas,
        after: counts.gas.saturating_add_signed(-saving),
        tests: tests.map(|tests| tests.passed.len()),
        tests_replayed: tests.map(|tests| tests.passed.len() - tests.strayed.len()),
        metered: counts.metered.as_ref().map_or(0, |(count, _)| *count as usize),
        per_day: workload.survey.map(per_day),
    })
}

/// What of the workload counts in no figure, or is compared only in part.
pub fn notes(run: &Run) -> Vec<String> {
    let mut notes = left_out(run);
    notes.extend(run.replay.get().and_then(|replay| replay.counts.caveat()));
    notes
}

/// What of the workload counts in no figure.
fn left_out(run: &Run) -> Vec<String> {
    let mut notes = Vec::from_iter(run.replay.get().into_iter().flat_map(|one| one.counts.notes()));
    let Some(tests) = run.options.workload.as_ref().and_then(|one| one.tests.as_ref()) else {
        return notes;
    };
    if let Some((name, why)) = tests.strayed.first() {
        let (strayed, passed) = (tests.strayed.len(), tests.passed.len());
        notes.push(format!("{strayed} of {passed} passing tests were not replayed to their end. The first is {name}: {why}."));
    }
    notes.extend(
        (tests.failed > 0).then(|| format!("Tests that fail are left out: {}.", tests.failed)),
    );
    notes
}

/// The project as the user gave it, with its contracts found in the workload. A mock counts only if
/// it holds code that is audited.
pub fn open<'a>(run: &'a Run<'a>, project: Project, effort: Effort) -> Result<Snapshot<'a>, Error> {
    let snapshot = Snapshot::first(run, project, effort)?;
    let Some(workload) = &run.options.workload else { return Ok(snapshot) };
    let holds_audited_code = |&id: &SubjectId| {
        let (subject, files) = (snapshot.subject(id), &snapshot.project.files);
        let mut members =
            subject.reach.own.iter().map(|&one| snapshot.analysis.tree(subject).node(one));
        let is_audited =
            |file: &String| files[file].role == Role::Audited && snapshot.is_chosen(file);
        members.any(|member| is_audited(&member.file().path))
    };
    let listed = snapshot.listed();
    let others = snapshot.analysis.subjects.indices().filter(|id| !listed.contains(id));
    let subjects = listed.iter().copied().chain(others.filter(holds_audited_code)).collect();
    let built = run.each("building", subjects, |id| snapshot.build(id, &snapshot.project));
    let builds = Vec::from_iter(built.iter().flatten());
    match built.iter().find_map(|build| build.as_ref().err()) {
        _ if run.was_cut_short() => Err(gaswise_compiler::Error::OutOfTime.into()),
        Some(failure) if builds.is_empty() => Err(Error::Input(failure.to_string())),
        _ => {
            let replay = Replay::new_while(workload, &builds, || run.in_time().is_ok())?;
            run.replay.get_or_init(|| replay);
            Ok(snapshot)
        }
    }
}

/// The contracts derived from a subject that the workload runs, if it never runs the subject itself.
pub fn called_in_its_place(snapshot: &Snapshot, id: SubjectId) -> Vec<SubjectId> {
    let (base, subjects) = (snapshot.subject(id), &snapshot.analysis.subjects);
    let stands_for_it = |&other: &SubjectId| {
        let derived = &subjects[other];
        let mut bases = snapshot.analysis.tree(derived).bases(derived.contract);
        snapshot.is_called(other)
            && derived.unit == base.unit
            && bases.any(|one| one == base.contract)
    };
    subjects.indices().filter(|_| !snapshot.is_called(id)).filter(stands_for_it).collect()
}

/// Runs the workload with these candidates in the subjects. Nothing, without a workload.
pub fn with_candidates(
    snapshot: &Snapshot,
    subjects: &[SubjectId],
    with: &[&Candidate],
) -> Option<Evidence> {
    snapshot.run.replay.get()?;
    let rewritten = candidate::apply(&snapshot.project, with)?;
    compare(snapshot, subjects, &rewritten, &candidate::remaps(with))
}

/// Runs the workload with these subjects as `rewritten` has them, until the budget runs out.
/// Nothing, without a workload.
pub fn compare(
    snapshot: &Snapshot,
    subjects: &[SubjectId],
    rewritten: &Project,
    remaps: &[Remap],
) -> Option<Evidence> {
    compare_while(snapshot, subjects, rewritten, remaps, &|| snapshot.run.in_time().is_ok())
}

/// The same whatever the budget, for the one replay without which a patch could not be given.
pub fn compare_to_the_end(
    snapshot: &Snapshot,
    subjects: &[SubjectId],
    rewritten: &Project,
    remaps: &[Remap],
) -> Option<Evidence> {
    compare_while(snapshot, subjects, rewritten, remaps, &|| true)
}

fn compare_while(
    snapshot: &Snapshot,
    subjects: &[SubjectId],
    rewritten: &Project,
    remaps: &[Remap],
    in_time: &dyn Fn() -> bool,
) -> Option<Evidence> {
    let replay = snapshot.run.replay.get()?;
    let called = Vec::from_iter(subjects.iter().copied().filter(|&id| snapshot.is_called(id)));
    let compare = |project: &Project, remaps: &[Remap]| {
        let remaps = snapshot.with_earlier(remaps);
        let input = |&subject: &SubjectId| keccak256(snapshot.input(subject, project).to_json());
        let key = keccak256(format!("{:?} {remaps:?}", Vec::from_iter(called.iter().map(input))));
        snapshot.run.replayed(key, || {
            let builds = called.iter().map(|&subject| snapshot.build(subject, project));
            let builds = builds.collect::<Result<Vec<_>, _>>()?;
            let rewrite = Rewrite::new(&Vec::from_iter(&builds), &remaps);
            Ok(replay.compare_while(&rewrite, in_time)?)
        })
    };
    let replayed = compare(rewritten, remaps).and_then(|after| {
        // The workload was recorded on the first state, so a later one is a rewrite too.
        let earlier = snapshot.earlier_remaps.as_ref().map(|_| compare(&snapshot.project, &[]));
        let mut calls = after.calls.clone();
        for (function, sums) in earlier.transpose()?.iter().flat_map(|earlier| &earlier.calls) {
            calls.entry(function.clone()).and_modify(|later| {
                later.before = sums.after;
                later.largest_saving = later.largest_saving.saturating_sub(sums.largest_saving);
            });
        }
        let difference = after.difference.clone().or_else(|| after.storage_difference.clone());
        Ok(Evidence::Replayed(Replayed { difference, calls }))
    });
    let failed = |failure| Evidence::Failed { contract: "the workload".into(), failure };
    Some(replayed.unwrap_or_else(failed))
}
