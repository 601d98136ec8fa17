//! The compiler's output, as far as the verifier reads it.

use std::{collections::BTreeMap, fmt, sync::Arc};

use alloy_json_abi::{AbiItem, JsonAbi};
use serde::Deserialize;
use serde_json::Value;

use crate::{Error, storage::Layout};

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
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
    pub(crate) sources: BTreeMap<u32, Source>,
    pub(crate) artifacts: BTreeMap<ContractId, Arc<Artifact>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub path: Arc<str>,
    pub text: Arc<str>,
}

#[derive(Debug)]
pub(crate) struct Artifact {
    pub abi: JsonAbi,
    pub layout: Layout,
    /// None when the bytecode was not selected.
    pub creation: Option<Object>,
    pub runtime: Option<Object>,
}

/// Unlinked bytecode.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Object {
    #[serde(rename = "object")]
    pub hex: String,
    pub source_map: String,
    pub link_references: BTreeMap<String, BTreeMap<String, Vec<LinkSite>>>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct LinkSite {
    pub start: usize,
}

impl Build {
    /// Reads solc's standard JSON output. `text` gives each source as it was compiled.
    pub fn from_solc(
        output: &Value,
        text: impl Fn(&str) -> Option<Arc<str>>,
    ) -> Result<Self, Error> {
        let mut build = Self::default();
        for (path, source) in output["sources"].as_object().into_iter().flatten() {
            let id = source["id"].as_u64().and_then(|id| u32::try_from(id).ok());
            if let (Some(id), Some(text)) = (id, text(path)) {
                build.add_source(id, path, text);
            }
        }
        for (file, contracts) in output["contracts"].as_object().into_iter().flatten() {
            for (name, contract) in contracts.as_object().into_iter().flatten() {
                build.add_contract(ContractId::new(file, name), contract)?;
            }
        }
        Ok(build)
    }

    /// `id` is the source's number in source maps.
    pub fn add_source(&mut self, id: u32, path: &str, text: Arc<str>) {
        self.sources.insert(id, Source { path: path.into(), text });
    }

    /// `contract` is one entry of solc's `contracts`.
    pub fn add_contract(&mut self, id: ContractId, contract: &Value) -> Result<(), Error> {
        let malformed = |cause: String| Error::Malformed { contract: id.clone(), cause };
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
