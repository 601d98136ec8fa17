//! What a refit produces: the stopping model, the analogs, and which knob gives which wait.

use std::collections::BTreeMap;

use gaswise_schemas::advice::Policy;
use serde::{Deserialize, Serialize};

use super::{Settings, conditions};
use crate::{
    Inclusion, Quote, State,
    answer::whole_blocks,
    market::{Market, Tally, interpolate, submissions},
    policy::{
        knn::{ExactKnn, Library, Scale},
        quantiles, rank,
        regressors::Regressors,
        stopping::{self, DEADLINES_IN_TRAINING, LEAST_TRAINING_BLOCKS, Stopping, Sweep},
        under_threshold,
    },
    question::LONGEST_DEADLINE,
    quote::unbroken,
};

/// With fewer blocks than this there is nothing to calibrate on, and [`Plan::default`] serves.
pub const LEAST_FIT_BLOCKS: usize = 600;

/// The grid, in blocks. With 12 s blocks it has 1, 2, 3, 4, 5, 10, 15, 20, 30 and 45 minutes, and
/// 1, 2, 3, 4, 6, 12, 18 and 24 hours.
const DEADLINES: [u32; 26] = [
    4, 5, 7, 10, 15, 20, 25, 35, 50, 75, 100, 150, 225, 300, 450, 600, 900, 1200, 1800, 2700, 3600,
    5400, 7200, 10_800, 21_600, 43_200,
];
/// Knobs are calibrated on this many of the newest blocks, or on as many deadlines if that is more.
const CALIBRATION: (usize, usize) = (21_600, 8);
/// A deadline is offered once the blocks to calibrate on hold this many of it.
const LEAST_DEADLINES: usize = 2;
/// The thresholds to try for rank, and as quantiles of its signal for kNN.
const THRESHOLDS: [f32; 26] = [
    1.0, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.42, 0.35, 0.29, 0.23, 0.18, 0.14, 0.1, 0.07, 0.05, 0.035,
    0.02, 0.012, 0.007, 0.0035, 0.002, 0.001, 0.0005, 0.0002, 0.0,
];
/// Rank thresholds and the shares of a 50-block deadline that they typically wait on Ethereum.
const USUAL_RANK_CURVE: [(f32, f64); 5] =
    [(1.0, 0.0), (0.72, 0.10), (0.35, 0.27), (0.13, 0.43), (0.0, 0.94)];

/// Everything that the policies need besides the newest quotes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub(super) last_block: u64,
    pub(super) tip_gwei: f64,
    pub(super) scale: Option<Scale>,
    /// The model, and its regressors as of `last_block`.
    pub(super) stopping: Option<(Stopping, Regressors)>,
    /// Every deadline has a curve for rank.
    pub(super) deadlines: BTreeMap<u32, BTreeMap<Policy, Curve>>,
}

/// A plan, and the analogs that the caller must index for it.
pub struct Fit {
    pub plan: Plan,
    /// Blocks and their standardised states.
    pub analogs: Vec<(u64, State)>,
}

/// What each knob of a policy did on recent blocks, by rising wait.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Curve(Vec<Point>);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Point {
    knob: f32,
    wait_blocks: f64,
    saving_pct: f64,
}

impl Curve {
    pub fn knob(&self, wait_blocks: f64) -> f32 {
        interpolate(&self.0, wait_blocks, |point| (point.wait_blocks, point.knob.into())) as f32
    }

    pub fn saving_pct(&self, wait_blocks: f64) -> f64 {
        interpolate(&self.0, wait_blocks, |point| (point.wait_blocks, point.saving_pct))
    }
}

/// Rank with its usual thresholds, which promises no saving.
impl Default for Plan {
    fn default() -> Self {
        let usual = |deadline: u32| {
            let point = |(knob, share)| Point {
                knob,
                wait_blocks: share * f64::from(deadline),
                saving_pct: 0.0,
            };
            (deadline, [(Policy::Rank, Curve(USUAL_RANK_CURVE.map(point).into()))].into())
        };
        let deadlines =
            DEADLINES.into_iter().take_while(|blocks| *blocks <= 50).map(usual).collect();
        Self { last_block: 0, tip_gwei: 0.0, scale: None, stopping: None, deadlines }
    }
}

impl Plan {
    pub(super) fn for_rank(quotes: &[Quote], settings: Settings) -> Self {
        let mut plan = Self::default();
        if quotes.len() < LEAST_FIT_BLOCKS {
            return plan;
        }
        let bench = Bench::new(quotes, settings);
        (plan.last_block, plan.tip_gwei) = (quotes[quotes.len() - 1].block, bench.tip_gwei);
        let day = whole_blocks(LONGEST_DEADLINE.as_secs_f64(), conditions::block_time_s(quotes));
        let mut ranks = (0, Vec::new());
        for deadline in DEADLINES.into_iter().take_while(|blocks| *blocks <= day) {
            let (start, lookback) = (bench.start(deadline), rank::lookback(deadline));
            if ranks.0 != lookback {
                ranks = (lookback, rank::of_each(quotes, start, lookback));
            }
            let decide =
                |knob: usize, offset: usize| under_threshold(ranks.1[offset], THRESHOLDS[knob]);
            if let Some(curve) = bench.curve(deadline, start, &THRESHOLDS, decide) {
                plan.deadlines.insert(deadline, [(Policy::Rank, curve)].into());
            }
        }
        plan
    }

