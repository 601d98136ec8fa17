//! Shows that from here on both sides run the same instructions, but for where their jumps lead.
//!
//! If their states are the same too, then so is all that they do, and no path need be followed. That
//! settles the entry points that an edit does not reach, and the others once they are past it.

use alloy_primitives::{U256, map::HashSet};
use gaswise_evm::{
    inspectors::forwards_gas,
    revm::bytecode::opcode::{self as op, OpCode},
};

use super::{Pair, heap::ENDLESS};
use crate::{
    calldata::SIZE_BITS,
    code::Code,
    facts::Facts,
    machine::{Item, Machine},
    memory::{Source, Write},
    term::{Range, Terms, ZERO},
};

const MAX_STEPS: u64 = 150_000;
const MAX_PARTINGS: usize = 4;
const MAX_HEIGHT: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Value {
    /// The same on both sides.
    Same,
    /// These constants.
    Known([usize; 2]),
    /// What CODESIZE gives.
    End,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Point {
    pcs: [usize; 2],
    stack: Vec<Value>,
}

impl Point {
    /// Nothing, unless the states differ only in constants on the stack.
    pub fn of(terms: &Terms, pair: &Pair) -> Option<Self> {
        let [a, b] = &pair.sides;
        let rest = [a, b].map(|side| {
            let storage = (side.storage.epoch, &side.storage.changed);
            (
                side.stack.len(),
                side.world,
                side.returned,
                side.wrote,
                storage,
                &side.logs,
                &side.memory.writes,
            )
        });
        (rest[0] == rest[1]).then_some(())?;
        let stack =
            a.stack.iter().zip(&b.stack).map(|(a, b)| match a.term == b.term && !a.is_label {
                true => Some(Value::Same),
                false => Some(Value::Known([terms.small(a.term)?, terms.small(b.term)?])),
            });
        Some(Self { pcs: [a.pc, b.pc], stack: stack.collect::<Option<_>>()? })
    }

    fn any_state(&self, terms: &mut Terms) -> Option<Pair> {
        let [world, epoch, memory, answer] = [(); 4].map(|()| terms.fresh(Range::ANY));
        let returned = [answer, terms.fresh(Range::bits(SIZE_BITS))];
        let mut sides = [0, 1].map(|side| Machine {
            pc: self.pcs[side],
            returned,
            ..Machine::new(side, epoch, world)
        });
        let all = Write {
            address: ZERO,
            length: terms.constant(ENDLESS),
            source: Source::Bytes(memory, ZERO),
        };
        sides.iter_mut().for_each(|side| side.memory.write(terms, all));
        for &value in &self.stack {
            let items = match value {
                Value::Same => [Item { term: terms.fresh(Range::ANY), is_label: false }; 2],
                Value::Known(known) => {
                    known.map(|one| Item { term: terms.number(one), is_label: true })
                }
                Value::End => return None,
            };
            sides.iter_mut().zip(items).for_each(|(side, item)| side.stack.push(item));
        }
        Some(Pair::new(sides, Facts::default()))
    }
}

/// Remembers its answers for one pair of codes.
#[derive(Default)]
pub struct Mirror {
    alike: HashSet<Point>,
    unlike: HashSet<Point>,
}

impl Mirror {
    pub fn holds(&mut self, codes: &[Code; 2], start: Point, spent: &mut u64) -> bool {
        // Each point, with the one that it was reached from.
        let (mut points, mut seen) = (vec![(start.clone(), None)], HashSet::<Point>::default());
        let (mut waiting, limit) = (vec![0], *spent + MAX_STEPS);
        while let Some(at) = waiting.pop() {
            let point = points[at].0.clone();
            if self.alike.contains(&point) || !seen.insert(point.clone()) {
                continue;
            }
            let is_open = !self.unlike.contains(&point) && *spent < limit;
            let Some(next) = is_open.then(|| block(codes, point, spent)).flatten() else {
                let way = std::iter::successors(Some(at), |&at| points[at].1);
                self.unlike.extend(way.map(|at| points[at].0.clone()));
                return false;
            };
            waiting.extend(points.len()..points.len() + next.len());
            points.extend(next.into_iter().map(|point| (point, Some(at))));
        }
        self.alike.extend(seen);
        true
    }
}

/// States that stand for all those in which the sides, from their starts, first run something else.
/// All that is known there is that their memory and storage are the same.
pub fn partings(terms: &mut Terms, codes: &[Code; 2], spent: &mut u64) -> Option<Vec<Pair>> {
    let (mut waiting, mut seen) =
        (vec![Point { pcs: [0; 2], stack: Vec::new() }], HashSet::<Point>::default());
    let (mut found, limit) = (Vec::new(), *spent + MAX_STEPS);
    while let Some(point) = waiting.pop() {
        if seen.insert(point.clone()) {
            match block(codes, point.clone(), spent) {
                Some(next) => waiting.extend(next),
                None => found.push(point.any_state(terms)?),
            }
        }
        (*spent < limit && found.len() <= MAX_PARTINGS).then_some(())?;
    }
    Some(found)
}

/// Runs to the next jump, and gives where it may lead. Nothing, if the sides may differ.
fn block(
    codes: &[Code; 2],
    Point { mut pcs, mut stack }: Point,
    spent: &mut u64,
) -> Option<Vec<Point>> {
    let sizes = Value::Known(codes.each_ref().map(|code| code.bytes.len()));
    loop {
        *spent += 1;
        pcs = [0, 1].map(|side| skip_jumps(&codes[side], pcs[side]));
        let opcodes =
            [0, 1].map(|side| codes[side].bytes.get(pcs[side]).copied().unwrap_or(op::STOP));
        if let [Some(a), Some(b)] = [0, 1].map(|side| codes[side].pushed(pcs[side])) {
            let immutables = [0, 1].map(|side| codes[side].immutables.get(&(pcs[side] + 1)));
            let known =
                [a.0, b.0].map(|value| u32::try_from(value).ok().map(|value| value as usize));
            stack.push(match (known, immutables) {
                (_, [Some(a), Some(b)]) if a == b => Value::Same,
                ([Some(a), Some(b)], [None, None]) => Value::Known([a, b]),
                (_, [None, None]) if a.0 == b.0 => Value::Same,
                _ => return None,
            });
            pcs = [a.1, b.1];
            continue;
        }
        let (opcode, height) = (opcodes[0], stack.len());
        let info = OpCode::new(opcode).filter(|_| opcode == opcodes[1] && height < MAX_HEIGHT)?;
        let rest = height.checked_sub(info.inputs().into())?;
        pcs = pcs.map(|pc| pc + 1);
        match (opcode, &stack[rest..]) {
            (op::DUP1..=op::DUP16, _) => stack.push(stack[rest]),
            (op::SWAP1..=op::SWAP16, _) => stack.swap(rest, height - 1),
            (op::POP, _) => stack.truncate(rest),
            (op::JUMP | op::JUMPI, &[ref test @ .., Value::Known(targets)]) => {
                let can_jump = (0..2).all(|side| codes[side].is_target(targets[side]));
                (can_jump && test.iter().all(|value| value.is_same())).then_some(())?;
                stack.truncate(rest);
                for value in &mut stack {
                    if matches!(*value, Value::Known([a, b]) if a == b && !codes[0].is_target(a) && *value != sizes)
                    {
                        *value = Value::Same;
                    }
                }
                let next = [targets].into_iter().chain((opcode == op::JUMPI).then_some(pcs));
                return Some(next.map(|pcs| Point { pcs, stack: stack.clone() }).collect());
            }
            // Code without the optimizer masks the place of a function.
            (op::AND, &[known @ Value::Known(_), Value::Known([0xffff_ffff, 0xffff_ffff])]) => {
                stack.truncate(rest);
                stack.push(known);
            }
            // A constructor's arguments follow its code.
            (op::CODESIZE, _) => stack.push(Value::End),
            (op::SUB, &[size, Value::End]) if size == sizes => {
                stack.truncate(rest);
                stack.push(Value::Same);
            }
            (op::CODECOPY, &[length, from, to])
                if [sizes, Value::End].contains(&from) && length.is_same() && to.is_same() =>
            {
                stack.truncate(rest)
            }
            (op::CODECOPY, &[Value::Known([length, same]), Value::Known(starts), to]) => {
                let [a, b] = [0, 1].map(|side| codes[side].constants(starts[side], length));
                (length == same && to.is_same() && a? == b?).then(|| stack.truncate(rest))?;
            }
            (op::GAS, _)
                if !(0..2).all(|side| {
                    codes[side].bytes.get(pcs[side]).is_some_and(|&next| forwards_gas(next))
                }) =>
            {
                return None;
            }
            (op::JUMP | op::JUMPI | op::CODECOPY | op::PC | op::MSIZE, _) => {
                return None;
            }
            (_, operands)
                if info.info().immediate_size() > 0
                    || !operands.iter().all(|value| value.is_same()) =>
            {
                return None;
            }
            _ if info.info().is_terminating() => return Some(Vec::new()),
            _ => {
                stack.truncate(rest);
                stack.extend((0..info.outputs()).map(|_| Value::Same));
            }
        }
    }
}

impl Value {
    fn is_same(self) -> bool {
        self == Self::Same || matches!(self, Self::Known([a, b]) if a == b)
    }
}

/// The optimizer shares and joins blocks differently after an edit. Only a jump forward is followed,
/// so that a block ends.
fn skip_jumps(code: &Code, mut pc: usize) -> usize {
    loop {
        pc = match code.pushed(pc) {
            None if code.is_target(pc) => pc + 1,
            Some((to, next))
                if code.bytes.get(next) == Some(&op::JUMP)
                    && (U256::from(next)..U256::from(code.bytes.len())).contains(&to)
                    && code.is_target(to.to()) =>
            {
                to.to()
            }
            _ => return pc,
        }
    }
}
