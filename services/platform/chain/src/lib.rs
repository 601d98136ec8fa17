//! A client for Ethereum nodes. Its calls block, and no error holds a key.
//!
//! This crate knows nothing of topics, audits or fee policies.

pub mod code;
pub mod history;
mod node;
mod rate;
mod service_url;

pub use node::{
    Creation, FEE_HISTORY_LENGTHS, FeeHistory, Node, NodeError, NodeHeader, NodeLimits, Route,
    Spent, TraceApi,
};
pub use rate::Rate;
pub use service_url::{BadUrl, ServiceUrl};
