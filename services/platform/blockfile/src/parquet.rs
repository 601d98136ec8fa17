//! Parquet: reads only the columns that it needs, a batch at a time.

use std::{fs::File, io::Write, panic::AssertUnwindSafe};

use alloy_primitives::U256;
use parquet::{
    basic::ConvertedType,
    column::reader::{ColumnReader, ColumnReaderImpl},
    data_type::DataType,
    errors::ParquetError,
    file::reader::{FileReader, SerializedFileReader},
    schema::types::ColumnDescriptor,
};

use crate::{
    columns::{FIELDS, Layout},
    error::Problem,
    part::{Part, PartReader},
    source::damaged,
};

const BATCH_ROWS: usize = 8192;

pub(crate) fn read(file: File) -> Result<Part, Problem> {
    // The library panics on some damaged pages.
    std::panic::catch_unwind(AssertUnwindSafe(|| read_groups(file)))
        .unwrap_or_else(|_| Err(damaged("a Parquet page cannot be decoded")))
}

fn read_groups(file: File) -> Result<Part, Problem> {
    let file = SerializedFileReader::new(file).map_err(damaged)?;
    let schema = file.metadata().file_metadata().schema_descr();
    // Nested columns, such as the transactions of a block, have fields of the same names.
    let names = schema.columns().iter().map(|column| {
        let flat = column.path().parts().len() == 1 && column.max_rep_level() == 0;
        if flat { column.name() } else { "" }
    });
    let layout = Layout::of(names).complete()?;
    let mut reader = PartReader::default();
    (reader.fees.unit, reader.fees.usual_mark) = (layout.fee_unit, Some('.'));
    let mut batches: [Batch; FIELDS] = Default::default();
    let mut row = 0;
    for group in 0..file.num_row_groups() {
        let group = file.get_row_group(group).map_err(damaged)?;
        let mut columns = Vec::new();
        for (field, position) in layout.positions.into_iter().enumerate() {
            let Some(position) = position else { continue };
            let values = group.get_column_reader(position).map_err(|error| {
                Problem::Bad(format!("{error}; Snappy, Zstandard, gzip and LZ4 can be read"))
            })?;
            columns.push((field, schema.column(position), values));
        }
        loop {
            for (field, column, values) in &mut columns {
                batches[*field].fill(column, values).map_err(damaged)?;
            }
            let rows = batches[0].ends.len();
            if columns.iter().any(|(field, ..)| batches[*field].ends.len() != rows) {
                return Err(damaged("its columns differ in length"));
            }
            if rows == 0 {
                break;
            }
            for index in 0..rows {
                row += 1;
                let cells = batches.each_ref().map(|batch| batch.cell(index));
                reader.push(&cells).map_err(|cause| Problem::Bad(format!("row {row}: {cause}")))?;
            }
        }
    }
    reader.finish()
}

/// One column's values as text, so that they are read like any other format's.
#[derive(Default)]
struct Batch {
    text: Vec<u8>,
    ends: Vec<usize>,
}

impl Batch {
    fn cell(&self, index: usize) -> &[u8] {
        let Some(end) = self.ends.get(index) else { return b"" };
        &self.text[index.checked_sub(1).map_or(0, |before| self.ends[before])..*end]
    }

    fn fill(
        &mut self,
        column: &ColumnDescriptor,
        values: &mut ColumnReader,
    ) -> Result<(), ParquetError> {
        use ColumnReader::*;
        let kind = column.converted_type();
        let decimal = kind == ConvertedType::DECIMAL;
        let scale = if decimal { format!("e-{}", column.type_scale()) } else { String::new() };
        let bytes = |out: &mut Vec<u8>, bytes: &[u8]| {
            // cryo stores 256-bit numbers as 32 big-endian bytes.
            let binary = decimal || (bytes.len() == 32 && bytes[0] == 0);
            match U256::try_from_be_slice(bytes).filter(|_| binary) {
                Some(_) if decimal && bytes.first() >= Some(&0x80) => write!(out, "negative"),
                Some(number) => write!(out, "{number}{scale}"),
                None => out.write_all(bytes),
            }
        };
        match values {
            Int32ColumnReader(values) if kind == ConvertedType::UINT_32 => {
                self.spell(values, |out, value| write!(out, "{}", value.cast_unsigned()))
            }
            Int32ColumnReader(values) => self.spell(values, |out, n| write!(out, "{n}{scale}")),
            Int64ColumnReader(values) => self.spell(values, |out, n| write!(out, "{n}{scale}")),
            Int96ColumnReader(values) => {
                self.spell(values, |out, time| write!(out, "{}", time.to_seconds()))
            }
            FloatColumnReader(values) => self.spell(values, |out, n| write!(out, "{n:e}")),
            DoubleColumnReader(values) => self.spell(values, |out, n| write!(out, "{n:e}")),
            BoolColumnReader(values) => self.spell(values, |out, flag| write!(out, "{flag}")),
            ByteArrayColumnReader(values) => self.spell(values, |out, v| bytes(out, v.data())),
            FixedLenByteArrayColumnReader(values) => {
                self.spell(values, |out, value| bytes(out, value.data()))
            }
        }
    }

    fn spell<T: DataType>(
        &mut self,
        column: &mut ColumnReaderImpl<T>,
        write: impl Fn(&mut Vec<u8>, &T::T) -> std::io::Result<()>,
    ) -> Result<(), ParquetError> {
        let (mut levels, mut values) = (Vec::new(), Vec::new());
        let (rows, ..) = column.read_records(BATCH_ROWS, Some(&mut levels), None, &mut values)?;
        self.text.clear();
        self.ends.clear();
        let mut values = values.iter();
        for row in 0..rows {
            // Level 0 is a null; a column that allows none has no levels.
            if levels.get(row) != Some(&0)
                && let Some(value) = values.next()
            {
                write(&mut self.text, value)?;
            }
            self.ends.push(self.text.len());
        }
        Ok(())
    }
}
