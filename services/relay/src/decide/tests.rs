use std::{sync::Arc, time::Duration};

use alloy_consensus::{
    SignableTransaction, TxEip1559, TxEnvelope, TxLegacy, crypto::secp256k1::sign_message,
};
use alloy_eips::Encodable2718;
use alloy_primitives::{Address, B256, Signature, TxKind, U256, hex};
use gaswise_chain::NodeError;
use gaswise_schemas::{
    SignedWei, Wei,
    advice::{AdviceEvent, Patience},
    transaction::{TransactionReason as Reason, TransactionState as State},
};
use gaswise_timing::Question;
use serde_json::json;

use super::{
    admission::{Arrival, admit, check_form},
    order::{EXPIRY_MS, Step, plan},
    pool::{Verdict, judge},
    settlement::{Receipt, displace, include, is_ripe, reopen},
    timing::{due_through, trigger},
};
use crate::{
    Limits, Refusal, Request,
    entry::{Entry, Phase},
    market::{Block, Market},
    signed::Signed,
};

const START_MS: u64 = 1_700_000_000_000;
const DEADLINE_MS: u64 = START_MS + 600_000;
const LIMITS: Limits = Limits { in_all: 10, per_sender: 3 };

fn transfer(nonce: u64) -> TxEip1559 {
    TxEip1559 {
        chain_id: 1,
        nonce,
        gas_limit: 21_000,
        max_fee_per_gas: 2100,
        max_priority_fee_per_gas: 100,
        to: TxKind::Call(Address::repeat_byte(7)),
        ..TxEip1559::default()
    }
}

fn bidding(max_fee_per_gas: u128, max_priority_fee_per_gas: u128) -> TxEip1559 {
    TxEip1559 { max_fee_per_gas, max_priority_fee_per_gas, ..transfer(0) }
}

fn sign<T: SignableTransaction<Signature>>(transaction: T) -> Signed
where
    TxEnvelope: From<alloy_consensus::Signed<T>>,
{
    let signature = sign_message(B256::repeat_byte(1), transaction.signature_hash()).unwrap();
    Signed::decode(TxEnvelope::from(transaction.into_signed(signature)).encoded_2718()).unwrap()
}

fn head(number: u64, base_fee: u128) -> Block {
    Block { number, base_fee: Wei(base_fee), gas_limit: 30_000_000, ..Block::default() }
}

fn arrival() -> Arrival {
    let balance = U256::from(1u64 << 60);
    Arrival { at_ms: START_MS, head: head(100, 1000), mined: 0, pooled: 0, balance, ran: true }
}

fn add(queue: &mut Vec<Entry>, transaction: TxEip1559, arrival: Arrival) -> Result<(), Refusal> {
    let request = Request { question: Question::default(), allow_revert: false };
    let signed = sign(transaction);
    check_form(&signed, 1)?;
    admit(queue, &signed, &request, &arrival, LIMITS, 0)
}

fn held(nonces: &[u64]) -> Vec<Entry> {
    let mut queue = Vec::new();
    nonces.iter().for_each(|nonce| add(&mut queue, transfer(*nonce), arrival()).unwrap());
    queue
}

fn send(entry: &mut Entry) {
    (entry.phase, entry.sent_at_ms) = (Phase::Sent(Reason::Advice), Some(START_MS));
}

/// Advice at block 100, on which a request submits once it has `within` blocks left before its margin.
fn advised(base_fee: u128, within: u32, received_at_ms: u64) -> Market {
    let decisions = json!({
        "deadline_blocks": 50, "policy": "rank", "submit_within_blocks": {"rank": [50, within, 0]},
        "expected_saving_pct": [0, 0, 0], "expected_wait_blocks": [0, 0, 0],
    });
    let event: AdviceEvent = serde_json::from_value(json!({
        "chain_id": 1, "block": 100, "source": "node", "received_at_ms": received_at_ms,
        "block_time_s": 12, "margin_blocks": 3, "base_fee_wei": base_fee.to_string(), "tip_wei": "1",
        "max_fee_rise_pct": 12.5, "flat_fee": false, "recent_base_fees_gwei": [],
        "signals": {"rank": 0}, "analogs": [], "deadlines": [decisions], "scores": [],
    }))
    .unwrap();
    Market { advice: Some(Arc::new(event)), ..Market::default() }
}

