//! What a node's failure means. Providers agree on few codes, so the status and the words count too.

use alloy_primitives::Bytes;
use gaswise_http::BadUrl;

/// Each variant holds a sentence that names the node and the method, and no key.
#[derive(Debug, thiserror::Error)]
pub enum NodeError {
    #[error(transparent)]
    BadUrl(#[from] BadUrl),
    /// No answer, or none that could be read.
    #[error("{0}")]
    Unreachable(String),
    /// The node is overloaded, timed out, failed inside, or limits its rate.
    #[error("{0}")]
    Busy(String),
    /// The node does not have the block. It may lag, or have pruned it without saying so.
    #[error("{0}")]
    Missing(String),
    /// The node answered with less than the block holds.
    #[error("{0}")]
    Incomplete(String),
    /// Our own daily budget does not cover the call.
    #[error("{0}")]
    OverBudget(String),
    /// The node says that it no longer keeps this history or state.
    #[error("{0}")]
    Pruned(String),
    /// The node does not offer the method.
    #[error("{0}")]
    Unsupported(String),
    /// The node ran the call, and the EVM reverted or halted.
    #[error("{0}")]
    Reverted(String),
    /// Any other error: a bad key, bad parameters, a transaction that the pool rejects.
    #[error("{0}")]
    Refused(String),
}

impl NodeError {
    /// Whether the same call may succeed later with nothing changed.
    pub fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::Unreachable(_)
                | Self::Busy(_)
                | Self::Missing(_)
                | Self::Incomplete(_)
                | Self::OverBudget(_)
        )
    }
}

/// An answer that holds no result.
pub struct Rejection {
    /// The HTTP status, unless it is one of success.
    pub status: Option<u16>,
    /// The JSON-RPC error's code, if the body is one.
    pub code: Option<i64>,
    /// Its message, or else the whole body.
    pub message: String,
    /// What the call reverted with.
    pub data: Option<Bytes>,
}

const EXECUTION_REVERTED: i64 = 3;
/// JSON-RPC's "method not found", and EIP-1474's "method not supported".
const NO_SUCH_METHOD: [i64; 2] = [-32601, -32004];
const INTERNAL_ERROR: i64 = -32603;
/// EIP-4444.
const HISTORY_PRUNED: i64 = 4444;
/// EIP-1474's "resource unavailable" (geth's timeout) and "limit exceeded"; the limits of QuickNode
/// and Alchemy; proxyd's "no backend"; Cloudflare's; dRPC's timeout; a WebSocket's overload.
const BUSY_CODES: [i64; 9] = [-32002, -32005, -32007, -32012, 429, -32011, -32055, 30, 1008];

const EVM_FAILURE: &[&str] = &[
    "revert",
    "evm error",
    "vm execution error",
    "out of gas",
    "invalid opcode",
    "invalid jump",
    "stack underflow",
];
const OVERLOAD: &[&str] = &[
    "timeout",
    "timed out",
    "deadline exceeded",
    "context canceled",
    "rate limit",
    "rate exceeded",
    "request limit",
    "too many requests",
    "concurrent requests",
    "credits",
    "quota",
    "capacity",
    "overload",
    "busy",
    "temporar",
    "try again",
    "retry",
    "service unavailable",
    "bad gateway",
    "upstream",
    "backend",
    "connection re",
    "syncing",
    "in progress",
    "internal error",
    "internal server error",
];
const HISTORY_GONE: &[&str] = &[
    "prun",
    "missing trie node",
    "historical state",
    "state is not available",
    "state not available",
    "no state available",
    "world state unavailable",
    "ancient block",
    "archive",
];
const OFFERS: &[&str] = &["method", "tier", "plan", "namespace", "tracer"];
const METHOD_NAMES: &[&str] = &["eth_", "trace", "tracing", "debug"];
const DECLINED: &[&str] =
    &["not supported", "unsupported", "not allowed", "not whitelisted", "not enabled", "disabled"];
/// Beside a method's name, these may be said of the block that it was asked about.
const LACKING: &[&str] = &["not available", "does not exist", "not found"];
const BLOCK_DATA: &[&str] = &["block", "header", "receipt", "resource"];
const ABSENT: &[&str] = &["not found", "unknown", "not yet", "beyond", "does not exist"];

impl Rejection {
    /// The variant that fits. The order of the tests matters: a transient sign outweighs a lasting one.
    pub fn classify(&self) -> fn(String) -> NodeError {
        let message = self.message.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
        let code = |codes: &[i64]| self.code.is_some_and(|code| codes.contains(&code));
        match self.status {
            Some(408 | 425 | 429 | 502..) => NodeError::Busy,
            // A contract chooses the words that it reverts with, so they must not count below.
            _ if code(&[EXECUTION_REVERTED]) || says(EVM_FAILURE) => NodeError::Reverted,
            _ if code(&NO_SUCH_METHOD) => NodeError::Unsupported,
            _ if code(&[HISTORY_PRUNED]) => NodeError::Pruned,
            _ if says(OVERLOAD) => NodeError::Busy,
            _ if says(HISTORY_GONE) => NodeError::Pruned,
            _ if says(OFFERS) && (says(DECLINED) || says(LACKING)) => NodeError::Unsupported,
            _ if says(METHOD_NAMES) && says(DECLINED) => NodeError::Unsupported,
            Some(402 | 500) => NodeError::Busy,
            _ if code(&BUSY_CODES) => NodeError::Busy,
            Some(403 | 405 | 501) => NodeError::Unsupported,
            _ if says(BLOCK_DATA) && says(ABSENT) => NodeError::Missing,
            _ if code(&[INTERNAL_ERROR]) => NodeError::Busy,
            _ => NodeError::Refused,
        }
    }
}
