//! Whether analogs know anything that rank does not.

use nalgebra::{Matrix4, Vector4};

use super::{Interval, Study, bootstrap};
use crate::{
    policy::{
        knn::{OUTCOME_BLOCKS, best_saving},
        rank,
    },
    quote::unbroken,
};

/// The partial correlation, on CAL, of the kNN signal with the best achievable saving, given rank.
/// Nothing if one of them never varies.
pub(super) fn beyond_rank(study: &Study, signals: &[f32]) -> Option<Interval> {
    let (quotes, cal_start) = (&study.quotes[..study.test_start], study.cal_start);
    let ranks = rank::of_each(quotes, cal_start, rank::LOOKBACK);
    let products = |index: usize| {
        let best = best_saving(quotes, index, study.settings.tip_gwei);
        let offset = index - cal_start;
        let values = Vector4::new(signals[offset], best, ranks[offset], 1.0).cast::<f64>();
        values * values.transpose()
    };
    let in_window = |start: usize| -> Matrix4<f64> {
        let runs = unbroken(quotes, start..start + study.window_blocks, OUTCOME_BLOCKS);
        runs.into_iter().flatten().map(products).sum()
    };
    let windows: Vec<_> =
        (cal_start..quotes.len()).step_by(study.window_blocks).map(in_window).collect();
    let partial = |weights: &Vec<f64>| {
        let sums: Matrix4<f64> =
            windows.iter().zip(weights).map(|(sums, weight)| sums * *weight).sum();
        let covariance = |a, b| sums[(a, b)] - sums[(a, 3)] * sums[(b, 3)] / sums[(3, 3)];
        let given_rank =
            |a, b| covariance(a, b) - covariance(a, 2) * covariance(b, 2) / covariance(2, 2);
        Some(given_rank(0, 1) / (given_rank(0, 0) * given_rank(1, 1)).sqrt())
            .filter(|r| r.is_finite())
    };
    let weights = bootstrap::weights(windows.len(), study.settings.seed);
    let resamples = weights[1..].iter().filter_map(partial);
    Some(Interval::of(std::iter::once(partial(&weights[0])?).chain(resamples).collect()))
}
