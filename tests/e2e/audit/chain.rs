//! `--workload chain`: what is credited to an address, and its saving per day.

use gaswise_schemas::{report::Report, usage::Survey};
use gaswise_testkit::{Anvil, Fault, Sourcify, UnreliableNode};
use serde_json::{Value, json};

use super::{audit, report};
use crate::rig::{Build, word};

const SOURCE: &str = "pragma solidity ^0.8.20;
// gaswise-own-storage
contract Till {
    event Paid(uint256 fee);
    uint256 public total = 1;
    uint256 public fee = 3;
    uint256 public limit = 1000;

    function pay() external {
        total += fee;
        emit Paid(total > limit ? limit : limit - total + limit / 2);
    }
}
";

/// Another team's, so an audit of the till does not see it.
const ROUTER: &str = "pragma solidity ^0.8.20;
interface Till {
    function pay() external;
}

contract Router {
    event Spent(uint256 gas);

    function both(Till first, Till second) external {
        first.pay();
        second.pay();
    }

    function metered(Till till) external {
        uint256 start = gasleft();
        till.pay();
        emit Spent(start - gasleft());
    }
}
";

struct Chain {
    anvil: Anvil,
    sourcify: Sourcify,
    build: Build,
    router: (Build, String),
}

impl Chain {
    fn start() -> Self {
        let (anvil, build) = (Anvil::start(&[]), Build::of(SOURCE));
        let router = Build::of(ROUTER);
        let address = router.deploy(&anvil, "Router", "");
        Self { anvil, sourcify: Sourcify::start(), build, router: (router, address) }
    }

    fn till(&self) -> String {
        let address = self.build.deploy(&self.anvil, "Till", "");
        self.build.verify(&self.sourcify, &address, "Till");
        address
    }

    /// An ERC-1167 clone.
    fn clone_of(&self, code: &str) -> String {
        let code = &code[2..];
        let creation = format!(
            "0x3d602d80600a3d3981f3363d3d373d3d3d363d73{code}5af43d82803e903d91602b57fd5bf3"
        );
        self.anvil.deploy(&creation)
    }

    fn both(&self, first: &str, second: &str) -> Value {
        self.route("Router.both(address,address)", &(word(first) + &word(second)))
    }

    fn route(&self, function: &str, arguments: &str) -> Value {
        self.router.0.call(&self.anvil, &self.router.1, function, arguments)
    }

    fn pay(&self, till: &str) -> Value {
        self.build.call(&self.anvil, till, "Till.pay()", "")
    }

    fn options<'a>(&'a self, rule: &'a str) -> Vec<&'a str> {
        let servers = ["--rpc-url", &self.anvil.url, "--sourcify-url", &self.sourcify.url];
        [&servers[..], &["--workload=chain", "--allow=layout", "--rule", rule]].concat()
    }

    fn survey(&self, till: &str) -> Survey {
        let report = report(till, &self.options("self-call"));
        report.summary.workload.unwrap().per_day.unwrap().survey
    }
}

fn number(hex: &Value) -> u64 {
    u64::from_str_radix(&hex.as_str().unwrap()[2..], 16).unwrap()
}

fn saved(report: &Report) -> u64 {
    report.summary.workload.map(|gas| gas.before - gas.after).unwrap()
}

#[test]
fn a_transaction_through_two_copies_credits_each_with_its_own_saving_per_day() {
    let chain = Chain::start();
    let [till, copy] = [(); 2].map(|()| chain.till());
    let edited = SOURCE.replace("public fee", "public constant fee");
    let edited = Build::of(&edited.replace("public limit", "public constant limit"));
    let cheaper = chain.both(&edited.deploy(&chain.anvil, "Till", ""), &copy);
    let receipt = chain.both(&till, &copy);
    let gas = number(&receipt["gasUsed"]);

    let options = chain.options("constant-variable");
    let report = report(&till, &options);
    // The addresses in the calldata may differ in their zero bytes.
    assert!(saved(&report).abs_diff(gas - number(&cheaper["gasUsed"])) <= 36, "{report:?}");
    let per_day = report.summary.workload.unwrap().per_day.unwrap();
    let price = number(&receipt["effectiveGasPrice"]);
    assert_eq!((per_day.gas, per_day.wei.0), (saved(&report), (saved(&report) * price).into()));
    assert_eq!((per_day.survey.usage.transactions, per_day.survey.usage.gas), (1, gas));
    let text = audit(&till, &options).exits(0).stdout;
    assert!(text.contains(&format!("would have saved {} gas", per_day.gas)), "{text}");
}

#[test]
fn clones_of_one_implementation_do_not_share_their_savings() {
    let chain = Chain::start();
    let code = chain.till();
    let [alone, first, second] = [(); 3].map(|()| chain.clone_of(&code));
    for _ in 0..2 {
        chain.pay(&alone);
        chain.both(&first, &second);
    }
    let saving = |till| saved(&report(till, &chain.options("repeated-storage-read")));
    assert!(saving(&alone) > 0);
    assert_eq!(saving(&first), saving(&alone));
}

#[test]
fn a_report_names_a_transaction_that_is_compared_by_status_only() {
    let chain = Chain::start();
    let till = chain.till();
    chain.pay(&till);
    let options = chain.options("constant-variable");
    let direct = report(&till, &options);
    assert!(direct.summary.workload.unwrap().metered == 0 && saved(&direct) > 4000);

    let receipt = chain.route("Router.metered(address)", &word(&till));
    let report = report(&till, &options);
    assert_eq!((report.summary.workload.unwrap().metered, saved(&report)), (1, saved(&direct)));
    let hash = receipt["transactionHash"].as_str().unwrap();
    let says_so = |note: &String| note.contains(hash) && note.contains("status only");
    assert!(report.notes.iter().any(says_so), "{:?}", report.notes);
}

#[test]
fn a_day_of_many_blocks_is_scaled_only_from_enough_of_them() {
    let chain = Chain::start();
    let [busy, rare] = [(); 2].map(|()| chain.till());
    chain.pay(&busy);
    chain.anvil.call("evm_increaseTime", json!([86_400]));
    chain.anvil.mine(452);
    (0..4).for_each(|_| drop(chain.pay(&rare)));
    (0..24).for_each(|_| drop(chain.pay(&busy)));
    let figures = |till| {
        let Survey { usage, blocks, blocks_read, scaled } = chain.survey(till);
        (usage.transactions, blocks, blocks_read, scaled)
    };
    assert_eq!([figures(&busy), figures(&rare)], [(24, 480, 240, true), (2, 480, 240, false)]);

    let node = UnreliableNode::start(&chain.anvil.url);
    node.set(Fault::Lacks(&["eth_getBlockReceipts"]));
    let mut options = chain.options("self-call");
    options[1] = &node.url;
    let ran = audit(&rare, &options).exits(0);
    assert!(ran.stderr.contains("no saving per day") && !ran.stdout.contains("24 hours"));
}
