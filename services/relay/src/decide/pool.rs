//! What a pool's answer to an offer means. Clients agree on no codes for these, so the words count.

use gaswise_chain::NodeError;

use crate::entry::Entry;

/// A refusal that may be the node's own trouble must last this long, and until the deadline.
const REFUSED_FOR_MS: u64 = 60_000;

/// It has the transaction, or has used its nonce: only a receipt can tell which.
const SETTLED: &[&str] = &[
    "already known",
    "alreadyknown",
    " known transaction",
    "already imported",
    "already exists",
    "nonce too low",
    "oldnonce",
];
const OUTBID: &[&str] =
    &["replacement transaction underpriced", "replacementnotallowed", "could not replace"];
const INVALID: &[&str] = &[
    "insufficient funds",
    "insufficientfunds",
    "upfront cost exceeds",
    "intrinsic gas",
    "floor data gas",
    "exceeds block gas limit",
    "gas limit too high",
    "exceeds the configured cap",
    "invalid sender",
    "type not supported",
    "oversized data",
    "max initcode size",
];
const NOT_NOW: &[&str] = &[
    "underpriced",
    "base fee",
    "fee too low",
    "feetoolow",
    "gas price below",
    "pool is full",
    "account limit",
    "nonce too high",
    "gapped",
    "in-flight",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// There is nothing more to offer.
    Taken,
    /// The pool keeps another transaction with its nonce.
    Outbid,
    /// Offer it again later, and no later nonce before then.
    Refused,
    Failed,
    /// The node gave no verdict, and may have the transaction.
    Unknown,
}

/// `client_waits`: the sender has not been answered yet, and can be told of a refusal.
pub fn judge(error: &NodeError, entry: &Entry, client_waits: bool, now_ms: u64) -> Verdict {
    let message = error.to_string().to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    let since_ms = entry.delivery.refused_since_ms.unwrap_or(now_ms);
    let has_lasted = now_ms > entry.terms.deadline_ms.max(since_ms + REFUSED_FOR_MS);
    if says(SETTLED) {
        Verdict::Taken
    } else if entry.delivery.never_taken && (says(OUTBID) || says(INVALID)) {
        Verdict::Failed
    } else if says(OUTBID) {
        Verdict::Outbid
    } else if says(NOT_NOW) && !says(INVALID) {
        Verdict::Refused
    } else if error.is_transient() && !says(INVALID) {
        Verdict::Unknown
    } else if client_waits || has_lasted {
        Verdict::Failed
    } else {
        Verdict::Refused
    }
}
