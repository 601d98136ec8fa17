//! JSON Lines and JSON arrays, bare or wrapped as nodes and query services answer.

use std::{collections::HashMap, fmt, io::Read};

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::{
    columns::{Column, FIELDS, Field},
    error::Problem,
    part::{Part, PartReader},
    source::damaged,
};

/// Keys under which blocks are looked for.
const WRAPPERS: [&str; 6] = ["result", "rows", "data", "blocks", "items", "records"];
/// The most keys whose meaning is remembered.
const MAX_KEYS: usize = 1000;

pub(crate) fn read(input: impl Read) -> Result<Part, Problem> {
    let mut blocks = Blocks::default();
    blocks.reader.fees.usual_mark = Some('.');
    let mut values = serde_json::Deserializer::from_reader(input);
    // `end` fails while anything but white space is left.
    while let Err(left) = values.end() {
        if left.is_io() {
            return Err(damaged(left));
        }
        (&mut blocks).deserialize(&mut values).map_err(|error| match error.is_io() {
            true => damaged(error),
            false => Problem::Bad(error.to_string()),
        })?;
    }
    if !blocks.found {
        return Err(Problem::NotBlocks(
            "no JSON object has number, base_fee_per_gas, gas_used and gas_limit".into(),
        ));
    }
    blocks.reader.finish()
}

#[derive(Default)]
struct Blocks {
    reader: PartReader,
    columns: HashMap<String, Option<Column>>,
    found: bool,
}

impl Blocks {
    fn column(&mut self, key: &str) -> Option<Column> {
        if let Some(known) = self.columns.get(key) {
            return *known;
        }
        let column = Column::named(key);
        if self.columns.len() < MAX_KEYS {
            self.columns.insert(key.to_owned(), column);
        }
        column
    }
}

impl<'de> DeserializeSeed<'de> for &mut Blocks {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, value: D) -> Result<(), D::Error> {
        value.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Blocks {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a block, or a list of blocks")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(&mut *self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        let mut values: [Option<(Column, Box<RawValue>)>; FIELDS] = Default::default();
        while let Some(key) = object.next_key::<String>()? {
            if WRAPPERS.contains(&key.as_str()) {
                object.next_value_seed(&mut *self)?;
            } else if let Some(column) = self.column(&key) {
                let value: Box<RawValue> = object.next_value()?;
                let slot = &mut values[column.field as usize];
                if slot.as_ref().is_none_or(|(held, _)| column.rank < held.rank) {
                    *slot = Some((column, value));
                }
            } else {
                object.next_value::<IgnoredAny>()?;
            }
        }
        let figures = [Field::BaseFee, Field::GasUsed, Field::GasLimit];
        if figures.iter().filter(|field| values[**field as usize].is_some()).count() < 2 {
            return Ok(());
        }
        if let Some((fee, _)) = &values[Field::BaseFee as usize] {
            if self.found && fee.unit.is_some() && fee.unit != self.reader.fees.unit {
                return Err(de::Error::custom("the unit of the base fee changes"));
            }
            self.reader.fees.unit = fee.unit.or(self.reader.fees.unit);
        }
        self.found = true;
        let cells = values.each_ref().map(|value| match value {
            Some((_, raw)) => raw.get().trim_matches('"').as_bytes(),
            None => b"",
        });
        self.reader.push(&cells).map_err(de::Error::custom)
    }

    // A wrapper's key may hold something else, such as a row count or a node's null block.
    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_u64<E>(self, _: u64) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E>(self, _: &str) -> Result<(), E> {
        Ok(())
    }
}
