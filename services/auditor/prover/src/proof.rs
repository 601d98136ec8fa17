//! Proves a whole contract, and says in words what was shown.

use std::collections::{BTreeMap, BTreeSet};

use alloy_primitives::U256;
use gaswise_bytecode::{Build, ContractId, storage::Remap};
use gaswise_evm::Fork;
use gaswise_schemas::report::{Proof, ProofResult};
use serde::{Deserialize, Serialize};

use crate::{
    code::Contract,
    context::{Assumption, Context},
    deployment,
    entry::{Bound, Entry, Stuck},
    explore::{Mirror, TRIPS},
    failure::Failure,
    replay::{self, Difference, Lead, Replayed},
    z3::Z3,
};

/// So many entry points are named, and the rest counted.
const NAMED_ENTRIES: usize = 3;

pub struct Task<'a> {
    pub original: &'a Build,
    pub rewrite: &'a Build,
    /// Its code has to run on storage of its own, unless its layout is the same on both sides.
    pub contract: &'a ContractId,
    pub remaps: &'a [Remap],
    /// For replays.
    pub fork: Fork,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub proof: Proof,
    /// It was replayed in revm. The proof is then `unknown`.
    pub difference: Option<Difference>,
    /// The sides differ for an input with a certain hash. None is known, so that is no counterexample.
    pub doubt: Option<String>,
    /// z3 crashed or hung, so another try may get further.
    pub solver_failed: bool,
}

/// The most that the original's fields ever hold.
#[derive(Default)]
struct Invariants {
    most: BTreeMap<String, U256>,
    /// Some of them hold only as long as nothing is added to for ever.
    count: bool,
    bounds: Bounds,
}

type Bounds = BTreeMap<Bound, BTreeSet<String>>;

#[derive(Clone, Copy, PartialEq)]
enum Goal {
    /// To stop at the first entry point whose sides may differ.
    FirstLead,
    AllLeads,
    /// To see all that the contract writes.
    AllWrites,
}

/// What came of running a contract's entry points.
#[derive(Default)]
struct Pass {
    entries: usize,
    bounds: Bounds,
    stuck: Vec<(Entry, Stuck)>,
}

pub fn prove(task: &Task, z3: &Z3) -> Verdict {
    let contracts = [task.original, task.rewrite].map(|build| Contract::new(build, task.contract));
    let [Some(original), Some(rewrite)] = &contracts else {
        return Verdict::unknown("one side has no bytecode".into());
    };
    if let Some(library) = changed_library(task) {
        return Verdict::unknown(format!(
            "the linked library {} may change, which is not modelled",
            library.name
        ));
    }
    let contracts = [original, rewrite];
    let mut context = Context::new(contracts, task.remaps, z3);
    let pass = Pass::run(&mut context, contracts, Goal::FirstLead);
    let may_be_unreachable = |(_, stuck): &(Entry, Stuck)| {
        matches!(stuck.failure, Failure::Mismatch(_) | Failure::Relation(_))
    };
    if !pass.stuck.iter().any(may_be_unreachable) {
        return pass.verdict(&context);
    }
    drop(context);

    // The sides may differ only in states that the original never gets into.
    let invariants = Invariants::show(original, z3);
    let trusts_large_values = invariants.is_some();
    let Invariants { most, count, bounds } = invariants.unwrap_or_default();
    let mut context = Context::new(contracts, task.remaps, z3);
    context.relation.bounds.clone_from(&most);
    context.assumptions.extend(count.then_some(Assumption::Counting));
    let mut pass = Pass::run(&mut context, contracts, Goal::AllLeads);
    for (&bound, entries) in bounds.iter().filter(|_| !most.is_empty()) {
        pass.bounds.entry(bound).or_default().extend(entries.iter().cloned());
    }
    // Without the relation, a state that it allows may be one that no two deployments are in.
    if let Some(at) =
        pass.stuck.iter().position(|(_, one)| matches!(one.failure, Failure::Relation(_)))
    {
        pass.stuck.swap(0, at);
        return pass.verdict(&context);
    }
    let mut doubt = None;
    for (entry, stuck) in &pass.stuck {
        for (input, mismatch) in &stuck.leads {
            let lead = Lead { entry, input: *input, mismatch, trusts_large_values };
            match replay::confirm(&mut context, contracts, task.fork, &lead) {
                Some(Replayed::Differs(difference)) => {
                    let verdict = Verdict::unknown(format!(
                        "the two sides differ in {}",
                        difference.summary()
                    ));
                    return Verdict { difference: Some(difference), ..verdict };
                }
                Some(Replayed::BehindHash(what)) => doubt = doubt.or(Some(what)),
                None => {}
            }
        }
    }
    match doubt {
        Some(doubt) => Verdict { doubt: Some(doubt.clone()), ..Verdict::unknown(doubt) },
        None => pass.verdict(&context),
    }
}

