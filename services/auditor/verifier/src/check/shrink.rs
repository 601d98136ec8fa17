//! Cuts a counterexample down to the calls that matter.

use std::{collections::BTreeSet, sync::Arc};

use alloy_primitives::U256;

use super::pair::{Difference, Pair};
use crate::{
    evm::{Machine, Transaction, World},
    search::Played,
    step::{Step, leaves, leaves_mut, set_word},
};

/// Instructions to spend on it.
const BUDGET: u64 = 20_000_000;

/// A sequence, played from before deployment up to its first difference.
pub struct Replay {
    pub transactions: Vec<Transaction>,
    /// The last transaction's runs.
    pub sides: [Played; 2],
    pub difference: Difference,
}

struct Shrinker<'a, 'b> {
    pair: &'a mut Pair<'b>,
    machine: Machine,
    genesis: Arc<World>,
    /// Whether a difference in storage alone counts.
    strict: bool,
    spent: u64,
}

pub fn shrink(pair: &mut Pair, steps: &[Arc<Step>], strict: bool) -> Option<Replay> {
    let machine = pair.setup.machine(&pair.setup.program);
    let genesis = Arc::new(World::genesis(&pair.setup.program));
    let mut shrinker = Shrinker { pair, machine, genesis, strict, spent: 0 };
    let mut best = shrinker.replay(steps)?;
    shrinker.strict = !best.difference.is_visible();

    shrinker.drop_calls(&mut best);
    let simplifications: [fn(&mut Step); 12] = [
        |step| step.forked = false,
        |step| step.call.instance = 0,
        |step| step.reentry = None,
        |step| step.mood = 0,
        |step| step.answers.clear(),
        |step| step.seeds.clear(),
        |step| step.wait = 0,
        |step| step.gift = U256::ZERO,
        |step| step.call.value = U256::ZERO,
        |step| step.relayed = false,
        |step| step.twice = false,
        |step| step.dirty = None,
    ];
    for index in 0..best.transactions.len() {
        for simplify in simplifications {
            shrinker.try_edit(&mut best, |steps| {
                steps.get_mut(index).into_iter().for_each(|s| simplify(Arc::make_mut(s)))
            });
        }
    }
    shrinker.drop_calls(&mut best);
    shrinker.round_numbers(&mut best);
    Some(best)
}

impl Shrinker<'_, '_> {
    /// Drops every call that it can between deployment and the last.
    fn drop_calls(&mut self, best: &mut Replay) {
        for index in (1..best.transactions.len().saturating_sub(1)).rev() {
            self.try_edit(best, |steps| {
                if index + 1 < steps.len() {
                    // Its time passes all the same.
                    let wait = steps.remove(index).wait;
                    Arc::make_mut(&mut steps[index]).wait += wait;
                }
            });
        }
    }

    /// Puts a short number in place of each long one, wherever that one occurs.
    fn round_numbers(&mut self, best: &mut Replay) {
        let arguments = best
            .transactions
            .iter()
            .flat_map(|transaction| leaves(&transaction.step.call.arguments));
        let numbers: BTreeSet<_> = arguments.filter_map(|leaf| Some(leaf.as_uint()?.0)).collect();
        for long in numbers.into_iter().filter(|number| number.bit_len() > 20) {
            for short in [1, 1000].map(U256::from) {
                self.try_edit(best, |steps| {
                    let arguments = steps
                        .iter_mut()
                        .flat_map(|step| leaves_mut(&mut Arc::make_mut(step).call.arguments));
                    for leaf in arguments
                        .filter(|leaf| leaf.as_uint().is_some_and(|(number, _)| number == long))
                    {
                        set_word(leaf, short);
                    }
                });
            }
        }
    }

    fn try_edit(&mut self, best: &mut Replay, edit: impl FnOnce(&mut Vec<Arc<Step>>)) {
        let steps: Vec<_> =
            best.transactions.iter().map(|transaction| Arc::clone(&transaction.step)).collect();
        let mut edited = steps.clone();
        edit(&mut edited);
        if self.spent < BUDGET
            && edited != steps
            && let Some(replay) = self.replay(&edited)
        {
            *best = replay;
        }
    }

    fn replay(&mut self, steps: &[Arc<Step>]) -> Option<Replay> {
        let mut worlds = [Arc::clone(&self.genesis), Arc::clone(&self.pair.genesis)];
        let mut transactions = Vec::new();
        for step in steps {
            let (transaction, original) =
                self.pair.setup.play(&mut self.machine, &worlds[0], Arc::clone(step))?;
            let (rewrite, difference) = self.pair.play(&worlds[1], &transaction, &original)?;
            self.spent += original.run.cost + rewrite.run.cost;
            transactions.push(transaction);
            let sides = [original, rewrite];
            match difference.filter(|difference| self.strict || difference.is_visible()) {
                Some(difference) => return Some(Replay { transactions, sides, difference }),
                None => worlds = sides.map(|side| side.world.after(step, &side.run)),
            }
        }
        None
    }
}
