//! A project's tests and its deployment script, as the real forge runs them.

use std::{cell::Cell, fs, sync::LazyLock};

use gaswise_bytecode::{Build, ContractId, storage::Remap};
use gaswise_compiler::{LoadOptions, Project};
use gaswise_testkit::{
    Anvil, Forge,
    solidity::{fixture, project},
};
use gaswise_workload::{Compared, Difference, NotCarried, ReadError, Replay, Rewrite, Unusable};

use crate::{build, read};

const POOL: &str = "src/Pool.sol";

static PROJECT: LazyLock<(Project, Build)> = LazyLock::new(|| {
    let project = Project::load(fixture("workload").path(), &LoadOptions::default()).unwrap();
    let build = build(&project);
    (project, build)
});

/// What `forge test` prints with traces, with isolated calls as well, and with no traces.
static PRINTED: LazyLock<[Vec<u8>; 3]> = LazyLock::new(|| {
    let (forge, folder) = (forge(), fixture("workload"));
    [&["-vvv"][..], &["-vvv", "--isolate"], &[]]
        .map(|more| forge.run(folder.path(), &[&["test", "--json"], more].concat()).stdout)
});

fn forge() -> Forge {
    LazyLock::force(&PROJECT);
    Forge::with_solc("0.8.30")
}

fn replay() -> Replay {
    Replay::new(&read(&PRINTED[0]).unwrap(), &[&PROJECT.1]).unwrap()
}

fn edited(edits: &[(&str, &str)]) -> Build {
    let mut project = PROJECT.0.clone();
    let text = edits.iter().fold(project.files[POOL].text.to_string(), |text, (old, new)| {
        assert!(text.contains(old), "{old}");
        text.replace(old, new)
    });
    project.set_text(POOL, text.into());
    build(&project)
}

fn compare(edits: &[(&str, &str)], remaps: &[Remap]) -> Compared {
    replay().compare(&Rewrite::new(&[&edited(edits)], remaps)).unwrap()
}

/// What a call of the function saves on average, with a rewrite that must behave the same.
fn saving(edits: &[(&str, &str)], remaps: &[Remap], function: &str) -> i64 {
    let compared = compare(edits, remaps);
    assert_eq!((&compared.difference, &compared.storage_difference), (&None, &None));
    let sums = compared.calls[&(ContractId::new(POOL, "Pool"), function.into())];
    (sums.before as i64 - sums.after as i64) / sums.count as i64
}

#[test]
fn every_test_replays_whatever_cheatcodes_it_uses() {
    for printed in &PRINTED[..2] {
        let workload = read(printed).unwrap();
        let tests = workload.tests.as_ref().unwrap();
        assert_eq!((tests.passed.len(), &tests.strayed[..]), (8, &[][..]));
        let replay = Replay::new(&workload, &[&PROJECT.1]).unwrap();
        // Each of the 8 tests begins with one call in setUp.
        assert_eq!((replay.counts.transactions, replay.counts.replayed), (22, 22));
        let exercised = Vec::from_iter(replay.exercised(&ContractId::new(POOL, "Pool")));
        let called = [
            "deposit(uint256)",
            "donate()",
            "lend(address,uint256)",
            "total()",
            "withdraw()",
            "worth(address)",
        ];
        assert_eq!(exercised, called);
    }
}

#[test]
fn output_that_is_cut_short_or_has_no_traces_or_is_for_other_code_is_refused() {
    assert!(matches!(read(&PRINTED[0][..100_000]), Err(ReadError::CutShort { .. })));
    assert!(matches!(read(&PRINTED[0].repeat(2)), Err(ReadError::Malformed { .. })));
    assert!(matches!(read(&PRINTED[2]), Err(ReadError::NoTraces)));
    let mut other = edited(&[("+ 1 days", "+ 2 days")]);
    other.artifacts.retain(|id, _| id.name == "Pool");
    let unusable = Replay::new(&read(&PRINTED[0]).unwrap(), &[&other]).err().unwrap();
    assert!(matches!(unusable, Unusable::OtherCode { .. }), "{unusable}");
}

#[test]
fn a_replay_stops_between_transactions_once_time_runs_out() {
    let for_three = || {
        let asked = Cell::new(0);
        move || asked.replace(asked.get() + 1) < 3
    };
    let first = Replay::new_while(&read(&PRINTED[0]).unwrap(), &[&PROJECT.1], for_three());
    assert_eq!(first.err(), Some(Unusable::OutOfTime));
    let compared = replay().compare_while(&Rewrite::new(&[&PROJECT.1], &[]), &for_three());
    assert_eq!(compared, Err(NotCarried::OutOfTime));
}

