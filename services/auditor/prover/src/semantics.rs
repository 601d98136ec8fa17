//! Runs random programs on terms and in revm, and compares their stacks after every instruction.
//! Calldata, storage and the caller stay unknown to the machine, so this tests every simplification,
//! every range, and what z3 is told.

use std::collections::BTreeMap;

use alloy_primitives::{Address, Bytes, TxKind, U256, keccak256};
use gaswise_bytecode::{Artifact, Build, storage::Layout};
use gaswise_evm::{
    Fork, State, Status,
    revm::{
        Inspector,
        bytecode::opcode::{self as op, OpCode},
        context::{BlockEnv, TxEnv},
        interpreter::Interpreter,
    },
};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::{
    Z3, Z3Config,
    calldata::Input,
    code::Contract,
    context::Context,
    facts::Facts,
    machine::{Ending, Machine, Pause},
    storage::RAW,
    term::{Node, Range, Symbol, Term, Terms, ZERO, fold, mask},
};

const OWN: Address = Address::repeat_byte(0xc0);
const CALLER: Address = Address::repeat_byte(0xca);
const SELECTOR: [u8; 4] = [0xa9, 0x05, 0x9c, 0xbb];

fn word(rng: &mut StdRng) -> U256 {
    let bits = *[1, 5, 8, 16, 64, 96, 128, 160, 224, 248, 255, 256].choose(rng).unwrap();
    match rng.random_range(0..9) {
        0 | 1 => U256::from(rng.random_range(0..4)),
        2 => U256::from(bits),
        3 => mask(bits),
        4 => !mask(bits),
        5 => U256::ONE << bits,
        6 => mask(bits) << rng.random_range(0..256_usize),
        7 => -U256::from(rng.random_range(0..40)),
        _ => U256::from_be_bytes(rng.random::<[u8; 32]>()) & mask(bits),
    }
}

struct Writer<'a> {
    rng: &'a mut StdRng,
    code: Vec<u8>,
    height: usize,
}

impl Writer<'_> {
    fn op(&mut self, opcode: u8) {
        self.code.push(opcode);
        self.height = self.height.strict_add_signed(OpCode::new(opcode).unwrap().io_diff().into());
    }

    fn push(&mut self, value: U256) {
        let bytes = value.to_be_bytes_trimmed_vec();
        self.op(op::PUSH0 + bytes.len() as u8);
        self.code.extend(bytes);
    }

    fn operand(&mut self) {
        match self.rng.random_range(0..6) {
            0..3 if self.height > 0 => {
                let depth = self.rng.random_range(0..self.height.min(5));
                self.op(op::DUP1 + depth as u8)
            }
            ..4 => {
                let at = *[0, 3, 4, 4, 36, 36, 68, 90].choose(self.rng).unwrap();
                self.push(U256::from(at));
                self.op(op::CALLDATALOAD)
            }
            _ => {
                let value = word(self.rng);
                self.push(value)
            }
        }
    }

    /// An address or a length, which is unknown half of the time.
    fn small(&mut self) {
        let base = *[0, 0, 1, 20, 32, 32, 33, 64, 96].choose(self.rng).unwrap();
        self.push(U256::from(base));
        if self.rng.random() {
            let bits = *[1, 31, 32, 96, 63].choose(self.rng).unwrap();
            self.operand();
            self.push(U256::from(bits));
            self.op(op::AND);
            self.op(op::ADD);
        }
    }

    fn statement(&mut self) {
        let pure = Vec::from_iter((op::ADD..=op::SIGNEXTEND).chain(op::LT..=op::SAR));
        let usual =
            [op::ADD, op::SUB, op::AND, op::OR, op::SHL, op::SHR, op::LT, op::EQ, op::MUL, op::DIV];
        let others = [
            op::SLOAD,
            op::SSTORE,
            op::TLOAD,
            op::TSTORE,
            op::CALLER,
            op::CALLDATASIZE,
            op::PC,
            op::SWAP1,
        ];
        let memory = [
            op::MLOAD,
            op::MSTORE,
            op::MSTORE,
            op::MSTORE8,
            op::KECCAK256,
            op::MCOPY,
            op::CALLDATACOPY,
        ];
        let kinds = [&pure[..], &usual, &usual, &others, &memory, &[op::JUMPI]];
        let opcode = *kinds.choose(self.rng).unwrap().choose(self.rng).unwrap();
        match opcode {
            op::JUMPI => {
                // It skips a NOT, so both ways leave the same height.
                self.operand();
                self.operand();
                self.op(op::DUP2);
                let test = *[op::LT, op::GT, op::SLT, op::EQ, op::AND].choose(self.rng).unwrap();
                self.op(test);
                self.op(op::PUSH2);
                self.code.extend((self.code.len() as u16 + 4).to_be_bytes());
                return [op::JUMPI, op::NOT, op::JUMPDEST].into_iter().for_each(|one| self.op(one));
            }
            op::MSTORE | op::MSTORE8 => {
                self.operand();
                self.small();
            }
            _ => {
                for _ in 0..OpCode::new(opcode).unwrap().inputs() {
                    if memory.contains(&opcode) { self.small() } else { self.operand() }
                }
            }
        }
        self.op(opcode);
    }
}

