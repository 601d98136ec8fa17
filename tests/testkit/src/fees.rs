//! Seeded chains of 12 s blocks whose base fee follows EIP-1559.

use std::{fmt::Write, path::Path};

use rand::{RngExt, SeedableRng, rngs::StdRng};

const GAS_LIMIT: u64 = 30_000_000;
const USUAL_FEE_WEI: f64 = 20e9;

/// Number, timestamp, base fee in wei, gas used and gas limit.
pub type Row = [u64; 5];

/// Demand falls as the fee rises, so waiting pays. One slot in a hundred is missed.
pub fn reverting(blocks: usize, seed: u64) -> Vec<Row> {
    chain(blocks, seed, |fee, noise| 0.5 + 0.5 * noise - 0.8 * (fee / USUAL_FEE_WEI).ln())
}

/// The next fee is the present one on average, whatever came before.
pub fn martingale(blocks: usize, seed: u64) -> Vec<Row> {
    chain(blocks, seed, |_, noise| 0.5 + 0.04 * noise)
}

pub fn write_csv(path: &Path, rows: &[Row]) {
    let mut text = String::from("number,timestamp,base_fee_per_gas,gas_used,gas_limit\n");
    for [number, time, fee, used, limit] in rows {
        writeln!(text, "{number},{time},{fee},{used},{limit}").expect("a string takes text");
    }
    std::fs::write(path, text).expect("the file can be written");
}

fn chain(blocks: usize, seed: u64, gas_ratio: impl Fn(f64, f64) -> f64) -> Vec<Row> {
    let mut rng = StdRng::seed_from_u64(seed);
    let (mut fee, mut time) = (USUAL_FEE_WEI, 1_700_000_003);
    let row = |number| {
        let ratio = gas_ratio(fee, rng.random_range(-1.0..1.0)).clamp(0.0, 1.0);
        time += if rng.random_bool(0.01) { 24 } else { 12 };
        let row = [number, time, fee as u64, (ratio * GAS_LIMIT as f64) as u64, GAS_LIMIT];
        fee *= 1.0 + (2.0 * ratio - 1.0) / 8.0;
        row
    };
    (1_000_000..).take(blocks).map(row).collect()
}
