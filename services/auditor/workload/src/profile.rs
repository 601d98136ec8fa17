//! Where a workload's gas goes.

use std::{cmp::Reverse, collections::BTreeMap};

use alloy_primitives::{Address, B256, Selector, U256, map::HashMap};
use gaswise_bytecode::{instructions, source_map, storage::Preimages};
use gaswise_evm::{
    Behaviour,
    revm::{
        Inspector,
        bytecode::opcode as op,
        interpreter::{
            CallInputs, CallOutcome, CreateInputs, CreateOutcome, Interpreter, InterpreterResult,
            interpreter_types::Jumps,
        },
    },
};
use gaswise_schemas::profile::LineGas;
use serde::Serialize;

use crate::{
    Replay,
    contract::Contract,
    hooks::{Ctx, selector},
    replay::Played,
};

/// EIP-2929 and EIP-3529. Each pair is for a slot that held zero, and for one that did not.
const COLD_SLOT_GAS: u64 = 2100;
const STORE_GAS: [u64; 2] = [20_000, 2900];
const RESTORE_REFUND: [u64; 2] = [19_900, 2800];

/// Each list has its largest first.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Profile {
    pub transactions: u64,
    /// Only these are in the figures.
    pub replayed: u64,
    /// Of the whole transactions.
    pub gas: u64,
    /// What the contracts' code used itself, before refunds. The functions and the lines each add up to it.
    pub own_gas: u64,
    pub ceiling: Ceiling,
    pub functions: Vec<FunctionGas>,
    pub lines: Vec<LineGas>,
    pub variables: Vec<VariableGas>,
    pub notes: Vec<String>,
}

/// The transactions' gas is the sum of these, less `refunds`.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Ceiling {
    /// For being transactions, and for their calldata and access lists.
    pub intrinsic: u64,
    /// Callers and callees.
    pub other_contracts: u64,
    pub logs: u64,
    /// One cold store for each slot that ends changed. Only packing saves any of it.
    pub needed_stores: u64,
    /// Without those for restoring the contracts' own slots.
    pub refunds: u64,
    /// All that a rewrite can work on with the same layout.
    pub removable: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct FunctionGas {
    pub contract: String,
    pub function: String,
    pub count: u64,
    pub gas: u64,
    /// Its own share of each line.
    #[serde(skip)]
    pub lines: Vec<LineGas>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct VariableGas {
    pub name: String,
    /// They are among the loads.
    pub cold_loads: u64,
    pub loads: u64,
    pub stores: u64,
    pub gas: u64,
}

#[derive(Default)]
struct Profiler {
    /// By the hash of deployed code.
    contracts: HashMap<B256, usize>,
    functions: Vec<Function>,
    by_selector: HashMap<(usize, Option<Selector>), usize>,
    frames: Vec<Frame>,
    /// How often the running transaction counts.
    times: u64,
    tally: Tally,
}

struct Function {
    contract: usize,
    selector: Option<Selector>,
    count: u64,
    /// By program counter.
    gas: Vec<u64>,
}

/// Of one transaction.
#[derive(Default)]
struct Tally {
    execution: u64,
    own: u64,
    logs: u64,
    accesses: Vec<Access>,
}

struct Access {
    contract: usize,
    address: Address,
    instruction: Running,
    gas: u64,
}

struct Frame {
    /// None in other contracts' code.
    function: Option<usize>,
    storage: Address,
    running: Option<Running>,
    /// What the running instruction's callee used.
    inner: u64,
}

#[derive(Clone, Copy)]
struct Running {
    pc: usize,
    opcode: u8,
    gas_left: u64,
    /// For storage, the slot and what is stored.
    operands: [U256; 2],
}

impl Profiler {
    /// Charges the running instruction, now that it has ended.
    fn settle(&mut self, gas_left: u64) {
        let Some(frame) = self.frames.last_mut() else { return };
        let (Some(function), Some(running)) = (frame.function, frame.running.take()) else {
            return;
        };
        let gas = running.gas_left.saturating_sub(gas_left + std::mem::take(&mut frame.inner));
        let function = &mut self.functions[function];
        if function.gas.len() <= running.pc {
            function.gas.resize(running.pc + 1, 0);
        }
        function.gas[running.pc] += gas * self.times;
        self.tally.own += gas;
        match running.opcode {
            op::LOG0..=op::LOG4 => self.tally.logs += gas,
            op::SLOAD | op::SSTORE => {
                let (contract, address) = (function.contract, frame.storage);
                self.tally.accesses.push(Access { contract, address, instruction: running, gas });
            }
            _ => {}
        }
    }

    fn leave(&mut self, result: &InterpreterResult) {
        let left = if result.result.is_ok_or_revert() { result.gas.remaining() } else { 0 };
        self.settle(left);
        self.frames.pop();
        let used = result.gas.limit().saturating_sub(left);
        match self.frames.last_mut() {
            Some(caller) => caller.inner += used,
            None => self.tally.execution = used,
        }
    }
}

impl Inspector<Ctx> for Profiler {
    fn step(&mut self, interpreter: &mut Interpreter, _: &mut Ctx) {
        let gas_left = interpreter.gas.remaining();
        self.settle(gas_left);
        if let Some(frame) = self.frames.last_mut().filter(|frame| frame.function.is_some()) {
            let (pc, opcode) = (interpreter.bytecode.pc(), interpreter.bytecode.opcode());
            let operands = [0, 1].map(|depth| interpreter.stack.peek(depth).unwrap_or_default());
            frame.running = Some(Running { pc, opcode, gas_left, operands });
        }
    }

    fn call(&mut self, context: &mut Ctx, inputs: &mut CallInputs) -> Option<CallOutcome> {
        let function = self.contracts.get(&inputs.known_bytecode.0).map(|&contract| {
            let selector = selector(&inputs.input.as_bytes(context));
            let index =
                *self.by_selector.entry((contract, selector)).or_insert(self.functions.len());
            if index == self.functions.len() {
                self.functions.push(Function { contract, selector, count: 0, gas: Vec::new() });
            }
            self.functions[index].count += self.times;
            index
        });
        self.frames.push(Frame {
            function,
            storage: inputs.target_address,
            running: None,
            inner: 0,
        });
        None
    }

    fn call_end(&mut self, _: &mut Ctx, _: &CallInputs, outcome: &mut CallOutcome) {
        self.leave(&outcome.result);
    }

    fn create(&mut self, _: &mut Ctx, _: &mut CreateInputs) -> Option<CreateOutcome> {
        self.frames.push(Frame { function: None, storage: Address::ZERO, running: None, inner: 0 });
        None
    }

    fn create_end(&mut self, _: &mut Ctx, _: &CreateInputs, outcome: &mut CreateOutcome) {
        self.leave(&outcome.result);
    }
}

/// Where an instruction came from.
#[derive(Clone, Copy)]
struct Place<'a> {
    file: &'a str,
    line: u32,
    line_text: &'a str,
    text: &'a str,
}

