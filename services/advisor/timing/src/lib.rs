//! When to submit a transaction: features, policies, their backtest, and the answer to a user.
//!
//! This crate is pure. It knows nothing of files, nodes, buses, stores or clocks.

mod answer;
mod fee_rule;
mod question;

pub use answer::{after_silence, answer, scoreboard};
pub use fee_rule::FeeRule;
pub use question::{Question, QuestionError};
