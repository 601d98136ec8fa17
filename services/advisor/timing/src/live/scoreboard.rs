//! Scores the live decisions: a request with a ten-minute deadline arrives at every block, and
//! follows each policy by the clock, as a client would.

use std::collections::{BTreeMap, VecDeque};

use gaswise_schemas::advice::{ByPatience, Patience, Policy, Score};
use serde::{Deserialize, Serialize};

use super::{Decisions, high_as_medium, promised_wait_blocks};
use crate::{
    Quote,
    answer::{blocks_left, whole_blocks},
    market::interpolate,
    policy::{rank, under_threshold},
    quote::{newest, plausible_s},
    tip::surcharge_gwei,
};

const DEADLINE_S: f64 = 600.0;
/// A request is settled this many blocks after its deadline, when no usual reorg can change it.
const SETTLING_BLOCKS: usize = 8;
/// Scores cover the present period of this many requests and the one before: a week or two.
const PERIOD_REQUESTS: u64 = 50_400;
/// Fixed rank thresholds, whose frontier the policies are compared with.
const LADDER: [f32; 20] = [
    1.0, 0.9, 0.8, 0.7, 0.6, 0.5, 0.42, 0.35, 0.29, 0.23, 0.18, 0.14, 0.1, 0.07, 0.05, 0.03, 0.02,
    0.01, 0.004, 0.0,
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Scoreboard {
    /// The decisions on consecutive blocks, from the oldest request that is still open.
    open: VecDeque<Entry>,
    settled_block: u64,
    periods: BTreeMap<Policy, [Period; 2]>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Entry {
    block: u64,
    horizon: u32,
    rank: f32,
    tip_gwei: f64,
    promised_wait_s: ByPatience<f32>,
    submit_within: [Option<ByPatience<u32>>; Policy::ALL.len()],
}

/// One policy's requests, and how the same ones fared under the fixed rank thresholds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Period {
    requests: u64,
    at_once: f64,
    promised_wait_s: ByPatience<f64>,
    own: ByPatience<Totals>,
    ladder: [Totals; LADDER.len()],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Totals {
    paid: f64,
    wait_s: f64,
    paid_more: u64,
    late: u64,
}

impl Totals {
    fn add(&mut self, other: &Self) {
        self.paid += other.paid;
        self.wait_s += other.wait_s;
        self.paid_more += other.paid_more;
        self.late += other.late;
    }
}

impl Period {
    fn add(&mut self, other: &Self) {
        self.requests += other.requests;
        self.at_once += other.at_once;
        self.promised_wait_s
            .iter_mut()
            .zip(other.promised_wait_s)
            .for_each(|(sum, more)| *sum += more);
        let totals = self.own.iter_mut().chain(&mut self.ladder);
        totals.zip(other.own.iter().chain(&other.ladder)).for_each(|(sum, more)| sum.add(more));
    }
}

impl Scoreboard {
    /// Records the decisions on the newest quote, and settles the requests that are old enough.
    pub fn enter(&mut self, history: &[Quote], decisions: &Decisions, margin_blocks: u32) {
        let block_time_s = decisions.block_time_s;
        let deadline_blocks = whole_blocks(DEADLINE_S, block_time_s);
        let row = decisions.deadlines.iter().rfind(|row| row.deadline_blocks <= deadline_blocks);
        let (Some(quote), Some(row)) = (history.last(), row) else { return };
        while self.open.back().is_some_and(|entry| entry.block + 1 != quote.block) {
            self.open.pop_back();
        }
        if quote.block <= self.settled_block {
            return;
        }
        let as_advised =
            |within: &ByPatience<u32>| if decisions.flat_fee { [u32::MAX; 3] } else { *within };
        let horizon = row.deadline_blocks.saturating_sub(margin_blocks);
        let promise_s = |patience| {
            (promised_wait_blocks(row.deadline_blocks, horizon, patience) * block_time_s) as f32
        };
        let mut promised_wait_s = Patience::ALL.map(promise_s);
        if row.expected_wait_blocks[2] == row.expected_wait_blocks[1] {
            high_as_medium(&mut promised_wait_s);
        }
        self.open.push_back(Entry {
            block: quote.block,
            horizon,
            rank: rank::of_newest(history, rank::lookback(row.deadline_blocks)),
            tip_gwei: decisions.tip.usual_wei as f64 / 1e9,
            promised_wait_s,
            submit_within: Policy::ALL
                .map(|policy| row.submit_within_blocks.get(&policy).map(as_advised)),
        });
        while self.open.len() > deadline_blocks as usize + SETTLING_BLOCKS {
            let entries = self.open.make_contiguous();
            let quotes = newest(history, entries.len());
            let request = Request { entries, quotes, block_time_s, margin_blocks };
            for (policy, period) in request.settle() {
                let [present, previous] = self.periods.entry(policy).or_default();
                if present.requests == PERIOD_REQUESTS {
                    *previous = std::mem::take(present);
                }
                present.add(&period);
            }
            self.settled_block = entries[0].block;
            self.open.pop_front();
        }
    }

    pub fn scores(&self) -> Vec<Score> {
        let mut scores = Vec::new();
        for (&policy, [present, previous]) in &self.periods {
            let mut sum = present.clone();
            sum.add(previous);
            let requests = sum.requests as f64;
            let saving_pct = |totals: &Totals| 100.0 * (1.0 - totals.paid / sum.at_once);
            let rounded = |value: f64| (value * 1e3).round() / 1e3;
            for patience in Patience::ALL {
                let own = &sum.own[patience as usize];
                let matched =
                    interpolate(&sum.ladder, own.wait_s, |rung| (rung.wait_s, saving_pct(rung)));
                let gap = if policy == Policy::Rank { 0.0 } else { saving_pct(own) - matched };
                scores.push(Score {
                    policy,
                    patience,
                    deadline_s: DEADLINE_S,
                    requests: sum.requests,
                    saving_pct: rounded(saving_pct(own)),
                    mean_wait_s: rounded(own.wait_s / requests),
                    promised_wait_s: rounded(sum.promised_wait_s[patience as usize] / requests),
                    gap_to_rank_pp: rounded(gap),
                    paid_more_pct: rounded(100.0 * own.paid_more as f64 / requests),
                    late_pct: rounded(100.0 * own.late as f64 / requests),
                });
            }
        }
        scores
    }
}

/// The request that arrived with the first of these quotes.
struct Request<'a> {
    entries: &'a [Entry],
    quotes: &'a [Quote],
    block_time_s: f64,
    margin_blocks: u32,
}

impl Request<'_> {
    /// A period of one request for each policy that was advising when it arrived.
    fn settle(&self) -> Vec<(Policy, Period)> {
        let ladder =
            LADDER.map(|threshold| self.follow(|entry| under_threshold(entry.rank, threshold)));
        let first = &self.entries[0];
        let period = |policy: Policy| Period {
            requests: 1,
            at_once: self.price(self.landing(0)),
            promised_wait_s: first.promised_wait_s.map(f64::from),
            own: std::array::from_fn(|patience| {
                self.follow(|entry| {
                    entry.submit_within[policy as usize].map_or(u32::MAX, |within| within[patience])
                })
            }),
            ladder,
        };
        let advising = Policy::ALL
            .into_iter()
            .filter(|policy| first.submit_within[*policy as usize].is_some());
        advising.map(|policy| (policy, period(policy))).collect()
    }

    fn follow(&self, submit_within: impl Fn(&Entry) -> u32) -> Totals {
        let left = |index| {
            blocks_left(DEADLINE_S - self.waited_s(index), self.block_time_s, self.margin_blocks)
        };
        let submits = |(index, entry): (usize, &Entry)| {
            left(index).min(entry.horizon) <= submit_within(entry)
        };
        let submission =
            self.entries.iter().enumerate().position(submits).unwrap_or(self.quotes.len() - 1);
        let landing = self.landing(submission);
        let surcharge =
            if left(submission) == 0 { surcharge_gwei(self.entries[0].tip_gwei) } else { 0.0 };
        let paid = self.price(landing) + surcharge;
        Totals {
            paid,
            wait_s: self.waited_s(submission),
            paid_more: u64::from(paid > self.price(self.landing(0))),
            // A block's own time is the parent time of the next quote.
            late: u64::from(self.waited_s(landing + 1) > DEADLINE_S),
        }
    }

    fn landing(&self, submission: usize) -> usize {
        submission
            + self.quotes[submission + 1..].iter().take_while(|next| next.parent_was_full()).count()
    }

    fn price(&self, index: usize) -> f64 {
        self.quotes[index].fee() + self.entries[0].tip_gwei
    }

    /// From the arrival until this quote was known. Blocks are counted where times are absent or wrong.
    fn waited_s(&self, index: usize) -> f64 {
        let time = |index: usize| self.quotes.get(index)?.parent_time;
        let timed = time(0).zip(time(index)).and_then(|(arrival, now)| now.checked_sub(arrival));
        (timed.map(|seconds| seconds as f64))
            .filter(|seconds| *seconds <= plausible_s(index as f64, self.block_time_s))
            .unwrap_or(index as f64 * self.block_time_s)
    }
}
