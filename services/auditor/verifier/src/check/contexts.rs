//! Makes the kept calls again where an account with plenty of gas would not: with malformed
//! calldata, on another account's storage, among real neighbours, and after thousands of others.
//!
//! These calls are compared and never kept, so they reach no line and yield no figure.

use std::{collections::BTreeSet, sync::Arc};

use alloy_primitives::U256;

use index_vec::IndexVec;

use super::{
    checker::Checker,
    pair::{Turn, Worlds},
};
use crate::{
    program::{FunctionId, Shape},
    search::{Corpus, Node, NodeId, State},
    step::{Malformed, Setting, Step, leaves, leaves_mut, set_word},
};

/// How many different paths through a function get malformed calldata, and in how many words.
const MALFORMED_PATHS: usize = 6;
const MALFORMED_WORDS: usize = 24;
/// After how many repeats of a call the changed functions are tried. Up to the third, a contract
/// can still call itself that deep, though an internal recursion overflows the stack.
const CHECKPOINTS: [usize; 5] = [140, 200, 260, 1100, 2100];
/// A long sequence of one call is tried only for calls cheaper than this.
pub const REPEATABLE_COST: u64 = 4_000;
const DAY: u64 = 86_400;

pub struct Contexts<'a, 'b> {
    corpus: &'a Corpus,
    checker: &'a mut Checker<'b>,
    /// Instructions left, on both sides together.
    budget: u64,
}

/// Steps from deployment on, and where they lead.
#[derive(Clone)]
struct Sequence {
    steps: Vec<Arc<Step>>,
    worlds: Worlds,
}

impl<'a, 'b> Contexts<'a, 'b> {
    pub fn new(corpus: &'a Corpus, checker: &'a mut Checker<'b>, budget: u64) -> Self {
        Self { corpus, checker, budget }
    }

    /// Sets a stray bit in each word of the changed functions' calldata, and cuts it short. A
    /// `memory` parameter is checked on entry, and a `calldata` one only where it is read.
    pub fn malformed_calldata(&mut self) {
        let functions = &self.checker.pair.setup.program.functions;
        let is_nested = |shape: &Shape| !matches!(shape, Shape::Leaf(..));
        let mut nodes = self.changed_calls();
        nodes.retain(|node| functions[node.function()].inputs.fields().iter().any(is_nested));
        // A path that ends early reads the least, and only an array with items has any to spoil.
        nodes.retain(|node| node.step().with_empty_arrays().is_some() || !has_arrays(node));
        nodes.sort_by_key(|node| node.run().trace.hits.len());
        nodes.dedup_by_key(|node| (node.function(), node.run().trace.hits.len()));
        for path in 0..MALFORMED_PATHS {
            for function in functions.indices() {
                let node = nodes.iter().filter(|node| node.function() == function).nth(path);
                let Some(node) = node else { continue };
                let Some(sequence) = self.sequence(node.parent) else { continue };
                let words = node.transaction.data.len().saturating_sub(4) / 32;
                let bits = (0..words.min(MALFORMED_WORDS))
                    .flat_map(|word| [Malformed::HighBit(word), Malformed::LowBit(word)]);
                for malformed in bits.chain([Malformed::Cut]) {
                    let step = Step { malformed: Some(malformed), ..node.step().clone() };
                    self.try_after(&sequence, step);
                }
            }
        }
    }

    /// Makes every kept call again, from a deployment in another setting.
    pub fn in_setting(&mut self, setting: Setting) {
        let corpus = self.corpus;
        let moved = |node: &Node| match node.parent {
            Some(_) => Arc::clone(&node.transaction.step),
            None => Arc::new(Step { setting, ..node.step().clone() }),
        };
        let genesis = self.checker.pair.genesis(setting);
        let mut after = IndexVec::<NodeId, Option<Worlds>>::new();
        for (index, node) in corpus.nodes.iter_enumerated() {
            let before = node.parent.map_or(Some(&genesis), |parent| after[parent].as_ref());
            let steps = || {
                let mut steps = Vec::from_iter(corpus.history(Some(index)).map(moved));
                steps.reverse();
                steps
            };
            let usable = !node.seeded && node.rewrite.is_some();
            let turn =
                before.filter(|_| usable).and_then(|worlds| self.play(worlds, moved(node), steps));
            after.push(turn.map(|turn| turn.after()));
        }
    }

