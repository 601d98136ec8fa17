//! Keeps `schemas/json` in step with the types. `UPDATE=1 cargo test` rewrites it.

use std::{collections::BTreeMap, fs, path::Path};

use gaswise_schemas::{Topic, advice, block, contract, dead_letter, job, pattern, report};
use schemars::{Schema, schema_for};

fn schema_of(topic: Topic) -> Schema {
    match topic {
        Topic::Blocks => schema_for!(block::BlockEvent),
        Topic::Advice => schema_for!(advice::AdviceEvent),
        Topic::Deployments => schema_for!(contract::DeploymentEvent),
        Topic::Contracts => schema_for!(contract::Contract),
        Topic::AuditJobs => schema_for!(job::AuditJob),
        Topic::Reports => schema_for!(job::ReportEvent),
        Topic::Patterns => schema_for!(pattern::PatternEvent),
        Topic::DeadLetters => schema_for!(dead_letter::DeadLetter),
    }
}

#[test]
fn the_committed_schemas_are_those_of_the_types() {
    let mut schemas: BTreeMap<String, Schema> =
        Topic::ALL.map(|topic| (format!("{topic}.v1.json"), schema_of(topic))).into();
    schemas.insert("advice-answer.json".into(), schema_for!(advice::Advice));
    schemas.insert("audit-report.json".into(), schema_for!(report::Report));
    for (name, schema) in schemas {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("json").join(&name);
        let generated = serde_json::to_string_pretty(&schema).unwrap() + "\n";
        if std::env::var_os("UPDATE").is_some() {
            fs::write(&path, &generated).unwrap();
        }
        let committed = fs::read_to_string(&path).unwrap_or_default();
        assert!(
            committed == generated,
            "schemas/json/{name} is out of date: run this test with UPDATE=1"
        );
    }
}
