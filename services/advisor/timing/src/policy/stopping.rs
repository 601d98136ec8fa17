//! Optimal stopping by Longstaff–Schwartz regression: submit when one more block is expected to
//! cost more than it saves, given the blocks left and a price on waiting.

use std::ops::Range;

use gaswise_schemas::advice::ByPatience;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    Decisions, Policy, Series, Sweep, Training,
    induction::Regression,
    regressors::{FEATURES, Regressors, Row},
};
use crate::{Quote, quote::newest};

/// The model is fitted on this many of the newest blocks.
pub const TRAINING_BLOCKS: usize = 120_000;
/// With fewer blocks than this, the built-in model advises.
pub(crate) const LEAST_TRAINING_BLOCKS: usize = 7200;
/// A fit must have seen this many deadlines go by.
pub(crate) const DEADLINES_IN_TRAINING: usize = 8;

/// A regression says nothing sound about a move far larger than any it has seen, as after a gap or
/// a change of rule. A jump is a log change above this, and above twice the past's large steps.
const LEAST_JUMP: f32 = 0.2;
/// Live, the model gives no decision for this many blocks after a jump, and rank advises.
const JUMP_BLOCKS: usize = 20;

/// Prices of one block of waiting, in hundredths of a percent of the usual fee. Small ones serve
/// long deadlines, and negative ones the waits beyond the peak of the saving.
pub(super) const PRICES: [f32; 28] = [
    800.0, 400.0, 200.0, 100.0, 55.0, 32.0, 20.0, 12.0, 7.0, 4.0, 2.0, 1.0, 0.5, 0.25, 0.1, 0.0,
    -0.1, -0.25, -0.5, -1.0, -2.0, -4.0, -8.0, -14.0, -24.0, -45.0, -100.0, -250.0,
];
/// The index of the price of zero.
pub(super) const FREE: usize = 15;
const _: () = assert!(PRICES[FREE] == 0.0);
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
const KNOBS: usize = 2 * PRICES.len() - 1;

/// For each feature and price, a coefficient of the cost of waiting.
pub(super) type Knot = Vec<[f32; PRICES.len()]>;

/// Its knob is a position among the prices, from impatient to patient.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Stopping {
    knots: Vec<Knot>,
    /// The regressors have seen the quotes for these blocks.
    seen: (u64, u64),
    regressors: Regressors,
    jump: f32,
    #[serde(skip)]
    newest: Option<Costs>,
}

/// For each knot and price, what waiting one more block is expected to cost over submitting.
#[derive(Clone, Debug)]
struct Costs(Vec<[f32; PRICES.len()]>);

impl Costs {
    /// How many knots submit. A request never submits while one with fewer blocks left waits.
    fn submitting(&self, knob: f32) -> u8 {
        let below = (knob as usize).min(PRICES.len() - 2);
        let share = knob - below as f32;
        let waiting_loses = |costs: &[f32; PRICES.len()]| {
            costs[below] + share * (costs[below + 1] - costs[below]) >= 0.0
        };
        self.0.iter().take_while(|costs| waiting_loses(costs)).count() as u8
    }
}

impl Policy for Stopping {
    fn fit(past: Series, training: &Training) -> Option<Self> {
        let Series { quotes, tip_gwei, .. } = past;
        let seen = &quotes[training.blocks.start..];
        let (mut knots, regressors) = rayon::join(
            || {
                fit_knots(
                    &[&quotes[training.blocks.clone()]],
                    tip_gwei,
                    training.fitted_horizon,
                    &[],
                )
            },
            || Regressors::after(seen, tip_gwei),
        );
        let wanted = knots_for(training.horizon);
        if knots.len() < wanted {
            let beyond = training.built_in.best_for(quotes).iter().take(wanted);
            knots.extend(beyond.skip(knots.len()).cloned());
        }
        let block = |quote: Option<&Quote>| quote.map_or(0, |quote| quote.block);
        let seen = (block(seen.first()), block(seen.last()));
        let jump = LEAST_JUMP.max(2.0 * large_step(newest(quotes, LEAST_TRAINING_BLOCKS)));
        Some(Self { knots, seen, regressors, jump, newest: None })
    }

