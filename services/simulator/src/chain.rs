//! Blocks under EIP-1559's fee rule, with demand that wanders.

use std::{
    sync::{Mutex, PoisonError},
    time::UNIX_EPOCH,
};

use gaswise_schemas::block::BlockRow;
use gaswise_timing::FeeRule;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::HISTORY_BLOCKS;

/// Quicker than Ethereum's twelve, so that there is something to watch.
const BLOCK_TIME_S: u64 = 3;
const GAS_LIMIT: u64 = 30_000_000;
const USUAL_FEE_WEI: f64 = 12e9;

pub struct Chain {
    genesis_s: u64,
    state: Mutex<State>,
}

struct State {
    rows: Vec<BlockRow>,
    /// The logarithm of what senders will pay, over the usual fee.
    demand: f64,
    rng: StdRng,
}

fn now_s() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

impl Chain {
    pub fn new() -> Self {
        let state = State { rows: Vec::new(), demand: 0.0, rng: StdRng::seed_from_u64(1559) };
        Self {
            genesis_s: now_s().saturating_sub(HISTORY_BLOCKS * BLOCK_TIME_S),
            state: Mutex::new(state),
        }
    }

    pub fn head(&self) -> u64 {
        now_s().saturating_sub(self.genesis_s) / BLOCK_TIME_S
    }

    /// Any block up to the one after the head, whose base fee is known already.
    pub fn row(&self, number: u64) -> BlockRow {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let State { rows, demand, rng } = &mut *state;
        let rule = FeeRule::infer(&[]);
        for number in rows.len() as u64..=number {
            let base_fee_wei =
                rows.last().map_or(USUAL_FEE_WEI as u64, |parent| rule.next_base_fee_wei(parent));
            *demand = 0.995 * *demand + rng.random_range(-0.04..0.04);
            let pressure = *demand - (base_fee_wei as f64 / USUAL_FEE_WEI).ln();
            let fullness = (0.5 + 0.8 * pressure + rng.random_range(-0.35..0.35)).clamp(0.02, 1.0);
            let (timestamp, gas_used) = (
                Some(self.genesis_s + number * BLOCK_TIME_S),
                (fullness * GAS_LIMIT as f64) as u64,
            );
            rows.push(BlockRow { number, timestamp, base_fee_wei, gas_used, gas_limit: GAS_LIMIT });
        }
        rows[number as usize]
    }
}
