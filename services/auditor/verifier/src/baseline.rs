//! Explores an original once, for all of its rewrites.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use alloy_primitives::{Selector, U256};
use gaswise_evm::{Scene, State, Status};
use serde::{Deserialize, Serialize};

use crate::{
    Build, Check, Comparison, ContractId, Delegation, Effort, Error, Options,
    actors::PROXY,
    check::{self, Narrator},
    execute::{World, selector_of},
    one_off,
    program::{Entry, FunctionId, MAIN, Program, address_of},
    scenes,
    search::{Corpus, Node, NodeId, Search, Setup},
    step::Setting,
};

/// Instructions to explore for: a base, and more for each byte of code.
const BASE_BUDGET: u64 = 4_000_000;
const BUDGET_PER_BYTE: u64 = 2_000;

const THOROUGH_FACTOR: u64 = 6;
const DEPLOYMENT_BUDGET: u64 = 60_000_000;
const NEIGHBOUR_BUDGET: u64 = 6_000_000;
/// How many everyday calls of each function to add for measuring gas, and how often to try.
const SAMPLES: usize = 8;
const SAMPLE_TRIES: usize = 20;

/// An original contract, with the calls that reach its code.
pub struct Baseline {
    pub(crate) setup: Setup,
    pub(crate) corpus: Corpus,
    pub(crate) learned: Vec<U256>,
    /// The functions that succeed only once.
    pub(crate) one_offs: BTreeSet<FunctionId>,
    pub(crate) delegation: Delegation,
    pub(crate) seed: u64,
}

/// How far the search got with a state-changing function.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FunctionReach {
    pub signature: String,
    /// Some sequence of transactions ran it to success. Seeded storage does not count.
    pub exercised: bool,
}

impl Baseline {
    pub fn explore(
        original: &Build,
        contract: &ContractId,
        options: &Options,
    ) -> Result<Self, Error> {
        Self::explore_from(original, contract, options, &[])
    }

    /// Also explores from real states. With any of those, the constructor need not succeed.
    pub fn explore_from(
        original: &Build,
        contract: &ContractId,
        options: &Options,
        scenes: &[Scene],
    ) -> Result<Self, Error> {
        let arguments = options.constructor_arguments.clone().filter(|bytes| !bytes.is_empty());
        let program = Program::new(original, contract, arguments.map(Into::into))?;
        let shared = scenes.iter().cloned().map(Arc::new).collect();
        let setup = Setup { scenes: shared, ..Setup::new(program, options.fork) };
        let program = &setup.program;
        let corpus = Corpus::new(setup.genesis(), program.functions.len());
        let mut search = Search::new(&setup, corpus, (), options.seed);
        let deployed = deploy(&mut search, DEPLOYMENT_BUDGET).map(|()| initialize(&mut search));
        scenes::enter(&mut search, scenes);
        if search.corpus.states.is_empty() {
            deployed?;
        }

        let budget = BASE_BUDGET + BUDGET_PER_BYTE * program.size();
        let budget =
            if options.effort == Effort::Thorough { budget * THOROUGH_FACTOR } else { budget };
        let end = search.spent + budget;
        while search.spent < end.min(search.last_find + budget / 3) {
            search.wander();
        }
        sample(&mut search);
        let Search { corpus, learned, .. } = search;
        let one_offs = one_off::functions(&setup, &corpus);
        Ok(Self {
            setup,
            corpus,
            learned,
            one_offs,
            delegation: options.delegation,
            seed: options.seed,
        })
    }

    /// Runs a rewrite against this original. The rewrite's build must hold [`Self::contracts`].
    pub fn check(&self, rewrite: &Build, check: &Check) -> Result<Comparison, Error> {
        self.check_from(rewrite, check, &[])
    }

    /// Also compares from the scenes for which `states` gives the rewrite's own state.
    pub fn check_from(
        &self,
        rewrite: &Build,
        check: &Check,
        states: &[Option<State>],
    ) -> Result<Comparison, Error> {
        check::run(self, rewrite, check, states)
    }

