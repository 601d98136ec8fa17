//! On code written elsewhere, all that the rules propose compiles, with no verifier to weed it,
//! and hazards fall on the wrong rewrites.

use std::path::Path;

use gaswise_compiler::{LoadOptions, Project, Unit};
use gaswise_rules::{Compiler, Context, Program, Source};
use gaswise_solidity::Selection;
use gaswise_testkit::{
    shared,
    solidity::{Published, entries},
};
use serde_json::Value;

use crate::fixture::{MOST_ROUNDS, SOLC, apply, compatible};

fn compile(project: &Project, unit: &Unit, selection: Selection) -> Result<Value, String> {
    let input = project.input(unit, &unit.roots, selection);
    SOLC.compile(&unit.version, &input).map_err(|error| error.to_string())
}

fn program(project: &Project, unit: &Unit) -> Result<Program, String> {
    let output = compile(project, unit, Selection::default().with("*", "", &["ast"]))?;
    let sources: Vec<_> = (output["sources"].as_object().unwrap().iter())
        .map(|(path, source)| Source {
            path,
            text: &project.files[path].text,
            ast: &source["ast"],
            audited: unit.roots.contains(path),
            shared: false,
        })
        .collect();
    let optimizer = &unit.settings.optimizer;
    let compiler = Compiler {
        version: unit.version.clone(),
        optimizer: optimizer.enabled,
        runs: optimizer.runs,
        via_ir: unit.settings.via_ir,
        transient_variables: unit.settings.has_transient_variables(&unit.version),
    };
    Ok(Program::new(&sources, compiler).unwrap())
}

/// Applies every edit until none is left, builds the result, and counts the edits.
fn fix(target: &Path) -> Result<usize, String> {
    let mut project = Project::load(target, &LoadOptions::default()).unwrap();
    let mut applied = 0;
    for unit in project.units.clone() {
        let before = applied;
        for round in 0.. {
            let edits = compatible(program(&project, &unit)?.findings());
            if edits.is_empty() {
                break;
            } else if round == MOST_ROUNDS {
                return Err(format!("it does not settle: {}", edits[0].key));
            }
            applied += edits.len();
            for file in &unit.roots {
                let text = apply(&edits, file, &project.files[file].text);
                project.set_text(file, text.into());
            }
        }
        if applied > before {
            let code = unit.roots.iter().fold(Selection::default(), |all, file| {
                all.with(file, "*", &["evm.bytecode.object"])
            });
            compile(&project, &unit, code)?;
        }
    }
    Ok(applied)
}

fn fix_all<'a>(targets: impl Iterator<Item = &'a Path>) {
    let results: Vec<_> = targets
        .map(|target| (target, fix(target)))
        .inspect(|(target, result)| println!("{}: {result:?}", target.display()))
        .collect();
    assert!(results.iter().all(|(_, result)| result.is_ok()));
    assert!(results.iter().any(|(_, result)| *result != Ok(0)));
}

/// The hazards in turning one project into another that no consent lifts.
fn hazards(original: &Path, rewrite: &Path) -> Vec<String> {
    let [before, after] = [original, rewrite].map(|folder| {
        let project = Project::load(folder, &LoadOptions::default()).unwrap();
        program(&project, &project.units[0]).unwrap()
    });
    let hazards = Context::new(&[&before], false).hazards(&before, &after);
    let lasting = hazards.iter().filter(|hazard| hazard.kind.consent().is_none());
    lasting.map(ToString::to_string).collect()
}

#[test]
fn every_known_escape_has_a_hazard_and_no_right_rewrite_has_one() {
    let Some(cases) = shared("cases") else { return };
    let mut problems = Vec::new();
    for (kind, original, rewrite) in [
        ("escapes", "src", "reference/src"),
        ("waste", "src", "reference/src"),
        ("savings", "original", "better"),
    ] {
        for case in entries(&cases.join(kind)) {
            let found = hazards(&case.join(original), &case.join(rewrite));
            if found.is_empty() == (kind == "escapes") {
                problems.push(format!("{}: {found:?}", case.display()));
            }
        }
    }
    assert!(problems.is_empty(), "\n{}", problems.join("\n"));
}

#[test]
#[ignore = "slow: run by tests/run --full"]
fn most_edits_of_mainnet_contracts_have_no_hazard() {
    let Some(folder) = shared("data/contracts") else { return };
    let (mut edits, mut held) = (0, 0);
    for target in entries(&folder) {
        let mut project = Project::load(&target, &LoadOptions::default()).unwrap();
        let unit = project.units[0].clone();
        let before = program(&project, &unit).unwrap();
        let round = compatible(before.findings());
        for file in &unit.roots {
            let text = apply(&round, file, &project.files[file].text);
            project.set_text(file, text.into());
        }
        let after = program(&project, &unit).unwrap();
        let hazards = Context::new(&[&before], false).hazards(&before, &after);
        println!("{}: {} edits", target.display(), round.len());
        hazards.iter().for_each(|hazard| println!("  line {}: {hazard}", hazard.line));
        (edits, held) = (edits + round.len(), held + hazards.len());
    }
    println!("{edits} edits, {held} hazards");
    assert!(held * 4 < edits);
}

#[test]
#[ignore = "slow: run by tests/run --full"]
fn mainnet_contracts_compile_with_every_edit() {
    let Some(folder) = shared("data/contracts") else { return };
    fix_all(entries(&folder).iter().map(AsRef::as_ref));
}

#[test]
#[ignore = "slow: run by tests/run --full"]
fn published_projects_compile_with_every_edit() {
    let projects = [Published::Sushiswap, Published::Safe, Published::TRex, Published::Solmate];
    fix_all(projects.map(Published::copy).iter().map(|folder| folder.path()));
}
