//! Imports point one way, from the command line down to the schemas.

use std::{
    collections::{BTreeMap, BTreeSet},
    process::Command,
};

use Layer::{Binary, Format, Library, Platform, Pure, Schemas, Stage, Testing};
use serde_json::Value;

/// A crate imports its own layer and those before it, except that no stage imports another.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Layer {
    Schemas,
    /// Reads a language or a format, with no I/O.
    Format,
    /// Knows nothing of audits or fee policies.
    Platform,
    /// A domain library that does no I/O, and so imports no platform crate.
    Pure,
    Library,
    Stage,
    Binary,
    Testing,
}

/// Every crate, without its `gaswise-`.
const LAYERS: &[(&str, Layer)] = &[
    ("schemas", Schemas),
    ("bytecode", Format),
    ("solidity", Format),
    ("blockfile", Platform),
    ("bus", Platform),
    ("chain", Platform),
    ("explorer", Platform),
    ("http", Platform),
    ("kafka", Platform),
    ("llm", Platform),
    ("process", Platform),
    ("store", Platform),
    ("rules", Pure),
    ("timing", Pure),
    ("evm", Pure),
    ("workload", Pure),
    ("verifier", Pure),
    ("advice-client", Library),
    ("compiler", Library),
    ("embedder", Library),
    ("engine", Library),
    ("gateway-client", Library),
    ("kb", Library),
    ("planner", Library),
    ("prover", Library),
    ("reasoner", Library),
    ("render", Library),
    ("simulator", Library),
    ("advisor", Stage),
    ("auditor", Stage),
    ("gateway", Stage),
    ("listener", Stage),
    ("relay", Stage),
    ("resolver", Stage),
    ("gaswise", Binary),
    ("testkit", Testing),
];

const DOING_IO: [&str; 5] = ["tokio", "reqwest", "heed", "rdkafka", "axum"];

/// What each of our crates imports outside its tests.
fn imports() -> BTreeMap<String, Vec<String>> {
    let mut command = Command::new(env!("CARGO"));
    command
        .args(["metadata", "--no-deps", "--offline", "--format-version", "1"])
        .current_dir(gaswise_testkit::root());
    let metadata: Value = serde_json::from_slice(&command.output().unwrap().stdout).unwrap();
    let name = |of: &Value| of["name"].as_str().unwrap().trim_start_matches("gaswise-").to_owned();
    let packages = metadata["packages"].as_array().unwrap().iter().map(|package| {
        let all = package["dependencies"].as_array().unwrap().iter();
        (name(package), all.filter(|import| import["kind"].is_null()).map(name).collect())
    });
    packages.collect()
}

fn layer(name: &str) -> Option<Layer> {
    LAYERS.iter().find(|row| row.0 == name).map(|row| row.1)
}

#[test]
fn each_crate_imports_only_what_its_layer_may() {
    let imports = imports();
    let listed = BTreeSet::from_iter(LAYERS.iter().map(|row| row.0));
    assert_eq!(listed, imports.keys().map(String::as_str).collect(), "each crate needs a row");
    for (name, imports) in &imports {
        let own = layer(name).unwrap();
        for import in imports {
            let allowed = match (own, layer(import)) {
                (Schemas | Format | Pure, None) => !DOING_IO.contains(&import.as_str()),
                (_, None) => true,
                (Pure, Some(Platform)) | (Stage, Some(Stage)) => false,
                (_, Some(other)) => other <= own,
            };
            assert!(allowed, "{name}, in the layer {own:?}, imports {import}");
        }
    }
}

#[test]
fn only_the_binary_links_kafka_through_any_chain_of_imports() {
    fn links(imports: &BTreeMap<String, Vec<String>>, name: &str) -> bool {
        name == "rdkafka" || imports.get(name).into_iter().flatten().any(|to| links(imports, to))
    }
    let imports = imports();
    let linking: Vec<_> = imports.keys().filter(|name| links(&imports, name)).collect();
    assert_eq!(linking, ["gaswise", "kafka"]);
}

#[test]
fn one_crate_configures_http_clients() {
    let imports = imports();
    let direct = imports.iter().filter(|(_, imports)| imports.iter().any(|to| to == "reqwest"));
    assert_eq!(direct.map(|(name, _)| name).collect::<Vec<_>>(), ["http", "testkit"]);
}
