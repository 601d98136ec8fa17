//! What each knob of a policy did in each window.

use crate::market::Tally;

/// Means over the requests of a window, or over windows.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Outcome {
    /// From arrival to inclusion.
    pub wait_s: f64,
    pub saving_pct: f64,
    pub paid_more_pct: f64,
    pub saved_gwei: f64,
}

impl Outcome {
    pub fn of(tally: &Tally, block_time_s: f64) -> Self {
        Self {
            wait_s: block_time_s * tally.per_request(tally.blocks_to_land),
            saving_pct: tally.saving_pct(),
            paid_more_pct: 100.0 * tally.per_request(tally.paid_more),
            saved_gwei: (tally.at_once - tally.paid) / tally.requests as f64,
        }
    }

    pub fn add(&mut self, other: &Self, weight: f64) {
        self.wait_s += weight * other.wait_s;
        self.saving_pct += weight * other.saving_pct;
        self.paid_more_pct += weight * other.paid_more_pct;
        self.saved_gwei += weight * other.saved_gwei;
    }
}

/// Outcomes by window and knob.
pub(super) struct Frontier(pub Vec<Vec<Outcome>>);

impl Frontier {
    /// Adds the knobs of another frontier over the same windows.
    pub fn joined(mut self, other: &Self) -> Self {
        self.0.iter_mut().zip(&other.0).for_each(|(knobs, more)| knobs.extend(more));
        self
    }

    /// Each knob's mean over windows with these weights, by rising wait.
    pub fn curve(&self, weights: &[f64]) -> Vec<Outcome> {
        let mut curve = vec![Outcome::default(); self.0[0].len()];
        for (knobs, weight) in self.0.iter().zip(weights).filter(|(_, weight)| **weight > 0.0) {
            curve.iter_mut().zip(knobs).for_each(|(mean, outcome)| mean.add(outcome, *weight));
        }
        curve.sort_by(|a, b| a.wait_s.total_cmp(&b.wait_s));
        curve
    }
}
