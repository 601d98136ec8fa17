//! The prover on compiled contracts, with the real z3.

mod fixtures;
mod mutants;
mod shared_cases;
mod solver;

use std::sync::LazyLock;

use gaswise_bytecode::{Build, ContractId, OUTPUTS, storage::Remap};
use gaswise_compiler::{Project, Solc};
use gaswise_prover::{Task, Verdict, Z3, Z3Config};
use gaswise_solidity::{Selection, release};
use serde_json::{Value, json};

static SOLC: LazyLock<Solc> = LazyLock::new(Solc::from_env);
static Z3: LazyLock<Z3> = LazyLock::new(|| Z3::new(Z3Config::at(gaswise_testkit::tool("z3"))));
const FILE: &str = "Test.sol";

fn optimized() -> Value {
    json!({"optimizer": {"enabled": true, "runs": 200}})
}

fn build(source: &str, mut settings: Value) -> Build {
    settings["outputSelection"] = json!({"*": {"*": OUTPUTS, "": ["ast"]}});
    let sources = json!({FILE: {"content": source}});
    let input = json!({"language": "Solidity", "sources": sources, "settings": settings});
    let output = SOLC.compile(&release::for_sources([source]).unwrap(), &input);
    Build::from_solc(&output.unwrap_or_else(|error| panic!("{error}")), |_| None).unwrap()
}

/// solc's output for a project, its build, and its contracts that have code.
fn build_project(project: &Project) -> (Value, Build, Vec<ContractId>) {
    let (unit, selection) = (&project.units[0], Selection::default().with("*", "*", OUTPUTS));
    let mut input = project.input(unit, &unit.roots, selection.with("*", "", &["ast"]));
    input.settings.libraries.clear();
    let output = SOLC.compile(&unit.version, &input).unwrap();
    let text = |path: &str| input.sources.get(path).map(|source| source.content.clone());
    let build = Build::from_solc(&output, text).unwrap();
    let coded =
        build.artifacts.iter().filter(|one| one.1.creation.iter().any(|c| !c.hex.is_empty()));
    let contracts = coded.map(|(id, _)| id.clone()).collect();
    (output, build, contracts)
}

fn prove(sides: [&Build; 2], contract: &ContractId, remaps: &[Remap], z3: &Z3) -> Verdict {
    let [original, rewrite] = sides;
    let task = Task { original, rewrite, contract, remaps, fork: Default::default() };
    gaswise_prover::prove(&task, z3)
}

/// `differs`, `doubt`, or the proof's result.
fn kind(verdict: &Verdict) -> &'static str {
    match (&verdict.difference, &verdict.doubt) {
        (Some(_), _) => "differs",
        (_, Some(_)) => "doubt",
        _ => verdict.proof.result.name(),
    }
}