#[test]
fn bytes_that_no_pool_takes_are_refused_and_never_repeated() {
    let good = hex::encode(sign(transfer(0)).bytes);
    let high_s = format!("{}a0{}", &good[..good.len() - 66], "ee".repeat(32));
    for (raw, cause) in [
        (String::new(), "is empty"),
        (format!("{good}é"), "not in hex"),
        (format!("{good}0"), "not in hex"),
        (format!("{good}00"), "not a signed transaction"),
        (good[..good.len() - 2].into(), "not a signed transaction"),
        (high_s, "invalid sender"),
        (format!("03{}", "00".repeat(200_000)), "blob transactions"),
        (format!("7e{good}"), "type not supported: 0x7e"),
        (format!("02{}", "00".repeat(200_000)), "oversized data"),
    ] {
        let said = Signed::from_hex(&format!("0x{raw}")).err().unwrap().to_string();
        assert!(said.contains(cause) && said.len() < 120, "{said}");
    }
    let unprotected = sign(TxLegacy { gas_limit: 21_000, ..TxLegacy::default() });
    assert!(check_form(&unprotected, 1).unwrap_err().to_string().contains("EIP-155"));
}

#[test]
fn a_transaction_is_checked_as_a_pool_checks_it() {
    let (usual, failing) = (arrival(), Arrival { ran: false, ..arrival() });
    let poor = Arrival { balance: U256::from(2 * 21_000 * 2100 - 1), ..usual };
    let small_blocks = Arrival { head: Block { gas_limit: 20_000, ..usual.head }, ..usual };
    let with_data = |gas_limit| TxEip1559 { input: vec![1; 10].into(), gas_limit, ..transfer(1) };
    let huge = TxEip1559 {
        to: TxKind::Create,
        input: vec![0; 50_000].into(),
        gas_limit: 1 << 23,
        ..transfer(1)
    };
    for (transaction, arrival, cause) in [
        (transfer(1), usual, ""),
        (TxEip1559 { chain_id: 10, ..transfer(1) }, usual, "invalid chain id"),
        (bidding(5000, 5001), usual, "max priority fee per gas higher"),
        (transfer(u64::MAX), usual, "nonce has max value"),
        (
            TxEip1559 { gas_limit: (1 << 24) + 1, ..transfer(1) },
            usual,
            "transaction gas limit too high",
        ),
        (transfer(1), small_blocks, "exceeds block gas limit"),
        (with_data(21_399), failing, "intrinsic gas too low"),
        (with_data(21_400), failing, ""),
        (with_data(21_160), usual, ""),
        (huge, failing, "max initcode size"),
        (transfer(1), Arrival { mined: 2, ..usual }, "nonce too low"),
        (transfer(1), poor, "insufficient funds"),
        (bidding(2309, 110), usual, "replacement transaction underpriced"),
        (bidding(2310, 109), usual, "replacement transaction underpriced"),
        (bidding(2310, 110), poor, ""),
    ] {
        let mut queue = held(&[0]);
        let said = add(&mut queue, transaction, arrival).err().map(|refusal| refusal.to_string());
        assert_eq!(said.is_none(), cause.is_empty(), "{cause}: {said:?}");
        assert!(said.is_none_or(|said| said.starts_with(cause) && queue == held(&[0])), "{cause}");
    }
}

#[test]
fn a_full_relay_still_takes_a_replacement_and_the_nonce_that_others_wait_for() {
    let mut queue = held(&[1, 2, 3]);
    assert!(matches!(add(&mut queue, transfer(4), arrival()), Err(Refusal::Full(_))));
    add(&mut queue, transfer(0), arrival()).unwrap();
    add(&mut queue, bidding(3000, 200), arrival()).unwrap();
    let request = Request { question: Question::default(), allow_revert: false };
    let refusal = admit(&mut Vec::new(), &sign(transfer(0)), &request, &arrival(), LIMITS, 10);
    assert!(matches!(refusal, Err(Refusal::Full(_))));
}

#[test]
fn a_full_relay_takes_a_nonce_that_closes_the_first_gap_and_no_other() {
    for (nonces, pooled, nonce, is_taken) in [
        ([0, 2, 3], 0, 1, true),
        ([2, 3, 4], 1, 1, true),
        ([0, 1, 900], 0, 2, false),
        ([0, 2, 4], 0, 3, false),
    ] {
        let added = add(&mut held(&nonces), transfer(nonce), Arrival { pooled, ..arrival() });
        assert_eq!(added.is_ok(), is_taken, "{nonce} beside {nonces:?}");
    }
}

