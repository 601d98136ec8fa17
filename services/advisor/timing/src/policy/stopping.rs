//! Optimal stopping by Longstaff–Schwartz regression: submit when one more block is expected to
//! cost more than it saves, given the blocks left and a price on waiting.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    induction::Training,
    regressors::{FEATURES, Regressors, Row},
};
use crate::Quote;

/// The model is fitted on this many of the newest blocks.
pub const TRAINING_BLOCKS: usize = 120_000;
/// With fewer blocks than this, rank advises.
pub(crate) const LEAST_TRAINING_BLOCKS: usize = 7200;
/// A fit must have seen this many deadlines go by.
pub(crate) const DEADLINES_IN_TRAINING: usize = 8;

/// Prices of one block of waiting, in hundredths of a percent of the usual fee. Small ones serve
/// long deadlines, and negative ones the waits beyond the peak of the saving.
const PRICES: [f32; 28] = [
    800.0, 400.0, 200.0, 100.0, 55.0, 32.0, 20.0, 12.0, 7.0, 4.0, 2.0, 1.0, 0.5, 0.25, 0.1, 0.0,
    -0.1, -0.25, -0.5, -1.0, -2.0, -4.0, -8.0, -14.0, -24.0, -45.0, -100.0, -250.0,
];
/// Prices are fitted in groups of this many, side by side.
const GROUP: usize = PRICES.len() / 2;

/// Each regression serves the blocks left between two of these. Far from the deadline a block
/// more or less hardly matters, so a day needs only twenty regressions.
const KNOTS: [u32; 32] = {
    let (mut knots, mut i) = ([0; 32], 1);
    while i < knots.len() {
        knots[i] = if i < 5 { i as u32 } else { knots[i - 1] * 8 / 5 };
        i += 1;
    }
    knots
};

/// A frontier is traced at each price, and halfway between them.
pub(crate) const KNOBS: usize = 2 * PRICES.len() - 1;

/// A knob is a position among the prices, from impatient to patient.
pub(crate) fn knob(index: usize) -> f32 {
    index as f32 / 2.0
}

/// For each knot, feature and price, a coefficient of the cost of waiting.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stopping {
    coefficients: Vec<Vec<[f32; PRICES.len()]>>,
}

/// For each knot and price, what waiting one more block is expected to cost over submitting.
pub(crate) struct Costs(Vec<[f32; PRICES.len()]>);

impl Costs {
    pub fn submit_within(&self, knob: f32) -> u32 {
        KNOTS[usize::from(self.submitting(knob))]
    }

    /// How many knots submit. A request never submits while one with fewer blocks left waits.
    fn submitting(&self, knob: f32) -> u8 {
        let below = (knob as usize).min(PRICES.len() - 2);
        let share = knob - below as f32;
        let dear = |costs: &[f32; PRICES.len()]| {
            costs[below] + share * (costs[below + 1] - costs[below]) >= 0.0
        };
        self.0.iter().take_while(|costs| dear(costs)).count() as u8
    }
}

impl Stopping {
    /// Fits for requests with up to `horizon` blocks left. A longer horizon only adds knots.
    pub fn fit(quotes: &[Quote], tip_gwei: f64, horizon: u32) -> Self {
        let training = Training::new(quotes, tip_gwei);
        let count = KNOTS.partition_point(|knot| *knot < horizon).min(KNOTS.len() - 1);
        let knots = &KNOTS[1..=count];
        let groups: Vec<_> =
            PRICES.par_chunks(GROUP).map(|prices| training.induce(prices, knots)).collect();
        let coefficient = |knot: usize, feature: usize| {
            std::array::from_fn(|price| groups[price / GROUP][knot][(feature, price % GROUP)])
        };
        let at_knot = |knot| (0..FEATURES).map(|feature| coefficient(knot, feature)).collect();
        Self { coefficients: (0..count).map(at_knot).collect() }
    }

    pub fn costs(&self, row: &Row) -> Costs {
        let at_knot = |coefficients: &Vec<[f32; PRICES.len()]>| {
            let mut costs = [0.0; PRICES.len()];
            for (feature, by_price) in row.features.iter().zip(coefficients) {
                for (cost, coefficient) in costs.iter_mut().zip(by_price) {
                    *cost += feature * coefficient;
                }
            }
            costs
        };
        Costs(self.coefficients.iter().map(at_knot).collect())
    }
}

/// A model's decisions on a run of blocks, at every knob.
#[derive(Default)]
pub(crate) struct Sweep {
    /// By knob and block, how many knots submit.
    submitting: Vec<Vec<u8>>,
}

impl Sweep {
    /// Appends the decisions on `quotes`, which `regressors` must be about to see.
    pub fn extend(&mut self, model: &Stopping, regressors: &mut Regressors, quotes: &[Quote]) {
        self.submitting.resize(KNOBS, Vec::new());
        for chunk in quotes.chunks(4096) {
            let rows: Vec<Row> = chunk.iter().map(|quote| regressors.push(quote)).collect();
            let decide = |row| {
                let costs = model.costs(row);
                std::array::from_fn(|index| costs.submitting(knob(index)))
            };
            let decided: Vec<[u8; KNOBS]> = rows.par_iter().map(decide).collect();
            for (index, column) in self.submitting.iter_mut().enumerate() {
                column.extend(decided.iter().map(|by_knob| by_knob[index]));
            }
        }
    }

    /// [`Costs::submit_within`] at the knob with this index, on the block with this offset.
    pub fn submit_within(&self, knob: usize, offset: usize) -> u32 {
        KNOTS[usize::from(self.submitting[knob][offset])]
    }
}
