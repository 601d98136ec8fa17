use std::sync::Arc;

use gaswise_rules::{Hazard, HazardKind};
use gaswise_schemas::report::{
    CallGas, Change,
    Consent::{Layout, Model, Tradeoff},
    ProofResult,
};
use gaswise_verifier::{Comparison, ContractId, Counterexample, Line, Side};
use gaswise_workload::{Difference, Measured};

use super::*;
use crate::{
    analysis::SubjectId,
    evidence::{Exclusion, Pin, Replayed},
};

const SAVING: Goal = Goal::Saving { min_saving: 50, knows_calls: false, allows_tradeoff: false };
const ANY_SAVING: Goal = Goal::Saving { min_saving: 0, knows_calls: false, allows_tradeoff: true };

/// A run that saves this much on a deployment of 100,000 gas, and on each of 100 calls.
fn saves(deploy: i64, call: i64) -> Comparison {
    let change = |saving| Change { before: 100_000, after: (100_000 - saving) as u64 };
    let Change { before, after } = change(call);
    let calls = vec![CallGas { before, after, ..CallGas::default() }];
    let gas = Gas { saving: deploy + 100 * call, deploy: change(deploy), calls, ..Gas::default() };
    Comparison { gas: Some(gas), ..Comparison::default() }
}

fn ran(comparison: Comparison) -> Evidence {
    let (subject, comparison) = (SubjectId::new(0), Arc::new(comparison));
    Evidence::Compared(Compared { subject, comparison, pin: None })
}

/// A run that saves gas, but for this.
fn but(change: impl FnOnce(&mut Comparison)) -> Evidence {
    let mut comparison = saves(0, 100);
    change(&mut comparison);
    ran(comparison)
}

/// A workload of one transaction, which saves this much.
fn replayed(saving: i64) -> Evidence {
    replayed_among(1, saving)
}

/// The same, among transactions of one function that save nothing.
fn replayed_among(count: u64, saving: i64) -> Evidence {
    let (before, largest_saving) = (50_000 * count, saving.max(0) as u64);
    let after = before.strict_add_signed(-saving);
    let sums = Measured { count, before, after, largest_saving, view: false };
    let calls = [((ContractId::new("A.sol", "A"), "f()".into()), sums)].into();
    Evidence::Replayed(Replayed { difference: None, calls })
}

fn replay_differs() -> Evidence {
    let [transaction, what, original, rewrite] = Default::default();
    let difference = Some(Difference { transaction, what, variable: None, original, rewrite });
    Evidence::Replayed(Replayed { difference, ..Replayed::default() })
}

fn good() -> Evidence {
    but(|_| {})
}

fn differs() -> Evidence {
    but(|run| run.difference = Some(Counterexample::default()))
}

fn missed() -> Evidence {
    but(|run| run.missed.push(Line { file: "A.sol".into(), line: 1, side: Side::Original }))
}

fn moves() -> Evidence {
    but(|run| run.layout_changes.push("A.a moved".into()))
}

fn pinned() -> Evidence {
    Evidence::Pinned(Pin { contract: "A".into(), why: "a proxy delegates to it".into() })
}

fn hazard() -> Evidence {
    let (file, line, function, cause) = Default::default();
    Evidence::Hazard(Hazard { kind: HazardKind::GasBudget, file, line, function, cause })
}

fn failed(failure: fn(String) -> Failure) -> Evidence {
    Evidence::Failed { contract: "A".into(), failure: failure(String::new()) }
}

fn proved(is_binding: bool, change: impl FnOnce(&mut Verdict)) -> Evidence {
    let mut verdict = Verdict::unknown(String::new());
    change(&mut verdict);
    Evidence::Proved(Proved { verdict, is_binding })
}

fn refuted(is_binding: bool) -> Evidence {
    proved(is_binding, |verdict| verdict.difference = Some(Default::default()))
}

fn doubted(is_binding: bool) -> Evidence {
    proved(is_binding, |verdict| verdict.doubt = Some(String::new()))
}

fn code(goal: Goal, declared: &[Consent], evidence: &[Evidence]) -> &'static str {
    decide(goal, declared, evidence).reason.map_or("", |reason| reason.code())
}