#[test]
fn one_that_has_been_stuck_in_a_pool_for_days_can_be_replaced() {
    let at_ms = DEADLINE_MS + 3 * EXPIRY_MS;
    let mut queue = held(&[0]);
    send(&mut queue[0]);
    add(&mut queue, bidding(3000, 200), Arrival { at_ms, pooled: 1, ..arrival() }).unwrap();
    assert_eq!(plan(&queue, 0, 1, Some(0), at_ms), [(1, Step::Offer { trial: true })]);
    let expired = at_ms + EXPIRY_MS + 1;
    assert_eq!(plan(&queue, 0, 1, Some(0), expired), [(1, Step::Fail(Reason::Expired))]);
    let ripe = [at_ms, expired, expired + EXPIRY_MS].map(|now| is_ripe(&queue[0], 100, now));
    assert_eq!(ripe, [false, false, true], "the original may still win");
}

#[test]
fn only_the_replacement_of_one_that_is_out_goes_past_a_gap() {
    let (gap, offer) = (Step::Wait(Reason::NonceGap), Step::Offer { trial: true });
    for (was_sent, step) in [(true, offer), (false, gap)] {
        let mut queue = held(&[1, 2]);
        queue.iter_mut().take(1).filter(|_| was_sent).for_each(send);
        let cancel = TxEip1559 { to: TxKind::Call(queue[0].from), nonce: 1, ..bidding(3000, 200) };
        add(&mut queue, cancel, arrival()).unwrap();
        assert_eq!(plan(&queue, 0, 0, Some(2), START_MS), [(1, step), (2, gap)]);
        send(&mut queue[1]);
        queue[1].delivery.taken = true;
        assert_eq!(plan(&queue, 0, 0, None, START_MS), [(1, gap)]);
    }
}

#[test]
fn a_replacement_keeps_the_first_terms_and_hurries_only_if_it_must() {
    let later = Arrival { at_ms: START_MS + 180_000, head: head(115, 1000), ..arrival() };
    let cancel = TxEip1559 { to: TxKind::Call(held(&[0])[0].from), ..bidding(3000, 200) };
    for (was_sent, replacement, state, urgent) in [
        (false, bidding(3000, 200), State::Replaced, false),
        (true, bidding(3000, 200), State::Replaced, true),
        (false, cancel, State::Cancelled, true),
    ] {
        let mut queue = held(&[0]);
        queue.iter_mut().filter(|_| was_sent).for_each(send);
        add(&mut queue, replacement, later).unwrap();
        let [old, new] = &queue[..] else { panic!("{queue:?}") };
        assert_eq!(
            (old.state(), old.is_final, old.replaced_by),
            (state, !was_sent, Some(new.hash))
        );
        assert_eq!((new.terms, new.urgent), (old.terms, urgent));
    }
    let mut queue = Vec::new();
    add(&mut queue, transfer(0), Arrival { pooled: 1, ..arrival() }).unwrap();
    assert!(queue[0].urgent, "it replaces one in the node's pool");
}

#[test]
fn a_transaction_goes_on_its_own_advice_its_deadline_or_its_cap() {
    let at = |seconds: u64| START_MS + seconds * 1000;
    let unadvised = |head| Market { head: Some(head), ..Market::default() };
    let lagging = |head| Market { head: Some(head), ..advised(1000, 0, at(0)) };
    let full = Block { gas_used: 30_000_000, ..head(101, 1600) };
    let entry = held(&[0]).remove(0);
    for (market, seconds, reason) in [
        (advised(1000, 30, at(0)), 0, None),
        (advised(1000, 30, at(192)), 192, None),
        (advised(1000, 30, at(193)), 193, Some(Reason::Advice)),
        (advised(1000, 0, at(552)), 552, None),
        (advised(1000, 0, at(553)), 553, Some(Reason::Deadline)),
        (advised(1777, 0, at(0)), 0, None),
        (advised(1778, 0, at(0)), 0, Some(Reason::FeeCap)),
        // Stale advice is not followed, and still the deadline and the cap are kept.
        (advised(1000, 50, at(0)), 300, None),
        (advised(1000, 50, at(0)), 553, Some(Reason::Deadline)),
        (lagging(head(101, 1600)), 12, None),
        (lagging(full), 12, Some(Reason::FeeCap)),
        (unadvised(head(101, 1000)), 551, None),
        (unadvised(head(101, 1000)), 552, Some(Reason::Deadline)),
        (unadvised(full), 0, Some(Reason::FeeCap)),
        (Market::default(), 9999, Some(Reason::Deadline)),
    ] {
        assert_eq!(trigger(&entry, &market, at(seconds)), reason, "at {seconds} s");
    }
    let mut queue = Vec::new();
    add(&mut queue, bidding(9000, 9000), arrival()).unwrap();
    assert_eq!(trigger(&queue[0], &advised(1000, 0, at(0)), at(0)), Some(Reason::FixedPrice));
}

