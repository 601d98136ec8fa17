//! Lays out edited code as `forge fmt` does, in a file that was laid out that way before.
//!
//! Only statements that an edit changed are touched. A shape that `wrap` does not know stays as it is.

mod wrap;

use std::{collections::HashSet, ops::Range};

use crate::lexer::{self, Token};

/// How the heads of blocks start.
const HEADS: [&str; 6] = ["if (", "else if (", "while (", "for (", "function ", "constructor("];

/// A statement, a declaration or the head of a block, with no other code on its lines but a `}` before it.
struct Statement<'a> {
    /// From the start of its first line.
    span: Range<usize>,
    text: &'a str,
}

/// `new` is `old` after some edits. Without a `line_length`, or in a file of another style, only the
/// blank lines that they left over go.
pub fn reflow(old: &str, new: &str, line_length: Option<usize>) -> String {
    let before = if line_length.is_some() { statements(old) } else { Vec::new() };
    let Some(line_length) = line_length.filter(|&length| is_formatted(&before, length)) else {
        return tidy(old, new, false);
    };
    let known = HashSet::<&str>::from_iter(before.iter().map(|statement| statement.text));
    let newline = if old.contains("\r\n") { "\r\n" } else { "\n" };
    let changed = statements(new).into_iter().filter(|one| !known.contains(one.text));
    let wrapped = changed
        .filter_map(|one| Some((one.span, wrap::lines(one.text, line_length)?.join(newline))));
    tidy(old, &replace(new, wrapped), true)
}

/// Closes the stray gaps that `old` did not have, before or after the same line.
fn tidy<'a>(old: &'a str, new: &'a str, joins_braces: bool) -> String {
    let with_a_line = |source: &'a str, gap: &Range<usize>| {
        let start = source[..gap.start].rfind('\n').map_or(0, |newline| newline + 1);
        let end = source[gap.end..].find('\n').map_or(source.len(), |end| gap.end + end);
        [&source[start..gap.end], &source[gap.start..end]]
    };
    let known = stray_lines(old, joins_braces).flat_map(|(gap, _)| with_a_line(old, &gap));
    let known = HashSet::<&str>::from_iter(known);
    let is_new =
        |gap: &Range<usize>| !with_a_line(new, gap).iter().any(|text| known.contains(text));
    replace(new, stray_lines(new, joins_braces).filter(|(gap, _)| is_new(gap)))
}

/// Whether most of the statements that show a formatter's hand show this one's.
fn is_formatted(statements: &[Statement], line_length: usize) -> bool {
    let telling =
        statements.iter().filter(|one| one.text.contains('\n') || one.text.len() > line_length);
    let agrees =
        Vec::from_iter(telling.filter_map(|one| {
            Some(wrap::lines(one.text, line_length)?.iter().eq(one.text.lines()))
        }));
    2 * agrees.iter().filter(|&&agrees| agrees).count() >= agrees.len()
}

fn statements(source: &str) -> Vec<Statement<'_>> {
    let tokens = Vec::from_iter(lexer::tokens(source));
    let (mut found, mut start, mut depth, mut has_comment) = (Vec::new(), None, 0, false);
    for (at, token) in tokens.iter().enumerate() {
        if token.is_comment() {
            has_comment |= start.is_some();
            continue;
        }
        let first = *start.get_or_insert(token.start);
        match token.text {
            "(" | "[" => depth += 1,
            "{" if depth > 0 || opens_options(&tokens[at..]) => depth += 1,
            ")" | "]" | "}" if depth > 0 => depth -= 1,
            ";" | "{" | "}" if depth == 0 => {
                let line = source[..first].rfind('\n').map_or(0, |newline| newline + 1);
                let end = token.span().end;
                let next = tokens[at + 1..].iter().find(|next| !next.is_comment());
                let ends_line = next.is_none_or(|next| source[end..next.start].contains('\n'));
                // Braces around an `if` would not keep its `else` on the same line.
                let goes_on = token.text == ";" && next.is_some_and(|next| next.text == "else");
                if matches!(source[line..first].trim_start_matches(' '), "" | "} ")
                    && (token.text == ";"
                        || HEADS.iter().any(|head| source[first..end].starts_with(head)))
                    && ends_line
                    && !goes_on
                    && !has_comment
                {
                    found.push(Statement { span: line..end, text: &source[line..end] });
                }
                (start, has_comment) = (None, false);
            }
            _ => {}
        }
    }
    found
}

