//! Watches single instructions: coverage, comparisons, storage and hashes.

use std::sync::Arc;

use alloy_primitives::{Address, B256, Log, U256, keccak256};
use revm::{
    Inspector,
    bytecode::opcode as op,
    interpreter::{
        CallInputs, CallOutcome, CreateInputs, CreateOutcome, InstructionResult, Interpreter,
        interpreter_types::Jumps,
    },
    primitives::KECCAK_EMPTY,
};

use super::{
    Branch, Ctx, Effect, Interfaces, Read, Run, Test, Transaction, Write,
    frames::{Frame, STIPEND},
};
use crate::{
    actors,
    program::{Program, Site},
    storage::Preimages,
};

/// Past this many comparisons or reads, the middle ones are dropped: guards come first or last.
const LOG_LIMIT: usize = 384;
/// Longer inputs to KECCAK256 are no storage keys.
const MAX_PREIMAGE: usize = 1024;
const GWEI: u64 = 1_000_000_000;

pub struct Tracer {
    pub program: Arc<Program>,
    pub interfaces: Arc<Interfaces>,
    pub transaction: Option<Transaction>,
    pub run: Run,
    pub frames: Vec<Frame>,
    /// The base of the running code, if it is the program's.
    pub base: Option<Site>,
    /// Contracts created so far, or under construction.
    pub born: Vec<(Address, Option<usize>)>,
    /// What the original did, when this is the rewrite.
    pub guide: Option<Guide>,
    /// State-changing outgoing calls so far.
    pub epoch: u64,
    /// The latest call was given far less gas than there was.
    pub rations_gas: bool,
    /// Where the contract's arrays begin.
    arrays: Arc<Preimages>,
    counts: Vec<u32>,
    limit: u64,
    /// An instruction whose result is wanted, with its operands.
    pending: Option<(u8, U256, U256)>,
    own_code_hashes: Vec<U256>,
}

pub struct Guide {
    pub births: Vec<(Address, Option<U256>)>,
    pub signatures: Vec<B256>,
}

impl Tracer {
    pub fn new(program: Arc<Program>, interfaces: Arc<Interfaces>) -> Self {
        Self {
            arrays: Arc::new(program.main().artifact.layout.folded_hashes(&[])),
            counts: vec![0; program.authored.len()],
            program,
            interfaces,
            transaction: None,
            run: Run::default(),
            frames: Vec::new(),
            base: None,
            born: Vec::new(),
            guide: None,
            epoch: 0,
            rations_gas: false,
            limit: 0,
            pending: None,
            own_code_hashes: Vec::new(),
        }
    }

    pub fn begin(&mut self, transaction: Transaction, original: Option<&Run>, limit: u64) {
        self.transaction = Some(transaction);
        self.guide = original
            .map(|run| Guide { births: run.births.clone(), signatures: run.signatures.clone() });
        (self.limit, self.epoch, self.base, self.pending) = (limit, 0, None, None);
        self.run.preimages = Preimages::on_top_of(&self.arrays);
        self.frames.clear();
        self.born.clear();
        self.own_code_hashes.clear();
        self.run.hits.reserve(128);
        self.run.tests.reserve(32);
    }

    /// The run, and whether it met the instruction limit.
    pub fn finish(&mut self) -> (Run, bool) {
        let mut run = std::mem::take(&mut self.run);
        for (site, count) in &mut run.hits {
            *count = std::mem::take(&mut self.counts[*site as usize]);
        }
        let stuck = run.cost > self.limit;
        (run, stuck)
    }

    fn hit(&mut self, site: Site) {
        let Some(count) = self.counts.get_mut(site as usize) else { return };
        if *count == 0 {
            self.run.hits.push((site, 0));
        }
        *count += 1;
    }

    fn is_authored(&self, site: Site) -> bool {
        self.program.authored.get(site as usize) == Some(&true)
    }

    /// Notes the site as the latest authored one, if it is authored.
    fn visit(&mut self, site: Site) -> bool {
        let authored = self.is_authored(site);
        if authored {
            self.run.last_site = site;
        }
        authored
    }

