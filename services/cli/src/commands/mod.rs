//! One module for each command.

mod advise;
mod audit;
mod audit_job;
mod backtest;
mod completions;
mod dead_letters;
mod demo;
mod doctor;
mod eval;
mod history;
mod kb;
mod profile;
mod record;
mod rescan;
mod run;
mod transactions;
mod verify;

use clap::Subcommand;

use crate::Exit;

#[derive(Subcommand)]
pub enum Command {
    /// Says whether to submit a transaction now or wait, and with which fees
    Advise(advise::Args),
    /// Blocks until it is time to submit, then prints the advice
    Wait(advise::Args),
    /// Shows what the relay holds and has sent, and what that saved or lost
    Transactions(transactions::Args),
    /// Compares fee-timing policies on a file of blocks, at equal mean wait
    Backtest(backtest::Args),
    /// Runs the whole pipeline on a simulated chain: advice, a deployment and its audit
    Demo(demo::Args),
    /// Follows a chain: gives fee advice, and audits new contracts
    Run(Box<crate::pipeline::PipelineOptions>),
    /// Finds gas waste in Solidity, and runs and measures each rewrite
    Audit(Box<audit::Audit>),
    /// Compares anyone's rewrite with the original, and measures it
    Verify(Box<verify::Verify>),
    /// Says where the gas of real transactions goes: by function, line and state variable
    Profile(Box<profile::Profile>),
    /// Saves a node's transactions with their state, for --workload
    Record(record::Args),
    /// Scores audits against labelled cases
    Eval(Box<eval::Eval>),
    /// Saves a node's blocks to a file for `backtest`; run it again to resume or extend it
    History(history::Args),
    /// Reads and changes the knowledge base of gas waste
    Kb(kb::Args),
    /// Lists the records that stages refused, and sends them again
    DeadLetters(dead_letters::Args),
    /// Has the listener search blocks for deployments again: those that it gave up, or any others
    Rescan(rescan::Args),
    /// Checks the node, broker, compiler, explorers and models that `run` would use
    Doctor(Box<doctor::Args>),
    /// Prints a script that completes commands and options in a shell
    Completions(completions::Args),
    #[command(hide = true)]
    AuditJob,
}

impl Command {
    /// `config` is the value of `--config`.
    pub fn run(self, config: Option<&str>) -> anyhow::Result<Exit> {
        match self {
            Self::Advise(args) => args.advise(),
            Self::Wait(args) => args.wait(),
            Self::Transactions(args) => args.run(),
            Self::Backtest(args) => args.run(),
            Self::Demo(args) => args.run(),
            Self::Run(options) => run::run(*options),
            Self::DeadLetters(args) => args.run(),
            Self::Rescan(args) => args.run(),
            Self::Doctor(args) => args.run(config),
            Self::Completions(args) => args.run(),
            Self::AuditJob => audit_job::run(),
            Self::Audit(args) => args.run(),
            Self::Verify(args) => args.run(),
            Self::Profile(args) => args.run(),
            Self::Record(args) => args.run(),
            Self::Eval(args) => args.run(),
            Self::History(args) => args.run(),
            Self::Kb(args) => args.run(),
        }
    }
}
