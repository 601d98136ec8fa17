//! Real traffic: the `usage` and `samples` topics, and what edits would save on it.

use std::fmt;

use alloy_primitives::Address;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Event, Topic, Wei, contract::contract_key, job::job_id};

pub const DAY_S: u64 = 86_400;

/// The whole transactions that were sent to a contract, or in which it logged, in the last 24 hours
/// of block time. A contract that is an hour old has an hour's worth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DailyUsage {
    pub transactions: u64,
    pub gas: u64,
    /// What that gas cost its senders.
    pub fees_wei: Wei,
}

/// A record of the `usage` topic. It replaces the contract's earlier ones.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    pub chain_id: u64,
    #[schemars(with = "String")]
    pub address: Address,
    /// The newest block that had been counted.
    pub block: u64,
    #[serde(flatten)]
    pub day: DailyUsage,
}

impl Event for Usage {
    const TOPIC: Topic = Topic::Usage;

    fn key(&self) -> String {
        contract_key(self.chain_id, self.address)
    }
}

/// The contract that a sample was taken of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Sampled {
    pub chain_id: u64,
    #[schemars(with = "String")]
    pub address: Address,
    /// The contract's `job_id` at the time, which names the code that it ran.
    #[serde(deserialize_with = "job_id")]
    pub shared_job_id: String,
    pub is_proxy: bool,
    /// In Unix milliseconds. A contract's newest sample holds.
    pub taken_at_ms: u64,
}

/// A record of the `samples` topic: some of a contract's newest transactions, to audit it on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    #[serde(flatten)]
    pub of: Sampled,
    pub usage: DailyUsage,
    /// Newest first.
    pub calls: Vec<RecordedCall>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RecordedCall {
    pub block: u64,
    /// By its receipt.
    pub gas: u64,
    /// A line as `gaswise record` writes it.
    pub record: String,
}

impl Event for Sample {
    const TOPIC: Topic = Topic::Samples;

    fn key(&self) -> String {
        contract_key(self.of.chain_id, self.of.address)
    }
}

/// What a report's `patch` saves on a sample.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Measurement {
    #[serde(flatten)]
    pub of: Sampled,
    pub first_block: u64,
    pub last_block: u64,
    /// All of the sample's. One that did not replay counts as saving nothing.
    pub transactions: u64,
    pub gas: u64,
    pub saved_gas: u64,
}

/// What a report's `patch` would have saved in a day.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DailySaving {
    /// The sample's saving, scaled to `usage` by transactions or by gas, whichever gives less.
    pub gas_per_day: u64,
    /// That gas at the mean price that `usage` paid.
    pub wei_per_day: Wei,
    pub usage: DailyUsage,
    pub sample: Measurement,
}

/// Usage that was counted once, in some or all blocks of the last 24 hours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Survey {
    pub usage: DailyUsage,
    pub blocks: u64,
    /// Evenly spaced among `blocks`.
    pub blocks_read: u64,
    /// Whether `usage` is scaled up to all blocks. It is not if few of those read had any.
    pub scaled: bool,
}

/// What a patch would have saved in the last 24 hours, worked out as a `DailySaving` is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PerDay {
    pub gas: u64,
    pub wei: Wei,
    pub survey: Survey,
}

impl DailyUsage {
    pub fn add(&mut self, gas: u64, fee_wei: Wei) {
        self.transactions += 1;
        self.gas = self.gas.saturating_add(gas);
        self.fees_wei.0 = self.fees_wei.0.saturating_add(fee_wei.0);
    }

    /// What is saved on all of it, if a sample of these `transactions` and this `gas` saves `saved_gas`.
    pub fn saving(&self, transactions: u64, gas: u64, saved_gas: u64) -> (u64, Wei) {
        let scaled = |day: u64, sample: u64| {
            (u128::from(saved_gas) * u128::from(day)).checked_div(sample.into()).unwrap_or(0)
        };
        let gas =
            scaled(self.transactions, transactions).min(scaled(self.gas, gas)).min(self.gas.into());
        let wei = self.fees_wei.0.saturating_mul(gas).checked_div(self.gas.into()).unwrap_or(0);
        (gas as u64, Wei(wei))
    }
}

