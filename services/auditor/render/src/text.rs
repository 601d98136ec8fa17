//! Reports in the style of rustc's diagnostics.

use annotate_snippets::{
    AnnotationKind, Group, Level, Origin, Renderer, Snippet,
    renderer::{AnsiColor, Style as Paint},
};
use gaswise_schemas::report::{Excerpt, Finding, Gas, Report, Status};

use crate::{
    Style,
    wording::{self, count, number, printable},
};

/// Calls that got cheaper are listed up to this many. Those that cost more are all listed.
const CHEAPER_CALLS_SHOWN: usize = 6;

pub fn text(report: &Report, style: Style) -> String {
    let findings = wording::shown(report, style.verbose);
    let mut text: String = findings.map(|one| finding(one, report, style) + "\n").collect();
    let mut lines = wording::summary(report);
    if let Some(fix) = &report.fix {
        let (edits, files) = (count(fix.applied.len(), "edit"), count(fix.files.len(), "file"));
        lines.push(format!("Applied {edits} to {files}."));
        lines.extend(
            fix.gas.iter().map(|gas| format!("The fix {}.", wording::saving(gas, report.calls))),
        );
    }
    text.extend(lines.iter().map(|line| printable(line).replace('\n', "\n    ") + "\n"));
    text
}

fn finding(finding: &Finding, report: &Report, style: Style) -> String {
    let level = match finding.status {
        Status::Verified => Level::WARNING,
        Status::Unverified => Level::NOTE,
        Status::Rejected => Level::ERROR,
    };
    let title =
        level.with_name(finding.status.name()).primary_title(printable(&wording::title(finding)));
    let mut group = Group::with_title(title.id(printable(&finding.rule)));
    let (path, line) = (printable(&finding.file).replace('\n', "\\n"), finding.line as usize);
    group = match &finding.excerpt {
        Some(Excerpt { text, column, end_column }) => {
            let offset = |column: u32| {
                printable(&text.chars().take(column.saturating_sub(1) as usize).collect::<String>())
                    .len()
            };
            let span = offset(*column)..offset(*end_column.max(column));
            let label = printable(&wording::place(finding));
            let snippet = Snippet::source(printable(text)).line_start(line).path(path);
            group.element(snippet.annotation(AnnotationKind::Primary.span(span).label(label)))
        }
        None => group.element(Origin::path(path).line(line)),
    };
    let mut notes = Vec::new();
    notes.extend(finding.gas.iter().map(|gas| ("gas", gas_table(gas, report.calls, style))));
    notes.extend(finding.reason.iter().map(|reason| ("why", reason.clone())));
    notes.extend(finding.proof.iter().map(|proof| ("proof", wording::proof(proof))));
    notes.extend(wording::remarks(finding, report).into_iter().map(|remark| ("note", remark)));
    notes.push(("id", format!("{} (pattern {})", finding.id, finding.pattern)));
    for (name, note) in notes {
        group = group.element(Level::NOTE.with_name(name).message(printable(&note)));
    }
    let renderer = if style.color { Renderer::styled() } else { Renderer::plain() };
    renderer.render(&[group]) + "\n" + &diff(finding.diff.as_deref().unwrap_or_default(), style)
}

/// The saving, then a line for the deployment and for each call that changed.
pub fn gas_table(gas: &Gas, calls: u64, style: Style) -> String {
    let mut rows = wording::changes(gas);
    let costlier = rows[1..].iter().filter(|(_, change)| change.after > change.before).count();
    let limit =
        if style.verbose { rows.len() } else { rows.len().min(1 + costlier + CHEAPER_CALLS_SHOWN) };
    let hidden = rows.split_off(limit).len();
    let width = rows.iter().map(|(name, _)| name.chars().count().min(48)).max().unwrap_or(0);
    let mut lines = vec![wording::saving(gas, calls)];
    lines.extend(rows.into_iter().map(|(name, change)| {
        let (before, after) = (number(change.before), number(change.after));
        format!("{name:width$} {before:>10} -> {after:>10} {:>9}", wording::difference(change))
    }));
    lines.extend((hidden > 0).then(|| format!("and {hidden} more that got cheaper")));
    lines.join("\n")
}

fn diff(diff: &str, style: Style) -> String {
    let paint = |line: &str| {
        let color = match line.as_bytes() {
            _ if !style.color => None,
            [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', ..] | [b'@', ..] => Some(AnsiColor::Cyan),
            [b'+', ..] => Some(AnsiColor::Green),
            [b'-', ..] => Some(AnsiColor::Red),
            _ => None,
        };
        let paint = Paint::new().fg_color(color.map(Into::into));
        format!("    {paint}{}{paint:#}\n", line.trim_end())
    };
    printable(diff).lines().map(paint).collect()
}
