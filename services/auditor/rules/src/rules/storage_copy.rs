use crate::{
    Program,
    analysis::layout::slots,
    ast::{Kind, Location, Node, Role},
    finding::Draft,
    rewrite::pointer::{copied_from, make_pointer, reads_unchanged},
};

rule! {
    /// A stored struct, array or string is copied to memory, though only parts of it are read.
    ///
    /// ```diff
    /// -Order memory order = orders[id];
    /// +Order storage order = orders[id];
    ///  require(order.maker == msg.sender);
    /// ```
    ///
    /// Also covers the parameter of an internal function that is only ever given storage.
    ///
    /// Not reported if the copy is changed or handed on, or if it is a snapshot: something may write a
    /// field between the copy and a read of that field.
    "storage-copy", "3.1"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    let variables = program.live_callables().flat_map(|callable| callable.subtree());
    variables
        .filter(|node| node.ty().is_in(Location::Memory))
        .filter_map(|copy| point(program, copy))
        .collect()
}

fn point<'p>(program: &'p Program, copy: Node<'p>) -> Option<Draft<'p>> {
    let owner = copy.parent()?;
    let (since, sources) = match copy.role() {
        Role::Declared if owner.is_listed() => (owner, vec![copy.initial_value()?]),
        Role::Parameter => (owner.body()?.children().next()?, arguments_for(program, copy)?),
        _ => return None,
    };
    let reads: Vec<_> = copy.references().collect();
    let is_unchanged = |source: &Node| {
        copied_from(copy, *source).is_some_and(|stored| {
            reads.iter().all(|name| reads_unchanged(program, since, *name, &stored))
        })
    };
    // A constant string has no storage to point at.
    let leaves_storage = |source: &Node| {
        source
            .subtree()
            .filter_map(Node::variable)
            .any(|v| v.is_stored() && !v.ty().is_value() && program.fixed(v).is_some())
    };
    if sources.iter().any(leaves_storage)
        || !sources.iter().all(is_unchanged)
        || !can_pay(copy, &reads)
    {
        return None;
    }
    let mut patch = make_pointer(copy)?;
    if let Some(keyword) = owner.keyword("pure").filter(|_| owner.is(Kind::Function)) {
        patch.splice(owner, keyword, "view");
    }
    let message = format!(
        "all of `{}` is copied to memory, only to read from it",
        sources.first()?.excerpt()
    );
    Some(Draft::new(copy, copy.name(), message, patch))
}

/// All that a parameter is given, if every call is in sight and nothing runs between copy and body.
fn arguments_for<'p>(program: &'p Program, parameter: Node<'p>) -> Option<Vec<Node<'p>>> {
    let function = parameter
        .parent()
        .filter(|f| program.sees_all_calls(*f) && f.child(Role::Modifier).is_none())?;
    (function.references())
        .map(|name| {
            let bindings = name.parent().filter(|_| name.role() == Role::Inner)?.bindings()?;
            let idle = bindings.iter().all(|(argument, _)| program.effects(*argument).is_inert());
            bindings
                .into_iter()
                .find(|(_, given)| idle && *given == parameter)
                .map(|(argument, _)| argument)
        })
        .collect()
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
