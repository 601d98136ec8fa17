//! The metrics, alert rules and dashboards, against a real Prometheus.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    process::Command,
};

use alloy_consensus::TxEip1559;
use gaswise_testkit::{Process, client, eventually, free_port, root, tool};
use serde_json::{Value, json};

use crate::{
    rig::{Relayed, payment},
    served::Served,
};

/// What Grafana would put in a query's variables.
const VARIABLES: [(&str, &str); 4] =
    [("$chain", "1337"), ("$patience", "medium"), ("$__rate_interval", "5m"), ("$__range", "1h")];

fn promtool(arguments: &[&str]) -> Command {
    let mut command = Command::new(tool("prometheus").join("promtool"));
    command.args(arguments).current_dir(root().join("infra/prometheus"));
    command
}

#[track_caller]
fn passes(command: &mut Command) {
    let output = command.output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{said}");
}

fn read(path: &str) -> String {
    fs::read_to_string(root().join(path)).unwrap()
}

fn metric_names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(|word| word.starts_with("gaswise_")).collect()
}

/// Each query of each panel, and of each variable that is filled from Prometheus.
fn dashboard_queries() -> Vec<String> {
    let mut queries = Vec::new();
    for file in fs::read_dir(root().join("infra/grafana/dashboards")).unwrap() {
        let board: Value =
            serde_json::from_slice(&fs::read(file.unwrap().path()).unwrap()).unwrap();
        for panel in board["panels"].as_array().unwrap() {
            let targets = panel["targets"].as_array().unwrap();
            assert!(!targets.is_empty(), "{} has no query", panel["title"]);
            queries
                .extend(targets.iter().map(|target| target["expr"].as_str().unwrap().to_owned()));
        }
        for variable in board["templating"]["list"].as_array().unwrap() {
            let source = variable["query"].as_str().unwrap().strip_prefix("label_values(");
            if let Some((metric, label)) = source.and_then(|source| source.split_once(", ")) {
                queries.push(format!("{metric}{{{}!=\"\"}}", label.trim_end_matches(')')));
            }
        }
    }
    let fill = |query| {
        VARIABLES.iter().fold(query, |query: String, (name, value)| query.replace(name, value))
    };
    queries.into_iter().map(fill).collect()
}

#[test]
fn promtool_passes_the_configuration_the_rules_and_their_tests() {
    passes(&mut promtool(&["check", "config", "--syntax-only", "prometheus.yml"]));
    passes(&mut promtool(&["check", "rules", "alerts.yml"]));
    passes(&mut promtool(&["test", "rules", "alerts.test.yml"]));
    let (rules, tests) =
        (read("infra/prometheus/alerts.yml"), read("infra/prometheus/alerts.test.yml"));
    for alert in rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert!(tests.contains(&format!("alertname: {alert}\n")), "{alert} has no test");
        assert!(read("docs/monitoring.md").contains(alert), "{alert} is not in the manual");
    }
}

#[test]
fn prometheus_scrapes_the_pipeline_and_every_panel_has_data() {
    let (demo, folder) = (Served::demo(), tempfile::tempdir().unwrap());
    // The demo's node takes no transactions, so a relay on the same chain id runs beside it.
    let relay = Relayed::start(&["--chain-id", "1337"]);
    relay.hold(&relay.wallet(0).sign(TxEip1559 { chain_id: 1337, ..payment(0) }), "30s");
    let targets = [&demo.url, &relay.cluster.url].map(|url| url.trim_start_matches("http://"));
    let config = json!({
        "global": {"scrape_interval": "1s"},
        "scrape_configs": [{"job_name": "gaswise", "static_configs": [{"targets": targets}]}],
    });
    fs::write(folder.path().join("prometheus.yml"), config.to_string()).unwrap();
    let address = format!("127.0.0.1:{}", free_port());
    let _prometheus = Process::start(
        Command::new(tool("prometheus").join("prometheus"))
            .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"])
            .args(["--web.listen-address", &address])
            .current_dir(&folder),
    );
    let has_data = |query: &str| {
        let request = client().get(format!("http://{address}/api/v1/query"));
        let answer: Value = request.query(&[("query", query)]).send().ok()?.json().ok()?;
        assert_ne!(answer["errorType"], "bad_data", "{query}: {answer}");
        let mut values = answer["data"]["result"].as_array()?.iter();
        values.any(|series| series["value"][1] != "NaN").then_some(())
    };

    // Rates need something to happen between two scrapes.
    eventually("a scrape", || has_data("up == 1"));
    let source = "pragma solidity ^0.8.20; contract C { uint a = 7; uint b; function f() external { b += a; } }";
    let queued = client().post(format!("{}/v1/audits", demo.url)).body(source).send().unwrap();
    assert_eq!(queued.status(), 202);
    let queries = dashboard_queries();
    assert!(queries.len() > 30);
    for query in &queries {
        eventually(query, || has_data(query));
    }

    let metrics = client().get(format!("{}/metrics", demo.url)).send().unwrap().text().unwrap();
    let (pages, file) = ([metrics, relay.cluster.metrics()], folder.path().join("metrics"));
    for page in &pages {
        fs::write(&file, page).unwrap();
        passes(promtool(&["check", "metrics"]).stdin(File::open(&file).unwrap()));
    }
    let metrics = pages.concat();
    let served = metric_names(&metrics);
    for text in [read("infra/prometheus/alerts.yml"), queries.join(" ")] {
        let unknown = &metric_names(&text) - &served;
        assert!(unknown.is_empty(), "nothing serves {unknown:?}");
    }
    let families: Vec<&str> = metrics.lines().filter(|line| line.starts_with("# TYPE")).collect();
    assert_eq!(metric_names(&families.join(" ")), metric_names(&read("docs/monitoring.md")));
}
