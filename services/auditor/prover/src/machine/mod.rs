//! Runs one side's code on terms, until it ends or needs the other side.

mod calls;
mod copies;

use alloy_primitives::U256;
use gaswise_evm::{
    inspectors::forwards_gas,
    revm::bytecode::opcode::{self as op, OpCode},
};

pub use self::calls::Call;
use crate::{
    context::{Assumption, Context},
    facts::Facts,
    failure::Failure,
    memory::{Memory, Reader, Source, Write},
    storage::Storage,
    term::{ONE, Op, Range, Symbol, Term, Terms, ZERO},
};

const MAX_STACK: usize = 1024;
/// There are fewer wei than 2^this.
const ETHER_BITS: usize = 128;

#[derive(Clone)]
pub struct Machine {
    /// 0 for the original, 1 for the rewrite.
    pub side: usize,
    pub pc: usize,
    pub stack: Vec<Item>,
    pub memory: Memory,
    pub storage: Storage,
    /// Names the state of all other accounts, and all balances.
    pub world: Term,
    /// The last call's answer, and its size.
    pub returned: [Term; 2],
    /// The last reading of the gas that is left.
    pub gas: Term,
    /// Whether it did what a static call forbids.
    pub wrote: Term,
    /// Those that the other side has not matched yet: the data, then the topics.
    pub logs: Vec<Vec<Term>>,
    pub pause: Option<Pause>,
}

#[derive(Clone, Copy)]
pub struct Item {
    pub term: Term,
    /// It was pushed, and could be a return address.
    pub is_label: bool,
}

/// Why a machine does not go on. The instruction runs again once a test is decided.
#[derive(Clone)]
pub enum Pause {
    /// At a JUMPI on this term.
    Branch(Term),
    /// At another instruction, whose meaning depends on this term.
    Split(Term),
    Call(Call),
    End(Ending, Term),
    Failed(Failure),
}

/// It comes with the output, or the beneficiary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Return,
    Revert,
    SelfDestruct,
}

impl From<Failure> for Pause {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl Pause {
    /// A bad jump or opcode differs from an empty revert only in gas.
    fn fault(terms: &mut Terms) -> Self {
        Self::End(Ending::Revert, terms.data(0, &[]))
    }
}

/// What an opcode without operands reads from the transaction or its block.
pub fn outside(terms: &mut Terms, opcode: u8) -> Term {
    let bits = match opcode {
        op::ADDRESS | op::CALLER | op::ORIGIN | op::COINBASE => 160,
        op::CALLVALUE => ETHER_BITS,
        op::TIMESTAMP | op::NUMBER => 64,
        _ => 256,
    };
    terms.opaque(Symbol::Outside(opcode), &[], Range::bits(bits))
}

impl Machine {
    pub fn new(side: usize, epoch: Term, world: Term) -> Self {
        Self {
            side,
            pc: 0,
            stack: Vec::new(),
            memory: Memory::default(),
            storage: Storage::new(epoch),
            world,
            returned: [ZERO; 2],
            gas: ZERO,
            wrote: ZERO,
            logs: Vec::new(),
            pause: None,
        }
    }

    /// Goes on until it pauses, or the context has spent `limit`.
    pub fn run(&mut self, context: &mut Context, facts: &mut Facts, limit: u64) {
        while self.pause.is_none() {
            context.steps += 1;
            self.pause = match context.spent() > limit {
                true => Some(Failure::Budget.into()),
                false => self.step(context, facts).err(),
            };
        }
    }