#[test]
fn a_digest_follows_the_calls_and_not_how_long_the_tests_took() {
    let digest = |printed: &[u8]| read(printed).unwrap().digest();
    let (forge, folder) = (forge(), fixture("workload"));
    let again = |more| forge.run(folder.path(), &["test", "--json", "-vvv", more]).stdout;
    let [first, second] = [(); 2].map(|()| again("--fuzz-seed=1"));
    assert!(first != second && digest(&first) == digest(&second));
    assert_ne!(digest(&first), digest(&again("--fuzz-seed=2")));
}

#[test]
fn a_variable_that_becomes_immutable_or_constant_keeps_its_value_and_the_rest_move_up() {
    let edits = [
        ("Token public token", "Token public immutable token"),
        ("public rate", "public constant rate"),
    ];
    assert!((2000..2400).contains(&saving(&edits, &[], "deposit(uint256)")));
}

#[test]
fn suites_that_deploy_to_one_address_each_keep_their_own_immutable() {
    let source = "pragma solidity 0.8.30;
        contract Fee { uint256 public fee; constructor(uint256 given) { fee = given; } }";
    let suite = |name: &str, fee: u32| {
        format!(
            "contract {name} {{ bool public IS_TEST = true;
            function testFee() public {{ require(new Fee({fee}).fee() == {fee}); }} }}"
        )
    };
    let tests = format!(
        r#"pragma solidity 0.8.30; import "../src/Fee.sol"; {} {}"#,
        suite("Low", 30),
        suite("High", 100)
    );
    let folder = project(&[
        ("foundry.toml", "[profile.default]\nsolc = \"0.8.30\"\n"),
        ("src/Fee.sol", source),
        ("test/Fee.t.sol", &tests),
    ]);
    let mut project = Project::load(folder.path(), &LoadOptions::default()).unwrap();
    let workload = read(&forge().run(folder.path(), &["test", "--json", "-vvv"]).stdout).unwrap();
    let replay = Replay::new(&workload, &[&build(&project)]).unwrap();
    project.set_text("src/Fee.sol", source.replace("public fee", "public immutable fee").into());
    let compared = replay.compare(&Rewrite::new(&[&build(&project)], &[])).unwrap();
    assert_eq!((replay.counts.replayed, &compared.difference), (2, &None));
    assert!(compared.saving() > 4000);
}

#[test]
fn a_lock_is_encoded_anew_only_if_that_is_declared() {
    let edits = [
        ("bool private locked", "uint256 private locked = 1"),
        ("!locked", "locked == 1"),
        ("locked = true", "locked = 2"),
        ("locked = false", "locked = 1"),
    ];
    let remap = Remap {
        contract: "Pool".into(),
        variable: "locked".into(),
        values: vec![(0, 1), (1, 2)],
        limit: None,
    };
    assert!(saving(&edits, &[remap], "lend(address,uint256)") > 5000);
    assert_eq!(compare(&edits, &[]).difference.unwrap().what, "the outcome");
}

#[test]
fn packed_members_and_narrowed_variables_are_carried_with_their_neighbours() {
    let packed = [(
        "uint256 amount;\n        uint64 deposits;",
        "uint64 deposits;\n        uint256 amount;",
    )];
    assert!(saving(&packed, &[], "deposit(uint256)") > 15_000);
    // A deposit does not read the rate, which now makes the slot of the total cheap to write.
    let narrowed = [
        ("uint256 public rate", "uint128 public rate"),
        ("uint256 public total", "uint128 public total"),
        ("total += amount", "total += uint128(amount)"),
        ("total -= stake.amount", "total -= uint128(stake.amount)"),
    ];
    assert!(saving(&narrowed, &[], "deposit(uint256)") > 10_000);
    let too_narrow = compare(
        &[
            ("uint256 public total", "uint32 public total"),
            ("total += amount;", "unchecked { total += uint32(amount); }"),
            ("total -= stake.amount;", "unchecked { total -= uint32(stake.amount); }"),
        ],
        &[],
    );
    let Difference { what, variable, .. } = too_narrow.difference.unwrap();
    assert_eq!((&*what, variable.as_deref()), ("Pool.total", Some("total")));
}

