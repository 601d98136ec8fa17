//! Audits on mainnet's transactions in `../shared`, beside its judge.

use std::{path::Path, process::Command};

use gaswise_schemas::report::Report;
use gaswise_testkit::{
    shared,
    solidity::{entries, write},
    tool,
};
use serde::Deserialize;
use serde_json::Value;

use super::{Ran, audit};
use crate::gaswise;

/// A patch holds no compiler settings, so they are not searched.
const OPTIONS: [&str; 3] =
    ["--allow=layout,tradeoff,vendored", "--skip-rule=6.1,6.2", "--format=json"];

#[derive(Deserialize)]
struct Verdict {
    contract: String,
    calls: usize,
    same: usize,
    gas_before: u64,
    gas_after: u64,
    own_gas_before: u64,
}

struct Measured {
    transactions: usize,
    replayed: usize,
    /// By the judge.
    saving_percent: f64,
    gap_gas: u64,
    faults: Vec<&'static str>,
}

/// Its report and patch stay in `kept`.
fn measure(source: &Path, kept: &Path) -> Result<Measured, String> {
    let calls = source.with_extension("jsonl.gz");
    let workload = ["--workload", calls.to_str().unwrap()];
    let audited = audit(source, &[&workload[..], &OPTIONS].concat());
    let report: Report = serde_json::from_str(&audited.stdout).map_err(|_| audited.stderr)?;
    let (ours, patch) = report.summary.workload.zip(report.patch).ok_or("there is no patch")?;
    let file = kept.join(source.file_name().unwrap());
    write(&file, &audited.stdout);
    write(file.with_extension("patch"), patch);

    let mut judge = Command::new("node");
    judge.arg(tool("judge").with_file_name("traffic.mjs")).args([source, &calls]);
    let judged = Ran::of(judge.arg("--patch").arg(file.with_extension("patch")));
    let verdict: Verdict = serde_json::from_str(&judged.stdout).map_err(|_| judged.stderr)?;
    let profiled = Ran::of(gaswise().arg("profile").arg(source).args(workload).arg(OPTIONS[2]));
    let profile: Value = serde_json::from_str(&profiled.stdout).map_err(|_| profiled.stderr)?;

    let (before, after) = (verdict.gas_before, verdict.gas_after);
    let (gap_gas, saved) = (ours.after.abs_diff(after), before.saturating_sub(after));
    let checks = [
        (audited.code == 0, "the audit is partial"),
        ((ours.replayed, ours.before) == (verdict.calls, before), "replays differ from receipts"),
        (verdict.same == verdict.calls, "behaves differently"),
        (after <= before, "costs more"),
        (gap_gas <= (saved / 100).max(25 * ours.replayed as u64), "the saving is not the judge's"),
        (profile["own_gas"] == verdict.own_gas_before, "own gas is not the judge's"),
    ];
    let faults = Vec::from_iter(checks.into_iter().filter(|(holds, _)| !holds).map(|one| one.1));
    let saving_percent = 100.0 * (before as f64 - after as f64) / before as f64;
    println!(
        "{}: {before} to {after} gas, {saving_percent:.2}%; claimed {}; {faults:?}",
        verdict.contract, ours.after
    );
    let (transactions, replayed) = (ours.transactions, ours.replayed);
    Ok(Measured { transactions, replayed, saving_percent, gap_gas, faults })
}

/// A fault does not stop it, so one run gives every figure.
#[test]
#[ignore = "slow: run by tests/run --full"]
fn each_patch_saves_what_the_judge_says() {
    let Some(folder) = shared("data/traffic") else { return };
    let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join("traffic");
    let (mut all, mut faults) = (Vec::new(), Vec::new());
    let is_source = |file: &&std::path::PathBuf| file.extension().is_some_and(|one| one == "json");
    for source in entries(&folder).iter().filter(is_source) {
        let name = source.file_stem().unwrap().display();
        match measure(source, &kept) {
            Ok(one) => {
                faults.extend(one.faults.iter().map(|fault| format!("{name}: {fault}")));
                all.push(one);
            }
            Err(error) => faults.push(format!("{name}: {error}")),
        }
    }
    assert!(!all.is_empty(), "{faults:#?}");
    let mut savings = Vec::from_iter(all.iter().map(|one| one.saving_percent));
    savings.sort_by(f64::total_cmp);
    let count = savings.len();
    println!(
        "{count} contracts; {} of {} transactions are measured, at their receipts' gas\n\
         saving: median {:.2}%, mean {:.2}%, best {:.2}%; {} get cheaper, {} cost more\n\
         largest gap to the judge: {} gas; reports and patches are in {}",
        all.iter().map(|one| one.replayed).sum::<usize>(),
        all.iter().map(|one| one.transactions).sum::<usize>(),
        savings[(count - 1) / 2].midpoint(savings[count / 2]),
        savings.iter().sum::<f64>() / count as f64,
        savings[count - 1],
        savings.iter().filter(|saving| **saving > 0.0).count(),
        savings.iter().filter(|saving| **saving < 0.0).count(),
        all.iter().map(|one| one.gap_gas).max().unwrap_or(0),
        kept.display(),
    );
    assert!(faults.is_empty(), "{faults:#?}");
}
