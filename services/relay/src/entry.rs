//! All that the relay keeps of one transaction, apart from its signed bytes.

use alloy_primitives::{Address, B256, U256};
use gaswise_schemas::{
    SignedWei, Wei,
    advice::Patience,
    transaction::{TransactionReason as Reason, TransactionState as State, TransactionStatus},
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fees {
    pub max: Wei,
    pub tip: Wei,
}

/// When a transaction came, and what was asked for it. A replacement inherits them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    pub received_at_ms: u64,
    /// The first block after that: savings are counted against it.
    pub first_block: u64,
    /// What was signed then, and so would have been paid in that block.
    pub first_fees: Fees,
    pub deadline_ms: u64,
    pub patience: Patience,
}

/// What the relay means to do with it. A reorg never changes this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    Held,
    /// Stored before the node first sees it, so that nothing which may be out passes for held.
    Sent(Reason),
    /// It is never sent again.
    Ended {
        reason: Reason,
        at_ms: u64,
    },
}

/// What the chain did with its nonce. A reorg takes this back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    /// The block that used the nonce; a later one, if a transaction that the relay never saw did.
    pub block: u64,
    pub block_hash: B256,
    pub at_ms: u64,
    /// The transaction that used it, if that came through the relay.
    pub winner: Option<B256>,
    /// Present if that is this one.
    pub bill: Option<Bill>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bill {
    pub paid: Wei,
    pub saved: SignedWei,
    pub reverted: bool,
}

/// What the node has said of it since this process started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Delivery {
    /// This process released it, and no offer has succeeded yet.
    pub never_taken: bool,
    /// The last offer needs no repeating while the pool has its nonce.
    pub taken: bool,
    pub refused_since_ms: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub hash: B256,
    pub chain_id: u64,
    pub from: Address,
    pub nonce: u64,
    pub fees: Fees,
    /// The most that it can take from the sender's balance.
    pub cost: U256,
    pub terms: Terms,
    /// When the relay gives up on it, if no pool has it.
    pub expires_at_ms: u64,
    /// It ran on arrival, and is not to be sent if it has come to revert.
    pub guarded: bool,
    /// It cancels a transaction or replaces one that is out, so it does not wait.
    pub urgent: bool,
    pub phase: Phase,
    /// Once this is set a pool may have it, so it is followed even after it has ended.
    pub sent_at_ms: Option<u64>,
    /// What stopped the last try to send it.
    pub obstacle: Option<Reason>,
    /// The node's words on that obstacle, or on its end.
    pub detail: Option<String>,
    pub replaced_by: Option<B256>,
    pub outcome: Option<Outcome>,
    pub is_final: bool,
    #[serde(skip)]
    pub delivery: Delivery,
}

impl Entry {
    /// Held or sent, with its nonce unused. A sender has at most one such entry for a nonce.
    pub fn is_live(&self) -> bool {
        self.may_be_sent() && self.outcome.is_none()
    }

    /// Now or after a reorg. Its signed bytes are kept for just as long.
    pub fn may_be_sent(&self) -> bool {
        !self.is_final && !matches!(self.phase, Phase::Ended { .. })
    }

    pub fn end(&mut self, reason: Reason, detail: Option<String>, at_ms: u64) {
        (self.phase, self.obstacle, self.detail) = (Phase::Ended { reason, at_ms }, None, detail);
        self.is_final |= self.sent_at_ms.is_none();
    }

    pub fn bill(&self) -> Option<Bill> {
        self.outcome?.bill
    }

    pub fn state(&self) -> State {
        match (self.phase, self.outcome) {
            _ if self.bill().is_some() => State::Included,
            (Phase::Ended { reason, .. }, _) => match reason {
                Reason::Outbid | Reason::NonceUsed => State::Replaced,
                Reason::SelfSend | Reason::Deleted => State::Cancelled,
                _ => State::Failed,
            },
            (_, Some(_)) => State::Replaced,
            (Phase::Held, None) => State::Held,
            (Phase::Sent(_), None) => State::Sent,
        }
    }

