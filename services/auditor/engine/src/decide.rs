//! The one place where evidence becomes a verdict. It is pure.

use std::collections::BTreeSet;

use gaswise_prover::Verdict;
use gaswise_schemas::report::{Basis, Consent, Gas, Status};
use gaswise_verifier::Counterexample;

use crate::{
    error::Failure,
    evidence::{Compared, Evidence, Proved, figures},
    reason::Reason,
};

/// What a rewrite has to show.
#[derive(Clone, Copy, Debug)]
pub enum Goal {
    /// That it does no harm. Asked of edits together, and of a user's own rewrite.
    NoHarm,
    /// Also that its changes ran, and save gas.
    Saving {
        min_saving: u64,
        /// The user has said how many calls to expect.
        knows_calls: bool,
        allows_tradeoff: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Decision {
    /// Absent when the goal is met.
    pub reason: Option<Reason>,
    /// What was declared, and what the evidence adds.
    pub needs: BTreeSet<Consent>,
    /// Absent if the calls missed the edit, or it may behave differently.
    pub gas: Option<Gas>,
}

impl Decision {
    pub fn status(&self) -> Status {
        self.reason.as_ref().map_or(Status::Verified, Reason::status)
    }
}

/// Harm in any evidence counts. The saving is the workload's, or else that of the first run that
/// measures the edit.
pub fn decide(goal: Goal, declared: &[Consent], evidence: &[Evidence]) -> Decision {
    let runs = || evidence.iter().filter_map(Evidence::compared);
    let measured = runs().find(|run| run.measures_the_edit());
    let estimate = measured.and_then(|run| run.comparison.gas.as_ref());
    let gas = estimate.map(|estimate| figures(estimate, evidence));
    let replayed = evidence.iter().find_map(Evidence::replayed);
    let is_untouched = replayed.is_some_and(|run| !run.is_touched());
    let mut needs = BTreeSet::from_iter(declared.iter().copied());
    if runs().any(|run| !run.comparison.layout_changes.is_empty()) {
        needs.insert(Consent::Layout);
    }
    needs.extend(evidence.iter().filter_map(|fact| match fact {
        Evidence::Hazard(hazard) => hazard.kind.consent(),
        _ => None,
    }));

    let must_run = matches!(goal, Goal::Saving { .. }) && measured.is_none();
    let (mut reasons, mut costs_more) = (Vec::new(), false);
    for fact in evidence {
        match fact.clone() {
            Evidence::NoRewrite(why) => reasons.push(Reason::NoRewrite(why)),
            Evidence::Excluded(exclusion) => reasons.push(Reason::Excluded(exclusion)),
            Evidence::Screened { missed, is_small } => {
                reasons.extend(missed.map(Reason::LineNotReached));
                reasons.extend(is_small.then_some(Reason::BelowMinSaving));
            }
            Evidence::Unused => reasons.push(Reason::Unused),
            Evidence::Pinned(pin) => reasons
                .extend(needs.contains(&Consent::Layout).then_some(Reason::LayoutPinned(pin))),
            Evidence::Hazard(hazard) if hazard.kind.consent().is_some() => {}
            Evidence::Hazard(hazard) => reasons.push(Reason::Hazard(hazard)),
            Evidence::Failed { failure: Failure::CompileError(cause), .. } => {
                reasons.push(Reason::CompileError(cause))
            }
            // A rule's analysis covers a contract that cannot be run. Nothing covers it for a model.
            Evidence::Failed { failure, .. }
                if failure.is_of_the_original()
                    && !must_run
                    && !needs.contains(&Consent::Model) => {}
            Evidence::Failed { contract, failure } => {
                reasons.push(Reason::Failed { contract, failure })
            }
            Evidence::Compared(run) => {
                reasons.extend(harm(&run));
                let missed = run.comparison.missed.first().filter(|_| !run.comparison.same_code);
                reasons.extend(missed.filter(|_| must_run).cloned().map(Reason::LineNotReached));
            }
            Evidence::Replayed(run) => {
                reasons.extend(run.difference.map(Reason::DiffersOnWorkload))
            }
            Evidence::Proved(Proved { verdict, is_binding }) => {
                reasons.extend(refutation(verdict).filter(|_| is_binding))
            }
            Evidence::Unreached(function) => reasons.push(Reason::FunctionNotReached(function)),
            Evidence::CostlierFunction | Evidence::CostlierContract(_) => costs_more = true,
            Evidence::SettingsTried(_) | Evidence::CloneBreakEven(_) => {}
        }
    }
    match (goal, &gas) {
        (Goal::NoHarm, _) => {}
        // The made-up calls say only whether it is worth listing.
        (Goal::Saving { min_saving, .. }, Some(_)) if is_untouched => {
            let is_small = estimate.is_some_and(|estimate| estimate.is_below(min_saving));
            reasons.push(if is_small { Reason::BelowMinSaving } else { Reason::NotInWorkload })
        }
        (Goal::Saving { .. }, Some(gas)) if gas.saving <= 0 => {
            reasons.push(Reason::SavesNothing { loss_gas: gas.saving.unsigned_abs() })
        }
        (Goal::Saving { min_saving, knows_calls, allows_tradeoff }, Some(gas)) => {
            let is_small =
                gas.is_below(min_saving) && !replayed.is_some_and(|run| run.ever_saves(min_saving));
            reasons.extend(is_small.then_some(Reason::BelowMinSaving));
            // Whether that pays depends on a number of calls that an estimate only assumes.
            if !knows_calls && gas.basis == Basis::Estimate && gas.trades_calls_for_deployment() {
                costs_more = true;
                reasons.extend((!allows_tradeoff).then_some(Reason::CallsCostMore));
            }
        }
        (Goal::Saving { .. }, None) if !reasons.is_empty() => {}
        (Goal::Saving { .. }, None) if measured.is_some() => {
            reasons.push(Reason::SavesNothing { loss_gas: 0 })
        }
        (Goal::Saving { .. }, None) => {
            reasons.push(runs().next().map_or(Reason::NotRun, |_| Reason::SameCode))
        }
    }
    let reason = reasons.into_iter().min_by_key(Reason::rank);
    let shows_gas = reason.as_ref().is_none_or(|reason| {
        matches!(
            reason,
            Reason::SavesNothing { .. } | Reason::CallsCostMore | Reason::NotInWorkload
        )
    });
    needs.extend((costs_more && shows_gas).then_some(Consent::Tradeoff));
    Decision { reason, needs, gas: gas.filter(|_| shows_gas) }
}

/// The worst that one run shows. Saving nothing on that contract does not count as harm.
fn harm(Compared { comparison, pin, .. }: &Compared) -> Option<Reason> {
    if let Some(difference) = &comparison.difference {
        Some(Reason::Differs(difference.clone()))
    } else if !comparison.abi_changes.is_empty() {
        Some(Reason::AbiChanged(comparison.abi_changes.clone()))
    } else if comparison.crosses_size_limit {
        Some(Reason::SizeLimit)
    } else if let Some(pin) = pin.as_ref().filter(|_| !comparison.layout_changes.is_empty()) {
        Some(Reason::LayoutPinned(pin.clone()))
    } else {
        comparison.sensitive.clone().filter(|_| !comparison.same_code).map(Reason::Observable)
    }
}

/// A proof only ever adds to what is known. A difference that was replayed rejects a rewrite.
fn refutation(Verdict { difference, doubt, .. }: Verdict) -> Option<Reason> {
    let Some(difference) = difference else { return doubt.map(Reason::PossibleDifference) };
    Some(Reason::Differs(Counterexample {
        calls: vec![difference.setting()],
        seeded: !difference.state.is_empty(),
        what: difference.what,
        original: difference.original,
        rewrite: difference.rewrite,
        visible: difference.is_visible,
        ..Counterexample::default()
    }))
}

#[cfg(test)]
mod tests;
