//! The topics that stages talk over.

use std::{fmt, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// The largest value that a topic carries, before compression.
pub const MAX_VALUE_BYTES: usize = 16 << 20;

/// A value that travels on one topic.
pub trait Event: Serialize + DeserializeOwned {
    /// The topic that carries it.
    const TOPIC: Topic;

    /// Events with one key stay in order, and compaction keeps the newest of them.
    fn key(&self) -> String;
}

/// A topic, without its prefix and version.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Topic {
    Blocks,
    Advice,
    Deployments,
    Contracts,
    AuditJobs,
    Reports,
    Patterns,
    DeadLetters,
    Usage,
    Samples,
    Transactions,
}

/// How long a topic keeps its records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retention {
    /// Every record, for this long.
    For(Duration),
    /// The newest record of each key, for good.
    Compacted,
}

impl Topic {
    pub const ALL: [Self; 11] = [
        Self::Blocks,
        Self::Advice,
        Self::Deployments,
        Self::Contracts,
        Self::AuditJobs,
        Self::Reports,
        Self::Patterns,
        Self::DeadLetters,
        Self::Usage,
        Self::Samples,
        Self::Transactions,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Blocks => "blocks",
            Self::Advice => "advice",
            Self::Deployments => "deployments",
            Self::Contracts => "contracts",
            Self::AuditJobs => "audit-jobs",
            Self::Reports => "reports",
            Self::Patterns => "patterns",
            Self::DeadLetters => "dead-letters",
            Self::Usage => "usage",
            Self::Samples => "samples",
            Self::Transactions => "transactions",
        }
    }

    pub fn retention(self) -> Retention {
        let days = |count: u64| Retention::For(Duration::from_secs(count * 86_400));
        match self {
            // Longer than the advisor's training range on a chain with 12 s blocks.
            Self::Blocks => days(60),
            Self::Advice => days(1),
            Self::Deployments | Self::AuditJobs | Self::Samples => days(7),
            Self::Contracts | Self::Reports | Self::Patterns | Self::Usage => Retention::Compacted,
            Self::DeadLetters | Self::Transactions => days(30),
        }
    }

    /// The partitions that a new Kafka topic gets.
    pub fn partitions(self) -> i32 {
        if self == Self::AuditJobs { 12 } else { 1 }
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
