//! When to submit a transaction: features, policies, their backtest, and the answer to a user.
//!
//! This crate is pure. It knows nothing of files, nodes, buses, stores or clocks.

mod answer;
pub mod backtest;
mod fee_rule;
pub mod live;
mod market;
mod policy;
mod question;
mod quote;
#[cfg(test)]
mod synthetic;

pub use answer::{STALE_BLOCKS, after_silence, answer, scoreboard};
pub use fee_rule::FeeRule;
pub use market::Inclusion;
pub use policy::knn::{NEIGHBOURS, Neighbour, State};
pub use question::{Question, QuestionError};
pub use quote::{Quote, block_time_s};