#[test]
fn a_mapping_that_becomes_a_member_of_a_struct_keeps_its_entries() {
    let file = "src/Token.sol";
    for (members, member) in
        [("uint256 other; uint256 balanceOf;", "balanceOf"), ("uint128 held;", "held")]
    {
        let merged = format!("struct Holder {{ {members} }} mapping(address => Holder) holders;
            function balanceOf(address who) external view returns (uint256) {{ return holders[who].{member}; }}");
        let mut text = PROJECT.0.files[file]
            .text
            .replace("mapping(address => uint256) public balanceOf;", &merged);
        for (old, key, sign) in
            [("balanceOf[to] += amount", "to", '+'), ("balanceOf[from] -= amount", "from", '-')]
        {
            text = text.replace(old, &format!("holders[{key}].{member} {sign}= uint128(amount)"));
        }
        let mut project = PROJECT.0.clone();
        project.set_text(file, text.into());
        let compared = replay().compare(&Rewrite::new(&[&build(&project)], &[])).unwrap();
        assert_eq!((&compared.difference, &compared.storage_difference), (&None, &None));
        assert_ne!(compared.saving(), 0);
    }
}

#[test]
fn a_change_in_a_log_a_call_or_storage_is_a_difference() {
    let what = |edit| {
        let compared = compare(&[edit], &[]);
        [compared.difference, compared.storage_difference].map(|one| one.map(|one| one.what))
    };
    let visible = [Some("what the transaction does".to_owned()), None];
    assert_eq!(
        what(("Deposited(msg.sender, amount)", "Deposited(msg.sender, stake.amount)")),
        visible
    );
    assert_eq!(
        what(("borrower.onLoan(amount) ==", "amount > 0 || borrower.onLoan(amount) ==")),
        visible
    );
    let [None, Some(stored)] = what(("stake.deposits += 1", "stake.deposits = 1")) else {
        panic!()
    };
    assert!(stored.starts_with("Pool.stakes[0x7e5f") && stored.ends_with("].deposits"), "{stored}");
}

#[test]
fn a_new_immutable_takes_its_value_from_the_recorded_deployment() {
    let edits = [
        ("bool private locked;", "bool private locked; uint256 immutable least;"),
        ("token = asset;", "token = asset; least = 1;"),
        ("amount > 0", "amount >= least"),
    ];
    let outcome: Result<_, NotCarried> = replay().compare(&Rewrite::new(&[&edited(&edits)], &[]));
    assert_eq!(outcome.unwrap().difference, None);
}

#[test]
fn a_profile_adds_up_and_names_lines_and_variables() {
    let profile = replay().profile(str::to_owned);
    assert_eq!(profile.lines.iter().map(|line| line.gas).sum::<u64>(), profile.own_gas);
    assert_eq!(profile.functions.iter().map(|function| function.gas).sum::<u64>(), profile.own_gas);
    let ceiling = profile.ceiling;
    let kept = ceiling.intrinsic + ceiling.other_contracts + ceiling.logs + ceiling.needed_stores;
    assert_eq!(kept + ceiling.removable - ceiling.refunds, profile.gas);
    assert!(
        ceiling.intrinsic > 22 * 21_000 && ceiling.logs > 0 && ceiling.removable < profile.own_gas
    );
    let hottest = profile.lines.iter().find(|line| line.file.as_deref() == Some(POOL)).unwrap();
    assert_eq!((hottest.line, &*hottest.text), (Some(38), "locked = true;"));
    // Six deposits, two withdrawals and a loan take the lock, and all but one release it.
    let lock = profile.variables.iter().find(|variable| variable.name == "Pool.locked").unwrap();
    assert_eq!((lock.cold_loads, lock.stores), (9, 17));
}

#[test]
fn a_broadcast_replays_in_order() {
    let (forge, folder, anvil) = (forge(), fixture("workload"), Anvil::start(&[]));
    let script = [
        "script",
        "script/Launch.s.sol",
        "--rpc-url",
        &anvil.url,
        "--unlocked",
        "--sender",
        &anvil.accounts[0],
    ];
    let written = |name: &str| {
        fs::read(folder.path().join("broadcast/Launch.s.sol/31337").join(name)).unwrap()
    };
    forge.run(folder.path(), &script);
    assert!(matches!(read(&written("dry-run/run-latest.json")), Err(ReadError::NotSent)));
    forge.run(folder.path(), &[&script[..], &["--broadcast", "--slow"]].concat());
    let replay = Replay::new(&read(&written("run-latest.json")).unwrap(), &[&PROJECT.1]).unwrap();
    assert_eq!((replay.counts.transactions, replay.counts.replayed), (3, 3));
    let text = String::from_utf8(written("run-latest.json")).unwrap();
    let reordered = text.replacen("\"pending\": [],", "", 1).replacen('{', "{\"pending\": [],", 1);
    assert_eq!(read(reordered.as_bytes()).unwrap().transactions(), 6);
    let (token, pool) = (ContractId::new("src/Token.sol", "Token"), ContractId::new(POOL, "Pool"));
    assert!([token, pool].iter().all(|id| replay.scenes(id, &PROJECT.1)[0].creates));
}
