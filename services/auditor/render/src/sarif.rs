//! Reports as SARIF 2.1.0, for code scanning.

use std::collections::BTreeMap;

use gaswise_schemas::report::{Finding, Report, Status};
use serde_json::{Value, json};

use crate::wording;

/// Rejected findings are left out: they are no advice.
///
/// `folder` leads from the repository's root to the project's, and is empty or ends in a slash.
pub fn sarif(report: &Report, folder: &str) -> Value {
    let findings: Vec<&Finding> = wording::shown(report, false).collect();
    let rules: BTreeMap<&str, &str> = findings.iter().map(|f| (&*f.rule, &*f.pattern)).collect();
    let results = findings.iter().map(|finding| {
        let index = rules.keys().position(|name| *name == finding.rule);
        result(finding, index, report, folder)
    });
    let notes = wording::summary(report)
        .into_iter()
        .map(|line| json!({"level": "note", "message": message(&line)}));
    let partial = "The audit is partial, so findings may be missing; the notes say why.";
    let partial =
        (!report.complete).then(|| json!({"level": "warning", "message": message(partial)}));
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "gaswise",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": rules.iter().map(|(name, pattern)| rule(name, pattern)).collect::<Value>(),
            }},
            "invocations": [{
                // GitHub discards every result of a run that says false.
                "executionSuccessful": true,
                "toolExecutionNotifications": partial.into_iter().chain(notes).collect::<Value>(),
            }],
            "properties": {"complete": report.complete},
            "columnKind": "unicodeCodePoints",
            "results": results.collect::<Value>(),
        }],
    })
}

/// GitHub wants all three texts, also for a finding that came from a model and has no rule.
fn rule(name: &str, pattern: &str) -> Value {
    let known = gaswise_rules::rules().find(|rule| rule.name == name);
    let (summary, help) = match known {
        Some(rule) => (rule.summary().to_string(), rule.documentation().to_string()),
        None => {
            let summary = "Gas waste that no built-in rule describes; the finding says what it is.";
            (summary.into(), summary.into())
        }
    };
    json!({
        "id": name,
        "shortDescription": {"text": summary},
        "fullDescription": {"text": summary},
        "help": {"text": summary, "markdown": help},
        "properties": {"pattern": pattern, "tags": ["gas"]},
    })
}

fn result(finding: &Finding, rule_index: Option<usize>, report: &Report, folder: &str) -> Value {
    let mut region = json!({"startLine": finding.line.max(1)});
    if let Some(excerpt) = &finding.excerpt {
        region["startColumn"] = excerpt.column.into();
        region["endColumn"] = excerpt.end_column.into();
    }
    let mut lines = vec![wording::title(finding)];
    lines.extend(
        finding
            .gas
            .iter()
            .map(|gas| format!("Verified: it {}.", wording::saving(gas, report.calls))),
    );
    lines.extend(finding.reason.iter().map(|reason| format!("Unverified: {reason}.")));
    lines.extend(finding.proof.iter().map(|proof| format!("Proof: {}.", wording::proof(proof))));
    lines.extend(wording::remarks(finding, report).iter().map(|remark| format!("Note: {remark}.")));
    json!({
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": if finding.status == Status::Verified { "warning" } else { "note" },
        "message": message(&lines.join("\n")),
        "locations": [{
            "physicalLocation": {"artifactLocation": {"uri": uri(&format!("{folder}{}", finding.file))}, "region": region},
            "logicalLocations": [{"fullyQualifiedName": wording::place(finding)}],
        }],
        "partialFingerprints": {"gaswise/v1": finding.id},
        "properties": {
            "status": finding.status, "needs": finding.needs, "vendored": finding.vendored,
            "gas": finding.gas, "diff": finding.diff, "proof": finding.proof,
        },
    })
}

/// In a SARIF message, `[text](target)` is a link and `{0}` a placeholder.
fn message(text: &str) -> Value {
    json!({"text": text.replace("](", "] (").replace('{', "{{").replace('}', "}}")})
}

/// A relative reference, whatever the name holds.
fn uri(path: &str) -> String {
    let spell = |byte: u8| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'/' | b'.' | b'-' | b'_' | b'@' => {
            char::from(byte).into()
        }
        _ => format!("%{byte:02X}"),
    };
    path.trim_start_matches('/').bytes().map(spell).collect::<Vec<String>>().concat()
}
