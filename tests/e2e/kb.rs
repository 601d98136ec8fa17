//! `gaswise kb` on a base of one's own, with the real embedding model.

use std::path::Path;

use serde_json::Value;

const NAME: &str = "Long revert strings";
const SCENARIO: &str =
    "Error messages over 32 bytes bloat the deployed code; custom errors are smaller.";

/// The exit code, and what it printed.
fn kb(folder: &Path, arguments: &[&str]) -> (i32, String) {
    let output =
        crate::gaswise().arg("kb").args(arguments).env("GASWISE_KB_DIR", folder).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

fn json(folder: &Path, arguments: &[&str]) -> Value {
    let (code, output) = kb(folder, &[arguments, &["--format", "json", "--log", "off"]].concat());
    assert_eq!(code, 0, "{output}");
    serde_json::from_str(&output).unwrap()
}

#[test]
fn listing_and_showing_need_no_embedding_model() {
    let folder = tempfile::tempdir().unwrap();
    let without_model =
        |words: &[&str]| kb(folder.path(), &[words, &["--embedding-model", "none"]].concat());
    assert_eq!(without_model(&["list"]).1.lines().count(), 13);
    assert!(
        without_model(&["show", "1.2"])
            .1
            .starts_with("1.2 Redundant storage reads (storage, built-in)")
    );
    assert_eq!(without_model(&["show", "9.9"]), (2, "error: there is no pattern \"9.9\"\n".into()));
    assert!(without_model(&["search", "loops"]).1.contains("neither a folder nor a name"));
}

#[test]
fn an_entry_is_added_found_exported_removed_and_imported() {
    let folder = tempfile::tempdir().unwrap();
    let (base, export) = (folder.path().join("kb"), folder.path().join("export.json"));
    let export = export.to_str().unwrap();
    let hostile = format!("{NAME}\u{1b}[2J");
    let added = json(&base, &["add", "--name", &hostile, "--scenario", SCENARIO]);
    let id = added["id"].as_str().unwrap();
    assert_eq!(
        kb(&base, &["add", "--name", NAME, "--scenario", SCENARIO]),
        (1, format!("not added: {id} says the same\n"))
    );
    assert_eq!(
        json(&base, &["search", "wordy require messages make the bytecode big"])[0]["id"],
        id
    );
    assert!(!(kb(&base, &["list"]).1 + &kb(&base, &["show", id]).1).contains('\u{1b}'));

    assert_eq!(kb(&base, &["export", export]).0, 0);
    json(&base, &["remove", id]);
    assert_eq!(json(&base, &["list"]).as_array().unwrap().len(), 12);
    assert_eq!(kb(&base, &["import", export]).1, "1 added, 0 known already, 0 removed earlier\n");
    assert_eq!(json(&base, &["list"])[12]["scenario"], SCENARIO);
}
