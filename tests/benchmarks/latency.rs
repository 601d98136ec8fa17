//! From a header's arrival at the listener until `/v1/advice` answers for it.

use std::{
    collections::BTreeMap,
    fmt, thread,
    time::{Duration, Instant, UNIX_EPOCH},
};

use gaswise_bus::{Message, Positions};
use gaswise_schemas::{Topic, block::BlockEvent};
use gaswise_testkit::{Anvil, client, fees, get, kafka_hosts, unique_name};
use serde_json::json;

use crate::rig::Cluster;

/// Enough for the analog index and the stopping policy to have their full size.
pub const HISTORY_BLOCKS: usize = 125_000;
const SAMPLES: usize = 500;
const BETWEEN_BLOCKS: Duration = Duration::from_millis(20);
pub const BETWEEN_REQUESTS: Duration = Duration::from_micros(300);

/// Milliseconds.
pub struct Spread(pub Vec<f64>);

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        let at = |percent: usize| sorted[(sorted.len() * percent).div_ceil(100) - 1];
        write!(f, "p50 {:.1} ms, p99 {:.1} ms", at(50), at(99))
    }
}

pub fn run() {
    for (bus, kafka, target_ms) in [("embedded", None, 10), ("Kafka", Some(kafka_hosts()), 50)] {
        let (quiet, busy, bare) = measure(kafka.as_deref());
        println!("{bus}, header to advice: {quiet} (target: p99 under {target_ms} ms)");
        println!("{bus}, while audits fill every core: {busy} (target: p99 under 100 ms)");
        println!("{bus}, bare round trip of one message: {bare}");
    }
}

fn measure(kafka: Option<&str>) -> (Spread, Spread, Spread) {
    let rows = fees::reverting(HISTORY_BLOCKS + 2 * SAMPLES + 1, 1);
    let (history, live) = rows.split_at(HISTORY_BLOCKS);
    let [number, time, fee] = [0, 1, 2].map(|column| live[0][column].to_string());
    let anvil = Anvil::start(&["--number", &number, "--timestamp", &time, "--base-fee", &fee]);
    anvil.call("anvil_setBlockTimestampInterval", json!([12]));

    let mut cluster = Cluster::new(kafka, &["--chain-id", "31337"]);
    let file = cluster.folder("history.csv");
    fees::write_csv(&file, history);
    let mut replay = cluster.command("listener,advisor");
    assert!(
        replay.arg("--exit-when-done").arg("--replay").arg(file).output().unwrap().status.success()
    );
    let workers = thread::available_parallelism().unwrap().to_string();
    cluster
        .arguments
        .extend(["--rpc-url", &anvil.ws_url, "--audit-workers", &workers].map(String::from));
    cluster.environment.push(("GASWISE_CACHE_DIR", cluster.folder("cache")));
    cluster.start_all();
    assert_eq!(cluster.advice_at(live[0][0])["policies"].as_object().unwrap().len(), 3);
    thread::sleep(Duration::from_secs(3));

    let quiet = served_at(&cluster, &anvil, &live[1..=SAMPLES]);
    let submit = |_| {
        let source = include_str!("../rig/Vault.sol").to_owned() + "// " + &unique_name();
        let response =
            client().post(format!("{}/v1/audits", cluster.url)).body(source).send().unwrap();
        response.headers()["location"].to_str().unwrap().to_owned()
    };
    let audits: Vec<String> = (0..90).map(submit).collect();
    thread::sleep(Duration::from_secs(3));
    let busy = served_at(&cluster, &anvil, &live[SAMPLES + 1..]);
    let state = |path: &String| get(&format!("{}{path}", cluster.url)).unwrap().1["state"].take();
    assert!(
        audits.iter().filter(|path| state(path) == "queued").count() > 20,
        "the audits ran out"
    );
    cluster.stop();

    let received = cluster.events::<BlockEvent>().into_iter().filter_map(|event| match event {
        BlockEvent::Header(header) => Some((header.number, header.received_at_ms as f64)),
        _ => None,
    });
    // The arrival is rounded down to a millisecond, so each figure is up to one too high.
    let received: BTreeMap<u64, f64> = received.collect();
    let spread = |served: Vec<(u64, f64)>| {
        Spread(served.iter().map(|(block, at)| at - received[block]).collect())
    };
    (spread(quiet), spread(busy), round_trips(&cluster))
}

/// Mines each block, and notes when a client first gets advice for it, in Unix milliseconds.
fn served_at(cluster: &Cluster, anvil: &Anvil, rows: &[fees::Row]) -> Vec<(u64, f64)> {
    let url = format!("{}/v1/advice", cluster.url);
    let one = |&[number, _, fee, ..]: &fees::Row| {
        thread::sleep(BETWEEN_BLOCKS);
        anvil.mine_at(fee);
        while get(&url).unwrap().1["block"] != number {
            thread::sleep(BETWEEN_REQUESTS);
        }
        (number, UNIX_EPOCH.elapsed().unwrap().as_secs_f64() * 1e3)
    };
    rows.iter().map(one).collect()
}

fn round_trips(cluster: &Cluster) -> Spread {
    let context = cluster.bus();
    let mut follower = context.bus.follow(&[Topic::Patterns], &Positions::default()).unwrap();
    let message = [Message { topic: Topic::Patterns, key: "1".into(), value: vec![b' '; 300] }];
    let trip = |_| {
        thread::sleep(BETWEEN_BLOCKS / 4);
        let sent = Instant::now();
        context.bus.publish(&message).unwrap();
        while follower.poll(Duration::from_secs(1)).unwrap().is_empty() {}
        sent.elapsed().as_secs_f64() * 1e3
    };
    Spread((0..=SAMPLES).map(trip).skip(1).collect())
}
