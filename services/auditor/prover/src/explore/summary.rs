//! One state of both sides that stands for several, which are at the same place in the code.
//!
//! It keeps the values and facts that they share, and has variables for the rest. Values that change
//! together, on one side or on both, get the same variable. If both sides behave alike from that
//! state on, for any values of the variables, then they do from each of the states. In a loop, a
//! summary that also stands for the state after one more trip is an invariant.

use std::collections::BTreeSet;

use alloy_primitives::{U256, map::HashMap};

use super::{Pair, heap::Heap};
use crate::{
    context::Context,
    facts::{Facts, Literal},
    storage::FieldId,
    term::{Node, Op, Range, Symbol, Term, Terms, ZERO, mask},
};

/// A summary is given up once this many states have each widened it.
const MAX_STATES: usize = 12;
/// A variable's range fits this many states closely. A later one that lies outside widens it by far.
const CLOSE_STATES: usize = 3;
/// What a counter may gain at once.
const MAX_STEP: usize = 1 << 16;

#[derive(Default)]
pub struct Summary {
    states: Vec<Pair>,
    /// That of all the states, which has been given out.
    shape: Option<Shape>,
}

#[derive(PartialEq)]
pub enum Outcome {
    /// A summary that was given out stands for the state.
    Covered,
    /// The state has become the new summary.
    Widened,
    Refused,
}

#[derive(PartialEq)]
struct Shape {
    heaps: [Heap; 2],
    fields: BTreeSet<FieldId>,
    rules: Vec<Rule>,
    /// Where the rewrite's values begin among the rules.
    second: usize,
    facts: Vec<Literal>,
}

/// What one value is in every state.
#[derive(Clone, Copy, PartialEq)]
enum Rule {
    Same(Term),
    Free(Range),
    /// An earlier value, plus a term.
    Follows(usize, Term),
    /// A start, plus a step times the counter of the first value that counts alike.
    Counts {
        start: Term,
        step: U256,
        leader: usize,
    },
}

impl Summary {
    pub fn new(first: &Pair) -> Self {
        Self { states: vec![Pair::new(first.sides.clone(), first.facts.clone())], shape: None }
    }

    pub fn moves_pointers(&self, terms: &mut Terms, pair: &Pair) -> bool {
        let mut hashes = |pair| {
            Vec::from_iter(pointers(terms, pair).into_iter().map(|term| hash_in(terms, term)))
        };
        hashes(&self.states[0]) != hashes(pair)
    }

    /// Outside a loop it refuses a variable that only one side would have. The other side would read
    /// that value again, and the link between the two would be lost.
    pub fn add(&mut self, context: &mut Context, pair: &mut Pair, is_loop: bool) -> Outcome {
        self.states.push(Pair::new(pair.sides.clone(), pair.facts.clone()));
        let shape = Shape::new(context, &self.states, is_loop);
        let outcome = match () {
            () if self.shape.as_ref() == Some(&shape) => Outcome::Covered,
            () if self.states.len() > MAX_STATES || !is_loop && shape.is_lopsided(pair) => {
                Outcome::Refused
            }
            () => {
                shape.widen(&mut context.terms, pair);
                self.shape = Some(shape);
                return Outcome::Widened;
            }
        };
        self.states.pop();
        outcome
    }
}

impl Shape {
    fn new(context: &mut Context, states: &[Pair], counts: bool) -> Self {
        let Context { terms, relation, .. } = context;
        let sides = states.iter().flat_map(|state| &state.sides);
        let fields =
            BTreeSet::from_iter(sides.flat_map(|side| side.storage.changed.keys().copied()));
        let heaps = [0, 1].map(|side| Heap::new(terms, states, side));
        let mut second = 0;
        let rows = Vec::from_iter(states.iter().map(|state| {
            let mut row = Vec::new();
            for (side, heap) in state.sides.iter().zip(&heaps) {
                second = row.len();
                row.extend(side.stack.iter().map(|item| item.term));
                row.extend([side.world, side.storage.epoch, side.gas, side.wrote]);
                row.extend(side.returned);
                row.extend(
                    fields.iter().map(|&id| side.storage.content(terms, id, &relation.field(id))),
                );
                row.extend(heap.values(terms, state, side.side));
            }
            row
        }));
        let mut leaders = Leaders::default();
        let rules = Vec::from_iter((0..rows[0].len()).map(|at| {
            let column = Vec::from_iter(rows.iter().map(|row| row[at]));
            leaders.rule(terms, states, at, &column, counts)
        }));
        let mut facts = states[0].facts.literals.clone();
        facts.retain(|&fact| states[1..].iter().all(|state| state.facts.holds(terms, fact)));
        Self { heaps, fields, rules, second, facts }
    }

    fn is_lopsided(&self, pair: &Pair) -> bool {
        let leader = |mut at: usize| loop {
            match self.rules[at] {
                Rule::Same(_) => return None,
                Rule::Follows(leader, _) => at = leader,
                Rule::Counts { leader, .. } => return Some(leader),
                Rule::Free(_) => return Some(at),
            }
        };
        let places = [0..self.second, self.second..self.rules.len()];
        let leaders = places.clone().map(|all| BTreeSet::from_iter(all.filter_map(leader)));
        places.into_iter().zip(&pair.sides).any(|(all, side)| {
            all.take(side.stack.len())
                .filter_map(leader)
                .any(|one| !leaders[1 - side.side].contains(&one))
        })
    }

