//! One side of a comparison: a contract with its libraries and the contracts that it creates.

mod code;
mod function;
mod shape;

use std::sync::Arc;

use alloy_primitives::{Address, Bytes, hex};

pub use code::{Code, Instruction, Site};
pub use function::{Entry, Function};
pub use shape::{Hint, Shape};

use crate::{Build, ContractId, Error, artifact::Artifact};

pub struct Program {
    pub build: Build,
    /// The contract under test comes first.
    pub contracts: Vec<Contract>,
    /// Constructors come first, the one with real arguments before the one with made-up ones.
    pub functions: Vec<Function>,
    /// For each site, whether it stands for something that the author wrote.
    pub authored: Vec<bool>,
}

pub struct Contract {
    pub id: ContractId,
    pub artifact: Arc<Artifact>,
    pub creation: Code,
    pub runtime: Code,
    /// Where it lives, if it is a linked library.
    pub library: Option<Address>,
}

impl Program {
    pub fn new(build: &Build, main: &ContractId, arguments: Option<Bytes>) -> Result<Self, Error> {
        let mut contracts: Vec<Contract> = Vec::new();
        let mut wanted = vec![(main.clone(), None)];
        while let Some((id, library)) = wanted.pop() {
            if contracts.iter().any(|contract| contract.id == id) {
                continue;
            }
            let base = contracts.last().map_or(0, |last| last.runtime.end());
            let contract = Contract::new(build, id, library, base)?;
            let objects = contract.artifact.creation.iter().chain(&contract.artifact.runtime);
            for library in objects.flat_map(code::libraries) {
                let address = code::library_address(&library);
                wanted.push((library, Some(address)));
            }
            wanted.extend(contract.children(build).map(|child| (child, None)));
            contracts.push(contract);
        }

        let abi = &contracts[0].artifact.abi;
        let real = arguments.map(|arguments| Function::constructor(abi, Some(arguments)));
        let mut functions: Vec<_> =
            real.into_iter().chain([Function::constructor(abi, None)]).collect();
        for (index, contract) in contracts.iter().enumerate().filter(|(_, c)| c.library.is_none()) {
            functions.extend(Function::all(&contract.artifact.abi, index));
        }

        let mut program = Self { build: build.clone(), contracts, functions, authored: Vec::new() };
        let mut authored = vec![false; program.codes().map(Code::end).max().unwrap_or(0) as usize];
        for instruction in program.codes().flat_map(|code| &code.instructions) {
            // The compiler maps its dispatcher and helpers to the whole contract.
            let whole = |text: &str| {
                ["contract ", "abstract ", "library "].iter().any(|word| text.starts_with(word))
            };
            authored[instruction.site as usize] =
                program.text(instruction).is_some_and(|t| !whole(t));
        }
        program.authored = authored;
        Ok(program)
    }

    pub fn main(&self) -> &Contract {
        &self.contracts[0]
    }

    pub fn codes(&self) -> impl Iterator<Item = &Code> {
        self.contracts.iter().flat_map(|contract| [&contract.creation, &contract.runtime])
    }

    /// Bytes of runtime code, as far as they earn a longer search.
    pub fn size(&self) -> u64 {
        const TWICE_THE_LIMIT: usize = 49_152;
        let bytes: usize = self.contracts.iter().map(|contract| contract.runtime.bytes.len()).sum();
        bytes.min(TWICE_THE_LIMIT) as u64
    }

    pub fn find(&self, id: &ContractId) -> Option<&Contract> {
        self.contracts.iter().find(|contract| contract.id == *id)
    }

    /// The source that an instruction was compiled from.
    pub fn text(&self, instruction: &Instruction) -> Option<&str> {
        let source = self.build.sources.get(&instruction.source?)?;
        source.text.get(instruction.start as usize..)?.get(..instruction.length as usize)
    }

    /// A function's name in reports.
    pub fn label(&self, function: &Function) -> String {
        match function.contract {
            0 => function.signature.clone(),
            child => format!("{}.{}", self.contracts[child].id.name, function.signature),
        }
    }
}

impl Contract {
    fn new(
        build: &Build,
        id: ContractId,
        library: Option<Address>,
        base: Site,
    ) -> Result<Self, Error> {
        let Some(artifact) = build.artifacts.get(&id) else { return Err(Error::Missing(id)) };
        let (Some(creation), Some(runtime)) = (&artifact.creation, &artifact.runtime) else {
            return Err(Error::Missing(id));
        };
        let link = |object| {
            code::link(object).map_err(|cause| Error::Malformed { contract: id.clone(), cause })
        };
        let creation = Code::new(link(creation)?, &creation.source_map, base);
        let runtime = Code::new(link(runtime)?, &runtime.source_map, creation.end());
        if creation.bytes.is_empty() {
            return Err(Error::NoBytecode(id));
        }
        Ok(Self { id, artifact: Arc::clone(artifact), creation, runtime, library })
    }

    /// The contracts whose creation code this one holds.
    fn children(&self, build: &Build) -> impl Iterator<Item = ContractId> {
        let own = hex::encode(&self.creation.bytes);
        let held = build.artifacts.iter().filter(move |(_, artifact)| {
            let smaller =
                artifact.creation.as_ref().filter(|c| (1..own.len()).contains(&c.hex.len()));
            let linked = smaller.and_then(|object| code::link(object).ok());
            linked.is_some_and(|bytes| own.contains(&hex::encode(bytes)))
        });
        held.map(|(id, _)| id.clone())
    }
}
