//! The memory that a block of assembly reads and writes, as far as its addresses are plain to see.

use std::ops::Range;

use alloy_primitives::U256;

use crate::ast::{Assembly, Location, Node, Word};

pub const FREE_POINTER: u64 = 0x40;
/// Where the compiler starts to allocate, and keeps immutables during construction.
pub const HEAP: u64 = 0x80;
/// The high bytes of the free pointer, and the word after it, are always zero.
const ZEROS: [Range<u64>; 2] = [FREE_POINTER..0x5a, 0x60..HEAP];

enum Size {
    Bytes(u64),
    Argument(usize),
}

/// Opcodes, the argument that holds their address, and their size.
type Operands = [(&'static str, usize, Size)];

const WRITES: &Operands = &[
    ("mstore", 0, Size::Bytes(32)),
    ("mstore8", 0, Size::Bytes(1)),
    ("mcopy calldatacopy returndatacopy codecopy", 0, Size::Argument(2)),
    ("extcodecopy", 1, Size::Argument(3)),
    ("call callcode", 5, Size::Argument(6)),
    ("staticcall delegatecall", 4, Size::Argument(5)),
];
const READS: &Operands = &[
    ("mload", 0, Size::Bytes(32)),
    ("keccak256 return revert log0 log1 log2 log3 log4", 0, Size::Argument(1)),
    ("mcopy create create2", 1, Size::Argument(2)),
    ("call callcode", 3, Size::Argument(4)),
    ("staticcall delegatecall", 2, Size::Argument(3)),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Base<'a> {
    Zero,
    /// `mload(0x40)` itself.
    Free,
    Name(&'a str),
}

struct Access<'a> {
    /// None if the address is computed in another way than by adding a number.
    place: Option<(Base<'a>, u64)>,
    size: Option<u64>,
}

impl<'a> Access<'a> {
    fn base(&self) -> Option<Base<'a>> {
        Some(self.place?.0)
    }
}

pub fn number(words: &[Word]) -> Option<u64> {
    let [word] = words else { return None };
    word.text.parse::<U256>().ok().map(|number| number.saturating_to())
}

/// Whether Solidity code cannot depend on what the block does with addresses: it works in scratch
/// space or free memory, only reads flat arrays, and lets no address out or in as a number.
pub fn is_self_contained(node: Node, block: &Assembly) -> bool {
    let (reads, writes) = (accesses(block, READS), accesses(block, WRITES));
    let all = || reads.iter().chain(&writes);
    let variables = || block.variables().map(|id| node.at(id));
    let is_array =
        |name: &str| variables().any(|v| v.name() == name && v.ty().is_in(Location::Memory));
    let is_plain = |access: &Access, is_read: bool| match access.base() {
        _ if access.size == Some(0) => true,
        Some(Base::Name(name)) => is_free_pointer(block, name) || (is_read && is_array(name)),
        base => base.is_some(),
    };
    let moves: Vec<_> = (block.calls("mstore"))
        .filter(|arguments| arguments.first().and_then(|at| number(at)) == Some(FREE_POINTER))
        .map(|arguments| Some(place(arguments.get(1)?)?.0))
        .collect();
    let as_address = |base: Base| {
        all().map(Access::base).chain(moves.iter().copied()).filter(|b| *b == Some(base)).count()
    };
    let stays_inside = |name: &str| block.readings(name).count() == as_address(Base::Name(name));
    let (kept, unnamed): (Vec<_>, Vec<_>) = (block.readings("mload"))
        .filter(|&at| loads_free_pointer(block, at))
        .map(|at| block.kept_in(at))
        .partition(Option::is_some);
    let is_followed = |variable: Node| match variable.ty().location() {
        Some(Location::Memory) => {
            !variable.has_nested_references()
                && block.assigned().all(|id| id != variable.id)
                && stays_inside(variable.name())
        }
        Some(location) => location == Location::Storage,
        None => variable.ty().function_kind().is_empty(),
    };
    reads.iter().all(|read| is_plain(read, true))
        && writes.iter().all(|write| is_plain(write, false))
        && moves.last().is_none_or(
            |base| matches!(base, Some(Base::Name(name)) if is_free_pointer(block, name)),
        )
        && kept
            .into_iter()
            .flatten()
            .all(|name| name.variable.is_none() && stays_inside(&name.text))
        && unnamed.len() == as_address(Base::Free)
        && variables().all(is_followed)
}

/// Whether it reads scratch space or free memory that it did not write itself.
pub fn reads_unwritten(block: &Assembly) -> bool {
    let writes = accesses(block, WRITES);
    let is_free = |base: Base| match base {
        Base::Name(name) => is_free_pointer(block, name),
        base => base == Base::Free,
    };
    accesses(block, READS).into_iter().any(|read| {
        let Some((base, start)) = read.place else { return false };
        let is_unowned = match base {
            Base::Zero => (start, read.size) != (FREE_POINTER, Some(32)),
            _ => is_free(base) && writes.iter().all(|write| write.place.is_some()),
        };
        let written = writes.iter().filter_map(|write| {
            let is_same = |other: Base| other == base || (is_free(other) && is_free(base));
            let (_, start) = write.place.filter(|(other, _)| is_same(*other))?;
            Some(start..start.saturating_add(write.size.unwrap_or(u64::MAX)))
        });
        let zeros = ZEROS.into_iter().filter(|_| base == Base::Zero);
        let mut known: Vec<_> = written.chain(zeros).collect();
        known.sort_by_key(|range| range.start);
        let first_gap = known.iter().fold(start, |at, r| if r.contains(&at) { r.end } else { at });
        is_unowned && first_gap < start.saturating_add(read.size.unwrap_or(u64::MAX))
    })
}

/// Whether it writes at a fixed address past the scratch space.
pub fn writes_into_heap(block: &Assembly) -> bool {
    accesses(block, WRITES).iter().any(|write| match write.place {
        Some((Base::Zero, start)) => start.saturating_add(write.size.unwrap_or(u64::MAX)) > HEAP,
        _ => false,
    })
}

/// Whether it writes at this address, other than by a call's answer.
pub fn prepares(block: &Assembly, address: &[Word]) -> bool {
    let writes = accesses(block, &WRITES[..4]);
    place(address).is_some_and(|place| writes.iter().any(|write| write.place == Some(place)))
}

fn accesses<'a>(block: &'a Assembly, operands: &'static Operands) -> Vec<Access<'a>> {
    let mut accesses = Vec::new();
    for (opcodes, at, size) in operands {
        for arguments in opcodes.split_whitespace().flat_map(|opcode| block.calls(opcode)) {
            let size = match *size {
                Size::Bytes(bytes) => Some(bytes),
                Size::Argument(at) => arguments.get(at).and_then(|size| number(size)),
            };
            accesses.push(Access { place: arguments.get(*at).and_then(|at| place(at)), size });
        }
    }
    accesses
}

fn place(address: &[Word]) -> Option<(Base<'_>, u64)> {
    let sum = |base, offset: &Word| {
        let (base, start) = place(base)?;
        Some((base, start.saturating_add(number(std::slice::from_ref(offset))?)))
    };
    match address {
        [word] => Some(number(address).map_or((Base::Name(&word.text), 0), |at| (Base::Zero, at))),
        [load, _, at, _] if &*load.text == "mload" => {
            (number(std::slice::from_ref(at)) == Some(FREE_POINTER)).then_some((Base::Free, 0))
        }
        [add, _, operands @ .., _] if &*add.text == "add" && operands.len() >= 3 => {
            let last = operands.len() - 1;
            sum(&operands[..last - 1], &operands[last])
                .or_else(|| sum(&operands[2..], &operands[0]))
        }
        _ => None,
    }
}

fn loads_free_pointer(block: &Assembly, at: usize) -> bool {
    block.words.get(at..at + 4).and_then(place) == Some((Base::Free, 0))
}

/// Whether the block only ever gives this name `mload(0x40)`.
fn is_free_pointer(block: &Assembly, name: &str) -> bool {
    let is_given = |at: &usize| block.kept_in(*at).is_some_and(|word| &*word.text == name);
    let mut values = (0..block.words.len()).filter(is_given).peekable();
    values.peek().is_some() && values.all(|at| loads_free_pointer(block, at))
}
