//! Gets a call past a guard on storage, by what the calls before it do.

use alloy_dyn_abi::DynSolValue;
use alloy_primitives::U256;

use super::{Node, Search, State, Trial, Watcher, steer::Wish};
use crate::{
    actors,
    evm::Read,
    step::{Call, Step, leaves_mut, set_word, word_of},
    storage::Origin,
};

/// Calls further back than this are not changed, since everything after them has to run again.
const REWRITABLE: usize = 10;

impl<W: Watcher> Search<'_, W> {
    pub fn pick_read(&mut self, trial: &Node) -> Option<Read> {
        let reads = &trial.run().reads;
        let late = !trial.succeeded() && self.dice.percent(80);
        if late { self.dice.pick_late(reads) } else { self.dice.pick(reads) }.copied()
    }

    fn pick_origin(&mut self, trial: &Node) -> Option<Origin> {
        Some(trial.run().preimages.origin(self.pick_read(trial)?.slot))
    }

    /// Makes the call look up an entry that an earlier call wrote.
    pub fn aim_at_entry(&mut self, trial: &Node) -> Option<Step> {
        let wanted = self.pick_origin(trial)?;
        let written = self.corpus.history(trial.parent).flat_map(|node| &node.memory.written);
        let entries: Vec<_> = written
            .filter(|entry| entry.root == wanted.root && entry.keys != wanted.keys)
            .collect();
        let entry = self.dice.pick(&entries)?.keys.clone();
        let mut step = trial.step().clone();
        self.rekey(&mut step.call, &wanted.keys, &entry).then_some(step)
    }

    /// Makes a call that writes what this one read, and returns the state after it.
    pub fn write_first(&mut self, trial: &Node) -> Option<State> {
        let wanted = self.pick_origin(trial)?;
        let writer =
            self.corpus.nodes[*self.dice.pick(self.corpus.writers.get(&wanted.root)?)?].clone();
        let mut step = match self.dice.percent(35) {
            true => self.mutate(&writer, trial.parent),
            false => writer.step().clone(),
        };
        if let Some(entry) = writer.memory.written.iter().find(|entry| entry.root == wanted.root) {
            self.rekey(&mut step.call, &entry.keys, &wanted.keys);
        }
        // The value that the guard wants may be one that the writer takes as an argument.
        if let Some(test) = self.pick_test(trial).filter(|_| self.dice.percent(50)) {
            let to = self.wishes(test)[0].to;
            let stored = writer
                .run()
                .writes
                .iter()
                .find(|w| writer.run().preimages.origin(w.slot).root == wanted.root);
            if !stored.is_some_and(|write| self.replace(&mut step, Wish { from: write.value, to }))
            {
                let mut leaves = leaves_mut(&mut step.call.arguments);
                let index = self.dice.below(leaves.len());
                leaves.get_mut(index).map(|leaf| set_word(leaf, to));
            }
        }
        if writer.parent.is_none() {
            return self.replay(trial.parent, 0, step);
        }
        let done = self.pursue(trial.parent, step, 2, false)?;
        done.node.run().changes_state().then(|| self.advance(&done))
    }

    /// Changes an earlier call that supplied the compared value, or else any, and plays on from it.
    pub fn change_history(&mut self, trial: &Node) -> Option<State> {
        let earlier: Vec<_> = self.corpus.history(trial.parent).take(REWRITABLE).cloned().collect();
        if let Some(test) = self.pick_test(trial).filter(|_| self.dice.percent(60)) {
            for wish in self.wishes(test) {
                for node in &earlier {
                    let mut step = node.step().clone();
                    if self.replace(&mut step, wish) {
                        return self.replay(trial.parent, node.depth, step);
                    }
                }
            }
        }
        let variable = self.pick_origin(trial)?.root;
        let writers: Vec<_> = earlier
            .iter()
            .filter(|n| n.memory.written.iter().any(|w| w.root == variable))
            .collect();
        let node = *self.dice.pick(&writers)?;
        let step = self.mutate(node, node.parent);
        self.replay(trial.parent, node.depth, step)
    }

    /// Plays the calls that led to `state` again, with another step at `depth`.
    fn replay(&mut self, state: State, depth: usize, step: Step) -> Option<State> {
        let mut later: Vec<_> =
            self.corpus.history(state).take_while(|node| node.depth >= depth).cloned().collect();
        let replaced = later.pop().filter(|_| later.len() <= REWRITABLE)?;
        let first: Trial =
            self.attempt(replaced.parent, step).filter(|trial| trial.node.succeeded())?;
        let mut state = self.advance(&first);
        for node in later.iter().rev() {
            if let Some(trial) = self.attempt(state, node.step().clone()) {
                state = self.advance(&trial);
            }
        }
        Some(state)
    }

    /// Replaces mapping keys wherever the call supplies them.
    fn rekey(&mut self, call: &mut Call, old: &[U256], new: &[U256]) -> bool {
        let mut sender = DynSolValue::Address(call.sender);
        let mut changed = false;
        let mut places = leaves_mut(&mut call.arguments);
        let by_sender = self.dice.percent(70);
        places.extend(by_sender.then_some(&mut sender));
        for leaf in places {
            let word = word_of(leaf);
            let options: Vec<_> =
                old.iter().zip(new).filter(|(old, _)| Some(**old) == word).collect();
            if let Some(&(old, &new)) = self.dice.pick(&options) {
                changed |= *old != new && set_word(leaf, new);
            }
        }
        call.sender = sender
            .as_address()
            .filter(|&sender| !actors::is_reserved(sender))
            .unwrap_or(call.sender);
        changed
    }
}
