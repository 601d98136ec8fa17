//! Variations on the whole sequence that leads to a call.

use alloy_primitives::U256;

use super::{Node, Search, Watcher, prepare::REWRITABLE, steer::Wish, walk::MAX_DEPTH};
use crate::{
    actors,
    program::Hint,
    step::{leaves, leaves_mut, set_word, word_of},
};

impl<W: Watcher> Search<'_, W> {
    /// The calls up to a node and including it, oldest first.
    pub fn sequence(&self, index: usize, limit: usize) -> Vec<Node> {
        let mut nodes: Vec<_> = self.corpus.history(Some(index)).take(limit).cloned().collect();
        nodes.reverse();
        nodes
    }

    /// Changes a number in one of the calls up to a node, and often wherever it recurs: an amount
    /// has to grow in the deposit, the approval and the transfer alike.
    pub fn renumber(&mut self, index: usize) -> Option<()> {
        let nodes = self.sequence(index, REWRITABLE);
        let numbers = |node: &Node| {
            let call = &node.step().call;
            let arguments = leaves(&call.arguments).into_iter().filter_map(|leaf| leaf.as_uint());
            arguments
                .chain((!call.value.is_zero()).then_some((call.value, 80)))
                .take(8)
                .collect::<Vec<_>>()
        };
        let places: Vec<_> = (0..nodes.len())
            .flat_map(|at| numbers(&nodes[at]).into_iter().map(move |n| (at, n)))
            .collect();
        let &(first, (old, bits)) = self.dice.pick(&places)?;
        let wild = self.dice.one_of([0, 0, 60]);
        let style = self.style(nodes[first].parent, wild);
        let new = self.number(bits, Hint::None, style);
        let new = if self.dice.percent(30) { new | U256::ONE } else { new };
        let everywhere = self.dice.percent(50);

        let mut state = nodes[first].parent;
        for (at, node) in nodes.iter().enumerate().skip(first) {
            let mut step = node.step().clone();
            if at == first || everywhere {
                self.replace(&mut step, Wish { from: old, to: new });
            }
            let trial = self.pursue(state, step, 4, false)?;
            state = self.advance(&trial);
        }
        Some(())
    }

    /// Goes through the calls up to a node a second time, on top of the first, with the ids that
    /// the contract hands out this time. Sums then start from something.
    pub fn encore(&mut self, index: usize) -> Option<()> {
        let limit = self.dice.one_of([2, 3, 2 * REWRITABLE, 2 * REWRITABLE]);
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
                    set_word(leaf, word + U256::from(now - begin));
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
    pub fn repeat(&mut self, index: usize, times: usize) -> Option<()> {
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