    /// Turns one of the states into the summary. The order is that of a row in [`Self::new`].
    fn widen(&self, terms: &mut Terms, pair: &mut Pair) {
        let (mut values, mut counters) = (Vec::new(), HashMap::<usize, Term>::default());
        for rule in &self.rules {
            values.push(match *rule {
                Rule::Same(term) => term,
                Rule::Free(range) => terms.fresh(range),
                Rule::Follows(leader, offset) => terms.add(values[leader], offset),
                Rule::Counts { start, step, leader } => {
                    let counter = *counters.entry(leader).or_insert_with(|| terms.counter());
                    terms.add_times(start, counter, step)
                }
            });
        }
        let mut values = values.into_iter();
        let mut next = || values.next().expect("each value has a rule");
        for (side, heap) in pair.sides.iter_mut().zip(&self.heaps) {
            side.stack.iter_mut().for_each(|item| item.term = next());
            [side.world, side.storage.epoch, side.gas, side.wrote] = [(); 4].map(|()| next());
            side.returned = [next(), next()];
            side.storage.changed = self.fields.iter().map(|&id| (id, next())).collect();
            side.memory = heap.memory(terms, &mut next);
        }
        pair.facts = Facts::default();
        for &(test, holds) in &self.facts {
            pair.facts.assume(terms, test, holds);
        }
    }
}

/// The first value that changed in each way.
#[derive(Default)]
struct Leaders {
    by_trips: HashMap<Vec<Term>, usize>,
    /// With its value in the first state.
    by_changes: HashMap<Vec<Term>, (usize, Term)>,
    by_values: HashMap<Vec<Term>, usize>,
}

impl Leaders {
    fn rule(
        &mut self,
        terms: &mut Terms,
        states: &[Pair],
        at: usize,
        column: &[Term],
        counts: bool,
    ) -> Rule {
        let start = column[0];
        if column.iter().all(|&term| term == start) {
            return Rule::Same(start);
        }
        let twin = *self.by_values.entry(column.to_vec()).or_insert(at);
        if twin != at {
            return Rule::Follows(twin, ZERO);
        }
        let changes = Vec::from_iter(column.iter().map(|&term| terms.sub(term, start)));
        let step = changes.iter().find(|&&change| change != ZERO).and_then(|&one| terms.value(one));
        if let Some(step) = step.filter(|_| counts)
            && let Some(trips) = trips(terms, &changes, step)
        {
            return Rule::Counts { start, step, leader: *self.by_trips.entry(trips).or_insert(at) };
        }
        let (leader, first) = *self.by_changes.entry(changes).or_insert((at, start));
        if leader != at {
            return Rule::Follows(leader, terms.sub(start, first));
        }
        let has_counter = column.iter().any(|&term| terms.value(term).is_none());
        if has_counter && let Some(trips) = trips(terms, column, U256::ONE) {
            let leader = *self.by_trips.entry(trips).or_insert(at);
            return Rule::Counts { start: ZERO, step: U256::ONE, leader };
        }
        let ranges = states.iter().zip(column).map(|(state, &term)| state.facts.range(terms, term));
        Rule::Free(widened(&Vec::from_iter(ranges)))
    }
}

/// How many steps a value has made in each state. Each number is small,
/// or a little more than an earlier counter, which is what keeps every counter small.
fn trips(terms: &mut Terms, changes: &[Term], step: U256) -> Option<Vec<Term>> {
    let count = |&change: &Term| {
        let count = terms.linear(change).divided(step)?;
        let is_counter = |term| matches!(terms.node(term), Node::Opaque(Symbol::Counter(_), ..));
        let is_small = match count.parts[..] {
            [] => true,
            [(term, factor)] => factor == U256::ONE && is_counter(term),
            _ => false,
        };
        (is_small && count.constant < U256::from(MAX_STEP)).then(|| terms.sum(count))
    };
    changes.iter().map(count).collect()
}

fn widened(ranges: &[Range]) -> Range {
    let join = |ranges: &[Range]| ranges.iter().copied().reduce(Range::join).unwrap_or(Range::ANY);
    let (close, all) = (join(&ranges[..ranges.len().min(CLOSE_STATES)]), join(ranges));
    let bits = close.high.bit_len();
    let bits = [if bits <= 1 { 1 } else { bits.next_multiple_of(8) }, 64, 128, 160].into_iter();
    let high = bits.map(mask).find(|&high| all.high <= high).unwrap_or(U256::MAX);
    Range { low: if all.low < close.low { U256::ZERO } else { close.low }, high }
}

/// The values on the stacks that may be slots. As a variable, one would no longer name its field.
pub fn pointers(terms: &mut Terms, pair: &Pair) -> Vec<Term> {
    let items = pair.sides.iter().flat_map(|side| &side.stack).map(|item| item.term);
    items.filter(|&term| hash_in(terms, term).is_some()).collect()
}

fn hash_in(terms: &mut Terms, term: Term) -> Option<Term> {
    let is_hash = |term: &Term| {
        matches!(terms.node(*term), Node::Apply(Op::Keccak(_), _) | Node::Opaque(Symbol::Hash, ..))
    };
    let constant = match terms.node(term) {
        Node::Constant(value) => *value,
        Node::Sum(sum) => match sum.parts.iter().map(|part| part.0).find(is_hash) {
            Some(hash) => return Some(hash),
            None => sum.constant,
        },
        _ => return Some(term).filter(is_hash),
    };
    let (_, offset) = terms.hash_before(constant)?;
    Some(terms.constant(constant - offset))
}
