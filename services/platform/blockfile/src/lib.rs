//! Reads block files as people have them: CSV, JSON Lines and Parquet, or a folder of parts.
//!
//! It gives sorted rows, one for each block, and says what is missing. It knows nothing of nodes,
//! topics or fee policies.

mod columns;
mod delimited;
mod error;
mod fees;
mod json;
mod merge;
mod number;
mod parquet;
mod part;
mod source;
mod times;

use std::{fmt, path::Path};

use gaswise_schemas::block::BlockRow;

pub use error::Error;
use error::Problem;
use part::Part;

/// The most rows that one read takes, repeats included: twice Ethereum's length.
const MAX_ROWS: usize = 50_000_000;
/// The most gaps that the notes spell out.
const GAPS_SHOWN: usize = 5;

/// The blocks of a file or folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BlockFile {
    /// Sorted, one for each number, and never empty. Either all have a time, or none has.
    pub rows: Vec<BlockRow>,
    /// From a chain id column.
    pub chain_id: Option<u64>,
    pub gaps: Vec<Gap>,
    /// Repeated rows, which were dropped.
    pub duplicates: u64,
    /// Rows with no base fee, as before EIP-1559, which were dropped.
    pub without_base_fee: u64,
    remarks: Vec<String>,
}

/// A run of missing blocks, both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    pub first: u64,
    pub last: u64,
}

impl Gap {
    pub fn blocks(self) -> u64 {
        self.last - self.first + 1
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.blocks() {
            1 => write!(f, "{}", self.first),
            _ => write!(f, "{}-{}", self.first, self.last),
        }
    }
}

impl BlockFile {
    /// What the user should be told: gaps, dropped rows, and anything that was assumed.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = self.remarks.clone();
        if self.duplicates > 0 {
            notes.push(format!("dropped {}", count(self.duplicates, "repeated row")));
        }
        if self.without_base_fee > 0 {
            notes.push(format!("dropped {} with no base fee", count(self.without_base_fee, "row")));
        }
        if !self.gaps.is_empty() {
            let shown: Vec<_> = self.gaps.iter().take(GAPS_SHOWN).map(Gap::to_string).collect();
            notes.push(format!(
                "{} missing in {}: {}{}",
                count(self.gaps.iter().map(|gap| gap.blocks()).sum(), "block"),
                count(self.gaps.len() as u64, "gap"),
                shown.join(", "),
                if self.gaps.len() > GAPS_SHOWN { ", …" } else { "" },
            ));
        }
        notes
    }
}

fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Reads a block file, or every block file under a folder. Content decides the format, not names.
pub fn read(path: &Path) -> Result<BlockFile, Error> {
    let mut all = Part::default();
    if path.is_dir() {
        read_folder(path, &mut all)?;
    } else {
        all = source::read(path).map_err(|problem| problem.in_file(path))?;
    }
    merge::merge(all).map_err(|problem| problem.in_file(path))
}

fn read_folder(folder: &Path, all: &mut Part) -> Result<(), Error> {
    // Spark and Hive leave `_SUCCESS` and `.crc` files beside their parts.
    let visible = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with(['.', '_'])
    };
    let entries = walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name();
    for entry in entries.into_iter().filter_entry(visible) {
        let entry = entry.map_err(|error| Problem::Io(error.into()).in_file(folder))?;
        if !entry.file_type().is_file() {
            continue;
        }
        match source::read(entry.path()) {
            Err(Problem::Empty) => {}
            Err(Problem::NotBlocks(_)) => {
                all.remark(format!("skipped {:?}, which is not a block file", entry.path()));
            }
            part => part
                .and_then(|part| all.append(part))
                .map_err(|problem| problem.in_file(entry.path()))?,
        }
    }
    Ok(())
}