/// By program counter.
fn places(contract: &Contract) -> HashMap<usize, Place<'_>> {
    let map = contract.artifact.runtime.as_ref().map_or("", |object| &object.source_map);
    let mut line_starts = HashMap::<_, Vec<usize>>::default();
    let placed =
        instructions(&contract.code).zip(source_map::parse(map)).filter_map(|(one, span)| {
            let (source, start) = (contract.sources.get(&span.source?)?, span.start as usize);
            let starts = line_starts.entry(span.source).or_insert_with(|| {
                [0].into_iter()
                    .chain(source.text.match_indices('\n').map(|(at, _)| at + 1))
                    .collect()
            });
            let line = starts.partition_point(|&line_start| line_start <= start);
            let end = starts.get(line).copied().unwrap_or(source.text.len());
            let line_text = source.text[starts[line - 1]..end].trim();
            let text = source.text.get(start..)?.get(..span.length as usize)?;
            Some((one.pc, Place { file: &source.path, line: line as u32, line_text, text }))
        });
    placed.collect()
}

impl Replay {
    /// `path` gives the name to show for a source.
    pub fn profile(&self, path: impl Fn(&str) -> String) -> Profile {
        let contracts = self.instances.iter().map(|(hash, one)| (*hash, one.contract)).collect();
        let mut profiler = Profiler { contracts, ..Profiler::default() };
        let places = Vec::from_iter(self.contracts.iter().map(places));
        let mut profile = Profile {
            transactions: self.counts.transactions,
            replayed: self.counts.replayed,
            gas: self.counts.gas,
            notes: self.counts.notes().collect(),
            ..Profile::default()
        };
        let mut variables = BTreeMap::<String, VariableGas>::new();
        for played in &self.calls {
            let times = played.transaction.times;
            profiler.times = times;
            let _ = played.transaction.run(&played.inside, Some(&mut profiler));
            let tally = std::mem::take(&mut profiler.tally);
            profile.own_gas += times * tally.own;
            profile.ceiling.add(played, &tally);
            for access in &tally.accesses {
                let place = places[access.contract].get(&access.instruction.pc);
                let name = self.variable(access, place, &played.before.behaviour.preimages);
                let (sums, loads) =
                    (variables.entry(name).or_default(), access.instruction.opcode == op::SLOAD);
                sums.cold_loads += times * u64::from(loads && access.gas >= COLD_SLOT_GAS);
                *if loads { &mut sums.loads } else { &mut sums.stores } += times;
                sums.gas += times * access.gas;
            }
        }
        profile.variables =
            variables.into_iter().map(|(name, sums)| VariableGas { name, ..sums }).collect();
        profile.variables.sort_by_key(|one| Reverse(one.gas));

        let lines = |functions: &[&Function]| {
            let mut sums = BTreeMap::<Option<(&str, u32, &str)>, u64>::new();
            for function in functions {
                for (pc, gas) in function.gas.iter().enumerate().filter(|(_, gas)| **gas > 0) {
                    let place = places[function.contract].get(&pc);
                    *sums.entry(place.map(|at| (at.file, at.line, at.line_text))).or_default() +=
                        gas;
                }
            }
            let mut lines = Vec::from_iter(sums.into_iter().map(|(place, gas)| LineGas {
                file: place.map(|(file, ..)| path(file)),
                line: place.map(|(_, line, _)| line),
                text: place.map_or("", |(.., text)| text).chars().take(200).collect(),
                gas,
            }));
            lines.sort_by_key(|one| Reverse(one.gas));
            lines
        };
        profile.lines = lines(&Vec::from_iter(&profiler.functions));
        let mut named = BTreeMap::<_, Vec<&Function>>::new();
        for function in &profiler.functions {
            let name = self.contracts[function.contract].function(function.selector).0;
            named.entry((function.contract, name)).or_default().push(function);
        }
        profile.functions =
            Vec::from_iter(named.into_iter().map(|((contract, function), all)| FunctionGas {
                contract: self.contracts[contract].id.name.clone(),
                function,
                count: all.iter().map(|one| one.count).sum(),
                gas: all.iter().flat_map(|one| &one.gas).sum(),
                lines: lines(&all),
            }));
        profile.functions.sort_by_key(|one| Reverse(one.gas));
        profile
    }