/// A library whose code is not known to be the same on both sides, among those that the contract leads to.
fn changed_library(task: &Task) -> Option<ContractId> {
    let (mut seen, mut waiting) = (BTreeSet::new(), vec![task.contract.clone()]);
    while let Some(id) = waiting.pop() {
        let [old, new] = [task.original, task.rewrite].map(|build| Contract::new(build, &id));
        let is_same = old.as_ref().zip(new.as_ref()).is_some_and(|(a, b)| a.runtime == b.runtime);
        if id != *task.contract && !is_same {
            return Some(id);
        }
        let links = old.iter().flat_map(|one| &one.artifact.creation).flat_map(|code| code.links());
        waiting.extend(links.map(|link| link.0).filter(|library| seen.insert(library.clone())));
    }
    None
}

impl Invariants {
    /// By induction: the constructor and every function are run, and each write is looked at.
    fn show(original: &Contract, z3: &Z3) -> Option<Self> {
        let mut context = Context::new([original; 2], &[], z3);
        let Pass { bounds, stuck, .. } = Pass::run(&mut context, [original; 2], Goal::AllWrites);
        let sees_all = !context.was_raw && !context.assumptions.contains(&Assumption::Delegates);
        let shown = context.relation.shown_bounds();
        (stuck.is_empty() && sees_all).then(|| Self {
            count: shown.values().any(|bound| bound.1),
            most: shown.into_iter().map(|(field, bound)| (field, bound.0)).collect(),
            bounds,
        })
    }
}

impl Pass {
    fn run<'a>(context: &mut Context<'a>, contracts: [&'a Contract; 2], goal: Goal) -> Self {
        let (mut pass, constructor) = (Self::default(), Entry::constructor(contracts[0]));
        let may_mirror = goal != Goal::AllWrites && context.relation.is_identity;
        let deployed = deployment::prove(context, contracts, &constructor, may_mirror);
        pass.record(constructor, deployed);
        context.mirror = may_mirror.then(Mirror::default);
        for entry in Entry::all(contracts) {
            let may_differ = pass.stuck.last().is_some_and(|(_, last)| !last.leads.is_empty());
            let is_over = match goal {
                Goal::FirstLead => may_differ,
                Goal::AllLeads => false,
                Goal::AllWrites => !pass.stuck.is_empty(),
            };
            if context.deploys || is_over {
                break;
            }
            let shown = entry.prove(context).map(|shown| shown.bounds);
            pass.record(entry, shown);
        }
        pass
    }

    fn record(&mut self, entry: Entry, result: Result<BTreeSet<Bound>, Stuck>) {
        self.entries += 1;
        match result {
            Ok(bounds) => bounds.into_iter().for_each(|bound| {
                self.bounds.entry(bound).or_default().insert(entry.name.clone());
            }),
            Err(stuck) => self.stuck.push((entry, stuck)),
        }
    }

    fn verdict(&self, context: &Context) -> Verdict {
        let unknown = |detail| Verdict {
            solver_failed: context.solver.has_failed,
            ..Verdict::unknown(detail)
        };
        if let Some((entry, stuck)) = self.stuck.first() {
            let trouble = context.solver.trouble.as_ref();
            let trouble = trouble.map_or_else(String::new, |trouble| format!(" ({trouble})"));
            return unknown(format!("in {}, {}{trouble}", entry.name, stuck.failure));
        }
        let mut detail =
            format!("both sides behave alike on every path of all {} entry points", self.entries);
        for (index, (bound, entries)) in self.bounds.iter().enumerate() {
            let mut names = Vec::from_iter(entries.iter().take(NAMED_ENTRIES).cloned()).join(", ");
            if entries.len() > NAMED_ENTRIES {
                names += &format!(" and {} more", entries.len() - NAMED_ENTRIES);
            }
            detail += if index == 0 { ", but " } else { ", and " };
            detail += &match bound {
                Bound::Trips => format!(
                    "for loops only up to {TRIPS} trips in {names} (an inner loop's trips add up)"
                ),
                Bound::Shapes => format!(
                    "only for well-formed arguments of five shapes (arrays of 0, 1, 2, 1 and 2, or 3 items, with bytes of length 0, 1, 32, 33 or 3 respectively) in {names}"
                ),
            };
        }
        if !context.assumptions.is_empty() {
            let all = Vec::from_iter(context.assumptions.iter().map(ToString::to_string));
            detail += &format!("; it assumes that {}", all.join(", and that "));
        }
        let result =
            if self.bounds.is_empty() { ProofResult::Proved } else { ProofResult::Bounded };
        Verdict { proof: Proof { result, detail }, ..unknown(String::new()) }
    }
}

impl Verdict {
    pub fn unknown(detail: String) -> Self {
        let proof = Proof { result: ProofResult::Unknown, detail };
        Self { proof, difference: None, doubt: None, solver_failed: false }
    }
}
