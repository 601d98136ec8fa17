//! What is known on one path, and what follows from it without a solver.

use std::cell::RefCell;

use alloy_primitives::{U256, map::HashMap};

use crate::term::{Linear, Node, Op, Range, Term, Terms, range_of};

/// How far below a term the facts are looked at.
const DEPTH: usize = 8;

/// A test, and whether it holds.
pub type Literal = (Term, bool);

#[derive(Default)]
pub struct Facts {
    pub literals: Vec<Literal>,
    bounds: HashMap<Term, Range>,
    /// Worked out since the bounds last changed.
    ranges: RefCell<HashMap<Term, Range>>,
}

impl Clone for Facts {
    fn clone(&self) -> Self {
        Self {
            literals: self.literals.clone(),
            bounds: self.bounds.clone(),
            ranges: RefCell::default(),
        }
    }
}

impl Facts {
    /// Whether a term is not zero, if that is known.
    pub fn decide(&self, terms: &mut Terms, term: Term) -> Option<bool> {
        if let Some(value) = terms.value(term) {
            return Some(!value.is_zero());
        }
        let (test, value) = terms.literal(term);
        if let Some(known) = self.range(terms, test).single() {
            return Some(known.is_zero() != value);
        }
        let holds = match terms.node(test).clone() {
            Node::Apply(Op::Lt, sides) if self.at_most(terms, sides[1], sides[0]) => false,
            Node::Apply(Op::Lt, sides) if self.gap(terms, sides[0], sides[1])? > U256::ZERO => true,
            Node::Apply(Op::Eq, sides) => {
                let mut apart = |a, b| self.gap(terms, a, b).is_some_and(|gap| !gap.is_zero());
                (apart(sides[0], sides[1]) || apart(sides[1], sides[0])).then_some(false)?
            }
            _ => return None,
        };
        Some(holds == value)
    }

    pub fn holds(&self, terms: &mut Terms, (test, value): Literal) -> bool {
        self.decide(terms, test) == Some(value)
    }

    /// Whether `a <= b` is known.
    pub fn at_most(&self, terms: &mut Terms, a: Term, b: Term) -> bool {
        match (terms.value(a), terms.value(b)) {
            (Some(a), Some(b)) => a <= b,
            _ => self.gap(terms, a, b).is_some(),
        }
    }

    /// The least that `b` is above `a`, if it is known not to be below.
    fn gap(&self, terms: &mut Terms, a: Term, b: Term) -> Option<U256> {
        let (lower, upper) = (self.range(terms, a), self.range(terms, b));
        let by_ranges = upper.low.checked_sub(lower.high);
        if by_ranges.is_some_and(|gap| !gap.is_zero()) || lower.low > upper.high {
            return by_ranges;
        }
        let difference = terms.sub(b, a);
        let difference = self.range(terms, difference);
        lower.high.checked_add(difference.high).map(|_| difference.low).or(by_ranges)
    }

    /// [`Op::Lt`] or [`Op::Slt`], without what is added on both sides if neither overflows. Two
    /// pointers then compare alike wherever their array lies.
    pub fn less(&self, terms: &mut Terms, op: Op, sides: [Term; 2]) -> Term {
        let [mut a, mut b] = sides.map(|side| terms.linear(side));
        let mut shared = Linear { constant: a.constant.min(b.constant), parts: a.parts.clone() };
        shared.parts.retain(|part| b.parts.contains(part));
        let mut is_plain = |sum: &Linear| {
            let most = sum.parts.iter().try_fold(sum.constant, |most, &(part, factor)| {
                most.checked_add(self.range(terms, part).high.checked_mul(factor)?)
            });
            most.is_some_and(|most| op == Op::Lt || !most.bit(255))
        };
        if shared == Linear::default() || !is_plain(&a) || !is_plain(&b) {
            return terms.apply(op, &sides);
        }
        a.add(&shared, U256::MAX);
        b.add(&shared, U256::MAX);
        let (a, b) = (terms.sum(a), terms.sum(b));
        terms.less(a, b)
    }

    /// The constant that a term must be, or else the term.
    pub fn resolve(&self, terms: &mut Terms, term: Term) -> Term {
        match terms.value(term) {
            Some(_) => term,
            None => self.range(terms, term).single().map_or(term, |value| terms.constant(value)),
        }
    }

    pub fn range(&self, terms: &mut Terms, term: Term) -> Range {
        self.range_within(terms, term, DEPTH)
    }

