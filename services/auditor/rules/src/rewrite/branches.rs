//! Changes the conditions under which code runs.

use super::{
    patch::{Claim, Patch},
    statements::{indent_unit, stands_alone, start_with_comments},
};
use crate::{
    analysis::chains::Chain,
    ast::{Kind, Node, Role},
};

impl<'p> Patch<'p> {
    /// Puts neighbouring statements under an `if`.
    pub fn guard(&mut self, run: &[Node<'p>], condition: &str) {
        let (Some(&first), Some(&last)) = (run.first(), run.last()) else { return };
        self.open_branch(run, condition);
        match run.iter().all(|statement| stands_alone(*statement)) {
            true => self.add_after(last, &["}"]),
            false => self.insert(first, last.extent().end, " }"),
        }
    }

    /// Makes neighbouring statements the start of the `if` that follows them.
    pub fn move_into(&mut self, run: &[Node<'p>], branch: Node<'p>) -> Option<()> {
        let (condition, then) = (branch.child(Role::Condition)?, branch.child(Role::Then)?);
        let (file, start) = (branch.file(), branch.span().start);
        let is_plain = run.iter().chain([&branch]).all(|statement| stands_alone(*statement))
            && branch.child(Role::Else).is_none()
            && !file.has_comment(run.last()?.extent().end.max(start_with_comments(branch))..start)
            && !file.has_comment(start..file.line_end(start))
            && file.line_start(start) == file.line_start(then.span().start);
        let has_own_lines = then.is(Kind::Block) && file.ends_line(then.span().start + 1);
        if !is_plain || (then.is_block() && !has_own_lines) {
            return None;
        }
        self.open_branch(run, condition.text());
        if has_own_lines {
            self.splice(branch, file.line_start(start)..file.next_line(start), "");
        } else {
            self.splice(branch, start..then.span().start, indent_unit(branch));
            self.add_after(branch, &["}"]);
        }
        self.reserve(branch);
        Some(())
    }

    fn open_branch(&mut self, run: &[Node<'p>], condition: &str) {
        let (Some(&first), Some(&last)) = (run.first(), run.last()) else { return };
        if run.iter().all(|statement| stands_alone(*statement)) {
            self.add_before(first, &[&format!("if ({condition}) {{")]);
            let lines = start_with_comments(first)..last.extent().end;
            self.indent_further_lines(first, lines, indent_unit(first));
        } else {
            self.insert(first, first.span().start, format!("if ({condition}) {{ "));
        }
        for &statement in run {
            self.reserve(statement);
            self.rely_on_text_of(statement);
        }
    }

    /// Puts these texts in place of some operands of a chain.
    pub fn rearrange(
        &mut self,
        chain: &Chain<'p>,
        operands: &[Node<'p>],
        texts: &[String],
    ) -> Option<()> {
        for (operand, text) in operands.iter().zip(texts).filter(|(old, new)| old.text() != *new) {
            self.replace(*operand, text);
        }
        self.reserve(chain.whole);
        self.rely_on_text_of(chain.whole);
        // Another finding may load an operand ahead of the statement, as if it always ran.
        self.claim(Claim::Node(chain.whole.statement()?.id));
        (!chain.whole.file().has_comment(chain.whole.span())).then_some(())
    }
}
