//! Names source by what it means, so that evidence outlives a new comment or another indentation.

use std::{fmt::Write, ops::Range};

use alloy_primitives::{B256, keccak256};
use gaswise_compiler::Project;
use gaswise_solidity::{Input, Selection, lexer};

/// Of all that says how a project is built and which of it is audited. `of_text` names each source.
pub fn of_project(project: &Project, of_text: impl Fn(&str) -> B256) -> B256 {
    let Project { files, units, focus, deployment, .. } = project;
    // An input without files still holds the remappings.
    let settings = units.iter().map(|unit| project.input(unit, [], Selection::default()).settings);
    let files = files.iter().map(|(name, file)| (name, file.role, of_text(&file.text)));
    let parts = (units, Vec::from_iter(settings), focus, deployment, Vec::from_iter(files));
    keccak256(format!("{parts:?}"))
}

/// Of an input's settings and sources.
pub fn of_input(input: &Input) -> B256 {
    let mut text = format!("{:?}", input.settings);
    for (name, source) in &input.sources {
        let _ = write!(text, " {name:?} {}", of_source(&source.content));
    }
    keccak256(text)
}

/// Covers the tokens, which of them touch or share a line, and the comments that solc or gaswise read.
pub fn of_source(source: &str) -> B256 {
    let is_read = |comment: &str| {
        comment.starts_with("///") || comment.starts_with("/**") || comment.contains("gaswise")
    };
    let (mut kept, mut end) = (String::with_capacity(source.len()), 0);
    // From the first to the last such comment between two tokens, since solc may join them.
    let mut read: Option<Range<usize>> = None;
    for token in lexer::tokens(source) {
        if token.is_comment() {
            if is_read(token.text) {
                read.get_or_insert(token.span()).end = token.span().end;
            }
            continue;
        }
        let gap = &source[end..token.start];
        if end > 0 && !gap.is_empty() {
            kept.push(if gap.contains('\n') { '\n' } else { ' ' });
        }
        kept.extend(read.take().into_iter().flat_map(|range| [&source[range], "\n"]));
        kept.push_str(token.text);
        end = token.span().end;
    }
    kept.extend(read.map(|range| &source[range]));
    keccak256(kept)
}

/// The lines on which a token of code starts. Sources with one fingerprint have equally many, so a
/// line's place among them holds for all of those sources.
pub struct CodeLines(Vec<u32>);

impl CodeLines {
    pub fn new(source: &str) -> Self {
        let (mut lines, mut line, mut counted) = (Vec::new(), 1, 0);
        for token in lexer::code(source) {
            line += source[counted..token.start].matches('\n').count() as u32;
            counted = token.start;
            lines.extend((lines.last() != Some(&line)).then_some(line));
        }
        Self(lines)
    }

    pub fn place_of(&self, line: u32) -> u32 {
        self.0.partition_point(|&earlier| earlier < line) as u32
    }

    pub fn line_at(&self, place: u32) -> u32 {
        self.0.get(place as usize).or(self.0.last()).copied().unwrap_or(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCE: &str = "contract C {\n/// Sum.\nuint x = 1 + +2;\nstring s = \"// a\";\n}";

    #[test]
    fn plain_comments_and_indentation_do_not_count_and_a_line_follows_its_code() {
        let other = "// Top.\n\ncontract C { // x\r\n  // y\n  /// Sum.\n  /* z */ uint  x = 1 +/* */+2;\n\n\
                     /* a\n b */ string s = \"// a\";\n}\n// End.\n";
        assert_eq!(of_source(SOURCE), of_source(other));
        assert_eq!(CodeLines::new(other).line_at(CodeLines::new(SOURCE).place_of(4)), 9);
    }

    #[test]
    fn all_that_solc_or_gaswise_read_counts() {
        for (old, new) in [
            ("1", "2"),
            ("+ +", "++"),
            ("// a", "// b"),
            ("Sum.", "@solidity memory-safe-assembly"),
            ("/// Sum.\n", ""),
            (";\nstring", "; string"),
            ("contract", "// gaswise-own-storage\ncontract"),
            ("}", "}\n/** End. */"),
        ] {
            assert_ne!(of_source(SOURCE), of_source(&SOURCE.replace(old, new)), "{new}");
        }
    }
}
