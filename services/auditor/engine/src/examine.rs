//! Gathers the evidence on one candidate alone, in steps that each cost more than the last.

use std::{cmp::Reverse, collections::BTreeSet};

use gaswise_rules::Rewrite;
use gaswise_schemas::report::{Consent, Gas, Proof, Status};
use gaswise_verifier::Effort;

use crate::{
    analysis::SubjectId,
    candidate::{Candidate, Setting},
    decide::{Decision, Goal, decide},
    error::Failure,
    evidence::{Compared, Evidence, Pin},
    propose,
    reason::Reason,
    replay, settings,
    snapshot::Snapshot,
};

/// A rewrite is tried on up to this many contracts, until one reaches it. The joint check runs
/// it on all the others.
const MAX_SUBJECTS: usize = 3;

/// An ERC-1167 clone's size, the price of a byte of code, and what a clone adds to each call.
const CLONE_BYTES: u64 = 45;
const GAS_PER_CODE_BYTE: u64 = 200;
const CLONE_GAS_PER_CALL: u64 = 2_600;

/// A candidate, and all that is known about it.
#[derive(Clone)]
pub struct Examined {
    pub candidate: Candidate,
    /// Steps only ever add to it.
    pub evidence: Vec<Evidence>,
    /// When it was examined. If time runs out, a joint check falls back to the earlier batches.
    pub batch: usize,
    goal: Goal,
}

impl Examined {
    pub fn decision(&self) -> Decision {
        decide(self.goal, &self.candidate.needs, &self.evidence)
    }

    pub fn is_verified(&self) -> bool {
        self.decision().status() == Status::Verified
    }

    /// Whether nothing that is known so far settles it.
    pub fn awaits_a_run(&self) -> bool {
        self.decision().reason == Some(Reason::NotRun)
    }

    pub fn proof(&self) -> Option<&Proof> {
        self.evidence.iter().find_map(Evidence::proof)
    }

    /// The run that its figures come from.
    pub fn measured(&self) -> Option<&Compared> {
        self.evidence.iter().filter_map(Evidence::compared).find(|run| run.measures_the_edit())
    }
}

pub fn examine(snapshot: &Snapshot, candidate: Candidate, effort: Effort) -> Examined {
    let Rewrite::Optimizer { runs } = &candidate.source.rewrite else {
        return gather(snapshot, candidate, effort);
    };
    let with =
        |setting| gather(snapshot, candidate.with_setting(&snapshot.project, setting), effort);
    let (mut tried, mut savings) = (Vec::new(), Vec::new());
    if snapshot.run.replay.get().is_some() {
        savings = settings::measure(snapshot, &candidate);
        for &(setting, saving) in &savings {
            tried.push(with(setting));
            if saving <= 0 || tried.iter().any(Examined::is_verified) {
                break;
            }
        }
    } else {
        for setting in runs.iter().map(|&runs| Setting { runs, via_ir: false }) {
            let one = with(setting);
            savings.extend(one.decision().gas.map(|gas| (setting, gas.saving)));
            tried.push(one);
        }
    }
    let rank = |one: &Examined| {
        let decision = one.decision();
        (decision.status(), Reverse(decision.gas.map(|gas| gas.saving)))
    };
    let best = tried.into_iter().min_by_key(rank);
    let mut best = best.unwrap_or_else(|| gather(snapshot, candidate, effort));
    best.evidence.push(Evidence::SettingsTried(savings));
    best
}

/// What is known of a candidate before it is built.
pub fn without_building(snapshot: &Snapshot, candidate: Candidate) -> Examined {
    let evidence = without_running(snapshot, &candidate, &snapshot.affected(&candidate));
    let options = snapshot.run.options;
    let goal = Goal::Saving {
        min_saving: options.min_saving,
        knows_calls: options.calls.is_some(),
        allows_tradeoff: options.allow.contains(&Consent::Tradeoff),
    };
    Examined { candidate, evidence, batch: usize::MAX, goal }
}

