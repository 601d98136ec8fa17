//! Fits the stopping model: one ridge regression for each knot, working back from the deadline.

use std::{hint::select_unpredictable, ops::Range};

use nalgebra::{Cholesky, DMatrix, DMatrixView, DMatrixViewMut, Dyn};

use super::regressors::{FEATURES, Regressors, Row};
use crate::{Inclusion, Quote, market::Market};

/// How likely the fit takes a full block to refuse. In between, it does well under either model.
const REFUSAL_BELIEF: f64 = 0.75;
/// One outcome counts for at most this share of the price.
const LARGEST_OUTCOME: f32 = 0.4;
/// Ridge shrinkage, as a share of the rows plus a number of rows, so that short fits shrink more.
const RIDGE: (f64, f64) = (0.002, 400.0);

/// What the regressions share. Rows are scaled by the root of their weight.
pub(super) struct Regression {
    /// Standardised features, one column for each quote.
    design: DMatrix<f32>,
    /// Turns coefficients of standardised features into those of raw ones.
    to_raw: DMatrix<f32>,
    gram: Option<Cholesky<f64, Dyn>>,
    blocks: Vec<Block>,
}

struct Block {
    /// What submitting here pays, and how many blocks it then waits.
    submit: Outcome,
    per_price: f32,
    wait_cost: f32,
    /// Zero for the last block before a gap, where every request is made to submit.
    root_weight: f32,
}

#[derive(Clone, Copy)]
struct Outcome {
    paid: f32,
    waited: f32,
}

impl Block {
    /// What waiting one block, and then meeting `next`, cost.
    fn realised_cost(&self, next: &Outcome, price: f32) -> f32 {
        let extra_cost = (next.paid - self.submit.paid) * self.per_price;
        let longer = next.waited + 1.0 - self.submit.waited;
        let capped = extra_cost.clamp(-LARGEST_OUTCOME, LARGEST_OUTCOME);
        self.root_weight * (capped + price * self.wait_cost * longer)
    }
}

fn observe(quotes: &[Quote], tip_gwei: f64) -> impl Iterator<Item = (Row, Block)> {
    let market = Market::new(quotes, tip_gwei, Inclusion::FullBlocksRefuse);
    let mut regressors = Regressors::new(tip_gwei);
    quotes.iter().enumerate().map(move |(index, quote)| {
        let row = regressors.push(quote);
        let price = quote.fee() + tip_gwei;
        let paid = price + REFUSAL_BELIEF * (market.price[index] - price);
        let waited = REFUSAL_BELIEF * (market.landing[index] as usize - index) as f64;
        let goes_on = quotes.get(index + 1).is_some_and(|next| next.block == quote.block + 1);
        let block = Block {
            submit: Outcome { paid: paid as f32, waited: waited as f32 },
            per_price: price.recip() as f32,
            wait_cost: row.wait_cost,
            root_weight: if goes_on { row.weight.sqrt() } else { 0.0 },
        };
        (row, block)
    })
}

/// For each set of coefficients, its squared error in predicting the cost of one block's wait.
pub(super) fn one_block_errors(quotes: &[Quote], models: &[[f32; FEATURES]]) -> Vec<f32> {
    let observed = Vec::from_iter(observe(quotes, 0.0));
    let error = |coefficients: &[f32; FEATURES]| {
        let miss = |pair: &[(Row, Block)]| {
            let (row, block) = &pair[0];
            let predicted: f32 = row.features.iter().zip(coefficients).map(|(a, b)| a * b).sum();
            (block.root_weight * predicted - block.realised_cost(&pair[1].1.submit, 0.0)).powi(2)
        };
        observed.windows(2).map(miss).sum()
    };
    models.iter().map(error).collect()
}

impl Regression {
    /// The features in `unused` get no coefficient.
    pub fn new(periods: &[&[Quote]], tip_gwei: f64, unused: &[Range<usize>]) -> Self {
        let rows = periods.iter().map(|quotes| quotes.len()).sum();
        let mut features = Vec::with_capacity(rows * FEATURES);
        let mut blocks = Vec::with_capacity(rows);
        for (mut row, block) in periods.iter().flat_map(|quotes| observe(quotes, tip_gwei)) {
            unused.iter().for_each(|features| row.features[features.clone()].fill(0.0));
            features.extend(row.features);
            blocks.push(block);
        }
        let to_raw = standardise(features.as_chunks_mut().0, &blocks);
        let design = DMatrix::from_vec(FEATURES, rows, features);
        let mut gram = (&design * transposed(&design)).cast::<f64>();
        let ridge = RIDGE.0 * gram[(0, 0)] + RIDGE.1;
        (1..FEATURES).for_each(|feature| gram[(feature, feature)] += ridge);
        Self { design, to_raw, gram: gram.cholesky(), blocks }
    }