fn program(rng: &mut StdRng) -> Vec<u8> {
    let mut writer = Writer { rng, code: Vec::new(), height: 0 };
    (0..24).for_each(|_| writer.statement());
    writer.small();
    writer.small();
    writer.op(op::RETURN);
    writer.code
}

#[derive(Default)]
struct Stacks(Vec<Vec<U256>>);

impl<C> Inspector<C> for Stacks {
    fn step(&mut self, interpreter: &mut Interpreter, _: &mut C) {
        self.0.push(interpreter.stack.data().clone());
    }
}

/// What the terms are for one call.
struct Values {
    calldata: Vec<u8>,
    storage: BTreeMap<U256, U256>,
    known: BTreeMap<Term, U256>,
}

impl Values {
    fn of(&mut self, terms: &Terms, term: Term) -> U256 {
        if let Some(&value) = self.known.get(&term) {
            return value;
        }
        let value = match terms.node(term) {
            _ if let Some(value) = terms.evaluate(term, |child| self.of(terms, child)) => value,
            Node::Apply(op, operands) => {
                fold(*op, &Vec::from_iter(operands.iter().map(|&one| self.of(terms, one))))
            }
            Node::Opaque(Symbol::Outside(op::CALLER), ..) => CALLER.into_word().into(),
            Node::Opaque(Symbol::Fresh(_), ..) => U256::from(self.calldata.len()),
            Node::Opaque(Symbol::Select, of, _)
                if terms.arguments_of(of[0], Symbol::Table(RAW.0)).is_some() =>
            {
                let slot = self.of(terms, of[1]);
                self.storage.get(&slot).copied().unwrap_or_default()
            }
            Node::Opaque(Symbol::Select, ..) => U256::ZERO,
            Node::Opaque(Symbol::Word, of, _) => {
                let at = self.of(terms, of[1]).to::<usize>();
                U256::from_be_slice(&self.read(terms, of[0], at, 32))
            }
            Node::Opaque(Symbol::Hash, of, _) => {
                let last = of.get(1).map(|&last| self.of(terms, last).to_be_bytes_vec());
                keccak256([self.bytes(terms, of[0]), last.unwrap_or_default()].concat()).into()
            }
            node => panic!("{node:?} is no word"),
        };
        let Range { low, high } = terms.range(term);
        assert!((low..=high).contains(&value), "{:?} is {value:#x}", terms.node(term));
        self.known.insert(term, value);
        value
    }

    fn read(&mut self, terms: &Terms, bytes: Term, at: usize, count: usize) -> Vec<u8> {
        self.bytes(terms, bytes)
            .into_iter()
            .chain(std::iter::repeat(0))
            .skip(at)
            .take(count)
            .collect()
    }

