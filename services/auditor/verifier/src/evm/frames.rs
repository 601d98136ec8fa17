//! Watches calls and creations, and plays everyone outside the program.

use std::sync::LazyLock;

use alloy_primitives::{Address, B256, Bytes, U256, hex, keccak256};
use revm::{
    context::JournalTr,
    interpreter::{
        CallInput, CallInputs, CallOutcome, CallValue, CreateInputs, CreateScheme, Gas,
        InstructionResult, InterpreterResult,
    },
    state::{AccountInfo, Bytecode},
};

use super::{Ctx, Effect, Outgoing, Pause, Transaction, stand_in::Question, tracer::Tracer};
use crate::{
    actors::{self, CONTRACT},
    dice::{mix, mix_bytes},
    program::Site,
};

pub const STIPEND: u64 = 2300;
/// A call with less than this was given a limit by the contract.
const AMPLE_GAS: u64 = 5_000_000;
const ECRECOVER: Address = Address::with_last_byte(1);
const ECRECOVER_GAS: u64 = 3000;
/// `Error("refused")`.
const REFUSAL: &[u8] = &hex!(
    "08c379a0"
    "0000000000000000000000000000000000000000000000000000000000000020"
    "0000000000000000000000000000000000000000000000000000000000000007"
    "7265667573656400000000000000000000000000000000000000000000000000"
);

/// Code that makes calls to itself, which the tracer then redirects.
fn calling(times: usize) -> (B256, Bytecode) {
    let code = Bytecode::new_legacy(hex!("6000 6000 6000 6000 6000 30 5a f1").repeat(times).into());
    (code.hash_slow(), code)
}
static CALLS_ONCE: LazyLock<(B256, Bytecode)> = LazyLock::new(|| calling(1));
static CALLS_TWICE: LazyLock<(B256, Bytecode)> = LazyLock::new(|| calling(2));

pub struct Frame {
    role: Role,
    base: Option<Site>,
    /// How much was recorded before it began: effects, writes, pauses and births.
    marks: [usize; 4],
}

enum Role {
    /// The program's own code, or a precompile.
    Inside,
    /// Someone outside, who will give this answer.
    Outside(Bytes),
    /// The sender, making its call twice.
    Sender,
    /// One of the sender's two calls.
    Repeat,
    /// A call back into the program.
    Reentry { is_static: bool },
}

impl Tracer {
    pub(super) fn owns(&self, context: &Ctx, address: Address) -> bool {
        context.journaled_state.database.world.accounts.contains_key(&address)
            || self.born.iter().any(|(born, _)| *born == address)
    }

    pub(super) fn enter_call(
        &mut self,
        context: &mut Ctx,
        inputs: &mut CallInputs,
    ) -> Option<CallOutcome> {
        let transaction = self.transaction.clone()?;
        let step = &transaction.step;
        let role = match self.frames.last().map(|frame| &frame.role) {
            None if step.twice => {
                (inputs.known_bytecode, inputs.value) =
                    (CALLS_TWICE.clone(), CallValue::Transfer(U256::ZERO));
                self.push(Role::Sender, None);
                return None;
            }
            None => {
                let Ok(_) = context.journaled_state.load_account(step.call.sender);
                inputs.caller = step.call.sender;
                Role::Inside
            }
            Some(Role::Sender) => {
                let call = (inputs.target_address, transaction.data.clone());
                redirect(context, inputs, step.call.sender, call, step.call.value);
                Role::Repeat
            }
            Some(Role::Outside(_)) => {
                if let (Some(reentry), Some(call)) = (&step.reentry, transaction.reentry.clone()) {
                    let sender =
                        if reentry.by_callee { inputs.caller } else { reentry.call.sender };
                    let value = if inputs.is_static { U256::ZERO } else { reentry.call.value };
                    redirect(context, inputs, sender, call, value);
                }
                Role::Reentry { is_static: inputs.is_static }
            }
            Some(_) if inputs.bytecode_address == ECRECOVER && !inputs.transfers_value() => {
                self.push(Role::Inside, None);
                return Some(self.recover(&inputs.input.bytes(context), inputs, step.signer));
            }
            Some(_) if is_precompile(inputs.bytecode_address) => {
                self.run.cost += 200 + inputs.input.len() as u64;
                Role::Inside
            }
            Some(_) if self.owns(context, inputs.bytecode_address) => Role::Inside,
            Some(_) => return self.call_outside(context, inputs, &transaction),
        };
        let address = inputs.bytecode_address;
        let born =
            self.born.iter().find(|(born, _)| *born == address).map(|(_, contract)| *contract);
        let deployed =
            || context.journaled_state.database.world.accounts.get(&address)?.code.contract;
        let code =
            born.unwrap_or_else(deployed).map(|index| &self.program.contracts[index].runtime);
        let base = code
            .filter(|code| code.bytes.len() == inputs.known_bytecode.1.len())
            .map(|code| code.base);
        self.push(role, base);
        None
    }

