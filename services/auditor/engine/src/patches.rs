//! A patch for each set of consents, so that a report's reader can choose with no source at hand.
//!
//! Each is one round of edits that were checked together. `--fix` goes on to further rounds.

use std::collections::BTreeSet;

use gaswise_schemas::report::{Consent, Patch};
use gaswise_verifier::Effort;

use crate::{
    candidate, diff,
    examine::Examined,
    fix::Plan,
    joint::{self, Candidates},
    snapshot::Snapshot,
};

/// A set of which nothing was checked in time has no patch. A `plan` serves for the set that it was made for.
pub fn for_each_choice(
    snapshot: &Snapshot,
    candidates: &mut Candidates,
    plan: Option<&Plan>,
    effort: Effort,
) -> Vec<Patch> {
    loop {
        let before = applicable(candidates);
        let mut needed = BTreeSet::from_iter(before.iter().flatten().flatten().copied());
        needed.extend(plan.iter().flat_map(|plan| &plan.needs));
        let planned = Vec::from_iter(
            needed.iter().copied().filter(|need| snapshot.run.options.allow.contains(need)),
        );
        let patches = subsets(&needed).into_iter().filter_map(|allow| match plan {
            Some(Plan { project, applied, gas, .. }) if allow == planned => Some(Patch {
                allow,
                findings: applied.clone(),
                saving: gas.iter().map(|gas| gas.saving).max(),
                diff: diff::patch(&snapshot.project, project),
            }),
            _ => one_round(snapshot, candidates, allow, effort),
        });
        let patches = patches.collect();
        // A later check may have faulted an edit that an earlier patch holds. The rest is cached.
        if applicable(candidates) == before {
            return patches;
        }
    }
}

fn can_apply(one: &Examined) -> bool {
    one.is_verified() && one.candidate.diff.is_some()
}

/// For each candidate, the consents that it needs if it can be applied at all.
fn applicable(candidates: &Candidates) -> Vec<Option<BTreeSet<Consent>>> {
    candidates.iter().map(|one| can_apply(one).then(|| one.decision().needs)).collect()
}

fn subsets(consents: &BTreeSet<Consent>) -> Vec<Vec<Consent>> {
    let mut sets = vec![Vec::new()];
    for &consent in consents {
        let with = Vec::from_iter(sets.iter().map(|set| [set.as_slice(), &[consent]].concat()));
        sets.extend(with);
    }
    sets
}

fn one_round(
    snapshot: &Snapshot,
    candidates: &mut Candidates,
    allow: Vec<Consent>,
    effort: Effort,
) -> Option<Patch> {
    let wanted = |one: &Examined| {
        can_apply(one) && one.decision().needs.iter().all(|need| allow.contains(need))
    };
    // First the report's own check, so that no patch holds what a report would not verify.
    joint::combine(snapshot, candidates, wanted, Effort::Quick).ok()?;
    let joint = joint::combine(snapshot, candidates, wanted, effort).ok()?;
    if joint.is_partial && joint.chosen.is_empty() {
        return None;
    }
    let chosen = Vec::from_iter(joint.chosen.iter().map(|&id| &candidates[id].candidate));
    Some(Patch {
        findings: chosen.iter().map(|candidate| candidate.id.clone()).collect(),
        saving: joint.largest(snapshot).map(|gas| gas.saving),
        diff: diff::patch(&snapshot.project, &candidate::apply(&snapshot.project, &chosen)?),
        allow,
    })
}