#[test]
fn a_later_nonce_that_must_go_pulls_those_before_it_and_none_after() {
    let market = advised(1000, 0, START_MS);
    let changes: [fn(&mut Entry); 3] = [
        |entry| entry.terms.deadline_ms = START_MS + 30_000,
        |entry| entry.terms.patience = Patience::Low,
        |entry| entry.fees.max = Wei(1200),
    ];
    assert_eq!(due_through(&held(&[0, 1, 2]), &market, START_MS), None);
    for change in changes {
        let mut queue = held(&[2, 0, 1]);
        change(&mut queue[1]);
        assert_eq!(due_through(&queue, &market, START_MS), Some(1));
    }
    let mut queue = held(&[0, 1, 2]);
    send(&mut queue[1]);
    assert_eq!(due_through(&queue, &market, START_MS), Some(0));
}

#[test]
fn offers_go_in_nonce_order_and_never_past_a_gap_or_over_another_transaction() {
    use Step::{Clear, Fail, Offer, Wait};
    let (tried, again) = (Offer { trial: true }, Offer { trial: false });
    let sent = |taken| {
        let mut queue = held(&[0, 1]);
        queue.iter_mut().for_each(send);
        queue.iter_mut().for_each(|entry| entry.delivery.taken = taken);
        queue
    };
    let stopped = |mut queue: Vec<Entry>| {
        queue[1].obstacle = Some(Reason::NonceGap);
        queue
    };
    let (late, expired) = (DEADLINE_MS + 1, DEADLINE_MS + EXPIRY_MS + 1);
    for (queue, mined, pooled, due, now, steps) in [
        (held(&[0, 1, 2]), 0, 0, Some(1), START_MS, vec![(0, tried), (1, tried)]),
        (held(&[0, 2]), 0, 0, Some(2), START_MS, vec![(0, tried), (1, Wait(Reason::NonceGap))]),
        (held(&[2]), 0, 2, Some(2), START_MS, vec![(0, tried)]),
        (held(&[2]), 0, 1, Some(2), late, vec![(0, Fail(Reason::NonceGap))]),
        (held(&[0, 1]), 0, 1, Some(1), late, vec![(0, Wait(Reason::NoncePending)), (1, tried)]),
        (held(&[0, 1]), 1, 0, Some(1), START_MS, vec![(1, tried)]),
        (held(&[0]), 0, 0, Some(0), expired, vec![(0, Fail(Reason::Expired))]),
        (stopped(held(&[0, 2])), 0, 0, None, START_MS, vec![]),
        (stopped(held(&[0, 1])), 0, 0, None, START_MS, vec![(1, Clear)]),
        (stopped(sent(true)), 0, 2, None, START_MS, vec![(1, Clear)]),
        (sent(true), 0, 2, None, expired, vec![]),
        (sent(true), 0, 1, None, late, vec![(1, again)]),
        (sent(true), 0, 1, None, expired, vec![(1, Fail(Reason::Expired))]),
        (sent(false), 0, 2, None, START_MS, vec![(0, again), (1, again)]),
    ] {
        assert_eq!(plan(&queue, mined, pooled, due, now), steps);
    }
}

