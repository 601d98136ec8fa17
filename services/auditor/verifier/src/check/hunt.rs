//! The search that is aimed at one rewrite's changes.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use revm::bytecode::opcode::ORIGIN;

use super::{
    checker::Checker,
    contexts::{Contexts, REPEATABLE_COST},
};
use crate::{
    Delegation, Effort, Side,
    execute::Run,
    program::FunctionId,
    search::{Node, NodeId, Search, Watcher},
    step::Setting,
};

/// Instructions, on both sides together: a base, and more for each byte of code.
const BASE_BUDGET: u64 = 5_000_000;
const BUDGET_PER_BYTE: u64 = 400;
const THOROUGH_FACTOR: u64 = 16;
const LONG_RUNS_BUDGET: u64 = 40_000_000;
/// Past a `uint8` counter.
const LONG_REPEAT: usize = 260;
const MAX_MISSED_FUNCTIONS: usize = 6;
const TIE_TRIES: usize = 6;
const SWEEPS: usize = 4;
const RELAYED_PER_FUNCTION: usize = 4;

type Hunt<'a, 'b> = Search<'a, Checker<'b>>;

pub fn hunt(search: &mut Hunt, effort: Effort, delegation: Delegation) {
    if search.watcher.is_done() {
        return;
    }
    for index in search.corpus.nodes.indices() {
        search.note_replayed(index);
    }
    let budget = BASE_BUDGET + BUDGET_PER_BYTE * search.setup.program.size();
    let budget = if effort == Effort::Thorough { budget * THOROUGH_FACTOR } else { budget };
    // Changed code that the baseline missed is first searched for by honest means.
    reach(search, budget, effort);
    empty_arrays(search, budget / 4);
    probe_edges(search, budget / 2);
    relay_calls(search, budget / 2);
    sweep_reentries(search, budget / 2);
    around(search, budget, false);
    if effort == Effort::Thorough {
        repeat_calls(search, budget / 4);
    }
    other_contexts(search, budget, effort, delegation);
    search.seeding = true;
    reach(search, budget, effort);
    if search.watcher.firsts.iter().any(|node| node.seeded) {
        probe_edges(search, budget / 4);
        around(search, budget / 2, false);
    }
}

/// Searches for the changed code that has yet to run. A quick search has little to share out, so
/// there each such function brings a budget of its own.
fn reach(search: &mut Hunt, budget: u64, effort: Effort) {
    let functions = match effort {
        Effort::Quick => search.watcher.aim.functions_missed().clamp(1, MAX_MISSED_FUNCTIONS),
        Effort::Thorough => 1,
    };
    around(search, budget * functions as u64, true);
}

fn other_contexts(search: &mut Hunt, budget: u64, effort: Effort, delegation: Delegation) {
    let Search { corpus, watcher: checker, setup, .. } = search;
    Contexts::new(corpus, checker, budget / 2).malformed_calldata();
    let settings = [
        (Setting::Proxy, delegation >= Delegation::Proxy),
        (Setting::Module, delegation == Delegation::Module),
        (Setting::Neighbours, setup.neighbours.neighbours.is_some()),
    ];
    for (setting, _) in settings.into_iter().filter(|(_, applies)| *applies) {
        Contexts::new(corpus, checker, budget).in_setting(setting);
    }
    // A call that became a jump no longer gets a stack and a memory of its own.
    if effort == Effort::Thorough || checker.drops_frames {
        Contexts::new(corpus, checker, LONG_RUNS_BUDGET).long_runs();
    }
}

/// The kept calls that come near the changes, in groups that share the effort: one for each
/// function that is called and its outcome, and one for each changed clause.
#[derive(Default)]
struct Starts {
    groups: BTreeMap<Group, Vec<NodeId>>,
    /// Each group as often as its weight.
    tickets: Vec<Group>,
    /// Calls after which the two sides store different values.
    leads: Vec<NodeId>,
    scanned: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    Function(FunctionId, bool),
    Clause(usize),
}

impl Starts {
    fn update(&mut self, search: &Hunt, missed: bool) {
        let aim = &search.watcher.aim;
        for (index, node) in search.corpus.nodes.iter_enumerated().skip(self.scanned) {
            if node.rewrite.is_none() {
                continue;
            }
            if search
                .watcher
                .lead_steps
                .iter()
                .any(|step| Arc::ptr_eq(step, &node.transaction.step))
            {
                self.leads.push(index);
            }
            if !node.runs().any(|(side, run)| aim.approaches(side, run, missed)) {
                continue;
            }
            // A call that works is the better start, and a deployment the costlier one.
            let weight = if node.succeeded() && node.parent.is_some() { 4 } else { 1 };
            self.add(Group::Function(node.function(), node.succeeded()), weight, index);
            for (side, run) in node.runs().filter(|_| !missed && node.succeeded()) {
                for clause in aim.passed(side, run) {
                    self.add(Group::Clause(clause), weight, index);
                }
            }
        }
        self.scanned = search.corpus.nodes.len();
    }

    fn add(&mut self, group: Group, weight: usize, node: NodeId) {
        let nodes = self.groups.entry(group).or_default();
        if nodes.is_empty() {
            self.tickets.extend(std::iter::repeat_n(group, weight));
        }
        if nodes.last() != Some(&node) {
            nodes.push(node);
        }
    }
}

