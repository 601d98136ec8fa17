//! Words as runs of bits, so that masks, shifts and packing cancel out.

use alloy_primitives::U256;

use super::{Node, Op, Piece, Term, Terms, ZERO, fold, mask};

/// A constant with more runs of equal bits than this is no mask.
const MAX_RUNS: usize = 8;

impl Piece {
    pub fn low(source: Term, width: usize) -> Self {
        Self { source, from: 0, width }
    }
}

impl Terms {
    /// The pieces of `width` bits of a term, which start at bit `from`.
    pub fn cut(&mut self, term: Term, from: usize, width: usize) -> Vec<Piece> {
        let (mut found, mut at) = (Vec::new(), 0);
        for piece in self.pieces(term) {
            let (start, end) = (from.max(at), (from + width).min(at + piece.width));
            if start < end {
                found.push(self.narrow(piece, start - at, end - start));
            }
            at += piece.width;
        }
        found
    }

    pub fn extract(&mut self, term: Term, from: usize, width: usize) -> Term {
        if width == 256 {
            return term;
        }
        let pieces = self.cut(term, from, width);
        self.concat(&pieces)
    }

    /// The pieces come from [`Self::cut`], or are constants. Zeros fill the rest of the word.
    pub fn concat(&mut self, pieces: &[Piece]) -> Term {
        let rest = 256 - pieces.iter().map(|piece| piece.width).sum::<usize>();
        let mut merged = Vec::<Piece>::new();
        for &piece in pieces.iter().chain([&Piece::low(ZERO, rest)]).filter(|one| one.width > 0) {
            match merged.last_mut() {
                Some(last)
                    if let (Some(low), Some(high)) =
                        (self.value(last.source), self.value(piece.source)) =>
                {
                    let both = self.constant(low | high << last.width);
                    *last = Piece::low(both, last.width + piece.width);
                }
                Some(last)
                    if last.source == piece.source && last.from + last.width == piece.from =>
                {
                    last.width += piece.width
                }
                _ => merged.push(piece),
            }
        }
        if let Some(&Piece { source, from, width }) = merged.last()
            && from + width == 256
            && self.operands_of(source, Op::SignExtend).is_some()
            && self.pieces(source) == merged
        {
            return source;
        }
        let low = self.value(merged[0].source);
        let shift = low.map_or(0, |_| merged[0].width);
        let whole = match merged[usize::from(low.is_some())..] {
            [] => return merged[0].source,
            [only] => Some(only),
            [one, Piece { source: ZERO, .. }] => {
                Some(one).filter(|one| self.range(one.source).high.bit_len() <= one.width)
            }
            _ => None,
        };
        match whole.filter(|piece| piece.from == 0) {
            Some(piece) => {
                let low = self.constant(low.unwrap_or_default());
                self.add_times(low, piece.source, U256::ONE << shift)
            }
            None => self.intern(Node::Concat(merged.into())),
        }
    }

    /// AND, OR or XOR, if at each bit one of the two is constant or both are the same.
    pub(super) fn bitwise(&mut self, op: Op, a: Term, b: Term) -> Option<Term> {
        let mut sides = [a, b].map(|term| self.pieces(term));
        sides.iter_mut().for_each(|pieces| pieces.reverse());
        let mut result = Vec::new();
        while let (Some(a), Some(b)) = (sides[0].pop(), sides[1].pop()) {
            let width = a.width.min(b.width);
            for (pieces, piece) in sides.iter_mut().zip([a, b]) {
                if piece.width > width {
                    pieces.push(self.narrow(piece, width, piece.width - width));
                }
            }
            let (a, b) = (self.narrow(a, 0, width), self.narrow(b, 0, width));
            match (self.value(a.source), self.value(b.source)) {
                (Some(a), Some(b)) => {
                    result.push(Piece::low(self.constant(fold(op, &[a, b])), width))
                }
                (Some(bits), None) => self.masked(op, b, bits, &mut result)?,
                (None, Some(bits)) => self.masked(op, a, bits, &mut result)?,
                (None, None) if a != b => return None,
                (None, None) if op == Op::Xor => result.push(Piece::low(ZERO, width)),
                (None, None) => result.push(a),
            }
        }
        Some(self.concat(&result))
    }

    fn masked(&mut self, op: Op, piece: Piece, bits: U256, into: &mut Vec<Piece>) -> Option<()> {
        let mut at = 0;
        for _ in 0..MAX_RUNS {
            let (rest, is_set) = (bits >> at, bits.bit(at));
            let run = if is_set { rest.trailing_ones() } else { rest.trailing_zeros() };
            let width = run.min(piece.width - at);
            into.push(match (op, is_set) {
                (Op::And, false) => Piece::low(ZERO, width),
                (Op::Or, true) => Piece::low(self.constant(mask(width)), width),
                (Op::Xor, true) => return None,
                _ => self.narrow(piece, at, width),
            });
            at += width;
            if at == piece.width {
                return Some(());
            }
        }
        None
    }

    fn narrow(&mut self, piece: Piece, from: usize, width: usize) -> Piece {
        match self.value(piece.source) {
            Some(_) if width == piece.width => piece,
            Some(value) => Piece::low(self.constant(value >> from & mask(width)), width),
            None => Piece { source: piece.source, from: piece.from + from, width },
        }
    }

    fn pieces(&mut self, term: Term) -> Vec<Piece> {
        match self.node(term) {
            Node::Constant(_) => return vec![Piece::low(term, 256)],
            Node::Concat(pieces) => return pieces.to_vec(),
            _ => {}
        }
        if let Some((shift, low, rest)) = self.split_low(term) {
            return [vec![Piece::low(low, shift)], self.cut(rest, 0, 256 - shift)].concat();
        }
        if let Some(operands) = self.operands_of(term, Op::SignExtend)
            && let Some(bytes) = self.small(operands[0])
        {
            let width = 8 * bytes + 8;
            let signs = Piece { source: term, from: width, width: 256 - width };
            return [self.cut(operands[1], 0, width), vec![signs]].concat();
        }
        match self.range(term).high.bit_len() {
            256 => vec![Piece::low(term, 256)],
            width => vec![Piece::low(term, width), Piece::low(ZERO, 256 - width)],
        }
    }
}
