//! Values that the contract itself mentions.

use std::collections::BTreeSet;

use alloy_primitives::{Address, U256};
use gaswise_solidity::lexer;

use crate::{
    actors,
    program::{Entry, Program},
    step::words,
};

const MAX_STRINGS: usize = 200;
/// Longer source is a whole block or function, and its strings have instructions of their own.
const MAX_SOURCE_BYTES: usize = 200;

pub struct Dictionary {
    pub numbers: Vec<U256>,
    pub addresses: Vec<Address>,
    pub strings: Vec<String>,
}

/// Comments and layout do not count, so that they cannot change the course of a search.
fn first_string(source: &str) -> Option<&str> {
    let (mut bytes, mut first) = (0, None);
    for token in lexer::code(source) {
        bytes += token.text.len();
        if bytes >= MAX_SOURCE_BYTES {
            return None;
        }
        first = first.or_else(|| token.text.split('"').nth(1));
    }
    first
}

impl Dictionary {
    pub fn new(program: &Program) -> Self {
        let (mut numbers, mut strings) = (BTreeSet::new(), BTreeSet::new());
        for code in program.codes() {
            for instruction in
                code.instructions.iter().filter(|i| program.sites.authored[i.site as usize])
            {
                numbers.extend(code.constant(instruction));
                strings.extend(program.text(instruction).and_then(first_string));
            }
        }
        for function in &program.functions {
            if let Entry::Constructor(Some(arguments)) = &function.entry {
                numbers.extend(words(arguments));
            }
        }
        let mut strings: Vec<_> = strings.into_iter().map(str::to_owned).collect();
        // Error messages are the long ones.
        strings.sort_by_key(String::len);
        strings.truncate(MAX_STRINGS);
        Self {
            addresses: numbers.iter().copied().filter_map(actors::recognise).collect(),
            numbers: numbers.into_iter().collect(),
            strings,
        }
    }
}