impl Sample {
    pub fn measurement(&self, saved_gas: u64) -> Measurement {
        let blocks = || self.calls.iter().map(|call| call.block);
        Measurement {
            of: self.of.clone(),
            first_block: blocks().min().unwrap_or(0),
            last_block: blocks().max().unwrap_or(0),
            transactions: self.calls.len() as u64,
            gas: self.calls.iter().fold(0, |sum: u64, call| sum.saturating_add(call.gas)),
            saved_gas,
        }
    }
}

impl Measurement {
    pub fn over(self, usage: DailyUsage) -> DailySaving {
        let (gas_per_day, wei_per_day) = usage.saving(self.transactions, self.gas, self.saved_gas);
        DailySaving { gas_per_day, wei_per_day, usage, sample: self }
    }
}

impl fmt::Display for DailySaving {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { gas_per_day, wei_per_day, usage, sample } = self;
        write!(
            f,
            "The patch would have saved {gas_per_day} gas, or {} ETH, on the {} transactions \
             of the last 24 hours. That is scaled from the {} gas that it saves on a sample of {}, \
             from blocks {} to {}.",
            ether(*wei_per_day),
            usage.transactions,
            sample.saved_gas,
            sample.transactions,
            sample.first_block,
            sample.last_block,
        )
    }
}

impl fmt::Display for PerDay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Survey { usage, blocks, blocks_read, scaled } = self.survey;
        let (gas, eth, count) = (self.gas, ether(self.wei), usage.transactions);
        write!(f, "In the last 24 hours that would have saved {gas} gas, or {eth} ETH, on ")?;
        match scaled {
            true => write!(
                f,
                "about {count} transactions, scaled from {blocks_read} of {blocks} blocks."
            ),
            false if blocks_read == blocks => write!(f, "{count} transactions."),
            false => write!(
                f,
                "the {count} transactions in {blocks_read} of {blocks} blocks, which are too few to scale from."
            ),
        }
    }
}

/// To the gwei.
fn ether(Wei(wei): Wei) -> String {
    const BILLION: u128 = 1_000_000_000;
    format!("{}.{:09}", wei / BILLION / BILLION, wei / BILLION % BILLION)
}

#[cfg(test)]
mod tests {
    use super::*;

    const GWEI: u128 = 1_000_000_000;

    /// Ten transactions of 50,000 gas, which save 2,000 each, over a day at 2 gwei.
    fn saving(transactions: u64, gas: u64) -> DailySaving {
        let of = Sampled {
            chain_id: 1,
            address: Address::ZERO,
            shared_job_id: "a".into(),
            is_proxy: false,
            taken_at_ms: 0,
        };
        let call = |block| RecordedCall { block, gas: 50_000, record: String::new() };
        let usage = DailyUsage { transactions, gas, fees_wei: Wei(2 * GWEI * u128::from(gas)) };
        Sample { of, usage, calls: (1..=10).map(call).collect() }.measurement(20_000).over(usage)
    }

    #[test]
    fn a_saving_is_scaled_by_transactions_or_by_gas_whichever_gives_less() {
        assert_eq!(saving(10, 500_000).gas_per_day, 20_000);
        assert_eq!(saving(100, 50_000_000).gas_per_day, 200_000);
        assert_eq!(saving(100, 2_500_000).gas_per_day, 100_000);
        assert_eq!((saving(0, 0).gas_per_day, saving(0, 0).wei_per_day), (0, Wei(0)));
    }

    #[test]
    fn the_sentence_gives_the_figures_and_the_sample() {
        assert_eq!(
            saving(100, 5_000_000).to_string(),
            "The patch would have saved 200000 gas, or 0.000400000 ETH, on the 100 transactions of \
             the last 24 hours. That is scaled from the 20000 gas that it saves on a sample of 10, \
             from blocks 1 to 10."
        );
    }
}
