//! What a caller may choose.

use std::{fmt, str::FromStr};

use crate::Error;

/// The rules and gas prices that transactions run under.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Fork {
    Shanghai,
    Cancun,
    #[default]
    Prague,
    Osaka,
}

impl Fork {
    pub fn name(self) -> &'static str {
        match self {
            Self::Shanghai => "shanghai",
            Self::Cancun => "cancun",
            Self::Prague => "prague",
            Self::Osaka => "osaka",
        }
    }

    /// The default fork, unless code built for this `evmVersion` needs a later one.
    pub fn for_evm_version(evm_version: Option<&str>) -> Self {
        evm_version.and_then(|name| name.parse().ok()).unwrap_or(Self::Prague).max(Self::Prague)
    }
}

impl fmt::Display for Fork {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Fork {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        [Self::Shanghai, Self::Cancun, Self::Prague, Self::Osaka]
            .into_iter()
            .find(|fork| fork.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| Error::UnknownFork(name.to_owned()))
    }
}

/// How long to search.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Effort {
    /// For each edit that a rule proposes.
    #[default]
    Quick,
    /// For rewrites that no analysis vouches for.
    Thorough,
}

/// How to explore an original.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub fork: Fork,
    /// ABI-encoded. Arguments are made up when there are none, or when these do not deploy.
    pub constructor_arguments: Option<Vec<u8>>,
    pub effort: Effort,
    pub seed: u64,
}

/// How to check one rewrite.
#[derive(Clone, Debug)]
pub struct Check {
    /// The saving is over one deployment and this many calls.
    pub calls: u64,
    pub effort: Effort,
    pub storage: StoragePolicy,
}

impl Default for Check {
    fn default() -> Self {
        Self { calls: 100, effort: Effort::Quick, storage: StoragePolicy::Declared(Vec::new()) }
    }
}

/// What it means when the two sides store different values.
#[derive(Clone, Debug)]
pub enum StoragePolicy {
    /// It is a difference, unless one of these explains it.
    Declared(Vec<Remap>),
    /// It is only a lead: the search goes on, looking for an effect that callers can see.
    Observed,
}

/// A state variable whose values are stored differently on purpose, such as a 1/2 lock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remap {
    pub variable: String,
    /// Each old value with its new one. `false` and `true` are 0 and 1.
    pub values: Vec<(u64, u64)>,
}
