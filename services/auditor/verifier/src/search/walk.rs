//! Strings calls together.

use super::{Node, NodeId, Search, State, Trial, Watcher};
use crate::{
    program::FunctionId,
    step::{Step, leaves},
};

/// Calls are not added to a sequence longer than this, except to repeat one.
pub const MAX_DEPTH: usize = 48;

impl<W: Watcher> Search<'_, W> {
    /// Makes a call, then up to `rounds` changed ones, each guided by the best run so far. It stops
    /// at the first success unless it is `curious`, and returns the run that got furthest.
    pub fn pursue(
        &mut self,
        state: State,
        step: Step,
        rounds: usize,
        curious: bool,
    ) -> Option<Trial> {
        let mut best = self.attempt(state, step)?;
        // Moving nothing gets past most guards, and tests little.
        let writes = self.setup.program.functions[best.node.function()].writes;
        let idle = |node: &Node| writes && !node.run().changes_state();
        let insists = self.rng.percent(50);
        let mut fallback = None;
        for _ in 0..rounds {
            if best.node.succeeded() && !curious {
                if !(insists && idle(&best.node)) || fallback.is_some() {
                    break;
                }
                let Some(next) =
                    self.enlarge(&best.node).and_then(|step| self.attempt(best.node.parent, step))
                else {
                    break;
                };
                fallback = Some(std::mem::replace(&mut best, next));
                continue;
            }
            let Some(next) = self.retry(&best.node, rounds > 2) else { continue };
            let progress = |node: &Node| (node.succeeded(), node.run().trace.hits.len());
            let moved_on = !best.node.succeeded()
                && next.node.run().trace.last_site != best.node.run().trace.last_site;
            if next.node.succeeded() && idle(&next.node) && insists && !best.node.succeeded() {
                fallback = Some(next);
            } else if next.kept.is_some()
                || progress(&next.node) >= progress(&best.node)
                || moved_on && self.rng.percent(20)
            {
                best = next;
            }
        }
        fallback.filter(|_| !best.node.succeeded()).or(Some(best))
    }

    pub fn retry(&mut self, trial: &Node, may_prepare: bool) -> Option<Trial> {
        let mut state = trial.parent;
        if !trial.succeeded()
            && !self.seeding
            && self.rng.percent(40)
            && let Some(step) = self.comply(trial)
        {
            return self.attempt(state, step);
        }
        // A call without numbers of its own can only be changed through the calls before it.
        let has_numbers =
            leaves(&trial.step().call.arguments).iter().any(|leaf| leaf.as_uint().is_some());
        let prepares = if trial.succeeded() && has_numbers { 15 } else { 35 };
        let step = match self.rng.below(100) {
            _ if self.seeding && self.rng.percent(50) => self.seed(trial),
            roll if roll < prepares && may_prepare && trial.depth < MAX_DEPTH => {
                let prepared = match self.rng.percent(if trial.succeeded() { 50 } else { 80 }) {
                    true => self.write_first(trial),
                    false => self.change_history(trial),
                };
                state = prepared.unwrap_or(state);
                prepared.map(|_| trial.step().clone())
            }
            35..47 => self.aim_at_entry(trial),
            47..55 if !trial.run().asked().is_empty() => {
                let (mut step, style) = (trial.step().clone(), self.style(state, 30));
                self.change_answer(&mut step, trial, style);
                Some(step)
            }
            55..62 => Some(self.mutate(trial, state)),
            _ => None,
        };
        let step = step.or_else(|| self.steer(trial)).unwrap_or_else(|| self.mutate(trial, state));
        self.attempt(state, step)
    }

    /// A state to start from, more likely a late and deep one.
    pub fn pick_state(&mut self) -> State {
        let mut pick = || self.rng.pick(&self.corpus.states).copied();
        let (first, second) = (pick()?, pick()?);
        let shallow = |index: &NodeId| self.corpus.nodes[*index].depth < MAX_DEPTH;
        let choice = if self.rng.percent(60) { first.max(second) } else { first.min(second) };
        Some(choice).filter(shallow).or(self.corpus.states.first().copied())
    }

    /// Shares the effort between functions. Those that write, or never succeeded, get more.
    pub fn pick_function(&mut self) -> FunctionId {
        let functions = &self.setup.program.functions;
        let candidates = [(); 3].map(|()| self.any_function());
        let candidates = candidates
            .map(|index| if functions[index].deploys() { self.constructor } else { index });
        let load = |&index: &FunctionId| {
            let kind = if functions[index].writes { 4 } else { 1 };
            let found = self.corpus.tried[index].len().min(16) as u64;
            let stuck = if self.corpus.successes[index].is_empty() { 24 } else { 2 };
            self.spent_on[index] / (kind * (found + stuck))
        };
        candidates.into_iter().min_by_key(load).unwrap_or(self.constructor)
    }

    /// A call to a function: a new one, or a variation on one that worked or got far.
    pub fn compose(&mut self, function: FunctionId, state: State, wild: usize) -> Step {
        let worked = &self.corpus.successes[function];
        let earlier = if worked.is_empty() { &self.corpus.tried[function] } else { worked };
        match self.rng.pick(earlier).map(|&index| self.corpus.nodes[index].clone()) {
            Some(earlier) if self.rng.percent(45) && !earlier.bulky => match self.rng.percent(60) {
                true => self.mutate(&earlier, state),
                false => earlier.step().clone(),
            },
            _ => {
                let style = self.style(state, wild);
                self.fresh_step(function, style)
            }
        }
    }

    /// Starts somewhere, and makes a few calls in a row.
    pub fn wander(&mut self) {
        let function = self.pick_function();
        let earlier = self.rng.pick(&self.corpus.tried[function]).copied();
        if let Some(earlier) = earlier.filter(|_| self.rng.percent(40)) {
            return self.vary(earlier);
        }
        let state = if function == self.constructor { None } else { self.pick_state() };
        let wild = self.rng.one_of([0, 0, 10, 40]);
        let step = self.compose(function, state, wild);
        let curious = self.rng.percent(25);
        if let Some(trial) = self.pursue(state, step, 6, curious) {
            let length = self.rng.one_of([0, 1, 2, 4, 8]);
            self.go_on(&trial, length);
        }
        self.corpus.settle();
    }

    /// Makes a kept call again, changed, or in a changed state.
    pub fn vary(&mut self, index: NodeId) {
        let node = &self.corpus.nodes[index];
        let calls_out = node.parent.is_some() && node.succeeded() && node.run().mocked.openings > 0;
        let builds = node.parent.is_some() && node.run().changes_state() && node.depth < MAX_DEPTH;
        match self.rng.below(100) {
            0..8 | 45..52 => self.renumber(index),
            8..11 if builds => self.second_round(index),
            11..15 if builds => self.repeat(index, 5),
            15..27 => self.solve(index).or_else(|| self.vary_call(index)),
            27..45 => self.open_branches(index).or_else(|| self.vary_call(index)),
            52..70 if calls_out => self.reenter(index),
            _ => self.vary_call(index),
        };
        self.corpus.settle();
    }

    /// Makes a kept call a few more times, each with another call back into the contract.
    fn reenter(&mut self, index: NodeId) -> Option<()> {
        let earlier = self.corpus.nodes[index].clone();
        for _ in 0..4 {
            let (mut step, style) = (earlier.step().clone(), self.style(earlier.parent, 0));
            self.add_reentry(&mut step, &earlier, style);
            let trial = self.attempt(earlier.parent, step)?;
            // The inner call may only need another sender or amount.
            if trial.node.run().mocked.reentry_failed
                && let Some(step) = self.steer(&trial.node)
            {
                self.attempt(earlier.parent, step);
            }
        }
        Some(())
    }

    fn vary_call(&mut self, index: NodeId) -> Option<()> {
        let earlier = self.corpus.nodes[index].clone();
        let state = match self.rng.below(10) {
            _ if earlier.parent.is_none() => None,
            0 | 1 => self.pick_state(),
            2 if earlier.depth < MAX_DEPTH => Some(index),
            _ => earlier.parent,
        };
        let step = match self.rng.below(10) {
            0..2 => earlier.step().clone(),
            2 => {
                let style = self.style(state, 25);
                self.fresh_step(earlier.function(), style)
            }
            _ => self.mutate(&earlier, state),
        };
        let (rounds, curious) = (self.rng.one_of([0, 1, 3, 3, 6]), self.rng.percent(70));
        let trial = self.pursue(state, step, rounds, curious)?;
        let length = self.rng.one_of([0, 0, 0, 1, 2]);
        self.go_on(&trial, length);
        Some(())
    }

    /// Goes on from a kept call, to see what becomes of what it stored.
    pub fn follow(&mut self, index: NodeId) {
        let length = self.rng.one_of([1, 2, 4]);
        self.go_on(&Trial { node: self.corpus.nodes[index].clone(), kept: Some(index) }, length);
        self.corpus.settle();
    }

    /// Follows a call with others, by preference ones that read what it wrote.
    fn go_on(&mut self, first: &Trial, length: usize) {
        if length == 0 || !first.node.changes_state() || first.node.depth >= MAX_DEPTH {
            return;
        }
        let mut state = self.advance(first);
        for _ in 0..length {
            let Some(last) = self.corpus.history(state).next().cloned() else { return };
            let step = if last.parent.is_some() && self.rng.percent(25) {
                let mut again = last.step().clone();
                again.call.sender =
                    if self.rng.percent(70) { self.sender(state) } else { again.call.sender };
                again
            } else {
                let reader = self.reader(&last).filter(|_| self.rng.percent(70));
                let function = reader.unwrap_or_else(|| self.pick_function());
                self.compose(function, state, 8)
            };
            if let Some(trial) = self.pursue(state, step, 3, false) {
                state = self.advance(&trial);
            }
        }
    }
}
