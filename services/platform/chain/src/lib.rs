//! A client for Ethereum nodes. Its calls block, and no error holds a key.
//!
//! This crate knows nothing of topics, audits or fee policies.

pub mod code;
pub mod history;
mod node;

pub use node::{
    Call, Clock, Creation, FeeHistory, Forwarded, Found, Inclusion, Node, NodeError, NodeHeader,
    NodeLimits, Receipt, Record, Route, SearchEnd, Spent, TraceApi, Wanted,
};
