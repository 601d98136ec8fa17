//! The phrases that all formats share.

use gaswise_schemas::report::{
    AuditedContract, Basis, CallGas, Change, CodeMatch, Consent, EntryName, Finding, Gas,
    ModelBasis, ModelRun, Outcome, Proof, ProofResult, Report, Status, WorkloadGas,
};

/// Text that cannot steer a terminal: control and direction characters are spelled out.
pub fn printable(text: &str) -> String {
    let steers = |c: char| {
        (c.is_control() && !matches!(c, '\n' | '\t'))
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if steers(c) { shown.extend(c.escape_unicode()) } else { shown.push(c) }
    }
    shown
}

/// With a comma between thousands.
pub fn number(value: impl Into<i128>) -> String {
    let value = value.into();
    let digits = value.unsigned_abs().to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    format!("{}{}", if value < 0 { "-" } else { "" }, groups.collect::<Vec<_>>().join(","))
}

pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn shown(report: &Report, verbose: bool) -> impl Iterator<Item = &Finding> {
    report.findings.iter().filter(move |finding| verbose || finding.status != Status::Rejected)
}

pub fn place(finding: &Finding) -> String {
    let parts = [Some(&finding.contract), finding.function.as_ref()].into_iter().flatten();
    parts.filter(|part| !part.is_empty()).map(String::as_str).collect::<Vec<_>>().join(".")
}

pub fn saving(gas: &Gas, calls: u64) -> String {
    let (verb, contract) = (if gas.saving < 0 { "costs" } else { "saves" }, &gas.measured_on);
    let (amount, share) = (number(gas.saving.unsigned_abs()), gas.reduction_pct(calls).abs());
    match gas.basis {
        Basis::Estimate => format!(
            "{verb} an estimated {amount} gas ({share:.1}%) over one deployment and {} calls of {contract}",
            number(calls)
        ),
        Basis::Workload => {
            let sent = count(
                gas.calls.iter().filter_map(|call| call.count).sum::<u64>() as usize,
                "real transaction",
            );
            format!("{verb} {amount} gas ({share:.2}%) in {sent} of {contract}, deployment apart")
        }
    }
}

/// What the workload used, and with `changed` what it uses after the change that this names.
pub fn workload(gas: &WorkloadGas, changed: Option<&str>) -> String {
    let tests = gas
        .tests
        .zip(gas.tests_replayed)
        .map(|(all, replayed)| format!(", from {replayed} of {all} passing tests"));
    let mut line = format!(
        "{} of the workload's {} replayed{}, and used {} gas.",
        gas.replayed,
        count(gas.transactions, "transaction"),
        tests.unwrap_or_default(),
        number(gas.before),
    );
    let share = 100.0 * (gas.after as f64 / gas.before.max(1) as f64 - 1.0);
    line.extend(
        changed
            .map(|change| format!(" With {change} they use {} ({share:+.2}%).", number(gas.after))),
    );
    line.extend(gas.per_day.map(|per_day| format!(" {per_day}")));
    line
}

/// The deployment, and each call that changed: those that cost more first, then by saving.
pub fn changes(gas: &Gas) -> Vec<(String, Change)> {
    let mut calls: Vec<&CallGas> =
        gas.calls.iter().filter(|call| call.before != call.after).collect();
    calls.sort_by_key(|call| {
        let weight = call.before.abs_diff(call.after).saturating_mul(call.count.unwrap_or(1));
        (call.after < call.before, std::cmp::Reverse(weight))
    });
    let calls = calls.into_iter().map(|CallGas { function, before, after, count, .. }| {
        let name = count.map_or(function.clone(), |count| format!("{function} x{count}"));
        (name, Change { before: *before, after: *after })
    });
    [("deployment".into(), gas.deploy)].into_iter().chain(calls).collect()
}

pub fn difference(change: Change) -> String {
    let difference = i128::from(change.after) - i128::from(change.before);
    format!("{}{}", if difference > 0 { "+" } else { "" }, number(difference))
}

/// Its message. Nothing but tests vouches for a model's edit that has no proof, so that comes first.
pub fn title(finding: &Finding) -> String {
    let is_unproved =
        finding.proof.as_ref().is_none_or(|proof| proof.result == ProofResult::Unknown);
    match finding.model.is_some() && finding.diff.is_some() && is_unproved {
        true => format!("not proved: {}", finding.message),
        false => finding.message.clone(),
    }
}

pub fn proof(Proof { result, detail }: &Proof) -> String {
    format!("{} ({detail})", result.name())
}

/// How many of the verified edits have each result, if any proof was tried.
fn proofs(report: &Report) -> Option<String> {
    let verified = report.findings.iter().filter(|finding| finding.status == Status::Verified);
    let results =
        Vec::from_iter(verified.filter_map(|finding| Some(finding.proof.as_ref()?.result)));
    let [proved, bounded, unknown] =
        ProofResult::ALL.map(|result| results.iter().filter(|&&one| one == result).count());
    (!results.is_empty()).then(|| {
        format!("Proofs of the verified edits: {proved} proved, {bounded} bounded and {unknown} unknown. Gas is outside them.")
    })
}

