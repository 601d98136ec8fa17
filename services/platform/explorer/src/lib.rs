//! Fetches verified source from Sourcify, Etherscan and Blockscout. Calls block, keep to each
//! service's rate, and put no key in an error.
//!
//! This crate knows nothing of schedules or audits.

mod blockscout;
mod etherscan;
mod resolve;
mod service;
mod sourcify;

use alloy_primitives::Address;
use gaswise_http::BadUrl;
use gaswise_schemas::job::SourceBundle;
pub use resolve::{Resolution, Target, Verdict};
use serde_json::Value;
use service::Service;

pub const SOURCIFY_URL: &str = "https://sourcify.dev/server";
pub const ETHERSCAN_URL: &str = "https://api.etherscan.io/v2/api";
pub const BLOCKSCOUT_URL: &str = "https://api.blockscout.com/v2/api";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Sourcify,
    Etherscan,
    Blockscout,
}

/// How to reach one explorer.
#[derive(Clone)]
pub struct ExplorerSettings {
    pub api: Api,
    pub url: String,
    pub key: Option<String>,
    /// Absent: the service's free rate, or no limit for a Sourcify on loopback.
    pub calls_per_second: Option<f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Lookup {
    Found(Box<Source>),
    /// It has no source of its own, but the explorer knows where it delegates.
    Proxy(Delegation),
    /// Nobody has verified it so far.
    Unverified,
    /// Verified, but not in a form that can be audited, for this reason.
    Unusable(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub bundle: SourceBundle,
    /// The contract with the same code whose source this is, if it is not the address's own.
    pub twin: Option<Address>,
    pub delegation: Option<Delegation>,
}

impl Source {
    /// A twin was deployed with arguments of its own.
    fn borrow_from(&mut self, twin: Address) {
        (self.twin, self.bundle.constructor_arguments) = (Some(twin), None);
    }
}

/// Where an explorer believes that a contract, a proxy, delegates.
#[derive(Clone, Debug, PartialEq)]
pub enum Delegation {
    To(Address),
    Facets(Vec<Address>),
}

impl Delegation {
    fn of(proxy: Address, listed: impl Iterator<Item = Address>, is_diamond: bool) -> Option<Self> {
        let mut listed = Vec::from_iter(listed.filter(|address| *address != proxy));
        listed.sort();
        listed.dedup();
        match listed[..] {
            [] => None,
            [only] if !is_diamond => Some(Self::To(only)),
            _ => Some(Self::Facets(listed)),
        }
    }
}

fn address_in(field: &Value) -> Option<Address> {
    field.as_str()?.trim().parse().ok().filter(|address: &Address| !address.is_zero())
}

/// An explorer gave no verdict, and none of the others had the source. Asking later may help.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Unavailable {
    cause: String,
    /// It works, and has asked for a pause or has used up the day's calls.
    pub is_limited: bool,
}

/// Explorers in the order in which they are asked.
pub struct Explorers(Vec<Service>);

impl Explorers {
    pub fn new(settings: &[ExplorerSettings]) -> Result<Self, BadUrl> {
        settings.iter().map(Service::new).collect::<Result<_, _>>().map(Self)
    }

    /// The first explorer that is waiting out a limit.
    pub fn paused(&self) -> Option<Unavailable> {
        self.0.iter().find_map(|service| service.check_pause().err())
    }

    /// What explorers have for this very address. [`Explorers::resolve`] also follows proxies.
    pub fn look_up(&self, chain_id: u64, address: Address) -> Result<Lookup, Unavailable> {
        let mut outcome = Ok(Lookup::Unverified);
        for service in &self.0 {
            let answer = match service.api {
                Api::Sourcify => sourcify::look_up(service, chain_id, address),
                Api::Etherscan => etherscan::look_up(service, chain_id, address),
                Api::Blockscout => blockscout::look_up(service, chain_id, address),
            };
            service.count(&answer);
            match answer {
                Ok(Lookup::Found(_) | Lookup::Proxy(_)) => return answer,
                Ok(Lookup::Unverified) => {}
                other if outcome.is_ok() => outcome = other,
                _ => {}
            }
        }
        outcome
    }
}
