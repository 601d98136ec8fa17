//! The calls worth keeping, as a tree: each one starts from the world that its parent left.

use std::sync::Arc;

use alloy_primitives::{
    U256,
    map::{HashMap, HashSet},
};
use gaswise_bytecode::storage::Origin;
use gaswise_evm::{Effect, sandbox::Mode};
use index_vec::{IndexVec, define_index_type, index_vec};

use crate::{
    Side, actors,
    execute::{Run, Transaction, World},
    program::FunctionId,
    step::{Step, leaves, word_of, words},
};

define_index_type! {
    /// A call in the corpus.
    pub struct NodeId = u32;
}

/// The world after a node, or before deployment.
pub type State = Option<NodeId>;

/// How much of one call is remembered for later calls to reuse.
const REMEMBERED: usize = 12;

#[derive(Clone)]
pub struct Node {
    pub parent: State,
    pub transaction: Transaction,
    pub original: Played,
    pub rewrite: Option<Played>,
    pub depth: usize,
    /// It, or a call before it, did something that no transaction can.
    pub seeded: bool,
    /// It, or a call before it, had unusually long arguments.
    pub bulky: bool,
    pub memory: Arc<Memory>,
}

/// One side of a node.
#[derive(Clone)]
pub struct Played {
    pub run: Arc<Run>,
    /// Before the run while the node is on trial, and after it once it is in the corpus.
    pub world: Arc<World>,
}

#[derive(Default)]
pub struct Memory {
    /// Values that the call took, stored, logged or returned.
    pub words: Vec<U256>,
    pub written: Vec<Origin>,
    /// The slots of the variables that it read.
    pub read: Vec<U256>,
}

impl Node {
    pub fn step(&self) -> &Step {
        &self.transaction.step
    }

    pub fn function(&self) -> FunctionId {
        self.step().call.function
    }

    pub fn run(&self) -> &Run {
        &self.original.run
    }

    pub fn runs(&self) -> impl Iterator<Item = (Side, &Run)> {
        let rewrite = self.rewrite.as_ref().map(|played| (Side::Rewrite, &*played.run));
        [(Side::Original, self.run())].into_iter().chain(rewrite)
    }

    /// The function itself ran to its end.
    pub fn succeeded(&self) -> bool {
        self.run().succeeded()
            && !(self.step().mode == Mode::Twice && self.run().mocked.reentry_failed)
    }

    /// On either side.
    pub fn changes_state(&self) -> bool {
        self.run().changes_state()
            || self.rewrite.as_ref().is_some_and(|rewrite| rewrite.run.changes_state())
    }

    fn remember(&self) -> Memory {
        let (run, call) = (self.run(), &self.step().call);
        let mut memory = Memory::default();
        for write in run.writes.iter().take(4 * REMEMBERED) {
            add_new(&mut memory.written, run.preimages.origin(write.slot));
        }
        for read in run.trace.reads.iter().take(4 * REMEMBERED) {
            add_new(&mut memory.read, run.preimages.origin(read.slot).root);
        }
        let logged = run.effects.iter().take(4).filter_map(|effect| match effect {
            Effect::Log(log) => Some(
                log.topics()
                    .iter()
                    .skip(1)
                    .map(|&topic| topic.into())
                    .chain(words(&log.data.data).take(4)),
            ),
            _ => None,
        });
        let seen = (leaves(&call.arguments).into_iter().filter_map(word_of).take(REMEMBERED))
            .chain([actors::to_word(call.sender), call.value])
            .chain(words(&run.output).take(REMEMBERED))
            .chain(logged.flatten())
            .chain(run.writes.iter().take(REMEMBERED).map(|write| write.value))
            .chain(
                memory
                    .written
                    .iter()
                    .take(REMEMBERED)
                    .flat_map(|origin| origin.keys.iter().copied()),
            );
        for word in seen.filter(|word| !word.is_zero()) {
            add_new(&mut memory.words, word);
        }
        memory
    }
}

fn add_new<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}