#[test]
fn only_a_refusal_that_will_not_pass_ends_a_transaction() {
    use Verdict::{Failed, Outbid, Refused, Taken, Unknown};
    let said = |words: &str| format!("the node at x refused eth_sendRawTransaction: {words}");
    let (refused, busy) =
        (|words| NodeError::Refused(said(words)), |words| NodeError::Busy(said(words)));
    // At a first offer; at a later one; and when it has been refused for long, past its deadline.
    for (error, verdicts) in [
        (refused("already known"), [Taken; 3]),
        (busy("Known transaction"), [Taken; 3]),
        (refused("nonce too low: next nonce 5, tx nonce 4"), [Taken; 3]),
        (refused("replacement transaction underpriced"), [Failed, Outbid, Outbid]),
        (refused("Insufficient funds for gas * price + value"), [Failed, Refused, Failed]),
        (refused("max fee per gas less than block base fee"), [Refused; 3]),
        (refused("txpool is full"), [Refused; 3]),
        (refused("unknown transaction type"), [Refused, Refused, Failed]),
        (refused("HTTP 401 bad key"), [Refused, Refused, Failed]),
        (busy("HTTP 503"), [Unknown; 3]),
    ] {
        let mut entries = [(); 3].map(|()| held(&[0]).remove(0));
        entries[0].delivery.never_taken = true;
        entries[2].delivery.refused_since_ms = Some(START_MS);
        let judged = entries.map(|entry| judge(&error, &entry, false, DEADLINE_MS + 1));
        assert_eq!(judged, verdicts, "{error}");
    }
    assert_eq!(judge(&refused("no"), &held(&[0])[0], true, START_MS), Failed);
}

fn receipt(entry: &Entry, first_base_fee: u128, base_fee: u128) -> Receipt {
    Receipt {
        hash: entry.hash,
        block: head(110, base_fee),
        built_at_ms: START_MS + 120_000,
        gas_used: 10,
        price: Some(Wei((base_fee + 100).min(2100))),
        l1_fee: Wei(7),
        reverted: false,
        first_base_fee: Wei(first_base_fee),
    }
}

#[test]
fn a_replacements_saving_is_against_the_fees_that_were_signed_first() {
    for (max, tip, saved) in [(1400, 100, 0), (2100, 40, 4400)] {
        let mut queue = held(&[0]);
        queue[0].terms.first_fees = crate::entry::Fees { max: Wei(max), tip: Wei(tip) };
        let receipt = receipt(&queue[0], 1500, 1000);
        include(&mut queue, &receipt, DEADLINE_MS);
        assert_eq!(queue[0].status(None, DEADLINE_MS).saved_wei, Some(SignedWei(saved)));
    }
}

#[test]
fn a_saving_is_against_the_first_block_and_never_more_than_could_have_been_paid() {
    for (first, included, paid, saved) in [
        (1000, 900, 10_007, 1000),
        (1000, 1200, 13_007, -2000),
        (2050, 1000, 11_007, 10_000),
        (1000, 2050, 21_007, -10_000),
        (5000, 1000, 11_007, 0),
    ] {
        let mut queue = held(&[0]);
        let receipt = receipt(&queue[0], first, included);
        include(&mut queue, &receipt, DEADLINE_MS + 5000);
        let status = queue[0].status(None, DEADLINE_MS + 9000);
        assert_eq!((status.paid_wei, status.saved_wei), (Some(Wei(paid)), Some(SignedWei(saved))));
        assert_eq!((status.block, status.waited_s, status.late), (Some(110), 120, false));
    }
}

#[test]
fn after_a_reorg_only_the_senders_latest_wish_is_sent_again() {
    let states = |queue: &[Entry]| Vec::from_iter(queue.iter().map(Entry::state));
    let mut queue = held(&[0]);
    send(&mut queue[0]);
    add(&mut queue, bidding(3000, 200), arrival()).unwrap();
    send(&mut queue[1]);

    let original = receipt(&queue[0], 1000, 1000);
    include(&mut queue, &original, DEADLINE_MS);
    assert_eq!(states(&queue), [State::Included, State::Replaced]);
    assert_eq!([173, 174].map(|head| is_ripe(&queue[1], head, START_MS)), [false, true]);
    queue.iter_mut().for_each(reopen);
    assert_eq!(states(&queue), [State::Replaced, State::Sent]);

    displace(&mut queue, &head(111, 1000), DEADLINE_MS);
    queue.iter_mut().for_each(reopen);
    assert_eq!(states(&queue), [State::Replaced; 2]);
    assert!(!queue.iter().any(|entry| entry.may_be_sent() || entry.is_final));
}

#[test]
fn a_deadline_that_is_a_time_counts_from_arrival() {
    let question = Question::default().after(Duration::from_secs(500));
    let (mut queue, request) = (Vec::new(), Request { question, allow_revert: true });
    admit(&mut queue, &sign(transfer(0)), &request, &arrival(), LIMITS, 0).unwrap();
    assert_eq!((queue[0].terms.deadline_ms, queue[0].guarded), (START_MS + 100_000, false));
}
