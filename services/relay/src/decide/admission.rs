//! Whether to take a transaction, as a pool would, and what that does to the one with its nonce.

use alloy_consensus::Transaction;
use alloy_primitives::U256;
use gaswise_schemas::{Wei, transaction::TransactionReason as Reason};

use super::order::EXPIRY_MS;
use crate::{
    Limits, Refusal, Request,
    entry::{Delivery, Entry, Fees, Phase, Terms},
    market::Block,
    signed::Signed,
};

/// geth's price bump.
const BUMP_PCT: u128 = 10;
/// EIP-7825, and the chains known to have it. Elsewhere the node has the last word.
const GAS_CAP: (u64, [u64; 3]) = (1 << 24, [1, 11_155_111, 560_048]);
/// EIP-3860.
const MAX_INIT_CODE_BYTES: usize = 49_152;

/// What the node said when the transaction arrived.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub at_ms: u64,
    pub head: Block,
    /// The sender's nonce at the head.
    pub mined: u64,
    /// The same, with the node's pool.
    pub pooled: u64,
    pub balance: U256,
    /// Its trial succeeded.
    pub ran: bool,
}

/// The checks that need nothing but the transaction.
pub fn check_form(signed: &Signed, chain_id: u64) -> Result<(), Refusal> {
    let (transaction, fees) = (&signed.transaction, signed.fees());
    Err(Refusal::Invalid(match transaction.chain_id() {
        None => "only replay-protected (EIP-155) transactions allowed over RPC".into(),
        Some(other) if other != chain_id => {
            format!(
                "invalid chain id: it is signed for chain {other}, and the relay is on chain {chain_id}"
            )
        }
        _ if fees.tip > fees.max => "max priority fee per gas higher than max fee per gas".into(),
        _ if transaction.nonce() == u64::MAX => "nonce has max value".into(),
        _ if transaction.authorization_count() == Some(0) => {
            "set code tx must have at least one authorization tuple".into()
        }
        _ if GAS_CAP.1.contains(&chain_id) && transaction.gas_limit() > GAS_CAP.0 => {
            format!("transaction gas limit too high: the cap is {}", GAS_CAP.0)
        }
        _ => return Ok(()),
    }))
}

/// Ethereum's limits on gas and size. Other chains and forks have others, so they bind only a
/// transaction that the node could not run.
fn check_gas(signed: &Signed, arrival: &Arrival) -> Result<(), Refusal> {
    let (transaction, least) = (&signed.transaction, intrinsic_gas(signed));
    let (gas, bytes) = (transaction.gas_limit(), transaction.input().len());
    Err(Refusal::Invalid(if gas > arrival.head.gas_limit {
        format!("exceeds block gas limit: {gas} is over {}", arrival.head.gas_limit)
    } else if !arrival.ran && gas < least {
        format!("intrinsic gas too low: gas {gas}, minimum needed {least}")
    } else if !arrival.ran && transaction.is_create() && bytes > MAX_INIT_CODE_BYTES {
        format!("max initcode size exceeded: {bytes} bytes, limit {MAX_INIT_CODE_BYTES}")
    } else {
        return Ok(());
    }))
}

/// By EIPs 2028, 2930, 3860, 7702 and 7623.
fn intrinsic_gas(signed: &Signed) -> u64 {
    let (transaction, input) = (&signed.transaction, signed.transaction.input());
    let tokens: u64 = input.iter().map(|byte| if *byte == 0 { 1 } else { 4 }).sum();
    let creation =
        u64::from(transaction.is_create()) * (32_000 + 2 * input.len().div_ceil(32) as u64);
    let listed = transaction.access_list().into_iter().flat_map(|list| list.iter());
    let listed: u64 = listed.map(|item| 2400 + 1900 * item.storage_keys.len() as u64).sum();
    let authorizations = 25_000 * transaction.authorization_count().unwrap_or(0);
    21_000 + (4 * tokens + creation + listed + authorizations).max(10 * tokens)
}

