//! The test kit's seeded chains, as rows of a block file.

use gaswise_schemas::block::BlockRow;
use gaswise_testkit::fees;

pub fn reverting(blocks: usize, seed: u64) -> Vec<BlockRow> {
    fees::reverting(blocks, seed).into_iter().map(row).collect()
}

pub fn martingale(blocks: usize, seed: u64) -> Vec<BlockRow> {
    fees::martingale(blocks, seed).into_iter().map(row).collect()
}

fn row([number, time, base_fee_wei, gas_used, gas_limit]: fees::Row) -> BlockRow {
    BlockRow { number, timestamp: Some(time), base_fee_wei, gas_used, gas_limit }
}
