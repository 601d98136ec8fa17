//! Standard JSON's `settings`, and what each solc release understands of them.

use std::{collections::BTreeMap, fmt, str::FromStr};

use semver::Version;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::{InputError, Selection, remapping::Remappings};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    pub optimizer: Optimizer,
    #[serde(skip_serializing_if = "is_default")]
    pub evm_version: Option<EvmVersion>,
    #[serde(rename = "viaIR", skip_serializing_if = "is_default")]
    pub via_ir: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub debug: Debugging,
    #[serde(skip_serializing_if = "is_default")]
    pub metadata: Metadata,
    /// Addresses, by file and library.
    #[serde(skip_serializing_if = "is_default")]
    pub libraries: BTreeMap<String, BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub remappings: Remappings,
    #[serde(skip_serializing_if = "Selection::is_empty")]
    pub output_selection: Selection,
    /// Keys that only solc needs to know. It refuses, by name, one that it does not.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Optimizer {
    pub enabled: bool,
    pub runs: u64,
    /// Switches for single steps, which only solc reads.
    #[serde(skip_serializing_if = "is_default")]
    pub details: Option<Map<String, Value>>,
}

/// solc's own default.
impl Default for Optimizer {
    fn default() -> Self {
        Self { enabled: false, runs: 200, details: None }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Debugging {
    #[serde(skip_serializing_if = "is_default")]
    pub revert_strings: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub debug_info: Option<Vec<String>>,
}

/// What solc appends to the code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Metadata {
    #[serde(skip_serializing_if = "is_default")]
    pub bytecode_hash: Option<BytecodeHash>,
    #[serde(rename = "appendCBOR", skip_serializing_if = "is_default")]
    pub append_cbor: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub use_literal_content: Option<bool>,
}

/// Foundry's compiler profiles spell these with a capital.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BytecodeHash {
    #[serde(alias = "None")]
    None,
    #[serde(alias = "Ipfs")]
    Ipfs,
    #[serde(alias = "Bzzr1")]
    Bzzr1,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Settings {
    /// The optimizer on with 200 runs, as most deployed code is built.
    pub fn usual() -> Self {
        Self { optimizer: Optimizer { enabled: true, ..Optimizer::default() }, ..Self::default() }
    }

    /// Keeps all that can affect the bytecode, and drops what only chooses outputs or analyses.
    pub fn read(json: Value) -> Result<Self, InputError> {
        let mut settings = Self::default();
        for (key, value) in parse::<Option<Map<_, _>>>("settings", json)?.unwrap_or_default() {
            match key.as_str() {
                _ if value.is_null() => {}
                "optimizer" => settings.optimizer = parse(&key, value)?,
                // Explorers write `default` for none.
                "evmVersion" if value == "" || value == "default" => {}
                "evmVersion" => settings.evm_version = parse(&key, value)?,
                "viaIR" => settings.via_ir = parse(&key, value)?,
                "debug" => settings.debug = parse(&key, value)?,
                "metadata" => settings.metadata = parse(&key, value)?,
                "remappings" => settings.remappings = parse(&key, value)?,
                "libraries" => {
                    for (name, linked) in parse::<Map<_, _>>(&key, value)? {
                        match linked {
                            Value::String(address) => settings.link(&name, address),
                            nested => _ = settings.libraries.insert(name, parse(&key, nested)?),
                        }
                    }
                }
                "eofVersion" => {
                    return Err(InputError::Setting {
                        key,
                        cause: "no chain runs EOF code".into(),
                    });
                }
                "outputSelection" | "modelChecker" | "stopAfter" | "compilationTarget" => {}
                _ => _ = settings.other.insert(key, value),
            }
        }
        Ok(settings)
    }

    /// `library` is `file:Name`, as solc's metadata and Foundry spell it.
    pub fn link(&mut self, library: &str, address: String) {
        let (file, name) = library.rsplit_once(':').unwrap_or(("", library));
        self.libraries.entry(file.into()).or_default().insert(name.into(), address);
    }

    /// As set, or else the release's default.
    pub fn evm_version_for(&self, version: &Version) -> EvmVersion {
        let default = match (version.minor, version.patch) {
            (8, 31..) | (9.., _) => EvmVersion::Osaka,
            (8, 30) => EvmVersion::Prague,
            (8, 25..) => EvmVersion::Cancun,
            _ => EvmVersion::Shanghai.known_to(version),
        };
        self.evm_version.unwrap_or(default)
    }

    /// Whether a release can declare a variable `transient` with these settings.
    pub fn has_transient_variables(&self, version: &Version) -> bool {
        self.evm_version_for(version) >= EvmVersion::Cancun && *version >= Version::new(0, 8, 28)
    }

    /// Lowers them to what a release understands, as Foundry does.
    pub fn fit(&mut self, version: &Version) {
        let before = |minor, patch| *version < Version::new(0, minor, patch);
        self.evm_version = self.evm_version.map(|evm| evm.known_to(version));
        if before(6, 0) {
            (self.metadata.bytecode_hash, self.debug) = (None, Debugging::default());
        }
        self.via_ir &= !before(7, 5);
        if let Some(details) = self.optimizer.details.as_mut().filter(|_| before(8, 5)) {
            details.remove("inliner");
        }
        self.metadata.append_cbor.take_if(|_| before(8, 18));
    }
}

fn parse<T: DeserializeOwned>(key: &str, value: Value) -> Result<T, InputError> {
    let unusable = |cause: serde_json::Error| InputError::Setting {
        key: key.into(),
        cause: cause.to_string(),
    };
    serde_json::from_value(value).map_err(unusable)
}

/// In the order of history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", try_from = "String")]
pub enum EvmVersion {
    Homestead,
    TangerineWhistle,
    SpuriousDragon,
    Byzantium,
    Constantinople,
    Petersburg,
    Istanbul,
    Berlin,
    London,
    Paris,
    Shanghai,
    Cancun,
    Prague,
    Osaka,
    Amsterdam,
}

/// Each with solc's name for it, and the first release that is used for it.
const EVM_VERSIONS: [(EvmVersion, &str, u64, u64); 15] = [
    (EvmVersion::Homestead, "homestead", 0, 0),
    (EvmVersion::TangerineWhistle, "tangerineWhistle", 0, 0),
    (EvmVersion::SpuriousDragon, "spuriousDragon", 0, 0),
    (EvmVersion::Byzantium, "byzantium", 0, 0),
    (EvmVersion::Constantinople, "constantinople", 0, 0),
    (EvmVersion::Petersburg, "petersburg", 5, 5),
    (EvmVersion::Istanbul, "istanbul", 5, 14),
    (EvmVersion::Berlin, "berlin", 8, 5),
    (EvmVersion::London, "london", 8, 7),
    (EvmVersion::Paris, "paris", 8, 18),
    (EvmVersion::Shanghai, "shanghai", 8, 20),
    (EvmVersion::Cancun, "cancun", 8, 24),
    (EvmVersion::Prague, "prague", 8, 27),
    (EvmVersion::Osaka, "osaka", 8, 29),
    (EvmVersion::Amsterdam, "amsterdam", 8, 36),
];

impl EvmVersion {
    pub fn name(self) -> &'static str {
        EVM_VERSIONS[self as usize].1
    }

