//! Checks one rewrite: replays the original's calls on it, then searches around what changed.

mod abi;
mod aim;
mod checker;
mod clauses;
mod contexts;
mod counterexample;
mod gas;
mod hunt;
mod narrate;
mod pair;
mod sensitivity;
mod shrink;
mod storage;
mod witness;

use std::{collections::BTreeMap, sync::Arc};

use gaswise_evm::State;
pub use narrate::Narrator;

use self::{aim::Aim, checker::Checker, pair::Pair};
use crate::{
    Baseline, Build, Check, Comparison, Counterexample, Error, StoragePolicy,
    program::Program,
    search::{Node, Played, Search, Watcher},
};

pub fn run(
    baseline: &Baseline,
    rewrite: &Build,
    check: &Check,
    states: &[Option<State>],
) -> Result<Comparison, Error> {
    let original = &baseline.setup.program;
    let program = Arc::new(Program::new(rewrite, &original.main().id, None)?);
    let mut checker = Checker {
        aim: Aim::new(original, &program),
        pair: Pair::new(&baseline.setup, Arc::clone(&program), &check.storage, states),
        strict: matches!(check.storage, StoragePolicy::Declared(_)),
        sensitivity: Default::default(),
        found: None,
        leads: BTreeMap::new(),
        encodings: BTreeMap::new(),
        firsts: Vec::new(),
        lead_steps: Vec::new(),
        delegates: false,
        drops_frames: false,
        compared: 0,
    };
    let mut comparison = Comparison {
        abi_changes: abi::changes(original, &program),
        layout_changes: checker.pair.storage.layout_changes(),
        crosses_size_limit: gas::crosses_size_limit(original, &program, baseline.setup.fork),
        same_code: original
            .codes()
            .map(|code| &code.bytes)
            .eq(program.codes().map(|code| &code.bytes)),
        ..Comparison::default()
    };

    let mut corpus = baseline.corpus.clone();
    for index in corpus.nodes.indices() {
        let node = &corpus.nodes[index];
        let world = corpus.world(node.parent).before(node.step(), node.transaction.to, &[]);
        let mut trial = Node {
            original: Played { world, run: Arc::clone(&node.original.run) },
            ..node.clone()
        };
        if checker.watch(&corpus, &mut trial).is_some() {
            corpus.nodes[index].rewrite = trial.rewrite.map(|side| Played {
                world: side.world.after(&trial.transaction.step, &side.run),
                ..side
            });
        } else if checker.is_done() {
            break;
        }
    }
    checker.firsts.clear();
    let mut search = Search::new(&baseline.setup, corpus, checker, baseline.seed.wrapping_add(1));
    search.learned.clone_from(&baseline.learned);
    if !comparison.same_code {
        hunt::hunt(&mut search, check.effort, baseline.delegation);
    }

    let Search { corpus, watcher: mut checker, .. } = search;
    comparison.calls_compared = checker.compared;
    (comparison.ran, comparison.missed) = checker.aim.lines();
    comparison.layout_pinned = match () {
        () if baseline.is_proxied() => Some("the contract only works behind a proxy".into()),
        () if baseline.is_delegated_to() => Some("a proxy delegates to it in the workload".into()),
        () => checker
            .delegates
            .then(|| "the contract delegates to code that shares its storage".into()),
    };
    if let Some(steps) = &checker.found {
        let replay = shrink::shrink(&mut checker.pair, steps, checker.strict);
        comparison.difference =
            Some(replay.map_or_else(unrepeatable, |r| counterexample::describe(&checker.pair, &r)));
        return Ok(comparison);
    }
    for (mismatch, _) in checker.leads.values() {
        let name = counterexample::variable(&checker.pair, mismatch, false);
        // The compiler's layout does not list namespaced storage, so only running shows it move.
        if mismatch.field.is_none() && mismatch.contract.is_some() {
            comparison.layout_changes.push(format!("{name} holds another value"));
        }
        if !comparison.storage_only.contains(&name) {
            comparison.storage_only.push(name);
        }
    }
    comparison.encodings = checker.encodings();
    if !comparison.same_code {
        comparison.sensitive = checker.sensitivity.reason(original, &program, &corpus);
    }
    // Every rewrite is measured on the same calls, and on any that only its own search got to.
    let shared = corpus.nodes[..baseline.corpus.nodes.next_idx()]
        .iter()
        .filter(|node| node.rewrite.is_some());
    let measured: Vec<_> = shared.chain(&checker.firsts).collect();
    comparison.gas = gas::measure(&mut checker.pair, &measured, &baseline.one_offs, check.calls);
    Ok(comparison)
}

/// Runs are deterministic, so this would be a fault of the verifier. The rewrite still must not pass.
fn unrepeatable() -> Counterexample {
    Counterexample {
        what: "a sequence of calls that could not be repeated".into(),
        original: "unknown".into(),
        rewrite: "unknown".into(),
        visible: true,
        ..Counterexample::default()
    }
}
