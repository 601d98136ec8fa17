//! Builds for the tests.

use std::sync::LazyLock;

use gaswise_compiler::{Project, Solc};
use gaswise_solidity::{Selection, release};
pub use gaswise_testkit::rewrites::edit;
use gaswise_verifier::{
    Baseline, Build, Check, Comparison, ContractId, Effort, OUTPUTS, Options, StoragePolicy,
};
use serde_json::{Value, json};

static SOLC: LazyLock<Solc> = LazyLock::new(Solc::from_env);
const FILE: &str = "Test.sol";

pub fn optimized() -> Value {
    json!({"optimizer": {"enabled": true, "runs": 200}})
}

pub fn build_with(source: &str, mut settings: Value) -> Build {
    settings["outputSelection"] = json!({"*": {"*": OUTPUTS, "": ["ast"]}});
    let input = json!({"language": "Solidity", "sources": {FILE: {"content": source}}, "settings": settings});
    let version = release::for_sources([source]).unwrap();
    let output = SOLC.compile(&version, &input).unwrap_or_else(|error| panic!("{error}"));
    Build::from_solc(&output, |_| Some(source.into())).unwrap()
}

pub fn build(source: &str) -> Build {
    build_with(source, optimized())
}

/// A project's build, and its contracts that have code.
pub fn build_project(project: &Project) -> (Build, Vec<ContractId>) {
    try_build_project(project).unwrap_or_else(|error| panic!("{error}"))
}

pub fn try_build_project(
    project: &Project,
) -> Result<(Build, Vec<ContractId>), gaswise_compiler::Error> {
    let unit = &project.units[0];
    let mut input = project.input(unit, &unit.roots, Selection::default().with("*", "*", OUTPUTS));
    input.settings.libraries.clear();
    let output = SOLC.compile(&unit.version, &input)?;
    let mut deployable = Vec::new();
    for (file, contracts) in output["contracts"].as_object().unwrap() {
        let contracts = contracts.as_object().unwrap().iter();
        let coded = contracts.filter(|(_, contract)| contract["evm"]["bytecode"]["object"] != "");
        deployable.extend(coded.map(|(name, _)| ContractId::new(file, name)));
    }
    let text = |path: &str| input.sources.get(path).map(|source| source.content.clone());
    Ok((Build::from_solc(&output, text).unwrap(), deployable))
}

pub fn id(name: &str) -> ContractId {
    ContractId::new(FILE, name)
}

/// `GASWISE_TEST_SEED` shows that the tests do not pass by the luck of one seed.
pub fn options(effort: Effort) -> Options {
    let seed = std::env::var("GASWISE_TEST_SEED").map_or(0, |seed| seed.parse().unwrap());
    Options { effort, seed, ..Options::default() }
}

pub fn explore(source: &str, name: &str) -> Baseline {
    Baseline::explore(&build(source), &id(name), &options(Effort::Quick)).unwrap()
}

/// As `gaswise verify` checks.
pub fn undeclared() -> Check {
    Check { effort: Effort::Thorough, storage: StoragePolicy::Observed, ..Check::default() }
}

/// Checks an edit of contract `C` as an audit does.
pub fn audit(source: &str, edits: &[(&str, &str)]) -> Comparison {
    explore(source, "C").check(&build(&edit(source, edits)), &Check::default()).unwrap()
}

#[track_caller]
pub fn assert_same_and_cheaper(found: &Comparison) {
    assert_eq!((&found.difference, &found.sensitive, &found.layout_pinned), (&None, &None, &None));
    assert!(found.abi_changes.is_empty() && found.missed.is_empty(), "{found:?}");
    assert!(found.gas.as_ref().unwrap().saving > 0 && !found.crosses_size_limit, "{found:?}");
}
