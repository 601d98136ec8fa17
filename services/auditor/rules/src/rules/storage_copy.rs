use crate::{
    Program,
    analysis::{effects::Mark, layout::slots, place::Place},
    ast::{Kind, Location, Node, Role, Type},
    finding::Draft,
    rewrite::patch::{Claim, Patch},
};

rule! {
    /// A stored struct or array is copied to memory, though only parts of it are read.
    ///
    /// ```diff
    /// -Order memory order = orders[id];
    /// +Order storage order = orders[id];
    ///  require(order.maker == msg.sender);
    /// ```
    ///
    /// Not reported if the copy is changed or handed on, or if it is a snapshot: something may write a
    /// field between the copy and a read of that field.
    "storage-copy", "3.1"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    let declarations = program.live_nodes().filter(|node| node.is(Kind::Declaration));
    declarations.filter_map(|declaration| point(program, declaration)).collect()
}

fn point<'p>(program: &'p Program, declaration: Node<'p>) -> Option<Draft<'p>> {
    let (copy, source) = (declaration.declared()?, declaration.child(Role::Value)?);
    let stored = Place::of(source).filter(|_| {
        declaration.is_listed()
            && copy.ty().is_in(Location::Memory)
            && source.ty().is_in(Location::Storage)
            && matches!(copy.ty(), Type::Struct(..) | Type::Array { .. })
    })?;
    let mut reads = Vec::new();
    for name in copy.references() {
        let (mut read, mut place) = (name, stored.clone());
        while let Some(access) = read.accessed_by().filter(|_| read.ty().location().is_some()) {
            (read, place) = (access, place.through(access)?);
        }
        let is_plain = read.ty().location().is_none() || is_only_copied(program, read);
        if read == name || read.updated_by().is_some() || !is_plain {
            return None;
        }
        if program.may_write(&program.between(declaration, read), &place) {
            return None;
        }
        reads.push(name);
    }
    let mut patch = Patch::default();
    patch.splice(copy, copy.keyword("memory").filter(|_| can_pay(copy, &reads))?, "storage");
    patch.claim(Claim::Node(copy.id));
    let message =
        format!("all of `{}` is copied to memory, only to read from it", source.excerpt());
    Some(Draft::new(copy, copy.name(), message, patch))
}

/// Whether a string or other part is used in a way that works the same from storage.
fn is_only_copied(program: &Program, part: Node) -> bool {
    let Some(user) = part.wrapped().parent() else { return false };
    let unwritten = part.callable().is_some_and(|f| !program.effects(f).has(Mark::WritesMemory));
    match user.kind() {
        Kind::Call if user.converted().is_some() => {
            user.accessed_by().is_some_and(|access| access.measured().is_some())
                || is_only_copied(program, user)
        }
        Kind::Call if matches!(user.call_kind(), "event" | "keccak256" | "sha3" | "external") => {
            true
        }
        Kind::Call if user.call_kind().starts_with("abiencode") => true,
        Kind::Tuple => user.parent().is_some_and(|parent| parent.is(Kind::Return)) && unwritten,
        Kind::Return | Kind::Declaration => {
            unwritten && part.repeated_by().is_none_or(|_| part.is(Kind::Index))
        }
        _ => false,
    }
}

/// A copy that is read many times over is cheaper than going to storage each time.
fn can_pay(copy: Node, reads: &[Node]) -> bool {
    let depth = |node: Node| std::iter::successors(node.repeated_by(), |l| l.repeated_by()).count();
    let loops = |read: &Node| depth(*read) - depth(copy);
    let Some(structure) = copy.type_declaration() else {
        return reads.iter().all(|read| loops(read) < 2);
    };
    let is_read = |field: &Node| {
        reads.iter().any(|read| read.accessed_by().and_then(Node::target) == Some(*field))
    };
    slots(structure.children()).iter().any(|slot| !slot.iter().any(is_read))
        || (reads.len() <= structure.children().count() + 1
            && reads.iter().all(|read| loops(read) == 0))
}
