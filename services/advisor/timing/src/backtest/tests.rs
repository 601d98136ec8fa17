//! Properties of the backtest as a whole.

use std::time::Duration;

use gaswise_schemas::advice::Policy;
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::{
    Inclusion, Neighbour,
    live::{self, Fit, Ledger, Live},
    synthetic,
};

fn windows_of(blocks: usize) -> Settings {
    Settings { window: Some(Period::Blocks(blocks)), ..Settings::default() }
}

fn policy<'r>(report: &'r Report, name: &str) -> &'r PolicyReport {
    &report.policies.iter().find(|(own, _)| own == name).unwrap().1
}

/// For each block of TEST, all that rank, kNN and stopping decide on.
fn decisions(study: &Study) -> Vec<(f32, f32, Vec<u32>)> {
    let analogs = study.knn.signals(&study.quotes, study.test_start..study.quotes.len());
    let sweep = study.stopping_decisions();
    let stopping =
        |offset| (0..stopping::KNOBS).map(|knob| sweep.submit_within(knob, offset)).collect();
    (0..analogs.len())
        .map(|offset| (study.ranks[offset], analogs[offset], stopping(offset)))
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn changing_later_blocks_changes_no_earlier_decision(seed in 0..1000u64, offset in 0..1400usize, refits: bool) {
        let settings = Settings { refit_every: refits.then_some(Period::Blocks(300)), ..windows_of(400) };
        let rows = synthetic::reverting(4000, seed);
        let mut changed = rows.clone();
        // At the cut the base fee is already fixed, but the block's gas and time are still open.
        let cut = 2400 + offset;
        changed[cut..].copy_from_slice(&synthetic::reverting(4000, seed + 1)[cut..]);
        changed[cut].base_fee_wei = rows[cut].base_fee_wei;

        let [before, after] = [rows, changed].map(|rows| decisions(&Study::new(rows, &settings).unwrap()));
        prop_assert!(before[..=offset] == after[..=offset]);
        prop_assert!(before[offset + 1] != after[offset + 1]);
    }
}

#[test]
fn on_a_martingale_only_the_oracle_saves() {
    const CHAINS: u64 = 8;
    let settings = Settings { tip_gwei: 0.0, ..windows_of(1000) };
    let report =
        |seed| Study::new(synthetic::martingale(40_000, seed), &settings).unwrap().report();
    let reports: Vec<Report> = (0..CHAINS).map(report).collect();
    // The mean saving over the chains, in its standard errors.
    let z = |name: &str, wait: usize| {
        let savings =
            reports.iter().map(|report| policy(report, name).saving_interval_pct[wait].unwrap());
        let variance: f64 =
            savings.clone().map(|saving| ((saving.high - saving.low) / 3.92).powi(2)).sum();
        savings.map(|saving| saving.mean).sum::<f64>() / variance.sqrt()
    };
    for wait in 0..5 {
        assert!(z("oracle", wait) > 30.0, "the oracle scores {}", z("oracle", wait));
        for name in ["random", "rank", "knn", "stopping"] {
            assert!(z(name, wait).abs() < 3.5, "{name} scores {}", z(name, wait));
        }
    }
}

#[test]
fn where_fees_revert_the_policies_fall_in_order_and_repeat_exactly() {
    let run = || Study::new(synthetic::reverting(30_000, 1), &windows_of(1000)).unwrap().report();
    let report = run();
    let gaps = ["random", "rank", "stopping", "oracle"]
        .map(|name| policy(&report, name).gap_to_rank_pp.unwrap());
    assert!(gaps.windows(2).all(|pair| pair[0].high < pair[1].low), "{gaps:?}");
    assert_eq!(report, run());
}

#[test]
fn live_and_backtest_decide_alike() {
    let rows = synthetic::reverting(12_000, 1);
    let study = Study::new(rows, &windows_of(600)).unwrap();
    let (quotes, start) = (&study.quotes, study.test_start);
    let settings = live::Settings { margin_blocks: 0, ..live::Settings::default() };
    let plan = Fit::new(&quotes[..start], settings).plan;
    let mut live = Live::new(settings, quotes[..start].to_vec(), plan, Ledger::default());

    for (offset, (rank, analog_signal, stopping)) in decisions(&study).into_iter().enumerate() {
        let known = &quotes[..=start + offset];
        live.push(known[start + offset]);
        let analogs = study
            .knn
            .nearest(known)
            .map(|(index, ..)| Neighbour { block: known[index].block, distance: 0.0 });
        let view = live.view(&analogs);
        for (index, within) in stopping.into_iter().enumerate() {
            let threshold = index as f32 / stopping::KNOBS as f32;
            let decide = |policy, knob| view.submit_within(policy, rank, knob).unwrap();
            assert_eq!(
                decide(Policy::Knn, threshold / 4.0),
                under_threshold(analog_signal, threshold / 4.0)
            );
            assert_eq!(decide(Policy::Stopping, stopping::knob(index)).min(50), within.min(50));
        }
        assert_eq!(live.decide(&analogs).unwrap().signals.rank, rank);
    }
}

