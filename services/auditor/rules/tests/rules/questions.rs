//! What the engine asks about a contract before it trusts an edit.

use gaswise_rules::{Program, Rewrite, Source};
use serde_json::json;

use crate::fixture::{FILE, Fixture, SOLC, usual_compiler};

#[test]
fn storage_that_other_code_depends_on_is_pinned_and_says_why() {
    let program = Fixture::named("pinned-layout").program();
    for (contract, reason) in [
        ("Initialized", "`initialize` sets it up"),
        ("Placed", "`layout at`"),
        ("Gapped", "`__gap`"),
        ("TokenUpgradeable", "inherits `TokenUpgradeable`"),
        ("LedgerV3", "named like a version"),
        ("Successor", "reads `keeper`"),
        ("Front", "lets other code run"),
        ("Back", "`Front` may delegate to it"),
        ("Template", "template for clones"),
        ("Copied", "template for clones"),
        ("Module", "`setUp` sets it up"),
        ("Numbered", "by slot number"),
        ("NumberedMapping", "by slot number"),
        ("Peekable", "by slot number"),
        ("MaskedMapping", "by slot number"),
        ("EnumSlot", "by slot number"),
        ("HexSlot", "by slot number"),
        ("NamedLikeASlot", "by slot number"),
    ] {
        let found = program.pinned_layout(FILE, contract);
        assert!(
            found.as_deref().is_some_and(|found| found.contains(reason)),
            "{contract}: {found:?}"
        );
    }
    for contract in ["Namespaced", "SelfBatching", "UsesNoDelegation"] {
        assert_eq!(program.pinned_layout(FILE, contract), None, "{contract}");
    }
}

#[test]
fn a_guess_that_withholds_findings_is_noted_and_can_be_overruled() {
    let audit = |comment: &str, guard: &str| {
        let text = format!(
            "pragma solidity 0.8.30; {comment}
            contract Draw {{
                address private keeper = msg.sender;
                uint256 public seats = 9;
                address public oracle;
                function initOracle(address to) external {{ require({guard}); oracle = to; }}
            }}"
        );
        let program = Fixture { name: "guess".into(), text }.program();
        (program.findings().iter().any(|f| f.rule == "constant-variable"), program.notes().concat())
    };
    let (found, note) = audit("", "oracle == address(0)");
    assert!(!found && note.contains("Draw (it looks upgradeable: `initOracle`"), "{note}");
    assert!(note.contains("// gaswise-own-storage"), "{note}");
    assert_eq!(audit("// gaswise-own-storage", "oracle == address(0)"), (true, String::new()));
    assert_eq!(audit("", "msg.sender == keeper"), (true, String::new()));
}

#[test]
fn what_another_compilation_may_use_stays_as_it_is() {
    let types = "pragma solidity ^0.8.0;
        struct Order { uint64 start; uint256 amount; uint64 end; }
        uint256 constant OFF = 0;
        uint256 constant ON = 1;
        enum Phase { Idle, Busy }
        contract Tally {
            struct Count { uint128 n; }
            mapping(address => Count) private counts;
            mapping(address => uint256) private nonces;
            function _count() internal view returns (Count storage) { return counts[msg.sender]; }
            function bump() external { counts[msg.sender].n++; }
            function spend() external { nonces[msg.sender]++; }
        }";
    let users = "import 'Types.sol';
        contract Book {
            mapping(uint256 => Order) private orders;
            function put(uint256 id, uint64 t) external { orders[id] = Order(t, id, t); }
        }
        contract Locked {
            uint256 private lock;
            modifier guarded() { require(lock == OFF); lock = ON; _; lock = OFF; }
            function go() external guarded {}
        }
        contract Phased {
            Phase private phase;
            modifier guarded() {
                require(phase == Phase.Idle); phase = Phase.Busy; _; phase = Phase.Idle;
            }
            function go() external guarded {}
        }";
    let compiler = usual_compiler();
    let input = json!({
        "language": "Solidity",
        "sources": {"Types.sol": {"content": types}, FILE: {"content": users}},
        "settings": {"outputSelection": {"*": {"": ["ast"]}}},
    });
    let output = SOLC.compile(&compiler.version, &input).unwrap();
    let edited = |shared: bool| {
        let files = [("Types.sol", types, shared), (FILE, users, false)];
        let sources = files.map(|(path, text, shared)| Source {
            path,
            text,
            ast: &output["sources"][path]["ast"],
            audited: true,
            shared,
        });
        let line = |offset: usize| types[..offset].matches('\n').count();
        let mut lines = Vec::new();
        for finding in Program::new(&sources, compiler.clone()).unwrap().findings() {
            if let Rewrite::Source { edits, .. } = finding.rewrite {
                let own = edits.iter().filter(|edit| edit.file == "Types.sol");
                lines.extend(own.map(|edit| line(edit.range.start)));
            }
        }
        ["struct Order", "constant ON", "enum Phase", "bump()", "spend()"]
            .map(|place| lines.contains(&line(types.find(place).unwrap())))
    };
    assert_eq!(edited(false), [true; 5]);
    assert_eq!(edited(true), [false, false, false, false, true]);
}

#[test]
fn a_file_that_solc_0_7_may_also_compile_keeps_its_checks() {
    let is_edited = |pragma: &str, shared: bool| {
        let text = format!(
            "pragma solidity {pragma};
            library SafeMath {{
                function add(uint256 a, uint256 b) internal pure returns (uint256) {{
                    uint256 c = a + b; require(c >= a); return c;
                }}
            }}
            contract Sum {{
                uint256 public total;
                function put(uint128 a) external {{ total = SafeMath.add(total, a); }}
            }}"
        );
        let compiler = usual_compiler();
        let fixture = Fixture { name: pragma.into(), text };
        let source =
            Source { path: FILE, text: &fixture.text, ast: &fixture.ast(), audited: true, shared };
        let findings = Program::new(&[source], compiler).unwrap().findings();
        findings.iter().any(|finding| matches!(finding.rewrite, Rewrite::Source { .. }))
    };
    assert!(is_edited(">=0.7.0", false) && is_edited("^0.8.0", true));
    assert!(!is_edited(">=0.7.0", true));
}