    fn observe(&mut self, opcode: u8, interpreter: &Interpreter) {
        let pc = interpreter.bytecode.pc();
        let site = self.base.map(|base| base + pc as Site);
        let operand = |depth| interpreter.stack.peek(depth).unwrap_or_default();
        let address = interpreter.input.target_address;
        let jump = || jump_decided(&interpreter.bytecode.bytes_slice()[pc..]);
        match (opcode, site) {
            (op::JUMPDEST, Some(site)) => self.hit(site),
            (op::JUMP, Some(site)) => drop(self.visit(site)),
            (op::JUMPI, Some(site)) => {
                let (falls, known) = (operand(1).is_zero(), self.run.hits.len());
                self.hit(site + Site::from(falls));
                if self.visit(site) && self.run.hits.len() > known {
                    self.run
                        .branches
                        .push(Branch { at: self.run.cost, other: site + Site::from(!falls) });
                }
            }
            (op::LT | op::GT | op::SLT | op::SGT | op::EQ | op::SUB | op::XOR, Some(site)) => {
                self.compare(opcode, self.site_of_test(site, jump()), operand(0), operand(1));
            }
            // The optimizer turns `x != c` into a jump on `x + (-c)`.
            (op::ADD, Some(site)) if jump().is_some() => {
                let site = self.site_of_test(site, jump());
                for (constant, other) in [(operand(0), operand(1)), (operand(1), operand(0))] {
                    if constant.bit_len() > 200 || constant == U256::ONE {
                        self.compare(opcode, site, other, constant.wrapping_neg());
                    }
                }
            }
            // Unoptimized code also divides by powers of two, to unpack storage.
            (op::DIV, Some(site)) if operand(1).count_ones() > 1 || operand(1) == U256::from(2) => {
                self.divide(site, operand(0), operand(1));
            }
            // The optimizer divides by shifting. Shifts by whole bytes only unpack.
            (op::SHR, Some(site))
                if operand(0) < U256::from(256) && operand(0).byte(0) % 8 != 0 =>
            {
                self.divide(site, operand(1), U256::ONE << operand(0));
            }
            (op::SLOAD, Some(site)) => {
                self.visit(site);
                self.pending = Some((opcode, operand(0), U256::ZERO));
            }
            (op::KECCAK256 | op::EXTCODEHASH, _) => {
                self.pending = Some((opcode, operand(0), operand(1)))
            }
            (op::SSTORE, _) => {
                self.run.writes.push(Write { address, slot: operand(0), value: operand(1) })
            }
            (op::CALL | op::CALLCODE | op::DELEGATECALL, _) => {
                let (asked, left) =
                    (operand(0).saturating_to::<u64>(), interpreter.gas.remaining());
                self.rations_gas =
                    asked < left / 8 && self.run.gas_readings.is_empty() || asked <= STIPEND;
            }
            (op::GASPRICE | op::BASEFEE, _) => {
                self.pending = Some((opcode, U256::ZERO, U256::ZERO))
            }
            (op::CHAINID, _) => self.run.reads_chain_id = true,
            (op::TSTORE, _) => self.run.uses_transient_storage = true,
            (op::GAS, Some(_)) => {
                let next = interpreter.bytecode.bytes_slice().get(pc + 1);
                if !next.copied().is_some_and(forwards_gas) {
                    self.run.gas_readings.push(interpreter.gas.remaining());
                }
            }
            _ => {}
        }
    }

    /// Code built via IR often maps only the jump to the source, and not its comparison.
    fn site_of_test(&self, site: Site, jump: Option<usize>) -> Site {
        let mut sites = [site].into_iter().chain(jump.map(|distance| site + distance as Site));
        sites.find(|&site| self.is_authored(site)).unwrap_or(site)
    }

    fn divide(&mut self, site: Site, dividend: U256, divisor: U256) {
        self.visit(site);
        let (quotient, remainder) = dividend.div_rem(divisor);
        let outcome = [quotient.is_zero(), remainder.is_zero()];
        push_bounded(&mut self.run.divisions, (self.run.last_site, outcome));
    }

    fn compare(&mut self, opcode: u8, site: Site, left: U256, right: U256) {
        let authored = self.visit(site);
        for (hash, other) in [(left, right), (right, left)] {
            // Comparing with zero or the empty hash only asks whether there is code.
            if self.own_code_hashes.contains(&hash)
                && !other.is_zero()
                && B256::from(other) != KECCAK_EMPTY
            {
                self.run.code_hashes.push(hash);
            }
        }
        // The dispatcher runs before any authored code, and masks are built as 2^n - 1.
        let mask = opcode == op::SUB && right == U256::ONE && left.is_power_of_two();
        if self.run.last_site != 0 && !mask {
            push_bounded(
                &mut self.run.tests,
                Test {
                    at: self.run.cost,
                    site: self.run.last_site,
                    authored,
                    orders: matches!(opcode, op::LT | op::GT),
                    left,
                    right,
                },
            );
        }
    }