    /// Gives the policy a curve at each deadline that it can serve.
    fn calibrate(&mut self, policy: Policy, curve: impl Fn(u32) -> Option<Curve>) {
        for (deadline, curves) in &mut self.deadlines {
            curves.extend(curve(*deadline).map(|curve| (policy, curve)));
        }
    }
}

impl Fit {
    /// Fits every policy that `quotes` are enough for. It takes a second or two on a full range.
    pub fn new(quotes: &[Quote], settings: Settings) -> Self {
        let mut plan = Plan::for_rank(quotes, settings);
        if quotes.len() < LEAST_FIT_BLOCKS {
            return Self { plan, analogs: Vec::new() };
        }
        let bench = Bench::new(quotes, settings);
        let library = Library::new(quotes, bench.settled);
        // The blocks that calibrate kNN must not find themselves among its analogs.
        let start = bench.start(0).max(quotes.len() / 2);
        if let Some(knn) = ExactKnn::new(&library, quotes, start, bench.tip_gwei) {
            let signals = knn.signals(quotes, start..quotes.len());
            let knobs = quantiles(&signals, THRESHOLDS.into_iter());
            let decide = |knob: usize, offset: usize| under_threshold(signals[offset], knobs[knob]);
            plan.calibrate(Policy::Knn, |deadline| bench.curve(deadline, start, &knobs, decide));
            plan.scale = Some(library.scale);
        }

        let served = |deadline: &u32| *deadline as usize * DEADLINES_IN_TRAINING <= quotes.len();
        let longest = plan.deadlines.keys().copied().rfind(served);
        if let Some(longest) = longest.filter(|_| quotes.len() >= LEAST_TRAINING_BLOCKS) {
            let model = Stopping::fit(quotes, bench.tip_gwei, longest);
            let first = bench.start(longest);
            let mut regressors = Regressors::after(&quotes[..first], bench.tip_gwei);
            let mut sweep = Sweep::default();
            sweep.extend(&model, &mut regressors, &quotes[first..]);
            let knobs: [f32; stopping::KNOBS] = std::array::from_fn(stopping::knob);
            plan.calibrate(Policy::Stopping, |deadline| {
                let start = served(&deadline).then(|| bench.start(deadline))?;
                let decide = |knob, offset| sweep.submit_within(knob, start - first + offset);
                bench.curve(deadline, start, &knobs, decide)
            });
            plan.stopping = Some((model, regressors));
        }
        let blocks = library.indices.iter().map(|index| quotes[*index].block);
        Self { plan, analogs: blocks.zip(library.states).collect() }
    }
}

/// Tries knobs on recent blocks. Full blocks refuse, so that the savings are not flattered.
struct Bench<'q> {
    quotes: &'q [Quote],
    market: Market,
    tip_gwei: f64,
    margin_blocks: u32,
    /// Signals before this index look back on too little.
    settled: usize,
}

impl<'q> Bench<'q> {
    fn new(quotes: &'q [Quote], settings: Settings) -> Self {
        let tip_gwei = conditions::tip_wei(quotes, settings.tip_wei) as f64 / 1e9;
        let market = Market::new(quotes, tip_gwei, Inclusion::FullBlocksRefuse);
        let settled = rank::LOOKBACK.min(quotes.len() / 8);
        Self { quotes, market, tip_gwei, margin_blocks: settings.margin_blocks, settled }
    }

    /// The first index that calibrates a deadline.
    fn start(&self, deadline: u32) -> usize {
        let blocks = CALIBRATION.0.max(CALIBRATION.1 * deadline as usize);
        self.quotes.len().saturating_sub(blocks).max(self.settled)
    }

    /// `decide` takes a knob's index, and a block's offset from `start`.
    fn curve(
        &self,
        deadline: u32,
        start: usize,
        knobs: &[f32],
        decide: impl Fn(usize, usize) -> u32,
    ) -> Option<Curve> {
        let horizon = deadline.saturating_sub(self.margin_blocks);
        let runs = unbroken(self.quotes, start..self.quotes.len(), horizon as usize);
        let arrivals: usize = runs.iter().map(ExactSizeIterator::len).sum();
        if arrivals + (horizon as usize) < LEAST_DEADLINES * deadline as usize {
            return None;
        }
        let point = |(index, &knob): (usize, &f32)| {
            let requests = |run: &std::ops::Range<usize>| {
                submissions(run.clone(), horizon, |block| decide(index, block - start))
            };
            let mut urgent = 0.0;
            let mut tally: Tally = (runs.iter())
                .map(|run| {
                    let count = |(arrival, block): &(usize, usize)| {
                        urgent += f64::from(block - arrival == horizon as usize)
                    };
                    self.market.tally(requests(run).inspect(count))
                })
                .sum();
            tally.paid += urgent * crate::answer::surcharge_gwei(self.tip_gwei);
            let wait_blocks = tally.per_request(tally.blocks_to_submit);
            Point { knob, wait_blocks, saving_pct: tally.saving_pct() }
        };
        let mut points: Vec<Point> = knobs.iter().enumerate().map(point).collect();
        points.sort_by(|a, b| a.wait_blocks.total_cmp(&b.wait_blocks));
        Some(Curve(points))
    }
}
