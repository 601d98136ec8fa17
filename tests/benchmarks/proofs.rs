//! The prover beside halmos, and what proofs add to an audit and reach on real contracts.

use std::{collections::BTreeMap, fs, path::Path, process::Command};

use gaswise_bytecode::{Build, ContractId, OUTPUTS};
use gaswise_compiler::Solc;
use gaswise_prover::{Task, Z3, Z3Config, prove};
use gaswise_schemas::report::{ProofResult, Report, Status};
use gaswise_solidity::release;
use gaswise_testkit::{
    Forge, shared,
    solidity::{entries, project},
    tool,
};
use serde_json::{Value, json};

use crate::audit::{audit, cost};

/// Bodies of `f(a, b)`, over the variables `x` and `y` and the mapping `m`, and whether they are
/// equal. None has a loop, an outgoing call or a log, which halmos would bound or not compare.
const PAIRS: [(&str, &str, bool); 24] = [
    ("require(a >= b); return a - b;", "require(a >= b); unchecked { return a - b; }", true),
    ("require(a > 0); return a - b;", "require(a > 0); unchecked { return a - b; }", false),
    ("if (a > x) return x; return x - a;", "uint c = x; if (a > c) return c; return c - a;", true),
    ("x += a; return x;", "uint c = x + a; x = c; return c;", true),
    ("x += a; x += b; return 0;", "x = x + a + b; return 0;", true),
    ("x += a; x += b; return 0;", "unchecked { x = x + a + b; } return 0;", false),
    ("x = a; x = b; return y;", "x = b; return y;", true),
    ("m[a] += 1; return m[a];", "uint c = m[a] + 1; m[a] = c; return c;", true),
    ("m[a] -= 1; m[b] += 1; return 0;", "uint c = m[b]; m[a] -= 1; m[b] = c + 1; return 0;", false),
    ("uint c = m[a]; m[b] = 7; return c + m[a];", "uint c = m[a]; m[b] = 7; return c + c;", false),
    (
        "require(m[a] >= b); m[a] -= b; return 1;",
        "uint c = m[a]; require(c >= b); unchecked { m[a] = c - b; } return 1;",
        true,
    ),
    ("return a / 8;", "return a >> 3;", true),
    ("return a % 32;", "return a & 31;", true),
    ("return a * 4;", "return a << 2;", false),
    (
        "return uint(uint128(a)) + uint128(b);",
        "unchecked { return uint(uint128(a)) + uint128(b); }",
        true,
    ),
    ("return uint(uint160(a));", "return a;", false),
    ("require(a > 9); require(a != 0); return b;", "require(a > 9); return b;", true),
    ("require(a >= b); require(a != 0); return b;", "require(a >= b); return b;", false),
    ("if (x > 0 && a > 5) return 1; return 0;", "if (a > 5 && x > 0) return 1; return 0;", true),
    ("x += a; return y;", "if (a != 0) x += a; return y;", true),
    (
        "if (x + a > y) return 0; x += a; return 1;",
        "if (x + a >= y) return 0; x += a; return 1;",
        false,
    ),
    (
        "require(a < b); b + x; return a + x;",
        "require(a < b); b + x; unchecked { return a + x; }",
        true,
    ),
    ("return a == 0xdeadbeefcafe ? y : x;", "return x;", false),
    ("(x, y) = (y, x); return x;", "uint c = x; x = y; y = c; return x;", true),
];

/// Both sides start with the same symbolic storage, and must end with the same.
const HALMOS_TEST: &str = r#"
contract Check# {
    A# original = new A#();
    B# rewrite = new B#();
    function check_#(uint a, uint b, uint[4] memory s) public {
        assert(run(address(original), a, b, s) == run(address(rewrite), a, b, s));
        assert(original.x() == rewrite.x() && original.y() == rewrite.y());
        assert(original.m(a) == rewrite.m(a) && original.m(b) == rewrite.m(b));
    }
    function run(address side, uint a, uint b, uint[4] memory s) internal returns (bytes32) {
        A#(side).set(s[0], s[1], a, s[2]);
        A#(side).set(s[0], s[1], b, s[3]);
        (bool ok, bytes memory output) = side.call(abi.encodeCall(A#.f, (a, b)));
        return keccak256(abi.encode(ok, output));
    }
}
"#;

fn contract(name: &str, body: &str) -> String {
    format!(
        "contract {name} {{ uint public x; uint public y; mapping(uint => uint) public m;
        function set(uint p, uint q, uint key, uint value) external {{ (x, y, m[key]) = (p, q, value); }}
        function f(uint a, uint b) external returns (uint) {{ {body} }} }}\n"
    )
}

/// Of this process, and of the children that it has waited for.
fn cpu_seconds() -> f64 {
    let stat = fs::read_to_string("/proc/self/stat").unwrap();
    let times = stat.rsplit(") ").next().unwrap().split(' ').skip(11).take(4);
    times.map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}

