//! Keeps each realised mean wait at what its patience promises, as the chain drifts.

use std::collections::BTreeMap;

use gaswise_schemas::advice::{Patience, Policy};
use serde::{Deserialize, Serialize};

/// A miss is made up over about this many blocks, or this many deadlines if that is more. Faster
/// steering would undo the gain from waiting longer in a day's expensive hours.
const RESPONSE: (f64, f64) = (7200.0, 4.0);
/// The wait that is aimed at stays within a factor of two of the promised one.
const LARGEST_DEBT: f64 = std::f64::consts::LN_2;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Steering {
    block: u64,
    helms: BTreeMap<(u32, Policy, Patience), Helm>,
}

/// Follows a request at every block. Their mean wait is the mean number that are waiting
/// (Little's law), so one count stands for them all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Helm {
    waiting: u32,
    /// The log of the promised wait over the wait that is aimed at.
    debt: f64,
}

impl Steering {
    /// Whether the block is new. A height that a reorg repeats steers only once.
    pub fn enter(&mut self, block: u64) -> bool {
        let is_new = block > self.block;
        self.block = self.block.max(block);
        is_new
    }

    pub fn helm(&mut self, deadline_blocks: u32, policy: Policy, patience: Patience) -> &mut Helm {
        self.helms.entry((deadline_blocks, policy, patience)).or_default()
    }
}

impl Helm {
    /// The wait to ask of the calibration, in order to get the promised one.
    pub fn aim(&self, promise_blocks: f64) -> f64 {
        promise_blocks * (-self.debt).exp()
    }

    pub fn observe(&mut self, horizon: u32, submit_within: u32, promise_blocks: f64) {
        self.waiting = (self.waiting + 1).min(horizon - submit_within);
        if promise_blocks > 0.0 {
            let response = RESPONSE.0.max(RESPONSE.1 * f64::from(horizon));
            let miss = f64::from(self.waiting) / promise_blocks - 1.0;
            self.debt = (self.debt + miss / response).clamp(-LARGEST_DEBT, LARGEST_DEBT);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_calibration_that_is_off_by_half_is_steered_back() {
        let mut helm = Helm::default();
        for _ in 0..50_000 {
            let waiting = (1.5 * helm.aim(200.0)).round() as u32;
            helm.observe(1000, 1000 - waiting, 200.0);
        }
        assert_eq!(helm.waiting, 200);
    }
}
