//! Which blocks create a contract: raffles, and now and then one whose source nobody publishes.

use alloy_primitives::{Address, keccak256};

use crate::{CONTRACT, HISTORY_BLOCKS};

const EVERY_BLOCKS: u64 = 10;
const FIRST_BLOCK: u64 = HISTORY_BLOCKS - EVERY_BLOCKS;
/// The last byte of the address of a contract that has no source.
const SECRET: u8 = 0;

/// The address that a block creates, if it creates one.
pub fn created_in(number: u64) -> Option<Address> {
    let since =
        number.checked_sub(FIRST_BLOCK).filter(|since| since.is_multiple_of(EVERY_BLOCKS))?;
    let mut address = Address::from_word(keccak256(number.to_be_bytes()));
    address[19] = if (since / EVERY_BLOCKS).is_multiple_of(3) { SECRET } else { address[19] | 1 };
    Some(if number == HISTORY_BLOCKS { CONTRACT } else { address })
}

pub fn is_raffle(address: Address) -> bool {
    address[19] != SECRET
}
