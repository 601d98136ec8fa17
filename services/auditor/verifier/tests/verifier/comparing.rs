//! What a comparison reports besides a difference: layout, ABI, reach and sensitivity.

use gaswise_verifier::{Baseline, Check, Effort, Error, Options, Remap, Side, StoragePolicy};
use serde_json::json;

use crate::solc::{self, audit, build, edit, explore};

const LOCKED: &str = "contract C {
    uint256 private status; uint256 public paid;
    function pay(address to) external {
        require(status == 0); status = 1;
        (bool ok,) = to.call(''); require(ok); paid++;
        status = 0;
    } }";
const ONE_TWO: [(&str, &str); 3] = [
    ("status == 0); status = 1;", "status == 1); status = 2;"),
    ("status = 0;", "status = 1;"),
    ("private status;", "private status = 1;"),
];

#[test]
fn a_one_two_lock_passes_only_when_declared_or_merely_observed() {
    let (baseline, rewrite) = (explore(LOCKED, "C"), build(&edit(LOCKED, &ONE_TWO)));
    let undeclared = baseline.check(&rewrite, &Check::default()).unwrap().difference.unwrap();
    assert_eq!(
        (&*undeclared.what, &*undeclared.original, &*undeclared.rewrite),
        ("C.status", "0", "1")
    );
    assert!(!undeclared.visible);

    let remap = Remap {
        contract: "C".into(),
        variable: "status".into(),
        values: vec![(0, 1), (1, 2)],
        limit: None,
    };
    let declared = Check { storage: StoragePolicy::Declared(vec![remap]), ..Check::default() };
    solc::assert_same_and_cheaper(&baseline.check(&rewrite, &declared).unwrap());

    let observed = baseline.check(&rewrite, &solc::undeclared()).unwrap();
    assert_eq!((observed.difference, observed.storage_only), (None, vec!["C.status".to_owned()]));
}

#[test]
fn a_counterexample_holds_only_the_calls_that_matter() {
    let source = "contract C { bool armed; uint256 public noise;
        function arm() external { armed = true; }
        function stir() external { noise++; }
        function fire() external view { require(!armed, 'armed'); } }";
    let difference = audit(source, &[("require(!armed, 'armed');", "")]).difference.unwrap();
    let calls: Vec<_> =
        difference.calls.iter().map(|call| call.split_once(' ').unwrap().1).collect();
    assert_eq!(calls, ["deploys C()", "calls arm()", "calls fire()"]);
    assert_eq!(difference.original, "reverts with \"armed\"");
    assert_eq!(difference.rewrite, "succeeds and returns nothing");
}

#[test]
fn hidden_storage_is_named_down_to_its_member() {
    let source = "contract C { struct S { uint8 a; uint8 b; } mapping(uint256 => S[]) private m;
        function f() external { m[7].push(S(1, 2)); } }";
    let difference = audit(source, &[("S(1, 2)", "S(1, 3)")]).difference.unwrap();
    assert_eq!(difference.what, "C.m[7][0].b");
}

#[test]
fn moved_and_removed_variables_are_listed() {
    let source =
        "contract C { bool public a; uint256 public b; bool public c; uint256 public d = 4;
        function f(uint256 x) external { a = true; b = x; c = true; } }";
    let edits = [
        ("uint256 public b; bool public c;", "bool public c; uint256 public b;"),
        ("public d", "public constant d"),
    ];
    let found = audit(source, &edits);
    assert_eq!(
        found.layout_changes,
        ["C.c moved from slot 2 to slot 0, byte 1", "C.d left storage"]
    );
    solc::assert_same_and_cheaper(&found);
}

#[test]
fn a_changed_abi_is_rejected() {
    let source =
        "contract C { uint256 public a; function f() external { a++; } function g() public {} }";
    let found =
        audit(source, &[("g() public", "g() internal"), ("f() external", "f() external payable")]);
    assert_eq!(
        found.abi_changes,
        ["f() changed from `nonpayable returns ()` to `payable returns ()`", "g() was removed"]
    );
}

#[test]
fn a_branch_that_nothing_can_reach_is_not_verified() {
    let source = "contract C { uint256 public a;
        function f(uint256 x) external {
            if (keccak256(abi.encode(x)) == bytes32(uint256(1))) a = a + x + a; else a = 1;
        } }";
    let found = audit(source, &[("a + x + a", "x")]);
    let missed: Vec<_> = found.missed.iter().map(|line| (line.line, line.side)).collect();
    assert_eq!(missed, [(3, Side::Original), (3, Side::Rewrite)]);
}

