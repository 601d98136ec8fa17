//! Answers a replay's outgoing calls as a model has them.

use alloy_primitives::{Address, Bytes, U256, map::HashMap};
use gaswise_evm::revm::{
    Inspector,
    bytecode::opcode::KECCAK256,
    context::{ContextTr, JournalTr},
    interpreter::{
        CallInputs, CallOutcome, Gas, InstructionResult, Interpreter, InterpreterResult,
        interpreter_types::Jumps,
    },
};

use super::{MAX_BYTES, account, wording};
use crate::{
    solver::Model,
    term::{Node, Symbol, Term, Terms},
};

/// Whether it succeeds, and its output.
type Answer = (bool, Bytes);

pub struct Mocks<'a> {
    model: &'a Model,
    pub caller: Address,
    own: Address,
    /// In order, each with its callee.
    unused: Vec<(Address, Answer)>,
    /// Both sides get the same answer to the same call after as many calls that change state.
    given: HashMap<(usize, Address, Bytes), Answer>,
    epoch: usize,
    has_begun: bool,
    hashes: bool,
    pub notes: Vec<String>,
    /// A hash that was made up.
    pub supposed: Option<U256>,
}

impl<'a> Mocks<'a> {
    pub fn new(terms: &Terms, model: &'a Model, own: Address, caller: Address) -> Self {
        let answers = model.values.keys().filter_map(|&term| {
            let callee = account(model.value(terms.arguments_of(term, Symbol::Answer)?[0]));
            Some((callee, answer(terms, model, term)))
        });
        let (given, epoch, has_begun, hashes, notes, supposed) = Default::default();
        let unused = answers.collect();
        Self { model, caller, own, unused, given, epoch, has_begun, hashes, notes, supposed }
    }

    pub fn begin(&mut self, own: Address) {
        (self.own, self.epoch, self.has_begun) = (own, 0, false);
    }
}

fn answer(terms: &Terms, model: &Model, answer: Term) -> Answer {
    let (mut succeeds, mut size, mut bytes) = (true, 0, vec![0; MAX_BYTES + 32]);
    for (&term, &value) in &model.values {
        match terms.node(term) {
            Node::Opaque(symbol, of, _) if of.first() == Some(&answer) => match symbol {
                Symbol::Success => succeeds = !value.is_zero(),
                Symbol::Size => size = value.saturating_to::<usize>().min(MAX_BYTES),
                Symbol::Word if let at @ ..MAX_BYTES = model.value(of[1]).saturating_to() => {
                    bytes[at..at + 32].copy_from_slice(&value.to_be_bytes::<32>())
                }
                _ => {}
            },
            _ => {}
        }
    }
    bytes.truncate(size);
    (succeeds, bytes.into())
}

impl<C: ContextTr> Inspector<C> for Mocks<'_> {
    fn initialize_interp(&mut self, _: &mut Interpreter, _: &mut C) {
        self.has_begun = true;
    }

    fn step(&mut self, interpreter: &mut Interpreter, _: &mut C) {
        self.hashes = interpreter.bytecode.opcode() == KECCAK256;
    }

    fn step_end(&mut self, interpreter: &mut Interpreter, _: &mut C) {
        if self.hashes
            && let Some(hash) = interpreter.stack.data_mut().last_mut()
            && let Some(&supposed) = self.model.supposed.get(hash)
        {
            (*hash, self.supposed) = (supposed, Some(supposed));
        }
    }

    fn call(&mut self, context: &mut C, inputs: &mut CallInputs) -> Option<CallOutcome> {
        let callee = inputs.bytecode_address;
        if !self.has_begun {
            inputs.caller = self.caller;
        }
        if callee == self.own || context.journal().precompile_addresses().contains(&callee) {
            return None;
        }
        let key = (self.epoch, callee, inputs.input.bytes(context));
        self.epoch += usize::from(!inputs.is_static);
        let (succeeds, output) = self.given.entry(key).or_insert_with(|| {
            let next = self.unused.iter().position(|(to, _)| *to == callee);
            let answer = next.map_or((true, Bytes::new()), |at| self.unused.remove(at).1);
            self.notes
                .push(format!("a call to {callee} that {}", wording::ending(answer.0, &answer.1)));
            answer
        });
        let result = if *succeeds { InstructionResult::Return } else { InstructionResult::Revert };
        let gas = Gas::new_with_regular_gas_and_reservoir(inputs.gas_limit, inputs.reservoir);
        let result = InterpreterResult { result, output: output.clone(), gas };
        Some(CallOutcome::new(result, inputs.return_memory_offset.clone()))
    }
}