/// Neither side's time holds that of the compiler.
pub fn against_halmos() {
    let (solc, mut source) = (Solc::from_env(), String::from("pragma solidity 0.8.30;\n"));
    for (index, (original, rewrite, _)) in PAIRS.iter().enumerate() {
        source +=
            &(contract(&format!("A{index}"), original) + &contract(&format!("B{index}"), rewrite));
        source += &HALMOS_TEST.replace('#', &index.to_string());
    }
    let settings =
        json!({"optimizer": {"enabled": true}, "outputSelection": {"*": {"*": OUTPUTS}}});
    let input = json!({"language": "Solidity", "sources": {"P.sol": {"content": source}}, "settings": settings});
    let output = solc.compile(&release::parse("0.8.30").unwrap(), &input).unwrap();
    let (z3, id) = (Z3::new(Z3Config::at(tool("z3"))), ContractId::new("P.sol", "P"));
    let builds = Vec::from_iter((0..PAIRS.len()).map(|index| {
        ["A", "B"].map(|side| {
            let mut build = Build::default();
            build
                .add_contract(id.clone(), &output["contracts"]["P.sol"][format!("{side}{index}")])
                .unwrap();
            build
        })
    }));
    let before = cpu_seconds();
    let ours = Vec::from_iter(builds.iter().map(|[original, rewrite]| {
        let task = Task { original, rewrite, contract: &id, remaps: &[], fork: Default::default() };
        let verdict = prove(&task, &z3);
        let is_proved = verdict.proof.result == ProofResult::Proved;
        (is_proved || verdict.difference.is_some()).then_some(is_proved)
    }));
    let our_seconds = cpu_seconds() - before;

    let (theirs, their_seconds) = halmos(&source);
    for (name, answers, seconds) in
        [("halmos", theirs, their_seconds), ("gaswise", ours, our_seconds)]
    {
        let count = |right| {
            PAIRS.iter().zip(&answers).filter(|(pair, one)| **one == Some(pair.2 == right)).count()
        };
        println!(
            "{name:8} {} of {} pairs decided, {} wrongly, in {seconds:.2} s of CPU",
            count(true),
            PAIRS.len(),
            count(false)
        );
    }
    println!("{:.0} times as fast (target: 5)", their_seconds / our_seconds);
}

/// Whether each pair is equal, if it says, and its CPU time beyond that of a run with no test to do.
fn halmos(source: &str) -> (Vec<Option<bool>>, f64) {
    let folder = project(&[
        ("foundry.toml", "[profile.default]\noptimizer = true\n"),
        ("src/P.sol", source),
    ]);
    let (forge, results) = (Forge::with_solc("0.8.30"), folder.path().join("results.json"));
    let tools =
        [forge.path.parent().unwrap().to_owned(), tool("halmos").parent().unwrap().to_owned()];
    let path = std::env::var_os("PATH").unwrap();
    let path = std::env::join_paths(tools.into_iter().chain(std::env::split_paths(&path))).unwrap();
    let run = |tests: &str| {
        // It exits 1 when it finds a counterexample, or no test.
        let script =
            r#"halmos --solver z3 --match-test "$0" --json-output results.json; test $? -le 1"#;
        cost(Command::new("sh").args(["-c", script, tests]).env("PATH", &path).current_dir(&folder))
    };
    run("none");
    let (idle, ran) = (run("none"), run(".*"));
    let results: Value = serde_json::from_slice(&fs::read(results).expect(&ran.stdout)).unwrap();
    let answer =
        |index| match results["test_results"][format!("src/P.sol:Check{index}")][0]["exitcode"]
            .as_u64()
        {
            Some(code @ (0 | 1)) => Some(code == 0),
            _ => None,
        };
    ((0..PAIRS.len()).map(answer).collect(), ran.cpu_seconds - idle.cpu_seconds)
}

/// Audits each target without proofs from an empty cache. What a rerun with proofs then takes, beyond
/// one without, is what they add.
fn survey(name: &str, targets: &[impl AsRef<Path>]) {
    let (mut counts, mut added, mut peak_mb) = (BTreeMap::<_, usize>::new(), Vec::new(), 0.0_f64);
    for target in targets.iter().map(AsRef::as_ref) {
        let (cache, unproved) = (project(&[]), &["--no-proof"][..]);
        let [cold, warm, with] =
            [unproved, unproved, &[]].map(|options| audit(target, cache.path(), options));
        added.push(100.0 * (with.cpu_seconds - warm.cpu_seconds) / cold.cpu_seconds);
        peak_mb = peak_mb.max(with.peak_mb);
        let report: Report = serde_json::from_str(&with.stdout).unwrap();
        let edits = report
            .findings
            .iter()
            .filter(|one| one.status == Status::Verified && !one.rule.starts_with("optimizer"));
        for (finding, proof) in edits.filter_map(|one| Some((one, one.proof.as_ref()?))) {
            *counts.entry(proof.result.name()).or_default() += 1;
            if proof.result == ProofResult::Unknown {
                println!("{}: {}", finding.rule, proof.detail);
            }
        }
    }
    added.sort_by(f64::total_cmp);
    let (median, most) = (added[added.len() / 2], added[added.len() - 1]);
    println!(
        "{name}: {counts:?}; proofs add {median:.0}% of CPU at the median and {most:.0}% at most; {peak_mb:.0} MB"
    );
}

pub fn on_waste() {
    shared("cases/waste").inspect(|folder| survey("waste cases", &entries(folder)));
}

pub fn on_mainnet() {
    shared("data/contracts").inspect(|folder| survey("mainnet contracts", &entries(folder)));
}
