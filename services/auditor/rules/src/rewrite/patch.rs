//! The edits of one finding.

use std::ops::Range;

use crate::{
    Edit, Representation, Rewrite,
    analysis::{accesses::own_names, live::has_two_meanings},
    ast::{File, Kind, Node, NodeId, Role},
};

/// Something that two findings must not both change, though their edits lie apart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    /// A statement's shape, or how a variable is stored.
    Node(NodeId),
    /// How tightly an expression binds, and so whether it needs parentheses as an operand.
    Precedence(NodeId),
    /// A new local's name in a function.
    Name(NodeId, String),
    /// The last free stack slots of a function.
    Stack(NodeId),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claims {
    changes: Vec<Claim>,
    relies_on: Vec<Claim>,
    /// The statements that it puts in `unchecked`, by file.
    unchecked: Vec<(String, Range<usize>)>,
    /// The code that it judged as a whole, by file.
    reserved: Vec<(String, Range<usize>)>,
    /// The names that get another type, each with a file in which it can be used. None is any.
    retyped: Vec<(Option<String>, String)>,
}

impl Claims {
    pub fn clash_with(&self, other: &Self) -> bool {
        let undoes = |a: &Self, b: &Self| {
            a.changes.iter().any(|claim| b.changes.contains(claim) || b.relies_on.contains(claim))
        };
        undoes(self, other) || undoes(other, self)
    }

    /// Whether another finding's edit changes reserved code, spells a name that gets another type,
    /// or brings arithmetic into code that loses its checks.
    pub fn forbid(&self, edit: &Edit) -> bool {
        let holds = |(file, span): &(String, Range<usize>)| {
            *file == edit.file && span.start <= edit.range.start && edit.range.end <= span.end
        };
        let spells = |(file, name): &(Option<String>, String)| {
            let mut words = edit.text.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '$');
            file.as_ref().is_none_or(|file| *file == edit.file) && words.any(|word| word == name)
        };
        self.reserved.iter().any(holds)
            || self.retyped.iter().any(spells)
            || (edit.text.contains(['+', '-', '*', '/']) && self.unchecked.iter().any(holds))
    }
}

#[derive(Default)]
pub struct Patch<'p> {
    edits: Vec<(&'p File, Range<usize>, String)>,
    /// The ranges whose comments go with the declaration that they describe.
    uncommented: Vec<(&'p File, Range<usize>)>,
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
        self.rely_on(Claim::Precedence(node.id));
        if matches!(node.kind(), Kind::Binary | Kind::Conditional | Kind::Assignment) {
            self.insert(node, node.span().start, "(");
            self.insert(node, node.span().end, ")");
        }
    }

    pub fn claim(&mut self, claim: Claim) {
        self.claims.changes.push(claim);
    }

    pub(super) fn note_unchecked(&mut self, statement: Node) {
        self.claims.unchecked.push((statement.file().path.clone(), statement.span()));
    }

    /// Keeps all other findings out of a node.
    pub fn reserve(&mut self, node: Node) {
        self.claims.reserved.push((node.file().path.clone(), node.span()));
        node.subtree().for_each(|part| self.claim(Claim::Node(part.id)));
    }

    /// For a state variable or field that gets another type: no other finding may edit a statement
    /// that uses it, or write a new use, since that finding would count on the old type.
    pub fn retype(&mut self, declaration: Node) {
        self.claim(Claim::Node(declaration.id));
        for name in own_names(declaration) {
            let is_head = |outer: Node| {
                matches!(outer.kind(), Kind::Invocation | Kind::Inheritance | Kind::Variable)
            };
            self.reserve(name.statement().or(name.enclosing(is_head)).unwrap_or(name));
        }
        let files = match declaration.contract().filter(|_| declaration.is_stored()) {
            Some(contract) => contract.derived().map(|one| Some(one.file().path.clone())).collect(),
            None => vec![None],
        };
        self.claims.retyped.extend(files.into_iter().map(|file| (file, declaration.name().into())));
    }

    pub fn rely_on(&mut self, claim: Claim) {
        self.claims.relies_on.push(claim);
    }

    /// For a patch that keeps a copy of a value: what it reads must stay stored as it is.
    pub fn rely_on_storage_of(&mut self, value: Node) {
        for variable in value.subtree().filter_map(Node::variable).filter(|v| v.is_stored()) {
            self.rely_on(Claim::Node(variable.id));
        }
    }

    /// For a patch that copies code: no other finding may edit it, or change what it names.
    pub fn rely_on_text_of(&mut self, code: Node) {
        self.claims.reserved.push((code.file().path.clone(), code.span()));
        for named in code.subtree().filter_map(Node::target) {
            self.rely_on(Claim::Node(named.id));
        }
    }

    pub(super) fn drop_comments(&mut self, near: Node<'p>, range: Range<usize>) {
        self.uncommented.push((near.file(), range));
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

    /// No rewrite if it would drop a comment, edit a dependency or a file with two meanings, or
    /// overlap itself.
    pub fn finish(mut self) -> (Option<Rewrite>, Claims) {
        self.edits.sort_by_key(|(file, range, _)| (&file.path, range.start, range.end));
        let kept = |comment: &str| self.edits.iter().any(|(.., text)| text.contains(comment));
        let is_dropped = |file: &File, at: usize| {
            self.uncommented.iter().any(|(own, range)| own.path == file.path && range.contains(&at))
        };
        let mut sound = self.edits.iter().all(|(file, range, _)| {
            file.audited
                && !has_two_meanings(file)
                && file
                    .tokens(range.clone())
                    .all(|t| !t.is_comment() || kept(t.text) || is_dropped(file, t.start))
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
