//! The policies that the backtest and the live advisor share.
//!
//! At each block a policy gives one number: requests with at most that many blocks left submit.

mod induction;
mod kd_tree;
pub(crate) mod knn;
pub(crate) mod rank;
pub(crate) mod regressors;
mod season;
pub(crate) mod stopping;

/// Rank and kNN ignore the blocks left: under the threshold every request submits.
pub(crate) fn under_threshold(signal: f32, threshold: f32) -> u32 {
    if signal <= threshold { u32::MAX } else { 0 }
}

/// The values below which these shares of `values` lie.
pub(crate) fn quantiles(values: &[f32], shares: impl Iterator<Item = f32>) -> Vec<f32> {
    let mut sorted = values.to_vec();
    sorted.sort_unstable_by(f32::total_cmp);
    shares.map(|share| sorted[((sorted.len() - 1) as f32 * share).round() as usize]).collect()
}
