//! What `verify` found, as text.

use gaswise_engine::verify::{Compared, Outcome, Verification};
use gaswise_schemas::report::ProofResult;

use crate::{
    Style,
    text::gas_table,
    wording::{number, printable, proof, workload},
};

pub fn verification(verification: &Verification, style: Style) -> String {
    let contracts = verification.contracts.iter();
    let mut text: String =
        contracts.map(|one| contract(one, verification.calls, style) + "\n").collect();
    text.extend(verification.workload.iter().map(|gas| workload(gas, Some("the rewrite")) + "\n"));
    text.extend(verification.notes.iter().map(|note| format!("{note}\n")));
    let any = |outcome| verification.contracts.iter().any(|one| one.outcome == outcome);
    text += match any(Outcome::Differs) {
        true => "The rewrite differs from the original.\n",
        false if any(Outcome::AtRisk) => "The rewrite may differ where no test can show it.\n",
        false if verification.complete && is_proved(verification) => {
            "The rewrite is proved to behave as the original does. Gas is outside the proof.\n"
        }
        false if verification.complete => "No difference was found. This is testing, not proof.\n",
        false => "Not every contract could be compared.\n",
    };
    printable(&text)
}

fn is_proved(verification: &Verification) -> bool {
    let changed = verification.contracts.iter().filter(|one| one.outcome != Outcome::Identical);
    let results =
        changed.map(|one| one.proof.as_ref().map_or(ProofResult::Unknown, |proof| proof.result));
    results.max() == Some(ProofResult::Proved)
}

fn contract(compared: &Compared, calls: u64, style: Style) -> String {
    let reason = compared.reason.as_deref().unwrap_or_default();
    let outcome = match compared.outcome {
        Outcome::Identical => "the same bytecode".into(),
        Outcome::Same => {
            format!(
                "no difference in {} calls under {} rules",
                number(compared.calls_compared),
                compared.fork
            )
        }
        Outcome::Differs if compared.reason_code == Some("size-limit") => {
            format!("FAILS: {reason}")
        }
        Outcome::Differs => "DIFFERS".into(),
        Outcome::AtRisk => format!("AT RISK: {reason}"),
        Outcome::Failed => format!("not compared: {reason}"),
    };
    let mut details: Vec<String> =
        compared.counterexample.iter().map(ToString::to_string).collect();
    details.extend(compared.abi_changes.iter().map(|change| format!("ABI: {change}")));
    details.extend(compared.layout_changes.iter().map(|change| format!("layout: {change}")));
    details.extend(
        compared.layout_forbidden.iter().map(|why| format!("its storage must not move: {why}")),
    );
    details.extend(compared.warnings.iter().map(|warning| format!("warning: {warning}")));
    let tried = compared.proof.iter().filter(|_| compared.outcome == Outcome::Same);
    details.extend(tried.map(|tried| format!("proof: {}", proof(tried))));
    details.extend(compared.gas.iter().map(|gas| gas_table(gas, calls, style)));
    let details: String =
        details.iter().flat_map(|d| d.lines()).map(|line| format!("  {line}\n")).collect();
    format!("{} ({}): {outcome}\n{details}", compared.name, compared.file)
}