    fn call_outside(
        &mut self,
        context: &Ctx,
        inputs: &mut CallInputs,
        transaction: &Transaction,
    ) -> Option<CallOutcome> {
        let (callee, data) = (inputs.bytecode_address, inputs.input.bytes(context));
        let delegated = inputs.scheme.is_delegate_call() || inputs.scheme.is_call_code();
        let stipend = inputs.gas_limit <= STIPEND;
        let question = Question {
            callee,
            data: &data,
            step: &transaction.step,
            timestamp: context.journaled_state.database.world.timestamp(),
            effects: &self.run.effects,
            epoch: self.epoch,
        };
        // Since EIP-7702 anybody who is sent ether may run code.
        let speaks =
            !inputs.known_bytecode.1.is_empty() || data.is_empty() && !actors::is_reserved(callee);
        let answer = if speaks { self.interfaces.answer(&question) } else { Some(Bytes::new()) };
        if speaks && self.run.asked.len() < 32 {
            self.run.asked.push((question.selector(), answer.clone().unwrap_or_default()));
        }
        self.run.cost += 150 + data.len() as u64 / 8;

        let call = mix([mix_bytes(callee.as_slice()), mix_bytes(&data), self.epoch]);
        self.run.pauses.push(Pause { call, callee, writes: self.run.writes.len() });
        if !inputs.is_static {
            self.epoch += 1;
            let (from, value) = (inputs.caller, inputs.transfer_value().unwrap_or_default());
            let from = if delegated { inputs.target_address } else { from };
            self.run.effects.push(Effect::Call(Outgoing {
                from,
                to: callee,
                value,
                data,
                delegated,
                gas: self.rations_gas.then_some(inputs.gas_limit),
            }));
        }

        let nested = self.frames.iter().any(|frame| matches!(frame.role, Role::Reentry { .. }));
        let open = speaks && !stipend && !delegated && !nested;
        let opening = (!inputs.is_static).then_some(self.run.openings);
        self.run.openings += usize::from(open && !inputs.is_static);
        let planned = transaction.step.reentry.as_ref().filter(|_| transaction.reentry.is_some());
        let reenters = open && planned.is_some_and(|reentry| reentry.during == opening);

        self.push(Role::Outside(answer.clone().unwrap_or_default()), None);
        match answer {
            None => {
                Some(outcome(inputs, InstructionResult::Revert, Bytes::from_static(REFUSAL), 0))
            }
            Some(_) => {
                if reenters {
                    inputs.known_bytecode = CALLS_ONCE.clone();
                }
                None
            }
        }
    }

    /// Stands in for valid signatures: whatever the original recovers was signed by `signer`, and
    /// anything else that a rewrite recovers was not.
    fn recover(&mut self, input: &[u8], inputs: &CallInputs, signer: Address) -> CallOutcome {
        if inputs.gas_limit < ECRECOVER_GAS {
            return CallOutcome::new_oog(
                inputs.gas_limit,
                inputs.return_memory_offset.clone(),
                inputs.reservoir,
            );
        }
        let mut padded = [0; 128];
        let length = input.len().min(128);
        padded[..length].copy_from_slice(&input[..length]);
        let [v, r, s] = [1, 2, 3].map(|index| U256::from_be_slice(&padded[32 * index..][..32]));
        let signature = keccak256(padded);
        self.run.signatures.push(signature);
        let signed = self.guide.as_ref().is_none_or(|guide| guide.signatures.contains(&signature));
        let signer = if signed { signer } else { Address::from_word(signature) };
        let valid = matches!(v.saturating_to::<u8>(), 27 | 28) && !r.is_zero() && !s.is_zero();
        let output = if valid { signer.into_word().into() } else { Bytes::new() };
        outcome(inputs, InstructionResult::Return, output, ECRECOVER_GAS)
    }

