//! The topics that stages talk over (a log in LMDB, or Kafka from its own crate), and the runner that drives a stage.
//!
//! Everything here blocks, and each stage has a thread. This crate knows nothing of what a stage does.

mod context;
mod dead_letters;
mod embedded;
mod health;
mod message;
mod runner;

use std::time::Duration;

pub use context::Context;
pub use dead_letters::{list_dead_letters, original_message, refuse};
pub use embedded::EmbeddedLog;
pub use gaswise_process::{Shutdown, metrics, now_ms};
use gaswise_schemas::Topic;
use gaswise_store::StoreError;
pub use health::{Condition, Health};
pub use message::{Message, Positions, Record};
pub use runner::{Stage, StageError, Step, Worker, follow, share};

/// Durable, ordered topics. Both kinds pass the suite in the Kafka crate's `tests/contract.rs`.
pub trait Bus: Send + Sync {
    /// Tells these topics from any others: an offset means something only with it.
    fn identity(&self) -> &str;

    /// Refuses a message that this bus would not carry.
    fn check_size(&self, message: &Message) -> Result<(), BusError> {
        message.check_size()
    }

    /// Returns once every message is durable. After an error, some may have been written.
    fn publish(&self, messages: &[Message]) -> Result<(), BusError>;

    /// For each partition that holds records, the offset after its last one.
    fn ends(&self, topics: &[Topic]) -> Result<Positions, BusError>;

    /// Reads every partition from `from`, or from its oldest record.
    fn follow(&self, topics: &[Topic], from: &Positions) -> Result<Box<dyn Follower>, BusError>;

    /// Joins the one group that shares out a topic's records.
    fn share(&self, topic: Topic) -> Result<Box<dyn Member>, BusError>;

    /// How many of a topic's records its group has not finished.
    fn backlog(&self, topic: Topic) -> Result<u64, BusError>;
}

/// A reader that keeps its own offsets.
pub trait Follower: Send {
    /// The next batch, or none if nothing arrives within `wait`.
    fn poll(&mut self, wait: Duration) -> Result<Vec<Record>, BusError>;
}

/// A member of a group. A record that it takes and never finishes goes to another member.
pub trait Member: Send {
    fn take(&mut self, wait: Duration) -> Result<Option<Record>, BusError>;

    /// Keeps its place in the group during a long job. Call it about once a second.
    fn keep_alive(&mut self);

    fn finish(&mut self, record: &Record) -> Result<(), BusError>;
}

/// A batch ends at this many records, or at [`BATCH_BYTES`].
pub const BATCH_RECORDS: usize = 4096;
pub const BATCH_BYTES: usize = 8 << 20;

#[derive(Debug, thiserror::Error)]
pub enum BusError {
    /// Try again.
    #[error("{0}")]
    Unavailable(String),
    /// It lasts until someone changes a setting.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl From<gaswise_store::heed::Error> for BusError {
    fn from(error: gaswise_store::heed::Error) -> Self {
        Self::Store(error.into())
    }
}