#[test]
fn the_oracle_finds_what_trying_every_block_finds() {
    let settings = Settings { inclusion: Inclusion::FullBlocksRefuse, ..windows_of(500) };
    let study = Study::new(synthetic::reverting(2000, 1), &settings).unwrap();
    let Market { price, landing } = &study.market;
    let tried = study.frontier(baselines::PRICES.len(), |knob, run| {
        let best = |arrival: usize| {
            let cost = |block: usize| {
                price[block] / price[arrival]
                    + baselines::PRICES[knob] / 1e4 * (landing[block] as usize - arrival) as f64
            };
            (arrival..=arrival + 50).min_by(|a, b| cost(*a).total_cmp(&cost(*b))).unwrap()
        };
        study.market.tally(run.map(|arrival| (arrival, best(arrival))))
    });
    assert_eq!(baselines::oracle(&study).0, tried.0);
}

#[test]
fn no_request_spans_a_gap() {
    let mut rows = synthetic::reverting(4010, 1);
    let whole = Study::new(rows[..4000].to_vec(), &windows_of(1000)).unwrap().report();
    rows.drain(2500..2510);
    // Whoever could wait over the gap would pay next to nothing.
    rows[2500..].iter_mut().for_each(|row| row.base_fee_wei /= 1000);
    let broken = Study::new(rows, &windows_of(1000)).unwrap().report();
    assert_eq!(broken.requests, whole.requests - 50);
    let best = |report| {
        policy(report, "oracle").frontier.iter().map(|point| point.saving_pct).fold(0.0, f64::max)
    };
    assert!(best(&broken) < best(&whole));
}

#[test]
fn a_flat_fee_and_a_one_block_deadline_give_finite_figures() {
    let flat = |row: &BlockRow| BlockRow { base_fee_wei: 0, timestamp: None, ..*row };
    let rows = synthetic::reverting(4000, 1);
    let report = Study::new(rows.iter().map(flat).collect(), &windows_of(1000)).unwrap().report();
    assert_eq!(report.incremental_correlation, None);
    assert_eq!(policy(&report, "stopping").verdict, Some(Verdict::Equivalent));

    let settings = Settings { deadline: Duration::from_secs(12), ..windows_of(1000) };
    let report = Study::new(rows, &settings).unwrap().report();
    assert!(policy(&report, "stopping").saving_pct[2].unwrap() > 0.0);
}

#[test]
fn what_cannot_be_tested_is_refused_with_its_cause() {
    let rows = synthetic::reverting(4000, 1);
    let refusal =
        |rows: &[BlockRow], settings| Study::new(rows.into(), &settings).err().unwrap().to_string();
    assert!(
        refusal(&rows, Settings::default()).contains("found 4000 blocks, and need at least 28800")
    );
    assert!(refusal(&[], Settings::default()).contains("found 0 blocks"));
    assert!(refusal(&rows, Settings { tip_gwei: f64::NAN, ..windows_of(500) }).contains("tip"));
    assert!(refusal(&rows, windows_of(0)).contains("a window must be at least 200"));
    let hasty = Settings { deadline: Duration::from_secs(11), ..windows_of(500) };
    assert!(refusal(&rows, hasty).contains("shorter than one block (12 s)"));
    let sparse: Vec<_> = rows.iter().filter(|row| row.number % 40 != 0).copied().collect();
    assert!(refusal(&sparse, windows_of(500)).contains("too many gaps"));
}

#[test]
fn a_sampled_policy_that_imitates_rank_has_no_gap_and_one_that_inverts_it_is_worse() {
    let study = Study::new(synthetic::reverting(20_000, 1), &windows_of(1000)).unwrap();
    let score = |submits: fn(f32) -> bool| {
        let waited = |request| {
            (0..50).find(|waited| submits(study.situation(request, *waited).rank)).unwrap_or(50)
        };
        let requests: Vec<_> =
            study.sample(200).into_iter().map(|request| (request, waited(request))).collect();
        study.score_sample(&requests)
    };
    assert!(score(|rank| rank <= 0.25).gap_to_rank_pp.mean.abs() < 1e-9);
    assert_eq!(score(|rank| rank > 0.75).verdict, Verdict::Worse);
}
