//! What makes a call new.

use alloy_primitives::{U256, map::HashSet};

use crate::{dice::mix, evm::Run, step::Step};

/// Adds a run's features to `known`, and tells whether any was new. `realm` keeps those of the two
/// sides, and of seeded runs, apart.
pub fn note(known: &mut HashSet<u64>, realm: u64, step: &Step, run: &Run) -> bool {
    let before = known.len();
    let success = u64::from(run.succeeded());
    let function = mix([realm, step.call.function as u64, success]);
    let mut add = |kind: u64, first: u64, second: u64| known.insert(mix([kind, first, second]));

    // A second function runs inside these, and every pair of functions would look new.
    if step.reentry.is_some() || step.twice {
        add(0, function, u64::from(run.reentry_failed));
        for &(site, _) in run.hits.iter().filter(|_| run.succeeded() && !run.reentry_failed) {
            add(1, realm, site.into());
        }
        return known.len() > before;
    }
    for &(site, count) in &run.hits {
        if run.succeeded() {
            add(1, realm, site.into());
            add(2, function, u64::from(site) << 8 | bucket(count as usize));
        } else {
            add(3, realm, site.into());
        }
    }
    // Checks in the compiler's helpers share their code, so their caller tells them apart.
    add(4, function, run.last_site.into());
    for test in run.tests.iter().filter(|test| test.authored) {
        let gap = test.left.abs_diff(test.right).saturating_to::<u64>().min(2);
        add(
            5,
            realm ^ success << 8,
            u64::from(test.site) << 8 | gap << 1 | u64::from(test.left < test.right),
        );
    }
    if run.succeeded() {
        for read in &run.reads {
            add(6, realm, u64::from(read.site) << 8 | u64::from(read.value.is_zero()));
        }
        // Two arguments that name one entry show as fewer slots.
        let mut slots: Vec<_> = run.writes.iter().take(16).map(|write| write.slot).collect();
        slots.sort_unstable();
        slots.dedup();
        add(7, function, if run.writes.len() <= 16 { slots.len() as u64 } else { 17 });
        add(9, function, run.changed_slots.min(8) as u64);
        for write in run.writes.iter().take(16) {
            let variable = run.preimages.origin(write.slot).root;
            if variable.bit_len() <= 64 {
                add(8, function, variable.to::<u64>() << 8 | magnitude(write.value));
            }
        }
    }
    known.len() > before
}

fn bucket(count: usize) -> u64 {
    match count {
        0..=3 => count as u64,
        4..=15 => 4,
        16..=255 => 5,
        _ => 6,
    }
}

/// Counters and lengths are told apart while they are small, and so are amounts near overflow.
fn magnitude(value: U256) -> u64 {
    match value.bit_len() {
        0..=2 => value.to(),
        3..=16 => 4,
        17..=255 => 5,
        _ => 6,
    }
}
