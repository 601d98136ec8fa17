//! Tries, one by one, the calls back in that could spoil a value cached across an outgoing call.

use alloy_primitives::Address;

use super::{Node, NodeId, Search, Watcher};
use crate::step::{Call, Reentry};

const SENDERS: usize = 4;
const OPENINGS: usize = 3;

impl<W: Watcher> Search<'_, W> {
    /// Re-enters a kept call with each function that writes something that it reads, as each
    /// account that has acted so far: only the owner or the seller may get through.
    pub fn sweep_reentries(&mut self, index: NodeId, end: u64) {
        let outer = self.corpus.nodes[index].clone();
        let mut known: Vec<Address> = Vec::new();
        for node in self.corpus.history(Some(index)) {
            if !known.contains(&node.step().call.sender) {
                known.push(node.step().call.sender);
            }
        }
        for function in self.corpus.successes.indices() {
            let interferes = |node: &&Node| {
                let mut written = node.memory.written.iter();
                node.parent.is_some()
                    && node.run().changes_state()
                    && written.any(|entry| outer.memory.read.contains(&entry.root))
            };
            let worked = self.corpus.successes[function].iter().map(|&i| &self.corpus.nodes[i]);
            let calls: Vec<Call> =
                worked.filter(interferes).map(|node| node.step().call.clone()).collect();
            for &sender in known.iter().take(SENDERS) {
                for during in 0..outer.run().mocked.openings.min(OPENINGS) {
                    let Some(call) = self.rng.pick(&calls).filter(|_| self.spent < end) else {
                        continue;
                    };
                    for sender in [call.sender, sender] {
                        let mut call = Call { sender, ..call.clone() };
                        self.share_index(&outer.step().call, &mut call);
                        let mut step = outer.step().clone();
                        step.reentry =
                            Some(Reentry { during: Some(during), by_callee: false, call });
                        self.attempt(outer.parent, step);
                    }
                }
            }
        }
        self.corpus.settle();
    }
}
