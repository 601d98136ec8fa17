//! Compares anyone's rewrite of a project with the original.

use std::{collections::BTreeSet, sync::Arc};

use gaswise_compiler::{Project, Role, Solc};
use gaswise_prover::Verdict;
use gaswise_rules::Hazard;
use gaswise_schemas::report::{Gas, Proof, Status, WorkloadGas};
use gaswise_solidity::lexer;
use gaswise_verifier::{Build, Check, Comparison, Counterexample, Effort, Remap, StoragePolicy};
use gaswise_workload::{Difference, NotCarried, Rewrite};
use serde::Serialize;

use crate::{
    analysis::SubjectId,
    decide::{Goal, decide},
    error::{Error, Failure},
    evidence::{Evidence, Proved, Replayed, figures},
    options::Options,
    prove,
    reason::Reason,
    replay,
    run::Run,
    snapshot::{Snapshot, guarded, read_build},
    store::Memo,
};

/// What `verify --format json` prints.
#[derive(Clone, Debug, Serialize)]
pub struct Verification {
    /// Every contract is `identical` or `same`.
    pub same: bool,
    /// False when a contract could not be compared.
    pub complete: bool,
    /// The number of calls that each saving counts, beside one deployment.
    pub calls: u64,
    pub contracts: Vec<Compared>,
    /// With all the rewritten contracts in place. Absent without a workload, or if they differ on it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<WorkloadGas>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Compared {
    pub name: String,
    pub file: String,
    pub fork: String,
    pub outcome: Outcome,
    /// Why it does not pass.
    pub reason: Option<String>,
    /// As in an audit's findings.
    pub reason_code: Option<&'static str>,
    pub counterexample: Option<Counterexample>,
    pub abi_changes: Vec<String>,
    pub layout_changes: Vec<String>,
    /// Why those layout changes are forbidden, if they are.
    pub layout_forbidden: Option<String>,
    /// What the comparison cannot vouch for.
    pub warnings: Vec<String>,
    pub calls_compared: u64,
    pub gas: Option<Gas>,
    /// Absent when none was tried, as when testing has faulted the rewrite.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proof: Option<Proof>,
    /// The rewrite's build and what it stores differently, if the workload ran on it.
    #[serde(skip)]
    replayed: Option<(Build, Vec<Remap>)>,
    /// The original's constructor could not be run.
    #[serde(skip)]
    undeployable: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// Both sides compile to the same bytecode.
    Identical,
    /// No difference was found.
    Same,
    /// No difference was found, but the code can run where the change may make one.
    AtRisk,
    Differs,
    #[default]
    Failed,
}

pub fn verify(
    original: Project,
    mut rewrite: Project,
    solc: &Solc,
    options: &Options,
) -> Result<Verification, Error> {
    rewrite.deployment.target = None;
    Run::start(solc, options, |run| {
        let original = replay::open(run, original, Effort::Thorough)?;
        let rewrite = Snapshot::new(run, rewrite, Effort::Thorough)?;
        let (subjects, unrun) = cover_changes(&original, &rewrite.project);
        if subjects.is_empty() {
            return Err(Error::Input("the original has no deployable contract to compare".into()));
        }
        let hazards = Memo::new();
        let contracts = run.each("comparing", subjects.clone(), |subject| {
            compare(&original, subject, &rewrite, |other| {
                let units = (original.subject(subject).unit, rewrite.subject(other).unit);
                hazards.get(units, || {
                    original.hazards(units.0, &rewrite.analysis.units[units.1].program)
                })
            })
        });
        let (contracts, bases) = without_covered_bases(&original, &subjects, contracts);
        let any = |outcome| contracts.iter().any(|contract| contract.outcome == outcome);
        let complete = !any(Outcome::Failed) && unrun.is_empty();
        let mut notes = original.project.notes.clone();
        notes.extend(
            unrun.iter().map(|path| format!("{path} changed, but no deployable contract uses it.")),
        );
        notes.extend(bases);
        notes.extend(replay::notes(run));
        notes.extend(prove::note(run));
        let (builds, remaps): (Vec<_>, Vec<_>) =
            contracts.iter().filter_map(|one| one.replayed.clone()).unzip();
        let together =
            run.replay.get().filter(|_| complete && !any(Outcome::Differs)).and_then(|replay| {
                replay.compare(&Rewrite::new(&Vec::from_iter(&builds), &remaps.concat())).ok()
            });
        Ok(Verification {
            workload: together
                .filter(|all| all.difference.is_none())
                .and_then(|all| replay::summary(run, all.saving())),
            same: complete && !any(Outcome::Differs) && !any(Outcome::AtRisk),
            complete,
            calls: options.calls(),
            notes,
            contracts,
        })
    })
}

