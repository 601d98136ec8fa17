//! Linked bytecode, with the place in the source that each instruction came from.

use alloy_primitives::{Address, Bytes, U256, hex};
use revm::bytecode::opcode::{JUMPDEST, JUMPI, PUSH1, PUSH32};

use crate::{ContractId, actors, artifact::Object};

/// Names one instruction of a program: its code's base plus its program counter.
pub type Site = u32;

/// revm pads code, so a program counter may lie a little past its end.
const PADDING: usize = 40;

pub struct Code {
    pub bytes: Bytes,
    pub base: Site,
    pub instructions: Vec<Instruction>,
}

#[derive(Clone, Copy)]
pub struct Instruction {
    pub site: Site,
    /// The first instruction of its basic block.
    pub block: Site,
    pub source: Option<u32>,
    pub start: u32,
    pub length: u32,
}

impl Code {
    pub fn new(bytes: Bytes, source_map: &str, base: Site) -> Self {
        let mut instructions = Vec::new();
        let (mut pc, mut block) = (0, base);
        // Start, length and source. An empty field repeats the one before.
        let mut fields = [-1_i64; 3];
        for entry in source_map.split(';') {
            let Some(&opcode) = bytes.get(pc) else { break };
            for (field, text) in fields.iter_mut().zip(entry.split(':')) {
                *field = text.parse().unwrap_or(*field);
            }
            let site = base + pc as Site;
            if opcode == JUMPDEST {
                block = site;
            }
            let [start, length, source] = fields.map(|field| u32::try_from(field).ok());
            instructions.push(Instruction {
                site,
                block,
                source: start.and(source),
                start: start.unwrap_or(0),
                length: length.unwrap_or(0),
            });
            if opcode == JUMPI {
                block = site + 1;
            }
            pc += 1 + immediate_length(opcode);
        }
        Self { bytes, base, instructions }
    }

    /// The first site after this code.
    pub fn end(&self) -> Site {
        self.base + (self.bytes.len() + PADDING) as Site
    }

    /// The code from this instruction on.
    pub fn from(&self, instruction: &Instruction) -> &[u8] {
        &self.bytes[(instruction.site - self.base) as usize..]
    }

    /// What the instruction pushes, unless that is a jump target.
    pub fn constant(&self, instruction: &Instruction) -> Option<U256> {
        let code = self.from(instruction);
        let length = immediate_length(code[0]);
        let value = U256::from_be_slice(code.get(1..=length)?);
        let jumps = length == 2 && self.bytes.get(value.to::<usize>()) == Some(&JUMPDEST);
        (length > 0 && !jumps).then_some(value)
    }

    /// The CBOR metadata at the end of runtime code, with its two length bytes.
    pub fn trailer(&self) -> &[u8] {
        let [.., high, low] = self.bytes[..] else { return &[] };
        let length = usize::from(u16::from_be_bytes([high, low])) + 2;
        let Some(start) = self.bytes.len().checked_sub(length) else { return &[] };
        match &self.bytes[start..] {
            trailer @ [0xa1..=0xa4, 0x64..=0x6c, b'a'..=b'z', ..] => trailer,
            _ => &[],
        }
    }
}

fn immediate_length(opcode: u8) -> usize {
    if (PUSH1..=PUSH32).contains(&opcode) { usize::from(opcode - PUSH1) + 1 } else { 0 }
}

pub fn library_address(library: &ContractId) -> Address {
    actors::derived(library.to_string().as_bytes())
}

pub fn libraries(object: &Object) -> impl Iterator<Item = ContractId> {
    let files = object.link_references.iter();
    files.flat_map(|(file, names)| names.keys().map(move |name| ContractId::new(file, name)))
}

/// Fills in library addresses, and gives every metadata hash the same value, since any edit
/// changes those hashes.
pub fn link(object: &Object) -> Result<Bytes, String> {
    let mut text = object.hex.trim_start_matches("0x").as_bytes().to_vec();
    for library in libraries(object) {
        let address = hex::encode(library_address(&library));
        for site in &object.link_references[&library.file][&library.name] {
            text.get_mut(site.start.saturating_mul(2)..)
                .and_then(|rest| rest.get_mut(..address.len()))
                .ok_or("a link reference lies outside the code")?
                .copy_from_slice(address.as_bytes());
        }
    }
    let mut bytes = hex::decode(text).map_err(|error| format!("bytecode: {error}"))?;
    const HASHES: [(&[u8], usize); 3] =
        [(b"\x64ipfs\x58\x22", 34), (b"\x65bzzr0\x58\x20", 32), (b"\x65bzzr1\x58\x20", 32)];
    for at in 0..bytes.len() {
        if !matches!(bytes[at], 0xa1..=0xa4) {
            continue;
        }
        for (key, length) in HASHES {
            let start = at + 1 + key.len();
            if bytes[at + 1..].starts_with(key) && start + length <= bytes.len() {
                bytes[start..start + length].fill(0x11);
            }
        }
    }
    Ok(bytes.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_map_repeats_empty_fields_and_skips_push_data() {
        let code = Code::new(hex!("61aabb 57 00 5b").into(), "5:2:0;;9::-1;:4:1", 100);
        let places: Vec<_> =
            code.instructions.iter().map(|i| (i.site, i.block, i.source, i.start)).collect();
        assert_eq!(
            places,
            [
                (100, 100, Some(0), 5),
                (103, 100, Some(0), 5),
                (104, 104, None, 9),
                (105, 105, Some(1), 9)
            ]
        );
    }

    #[test]
    fn code_that_differs_only_in_its_metadata_hash_links_to_the_same_bytes() {
        let with_hash = |byte: &str| {
            let hex = format!("00fea264697066735822{}64736f6c634300081e0033", byte.repeat(34));
            link(&Object { hex, ..Object::default() }).unwrap()
        };
        assert_eq!(with_hash("ab"), with_hash("cd"));
        assert_eq!(Code::new(with_hash("ab"), "", 0).trailer().len(), 53);
    }
}
