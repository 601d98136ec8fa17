//! CSV and its kin: finds the header and the separator, and passes over rows that hold no block.

use std::io::Read;

use csv::{ByteRecord, ReaderBuilder, Terminator};

use crate::{
    columns::{Field, Layout},
    error::Problem,
    number::Unit,
    part::{self, Cells, Part, PartReader},
    source::{Text, damaged},
};

const SEPARATORS: [u8; 5] = [b',', b';', b'\t', b'|', b' '];
/// How many lines may stand above the header.
const MAX_TITLE_LINES: usize = 100;
/// A row with a block's whole list of transactions is far shorter.
const MAX_ROW_BYTES: u64 = 16 << 20;

struct Header {
    offset: usize,
    lines_above: u64,
    separator: u8,
    line_end: u8,
}

pub(crate) fn read(text: Text) -> Result<Part, Problem> {
    let header = find_header(&text.head)?;
    let mut rows = ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(header.separator)
        // With one byte as the line end, the reader's line numbers hold for CRLF too.
        .terminator(Terminator::Any(header.line_end))
        .buffer_capacity(64 << 10)
        .from_reader(text.read_from(header.offset).take(MAX_ROW_BYTES));
    let mut table = Table::default();
    table.reader.fees.usual_mark = Some(if header.separator == b';' { ',' } else { '.' });
    let mut record = ByteRecord::new();
    while rows.read_byte_record(&mut record).map_err(damaged)? {
        let outcome = match rows.get_ref().limit() {
            0 => Err("the row is longer than 16 MB; is a quote left open?".to_owned()),
            _ => table.take(&record),
        };
        if let Err(cause) = outcome {
            let place = record.position().map_or(1, |start| match header.line_end {
                b'\n' => {
                    let inside = record.as_slice().iter().filter(|byte| **byte == b'\n').count();
                    start.line().max((rows.position().line() - 1).saturating_sub(inside as u64))
                }
                _ => start.record() + 1,
            });
            return Err(Problem::Bad(format!("line {}: {cause}", header.lines_above + place)));
        }
        rows.get_mut().set_limit(MAX_ROW_BYTES);
    }
    table.reader.finish()
}

pub(crate) fn is_header(line: &[u8]) -> bool {
    find_header(line).is_ok()
}

fn find_header(head: &[u8]) -> Result<Header, Problem> {
    let line_end = if head.contains(&b'\n') { b'\n' } else { b'\r' };
    let mut nearest = Layout::default();
    let mut offset = 0;
    for (lines_above, line) in (0..).zip(head.split(|b| *b == line_end).take(MAX_TITLE_LINES)) {
        for separator in SEPARATORS {
            let mut names =
                ReaderBuilder::new().has_headers(false).delimiter(separator).from_reader(line);
            let Some(Ok(names)) = names.byte_records().next() else { continue };
            let layout = layout_of(&names);
            if layout.missing().is_empty() {
                return Ok(Header { offset, lines_above, separator, line_end });
            }
            if layout.missing().len() < nearest.missing().len() {
                nearest = layout;
            }
        }
        offset += line.len() + 1;
    }
    Err(nearest.complete().err().unwrap_or(Problem::Empty))
}

fn layout_of(names: &ByteRecord) -> Layout {
    Layout::of(names.iter().map(String::from_utf8_lossy))
}

#[derive(Default)]
struct Table {
    layout: Layout,
    /// The cells in the header.
    width: usize,
    has_rows: bool,
    reader: PartReader,
}

impl Table {
    fn take(&mut self, record: &ByteRecord) -> Result<(), String> {
        let cells: Cells = self.layout.positions.map(|position| {
            position.and_then(|at| record.get(at)).unwrap_or_default().trim_ascii()
        });
        let first = record.get(0).unwrap_or_default().trim_ascii();
        if !first.first().is_some_and(u8::is_ascii_digit) && is_footnote(first, record.len()) {
            return Ok(());
        }
        let has_digits = |cell: &&[u8]| cell.iter().any(u8::is_ascii_digit);
        if !cells[..=Field::GasLimit as usize].iter().any(has_digits) {
            return self.take_words(record, &cells);
        }
        if record.iter().skip(self.width).any(|cell| !cell.trim_ascii().is_empty()) {
            return Err(format!(
                "the row has {} cells and the header {}; a value that holds the separator \
                 needs quotes",
                record.len(),
                self.width
            ));
        }
        if record.as_slice().contains(&b'\n') && record.len() < self.width {
            return Err("a quote is left open".into());
        }
        if self.layout.positions.iter().flatten().any(|position| *position >= record.len()) {
            return Err(format!(
                "the row is cut short, at {} of {} cells",
                record.len(),
                self.width
            ));
        }
        self.has_rows = true;
        self.reader.push(&cells)
    }

    /// A row with no figures: the header, perhaps again where files were joined, or units.
    fn take_words(&mut self, record: &ByteRecord, cells: &Cells) -> Result<(), String> {
        let layout = layout_of(record);
        let unit = if layout.missing().is_empty() {
            (self.width, self.layout) = (record.len(), layout);
            self.layout.fee_unit
        } else {
            part::text(cells[Field::BaseFee as usize]).and_then(|text| Unit::named(&text))
        };
        if self.has_rows && unit.is_some() && unit != self.reader.fees.unit {
            return Err("the unit of the base fee changes here; split the file".into());
        }
        self.reader.fees.unit = unit.or(self.reader.fees.unit);
        Ok(())
    }
}

/// A comment, a row of totals, or a line such as psql's "(300 rows)".
fn is_footnote(first: &[u8], cells: usize) -> bool {
    let starts = |word: &str| {
        first.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()))
    };
    // "#18908895" is a block number, and "#REF!" a spreadsheet's error.
    ["# ", "total", "grand total", "sum", "average"].into_iter().any(starts)
        || (cells == 1 && !first.is_empty())
}