    fn sweep(&self, series: Series, start: usize, _: u32, _: &[f32]) -> Sweep {
        let (before, quotes) = series.quotes.split_at(start);
        let mut regressors = if before.last().is_some_and(|quote| quote.block == self.seen.1) {
            self.regressors.clone()
        } else {
            let first = before.partition_point(|quote| quote.block < self.seen.0);
            Regressors::after(&before[first..], series.tip_gwei)
        };
        let knobs: [f32; KNOBS] = std::array::from_fn(|index| index as f32 / 2.0);
        let mut by_knob = vec![Vec::new(); KNOBS];
        for chunk in quotes.chunks(4096) {
            let rows: Vec<Row> = chunk.iter().map(|quote| regressors.push(quote)).collect();
            let decide = |row| {
                let costs = self.costs(row);
                knobs.map(|knob| costs.submitting(knob))
            };
            let decided: Vec<[u8; KNOBS]> = rows.par_iter().map(decide).collect();
            for (index, column) in by_knob.iter_mut().enumerate() {
                column.extend(decided.iter().map(|by_knob| by_knob[index]));
            }
        }
        Sweep { start, knobs: knobs.into(), decisions: Decisions::Levels(&KNOTS, by_knob) }
    }

    fn advance(&mut self, history: &[Quote]) {
        let unseen = &history[history.partition_point(|quote| quote.block <= self.seen.1)..];
        let mut last = None;
        for quote in unseen {
            (last, self.seen.1) = (Some(self.regressors.push(quote)), quote.block);
        }
        if let Some(row) = last {
            let is_calm = steps(newest(history, JUMP_BLOCKS + 1)).all(|step| step <= self.jump);
            self.newest = is_calm.then(|| self.costs(&row));
        }
    }

    fn submit_within(&self, _: Series, _: u32, knobs: ByPatience<f32>) -> Option<ByPatience<u32>> {
        let costs = self.newest.as_ref()?;
        Some(knobs.map(|knob| KNOTS[usize::from(costs.submitting(knob))]))
    }
}

impl Stopping {
    fn costs(&self, row: &Row) -> Costs {
        let at_knot = |coefficients: &Knot| {
            let mut costs = [0.0; PRICES.len()];
            for (feature, by_price) in row.features.iter().zip(coefficients) {
                for (cost, coefficient) in costs.iter_mut().zip(by_price) {
                    *cost += feature * coefficient;
                }
            }
            costs
        };
        Costs(self.knots.iter().map(at_knot).collect())
    }
}

/// The size of each log change of the fee.
fn steps(quotes: &[Quote]) -> impl Iterator<Item = f32> {
    quotes.windows(2).map(|pair| (pair[1].fee() / pair[0].fee()).ln().abs() as f32)
}

/// The step that only one block in a hundred exceeds.
pub(super) fn large_step(quotes: &[Quote]) -> f32 {
    let mut steps = Vec::from_iter(steps(quotes));
    steps.sort_unstable_by(f32::total_cmp);
    steps.get(steps.len() * 99 / 100).copied().unwrap_or(0.0)
}

/// How many knots serve requests with up to `horizon` blocks left.
pub(super) fn knots_for(horizon: u32) -> usize {
    KNOTS.partition_point(|knot| *knot < horizon).min(KNOTS.len() - 1)
}

/// Fits on all the periods together. A longer horizon only adds knots.
pub(super) fn fit_knots(
    periods: &[&[Quote]],
    tip_gwei: f64,
    horizon: u32,
    unused: &[Range<usize>],
) -> Vec<Knot> {
    let count = knots_for(horizon);
    if count == 0 {
        return Vec::new();
    }
    let regression = Regression::new(periods, tip_gwei, unused);
    let knots = &KNOTS[1..=count];
    let groups: Vec<_> =
        PRICES.par_chunks(GROUP).map(|prices| regression.induce(prices, knots)).collect();
    let coefficient = |knot: usize, feature: usize| {
        std::array::from_fn(|price| groups[price / GROUP][knot][(feature, price % GROUP)])
    };
    let at_knot = |knot| (0..FEATURES).map(|feature| coefficient(knot, feature)).collect();
    (0..count).map(at_knot).collect()
}