    fn range_within(&self, terms: &mut Terms, term: Term, depth: usize) -> Range {
        let mut range = terms.range(term);
        if let Some(known) =
            range.single().map(|_| range).or_else(|| self.ranges.borrow().get(&term).copied())
        {
            return known;
        }
        terms.work += 1;
        // Ranges that do not meet show that nothing takes this path, and then either will do.
        let mut narrow = |other: Range| range = range.meet(other).unwrap_or(range);
        let node = terms.node(term).clone();
        if let Some(&bound) = self.bounds.get(&term) {
            if bound.single().is_some() {
                return bound;
            }
            narrow(bound);
        }
        if depth > 0 && !matches!(node, Node::Constant(_) | Node::Opaque(..)) {
            narrow(range_of(&node, &mut |child| self.range_within(terms, child, depth - 1)));
            let (constant, shift, stem) = terms.stem(term);
            if let Some(bound) = self.bounds.get(&stem).filter(|_| stem != term)
                && bound.high.leading_zeros() >= shift
            {
                let [low, high] = [bound.low, bound.high].map(|end| (end << shift) + constant);
                narrow(if low <= high { Range { low, high } } else { Range::ANY });
            }
            self.ranges.borrow_mut().insert(term, range);
        }
        range
    }

    /// Adds that a term is, or is not, zero. False if that cannot be.
    pub fn assume(&mut self, terms: &mut Terms, term: Term, is_true: bool) -> bool {
        if let Some(known) = self.decide(terms, term) {
            return known == is_true;
        }
        let (test, value) = terms.literal(term);
        self.add(terms, (test, value == is_true));
        true
    }

    pub fn add(&mut self, terms: &mut Terms, (test, holds): Literal) {
        self.literals.push((test, holds));
        self.set(test, Range::exactly(U256::from(holds)));
        let Node::Apply(op, operands) = terms.node(test).clone() else { return };
        let [a, b] = operands[..] else { return };
        let (first, second) = (self.range(terms, a), self.range(terms, b));
        match (op, holds) {
            (Op::And, true) | (Op::Or, false) => {
                self.assume(terms, a, holds);
                self.assume(terms, b, holds);
            }
            (Op::And | Op::Or, _) if terms.is_boolean(a) && terms.is_boolean(b) => {
                for (one, other) in [(a, b), (b, a)] {
                    if self.decide(terms, one) == Some(!holds) {
                        self.assume(terms, other, holds);
                    }
                }
            }
            (Op::Slt, _) if first.high.bit(255) || second.high.bit(255) => {}
            (Op::Lt | Op::Slt, true) => self.order(terms, (a, first), (b, second), U256::ONE),
            (Op::Lt | Op::Slt, false) => self.order(terms, (b, second), (a, first), U256::ZERO),
            (Op::Eq, true) => {
                self.bound(terms, a, second);
                self.bound(terms, b, first);
            }
            (Op::Eq, false) if second.single() == Some(first.low) => {
                self.bound(terms, a, Range { low: first.low.saturating_add(U256::ONE), ..first })
            }
            (Op::Eq, false) if second.single() == Some(first.high) => {
                self.bound(terms, a, Range { high: first.high.saturating_sub(U256::ONE), ..first })
            }
            _ => {}
        }
    }

    fn set(&mut self, term: Term, range: Range) {
        self.bounds.insert(term, range);
        self.ranges.get_mut().clear();
    }

    /// `a + gap <= b`.
    fn order(&mut self, terms: &mut Terms, a: (Term, Range), b: (Term, Range), gap: U256) {
        self.bound(terms, a.0, Range::up_to(b.1.high.saturating_sub(gap)));
        self.bound(terms, b.0, Range { low: a.1.low.saturating_add(gap), high: U256::MAX });
        let difference = terms.sub(b.0, a.0);
        self.bound(terms, difference, Range { low: gap, high: b.1.high.saturating_sub(a.1.low) });
    }

    fn bound(&mut self, terms: &mut Terms, term: Term, to: Range) {
        let known = self.range(terms, term);
        let Some(range) = known.meet(to).filter(|range| *range != known) else { return };
        self.set(term, range);
        let (constant, shift, stem) = terms.stem(term);
        let (low, high) = (range.low - constant, range.high - constant);
        if stem != term {
            if low <= high && self.range(terms, stem).high.leading_zeros() >= shift {
                let low = low.div_ceil(U256::ONE << shift);
                self.bound(terms, stem, Range { low, high: high >> shift });
            }
        } else if let Node::Sum(sum) = terms.node(term).clone() {
            // No part of a sum that cannot overflow is greater than the sum.
            let most = sum.parts.iter().try_fold(U256::ZERO, |most, &(part, factor)| {
                most.checked_add(self.range(terms, part).high.checked_mul(factor)?)
            });
            for &(part, factor) in sum.parts.iter().filter(|_| most.is_some()) {
                self.bound(terms, part, Range::up_to(range.high / factor));
            }
        }
    }
}
