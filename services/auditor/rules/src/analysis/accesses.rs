//! The expressions that reach a variable's value, a mapping's entries or a struct's field.

use crate::ast::{Flavor, Kind, Node, Role, Type};

/// The key types of a declaration's nested mappings, and the type that they lead to.
pub fn keys_and_leaf(declaration: Node<'_>) -> Option<(Vec<Node<'_>>, Node<'_>)> {
    let (mut keys, mut ty) = (Vec::new(), declaration.child(Role::Type)?);
    while *ty.ty() == Type::Mapping {
        let mut parts = ty.all(Role::Type);
        keys.push(parts.next()?);
        ty = parts.next()?;
    }
    Some((keys, ty))
}

/// The names that mean the declaration itself, and not its getter.
pub fn own_names(declaration: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let is_getter = |name: &Node| matches!(name.ty().function_kind(), "external" | "declaration");
    let holds_function = !declaration.ty().function_kind().is_empty();
    declaration.references().filter(move |name| holds_function || !is_getter(name))
}

/// Each name of a declaration, with the expression that leads from it to one value. None if
/// assembly names it, or code takes a pointer to a mapping.
pub fn accesses(declaration: Node<'_>) -> Option<Vec<(Node<'_>, Node<'_>)>> {
    let (keys, _) = keys_and_leaf(declaration)?;
    own_names(declaration)
        .map(|name| {
            let start = Some(name).filter(|name| !name.is(Kind::Assembly))?;
            let entry = keys.iter().try_fold(start, |base, _| {
                base.accessed_by().filter(|access| access.is(Kind::Index))
            })?;
            Some((name, entry))
        })
        .collect()
}

/// The state variable, a mapping, of which an expression is an entry.
pub fn mapping_of(entry: Node<'_>) -> Option<Node<'_>> {
    let base = entry.inner().filter(|base| entry.is(Kind::Index) && *base.ty() == Type::Mapping)?;
    base.variable().filter(|variable| variable.is_stored()).or_else(|| mapping_of(base.bare()))
}

pub fn literals_of<'p>(structure: Node<'p>) -> impl Iterator<Item = Node<'p>> {
    structure.tree().of_kind(Kind::Call).filter(move |call| {
        call.flavor() == Flavor::StructLiteral && call.type_declaration() == Some(structure)
    })
}

/// What a struct literal gives a field, by position or by name.
pub fn argument_for<'p>(literal: Node<'p>, field: Node<'p>) -> Option<Node<'p>> {
    let (arguments, structure) = (literal.arguments(), field.parent()?);
    if arguments.len() != structure.children().count() {
        return None;
    }
    if !literal.is_irregular() {
        return arguments.get(field.preceding().count()).copied();
    }
    arguments.into_iter().find(|argument| {
        let before = literal.file().code(literal.span().start..argument.span().start);
        Vec::from_iter(before.map(|token| token.text)).ends_with(&[field.name(), ":"])
    })
}
