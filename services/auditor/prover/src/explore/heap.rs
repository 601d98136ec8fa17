//! The part of a summary that is about one side's memory.

use alloy_primitives::U256;

use super::Pair;
use crate::{
    memory::{Memory, Reader, Source, Write},
    term::{Term, Terms, ZERO},
};

/// Solidity's scratch space and free memory pointer. Each word is summarised on its own.
const LOW_WORDS: [usize; 3] = [0, 32, 64];
const HEAP_START: usize = 96;
/// Past every address.
pub const ENDLESS: U256 = U256::from_limbs([0, 0, 1 << 32, 0]);

#[derive(PartialEq)]
pub struct Heap {
    /// The writes that all states have.
    shared: Vec<Write>,
    /// The states differ only from this address on.
    start: Option<Term>,
}

impl Heap {
    pub fn new(terms: &mut Terms, states: &[Pair], side: usize) -> Self {
        let heaps = Vec::from_iter(states.iter().map(|state| above_low_words(terms, state, side)));
        if heaps.iter().all(|heap| *heap == heaps[0]) {
            return Self { shared: heaps[0].clone(), start: None };
        }
        let mut lowest = None;
        for (state, heap) in states.iter().zip(&heaps) {
            for write in heap.iter().filter(|one| !heaps.iter().all(|heap| heap.contains(one))) {
                if lowest.is_none_or(|lowest| state.facts.at_most(terms, write.address, lowest)) {
                    lowest = Some(write.address);
                }
            }
        }
        for start in lowest.into_iter().chain([terms.number(HEAP_START)]) {
            let mut below = states.iter().zip(&heaps).map(|(state, heap)| {
                let is_below = |write: &Write| !state.facts.at_most(terms, start, write.address);
                Vec::from_iter(heap.iter().copied().filter(is_below))
            });
            let shared = below.next().unwrap_or_default();
            if below.all(|other| other == shared)
                && states.iter().all(|state| state.facts.range(terms, start).high < ENDLESS >> 32)
            {
                return Self { shared, start: Some(start) };
            }
        }
        Self { shared: Vec::new(), start: Some(ZERO) }
    }

    /// The low words of a state, then all that it has from the start on.
    pub fn values(&self, terms: &mut Terms, state: &Pair, side: usize) -> Vec<Term> {
        let (heap, endless) = (above_low_words(terms, state, side), terms.constant(ENDLESS));
        let addresses = LOW_WORDS.map(|address| terms.number(address));
        let (mut reader, writes) =
            (Reader { terms, facts: &state.facts }, &state.sides[side].memory.writes);
        let mut values = Vec::from(addresses.map(|address| reader.value(writes, address, 32)));
        values.extend(self.start.map(|start| reader.slice(&heap, start, endless)));
        values
    }

    pub fn memory(&self, terms: &mut Terms, next: &mut impl FnMut() -> Term) -> Memory {
        let length = terms.number(32);
        let low = LOW_WORDS.map(|at| Write {
            address: terms.number(at),
            length,
            source: Source::Value(next()),
        });
        let rest = self.start.map(|address| Write {
            address,
            length: terms.constant(ENDLESS),
            source: Source::Bytes(next(), ZERO),
        });
        Memory { writes: self.shared.iter().copied().chain(rest).chain(low).collect() }
    }
}

fn above_low_words(terms: &Terms, state: &Pair, side: usize) -> Vec<Write> {
    let is_above = |write: &Write| write.span(terms).is_none_or(|(_, end)| end > HEAP_START);
    state.sides[side].memory.writes.iter().copied().filter(is_above).collect()
}