    /// Of the variables that share a slot, the one that the instruction's source names.
    fn variable(&self, access: &Access, place: Option<&Place>, preimages: &Preimages) -> String {
        let (contract, slot) = (&self.contracts[access.contract], access.instruction.operands[0]);
        let mut sharing =
            Vec::from_iter(contract.fields(slot, preimages).iter().map(|one| one.path.variable));
        sharing.dedup();
        let name = |variable: usize| contract.layout().variables[variable].name.as_str();
        let is_separator = |c: char| !c.is_alphanumeric() && c != '_' && c != '$';
        let mut words = place.map_or("", |place| place.text).split(is_separator).take(16);
        let named = words.find_map(|word| sharing.iter().copied().find(|&one| name(one) == word));
        match named.or(sharing.first().copied()) {
            Some(variable) => format!("{}.{}", contract.declarers[variable], name(variable)),
            None => format!("{}, slot {:#x}", contract.id.name, preimages.origin(slot).root),
        }
    }
}

impl Ceiling {
    fn add(&mut self, played: &Played, tally: &Tally) {
        let (Behaviour { gas, gas_parts, changed, .. }, state) =
            (&played.before.behaviour, &played.transaction.state);
        // For each slot: the gas spent on it, and whether it ever held another value.
        let mut slots = HashMap::<(Address, U256), (u64, bool)>::default();
        for Access { address, instruction, gas, .. } in &tally.accesses {
            let [slot, value] = instruction.operands;
            let (spent, altered) = slots.entry((*address, slot)).or_default();
            *spent += gas;
            *altered |= instruction.opcode == op::SSTORE && value != state.load(*address, slot);
        }
        let (mut needed_stores, mut restored) = (0, 0);
        for (&(address, slot), &(spent, _)) in slots.iter().filter(|(_, (_, altered))| *altered) {
            let held = usize::from(!state.load(address, slot).is_zero());
            match changed.iter().any(|write| (write.address, write.slot) == (address, slot)) {
                true => needed_stores += spent.min(COLD_SLOT_GAS + STORE_GAS[held]),
                false => restored += RESTORE_REFUND[held],
            }
        }
        let (refunds, rest) = (gas_parts.inner_refunded(), tally.own - tally.logs - needed_stores);
        let (restored, times) = (restored.min(refunds).min(rest), played.transaction.times);
        self.intrinsic += times * (gas + refunds).saturating_sub(tally.execution);
        self.other_contracts += times * tally.execution.saturating_sub(tally.own);
        self.logs += times * tally.logs;
        self.needed_stores += times * needed_stores;
        self.refunds += times * (refunds - restored);
        self.removable += times * (rest - restored);
    }
}