    pub fn step(&mut self, context: &mut Context, facts: &mut Facts) -> Result<(), Pause> {
        let code = &context.codes[self.side];
        let (opcode, height) =
            (code.bytes.get(self.pc).copied().unwrap_or(op::STOP), self.stack.len());
        let info = OpCode::new(opcode).filter(|info| usize::from(info.inputs()) <= height);
        let Some(info) = info else { return Err(Pause::fault(&mut context.terms)) };
        if height >= MAX_STACK {
            return Err(Failure::Unmodelled("a full stack").into());
        }
        let rest = height - usize::from(info.inputs());
        match opcode {
            _ if let Some((value, next)) = code.pushed(self.pc) => {
                let is_label = opcode <= op::PUSH3 && code.is_target(value.saturating_to());
                let immutable = code.immutables.get(&(self.pc + 1)).copied();
                let term = immutable.unwrap_or_else(|| context.terms.constant(value));
                self.stack.push(Item { term, is_label });
                self.pc = next - 1;
            }
            op::DUP1..=op::DUP16 => self.stack.push(self.stack[rest]),
            op::SWAP1..=op::SWAP16 => self.stack.swap(rest, height - 1),
            op::JUMP | op::JUMPI => {
                let test = if opcode == op::JUMP { ONE } else { self.stack[rest].term };
                if facts.decide(&mut context.terms, test).ok_or(Pause::Branch(test))? {
                    let target = context.terms.value(self.stack[height - 1].term);
                    let target = target.ok_or(Failure::Unmodelled("a jump to a computed place"))?;
                    if !code.is_target(target.saturating_to()) {
                        return Err(Pause::fault(&mut context.terms));
                    }
                    self.stack.truncate(rest);
                    self.pc = target.to();
                    return Ok(());
                }
                self.stack.truncate(rest);
            }
            _ => {
                let mut operands = [ZERO; 7];
                for (operand, item) in operands.iter_mut().zip(self.stack[rest..].iter().rev()) {
                    *operand = item.term;
                }
                let operands = operands.get(..height - rest).unwrap_or_default();
                let result = self.execute(context, facts, opcode, operands)?;
                self.finish(operands.len(), result);
                return Ok(());
            }
        }
        self.pc += 1;
        Ok(())
    }

    fn finish(&mut self, operands: usize, result: Option<Term>) {
        self.stack.truncate(self.stack.len() - operands);
        self.stack.extend(result.map(|term| Item { term, is_label: false }));
        self.pc += 1;
    }

    fn execute(
        &mut self,
        context: &mut Context,
        facts: &mut Facts,
        opcode: u8,
        operands: &[Term],
    ) -> Result<Option<Term>, Pause> {
        let terms = &mut context.terms;
        if let Some(op) = operation(opcode) {
            return Ok(Some(terms.apply(op, operands)));
        }
        Ok(Some(match (opcode, operands) {
            (op::ADD, &[a, b]) => terms.add(a, b),
            (op::SUB, &[a, b]) => terms.sub(a, b),
            (op::LT, &[a, b]) | (op::GT, &[b, a]) => facts.less(terms, Op::Lt, [a, b]),
            (op::SLT, &[a, b]) | (op::SGT, &[b, a]) => facts.less(terms, Op::Slt, [a, b]),
            (op::ISZERO, &[a]) => terms.is_zero(a),
            (op::NOT, &[a]) => {
                let ones = terms.constant(U256::MAX);
                terms.sub(ones, a)
            }
            (op::ADDRESS | op::ORIGIN | op::CALLER | op::CALLVALUE | op::GASPRICE, _)
            | (op::COINBASE..=op::CHAINID | op::BASEFEE | op::BLOBBASEFEE, _) => {
                outside(terms, opcode)
            }
            (op::BLOCKHASH | op::BLOBHASH, _) => {
                terms.opaque(Symbol::Outside(opcode), operands, Range::ANY)
            }
            (op::SELFBALANCE, _) => {
                let own = outside(terms, op::ADDRESS);
                self.of_account(terms, op::BALANCE, own)
            }
            (op::BALANCE | op::EXTCODESIZE | op::EXTCODEHASH, &[account]) => {
                self.of_account(terms, opcode, account)
            }
            (op::CALLDATALOAD, _) if context.deploys => ZERO,
            (op::CALLDATASIZE, _) if context.deploys => ZERO,
            (op::CALLDATALOAD, &[offset]) => {
                let offset = facts.resolve(terms, offset);
                terms.word(context.input.bytes, offset)
            }
            (op::CALLDATASIZE, _) => context.input.size,
            (op::CODESIZE, _) => {
                let arguments = if context.deploys { context.input.size } else { ZERO };
                terms.plus(arguments, context.codes[self.side].bytes.len())
            }
            (op::RETURNDATASIZE, _) => self.returned[1],
            (op::PC, _) => terms.number(self.pc),
            (op::GAS, _) => {
                // A call is given all the gas, however much that is.
                if context.codes[self.side]
                    .bytes
                    .get(self.pc + 1)
                    .is_some_and(|&op| forwards_gas(op))
                {
                    return Ok(Some(terms.constant(U256::MAX)));
                }
                context.assumptions.insert(Assumption::SameGas);
                self.gas = terms.opaque(Symbol::Outside(opcode), &[self.gas], Range::bits(64));
                self.gas
            }
            (op::MLOAD, &[address]) => {
                let word = terms.number(32);
                let [address, _] = self.touch(terms, facts, [address, word])?;
                Reader { terms, facts }.value(&self.memory.writes, address, 32)
            }
            (op::KECCAK256, &[address, length]) => {
                let [address, length] = self.touch(terms, facts, [address, length])?;
                Reader { terms, facts }.hash(&self.memory.writes, address, length)
            }
            (op::SLOAD, &[slot]) => {
                self.learn_hash(terms, facts, slot);
                self.storage.load(context, facts, self.side, slot)?
            }
            (op::TLOAD, &[slot]) => self.storage.load_transient(context, self.side, slot)?,
            (op::CALL | op::DELEGATECALL | op::STATICCALL | op::CREATE | op::CREATE2, _) => {
                self.call(context, facts, opcode, operands)?
            }
            _ => return self.act(context, facts, opcode, operands).map(|()| None),
        }))
    }