/// What else a reader must know before acting on a finding.
pub fn remarks(finding: &Finding, report: &Report) -> Vec<String> {
    let mut remarks = Vec::new();
    if let Some(calls) = finding.break_even_calls {
        let when = match &finding.gas {
            Some(gas) if gas.gains_with_use() => "it pays from about",
            _ => "it pays up to about",
        };
        remarks.push(format!("{when} {} calls", number(calls)));
    }
    let calls = finding.gas.iter().flat_map(|gas| &gas.calls);
    for call in calls.filter(|call| call.once && call.before != call.after) {
        remarks.push(format!("{} succeeds only once, and counts as one call", call.function));
    }
    if finding.status == Status::Verified && finding.gas.as_ref().is_some_and(Gas::helps_only_views)
    {
        remarks.push(
            "of the calls, only views get cheaper, and they are free from off the chain".into(),
        );
    }
    if let Some(ModelBasis { confidence, models, entries }) = &finding.model {
        let (models, entries) = (models.join(" and "), names(entries));
        remarks.push(format!(
            "proposed by {models} with confidence {confidence:.2}; it rests on {entries}"
        ));
    }
    if finding.vendored {
        remarks.push("this concerns a bundled library".into());
    }
    if report.fix.as_ref().is_some_and(|fix| fix.applied.contains(&finding.id)) {
        let is_late = finding.status != Status::Verified;
        remarks.push(
            if is_late { "verified after other edits, and applied" } else { "applied" }.into(),
        );
    } else if finding.status == Status::Verified && finding.diff.is_none() {
        remarks.push("change this setting in the project's build configuration".into());
    } else if finding.status == Status::Verified && !finding.needs.is_empty() {
        let needs: Vec<&str> = finding.needs.iter().map(|consent| consent.name()).collect();
        remarks.push(format!("applying it needs --allow {}", needs.join(",")));
    }
    remarks
}

/// The closing lines of a report.
pub fn summary(report: &Report) -> Vec<String> {
    let with = |status| report.findings.iter().filter(|finding| finding.status == status).count();
    let audited = report.contracts.iter().filter(|c| c.outcome == Outcome::Audited).count();
    let mut lines = vec![format!(
        "{} verified, {} unverified and {} rejected in {}.",
        with(Status::Verified),
        with(Status::Unverified),
        with(Status::Rejected),
        count(audited, "contract"),
    )];
    if report.summary.below_min_saving > 0 {
        let small = count(report.summary.below_min_saving, "finding");
        lines.push(format!("Left out as too small: {small}. --min-saving 0 lists all."));
    }
    if let Some(run) = report.contracts.iter().find(|contract| contract.functions.is_some()) {
        let (ran, all) = (report.summary.functions_exercised, report.summary.functions);
        lines.push(format!(
            "{ran} of {all} state-changing functions ran to success, under {} rules. This is testing, not proof.",
            run.fork
        ));
    }
    lines.extend(proofs(report));
    let mut together: Vec<&Gas> = report.contracts.iter().filter_map(|c| c.gas.as_ref()).collect();
    together.extend(report.summary.gas.as_ref().filter(|_| together.is_empty()));
    together.retain(|gas| gas.basis == Basis::Estimate || !gas.calls.is_empty());
    together.sort_by_key(|gas| std::cmp::Reverse(gas.saving));
    lines.extend(
        together.iter().map(|gas| format!("Together, this {}.", saving(gas, report.calls))),
    );
    if together.iter().any(|gas| gas.basis == Basis::Estimate) {
        lines.push("Estimates come from made-up calls, spread evenly over the functions.".into());
    }
    let verified = || report.findings.iter().filter(|finding| finding.status == Status::Verified);
    let needed = Consent::ALL.into_iter().filter(|c| verified().any(|one| one.needs.contains(c)));
    let needed: Vec<&str> = needed.map(Consent::name).collect();
    if !together.is_empty() && !needed.is_empty() {
        lines.push(format!("That counts edits that need --allow {}.", needed.join(",")));
    }
    let patch = report.patch.as_ref().map(|_| "the fix");
    lines.extend(report.summary.workload.iter().map(|gas| workload(gas, patch)));
    lines.extend(report.contracts.iter().flat_map(caveats));
    lines.extend(report.models.iter().flat_map(model_lines));
    lines.extend(report.notes.iter().cloned());
    if !report.complete {
        lines.push("This report is partial.".into());
    }
    lines
}

fn model_lines(run: &ModelRun) -> Vec<String> {
    let ModelRun { hypotheses, malformed, not_in_source, .. } = run;
    let mut lines = vec![format!(
        "Models used {} tokens. Hypotheses: {hypotheses} weighed, {malformed} malformed, {not_in_source} not in the source.",
        number(run.tokens)
    )];
    lines.extend(run.failures.iter().map(|failure| format!("Model failure: {failure}")));
    lines.extend((!run.learned.is_empty()).then(|| format!("Learned {}.", names(&run.learned))));
    lines
}

fn names(entries: &[EntryName]) -> String {
    let names = entries.iter().map(|EntryName { id, name }| format!("{id} ({name})"));
    names.collect::<Vec<_>>().join(", ")
}

fn caveats(contract: &AuditedContract) -> impl Iterator<Item = String> {
    let name = &contract.name;
    let verb = if contract.outcome == Outcome::Failed { "failed" } else { "was skipped" };
    let outcome = contract.reason.as_ref().map(|reason| format!("{name} {verb}: {reason}."));
    let code = contract.code_match.map(|code_match| match code_match {
        CodeMatch::Exact => format!("{name} compiles to exactly the code on chain."),
        CodeMatch::Partial => {
            format!("{name} compiles to the code on chain, but for metadata and immutables.")
        }
        CodeMatch::Different => format!("{name} does NOT compile to the code on chain."),
    });
    outcome.into_iter().chain(code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_grouped_by_thousands() {
        assert_eq!([0, 999, -1_000, 12_345_678].map(number), ["0", "999", "-1,000", "12,345,678"]);
    }

    #[test]
    fn source_cannot_steer_a_terminal() {
        assert_eq!(printable("a\r\n\x1b[2J\u{202e}\té\r"), "a\n\\u{1b}[2J\\u{202e}\té\\u{d}");
    }
}
