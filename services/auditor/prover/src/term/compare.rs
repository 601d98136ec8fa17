//! Tests, which are terms whose value is 0 or 1.

use std::rc::Rc;

use alloy_primitives::U256;

use super::{Linear, Node, ONE, Op, Term, Terms, ZERO, magnitude, mask};

/// No two hashes are closer than 2^this.
const HASH_GAP_BITS: usize = 64;

type Preimage = (usize, Rc<[Term]>);

impl Terms {
    pub fn is_zero(&mut self, term: Term) -> Term {
        self.equal(term, ZERO)
    }

    /// A test that is no negation, and its value when `term` is not zero.
    pub fn literal(&mut self, term: Term) -> (Term, bool) {
        if !self.is_boolean(term) {
            let zero = self.is_zero(term);
            let (test, value) = self.literal(zero);
            return (test, !value);
        }
        match self.operands_of(term, Op::Eq).as_deref() {
            Some(&[inner, ZERO]) if self.is_boolean(inner) => (inner, false),
            _ => (term, true),
        }
    }

    pub fn both(&mut self, a: Term, b: Term) -> Term {
        self.apply(Op::And, &[a, b])
    }

    pub fn all_equal(&mut self, a: &[Term], b: &[Term]) -> Term {
        let start = if a.len() == b.len() { ONE } else { ZERO };
        a.iter().zip(b).fold(start, |all, (&a, &b)| {
            let same = self.equal(a, b);
            self.both(all, same)
        })
    }

    pub fn equal(&mut self, a: Term, b: Term) -> Term {
        if a == b {
            return ONE;
        }
        if self.range(a).meet(self.range(b)).is_none() {
            return ZERO;
        }
        if let Some(test) = self.special_equal(a, b).or_else(|| self.special_equal(b, a)) {
            return test;
        }
        let mut difference = self.linear(a);
        difference.add(&self.linear(b), U256::MAX);
        let Some(first) = difference.parts.first() else {
            return if difference.constant.is_zero() { ONE } else { ZERO };
        };
        // What is added goes left, and the first part is added.
        let (flip, mut left, mut right) = (first.1.bit(255), Linear::default(), Linear::default());
        right.constant = if flip { difference.constant } else { -difference.constant };
        for &(term, factor) in &difference.parts {
            let side = if factor.bit(255) == flip { &mut left } else { &mut right };
            side.parts.push((term, magnitude(factor)));
        }
        let (left, right) = (self.sum(left), self.sum(right));
        if (left, right) != (a, b)
            && let Some(test) = self.special_equal(left, right)
        {
            return test;
        }
        self.intern(Node::Apply(Op::Eq, [left, right].into()))
    }

    /// Not simplified, so that z3 is told the value even of a hash.
    pub fn plainly_equal(&mut self, a: Term, b: Term) -> Term {
        self.intern(Node::Apply(Op::Eq, [a, b].into()))
    }

    fn special_equal(&mut self, a: Term, b: Term) -> Option<Term> {
        if let Some(test) = self.equal_hashes(a, b).or_else(|| self.undone_product(a, b)) {
            return Some(test);
        }
        let value = self.value(b)?;
        match self.node(a).clone() {
            Node::Constant(_) => Some(if a == b { ONE } else { ZERO }),
            _ if self.is_boolean(a) => Some(match (b, self.literal(a)) {
                (ONE, _) => a,
                (ZERO, (test, false)) => test,
                (ZERO, _) => self.intern(Node::Apply(Op::Eq, [a, ZERO].into())),
                _ => ZERO,
            }),
            Node::Apply(Op::Xor, sides) if b == ZERO => Some(self.equal(sides[0], sides[1])),
            Node::Sum(_) | Node::Concat(_) => {
                let (constant, shift, stem) = self.stem(a);
                let rest = value - constant;
                (shift > 0).then(|| match (rest & mask(shift)).is_zero() {
                    true => {
                        let sides =
                            (self.extract(stem, 0, 256 - shift), self.constant(rest >> shift));
                        self.equal(sides.0, sides.1)
                    }
                    false => ZERO,
                })
            }
            _ => None,
        }
    }

    /// `x * y / x == y`, which is how overflow is tested for.
    fn undone_product(&mut self, quotient: Term, y: Term) -> Option<Term> {
        let [product, x] = self.operands_of(quotient, Op::Div)?[..] else { return None };
        (self.apply(Op::Mul, &[x, y]) == product).then(|| {
            let (fits, x_is_zero) = (self.apply(Op::Fits, &[x, y]), self.is_zero(x));
            let y_is_zero = self.is_zero(y);
            self.ite(x_is_zero, y_is_zero, fits)
        })
    }

    /// Hashes are taken to be injective, and far apart.
    fn equal_hashes(&mut self, a: Term, b: Term) -> Option<Term> {
        let ((length, words), offset) = self.near_hash(a)?;
        let ((other_length, other_words), other_offset) = self.near_hash(b)?;
        Some(match (length, offset) == (other_length, other_offset) {
            true => self.all_equal(&words, &other_words),
            false => ZERO,
        })
    }

    /// A term as a hash plus a small constant.
    fn near_hash(&self, term: Term) -> Option<(Preimage, U256)> {
        let (hash, offset) = match self.node(term) {
            Node::Constant(value) => return self.hash_before(*value),
            Node::Sum(sum) if let [(hash, U256::ONE)] = sum.parts[..] => (hash, sum.constant),
            _ => (term, U256::ZERO),
        };
        match self.node(hash) {
            Node::Apply(Op::Keccak(length), words) if offset.bit_len() < HASH_GAP_BITS => {
                Some(((*length, words.clone()), offset))
            }
            _ => None,
        }
    }

    /// The constant hash, among those that were computed, that lies a little before a value.
    pub fn hash_before(&self, value: U256) -> Option<(Preimage, U256)> {
        let (hash, preimage) = self.preimages.range(..=value).next_back()?;
        ((value - hash).bit_len() < HASH_GAP_BITS).then(|| (preimage.clone(), value - hash))
    }

    pub fn less(&mut self, a: Term, b: Term) -> Term {
        let negated = match (self.value(a), self.value(b)) {
            _ if a == b => return ZERO,
            (Some(U256::MAX), _) => return ZERO,
            (Some(_), Some(_)) => None,
            (Some(_), None) => {
                let next = self.plus(a, 1);
                Some(self.less(b, next))
            }
            (None, Some(U256::ONE)) => return self.is_zero(a),
            (None, Some(U256::MAX)) => Some(self.equal(a, b)),
            _ => None,
        };
        if let Some(test) = negated {
            return self.is_zero(test);
        }
        // `a < a - y` tests for underflow.
        if let Node::Sum(sum) = self.node(b)
            && (sum.parts.iter().any(|part| part.1.bit(255)) || sum.constant.bit(255))
        {
            let y = self.sub(a, b);
            let Linear { constant, parts } = self.linear(y);
            let is_plain = !constant.bit(255) && parts.iter().all(|part| !part.1.bit(255));
            if is_plain && parts.len() + self.linear(a).parts.len() == self.linear(b).parts.len() {
                return self.less(a, y);
            }
        }
        self.intern(Node::Apply(Op::Lt, [a, b].into()))
    }
}
