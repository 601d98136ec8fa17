//! Recognises columns by the names that nodes, warehouses and people give them.

use crate::{error::Problem, number::Unit};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    Number,
    BaseFee,
    GasUsed,
    GasLimit,
    Time,
    /// Gives the day when `Time` holds only a time of day, and the time when there is no `Time`.
    Date,
    ChainId,
}

pub(crate) const FIELDS: usize = 7;
const REQUIRED: [Field; 4] = [Field::Number, Field::BaseFee, Field::GasUsed, Field::GasLimit];

/// Names in lower case, without punctuation or a leading "block". Earlier ones win.
const NAMES: [(Field, &[&str]); FIELDS] = [
    (Field::Number, &["number", "num", "no", "nr", "height", ""]),
    (Field::BaseFee, &["basefeepergas", "basefee", "basegasfee", "basegasprice"]),
    (Field::GasUsed, &["gasused", "usedgas", "totalgasused"]),
    (Field::GasLimit, &["gaslimit"]),
    (Field::Time, &["timestamp", "unixtimestamp", "unixtime", "datetime", "time", "ts"]),
    (Field::Date, &["date", "day"]),
    (Field::ChainId, &["chainid"]),
];

/// Words after a name that give its unit or type.
const SUFFIXES: [&str; 17] = [
    "gwei", "wei", "ether", "eth", "utc", "unix", "iso", "seconds", "sec", "ms", "s", "gas", "hex",
    "string", "binary", "f64", "in",
];

impl Field {
    pub fn name(self) -> &'static str {
        ["number", "base_fee_per_gas", "gas_used", "gas_limit", "timestamp", "date", "chain_id"]
            [self as usize]
    }
}

/// What a column's name says.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Column {
    pub field: Field,
    pub unit: Option<Unit>,
    /// Of two columns for one field, the lower rank is read.
    pub rank: usize,
}

impl Column {
    pub fn named(name: &str) -> Option<Self> {
        // A query may leave its table's name in front, as in `blocks.number`.
        Self::plain(name).or_else(|| Self::plain(name.split_once('.')?.1))
    }

    fn plain(name: &str) -> Option<Self> {
        let letters: String =
            name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect();
        if letters.is_empty() || letters == "blocks" {
            return None;
        }
        let prefixed = letters.starts_with("block");
        let mut rest = letters.strip_prefix("block").unwrap_or(&letters);
        let mut unit = None;
        for suffixes in 0..3 {
            for (field, names) in NAMES {
                if let Some(position) = names.iter().position(|known| *known == rest) {
                    let exact = matches!(unit, None | Some(Unit::Wei));
                    // `block_number` beats a row counter called `number`, and wei beats gwei.
                    let rank = usize::from(!exact) * 1000
                        + usize::from(field == Field::Number && !prefixed) * 100
                        + position * 3
                        + suffixes;
                    return Some(Self { field, unit, rank });
                }
            }
            let suffix = SUFFIXES.iter().find(|s| rest.len() > s.len() && rest.ends_with(**s))?;
            unit = unit.or(Unit::named(suffix));
            rest = &rest[..rest.len() - suffix.len()];
        }
        None
    }
}

/// Where each field is in a row.
#[derive(Clone, Debug, Default)]
pub(crate) struct Layout {
    pub positions: [Option<usize>; FIELDS],
    pub fee_unit: Option<Unit>,
}

impl Layout {
    pub fn of(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut layout = Self::default();
        let mut ranks = [usize::MAX; FIELDS];
        for (position, name) in names.into_iter().enumerate() {
            let Some(Column { field, unit, rank }) = Column::named(name.as_ref()) else { continue };
            if rank < ranks[field as usize] {
                ranks[field as usize] = rank;
                layout.positions[field as usize] = Some(position);
                if field == Field::BaseFee {
                    layout.fee_unit = unit;
                }
            }
        }
        layout
    }

    pub fn missing(&self) -> Vec<&'static str> {
        let absent = REQUIRED.iter().filter(|field| self.positions[**field as usize].is_none());
        absent.map(|field| field.name()).collect()
    }

    pub fn complete(self) -> Result<Self, Problem> {
        let missing = self.missing();
        let message = || {
            format!(
                "no column for {}; a block file needs a header that names number, \
                 base_fee_per_gas, gas_used and gas_limit",
                missing.join(", ")
            )
        };
        match missing.len() {
            0 => Ok(self),
            1 => Err(Problem::Bad(message())),
            _ => Err(Problem::NotBlocks(message())),
        }
    }
}
