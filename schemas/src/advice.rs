//! Fee timing: the `advice` topic, and the answers that are derived from it.

use std::{collections::BTreeMap, fmt};

use alloy_primitives::B256;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Event, Topic, Wei, block::BlockSource};

/// A record of the `advice` topic. The newest record replaces all earlier ones, even those for
/// higher blocks: that is how a reorg withdraws advice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AdviceEvent {
    pub chain_id: u64,
    /// The newest header seen. The advice is for the block after it.
    pub block: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub hash: Option<B256>,
    /// The header's time, in Unix seconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timestamp: Option<u64>,
    /// How far `timestamp` is ahead of the listener's clock; negative when it is behind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clock_offset_s: Option<i64>,
    pub source: BlockSource,
    /// When the listener got the header, in Unix milliseconds.
    pub received_at_ms: u64,
    pub block_time_s: f64,
    /// How many blocks before a deadline the advice turns to submit.
    pub margin_blocks: u32,
    /// The base fee of the next block.
    pub base_fee_wei: Wei,
    pub tip_wei: Wei,
    /// The tip once only the margin is left. Absent: twice `tip_wei`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline_tip_wei: Option<Wei>,
    /// The most that the chain's base fee rises in one block.
    pub max_fee_rise_pct: f64,
    /// The base fee moves too little for waiting to pay.
    pub flat_fee: bool,
    /// The fee is flat and the newest blocks are nearly empty, so this does not grow stale.
    #[serde(default)]
    pub idle: bool,
    /// Oldest first, ending with the next block's.
    pub recent_base_fees_gwei: Vec<f32>,
    pub signals: Signals,
    /// Nearest first.
    pub analogs: Vec<Analog>,
    /// By rising deadline. A deadline between two of them uses the shorter.
    pub deadlines: Vec<DeadlineDecisions>,
    pub scores: Vec<Score>,
}

impl Event for AdviceEvent {
    const TOPIC: Topic = Topic::Advice;

    fn key(&self) -> String {
        self.chain_id.to_string()
    }
}

/// What the policies see.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Signals {
    /// The share of the last 300 base fees that are at most the next one.
    pub rank: f32,
    /// The mean of the analogs' best savings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub analog_saving_pct: Option<f32>,
}

/// A past fee state like the present one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Analog {
    pub block: u64,
    /// In standard deviations of the features.
    pub distance: f32,
    pub base_fee_gwei: f32,
    /// The most that waiting up to 50 blocks would have saved.
    pub best_saving_pct: f32,
    /// The base fee 1 to 50 blocks later, as a change from `base_fee_gwei`.
    pub followed_pct: Vec<f32>,
}

/// Every policy's decisions for one deadline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DeadlineDecisions {
    pub deadline_blocks: u32,
    /// The policy whose decision is the advice.
    pub policy: Policy,
    /// A request submits if it has at most this many blocks left before the margin, counting no
    /// more than `deadline_blocks - margin_blocks`. A policy without enough history is absent.
    pub submit_within_blocks: BTreeMap<Policy, ByPatience<u32>>,
    /// What `policy` saved on recent blocks; 0 without enough history.
    pub expected_saving_pct: ByPatience<f32>,
    pub expected_wait_blocks: ByPatience<f32>,
}

/// Values for `low`, `medium` and `high` patience, in that order.
pub type ByPatience<T> = [T; 3];

/// What a request at every block would have paid by following one policy's live decisions, if
/// blocks over 95% full had refused it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Score {
    pub policy: Policy,
    pub patience: Patience,
    pub deadline_s: f64,
    pub requests: u64,
    pub saving_pct: f64,
    /// From arrival to submission.
    pub mean_wait_s: f64,
    pub promised_wait_s: f64,
    /// The saving beyond that of the rank rule at the same mean wait.
    pub gap_to_rank_pp: f64,
    /// The share of requests that paid more than they would have at once.
    pub paid_more_pct: f64,
    /// The share of requests that were included after their deadline.
    pub late_pct: f64,
}

/// The answer of `GET /v1/scoreboard`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Scoreboard {
    pub chain_id: u64,
    pub block: u64,
    /// Empty until the first request's deadline has passed.
    pub scores: Vec<Score>,
}

/// The answer of `GET /v1/advice`, and what `advise --format json` prints.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Advice {
    pub chain_id: u64,
    /// The newest header seen.
    pub block: u64,
    pub action: Action,
    pub policy: Policy,
    pub reason: Reason,
    /// No header has come for five block times, on a chain that is not idle.
    pub stale: bool,
    /// The deadline has passed.
    #[serde(default)]
    pub late: bool,
    /// The base fee of the next block.
    pub base_fee_wei: Wei,
    pub max_fee_per_gas_wei: Wei,
    pub max_priority_fee_per_gas_wei: Wei,
    /// The tip to pay if `wait_at_most_s` passes with no newer advice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline_tip_wei: Option<Wei>,
    /// What such requests saved on recent blocks, in proportion to the time left. 0 on submit.
    pub expected_saving_pct: f64,
    pub expected_wait_s: u64,
    /// Submit after this long even if no newer advice comes. Above the ceiling: the time left.
    pub wait_at_most_s: f64,
    pub block_time_s: f64,
    /// The most that the chain's base fee rises in one block.
    pub max_fee_rise_pct: f64,
    /// What each policy that has enough history would do.
    pub policies: BTreeMap<Policy, PolicyAdvice>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PolicyAdvice {
    pub action: Action,
}

/// An enum that prints as JSON spells it.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, JsonSchema)]
        pub enum $name {
            $($(#[$about])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.name())
            }
        }
    };
}
pub(crate) use words;

words! {
    Action {
        Submit = "submit",
        Wait = "wait",
    }
}

words! {
    /// A rule that decides when to submit.
    Policy {
        /// Submit when the fee is low among recent ones.
        Rank = "rank",
        /// Submit when similar past states offered little further saving.
        Knn = "knn",
        /// Submit when one more block is expected to cost more than it saves.
        Stopping = "stopping",
    }
}

words! {
    /// How much of its deadline a request waits on average: about 10%, 27% or 43%.
    Patience {
        Low = "low",
        Medium = "medium",
        High = "high",
    }
}

words! {
    /// What decided the action.
    Reason {
        Policy = "policy",
        /// Only the margin is left.
        Deadline = "deadline",
        /// The base fee moves too little for waiting to pay.
        FlatFee = "flat-fee",
        /// Headers have stopped coming.
        Stale = "stale",
        /// The base fee and the tip come to more than the request's ceiling.
        Ceiling = "ceiling",
    }
}

impl Policy {
    pub const ALL: [Self; 3] = [Self::Rank, Self::Knn, Self::Stopping];
}

impl Patience {
    pub const ALL: ByPatience<Self> = [Self::Low, Self::Medium, Self::High];

    /// The mean wait that it promises, as a share of the deadline.
    pub fn wait_share(self) -> f64 {
        match self {
            Self::Low => 0.10,
            Self::Medium => 0.27,
            Self::High => 0.43,
        }
    }
}
