//! Strings of bytes, such as calldata or what a call returns. [`ZERO`] is one of zeros.

use alloy_primitives::U256;

use super::{Op, Range, Symbol, Term, Terms, ZERO};

impl Terms {
    pub fn data(&mut self, length: usize, words: &[Term]) -> Term {
        let arguments = [&[self.number(length)], words].concat();
        self.opaque(Symbol::Data, &arguments, Range::ANY)
    }

    pub fn constant_data(&mut self, bytes: &[u8]) -> Term {
        let word = |chunk: &[u8]| U256::from_be_slice(chunk) << (256 - 8 * chunk.len());
        let words = Vec::from_iter(bytes.chunks(32).map(|chunk| self.constant(word(chunk))));
        self.data(bytes.len(), &words)
    }

    /// The 32 bytes from an offset on.
    pub fn word(&mut self, bytes: Term, offset: Term) -> Term {
        let Some(mut at) = self.small(offset).filter(|_| bytes != ZERO) else {
            return self.any_word(bytes, offset);
        };
        // Words are read in a grid, so that reads which overlap agree.
        let (selector, mut start) = (self.arguments_of(bytes, Symbol::Calldata), 0);
        if let Some(selector) = selector {
            if at < 4 {
                let first = self.grid_word(bytes, 4);
                return self.straddle(selector[0], first, 28 + at);
            }
            (at, start) = (at - 4, 4);
        }
        let first = self.grid_word(bytes, start + at / 32 * 32);
        if at % 32 == 0 {
            return first;
        }
        let second = self.grid_word(bytes, start + at / 32 * 32 + 32);
        self.straddle(first, second, at % 32)
    }

    fn straddle(&mut self, first: Term, second: Term, skipped: usize) -> Term {
        let end = self.extract(second, 256 - 8 * skipped, 8 * skipped);
        self.append(first, end, 8 * skipped)
    }

    fn grid_word(&mut self, bytes: Term, at: usize) -> Term {
        if let Some(data) = self.arguments_of(bytes, Symbol::Data) {
            return data.get(1 + at / 32).copied().unwrap_or(ZERO);
        }
        let offset = self.number(at);
        self.any_word(bytes, offset)
    }

    fn any_word(&mut self, bytes: Term, offset: Term) -> Term {
        if bytes == ZERO { ZERO } else { self.opaque(Symbol::Word, &[bytes, offset], Range::ANY) }
    }

    pub fn hash(&mut self, bytes: Term) -> Term {
        match self.arguments_of(bytes, Symbol::Data) {
            Some(data) if let Some(length) = self.small(data[0]) => {
                self.apply(Op::Keccak(length), &data[1..])
            }
            _ => self.opaque(Symbol::Hash, &[bytes], Range::HASH),
        }
    }

    /// A test that implies that they are the same.
    pub fn same_bytes(&mut self, a: Term, b: Term) -> Term {
        for symbol in [Symbol::Data, Symbol::Slice] {
            if let [Some(a), Some(b)] = [a, b].map(|bytes| self.arguments_of(bytes, symbol)) {
                return self.all_equal(&a, &b);
            }
        }
        self.equal(a, b)
    }
}