#[test]
fn a_statement_that_the_source_map_leaves_out_must_still_be_reached() {
    let settings = json!({"optimizer": {"enabled": true, "runs": 200}, "viaIR": true});
    for (guard, is_reached) in [("keccak256(abi.encode(x)) == 0", false), ("x > 9", true)] {
        let source = format!(
            "contract C {{ uint256 public a; function f(uint256 x) external {{
                if ({guard}) x /= 2;
                a += x; }} }}"
        );
        let [original, rewrite] = [source.clone(), edit(&source, &[("x /= 2", "x >>= 1")])]
            .map(|source| solc::build_with(&source, settings.clone()));
        let baseline = Baseline::explore(&original, &solc::id("C"), &Options::default()).unwrap();
        let found = baseline.check(&rewrite, &Check::default()).unwrap();
        let lines = if is_reached { found.ran } else { found.missed };
        let lines = Vec::from_iter(lines.iter().map(|line| (line.line, line.side)));
        assert_eq!(lines, [(2, Side::Original), (2, Side::Rewrite)], "{guard}");
    }
}

const ORPHAN: &str = "contract C { address boss; bool live; uint256 public a; uint256 public b;
    function f(uint256 x) external { require(msg.sender == boss && live); a = b + x; b = b + 1; } }";

#[test]
fn seeded_storage_reaches_a_guarded_line_but_yields_no_saving() {
    let found = audit(
        ORPHAN,
        &[("a = b + x; b = b + 1;", "uint256 c = b; a = c + x; unchecked { b = c + 1; }")],
    );
    assert_eq!((&found.difference, &found.missed[..]), (&None, &[][..]));
    assert!(found.gas.unwrap().calls.iter().all(|call| call.function != "f(uint256)"));
    assert!(!explore(ORPHAN, "C").functions()[0].exercised);
}

#[test]
fn a_function_behind_a_chain_of_conditions_is_reached() {
    let source = "contract C { bool open; bool busy; uint256 trades; uint256 pile; address market; uint256 public out;
        function start(address m) external { market = m; open = true; }
        function send(address to, uint256 amount) external {
            require(amount > 0 && to != address(0));
            if (!busy && to == market && open && pile > 5e20 && trades > 5000) flush();
            if (msg.sender == market) { trades++; pile += amount / 100; }
        }
        function flush() private { out = out + pile; pile = pile / 2; } }";
    let found = audit(
        source,
        &[("out = out + pile; pile = pile / 2;", "uint256 p = pile; out = out + p; pile = p / 2;")],
    );
    assert_eq!((found.difference, found.missed), (None, vec![]));
}

#[test]
fn a_difference_on_seeded_storage_says_so() {
    let difference = audit(ORPHAN, &[("b = b + 1;", "b = b + 2;")]).difference.unwrap();
    assert!(
        difference.seeded && difference.to_string().contains("with live set to 1"),
        "{difference}"
    );
}

#[test]
fn a_contract_that_locks_its_initializer_runs_behind_a_proxy_and_keeps_its_layout() {
    let source = "contract C { bool ready; uint256 public a; address boss;
        constructor() { ready = true; }
        function initialize() external { require(!ready); ready = true; boss = msg.sender; }
        function set(uint256 x) external { require(msg.sender == boss); a = x; } }";
    assert!(explore(source, "C").functions().iter().all(|function| function.exercised));
    let found =
        audit(source, &[("uint256 public a; address boss;", "address boss; uint256 public a;")]);
    assert!(found.layout_pinned.unwrap().contains("proxy") && !found.layout_changes.is_empty());
}

#[test]
fn gas_and_code_that_the_contract_can_see_are_never_verified() {
    let cached = [("a = b + 1; c = b + 2;", "uint256 x = b; a = x + 1; c = x + 2;")];
    let body = "uint256 a; uint256 b; uint256 c; function f() external { a = b + 1; c = b + 2;";
    for (source, word) in [
        (format!("contract C {{ {body} require(gasleft() > 5000); }} }}"), "gasleft"),
        (format!("contract C {{ {body} require(address(this).codehash != keccak256('x')); }} }}"), "code hash"),
        (
            format!("contract D {{ {body} }} }} contract C {{ function g() external pure returns (bool) {{
                return keccak256(type(D).creationCode) == keccak256('x'); }} }}"),
            "creationCode",
        ),
    ] {
        let found = audit(&source, &cached);
        assert_eq!(found.difference, None);
        assert!(found.sensitive.as_ref().is_some_and(|why| why.contains(word)), "{word}: {found:?}");
    }
}

#[test]
fn transient_storage_that_is_left_set_shows_in_a_second_call() {
    let source = "contract C { uint256 transient lock; uint256 public a;
        function f() external { require(lock == 0); lock = 1; a++; lock = 0; } }";
    let difference = audit(source, &[("lock = 0; }", "}")]).difference.unwrap();
    assert!(difference.to_string().contains("twice in one transaction"), "{difference}");
}

