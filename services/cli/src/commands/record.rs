//! `gaswise record`: saves a node's transactions, with all that is needed to replay each.

use std::{
    io::{BufWriter, Write},
    path::{Path, PathBuf},
};

use alloy_primitives::{Address, B256};
use anyhow::Context;
use flate2::{Compression, write::GzEncoder};
use gaswise_chain::Wanted;

use crate::{Exit, options::NodeOptions, workload::recording};

#[derive(clap::Args)]
pub struct Args {
    /// The file to write, for --workload. A name that ends in .gz is gzipped
    out: PathBuf,
    #[command(flatten)]
    node: NodeOptions,
    /// Only transactions that create or run this contract, also through another; may be repeated
    #[arg(long, value_delimiter = ',')]
    address: Vec<Address>,
    /// How many of the newest transactions to take
    #[arg(long, default_value_t = 5000, value_name = "N", value_parser = recording::count())]
    last: usize,
    /// How many of the newest transactions to look through for them
    #[arg(long, default_value_t = recording::SEARCH, value_name = "N")]
    search: usize,
    /// These transactions, in place of a search; may be repeated
    #[arg(long, value_delimiter = ',', value_name = "HASH", conflicts_with = "address")]
    transaction: Vec<B256>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Exit> {
        let node = self.node.node()?;
        let cannot_write = || format!("cannot write {}", self.out.display());
        // A run that fails leaves an earlier file as it was.
        let folder = self.out.parent().filter(|folder| *folder != Path::new(""));
        let mut file = tempfile::Builder::new()
            .make_in(folder.unwrap_or(Path::new(".")), |path| std::fs::File::create_new(path))
            .with_context(cannot_write)?;
        let hashes = match self.transaction.is_empty() {
            true => recording::find(
                &node,
                Wanted { addresses: &self.address, last: self.last, search: self.search },
            )?,
            false => self.transaction.clone(),
        };
        let record = |out: &mut dyn Write| {
            recording::record(&node, &hashes, |line| {
                writeln!(out, "{line}").with_context(cannot_write)
            })
        };
        let mut out = BufWriter::new(file.as_file_mut());
        let recorded = if self.out.extension().is_some_and(|extension| extension == "gz") {
            let mut packed = GzEncoder::new(&mut out, Compression::default());
            let recorded = record(&mut packed)?;
            packed.finish().with_context(cannot_write)?;
            recorded
        } else {
            record(&mut out)?
        };
        out.flush().with_context(cannot_write)?;
        drop(out);
        file.persist(&self.out).with_context(cannot_write)?;
        let (written, exact) = (recorded.written, recorded.exact);
        println!(
            "{} holds {written} transactions, of which {exact} replay exactly",
            self.out.display()
        );
        Ok(Exit::Success)
    }
}
