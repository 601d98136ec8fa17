//! When a held transaction must go.

use std::time::Duration;

use gaswise_schemas::{
    advice::{self, Action},
    transaction::TransactionReason as Reason,
};
use gaswise_timing::{Question, answer};

use crate::{
    entry::{Entry, Phase},
    market::{Market, raised},
};

/// The advice's margin on Ethereum. Few chains are slower.
const MARGIN_WITHOUT_ADVICE_MS: u64 = 48_000;
const QUESTION_MS: (u64, u64) = (1000, 86_400_000);

/// Why it must go now, on its own account.
pub fn trigger(entry: &Entry, market: &Market, now_ms: u64) -> Option<Reason> {
    if entry.urgent {
        return Some(Reason::Replacement);
    }
    if entry.fees.tip == entry.fees.max {
        return Some(Reason::FixedPrice);
    }
    // Once the block after next could leave less than the whole tip, this one is the last safe one.
    let worst = market.next_base_fee().map(|fee| raised(fee, market.max_rise()).0);
    let is_outrun = worst.is_some_and(|worst| worst > entry.fees.max.0 - entry.fees.tip.0);
    advised(entry, market, now_ms).or(is_outrun.then_some(Reason::FeeCap))
}

fn advised(entry: &Entry, market: &Market, now_ms: u64) -> Option<Reason> {
    let terms = &entry.terms;
    let left_ms = terms.deadline_ms.saturating_sub(now_ms);
    let Some(event) = &market.advice else {
        return (left_ms <= MARGIN_WITHOUT_ADVICE_MS).then_some(Reason::Deadline);
    };
    let whole_ms = terms.deadline_ms.saturating_sub(terms.received_at_ms);
    let whole_ms = whole_ms.clamp(QUESTION_MS.0, QUESTION_MS.1);
    let question =
        Question::new(Duration::from_millis(whole_ms), terms.patience).unwrap_or_default();
    let waited = Duration::from_millis(whole_ms.saturating_sub(left_ms));
    let advice = answer(event, &question.after(waited), now_ms);
    (advice.action == Action::Submit).then_some(match advice.reason {
        advice::Reason::Deadline => Reason::Deadline,
        advice::Reason::FlatFee => Reason::FlatFee,
        _ => Reason::Advice,
    })
}

/// The highest held nonce that must go. Every lower one must go before it.
pub fn due_through(queue: &[Entry], market: &Market, now_ms: u64) -> Option<u64> {
    let mut later_is_out = false;
    for entry in queue.iter().rev().filter(|entry| entry.is_live()) {
        if entry.phase != Phase::Held {
            later_is_out = true;
        } else if later_is_out || trigger(entry, market, now_ms).is_some() {
            return Some(entry.nonce);
        }
    }
    None
}