/// The contracts to compare: those asked about, any other that is built from a changed file, and
/// a mock for each changed file that is left. Also the changed files whose code none of them holds.
fn cover_changes(original: &Snapshot, rewrite: &Project) -> (Vec<SubjectId>, Vec<String>) {
    let mut subjects = BTreeSet::from_iter(original.listed());
    let mut unrun = Vec::new();
    for (name, file) in &original.project.files {
        let same = rewrite.files.get(name).is_none_or(|new| code(&new.text).eq(code(&file.text)));
        if same || file.role != Role::Audited {
            continue;
        }
        let builds = |&subject: &SubjectId| {
            original.project.closure([&original.subject(subject).name.file]).contains(&**name)
        };
        let all = &original.analysis.subjects;
        let (mocks, real): (Vec<_>, Vec<_>) =
            all.indices().filter(builds).partition(|&s| all[s].is_mock);
        let is_needed = |&mock: &SubjectId| real.is_empty() || original.is_called(mock);
        let users = [Vec::from_iter(mocks.into_iter().filter(is_needed)), real].concat();
        let has_code = code(&file.text).any(|word| matches!(word, "contract" | "library"));
        if users.is_empty() && has_code && original.project.deployment.target.is_none() {
            unrun.push(file.path.clone());
        }
        subjects.extend(users);
    }
    (subjects.into_iter().collect(), unrun)
}

/// Takes out each contract that cannot be deployed, and whose change the workload runs in a derived
/// contract that was compared. Gives a note for each.
fn without_covered_bases(
    original: &Snapshot,
    subjects: &[SubjectId],
    contracts: Vec<Compared>,
) -> (Vec<Compared>, Vec<String>) {
    let (mut kept, mut notes) = (Vec::new(), Vec::new());
    for (&subject, base) in subjects.iter().zip(&contracts) {
        let derived = replay::called_in_its_place(original, subject);
        let covering = subjects.iter().zip(&contracts).find(|(other, one)| {
            derived.contains(other) && !matches!(one.outcome, Outcome::Identical | Outcome::Failed)
        });
        match covering.filter(|_| base.undeployable) {
            Some((_, Compared { name, .. })) => notes.push(format!(
                "{} cannot be deployed alone, so it was compared as a part of {name}, without what {name} overrides.",
                base.name
            )),
            None => kept.push(base.clone()),
        }
    }
    (kept, notes)
}

fn code(source: &str) -> impl Iterator<Item = &str> {
    lexer::code(source).map(|token| token.text)
}

