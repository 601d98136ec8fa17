//! What `eval` measured, as text.

use comfy_table::{CellAlignment, Table, presets};
use gaswise_engine::eval::{Evaluation, Score};

use crate::{Style, wording::printable};

pub fn evaluation(evaluation: &Evaluation, style: Style) -> String {
    let row = |name: &str, score: &Score| {
        let rates = [score.precision, score.recall, score.f1].map(|rate| format!("{rate:.2}"));
        let counts = [score.findings, score.labels].map(|count| count.to_string());
        [name.to_owned()].into_iter().chain(rates).chain(counts).collect()
    };
    let categories = evaluation.categories.iter().map(|(name, score)| row(name, score));
    let scores = table(
        &["category", "precision", "recall", "F1", "findings", "labels"],
        categories.chain([row("all", &evaluation.overall)]),
    );
    let cases = table(
        &["case", "gas reduction", "missed", "unlabelled"],
        evaluation.cases.iter().map(|case| {
            let counts = [case.missed.len(), case.unlabelled.len()].map(|count| count.to_string());
            [[case.name.clone(), format!("{:.1}%", case.gas_reduction_pct)], counts].concat()
        }),
    );
    let percent = |rate: f64| format!("{:.1}%", 100.0 * rate);
    let mut text = format!(
        "{scores}\n\n{cases}\n\ncompile rate   {}\ngas reduction  {:.1}%\nsuccess rate   {}\n",
        evaluation.compile_rate.map_or("no rewrite was tried".into(), percent),
        evaluation.gas_reduction_pct,
        percent(evaluation.success_rate),
    );
    for case in &evaluation.cases {
        let name = &case.name;
        text.extend(case.error.iter().map(|error| format!("{name} failed: {error}\n")));
        if style.verbose {
            text.extend(case.missed.iter().map(|label| format!("{name}: missed {label}\n")));
            text.extend(case.unlabelled.iter().map(|one| format!("{name}: unlabelled {one}\n")));
        }
    }
    printable(&text)
}

/// One row for each named variant.
pub fn ablation(evaluations: &[(String, Evaluation)]) -> String {
    let row = |(name, one): &(String, Evaluation)| {
        let Score { precision, recall, f1, .. } = one.overall;
        let rates = [one.compile_rate, Some(one.gas_reduction_pct / 100.0), Some(one.success_rate)];
        let rates =
            rates.map(|rate| rate.map_or("-".into(), |rate| format!("{:.1}%", 100.0 * rate)));
        let scores = [precision, recall, f1].map(|score| format!("{score:.2}"));
        [name.clone()].into_iter().chain(scores).chain(rates).collect()
    };
    let header =
        ["variant", "precision", "recall", "F1", "compile rate", "gas reduction", "success rate"];
    let mut text = table(&header, evaluations.iter().map(row)) + "\n";
    for (variant, evaluation) in evaluations {
        for case in &evaluation.cases {
            text.extend(
                case.error
                    .iter()
                    .map(|error| format!("{variant}: {} failed: {error}\n", case.name)),
            );
        }
    }
    printable(&text)
}

fn table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header).add_rows(rows);
    for (position, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_cell_alignment(if position == 0 {
            CellAlignment::Left
        } else {
            CellAlignment::Right
        });
    }
    table.trim_fmt()
}
