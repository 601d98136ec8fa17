//! The search that is aimed at one rewrite's changes.

use super::referee::Referee;
use crate::{
    Effort, Side,
    search::{Node, Search, Watcher},
};

/// Instructions, on both sides together.
const QUICK_BUDGET: u64 = 5_000_000;
const THOROUGH_BUDGET: u64 = 80_000_000;
/// A long sequence of one call is tried only for calls cheaper than this.
const REPEATABLE_COST: u64 = 4_000;

type Hunt<'a, 'b> = Search<'a, Referee<'b>>;

pub fn hunt(search: &mut Hunt, effort: Effort) {
    if search.watcher.is_done() {
        return;
    }
    for index in 0..search.corpus.nodes.len() {
        search.note_replayed(index);
    }
    let budget = if effort == Effort::Thorough { THOROUGH_BUDGET } else { QUICK_BUDGET };
    // Changed code that the baseline missed is first searched for by honest means.
    around(search, budget, true);
    around(search, budget, false);
    if effort == Effort::Thorough {
        repeat_calls(search, budget / 4);
    }
    search.seeding = true;
    around(search, budget, true);
    if search.corpus.nodes.iter().any(|node| node.seeded)
        && search.watcher.firsts.iter().any(|node| node.seeded)
    {
        around(search, budget / 2, false);
    }
}

/// The kept calls that enter a changed function, grouped by the function called and its success.
struct Starts {
    groups: Vec<Vec<usize>>,
    /// The groups that have any.
    filled: Vec<usize>,
    scanned: usize,
}

impl Starts {
    fn update(&mut self, search: &Hunt, missed: bool) {
        let aim = &search.watcher.aim;
        for (index, node) in search.corpus.nodes.iter().enumerate().skip(self.scanned) {
            let Some(rewrite) = &node.rewrite else { continue };
            if aim.approaches(Side::Original, node.run(), missed)
                || aim.approaches(Side::Rewrite, &rewrite.run, missed)
            {
                let group = 2 * node.function() + usize::from(node.succeeded());
                if self.groups[group].is_empty() {
                    // A call that works is the better start, and a deployment the dearer one.
                    let weight = if node.succeeded() && node.parent.is_some() { 4 } else { 1 };
                    self.filled.extend(std::iter::repeat_n(group, weight));
                }
                self.groups[group].push(index);
            }
        }
        self.scanned = search.corpus.nodes.len();
    }
}

/// Varies calls that enter changed functions. With `missed`, only until all changed code has run.
fn around(search: &mut Hunt, budget: u64, missed: bool) {
    let groups = vec![Vec::new(); 2 * search.setup.program.functions.len()];
    let mut starts = Starts { groups, filled: Vec::new(), scanned: 0 };
    let end = search.spent + budget;
    while search.spent < end
        && !search.watcher.is_done()
        && !(missed && search.watcher.aim.all_ran())
    {
        starts.update(search, missed);
        let start = search.dice.pick(&starts.filled).and_then(|&group| {
            let mut pick = || search.dice.pick(&starts.groups[group]).copied();
            // The cheaper of two, so that long loops do not use up the budget.
            [pick()?, pick()?]
                .into_iter()
                .min_by_key(|&index| search.corpus.nodes[index].run().cost / 20_000)
        });
        match start.filter(|_| search.dice.percent(85)) {
            Some(start) => search.vary(start),
            None => search.wander(),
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
        for function in 0..search.corpus.successes.len() {
            let mut calls = search.corpus.successes[function]
                .iter()
                .rev()
                .filter(|&&i| usable(&search.corpus.nodes[i]));
            if let Some(&call) = calls.nth(round).filter(|_| search.spent < end) {
                search.repeat(call);
            }
        }
    }
}