    /// When it was included or ended, or else `now_ms`.
    fn waited_until_ms(&self, now_ms: u64) -> u64 {
        match (self.phase, self.outcome) {
            (Phase::Ended { at_ms, .. }, _) if self.bill().is_none() => at_ms,
            (_, outcome) => outcome.map_or(now_ms, |outcome| outcome.at_ms),
        }
    }

    pub fn waited_s(&self, now_ms: u64) -> u64 {
        (self.waited_until_ms(now_ms).saturating_sub(self.terms.received_at_ms) + 500) / 1000
    }

    pub fn is_late(&self, now_ms: u64) -> bool {
        (self.is_live() || self.bill().is_some())
            && self.waited_until_ms(now_ms) > self.terms.deadline_ms
    }

    /// What keeps it out of the next block, if anything does.
    pub fn stranded_by(&self, base_fee: Option<Wei>) -> Option<Reason> {
        let underpriced = (Some(self.fees.max) < base_fee).then_some(Reason::Underpriced);
        underpriced.or(self.obstacle).filter(|_| self.is_live())
    }

    /// `base_fee` is the next block's.
    pub fn status(&self, base_fee: Option<Wei>, now_ms: u64) -> TransactionStatus {
        let (bill, stranded_by) = (self.bill(), self.stranded_by(base_fee));
        let reason_code = stranded_by.unwrap_or(match (self.phase, self.outcome) {
            (Phase::Sent(reason), _) if self.is_live() || bill.is_some() => reason,
            _ if bill.is_some() => Reason::SentElsewhere,
            (Phase::Ended { reason, .. }, _) => reason,
            (_, Some(_)) => Reason::NonceUsed,
            (_, None) => Reason::Waiting,
        });
        let reason = match &self.detail {
            Some(detail) if matches!(reason_code, Reason::Refused | Reason::WouldRevert) => {
                format!("{} ({detail})", explain(reason_code))
            }
            _ => explain(reason_code).into(),
        };
        let winner = self.outcome.and_then(|outcome| outcome.winner);
        TransactionStatus {
            hash: self.hash,
            chain_id: self.chain_id,
            from: self.from,
            nonce: self.nonce,
            state: self.state(),
            is_final: self.is_final,
            reason_code,
            reason,
            replaced_by: winner.or(self.replaced_by).filter(|_| bill.is_none()),
            patience: self.terms.patience,
            received_at_ms: self.terms.received_at_ms,
            deadline_ms: self.terms.deadline_ms,
            sent_at_ms: self.sent_at_ms,
            max_fee_per_gas_wei: self.fees.max,
            block: bill.and(self.outcome).map(|outcome| outcome.block),
            reverted: bill.is_some_and(|bill| bill.reverted),
            waited_s: self.waited_s(now_ms),
            late: self.is_late(now_ms),
            stranded: stranded_by.is_some(),
            paid_wei: bill.map(|bill| bill.paid),
            saved_wei: bill.map(|bill| bill.saved),
        }
    }
}

fn explain(reason: Reason) -> &'static str {
    match reason {
        Reason::Waiting => "waiting for a lower fee",
        Reason::Advice => "sent on the advice",
        Reason::FlatFee => "sent because the base fee moves too little for waiting to pay",
        Reason::Deadline => "sent because its deadline was near",
        Reason::FeeCap => "sent before the base fee could pass its max fee",
        Reason::FixedPrice => "sent because its gas price is fixed, so waiting saves nothing",
        Reason::LaterNonce => "sent because a later nonce had to go",
        Reason::Replacement => "sent at once, to replace or cancel another transaction",
        Reason::SentElsewhere => "included, though the relay was not sending it",
        Reason::Underpriced => "the base fee is above its max fee",
        Reason::NonceGap => "an earlier nonce is missing",
        Reason::NoncePending => "the node's pool has another transaction with its nonce",
        Reason::Refused => "the node refused it",
        Reason::WouldRevert => "it ran on arrival, and would now revert",
        Reason::Outbid => "replaced by a transaction with higher fees",
        Reason::NonceUsed => "another transaction used its nonce",
        Reason::SelfSend => "cancelled by an empty transaction to its sender",
        Reason::Deleted => "cancelled on request",
        Reason::Expired => "no pool had it a day after its deadline",
        Reason::Damaged => "its file in the data folder is missing or damaged",
    }
}
