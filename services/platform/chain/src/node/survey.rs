//! Counts some contracts' usage of the last 24 hours once, from a bounded number of receipts.

use alloy_primitives::Address;
use gaswise_schemas::{
    Wei,
    usage::{DAY_S, DailyUsage, Survey},
};

use super::{Node, NodeError, NodeHeader, blocks::missing};

/// A day with more blocks is estimated from this many, evenly spaced.
const MAX_BLOCKS: u64 = 240;
/// With transactions in fewer of them, chance would set the estimate, so it is not scaled up.
const ENOUGH_HITS: u64 = 10;

impl Node {
    /// A transaction that shows several of the addresses counts once.
    pub fn survey(&self, addresses: &[Address]) -> Result<Survey, NodeError> {
        let head = self.head()?;
        let blocks = self.blocks_in_a_day(&head)?;
        let (blocks_read, mut seen, mut hits) = (blocks.min(MAX_BLOCKS), DailyUsage::default(), 0);
        for index in 0..blocks_read {
            let block = self.numbered(head.row.number - index * blocks / blocks_read)?;
            if block.transactions.is_empty() {
                continue;
            }
            let earlier = seen.transactions;
            for receipt in self.block_receipts(&block)? {
                if let Some(call) = receipt.calls().find(|call| addresses.contains(&call.to)) {
                    seen.add(call.gas, call.fee_wei);
                }
            }
            hits += u64::from(seen.transactions > earlier);
        }
        let scaled = blocks_read < blocks && hits >= ENOUGH_HITS;
        let scale = |sum: u128| match scaled {
            true => sum.saturating_mul(blocks.into()) / u128::from(blocks_read),
            false => sum,
        };
        let narrow = |sum: u64| scale(sum.into()).try_into().unwrap_or(u64::MAX);
        let usage = DailyUsage {
            transactions: narrow(seen.transactions),
            gas: narrow(seen.gas),
            fees_wei: Wei(scale(seen.fees_wei.0)),
        };
        Ok(Survey { usage, blocks, blocks_read, scaled })
    }

    /// It asks for no block that is much older, since a node may have dropped those.
    fn blocks_in_a_day(&self, head: &NodeHeader) -> Result<u64, NodeError> {
        let time_s = |block: &NodeHeader| block.row.timestamp.unwrap_or(0);
        let is_recent = |back: u64| match head.row.number.checked_sub(back) {
            Some(number) => {
                Ok(time_s(head).saturating_sub(time_s(&self.numbered(number)?)) < DAY_S)
            }
            None => Ok::<_, NodeError>(false),
        };
        let (mut recent, mut old) = (0, 1);
        while is_recent(old)? {
            (recent, old) = (old, old.saturating_mul(2));
        }
        while old - recent > 1 {
            let middle = recent.midpoint(old);
            *if is_recent(middle)? { &mut recent } else { &mut old } = middle;
        }
        Ok(old)
    }

    fn numbered(&self, number: u64) -> Result<NodeHeader, NodeError> {
        self.headers(number..=number)?.pop().ok_or_else(|| missing(number))
    }
}
