//! What is wrong is said clearly, nothing is lost, and no key shows.

use std::process::Command;

use gaswise_bus::Message;
use gaswise_schemas::{Topic, block::BlockEvent, dead_letter::DeadLetter};
use gaswise_testkit::{Anvil, Fault, UnreliableNode, eventually, fees, free_port, get};
use serde_json::Value;

use super::{assert_no_block_is_lost, refusal};
use crate::rig::Cluster;

const KEY: &str = "k3y0fTheProvider";
const ALL_BUT_AUDITS: &str = "listener,advisor,gateway";

fn replaying(blocks: usize) -> (Cluster, u64) {
    let mut cluster = Cluster::new(None, &["--exit-when-done", "--replay"]);
    let (file, rows) = (cluster.folder("blocks.csv"), fees::reverting(blocks, 1));
    fees::write_csv(&file, &rows);
    cluster.arguments.push(file.display().to_string());
    (cluster, rows[blocks - 1][0])
}

#[test]
fn an_unreachable_node_is_named_and_its_key_is_not() {
    for scheme in ["http", "ws"] {
        let address = format!("127.0.0.1:{}", free_port());
        let url = format!("{scheme}://user:{KEY}@{address}/v3/{KEY}?key={KEY}");
        let mut cluster = Cluster::started(None, &["--rpc-url", &url, "--log", "trace"]);
        let advice = format!("{}/v1/advice", cluster.url);
        let (status, problem) = eventually("the cause", || {
            get(&advice).filter(|(_, body)| body.to_string().contains("node"))
        });
        let (ready, readiness) = get(&format!("{}/readyz", cluster.url)).unwrap();
        assert_eq!((status, ready), (503, 503));
        let said = format!("{problem}{readiness}{}{}", cluster.metrics(), cluster.stop());
        assert!(
            said.contains(&format!("cannot reach the node at {scheme}://{address}: ")),
            "{said}"
        );
        assert!(said.contains("Connection refused") && !said.contains(KEY), "{said}");
    }
}

#[test]
fn an_outage_loses_no_block_and_a_node_that_repeats_its_key_leaks_none() {
    let anvil = Anvil::start(&[]);
    let node = UnreliableNode::start(&anvil.url);
    let mut cluster =
        Cluster::started(None, &["--rpc-url", &format!("{}/v3/{KEY}", node.url), "--log", "trace"]);
    cluster.advice_at(0);
    cluster.wait_for("/readyz", |_| true);
    node.set(Fault::Down);
    let readyz = format!("{}/readyz", cluster.url);
    let (_, readiness) =
        eventually("the outage to show", || get(&readyz).filter(|(status, _)| *status == 503));
    anvil.mine(300);
    node.set(Fault::None);
    cluster.advice_at(300);
    let said = format!("{readiness}{}{}", cluster.metrics(), cluster.stop());
    assert!(said.contains("no capacity for") && !said.contains(KEY), "{said}");
    assert_no_block_is_lost(&cluster, &anvil);
}

#[test]
fn an_unreachable_broker_is_named_and_awaited() {
    let hosts = format!("127.0.0.1:{}", free_port());
    let mut cluster = Cluster::new(Some(&hosts), &[]);
    cluster.start("gateway");
    let readyz = format!("{}/readyz", cluster.url);
    let (status, readiness) = eventually("the cause", || {
        get(&readyz).filter(|(_, body)| body["failing"]["bus"].is_string())
    });
    assert_eq!(status, 503);
    assert!(readiness.to_string().contains("Connection refused"), "{readiness}");
    assert!(cluster.stop().contains(&format!("cannot reach Kafka at {hosts}")));
}

#[test]
fn a_malformed_message_becomes_a_dead_letter_that_can_be_listed_and_sent_again() {
    let (cluster, last) = replaying(400);
    let junk =
        Message { topic: Topic::Blocks, key: "1".into(), value: b"{\"type\": \"\x1b[31m".into() };
    cluster.bus().publish(&[junk]).unwrap();
    let run = |mut command: Command| {
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let advice: Value = serde_json::from_str(&run(cluster.command(ALL_BUT_AUDITS))).unwrap();
    assert_eq!(advice["block"], last);

    let listed = run(cluster.on_bus(&["dead-letters", "list"]));
    assert!(
        listed.starts_with("0: advisor refused `blocks` record 0/0: not a valid `blocks` record"),
        "{listed}"
    );
    let letters: Value =
        serde_json::from_str(&run(cluster.on_bus(&["dead-letters", "list", "--format", "json"])))
            .unwrap();
    assert_eq!(letters[0]["input"], "{\"type\": \"\x1b[31m");
    assert!(
        refusal(&mut cluster.on_bus(&["dead-letters", "resend", "7"])).contains("no dead letter 7")
    );
    run(cluster.on_bus(&["dead-letters", "resend", "0"]));
    run(cluster.command(ALL_BUT_AUDITS));
    assert_eq!(
        Vec::from_iter(cluster.events::<DeadLetter>().iter().map(|letter| letter.offset)),
        [0, 401]
    );
}

#[test]
fn a_bad_file_is_refused_with_its_line_and_publishes_nothing() {
    let (cluster, _) = replaying(400);
    let file = cluster.folder("blocks.csv");
    std::fs::write(
        &file,
        std::fs::read_to_string(&file).unwrap().replace("\n1000200,", "\nblock?,"),
    )
    .unwrap();
    let said = refusal(&mut cluster.command(ALL_BUT_AUDITS));
    assert!(said.contains("blocks.csv") && said.contains("202"), "{said}");
    assert!(cluster.events::<BlockEvent>().is_empty());
    assert!(refusal(crate::gaswise().arg("run")).contains("--rpc-url URL or --replay FILE"));
}

#[test]
fn a_folder_in_use_or_of_another_chain_is_refused_and_left_whole() {
    let (mut cluster, last) = replaying(400);
    cluster.arguments.remove(0);
    cluster.start(ALL_BUT_AUDITS);
    cluster.advice_at(last);
    assert!(
        refusal(&mut cluster.command(ALL_BUT_AUDITS)).contains("in use by another gaswise process")
    );
    cluster.stop();
    let said = refusal(cluster.command(ALL_BUT_AUDITS).args(["--chain-id", "137"]));
    assert!(said.contains("belongs to chain 1, not to chain 137"), "{said}");
    cluster.start(ALL_BUT_AUDITS);
    cluster.advice_at(last);
}

/// A limit on the size of files fails writes as a full disk does, and needs no privileges.
#[test]
fn a_full_disk_stops_the_pipeline_and_it_reopens_whole() {
    let (cluster, last) = replaying(20_000);
    let mut run = cluster.command(ALL_BUT_AUDITS);
    let mut limited = gaswise_testkit::gaswise("bash");
    limited
        .args(["-c", "trap '' XFSZ; ulimit -f 3000; exec \"$@\"", "bash"])
        .arg(run.get_program())
        .args(run.get_args());
    let said = refusal(limited.env("GASWISE_DATA_DIR", cluster.folder("")));
    assert!(said.contains("the disk is full"), "{said}");
    assert!((1..20_000).contains(&cluster.events::<BlockEvent>().len()));

    let advice: Value = serde_json::from_slice(&run.output().unwrap().stdout).unwrap();
    assert_eq!(advice["block"], last);
    assert_eq!(cluster.events::<BlockEvent>().len(), 20_000);
}