    fn bytes(&mut self, terms: &Terms, bytes: Term) -> Vec<u8> {
        let Node::Opaque(symbol, of, _) = terms.node(bytes) else { return Vec::new() };
        if *symbol == Symbol::Calldata {
            return self.calldata.clone();
        }
        let length = self.of(terms, of[0]).to();
        if *symbol == Symbol::Data {
            return of[1..]
                .iter()
                .flat_map(|&one| self.of(terms, one).to_be_bytes::<32>())
                .take(length)
                .collect();
        }
        let mut all = vec![0; length];
        for write in of[1..].rchunks(4) {
            let ([start, count], offset) =
                ([0, 1].map(|at| self.of(terms, write[at])), self.of(terms, write[3]));
            let written = match offset {
                U256::MAX => self.of(terms, write[2]).to_be_bytes::<32>()
                    [32 - count.to::<usize>()..]
                    .to_vec(),
                _ => self.read(terms, write[2], offset.to(), count.to()),
            };
            for (at, byte) in written.into_iter().enumerate() {
                all.get_mut((start + U256::from(at)).saturating_to::<usize>())
                    .into_iter()
                    .for_each(|place| *place = byte);
            }
        }
        all
    }
}

fn compare(seed: u64, z3: &Z3, asks: bool) {
    let rng = &mut StdRng::seed_from_u64(seed);
    let code = program(rng);
    let arguments = (0..3).flat_map(|_| word(rng).to_be_bytes::<32>());
    let calldata = Vec::from_iter(SELECTOR.into_iter().chain(arguments));
    let storage = BTreeMap::from_iter((0..4).map(|slot| (U256::from(slot), word(rng))));

    let mut state = State::default();
    state.install(OWN, gaswise_evm::Code::new(code.clone().into()));
    storage.iter().for_each(|(&slot, &value)| state.store(OWN, slot, value));
    let mut evm = gaswise_evm::Machine::new(Fork::Osaka, state, Stacks::default());
    let data = Bytes::from(calldata.clone());
    let call = TxEnv { caller: CALLER, kind: TxKind::Call(OWN), data, ..TxEnv::default() };
    evm.lift_limits();
    let behaviour = evm.run(BlockEnv::default(), call, [OWN]).unwrap();
    assert_eq!(behaviour.status, Status::Succeeded);

    let (build, (abi, layout)) = (Build::default(), <(_, Layout)>::default());
    let artifact = Artifact { abi, layout, creation: None, runtime: None };
    let contract = Contract {
        build: &build,
        artifact: &artifact,
        creation: code,
        runtime: Vec::new(),
        immutables: BTreeMap::new(),
    };
    let mut context = Context::new([&contract; 2], &[], z3);
    (context.deploys, context.is_raw) = (false, true);
    context.input = Input::any(&mut context.terms, Some(SELECTOR.into()));
    let world = context.terms.opaque(Symbol::Answer, &[], Range::ANY);
    let (mut machine, mut facts) = (Machine::new(0, world, world), Facts::default());
    let mut values = Values { calldata, storage, known: BTreeMap::new() };
    for stack in &evm.inspector().0 {
        let place = format!("seed {seed}, at {}", machine.pc);
        let ours =
            Vec::from_iter(machine.stack.iter().map(|item| values.of(&context.terms, item.term)));
        assert_eq!(ours, *stack, "{place}");
        for (item, value) in machine.stack.iter().zip(stack) {
            let Range { low, high } = facts.range(&mut context.terms, item.term);
            assert!((low..=high).contains(value), "{place}");
        }
        loop {
            match machine.step(&mut context, &mut facts) {
                Ok(()) => break,
                Err(Pause::Branch(test) | Pause::Split(test)) => {
                    let is_true = !values.of(&context.terms, test).is_zero();
                    assert!(facts.assume(&mut context.terms, test, is_true), "{place}");
                }
                Err(Pause::End(Ending::Return, output)) => {
                    assert_eq!(values.bytes(&context.terms, output), behaviour.output, "{place}");
                    break;
                }
                Err(_) => panic!("{place}: it stops"),
            }
        }
    }
    if asks {
        // The values that revm had are a model, so z3 may not rule them out.
        let mut literals = Vec::new();
        for (term, value) in values.known {
            let value = context.terms.constant(value);
            let test = context.terms.equal(term, value);
            assert_ne!(test, ZERO, "seed {seed}");
            literals.push(context.terms.literal(test));
        }
        assert!(!context.solver.rules_out(&context.terms, &literals), "seed {seed}");
        assert_eq!(context.solver.trouble, None);
    }
}

#[test]
fn terms_have_revms_values_after_every_instruction() {
    let z3 = Z3::new(Z3Config::at(gaswise_testkit::tool("z3")));
    (0..4_000).for_each(|seed| compare(seed, &z3, seed % 80 == 0));
}
