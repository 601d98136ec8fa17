//! What a used nonce means for the transactions that had it, what they saved, and when that is final.

use alloy_primitives::B256;
use gaswise_schemas::{SignedWei, Wei, transaction::TransactionReason as Reason};

use super::order::EXPIRY_MS;
use crate::{
    entry::{Bill, Delivery, Entry, Fees, Outcome, Phase},
    market::Block,
};

/// Two of Ethereum's epochs.
pub const FINAL_BLOCKS: u64 = 64;

/// What a receipt and its blocks say.
#[derive(Clone, Copy, Debug)]
pub struct Receipt {
    pub hash: B256,
    pub block: Block,
    /// When that block was built, by our clock.
    pub built_at_ms: u64,
    pub gas_used: u64,
    pub price: Option<Wei>,
    pub l1_fee: Wei,
    pub reverted: bool,
    /// The base fee of the first block after the transaction was handed over.
    pub first_base_fee: Wei,
}

fn bill(entry: &Entry, receipt: &Receipt) -> Bill {
    let (fees, first_fees) = (entry.fees, entry.terms.first_fees);
    let price_at =
        |fees: Fees, base_fee: Wei| base_fee.0.saturating_add(fees.tip.0).min(fees.max.0);
    let as_sent = price_at(fees, receipt.block.base_fee);
    let price = receipt.price.map_or(as_sent, |price| price.0);
    let fee = |price: u128| price.saturating_mul(receipt.gas_used.into());
    // Some chains charge no tip, so both prices come from the signed fees and not from the receipt.
    let at_once = price_at(first_fees, receipt.first_base_fee);
    let saved = fee(at_once).checked_signed_diff(fee(as_sent)).unwrap_or(0);
    // One that the first block could not have taken would have waited without the relay too.
    let could_go_at_once = receipt.first_base_fee <= first_fees.max;
    Bill {
        paid: Wei(fee(price).saturating_add(receipt.l1_fee.0)),
        saved: SignedWei(if could_go_at_once { saved } else { 0 }),
        reverted: receipt.reverted,
    }
}

/// One of `rivals`, which share a nonce, was included.
pub fn include(rivals: &mut [Entry], receipt: &Receipt, now_ms: u64) {
    for entry in rivals {
        let has_won = entry.hash == receipt.hash;
        // Timestamps are whole seconds, and a node's clock may be off.
        let earliest_ms = entry.sent_at_ms.unwrap_or(entry.terms.received_at_ms);
        entry.outcome = Some(Outcome {
            block: receipt.block.number,
            block_hash: receipt.block.hash,
            at_ms: receipt.built_at_ms.max(earliest_ms).min(now_ms),
            winner: Some(receipt.hash),
            bill: has_won.then(|| bill(entry, receipt)),
        });
        entry.obstacle = None;
        if has_won && entry.phase == Phase::Held {
            (entry.phase, entry.sent_at_ms) =
                (Phase::Sent(Reason::SentElsewhere), Some(earliest_ms));
        }
    }
}

/// By `head`, a transaction that the relay never saw had used their nonce. It was the sender's later
/// wish, so none of them goes out again, even if a reorg drops it.
pub fn displace(rivals: &mut [Entry], head: &Block, now_ms: u64) {
    let (block, block_hash) = (head.number, head.hash);
    for entry in rivals {
        if entry.may_be_sent() {
            entry.end(Reason::NonceUsed, None, now_ms);
        }
        entry.outcome =
            Some(Outcome { block, block_hash, at_ms: now_ms, winner: None, bill: None });
    }
}

/// A reorg dropped the block of its outcome. It is offered again with no trial: it is public now.
pub fn reopen(entry: &mut Entry) {
    (entry.outcome, entry.delivery) = (None, Delivery::default());
}

/// Whether nothing more is to be expected of it at block `head`.
pub fn is_ripe(entry: &Entry, head: u64, now_ms: u64) -> bool {
    match entry.outcome {
        Some(outcome) => head >= outcome.block.saturating_add(FINAL_BLOCKS),
        None => !entry.may_be_sent() && now_ms > entry.expires_at_ms + EXPIRY_MS,
    }
}