fn gather(snapshot: &Snapshot, candidate: Candidate, effort: Effort) -> Examined {
    let mut one = without_building(snapshot, candidate);
    if !snapshot.run.options.verify || !one.awaits_a_run() {
        return one;
    }
    let affected = snapshot.affected(&one.candidate);
    for &subject in affected.iter().take(MAX_SUBJECTS) {
        let mut found = snapshot.compare(subject, &[&one.candidate], effort);
        // A plan that real transactions have shaped edits lines all over the contract.
        let is_plan =
            one.candidate.source.needs.contains(&Consent::Layout) && snapshot.is_called(subject);
        let falls_short = |run: &Compared| {
            run.comparison.difference.is_none() && !run.comparison.missed.is_empty()
        };
        if is_plan && found.iter().filter_map(Evidence::compared).any(falls_short) {
            found = snapshot.compare(subject, &[&one.candidate], Effort::Thorough);
        }
        one.evidence.extend(found);
        // A contract that overrides the edited code says nothing about it.
        let is_final = |why: Reason| why.status() == Status::Rejected && why != Reason::SameCode;
        if one.measured().is_some() || one.decision().reason.is_some_and(is_final) {
            break;
        }
    }
    if one.measured().is_some()
        && decide(Goal::NoHarm, &one.candidate.needs, &one.evidence).reason.is_none()
    {
        one.evidence.extend(replay::with_candidates(snapshot, &affected, &[&one.candidate]));
    }
    let Decision { gas: Some(gas), needs, .. } = one.decision() else { return one };
    if let Some(measured) = one.measured().map(|run| run.subject).filter(|_| gas.saving > 0) {
        let Examined { candidate, evidence, .. } = &mut one;
        let others = Vec::from_iter(affected.into_iter().filter(|&other| other != measured));
        evidence.extend(costlier_function(snapshot, candidate, measured, &gas));
        if needs.contains(&Consent::Layout) {
            evidence.extend(costlier_contract(snapshot, candidate, &others, effort));
        }
        evidence.extend(reach_the_rest(snapshot, candidate, measured, &others, effort));
    }
    one
}

fn without_running(
    snapshot: &Snapshot,
    candidate: &Candidate,
    affected: &[SubjectId],
) -> Vec<Evidence> {
    match &candidate.source.rewrite {
        Rewrite::None { reason } => return vec![Evidence::NoRewrite(reason.clone())],
        Rewrite::Clones { created } => {
            let why = Evidence::NoRewrite("no rewrite: clones change the architecture".into());
            let subject = affected.first().filter(|_| snapshot.run.options.verify);
            let calls = subject.and_then(|&subject| clone_break_even(snapshot, subject, created));
            return calls.map(Evidence::CloneBreakEven).into_iter().chain([why]).collect();
        }
        Rewrite::Source { .. } | Rewrite::Optimizer { .. } => {}
    }
    let mut evidence = Vec::from_iter(pin(snapshot, candidate, affected).map(Evidence::Pinned));
    evidence.extend(propose::exclusion(snapshot, candidate).map(Evidence::Excluded));
    evidence.extend(affected.is_empty().then_some(Evidence::Unused));
    evidence
}

/// Looks in every unit for an edited contract, or one derived from it, whose storage must not move.
/// It need not be one that can be run.
fn pin(snapshot: &Snapshot, candidate: &Candidate, affected: &[SubjectId]) -> Option<Pin> {
    if snapshot.project.deployment.behind_proxy {
        return snapshot.pin(*affected.first()?);
    }
    snapshot.analysis.units.iter().find_map(|unit| {
        let tree = unit.program.tree();
        let edited = |base| {
            let base = tree.node(base);
            candidate.edits_within(&base.file().path, &base.span())
        };
        tree.contracts().filter(|&derived| tree.bases(derived).any(edited)).find_map(|derived| {
            let derived = tree.node(derived);
            let why = unit.program.pinned_layout(&derived.file().path, derived.name())?;
            Some(Pin { contract: derived.name().into(), why })
        })
    })
}

