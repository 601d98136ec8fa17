//! Adds, removes and encloses statements in the layout of the code around them.

use std::ops::Range;

use super::patch::{Claim, Patch};
use crate::ast::{File, Kind, Node, Role};

/// One level of indentation, as the code around a node has it.
pub fn indent_unit<'p>(node: Node<'p>) -> &'p str {
    let file = node.file();
    let own = file.indent(node.span().start);
    (node.ancestors())
        .filter_map(|outer| own.strip_prefix(file.indent(outer.span().start)))
        .find(|unit| !unit.is_empty())
        .unwrap_or("    ")
}

/// Whether no other code shares its first and last lines.
pub fn stands_alone(node: Node) -> bool {
    node.file().starts_line(node.span().start) && node.file().ends_line(node.extent().end)
}

/// The start of the first of the comment lines directly above a node that starts its line.
pub fn start_with_comments(node: Node) -> usize {
    let (file, mut start) = (node.file(), node.span().start);
    let previous = node.preceding().last().map(|previous| previous.extent().end);
    let from = previous.or(node.parent().map(|parent| parent.span().start)).unwrap_or(start);
    for token in file.tokens(from..start).collect::<Vec<_>>().into_iter().rev() {
        let adjacent = file.next_line(token.span().end) == file.line_start(start);
        if !(token.is_comment() && adjacent && file.starts_line(token.start)) {
            break;
        }
        start = token.start;
    }
    file.line_start(start)
}

/// The whole lines of a node that stands alone, with the comments above and beside it.
pub fn lines_with_comments(node: Node) -> Range<usize> {
    start_with_comments(node)..node.file().next_line(node.extent().end)
}

/// Whole lines that go, with the blank line above them if it would be left beside another, or before
/// a closing brace.
pub fn with_spare_blank_line(file: &File, lines: Range<usize>) -> Range<usize> {
    let blank = |start: usize| file.text[start..file.next_line(start)].trim().is_empty();
    let closes = file.text[lines.end..].trim_start_matches([' ', '\t']).starts_with('}');
    let above = file.line_start(lines.start - 1);
    if blank(above) && (blank(lines.end) || closes) { above..lines.end } else { lines }
}

