//! One module for each command.

mod advise;
mod audit;
mod backtest;
mod eval;
mod history;
mod kb;
mod verify;

use clap::Subcommand;

use crate::Exit;

#[derive(Subcommand)]
pub enum Command {
    /// Says whether to submit a transaction now or wait, and with which fees
    Advise(advise::Args),
    /// Blocks until it is time to submit, then prints the advice
    Wait(advise::Args),
    /// Compares fee-timing policies on a file of blocks, at equal mean wait
    Backtest(backtest::Args),
    /// Finds gas waste in Solidity, and runs and measures each rewrite
    Audit(audit::Audit),
    /// Compares anyone's rewrite with the original, and measures it
    Verify(verify::Verify),
    /// Scores audits against labelled cases
    Eval(eval::Eval),
    /// Saves a node's blocks to a file for `backtest`; run it again to resume or extend it
    History(history::Args),
    /// Reads and changes the knowledge base of gas waste
    Kb(kb::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<Exit> {
        match self {
            Self::Advise(args) => args.advise(),
            Self::Wait(args) => args.wait(),
            Self::Backtest(args) => args.run(),
            Self::Audit(args) => args.run(),
            Self::Verify(args) => args.run(),
            Self::Eval(args) => args.run(),
            Self::History(args) => args.run(),
            Self::Kb(args) => args.run(),
        }
    }
}
