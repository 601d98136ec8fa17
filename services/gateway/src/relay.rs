//! What the gateway needs of a relay. They share a process, so that no signed transaction crosses a topic.

use alloy_primitives::B256;
use gaswise_schemas::transaction::{TransactionPage, TransactionQuery, TransactionStatus};
use gaswise_timing::Question;
use serde_json::Value;

use crate::ApiError;

/// Its calls block.
pub trait Relay: Send + Sync {
    /// The answer to a JSON-RPC call or batch.
    fn rpc(&self, body: &Value, question: Question, allow_revert: bool) -> String;

    /// Also tells whether the transaction is new to it.
    fn submit(
        &self,
        raw: &str,
        question: Question,
        allow_revert: bool,
    ) -> Result<(TransactionStatus, bool), ApiError>;

    fn status(&self, hash: B256) -> Result<TransactionStatus, ApiError>;

    fn cancel(&self, hash: B256) -> Result<TransactionStatus, ApiError>;

    fn page(&self, query: &TransactionQuery) -> Result<TransactionPage, ApiError>;
}
