//! `--workload`, `record` and `profile`.

use std::{fs, path::Path, process::Command};

use gaswise_schemas::report::{Basis, Report, Status};
use gaswise_testkit::{
    Anvil, Fault, Forge, Process, UnreliableNode, client, eventually, free_port,
    solidity::{Published, contents, fixture, project, write},
    tool,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Ran, audit, finding, read, report};
use crate::gaswise;

/// Deploys the fixture and uses it, as a project's own suite would.
const VIEM_SUITE: &str = r#"
import { readFileSync } from "node:fs";
import { createWalletClient, http, publicActions } from "viem";
const [url, out] = process.argv.slice(1);
const client = createWalletClient({ transport: http(url), pollingInterval: 50 }).extend(publicActions);
const [account] = await client.getAddresses();
const mined = async (hash) => client.waitForTransactionReceipt({ hash: await hash });
async function deploy(file, name, args = [], library = "") {
  const { abi, bytecode } = JSON.parse(readFileSync(`${out}/${file}.sol/${name}.json`));
  const linked = bytecode.object.replaceAll(/__\$\w+\$__/g, library.slice(2));
  const { contractAddress: address } = await mined(client.deployContract({ abi, account, args, bytecode: linked, chain: null }));
  return { address, send: (functionName, ...args) => mined(client.writeContract({ abi, account, address, args, functionName, chain: null, gas: 500000n })) };
}
const [interest, token] = [await deploy("Pool", "Interest"), await deploy("Token", "Token")];
const pool = await deploy("Pool", "Pool", [token.address], interest.address);
await token.send("mint", account, 1000n);
for (const amount of [1n, 20n, 300n]) await pool.send("deposit", amount);
console.log(token.address);
"#;

/// Fuzz and invariant tests, and those that fail: forge's report counts their calls, and a workload does not.
const LEFT_OUT: &str = r"\([^)]|invariant|MustRevert";

/// The fixture, and a forge for it. An audit installs the compiler that forge uses.
fn foundry() -> (TempDir, Forge) {
    let folder = fixture("workload");
    audit(folder.path(), &["--no-verify"]).exits(0);
    (folder, Forge::with_solc("0.8.30"))
}

fn on_tests(forge: &Forge) -> [&str; 3] {
    ["--workload=tests", "--forge", forge.path.to_str().unwrap()]
}

/// Runs the viem suite, and gives the token's address.
fn use_pool(url: &str, folder: &Path, forge: &Forge) -> String {
    assert!(forge.run(folder, &["build", "--skip", "test", "script"]).status.success());
    let mut node = Command::new("node");
    node.args(["--input-type=module", "-e", VIEM_SUITE, url]).arg(folder.join("out"));
    Ran::of(node.current_dir(tool("viem"))).exits(0).stdout.trim().into()
}

fn record(file: &Path, url: &str, options: &[&str]) -> Ran {
    Ran::of(gaswise().arg("record").arg(file).args(["--rpc-url", url]).args(options))
}

fn profile(target: &Path, options: &[&str]) -> Ran {
    Ran::of(gaswise().arg("profile").arg(target).args(options))
}

/// The gas of every call that the tests which are not fuzzed make, by forge's own report.
fn reported_gas(folder: &Path, forge: &Forge) -> i64 {
    let printed =
        forge.run(folder, &["test", "--gas-report", "--json", "--no-match-test", LEFT_OUT]).stdout;
    let contracts: Vec<Value> = serde_json::from_slice(&printed).unwrap();
    let functions =
        contracts.iter().flat_map(|contract| contract["functions"].as_object().unwrap().values());
    functions.map(|one| one["calls"].as_i64().unwrap() * one["mean"].as_i64().unwrap()).sum()
}

/// The report of a fix on the tests that are not fuzzed, whose saving must be forge's within 5%.
fn fix_beside_forges_report(folder: &Path, forge: &Forge, options: &[&str]) -> Report {
    let before = reported_gas(folder, forge);
    let mut command = super::command(
        folder,
        &[&on_tests(forge)[..], &["--fix", "--format=json"], options].concat(),
    );
    let report: Report = Ran::of(command.env("FOUNDRY_NO_MATCH_TEST", LEFT_OUT)).exits(0).json();
    let (workload, saved) =
        (report.summary.workload.unwrap(), before - reported_gas(folder, forge));
    let claimed = workload.before as i64 - workload.after as i64;
    println!("{workload:?}: claimed {claimed}; forge's report shows {saved}");
    assert!(
        saved <= 0 || 20 * claimed.abs_diff(saved) <= saved as u64,
        "claimed {claimed}, but {saved}"
    );
    report
}