/// Varies calls that enter changed functions. With `missed`, only until all changed code has run.
fn around(search: &mut Hunt, budget: u64, missed: bool) {
    let mut starts = Starts::default();
    let end = search.spent + budget;
    while search.spent < end
        && !search.watcher.is_done()
        && !(missed && search.watcher.aim.all_ran())
    {
        starts.update(search, missed);
        if let Some(&lead) = search.rng.pick(&starts.leads).filter(|_| search.rng.percent(40)) {
            if search.rng.percent(50) {
                search.follow(lead)
            } else {
                search.vary(lead)
            }
            continue;
        }
        let start = search.rng.pick(&starts.tickets).and_then(|group| {
            // The latest calls to be kept are those that got furthest.
            if missed && search.rng.percent(40) {
                return search.rng.pick_late(&starts.groups[group]).copied();
            }
            let mut pick = || search.rng.pick(&starts.groups[group]).copied();
            // The one of two that does more, unless its long loops would use up the budget.
            let rank = |run: &Run| (run.cost / 20_000, Reverse(run.changed.len()));
            [pick()?, pick()?]
                .into_iter()
                .min_by_key(|&index| rank(search.corpus.nodes[index].run()))
        });
        match start.filter(|_| search.rng.percent(85)) {
            Some(start) if missed && search.rng.percent(50) => {
                search.open_branches(start);
                search.corpus.settle();
            }
            Some(start) => search.vary(start),
            None => search.wander(),
        }
    }
}

/// Makes the kept calls near the changes again with empty arrays, the failed ones first: what has
/// moved out of a loop may fail though the loop never runs.
fn empty_arrays(search: &mut Hunt, budget: u64) {
    let end = search.spent + budget;
    let near = |node: &&Node| search.watcher.aim.is_entered(node);
    let mut calls = Vec::from_iter(search.corpus.nodes.iter().filter(near).filter_map(|node| {
        Some((node.succeeded(), node.parent, node.step().with_empty_arrays()?))
    }));
    calls.sort_by_key(|(succeeded, ..)| *succeeded);
    for (_, parent, step) in calls {
        if search.spent < end {
            search.attempt(parent, step);
            search.corpus.settle();
        }
    }
}

/// Seeks remainders and ties, from the shortest sequence that ran each changed clause.
fn probe_edges(search: &mut Hunt, budget: u64) {
    let end = search.spent + budget;
    let mut shortest = BTreeMap::new();
    for (index, node) in search.corpus.nodes.iter_enumerated() {
        if node.succeeded() && node.rewrite.is_some() && node.step().is_ordinary() {
            for clause in node.runs().flat_map(|(side, run)| search.watcher.aim.passed(side, run)) {
                let best = shortest.entry(clause).or_insert((node.depth, index));
                *best = (node.depth, index).min(*best);
            }
        }
    }
    for (_, index) in BTreeSet::from_iter(shortest.into_values()) {
        search.seek_remainder(index, end);
        search.corpus.settle();
        for _ in 0..TIE_TRIES {
            if search.spent < end {
                search.solve(index);
                search.corpus.settle();
            }
        }
    }
}

/// Where either side reads `tx.origin`, makes the kept calls again with another origin.
fn relay_calls(search: &mut Hunt, budget: u64) {
    let reads_origin = |side| {
        let mut codes = search.watcher.pair.program(side).codes();
        codes.any(|code| code.instructions.iter().any(|i| code.from(i)[0] == ORIGIN))
    };
    if !reads_origin(Side::Original) && !reads_origin(Side::Rewrite) {
        return;
    }
    let end = search.spent + budget;
    for round in 0..RELAYED_PER_FUNCTION {
        for function in search.corpus.successes.indices() {
            let latest = search.corpus.successes[function].iter().rev().nth(round);
            if let Some(&index) = latest.filter(|_| search.spent < end) {
                let node = &search.corpus.nodes[index];
                let (parent, mut step) = (node.parent, node.step().clone());
                step.relayed = true;
                search.attempt(parent, step);
                search.corpus.settle();
            }
        }
    }
}

/// Sweeps a few of the kept calls of each changed function that calls out.
fn sweep_reentries(search: &mut Hunt, budget: u64) {
    let end = search.spent + budget;
    let mut by_function = BTreeMap::<FunctionId, Vec<NodeId>>::new();
    for (index, node) in search.corpus.nodes.iter_enumerated() {
        let calls_out = node.parent.is_some() && node.succeeded() && node.run().mocked.openings > 0;
        if calls_out
            && node.step().is_ordinary()
            && !node.bulky
            && search.watcher.aim.is_entered(node)
        {
            by_function.entry(node.function()).or_default().push(index);
        }
    }
    for _ in 0..SWEEPS {
        for nodes in by_function.values() {
            if let Some(&index) = search.rng.pick(nodes).filter(|_| search.spent < end) {
                search.sweep_reentries(index, end);
            }
        }
    }
}

/// Finds counters that are too narrow.
fn repeat_calls(search: &mut Hunt, budget: u64) {
    let end = search.spent + budget;
    let usable = |node: &Node| {
        node.parent.is_some()
            && node.run().changes_state()
            && node.run().cost < REPEATABLE_COST
            && node.step().is_ordinary()
    };
    for round in 0..3 {
        for function in search.corpus.successes.indices() {
            let mut calls = search.corpus.successes[function]
                .iter()
                .rev()
                .filter(|&&i| usable(&search.corpus.nodes[i]));
            if let Some(&call) = calls.nth(round).filter(|_| search.spent < end) {
                search.repeat(call, LONG_REPEAT);
                search.corpus.settle();
            }
        }
    }
}
