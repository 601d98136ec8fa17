//! What the relay knows of the chain now: the newest advice, and the node's own head.

use std::sync::Arc;

use alloy_primitives::B256;
use gaswise_chain::NodeHeader;
use gaswise_schemas::{Wei, advice::AdviceEvent, block::USUAL_CLOCK_OFFSET_S};

/// Ethereum's, for when there is no advice to tell the chain's own.
const ASSUMED_RISE: f64 = 0.125;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Block {
    pub number: u64,
    pub hash: B256,
    pub timestamp: u64,
    pub base_fee: Wei,
    pub gas_used: u64,
    pub gas_limit: u64,
}

impl From<&NodeHeader> for Block {
    fn from(header: &NodeHeader) -> Self {
        Self {
            number: header.row.number,
            hash: header.hash,
            timestamp: header.row.timestamp.unwrap_or(0),
            base_fee: Wei(header.row.base_fee_wei.into()),
            gas_used: header.row.gas_used,
            gas_limit: header.row.gas_limit,
        }
    }
}

#[derive(Clone, Default)]
pub struct Market {
    pub advice: Option<Arc<AdviceEvent>>,
    /// The advice that the topic held at start-up has been read.
    pub has_read_advice: bool,
    /// Absent while the relay has nothing to follow.
    pub head: Option<Block>,
    /// Rises whenever blocks that were seen may have been dropped.
    pub reorgs: u64,
}

impl Market {
    /// The newest block that either source knows.
    pub fn block(&self) -> u64 {
        let advised = self.advice.as_ref().map(|advice| advice.block);
        advised.max(self.head.map(|head| head.number)).unwrap_or(0)
    }

    /// The most that the base fee rises in one block, as a share.
    pub fn max_rise(&self) -> f64 {
        self.advice.as_ref().map_or(ASSUMED_RISE, |advice| advice.max_fee_rise_pct / 100.0)
    }

    /// The advice's, unless that lags. Then an estimate from the head, which counts on no fall.
    pub fn next_base_fee(&self) -> Option<Wei> {
        match (&self.advice, self.head) {
            (Some(advice), _) if advice.block == self.block() => Some(advice.base_fee_wei),
            (_, Some(head)) => {
                let excess = 2.0 * head.gas_used as f64 / head.gas_limit.max(1) as f64 - 1.0;
                Some(raised(head.base_fee, self.max_rise() * excess.max(0.0)))
            }
            _ => None,
        }
    }

    /// When a block was built, by our clock, in Unix milliseconds.
    pub fn time_of(&self, block: &Block) -> u64 {
        let offset_s = self.advice.as_ref().and_then(|advice| advice.clock_offset_s);
        let offset_s = offset_s.filter(|offset| offset.unsigned_abs() > USUAL_CLOCK_OFFSET_S);
        block.timestamp.saturating_sub_signed(offset_s.unwrap_or(0)).saturating_mul(1000)
    }
}

pub fn raised(fee: Wei, share: f64) -> Wei {
    Wei(fee.0.saturating_add((fee.0 as f64 * share).ceil() as u128))
}
