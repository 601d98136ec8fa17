//! What differs between two versions of a compilation, declaration by declaration.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    Program,
    analysis::layout::{slots, storage_of},
    ast::{File, Flavor, Kind, Node, Tree},
};

pub struct Change<'p> {
    pub before: &'p Program,
    pub after: &'p Program,
    /// Each declaration whose code differs, with what it became. Code that names a changed variable,
    /// or a library function whose visibility changed, is among them.
    edited: BTreeMap<Node<'p>, Option<Node<'p>>>,
    /// The state variables that share their slot with others than before.
    pub repacked: BTreeSet<Node<'p>>,
    /// The contracts whose own stored variables differ in order, name or type.
    pub moved: BTreeSet<Node<'p>>,
    /// The original's files whose text differs at all.
    pub files: BTreeSet<&'p str>,
}

impl<'p> Change<'p> {
    pub fn new(before: &'p Program, after: &'p Program) -> Self {
        let (edited, repacked, moved, files) = Default::default();
        let mut change = Self { before, after, edited, repacked, moved, files };
        let mut unchanged = BTreeMap::new();
        for (old, new) in file_pairs(&before.tree, &after.tree) {
            let top = |tree: &'p Tree, path: &str| -> Vec<_> {
                let all = tree.of_kind(Kind::Contract).chain(tree.declarations());
                all.filter(|node| node.parent().is_none() && node.file().path == path).collect()
            };
            change.files.insert(old);
            change.compare(&top(&before.tree, old), &top(&after.tree, new), &mut unchanged);
        }
        let changes_users = |(old, new): &(&Node, &Option<Node>)| {
            let in_library = old.contract().is_some_and(|c| c.flavor() == Flavor::Library);
            old.is(Kind::Variable)
                || (in_library && new.is_some_and(|new| new.visibility() != old.visibility()))
        };
        let used = change.edited.iter().filter(changes_users).flat_map(|(old, _)| old.references());
        let users: Vec<_> = used.filter_map(Node::callable).collect();
        for old in users {
            let new = unchanged.get(&old).copied().or_else(|| same_place(&after.tree, old));
            change.edited.entry(old).or_insert(new);
        }
        for old in change.moved.clone().into_iter().flat_map(Node::derived) {
            let new = unchanged.get(&old).copied().or_else(|| same_place(&after.tree, old));
            let names =
                |slot: &[Node]| slot.iter().map(|v| v.name().to_owned()).collect::<Vec<_>>();
            let kept = new.map(|new| slots(storage_of(new))).unwrap_or_default();
            let kept: BTreeSet<_> = kept.iter().map(|slot| names(slot)).collect();
            let lost =
                slots(storage_of(old)).into_iter().filter(|slot| !kept.contains(&names(slot)));
            change.repacked.extend(lost.flatten());
        }
        change
    }

    /// `twins` gets the contracts, and the declarations that stayed the same.
    fn compare(
        &mut self,
        old: &[Node<'p>],
        new: &[Node<'p>],
        twins: &mut BTreeMap<Node<'p>, Node<'p>>,
    ) {
        for &ours in old.iter().filter(|node| !matches!(node.kind(), Kind::Import | Kind::Other)) {
            match twin(ours, old, new) {
                Some(theirs) if ours.is(Kind::Contract) => {
                    twins.insert(ours, theirs);
                    let stored = |contract: Node<'p>| {
                        let variables = contract.children().filter(|member| member.is_stored());
                        variables.map(|variable| (variable.name(), variable.type_name()))
                    };
                    self.moved.extend((!stored(ours).eq(stored(theirs))).then_some(ours));
                    let (ours, theirs): (Vec<_>, Vec<_>) =
                        (ours.children().collect(), theirs.children().collect());
                    self.compare(&ours, &theirs, twins);
                }
                None if ours.is(Kind::Contract) => {
                    self.edited.extend(ours.children().map(|member| (member, None)));
                }
                Some(theirs) if words(ours).eq(words(theirs)) => _ = twins.insert(ours, theirs),
                theirs => _ = self.edited.insert(ours, theirs),
            }
        }
    }

    pub fn settings_differ(&self) -> bool {
        self.before.compiler != self.after.compiler
    }

    /// The original's declarations that changed.
    pub fn declarations(&self) -> impl Iterator<Item = Node<'p>> {
        self.edited.keys().copied()
    }

    /// The functions and modifiers that changed, before and after.
    pub fn code(&self) -> impl Iterator<Item = (Node<'p>, Node<'p>)> {
        self.edited.iter().filter_map(|(&old, &new)| Some((old, new.filter(|_| old.is_code())?)))
    }

    /// Those of these declarations that changed, each with what it became.
    pub fn among(
        &self,
        declarations: impl IntoIterator<Item = Node<'p>>,
    ) -> impl Iterator<Item = (Node<'p>, Option<Node<'p>>)> {
        declarations.into_iter().filter_map(|old| Some((old, *self.edited.get(&old)?)))
    }

    /// The first of these declarations that compiles to other code.
    pub fn first_in(&self, declarations: impl IntoIterator<Item = Node<'p>>) -> Option<Node<'p>> {
        let is_moved = |node: &Node<'p>| {
            node.is_stored() && node.parent().is_some_and(|owner| self.moved.contains(&owner))
        };
        (declarations.into_iter()).find(|node| {
            self.edited.contains_key(node) || self.repacked.contains(node) || is_moved(node)
        })
    }
}

