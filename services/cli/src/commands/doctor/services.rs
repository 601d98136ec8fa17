//! The broker, the compiler and the explorers.

use alloy_primitives::{Address, address};
use gaswise_bus::Shutdown;
use gaswise_compiler::{Solc, SolcConfig};
use gaswise_engine::{Z3, Z3_VERSION};
use gaswise_explorer::{ExplorerSettings, Explorers, Lookup};
use gaswise_solidity::release::PREFERRED;
use serde_json::json;

use super::{Check, Outcome};
use crate::pipeline::{PipelineOptions, StageName};

/// It has this address on most chains, and verified source on most explorers.
const MULTICALL3: Address = address!("cA11bde05977b3631167028862bE2a173976CA11");

/// Connecting creates the missing topics, as `run` would.
pub fn broker(options: &PipelineOptions) -> Check {
    if options.bus.kafka.is_none() {
        return Check::ok("broker", "none is needed: the topics are kept in the data folder");
    }
    Check::of(
        "broker",
        options.bus.open(&Shutdown::default()).map(|_| "Kafka has every topic, with safe settings"),
        Outcome::Failed,
        "Check --kafka and the broker's advertised listeners. TLS and SASL are set with --kafka-property.",
    )
}

/// Installs the usual release, as the first audit would.
pub fn compiler(options: &PipelineOptions) -> Vec<Check> {
    let build = || -> anyhow::Result<String> {
        // With the user's cache, an earlier build would answer in the compiler's place.
        let empty = tempfile::tempdir()?;
        let solc =
            Solc::new(SolcConfig { cache_dir: empty.path().into(), ..options.compilers.config() });
        let sources = json!({"Doctor.sol": {"content": "contract Doctor {}"}});
        solc.compile(&PREFERRED, &json!({"language": "Solidity", "sources": sources}))?;
        Ok(format!("solc {PREFERRED} runs; other releases are fetched when source asks for them"))
    };
    let mend = "Let this machine reach binaries.soliditylang.org (or a mirror in --solc-url), install Node.js and npm, or put solc on the PATH.";
    Vec::from_iter(
        options
            .runs(StageName::Auditor)
            .then(|| Check::of("compiler", build(), Outcome::Failed, mend)),
    )
}

/// Fetches z3 if it is not here, as the first proof would.
pub fn solver(options: &PipelineOptions) -> Option<Check> {
    let z3 = Z3::new(options.compilers.z3().filter(|_| options.runs(StageName::Auditor))?);
    let mend = format!(
        "Name z3 {Z3_VERSION} with --z3, put it on the PATH, or give a mirror in --z3-url."
    );
    let found = match z3.find() {
        Ok((command, Z3_VERSION)) => Ok(format!("z3 {Z3_VERSION} runs, at {}", command.display())),
        Ok((_, other)) => Err(format!(
            "z3 {other} is not the pinned release, so proofs may differ from other machines'"
        )),
        Err(cause) => Err(format!("there is no z3, so fewer edits are proved: {cause}")),
    };
    Some(Check::of("solver", found, Outcome::Warning, &mend))
}

pub fn explorers(options: &PipelineOptions, chain_id: Option<u64>) -> Vec<Check> {
    let all = options.explorers.settings();
    if all.is_empty() || !options.runs(StageName::Resolver) {
        let mend = "To audit deployed contracts, the resolver needs --sourcify-url, --etherscan-key or --blockscout-url.";
        return vec![Check::new(Outcome::Skipped, "explorers", "none is used", mend)];
    }
    all.into_iter().map(|settings| explorer(settings, chain_id.unwrap_or(1))).collect()
}

fn explorer(settings: ExplorerSettings, chain_id: u64) -> Check {
    let name = settings.api.name().to_lowercase();
    let ask = || -> anyhow::Result<Lookup> {
        Ok(Explorers::new(&[settings])?.look_up(chain_id, MULTICALL3)?)
    };
    match ask() {
        Ok(Lookup::Unverified) => Check::new(
            Outcome::Warning,
            &name,
            format!("it answers, but has no source for Multicall3 on chain {chain_id}"),
            &format!("That is usual on a private chain. On a public one, check --{name}-url."),
        ),
        Ok(_) => Check::ok(&name, format!("it serves verified source for chain {chain_id}")),
        Err(cause) => Check::new(
            Outcome::Failed,
            &name,
            cause,
            &format!("Check --{name}-url and any key, or set --{name}-url off."),
        ),
    }
}