/// An edit may also change code that the measured contract does not hold. That must run too.
fn reach_the_rest(
    snapshot: &Snapshot,
    candidate: &Candidate,
    measured: SubjectId,
    others: &[SubjectId],
    effort: Effort,
) -> Vec<Evidence> {
    let (measured, mut evidence) = (snapshot.subject(measured), Vec::new());
    let unit = &snapshot.analysis.units[measured.unit];
    let mut rest = &unit.edited_code(candidate) - &measured.reach.all;
    // A rule that moves storage has to respell its uses in code that no contract holds, too.
    if candidate.model.is_none() && candidate.source.needs.contains(&Consent::Layout) {
        let subjects = &snapshot.analysis.subjects;
        rest.retain(|one| {
            subjects.iter().any(|s| s.unit == measured.unit && s.reach.all.contains(one))
        });
    }
    for &other in others {
        let subject = snapshot.subject(other);
        if subject.unit == measured.unit && !rest.is_disjoint(&subject.reach.all) {
            let found = snapshot.compare(other, &[candidate], effort);
            if found.iter().filter_map(Evidence::compared).any(|r| r.comparison.missed.is_empty()) {
                rest = &rest - &subject.reach.all;
            }
            evidence.extend(found);
        }
    }
    let name = rest.first().map(|&first| unit.program.tree().node(first).name().to_owned());
    evidence.extend(name.map(Evidence::Unreached));
    evidence
}

/// Moving a base's storage repacks each derived contract in its own way, not always for the better.
fn costlier_contract(
    snapshot: &Snapshot,
    candidate: &Candidate,
    others: &[SubjectId],
    effort: Effort,
) -> Option<Evidence> {
    others.iter().find_map(|&other| {
        let subject = snapshot.subject(other);
        let touched = snapshot.analysis.units[subject.unit].touched(candidate);
        if touched.is_disjoint(&subject.reach.own) || subject.is_mock || subject.is_base {
            return None;
        }
        let is_loss = |run: &Compared| run.comparison.gas.as_ref().is_some_and(|g| g.saving < 0);
        snapshot.compare(other, &[candidate], effort).into_iter().find_map(|fact| {
            if fact.compared().is_some_and(is_loss) {
                return Some(Evidence::CostlierContract(subject.name.name.clone()));
            }
            // Without this run, nobody knows whether it needs consent to a tradeoff.
            (fact.failure() == Some(&Failure::OutOfTime)).then_some(fact)
        })
    })
}

/// Looks at the entry points of the measured contract, and of what it creates, that lead to the edit.
fn costlier_function(
    snapshot: &Snapshot,
    candidate: &Candidate,
    measured: SubjectId,
    gas: &Gas,
) -> Option<Evidence> {
    let costlier: BTreeSet<&str> = (gas.calls.iter().filter(|call| call.after > call.before))
        .filter_map(|call| call.function.split('(').next()?.rsplit('.').next())
        .collect();
    let subject = snapshot.subject(measured);
    let tree = snapshot.analysis.tree(subject);
    let edited = snapshot.analysis.units[subject.unit].edited_code(candidate);
    let found = subject.reach.deployed.iter().any(|&contract| {
        let mut entries =
            tree.entries(contract).filter(|&e| costlier.contains(tree.node(e).name()));
        entries.any(|entry| !tree.closure(contract, [entry]).is_disjoint(&edited))
    });
    found.then_some(Evidence::CostlierFunction)
}

fn clone_break_even(snapshot: &Snapshot, subject: SubjectId, created: &str) -> Option<u64> {
    let output = snapshot.output(subject).ok()?;
    let mut files = output["contracts"].as_object()?.values();
    let code =
        files.find_map(|file| file[created]["evm"]["deployedBytecode"]["object"].as_str())?;
    let bytes = (code.len() as u64 / 2).checked_sub(CLONE_BYTES)?;
    Some(bytes * GAS_PER_CODE_BYTE / CLONE_GAS_PER_CALL)
}
