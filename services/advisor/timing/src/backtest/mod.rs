//! The matched-wait comparison. Waiting longer saves more by itself, so each policy's knob traces
//! a frontier of wait and saving, and frontiers are compared at equal mean wait.

mod baselines;
mod bootstrap;
mod correlation;
mod frontier;
mod report;
mod sample;
mod settings;
#[cfg(test)]
mod tests;

use std::ops::Range;

use gaswise_schemas::block::BlockRow;
use rayon::prelude::*;

use self::frontier::Frontier;
pub use self::{
    bootstrap::{Interval, Verdict},
    report::{FrontierPoint, PolicyReport, Report, Windows, WordingScore},
    sample::{Request, SampleScore, Situation},
    settings::{BacktestError, FitOn, Period, Settings},
};
use crate::{
    Quote, block_time_s,
    market::{Market, Tally, submissions},
    policy::{
        knn::{ExactKnn, Library},
        quantiles, rank,
        regressors::Regressors,
        stopping::{self, Stopping, Sweep},
        under_threshold,
    },
    quote::unbroken,
};

/// The shares of the windows, in percent, at which CAL and TEST start.
const SPLITS_PCT: (usize, usize) = (35, 65);
/// kNN keeps this many of LIB's newest states, so that time grows no faster than the file.
const LIBRARY_BLOCKS: usize = 250_000;

/// Whole windows of blocks, split in time into LIB, CAL and TEST.
pub struct Study {
    settings: Settings,
    quotes: Vec<Quote>,
    market: Market,
    block_time_s: f64,
    deadline_blocks: u32,
    window_blocks: usize,
    cal_start: usize,
    test_start: usize,
    /// For each TEST window, the runs of blocks at which a request arrives.
    arrivals: Vec<Vec<Range<usize>>>,
    knn: ExactKnn,
    /// The rank rule's signal, from the start of TEST.
    ranks: Vec<f32>,
}

impl Study {
    /// `rows` rise in number, and may have gaps.
    pub fn new(rows: Vec<BlockRow>, settings: &Settings) -> Result<Self, BacktestError> {
        let mut quotes = Quote::of_rows(&rows);
        drop(rows);
        let block_time_s = settings.block_time_s.unwrap_or_else(|| block_time_s(&quotes));
        let (deadline_blocks, window_blocks) = settings.in_blocks(block_time_s, quotes.len())?;
        let windows = quotes.len() / window_blocks;
        quotes.truncate(windows * window_blocks);
        let cal_start = windows * SPLITS_PCT.0 / 100 * window_blocks;
        let test_start = windows * SPLITS_PCT.1 / 100 * window_blocks;

        let runs =
            |start| unbroken(&quotes, start..start + window_blocks, deadline_blocks as usize);
        let starts = (test_start..quotes.len()).step_by(window_blocks);
        let arrivals: Vec<_> = starts.map(runs).filter(|runs| !runs.is_empty()).collect();
        let first_analog =
            cal_start.saturating_sub(LIBRARY_BLOCKS).max(rank::LOOKBACK.min(cal_start / 2));
        let library = Library::new(&quotes[..cal_start], first_analog);
        let knn = ExactKnn::new(&library, &quotes, cal_start, settings.tip_gwei)
            .filter(|_| arrivals.len() >= 2)
            .ok_or(BacktestError::TooManyGaps { deadline_blocks })?;
        Ok(Self {
            settings: *settings,
            market: Market::new(&quotes, settings.tip_gwei, settings.inclusion),
            ranks: rank::of_each(&quotes, test_start, rank::lookback(deadline_blocks)),
            quotes,
            block_time_s,
            deadline_blocks,
            window_blocks,
            cal_start,
            test_start,
            arrivals,
            knn,
        })
    }

    pub fn deadline_blocks(&self) -> u32 {
        self.deadline_blocks
    }

    pub fn block_time_s(&self) -> f64 {
        self.block_time_s
    }

    /// Runs every policy on TEST.
    pub fn report(&self) -> Report {
        let signals = || self.knn.signals(&self.quotes, self.cal_start..self.quotes.len());
        let (signals, sweep) = rayon::join(signals, || self.stopping_decisions());
        let (cal_signals, test_signals) = signals.split_at(self.test_start - self.cal_start);
        let rank_thresholds = self.rank_thresholds();
        let knn_thresholds = quantiles(cal_signals, rank_thresholds.iter().copied());
        let by_threshold = |signals: &[f32], thresholds: &[f32]| {
            self.follow(thresholds.len(), |knob, offset| {
                under_threshold(signals[offset], thresholds[knob])
            })
        };
        let frontiers = [
            ("random", baselines::random(self)),
            ("rank", by_threshold(&self.ranks, &rank_thresholds)),
            ("knn", by_threshold(test_signals, &knn_thresholds)),
            (
                "stopping",
                self.follow(stopping::KNOBS, |knob, offset| sweep.submit_within(knob, offset)),
            ),
            ("oracle", baselines::oracle(self)),
        ];
        let ends = self.follow(2, |knob, _| [u32::MAX, 0][knob]);
        Report::new(self, &ends, frontiers, correlation::beyond_rank(self, cal_signals))
    }

    fn rank_thresholds(&self) -> Vec<f32> {
        rank::thresholds(rank::lookback(self.deadline_blocks))
    }

    fn refit_every_blocks(&self) -> Option<usize> {
        self.settings.refit_every.map(|period| period.blocks(self.block_time_s))
    }

    /// Each fit ends where its decisions begin, or earlier.
    fn stopping_decisions(&self) -> Sweep {
        let Settings { tip_gwei, training_blocks, fit_on, .. } = self.settings;
        let step = self.refit_every_blocks().unwrap_or(self.quotes.len()).min(self.quotes.len());
        let mut sweep = Sweep::default();
        for start in (self.test_start..self.quotes.len()).step_by(step) {
            let on_lib = fit_on == FitOn::Lib && start == self.test_start;
            let end = if on_lib { self.cal_start } else { start };
            let first = end.saturating_sub(training_blocks);
            let (model, mut regressors) = rayon::join(
                || Stopping::fit(&self.quotes[first..end], tip_gwei, self.deadline_blocks),
                || Regressors::after(&self.quotes[first..start], tip_gwei),
            );
            sweep.extend(
                &model,
                &mut regressors,
                &self.quotes[start..self.quotes.len().min(start + step)],
            );
        }
        sweep
    }

    /// `decide` takes a knob's index, and a block's offset from the start of TEST.
    fn follow(&self, knobs: usize, decide: impl Fn(usize, usize) -> u32 + Sync) -> Frontier {
        self.frontier(knobs, |knob, run| {
            let submit_within = |block| decide(knob, block - self.test_start);
            self.market.tally(submissions(run, self.deadline_blocks, submit_within))
        })
    }

    /// `tally` takes a knob's index, and a run of arrivals.
    fn frontier(
        &self,
        knobs: usize,
        tally: impl Fn(usize, Range<usize>) -> Tally + Sync,
    ) -> Frontier {
        let in_window = |runs: &Vec<Range<usize>>| {
            let at_knob = |knob| runs.iter().map(|run| tally(knob, run.clone())).sum::<Tally>();
            (0..knobs)
                .map(|knob| frontier::Outcome::of(&at_knob(knob), self.block_time_s))
                .collect()
        };
        Frontier(self.arrivals.par_iter().map(in_window).collect())
    }
}
