//! Versioned LMDB environments, and the arroy vector index that lives in them.
//!
//! The caller owns every transaction. This crate knows nothing of what is stored.

mod codec;
mod environment;
mod error;
mod vectors;

pub use codec::{Json, Number, Postcard};
pub use environment::Store;
pub use error::StoreError;
pub use heed::{self, RoTxn, RwTxn};
pub use vectors::{Metric, Neighbour, VectorIndex, VectorSettings};

/// A table of a [`Store`], with the codecs of its keys and values.
pub type Database<K, V> = heed::Database<'static, K, V>;
