//! The compiler's output, as far as running it needs.

use std::{collections::BTreeMap, fmt, sync::Arc};

use alloy_json_abi::{AbiItem, JsonAbi};
use alloy_primitives::Address;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Object, source_map::SourceId, storage::Layout};

/// The solc outputs to select for a contract, its libraries, and the contracts that it creates.
pub const OUTPUTS: &[&str] = &[
    "abi",
    "storageLayout",
    "evm.bytecode.object",
    "evm.bytecode.sourceMap",
    "evm.bytecode.linkReferences",
    "evm.deployedBytecode.object",
    "evm.deployedBytecode.sourceMap",
    "evm.deployedBytecode.linkReferences",
    "evm.deployedBytecode.immutableReferences",
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ContractId {
    pub file: String,
    pub name: String,
}

impl ContractId {
    pub fn new(file: impl Into<String>, name: impl Into<String>) -> Self {
        Self { file: file.into(), name: name.into() }
    }
}

impl fmt::Display for ContractId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.name)
    }
}

/// One compilation: its contracts, and the sources that their source maps point into.
#[derive(Clone, Debug, Default)]
pub struct Build {
    pub sources: BTreeMap<SourceId, Source>,
    pub artifacts: BTreeMap<ContractId, Arc<Artifact>>,
    /// The contract that declares each state variable, by AST id. Empty unless `ast` was selected.
    pub declarers: BTreeMap<u64, String>,
    /// The name of each immutable, likewise.
    pub immutables: BTreeMap<u64, String>,
}

#[derive(Clone, Debug)]
pub struct Source {
    pub path: Arc<str>,
    pub text: Arc<str>,
}

#[derive(Debug)]
pub struct Artifact {
    pub abi: JsonAbi,
    pub layout: Layout,
    /// None when the bytecode was not selected.
    pub creation: Option<Object>,
    pub runtime: Option<Object>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the compiler's output for {contract} is malformed: {cause}")]
pub struct MalformedArtifact {
    pub contract: ContractId,
    pub cause: String,
}

impl Build {
    /// Reads solc's standard JSON output. `text` gives each source as it was compiled.
    pub fn from_solc(
        output: &Value,
        text: impl Fn(&str) -> Option<Arc<str>>,
    ) -> Result<Self, MalformedArtifact> {
        let mut build = Self::default();
        for (path, source) in output["sources"].as_object().into_iter().flatten() {
            let id = source["id"].as_u64().and_then(|id| u32::try_from(id).ok());
            if let (Some(id), Some(text)) = (id, text(path)) {
                build.sources.insert(SourceId(id), Source { path: path.as_str().into(), text });
            }
            for contract in children(&source["ast"]) {
                let variables = children(contract).filter(|node| node["stateVariable"] == true);
                let declared = |variable: &Value| {
                    Some((variable["id"].as_u64()?, contract["name"].as_str()?.to_owned()))
                };
                build.declarers.extend(variables.filter_map(declared));
                let immutables =
                    children(contract).filter(|node| node["mutability"] == "immutable");
                let named = |one: &Value| Some((one["id"].as_u64()?, one["name"].as_str()?.into()));
                build.immutables.extend(immutables.filter_map(named));
            }
        }
        for (file, contracts) in output["contracts"].as_object().into_iter().flatten() {
            for (name, contract) in contracts.as_object().into_iter().flatten() {
                build.add_contract(ContractId::new(file, name), contract)?;
            }
        }
        Ok(build)
    }

    /// Whether the contracts that have code are the same in both, but for the hashes of sources.
    pub fn same_code_as(&self, other: &Self) -> bool {
        self.programs().eq(other.programs())
    }

    fn programs(&self) -> impl Iterator<Item = impl PartialEq> {
        self.artifacts.values().filter_map(|artifact| {
            let object = artifact.creation.as_ref()?;
            let code = object.link_without_hashes(|_| Address::ZERO).map_err(|_| &*object.hex);
            let mut links = Vec::from_iter(object.links());
            links.sort_by_key(|(_, places)| places.first().map(|place| place.start));
            Some((
                code,
                Vec::from_iter(links.into_iter().map(|(library, _)| library)),
                &artifact.abi,
            ))
        })
    }

    /// `contract` is one entry of solc's `contracts`.
    pub fn add_contract(
        &mut self,
        id: ContractId,
        contract: &Value,
    ) -> Result<(), MalformedArtifact> {
        let malformed = |cause: String| MalformedArtifact { contract: id.clone(), cause };
        let object = |key: &str| {
            Option::<Object>::deserialize(&contract["evm"][key])
                .map_err(|error| malformed(error.to_string()))
        };
        // A library's ABI may name types that only Solidity knows. Nobody can call those entries
        // from outside, so they are left out.
        let items = contract["abi"].as_array().into_iter().flatten();
        let artifact = Artifact {
            abi: items.filter_map(|item| AbiItem::deserialize(item).ok()).collect(),
            layout: Layout::from_solc(&contract["storageLayout"]).map_err(malformed)?,
            creation: object("bytecode")?,
            runtime: object("deployedBytecode")?,
        };
        self.artifacts.insert(id, Arc::new(artifact));
        Ok(())
    }
}

fn children(node: &Value) -> impl Iterator<Item = &Value> {
    node["nodes"].as_array().into_iter().flatten()
}