/// The branches without braces of the whole `if … else` that a statement is a branch of.
fn bare_branches(statement: Node<'_>) -> Vec<Node<'_>> {
    let first =
        statement.parent().and_then(|own| own.enclosing(|outer| outer.role() != Role::Else));
    let tests = std::iter::successors(first, |test| test.child(Role::Else));
    let branches = tests.take_while(|test| test.is(Kind::If)).flat_map(Node::children);
    let is_bare = |branch: &Node| {
        matches!(branch.role(), Role::Then | Role::Else)
            && matches!(
                branch.kind(),
                Kind::ExpressionStatement | Kind::Return | Kind::Emit | Kind::Revert
            )
    };
    branches.filter(is_bare).collect()
}

impl<'p> Patch<'p> {
    /// Adds lines before a statement of a block, above the comments that belong to it.
    pub fn add_before(&mut self, statement: Node<'p>, lines: &[&str]) {
        let (file, start) = (statement.file(), statement.span().start);
        if file.starts_line(start) && !file.indent(start).is_empty() {
            let (indent, newline) = (file.indent(start), file.newline(start));
            let text: String =
                lines.iter().map(|line| format!("{indent}{line}{newline}")).collect();
            self.insert(statement, start_with_comments(statement), text);
        } else {
            self.insert(
                statement,
                start,
                lines.iter().map(|l| format!("{} ", l.trim())).collect::<String>(),
            );
        }
    }

    /// Adds lines after a statement of a block, and after the comment beside it.
    pub fn add_after(&mut self, statement: Node<'p>, lines: &[&str]) {
        let (file, extent) = (statement.file(), statement.extent());
        if file.ends_line(extent.end) {
            let (indent, newline) = (file.indent(extent.start), file.newline(extent.end));
            let text: String =
                lines.iter().map(|line| format!("{newline}{indent}{line}")).collect();
            self.insert(statement, file.line_end(extent.end), text);
        } else {
            self.insert(
                statement,
                extent.end,
                lines.iter().map(|l| format!(" {}", l.trim())).collect::<String>(),
            );
        }
    }

    /// Removes a statement of a block. Comments beside it stay.
    pub fn remove(&mut self, statement: Node<'p>) {
        let (file, extent) = (statement.file(), statement.extent());
        let rest = &file.text[extent.end..file.line_end(extent.end)];
        let range = if file.starts_line(extent.start) && rest.trim().is_empty() {
            file.line_start(extent.start)..file.next_line(extent.end)
        } else {
            extent.start..extent.end + rest.len() - rest.trim_start().len()
        };
        self.splice(statement, range, "");
        self.claim(Claim::Node(statement.id));
    }

    /// Puts a statement in an `unchecked` block. A declaration stays outside it.
    pub fn uncheck(&mut self, statement: Node<'p>) {
        self.claim(Claim::Node(statement.id));
        self.note_unchecked(statement);
        if !statement.is_listed() {
            // Formatters want braces on all branches of an `if`, or on none.
            for other in bare_branches(statement).into_iter().filter(|other| *other != statement) {
                self.claim(Claim::Node(other.id));
                self.brace(other, &[], &[]);
            }
            return self.brace(statement, &["unchecked {"], &["}"]);
        }
        let (file, extent) = (statement.file(), statement.extent());
        let (at, before, after) = match statement.declared() {
            Some(variable) => (variable.span().end, ";", variable.name()),
            None => (extent.start, "", ""),
        };
        if stands_alone(statement) {
            let unit = indent_unit(statement);
            let line = format!("{}{}", file.newline(at), file.indent(extent.start));
            let before = if before.is_empty() { String::new() } else { format!("{before}{line}") };
            self.insert(statement, at, format!("{before}unchecked {{{line}{unit}{after}"));
            self.indent_further_lines(statement, at..extent.end, unit);
            self.add_after(statement, &["}"]);
        } else {
            let gap = if before.is_empty() { "" } else { " " };
            self.insert(statement, at, format!("{before}{gap}unchecked {{ {after}"));
            self.insert(statement, extent.end, " }");
        }
    }

    /// Adds lines at the end of a loop's or branch's body, which gets braces if it has none.
    pub fn append(&mut self, body: Node<'p>, lines: &[&str]) {
        match body.children().last() {
            _ if !body.is_block() => {
                self.claim(Claim::Node(body.id));
                self.brace(body, &[], lines);
            }
            Some(last) => self.add_after(last, lines),
            None => self.insert(body, body.span().start + 1, lines.concat()),
        }
    }

    /// Puts lines in place of a statement that has its own line, or is a loop's whole body.
    pub fn expand(&mut self, statement: Node<'p>, lines: &[String]) -> Option<()> {
        if statement.is_listed() {
            self.add_before(statement, &Vec::from_iter(lines.iter().map(String::as_str)));
            self.remove(statement);
            return Some(());
        }
        let (file, of) = (statement.file(), statement.parent()?);
        let (head, extent) = (of.span().start, statement.extent());
        let line = format!("{}{}", file.newline(head), file.indent(head));
        let body = lines.iter().map(|text| format!("{line}{}{text}", indent_unit(of)));
        let from = file.code(head..extent.start).last()?.span().end;
        self.splice(statement, from..extent.end, format!(" {{{}{line}}}", String::from_iter(body)));
        Some(())
    }

    /// Gives a body of one statement braces, with lines that each open a level before the
    /// statement, and other lines after it.
    fn brace(&mut self, statement: Node<'p>, openers: &[&str], lines: &[&str]) {
        let (file, extent) = (statement.file(), statement.extent());
        let head = statement.parent().map_or(extent.start, |parent| parent.span().start);
        let previous = file.code(head..extent.start).last();
        let Some(previous) = previous.filter(|_| file.ends_line(extent.end)) else {
            let inline =
                |lines: &[&str]| lines.iter().map(|l| format!(" {}", l.trim())).collect::<String>();
            self.insert(statement, extent.start, format!("{{{} ", inline(openers)));
            return self.insert(statement, extent.end, format!("{} }}", inline(lines)));
        };
        let (base, unit) = (file.indent(head), indent_unit(statement));
        let line = |depth: usize, text: &str| {
            format!("{}{base}{}{text}", file.newline(extent.start), unit.repeat(depth))
        };
        let opened: String =
            openers.iter().zip(1..).map(|(text, depth)| line(depth, text)).collect();
        let comments = file.text[previous.span().end..extent.start].trim_end();
        let start = format!(" {{{comments}{opened}{}", line(openers.len() + 1, ""));
        self.splice(statement, previous.span().end..extent.start, start);
        let end: String = lines.iter().map(|text| line(1, text)).chain([line(0, "}")]).collect();
        self.insert(statement, file.line_end(extent.end), end);
    }

    /// Indents each line that starts in a range.
    pub(super) fn indent_further_lines(&mut self, near: Node<'p>, range: Range<usize>, unit: &str) {
        let file = near.file();
        // Going by tokens leaves the insides of strings and comments alone.
        for token in file
            .tokens(range.clone())
            .filter(|t| t.start > range.start && file.starts_line(t.start))
        {
            self.insert(near, file.line_start(token.start), unit);
        }
    }
}
