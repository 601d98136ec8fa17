//! The relay: the `transactions` topic, and what its routes take and give.
//!
//! Nothing that is given out holds a signed transaction, or enough to rebuild one.

use std::fmt;

use alloy_primitives::{Address, B256};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Event, SignedWei, Topic, Wei,
    advice::{Patience, words},
};

/// The answer of `GET /v1/transactions/{hash}`, and a record of the `transactions` topic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TransactionStatus {
    #[schemars(with = "String")]
    pub hash: B256,
    pub chain_id: u64,
    #[schemars(with = "String")]
    pub from: Address,
    pub nonce: u64,
    pub state: TransactionState,
    /// The relay no longer follows it. Until then a reorg, or a copy in some pool, can change `state`.
    #[serde(rename = "final")]
    pub is_final: bool,
    /// What keeps it from a block, why it ended, or else why it went out when it did.
    pub reason_code: TransactionReason,
    /// The same in a sentence.
    pub reason: String,
    /// The transaction that took its nonce, if that came through the relay.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub replaced_by: Option<B256>,
    pub patience: Patience,
    /// When it was handed over, in Unix milliseconds. A replacement keeps that of the original.
    pub received_at_ms: u64,
    /// By when it must be included, in Unix milliseconds.
    pub deadline_ms: u64,
    /// When it first went out, in Unix milliseconds.
    pub sent_at_ms: Option<u64>,
    /// The cap that it was signed with.
    pub max_fee_per_gas_wei: Wei,
    /// The block that includes it.
    pub block: Option<u64>,
    /// It was included, and reverted.
    pub reverted: bool,
    /// From `received_at_ms` until it was included or ended, or until now.
    pub waited_s: u64,
    /// It was included after its deadline, or is still on its way after it.
    pub late: bool,
    /// It cannot be included as things are: see `reason`.
    pub stranded: bool,
    /// The fee on its receipt.
    pub paid_wei: Option<Wei>,
    /// Against the first block after it was handed over. A loss is negative.
    pub saved_wei: Option<SignedWei>,
}

impl Event for TransactionStatus {
    const TOPIC: Topic = Topic::Transactions;

    fn key(&self) -> String {
        format!("{}:{}", self.chain_id, self.hash)
    }
}

words! {
    TransactionState {
        /// It has not left the relay.
        Held = "held",
        /// It was offered to the node, and has no receipt yet.
        Sent = "sent",
        Included = "included",
        /// Another transaction has its nonce.
        Replaced = "replaced",
        Cancelled = "cancelled",
        Failed = "failed",
    }
}

words! {
    TransactionReason {
        /// Held for a lower fee.
        Waiting = "waiting",
        /// Sent because the advice said so.
        Advice = "advice",
        /// Sent because the base fee moves too little for waiting to pay.
        FlatFee = "flat-fee",
        /// Sent because only the margin before its deadline was left.
        Deadline = "deadline",
        /// Sent before the base fee could pass its cap.
        FeeCap = "fee-cap",
        /// Sent because it pays one gas price whatever the base fee.
        FixedPrice = "fixed-price",
        /// Sent because a later nonce had to go.
        LaterNonce = "later-nonce",
        /// Sent because it cancels a transaction, or replaces one that is out.
        Replacement = "replacement",
        /// A copy reached the chain by another way.
        SentElsewhere = "sent-elsewhere",
        /// The base fee is above its cap.
        Underpriced = "underpriced",
        /// An earlier nonce is missing.
        NonceGap = "nonce-gap",
        /// The node's pool has another transaction with its nonce.
        NoncePending = "nonce-pending",
        /// The node refused it.
        Refused = "refused",
        /// It ran on arrival, and would now revert.
        WouldRevert = "would-revert",
        /// Replaced by one with higher fees.
        Outbid = "outbid",
        /// Another transaction with its nonce was included.
        NonceUsed = "nonce-used",
        /// Cancelled by an empty transaction to its sender.
        SelfSend = "self-send",
        /// Cancelled by `DELETE`.
        Deleted = "deleted",
        /// No pool had it a day after its deadline.
        Expired = "expired",
        /// Its file in the data folder is missing or damaged.
        Damaged = "damaged",
    }
}

impl TransactionState {
    pub const ALL: [Self; 6] =
        [Self::Held, Self::Sent, Self::Included, Self::Replaced, Self::Cancelled, Self::Failed];
}

/// The query of `GET /v1/transactions`. A transaction must meet every filter that is given.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TransactionQuery {
    /// The sender.
    #[schemars(with = "Option<String>")]
    pub from: Option<Address>,
    pub state: Option<TransactionState>,
    /// 1 to 1000. The default is 50.
    pub limit: Option<usize>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

/// The answer of `GET /v1/transactions`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TransactionPage {
    /// Newest first.
    pub transactions: Vec<TransactionStatus>,
    /// The `cursor` of the next page; null on the last. A filtered page may be short, or empty, and still have one.
    pub next: Option<String>,
    /// Of all transactions, whatever the filters.
    pub totals: LedgerTotals,
}

/// The sums of the relay's ledger. A reorg takes a transaction out of them again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LedgerTotals {
    pub held: u64,
    pub sent: u64,
    pub included: u64,
    pub replaced: u64,
    pub cancelled: u64,
    pub failed: u64,
    /// Included after their deadline.
    pub late: u64,
    /// Held or sent, and past their deadline.
    pub overdue: u64,
    pub stranded: u64,
    pub paid_wei: Wei,
    /// `gained_wei` less `lost_wei`.
    pub saved_wei: SignedWei,
    /// The sum of the savings above zero.
    pub gained_wei: Wei,
    /// The sum of the losses.
    pub lost_wei: Wei,
    /// How many paid more than they would have at once.
    pub paid_more: u64,
    /// The sum of the included ones' waits.
    pub waited_s: u64,
}

impl LedgerTotals {
    pub fn count(&self, state: TransactionState) -> u64 {
        match state {
            TransactionState::Held => self.held,
            TransactionState::Sent => self.sent,
            TransactionState::Included => self.included,
            TransactionState::Replaced => self.replaced,
            TransactionState::Cancelled => self.cancelled,
            TransactionState::Failed => self.failed,
        }
    }
}
