//! The report's list of contracts, and its count of functions.

use std::collections::BTreeMap;

use gaswise_schemas::report::{AuditedContract, Gas, Outcome, Report};

use crate::{bench::Bench, onchain, reach::Kind, run::Setback};

fn is_asked_for(bench: &Bench, file: &str) -> bool {
    let project = &bench.project;
    project.deployment.target.is_some()
        || (project.focus.as_ref().is_none_or(|focus| focus.contains(file))
            && bench.run.filter.keeps_path(&project.files[file].path))
}

/// The subjects that the report lists, whether or not they have findings.
pub fn listed_subjects(bench: &Bench) -> Vec<usize> {
    let subjects = &bench.analysis.subjects;
    let listed = |&index: &usize| {
        !subjects[index].is_mock && is_asked_for(bench, &bench.contract(index).id.file)
    };
    (0..subjects.len()).filter(listed).collect()
}

pub fn describe(bench: &Bench, gas: &BTreeMap<usize, Gas>, report: &mut Report) {
    for subject in listed_subjects(bench) {
        let found = &bench.analysis.subjects[subject];
        let mut entry = entry(bench, found.unit, found.contract);
        let mut functions = bench.unit(subject).graph.state_changing_functions(found.contract);
        match bench.run.options.verify.then(|| bench.baseline(subject)) {
            Some(Ok(baseline)) => {
                let all = baseline.functions();
                functions = all.len();
                entry.functions = Some(functions);
                entry.not_exercised =
                    all.into_iter().filter(|f| !f.exercised).map(|f| f.signature).collect();
                report.summary.functions_exercised += functions - entry.not_exercised.len();
            }
            Some(Err(setback)) => {
                let failed = matches!(setback, Setback::Fault(_));
                entry.outcome = if failed { Outcome::Failed } else { Outcome::Skipped };
                entry.reason = Some(setback.to_string());
            }
            None => {}
        }
        report.summary.functions += functions;
        entry.gas = gas.get(&subject).cloned();
        entry.code_match = onchain::code_match(bench, subject);
        report.contracts.push(entry);
    }
    if bench.project.deployment.target.is_none() {
        report.contracts.extend(parts(bench));
    }
}

/// Abstract contracts and libraries, which run only as a part of another contract.
fn parts(bench: &Bench) -> Vec<AuditedContract> {
    let mut parts = Vec::new();
    for (unit, analysed) in bench.analysis.units.iter().enumerate() {
        for (index, contract) in analysed.graph.contracts.iter().enumerate() {
            let file = &contract.id.file;
            let is_part = matches!(contract.kind, Kind::Abstract | Kind::Library);
            if !is_part || !analysed.unit.roots.contains(file) || !is_asked_for(bench, file) {
                continue;
            }
            let mut entry = entry(bench, unit, index);
            let mut subjects =
                bench.analysis.subjects.iter().filter(|subject| subject.unit == unit);
            if bench.run.options.verify
                && !subjects.any(|s| analysed.graph.is_part(index, &s.reach))
            {
                entry.outcome = Outcome::Skipped;
                entry.reason =
                    Some("no deployable contract uses it, so it was read but not run".into());
            }
            parts.push(entry);
        }
    }
    parts
}

fn entry(bench: &Bench, unit: usize, contract: usize) -> AuditedContract {
    let analysed = &bench.analysis.units[unit];
    let id = &analysed.graph.contracts[contract].id;
    AuditedContract {
        name: id.name.clone(),
        file: bench.project.files[&id.file].path.clone(),
        compiler: analysed.unit.version.to_string(),
        fork: bench.run.fork(&analysed.unit).name().into(),
        ..AuditedContract::default()
    }
}
