//! Checks verified edits together, on every contract that they change.

use std::collections::{BTreeMap, BTreeSet};

use gaswise_schemas::report::{Consent, Gas};
use gaswise_verifier::Effort;

use crate::{
    analysis::{SubjectId, UnitId},
    candidate::Candidate,
    decide::{Goal, decide},
    error::Failure,
    evidence::{Evidence, figures},
    examine::Examined,
    replay,
    snapshot::Snapshot,
};

index_vec::define_index_type! {
    pub struct CandidateId = u32;
}

pub type Candidates = index_vec::IndexVec<CandidateId, Examined>;

/// Edits that hold together.
#[derive(Default)]
pub struct Joint {
    pub chosen: Vec<CandidateId>,
    /// Those that hold alone, but fail beside the chosen ones.
    pub clashing: BTreeSet<CandidateId>,
    pub gas: BTreeMap<SubjectId, Gas>,
    /// The time ran out, so it holds only the edits whose checks had ended.
    pub is_partial: bool,
}

impl Joint {
    /// The figures of the contract on which it saves most. Mocks come last.
    pub fn largest(&self, snapshot: &Snapshot) -> Option<&Gas> {
        let rank = |(id, gas): &(&SubjectId, &Gas)| (!snapshot.subject(**id).is_mock, gas.saving);
        self.gas.iter().max_by_key(rank).map(|(_, gas)| gas)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Test {
    /// The subject behaves as before.
    Runs(SubjectId),
    /// These files of a unit, which no run covers, still compile: tests, scripts and abstract contracts.
    Compiles(UnitId, Vec<String>),
}

/// Takes the verified candidates that are `wanted`, in order, leaving out each that conflicts with
/// an earlier one or fails beside it. One that fails even alone gains that as evidence. It fails
/// only when a tool breaks.
pub fn combine(
    snapshot: &Snapshot,
    all: &mut Candidates,
    wanted: impl Fn(&Examined) -> bool,
    effort: Effort,
) -> Result<Joint, Failure> {
    let batches = all.iter().filter(|one| one.is_verified() && wanted(one)).map(|one| one.batch);
    let mut batches = BTreeSet::from_iter(batches);
    let mut best = check(snapshot, all, &wanted, effort)?;
    batches.pop_last();
    // The earlier batches may have been checked together in time, and then this repeats no work.
    while let Some(last) = batches.pop_last().filter(|_| best.is_partial) {
        let earlier = check(snapshot, all, &|one| wanted(one) && one.batch <= last, effort)?;
        if earlier.chosen.len() > best.chosen.len() {
            best = Joint { is_partial: true, ..earlier };
        }
    }
    // Those later checks add evidence too.
    Ok(if best.chosen.iter().all(|&id| all[id].is_verified()) {
        best
    } else {
        Joint { is_partial: true, ..Joint::default() }
    })
}

fn check(
    snapshot: &Snapshot,
    all: &mut Candidates,
    wanted: &dyn Fn(&Examined) -> bool,
    effort: Effort,
) -> Result<Joint, Failure> {
    let (mut left_out, mut clashing, mut is_partial) = (BTreeSet::new(), BTreeSet::new(), false);
    loop {
        let mut chosen: Vec<CandidateId> = Vec::new();
        for (id, one) in all.iter_enumerated() {
            let conflicts =
                |&other: &CandidateId| all[other].candidate.conflicts_with(&one.candidate);
            if one.is_verified()
                && wanted(one)
                && !left_out.contains(&id)
                && !chosen.iter().any(conflicts)
            {
                chosen.push(id);
            }
        }
        let checker = Checker { snapshot, all, effort };
        let tests = checker.tests(&chosen);
        // Compiling is quick, and a file that is left unchecked would cost every edit that it imports.
        let mut order = Vec::from_iter(&tests);
        order.sort_by_key(|(test, _)| matches!(test, Test::Runs(_)));
        let outcomes = snapshot.run.each("checking together", order, |(test, edits)| {
            let mut failing = Vec::new();
            let failing = checker.sift(test, &mut Vec::new(), edits, &mut failing).and_then(|()| {
                let alone = |id| Ok((id, checker.passes(test, &[id])?));
                failing.into_iter().map(alone).collect::<Result<Vec<_>, Failure>>()
            });
            (test, edits, failing)
        });
        if outcomes.iter().all(|(.., failing)| failing.as_ref().is_ok_and(Vec::is_empty)) {
            return Ok(Joint { gas: checker.figures(&tests), chosen, clashing, is_partial });
        }
        for (test, edits, failing) in outcomes {
            if failing == Err(Failure::OutOfTime) {
                // No other edit may take their place: there is no time to check it.
                left_out.extend(all.indices().filter(|id| !chosen.contains(id)));
                left_out.extend(edits);
                is_partial = true;
                continue;
            }
            for (id, holds_alone) in failing? {
                if holds_alone {
                    clashing.insert(id);
                } else {
                    let evidence = Checker { snapshot, all, effort }.run(test, &[id]);
                    all[id].evidence.extend(evidence);
                }
                left_out.insert(id);
            }
        }
    }
}

/// Whether edits that are known to need `consents` do no harm, and move no storage unannounced.
pub fn holds(consents: &BTreeSet<Consent>, evidence: &[Evidence]) -> bool {
    let decision = decide(Goal::NoHarm, &Vec::from_iter(consents.iter().copied()), evidence);
    decision.reason.is_none() && decision.needs == *consents
}

/// The figures of a run in which the code changed.
pub fn gas_in(evidence: &[Evidence]) -> Option<Gas> {
    let comparison = &evidence.iter().find_map(Evidence::compared)?.comparison;
    comparison.gas.as_ref().filter(|_| !comparison.same_code).map(|gas| figures(gas, evidence))
}

struct Checker<'a> {
    snapshot: &'a Snapshot<'a>,
    all: &'a Candidates,
    effort: Effort,
}

impl Checker<'_> {
    fn pick(&self, edits: &[CandidateId]) -> Vec<&Candidate> {
        edits.iter().map(|&id| &self.all[id].candidate).collect()
    }

