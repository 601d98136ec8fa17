//! Scores a policy that is too slow for every request, such as a language model, on a sample.

use gaswise_schemas::advice::Analog;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde::Serialize;

use super::{Interval, Study, Verdict, bootstrap};
use crate::{
    market::{Tally, interpolate, submissions},
    policy::{knn, under_threshold},
    quote::newest,
};

const RECENT_BLOCKS: usize = 50;

/// A request in TEST.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    window: usize,
    arrival: usize,
}

/// What a policy may know when it decides on a request.
#[derive(Clone, Debug, PartialEq)]
pub struct Situation {
    /// The block that a submission now is for.
    pub block: u64,
    pub blocks_left: u32,
    pub base_fee_gwei: f64,
    pub arrival_base_fee_gwei: f64,
    pub tip_gwei: f64,
    /// Oldest first, ending with `base_fee_gwei`.
    pub recent_base_fees_gwei: Vec<f64>,
    /// The rank rule's signal: the share of recent fees that are at most this one.
    pub rank: f32,
    /// From LIB, nearest first.
    pub analogs: Vec<Analog>,
}

/// A policy against rank, on the same requests and at the same mean wait.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct SampleScore {
    pub requests: u64,
    pub mean_wait_s: f64,
    pub saving_pct: f64,
    pub rank_saving_pct: f64,
    pub paid_more_pct: f64,
    pub gap_to_rank_pp: Interval,
    pub verdict: Verdict,
}

impl Study {
    /// One seeded request from each of `count` equal parts of TEST, in order; at least two, and at
    /// most all.
    pub fn sample(&self, count: usize) -> Vec<Request> {
        let windows = self.arrivals.iter().enumerate();
        let all: Vec<Request> = windows
            .flat_map(|(window, runs)| {
                runs.iter().cloned().flatten().map(move |arrival| Request { window, arrival })
            })
            .collect();
        let count = count.clamp(2, all.len());
        let mut rng = StdRng::seed_from_u64(self.settings.seed);
        let edge = |part: usize| part * all.len() / count;
        (0..count).map(|part| all[rng.random_range(edge(part)..edge(part + 1))]).collect()
    }

    /// A wait beyond the deadline counts as the deadline.
    pub fn situation(&self, request: Request, waited_blocks: u32) -> Situation {
        let now = self.submission(request, waited_blocks);
        let (known, tip_gwei) = (&self.quotes[..=now], self.settings.tip_gwei);
        let describe = |(index, distance, _)| knn::describe(known, index, distance, tip_gwei);
        Situation {
            block: known[now].block,
            blocks_left: self.deadline_blocks.saturating_sub(waited_blocks),
            base_fee_gwei: known[now].fee(),
            arrival_base_fee_gwei: known[request.arrival].fee(),
            tip_gwei,
            recent_base_fees_gwei: newest(known, RECENT_BLOCKS)
                .iter()
                .map(|quote| quote.fee())
                .collect(),
            rank: self.ranks[now - self.test_start],
            analogs: self.knn.nearest(known).map(describe).into(),
        }
    }

    /// Scores requests, each with the blocks that it waited before submitting.
    ///
    /// # Panics
    /// If there are none.
    pub fn score_sample(&self, requests: &[(Request, u32)]) -> SampleScore {
        let mut requests = requests.to_vec();
        requests.sort_by_key(|(request, _)| request.arrival);
        let windows: Vec<_> = requests.chunk_by(|a, b| a.0.window == b.0.window).collect();
        let by_window = |submission: &dyn Fn(Request, u32) -> usize| -> Vec<Tally> {
            let pair = |&(request, waited): &(Request, u32)| {
                (request.arrival, submission(request, waited))
            };
            windows.iter().map(|requests| self.market.tally(requests.iter().map(pair))).collect()
        };
        let by_rank = |threshold: f32| {
            by_window(&|Request { arrival, .. }, _| {
                let decide =
                    |block: usize| under_threshold(self.ranks[block - self.test_start], threshold);
                let mut alone = submissions(arrival..arrival + 1, self.deadline_blocks, decide);
                alone.next().map_or(arrival, |(_, submission)| submission)
            })
        };
        let own = by_window(&|request, waited| self.submission(request, waited));
        let mut thresholds = [self.rank_thresholds(), vec![0.0, 1.0]].concat();
        thresholds.sort_by(|a, b| b.total_cmp(a));
        let ladder: Vec<_> = thresholds.into_iter().map(by_rank).collect();

        let gap = |weights: &Vec<f64>| {
            let (wait, saving_pct) = pooled(&own, weights);
            let curve: Vec<_> = ladder.iter().map(|rung| pooled(rung, weights)).collect();
            saving_pct - interpolate(&curve, wait, |point| *point)
        };
        let weights = bootstrap::weights(windows.len(), self.settings.seed);
        let gap_to_rank_pp = Interval::of(weights.iter().map(gap).collect());
        let total: Tally = own.iter().copied().sum();
        SampleScore {
            requests: total.requests,
            mean_wait_s: self.block_time_s * total.per_request(total.blocks_to_land),
            saving_pct: total.saving_pct(),
            rank_saving_pct: total.saving_pct() - gap_to_rank_pp.mean,
            paid_more_pct: 100.0 * total.per_request(total.paid_more),
            gap_to_rank_pp,
            verdict: gap_to_rank_pp.verdict(),
        }
    }

    fn submission(&self, request: Request, waited_blocks: u32) -> usize {
        request.arrival + waited_blocks.min(self.deadline_blocks) as usize
    }
}

/// The weighted wait and the saving over all windows together, since each holds few requests.
fn pooled(windows: &[Tally], weights: &[f64]) -> (f64, f64) {
    let sum = |value: fn(&Tally) -> f64| -> f64 {
        windows.iter().zip(weights).map(|(tally, weight)| weight * value(tally)).sum()
    };
    let paid_share = sum(|tally| tally.paid) / sum(|tally| tally.at_once);
    (sum(|tally| tally.blocks_to_land as f64), 100.0 * (1.0 - paid_share))
}
