//! Builds the result of an operation in its normal form.

use alloy_primitives::U256;

use super::{Node, ONE, Op, Piece, Term, Terms, ZERO, fold};

impl Terms {
    pub fn apply(&mut self, op: Op, operands: &[Term]) -> Term {
        let values = operands.iter().map(|&term| self.value(term)).collect::<Option<Vec<_>>>();
        if let Some(values) = values {
            let result = fold(op, &values);
            if let Op::Keccak(length) = op {
                self.preimages.insert(result, (length, operands.into()));
            }
            return self.constant(result);
        }
        let simpler = match (op, operands) {
            (Op::Keccak(_), _) => None,
            (Op::Ite, &[test, yes, no]) => return self.ite(test, yes, no),
            (Op::Eq, &[a, b]) => return self.equal(a, b),
            (Op::Lt, &[a, b]) => return self.less(a, b),
            (Op::Mul | Op::Fits | Op::And | Op::Or | Op::Xor, &[a, b])
                if (self.value(a).is_some(), a) > (self.value(b).is_some(), b) =>
            {
                return self.apply(op, &[b, a]);
            }
            (_, &[a, b]) => self.simplify(op, a, b),
            _ => None,
        };
        simpler.unwrap_or_else(|| self.intern(Node::Apply(op, operands.into())))
    }

    /// Where the order does not matter, a constant comes second.
    fn simplify(&mut self, op: Op, a: Term, b: Term) -> Option<Term> {
        let count = self.value(a).map(|count| count.saturating_to::<usize>().min(256));
        let is_positive = |terms: &Self, term| !terms.range(term).high.bit(255);
        let are_positive = is_positive(self, a) && is_positive(self, b);
        Some(match (op, count, self.value(b)) {
            (Op::Mul, _, Some(factor)) => self.scale(a, factor),
            (Op::Fits, _, Some(factor)) if factor > U256::ONE => {
                let limit = self.constant(U256::MAX / factor + U256::ONE);
                self.less(a, limit)
            }
            (Op::Div, _, Some(by)) if by.is_power_of_two() => {
                self.extract(a, by.trailing_zeros(), 256 - by.trailing_zeros())
            }
            (Op::Mod, _, Some(by)) if by.is_power_of_two() => {
                self.extract(a, 0, by.trailing_zeros())
            }
            (Op::Div | Op::Sdiv | Op::Mod | Op::Smod, ..) if b == ZERO => ZERO,
            (Op::Sdiv, ..) if are_positive => self.apply(Op::Div, &[a, b]),
            (Op::Smod, ..) if are_positive => self.apply(Op::Mod, &[a, b]),
            (Op::Slt, ..) if a == b => ZERO,
            (Op::Slt, ..) if are_positive => self.less(a, b),
            (Op::Sar, ..) if is_positive(self, b) => self.apply(Op::Shr, &[a, b]),
            (Op::Exp, ..) if b == ZERO => ONE,
            (Op::Exp, ..) if b == ONE => a,
            (Op::Shl, Some(count), _) => self.scale(b, U256::ONE << count),
            (Op::Shr, Some(count), _) => self.extract(b, count, 256 - count),
            (Op::Byte, Some(32..), _) => ZERO,
            (Op::Byte, Some(count), _) => self.extract(b, 248 - 8 * count, 8),
            (Op::SignExtend, Some(31..), _) => b,
            (Op::SignExtend, Some(count), _) => {
                let low = self.extract(b, 0, 8 * count + 8);
                match self.range(low).high.bit(8 * count + 7) {
                    true => self.intern(Node::Apply(op, [a, low].into())),
                    false => low,
                }
            }
            (Op::Xor, _, Some(U256::MAX)) => self.sub(b, a),
            (Op::And | Op::Or | Op::Xor, ..) => self.bitwise(op, a, b)?,
            _ => return None,
        })
    }

    pub fn ite(&mut self, test: Term, yes: Term, no: Term) -> Term {
        match self.literal(test) {
            (ZERO, holds) => [yes, no][usize::from(holds)],
            (ONE, holds) => [no, yes][usize::from(holds)],
            _ if yes == no => yes,
            (test, true) => self.intern(Node::Apply(Op::Ite, [test, yes, no].into())),
            (test, false) => self.intern(Node::Apply(Op::Ite, [test, no, yes].into())),
        }
    }

    /// `high`, followed by the lowest `width` bits of `low`.
    pub fn append(&mut self, high: Term, low: Term, width: usize) -> Term {
        let pieces: Vec<Piece> = [self.cut(low, 0, width), self.cut(high, 0, 256 - width)].concat();
        self.concat(&pieces)
    }
}
