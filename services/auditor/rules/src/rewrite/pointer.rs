//! When a storage pointer can stand in for a copy in memory.

use super::patch::{Claim, Patch};
use crate::{
    Program,
    analysis::{effects::Mark, place::Place},
    ast::{Kind, Location, Node, Role, Type},
};

/// The stored struct, array or string that a variable in memory is copied from.
pub fn copied_from(copy: Node, source: Node) -> Option<Place> {
    Place::of(source).filter(|_| {
        copy.ty().is_in(Location::Memory)
            && source.ty().is_in(Location::Storage)
            && matches!(copy.ty(), Type::Struct(..) | Type::Array { .. } | Type::Bytes(_))
    })
}

/// The part of the copy that a use of its name picks, and where that part lies in storage. None for
/// a use of the whole, or of a part in a way that depends on where it lies.
pub fn part_used<'p>(
    program: &Program,
    name: Node<'p>,
    stored: &Place,
) -> Option<(Node<'p>, Place)> {
    if matches!(name.ty(), Type::Bytes(_)) {
        // Single bytes cost far more from storage, so only a length pays.
        let bytes = name.parent().filter(|parent| parent.converted().is_some()).unwrap_or(name);
        let length = bytes.accessed_by().filter(|access| access.measured().is_some())?;
        return Some((length, stored.clone().length()));
    }
    let (mut part, mut place) = (name, stored.clone());
    while let Some(access) = part.accessed_by().filter(|_| part.ty().location().is_some()) {
        (part, place) = (access, place.through(access)?);
    }
    let is_plain = part.ty().location().is_none() || is_only_copied(program, part);
    (part != name && is_plain).then_some((part, place))
}

/// Whether this use of the copy only reads what storage has held since the statement `since` began.
pub fn reads_unchanged(program: &Program, since: Node, name: Node, stored: &Place) -> bool {
    part_used(program, name, stored).is_some_and(|(part, place)| {
        part.updated_by().is_none()
            && !program.may_write(&program.between(since, part), &place)
            && !program.may_write(program.effects(part), &place)
    })
}

pub fn make_pointer(copy: Node<'_>) -> Option<Patch<'_>> {
    let mut patch = Patch::default();
    patch.splice(copy, copy.keyword("memory")?, "storage");
    patch.claim(Claim::Node(copy.id));
    // Other findings here took this local for a copy, whose reads and writes storage cannot affect.
    patch.reserve(copy.callable()?);
    Some(patch)
}

/// Whether a string or other part is used in a way that works the same from storage.
fn is_only_copied(program: &Program, part: Node) -> bool {
    let Some(user) = part.wrapped().parent() else { return false };
    let unwritten = part.callable().is_some_and(|f| !program.effects(f).has(Mark::WritesMemory));
    // A caller that gets one part of the copy twice can write through either name.
    let is_called = |f: &Node| {
        let mut names = f.overrides().into_iter().chain([*f]).flat_map(Node::references);
        names.any(|name| name.ty().function_kind() == "internal")
    };
    let results = part.callable().filter(is_called).into_iter().flat_map(|f| f.all(Role::Result));
    let handed_back = results.filter(|result| result.ty().is_in(Location::Memory)).count();
    // Until 0.5.10, ABI coder v2 misreads arrays and structs that it encodes straight from storage.
    let is_encodable = program.compiler.since(5, 10) || matches!(part.ty(), Type::Bytes(_));
    match user.kind() {
        Kind::Call if !is_encodable => false,
        Kind::Call if user.converted().is_some() => {
            user.accessed_by().is_some_and(|access| access.measured().is_some())
                || is_only_copied(program, user)
        }
        Kind::Call if matches!(user.call_kind(), "event" | "keccak256" | "sha3" | "external") => {
            true
        }
        Kind::Call if user.call_kind().starts_with("abiencode") => true,
        Kind::Tuple => {
            user.parent().is_some_and(|parent| parent.is(Kind::Return))
                && unwritten
                && handed_back < 2
        }
        Kind::Declaration if handed_back > 0 => false,
        Kind::Return | Kind::Declaration => {
            unwritten && part.repeated_by().is_none_or(|_| part.is(Kind::Index))
        }
        _ => false,
    }
}