#[test]
fn a_fix_measured_on_the_tests_saves_what_forge_reports() {
    let (folder, forge) = foundry();
    let estimated = report(folder.path(), &["--no-verify"]);
    assert!(estimated.notes.iter().any(|note| note.contains("--workload tests")));

    let report = fix_beside_forges_report(
        folder.path(),
        &forge,
        &["--allow=layout", "--skip-rule=6.2,constant-variable,immutable-variable"],
    );
    let workload = report.summary.workload.unwrap();
    assert_eq!(
        (workload.transactions, workload.replayed, workload.tests_replayed),
        (20, 20, Some(7))
    );
    assert!(workload.before - workload.after > 40_000);
    // Only the real token lets the pool be deployed.
    assert!(
        report.complete
            && report.contracts.iter().all(|contract| contract.not_exercised.is_empty())
    );
    let gas = finding(&report, "zero-one-lock").gas.as_ref().unwrap();
    let deposits = gas.calls.iter().find(|call| call.function == "deposit(uint256)").unwrap();
    assert_eq!((gas.basis, deposits.count), (Basis::Workload, Some(5)));
}

#[test]
fn a_base_that_only_its_derived_contract_can_deploy_leaves_audit_and_verify_complete() {
    let source = "pragma solidity 0.8.30;
        abstract contract Named { function kind() internal pure virtual returns (uint256) { return 0; } }
        contract Base is Named { uint256 public n; constructor() { require(kind() == 1); } function add() external { n += 1; } }
        contract Derived is Base { function kind() internal pure override returns (uint256) { return 1; } }";
    let test = r#"pragma solidity 0.8.30; import "../src/A.sol";
        contract T { bool public IS_TEST = true; function testAdd() public { new Derived().add(); } }"#;
    let folder = project(&[
        ("foundry.toml", "[profile.default]\n"),
        ("src/A.sol", source),
        ("test/A.t.sol", test),
    ]);
    audit(folder.path(), &["--skip-rule=6.1"]).exits(2);
    let forge = Forge::with_solc("0.8.30");
    assert!(
        report(folder.path(), &[&on_tests(&forge)[..], &["--skip-rule=6.1"]].concat()).complete
    );

    let verify = |old, new| {
        let rewrite = project(&[("src/A.sol", &source.replace(old, new))]);
        let mut command = gaswise();
        Ran::of(command.arg("verify").args([folder.path(), rewrite.path()]).args(on_tests(&forge)))
    };
    let same = verify("n += 1", "++n").exits(0).stdout;
    assert!(same.contains("Base cannot be deployed alone"), "{same}");
    verify("n += 1", "n += 2").exits(1);
}

#[test]
fn a_fix_that_fails_a_test_is_not_written() {
    // A test sets the total by its slot, and that moves.
    let (folder, forge) = foundry();
    let before = contents(&folder.path().join("src"));
    let options = ["--fix", "--allow=layout", "--rule=constant-variable"];
    let ran = audit(folder.path(), &[&on_tests(&forge)[..], &options].concat()).exits(1);
    assert!(
        ran.stderr.contains("testStoreAndMock") && !ran.stdout.contains("Applied"),
        "{}",
        ran.stderr
    );
    assert_eq!(contents(&folder.path().join("src")), before);
}

#[test]
fn verify_explores_from_real_states_and_learns_a_new_lock() {
    let (folder, forge) = foundry();
    let calls = folder.path().join("calls.json");
    write(&calls, forge.run(folder.path(), &["test", "--json", "-vvv"]).stdout);
    let verify = |edits: &[(&str, &str)]| {
        let source = read(folder.path().join("src/Pool.sol"));
        let rewrite = project(&[(
            "src/Pool.sol",
            &edits.iter().fold(source, |text, (old, new)| text.replace(old, new)),
        )]);
        Ran::of(
            gaswise()
                .arg("verify")
                .args([folder.path(), rewrite.path()])
                .arg("--format=json")
                .arg("--workload")
                .arg(&calls),
        )
    };
    let lock = [
        ("bool private locked", "uint256 private locked = 1"),
        ("!locked", "locked == 1"),
        ("locked = true", "locked = 2"),
        ("locked = false", "locked = 1"),
    ];
    let same: Value = verify(&lock).exits(0).json();
    assert!(same["workload"]["before"].as_u64() > same["workload"]["after"].as_u64(), "{same}");

    // No test makes a third deposit, and no mock has that much code.
    let wrong = [(
        "total += amount;",
        "total += stake.deposits > 2 && address(token).code.length > 99 ? 0 : amount;",
    )];
    let differs = verify(&wrong).exits(1).stdout;
    assert!(differs.contains(" of test/Pool.t.sol:PoolTest."), "{differs}");
}

