//! Linea's rule, the one published deadline policy in production, as a baseline for deadlines of hours.
//!
//! Its cap is the tenth percentile of the last seven days' base fees, times
//! `1 + 25 × an hour-of-week factor × (elapsed / deadline)²`. It sends once 0.9 of the cap covers the fee.

use serde::Serialize;

use super::{Interval, Study, Verdict};
use crate::{Quote, frontier::Frontier, market::interpolate, quote::newest};

/// The rule is made for long deadlines: at its start it asks for a week's low.
pub(super) const SHORTEST_DEADLINE_S: f64 = 3600.0;
const WEEK_HOURS: usize = 168;
const PERCENTILE: usize = 10;
const SAFETY: f64 = 0.9;
/// The factor of the week's most expensive hour, and of its cheapest.
const FACTORS: (f64, f64) = (0.25, 1.75);
/// The published constant comes first. The others trace a frontier.
const CONSTANTS: [f64; 16] =
    [25.0, 0.0, 0.1, 0.3, 0.6, 1.0, 2.0, 4.0, 8.0, 14.0, 50.0, 100.0, 300.0, 1e3, 1e4, 1e5];

/// The rule as published, against stopping at the same mean wait.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct LineaScore {
    pub wait_s: f64,
    pub saving_pct: f64,
    pub stopping_lead_pp: Interval,
    /// On stopping.
    pub verdict: Verdict,
}

pub(super) fn frontier(study: &Study) -> Frontier {
    let (quotes, start) = (&study.quotes, study.test_start);
    let hour_blocks = ((3600.0 / study.block_time_s) as usize).max(1);
    let factors = hour_factors(&quotes[..start]);
    // For each block, the `constant × (elapsed / deadline)²` from which the cap covers its fee.
    let mut needed = Vec::with_capacity(quotes.len() - start);
    for (hour, blocks) in quotes[start..].chunks(hour_blocks).enumerate() {
        let week = newest(&quotes[..start + hour * hour_blocks], WEEK_HOURS * hour_blocks);
        let mut fees = Vec::from_iter(week.iter().map(Quote::fee));
        let low = *fees.select_nth_unstable_by(week.len() * PERCENTILE / 100, f64::total_cmp).1;
        needed.extend(blocks.iter().map(|quote| {
            let factor = hour_of_week(quote).map_or(1.0, |hour| factors[hour]);
            (quote.fee() / (SAFETY * low) - 1.0) / factor
        }));
    }
    let deadline = study.deadline_blocks;
    study.trial().follow(CONSTANTS.len(), |knob, block| match needed[block - start] {
        ..=0.0 => deadline,
        needed => {
            let elapsed = f64::from(deadline) * (needed / CONSTANTS[knob]).sqrt();
            deadline.saturating_sub(elapsed.ceil() as u32)
        }
    })
}

fn hour_of_week(quote: &Quote) -> Option<usize> {
    Some((quote.parent_time? / 3600 % WEEK_HOURS as u64) as usize)
}

/// Linea's operators set theirs by hand. These are spread by each hour's rank in mean log fee.
fn hour_factors(past: &[Quote]) -> [f64; WEEK_HOURS] {
    let mut sums = [(0.0, 0.0); WEEK_HOURS];
    for quote in past {
        if let Some((sum, count)) = hour_of_week(quote).map(|hour| &mut sums[hour]) {
            (*sum, *count) = (*sum + quote.fee().ln(), *count + 1.0);
        }
    }
    let means = sums.map(|(sum, count)| (count > 0.0).then(|| sum / count));
    let known = Vec::from_iter(means.iter().flatten());
    let factor = |mean: f64| {
        let higher = known.iter().filter(|other| ***other > mean).count();
        FACTORS.0 + (FACTORS.1 - FACTORS.0) * higher as f64 / (known.len() - 1).max(1) as f64
    };
    means.map(|mean| mean.map_or(1.0, factor))
}

/// `weights` are the bootstrap's.
pub(super) fn score(linea: &Frontier, stopping: &Frontier, weights: &[Vec<f64>]) -> LineaScore {
    let published = Frontier(linea.0.iter().map(|knobs| knobs[..1].into()).collect());
    let lead = |weights: &Vec<f64>| {
        let (own, curve) = (published.curve(weights)[0], stopping.curve(weights));
        interpolate(&curve, own.wait_s, |point| (point.wait_s, point.saving_pct)) - own.saving_pct
    };
    let stopping_lead_pp = Interval::of(weights.iter().map(lead).collect());
    let own = published.curve(&weights[0])[0];
    let verdict = stopping_lead_pp.verdict();
    LineaScore { wait_s: own.wait_s, saving_pct: own.saving_pct, stopping_lead_pp, verdict }
}
