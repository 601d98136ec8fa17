//! Every kind of target.

use gaswise_compiler::{SolcConfig, SolcSource};
use gaswise_engine::{Fixing, Options, Solc, Z3, Z3Config};
use gaswise_schemas::{
    job::SourceBundle,
    report::{CodeMatch, Report, Status},
};
use gaswise_testkit::solidity::{fixture, project, write};
use serde_json::{Value, json};

use super::{METER, audit, finding, report};

const IMMUTABLE: &str = "--rule=immutable-variable";

const OWNED: &str = "pragma solidity ^0.8.0;
contract Owned { address public owner; constructor() { owner = msg.sender; } }";

fn contracts(report: &Report) -> Vec<String> {
    report
        .contracts
        .iter()
        .map(|one| format!("{} {} {}", one.file, one.name, one.compiler))
        .collect()
}

fn standard_json(sources: Value) -> Value {
    json!({"language": "Solidity", "sources": sources, "settings": {"optimizer": {"enabled": true}}})
}

#[test]
fn a_foundry_project_is_audited_without_its_tests_and_dependencies() {
    let report = report(fixture("ledger"), &[]);
    assert_eq!(contracts(&report), ["src/Ledger.sol Ledger 0.8.30", "src/Owned.sol Owned 0.8.30"]);
    assert!(report.findings.iter().all(|one| one.file.starts_with("src/") || one.pattern == "6.2"));
    let in_abstract = finding(&report, "immutable-variable");
    assert_eq!((&*in_abstract.contract, in_abstract.status), ("Owned", Status::Verified));
    assert_eq!(in_abstract.gas.as_ref().unwrap().measured_on, "Ledger");
    assert_eq!((report.summary.functions, report.summary.functions_exercised), (2, 2));
}

#[test]
fn a_file_in_a_project_has_that_projects_settings_and_only_its_own_findings() {
    let folder = fixture("ledger");
    let report = report(folder.path().join("src/Owned.sol"), &["--no-verify"]);
    assert_eq!(contracts(&report), ["src/Owned.sol Owned 0.8.30"]);
    assert!(!report.notes.concat().contains("assumed"));
}

#[test]
fn a_loose_file_brings_its_imports_from_above_and_from_node_modules() {
    let folder = project(&[
        ("app/Main.sol", "import '../Owned.sol'; import '@x/y/Z.sol'; contract Main is Owned {}"),
        ("app/Broken.sol", "contract {"),
        ("Owned.sol", OWNED),
        ("node_modules/@x/y/Z.sol", &OWNED.replace("Owned", "Z")),
    ]);
    let report = report(folder.path().join("app/Main.sol"), &["--no-verify", IMMUTABLE]);
    assert_eq!(contracts(&report), ["Owned.sol Owned 0.8.30", "app/Main.sol Main 0.8.30"]);
    assert_eq!(report.findings.len(), 1);
}

#[test]
fn remappings_come_from_the_project_and_from_its_dependencies() {
    let folder = project(&[
        (
            "foundry.toml",
            "[profile.default]\nremappings = ['own/=./vendor/own']\nlibs = ['lib', 'vendor']",
        ),
        ("remappings.txt", "\u{feff}# ours\r\n\r\n@b/=lib/b/code/\r\n"),
        (
            "src/A.sol",
            "import 'own/O.sol'; import '@b/B.sol'; import '@c/C.sol'; import 'd/D.sol'; contract A {}",
        ),
        ("vendor/own/O.sol", "contract O {}"),
        ("lib/b/code/B.sol", "contract B {}"),
        ("lib/c/foundry.toml", ""),
        ("lib/c/remappings.txt", "@c/=contracts/"),
        ("lib/c/contracts/C.sol", "contract C {}"),
        ("lib/c/lib/d/src/D.sol", "contract D {}"),
    ]);
    assert_eq!(contracts(&report(folder, &["--no-verify"])), ["src/A.sol A 0.8.30"]);
}

#[test]
fn compilation_restrictions_give_a_file_its_own_settings() {
    let config = "[profile.default]\noptimizer = true\nevm_version = 'cancun'\n\
        additional_compiler_profiles = [{ name = 'small', optimizer = false, optimizer_runs = 1 }]\n\
        compilation_restrictions = [{ paths = 'src/small/**', max_optimizer_runs = 1 }]";
    let source = "contract A { uint public a = 2**255; uint public b = 2**254; }";
    let folder =
        project(&[("foundry.toml", config), ("src/A.sol", source), ("src/small/A.sol", source)]);
    let report = report(folder, &["--rule=constant-variable"]);
    let size = |file: &str| {
        let contract = report.contracts.iter().find(|contract| contract.file == file);
        contract.unwrap().gas.as_ref().unwrap().deploy.before
    };
    assert!(size("src/small/A.sol") > size("src/A.sol"));
}

#[test]
fn mixed_compilers_and_linked_libraries_are_run() {
    let old = "pragma solidity 0.5.16;
        library Half { function of_(uint x) external pure returns (uint) { return x / 2; } }
        contract Old { uint public fee = 8; function f() external view returns (uint) { return Half.of_(fee); } }";
    let folder = project(&[("foundry.toml", ""), ("src/Old.sol", old), ("src/Owned.sol", OWNED)]);
    let report = report(folder, &["--rule=constant-variable,immutable-variable"]);
    assert_eq!(
        contracts(&report),
        ["src/Old.sol Old 0.5.16", "src/Owned.sol Owned 0.8.30", "src/Old.sol Half 0.5.16"]
    );
    let calls = &finding(&report, "constant-variable").gas.as_ref().unwrap().calls;
    assert!(calls.iter().any(|call| call.function == "f()" && call.after + 2_000 < call.before));
    assert_eq!(finding(&report, "immutable-variable").status, Status::Verified);
}

