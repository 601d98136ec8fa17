//! Everything breaks in turn while contracts keep coming.

use std::collections::{BTreeMap, BTreeSet};

use gaswise_bus::Message;
use gaswise_schemas::{
    Topic,
    dead_letter::DeadLetter,
    job::{JobOutcome, ReportEvent},
};
use gaswise_testkit::{Anvil, Broker, Fault, Sourcify, UnreliableNode, eventually};

use super::assert_no_block_is_lost;
use crate::rig::{Build, Cluster, STAGES, made, word};

/// Deploys contracts, and remembers in which block.
struct Load<'a> {
    anvil: &'a Anvil,
    sourcify: &'a Sourcify,
    factory_build: Build,
    factory: String,
    deployed: BTreeMap<String, u64>,
    rounds: u32,
}

impl Load<'_> {
    /// A vault, with new code every third time, and five copies from the factory.
    fn add(&mut self) {
        self.rounds += 1;
        let vault = Build::variant(self.rounds / 3).verified_vault(self.anvil, self.sourcify);
        self.deployed.insert(vault, self.anvil.head());
        for copy in made(&self.factory_build.call(
            self.anvil,
            &self.factory,
            "Factory.copies(uint256)",
            &word("5"),
        )) {
            self.deployed.insert(copy, self.anvil.head());
        }
    }
}

#[test]
fn kills_outages_reorgs_and_poison_lose_no_block_and_no_deployment() {
    let (mut broker, anvil, sourcify) = (Broker::start(), Anvil::start(&[]), Sourcify::start());
    let (node, factory_build) = (UnreliableNode::start(&anvil.url), Build::variant(0));
    let factory = factory_build.deploy(&anvil, "Factory", "");
    let mut load = Load {
        anvil: &anvil,
        sourcify: &sourcify,
        factory_build,
        factory,
        deployed: BTreeMap::new(),
        rounds: 0,
    };
    let retries = ["2s"; 200].join(",");
    let mut cluster = Cluster::new(
        Some(&broker.hosts),
        &["--rpc-url", &node.url, "--sourcify-url", &sourcify.url],
    );
    cluster.arguments.extend(
        ["--deployments", "traces", "--from-block", "2", "--source-retries", &retries]
            .map(String::from),
    );
    cluster.start_all();
    load.add();
    cluster.advice_at(anvil.head());

    for stage in STAGES {
        load.add();
        cluster.process(stage).kill();
        load.add();
        cluster.start(stage);
    }

    load.add();
    broker.kill();
    load.add();
    let _broker = broker.restart();
    cluster.advice_at(anvil.head());

    for fault in [Fault::Down, Fault::Null, Fault::OldHead(anvil.head() - 5), Fault::Short] {
        node.set(fault);
        let calls = node.calls("");
        load.add();
        eventually("calls during the fault", || (node.calls("") > calls + 6).then_some(()));
    }
    node.set(Fault::None);

    let newest = load.deployed.iter().max_by_key(|(_, block)| **block).unwrap().0.clone();
    cluster.contract_in(&newest, "done");
    anvil.reorg(10);
    load.deployed.retain(|_, block| *block <= anvil.head() - 10);
    cluster.contract_in(&newest, "retracted");

    sourcify.fail(&[429, 500, 429, 500, 503]);
    let inputs = [
        Topic::Blocks,
        Topic::Advice,
        Topic::Deployments,
        Topic::Contracts,
        Topic::AuditJobs,
        Topic::Reports,
    ];
    cluster
        .bus()
        .publish(&inputs.map(|topic| Message {
            topic,
            key: "poison".into(),
            value: vec![0xff, b'{'],
        }))
        .unwrap();
    (0..3).for_each(|_| load.add());

    let all_reported = |cluster: &Cluster| {
        let expected = BTreeSet::from_iter(load.deployed.keys());
        eventually("every report", || {
            Some(cluster.contracts("state=done"))
                .filter(|done| BTreeSet::from_iter(done.keys()) == expected)
        })
    };
    let reported = all_reported(&cluster);
    assert_eq!(cluster.contracts("").len(), reported.len(), "a dropped contract still shows");
    assert!(reported.iter().all(|(address, contract)| contract["block"] == load.deployed[address]));
    assert_eq!(sourcify.failures_left(), 0);

    cluster.process("gateway").kill();
    std::fs::remove_dir_all(cluster.folder("gateway")).unwrap();
    cluster.start("gateway");
    cluster.wait_for("/readyz", |_| true);
    assert_eq!(cluster.contracts("state=done"), reported, "it was ready before it had read all");
    cluster.advice_at(anvil.head());
    eventually("a dead letter for each topic", || {
        (BTreeSet::from_iter(cluster.events::<DeadLetter>().iter().map(|letter| letter.topic))
            == inputs.into())
        .then_some(())
    });

    cluster.stop();
    assert_no_block_is_lost(&cluster, &anvil);
    let mut current = BTreeMap::new();
    for ReportEvent { job_id, outcome } in cluster.events::<ReportEvent>() {
        assert!(matches!(outcome, JobOutcome::Done { .. }), "{outcome:?}");
        assert_eq!(
            *current.entry(job_id).or_insert(outcome.clone()),
            outcome,
            "one job has two different reports"
        );
    }
}
