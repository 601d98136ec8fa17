//! Reports as a comment on a pull request.

use gaswise_schemas::report::{Finding, Report, Status};

use crate::{
    Style,
    wording::{self, count, number, printable},
};

/// GitHub refuses a comment of more than 65,536 characters.
const MAX_BYTES: usize = 60_000;

pub fn markdown(report: &Report, style: Style) -> String {
    let mut page = String::from("## Gas audit\n\n");
    page.extend(wording::summary(report).iter().map(|line| format!("- {}\n", escape(line))));
    let findings: Vec<&Finding> = wording::shown(report, style.verbose).collect();
    let mut table =
        String::from("\n| Status | Saving (gas) | Rule | Where |\n| --- | ---: | --- | --- |\n");
    let mut sections = String::new();
    let mut left_out = findings.len();
    for finding in &findings {
        let verified = finding.gas.as_ref().filter(|_| finding.status == Status::Verified);
        let row = format!(
            "| {} | {} | {} | {} |\n",
            finding.status.name(),
            verified.map(|gas| number(gas.saving)).unwrap_or_default(),
            escape(&finding.rule),
            location(finding),
        );
        let section = section(finding, report);
        if page.len() + table.len() + sections.len() + row.len() + section.len() <= MAX_BYTES {
            table += &row;
            sections += &section;
            left_out -= 1;
        }
    }
    if left_out < findings.len() {
        page += &(table + &sections);
    }
    if left_out > 0 {
        page += &format!(
            "\nLeft out for length: {}. The JSON report has all.\n",
            count(left_out, "finding")
        );
    }
    page
}

fn location(finding: &Finding) -> String {
    escape(&format!("{} ({}:{})", wording::place(finding), finding.file, finding.line))
}

fn section(finding: &Finding, report: &Report) -> String {
    let mut text = format!(
        "\n### {} in {}\n\n{}\n",
        escape(&finding.rule),
        location(finding),
        prose(&wording::title(finding))
    );
    if let Some(gas) = &finding.gas {
        text += &format!("\nIt {}.\n\n", escape(&wording::saving(gas, report.calls)));
        text += "| | Before | After | Change |\n| --- | ---: | ---: | ---: |\n";
        for (name, change) in wording::changes(gas) {
            let (before, after) = (number(change.before), number(change.after));
            text += &format!(
                "| {} | {before} | {after} | {} |\n",
                escape(&name),
                wording::difference(change)
            );
        }
    }
    let status =
        finding.reason.as_ref().map(|reason| format!("{}: {reason}", finding.status.name()));
    let remarks = status
        .into_iter()
        .chain(finding.proof.iter().map(|proof| format!("proof: {}", wording::proof(proof))))
        .chain(wording::remarks(finding, report))
        .chain([format!("id {}", finding.id)]);
    text.push('\n');
    text.extend(remarks.map(|remark| format!("- {}\n", prose(&remark))));
    if let Some(diff) = &finding.diff {
        let longest = diff.split(|c| c != '`').map(str::len).max().unwrap_or(0);
        let fence = "`".repeat(3.max(longest + 1));
        text += &format!("\n{fence}diff\n{}\n{fence}\n", printable(diff).trim_end_matches('\n'));
    }
    text
}

/// Text in which pairs of backticks mark code.
fn prose(text: &str) -> String {
    let parts: Vec<&str> = text.split('`').collect();
    let inner_is_empty =
        parts.iter().skip(1).take(parts.len().saturating_sub(2)).any(|p| p.is_empty());
    if parts.len().is_multiple_of(2) || inner_is_empty {
        return escape(text);
    }
    let spell = |(at, part): (usize, &str)| match at % 2 {
        0 => escape(part),
        _ => format!("`{}`", printable(part).replace('\n', " ")),
    };
    parts.into_iter().enumerate().map(spell).collect()
}

/// One line that Markdown shows as it stands: no markup, link, mention or table cell.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in printable(text).replace("://", ":\u{200b}//").replace("www.", "www\u{200b}.").chars() {
        match c {
            '\n' | '\t' => escaped.push(' '),
            // GitHub finds mentions after it has read the escapes.
            '@' => escaped.push_str("@\u{200b}"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '&' | '|' | '~' | '#' | '$' => {
                escaped.extend(['\\', c]);
            }
            _ => escaped.push(c),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn source_cannot_leave_its_fence_or_its_cell() {
        let finding = Finding {
            file: "a|<img src=x>\n[b](c).sol".into(),
            message: "`x` and ``<b>`".into(),
            diff: Some("+// ````\n".into()),
            ..Finding::default()
        };
        let page =
            markdown(&Report { findings: vec![finding], ..Report::default() }, Style::default());
        assert!(page.contains(r"(a\|\<img src=x\> \[b\](c).sol:0) |"), "{page}");
        assert!(page.contains(r"\`x\` and \`\`\<b\>\`"), "{page}");
        assert!(page.ends_with("\n`````diff\n+// ````\n`````\n"), "{page}");
    }

    #[test]
    fn a_long_report_fits_a_comment_and_says_what_it_leaves_out() {
        let finding = Finding { diff: Some("+x\n".repeat(3_000)), ..Finding::default() };
        let page = markdown(
            &Report { findings: vec![finding; 10], ..Report::default() },
            Style::default(),
        );
        assert!(page.len() < 65_536 && page.contains("Left out for length: 4 findings"));
    }
}
