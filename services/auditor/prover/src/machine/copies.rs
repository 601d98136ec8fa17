//! The bounds on memory, and the instructions that copy bytes into it.

use gaswise_evm::revm::bytecode::opcode as op;

use super::{Machine, Pause};
use crate::{
    calldata::SIZE_BITS,
    context::Context,
    facts::Facts,
    failure::Failure,
    memory::{Reader, Source, Write},
    term::{Term, Terms, ZERO, mask},
};

/// No sum of a few numbers below 2^this wraps.
const ADDRESS_BITS: usize = 128;
/// More memory costs millions of gas, so whether a call succeeds is up to its gas limit.
const AFFORDABLE_BITS: usize = 20;

impl Machine {
    /// Bounds an address and a length. Calls in which the original runs out of gas are outside the
    /// proof, so for it they are taken to be small. For the rewrite they must be known to be.
    pub(super) fn touch(
        &self,
        terms: &mut Terms,
        facts: &mut Facts,
        span: [Term; 2],
    ) -> Result<[Term; 2], Pause> {
        let [address, length] = span.map(|term| facts.range(terms, term));
        let end_bits = address.low.saturating_add(length.low).bit_len();
        if !length.low.is_zero() && (AFFORDABLE_BITS + 1..=SIZE_BITS).contains(&end_bits) {
            return Err(Failure::Unmodelled("memory past the first megabyte").into());
        }
        if span.iter().all(|&term| terms.small(term).is_some()) {
            return Ok(span);
        }
        if length.high.is_zero() {
            return Ok([ZERO; 2]);
        }
        let is_far = address.high.bit_len() > ADDRESS_BITS || address.low.bit_len() > SIZE_BITS;
        if length.low.is_zero() && is_far {
            match facts.decide(terms, span[1]) {
                None => return Err(Pause::Split(span[1])),
                Some(false) => return Ok([ZERO; 2]),
                Some(true) => {}
            }
        }
        let limit = terms.constant(mask(SIZE_BITS));
        let counts = [is_far || !length.low.is_zero(), true];
        for ((term, range), counts) in span.into_iter().zip([address, length]).zip(counts) {
            let is_large = terms.less(limit, term);
            if facts.decide(terms, is_large) == Some(true) && counts {
                return Err(Pause::fault(terms));
            } else if self.side == 0 && counts {
                facts.assume(terms, is_large, false);
            } else if range.high.bit_len() > ADDRESS_BITS {
                return Err(Pause::Split(is_large));
            }
        }
        Ok(span.map(|term| facts.resolve(terms, term)))
    }

    pub(super) fn read(
        &self,
        terms: &mut Terms,
        facts: &mut Facts,
        span: [Term; 2],
    ) -> Result<Term, Pause> {
        let [address, length] = self.touch(terms, facts, span)?;
        Ok(Reader { terms, facts }.bytes(&self.memory.writes, address, length))
    }

    pub(super) fn copy(
        &mut self,
        context: &mut Context,
        facts: &mut Facts,
        opcode: u8,
        operands: &[Term],
    ) -> Result<(), Pause> {
        let Context { terms, input, deploys, .. } = context;
        let Some(&[address, offset, length]) = operands.last_chunk() else { return Ok(()) };
        let [address, length] = self.touch(terms, facts, [address, length])?;
        let (offset, code) = (facts.resolve(terms, offset), &context.codes[self.side]);
        let code_size = terms.number(code.bytes.len());
        let (bytes, offset) = match opcode {
            op::MCOPY => (self.read(terms, facts, [offset, length])?, ZERO),
            op::RETURNDATACOPY => {
                let [answer, size] = self.returned;
                let end = terms.add(offset, length);
                for is_past in [terms.less(size, offset), terms.less(size, end)] {
                    if facts.decide(terms, is_past).ok_or(Pause::Split(is_past))? {
                        return Err(Pause::fault(terms));
                    }
                }
                (answer, offset)
            }
            _ if length == ZERO => return Ok(()),
            op::CALLDATACOPY if *deploys || offset == input.size => (ZERO, ZERO),
            op::CALLDATACOPY => (input.bytes, offset),
            op::EXTCODECOPY => (self.of_account(terms, opcode, operands[0]), offset),
            _ if facts.at_most(terms, code_size, offset) => match terms.sub(offset, code_size) {
                offset if *deploys && offset != input.size => (input.bytes, offset),
                _ => (ZERO, ZERO),
            },
            _ => match (terms.small(offset), terms.small(length)) {
                (Some(start), Some(length)) if let Some(bytes) = code.constants(start, length) => {
                    (terms.constant_data(bytes), ZERO)
                }
                _ => {
                    return Err(Failure::Unmodelled("a copy of an unknown part of its code").into());
                }
            },
        };
        // An offset near 2^256 reads zeros, and must not wrap as the bytes after it are read.
        let mut source = Source::Bytes(bytes, offset);
        if facts.range(terms, offset).high.bit_len() > ADDRESS_BITS + 8 {
            let limit = terms.constant(mask(ADDRESS_BITS));
            let is_far = terms.less(limit, offset);
            if facts.decide(terms, is_far).ok_or(Pause::Split(is_far))? {
                source = Source::Bytes(ZERO, ZERO);
            }
        }
        self.memory.write(terms, Write { address, length, source });
        Ok(())
    }
}