/// `hazards` gives those of the whole unit, beside that of the contract's counterpart.
fn compare(
    original: &Snapshot,
    subject: SubjectId,
    rewrite: &Snapshot,
    hazards: impl FnOnce(SubjectId) -> Vec<Hazard>,
) -> Compared {
    let id = &original.subject(subject).name;
    let mut compared = Compared {
        name: id.name.clone(),
        file: original.project.files[&id.file].path.clone(),
        fork: original.run.fork(original.unit(subject)).name().into(),
        ..Compared::default()
    };
    let comparison = match counterpart(original, subject, rewrite) {
        Some(other) => {
            run_both(original, subject, rewrite, other).map(|found| (found, Some(other)))
        }
        None => {
            let abi_changes = vec![format!("the rewrite has no deployable contract {}", id.name)];
            Ok((
                Some(Ran {
                    comparison: Comparison { abi_changes, ..Comparison::default() },
                    replayed: None,
                }),
                None,
            ))
        }
    };
    let (Ran { comparison, replayed }, other) = match comparison {
        Ok((Some(ran), other)) => (ran, other),
        Ok((None, _)) => return Compared { outcome: Outcome::Identical, ..compared },
        Err(failure) => {
            let undeployable = matches!(failure, Failure::Undeployable(_));
            return Compared {
                reason: Some(failure.with_remedy(&id.name)),
                undeployable,
                ..compared
            };
        }
    };
    let mut run = original.observed(subject, Arc::new(comparison.clone()));
    run.pin = run.pin.or_else(|| rewrite.pin(other?));
    let moved = !comparison.layout_changes.is_empty();
    compared.layout_forbidden = run.pin.clone().filter(|_| moved).map(|pin| pin.why);
    let (hazards, own) =
        (other.map(hazards).unwrap_or_default(), original.project.closure([&id.file]));
    // A hazard that lies in no changed contract, such as a stored code hash, counts for all of them.
    let is_unchanged = |file: &String| {
        let text = |side: &Snapshot| side.project.files.get(file).map(|file| file.text.clone());
        text(original) == text(rewrite)
    };
    let hazards =
        hazards.into_iter().filter(|one| own.contains(&*one.file) || is_unchanged(&one.file));
    let mut evidence =
        Vec::from_iter(hazards.map(Evidence::Hazard).chain([Evidence::Compared(run)]));
    if let Some((workload, build, remaps)) = replayed {
        // The search has looked for an effect on callers only of the variables that it lists.
        let was_searched = |one: &Difference| {
            let name = |variable| format!("{}.{variable}", id.name);
            one.variable.as_ref().is_some_and(|one| comparison.storage_only.contains(&name(one)))
        };
        let stored = workload.storage_difference.filter(|one| !was_searched(one));
        let (difference, calls) = (workload.difference.or(stored), workload.calls);
        compared.counterexample = difference.clone().map(|one| Counterexample {
            calls: vec![one.transaction],
            what: one.what,
            original: one.original,
            rewrite: one.rewrite,
            visible: true,
            ..Counterexample::default()
        });
        compared.replayed = Some((build, remaps));
        evidence.push(Evidence::Replayed(Replayed { difference, calls }));
    }
    if let Some(other) = other.filter(|_| decide(Goal::NoHarm, &[], &evidence).reason.is_none()) {
        evidence.extend(proved(original, subject, rewrite, other, &comparison));
    }
    let decision = decide(Goal::NoHarm, &[], &evidence);
    compared.proof = evidence.iter().find_map(Evidence::proof).cloned();
    if let Some(Reason::Differs(counterexample)) = &decision.reason {
        compared.counterexample = Some(counterexample.clone());
    }
    let stored = comparison.storage_only.iter();
    let stored =
        stored.map(|name| format!("{name} is stored differently, with no effect found on callers"));
    let missed = comparison.missed.iter().filter(|_| comparison.difference.is_none());
    Compared {
        outcome: match decision.status() {
            Status::Verified => Outcome::Same,
            Status::Unverified => Outcome::AtRisk,
            Status::Rejected => Outcome::Differs,
        },
        reason: decision.reason.as_ref().map(ToString::to_string),
        reason_code: decision.reason.map(|reason| reason.code()),
        warnings: stored.chain(missed.map(|line| format!("no call ran {line}"))).collect(),
        gas: comparison
            .gas
            .filter(|_| compared.counterexample.is_none())
            .map(|gas| figures(&gas, &evidence)),
        counterexample: comparison.difference.or(compared.counterexample.take()),
        abi_changes: comparison.abi_changes,
        layout_changes: comparison.layout_changes,
        calls_compared: comparison.calls_compared,
        ..compared
    }
}

/// Nobody has declared how the rewrite stores its values, so the prover is told what the search saw.
fn proved(
    original: &Snapshot,
    subject: SubjectId,
    rewrite: &Snapshot,
    other: SubjectId,
    comparison: &Comparison,
) -> Option<Evidence> {
    let z3 = original.run.options.prover.as_deref()?;
    let remaps = comparison.encodings.as_deref();
    let verdict = builds(original, subject, rewrite, other).and_then(|[old, new]| {
        prove::builds(original, z3, subject, [&old, &new], remaps.unwrap_or_default())
    });
    Some(Evidence::Proved(Proved {
        verdict: verdict.unwrap_or_else(|failure| Verdict::unknown(failure.to_string())),
        is_binding: remaps.is_some() || comparison.storage_only.is_empty(),
    }))
}

