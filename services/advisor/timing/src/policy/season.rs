//! How the fee tends to move at each point of a repeating period, learned as blocks arrive.

use serde::{Deserialize, Serialize};

/// The clock's resolution. On a faster chain several blocks share a bin.
const BIN_S: u64 = 12;
/// A bin starts as if it had seen this many blocks that moved nothing.
const PRIOR_BLOCKS: f32 = 30.0;
/// A bin's mean forgets over this many of its blocks.
const MEMORY_BLOCKS: f32 = 300.0;
const BINS_AHEAD: [usize; 3] = [1, 6, 24];
const BINS_BEHIND: usize = 7;
const FADE_BEHIND: f32 = 0.75;

pub(super) const FEATURES: usize = BINS_AHEAD.len() + 1;

/// The mean log change of the fee in each bin of a period, with the count behind it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Season {
    bins: Vec<(f32, f32)>,
}

impl Season {
    pub fn new(period_s: u64) -> Self {
        Self { bins: vec![(0.0, PRIOR_BLOCKS); (period_s / BIN_S) as usize] }
    }

    /// Learns that the block at `time` moved the fee by `change`. Gives the usual level of the fee
    /// over three spans ahead, and how much of the recent movement was usual.
    pub fn push(&mut self, time: u64, change: f32) -> [f32; FEATURES] {
        let now = (time / BIN_S % self.bins.len() as u64) as usize;
        let (mean, count) = &mut self.bins[now];
        *count = (*count + 1.0).min(MEMORY_BLOCKS);
        *mean += (change - *mean) / *count;

        let mut features = [0.0; FEATURES];
        let (past, future) = self.bins.split_at(now + 1);
        let mut ahead = future.iter().chain(past);
        let (mut level, mut area, mut seen) = (0.0, 0.0, 0);
        for (feature, span) in features.iter_mut().zip(BINS_AHEAD) {
            for (mean, _) in ahead.by_ref().take(span - seen) {
                level += mean;
                area += level;
            }
            (*feature, seen) = (area / span as f32, span);
        }
        let mut weight = 1.0;
        for (mean, _) in past.iter().rev().chain(future.iter().rev()).take(BINS_BEHIND) {
            weight *= FADE_BEHIND;
            features[FEATURES - 1] += weight * mean;
        }
        features
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rise_at_the_top_of_each_hour_is_foreseen() {
        let mut season = Season::new(3600);
        let mut push =
            |time: u64| season.push(time, if time.is_multiple_of(3600) { 0.1 } else { 0.0 });
        let features: Vec<_> = (0..=900 * 3600).step_by(12).map(&mut push).collect();
        let [next_bin, ..] = features[features.len() - 2];
        assert!((0.09..0.1).contains(&next_bin), "{next_bin}");
        assert_eq!(features[features.len() - 100], [0.0; FEATURES]);
    }
}
