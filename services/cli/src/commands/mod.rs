//! One module for each command.

mod history;
mod kb;

use clap::Subcommand;

use crate::Exit;

#[derive(Subcommand)]
pub enum Command {
    /// Saves a node's blocks to a file for `backtest`; run it again to resume or extend it
    History(history::Args),
    /// Reads and changes the knowledge base of gas waste
    Kb(kb::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<Exit> {
        match self {
            Self::History(args) => args.run(),
            Self::Kb(args) => args.run(),
        }
    }
}