    /// This one, or else the latest before it that a release knows.
    pub fn known_to(self, version: &Version) -> Self {
        let mut known = EVM_VERSIONS[..=self as usize].iter().rev();
        let latest = known.find(|&&(.., minor, patch)| Version::new(0, minor, patch) <= *version);
        latest.map_or(self, |entry| entry.0)
    }
}

impl fmt::Display for EvmVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for EvmVersion {
    type Err = InputError;

    fn from_str(name: &str) -> Result<Self, InputError> {
        let bare = name.replace(['_', ' '], "");
        let known = EVM_VERSIONS.iter().find(|entry| entry.1.eq_ignore_ascii_case(&bare));
        known.map(|entry| entry.0).ok_or_else(|| InputError::UnknownEvmVersion(name.into()))
    }
}

impl TryFrom<String> for EvmVersion {
    type Error = InputError;

    fn try_from(name: String) -> Result<Self, InputError> {
        name.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn all_that_affects_the_bytecode_comes_through() {
        let mut json = json!({
            "optimizer": {"enabled": true, "runs": 4_294_967_295_u64, "details": {"yulDetails": {"optimizerSteps": "u"}}},
            "evmVersion": "tangerineWhistle", "viaIR": true, "experimental": true,
            "debug": {"revertStrings": "strip", "debugInfo": []},
            "metadata": {"bytecodeHash": "none", "appendCBOR": false, "useLiteralContent": true},
            "libraries": {"A.sol": {"L": "0x01"}, "": {}},
            "remappings": ["b/=lib/b/", "lib/:a/=", "a/=lib/a/"],
        });
        let expected = json.clone();
        json["outputSelection"] = json!({"*": {"*": ["*"]}});
        json["modelChecker"] = json!({"engine": "all"});
        assert_eq!(json!(Settings::read(json).unwrap()), expected);
    }

    #[test]
    fn a_setting_that_cannot_be_used_is_named() {
        for (json, name) in [
            (json!({"optimizer": {"run": 1}}), "`run`"),
            (json!({"viaIR": "yes"}), "viaIR"),
            (json!({"evmVersion": "atlantis"}), "atlantis"),
            (json!({"eofVersion": 1}), "eofVersion"),
        ] {
            let error = Settings::read(json).unwrap_err().to_string();
            assert!(error.contains(name), "{error}");
        }
    }
}
