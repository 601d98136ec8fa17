//! Factories, copies, proxies and late source.

use std::collections::BTreeSet;

use gaswise_schemas::{
    contract::{Contract, ContractState},
    job::{AuditJob, ReportEvent},
};
use gaswise_testkit::{Anvil, Fault, Sourcify, UnreliableNode, eventually, kafka_hosts};
use serde_json::json;

use super::constant_fee;
use crate::rig::{Build, Cluster, made, word};

#[test]
fn a_thousand_clones_and_two_hundred_copies_cause_one_audit_for_each_distinct_code() {
    let (anvil, sourcify) = (Anvil::start(&[]), Sourcify::start());
    let (copied, cloned) = (Build::variant(0), Build::variant(1));
    let retries = ["1s"; 200].join(",");
    let arguments = [
        "--rpc-url",
        &anvil.url,
        "--sourcify-url",
        &sourcify.url,
        "--deployments",
        "traces",
        "--source-retries",
        &retries,
    ];
    let mut cluster = Cluster::started(Some(&kafka_hosts()), &arguments);
    cluster.advice_at(0);

    let (factory, original) =
        (copied.deploy(&anvil, "Factory", ""), cloned.verified_vault(&anvil, &sourcify));
    let batches = |function, arguments: &str| {
        Vec::from_iter(
            (0..4).flat_map(|_| made(&copied.call(&anvil, &factory, function, arguments))),
        )
    };
    let clones = batches("Factory.clones(address,uint256)", &(word(&original) + &word("fa")));
    let copies = batches("Factory.copies(uint256)", &word("32"));
    assert_eq!((clones.len(), copies.len()), (1000, 200));
    copied.call(&anvil, &factory, "Factory.regret()", "");
    assert_eq!(anvil.send(0, None, "0x5f5ffd")["status"], "0x0");
    let last = anvil.deploy("0x60015ff3");

    // The source of one copy appears only after it has been asked for.
    cluster.contract_in(&last, "no-source");
    eventually("a look-up of the last copy", || {
        sourcify.asked().contains(&copies[199]).then_some(())
    });
    cluster.contract_in(&copies[0], "no-source");
    copied.verify(&sourcify, &copies[199], "Vault");
    let done = eventually("every report", || {
        Some(cluster.contracts("state=done")).filter(|done| done.len() >= 1201)
    });
    assert_eq!(
        BTreeSet::from_iter(done.keys()),
        clones.iter().chain(&copies).chain([&original]).collect()
    );
    assert_eq!(
        BTreeSet::from_iter(cluster.contracts("state=no-source").keys()),
        [&factory, &last].into(),
        "a reverted creation shows"
    );
    assert!(
        !sourcify.asked().iter().any(|address| clones.contains(address)),
        "a clone's own source was asked for"
    );

    let (clone, copy) =
        (cluster.contract_in(&clones[0], "done"), cluster.contract_in(&copies[0], "done"));
    assert_eq!((&clone["implementation"], &clone["factory"]), (&json!(original), &json!(factory)));
    assert_eq!(copy["source_address"], copies[199]);
    assert_eq!(constant_fee(&copy["report"])["status"], "verified");
    for proxied in [clone, cluster.contract_in(&original, "done")] {
        assert_eq!(
            constant_fee(&proxied["report"])["status"],
            "rejected",
            "storage moves behind a proxy"
        );
    }
    assert_eq!(cluster.contracts("pattern=1.3&min_saving=1").len(), 200);
    assert_eq!(cluster.contracts(&format!("deployer={factory}")).len(), 1200);
    cluster.stop();
    assert_eq!((cluster.events::<AuditJob>().len(), cluster.events::<ReportEvent>().len()), (2, 2));
}

#[test]
fn a_resolver_that_lost_its_folder_withdraws_no_report() {
    let (anvil, sourcify) = (Anvil::start(&[]), Sourcify::start());
    Build::variant(0).verified_vault(&anvil, &sourcify);
    let cluster =
        Cluster::new(None, &["--rpc-url", &anvil.url, "--exit-when-done", "--sourcify-url"]);
    let run = |stages, sourcify: &str| {
        assert!(cluster.command(stages).arg(sourcify).output().unwrap().status.success());
        cluster.events::<Contract>()
    };
    let before = run("listener,resolver,auditor", &sourcify.url);
    assert_eq!(before[0].state, ContractState::Queued);
    std::fs::remove_dir_all(cluster.folder("resolver")).unwrap();
    assert_eq!(run("resolver", "off"), before);
}

#[test]
fn either_trace_api_serves_and_a_node_with_neither_falls_back_visibly() {
    let (anvil, build) = (Anvil::start(&[]), Build::variant(0));
    let node = UnreliableNode::start(&anvil.url);
    node.set(Fault::Lacks(&["trace_"]));
    let cluster = Cluster::started(None, &["--rpc-url", &node.url, "--deployments", "traces"]);
    let factory = build.deploy(&anvil, "Factory", "");
    build.call(&anvil, &factory, "Factory.regret()", "");
    let copy = made(&build.call(&anvil, &factory, "Factory.copies(uint256)", &word("1"))).remove(0);
    assert_eq!(cluster.contract_in(&copy, "no-source")["factory"], factory);

    node.set(Fault::Lacks(&["trace_", "debug_", "eth_getBlockReceipts"]));
    build.call(&anvil, &factory, "Factory.copies(uint256)", &word("1"));
    let direct = build.deploy(&anvil, "Vault", "");
    cluster.contract_in(&direct, "no-source");
    assert_eq!(
        BTreeSet::from_iter(cluster.contracts("").into_keys()),
        [factory, copy, direct].into()
    );
    cluster.wait_for("/readyz", |readiness| {
        readiness["degraded"]["traces"].as_str().is_some_and(|cause| cause.contains("receipts"))
    });
}