    /// Works back from the deadline. For each knot, raw coefficients by feature and price.
    pub fn induce(&self, prices: &[f32], knots: &[u32]) -> Vec<DMatrix<f32>> {
        let rows = self.blocks.len();
        let at_deadline: Vec<Outcome> = self.blocks.iter().map(|block| block.submit).collect();
        let mut outcomes = vec![at_deadline.clone(); prices.len()];
        let mut spare = at_deadline;
        let mut submits = vec![vec![true; rows]; prices.len()];
        let mut costs = vec![0.0; rows * prices.len()];
        let mut previous_knot = 0;
        let at_knot = |knot: u32| {
            for ((costs, later), price) in costs.chunks_mut(rows).zip(&outcomes).zip(prices) {
                self.realised_costs(later, price / 1e4, costs);
            }
            let mut matrix = DMatrixViewMut::from_slice(&mut costs, rows, prices.len());
            let moments = (&self.design * &matrix).cast::<f64>();
            // Without a single usable row, every cost is zero and every request submits.
            let solved = self.gram.as_ref().map_or(&moments * 0.0, |gram| gram.solve(&moments));
            let coefficients = solved.cast::<f32>();
            matrix.gemm(1.0, &transposed(&self.design), &coefficients, 0.0);

            let step = (knot - std::mem::replace(&mut previous_knot, knot)) as usize;
            for ((costs, submits), later) in costs.chunks(rows).zip(&mut submits).zip(&mut outcomes)
            {
                submits.iter_mut().zip(costs).for_each(|(submits, cost)| *submits &= *cost >= 0.0);
                self.follow(submits, step, later, &mut spare);
                std::mem::swap(later, &mut spare);
            }
            &self.to_raw * coefficients
        };
        knots.iter().copied().map(at_knot).collect()
    }

    /// What waiting one block, and then meeting the `later` outcome, cost at each block.
    fn realised_costs(&self, later: &[Outcome], price: f32, costs: &mut [f32]) {
        for ((cost, block), next) in costs.iter_mut().zip(&self.blocks).zip(&later[1..]) {
            *cost = block.realised_cost(next, price);
        }
    }

    /// The outcome of obeying `submits` for `step` blocks, and meeting the `later` one after that.
    fn follow(&self, submits: &[bool], step: usize, later: &[Outcome], outcomes: &mut [Outcome]) {
        let last = submits.len() - 1;
        let mut next_submit = last;
        for index in (0..=last).rev() {
            next_submit = select_unpredictable(submits[index], index, next_submit);
            let waited = next_submit - index;
            let (stopped, went_on) =
                (&self.blocks[next_submit].submit, &later[last.min(index + step)]);
            let end = select_unpredictable(waited < step, stopped, went_on);
            outcomes[index] =
                Outcome { paid: end.paid, waited: end.waited + waited.min(step) as f32 };
        }
    }
}

/// Centres and scales all features but the constant, and weights the rows.
fn standardise(rows: &mut [[f32; FEATURES]], blocks: &[Block]) -> DMatrix<f32> {
    let (mut sums, mut squares) = ([0.0; FEATURES], [0.0; FEATURES]);
    for row in rows.iter() {
        for (i, value) in row.iter().enumerate() {
            sums[i] += f64::from(*value);
            squares[i] += f64::from(*value).powi(2);
        }
    }
    let (mut means, mut scales) = ([0.0; FEATURES], [1.0; FEATURES]);
    let mut to_raw = DMatrix::identity(FEATURES, FEATURES);
    for i in 1..FEATURES {
        let mean = sums[i] / rows.len() as f64;
        let spread = (squares[i] / rows.len() as f64 - mean * mean).sqrt();
        // A feature that never moved is left out, or its first move would be magnified.
        (means[i], scales[i]) =
            (mean as f32, if spread > 1e-6 { spread.recip() as f32 } else { 0.0 });
        to_raw[(i, i)] = scales[i];
        to_raw[(0, i)] = -means[i] * scales[i];
    }
    for (row, block) in rows.iter_mut().zip(blocks) {
        *row = std::array::from_fn(|i| (row[i] - means[i]) * scales[i] * block.root_weight);
    }
    to_raw
}

fn transposed(matrix: &DMatrix<f32>) -> DMatrixView<'_, f32, Dyn, Dyn> {
    let (rows, columns) = matrix.shape();
    DMatrixView::from_slice_with_strides(matrix.as_slice(), columns, rows, rows, 1)
}