#[test]
fn a_suite_that_ran_on_anvil_is_recorded_profiled_and_audited() {
    let ((folder, forge), anvil) = (foundry(), Anvil::start(&[]));
    let token = use_pool(&anvil.url, folder.path(), &forge);
    let (file, svg) = (folder.path().join("calls.jsonl.gz"), folder.path().join("gas.svg"));
    assert!(
        record(&file, &anvil.url, &["--address", &token, "--last=4"])
            .exits(0)
            .stdout
            .contains("4 transactions, of which 4 replay")
    );
    assert!(
        record(&file, &anvil.url, &[])
            .exits(0)
            .stdout
            .contains("7 transactions, of which 7 replay")
    );
    let workload = ["--workload", file.to_str().unwrap()];

    let text =
        profile(folder.path(), &[&workload[..], &["--flamegraph", svg.to_str().unwrap()]].concat())
            .exits(0)
            .stdout;
    assert!(text.starts_with("4 transactions used") && text.contains("Pool.stakes"), "{text}");
    assert!(read(&svg).contains("src/Pool.sol:38"));
    let from_chain =
        ["--workload=chain", "--rpc-url", &anvil.url, "--address", &token, "--format=json"];
    let profiled: Value = profile(folder.path(), &from_chain).exits(0).json();
    assert_eq!(
        (&profiled["functions"][0]["function"], &profiled["functions"][0]["count"]),
        (&json!("deposit(uint256)"), &json!(3))
    );

    let report = report(
        folder.path(),
        &[&workload[..], &["--allow=layout", "--rule=immutable-variable,constant-variable,6.2"]]
            .concat(),
    );
    let measured = report.summary.workload.unwrap();
    assert_eq!((measured.replayed, json!(measured.before)), (4, profiled["gas"].clone()));
    let immutable = finding(&report, "immutable-variable");
    assert_eq!(
        (immutable.status, immutable.gas.as_ref().unwrap().saving as u64),
        (Status::Verified, measured.before - measured.after)
    );
    // Nothing withdraws, so the rate is never read.
    assert_eq!(finding(&report, "constant-variable").reason_code.as_deref(), Some("not-reached"));
    let settings = finding(&report, "optimizer-runs");
    assert!(
        settings.status == Status::Verified && settings.message.contains("via IR"),
        "{settings:?}"
    );

    audit(folder.path(), &[&workload[..], &["--chain-id=1"]].concat()).refuses("another chain");
    audit(folder.path(), &[&workload[..], &["--optimizer=off"]].concat()).refuses("for other code");
    let whole = fs::read(&file).unwrap();
    write(&file, &whole[..whole.len() / 2]);
    audit(folder.path(), &workload).refuses("cut short");

    let node = UnreliableNode::start(&anvil.url);
    node.set(Fault::Lacks(&["debug_"]));
    record(&file, &node.url, &[]).refuses("needs a node with the debug API");
    assert_eq!(fs::read(&file).unwrap().len(), whole.len() / 2);
}

#[test]
#[ignore = "slow: run by tests/run --full"]
fn geth_is_recorded_as_anvil_is() {
    let ((folder, forge), port) = (foundry(), free_port().to_string());
    let mut geth = Command::new(tool("geth"));
    geth.args([
        "--dev",
        "--ipcdisable",
        "--verbosity=1",
        "--http",
        "--http.addr=127.0.0.1",
        "--http.api=eth,debug",
    ]);
    let (_geth, url) =
        (Process::start(geth.args(["--http.port", &port])), format!("http://127.0.0.1:{port}"));
    eventually("geth to listen", || client().get(&url).send().ok());
    let token = use_pool(&url, folder.path(), &forge);
    let file = folder.path().join("calls.jsonl");
    assert!(
        record(&file, &url, &["--address", &token, "--last=4"])
            .exits(0)
            .stdout
            .contains("4 transactions, of which 4 replay")
    );
    assert!(record(&file, &url, &[]).exits(0).stdout.contains("7 transactions, of which 7 replay"));
    let profiled: Value =
        profile(folder.path(), &["--workload", file.to_str().unwrap(), "--format=json"])
            .exits(0)
            .json();
    assert_eq!(profiled["replayed"], 4);
}

#[test]
#[ignore = "slow: run by tests/run --full"]
fn solmates_tests_replay_and_its_fix_saves_what_forge_reports() {
    let folder = Published::Solmate.copy();
    // Foundry has dropped the `testFail` convention. Under another name, those tests fail.
    for (name, bytes) in contents(folder.path()) {
        write(
            folder.path().join(name),
            String::from_utf8(bytes)
                .unwrap()
                .replace("function testFail", "function testMustRevert"),
        );
    }
    audit(folder.path(), &["--no-verify"]).exits(0);
    let report = fix_beside_forges_report(
        folder.path(),
        &Forge::with_solc("0.8.15"),
        &["--allow=layout", "--skip-rule=6.2"],
    );
    let workload = report.summary.workload.unwrap();
    assert!(
        workload.tests > Some(100)
            && workload.tests_replayed.map(|tests| tests * 10)
                >= workload.tests.map(|tests| tests * 9)
    );
    assert!(workload.replayed * 10 >= workload.transactions * 9);
}
