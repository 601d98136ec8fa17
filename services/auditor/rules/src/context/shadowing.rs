//! A function in which one name means two things. Text that an edit moves may take the other meaning.

use std::collections::BTreeSet;

use super::{Hazard, HazardKind};
use crate::{
    analysis::paths::spelling,
    ast::{Kind, Node, Role, Visibility},
};

pub fn hazard<'p>(old: Node<'p>, new: Node<'p>) -> Option<Hazard> {
    let names = || old.subtree().chain(new.subtree()).filter(|node| node.is(Kind::Identifier));
    let hides = |local: Node<'p>| {
        names().filter(|name| name.name() == local.name()).any(|name| match name.target() {
            Some(other) if other.is_local() => {
                std::ptr::eq(other.tree(), local.tree())
                    && other < local
                    && scope(other).is_some_and(|scope| scope.contains(local))
            }
            _ => true,
        })
    };
    let mut locals = old.subtree().chain(new.subtree()).filter(|node| node.is_local());
    let local = locals.find(|local| {
        old.text() != new.text() && (hides(*local) || is_named_anew(*local, old, new))
    })?;
    Some(HazardKind::Shadowing.at(old).because(&format!("`{}` has two meanings", local.name())))
}

/// Whether the edit writes the name of a local that hides a variable or a type, and so may mean that.
fn is_named_anew<'p>(local: Node<'p>, old: Node<'p>, new: Node<'p>) -> bool {
    let uses = |code: Node<'p>| {
        let names = code.subtree().filter(|n| n.is(Kind::Identifier) && n.name() == local.name());
        names.filter_map(|name| name.wrapped().parent()).map(spelling).collect::<BTreeSet<_>>()
    };
    let tree = local.tree();
    let members =
        local.contract().into_iter().flat_map(Node::linearization).flat_map(Node::children);
    let top =
        tree.of_kind(Kind::Contract).chain(tree.declarations()).filter(|n| n.parent().is_none());
    // A local in a function's place does not compile, unless it is a function too.
    let is_hidden = |outer: Node| {
        let is_visible =
            outer.visibility() != Visibility::Private || outer.contract() == local.contract();
        outer.name() == local.name()
            && is_visible
            && (!outer.is_code() || !local.ty().function_kind().is_empty())
    };
    !uses(new).is_subset(&uses(old)) && members.chain(top).any(is_hidden)
}

fn scope(local: Node<'_>) -> Option<Node<'_>> {
    match local.role() {
        Role::Declared => local.parent()?.parent(),
        _ => local.parent(),
    }
}
