//! The check behind `--fail-above`.

use gaswise_schemas::report::{Finding, Report, Status};

/// The verified findings that save more than `gas`, and that an earlier report does not hold.
/// A finding that the earlier report rejected was never shown, so it counts as new.
pub fn new_savings_above<'a>(
    report: &'a Report,
    gas: u64,
    known: Option<&Report>,
) -> Vec<&'a Finding> {
    let known = known.map_or(&[][..], |report| &report.findings);
    let is_known =
        |id: &String| known.iter().any(|old| old.id == *id && old.status != Status::Rejected);
    let above = |finding: &Finding| {
        finding.gas.as_ref().is_some_and(|own| i128::from(own.saving) > i128::from(gas))
    };
    let verified = report.findings.iter().filter(|finding| finding.status == Status::Verified);
    verified.filter(|finding| above(finding) && !is_known(&finding.id)).collect()
}
