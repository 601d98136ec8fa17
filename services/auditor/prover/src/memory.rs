//! A call's memory, as the writes that made it. Addresses and lengths may be unknown, but the
//! machine has shown each to be below 2^128, so that no sum of them wraps.

use alloy_primitives::U256;

use crate::{
    facts::Facts,
    term::{Op, Range, Symbol, Term, Terms, ZERO},
};

/// Longer strings of bytes are not taken apart into words.
const MAX_DATA_BYTES: usize = 64 << 10;

/// Looking through this many writes counts as one unit of work.
const WRITES_PER_UNIT: u64 = 8;

#[derive(Clone, Default)]
pub struct Memory {
    /// The oldest first.
    pub writes: Vec<Write>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Write {
    pub address: Term,
    pub length: Term,
    pub source: Source,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// Its lowest bytes. The length is a constant.
    Value(Term),
    /// Bytes, from an offset on.
    Bytes(Term, Term),
}

impl Write {
    /// Its start and its end, if they are constants.
    pub fn span(&self, terms: &Terms) -> Option<(usize, usize)> {
        let start = terms.small(self.address)?;
        Some((start, start + terms.small(self.length)?))
    }
}

impl Memory {
    pub fn write(&mut self, terms: &mut Terms, write: Write) {
        terms.work += self.writes.len() as u64 / WRITES_PER_UNIT;
        self.writes.retain(|old| (old.address, old.length) != (write.address, write.length));
        if terms.value(write.length) != Some(U256::ZERO) {
            self.writes.push(write);
        }
    }
}

/// Reads memory in the light of a path's facts.
pub struct Reader<'a> {
    pub terms: &'a mut Terms,
    pub facts: &'a Facts,
}

