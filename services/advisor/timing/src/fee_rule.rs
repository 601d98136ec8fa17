//! A chain's EIP-1559 constants, inferred from its blocks.

use gaswise_schemas::block::BlockRow;

/// Enough blocks to outvote a few bad rows, and few enough to follow a change of rule.
const EVIDENCE_BLOCKS: usize = 512;
const LARGEST_ELASTICITY: u64 = 20;

/// How a block's gas moves the next base fee.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FeeRule {
    /// The gas limit over the gas target.
    elasticity: u64,
    /// An empty block lowers the fee by one part in this many. Absent where the fee is fixed.
    denominator: Option<u64>,
}

impl FeeRule {
    const ETHEREUM: Self = Self { elasticity: 2, denominator: Some(8) };
    const FIXED: Self = Self { elasticity: 2, denominator: None };

    /// The rule that best explains the newest rows; Ethereum's when nothing speaks against it.
    pub fn infer(rows: &[BlockRow]) -> Self {
        let recent = &rows[rows.len().saturating_sub(EVIDENCE_BLOCKS)..];
        let steps: Vec<(BlockRow, u64)> = recent
            .windows(2)
            .filter(|pair| pair[0].number.checked_add(1) == Some(pair[1].number))
            .map(|pair| (pair[0], pair[1].base_fee_wei))
            .collect();
        let error = |rule: &Self| -> f64 {
            let miss = |(row, next): &(BlockRow, u64)| {
                rule.next_base_fee_wei(row).abs_diff(*next) as f64 / row.base_fee_wei.max(1) as f64
            };
            steps.iter().map(miss).sum()
        };
        let fitted =
            (2..=LARGEST_ELASTICITY).filter_map(|elasticity| Self::fit(elasticity, &steps));
        [Self::ETHEREUM, Self::FIXED]
            .into_iter()
            .chain(fitted)
            .map(|rule| (rule, error(&rule)))
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .map_or(Self::ETHEREUM, |(rule, _)| rule)
    }

    /// Takes the median of the denominators that single steps imply.
    fn fit(elasticity: u64, steps: &[(BlockRow, u64)]) -> Option<Self> {
        let mut implied: Vec<f64> = steps
            .iter()
            .map(|(row, next)| {
                let excess = row.gas_used as f64 * elasticity as f64 / row.gas_limit as f64 - 1.0;
                excess / (*next as f64 / row.base_fee_wei as f64 - 1.0)
            })
            .filter(|denominator| denominator.is_finite() && *denominator >= 1.0)
            .collect();
        implied.sort_by(f64::total_cmp);
        let median = implied.get(implied.len() / 2)?;
        Some(Self { elasticity, denominator: Some(median.round() as u64) })
    }

    /// The base fee of the block after `row`.
    pub fn next_base_fee_wei(&self, row: &BlockRow) -> u64 {
        let target = row.gas_limit / self.elasticity;
        let Some(denominator) = self.denominator.filter(|_| target > 0) else {
            return row.base_fee_wei;
        };
        let used = row.gas_used.min(row.gas_limit);
        let change = u128::from(row.base_fee_wei) * u128::from(used.abs_diff(target))
            / u128::from(target)
            / u128::from(denominator);
        let change = u64::try_from(change).unwrap_or(u64::MAX);
        if used > target {
            row.base_fee_wei.saturating_add(change.max(1))
        } else {
            row.base_fee_wei.saturating_sub(change)
        }
    }

    /// The share by which a full block raises the fee. A fee that has not moved may yet start to,
    /// so it gets Ethereum's.
    pub fn max_rise(&self) -> f64 {
        match self.denominator {
            Some(denominator) => (self.elasticity - 1) as f64 / denominator as f64,
            None => Self::ETHEREUM.max_rise(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chain(rule: FeeRule) -> Vec<BlockRow> {
        let mut base_fee_wei = 30_000_000_000;
        let row = |number: u64| {
            let gas_used = number * 7_919_777 % (60_000_000 / rule.elasticity);
            let row =
                BlockRow { number, timestamp: None, base_fee_wei, gas_used, gas_limit: 30_000_000 };
            base_fee_wei = rule.next_base_fee_wei(&row);
            row
        };
        (0..200).map(row).collect()
    }

    #[test]
    fn ethereum_moves_by_an_eighth_at_most() {
        let next = |gas_used| {
            let row = BlockRow {
                number: 1,
                timestamp: None,
                base_fee_wei: 800,
                gas_used,
                gas_limit: 100,
            };
            FeeRule::infer(&[row]).next_base_fee_wei(&row)
        };
        assert_eq!([0, 50, 75, 100, 140].map(next), [700, 800, 850, 900, 900]);
    }

    #[test]
    fn other_constants_are_found_despite_a_bad_row_and_a_gap() {
        for (elasticity, denominator) in [(2, Some(8)), (2, Some(64)), (6, Some(250)), (2, None)] {
            let rule = FeeRule { elasticity, denominator };
            let mut rows = chain(rule);
            rows[150].gas_used = 1;
            rows.drain(90..120);
            assert_eq!(FeeRule::infer(&rows), rule);
        }
    }

    #[test]
    fn extreme_rows_do_not_overflow() {
        let row = |number, base_fee_wei, gas_limit| BlockRow {
            number,
            timestamp: None,
            base_fee_wei,
            gas_used: u64::MAX,
            gas_limit,
        };
        let rows = [row(0, 0, 0), row(1, u64::MAX, u64::MAX), row(2, u64::MAX, 2)];
        assert_eq!(FeeRule::infer(&rows).next_base_fee_wei(&rows[2]), u64::MAX);
    }
}
