//! From the newest advice event and a question to the answer that a user gets.

use std::{collections::BTreeMap, time::Duration};

use gaswise_schemas::{
    Wei,
    advice::{Action, Advice, AdviceEvent, Policy, PolicyAdvice, Reason, Scoreboard},
    block::BlockSource,
};

use crate::Question;

/// Advice is stale after this many block times without a header.
pub const STALE_BLOCKS: u64 = 5;
/// Header times are whole seconds, so chains with shorter blocks get this long.
const SHORTEST_STALE_S: f64 = 5.0;
/// The max fee survives this many full blocks (double the fee on Ethereum), and this long.
const HEADROOM_BLOCKS: f64 = 6.0;
const HEADROOM_S: f64 = 30.0;
/// A sender must hold the max fee, so it stops widening at this multiple of the base fee.
const WIDEST_HEADROOM: f64 = 20.0;
/// The tip's multiple at the margin, where a refusal would miss the deadline.
const URGENT_TIP: u128 = 2;
/// However quick the blocks, a client needs this long to sign and send.
const LEAST_MARGIN_S: f64 = 2.0;

/// Whether to submit at `now_ms`, in Unix milliseconds, and with which fees.
pub fn answer(event: &AdviceEvent, question: &Question, now_ms: u64) -> Advice {
    let block_time_s = event.block_time_s;
    let seen_at_ms = match (event.source, event.timestamp) {
        (BlockSource::Node, Some(timestamp)) => timestamp.saturating_mul(1000),
        _ => event.received_at_ms,
    };
    let age_s = now_ms.saturating_sub(seen_at_ms) as f64 / 1e3;
    let stale = is_stale(age_s, block_time_s);

    let left = blocks_left(question.remaining().as_secs_f64(), block_time_s, event.margin_blocks);
    let asked = whole_blocks(question.deadline().as_secs_f64(), block_time_s);
    let grid = &event.deadlines;
    let decisions = grid.iter().rfind(|row| row.deadline_blocks <= asked).or(grid.first());
    let horizon =
        decisions.map_or(0, |row| row.deadline_blocks.saturating_sub(event.margin_blocks));
    let patience = question.patience() as usize;

    let (reason, forced) = if left == 0 {
        (Reason::Deadline, Some(Action::Submit))
    } else if stale {
        (Reason::Stale, Some(Action::Wait))
    } else if event.flat_fee {
        (Reason::FlatFee, Some(Action::Submit))
    } else {
        (Reason::Policy, None)
    };
    let decide = |within: u32| {
        forced.unwrap_or(if left.min(horizon) <= within { Action::Submit } else { Action::Wait })
    };
    let policies: BTreeMap<_, _> = decisions
        .iter()
        .flat_map(|row| &row.submit_within_blocks)
        .map(|(policy, within)| (*policy, PolicyAdvice { action: decide(within[patience]) }))
        .collect();
    let policy = decisions.map_or(Policy::Rank, |row| row.policy);
    let action = policies.get(&policy).map_or(decide(u32::MAX), |advice| advice.action);

    let margin_s = ((f64::from(event.margin_blocks) + 1.0) * block_time_s).max(LEAST_MARGIN_S);
    let wait_at_most_s = match action {
        Action::Wait => (question.remaining().as_secs_f64() - margin_s).max(0.0),
        Action::Submit => 0.0,
    };
    let (saving_pct, wait_s) = match (action, reason, decisions) {
        (Action::Wait, Reason::Policy, Some(row)) => {
            let share = f64::from(left.min(horizon)) / f64::from(horizon);
            let wait_s = f64::from(row.expected_wait_blocks[patience]) * block_time_s;
            (share * f64::from(row.expected_saving_pct[patience]), share * wait_s)
        }
        _ => (0.0, wait_at_most_s),
    };
    let urgency = if reason == Reason::Deadline { URGENT_TIP } else { 1 };
    let tip = Wei(event.tip_wei.0.saturating_mul(urgency));
    let goes_on = stale || event.source == BlockSource::Node;
    let unseen_blocks = if goes_on { (age_s / block_time_s).floor() } else { 0.0 };
    let blocks = HEADROOM_BLOCKS.max(HEADROOM_S / block_time_s) + unseen_blocks;
    let headroom = (1.0 + event.max_fee_rise_pct / 100.0).powf(blocks);
    Advice {
        chain_id: event.chain_id,
        block: event.block,
        action,
        policy,
        reason,
        stale,
        base_fee_wei: event.base_fee_wei,
        max_fee_per_gas_wei: max_fee(event.base_fee_wei, headroom, tip),
        max_priority_fee_per_gas_wei: tip,
        expected_saving_pct: (saving_pct * 100.0).round() / 100.0,
        expected_wait_s: wait_s.round() as u64,
        wait_at_most_s: (wait_at_most_s * 1e3).round() / 1e3,
        block_time_s,
        max_fee_rise_pct: event.max_fee_rise_pct,
        policies,
    }
}

