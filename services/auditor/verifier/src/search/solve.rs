//! Makes the two sides of a comparison equal, by the secant method on one number of a sequence.
//!
//! That finds boundaries on computed values, such as points earned over several earlier calls.

use alloy_primitives::{I256, U256};
use gaswise_evm::inspectors::Test;

use super::{Node, NodeId, Search, Trial, Watcher, features, prepare::REWRITABLE};
use crate::{
    Side,
    program::Site,
    step::{Step, leaves, leaves_mut, set_word},
};

const ITERATIONS: usize = 5;

/// A number that a step supplies.
#[derive(Clone, Copy)]
enum Knob {
    Argument(usize),
    Payment,
    Wait,
}

impl Knob {
    fn turn(self, step: &mut Step, to: U256) -> Option<()> {
        match self {
            Self::Argument(leaf) => {
                set_word(leaves_mut(&mut step.call.arguments).get_mut(leaf)?, to).then_some(())?
            }
            Self::Payment => step.call.value = to,
            Self::Wait => step.wait = to.try_into().ok()?,
        }
        Some(())
    }
}

fn tests(node: &Node, side: Side) -> &[Test] {
    match (side, &node.rewrite) {
        (Side::Rewrite, Some(rewrite)) => &rewrite.run.trace.tests,
        _ => &node.run().trace.tests,
    }
}

fn gap(node: &Node, side: Side, site: Site) -> Option<I256> {
    let test = tests(node, side).iter().rfind(|test| test.authored && test.site == site)?;
    Some(I256::from_raw(test.left.wrapping_sub(test.right)))
}

impl<W: Watcher> Search<'_, W> {
    pub fn solve(&mut self, index: NodeId) -> Option<()> {
        let nodes = self.sequence(index, REWRITABLE);
        let last = nodes.last()?;
        let first_run = self.attempt(last.parent, last.step().clone())?.node;
        let side = if first_run.rewrite.is_some() && self.rng.percent(50) {
            Side::Rewrite
        } else {
            Side::Original
        };
        let numeric =
            |test: &&Test| test.authored && test.left.abs_diff(test.right).bit_len() < 128;
        let mut open: Vec<_> = tests(&first_run, side).iter().filter(numeric).collect();
        open.retain(|test| {
            test.left != test.right && !features::was_tied(&self.corpus.features, side, test.site)
        });
        if open.iter().any(|test| self.watcher.aims_at(side, test.site)) {
            open.retain(|test| self.watcher.aims_at(side, test.site));
        }
        let test = **self.rng.pick(&open)?;

        let mut knobs = Vec::new();
        for (at, node) in nodes.iter().enumerate() {
            let (step, function) = (node.step(), &self.setup.program.functions[node.function()]);
            let arguments = leaves(&step.call.arguments).into_iter().enumerate();
            let numbers = arguments
                .filter_map(|(leaf, value)| Some((at, Knob::Argument(leaf), value.as_uint()?.0)));
            knobs.extend(numbers.take(6));
            knobs.extend(function.payable.then_some((at, Knob::Payment, step.call.value)));
            let timed = (5..40).contains(&test.left.max(test.right).bit_len());
            if timed && node.parent.is_some() && (step.wait > 0 || at + 1 == nodes.len()) {
                knobs.push((at, Knob::Wait, U256::from(step.wait)));
            }
        }
        for _ in 0..3 {
            let knob = if self.rng.percent(50) {
                self.rng.pick_late(&knobs)
            } else {
                self.rng.pick(&knobs)
            };
            let &(at, knob, start) = knob?;
            let from = (I256::try_from(start).ok()?, gap(&first_run, side, test.site)?);
            if self.close(&nodes[at..], knob, from, side, test.site).is_some() {
                break;
            }
        }
        Some(())
    }

    /// `from` is the knob's present value, and the gap at that value.
    fn close(
        &mut self,
        nodes: &[Node],
        knob: Knob,
        from: (I256, I256),
        side: Side,
        site: Site,
    ) -> Option<()> {
        let mut gap_at = |value: I256| gap(&self.play_with(nodes, knob, value)?.node, side, site);
        // Far enough to show through a division.
        let stride = from.0.asr(1).max(from.1.saturating_abs());
        let mut probes =
            [from.0.saturating_add(stride), from.0.saturating_sub(stride).max(from.0.asr(1))]
                .into_iter();
        let (mut old, mut new) = (from, probes.find_map(|value| Some((value, gap_at(value)?)))?);
        for _ in 0..ITERATIONS {
            if new.1.is_zero() {
                gap_at(new.0.saturating_add(I256::ONE));
                gap_at(new.0.saturating_sub(I256::ONE));
                return Some(());
            }
            let shift = new
                .1
                .checked_mul(new.0.checked_sub(old.0)?)?
                .checked_div(new.1.checked_sub(old.1)?)?;
            let value = new.0.checked_sub(shift)?;
            (old, new) = (new, (value, gap_at(value)?));
        }
        None
    }

    /// Plays the calls again, with the first one's knob at `value`, and returns the last.
    fn play_with(&mut self, nodes: &[Node], knob: Knob, value: I256) -> Option<Trial> {
        let (first, rest) = nodes.split_first()?;
        let mut step = first.step().clone();
        knob.turn(&mut step, value.try_into().ok()?)?;
        let mut trial = self.attempt(first.parent, step)?;
        for node in rest {
            if !trial.node.succeeded() {
                return None;
            }
            let state = self.advance(&trial);
            trial = self.attempt(state, node.step().clone())?;
        }
        Some(trial)
    }
}