    /// Each test, with the edits that bear on it.
    fn tests(&self, chosen: &[CandidateId]) -> BTreeMap<Test, Vec<CandidateId>> {
        let (snapshot, project) = (self.snapshot, &self.snapshot.project);
        let mut subjects = BTreeSet::new();
        for one in chosen.iter().map(|&id| &self.all[id]) {
            let affected = snapshot.affected(&one.candidate).into_iter();
            subjects.extend(
                affected.filter(|&id| !snapshot.subject(id).is_mock || snapshot.is_called(id)),
            );
            subjects.extend(one.measured().map(|run| run.subject));
        }
        // An edit to any file of a build is a part of it: each edit is whole or absent.
        let bearing_on = |files: &BTreeSet<&str>| -> Vec<CandidateId> {
            let bears = |one: &Candidate| {
                one.changes_settings() || one.edits().iter().any(|edit| files.contains(&*edit.file))
            };
            chosen.iter().copied().filter(|&id| bears(&self.all[id].candidate)).collect()
        };
        let (mut tests, mut built) = (BTreeMap::new(), BTreeSet::new());
        for subject in subjects {
            let files = project.closure([&snapshot.subject(subject).name.file]);
            tests.insert(Test::Runs(subject), bearing_on(&files));
            built.extend(files.into_iter().map(|file| (snapshot.subject(subject).unit, file)));
        }
        for (id, analysed) in snapshot.analysis.units.iter_enumerated() {
            let edited = |file: &&String| {
                let edits = bearing_on(&project.closure([*file]));
                !self.pick(&edits).into_iter().all(Candidate::changes_settings)
            };
            let files = analysed.unit.roots.iter().chain(&analysed.unit.support);
            let rest = files.filter(|file| !built.contains(&(id, file.as_str())));
            let rest: Vec<String> = rest.filter(edited).cloned().collect();
            if !rest.is_empty() {
                let edits = bearing_on(&project.closure(&rest));
                tests.insert(Test::Compiles(id, rest), edits);
            }
        }
        tests
    }

    fn run(&self, test: &Test, edits: &[CandidateId]) -> Vec<Evidence> {
        match test {
            Test::Runs(subject) => {
                let mut evidence = self.snapshot.compare(*subject, &self.pick(edits), self.effort);
                evidence.extend(replay::with_candidates(
                    self.snapshot,
                    &[*subject],
                    &self.pick(edits),
                ));
                evidence
            }
            Test::Compiles(unit, files) => self.snapshot.compile(*unit, files, &self.pick(edits)),
        }
    }

    /// Fails when time ran out or a tool broke, which says nothing about the edits.
    fn passes(&self, test: &Test, edits: &[CandidateId]) -> Result<bool, Failure> {
        let evidence = self.run(test, edits);
        match evidence.iter().find_map(Evidence::failure) {
            Some(failure @ (Failure::OutOfTime | Failure::Fault(_))) => Err(failure.clone()),
            _ => {
                let consents = edits.iter().flat_map(|&id| self.all[id].decision().needs);
                Ok(holds(&consents.collect(), &evidence))
            }
        }
    }

    /// Moves edits to `kept` while the test passes, halving them to find those that fail it.
    fn sift(
        &self,
        test: &Test,
        kept: &mut Vec<CandidateId>,
        edits: &[CandidateId],
        failing: &mut Vec<CandidateId>,
    ) -> Result<(), Failure> {
        if self.passes(test, &[kept.as_slice(), edits].concat())? {
            kept.extend(edits);
        } else if edits.len() <= 1 {
            failing.extend(edits);
        } else {
            let (first, second) = edits.split_at(edits.len() / 2);
            self.sift(test, kept, first, failing)?;
            self.sift(test, kept, second, failing)?;
        }
        Ok(())
    }

    fn figures(&self, tests: &BTreeMap<Test, Vec<CandidateId>>) -> BTreeMap<SubjectId, Gas> {
        let figure = |(test, edits): (&Test, &Vec<CandidateId>)| {
            let Test::Runs(subject) = *test else { return None };
            Some((subject, gas_in(&self.run(test, edits))?))
        };
        tests.iter().filter_map(figure).collect()
    }
}
