//! `gaswise history`: saves a block file from a node.

use std::path::PathBuf;

use gaswise_chain::history::{self, Range};
use indicatif::{ProgressBar, ProgressStyle};

use crate::{Exit, options::NodeOptions};

#[derive(clap::Args)]
pub struct Args {
    /// The CSV file to write. If it exists, the run goes on from its last block
    file: PathBuf,
    #[command(flatten)]
    node: NodeOptions,
    /// How many blocks a new file starts with, counted back from the last
    #[arg(long, default_value_t = 100_800, value_parser = clap::value_parser!(u64).range(1..))]
    blocks: u64,
    /// The first block, in place of --blocks
    #[arg(long, value_name = "BLOCK")]
    from: Option<u64>,
    /// The last block [default: the newest]
    #[arg(long, value_name = "BLOCK")]
    to: Option<u64>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Exit> {
        let node = self.node.node()?;
        let bar = ProgressBar::no_length()
            .with_style(ProgressStyle::with_template("{wide_bar} {pos}/{len} blocks, {eta} left")?);
        let range = Range { from: self.from, to: self.to, blocks: self.blocks };
        let saved = history::save(&node, &self.file, range, |done, total| {
            bar.set_length(total);
            bar.set_position(done);
        });
        bar.finish_and_clear();
        let (first, last) = saved?.into_inner();
        println!("{} holds blocks {first} to {last}", self.file.display());
        Ok(Exit::Success)
    }
}