#[test]
fn the_chain_id_the_gas_price_and_a_calls_gas_limit_all_count() {
    let source = "contract C { uint256 immutable born = block.chainid;
        function chain() external view returns (uint256) { return block.chainid; }
        function price() external view returns (uint256) { return tx.gasprice - block.basefee; }
        function ping(address to) external { (bool ok,) = to.call{gas: 90000}(''); require(ok); } }";
    for edit in
        [("return block.chainid", "return born"), (" - block.basefee", ""), ("90000", "50000")]
    {
        assert!(audit(source, &[edit]).difference.is_some(), "{edit:?}");
    }
}

#[test]
fn reordered_namespaced_storage_is_a_layout_change() {
    let source = "contract C { struct S { uint256 a; uint256 b; }
        function s() private pure returns (S storage r) { assembly { r.slot := shl(200, 1) } }
        function set(uint256 x) external { s().a = x; }
        function get() external view returns (uint256) { return s().a; } }";
    let rewrite = build(&edit(source, &[("uint256 a; uint256 b;", "uint256 b; uint256 a;")]));
    let found = explore(source, "C").check(&rewrite, &solc::undeclared()).unwrap();
    assert!(found.difference.is_none() && !found.layout_changes.is_empty(), "{found:?}");
}

#[test]
fn real_constructor_arguments_are_used_and_bad_ones_replaced() {
    let source = "contract C { bool ok;
        constructor(uint256 key) { require(key != 0); ok = keccak256(abi.encode(key)) == keccak256(abi.encode(0x5ec2e7 ** 3)); }
        function f() external { require(ok); ok = false; } function g() external {} }";
    let reach = |arguments: Vec<u8>| {
        let options =
            Options { constructor_arguments: Some(arguments), ..solc::options(Effort::Quick) };
        Baseline::explore(&build(source), &solc::id("C"), &options).unwrap().functions()
    };
    assert!(reach([[0; 16], 0x5ec2e7_u128.pow(3).to_be_bytes()].concat())[0].exercised);
    assert!(reach(vec![1, 2, 3])[1].exercised);
}

#[test]
fn what_cannot_be_deployed_says_why() {
    let built = build(
        "interface I {} contract C { constructor() { revert('never'); } }
        contract L { constructor() { while (gasleft() > 0) {} } }",
    );
    let error =
        |name| Baseline::explore(&built, &solc::id(name), &Options::default()).err().unwrap();
    assert_eq!(error("I"), Error::NoBytecode(solc::id("I")));
    assert_eq!(error("X"), Error::Missing(solc::id("X")));
    assert_eq!(error("C"), Error::NotDeployable("its constructor reverts with \"never\"".into()));
    assert_eq!(
        error("L"),
        Error::NotDeployable(
            "its constructor needs more than the 16777216 gas of a transaction under osaka".into()
        )
    );
}

#[test]
fn an_endless_loop_in_a_rewrite_is_a_difference() {
    let source = "contract C { function f(uint8 n) external pure returns (uint256 s) {
        for (uint256 i = 0; i <= n; i++) s ^= i; } }";
    let edits = [(
        "for (uint256 i = 0; i <= n; i++) s ^= i;",
        "unchecked { for (uint8 i = 0; i <= n; i++) s ^= i; }",
    )];
    assert_eq!(audit(source, &edits).difference.unwrap().rewrite, "runs out of gas");
}

#[test]
fn a_bare_require_counts_beside_an_enum_in_a_struct() {
    let source = "contract C {
        enum Side { Buy, Sell } struct Order { Side side; uint256 size; }
        address owner = msg.sender; uint256 public total;
        function fill(Order calldata order) external { require(msg.sender == owner); total = order.size; } }";
    assert!(audit(source, &[("require(msg.sender == owner);", "")]).difference.is_some());
}

#[test]
fn a_write_that_only_ran_in_reverted_calls_has_not_run() {
    let source = "contract C { uint256 public fee;
        function pay(uint256 amount, bool big) external {
            if (big) { fee = amount / 100; require(keccak256(abi.encode(amount)) == bytes32(uint256(1))); }
            else fee = 1;
        } }";
    assert!(!audit(source, &[("/ 100", "/ 10")]).missed.is_empty());
}

#[test]
fn a_changed_event_is_a_changed_abi_even_if_no_call_emits_it() {
    let source = "contract C { event Swept(address to); uint256 public calls;
        function sweep(address to) external {
            if (keccak256(abi.encode(to)) == bytes32(uint256(1))) emit Swept(to);
            calls++;
        } }";
    assert_eq!(
        audit(source, &[("Swept(address to)", "Swept(address indexed to)")]).abi_changes,
        ["event Swept changed from `Swept(address)` to `Swept(address indexed)`"]
    );
}
