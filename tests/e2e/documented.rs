//! Runs the commands that the README and the manual show, and follows their links.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use gaswise_testkit::{Anvil, Forge, Process, Sourcify, fees, kafka_hosts, root, unique_name};

use crate::{
    rig::{Build, Cluster},
    scripted_chat::{NAME, REASON, ScriptedChat, contract},
};

/// These build or test the project, which `tests/run` and `tests/install` cover, or need Docker.
const NOT_RUN_HERE: [&str; 4] = ["cargo ", "tests/", "infra/", "docker "];
/// Hosts in the manual, which must never be called.
const CHAT_SERVERS: [&str; 2] = ["http://localhost:11434/v1", "https://api.deepseek.com/v1"];

const WAGES_TEST: &str = r#"pragma solidity 0.8.30;
import "../src/Wages.sol";
contract WagesTest {
    bool public IS_TEST = true;
    function testAccrue() public { new Wages().accrue(3); }
}"#;

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let docs = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    docs.chain(["README.md", "CHANGELOG.md"].map(|name| root().join(name))).collect()
}

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &str) -> impl Iterator<Item = String> {
    page.lines().filter(|line| line.starts_with('#')).map(|line| {
        let title = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        title.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    })
}

/// Each `sh` block of a page, without the commands that are not run here.
fn scripts(page: &str) -> impl Iterator<Item = String> {
    page.split("```sh\n").skip(1).map(|rest| {
        let block = rest.split("```").next().unwrap().replace("\\\n", " ");
        let lines = block.lines().map(|line| line.replace("cargo run --release --", "gaswise"));
        Vec::from_iter(
            lines.filter(|line| !NOT_RUN_HERE.iter().any(|start| line.starts_with(start))),
        )
        .join("\n")
    })
}

/// The files that the manual's examples name.
fn furnish(folder: &Path) {
    let labels = r#"{"findings": [{"pattern": "1.3", "contract": "Wages", "function": null}]}"#;
    for (path, text) in [
        ("foundry.toml", "[profile.default]\noptimizer = true\n".into()),
        ("src/Wages.sol", contract("Wages")),
        ("test/Wages.t.sol", WAGES_TEST.into()),
        ("original/Wages.sol", contract("Wages")),
        (
            "rewritten/Wages.sol",
            contract("Wages").replace("public owner", "public immutable owner"),
        ),
        ("cases/wages/src/Wages.sol", contract("Wages")),
        ("cases/wages/labels.json", labels.into()),
    ] {
        fs::create_dir_all(folder.join(path).parent().unwrap()).unwrap();
        fs::write(folder.join(path), text).unwrap();
    }
    fees::write_csv(&folder.join("blocks.csv"), &fees::reverting(30_000, 1));
}

#[test]
fn every_link_in_the_docs_leads_somewhere() {
    let (mut links, mut broken) = (0, Vec::new());
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let prose = String::from_iter(text.split('`').step_by(2));
        let targets = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for target in targets.filter(|target| !target.contains("://")) {
            let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
            let path = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor = || anchors(&fs::read_to_string(&path).unwrap()).any(|a| a == anchor);
            links += 1;
            if !path.exists() || !(anchor.is_empty() || has_anchor()) {
                broken.push(format!("{}: {target}", page.display()));
            }
        }
    }
    assert!(links > 50 && broken.is_empty(), "of {links} links: {broken:#?}");
}

#[test]
fn every_command_in_the_docs_succeeds() {
    let (anvil, sourcify, chat) = (
        Anvil::start(&["--block-time", "1"]),
        Sourcify::start(),
        ScriptedChat::agreeing(NAME, REASON),
    );
    let address = Build::variant(0).verified_vault(&anvil, &sourcify);
    let forge = Forge::with_solc("0.8.30");
    // The fee falls until waiting gains nothing, so `wait` returns at once.
    anvil.mine(200);
    let cluster = Cluster::started(None, &["--relay", "--rpc-url", &anvil.url]);
    cluster.wait_for("/v1/advice", |advice| advice["action"] == "submit");

    let (mut commands, mut failures) = (0, String::new());
    for page in pages() {
        for script in scripts(&fs::read_to_string(&page).unwrap()) {
            let script =
                CHAT_SERVERS.iter().fold(script, |script, url| script.replace(url, &chat.url()));
            let script = script.replace("http://127.0.0.1:8650", &cluster.url);
            assert!(
                !script.contains("https://"),
                "{} would call an outside host:\n{script}",
                page.display()
            );
            commands += script.matches("gaswise ").count();

            let (folder, home) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
            furnish(folder.path());
            let mut shell = shell(&script);
            shell
                .current_dir(&folder)
                .env("XDG_DATA_HOME", home.path())
                .env("GASWISE_KB_DIR", home.path().join("kb"));
            shell.envs([
                ("RPC_URL", &anvil.url),
                ("ADDRESS", &address),
                ("KAFKA", &kafka_hosts()),
                ("DEEPSEEK_KEY", &"key".into()),
            ]);
            shell.envs([
                ("SERVER", &cluster.url),
                ("GASWISE_SOURCIFY_URL", &sourcify.url),
                ("GASWISE_TOPIC_PREFIX", &unique_name()),
            ]);
            shell.envs([("FIRST", "5"), ("LAST", "30")]).env("GASWISE_FORGE", &forge.path);
            let mut process = Process::start(&mut shell);
            if !process.wait().success() {
                failures += &format!("\n== {}\n{script}\n{}", page.display(), process.output());
            }
        }
    }
    assert!(failures.is_empty(), "{failures}");
    assert!(commands > 20, "only {commands} commands were found");
}

/// Servers end when their work is done, and take free ports. `cast`, which would send, only exists.
fn shell(script: &str) -> Command {
    let prelude = r#"
        set -e
        cast() { :; }
        curl() { command curl --silent --show-error --fail --noproxy '*' "$@"; }
        gaswise() {
            case "$1 $*" in
                run*) GASWISE_EXIT_WHEN_DONE=1 GASWISE_LISTEN=127.0.0.1:0 "$BINARY" "$@" ;;
                demo*) "$BINARY" demo --listen 127.0.0.1:0 ;;
                *--rpc-url*) "$BINARY" "$@" ;;
                advise* | wait*) GASWISE_SERVER=$SERVER "$BINARY" "$@" ;;
                *) "$BINARY" "$@" ;;
            esac
        }
    "#;
    let mut command = gaswise_testkit::gaswise("bash");
    command
        .arg("-c")
        .arg(format!("{prelude}\n{script}"))
        .env("BINARY", env!("CARGO_BIN_EXE_gaswise"));
    command
}