impl Reader<'_> {
    /// Up to 32 bytes, as a number.
    pub fn value(&mut self, writes: &[Write], address: Term, count: usize) -> Term {
        if count == 0 {
            return ZERO;
        }
        self.terms.work += writes.len() as u64 / WRITES_PER_UNIT;
        let (start, length) = (self.terms.small(address), self.terms.number(count));
        for (index, write) in writes.iter().enumerate().rev() {
            let (distance, size) = match (start, write.span(self.terms)) {
                (Some(start), Some((from, to))) => (start as i64 - from as i64, (to - from) as i64),
                _ if self.are_apart(write, address, length) => continue,
                _ => match self.placed(write, address) {
                    Some(placed) => placed,
                    None if let Some((bytes, offset)) = self.within(write, address, length) => {
                        return self.first_bytes(bytes, offset, count);
                    }
                    None => {
                        let slice = self.slice(&writes[..=index], address, length);
                        return self.first_bytes(slice, ZERO, count);
                    }
                },
            };
            let (from, to) = ((-distance).max(0), (size - distance).min(count as i64));
            if from >= to {
                continue;
            }
            let (skipped, size) = ((distance + from) as usize, size as usize);
            let (from, to) = (from as usize, to as usize);
            let middle = match write.source {
                Source::Value(value) => {
                    self.terms.extract(value, 8 * (size - skipped - (to - from)), 8 * (to - from))
                }
                Source::Bytes(bytes, offset) => {
                    let offset = self.terms.plus(offset, skipped);
                    self.first_bytes(bytes, offset, to - from)
                }
            };
            if to - from == count {
                return middle;
            }
            let (before, end) =
                (self.value(&writes[..index], address, from), self.terms.plus(address, to));
            let after = self.value(&writes[..index], end, count - to);
            let front = self.terms.append(before, middle, 8 * (to - from));
            return self.terms.append(front, after, 8 * (count - to));
        }
        ZERO
    }

    pub fn bytes(&mut self, writes: &[Write], address: Term, length: Term) -> Term {
        let length = self.facts.resolve(self.terms, length);
        let Some(length) = self.terms.small(length).filter(|&length| length <= MAX_DATA_BYTES)
        else {
            return self.slice(writes, address, length);
        };
        let words = Vec::from_iter((0..length).step_by(32).map(|at| {
            let (start, count) = (self.terms.plus(address, at), (length - at).min(32));
            let value = self.value(writes, start, count);
            self.terms.scale(value, U256::ONE << (256 - 8 * count))
        }));
        self.terms.data(length, &words)
    }

    /// Bytes that are known only by the writes that may lie in them. Each write's address counts
    /// from the slice's start, so it does not matter where in memory that is.
    pub fn slice(&mut self, writes: &[Write], address: Term, length: Term) -> Term {
        let (mut arguments, is_value) = (vec![length], self.terms.constant(U256::MAX));
        for write in writes.iter().rev() {
            if self.are_apart(write, address, length) {
                continue;
            }
            if let Some((bytes, offset)) = self.within(write, address, length) {
                arguments.extend([ZERO, length, bytes, offset]);
                break;
            }
            arguments.extend([self.terms.sub(write.address, address), write.length]);
            arguments.extend(match write.source {
                Source::Value(value) => [value, is_value],
                Source::Bytes(bytes, offset) => [bytes, offset],
            });
            if self.covers(write, address, length) {
                break;
            }
        }
        self.terms.opaque(Symbol::Slice, &arguments, Range::ANY)
    }

    /// The hash of a mapping's entry ends with the mapping's slot, which has to stay apart.
    pub fn hash(&mut self, writes: &[Write], address: Term, length: Term) -> Term {
        let (length, word) = (self.facts.resolve(self.terms, length), self.terms.number(32));
        if self.terms.small(length).is_none() && self.facts.at_most(self.terms, word, length) {
            let key_length = self.terms.sub(length, word);
            let end = self.terms.add(address, key_length);
            let parts = [self.bytes(writes, address, key_length), self.value(writes, end, 32)];
            return self.terms.opaque(Symbol::Hash, &parts, Range::HASH);
        }
        let bytes = self.bytes(writes, address, length);
        self.terms.hash(bytes)
    }

    fn first_bytes(&mut self, bytes: Term, offset: Term, count: usize) -> Term {
        let offset = self.facts.resolve(self.terms, offset);
        let (word, shift) = (self.terms.word(bytes, offset), self.terms.number(256 - 8 * count));
        self.terms.apply(Op::Shr, &[shift, word])
    }

    /// How far an address lies past a write's start, and the write's length, if both are known.
    fn placed(&mut self, write: &Write, address: Term) -> Option<(i64, i64)> {
        let distance = self.terms.sub(address, write.address);
        let distance = self.facts.range(self.terms, distance).single()?;
        let length = self.facts.range(self.terms, write.length).single()?;
        let signed = |value: U256| match value.bit(255) {
            true => Some(-i64::from(u32::try_from(-value).ok()?)),
            false => Some(i64::from(u32::try_from(value).ok()?)),
        };
        Some((signed(distance)?, signed(length)?))
    }

    fn are_apart(&mut self, write: &Write, address: Term, length: Term) -> bool {
        let mut ends_by = |start, length, limit| {
            let end = self.terms.add(start, length);
            self.facts.at_most(self.terms, end, limit)
        };
        ends_by(write.address, write.length, address)
            || ends_by(address, length, write.address)
            || self.facts.range(self.terms, write.length).high.is_zero()
    }

    fn covers(&mut self, write: &Write, address: Term, length: Term) -> bool {
        let ends = [self.terms.add(address, length), self.terms.add(write.address, write.length)];
        self.facts.at_most(self.terms, write.address, address)
            && self.facts.at_most(self.terms, ends[0], ends[1])
    }

    /// The bytes and the offset in them, if one copy covers all that is read.
    fn within(&mut self, write: &Write, address: Term, length: Term) -> Option<(Term, Term)> {
        let Source::Bytes(bytes, offset) = write.source else { return None };
        self.covers(write, address, length).then(|| {
            let distance = self.terms.sub(address, write.address);
            (bytes, if bytes == ZERO { ZERO } else { self.terms.add(offset, distance) })
        })
    }
}
