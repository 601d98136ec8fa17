//! Finds the functions that succeed once in a contract's life, as an initializer does.

use std::collections::BTreeSet;

use crate::{
    execute::{Run, Runner},
    program::{FunctionId, MAIN},
    search::{Corpus, Node, Setup},
};

/// A guard that orders larger numbers than this looks at an amount or a time, not at a flag.
const MOST_FLAG: u8 = 3;

/// The contract's own functions that set a flag which refuses them ever after.
pub fn functions(setup: &Setup, corpus: &Corpus) -> BTreeSet<FunctionId> {
    let mut runner = setup.runner(&setup.program);
    (setup.program.functions.iter_enumerated())
        .filter(|(_, function)| function.contract == MAIN && function.writes && !function.deploys())
        .map(|(index, _)| index)
        .filter(|&function| is_one_off(&mut runner, corpus, function))
        .collect()
}

/// Makes each successful call again in every state that the search reached after it.
fn is_one_off(runner: &mut Runner, corpus: &Corpus, function: FunctionId) -> bool {
    let mut ran = false;
    for (index, node) in corpus.nodes.iter_enumerated().filter(|(_, node)| !node.seeded) {
        let is_success = |node: &&Node| node.function() == function && node.succeeded();
        let mut calls = corpus.history(Some(index)).filter(is_success);
        let Some(call) = calls.next() else { continue };
        let world = node.original.world.before(call.step(), call.transaction.to, &[]);
        let again = runner.run(&world, &call.transaction, None);
        let is_next = std::ptr::eq(call, node) && call.step().is_ordinary();
        if calls.next().is_some() || again.succeeded() || (is_next && !met_flag(&again, call.run()))
        {
            return false;
        }
        ran |= is_next;
    }
    ran
}

/// Whether a call was refused by a plain variable that the first call set. An entry of a mapping
/// would refuse only that sender or id.
fn met_flag(refused: &Run, first: &Run) -> bool {
    let Some(read) = refused.trace.reads.last() else { return false };
    let mut guards = refused.trace.tests.iter().filter(|test| test.at > read.at && test.authored);
    !read.value.is_zero()
        && refused.preimages.explain(read.slot).is_none()
        && first.writes.iter().any(|write| (write.address, write.slot) == (read.address, read.slot))
        && guards.all(|test| !test.orders || test.left.max(test.right) <= MOST_FLAG)
}
