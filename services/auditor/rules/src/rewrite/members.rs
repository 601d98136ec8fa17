//! Adds and removes the declarations of a contract.

use super::{
    patch::{Claim, Patch},
    statements::{stands_alone, start_with_comments},
};
use crate::{
    Representation,
    analysis::equality::Equality,
    ast::{Kind, Node},
};

impl<'p> Patch<'p> {
    /// Removes a variable or a function, with the comments above it and one blank line.
    pub fn remove_declaration(&mut self, member: Node<'p>) {
        let (file, extent) = (member.file(), member.extent());
        let ends_line = file.text[extent.end..file.line_end(extent.end)].trim().is_empty();
        if !stands_alone(member) || !ends_line {
            self.undocument(member);
            self.drop_comments(member, extent);
            return self.remove(member);
        }
        let (mut start, mut end) = (start_with_comments(member), file.next_line(extent.end));
        let above = file.line_start(start.saturating_sub(1));
        let (before, after) = (file.text[above..start].trim(), &file.text[end..file.line_end(end)]);
        if after.trim().is_empty() && (before.is_empty() || before.ends_with('{')) {
            end = file.next_line(end);
        } else if before.is_empty() && after.trim() == "}" {
            start = above;
        }
        self.drop_comments(member, start..end);
        self.splice(member, start..end, "");
        self.claim(Claim::Node(member.id));
    }

    /// Removes the NatSpec above a state variable that no longer has a getter, since solc refuses
    /// most tags there.
    pub fn undocument(&mut self, member: Node<'p>) {
        let file = member.file();
        let above = start_with_comments(member)..file.line_start(member.span().start);
        if member.is_exposed() && stands_alone(member) && file.text[above.clone()].contains('@') {
            self.drop_comments(member, above.clone());
            self.splice(member, above, "");
        }
    }

    /// Adds lines after a contract's last member, indented as that is.
    pub fn add_members(&mut self, contract: Node<'p>, lines: &[String]) -> Option<()> {
        if lines.is_empty() {
            return Some(());
        }
        let last = contract.children().last().filter(|last| !last.is(Kind::Inheritance))?;
        let (file, close) = (contract.file(), contract.span().end - 1);
        let (indent, newline) = (file.indent(last.span().start), file.newline(last.span().start));
        let line = |line: &String| match line.is_empty() {
            true => newline.to_owned(),
            false => format!("{indent}{line}{newline}"),
        };
        let text = String::from_iter(lines.iter().map(line));
        file.starts_line(close).then(|| self.insert(contract, file.line_start(close), text))
    }

    /// Tells the verifier that neither variable can hold a value that the other lacks.
    pub fn declare_equal(&mut self, equality: &Equality<'p>) -> Option<()> {
        // Another finding could drop or put off a write that keeps them equal.
        equality
            .pairs
            .iter()
            .flatten()
            .chain(&equality.idle)
            .for_each(|write| self.reserve(*write));
        for variable in equality.variables {
            self.claim(Claim::Node(variable.id));
            self.declare_representation(Representation::Remapped {
                contract: variable.contract()?.name().into(),
                variable: variable.name().into(),
                values: Vec::new(),
            });
        }
        Some(())
    }
}