/// Adds it to its sender's `queue`, which is in nonce order, or leaves that as it was.
pub fn admit(
    queue: &mut Vec<Entry>,
    signed: &Signed,
    request: &Request,
    arrival: &Arrival,
    limits: Limits,
    live_in_all: usize,
) -> Result<(), Refusal> {
    let (nonce, fees) = (signed.transaction.nonce(), signed.fees());
    check_gas(signed, arrival)?;
    let settled = queue.iter().rfind(|entry| entry.outcome.is_some());
    let mined = settled.map_or(0, |entry| entry.nonce + 1).max(arrival.mined);
    if nonce < mined {
        return Err(Refusal::Conflict(format!(
            "nonce too low: next nonce {mined}, tx nonce {nonce}"
        )));
    }
    let live = || queue.iter().filter(|entry| entry.is_live());
    let rival = live().find(|entry| entry.nonce == nonce);
    match rival {
        Some(rival) => check_bid(rival, fees)?,
        None if is_awaited(queue, nonce, mined, arrival.pooled) => {}
        None => check_room(limits, live().count(), live_in_all)?,
    }
    let earlier = live().filter(|entry| (mined..nonce).contains(&entry.nonce));
    let cost = earlier.fold(signed.cost(), |sum, entry| sum.saturating_add(entry.cost));
    if cost > arrival.balance {
        return Err(Refusal::Invalid(format!(
            "insufficient funds for gas * price + value: balance {}, and this with the sender's earlier transactions may cost {cost}",
            arrival.balance
        )));
    }

    let deadline_ms = arrival.at_ms + request.question.remaining().as_millis() as u64;
    let asked = Terms {
        received_at_ms: arrival.at_ms,
        first_block: arrival.head.number + 1,
        first_fees: fees,
        deadline_ms,
        patience: request.question.patience(),
    };
    let terms = rival.map_or(asked, |rival| Terms {
        deadline_ms: rival.terms.deadline_ms.min(deadline_ms),
        patience: asked.patience,
        ..rival.terms
    });
    // A replacement's deadline may be long past, and it must still get its chance.
    let expires_at_ms = terms.deadline_ms.max(arrival.at_ms) + EXPIRY_MS;
    let cancels = rival.is_some() && signed.is_empty_self_send();
    // One that ended may be handed over again while a pool still has it.
    let sent_at_ms =
        queue.iter().find(|entry| entry.hash == signed.hash).and_then(|old| old.sent_at_ms);
    let entry = Entry {
        hash: signed.hash,
        chain_id: signed.transaction.chain_id().unwrap_or_default(),
        from: signed.from,
        nonce,
        fees,
        cost: signed.cost(),
        terms,
        expires_at_ms,
        guarded: arrival.ran && !request.allow_revert,
        urgent: cancels
            || nonce < arrival.pooled
            || rival.is_some_and(|rival| rival.urgent || rival.sent_at_ms.is_some()),
        phase: Phase::Held,
        sent_at_ms,
        obstacle: None,
        detail: None,
        replaced_by: None,
        outcome: None,
        is_final: false,
        delivery: Delivery::default(),
    };
    if let Some(rival) = queue.iter_mut().find(|other| other.is_live() && other.nonce == nonce) {
        rival.end(if cancels { Reason::SelfSend } else { Reason::Outbid }, None, arrival.at_ms);
        rival.replaced_by = Some(signed.hash);
    }
    // Any of these may still win, so they are followed for as long as the new one.
    for other in queue.iter_mut().filter(|other| other.nonce == nonce) {
        other.expires_at_ms = other.expires_at_ms.max(expires_at_ms);
    }
    queue.retain(|other| other.hash != signed.hash);
    queue.insert(queue.partition_point(|other| other.nonce <= nonce), entry);
    Ok(())
}

/// The nonce that the sender's others wait for is never one too many. Past the chain's next nonce
/// it must close its gap, or one far nonce would lift the limits for all that come before it.
fn is_awaited(queue: &[Entry], nonce: u64, mined: u64, pooled: u64) -> bool {
    let live = || queue.iter().filter(|entry| entry.is_live()).map(|entry| entry.nonce);
    let missing = live().fold(mined.max(pooled), |next, live| next + u64::from(live == next));
    (nonce == mined && live().any(|live| live > nonce))
        || (nonce == missing && live().any(|live| live == nonce + 1))
}

fn check_bid(rival: &Entry, bid: Fees) -> Result<(), Refusal> {
    let least = |old: Wei| Wei(old.0.saturating_add((old.0.saturating_mul(BUMP_PCT) / 100).max(1)));
    let (max, tip) = (least(rival.fees.max), least(rival.fees.tip));
    if bid.max >= max && bid.tip >= tip {
        return Ok(());
    }
    Err(Refusal::Conflict(format!(
        "replacement transaction underpriced: the relay has {} with nonce {}. To send both, take the nonce from the pending count; to replace it, offer a max fee of {max} wei and a tip of {tip} wei",
        rival.hash, rival.nonce
    )))
}

fn check_room(limits: Limits, of_sender: usize, in_all: usize) -> Result<(), Refusal> {
    Err(Refusal::Full(if of_sender >= limits.per_sender {
        format!(
            "account limit exceeded: the relay holds {of_sender} transactions of this sender (see --relay-max-per-sender)"
        )
    } else if in_all >= limits.in_all {
        format!(
            "txpool is full: the relay holds {} transactions (see --relay-max-held)",
            limits.in_all
        )
    } else {
        return Ok(());
    }))
}
