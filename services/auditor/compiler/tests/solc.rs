//! The real compilers from npm, and a native one played by a script behind a loopback mirror.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use alloy_primitives::hex;
use axum::{Router, routing::get};
use gaswise_compiler::{Error, Solc, SolcConfig, SolcSource, Version};
use gaswise_testkit::Server;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

const CURRENT: Version = Version::new(0, 8, 30);

/// No machine has it installed, so only the mirror can supply it.
const UNRELEASED: Version = Version::new(0, 8, 98);

fn input(source: &str) -> Value {
    json!({
        "language": "Solidity",
        "sources": {"A.sol": {"content": source}},
        "settings": {"outputSelection": {"*": {"*": ["evm.bytecode.object"]}}},
    })
}

fn from_npm(cache: &Path) -> Solc {
    let source = SolcSource::Npm;
    Solc::new(SolcConfig { source, cache_dir: cache.into(), ..SolcConfig::from_env() })
}

#[test]
fn every_kind_of_npm_package_compiles() {
    let cache = tempfile::tempdir().unwrap();
    let solc = from_npm(cache.path());
    for version in [Version::new(0, 5, 16), Version::new(0, 6, 12), CURRENT] {
        for name in ["A", "B"] {
            let output = solc.compile(&version, &input(&format!("/* é */ contract {name} {{}}")));
            let code = &output.unwrap()["contracts"]["A.sol"][name]["evm"]["bytecode"]["object"];
            assert!(code.as_str().unwrap().starts_with("6080"), "{version}");
        }
    }
}

#[test]
fn outputs_and_errors_come_from_the_cache_the_second_time() {
    let cache = tempfile::tempdir().unwrap();
    for expected_compiles in [2, 0] {
        let solc = from_npm(cache.path());
        solc.compile(&CURRENT, &input("contract A {}")).unwrap();
        let error = solc.compile(&CURRENT, &input("contract A {")).unwrap_err();
        assert!(error.to_string().contains("A.sol:1:13"), "{error}");
        assert_eq!(solc.compiles(), expected_compiles);
    }
}

/// A mirror whose one build answers with `answer`, listed under the hash of `listed_as`.
fn mirror(answer: &str, listed_as: Option<&str>, folder: &Path) -> (Server, SolcConfig) {
    let script = format!(
        "#!/bin/sh\n[ \"$1\" = --version ] && echo 'Version: {UNRELEASED}+commit.0' && exit\n\
         cat >/dev/null\n{answer}\n"
    );
    let hash = hex::encode_prefixed(Sha256::digest(listed_as.unwrap_or(&script)));
    let list = json!({"builds": [{"path": "solc", "version": UNRELEASED, "sha256": hash}]});
    let server = Server::start(
        Router::new()
            .route("/{platform}/list.json", get(async move || list.to_string()))
            .route("/{platform}/solc", get(async move || script)),
    );
    // Installs the TLS provider, as the binary does at its start.
    gaswise_testkit::client();
    let config = SolcConfig {
        source: SolcSource::Download,
        solc_dir: folder.join("solc"),
        cache_dir: folder.into(),
        download_url: server.url.clone(),
    };
    (server, config)
}

#[test]
fn a_downloaded_compiler_runs_and_stays_installed() {
    let folder = tempfile::tempdir().unwrap();
    let (server, config) = mirror("echo '{\"native\":true}'", None, folder.path());
    assert_eq!(
        Solc::new(config.clone()).compile(&UNRELEASED, &input("a")).unwrap()["native"],
        true
    );
    drop(server);
    let offline = Solc::new(SolcConfig { source: SolcSource::Installed, ..config });
    assert_eq!(offline.compile(&UNRELEASED, &input("b")).unwrap()["native"], true);
}

#[test]
fn a_download_with_another_hash_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let (_server, config) = mirror("echo {}", Some("another file"), folder.path());
    let error = Solc::new(config).compile(&UNRELEASED, &input("a")).unwrap_err();
    assert!(error.to_string().contains("SHA-256"), "{error}");
    assert!(!folder.path().join("solc/native-0.8.98").exists());
}

#[test]
fn a_compiler_that_hangs_is_stopped_at_the_deadline() {
    let folder = tempfile::tempdir().unwrap();
    let (_server, config) = mirror("exec sleep 600", None, folder.path());
    let deadline = Some(Instant::now() + Duration::from_millis(500));
    let result = Solc::new(config).compile_until(&UNRELEASED, &input("a"), deadline);
    assert!(matches!(result, Err(Error::OutOfTime)), "{result:?}");
}
