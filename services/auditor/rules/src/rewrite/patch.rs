//! The edits of one finding.

use std::ops::Range;

use crate::{
    Edit, Representation, Rewrite,
    ast::{File, Id, Kind, Node, Role},
};

/// Something that two findings must not both change, though their edits lie apart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    /// A statement's shape, or how a variable is stored.
    Node(Id),
    /// A new local's name in a function.
    Name(Id, String),
    /// The last free stack slots of a function.
    Stack(Id),
    /// When a function's writes to a stored struct land, relative to its copies of it.
    WriteOrder(Id),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claims {
    changes: Vec<Claim>,
    relies_on: Vec<Claim>,
}

impl Claims {
    pub fn clash_with(&self, other: &Self) -> bool {
        let undoes = |a: &Self, b: &Self| {
            a.changes.iter().any(|claim| b.changes.contains(claim) || b.relies_on.contains(claim))
        };
        undoes(self, other) || undoes(other, self)
    }
}

#[derive(Default)]
pub struct Patch<'p> {
    edits: Vec<(&'p File, Range<usize>, String)>,
    representations: Vec<Representation>,
    claims: Claims,
}

impl<'p> Patch<'p> {
    /// Replaces a range of the file that `near` is in.
    pub fn splice(&mut self, near: Node<'p>, range: Range<usize>, text: impl Into<String>) {
        self.edits.push((near.file(), range, text.into()));
    }

    pub fn insert(&mut self, near: Node<'p>, offset: usize, text: impl Into<String>) {
        self.splice(near, offset..offset, text);
    }

    pub fn replace(&mut self, node: Node<'p>, text: impl Into<String>) {
        self.splice(node, node.span(), text);
    }

    /// Puts a name in place of an expression and of the parentheses that it no longer needs.
    pub fn substitute(&mut self, node: Node<'p>, name: &str) {
        let outer = node.wrapped();
        let after_keyword = outer.role() == Role::Inner
            && node.file().text[..outer.span().start].ends_with(char::is_alphanumeric);
        self.replace(if after_keyword { node } else { outer }, name);
    }

    /// Parenthesises an expression that is about to become an operand, if it needs that.
    pub fn group(&mut self, node: Node<'p>) {
        if matches!(node.kind(), Kind::Binary | Kind::Conditional | Kind::Assignment) {
            self.insert(node, node.span().start, "(");
            self.insert(node, node.span().end, ")");
        }
    }

    pub fn claim(&mut self, claim: Claim) {
        self.claims.changes.push(claim);
    }

    pub fn rely_on(&mut self, claim: Claim) {
        self.claims.relies_on.push(claim);
    }

    pub fn declare_representation(&mut self, representation: Representation) {
        self.representations.push(representation);
    }

    /// Takes a state variable out of storage with `constant` or `immutable`.
    pub fn fix_variable(variable: Node<'p>, keyword: &str) -> Option<Self> {
        let mut patch = Self::default();
        let before = variable.keyword("override").or(variable.keyword(variable.name()))?;
        patch.insert(variable, before.start, format!("{keyword} "));
        patch.claim(Claim::Node(variable.id));
        patch.declare_representation(Representation::Removed {
            contract: variable.contract()?.name().into(),
            variable: variable.name().into(),
        });
        Some(patch)
    }

    /// No rewrite if it would drop a comment, edit a dependency, or overlap itself.
    pub fn finish(mut self) -> (Option<Rewrite>, Claims) {
        self.edits.sort_by_key(|(file, range, _)| (&file.path, range.start, range.end));
        let kept = |comment: &str| self.edits.iter().any(|(.., text)| text.contains(comment));
        let mut sound = self.edits.iter().all(|(file, range, _)| {
            file.audited && file.tokens(range.clone()).all(|t| !t.is_comment() || kept(t.text))
        });
        let mut edits = Vec::<Edit>::new();
        for (file, range, text) in self.edits {
            match edits.last_mut().filter(|last| last.file == file.path) {
                Some(last) if last.range.end > range.start => sound = false,
                Some(last) if last.range == range => last.text += &text,
                _ => edits.push(Edit { file: file.path.clone(), range, text }),
            }
        }
        let representations = self.representations;
        (sound.then_some(Rewrite::Source { edits, representations }), self.claims)
    }
}
