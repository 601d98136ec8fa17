//! A function in which one name means two things. Text that an edit moves may take the other meaning.

use super::{Hazard, HazardKind};
use crate::ast::{Kind, Node, Role};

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
    let local = locals.find(|local| old.text() != new.text() && hides(*local))?;
    Some(HazardKind::Shadowing.at(old).because(&format!("`{}` has two meanings", local.name())))
}

fn scope(local: Node<'_>) -> Option<Node<'_>> {
    match local.role() {
        Role::Declared => local.parent()?.parent(),
        _ => local.parent(),
    }
}