#[test]
fn hardhat_gives_the_settings_and_the_disk_gives_the_source() {
    let input = json!({
        "sources": {
            "contracts/A.sol": {"content": "contract Stale {}"},
            "@x/y/Owned.sol": {"content": "contract Owned {}"},
        },
        "settings": {"optimizer": {"enabled": false, "runs": 200}},
    });
    let folder = project(&[
        ("hardhat.config.js", "require('fs').writeFileSync(__dirname + '/ran', '')"),
        ("contracts/A.sol", &format!("import '@x/y/Owned.sol';\n{METER}")),
        (
            "artifacts/build-info/1.json",
            &json!({"solcVersion": "0.6.12", "input": input}).to_string(),
        ),
    ]);
    let report = report(&folder, &["--rule=6.1"]);
    assert_eq!(contracts(&report), ["contracts/A.sol Meter 0.6.12"]);
    assert_eq!(finding(&report, "optimizer-off").status, Status::Verified);
    assert!(!folder.path().join("ran").exists());
}

#[test]
fn an_explorers_answer_marks_bundled_libraries_and_lists_them_last() {
    let input = standard_json(json!({
        "@x/y/Owned.sol": {"content": OWNED},
        "../A.sol": {"content": "import '@x/y/Owned.sol';\r\ncontract A is Owned { uint8 public d = 18; }\r\n\
                                 contract Unused { uint public e = 1; }"},
    }));
    let answer = json!({"status": "1", "result": [
        {"SourceCode": format!("{{{input}}}"), "ContractName": "A", "CompilerVersion": "v0.8.30+commit.73712a01"},
    ]});
    let folder = project(&[]);
    let utf16 =
        format!("\u{feff}{answer}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    write(folder.path().join("answer.json"), utf16);
    let report = report(folder.path().join("answer.json"), &["--rule=1.3"]);
    let found: Vec<_> =
        report.findings.iter().map(|f| (&*f.contract, f.vendored, f.status)).collect();
    assert_eq!(found, [("A", false, Status::Verified), ("Owned", true, Status::Verified)]);
    audit(folder.path().join("answer.json"), &["--fix"]).refuses("--format diff");
}

#[test]
fn the_pipeline_and_the_command_line_give_one_report() {
    let input = standard_json(json!({"Owned.sol": {"content": OWNED}}));
    let folder = project(&[("input.json", &input.to_string())]);
    let solc = Solc::new(SolcConfig { source: SolcSource::Npm, ..SolcConfig::from_env() });
    let audit = |bundle: Value| {
        let bundle: SourceBundle = serde_json::from_value(bundle).unwrap();
        let project = gaswise_engine::Project::from_bundle(&bundle).unwrap();
        let prover = Some(Z3::new(Z3Config::at(gaswise_testkit::tool("z3"))).into());
        let options = Options { threads: 1, fixing: Fixing::Patch, prover, ..Options::default() };
        gaswise_engine::audit(project, &solc, &options).unwrap().report
    };
    assert_eq!(audit(json!({"input": input})), report(folder.path().join("input.json"), &[]));

    let plain = audit(json!({"input": input, "target": "Owned"}));
    let proxied = audit(json!({"input": input, "target": "Owned", "behind_proxy": true}));
    assert_eq!(finding(&plain, "immutable-variable").status, Status::Verified);
    assert_eq!(finding(&proxied, "immutable-variable").status, Status::Rejected);
    assert_eq!(plain.behind_proxy().summary.gas, proxied.summary.gas);

    let code_of = |source: &str| {
        let mut input = standard_json(json!({"Owned.sol": {"content": source}}));
        input["settings"]["outputSelection"] = json!({"*": {"*": ["evm.deployedBytecode.object"]}});
        let output = solc.compile(&gaswise_solidity::release::PREFERRED, &input).unwrap();
        output["contracts"]["Owned.sol"]["Owned"]["evm"]["deployedBytecode"]["object"].clone()
    };
    for (deployed, expected) in [
        (OWNED.to_owned(), CodeMatch::Exact),
        (format!("{OWNED} // a comment"), CodeMatch::Partial),
        (OWNED.replace("owner", "admin"), CodeMatch::Different),
    ] {
        let report =
            audit(json!({"input": input, "target": "Owned", "deployed_code": code_of(&deployed)}));
        assert_eq!(report.contracts[0].code_match, Some(expected));
    }
}

#[test]
fn a_file_imported_under_two_names_is_audited_once() {
    let folder = project(&[
        ("src/A.sol", "import 'Owned.sol'; import 'src/../src/Owned.sol'; contract A is Owned {}"),
        ("src/Owned.sol", OWNED),
    ]);
    let report = report(&folder, &["--no-verify", IMMUTABLE]);
    assert_eq!(contracts(&report), ["src/A.sol A 0.8.30", "src/Owned.sol Owned 0.8.30"]);
    assert_eq!(report.findings.len(), 1);
}
