//! Settles the unit and the decimal mark of base fees, which one cell alone may not show.

use gaswise_schemas::block::BlockRow;

use crate::number::{Amount, Mark, Unit};

/// No chain's base fee has reached this many gwei.
const MAX_GWEI: f64 = 1e7;
/// Fractions that all lie under this could be ether, or gwei on a cheap chain.
const MAX_ETHER: f64 = 1e-5;
/// Whole fees that all lie under this may be rounded gwei.
const SUSPECT_WEI: u64 = 1000;

/// The fees of one file that are not plain digits.
#[derive(Default)]
pub(crate) struct Fees {
    /// From the column's name.
    pub unit: Option<Unit>,
    /// What the file's format suggests, should no cell show it.
    pub usual_mark: Option<char>,
    spelled: Vec<(usize, Amount)>,
}

impl Fees {
    pub fn defer(&mut self, row: usize, amount: Amount) {
        self.spelled.push((row, amount));
    }

    /// Turns every row's fee into wei. Gives a remark if the unit was assumed.
    pub fn settle(mut self, rows: &mut [BlockRow]) -> Result<Option<&'static str>, String> {
        self.settle_marks(rows)?;
        let (unit, remark) = match self.unit {
            Some(unit) => (unit, None),
            None => self.infer_unit(rows)?,
        };
        let too_large =
            |row: &BlockRow| format!("the base fee of block {} is over 18 ETH a gas", row.number);
        if unit != Unit::Wei {
            for row in rows.iter_mut() {
                let wei = row.base_fee_wei.checked_mul(10u64.pow(unit as u32));
                row.base_fee_wei = wei.ok_or_else(|| too_large(row))?;
            }
        }
        for (index, amount) in &self.spelled {
            let row = &mut rows[*index];
            let wei = amount.rounded(amount.unit.unwrap_or(unit) as i32);
            row.base_fee_wei = wei.ok_or_else(|| too_large(row))?;
        }
        let tiny = self.unit.is_none()
            && rows.iter().all(|row| (1..SUSPECT_WEI).contains(&row.base_fee_wei))
            && !rows.is_empty();
        Ok(remark.or(tiny.then_some(
            "base fees were read as wei, and all are under 1,000; \
             if they are gwei, name the column base_fee_gwei",
        )))
    }

    fn settle_marks(&mut self, rows: &[BlockRow]) -> Result<(), String> {
        let shown = self.spelled.iter().find_map(|(_, amount)| match amount.mark {
            Mark::Decimal(mark) => Some(mark),
            _ => None,
        });
        for (index, amount) in &mut self.spelled {
            let Mark::Doubtful(mark) = amount.mark else { continue };
            let in_wei = amount.unit.or(self.unit) == Some(Unit::Wei);
            if in_wei || shown.is_some_and(|decimal| decimal != mark) {
                *amount = amount.as_grouped();
            } else if shown.or(self.usual_mark) != Some(mark) {
                return Err(format!(
                    "the base fee of block {} is ambiguous: its {mark:?} may start decimals or \
                     group thousands; write fees in wei, without separators",
                    rows[*index].number
                ));
            }
        }
        Ok(())
    }

    /// Wei cannot be split, so fractions mean a larger unit.
    fn infer_unit(&self, rows: &[BlockRow]) -> Result<(Unit, Option<&'static str>), String> {
        let bare = || self.spelled.iter().map(|(_, fee)| *fee).filter(|fee| fee.unit.is_none());
        if bare().all(Amount::is_whole) {
            return Ok((Unit::Wei, None));
        }
        let whole = rows.iter().map(|row| row.base_fee_wei as f64);
        let largest = bare().map(Amount::approximate).chain(whole).fold(0.0, f64::max);
        if largest < MAX_ETHER {
            Err("the base fees are ambiguous: they may be gwei or ether; \
                 name the column base_fee_gwei or base_fee_eth"
                .into())
        } else if largest < MAX_GWEI {
            Ok((Unit::Gwei, Some("base fees have decimals, so they were read as gwei")))
        } else if bare().any(|fee| !fee.is_whole() && fee.approximate() < SUSPECT_WEI as f64) {
            Err("the base fees are ambiguous: some look like wei and some like gwei".into())
        } else {
            Ok((Unit::Wei, None))
        }
    }
}