    fn conclude(&mut self, interpreter: &mut Interpreter, context: &mut Ctx) {
        let Some((opcode, first, second)) = self.pending.take() else { return };
        let Ok(result) = interpreter.stack.peek(0) else { return };
        let address = interpreter.input.target_address;
        match opcode {
            op::SLOAD => {
                let read = Read {
                    at: self.run.cost,
                    site: self.run.last_site,
                    address,
                    slot: first,
                    value: result,
                };
                push_bounded(&mut self.run.reads, read);
            }
            // Gas is free here, or balances would differ with every saving. Code still sees a price.
            op::GASPRICE | op::BASEFEE => {
                let base_fee = GWEI * (1 + context.journaled_state.database.world.block() % 20);
                let tip = if opcode == op::GASPRICE { GWEI } else { 0 };
                if let Some(top) = interpreter.stack.top() {
                    *top = U256::from(base_fee + tip);
                }
            }
            op::EXTCODEHASH => {
                if self.owns(context, actors::from_word(first)) {
                    self.own_code_hashes.push(result);
                }
            }
            _ => {
                let (start, length) =
                    (first.saturating_to::<usize>(), second.saturating_to::<usize>());
                self.run.cost += 40 + length.min(1 << 22) as u64 / 4;
                if !(32..=MAX_PREIMAGE).contains(&length)
                    || start.saturating_add(length) > interpreter.memory.len()
                {
                    return;
                }
                let input = interpreter.memory.slice_len(start, length);
                self.run.preimages.push(result, &input);
                // The contract predicts a CREATE2 address of its own, where nothing may be yet.
                if length == 85 && input[0] == 0xff && input[1..21] == address[..] {
                    context
                        .journaled_state
                        .database
                        .vacant
                        .push(Address::from_word(keccak256(&*input)));
                }
            }
        }
    }
}

pub fn forwards_gas(opcode: u8) -> bool {
    matches!(opcode, op::CALL | op::CALLCODE | op::DELEGATECALL | op::STATICCALL)
}

/// How far ahead the jump lies, if the first instruction's result decides one.
fn jump_decided(code: &[u8]) -> Option<usize> {
    let push = 1 + code.iter().skip(1).take_while(|&&opcode| opcode == op::ISZERO).count();
    let width = match *code.get(push)? {
        opcode @ op::PUSH1..=op::PUSH3 => usize::from(opcode - op::PUSH0),
        _ => return None,
    };
    Some(push + 1 + width).filter(|&jump| code.get(jump) == Some(&op::JUMPI))
}

fn push_bounded<T>(log: &mut Vec<T>, entry: T) {
    if log.len() == LOG_LIMIT {
        log.drain(LOG_LIMIT / 3..LOG_LIMIT * 2 / 3);
    }
    log.push(entry);
}

static WATCHED: [bool; 256] = {
    let opcodes = [
        op::JUMPDEST,
        op::JUMP,
        op::JUMPI,
        op::LT,
        op::GT,
        op::SLT,
        op::SGT,
        op::EQ,
        op::SUB,
        op::XOR,
        op::ADD,
        op::DIV,
        op::SHR,
        op::SLOAD,
        op::SSTORE,
        op::TSTORE,
        op::KECCAK256,
        op::EXTCODEHASH,
        op::GAS,
        op::CALL,
        op::CALLCODE,
        op::DELEGATECALL,
        op::GASPRICE,
        op::BASEFEE,
        op::CHAINID,
    ];
    let mut table = [false; 256];
    let mut index = 0;
    while index < opcodes.len() {
        table[opcodes[index] as usize] = true;
        index += 1;
    }
    table
};

impl Inspector<Ctx> for Tracer {
    fn initialize_interp(&mut self, _: &mut Interpreter, _: &mut Ctx) {
        if let Some(base) = self.base {
            self.hit(base);
        }
    }

    #[inline]
    fn step(&mut self, interpreter: &mut Interpreter, _: &mut Ctx) {
        self.run.cost += 1;
        let opcode = interpreter.bytecode.opcode();
        if WATCHED[usize::from(opcode)] {
            // Every loop passes a watched instruction.
            if self.run.cost > self.limit {
                return interpreter.halt(InstructionResult::OutOfGas);
            }
            self.observe(opcode, interpreter);
        }
    }

    #[inline]
    fn step_end(&mut self, interpreter: &mut Interpreter, context: &mut Ctx) {
        if self.pending.is_some() {
            self.conclude(interpreter, context);
        }
    }

    fn log(&mut self, _: &mut Ctx, log: Log) {
        self.run.effects.push(Effect::Log(log));
    }

    fn selfdestruct(&mut self, contract: Address, heir: Address, _: U256) {
        self.run.effects.push(Effect::SelfDestruct { contract, heir });
    }

    fn call(&mut self, context: &mut Ctx, inputs: &mut CallInputs) -> Option<CallOutcome> {
        self.enter_call(context, inputs)
    }

    fn call_end(&mut self, _: &mut Ctx, _: &CallInputs, outcome: &mut CallOutcome) {
        self.leave(&mut outcome.result);
    }

    fn create(&mut self, context: &mut Ctx, inputs: &mut CreateInputs) -> Option<CreateOutcome> {
        self.enter_create(context, inputs);
        None
    }

    fn create_end(&mut self, _: &mut Ctx, _: &CreateInputs, outcome: &mut CreateOutcome) {
        self.leave(&mut outcome.result);
    }
}
