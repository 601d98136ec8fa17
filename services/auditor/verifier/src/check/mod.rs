//! Checks one rewrite: replays the original's calls on it, then searches around what changed.

mod abi;
mod aim;
mod clauses;
mod counterexample;
mod gas;
mod hunt;
mod narrate;
mod pair;
mod referee;
mod sensitivity;
mod shrink;
mod storage;
mod witness;

use std::{collections::BTreeMap, sync::Arc};

pub use narrate::Narrator;

use self::{aim::Aim, pair::Pair, referee::Referee};
use crate::{
    Baseline, Build, Check, Comparison, Counterexample, Error, StoragePolicy,
    program::Program,
    search::{Node, Played, Search, Watcher},
};

pub fn run(baseline: &Baseline, rewrite: &Build, check: &Check) -> Result<Comparison, Error> {
    let original = &baseline.setup.program;
    let program = Arc::new(Program::new(rewrite, &original.main().id, None)?);
    let mut referee = Referee {
        aim: Aim::new(original, &program),
        pair: Pair::new(&baseline.setup, Arc::clone(&program), &check.storage),
        strict: matches!(check.storage, StoragePolicy::Declared(_)),
        sensitivity: Default::default(),
        found: None,
        leads: BTreeMap::new(),
        firsts: Vec::new(),
        lead_steps: Vec::new(),
        delegates: false,
        compared: 0,
    };
    let mut comparison = Comparison {
        abi_changes: abi::changes(original, &program),
        layout_changes: referee.pair.storage.layout_changes(),
        crosses_size_limit: gas::crosses_size_limit(original, &program),
        same_code: original
            .codes()
            .map(|code| &code.bytes)
            .eq(program.codes().map(|code| &code.bytes)),
        ..Comparison::default()
    };

    let mut corpus = baseline.corpus.clone();
    for index in 0..corpus.nodes.len() {
        let node = &corpus.nodes[index];
        let world = corpus.world(node.parent).before(node.step(), node.transaction.to, &[]);
        let mut trial = Node {
            original: Played { world, run: Arc::clone(&node.original.run) },
            ..node.clone()
        };
        if referee.watch(&corpus, &mut trial).is_some() {
            corpus.nodes[index].rewrite = trial.rewrite.map(|side| Played {
                world: side.world.after(&trial.transaction.step, &side.run),
                ..side
            });
        } else if referee.is_done() {
            break;
        }
    }
    referee.firsts.clear();
    let mut search = Search::new(&baseline.setup, corpus, referee, baseline.seed.wrapping_add(1));
    search.learned.clone_from(&baseline.learned);
    if !comparison.same_code {
        hunt::hunt(&mut search, check.effort);
    }

    let Search { corpus, watcher: mut referee, .. } = search;
    comparison.calls_compared = referee.compared;
    (comparison.ran, comparison.missed) = referee.aim.lines();
    comparison.layout_pinned = match () {
        () if baseline.is_proxied() => Some("the contract only works behind a proxy".into()),
        () => referee
            .delegates
            .then(|| "the contract delegates to code that shares its storage".into()),
    };
    if let Some(steps) = &referee.found {
        let replay = shrink::shrink(&mut referee.pair, steps, referee.strict);
        comparison.difference =
            Some(replay.map_or_else(unrepeatable, |r| counterexample::describe(&referee.pair, &r)));
        return Ok(comparison);
    }
    for (mismatch, _) in referee.leads.values() {
        let name = counterexample::variable(&referee.pair, mismatch, false);
        // The compiler's layout does not list namespaced storage, so only running shows it move.
        if mismatch.field.is_none() && mismatch.contract.is_some() {
            comparison.layout_changes.push(format!("{name} holds another value"));
        }
        if !comparison.storage_only.contains(&name) {
            comparison.storage_only.push(name);
        }
    }
    if !comparison.same_code {
        comparison.sensitive = referee.sensitivity.reason(original, &program, &corpus);
    }
    // Every rewrite is measured on the same calls, and on any that only its own search got to.
    let shared =
        corpus.nodes[..baseline.corpus.nodes.len()].iter().filter(|node| node.rewrite.is_some());
    let measured: Vec<_> = shared.chain(&referee.firsts).collect();
    comparison.gas = gas::measure(&mut referee.pair, &measured, &baseline.one_offs, check.calls);
    Ok(comparison)
}

/// Runs are deterministic, so this would be a fault of the verifier. The rewrite still must not pass.
fn unrepeatable() -> Counterexample {
    Counterexample {
        calls: Vec::new(),
        what: "a sequence of calls that could not be repeated".into(),
        original: "unknown".into(),
        rewrite: "unknown".into(),
        visible: true,
        seeded: false,
    }
}
