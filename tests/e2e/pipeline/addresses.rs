//! `gaswise audit ADDRESS`.

use gaswise_testkit::{Anvil, Sourcify};
use serde_json::Value;

use super::{constant_fee, refusal};
use crate::rig::{Build, word};

#[test]
fn an_address_is_audited_through_its_proxy_and_checked_against_the_chain() {
    let (anvil, sourcify, build) = (Anvil::start(&[]), Sourcify::start(), Build::variant(0));
    let vault = build.verified_vault(&anvil, &sourcify);
    let (proxy, impostor) = (
        build.deploy(&anvil, "Proxy", &word(&vault)),
        Build::variant(1).deploy(&anvil, "Vault", ""),
    );
    build.verify(&sourcify, &impostor, "Vault");
    let command = |address: &str, chain: &[&str]| {
        let mut command = crate::gaswise();
        command
            .args(["audit", address, "--format", "json", "--sourcify-url", &sourcify.url])
            .args(chain);
        command
    };
    let audit = |address, chain| {
        serde_json::from_slice::<Value>(&command(address, chain).output().unwrap().stdout).unwrap()
    };
    let (by_id, by_node) = (&["--chain-id", "31337"][..], &["--rpc-url", &anvil.url][..]);

    assert_eq!(constant_fee(&audit(&vault, by_id))["status"], "verified");
    let proxied = audit(&proxy, by_node);
    assert_eq!(proxied["contracts"][0]["code_match"], "exact");
    assert!(
        proxied["findings"]
            .as_array()
            .unwrap()
            .iter()
            .all(|finding| finding["status"] == "rejected" || finding["needs"][0] != "layout")
    );
    assert_eq!(audit(&impostor, by_node)["contracts"][0]["code_match"], "different");

    assert!(refusal(&mut command(&vault, &[])).contains("--chain-id"));
    assert!(
        refusal(&mut command(&proxy, by_id))
            .contains("no explorer that was asked has verified source")
    );
    assert!(refusal(&mut command(&anvil.accounts[0], by_node)).contains("there is no contract at"));
}
