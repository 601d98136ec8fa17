//! One side's contract, and its code as the machine runs it.

use std::collections::BTreeMap;

use alloy_primitives::{Address, U256, keccak256};
use gaswise_bytecode::{Artifact, Build, ContractId, Object, instructions};
use gaswise_evm::revm::bytecode::opcode::{JUMPDEST, PUSH0};

use crate::term::Term;

/// A name, and how many immutables of that name come before it.
pub type Immutable = (String, usize);

pub struct Contract<'a> {
    pub build: &'a Build,
    pub artifact: &'a Artifact,
    pub creation: Vec<u8>,
    pub runtime: Vec<u8>,
    /// Where each lies in the runtime code.
    pub immutables: BTreeMap<Immutable, Vec<usize>>,
}

pub struct Code<'a> {
    pub bytes: &'a [u8],
    targets: Vec<bool>,
    /// By the offset of their first byte.
    pub immutables: BTreeMap<usize, Term>,
}

impl<'a> Contract<'a> {
    pub fn new(build: &'a Build, id: &ContractId) -> Option<Self> {
        let artifact = build.artifacts.get(id)?;
        let address = |library: &ContractId| Address::from_word(keccak256(library.to_string()));
        let link = |object: &Option<Object>| object.as_ref()?.link_without_hashes(address).ok();
        let (creation, runtime) = (link(&artifact.creation)?, link(&artifact.runtime)?);
        let references = artifact.runtime.as_ref()?.immutable_references.iter();
        let references = references.map(|(id, places)| Some((id.parse::<u64>().ok()?, places)));
        let mut immutables = BTreeMap::<Immutable, _>::new();
        for (id, places) in references.collect::<Option<BTreeMap<_, _>>>()? {
            let name = build.immutables.get(&id).map_or("", |name| name.trim_matches('_'));
            let earlier = immutables.keys().filter(|(other, _)| other == name).count();
            let starts = places.iter().map(|place| runtime.get(place.range()).map(|_| place.start));
            immutables.insert((name.into(), earlier), starts.collect::<Option<Vec<_>>>()?);
        }
        (!creation.is_empty()).then_some(Self { build, artifact, creation, runtime, immutables })
    }
}

impl<'a> Code<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        let mut targets = vec![false; bytes.len()];
        instructions(bytes).for_each(|one| targets[one.pc] = one.opcode == JUMPDEST);
        Self { bytes, targets, immutables: BTreeMap::new() }
    }

    pub fn is_target(&self, pc: usize) -> bool {
        self.targets.get(pc) == Some(&true)
    }

    /// If there is a PUSH here: its value, and where the next instruction is.
    pub fn pushed(&self, pc: usize) -> Option<(U256, usize)> {
        let width = self.bytes.get(pc)?.checked_sub(PUSH0).filter(|&width| width <= 32)?;
        let next = pc + 1 + usize::from(width);
        // One that the end of the code cuts short is followed by nothing that could use it.
        Some((self.bytes.get(pc + 1..next).map_or(U256::ZERO, U256::from_be_slice), next))
    }

    /// Some of the code, if it is all there and holds no immutable.
    pub fn constants(&self, start: usize, length: usize) -> Option<&'a [u8]> {
        let is_plain = self.immutables.range(start.saturating_sub(31)..start + length).count() == 0;
        self.bytes.get(start..start + length).filter(|_| is_plain)
    }
}