    /// The instructions that push nothing.
    fn act(
        &mut self,
        context: &mut Context,
        facts: &mut Facts,
        opcode: u8,
        operands: &[Term],
    ) -> Result<(), Pause> {
        let terms = &mut context.terms;
        match (opcode, operands) {
            (op::POP | op::JUMPDEST, _) => {}
            (op::MSTORE | op::MSTORE8, &[address, value]) => {
                let length = terms.number(if opcode == op::MSTORE { 32 } else { 1 });
                let [address, _] = self.touch(terms, facts, [address, length])?;
                let value = if opcode == op::MSTORE { value } else { terms.extract(value, 0, 8) };
                self.memory.write(terms, Write { address, length, source: Source::Value(value) });
            }
            (
                op::CALLDATACOPY | op::CODECOPY | op::EXTCODECOPY | op::RETURNDATACOPY | op::MCOPY,
                _,
            ) => self.copy(context, facts, opcode, operands)?,
            (op::SSTORE, &[slot, value]) => {
                self.learn_hash(terms, facts, slot);
                self.storage.store(context, facts, self.side, [slot, value])?;
                self.wrote = ONE;
            }
            (op::TSTORE, &[slot, value]) => {
                self.storage.store_transient(context, self.side, [slot, value])?;
                self.wrote = ONE;
            }
            (op::LOG0..=op::LOG4, &[address, length, ref topics @ ..]) => {
                let data = self.read(terms, facts, [address, length])?;
                self.logs.push([&[data], topics].concat());
                self.wrote = ONE;
            }
            (op::RETURN | op::REVERT, &[address, length]) => {
                let ending = if opcode == op::RETURN { Ending::Return } else { Ending::Revert };
                return Err(Pause::End(ending, self.read(terms, facts, [address, length])?));
            }
            (op::STOP, _) => return Err(Pause::End(Ending::Return, terms.data(0, &[]))),
            (op::SELFDESTRUCT, &[beneficiary]) => {
                return Err(Pause::End(Ending::SelfDestruct, terms.extract(beneficiary, 0, 160)));
            }
            (op::INVALID, _) => return Err(Pause::fault(terms)),
            _ => {
                let name = OpCode::new(opcode).map_or("an opcode", |info| info.as_str());
                return Err(Failure::Unmodelled(name).into());
            }
        }
        Ok(())
    }

    fn of_account(&self, terms: &mut Terms, opcode: u8, account: Term) -> Term {
        let bits = match opcode {
            op::BALANCE => ETHER_BITS,
            op::EXTCODESIZE => crate::calldata::SIZE_BITS,
            _ => 256,
        };
        let account = terms.extract(account, 0, 160);
        terms.opaque(Symbol::Outside(opcode), &[self.world, account], Range::bits(bits))
    }

    /// Where the optimizer has worked out the slot of a mapping's entry, its key is still in memory.
    fn learn_hash(&self, terms: &mut Terms, facts: &Facts, slot: Term) {
        if terms.value(slot).is_some() && terms.small(slot).is_none() {
            let length = terms.number(64);
            Reader { terms, facts }.hash(&self.memory.writes, ZERO, length);
        }
    }
}

fn operation(opcode: u8) -> Option<Op> {
    Some(match opcode {
        op::MUL => Op::Mul,
        op::DIV => Op::Div,
        op::SDIV => Op::Sdiv,
        op::MOD => Op::Mod,
        op::SMOD => Op::Smod,
        op::ADDMOD => Op::AddMod,
        op::MULMOD => Op::MulMod,
        op::EXP => Op::Exp,
        op::SIGNEXTEND => Op::SignExtend,
        op::EQ => Op::Eq,
        op::AND => Op::And,
        op::OR => Op::Or,
        op::XOR => Op::Xor,
        op::BYTE => Op::Byte,
        op::SHL => Op::Shl,
        op::SHR => Op::Shr,
        op::SAR => Op::Sar,
        _ => return None,
    })
}
