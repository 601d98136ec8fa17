//! The least and the greatest value that a term can have.

use alloy_primitives::{U256, ruint::Uint};

use super::{Linear, Node, Op, Term, magnitude, mask};

/// Holds any sum of products of two words.
type Wide = Uint<576, 9>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Range {
    pub low: U256,
    pub high: U256,
}

impl Range {
    pub const ANY: Self = Self::up_to(U256::MAX);
    /// No hash is within 2^130 of zero, from either side.
    pub const HASH: Self = Self {
        low: U256::from_limbs([0, 0, 4, 0]),
        high: U256::from_limbs([0, 0, u64::MAX - 4, u64::MAX]),
    };
    pub const BOOLEAN: Self = Self::up_to(U256::ONE);

    pub const fn up_to(high: U256) -> Self {
        Self { low: U256::ZERO, high }
    }

    pub fn bits(bits: usize) -> Self {
        Self::up_to(mask(bits))
    }

    pub fn exactly(value: U256) -> Self {
        Self { low: value, high: value }
    }

    pub fn single(self) -> Option<U256> {
        (self.low == self.high).then_some(self.low)
    }

    pub fn meet(self, other: Self) -> Option<Self> {
        let (low, high) = (self.low.max(other.low), self.high.min(other.high));
        (low <= high).then_some(Self { low, high })
    }

    pub fn join(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    fn of_test(always: bool, never: bool) -> Self {
        Self { low: U256::from(always), high: U256::from(always || !never) }
    }

    fn less(self, other: Self) -> Self {
        Self::of_test(self.high < other.low, self.low >= other.high)
    }

    /// In the order of signed numbers.
    fn signed(self) -> Self {
        let flip = |value: U256| value ^ (U256::ONE << 255_usize);
        match self.low.bit(255) == self.high.bit(255) {
            true => Self { low: flip(self.low), high: flip(self.high) },
            false => Self::ANY,
        }
    }
}

/// A node's range, given those of its children.
pub fn of(node: &Node, child: &mut dyn FnMut(Term) -> Range) -> Range {
    match node {
        Node::Constant(value) => Range::exactly(*value),
        Node::Opaque(.., range) => *range,
        Node::Sum(sum) => of_sum(sum, child),
        Node::Concat(pieces) => {
            let (mut all, mut at) = (Range::exactly(U256::ZERO), 0);
            for piece in pieces.iter() {
                let Range { low, high } = child(piece.source);
                let (low, high, most) = (low >> piece.from, high >> piece.from, mask(piece.width));
                let is_tight = low >> piece.width == high >> piece.width;
                all.low |= if is_tight { (low & most) << at } else { U256::ZERO };
                all.high |= if is_tight { high & most } else { most } << at;
                at += piece.width;
            }
            all
        }
        Node::Apply(Op::Keccak(_), _) => Range::HASH,
        Node::Apply(Op::Ite, operands) => match child(operands[0]).single() {
            Some(test) => child(operands[1 + usize::from(test.is_zero())]),
            None => child(operands[1]).join(child(operands[2])),
        },
        Node::Apply(Op::AddMod | Op::MulMod, operands) => {
            Range::up_to(child(operands[2]).high.saturating_sub(U256::ONE))
        }
        Node::Apply(op, operands) => of_pair(*op, child(operands[0]), child(operands[1])),
    }
}

fn of_sum(sum: &Linear, child: &mut dyn FnMut(Term) -> Range) -> Range {
    let [low, high] = ends(sum, child);
    match low >> 256_usize == high >> 256_usize {
        true => Range { low: low.wrapping_to(), high: high.wrapping_to() },
        false => Range::ANY,
    }
}

/// The least and the most times that 2^256 is taken off a sum whose factors are read as signed.
/// Nothing, if those are large.
pub fn wraps(sum: &Linear, child: &mut dyn FnMut(Term) -> Range) -> Option<[i64; 2]> {
    let [low, high] = ends(sum, child).map(|end| {
        let times = (end >> 256_usize) + Wide::from(1_u64 << 32) - (Wide::ONE << 304_usize);
        Some(i64::try_from(times).ok()? - (1 << 32))
    });
    Some([low?, high?])
}

fn ends(sum: &Linear, child: &mut dyn FnMut(Term) -> Range) -> [Wide; 2] {
    // A multiple of 2^256, so that nothing goes below zero.
    let start: Wide = (Wide::ONE << 560_usize) + Wide::from(sum.constant);
    let (mut low, mut high) = (start, start);
    for &(part, factor) in &sum.parts {
        let (range, size) = (child(part), magnitude(factor));
        let times = |value: U256| match size == U256::ONE {
            true => Wide::from(value),
            false => Wide::from(value) * Wide::from(size),
        };
        (low, high) = match factor.bit(255) {
            true => (low - times(range.high), high - times(range.low)),
            false => (low + times(range.low), high + times(range.high)),
        };
    }
    [low, high]
}

fn of_pair(op: Op, a: Range, b: Range) -> Range {
    if let (Some(a), Some(b)) = (a.single(), b.single()) {
        return Range::exactly(super::fold(op, &[a, b]));
    }
    let widest = mask(a.high.max(b.high).bit_len());
    match op {
        Op::Mul => match a.high.checked_mul(b.high) {
            Some(high) => Range { low: a.low * b.low, high },
            None => Range::ANY,
        },
        Op::Fits => {
            Range::of_test(a.high.checked_mul(b.high).is_some(), a.low.checked_mul(b.low).is_none())
        }
        Op::Div if b.low.is_zero() => Range::up_to(a.high),
        Op::Div => Range { low: a.low / b.high, high: a.high / b.low },
        Op::Mod => Range::up_to(a.high.min(b.high.saturating_sub(U256::ONE))),
        Op::And => Range::up_to(a.high.min(b.high)),
        Op::Or => Range { low: a.low.max(b.low), high: widest },
        Op::Xor => Range::up_to(widest),
        Op::Byte => Range::bits(8),
        Op::Shr => Range::up_to(b.high >> a.low.saturating_to::<usize>()),
        Op::Shl if a.high.saturating_to::<usize>() <= b.high.leading_zeros() => {
            Range { low: b.low, high: b.high << a.high.to::<usize>() }
        }
        Op::Lt => a.less(b),
        Op::Slt => a.signed().less(b.signed()),
        Op::Eq => Range::of_test(false, a.meet(b).is_none()),
        _ => Range::ANY,
    }
}
