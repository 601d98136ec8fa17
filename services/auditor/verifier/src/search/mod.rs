//! The coverage-guided search, shared by exploring an original and checking a rewrite.

mod corpus;
mod dictionary;
mod features;
mod frontier;
mod history;
mod mutate;
mod prepare;
mod reentry;
mod seed;
mod solve;
mod steer;
mod values;
mod walk;

use std::sync::Arc;

use alloy_primitives::{Address, U256};
use gaswise_evm::{Scene, Status, sandbox::WEALTH};
use index_vec::{IndexVec, index_vec};

pub use corpus::{Corpus, Node, NodeId, Played, State};
pub use dictionary::Dictionary;

use crate::{
    Fork, Side, actors,
    execute::{Interfaces, Runner, Transaction, World},
    program::{Entry, FunctionId, Program, Site},
    rng::Rng,
    step::{Setting, Step, words},
};

/// The clock stops some 270 years on: past a `uint32`, and far within a `uint40`.
const MAX_ELAPSED: u64 = 1 << 33;
/// Calldata longer than this is no everyday call, and longer than the next is not sent.
const BULKY_BYTES: usize = 2048;
const MAX_CALLDATA: usize = 100_000;
/// Past this many kept calls, new features no longer keep more.
const MAX_NODES: usize = 20_000;
/// A constructor that runs longer than this is not tried with other arguments.
const HEAVY_DEPLOYMENT: u64 = 5_000_000;

/// What stays the same throughout every search on one contract.
pub struct Setup {
    pub program: Arc<Program>,
    pub interfaces: Arc<Interfaces>,
    pub dictionary: Dictionary,
    pub fork: Fork,
    /// The project's other contracts that were deployed for real.
    pub neighbours: World,
    /// Moments of real transactions to go on from.
    pub scenes: Vec<Arc<Scene>>,
}

impl Setup {
    pub fn new(program: Program, fork: Fork) -> Self {
        Self {
            interfaces: Arc::new(Interfaces::new(&program.build)),
            dictionary: Dictionary::new(&program),
            program: Arc::new(program),
            fork,
            neighbours: World::default(),
            scenes: Vec::new(),
        }
    }

    /// The original's world before deployment.
    pub fn genesis(&self) -> World {
        let scenes = self.scenes.iter().map(|scene| (scene, Some(&scene.state)));
        World::genesis(&self.program, actors::CONTRACT).with_scenes(&self.program, scenes)
    }

    pub fn runner(&self, program: &Arc<Program>) -> Runner {
        Runner::new(program, &self.interfaces, self.fork)
    }

    /// Runs a step on the original. The world that comes back is the one that it started in.
    pub fn play(
        &self,
        runner: &mut Runner,
        world: &Arc<World>,
        step: Arc<Step>,
    ) -> Option<(Transaction, Played)> {
        let transaction = Transaction::new(&self.program, world, step)?;
        if transaction.data.len() > MAX_CALLDATA {
            return None;
        }
        let step = &transaction.step;
        let seeds: Vec<_> =
            step.seeds.iter().map(|seed| (seed.address, seed.cell, seed.value)).collect();
        let world = world.before(step, transaction.to, &seeds);
        let run = Arc::new(runner.run(&world, &transaction, None));
        (!world.lacks_reads_of(&run)).then_some((transaction, Played { run, world }))
    }
}

/// Sees every call that the search makes on the original.
pub trait Watcher {
    /// Returns whether to keep the call, or None to forget that it was made.
    fn watch(&mut self, corpus: &Corpus, trial: &mut Node) -> Option<bool>;
    fn aims_at(&self, side: Side, site: Site) -> bool;
    fn is_done(&self) -> bool;
}

impl Watcher for () {
    fn watch(&mut self, _: &Corpus, _: &mut Node) -> Option<bool> {
        Some(false)
    }

    fn aims_at(&self, _: Side, _: Site) -> bool {
        false
    }

    fn is_done(&self) -> bool {
        false
    }
}

pub struct Search<'a, W> {
    pub setup: &'a Setup,
    pub corpus: Corpus,
    pub watcher: W,
    pub rng: Rng,
    /// Values that were compared or returned anywhere.
    pub learned: Vec<U256>,
    /// Instructions run so far, on both sides.
    pub spent: u64,
    /// What had been spent when the last new call was kept.
    pub last_find: u64,
    /// Storage may be set directly, and the contract may be its own sender.
    pub seeding: bool,
    /// The constructor that deployments use.
    pub constructor: FunctionId,
    spent_on: IndexVec<FunctionId, u64>,
    runner: Runner,
}

/// A call that was just made.
pub struct Trial {
    pub node: Node,
    /// Its place in the corpus, if it was kept.
    pub kept: Option<NodeId>,
}

impl<'a, W: Watcher> Search<'a, W> {
    pub fn new(setup: &'a Setup, corpus: Corpus, watcher: W, seed: u64) -> Self {
        Self {
            setup,
            constructor: corpus
                .states
                .first()
                .map_or(FunctionId::new(0), |&root| corpus.nodes[root].function()),
            corpus,
            watcher,
            rng: Rng::new(seed),
            learned: Vec::new(),
            spent: 0,
            last_find: 0,
            seeding: false,
            spent_on: index_vec![0; setup.program.functions.len()],
            runner: setup.runner(&setup.program),
        }
    }

