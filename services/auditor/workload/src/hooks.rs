//! The inspector of every run: it follows a transaction's script, and notes what the run touched.

use alloy_primitives::{Address, B256, Bytes, Selector, U256, keccak256};
use gaswise_evm::{
    Code, State,
    revm::{
        Inspector,
        bytecode::opcode::{BLOCKHASH, CALL, CALLCODE, DELEGATECALL, GAS, STATICCALL},
        interpreter::{
            CallInputs, CallOutcome, CreateInputs, CreateOutcome, CreateScheme, Gas,
            InstructionResult, Interpreter, InterpreterResult, interpreter_types::Jumps,
        },
    },
};

use crate::transaction::Script;

pub type Ctx = gaswise_evm::Ctx<State>;

/// One more inspector. It is not a type parameter, since each copy of the EVM is slow to compile.
pub type Watcher<'a> = &'a mut (dyn Inspector<Ctx> + 'static);

const SURCHARGE: u64 = 1000;

#[derive(Default)]
pub struct Seen {
    /// Each code that ran on each account's storage, in order of first use.
    pub entries: Vec<Entry>,
    /// Each code and function that a call ran to success, once.
    pub succeeded: Vec<(B256, Option<Selector>)>,
    /// The accounts that were loaded, with their slots.
    pub touched: Vec<(Address, Vec<U256>)>,
    /// Every address that it tried to create, with the CREATE2 salt.
    pub creations: Vec<(Address, Option<U256>)>,
    /// The blocks whose hashes it asked for.
    pub blocks: Vec<u64>,
    /// It ended in a way that takes all gas.
    pub halted: bool,
    /// Some code read the gas that is left, other than to pass it on.
    pub reads_gas: bool,
}

impl Seen {
    /// Drops the accounts that the run did not touch. Those that stay keep all their storage.
    pub fn trim(&self, state: &mut State) {
        let touched = |address: &Address| self.touched.iter().any(|(one, _)| one == address);
        state.accounts.retain(|address, _| touched(address));
        state.balances.retain(|address, _| touched(address));
    }

    pub fn slots(&self, address: Address) -> &[U256] {
        self.touched.iter().find(|(one, _)| *one == address).map_or(&[], |(_, slots)| slots)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Entry {
    pub code: B256,
    /// The account that has the code.
    pub holder: Address,
    pub storage: Address,
    pub selector: Option<Selector>,
}

pub struct Hooks<'a, 'w> {
    script: &'a Script,
    watcher: Option<Watcher<'w>>,
    pub seen: Seen,
    /// For each open frame, the code and function that it runs, unless it was answered or creates.
    frames: Vec<Option<(B256, Option<Selector>)>>,
    /// The answers that were given, by index.
    given: Vec<usize>,
    /// The sender, while a test's origin stands in its place.
    sender: Address,
}

impl<'a, 'w> Hooks<'a, 'w> {
    pub fn new(script: &'a Script, watcher: Option<Watcher<'w>>) -> Self {
        let (seen, frames, given) = Default::default();
        Self { script, watcher, seen, frames, given, sender: Address::ZERO }
    }

    fn enter(&mut self, context: &mut Ctx) {
        if let (0, Some(test)) = (self.frames.len(), &self.script.test) {
            self.sender = context.tx.caller;
            (context.tx.caller, context.tx.gas_price) = (test.origin, test.gas_price);
        }
        self.frames.push(None);
    }

    fn leave(&mut self, context: &mut Ctx, result: &InterpreterResult) {
        let ran = self.frames.pop().flatten().filter(|_| result.is_ok());
        self.seen.succeeded.extend(ran.filter(|ran| !self.seen.succeeded.contains(ran)));
        if !self.frames.is_empty() {
            return;
        }
        if self.script.test.is_some() {
            (context.tx.caller, context.tx.gas_price) = (self.sender, 0);
        }
        self.seen.halted = !result.result.is_ok_or_revert();
        let accounts = context.journaled_state.inner.state.iter();
        let touched = accounts.map(|(address, account)| {
            let mut slots = Vec::from_iter(account.storage.keys().copied());
            slots.sort_unstable();
            (*address, slots)
        });
        self.seen.touched = touched.collect();
    }

    /// The next answer to this call, or the last one again.
    fn answer(&mut self, context: &Ctx, inputs: &CallInputs) -> Option<CallOutcome> {
        let answers = &self.script.test.as_ref()?.answers;
        let fitting = || {
            (0..answers.len()).filter(|&index| {
                answers[index].to == inputs.bytecode_address
                    && answers[index].data[..] == *inputs.input.as_bytes(context)
            })
        };
        let next = fitting().find(|index| !self.given.contains(index));
        let index = next.or_else(|| fitting().next_back())?;
        self.given.push(index);
        Some(answered(inputs, answers[index].success, answers[index].output.clone()))
    }

    #[cold]
    fn ask_for_block(&mut self, interpreter: &Interpreter, context: &mut Ctx) {
        let number = interpreter.stack.peek(0).unwrap_or_default().saturating_to::<u64>();
        let age = context.block.number.saturating_to::<u64>().saturating_sub(number);
        if !(1..=256).contains(&age) {
            return;
        }
        self.seen.blocks.extend((!self.seen.blocks.contains(&number)).then_some(number));
        if self.script.test.is_some() {
            // Foundry's hash of a block is that of its number in decimal.
            let hashes = &mut context.journaled_state.database.block_hashes;
            hashes.entry(number).or_insert_with(|| keccak256(number.to_string()));
        }
    }
}

impl Inspector<Ctx> for Hooks<'_, '_> {
    fn initialize_interp(&mut self, interpreter: &mut Interpreter, _: &mut Ctx) {
        let code = interpreter.input.bytecode_address;
        let can_spare = interpreter.gas.remaining() > 10 * SURCHARGE;
        if can_spare && code.is_some_and(|code| self.script.surcharged.contains(&code)) {
            let _ = interpreter.gas.record_regular_cost(SURCHARGE);
        }
    }

    #[inline]
    fn step(&mut self, interpreter: &mut Interpreter, context: &mut Ctx) {
        match interpreter.bytecode.opcode() {
            BLOCKHASH => self.ask_for_block(interpreter, context),
            GAS => {
                let next = interpreter.bytecode.bytes_slice().get(interpreter.bytecode.pc() + 1);
                self.seen.reads_gas |=
                    !matches!(next, Some(&(CALL | CALLCODE | DELEGATECALL | STATICCALL)));
            }
            _ => {}
        }
        if let Some(watcher) = &mut self.watcher {
            watcher.step(interpreter, context);
        }
    }

    fn call(&mut self, context: &mut Ctx, inputs: &mut CallInputs) -> Option<CallOutcome> {
        self.enter(context);
        let (holder, storage) = (inputs.bytecode_address, inputs.target_address);
        let mut copies = self.script.copies.iter();
        if let Some(copy) = copies.find(|copy| (copy.holder, copy.storage) == (holder, storage)) {
            inputs.known_bytecode = (copy.code.hash, copy.code.bytecode.clone());
        }
        let watched = self.watcher.as_mut().and_then(|watcher| watcher.call(context, inputs));
        let answer = watched.or_else(|| self.answer(context, inputs));
        let code = inputs.known_bytecode.0;
        let is_known = |entry: &Entry| (entry.code, entry.storage) == (code, storage);
        if let (None, Some(frame)) = (&answer, self.frames.last_mut()) {
            let selector = selector(&inputs.input.as_bytes(context));
            *frame = Some((code, selector));
            if !self.seen.entries.iter().rev().any(is_known) {
                self.seen.entries.push(Entry { code, holder, storage, selector });
            }
        }
        answer
    }

    fn call_end(&mut self, context: &mut Ctx, inputs: &CallInputs, outcome: &mut CallOutcome) {
        if let Some(watcher) = &mut self.watcher {
            watcher.call_end(context, inputs, outcome);
        }
        self.leave(context, &outcome.result);
    }

    /// An address depends on the child's code under CREATE2. A rewrite's children go where the
    /// original's went, so that everything that mentions them can still be compared.
    fn create(&mut self, context: &mut Ctx, inputs: &mut CreateInputs) -> Option<CreateOutcome> {
        self.enter(context);
        let salt = match inputs.scheme() {
            CreateScheme::Create2 { salt } => Some(salt),
            _ => None,
        };
        let address = match self.script.creations.get(self.seen.creations.len()) {
            Some(&(address, same)) if same == salt => address,
            _ => {
                let creator = context.journaled_state.inner.state.get(&inputs.caller());
                inputs.created_address(creator.map_or(0, |account| account.info.nonce))
            }
        };
        inputs.set_scheme(CreateScheme::Custom { address });
        self.seen.creations.push((address, salt));
        self.watcher.as_mut()?.create(context, inputs)
    }

    fn create_end(&mut self, context: &mut Ctx, inputs: &CreateInputs, ended: &mut CreateOutcome) {
        if let Some(watcher) = &mut self.watcher {
            watcher.create_end(context, inputs, ended);
        }
        self.leave(context, &ended.result);
    }
}

pub fn selector(data: &[u8]) -> Option<Selector> {
    data.get(..4).map(Selector::from_slice)
}

/// Ends a call at once, and at no cost.
pub fn answered(inputs: &CallInputs, success: bool, output: Bytes) -> CallOutcome {
    let result = if success { InstructionResult::Return } else { InstructionResult::Revert };
    let gas = Gas::new_with_regular_gas_and_reservoir(inputs.gas_limit, inputs.reservoir);
    CallOutcome::new(InterpreterResult { result, output, gas }, inputs.return_memory_offset.clone())
}

/// Brings a copy of the transaction's starting state up to this moment.
pub fn catch_up(state: &mut State, context: &Ctx) {
    for (&address, account) in &context.journaled_state.inner.state {
        let info = &account.info;
        if !info.balance.is_zero() || state.balances.contains_key(&address) {
            state.balances.insert(address, info.balance);
        }
        let is_blank = info.nonce == 0 && info.is_empty_code_hash() && account.storage.is_empty();
        if is_blank && !state.accounts.contains_key(&address) {
            continue;
        }
        let known = state.accounts.entry(address).or_default();
        known.nonce = info.nonce;
        if known.code.hash != info.code_hash {
            let bytecode = info.code.clone().unwrap_or_default();
            known.code = Code { bytecode, hash: info.code_hash };
        }
        for (&slot, stored) in &account.storage {
            if known.storage.get(slot) != stored.present_value {
                known.storage.set(slot, stored.present_value);
            }
        }
    }
}
