//! Storage that is planned from a workload.

use gaswise_schemas::report::Status;
use gaswise_testkit::{Forge, solidity::project};

use super::{finding, read, report};

/// Only its transactions show that `to` is the sender. Nothing bounds `spent`.
const CLUB: &str = "pragma solidity 0.8.30;

contract Club {
    mapping(address => uint32) public visits;
    mapping(address => bool) public invited;
    address private keeper = msg.sender;
    uint256 public spent;

    function pass(address next) external {
        keeper = next;
    }

    function visit(address to, uint256 amount) external {
        require(msg.sender == keeper);
        visits[msg.sender] += 1;
        invited[to] = true;
        spent += amount;
    }
}
";

const TEST: &str = r#"pragma solidity 0.8.30; import "../src/Club.sol";
    contract T {
        bool public IS_TEST = true;
        Club club;
        function setUp() public { club = new Club(); }
        function testVisit() public { club.visit(address(this), 5); require(club.visits(address(this)) == 1); }
    }"#;

#[test]
fn a_workload_says_which_keys_are_equal_and_what_a_missing_bound_costs() {
    let config = "[profile.default]\noptimizer = true\n";
    let folder =
        project(&[("foundry.toml", config), ("src/Club.sol", CLUB), ("test/Club.t.sol", TEST)]);
    let rules = "--rule=mapping-merge,joint-packing";
    assert!(report(folder.path(), &[rules]).findings.is_empty());

    let forge = Forge::with_solc("0.8.30");
    let options = [
        rules,
        "--workload=tests",
        "--forge",
        forge.path.to_str().unwrap(),
        "--fix",
        "--allow=layout,tradeoff",
    ];
    let report = report(folder.path(), &options);
    let (merged, wide) = (finding(&report, "mapping-merge"), finding(&report, "joint-packing"));
    assert_eq!((merged.status, wide.status), (Status::Verified, Status::Unverified));
    // One cold slot and one first write, less the masks.
    assert!((21_000..22_100).contains(&merged.gas.as_ref().unwrap().saving), "{merged:?}");
    // Beside the keeper, its slot would be warm and not empty.
    assert!(
        wide.message.contains("`spent`") && wide.message.contains("about 19050 gas"),
        "{wide:?}"
    );
    let fixed = read(folder.path().join("src/Club.sol"));
    assert!(fixed.contains(" accountData[to].invited = true;"), "{fixed}");
}