/// Both sides' builds. The rewrite's also holds its contract under the original's name.
fn builds(
    original: &Snapshot,
    subject: SubjectId,
    rewrite: &Snapshot,
    other: SubjectId,
) -> Result<[Build; 2], Failure> {
    let after = rewrite.output(other)?;
    let old = read_build(&original.output(subject)?, &original.project)?;
    let mut new = read_build(&after, &rewrite.project)?;
    let (id, other_id) = (&original.subject(subject).name, &rewrite.subject(other).name);
    if id != other_id && !old.same_code_as(&new) {
        let added =
            new.add_contract(id.clone(), &after["contracts"][&other_id.file][&other_id.name]);
        added.map_err(|error| Failure::Fault(error.to_string()))?;
    }
    Ok([old, new])
}

/// The contract of the same name, in the same file if there are several. When each side has just
/// one contract, it may have been renamed.
fn counterpart(original: &Snapshot, subject: SubjectId, rewrite: &Snapshot) -> Option<SubjectId> {
    let (id, others) = (&original.subject(subject).name, &rewrite.analysis.subjects);
    let named = others.indices().filter(|&other| others[other].name.name == id.name);
    named.min_by_key(|&other| others[other].name.file != id.file).or_else(|| {
        match (&original.listed()[..], &rewrite.listed()[..]) {
            ([_], [only]) => Some(*only),
            _ => None,
        }
    })
}

struct Ran {
    comparison: Comparison,
    /// What the workload showed, with the build and the encodings that it ran on.
    replayed: Option<(gaswise_workload::Compared, Build, Vec<Remap>)>,
}

/// Nothing, when there is nothing to run: the code is the same on both sides.
fn run_both(
    original: &Snapshot,
    subject: SubjectId,
    rewrite: &Snapshot,
    other: SubjectId,
) -> Result<Option<Ran>, Failure> {
    let [old, build] = builds(original, subject, rewrite, other)?;
    if old.same_code_as(&build) {
        return Ok(None);
    }
    let baseline = original.baseline(subject)?;
    original.run.in_time()?;
    let calls = original.run.options.calls();
    let check = Check { calls, effort: Effort::Thorough, storage: StoragePolicy::Observed };
    let Some(replay) = original.run.replay.get() else {
        return guarded(|| baseline.check(&build, &check))
            .map(|comparison| Some(Ran { comparison, replayed: None }));
    };
    // Nobody has declared how the rewrite stores its values, so a first search finds that out.
    let first =
        guarded(|| baseline.check(&build, &Check { effort: Effort::Quick, ..check.clone() }))?;
    if first.difference.is_some() {
        return Ok(Some(Ran { comparison: first, replayed: None }));
    }
    let states = first.encodings.as_ref().map(|remaps| original.carry(subject, &build, remaps));
    let comparison = guarded(|| baseline.check_from(&build, &check, &states.unwrap_or_default()))?;
    let remaps = first.encodings.clone().unwrap_or_default();
    let not_carried =
        |cause| Failure::NotCarried(format!("the workload cannot be replayed on it: {cause}"));
    let in_time = || original.run.in_time().is_ok();
    let replayed = match replay.compare_while(&Rewrite::new(&[&build], &remaps), &in_time) {
        Ok(workload) if workload.difference.is_none() || first.encodings.is_some() => {
            Some((workload, build, remaps))
        }
        _ if comparison.difference.is_some() => None,
        Err(NotCarried::OutOfTime) => return Err(Failure::OutOfTime),
        Ok(_) => {
            return Err(not_carried(format!(
                "it stores {} in another way",
                first.storage_only.join(", ")
            )));
        }
        Err(cause) => return Err(not_carried(cause.to_string())),
    };
    Ok(Some(Ran { comparison, replayed }))
}
