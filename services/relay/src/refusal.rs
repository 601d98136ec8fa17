//! Why the relay turns a request down.

use gaswise_bus::StageError;
use gaswise_chain::NodeError;

/// Where geth has words for a cause, the message starts with them: clients match on those.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// No pool would take it.
    #[error("{0}")]
    Invalid(String),
    /// It clashes with another transaction, or with its own state.
    #[error("{0}")]
    Conflict(String),
    /// The relay holds as many as it may.
    #[error("{0}")]
    Full(String),
    /// The node or the disk failed. The same request may succeed later.
    #[error("{0}")]
    Unavailable(String),
    #[error("the relay knows no transaction with this hash")]
    NotFound,
}

impl From<StageError> for Refusal {
    fn from(error: StageError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<NodeError> for Refusal {
    fn from(error: NodeError) -> Self {
        Self::Unavailable(error.to_string())
    }
}
