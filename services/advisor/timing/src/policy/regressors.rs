//! What the stopping model sees: scale-free features, updated one quote at a time.

use std::{f64::consts::TAU, ops::Range};

use serde::{Deserialize, Serialize};

use super::season::{self, Season};
use crate::{Quote, quote::LONGEST_INTERVAL_S};

/// The spans, in blocks, of the means that the fee reverts to.
const MEAN_SPANS: [f64; 6] = [4.0, 12.0, 40.0, 150.0, 600.0, 2400.0];
/// Transactions queue just below recent lows, and drain at recent highs.
const EXTREME_SPANS: [usize; 3] = [5, 20, 100];
const VOLATILITY_SPAN: f64 = 100.0;
/// The span of the usual price, against which a block of waiting is valued.
const LEVEL_SPAN: f64 = 7200.0;
/// Scheduled jobs follow the hour. Rollups and bridges follow the beacon chain's epoch.
const PERIODS_S: [u64; 2] = [3600, 384];
const DAY_S: u64 = 86_400;
/// A block that took this many times the usual interval follows a missed slot.
const LATE_BLOCK: f64 = 1.5;
/// The typical distance of the log fee from its 40-block mean.
const USUAL_TURBULENCE: f64 = 0.07;

/// The fee's rank among this many of the last, which means the same on any chain.
const RANK_SPANS: [usize; 2] = [50, 300];
/// A distance counts for at most this many of its standard deviations.
const LARGEST_SCORE: f64 = 3.0;

pub(crate) const FEATURES: usize = 45 + PERIODS_S.len() * season::FEATURES;
/// Where the time of day is among them, and the seasons.
pub(super) const TIME_OF_DAY: Range<usize> = 3..5;
pub(super) const SEASONS: Range<usize> = 37..37 + PERIODS_S.len() * season::FEATURES;

/// One quote, as the model sees it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Row {
    /// The first is the constant 1.
    pub features: [f32; FEATURES],
    /// The usual price over the present one. A saving is money, so a given share of a high fee is
    /// worth more waiting than that share of a cheap one.
    pub wait_cost: f32,
    /// Less than 1 in a spike, so that a few wild hours do not decide a fit.
    pub weight: f32,
}

/// The running state behind the features.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Regressors {
    tip_gwei: f64,
    seen: u64,
    means: [f64; MEAN_SPANS.len()],
    level: f64,
    variance: f64,
    turbulence: f64,
    interval_s: f64,
    time: Option<u64>,
    was_full: f64,
    /// Newest first.
    changes: [f64; 3],
    /// Log fees, oldest first.
    recent: Vec<f32>,
    seasons: [Season; PERIODS_S.len()],
}

impl Regressors {
    pub fn new(tip_gwei: f64) -> Self {
        Self {
            tip_gwei,
            seen: 0,
            means: [0.0; MEAN_SPANS.len()],
            level: 0.0,
            variance: 0.0,
            turbulence: 0.0,
            interval_s: 0.0,
            time: None,
            was_full: 0.0,
            changes: [0.0; 3],
            recent: Vec::new(),
            seasons: PERIODS_S.map(Season::new),
        }
    }

    /// The state once `quotes` have gone by.
    pub fn after(quotes: &[Quote], tip_gwei: f64) -> Self {
        let mut regressors = Self::new(tip_gwei);
        for quote in quotes {
            regressors.push(quote);
        }
        regressors
    }

