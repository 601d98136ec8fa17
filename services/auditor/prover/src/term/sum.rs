//! Sums of terms with constant factors, modulo 2^256.

use alloy_primitives::U256;

use super::{Node, Piece, Term, Terms, ZERO, magnitude, mask};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Linear {
    pub constant: U256,
    /// In order, each with a factor that is not zero. None is a sum or a constant.
    pub parts: Vec<(Term, U256)>,
}

impl Linear {
    pub fn add(&mut self, other: &Self, times: U256) {
        self.constant += other.constant * times;
        for &(term, factor) in &other.parts {
            match self.parts.binary_search_by_key(&term, |part| part.0) {
                Ok(at) => self.parts[at].1 += factor * times,
                Err(at) => self.parts.insert(at, (term, factor * times)),
            }
        }
        self.parts.retain(|part| !part.1.is_zero());
    }

    /// Nothing, unless every factor and the constant are multiples. All are read as signed.
    pub fn divided(&self, by: U256) -> Option<Self> {
        let divide = |value: U256| {
            let (quotient, rest) = magnitude(value).div_rem(magnitude(by));
            let is_negative = value.bit(255) != by.bit(255);
            rest.is_zero().then(|| if is_negative { quotient.wrapping_neg() } else { quotient })
        };
        let parts = self.parts.iter().map(|&(term, factor)| Some((term, divide(factor)?)));
        Some(Self { constant: divide(self.constant)?, parts: parts.collect::<Option<_>>()? })
    }
}

impl Terms {
    pub fn linear(&mut self, term: Term) -> Linear {
        match self.node(term) {
            Node::Constant(value) => Linear { constant: *value, parts: Vec::new() },
            Node::Sum(sum) => Linear::clone(sum),
            Node::Concat(pieces) if let Some(constant) = self.value(pieces[0].source) => {
                let shift = pieces[0].width;
                let rest = [&pieces[1..], &[Piece::low(ZERO, shift)]].concat();
                let (rest, mut sum) = (self.concat(&rest), Linear { constant, parts: Vec::new() });
                sum.add(&self.linear(rest), U256::ONE << shift);
                sum
            }
            _ => Linear { constant: U256::ZERO, parts: vec![(term, U256::ONE)] },
        }
    }

    pub fn sum(&mut self, sum: Linear) -> Term {
        match sum.parts[..] {
            [] => self.constant(sum.constant),
            [(term, factor)] if factor == U256::ONE && sum.constant.is_zero() => term,
            [(term, factor)]
                if factor.is_power_of_two()
                    && sum.constant < factor
                    && matches!(self.node(term), Node::Concat(_)) =>
            {
                let shift = factor.trailing_zeros();
                let mut pieces = vec![Piece::low(self.constant(sum.constant), shift)];
                pieces.extend(self.cut(term, 0, 256 - shift));
                self.concat(&pieces)
            }
            _ => self.intern(Node::Sum(sum.into())),
        }
    }

    /// `a + times * b`.
    pub fn add_times(&mut self, a: Term, b: Term, times: U256) -> Term {
        if let (Some(a), Some(b)) = (self.value(a), self.value(b)) {
            return self.constant(a + b * times);
        }
        let mut sum = self.linear(a);
        sum.add(&self.linear(b), times);
        self.sum(sum)
    }

    pub fn add(&mut self, a: Term, b: Term) -> Term {
        self.add_times(a, b, U256::ONE)
    }

    pub fn sub(&mut self, a: Term, b: Term) -> Term {
        self.add_times(a, b, U256::MAX)
    }

    pub fn plus(&mut self, a: Term, b: usize) -> Term {
        let b = self.number(b);
        self.add(a, b)
    }

    pub fn scale(&mut self, term: Term, times: U256) -> Term {
        self.add_times(ZERO, term, times)
    }

    /// A term as `constant + 2^shift * stem`, where the stem has no constant and an odd factor.
    pub fn stem(&mut self, term: Term) -> (U256, usize, Term) {
        if !matches!(self.node(term), Node::Sum(_) | Node::Concat(_)) {
            return (U256::ZERO, 0, term);
        }
        if let Some(&known) = self.stems.get(&term) {
            return known;
        }
        let Linear { constant, mut parts } = self.linear(term);
        let shift = parts.iter().map(|part| part.1.trailing_zeros()).min().unwrap_or(0);
        for (_, factor) in &mut parts {
            let is_top_bit = factor.trailing_zeros() == 255;
            *factor = if is_top_bit { *factor >> shift } else { factor.arithmetic_shr(shift) };
        }
        let found = (constant, shift, self.sum(Linear { constant: U256::ZERO, parts }));
        self.stems.insert(term, found);
        found
    }

    /// A sum whose factors are even: how many of its lowest bits are constant, those, and the rest.
    pub(super) fn split_low(&mut self, term: Term) -> Option<(usize, Term, Term)> {
        let (constant, shift, stem) = self.stem(term);
        (shift > 0).then(|| {
            let above = self.constant(constant.arithmetic_shr(shift));
            (shift, self.constant(constant & mask(shift)), self.add(stem, above))
        })
    }
}
