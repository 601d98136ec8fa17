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
use gaswise_explorer::{
    Api, Delegation, ExplorerSettings, Explorers, Lookup, Resolution, Target, Verdict,
};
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
    assert_eq!(source.delegation, Some(Delegation::To(Address::repeat_byte(1))));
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

const ASKED: Address = Address::repeat_byte(0xab);
const OTHER: Address = Address::repeat_byte(1);

/// Gives the first answer whose text is in the request, and otherwise 404.
fn routed(answers: Vec<(String, Value)>) -> Server {
    gaswise_testkit::client();
    let answer = move |uri: Uri| {
        let found = answers.iter().find(|(text, _)| uri.to_string().contains(text));
        std::future::ready(found.map(|(_, body)| Json(body.clone())).ok_or(StatusCode::NOT_FOUND))
    };
    Server::start(Router::new().fallback(answer))
}

fn verified(name: &str, more: Value) -> Value {
    let mut answer = etherscan_result(&format!("contract {name} {{}}"), "v0.8.30+commit.73712a01");
    answer["result"][0]["ConstructorArguments"] = "01".into();
    answer["result"][0].as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    answer
}

fn resolve(api: Api, server: &Server, code: Option<&'static [u8]>) -> Resolution {
    let target = Target { address: ASKED, code: code.map(Into::into), is_implementation: false };
    explorers(&[(api, server)]).resolve(10, &target).unwrap()
}

#[test]
fn no_facet_is_taken_for_the_whole_of_a_diamond() {
    let facets = vec![OTHER, Address::repeat_byte(2)];
    let sourcify = json!({
        "stdJsonInput": {"sources": {}},
        "compilation": {"compilerVersion": "0.8.30"},
        "proxyResolution": {"implementations": [{"address": facets[0]}, {"address": facets[1]}]},
    });
    let blockscout = json!({"ImplementationAddress": OTHER, "ImplementationAddresses": facets});
    for (api, answer, facets) in [
        (Api::Sourcify, sourcify, facets.clone()),
        (Api::Blockscout, verified("A", blockscout), facets.clone()),
        (Api::Etherscan, verified("DiamondStorage", json!({"Implementation": OTHER})), vec![OTHER]),
    ] {
        assert_eq!(resolve(api, &server(200, answer).0, None).verdict, Verdict::Diamond(facets));
    }
}

#[test]
fn a_twins_source_is_credited_to_it_and_its_arguments_are_dropped() {
    let similar = server(200, verified("A", json!({"SimilarMatch": OTHER}))).0;
    let blockscout = |details: Value| {
        let route = format!("/base/v2/smart-contracts/{ASKED:#x}?apikey={KEY}");
        routed(vec![(route, details), (format!("apikey={KEY}"), verified("A", json!({})))])
    };
    let twin = json!({"is_verified": false, "verified_twin_address_hash": OTHER});
    for (api, server, owner) in [
        (Api::Etherscan, similar, OTHER),
        (Api::Blockscout, blockscout(twin), OTHER),
        (Api::Blockscout, blockscout(json!({"is_verified": true})), ASKED),
    ] {
        let Verdict::Found { bundle, verified_at } = resolve(api, &server, None).verdict else {
            panic!("no source")
        };
        assert_eq!((verified_at, bundle.constructor_arguments.is_some()), (owner, owner == ASKED));
    }
    let nameless = blockscout(json!({"deployed_bytecode": "0x00"}));
    assert_eq!(resolve(Api::Blockscout, &nameless, None).verdict, Verdict::Unverified);
}

#[test]
fn an_implementations_source_that_blockscout_gives_for_a_proxy_is_behind_that_proxy() {
    let details = json!({"is_verified": false, "implementations": [{"address_hash": OTHER}]});
    let blockscout = routed(vec![
        (format!("smart-contracts/{ASKED:#x}"), details),
        ("getsourcecode".into(), verified("A", json!({}))),
    ]);
    let Resolution { implementation, verdict } = resolve(Api::Blockscout, &blockscout, None);
    assert_eq!(implementation, Some(OTHER));
    assert!(
        matches!(verdict, Verdict::Found { bundle, verified_at: OTHER } if bundle.behind_proxy)
    );
}

#[test]
fn code_that_cannot_delegate_is_no_proxy_whatever_an_explorer_says() {
    let etherscan = server(200, verified("A", json!({"Implementation": OTHER}))).0;
    assert_eq!(resolve(Api::Etherscan, &etherscan, Some(&[0xf4])).implementation, Some(OTHER));
    assert_eq!(resolve(Api::Etherscan, &etherscan, Some(&[0xf1])).implementation, None);
}

#[test]
fn a_daily_limit_is_waited_out_until_midnight_and_other_explorers_still_serve() {
    let daily = json!({"status": "0", "result": "Max daily rate limit reached. 100000 (100%) of 100000 day/limit"});
    let (spare, _) = server(200, verified("A", json!({})));
    for (api, status, answer) in
        [(Api::Etherscan, 200, daily), (Api::Blockscout, 402, json!({"error": "Out of credits"}))]
    {
        let (limited, calls) = server(status, answer);
        let explorers = explorers(&[(api, &limited), (Api::Etherscan, &spare)]);
        assert!((0..3).all(|_| matches!(explorers.look_up(1, ASKED), Ok(Lookup::Found(_)))));
        let pause = explorers.paused().unwrap();
        assert!(pause.is_limited && pause.to_string().contains("midnight UTC"), "{pause}");
        assert_eq!(calls.load(Ordering::Relaxed), 1);
    }
}