    /// The contract, the libraries that it links, and the contracts that it creates.
    pub fn contracts(&self) -> Vec<ContractId> {
        self.setup.program.contracts.iter().map(|contract| contract.id.clone()).collect()
    }

    /// The contract's own state-changing functions.
    pub fn functions(&self) -> Vec<FunctionReach> {
        let functions = self.setup.program.functions.iter().zip(&self.corpus.successes);
        functions
            .filter(|(function, _)| {
                function.contract == MAIN && function.writes && !function.deploys()
            })
            .map(|(function, successes)| FunctionReach {
                signature: function.signature.clone(),
                exercised: !successes.is_empty(),
            })
            .collect()
    }

    /// False when no constructor arguments were given, or made-up ones had to replace them.
    pub fn used_given_arguments(&self) -> bool {
        let root = &self.corpus.nodes[self.corpus.states[0]];
        matches!(self.setup.program.functions[root.function()].entry, Entry::Constructor(Some(_)))
    }

    /// The names of the functions that the contract calls, and that only mocks answer so far.
    pub fn mocked_functions(&self) -> BTreeSet<String> {
        let declared =
            self.mocked_selectors().into_iter().filter_map(|s| self.setup.interfaces.get(s));
        declared.map(|declared| declared.function.name.clone()).collect()
    }

    fn mocked_selectors(&self) -> BTreeSet<Selector> {
        let routes = self.setup.neighbours.neighbours.as_ref().map_or(&[][..], |real| &real.routes);
        let asked = self.corpus.nodes.iter().flat_map(|node| node.run().asked());
        let selectors = asked.filter_map(|answer| selector_of(&answer.data));
        selectors.filter(|selector| routes.iter().all(|(routed, _)| routed != selector)).collect()
    }

    /// Deploys another contract of the project, if it has a function that only mocks answer so far.
    /// Every check then also compares the sides with that contract answering.
    pub fn add_neighbour(&mut self, build: &Build, contract: &ContractId) -> Result<(), Error> {
        let setup = Setup::new(Program::new(build, contract, None)?, self.setup.fork);
        let (program, address, mocked) =
            (&setup.program, address_of(contract), self.mocked_selectors());
        let selectors = program.main().artifact.abi.functions().map(|function| function.selector());
        let routes = Vec::from_iter(selectors.filter(|s| mocked.contains(s)).map(|s| (s, address)));
        if routes.is_empty() {
            return Ok(());
        }
        let corpus = Corpus::new(World::genesis(program, address), program.functions.len());
        let mut search = Search::new(&setup, corpus, (), self.seed);
        deploy(&mut search, NEIGHBOUR_BUDGET)?;
        let deployed = search.corpus.world(search.corpus.states.first().copied());
        self.setup.neighbours.add_neighbours(deployed, &routes);
        Ok(())
    }

    /// Whether a real transaction ran the contract on another account's storage.
    pub(crate) fn is_delegated_to(&self) -> bool {
        let code = |bytes| gaswise_bytecode::metadata::split(bytes).0.len();
        let own = code(&self.setup.program.main().runtime.bytes);
        let mut scenes = self.setup.scenes.iter().filter(|scene| !scene.creates);
        scenes.any(|scene| {
            scene.state.accounts.get(&scene.to).is_some_and(|to| code(to.code.bytes()) != own)
        })
    }

    /// Whether the contract only works behind a proxy.
    pub(crate) fn is_proxied(&self) -> bool {
        self.corpus.nodes.iter().any(|node| node.transaction.to == Some(PROXY))
    }
}

