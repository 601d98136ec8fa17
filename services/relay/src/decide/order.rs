//! What to offer to the node for one sender, in nonce order.

use gaswise_schemas::transaction::TransactionReason as Reason;

use crate::entry::{Entry, Phase};

/// The relay gives up on a transaction that no pool has this long after its deadline, or after
/// its arrival if that is later.
pub const EXPIRY_MS: u64 = 86_400_000;
/// Transactions that are sent side by side arrive out of order, whatever their deadline.
const GAP_GRACE_MS: u64 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// With `trial`, only if it would not revert.
    Offer {
        trial: bool,
    },
    Wait(Reason),
    /// Its obstacle is gone, and there is nothing to offer.
    Clear,
    Fail(Reason),
}

/// A step for each live entry that needs one, with its index. `pooled` is the first nonce that
/// neither the chain nor the node's pool has, and `mined` the first that the chain has not.
pub fn plan(
    queue: &[Entry],
    mined: u64,
    pooled: u64,
    due_through: Option<u64>,
    now_ms: u64,
) -> Vec<(usize, Step)> {
    let (mut next, mut steps) = (pooled.max(mined), Vec::new());
    for (index, entry) in queue.iter().enumerate() {
        if !entry.is_live() || entry.nonce < mined {
            continue;
        }
        let (is_held, in_pool) = (entry.phase == Phase::Held, entry.nonce < pooled);
        let obstacle = if is_held && in_pool && !entry.urgent {
            // The sender's newer transaction, which this one might outbid.
            Some(Reason::NoncePending)
        } else if entry.nonce > next {
            // What it replaces may wait in a pool, and would run as soon as the gap is filled.
            let is_out = |other: &Entry| {
                other.nonce == entry.nonce && other.hash != entry.hash && other.sent_at_ms.is_some()
            };
            let must_evict = entry.urgent && !entry.delivery.taken && queue.iter().any(is_out);
            (!must_evict).then_some(Reason::NonceGap)
        } else {
            next = next.max(entry.nonce + 1);
            None
        };
        let is_due = if is_held {
            Some(entry.nonce) <= due_through
        } else {
            !(in_pool && entry.delivery.taken)
        };
        let terms = &entry.terms;
        let gap_ends_ms = terms.deadline_ms.max(terms.received_at_ms + GAP_GRACE_MS);
        let step = match (obstacle, entry.obstacle) {
            (None, Some(old)) if !is_due && (is_held || old == Reason::NonceGap) => Step::Clear,
            _ if !is_due => continue,
            _ if now_ms > entry.expires_at_ms && (is_held || !in_pool) => {
                Step::Fail(Reason::Expired)
            }
            // In a pool it would run whenever the gap is filled, perhaps weeks later.
            (Some(Reason::NonceGap), _) if is_held && now_ms > gap_ends_ms => {
                Step::Fail(Reason::NonceGap)
            }
            (Some(reason), _) => Step::Wait(reason),
            (None, _) => {
                let is_new = is_held || (entry.delivery.never_taken && !in_pool);
                Step::Offer { trial: entry.guarded && is_new }
            }
        };
        steps.push((index, step));
    }
    steps
}
