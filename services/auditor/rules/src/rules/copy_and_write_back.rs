use crate::{
    Program,
    analysis::{effects::Mark, flow::jumps_out, value::same},
    ast::{Kind, Node, Role},
    finding::Draft,
    rewrite::pointer::{copied_from, make_pointer, part_used, reads_unchanged},
};

rule! {
    /// A stored struct is copied to memory, changed in part, and written back whole.
    ///
    /// ```diff
    /// -Order memory order = orders[id];
    /// +Order storage order = orders[id];
    ///  order.filled += amount;
    /// -orders[id] = order;
    /// ```
    ///
    /// Not reported if anything in between can return, call out, or reach the stored struct.
    "copy-and-write-back", "3.1"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    let declarations =
        program.live_nodes().filter(|node| node.is(Kind::Declaration) && node.is_listed());
    declarations.filter_map(|declaration| change_in_place(program, declaration)).collect()
}

fn change_in_place<'p>(program: &'p Program, declaration: Node<'p>) -> Option<Draft<'p>> {
    let (copy, source) = (declaration.declared()?, declaration.child(Role::Value)?);
    let stored = copied_from(copy, source).filter(|_| copy.type_declaration().is_some())?;
    let write_back = declaration.following().find(|statement| {
        statement.update().is_some_and(|update| {
            update.value.and_then(Node::variable) == Some(copy) && same(update.target, source)
        })
    })?;
    let between: Vec<_> = declaration.following().take_while(|s| *s != write_back).collect();
    let effects = program.effects_of_all(between.iter().copied());
    let works_on_storage = |name: Node| match write_back.following().next() {
        Some(next) if name.id >= next.id => reads_unchanged(program, next, name, &stored),
        _ => write_back.contains(name) || part_used(program, name, &stored).is_some(),
    };
    if program.may_read(&effects, &stored)
        || program.may_write(&effects, &stored)
        || effects.marks.any(&[Mark::Halts, Mark::Calls, Mark::RawMemory])
        || between.iter().any(|statement| jumps_out(*statement))
        || !program.is_repeatable(source)
        || program.redirects(&effects, source)
        || !copy.references().all(works_on_storage)
    {
        return None;
    }
    let mut patch = make_pointer(copy)?;
    patch.remove(write_back);
    let message = format!("all of `{}` is copied to memory and written back", source.excerpt());
    Some(Draft::new(copy, copy.name(), message, patch))
}
