//! Works on one branch that no call has taken, and then on those behind it.

use std::sync::Arc;

use gaswise_evm::{Status, inspectors::Branch};

use super::{Node, NodeId, Search, Watcher, features};
use crate::Side;

const BRANCHES_IN_A_ROW: usize = 5;
const TRIES_PER_BRANCH: usize = 10;

impl<W: Watcher> Search<'_, W> {
    /// None if the kept call passes no such branch.
    pub fn open_branches(&mut self, index: NodeId) -> Option<()> {
        let kept = self.corpus.nodes[index].clone();
        self.untaken(&kept)?;
        let mut node = self.attempt(kept.parent, kept.step().clone())?.node;
        for _ in 0..BRANCHES_IN_A_ROW {
            let Some(beyond) = self.untaken(&node).and_then(|branch| self.take(node, branch))
            else {
                break;
            };
            node = self.pursue(beyond.parent, beyond.step().clone(), 8, false)?.node;
        }
        Some(())
    }

    fn untaken(&mut self, node: &Node) -> Option<Branch> {
        let known = &self.corpus.features;
        let mut open: Vec<_> = node
            .run()
            .trace
            .branches
            .iter()
            .filter(|b| !features::was_run(known, b.other, self.seeding))
            .collect();
        let aimed = |branch: &&Branch| self.watcher.aims_at(Side::Original, branch.other);
        if open.iter().any(aimed) && self.rng.percent(85) {
            open.retain(aimed);
        }
        self.rng.pick(&open).map(|branch| **branch)
    }

    /// Changes what was read and compared just before the branch, until a call goes the other way.
    fn take(&mut self, mut node: Node, mut branch: Branch) -> Option<Node> {
        for _ in 0..TRIES_PER_BRANCH {
            // Cut off at the branch, the run looks like one that a guard stopped there.
            let run = Arc::make_mut(&mut node.original.run);
            run.behaviour.status = Status::Failed;
            run.trace.tests.retain(|test| test.at <= branch.at);
            run.trace.reads.retain(|read| read.at <= branch.at);
            node.rewrite = None;

            let Some(next) = self.retry(&node, true) else { continue };
            if next.node.run().trace.hits.iter().any(|(site, _)| *site == branch.other) {
                return Some(next.node);
            }
            // Several changes may be needed, so one that still gets here is built on.
            let again =
                next.node.run().trace.branches.iter().find(|again| again.other == branch.other);
            if let Some(&again) = again.filter(|_| self.rng.percent(40)) {
                (node, branch) = (next.node, again);
            }
        }
        None
    }
}