    /// Repeats each call that feeds the changed functions, and tries those on what it has built up.
    /// That finds thresholds, deep recursion and memory that grows with a loop.
    pub fn long_runs(&mut self) {
        let corpus = self.corpus;
        let mut seen = BTreeSet::new();
        let mut changed = self.changed_calls();
        changed.reverse();
        changed.retain(|node| seen.insert(node.function()));
        let read = BTreeSet::from_iter(changed.iter().flat_map(|node| &node.memory.read));
        let feeds = |node: &&Node| {
            is_plain(node)
                && node.run().changes_state()
                && node.run().cost < REPEATABLE_COST
                && node.memory.written.iter().any(|origin| read.contains(&origin.root))
        };
        let largest = |function: FunctionId| {
            let calls = corpus.successes[function].iter().map(|&index| &corpus.nodes[index]);
            calls.filter(feeds).max_by_key(|node| size_of_amounts(node.step()))
        };
        let mut writers = Vec::from_iter(corpus.successes.indices().filter_map(largest));
        writers.sort_by_key(|node| !seen.contains(&node.function()));

        // Recursion may also be as deep as an argument says.
        for node in &changed {
            if let Some(sequence) = self.sequence(node.parent) {
                CHECKPOINTS.iter().for_each(|&count| self.try_long(&sequence, node, count));
            }
        }
        for writer in &writers {
            let Some(mut sequence) = self.sequence(writer.parent) else { continue };
            // What the other functions write is then not zero, unless that shuts this one out.
            for other in writers.iter().filter(|other| other.function() != writer.function()) {
                let mut longer = sequence.clone();
                if self.extend(&mut longer, &repeatable(other))
                    && self.extend(&mut longer.clone(), &repeatable(writer))
                {
                    sequence = longer;
                }
            }
            let (fuller, start) = (with_full_bytes(&repeatable(writer)), sequence.steps.len());
            let mut trial = sequence.clone();
            let takes_more = (0..3).all(|_| self.extend(&mut trial, &fuller));
            let step = if takes_more { fuller } else { repeatable(writer) };
            for count in CHECKPOINTS {
                while sequence.steps.len() < start + count && self.extend(&mut sequence, &step) {}
                if sequence.steps.len() < start + count {
                    break;
                }
                changed.iter().for_each(|node| self.try_long(&sequence, node, count));
            }
        }
    }

    /// Makes a call with all the gas there is: as it was, and with `count` for each of its numbers.
    fn try_long(&mut self, sequence: &Sequence, node: &Node, count: usize) {
        let step = Step { long: true, ..node.step().clone() };
        let mut counted = step.clone();
        for leaf in leaves_mut(&mut counted.call.arguments) {
            if leaf.as_uint().is_some() {
                set_word(leaf, U256::from(count));
            }
        }
        if counted != step {
            self.try_after(sequence, counted);
        }
        self.try_after(sequence, step);
    }

    /// The everyday calls that ran a changed function to its end.
    fn changed_calls(&self) -> Vec<&'a Node> {
        let nodes = self.corpus.nodes.iter();
        nodes.filter(|node| is_plain(node) && self.checker.aim.is_entered(node)).collect()
    }

    fn sequence(&self, state: State) -> Option<Sequence> {
        let last = self.corpus.history(state).next()?;
        let worlds = [&last.original, last.rewrite.as_ref()?].map(|side| Arc::clone(&side.world));
        Some(Sequence { steps: self.corpus.steps(state), worlds })
    }

    /// Adds a step, if it changes the state.
    fn extend(&mut self, sequence: &mut Sequence, step: &Arc<Step>) -> bool {
        let turn = self.try_after(sequence, Arc::clone(step));
        let Some(turn) = turn.filter(|turn| turn.sides[0].run.changes_state()) else {
            return false;
        };
        sequence.steps.push(Arc::clone(step));
        sequence.worlds = turn.after();
        true
    }

    fn try_after(&mut self, sequence: &Sequence, step: impl Into<Arc<Step>>) -> Option<Turn> {
        let step = step.into();
        let steps = || sequence.steps.iter().chain([&step]).cloned().collect();
        self.play(&sequence.worlds, Arc::clone(&step), steps)
    }

    /// `steps` gives the whole sequence, in case this step shows a difference.
    fn play(
        &mut self,
        worlds: &Worlds,
        step: Arc<Step>,
        steps: impl FnOnce() -> Vec<Arc<Step>>,
    ) -> Option<Turn> {
        if self.budget == 0 || self.checker.found.is_some() {
            return None;
        }
        let before = self.checker.pair.spent;
        let turn = self.checker.probe(worlds, step, steps);
        self.budget = self.budget.saturating_sub(self.checker.pair.spent - before);
        turn
    }
}

fn is_plain(node: &Node) -> bool {
    let compared = node.parent.is_some() && node.rewrite.is_some();
    compared && node.succeeded() && node.step().is_ordinary() && !node.seeded && !node.bulky
}

fn has_arrays(node: &Node) -> bool {
    let fields = node.step().call.arguments.as_tuple().unwrap_or_default();
    fields.iter().any(|field| field.as_array().is_some())
}

/// Larger amounts cross a threshold sooner, but those near overflow cannot be added up for long.
fn size_of_amounts(step: &Step) -> U256 {
    let numbers = leaves(&step.call.arguments).into_iter().filter_map(|leaf| leaf.as_uint());
    let largest = numbers.map(|(number, _)| number).max().unwrap_or_default();
    if largest.bit_len() <= 80 { largest } else { U256::ZERO }
}

/// The step with each `uint8` and `uint16` at its largest, which the search has no reason to keep.
fn with_full_bytes(step: &Step) -> Arc<Step> {
    let mut step = step.clone();
    for leaf in leaves_mut(&mut step.call.arguments) {
        if let Some((_, bits @ ..=16)) = leaf.as_uint() {
            set_word(leaf, U256::MAX >> (256 - bits));
        }
    }
    Arc::new(step)
}

/// Thousands of repeats must stay within the time and the ether that there can be.
fn repeatable(node: &Node) -> Arc<Step> {
    let step = node.step().clone();
    Arc::new(Step { wait: step.wait.min(DAY), forced_ether: U256::ZERO, ..step })
}
