//! The floor and the ceiling: waiting at random, and waiting with hindsight.

use super::{
    Study,
    frontier::{Frontier, Outcome},
};

/// The deadline that the reference's knobs were chosen for.
const REFERENCE_DEADLINE_BLOCKS: f64 = 50.0;
/// The reference's chances of submitting at each block: 40, evenly spaced in their logarithm.
const CHANCES: (f64, f64, i32) = (0.8, 0.002, 40);
/// Up to this many blocks every delay is tried; beyond, they grow by a tenth.
const EXACT_DELAYS: usize = 50;
/// Prices of a block of waiting, in hundredths of a percent: the reference's, and four more that
/// carry the frontier on to the deadline.
pub(super) const PRICES: [f64; 32] = [
    500.0, 300.0, 200.0, 150.0, 120.0, 100.0, 90.0, 80.0, 70.0, 60.0, 50.0, 40.0, 35.0, 30.0, 25.0,
    20.0, 15.0, 10.0, 5.0, 0.0, -5.0, -10.0, -15.0, -20.0, -25.0, -30.0, -35.0, -40.0, -60.0,
    -100.0, -200.0, -500.0,
];

/// The expectation of submitting with a constant chance at each block: a mix of fixed delays.
pub(super) fn random(study: &Study) -> Frontier {
    let deadline = study.deadline_blocks as usize;
    let later = |&delay: &usize| {
        (delay < deadline)
            .then(|| deadline.min(delay + if delay < EXACT_DELAYS { 1 } else { delay / 10 }))
    };
    let delays: Vec<usize> = std::iter::successors(Some(0), later).collect();
    let fixed = study.frontier(delays.len(), |knob, run| {
        study.market.tally(run.map(|arrival| (arrival, arrival + delays[knob])))
    });
    let (most, least, count) = CHANCES;
    let least = least * (REFERENCE_DEADLINE_BLOCKS / deadline as f64).min(1.0);
    let mix = |outcomes: &[Outcome], step: i32| {
        let chance = most * (least / most).powf(f64::from(step) / f64::from(count - 1));
        let still_waiting = |delay: &usize| (1.0 - chance).powf(*delay as f64);
        let mut mixed = Outcome::default();
        for (index, outcome) in outcomes.iter().enumerate() {
            mixed.add(
                outcome,
                still_waiting(&delays[index]) - delays.get(index + 1).map_or(0.0, still_waiting),
            );
        }
        mixed
    };
    Frontier(
        fixed
            .0
            .iter()
            .map(|outcomes| (0..count).map(|step| mix(outcomes, step)).collect())
            .collect(),
    )
}

/// Submits where the price, plus a price on the wait, turns out lowest.
pub(super) fn oracle(study: &Study) -> Frontier {
    let (start, deadline) = (study.test_start, study.deadline_blocks as usize);
    let (price, landing) = (&study.market.price[start..], &study.market.landing[start..]);
    // If waiting costs, only a block cheaper than all before it can win. If waiting pays, only one
    // cheaper than all after it.
    let next_cheaper = cheaper(price, (0..price.len()).rev());
    let previous_cheaper = cheaper(price, 0..price.len());
    let scale = (REFERENCE_DEADLINE_BLOCKS / deadline as f64).powf(0.8) / 1e4;
    study.frontier(PRICES.len(), |knob, run| {
        let best = |arrival: usize| {
            let per_block = PRICES[knob] * scale * price[arrival];
            let (mut block, links) = if per_block >= 0.0 {
                (arrival, &next_cheaper)
            } else {
                (arrival + deadline, &previous_cheaper)
            };
            let mut best = (f64::MAX, block);
            while (arrival..=arrival + deadline).contains(&block) {
                let cost =
                    price[block] + per_block * (landing[block] as usize - start - arrival) as f64;
                best = if cost < best.0 { (cost, block) } else { best };
                block = links[block] as usize;
            }
            best.1
        };
        study.market.tally(run.map(|arrival| (arrival, start + best(arrival - start))))
    })
}

/// For each index, the nearest cheaper one among those that `order` visits before it.
fn cheaper(price: &[f64], order: impl Iterator<Item = usize>) -> Vec<u32> {
    let mut links = vec![u32::MAX; price.len()];
    let mut candidate = u32::MAX;
    for index in order {
        while price.get(candidate as usize).is_some_and(|other| *other >= price[index]) {
            candidate = links[candidate as usize];
        }
        links[index] = std::mem::replace(&mut candidate, index as u32);
    }
    links
}
