//! Each fault gives a clear error, and leaves every source as it was.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use gaswise_schemas::report::Report;
use gaswise_testkit::solidity::{contents, fixture, project, write};
use serde_json::json;

use super::{ALLOW_ALL, METER, Ran, audit, command, read};

/// Edits both `foundry.toml` and `src/Owned.sol`.
const FIX: [&str; 4] =
    ["--fix", ALLOW_ALL, "--rule=immutable-variable,optimizer-off", "--profile=plain"];

#[track_caller]
fn refused_untouched(folder: &Path, options: &[&str], words: &str) {
    let before = contents(folder);
    audit(folder, &[&FIX, options].concat()).refuses(words);
    assert_eq!(contents(folder), before);
}

#[test]
fn a_broken_file_is_named_with_its_cause() {
    for (file, text, words) in [
        ("src/Bad.sol", &b"contract Bad {\n  uint x\n}"[..], "src/Bad.sol:3:1"),
        (
            "src/Bad.sol",
            b"import './Gone.sol';",
            "src/Bad.sol imports \"./Gone.sol\", which was not found",
        ),
        ("src/Bad.sol", b"import '../foundry.toml';", "which was not found"),
        (
            "src/Bad.sol",
            b"pragma solidity ^0.7.0;",
            "solc 0.8.30 is set, but `pragma solidity ^0.7.0`",
        ),
        ("src/Bad.sol", b"\n// caf\xe9", "Bad.sol:2 is not UTF-8"),
        (
            "foundry.toml",
            b"[profile.plain]\noptimizer = ",
            "foundry.toml: TOML parse error at line 2",
        ),
        ("foundry.toml", b"[profile.default]", "there is no profile \"plain\""),
        ("remappings.txt", b"fees", "prefix=target"),
    ] {
        let folder = fixture("ledger");
        write(folder.path().join(file), text);
        refused_untouched(folder.path(), &[], words);
    }
}

#[test]
fn a_missing_compiler_says_how_to_get_it() {
    let options = ["--solc=0.8.97", "--solc-source=installed"];
    refused_untouched(
        fixture("ledger").path(),
        &options,
        "solc 0.8.97 is not available: install it",
    );
}

#[test]
fn one_read_only_file_stops_all_writes() {
    let folder = fixture("ledger");
    fs::set_permissions(folder.path().join("src/Owned.sol"), fs::Permissions::from_mode(0o444))
        .unwrap();
    refused_untouched(folder.path(), &[], "Owned.sol is read-only, so nothing was written");
}

#[test]
fn a_file_saved_during_the_audit_keeps_its_new_text() {
    let folder = project(&[("Meter.sol", METER)]);
    let source = folder.path().join("Meter.sol");
    // The compiler starts after the sources were read, so this `node` plays the user's editor.
    let script = format!(
        "#!/bin/sh\ngrep -q saved {source:?} || echo '// saved' >>{source:?}\nPATH=${{PATH#*:}} exec node \"$@\""
    );
    let tools = project(&[("node", &script)]);
    fs::set_permissions(tools.path().join("node"), fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", tools.path().display(), std::env::var("PATH").unwrap());
    Ran::of(command(&folder, &["--fix"]).env("PATH", path).env("GASWISE_CACHE_DIR", tools.path()))
        .refuses("Meter.sol changed during the audit");
    assert_eq!(read(&source), format!("{METER}// saved\n"));
    assert_eq!(contents(folder.path()).len(), 1);
}

#[test]
fn json_never_reaches_the_disk() {
    let folder = project(&[("Secret.sol", "contract Secret {}")]);
    let secret = folder.path().join("Secret.sol").display().to_string();
    for (source, words) in [
        (json!({"content": format!("import '{secret}';")}), "not among the sources"),
        (json!({"urls": [secret]}), "`urls` are not followed"),
    ] {
        write(folder.path().join("input.json"), json!({"sources": {"A.sol": source}}).to_string());
        audit(folder.path().join("input.json"), &[]).refuses(words);
    }
}

#[test]
fn a_target_that_is_no_source_is_refused() {
    let vyper = json!({"SourceCode": "x", "CompilerVersion": "vyper:0.3.7"}).to_string();
    let folder = project(&[
        ("notes.txt", "hello"),
        ("empty.sol", ""),
        ("other.json", "{}"),
        ("vyper.json", &vyper),
    ]);
    for (name, words) in [
        ("", "holds no Solidity source"),
        ("empty.sol", "holds no Solidity source"),
        ("gone.sol", "gone.sol: No such file"),
        ("notes.txt", "expected a .sol file"),
        ("other.json", "expected a .sol file"),
        ("vyper.json", "not a solc release"),
    ] {
        audit(folder.path().join(name), &[]).refuses(words);
    }
}

#[test]
fn past_its_budget_an_audit_is_partial_and_writes_nothing() {
    let folder = project(&[("Meter.sol", METER)]);
    let cache = project(&[]);
    let cache = format!("--cache-dir={}", cache.path().display());
    audit(&folder, &["--no-verify", &cache]).exits(0);
    let report: Report =
        audit(&folder, &["--fix", "--budget=0s", "--format=json", &cache]).exits(2).json();
    assert!(!report.complete && report.notes.concat().contains("time budget"));
    assert!(report.findings[0].reason.as_ref().unwrap().contains("time budget"));
    assert_eq!(read(folder.path().join("Meter.sol")), METER);
}

#[test]
fn a_test_that_does_not_compile_costs_only_a_note() {
    let folder = fixture("ledger");
    write(
        folder.path().join("test/Bad.t.sol"),
        "import '../src/Owned.sol'; contract Bad is Gone {}",
    );
    let report = super::report(folder, &["--no-verify"]);
    assert!(
        !report.findings.is_empty()
            && report.notes.concat().contains("1 test or script files: test/Bad.t.sol")
    );
}
