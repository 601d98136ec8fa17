//! Rewrites that hold when an account calls with plenty of gas, and break elsewhere.

use gaswise_evm::sandbox::{Entry, replay};
use gaswise_verifier::{
    Baseline, Check, Counterexample, Delegation, Effort, Fork, Options, Remap, StoragePolicy,
};

use crate::solc::{self, audit, build, edit, explore, id};

/// The counterexample, once its raw transactions have shown the difference again from their JSON.
fn replayed(difference: Option<Counterexample>) -> String {
    let difference = difference.expect("the sides differ");
    let sides = [&difference.transactions.original, &difference.transactions.rewrite];
    let [original, rewrite] = sides.map(|entries| {
        let json = serde_json::to_string(entries).unwrap();
        let last = replay(Fork::default(), &serde_json::from_str::<Vec<Entry>>(&json).unwrap());
        (last.status, last.output, last.effects)
    });
    assert_ne!(original, rewrite, "{difference}");
    difference.to_string()
}

fn verify(source: &str, edits: &[(&str, &str)]) -> Option<Counterexample> {
    let rewrite = build(&edit(source, edits));
    explore(source, "C").check(&rewrite, &solc::undeclared()).unwrap().difference
}

#[test]
fn a_counterexample_with_mocks_and_reentry_replays_from_its_raw_transactions() {
    let source = "interface Hook { function ping() external returns (uint256); }
        contract C { uint256 private count; event Seen(uint256 count, uint256 said);
            function bump() external { count += 1; }
            function run(Hook hook) external { uint256 said = hook.ping(); emit Seen(count, said); } }";
    let edits =
        [("uint256 said =", "uint256 old = count; uint256 said ="), ("Seen(count,", "Seen(old,")];
    assert!(replayed(audit(source, &edits).difference).contains("during outgoing call 1"));
}

#[test]
fn a_path_without_writes_must_stay_open_to_staticcall() {
    let hoist = |interface: &str, returns: &str, store: &str| {
        let source = format!(
            "{interface} contract C {{ uint256 public sum;
            function add(uint8[] calldata xs) external {returns} {{
                for (uint256 i; i < xs.length; ++i) sum += xs[i]; }} }}"
        );
        let end = format!("s += xs[i]; {store}");
        audit(&source, &[("for (", "uint256 s = sum; for ("), ("sum += xs[i];", &end)]).difference
    };
    let (view, result) =
        ("interface I { function add(uint8[] calldata) external view; }", "returns (bool)");
    assert!(replayed(hoist("", result, "sum = s;")).contains("add([]), by STATICCALL"));
    assert!(replayed(hoist(view, "", "sum = s;")).contains("add([]), by STATICCALL"));
    assert_eq!(hoist(view, result, "if (xs.length != 0) sum = s;"), None);
    assert_eq!(hoist("", "", "sum = s;"), None);
}

#[test]
fn ether_that_fitted_the_stipend_must_still_fit() {
    for entry in ["receive", "fallback"] {
        let source = format!(
            "contract C {{ uint256 private floor = 5; uint256 public tips; event Paid();
            {entry}() external payable {{ if (msg.value > 0 && floor > 0) tips += floor; emit Paid(); }} }}"
        );
        let edits = [(
            "if (msg.value > 0 && floor > 0) tips += floor;",
            "uint256 f = floor; if (msg.value > 0 && f > 0) tips += f;",
        )];
        assert!(replayed(audit(&source, &edits).difference).contains("2300 gas"));
    }
}

#[test]
fn ether_that_did_not_fit_the_stipend_must_still_be_refused() {
    for entry in ["receive", "fallback"] {
        let source = format!(
            "contract C {{ uint256 private floor = 5; event Paid(uint256 floor);
            {entry}() external payable {{ emit Paid(floor); }} }}"
        );
        let edits = [("private floor", "private constant floor")];
        assert!(replayed(audit(&source, &edits).difference).contains("2300 gas"));
    }
}

#[test]
fn malformed_calldata_must_be_refused_by_both_sides() {
    let moved = |parameter: &str, body: &str| {
        let source = format!(
            "contract C {{ struct S {{ uint256 a; bytes4 b; }}
                function f({parameter} memory xs) external pure returns (uint256 n) {{ {body} }} }}"
        );
        audit(&source, &[("memory", "calldata")]).difference
    };
    for (parameter, body) in
        [("uint200[]", "n = xs.length;"), ("S", "n = xs.a;"), ("string[]", "n = xs.length;")]
    {
        assert!(replayed(moved(parameter, body)).contains("calldata"), "{parameter}");
    }
    assert_eq!(moved("uint256[]", "n = xs.length;"), None);
    assert_eq!(moved("uint8[]", "for (uint256 i; i < xs.length; ++i) n += xs[i];"), None);
}

#[test]
fn code_that_is_delegated_to_has_no_constructor_and_a_module_has_another_this() {
    let source = "contract C { uint256 private rate = 3;
        function base() public pure returns (uint256) { return 10; }
        function quote() external view returns (uint256) { return rate + this.base(); } }";
    let edits = [("private rate", "private constant rate"), ("this.base()", "base()")];
    let (original, rewrites) = (build(source), edits.map(|one| build(&edit(source, &[one]))));
    for (delegation, expected) in [
        (Delegation::None, [false, false]),
        (Delegation::Proxy, [true, false]),
        (Delegation::Module, [true, true]),
    ] {
        let options = Options { delegation, ..solc::options(Effort::Quick) };
        let baseline = Baseline::explore(&original, &id("C"), &options).unwrap();
        let found = rewrites
            .each_ref()
            .map(|one| baseline.check(one, &Check::default()).unwrap().difference);
        assert_eq!(found.map(|one| one.map(|found| replayed(Some(found))).is_some()), expected);
    }
}