/// Evidence, with the code that it gets where a saving is asked for, and where only no harm is.
fn table() -> Vec<(Vec<Evidence>, &'static str, &'static str)> {
    let same_code = || but(|run| run.same_code = true);
    let Evidence::Pinned(pin) = pinned() else { unreachable!() };
    let on_pinned = |run: Evidence| {
        Evidence::Compared(Compared { pin: Some(pin.clone()), ..run.compared().unwrap().clone() })
    };
    vec![
        (vec![good()], "", ""),
        (vec![], "not-run", ""),
        (vec![Evidence::NoRewrite(String::new())], "no-rewrite", "no-rewrite"),
        (vec![Evidence::Excluded(Exclusion::File(String::new()))], "excluded", "excluded"),
        (vec![failed(Failure::CompileError), good()], "compile-error", "compile-error"),
        (vec![good(), differs()], "differs", "differs"),
        (vec![but(|run| run.abi_changes.push(String::new()))], "abi-changed", "abi-changed"),
        (vec![good(), but(|run| run.crosses_size_limit = true)], "size-limit", "size-limit"),
        (vec![pinned(), good()], "", ""),
        (vec![pinned(), moves()], "layout-pinned", "layout-pinned"),
        (vec![on_pinned(good()), moves()], "", ""),
        (vec![good(), on_pinned(moves())], "layout-pinned", "layout-pinned"),
        (vec![good(), hazard()], "gas-budget", "gas-budget"),
        (vec![hazard(), differs()], "differs", "differs"),
        (vec![hazard(), ran(saves(0, 0))], "saves-nothing", "gas-budget"),
        (vec![but(|run| run.sensitive = Some(String::new()))], "observable", "observable"),
        (vec![missed()], "not-reached", ""),
        (vec![same_code(), missed()], "not-reached", ""),
        (vec![missed(), same_code(), good()], "", ""),
        (vec![good(), Evidence::Unreached("f".into())], "not-reached", "not-reached"),
        (vec![Evidence::Unused], "not-reached", "not-reached"),
        (vec![same_code()], "saves-nothing", ""),
        (vec![ran(saves(-20_000, 100))], "saves-nothing", ""),
        (vec![good(), ran(saves(-500, 0))], "", ""),
        (vec![failed(Failure::Undeployable)], "undeployable", ""),
        (vec![failed(Failure::Undeployable), failed(Failure::Original), good()], "", ""),
        (vec![good(), failed(|_| Failure::OutOfTime)], "out-of-time", "out-of-time"),
        (vec![good(), failed(Failure::Fault)], "fault", "fault"),
        (vec![ran(saves(999, 49))], "below-min-saving", ""),
        (vec![ran(saves(999, 50))], "", ""),
        (vec![ran(saves(1_000, 0))], "", ""),
        (vec![ran(saves(5_000, -3))], "calls-cost-more", ""),
        (vec![ran(saves(-90_000, -100)), replayed(389)], "", ""),
        (vec![ran(saves(90_000, 100)), replayed(-1)], "saves-nothing", ""),
        (vec![good(), replayed(49)], "below-min-saving", ""),
        (vec![good(), replayed_among(100, 2_000)], "", ""),
        (vec![good(), replayed(0)], "not-reached", ""),
        (vec![ran(saves(0, 10)), replayed(0)], "below-min-saving", ""),
        (vec![missed(), replayed(389)], "not-reached", ""),
        (vec![good(), proved(true, |_| {})], "", ""),
        (
            vec![missed(), proved(true, |one| one.proof.result = ProofResult::Proved)],
            "not-reached",
            "",
        ),
        (vec![good(), refuted(true)], "differs", "differs"),
        (vec![missed(), refuted(true)], "differs", "differs"),
        (vec![good(), doubted(true)], "possible-difference", "possible-difference"),
        (vec![good(), refuted(false), doubted(false)], "", ""),
        (vec![good(), replay_differs()], "differs", "differs"),
        (vec![good(), failed(Failure::NotCarried)], "not-replayed", "not-replayed"),
    ]
}

#[test]
fn each_kind_of_evidence_gives_its_reason() {
    for (evidence, saving, no_harm) in table() {
        let codes = [SAVING, Goal::NoHarm].map(|goal| code(goal, &[], &evidence));
        assert_eq!(codes, [saving, no_harm], "{evidence:#?}");
    }
}

#[test]
fn no_evidence_or_consent_outweighs_harm() {
    for ((mut evidence, ..), harm) in
        table().into_iter().flat_map(|row| [(row.clone(), hazard()), (row, differs())])
    {
        evidence.insert(0, harm);
        for goal in [SAVING, ANY_SAVING, Goal::NoHarm] {
            let decision = decide(goal, &Consent::ALL, &evidence);
            assert_ne!(decision.status(), Status::Verified, "{evidence:#?}");
            assert!(decision.gas.is_none_or(|gas| gas.saving <= 0), "{evidence:#?}");
        }
    }
}

#[test]
fn evidence_adds_to_what_an_edit_needs() {
    let needs = |evidence: &[Evidence]| Vec::from_iter(decide(SAVING, &[Model], evidence).needs);
    assert_eq!(needs(&[good(), moves()]), [Layout, Model]);
    assert_eq!(needs(&[good(), Evidence::CostlierFunction]), [Tradeoff, Model]);
    assert_eq!(code(SAVING, &[Layout], &[pinned()]), "layout-pinned");
}

#[test]
fn a_models_edit_must_run_on_every_contract_that_it_changes() {
    assert_eq!(code(Goal::NoHarm, &[Model], &[failed(Failure::Undeployable)]), "undeployable");
}

#[test]
fn costlier_calls_keep_their_figures_and_are_verified_only_on_request() {
    let evidence = [ran(saves(5_000, -3))];
    assert_eq!(decide(SAVING, &[], &evidence).gas.unwrap().break_even_calls(), Some(1_667));
    let known = Goal::Saving { min_saving: 50, knows_calls: true, allows_tradeoff: false };
    for (goal, needs) in [(ANY_SAVING, &[Tradeoff][..]), (known, &[])] {
        let decision = decide(goal, &[], &evidence);
        assert_eq!(
            (decision.status(), &Vec::from_iter(decision.needs)[..]),
            (Status::Verified, needs)
        );
    }
    assert_eq!(code(ANY_SAVING, &[], &[ran(saves(1, 0))]), "");
}

#[test]
fn the_manual_lists_every_code_that_a_report_can_hold() {
    let manual = include_str!("../../../../../docs/auditing.md");
    for (_, code, _) in table().into_iter().filter(|row| !["", "below-min-saving"].contains(&row.1))
    {
        assert!(manual.contains(&format!("`{code}`")), "{code}");
    }
}

#[test]
fn an_edit_that_needs_storage_of_its_own_needs_the_layout_consent() {
    let Evidence::Hazard(hazard) = hazard() else { unreachable!() };
    let own = Evidence::Hazard(Hazard { kind: HazardKind::OwnStorage, ..hazard });
    let decision = decide(SAVING, &[], &[good(), own.clone()]);
    assert_eq!((decision.reason, decision.needs), (None, [Layout].into()));
    assert_eq!(code(SAVING, &[], &[good(), own, pinned()]), "layout-pinned");
}