#[derive(Clone)]
pub struct Corpus {
    pub genesis: Arc<World>,
    /// Parents come before their children.
    pub nodes: IndexVec<NodeId, Node>,
    /// For each node of the walk in progress, whether it stays. Those nodes come last.
    unsettled: Vec<bool>,
    /// The nodes that are worth going on from.
    pub states: Vec<NodeId>,
    pub tried: IndexVec<FunctionId, Vec<NodeId>>,
    pub successes: IndexVec<FunctionId, Vec<NodeId>>,
    /// By the slot of a variable: nodes that write it, and functions that read it.
    pub writers: HashMap<U256, Vec<NodeId>>,
    pub readers: HashMap<U256, Vec<FunctionId>>,
    pub features: HashSet<u64>,
}

impl Corpus {
    pub fn new(genesis: World, functions: usize) -> Self {
        Self {
            genesis: Arc::new(genesis),
            nodes: IndexVec::new(),
            unsettled: Vec::new(),
            states: Vec::new(),
            tried: index_vec![Vec::new(); functions],
            successes: index_vec![Vec::new(); functions],
            writers: HashMap::default(),
            readers: HashMap::default(),
            features: HashSet::default(),
        }
    }

    pub fn world(&self, state: State) -> &Arc<World> {
        state.map_or(&self.genesis, |index| &self.nodes[index].original.world)
    }

    /// The node of a state, then its parent, and so on back to deployment.
    pub fn history(&self, state: State) -> impl Iterator<Item = &Node> {
        let node = |state: State| state.map(|index| &self.nodes[index]);
        std::iter::successors(node(state), move |child| node(child.parent))
    }

    /// The steps that lead to a state, from deployment on.
    pub fn steps(&self, state: State) -> Vec<Arc<Step>> {
        let mut steps =
            Vec::from_iter(self.history(state).map(|n| Arc::clone(&n.transaction.step)));
        steps.reverse();
        steps
    }

    /// Adds a trial to the walk in progress.
    pub fn push(&mut self, trial: &Node) -> NodeId {
        let finish = |played: &Played| Played {
            world: played.world.after(trial.step(), &played.run),
            run: Arc::new(played.run.for_keeping()),
        };
        self.nodes.push(Node {
            transaction: trial.transaction.clone(),
            original: finish(&trial.original),
            rewrite: trial.rewrite.as_ref().map(finish),
            memory: Arc::new(trial.remember()),
            ..*trial
        });
        self.unsettled.push(false);
        self.nodes.last_idx()
    }

    /// Makes a node outlast the walk, and with it the calls that lead to it.
    pub fn keep(&mut self, index: NodeId) {
        let settled = self.nodes.len() - self.unsettled.len();
        let mut state = Some(index);
        while let Some(index) = state.filter(|&index| index >= settled) {
            self.unsettled[index.index() - settled] = true;
            state = self.nodes[index].parent;
        }
    }

    /// Ends a walk: drops the nodes that nothing kept, and indexes the others.
    pub fn settle(&mut self) {
        let settled = self.nodes.len() - self.unsettled.len();
        let mut moved = Vec::new();
        for (mut node, kept) in self
            .nodes
            .split_off(settled.into())
            .into_iter()
            .zip(std::mem::take(&mut self.unsettled))
        {
            moved.push(self.nodes.next_idx());
            if kept {
                node.parent = node
                    .parent
                    .map(|parent| parent.index().checked_sub(settled).map_or(parent, |i| moved[i]));
                self.index(&node);
                self.nodes.push(node);
            }
        }
    }

    fn index(&mut self, node: &Node) {
        let (index, function) = (self.nodes.next_idx(), node.function());
        self.tried[function].push(index);
        if node.succeeded() {
            self.successes[function].push(index);
        }
        for &variable in &node.memory.read {
            add_new(self.readers.entry(variable).or_default(), function);
        }
        if node.run().changes_state() && (!node.bulky || self.states.is_empty()) {
            self.states.push(index);
            for origin in &node.memory.written {
                let writers = self.writers.entry(origin.root).or_default();
                if writers.last() != Some(&index) {
                    writers.push(index);
                }
            }
        }
    }
}