/// What a client does when `last` said to wait, nothing has come for `silence`, and the margin is
/// here: submit, with fees that survive the blocks it has not seen.
pub fn after_silence(last: &Advice, silence: Duration) -> Advice {
    let silence_s = silence.as_secs_f64();
    let old_tip = last.max_priority_fee_per_gas_wei.0;
    let tip = Wei(old_tip.saturating_mul(URGENT_TIP));
    let old_headroom = last.max_fee_per_gas_wei.0.saturating_sub(old_tip) as f64
        / last.base_fee_wei.0.max(1) as f64;
    let unseen_blocks = (silence_s / last.block_time_s).ceil();
    let headroom = old_headroom * (1.0 + last.max_fee_rise_pct / 100.0).powf(unseen_blocks);
    let submit = PolicyAdvice { action: Action::Submit };
    Advice {
        action: Action::Submit,
        reason: Reason::Deadline,
        stale: last.stale || is_stale(silence_s, last.block_time_s),
        max_fee_per_gas_wei: max_fee(last.base_fee_wei, headroom, tip),
        max_priority_fee_per_gas_wei: tip,
        expected_saving_pct: 0.0,
        expected_wait_s: 0,
        wait_at_most_s: 0.0,
        policies: last.policies.keys().map(|policy| (*policy, submit)).collect(),
        ..last.clone()
    }
}

/// Every policy's realised saving and wait.
pub fn scoreboard(event: &AdviceEvent) -> Scoreboard {
    Scoreboard { chain_id: event.chain_id, block: event.block, scores: event.scores.clone() }
}

/// How many more blocks a request may let pass before its margin.
pub(crate) fn blocks_left(remaining_s: f64, block_time_s: f64, margin_blocks: u32) -> u32 {
    if remaining_s < LEAST_MARGIN_S {
        return 0;
    }
    whole_blocks(remaining_s, block_time_s).saturating_sub(margin_blocks)
}

/// What a submission at the margin pays beyond the usual tip. Every live saving is net of it.
pub(crate) fn surcharge_gwei(tip_gwei: f64) -> f64 {
    (URGENT_TIP - 1) as f64 * tip_gwei
}

pub(crate) fn whole_blocks(seconds: f64, block_time_s: f64) -> u32 {
    // The nudge keeps an exact multiple from rounding down.
    (seconds / block_time_s + 1e-9) as u32
}

fn is_stale(age_s: f64, block_time_s: f64) -> bool {
    age_s > (STALE_BLOCKS as f64 * block_time_s).max(SHORTEST_STALE_S)
}

fn max_fee(base_fee: Wei, headroom: f64, tip: Wei) -> Wei {
    let widened = (base_fee.0 as f64 * headroom.min(WIDEST_HEADROOM)).ceil() as u128;
    Wei(widened.max(base_fee.0).saturating_add(tip.0))
}

#[cfg(test)]
mod tests {
    use gaswise_schemas::advice::{DeadlineDecisions, Signals};

    use super::*;

    const GWEI: u128 = 1_000_000_000;
    const HEADER_MS: u64 = 1_700_000_000_000;

    /// Five minutes always submits. At ten, rank submits, and stopping waits while it has more
    /// than 47, 20 or 0 blocks left.
    fn event() -> AdviceEvent {
        let row = |deadline_blocks, stopping| DeadlineDecisions {
            deadline_blocks,
            policy: Policy::Stopping,
            submit_within_blocks: [(Policy::Rank, [47; 3]), (Policy::Stopping, stopping)].into(),
            expected_saving_pct: [3.0, 5.0, 6.0],
            expected_wait_blocks: [5.0, 13.5, 21.5],
        };
        AdviceEvent {
            chain_id: 1,
            block: 100,
            hash: None,
            timestamp: Some(HEADER_MS / 1000),
            source: BlockSource::Node,
            received_at_ms: HEADER_MS + 3_600_000,
            block_time_s: 12.0,
            margin_blocks: 3,
            base_fee_wei: Wei(10 * GWEI),
            tip_wei: Wei(GWEI),
            max_fee_rise_pct: 12.5,
            flat_fee: false,
            recent_base_fees_gwei: vec![],
            signals: Signals::default(),
            analogs: vec![],
            deadlines: vec![row(25, [22; 3]), row(50, [47, 20, 0])],
            scores: vec![],
        }
    }

