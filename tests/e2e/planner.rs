//! `backtest` with scripted planners, on real blocks.

use std::path::Path;

use axum::{http::StatusCode, response::IntoResponse};
use serde_json::{Value, json};

use crate::scripted_chat::{Question, ScriptedChat, say};

const BLOCKS: &str = "data/exports/ethereum__mev__blocks__19100000_to_19109999.parquet";

/// The exit code, and the policies.
fn backtest(blocks: &Path, chat: &ScriptedChat, cache: &str) -> (i32, Value) {
    let mut command = crate::gaswise();
    command.arg("backtest").arg(blocks).args(["--window=500", "--format=json", "--llm-sample=30"]);
    let output = command
        .args(["--llm-url", &chat.url(), "--llm-reasoner=m", "--llm-cache", cache])
        .output()
        .unwrap();
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    (
        output.status.code().unwrap(),
        serde_json::from_slice::<Value>(&output.stdout).unwrap()["policies"].take(),
    )
}

fn facts(question: &Question) -> Value {
    serde_json::from_str(&question.messages[1]).unwrap()
}

fn gap(score: &Value) -> f64 {
    score["gap_to_rank_pp"]["mean"].as_f64().unwrap()
}

#[test]
fn a_planner_that_imitates_rank_has_no_gap_and_its_opposite_a_negative_one() {
    let Some(blocks) = gaswise_testkit::shared(BLOCKS) else { return };
    // With analogs it does the opposite of rank.
    let chat = ScriptedChat::start(|question| {
        let facts = facts(question);
        let rank = facts["share_of_past_fees_at_or_below_this"].as_f64().unwrap();
        let submit =
            if facts["similar_past_moments"].is_array() { rank >= 0.75 } else { rank <= 0.25 };
        say(format!(
            "<think>hm</think>{}",
            json!({"action": if submit { "submit" } else { "wait" }})
        ))
    });
    let cache = tempfile::tempdir().unwrap();
    let (code, policies) = backtest(&blocks, &chat, cache.path().to_str().unwrap());
    let (imitation, opposite) = (&policies["llm"], &policies["llm-retrieval"]);
    assert_eq!((code, imitation["wordings"].as_array().unwrap().len()), (0, 3));
    assert!(
        gap(imitation).abs() < 0.01 && imitation["sample"]["mean_wait_s"].as_f64() > Some(60.0),
        "{imitation}"
    );
    assert!(gap(opposite) < -1.0, "{opposite}");

    let asked = chat.asked("m").len();
    assert_eq!(backtest(&blocks, &chat, cache.path().to_str().unwrap()).1, policies);
    assert_eq!(chat.asked("m").len(), asked);
}

#[test]
fn malformed_answers_are_counted_by_wording_and_mean_submit() {
    let Some(blocks) = gaswise_testkit::shared(BLOCKS) else { return };
    let chat = ScriptedChat::start(|question| match question.messages[0].contains("wallet") {
        true => say("It depends."),
        false => say(if facts(question)["blocks_left"] == 50 { "wait" } else { "submit" }),
    });
    let policies = backtest(&blocks, &chat, "off").1;
    let counts = |wording: &Value| {
        ["answers", "malformed", "mean_wait_s"].map(|key| wording[key].as_f64().unwrap().round())
    };
    let counts: Vec<_> =
        policies["llm"]["wordings"].as_array().unwrap().iter().map(counts).collect();
    assert_eq!(counts, [[60.0, 0.0, 12.0], [30.0, 30.0, 0.0], [60.0, 0.0, 12.0]]);
}

#[test]
fn a_refusing_server_costs_only_the_planner() {
    let Some(blocks) = gaswise_testkit::shared(BLOCKS) else { return };
    let chat = ScriptedChat::start(|_| StatusCode::UNAUTHORIZED.into_response());
    let (code, policies) = backtest(&blocks, &chat, "off");
    assert!(code == 2 && policies["stopping"].is_object() && policies["llm"].is_null());
}
