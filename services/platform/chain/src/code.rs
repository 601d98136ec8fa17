//! What runtime code tells by itself: whose copy it is, and where it forwards calls.

use alloy_primitives::{Address, B256, b256, hex, keccak256};

const PUSH0: u8 = 0x5f;
const PUSH32: u8 = 0x7f;
const DELEGATECALL: u8 = 0xf4;

/// ERC-1967's slots.
pub const IMPLEMENTATION_SLOT: B256 =
    b256!("360894a13ba1a3210667c828492db98dca3e2076cc3735a920a3ca505d382bbc");
pub const BEACON_SLOT: B256 =
    b256!("a3f0ad74e5423aebfd80d3ef4346578335a9a72aeaee59ff6cb3582b35133d50");

/// An EIP-7702 account's code is this, then the address that it delegates to.
const DESIGNATOR: [u8; 3] = hex!("ef0100");
/// Minimal proxies (EIP-1167, ERC-7511 and their kin) hand over within this many bytes.
const CLONE_PREAMBLE_BYTES: usize = 64;
const GAS_DELEGATECALL: [u8; 2] = [0x5a, DELEGATECALL];

/// Each instruction: its position, opcode and operand.
fn instructions(code: &[u8]) -> impl Iterator<Item = (usize, u8, &[u8])> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let (at, opcode) = (next, *code.get(next)?);
        let operand =
            if (PUSH0..=PUSH32).contains(&opcode) { usize::from(opcode - PUSH0) } else { 0 };
        next = (at + 1 + operand).min(code.len());
        Some((at, opcode, &code[at + 1..next]))
    })
}

/// Splits off solc's trailer: a CBOR map of one to five entries, then its length in two bytes.
fn split_metadata(code: &[u8]) -> (&[u8], &[u8]) {
    let length = code.last_chunk().map_or(0, |length| usize::from(u16::from_be_bytes(*length)));
    let start = code.len().checked_sub(length + 2).filter(|_| length > 0);
    match start.map(|start| code.split_at(start)) {
        Some((body, trailer @ [0xa1..=0xa5, 0x61..=0x77, ..])) => (body, trailer),
        _ => (code, &[]),
    }
}

/// Two contracts that share either fingerprint were built from the same program.
///
/// The first ignores the metadata trailer. The second ignores immutables, which are PUSH32 operands;
/// so are large constants, hence it is given only when the trailer's source hash rules those out.
pub fn fingerprints(code: &[u8]) -> Vec<B256> {
    let (body, trailer) = split_metadata(code);
    let mut prints = vec![keccak256(body)];
    if trailer.windows(4).any(|key| key == b"ipfs" || key == b"bzzr") {
        prints.push(keccak256([skeleton(code).as_slice(), trailer].concat()));
    }
    prints
}

/// A hash of the code without its metadata trailer and its PUSH32 operands.
pub fn skeleton(code: &[u8]) -> B256 {
    let body = split_metadata(code).0;
    let mut masked = body.to_vec();
    for (at, _, operand) in instructions(body).filter(|(_, opcode, _)| *opcode == PUSH32) {
        masked[at + 1..][..operand.len()].fill(0);
    }
    keccak256(masked)
}

/// The address that the code itself names as the target of every call.
pub fn clone_target(code: &[u8]) -> Option<Address> {
    if let Some(target) = code.strip_prefix(&DESIGNATOR) {
        return Address::try_from(target).ok();
    }
    // A jump before the hand-over means that some calls are answered here.
    let straight = instructions(code)
        .take_while(|(at, opcode, _)| *at < CLONE_PREAMBLE_BYTES && !matches!(opcode, 0x56 | 0x57));
    straight
        .filter(|(_, _, operand)| (8..=20).contains(&operand.len()))
        .find(|(at, _, operand)| code[at + 1 + operand.len()..].starts_with(&GAS_DELEGATECALL))
        .map(|(_, _, operand)| Address::left_padding_from(operand))
}

/// Whether the code can delegate at all. If not, it is no proxy, and no slot need be read.
pub fn can_delegate(code: &[u8]) -> bool {
    instructions(split_metadata(code).0).any(|(_, opcode, _)| opcode == DELEGATECALL)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target_of(template: &str, address: &str) -> Option<Address> {
        clone_target(&hex::decode(template.replace("ADDRESS", address)).unwrap())
    }

    #[test]
    fn clones_and_designators_name_their_target() {
        let address = "be".repeat(20);
        for template in [
            "363d3d373d3d3d363d73ADDRESS5af43d82803e903d91602b57fd5bf3",
            "363d3d373d3d3d363d73ADDRESS5af43d82803e903d91602b57fd5bf3c0ffee",
            "365f5f375f5f365f73ADDRESS5af43d5f5f3e5f3d91602a57fd5bf3",
            "ef0100ADDRESS",
        ] {
            assert_eq!(
                target_of(template, &address),
                Some(Address::repeat_byte(0xbe)),
                "{template}"
            );
        }
        let vanity =
            target_of("363d3d373d3d3d363d6fADDRESS5af43d82803e903d91602757fd5bf3", &address[8..]);
        assert_eq!(vanity, Some(Address::left_padding_from(&[0xbe; 16])));
        assert_eq!(target_of("3660055700363d73ADDRESS5af4", &address), None);
        assert_eq!(target_of("73ADDRESS", &address[..10]), None);
    }

    #[test]
    fn erc_1967_slots_are_their_definitions() {
        use alloy_primitives::U256;
        let slot = |name: &str| B256::from(U256::from_be_bytes(keccak256(name).0) - U256::from(1));
        assert_eq!(IMPLEMENTATION_SLOT, slot("eip1967.proxy.implementation"));
        assert_eq!(BEACON_SLOT, slot("eip1967.proxy.beacon"));
    }

    #[test]
    fn copies_share_a_fingerprint_and_other_constants_do_not() {
        let code = |word: u8, source_hash: Option<u8>| {
            let trailer = source_hash
                .map(|byte| [&b"\xa1\x64ipfs\x58\x22"[..], &[byte; 34], &[0, 42]].concat());
            fingerprints(
                &[&[PUSH32][..], &[word; 32], &[0xfe], &trailer.unwrap_or_default()].concat(),
            )
        };
        let share = |a: Vec<B256>, b: Vec<B256>| a.iter().any(|print| b.contains(print));
        assert!(share(code(1, Some(7)), code(2, Some(7))), "other immutables");
        assert!(share(code(1, Some(7)), code(1, Some(8))), "other metadata");
        assert!(!share(code(1, Some(7)), code(2, Some(8))), "another source with another constant");
        assert!(!share(code(1, None), code(2, None)), "nothing says that the word is an immutable");
    }

    #[test]
    fn an_operand_is_not_an_instruction() {
        assert!(!can_delegate(&hex!("60f400")));
        assert!(can_delegate(&hex!("6000f4")));
    }
}
