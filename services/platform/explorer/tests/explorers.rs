//! The clients' logic, against scripted servers.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering},
};

use alloy_primitives::Address;
use axum::{
    Json, Router,
    http::{StatusCode, Uri},
};
use gaswise_explorer::{Api, ExplorerSettings, Explorers, Lookup};
use gaswise_testkit::Server;
use serde_json::{Value, json};

const KEY: &str = "S3CRETKEY";

/// Answers every request alike, with `$URI` replaced by the request's, and counts them.
fn server(status: u16, body: Value) -> (Server, Arc<AtomicU32>) {
    gaswise_testkit::client();
    let calls = Arc::new(AtomicU32::new(0));
    let counted = calls.clone();
    let answer = move |uri: Uri| async move {
        counted.fetch_add(1, Ordering::Relaxed);
        let body: Value =
            serde_json::from_str(&body.to_string().replace("$URI", &uri.to_string())).unwrap();
        (StatusCode::from_u16(status).unwrap(), [("retry-after", "600")], Json(body))
    };
    (Server::start(Router::new().fallback(answer)), calls)
}

fn explorers(servers: &[(Api, &Server)]) -> Explorers {
    let settings = servers.iter().map(|(api, server)| ExplorerSettings {
        api: *api,
        url: format!("{}/base/", server.url),
        key: Some(KEY.into()),
        calls_per_second: Some(1000.0),
    });
    Explorers::new(&settings.collect::<Vec<_>>()).unwrap()
}

fn look_up(servers: &[(Api, &Server)]) -> Result<Lookup, String> {
    explorers(servers).look_up(10, Address::repeat_byte(0xab)).map_err(|error| error.to_string())
}

fn etherscan_result(source: &str, compiler: &str) -> Value {
    json!({"status": "1", "result": [{"SourceCode": source, "ContractName": "A", "CompilerVersion": compiler}]})
}

#[test]
fn sourcify_gives_source_settings_arguments_and_code() {
    let answer = json!({
        "match": "exact_match",
        "stdJsonInput": {"sources": {"A.sol": {"content": "$URI"}}},
        "compilation": {"language": "Solidity", "compilerVersion": "0.8.30+commit.73712a01", "fullyQualifiedName": "A.sol:A"},
        "creationBytecode": {"transformationValues": {"constructorArguments": "0x01"}},
        "runtimeBytecode": {"onchainBytecode": "0x6000"},
        "proxyResolution": {"isProxy": true, "implementations": [{"address": Address::repeat_byte(1)}]},
    });
    let Ok(Lookup::Found(source)) = look_up(&[(Api::Sourcify, &server(200, answer).0)]) else {
        panic!("no source")
    };
    let asked = source.bundle.input["sources"]["A.sol"]["content"].as_str().unwrap();
    assert!(
        asked.starts_with(&format!(
            "/base/v2/contract/10/0x{}?fields=stdJsonInput",
            "ab".repeat(20)
        )),
        "{asked}"
    );
    assert_eq!(
        (source.bundle.compiler.as_deref(), source.bundle.target.as_deref()),
        (Some("0.8.30"), Some("A.sol:A"))
    );
    assert_eq!(source.bundle.constructor_arguments.unwrap()[..], [1]);
    assert_eq!(source.bundle.deployed_code.unwrap()[..], [0x60, 0]);
    assert_eq!(source.implementation, Some(Address::repeat_byte(1)));
}

#[test]
fn the_next_explorer_is_asked_when_one_lacks_the_source_or_fails() {
    let (etherscan, _) = server(200, etherscan_result("contract A {}", "v0.8.30+commit.73712a01"));
    for status in [404, 500] {
        let (sourcify, _) = server(status, json!({"match": null}));
        assert!(matches!(
            look_up(&[(Api::Sourcify, &sourcify), (Api::Etherscan, &etherscan)]),
            Ok(Lookup::Found(_))
        ));
    }
}

#[test]
fn a_failure_is_never_taken_for_missing_source() {
    let (etherscan, _) = server(200, etherscan_result("", ""));
    assert_eq!(look_up(&[(Api::Etherscan, &etherscan)]), Ok(Lookup::Unverified));
    let error =
        look_up(&[(Api::Sourcify, &server(503, json!({})).0), (Api::Etherscan, &etherscan)])
            .unwrap_err();
    assert!(error.contains("Sourcify") && error.contains("503"), "{error}");
}

#[test]
fn a_refusal_that_repeats_the_request_shows_no_key() {
    let (etherscan, _) = server(
        200,
        json!({"status": "0", "message": "NOTOK", "result": "Invalid API Key in $URI"}),
    );
    let error = look_up(&[(Api::Etherscan, &etherscan)]).unwrap_err();
    assert!(
        error.contains("Invalid API Key") && error.contains("chainid=10") && !error.contains(KEY),
        "{error}"
    );
}

#[test]
fn nothing_is_sent_during_a_pause_that_the_service_asked_for() {
    let (sourcify, calls) = server(429, json!({}));
    let explorers = explorers(&[(Api::Sourcify, &sourcify)]);
    assert!((0..3).all(|_| explorers.look_up(1, Address::ZERO).is_err()));
    assert_eq!(calls.load(Ordering::Relaxed), 1);
}

#[test]
fn another_language_is_unusable() {
    let (etherscan, _) = server(200, etherscan_result("# vyper", "vyper:0.3.10"));
    assert!(matches!(look_up(&[(Api::Blockscout, &etherscan)]), Ok(Lookup::Unusable(_))));
}