fn words<'p>(node: Node<'p>) -> impl Iterator<Item = &'p str> {
    node.file().code(node.span()).map(|token| token.text)
}

/// The paths of the files that differ. A file whose path is new stands for the only one that is
/// missing, or else for those that declare a contract of the same name.
fn file_pairs<'p>(before: &'p Tree, after: &'p Tree) -> Vec<(&'p str, &'p str)> {
    let old: BTreeMap<_, _> = before.files().map(|file| (&*file.path, file)).collect();
    let new: BTreeSet<_> = after.files().map(|file| &*file.path).collect();
    let missing: Vec<_> = before.files().filter(|file| !new.contains(&*file.path)).collect();
    let mut pairs = Vec::new();
    for file in after.files() {
        let originals = match old.get(&*file.path) {
            Some(&original) => vec![original],
            None if missing.len() == 1 && old.len() == new.len() => missing.clone(),
            None => {
                let names = contract_names(after, file);
                before
                    .files()
                    .filter(|old| !contract_names(before, old).is_disjoint(&names))
                    .collect()
            }
        };
        let changed = originals.into_iter().filter(|original| original.text != file.text);
        pairs.extend(changed.map(|original| (&*original.path, &*file.path)));
    }
    pairs
}

fn contract_names<'p>(tree: &'p Tree, file: &File) -> BTreeSet<&'p str> {
    tree.of_kind(Kind::Contract).filter(|c| c.file().path == file.path).map(Node::name).collect()
}

/// What a declaration became: the one with its signature, or else the only new one with its name,
/// or else the only new contract.
fn twin<'p>(ours: Node<'p>, old: &[Node<'p>], new: &[Node<'p>]) -> Option<Node<'p>> {
    let alike = || new.iter().copied().filter(|other| other.kind() == ours.kind());
    let same = |a: Node, b: Node| {
        a.kind() == b.kind()
            && a.name() == b.name()
            && a.target().map(Node::name).filter(|_| a.is(Kind::Inheritance))
                == b.target().map(Node::name).filter(|_| b.is(Kind::Inheritance))
            && a.signature() == b.signature()
    };
    alike().find(|other| same(ours, *other)).or_else(|| {
        let mut added = alike()
            .filter(|other| ours.is(Kind::Contract) || other.name() == ours.name())
            .filter(|other| !old.iter().any(|known| same(*known, *other)));
        added.next().filter(|_| added.next().is_none())
    })
}

/// The declaration or contract in a file that did not change.
fn same_place<'p>(tree: &'p Tree, old: Node) -> Option<Node<'p>> {
    let mut alike = tree.of_kind(old.kind());
    alike.find(|new| new.span() == old.span() && new.file().path == old.file().path)
}
