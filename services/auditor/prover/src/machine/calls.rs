//! Calls and creations. The callee is unknown, and so is what it answers.

use alloy_primitives::U256;
use gaswise_evm::revm::bytecode::opcode as op;

use super::{Machine, Pause};
use crate::{
    calldata::SIZE_BITS,
    context::Context,
    facts::Facts,
    memory::{Source, Write},
    term::{ONE, Range, Symbol, Term, Terms, ZERO},
};

/// The precompiles lie up to this address, and read no state.
const LAST_PRECOMPILE: usize = 0x11;

/// A call that may change state, which both sides must make alike.
#[derive(Clone)]
pub struct Call {
    pub opcode: u8,
    /// Zero for a creation.
    pub callee: Term,
    /// Of its gas, its value and its salt, those that it has.
    pub settings: Vec<Term>,
    pub data: Term,
    /// Where the answer goes, and how much of it.
    output: [Term; 2],
    operands: usize,
}

impl Machine {
    /// A static call is a function of what it is given and of all that it can read, so it needs no
    /// partner on the other side.
    pub(super) fn call(
        &mut self,
        context: &mut Context,
        facts: &mut Facts,
        opcode: u8,
        operands: &[Term],
    ) -> Result<Term, Pause> {
        let terms = &mut context.terms;
        let (callee, settings, input, output) = match *operands {
            [value, from, length] => (ZERO, vec![value], [from, length], [ZERO; 2]),
            [value, from, length, salt] => (ZERO, vec![value, salt], [from, length], [ZERO; 2]),
            [gas, callee, ref value @ .., from, length, to, most] => {
                (callee, [&[gas], value].concat(), [from, length], [to, most])
            }
            _ => return Err(Pause::fault(terms)),
        };
        let (output, data) = (self.touch(terms, facts, output)?, self.read(terms, facts, input)?);
        let callee = terms.extract(callee, 0, 160);
        let call = Call { opcode, callee, settings, data, output, operands: operands.len() };
        if opcode != op::STATICCALL {
            return Err(Pause::Call(call));
        }
        let mut seen = vec![callee, data, call.settings[0]];
        if !matches!(terms.small(callee), Some(1..=LAST_PRECOMPILE)) {
            seen.extend([self.world, self.storage.epoch]);
            for (field, &content) in self.storage.changed.iter().filter(|_| !context.deploys) {
                seen.extend([terms.constant(U256::from(field.0)), content]);
            }
        }
        let answer = terms.opaque(Symbol::Answer, &seen, Range::ANY);
        Ok(self.receive(terms, &call, answer))
    }

    /// Goes on after a call that may have changed anything.
    pub fn resume(&mut self, terms: &mut Terms, call: &Call, answer: Term) {
        let result = self.receive(terms, call, answer);
        self.finish(call.operands, Some(result));
        (self.world, self.pause) = (answer, None);
        if call.opcode != op::DELEGATECALL && call.settings[1..] != [ZERO] {
            self.wrote = ONE;
        }
    }

    fn receive(&mut self, terms: &mut Terms, call: &Call, answer: Term) -> Term {
        let size = terms.opaque(Symbol::Size, &[answer], Range::bits(SIZE_BITS));
        self.returned = [answer, size];
        let [address, most] = call.output;
        let is_short = terms.less(size, most);
        let length = terms.ite(is_short, size, most);
        self.memory.write(terms, Write { address, length, source: Source::Bytes(answer, ZERO) });
        let creates = matches!(call.opcode, op::CREATE | op::CREATE2);
        terms.opaque(Symbol::Success, &[answer], Range::bits(if creates { 160 } else { 1 }))
    }
}
