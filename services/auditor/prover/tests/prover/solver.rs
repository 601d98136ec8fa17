//! Finding z3, fetching it, and doing without it.

use std::{fs, path::Path};

use axum::{Router, routing::get};
use gaswise_bytecode::ContractId;
use gaswise_prover::{Z3, Z3_VERSION, Z3Config};
use gaswise_testkit::{
    Server,
    solidity::{entries, project},
    tool,
};

use crate::{FILE, build, kind, optimized, prove};

const SUM: &str = "contract C { uint t;
    function f(uint a, uint b, uint c) external returns (uint) { t = a; require(a < b); b + c; return a + c; }
    function g() external view returns (uint) { return t + t; } }";

fn fetching(wheel: Vec<u8>, folder: &Path) -> Result<String, String> {
    let server = Server::start(Router::new().fallback(get(async move || wheel.clone())));
    let z3 = Z3::new(Z3Config {
        command: None,
        folder: folder.into(),
        download_url: Some(server.url.clone()),
    });
    let (command, version) = z3.find()?;
    command.starts_with(folder).then(|| version.into()).ok_or_else(|| "it is on the PATH".into())
}

#[test]
fn the_wheel_is_fetched_once_and_only_with_its_pinned_hash() {
    let (folder, wheels) = (project(&[]), tool("z3").parent().unwrap().with_file_name("wheel"));
    let wheel = fs::read(&entries(&wheels)[0]).unwrap();
    let refusal = fetching([&wheel[..], b"\0"].concat(), folder.path()).unwrap_err();
    if refusal == "it is on the PATH" {
        return eprintln!("skipped: this machine has a z3 on its PATH");
    }
    assert!(refusal.contains("hash is not the pinned one"), "{refusal}");
    assert_eq!(fetching(wheel, folder.path()).unwrap(), Z3_VERSION);
    assert_eq!(fetching(Vec::new(), folder.path()).unwrap(), Z3_VERSION);
}

#[test]
fn without_z3_only_what_needs_it_is_unknown() {
    let missing = Z3::new(Z3Config::at("/no/such/z3".into()));
    let verdict = |old, new, z3| {
        let sides = [SUM, &SUM.replace(old, new)].map(|source| build(source, optimized()));
        prove(sides.each_ref(), &ContractId::new(FILE, "C"), &[], z3)
    };
    assert_eq!(kind(&verdict("return t + t;", "uint u = t; return u + u;", &missing)), "proved");
    assert_eq!(
        kind(&verdict("return a + c;", "unchecked { return a + c; }", &crate::Z3)),
        "proved"
    );
    let proof = verdict("return a + c;", "unchecked { return a + c; }", &missing).proof;
    assert!(
        proof.result.name() == "unknown" && proof.detail.contains("z3 is missing"),
        "{proof:?}"
    );
    assert!(missing.why_missing().unwrap().contains("/no/such/z3"));
}