#[test]
fn proxies_lead_to_their_implementation_through_upgrades_and_reorgs() {
    let (anvil, build) = (Anvil::start(&[]), Build::variant(0));
    let cluster = Cluster::started(None, &["--rpc-url", &anvil.url, "--from-block", "0"]);
    let (first, second) =
        (build.deploy(&anvil, "Vault", ""), Build::variant(1).deploy(&anvil, "Vault", ""));
    let (proxy, beacon) = (
        build.deploy(&anvil, "Proxy", &word(&first)),
        build.deploy(&anvil, "Beacon", &word(&first)),
    );
    let beacon_proxy = build.deploy(&anvil, "BeaconProxy", &word(&beacon));
    let looping = build.deploy(&anvil, "Proxy", &word(&first));
    build.call(&anvil, &looping, "Proxy.upgrade(address)", &word(&looping));
    let leads = |from: &str, to: Option<&str>, mining: bool| {
        eventually("the implementation", || {
            anvil.mine(mining.into());
            cluster
                .contracts("")
                .get(from)
                .filter(|contract| contract["implementation"] == json!(to))
                .map(drop)
        });
    };
    leads(&proxy, Some(&first), false);
    leads(&beacon_proxy, Some(&first), false);

    build.call(&anvil, &beacon, "Beacon.upgrade(address)", &word(&second));
    leads(&beacon_proxy, Some(&second), false);
    anvil.reorg(1);
    leads(&beacon_proxy, Some(&first), false);
    // These announce nothing, so they are found in turn as blocks come.
    build.call(&anvil, &proxy, "Proxy.upgrade(address)", &word(&second));
    leads(&proxy, Some(&second), true);
    leads(&looping, None, true);
}

#[test]
fn a_watch_list_and_from_block_choose_what_is_reported() {
    let (anvil, build) = (Anvil::start(&[]), Build::variant(0));
    let by = |account| {
        anvil.send(account, None, &build.creation_code("Vault"))["contractAddress"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let (older, _too_early) = (by(0), by(1));
    let (_unwatched, backfilled) = (by(0), by(1));
    anvil.mine(300);
    let watch = format!("{older},{}", anvil.accounts[1]);
    let mut cluster =
        Cluster::new(None, &["--rpc-url", &anvil.url, "--watch", &watch, "--from-block", "3"]);
    let said = super::refusal(cluster.command("listener").args(["--max-backfill", "100"]));
    assert!(said.contains("301 blocks behind the head"), "{said}");
    cluster.start_all();
    let (_unwatched, live) = (by(2), by(1));
    cluster.contract_in(&live, "no-source");
    assert_eq!(
        BTreeSet::from_iter(cluster.contracts("").into_keys()),
        [older, backfilled, live].into()
    );
}

#[test]
fn a_flood_of_near_copies_keeps_no_other_deployer_waiting() {
    let (anvil, sourcify, build) = (Anvil::start(&[]), Sourcify::start(), Build::variant(0));
    let mut cluster = Cluster::new(
        Some(&kafka_hosts()),
        &["--rpc-url", &anvil.url, "--sourcify-url", &sourcify.url],
    );
    cluster.arguments.extend(["--from-block", "0", "--audit-window", "2"].map(String::from));
    // Each has one byte of code of its own, and a source that differs by a comment.
    let deploy = |account, index: u8| {
        let receipt = anvil.send(account, None, &format!("0x60{index:02x}5f5360015ff3"));
        let (address, mut input) =
            (receipt["contractAddress"].as_str().unwrap().to_owned(), build.input.clone());
        input["sources"]["Note.sol"] = json!({"content": format!("// {index}")});
        sourcify.verify(&address, &input, "Vault.sol:Vault", "0.8.30");
        address
    };
    (0..40).for_each(|index| drop(deploy(0, index)));
    cluster.start("listener,resolver,gateway");
    eventually("the flood", || (cluster.contracts("state=queued").len() == 40).then_some(()));
    let other = cluster.contract_in(&deploy(1, 99), "queued")["job_id"].take();

    // In place of an auditor, this finishes the jobs on the topic, and so lets the next ones on.
    let bus = cluster.bus();
    let sent = eventually("the other deployer's job", || {
        let jobs = cluster.events::<AuditJob>();
        let outcome = gaswise_schemas::job::JobOutcome::Done { report: Box::default() };
        let finish = |job: &AuditJob| {
            gaswise_bus::Message::of(&ReportEvent {
                job_id: job.id.clone(),
                outcome: outcome.clone(),
            })
        };
        bus.publish(&Vec::from_iter(jobs.iter().map(finish))).unwrap();
        jobs.iter().any(|job| job.id == other).then_some(jobs.len())
    });
    assert!(sent <= 4, "it came after {sent} jobs");
}
