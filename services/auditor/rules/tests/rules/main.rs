//! Runs the rules over the fixtures, then compiles and verifies what they propose.
//!
//! In a fixture, `//~ rule-name` marks each line that must get that finding, and every other line
//! must stay quiet. `!hazard` after it says that its edit must get that hazard; no other edit may.
//! The pragma picks the compiler; `// optimizer: off`, `// runs: N` and
//! `// via-ir` and `// transient` change its settings. `// workload` adds the guesses that only real calls
//! can settle, which need not save gas here. `// without: RULE …` leaves out rules that it is not about.
//! `UPDATE=1` rewrites the `.fixed` files and docs/rules.md.

mod fixture;
mod formatting;
mod hazards;
mod manual;
mod questions;
mod real;

use std::{collections::BTreeSet, path::Path};

use fixture::{Fixture, fixtures, usual_compiler};
use gaswise_rules::{Error, Finding, Program, Rewrite, Source, rules};
use gaswise_verifier::Comparison;

/// Fails with all that is wrong, not only the first.
fn for_each_fixture(check: impl Fn(&Fixture) -> Vec<String>) {
    let named = |fixture: Fixture| {
        check(&fixture).into_iter().map(move |problem| format!("{}: {problem}", fixture.name))
    };
    let problems: Vec<_> = fixtures().into_iter().flat_map(named).collect();
    assert!(problems.is_empty(), "\n{}", problems.join("\n"));
}

/// Whether a generated file is current. With `UPDATE=1` it is made so.
fn is_current(path: &Path, text: &str) -> bool {
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(path, text).unwrap();
    }
    std::fs::read_to_string(path).is_ok_and(|found| found == text)
}

fn places(findings: &[Finding]) -> BTreeSet<(u32, String)> {
    findings.iter().map(|finding| (finding.line, finding.rule.to_string())).collect()
}

fn has_edits(finding: &Finding) -> bool {
    matches!(finding.rewrite, Rewrite::Source { .. })
}

#[test]
fn marked_lines_get_their_findings_and_no_other_line_gets_any() {
    for_each_fixture(|fixture| {
        let (found, mut marked) = (places(&fixture.findings()), fixture.marks());
        marked.retain(|(_, name)| !name.starts_with('!'));
        let missed =
            marked.difference(&found).map(|(line, rule)| format!("line {line} lacks {rule}"));
        missed
            .chain(found.difference(&marked).map(|(line, rule)| format!("line {line} has {rule}")))
            .collect()
    });
}

#[test]
fn every_rule_has_a_fixture_of_its_own() {
    let all = fixtures();
    for rule in rules() {
        let own = all.iter().filter(|fixture| fixture.name.starts_with(rule.name));
        assert!(own.flat_map(Fixture::marks).any(|(_, name)| name == rule.name), "{}", rule.name);
    }
}

fn ran_and_saves(found: &Comparison) -> bool {
    let moves_pinned = found.layout_pinned.is_some() && !found.layout_changes.is_empty();
    (found.missed.is_empty() && found.sensitive.is_none() && !moves_pinned)
        && found.gas.as_ref().is_some_and(|gas| gas.saving > 0)
}

#[test]
fn each_fix_alone_has_its_marked_hazard_or_behaves_the_same_and_saves_gas() {
    for_each_fixture(|fixture| {
        let findings: Vec<_> = fixture.findings().into_iter().filter(has_edits).collect();
        let baselines = if findings.is_empty() { Vec::new() } else { fixture.baselines() };
        let problem = |finding: &Finding| {
            let fixed = fixture.with(std::slice::from_ref(finding));
            let hazards = fixture.hazards(&fixed);
            let marks = fixture.marks().into_iter().filter(|(line, _)| *line == finding.line);
            let marked: Vec<_> =
                marks.filter_map(|(_, m)| m.strip_prefix('!').map(String::from)).collect();
            if !hazards.is_empty() || !marked.is_empty() {
                let problem = format!("line {}, {}: {hazards:?}", finding.line, finding.rule);
                return (!hazards.iter().eq(&marked)).then_some(problem);
            }
            let problem = match fixed.comparisons(&baselines, std::slice::from_ref(finding)) {
                Err(error) => error,
                Ok(found)
                    if finding.needs_workload && found.iter().any(|c| c.missed.is_empty()) =>
                {
                    return None;
                }
                Ok(found) if !found.iter().any(ran_and_saves) => format!("{found:?}"),
                Ok(_) => {
                    let alike = |all: &[Finding]| {
                        let stem = |f: &Finding| f.key.split('#').next().map(String::from);
                        all.iter().filter(|other| stem(other) == stem(finding)).count()
                    };
                    (alike(&fixed.findings()) >= alike(&findings))
                        .then(|| "it is found again".into())?
                }
            };
            Some(format!("line {}, {}: {problem}", finding.line, finding.rule))
        };
        findings.iter().filter_map(problem).collect()
    });
}

#[test]
fn all_fixes_together_settle_on_the_recorded_text_and_behave_the_same() {
    for_each_fixture(|fixture| {
        let (fixed, applied) = fixture.fixed();
        if applied.is_empty() {
            return Vec::new();
        }
        let mut problems = Vec::from_iter(fixed.comparisons(&fixture.baselines(), &applied).err());
        if !is_current(&fixture.path().with_extension("fixed"), &fixed.text) {
            problems.push(format!("the fixed text changed:\n{}", fixed.text));
        }
        let comments =
            fixture.text.lines().filter_map(|line| line.find("//").map(|at| &line[at..]));
        problems.extend(comments.filter(|c| !fixed.text.contains(c)).map(|c| format!("lost {c}")));
        problems
    });
}

#[test]
fn crlf_tabs_and_non_ascii_text_change_neither_findings_nor_fixes() {
    let respell = |text: &str| {
        format!("/* Größe: 数量 🪙 */ {}", text.replace("    ", "\t").replace('\n', "\r\n"))
    };
    for_each_fixture(|fixture| {
        let respelled = Fixture { text: respell(&fixture.text), ..fixture.clone() };
        let keys = |fixture: &Fixture| -> Vec<_> {
            fixture.findings().into_iter().map(|finding| (finding.key, finding.line)).collect()
        };
        let same = keys(&respelled) == keys(fixture)
            && respelled.fixed().0.text == respell(&fixture.fixed().0.text);
        Vec::from_iter((!same).then(|| respelled.fixed().0.text))
    });
}

#[test]
fn keys_stay_the_same_when_lines_move() {
    let fixture = Fixture::named("repeated-storage-read");
    let moved = Fixture { text: fixture.text.replace("{\n", "{\n\n"), ..fixture.clone() };
    let keys =
        |fixture: &Fixture| -> Vec<_> { fixture.findings().into_iter().map(|f| f.key).collect() };
    assert_eq!(keys(&moved), keys(&fixture));
    assert_eq!(BTreeSet::from_iter(keys(&fixture)).len(), keys(&fixture).len());
}

#[test]
fn a_tree_that_does_not_match_its_text_is_an_error() {
    let fixture = Fixture::named("constant-variable");
    let compiler = usual_compiler();
    for (text, ast) in
        [("contract", fixture.ast()), (fixture.text.as_str(), serde_json::Value::Null)]
    {
        let source = Source { path: "A.sol", text, ast: &ast, audited: true, shared: false };
        assert!(matches!(
            Program::new(&[source], compiler.clone()),
            Err(Error::MalformedAst { .. })
        ));
    }
}
