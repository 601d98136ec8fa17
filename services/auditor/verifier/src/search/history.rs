//! Variations on the whole sequence that leads to a call.

use std::cmp::Reverse;

use alloy_primitives::U256;

use super::{
    Node, NodeId, Search, Watcher, features, prepare::REWRITABLE, steer::Wish, walk::MAX_DEPTH,
};
use crate::{
    Side, actors,
    execute::Run,
    program::Hint,
    step::{leaves, leaves_mut, set_word, word_of},
};

impl<W: Watcher> Search<'_, W> {
    /// The calls up to a node and including it, oldest first.
    pub fn sequence(&self, index: NodeId, limit: usize) -> Vec<Node> {
        let mut nodes: Vec<_> = self.corpus.history(Some(index)).take(limit).cloned().collect();
        nodes.reverse();
        nodes
    }

    /// Changes a number in one of the calls up to a node, and often wherever it recurs: an amount
    /// has to grow in the deposit, the approval and the transfer alike.
    pub fn renumber(&mut self, index: NodeId) -> Option<()> {
        let nodes = self.sequence(index, REWRITABLE);
        let &(first, (old, bits)) = self.rng.pick(&numbers_of(&nodes))?;
        let wild = self.rng.one_of([0, 0, 60]);
        let style = self.style(nodes[first].parent, wild);
        let new = self.number(bits, Hint::None, style);
        let new = if self.rng.percent(30) { new | U256::ONE } else { new };
        let everywhere = self.rng.percent(50);
        self.play_with_number(&nodes[first..], Wish { from: old, to: new }, everywhere)
    }

    /// If the call's changed code has only ever divided exactly, adds one to each number that
    /// led to it in turn, the largest first: round amounts hide a change in rounding.
    pub fn seek_remainder(&mut self, index: NodeId, end: u64) -> Option<()> {
        let nodes = self.sequence(index, 2 * REWRITABLE);
        let last = nodes.last()?;
        let trial = self.attempt(last.parent, last.step().clone())?;
        let mut places = numbers_of(&nodes);
        places.sort_by_key(|&(_, (number, _))| Reverse(number));
        for (at, (from, _)) in places {
            let is_open = |(side, run): (Side, &Run)| {
                run.trace.divisions.iter().any(|&(site, _)| {
                    self.watcher.aims_at(side, site)
                        && !features::left_a_remainder(&self.corpus.features, side, site)
                })
            };
            if self.spent > end || !trial.node.runs().any(is_open) {
                break;
            }
            self.play_with_number(&nodes[at..], Wish { from, to: from + U256::ONE }, false);
        }
        Some(())
    }

    /// Plays the calls again with another number in the first, or in all.
    fn play_with_number(&mut self, nodes: &[Node], wish: Wish, everywhere: bool) -> Option<()> {
        let mut state = nodes.first()?.parent;
        for (at, node) in nodes.iter().enumerate() {
            let mut step = node.step().clone();
            if at == 0 || everywhere {
                self.replace(&mut step, wish);
            }
            // A failed call is in the sequence for the time that passed, and must not be mended.
            let rounds = if node.succeeded() { 4 } else { 0 };
            let trial = self.pursue(state, step, rounds, false)?;
            state = self.advance(&trial);
        }
        Some(())
    }

    /// Goes through the calls up to a node a second time, on top of the first, with the ids that
    /// the contract hands out this time. Sums then start from something.
    pub fn second_round(&mut self, index: NodeId) -> Option<()> {
        let limit = self.rng.one_of([2, 3, 2 * REWRITABLE, 2 * REWRITABLE]);
        let nodes = self.sequence(index, limit);
        let last = nodes.last().filter(|last| last.depth < MAX_DEPTH)?;
        let (begin, now) =
            (self.corpus.world(nodes[0].parent).timestamp(), last.original.world.timestamp());
        let mut renamed = Vec::<(U256, U256)>::new();
        let mut state = Some(index);
        for node in nodes.iter().filter(|node| node.parent.is_some()) {
            let mut step = node.step().clone();
            for leaf in leaves_mut(&mut step.call.arguments) {
                let Some(word) = word_of(leaf) else { continue };
                if let Some(&(_, new)) = renamed.iter().rfind(|(old, _)| *old == word) {
                    set_word(leaf, new);
                } else if (U256::from(begin)..U256::from(2 * begin)).contains(&word) {
                    set_word(leaf, word + U256::from(now.saturating_sub(begin)));
                }
            }
            let Some(trial) =
                self.pursue(state, step, 2, false).filter(|t| t.node.run().changes_state())
            else {
                continue;
            };
            state = self.advance(&trial);
            let written = &self.corpus.nodes[state?].memory.written;
            for (old, new) in
                node.memory.written.iter().zip(written).filter(|(old, new)| old.root == new.root)
            {
                let keys = old.keys.iter().copied().zip(new.keys.iter().copied());
                renamed.extend(
                    keys.filter(|(old, new)| old != new && actors::recognise(*old).is_none()),
                );
            }
            // An array's new length, less one, is the index of the item that was pushed.
            for (old, new) in node.run().writes.iter().zip(&trial.node.run().writes) {
                let counts =
                    old.slot == new.slot && new.value > old.value && new.value.bit_len() <= 6;
                if counts && !old.value.is_zero() && !renamed.iter().any(|(_, to)| *to == new.value)
                {
                    renamed.insert(0, (old.value - U256::ONE, new.value - U256::ONE));
                }
            }
        }
        Some(())
    }

    /// Makes a kept call again and again, for as long as it works.
    pub fn repeat(&mut self, index: NodeId, times: usize) -> Option<()> {
        let (step, mut state) = (self.corpus.nodes[index].step().clone(), Some(index));
        for _ in 0..times {
            let trial = self
                .attempt(state, step.clone())
                .filter(|trial| trial.node.run().changes_state())?;
            state = self.advance(&trial);
        }
        Some(())
    }
}

/// The numbers that these calls supply: the call's place, and the number with its width.
fn numbers_of(nodes: &[Node]) -> Vec<(usize, (U256, usize))> {
    let of_each = nodes.iter().enumerate().flat_map(|(at, node)| {
        let call = &node.step().call;
        let arguments = leaves(&call.arguments).into_iter().filter_map(|leaf| leaf.as_uint());
        let payment = (!call.value.is_zero()).then_some((call.value, 80));
        arguments.chain(payment).take(8).map(move |number| (at, number))
    });
    of_each.collect()
}