    fn ask(event: &AdviceEvent, question: &str, age_s: u64) -> Advice {
        let mut words = question.split(' ');
        let question = Question::parse(words.next(), words.next(), words.next()).unwrap();
        answer(event, &question, HEADER_MS + age_s * 1000)
    }

    fn verdict(advice: &Advice) -> (Action, Reason) {
        (advice.action, advice.reason)
    }

    #[test]
    fn the_decision_follows_patience_and_the_time_left() {
        let action = |question| ask(&event(), question, 0).action;
        assert_eq!(action("10m 0s low"), Action::Submit);
        assert_eq!(action("10m 312s medium"), Action::Wait);
        assert_eq!(action("10m 313s medium"), Action::Submit);
        let advice = ask(&event(), "10m", 0);
        assert_eq!((advice.expected_saving_pct, advice.expected_wait_s), (5.0, 162));
        assert_eq!(advice.policies[&Policy::Rank].action, Action::Submit);
    }

    #[test]
    fn deadlines_off_the_grid_round_down() {
        assert_eq!(ask(&event(), "599s 0s high", 0).action, Action::Submit);
        assert_eq!(ask(&event(), "24h 0s high", 0).action, Action::Wait);
        assert_eq!(ask(&event(), "24h 0s low", 0).action, Action::Submit);
    }

    #[test]
    fn the_margin_submits_with_a_higher_tip() {
        assert_eq!(ask(&event(), "10m 0s high", 0).wait_at_most_s, 552.0);
        assert_eq!(ask(&event(), "10m 552s high", 0).action, Action::Wait);
        for question in ["10m 553s high", "10m 11m high", "12s"] {
            let advice = ask(&event(), question, 0);
            assert_eq!(verdict(&advice), (Action::Submit, Reason::Deadline), "{question}");
            assert_eq!(advice.max_priority_fee_per_gas_wei, Wei(2 * GWEI));
        }
    }

    #[test]
    fn stale_advice_waits_until_the_margin_and_widens_the_max_fee() {
        let fresh = ask(&event(), "10m 0s low", 0);
        assert_eq!(fresh.max_fee_per_gas_wei, Wei(20_272_865_296 + GWEI));
        assert!(!ask(&event(), "10m 0s low", 60).stale);
        let stale = ask(&event(), "10m 0s low", 61);
        assert_eq!(verdict(&stale), (Action::Wait, Reason::Stale));
        assert_eq!(stale.max_fee_per_gas_wei, Wei(36_532_361_537 + GWEI));
        let last = ask(&event(), "10m 9m30s low", 86_400);
        assert_eq!((last.action, last.stale), (Action::Submit, true));
        assert_eq!(last.max_fee_per_gas_wei, Wei(202 * GWEI));
    }

    #[test]
    fn a_replay_ages_from_its_arrival() {
        let replayed = AdviceEvent { source: BlockSource::Replay, ..event() };
        assert_eq!(ask(&replayed, "10m", 3_660), ask(&event(), "10m", 0));
        assert!(ask(&replayed, "10m", 3_661).stale);
    }

    #[test]
    fn a_flat_fee_submits() {
        let advice = ask(&AdviceEvent { flat_fee: true, ..event() }, "10m 0s high", 0);
        assert_eq!(verdict(&advice), (Action::Submit, Reason::FlatFee));
    }

    #[test]
    fn a_client_left_in_silence_sets_the_fees_that_the_server_would() {
        let alone = after_silence(&ask(&event(), "10m 8m high", 0), Duration::from_secs(84));
        let served = ask(&event(), "10m 9m24s high", 84);
        assert!(alone.max_fee_per_gas_wei.0.abs_diff(served.max_fee_per_gas_wei.0) < 5);
        assert_eq!(Advice { max_fee_per_gas_wei: served.max_fee_per_gas_wei, ..alone }, served);
    }
}
