//! Entries as text for a terminal. Their words are untrusted, so control characters are dropped.

use comfy_table::{Table, presets::NOTHING};
use gaswise_kb::Admission;
use gaswise_llm::one_line;
use gaswise_schemas::pattern::{Pattern, PatternHit};
use serde::Serialize;

/// A category or an origin, as JSON spells it.
fn word(value: impl Serialize) -> String {
    serde_json::to_value(value).unwrap_or_default().as_str().unwrap_or_default().to_owned()
}

fn line(text: &str) -> String {
    one_line(text, usize::MAX)
}

fn block(text: &str) -> String {
    let indented = |text: &str| {
        let indent = text.len() - text.trim_start_matches([' ', '\t']).len();
        format!("    {}{}", &text[..indent], line(text))
    };
    text.lines().map(indented).collect::<Vec<_>>().join("\n")
}

pub fn table(hits: &[PatternHit]) -> String {
    let searched = hits.iter().any(|hit| hit.similarity.is_some());
    let mut table = Table::new();
    let header = ["id", "name", "category", "origin"].into_iter();
    table.load_preset(NOTHING).set_header(header.chain(searched.then_some("cosine")));
    for PatternHit { pattern, similarity } in hits {
        let cells =
            [line(&pattern.id), line(&pattern.name), word(pattern.category), word(pattern.origin)];
        table.add_row(cells.into_iter().chain(similarity.map(|cosine| format!("{cosine:.2}"))));
    }
    table.trim_fmt()
}

pub fn page(pattern: &Pattern) -> String {
    let Pattern { id, name, category, origin, .. } = pattern;
    let mut paragraphs = vec![
        format!("{} {} ({}, {})", line(id), line(name), word(category), word(origin)),
        line(&pattern.scenario),
    ];
    let signs: Vec<String> = pattern.signs.iter().map(|sign| format!("- {}", line(sign))).collect();
    paragraphs.extend((!signs.is_empty()).then(|| signs.join("\n")));
    paragraphs.extend(pattern.caution.iter().map(|caution| format!("Caution: {}", line(caution))));
    for example in &pattern.examples {
        paragraphs.push(format!(
            "Before:\n{}\nAfter:\n{}",
            block(&example.before),
            block(&example.after)
        ));
    }
    if let Some(evidence) = &pattern.evidence {
        paragraphs.push(format!(
            "Learned from {}, where it saved {} gas; proposed by {} with confidence {:.2}:\n{}",
            line(&evidence.contract),
            evidence.saving_gas,
            line(&evidence.models.join(" and ")),
            evidence.confidence,
            block(&evidence.diff)
        ));
    }
    paragraphs.join("\n\n")
}

pub fn admission(admission: &Admission) -> String {
    match admission {
        Admission::Added { id } => format!("added {}", line(id)),
        Admission::Redundant { id } => format!("not added: {} says the same", line(id)),
        Admission::Removed => "not added: it was learned and then removed".into(),
    }
}

pub fn tally(admissions: &[Admission]) -> String {
    let added = admissions.iter().filter(|one| matches!(one, Admission::Added { .. })).count();
    let removed = admissions.iter().filter(|one| **one == Admission::Removed).count();
    let known = admissions.len() - added - removed;
    format!("{added} added, {known} known already, {removed} removed earlier")
}