/// Whether the tokens start as `{value: 1}` does, and not as assembly's `{ x := 1 }`.
fn opens_options(tokens: &[Token]) -> bool {
    matches!(tokens, [_, _, colon, next, ..] if colon.text == ":" && next.text != "=")
}

/// The line ends that edits leave over: at either end of a block, in an empty one, in a row, or before `else`.
fn stray_lines(source: &str, joins_braces: bool) -> impl Iterator<Item = (Range<usize>, String)> {
    lexer::tokens(source).zip(lexer::tokens(source).skip(1)).filter_map(move |(before, after)| {
        let gap = before.span().end..after.start;
        let lines = Vec::from_iter(source[gap.clone()].split_inclusive('\n'));
        let most = match (before.text, after.text) {
            ("}", "else") if joins_braces => {
                return source[gap.clone()].contains('\n').then(|| (gap, " ".into()));
            }
            ("{", "}") if joins_braces => 0,
            ("{", _) | (_, "}") => 1,
            _ => 2,
        };
        let indent = lines.last().filter(|last| most > 0 && !last.ends_with('\n'));
        (source[gap.clone()].matches('\n').count() > most)
            .then(|| (gap, lines[..most].concat() + indent.unwrap_or(&"")))
    })
}

/// The ranges are in order, and apart.
fn replace(source: &str, edits: impl Iterator<Item = (Range<usize>, String)>) -> String {
    let (mut text, mut done) = (String::new(), 0);
    for (range, new) in edits {
        text += &source[done..range.start];
        text += &new;
        done = range.end;
    }
    text + &source[done..]
}

#[cfg(test)]
mod tests {
    use super::reflow;

    #[test]
    fn only_changed_statements_are_wrapped_or_joined() {
        let old = "{\n    pay(\n        balances[holder], receiver\n    );\n    a = b;\n}\n";
        let new = "{\n    pay(\n        held, receiver\n    );\n    first = second + third + fourth;\n}\n";
        assert_eq!(
            reflow(old, new, Some(34)),
            "{\n    pay(held, receiver);\n    first =\n        second + third + fourth;\n}\n"
        );
        assert_eq!(reflow(old, old, Some(34)), old);
    }

    #[test]
    fn a_file_in_another_style_keeps_its_layout() {
        let old = "{\n    pay(\n        balances[holder],\n        receiver\n    );\n}\n";
        let new = old.replace("balances[holder]", "held");
        assert_eq!(reflow(old, &new, Some(120)), new);
    }

    #[test]
    fn the_authors_own_blank_lines_stay() {
        let old = "{\n\n    a;\n\n    b;\n\n    c;\n}";
        assert_eq!(reflow(old, "{\n\n    x;\n\n\n    c;\n}", None), "{\n\n    x;\n\n    c;\n}");
    }

    #[test]
    fn removed_code_leaves_no_stray_blank_lines() {
        let old =
            "{\r\n    a;\r\n\r\n    b;\r\n\r\n    c;\r\n    if (d) {\r\n        e;\r\n    }\r\n}";
        let new = "{\r\n\r\n    b;\r\n\r\n\r\n    if (d) {\r\n    }\r\n}";
        assert_eq!(reflow(old, new, Some(120)), "{\r\n    b;\r\n\r\n    if (d) {}\r\n}");
    }
}