    pub(super) fn enter_create(&mut self, context: &mut Ctx, inputs: &mut CreateInputs) {
        let salt = match inputs.scheme() {
            CreateScheme::Create2 { salt } => Some(salt),
            _ => None,
        };
        let state = &mut context.journaled_state.inner.state;
        let natural =
            || inputs.created_address(state.get(&inputs.caller()).map_or(0, |a| a.info.nonce));
        // A CREATE2 address depends on the child's code. The rewrite's children go where the
        // original's went, so that everything that mentions them can still be compared.
        let address = match self.guide.as_ref().map(|guide| guide.births.get(self.run.births.len()))
        {
            _ if self.frames.is_empty() => CONTRACT,
            Some(Some(&(address, same))) if same == salt => address,
            Some(None) if salt.is_none() => actors::derived(natural().as_slice()),
            _ => natural(),
        };
        inputs.set_scheme(CreateScheme::Custom { address });
        let chain = &mut context.journaled_state.database;
        if let Some(account) =
            state.get_mut(&address).filter(|a| a.info.code_hash == chain.stand_in.0)
        {
            account.info = AccountInfo::default();
        }
        chain.vacant.push(address);
        self.run.births.push((address, salt));
        self.run.cost += inputs.init_code().len() as u64;

        let contracts = &self.program.contracts;
        let matching = (0..contracts.len())
            .filter(|&i| inputs.init_code().starts_with(&contracts[i].creation.bytes));
        let contract =
            matching.min_by_key(|&index| std::cmp::Reverse(contracts[index].creation.bytes.len()));
        self.push(Role::Inside, contract.map(|index| contracts[index].creation.base));
        self.born.push((address, contract));
    }

    fn push(&mut self, role: Role, base: Option<Site>) {
        let run = &self.run;
        let marks = [run.effects.len(), run.writes.len(), run.pauses.len(), self.born.len()];
        self.frames.push(Frame { role, base, marks });
        self.base = base;
    }

    pub(super) fn leave(&mut self, result: &mut InterpreterResult) {
        let Some(frame) = self.frames.pop() else { return };
        self.base = self.frames.last().and_then(|frame| frame.base);
        let success = result.is_ok();
        if self.frames.is_empty() && success {
            self.run.refund = result.gas.refunded().try_into().unwrap_or_default();
        }
        if !success {
            let [effects, writes, pauses, born] = frame.marks;
            self.run.effects.truncate(effects);
            self.run.writes.truncate(writes);
            self.run.pauses.truncate(pauses);
            self.born.truncate(born);
        }
        let rationed = result.gas.limit() < AMPLE_GAS && matches!(frame.role, Role::Reentry { .. });
        self.run.reentry_starved |= rationed && result.result.is_halt();
        match frame.role {
            Role::Outside(answer) if success => result.output = answer,
            // What a static callee reads shows only in what it answers.
            Role::Reentry { is_static: true } => {
                if let Some(Frame { role: Role::Outside(answer), .. }) = self.frames.last_mut()
                    && success
                    && result.output.len() >= answer.len()
                {
                    *answer = result.output.clone();
                }
            }
            Role::Reentry { .. } | Role::Repeat => {
                self.run.reentry_failed |= !success;
                self.run.effects.push(Effect::Returned { success, output: result.output.clone() });
            }
            _ => {}
        }
    }
}

fn is_precompile(address: Address) -> bool {
    actors::is_reserved(address)
        && matches!(u16::from_be_bytes([address[18], address[19]]), 1..=0x11 | 0x100)
}

fn redirect(
    context: &mut Ctx,
    inputs: &mut CallInputs,
    sender: Address,
    call: (Address, Bytes),
    value: U256,
) {
    let (target, data) = call;
    for address in [sender, target] {
        let Ok(_) = context.journaled_state.load_account(address);
    }
    if let Some(account) = context.journaled_state.database.world.accounts.get(&target) {
        inputs.known_bytecode = (account.code.hash, account.code.bytecode.clone());
    }
    (inputs.caller, inputs.target_address, inputs.bytecode_address) = (sender, target, target);
    (inputs.input, inputs.value) = (CallInput::Bytes(data), CallValue::Transfer(value));
}

fn outcome(
    inputs: &CallInputs,
    result: InstructionResult,
    output: Bytes,
    cost: u64,
) -> CallOutcome {
    let mut gas = Gas::new(inputs.gas_limit);
    gas.set_spent(cost);
    CallOutcome::new(InterpreterResult { result, output, gas }, inputs.return_memory_offset.clone())
}
