//! The stopping model that ships in the binary, for a start with no history to fit on.

use std::sync::LazyLock;

use gaswise_schemas::block::BlockRow;

use super::{
    induction::one_block_errors,
    regressors::{FEATURES, SEASONS, TIME_OF_DAY},
    stopping::{FREE, Knot, LEAST_TRAINING_BLOCKS, PRICES, fit_knots, knots_for, large_step},
};
use crate::{Quote, quote::newest};

/// A day of Ethereum blocks.
const HORIZON_BLOCKS: u32 = 7200;
/// No period counts for more than this many blocks, so that a long file does not decide the fit.
const PERIOD_BLOCKS: usize = 160_000;
/// Chains whose large steps differ by more than this factor follow different fee rules.
const LIKE_STEPS: f32 = 2.0;

/// Fees move differently from year to year and from chain to chain, so there is one fit on all
/// periods together, and then one on each.
#[derive(Clone, Debug, PartialEq)]
pub struct BuiltIn {
    fits: Vec<Vec<Knot>>,
    /// The [`large_step`] of each period.
    steps: Vec<f32>,
}

impl BuiltIn {
    /// What `examples/fit_built_in.rs` wrote.
    pub fn shipped() -> &'static Self {
        static SHIPPED: LazyLock<BuiltIn> =
            LazyLock::new(|| BuiltIn::from_bytes(include_bytes!("built_in.f32")));
        &SHIPPED
    }

    /// Fits without the time of day, whose pattern is each chain's own, and without a tip, so that
    /// periods of low fees teach as much as others. The fit on all, which serves unknown chains,
    /// ignores the seasons too.
    pub fn fit(periods: &[&[BlockRow]]) -> Self {
        let quotes = |rows: &&[BlockRow]| Quote::of_rows(newest(rows, PERIOD_BLOCKS));
        let periods: Vec<Vec<Quote>> = periods.iter().map(quotes).collect();
        let periods: Vec<&[Quote]> = periods.iter().map(Vec::as_slice).collect();
        let all = fit_knots(&periods, 0.0, HORIZON_BLOCKS, &[TIME_OF_DAY, SEASONS]);
        let each = periods.chunks(1).map(|one| fit_knots(one, 0.0, HORIZON_BLOCKS, &[TIME_OF_DAY]));
        let steps = periods.iter().map(|quotes| large_step(quotes)).collect();
        Self { fits: [all].into_iter().chain(each).collect(), steps }
    }

    /// The period's fit that best predicted each next block of the newest quotes, of which it reads
    /// no more than a cold start has. A period under another fee rule is not tried: it may predict
    /// one block well, and fifty badly. If none is left, the fit on all serves.
    pub(super) fn best_for(&self, quotes: &[Quote]) -> &[Knot] {
        let quotes = newest(quotes, LEAST_TRAINING_BLOCKS);
        let step = large_step(quotes);
        let is_alike = |own: &f32| (step / LIKE_STEPS..=step * LIKE_STEPS).contains(own);
        let Some((all, each)) = self.fits.split_first() else { return &[] };
        let alike = each.iter().zip(&self.steps).filter(|(_, own)| is_alike(own));
        let fits = Vec::from_iter(alike.map(|(knots, _)| knots.as_slice()));
        let next_block = |knots: &&[Knot]| std::array::from_fn(|feature| knots[0][feature][FREE]);
        let errors = one_block_errors(quotes, &Vec::from_iter(fits.iter().map(next_block)));
        let best = fits.into_iter().zip(errors).min_by(|a, b| a.1.total_cmp(&b.1));
        best.map_or(all.as_slice(), |(knots, _)| knots)
    }

    /// Little-endian `f32`s, by fit, knot, feature and price; then the steps.
    pub fn to_bytes(&self) -> Vec<u8> {
        let values = self.fits.iter().flatten().flatten().flatten();
        values.chain(&self.steps).flat_map(|value| value.to_le_bytes()).collect()
    }

    fn from_bytes(bytes: &[u8]) -> Self {
        let values: Vec<f32> =
            bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        let by_price = values.as_chunks::<{ PRICES.len() }>().0;
        let knots: Vec<Knot> = by_price.chunks_exact(FEATURES).map(Vec::from).collect();
        let fits = Vec::from_iter(knots.chunks_exact(knots_for(HORIZON_BLOCKS)).map(Vec::from));
        Self { steps: newest(&values, fits.len().saturating_sub(1)).into(), fits }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shipped_model_has_the_shape_of_a_new_fit() {
        let fitted = BuiltIn::fit(&[&crate::synthetic::reverting(300, 1)]);
        assert_eq!(BuiltIn::from_bytes(&fitted.to_bytes()), fitted);
        assert_eq!(BuiltIn::shipped().to_bytes(), include_bytes!("built_in.f32"));
        assert!(BuiltIn::shipped().fits.len() > 1);
    }
}
