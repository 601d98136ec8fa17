//! Compiler settings: what a user may override, and what each release understands.

use semver::Version;
use serde_json::{Value, json};

/// Each EVM version, with the first solc release that is used for it.
const EVM_VERSIONS: [(&str, u64, u64); 14] = [
    ("homestead", 4, 21),
    ("tangerineWhistle", 4, 21),
    ("spuriousDragon", 4, 21),
    ("byzantium", 4, 21),
    ("constantinople", 4, 21),
    ("petersburg", 5, 5),
    ("istanbul", 5, 14),
    ("berlin", 8, 5),
    ("london", 8, 7),
    ("paris", 8, 18),
    ("shanghai", 8, 20),
    ("cancun", 8, 24),
    ("prague", 8, 27),
    ("osaka", 8, 31),
];

/// Overrides what a target says, and fills in where it says nothing.
#[derive(Clone, Debug, Default)]
pub struct LoadOptions {
    /// A Foundry profile.
    pub profile: Option<String>,
    pub solc: Option<Version>,
    pub optimizer: Option<bool>,
    pub optimizer_runs: Option<u64>,
    pub via_ir: Option<bool>,
    pub evm_version: Option<String>,
}

impl LoadOptions {
    pub(super) fn sets_optimizer(&self) -> bool {
        self.optimizer.is_some() || self.optimizer_runs.is_some()
    }

    pub(super) fn apply(&self, settings: &mut Value) {
        if let Some(runs) = self.optimizer_runs {
            settings["optimizer"]["enabled"] = true.into();
            settings["optimizer"]["runs"] = runs.into();
        }
        if let Some(enabled) = self.optimizer {
            settings["optimizer"]["enabled"] = enabled.into();
        }
        if let Some(via_ir) = self.via_ir {
            settings["viaIR"] = via_ir.into();
        }
        if let Some(name) = &self.evm_version {
            settings["evmVersion"] = spell_evm_version(name).into();
        }
    }
}

/// What most deployed code is built with.
pub fn assumed() -> Value {
    json!({"optimizer": {"enabled": true, "runs": 200}})
}

/// The settings of a standard-JSON input that decide the bytecode.
pub fn from_input(settings: &Value) -> Value {
    let mut kept = json!({});
    for name in
        ["optimizer", "evmVersion", "viaIR", "debug", "metadata", "libraries", "experimental"]
    {
        if !settings[name].is_null() {
            kept[name] = settings[name].clone();
        }
    }
    if !kept["optimizer"].is_object() {
        kept["optimizer"] = json!({"enabled": false, "runs": 200});
    }
    kept
}

/// An EVM version's place in history.
pub fn evm_rank(name: &str) -> Option<usize> {
    let name = name.replace(['_', ' '], "");
    EVM_VERSIONS.iter().position(|(known, ..)| known.eq_ignore_ascii_case(&name))
}

/// The name in solc's letter case. An unknown one stays, for solc to judge.
pub fn spell_evm_version(name: &str) -> &str {
    evm_rank(name).map_or(name, |rank| EVM_VERSIONS[rank].0)
}

/// Lowers settings to what a release understands, as Foundry does.
pub fn fit(settings: &mut Value, version: &Version) {
    let Some(settings) = settings.as_object_mut() else { return };
    if let Some(rank) = settings.get("evmVersion").and_then(Value::as_str).and_then(evm_rank) {
        let mut known = EVM_VERSIONS[..=rank].iter().rev();
        match known.find(|&&(_, minor, patch)| Version::new(0, minor, patch) <= *version) {
            Some(&(name, ..)) => settings.insert("evmVersion".into(), name.into()),
            None => settings.remove("evmVersion"),
        };
    }
    if *version < Version::new(0, 7, 5) {
        settings.remove("viaIR");
    }
}
