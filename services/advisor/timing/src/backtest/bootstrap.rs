//! Intervals from resampling whole windows, and the verdict that they support.

use std::fmt;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde::Serialize;

/// The study's number of resamples.
const RESAMPLES: usize = 3000;
/// The study's margin of economic equivalence, in percentage points.
const MARGIN_PP: f64 = 0.40;

/// Weights of the windows, summing to one: first the sample itself, then its resamples.
pub(super) fn weights(windows: usize, seed: u64) -> Vec<Vec<f64>> {
    let mut rng = StdRng::seed_from_u64(seed);
    let share = 1.0 / windows as f64;
    let resample = |_| {
        let mut weights = vec![0.0; windows];
        (0..windows).for_each(|_| weights[rng.random_range(0..windows)] += share);
        weights
    };
    std::iter::once(vec![share; windows]).chain((0..RESAMPLES).map(resample)).collect()
}

/// An estimate with its 95% percentile interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Interval {
    pub mean: f64,
    pub low: f64,
    pub high: f64,
}

impl Interval {
    /// From a statistic's value under each of the [`weights`].
    pub(super) fn of(mut values: Vec<f64>) -> Self {
        let mean = values.swap_remove(0);
        values.sort_unstable_by(f64::total_cmp);
        let percentile = |share: f64| values[((values.len() - 1) as f64 * share).round() as usize];
        Self { mean, low: percentile(0.025), high: percentile(0.975) }
    }

    /// What a gap to rank with this interval shows.
    pub fn verdict(&self) -> Verdict {
        if -MARGIN_PP <= self.low && self.high <= MARGIN_PP {
            Verdict::Equivalent
        } else if self.low > 0.0 {
            Verdict::Better
        } else if self.high < 0.0 {
            Verdict::Worse
        } else {
            Verdict::Inconclusive
        }
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = f.precision().unwrap_or(2);
        write!(f, "{:+.digits$} [{:+.digits$}, {:+.digits$}]", self.mean, self.low, self.high)
    }
}

/// How a policy compares with rank at equal wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Better,
    Worse,
    /// The whole interval lies within the margin.
    Equivalent,
    Inconclusive,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Better => "better",
            Self::Worse => "worse",
            Self::Equivalent => "equivalent",
            Self::Inconclusive => "inconclusive",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_margin_comes_before_the_sign() {
        let verdict = |low, high| Interval { mean: 0.0, low, high }.verdict();
        assert_eq!(verdict(0.1, 0.4), Verdict::Equivalent);
        assert_eq!(verdict(0.1, 0.41), Verdict::Better);
        assert_eq!(verdict(-0.9, -0.1), Verdict::Worse);
        assert_eq!(verdict(-0.70, 0.46), Verdict::Inconclusive);
    }

    #[test]
    fn the_interval_of_a_mean_spans_two_standard_errors_each_way() {
        let signs = [1.0, -1.0].repeat(200);
        let mean = |weights: &Vec<f64>| weights.iter().zip(&signs).map(|(w, sign)| w * sign).sum();
        let interval = Interval::of(weights(400, 0).iter().map(mean).collect());
        assert!(interval.mean.abs() < 1e-12);
        assert!(
            (interval.high - 0.098).abs() < 0.01 && (interval.low + 0.098).abs() < 0.01,
            "{interval}"
        );
    }
}
