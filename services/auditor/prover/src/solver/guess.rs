//! Looks for values under which some literals hold, by trial. Most questions have such values, and
//! finding them here takes a fiftieth of the time that z3 does. It can only ever spare a question.

use alloy_primitives::U256;

use crate::{
    facts::Literal,
    term::{Node, Op, Term, Terms},
};

const TRIES: usize = 160;

/// Whether a term's value follows from its children's. The others are set freely.
pub fn is_computed(node: &Node) -> bool {
    !matches!(node, Node::Opaque(..) | Node::Apply(Op::Keccak(_), _))
}

pub fn can_hold(terms: &Terms, literals: &[Literal]) -> bool {
    let all = terms.below(literals.iter().map(|literal| literal.0), is_computed);
    let place = |term: Term| all.binary_search(&term).unwrap_or_default();
    let is_free = |term: &Term| !is_computed(terms.node(*term));
    let below = |literal: &Literal| terms.below([literal.0].into_iter(), is_computed);
    let parts = Vec::from_iter(literals.iter().map(below));
    let failing = |values: &mut Vec<U256>, from: usize| {
        for (at, &term) in all.iter().enumerate().skip(from) {
            values[at] = terms.evaluate(term, |child| values[place(child)]).unwrap_or(values[at]);
        }
        let fails = |&at: &usize| values[place(literals[at].0)].is_zero() == literals[at].1;
        Vec::from_iter((0..literals.len()).filter(fails))
    };
    let mut values = Vec::from_iter(all.iter().map(|&term| terms.range(term).low));
    let (mut wrong, mut seed) = (failing(&mut values, 0), 1_u64);
    let mut pick = |count: usize| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (seed >> 33) as usize % count.max(1)
    };
    for _ in 0..TRIES {
        let Some(&literal) = wrong.get(pick(wrong.len())) else { return true };
        let (near, free) =
            (&parts[literal], Vec::from_iter(parts[literal].iter().copied().filter(is_free)));
        let Some(&term) = free.get(pick(free.len())) else { return false };
        let (range, other) = (terms.range(term), values[place(near[pick(near.len())])]);
        let (own, small) = (values[place(term)], U256::from(1) << pick(8));
        let choices = [
            other,
            other + U256::ONE,
            other - U256::ONE,
            own + small,
            own ^ small,
            small,
            range.high,
        ];
        let mut tried = values.clone();
        tried[place(term)] = choices[pick(choices.len())].clamp(range.low, range.high);
        let still = failing(&mut tried, place(term));
        if still.len() <= wrong.len() || pick(8) == 0 {
            (values, wrong) = (tried, still);
        }
    }
    wrong.is_empty()
}