/// Tries the real arguments, then made-up ones, until the constructor succeeds.
fn deploy(search: &mut Search<()>, budget: u64) -> Result<(), Error> {
    let program = &search.setup.program;
    let constructors = program.functions.iter().take_while(|function| function.deploys()).count();
    let mut failures = BTreeMap::<_, usize>::new();
    for constructor in program.functions.indices().take(constructors) {
        search.constructor = constructor;
        let (end, mut tries) = (search.spent + budget / constructors as u64, 0);
        while search.spent < end && tries < 300 {
            let step = if tries < 3 {
                let style = search.style(None, 0);
                search.fresh_step(constructor, style)
            } else {
                search.compose(constructor, None, 10)
            };
            let trial = search.pursue(None, step, 12, false);
            search.corpus.settle();
            if !search.corpus.states.is_empty() {
                return Ok(());
            }
            let trial = trial.filter(|trial| trial.node.run().status != Status::Endless);
            *failures.entry(trial.map(|trial| trial.node.run().output.clone())).or_default() += 1;
            tries += 1;
        }
    }
    let usual = failures.into_iter().max_by_key(|(_, count)| *count).and_then(|(output, _)| output);
    Err(Error::NotDeployable(match usual {
        Some(output) => format!("its constructor {}", Narrator::new(search.setup).failure(&output)),
        None => {
            let (fork, gas) = (search.setup.fork, search.setup.fork.transaction_gas_limit());
            format!("its constructor needs more than the {gas} gas of a transaction under {fork}")
        }
    }))
}

/// Calls the initializers. If the constructor has locked them, as an upgradeable contract's does,
/// the contract is also run behind a proxy.
fn initialize(search: &mut Search<()>) {
    let functions = search.setup.program.functions.iter_enumerated();
    let initializers: Vec<_> = functions
        .filter(|(_, f)| f.contract == MAIN && f.initializes())
        .map(|(index, _)| index)
        .collect();
    let try_all = |search: &mut Search<()>, state| {
        for &function in initializers.iter().cycle().take(24 * initializers.len()) {
            if search.corpus.successes[function].len() < 3 {
                let step = search.compose(function, state, 0);
                search.pursue(state, step, 10, false);
                search.corpus.settle();
            }
        }
        initializers.iter().any(|&function| !search.corpus.successes[function].is_empty())
    };
    let root = search.corpus.states[0];
    if initializers.is_empty() || try_all(search, Some(root)) {
        return;
    }
    let direct = search.corpus.clone();
    let mut step = search.corpus.nodes[root].step().clone();
    step.setting = Setting::Proxy;
    if let Some(mut trial) = search.attempt(None, step) {
        search.keep(&mut trial);
        search.corpus.settle();
        if try_all(search, search.corpus.states.last().copied()) {
            return;
        }
    }
    search.corpus = direct;
}

/// Adds everyday calls in lived-in states, since the calls that coverage keeps are the odd ones.
fn sample(search: &mut Search<()>) {
    let functions = &search.setup.program.functions;
    for (index, function) in functions.iter_enumerated() {
        if function.deploys() || search.corpus.successes[index].is_empty() {
            continue;
        }
        // A getter costs the same every time.
        let mut wanted =
            if function.writes || search.corpus.tried[index].len() > 3 { SAMPLES } else { 1 };
        let end = search.spent + BASE_BUDGET / 4;
        for _ in 0..SAMPLE_TRIES {
            let states = [search.pick_state(), search.pick_state()];
            let depth = |state: &Option<NodeId>| state.map(|node| search.corpus.nodes[node].depth);
            let state = states.into_iter().max_by_key(depth).flatten();
            let style = search.style(state, 0);
            let step = search.fresh_step(index, style);
            let trial = search.pursue(state, step, 4, false);
            let everyday = |node: &Node| {
                let acts = !function.writes
                    || node.run().changes_state()
                    || !node.run().effects.is_empty();
                node.succeeded() && node.step().is_ordinary() && acts
            };
            if let Some(mut trial) = trial.filter(|trial| everyday(&trial.node)) {
                search.keep(&mut trial);
                wanted -= 1;
            }
            search.corpus.settle();
            if wanted == 0 || search.spent > end {
                break;
            }
        }
    }
}