#[test]
fn a_real_neighbour_shows_what_a_mock_hides() {
    let source =
        "contract Clock { function tick() external view returns (uint256) { return gasleft(); } }
        contract C { function moves(Clock c) external view returns (bool) {
            uint256 first = c.tick(); return first != c.tick(); } }";
    let rewrite = build(&edit(source, &[("!= c.tick()", "!= first")]));
    let mut baseline = explore(source, "C");
    assert_eq!(baseline.check(&rewrite, &Check::default()).unwrap().difference, None);
    assert_eq!(Vec::from_iter(baseline.mocked_functions()), ["tick"]);
    baseline.add_neighbour(&build(source), &id("Clock")).unwrap();
    let found = baseline.check(&rewrite, &Check::default()).unwrap().difference;
    assert!(replayed(found).contains("in place of mocks"));
}

#[test]
fn a_self_call_that_becomes_a_jump_must_survive_deep_recursion_and_long_loops() {
    let recursive = "contract C { mapping(uint256 => uint256) private below; uint256 private top;
        function stack() external { below[top + 1] = top; top += 1; }
        function height(uint256 at) public view returns (uint256) {
            if (at == 0) return 0;
            uint256 next = below[at]; uint256 one = 1; uint256 rest = this.height(next); return one + rest; } }";
    let allocating = "contract C { uint256 private pages;
        function add() external { pages += 1; }
        function page(uint256 at) public pure returns (uint256) { return new bytes(6000).length + at; }
        function all() external view returns (uint256 n) { for (uint256 i; i < pages; ++i) n += this.page(i); } }";
    for source in [recursive, allocating] {
        assert!(replayed(audit(source, &[("this.", "")]).difference).contains("times)"));
    }
}

#[test]
fn a_thorough_search_passes_a_threshold_of_a_thousand_calls() {
    let source = "contract C { uint256 private calls; uint256 private pot; event Pot(uint256 pot);
        function fill() external { pot = 9; }
        function tick() external { if (++calls % 1000 == 0) pot = 0; emit Pot(pot); } }";
    let edits = [("if (++", "uint256 p = pot; if (++"), ("Pot(pot)", "Pot(p)")];
    replayed(verify(source, &edits));

    let source = "contract C { uint256 private sum;
        function add(uint8 n) external returns (uint256) { sum += n; return sum % 300000; } }";
    assert!(verify(source, &[("sum % 300000", "sum % 300000 % 280000")]).is_some());
}

#[test]
fn a_loop_that_never_ends_refuses_a_call() {
    let source = "contract C { mapping(uint256 => uint256) private up;
        function root(uint256 at) private view { while (up[at] != 0) at = up[at]; }
        function join(uint256 a, uint256 b) external { up[a] = b; root(a); } }";
    assert!(replayed(audit(source, &[("root(a);", "")]).difference).contains("loops until"));
}

#[test]
fn a_declared_change_of_storage_covers_only_the_declaring_contracts_variable() {
    let source = "contract A { uint256 private lock = 0; function a() external view returns (bool) { return lock < 9; } }
        contract C is A { uint256 private lock = 0 ; function c() external view returns (bool) { return lock < 8; } }";
    let baseline = explore(source, "C");
    let differs = |edits: &[(&str, &str)]| {
        let remap = Remap {
            contract: "A".into(),
            variable: "lock".into(),
            values: vec![(0, 1)],
            limit: None,
        };
        let check = Check { storage: StoragePolicy::Declared(vec![remap]), ..Check::default() };
        baseline.check(&build(&edit(source, edits)), &check).unwrap().difference.is_some()
    };
    assert!(!differs(&[("= 0;", "= 1;")]));
    assert!(differs(&[("= 0;", "= 1;"), ("= 0 ;", "= 1;")]));
}

#[test]
fn a_constructor_may_use_all_the_gas_that_its_fork_gives_a_transaction() {
    let deploys = |gas: u64, fork| {
        let source = format!(
            "contract C {{ constructor() {{ uint256 end = gasleft() - {gas}; bytes32 h;
                while (gasleft() > end) assembly {{ h := keccak256(0, 64) }} }} }}"
        );
        Baseline::explore(&build(&source), &id("C"), &Options { fork, ..Options::default() })
            .is_ok()
    };
    assert!(deploys(16_000_000, Fork::Osaka));
    assert!(!deploys(17_000_000, Fork::Osaka) && deploys(17_000_000, Fork::Prague));
}

#[test]
fn amsterdam_prices_a_new_slot_higher() {
    let source = "contract C { mapping(address => bool) private seen; uint256 private fee = 7;
        function f() external payable { require(!seen[msg.sender] && fee > 0); seen[msg.sender] = true;
            payable(msg.sender).transfer(msg.value); } }";
    let [original, rewrite] =
        [source, &edit(source, &[("private fee", "private constant fee")])].map(build);
    let [osaka, amsterdam] = [Fork::Osaka, Fork::Amsterdam].map(|fork| {
        let baseline =
            Baseline::explore(&original, &id("C"), &Options { fork, ..Options::default() });
        baseline.unwrap().check(&rewrite, &Check::default()).unwrap().gas.unwrap().calls[0].before
    });
    assert!(osaka < 60_000 && amsterdam > 97_920, "{osaka} {amsterdam}");
}
