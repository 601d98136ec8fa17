//! Turns one file's cells into rows, whatever the format.

use std::borrow::Cow;

use gaswise_schemas::block::BlockRow;

use crate::{
    MAX_ROWS,
    columns::{FIELDS, Field},
    error::{Problem, quoted},
    fees::Fees,
    number::{self, Amount},
    times::{self, Times},
};

/// How exports write a missing value.
const NULLS: [&str; 8] = ["", "null", "none", "nan", "na", "n/a", "\\n", "<nil>"];

/// A row's cells in the order of [`Field`]. An absent one is empty.
pub(crate) type Cells<'a> = [&'a [u8]; FIELDS];

/// Rows in the order that they were read.
#[derive(Default)]
pub(crate) struct Part {
    pub rows: Vec<BlockRow>,
    pub chain_id: Option<u64>,
    pub without_base_fee: u64,
    pub remarks: Vec<String>,
}

impl Part {
    pub fn append(&mut self, mut other: Part) -> Result<(), Problem> {
        if let Some(chain_id) = other.chain_id {
            self.set_chain(chain_id).map_err(Problem::Bad)?;
        }
        if self.rows.len() + other.rows.len() > MAX_ROWS {
            return Err(Problem::Bad(too_many_rows()));
        }
        self.rows.append(&mut other.rows);
        self.without_base_fee += other.without_base_fee;
        other.remarks.into_iter().for_each(|remark| self.remark(remark));
        Ok(())
    }

    pub fn remark(&mut self, remark: String) {
        if !self.remarks.contains(&remark) {
            self.remarks.push(remark);
        }
    }

    fn set_chain(&mut self, chain_id: u64) -> Result<(), String> {
        match self.chain_id.replace(chain_id) {
            Some(other) if other != chain_id => {
                Err(format!("blocks of chains {other} and {chain_id} are mixed; keep one chain"))
            }
            _ => Ok(()),
        }
    }
}

fn too_many_rows() -> String {
    format!("there are more than {MAX_ROWS} rows; take a shorter range")
}

#[derive(Default)]
pub(crate) struct PartReader {
    pub fees: Fees,
    times: Times,
    part: Part,
}

impl PartReader {
    pub fn push(&mut self, cells: &Cells) -> Result<(), String> {
        let required =
            |field: Field| whole(field, cells)?.ok_or_else(|| format!("{} is empty", field.name()));
        let number = required(Field::Number)?;
        if number > i64::MAX as u64 {
            return Err(format!("{number} is too large for a block number"));
        }
        let (gas_used, gas_limit) = (required(Field::GasUsed)?, required(Field::GasLimit)?);
        // Some public data sets fill in a gas limit that is a little too low.
        if gas_limit == 0 || gas_used / 2 > gas_limit {
            return Err(format!("gas_used {gas_used} does not fit gas_limit {gas_limit}"));
        }
        if let Some(chain_id) = whole(Field::ChainId, cells)? {
            self.part.set_chain(chain_id)?;
        }
        let row = self.part.rows.len();
        if row == MAX_ROWS {
            return Err(too_many_rows());
        }
        let fee = cells[Field::BaseFee as usize];
        let (base_fee_wei, spelled) = match number::plain(fee) {
            Some(fee) => (fee, None),
            None => {
                let Some(text) = text(fee) else {
                    self.part.without_base_fee += 1;
                    return Ok(());
                };
                let amount = Amount::parse(&text);
                (0, Some(amount.ok_or_else(|| unreadable(Field::BaseFee, &text, "a fee"))?))
            }
        };
        let timestamp = self.time(row, cells)?;
        if let Some(amount) = spelled {
            self.fees.defer(row, amount);
        }
        self.part.rows.push(BlockRow { number, timestamp, base_fee_wei, gas_used, gas_limit });
        Ok(())
    }

    fn time(&mut self, row: usize, cells: &Cells) -> Result<Option<u64>, String> {
        let (time, date) = (cells[Field::Time as usize], cells[Field::Date as usize]);
        if let Some(unix) = number::plain(time) {
            return Ok(Some(times::seconds(unix)));
        }
        let text = match (text(time), text(date)) {
            (Some(time), Some(date)) if time.find(':').is_some_and(|colon| colon <= 2) => {
                format!("{date} {time}").into()
            }
            (Some(time), _) => time,
            (None, Some(date)) if date.contains(':') => date,
            _ => return Ok(None),
        };
        let expected = "Unix time, or a date like 2024-01-31 12:00:11 in UTC or with an offset";
        let time = self.times.read(row, &text);
        time.map(Some).ok_or_else(|| unreadable(Field::Time, &text, expected))
    }

    pub fn finish(mut self) -> Result<Part, Problem> {
        self.times.settle(&mut self.part.rows).map_err(Problem::Bad)?;
        let remark = self.fees.settle(&mut self.part.rows).map_err(Problem::Bad)?;
        self.part.remarks.extend(remark.map(str::to_owned));
        Ok(self.part)
    }
}

#[inline]
fn whole(field: Field, cells: &Cells) -> Result<Option<u64>, String> {
    match cells[field as usize] {
        [] => Ok(None),
        cell => number::plain(cell).map_or_else(|| spelled_whole(field, cell), |n| Ok(Some(n))),
    }
}

fn spelled_whole(field: Field, cell: &[u8]) -> Result<Option<u64>, String> {
    let Some(text) = text(cell) else { return Ok(None) };
    let amount = Amount::parse(&text).map(Amount::as_grouped);
    let value = amount.filter(|amount| amount.is_whole()).and_then(|amount| amount.rounded(0));
    value.map(Some).ok_or_else(|| unreadable(field, &text, "a whole number"))
}

/// A cell without its padding and quotes, unless it holds no value.
pub(crate) fn text(cell: &[u8]) -> Option<Cow<'_, str>> {
    let padding = |c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '=' | '\u{feff}');
    let text = match std::str::from_utf8(cell) {
        Ok(text) => Cow::Borrowed(text.trim_matches(padding)),
        // Latin-1, where a no-break space may group digits.
        Err(_) => {
            let text: String = cell.iter().copied().map(char::from).collect();
            Cow::Owned(text.trim_matches(padding).to_owned())
        }
    };
    (!NULLS.iter().any(|null| text.eq_ignore_ascii_case(null))).then_some(text)
}

fn unreadable(field: Field, text: &str, expected: &str) -> String {
    format!("{} is {}, which is not {expected}", field.name(), quoted(text))
}