    /// Whether anybody could send or sign as this address.
    pub fn can_act(&self, state: State, address: Address) -> bool {
        let world = self.corpus.world(state);
        let own = address == world.subject || world.accounts.contains_key(&address);
        !own && !actors::is_reserved(address) || world.is_neighbour(address) && !address.is_zero()
    }

    /// Makes a call, and keeps it if it is new. None if it cannot be made, or ran out of gas.
    pub fn attempt(&mut self, parent: State, step: Step) -> Option<Trial> {
        self.spent += 50;
        let inner = step.reentry.as_ref().map(|reentry| &reentry.call);
        let calls = || inner.into_iter().chain([&step.call]);
        let world = self.corpus.world(parent);
        let is_real = |sender| world.scene_of(&step).unwrap_or(world).is_neighbour(sender);
        let forged = !step.seeds.is_empty()
            || calls().any(|call| !self.can_act(parent, call.sender) && !is_real(call.sender));
        let impossible = forged && !self.seeding
            || calls().any(|call| {
                actors::is_reserved(call.sender) && !is_real(call.sender)
                    || call.value > WEALTH / U256::from(10)
            })
            || !self.can_act(parent, step.signer)
            || step.forced_ether > WEALTH / U256::from(100)
            || world.elapsed.saturating_add(step.wait) > MAX_ELAPSED
            || calls().any(|call| self.is_disguised(call));
        let is_heavy = |&root: &NodeId| self.corpus.nodes[root].run().cost > HEAVY_DEPLOYMENT;
        let redeploys = parent.is_none() && step.setting == Setting::Direct;
        if impossible
            || redeploys && self.corpus.states.first().is_some_and(is_heavy)
            || self.watcher.is_done()
        {
            return None;
        }
        let (transaction, original) = self.setup.play(&mut self.runner, world, Arc::new(step))?;
        let before = self.corpus.history(parent).next();
        let mut node = Node {
            parent,
            depth: before.map_or(0, |before| before.depth + 1),
            seeded: forged || before.is_some_and(|before| before.seeded),
            bulky: parent.is_some() && transaction.data.len() > BULKY_BYTES
                || before.is_some_and(|b| b.bulky),
            transaction,
            original,
            rewrite: None,
            memory: Arc::default(),
        };
        let wanted = (node.run().status != Status::Exhausted)
            .then(|| self.watcher.watch(&self.corpus, &mut node));
        let cost = node.run().cost + node.rewrite.as_ref().map_or(0, |rewrite| rewrite.run.cost);
        self.spent += cost;
        self.spent_on[node.function()] += cost;
        let wanted = wanted??;

        let known = &mut self.corpus.features;
        let mut new = features::note(known, Side::Original, node.seeded, node.step(), node.run());
        if let Some(rewrite) = &node.rewrite {
            new |= features::note(known, Side::Rewrite, node.seeded, node.step(), &rewrite.run);
        }
        if let Some(word) = words(&node.run().output).next().filter(|_| node.succeeded()) {
            self.learn(word);
        }
        let mut trial = Trial { node, kept: None };
        if wanted || new && self.corpus.nodes.len() < MAX_NODES {
            self.last_find = self.spent;
            self.keep(&mut trial);
        }
        Some(trial)
    }

    /// Notes what a call of the rewrite covered, when it was made outside the search.
    pub fn note_replayed(&mut self, index: NodeId) {
        let node = &self.corpus.nodes[index];
        if let Some(rewrite) = &node.rewrite {
            features::note(
                &mut self.corpus.features,
                Side::Rewrite,
                false,
                &node.transaction.step,
                &rewrite.run,
            );
        }
    }

    pub fn keep(&mut self, trial: &mut Trial) {
        let index = *trial.kept.get_or_insert_with(|| self.corpus.push(&trial.node));
        self.corpus.keep(index);
    }

    /// The state after a call.
    pub fn advance(&mut self, trial: &Trial) -> State {
        if !trial.node.changes_state() {
            return trial.node.parent;
        }
        self.spent += 300;
        trial.kept.or_else(|| Some(self.corpus.push(&trial.node)))
    }

    /// Calldata meant for the fallback that names a function would be a malformed call to it.
    fn is_disguised(&self, call: &crate::step::Call) -> bool {
        let functions = &self.setup.program.functions;
        let fallback = &functions[call.function];
        if fallback.entry != Entry::Fallback {
            return false;
        }
        let data = call.data(&self.setup.program);
        functions.iter().any(|function| match &function.entry {
            Entry::Selector(selector) => data.starts_with(&selector[..]),
            Entry::Receive => data.is_empty() && function.contract == fallback.contract,
            _ => false,
        })
    }

    pub fn any_function(&mut self) -> FunctionId {
        FunctionId::new(self.rng.below(self.setup.program.functions.len()))
    }
}
