//! A handle on one node, and the ways from it to others.

use std::{cmp::Ordering, ops::Range};

use super::{Assembly, Data, File, Flavor, Kind, Mutability, NodeId, Role, Tree, Type, Visibility};

#[derive(Clone, Copy)]
pub struct Node<'p> {
    tree: &'p Tree,
    pub id: NodeId,
}

impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Node<'_> {}

/// Source order.
impl Ord for Node<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.id.cmp(&other.id)
    }
}

impl PartialOrd for Node<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<'p> Node<'p> {
    pub(super) fn new(tree: &'p Tree, id: NodeId) -> Self {
        Self { tree, id }
    }

    pub fn tree(self) -> &'p Tree {
        self.tree
    }

    fn data(self) -> &'p Data {
        &self.tree.nodes[self.id]
    }

    /// Another node of the same tree.
    pub fn at(self, id: NodeId) -> Self {
        Self { id, ..self }
    }

    pub fn kind(self) -> Kind {
        self.data().kind
    }

    pub fn is(self, kind: Kind) -> bool {
        self.kind() == kind
    }

    pub fn role(self) -> Role {
        self.data().role
    }

    pub fn flavor(self) -> Flavor {
        self.data().flavor
    }

    /// A name, member name or operator. Unnamed functions go by their kind, such as `constructor`.
    pub fn name(self) -> &'p str {
        &self.data().name
    }

    pub fn ty(self) -> &'p Type {
        &self.data().ty
    }

    /// The type as solc words it, without data locations.
    pub fn type_name(self) -> String {
        let locations =
            [" storage ref", " storage pointer", " memory", " calldata slice", " calldata"];
        let is_in_name = |c: char| c.is_alphanumeric() || matches!(c, '_' | '$');
        locations.iter().fold(self.data().type_string.to_string(), |name, location| {
            let mut parts = name.split(location);
            let first = parts.next().unwrap_or_default().to_owned();
            // As in `struct memoryPool.Order`.
            parts.fold(first, |text, rest| {
                text + if rest.starts_with(is_in_name) { location } else { "" } + rest
            })
        })
    }

    /// Whether a value of its type may hold pointers to other arrays or structs.
    pub fn has_nested_references(self) -> bool {
        let name = self.type_name();
        name.contains("struct ")
            || name.matches('[').count() > 1
            || name.starts_with("string[")
            || name.starts_with("bytes[")
    }

    pub fn visibility(self) -> Visibility {
        self.data().visibility
    }

    pub fn mutability(self) -> Mutability {
        self.data().mutability
    }

    /// A virtual function or modifier, or an abstract contract.
    pub fn is_open(self) -> bool {
        self.data().open
    }

    pub fn is_compile_time(self) -> bool {
        self.data().compile_time
            || self.variable().is_some_and(|v| v.mutability() == Mutability::Constant)
    }

    /// A tuple with a gap, an inline array, or a call with named arguments.
    pub fn is_irregular(self) -> bool {
        self.data().irregular
    }

    pub fn file(self) -> &'p File {
        &self.tree.files[self.data().file]
    }

    pub fn span(self) -> Range<usize> {
        self.data().span.clone()
    }

    pub fn text(self) -> &'p str {
        &self.file().text[self.span()]
    }

    /// The text on one line, cut short if long, for messages.
    pub fn excerpt(self) -> String {
        const LONGEST: usize = 60;
        let line = self.text().split_whitespace().collect::<Vec<_>>().join(" ");
        match line.char_indices().nth(LONGEST) {
            Some((cut, _)) => format!("{}…", &line[..cut]),
            None => line,
        }
    }

    /// The declaration that it names.
    pub fn target(self) -> Option<Self> {
        self.data().target.map(|id| self.at(id))
    }

    /// The nodes that name this declaration.
    pub fn references(self) -> impl Iterator<Item = Self> {
        self.tree.references.get(&self.id).into_iter().flatten().map(move |&id| self.at(id))
    }

    /// This contract and its bases, most derived first.
    pub fn linearization(self) -> impl DoubleEndedIterator<Item = Self> {
        self.tree.linearizations.get(&self.id).into_iter().flatten().map(move |&id| self.at(id))
    }

    /// This contract and all that inherit from it.
    pub fn derived(self) -> impl Iterator<Item = Self> {
        self.tree.derived.get(&self.id).into_iter().flatten().map(move |&id| self.at(id))
    }

    pub(crate) fn cached_reach(self, find: impl FnOnce() -> Vec<NodeId>) -> &'p [NodeId] {
        self.tree.reaches.get(&self.id).map_or(&[], |cell| cell.get_or_init(find))
    }

    pub fn assembly(self) -> Option<&'p Assembly> {
        self.tree.assemblies.get(&self.id)
    }

    /// The declaration of its struct or user-defined value type.
    pub fn type_declaration(self) -> Option<Self> {
        match *self.ty() {
            Type::Struct(id, _) | Type::UserValue(id) => id.map(|id| self.at(id)),
            _ => None,
        }
    }

    pub fn parent(self) -> Option<Self> {
        self.data().parent.map(|id| self.at(id))
    }

    /// Nearest first, without itself.
    pub fn ancestors(self) -> impl Iterator<Item = Self> {
        std::iter::successors(self.parent(), |node| node.parent())
    }

    pub fn children(self) -> impl Iterator<Item = Self> {
        let within = move |id: NodeId| (id < self.data().end).then(|| self.at(id));
        std::iter::successors(within(self.id + 1), move |child| within(child.data().end))
    }

    pub fn all(self, role: Role) -> impl Iterator<Item = Self> {
        self.children().filter(move |child| child.role() == role)
    }

    pub fn child(self, role: Role) -> Option<Self> {
        self.all(role).next()
    }

    /// The siblings after it.
    pub fn following(self) -> impl Iterator<Item = Self> {
        let end = self.parent().map_or(self.id, |parent| parent.data().end);
        let after = move |node: &Self| (node.data().end < end).then(|| self.at(node.data().end));
        std::iter::successors(after(&self), after)
    }

    /// The siblings before it, in source order.
    pub fn preceding(self) -> impl Iterator<Item = Self> {
        self.parent().into_iter().flat_map(Self::children).take_while(move |node| *node != self)
    }

    /// The ids of itself and all below it.
    pub fn ids(self) -> Range<NodeId> {
        self.id..self.data().end
    }

    /// How many nodes it has, itself included.
    pub fn size(self) -> usize {
        self.data().end.index() - self.id.index()
    }

    /// Itself and all below it, in source order.
    pub fn subtree(self) -> impl Iterator<Item = Self> {
        (0..self.size()).map(move |offset| self.at(self.id + offset))
    }

    pub fn contains(self, other: Self) -> bool {
        self.ids().contains(&other.id)
    }

    /// Itself or the nearest ancestor that passes the test.
    pub fn enclosing(self, test: impl Fn(Self) -> bool) -> Option<Self> {
        std::iter::once(self).chain(self.ancestors()).find(|node| test(*node))
    }

    pub fn contract(self) -> Option<Self> {
        self.enclosing(|node| node.is(Kind::Contract))
    }

    /// The function or modifier that it is, or is in.
    pub fn callable(self) -> Option<Self> {
        self.enclosing(Self::is_code)
    }
}