    pub fn push(&mut self, quote: &Quote) -> Row {
        let (fee, price) = (quote.fee().ln() as f32, (quote.fee() + self.tip_gwei).ln());
        if self.recent.is_empty() {
            self.recent = vec![fee; RANK_SPANS[1]];
        }
        self.seen += 1;
        // A plain mean at first, so that the first value does not linger.
        let least_rate = 1.0 / self.seen as f64;
        let smooth = |mean: &mut f64, value: f64, span: f64| {
            *mean += (2.0 / (span + 1.0)).max(least_rate) * (value - *mean);
            *mean
        };

        let change = f64::from(fee - self.recent[self.recent.len() - 1]);
        self.changes = [change, self.changes[0], self.changes[1]];
        let [_, change_before, _] = self.changes;
        let above: [f64; MEAN_SPANS.len()] = std::array::from_fn(|i| {
            f64::from(fee) - smooth(&mut self.means[i], fee.into(), MEAN_SPANS[i])
        });
        let [above_4, above_12, above_40, above_150, ..] = above;
        let volatility = smooth(&mut self.variance, change * change, VOLATILITY_SPAN).sqrt();
        let turbulence = smooth(&mut self.turbulence, above_40 * above_40, VOLATILITY_SPAN);
        let stirred = turbulence.sqrt() / (turbulence.sqrt() + USUAL_TURBULENCE);
        let wait_cost = (smooth(&mut self.level, price, LEVEL_SPAN) - price).exp().clamp(0.2, 3.0);
        let full = f64::from(quote.parent_was_full());
        let was_full = std::mem::replace(&mut self.was_full, full);
        let late = self.time.zip(quote.parent_time).is_some_and(|(before, now)| {
            let interval_s = now.saturating_sub(before) as f64;
            interval_s <= LONGEST_INTERVAL_S
                && interval_s
                    > LATE_BLOCK * smooth(&mut self.interval_s, interval_s, VOLATILITY_SPAN)
        });
        self.time = quote.parent_time;
        let (day_sine, day_cosine) = self
            .time
            .map_or((0.0, 0.0), |time| (TAU * (time % DAY_S) as f64 / DAY_S as f64).sin_cos());

        let mut features = [0.0; FEATURES];
        let mut slots = features.iter_mut();
        let mut put = |values: &[f64]| {
            values.iter().zip(slots.by_ref()).for_each(|(value, slot)| *slot = *value as f32);
        };
        put(&[1.0, wait_cost, volatility, day_sine, day_cosine]);
        put(&above);
        put(&[above_12, above_40, above_150, change, change_before].map(f64::abs));
        put(&[1.0, above_4, above_12, above_40, above_150].map(|value| stirred * value));
        put(&self.changes);
        put(&[1.0, was_full, change_before, above_12].map(|value| full * value));
        put(&[was_full, change * change_before, change * f64::from(late)]);
        for span in EXTREME_SPANS {
            let widen = |(low, high): (f32, f32), &past: &f32| {
                (if past < low { past } else { low }, if past > high { past } else { high })
            };
            let window = &self.recent[self.recent.len() - span..];
            let (low, high) = window.iter().fold((f32::MAX, f32::MIN), widen);
            put(&[fee - low, fee - high].map(f64::from));
        }
        for season in &mut self.seasons {
            let usual = self.time.map(|time| season.push(time, change as f32));
            put(&usual.unwrap_or_default().map(f64::from));
        }
        let [short_rank, rank] = RANK_SPANS.map(|span| {
            let window = &self.recent[self.recent.len() - span..];
            f64::from(window.iter().map(|past| u32::from(*past <= fee)).sum::<u32>()) / span as f64
        });
        put(&[short_rank, rank, rank.sqrt()]);
        let score = |value: f64, spread: f64| {
            (value / (spread + 1e-4)).clamp(-LARGEST_SCORE, LARGEST_SCORE)
        };
        put(&[above_4, above_12, above_40, above_150].map(|above| score(above, turbulence.sqrt())));
        put(&[score(change, volatility)]);
        self.recent.remove(0);
        self.recent.push(fee);
        let weight = (1.0 + (turbulence + above_40 * above_40) / 0.02).powf(-0.3);
        Row { features, wait_cost: wait_cost as f32, weight: weight as f32 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::synthetic;

    fn rows(quotes: &[Quote], tip_gwei: f64) -> Vec<Row> {
        let mut regressors = Regressors::new(tip_gwei);
        quotes.iter().map(|quote| regressors.push(quote)).collect()
    }

    #[test]
    fn every_feature_is_used_and_none_depends_on_the_scale_of_fees() {
        let quotes = Quote::of_rows(&synthetic::reverting(2000, 1));
        let scaled = |quote: &Quote| Quote { base_fee_wei: quote.base_fee_wei * 100, ..*quote };
        let costly = rows(&quotes.iter().map(scaled).collect::<Vec<_>>(), 100.0);
        let cheap = rows(&quotes, 1.0);
        for i in 0..FEATURES {
            assert!(cheap.iter().any(|row| row.features[i] != 0.0), "feature {i} is never set");
            let same = |(a, b): (&Row, &Row)| (a.features[i] - b.features[i]).abs() < 1e-4;
            assert!(cheap.iter().zip(&costly).all(same), "feature {i} depends on the scale");
        }
    }
}
