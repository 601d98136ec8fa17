//! Works on a local for a run of statements, and writes it to storage once after them.

use super::patch::{Claim, Patch};
use crate::{
    Program,
    analysis::{
        effects::Mark,
        flow::jumps_out,
        place::Place,
        value::{key, same},
    },
    ast::{Kind, Node, Type},
};

/// The value in storage that an update writes, if a local could stand in for it.
pub fn stored_target(update: Node) -> Option<Node> {
    let target = update.update()?.target;
    let plain = target.ty().is_value() && target.measured().is_none() && key(target).is_some();
    (plain && Place::of(target).is_some()).then_some(target)
}

/// Every use of `target` in these statements, if nothing else can see or change its storage there
/// and they always run to their end or revert.
pub fn private_uses<'p>(
    program: &'p Program,
    statements: &[Node<'p>],
    target: Node<'p>,
) -> Option<Vec<Node<'p>>> {
    let (place, effects) = (Place::of(target)?, program.effects_of_all(statements.iter().copied()));
    if effects.marks.any(&[Mark::Halts, Mark::Calls])
        || statements.iter().any(|statement| jumps_out(*statement))
        || !program.is_repeatable(target)
        || program.redirects(&effects, target)
    {
        return None;
    }
    let mut uses = Vec::new();
    for statement in statements {
        uses.extend(program.direct_accesses(*statement, &place)?);
    }
    uses.iter().all(|node| same(*node, target)).then_some(uses)
}

/// `statements` are neighbours in a block, and `uses` what [`private_uses`] gave for them.
pub fn localize<'p>(
    program: &'p Program,
    statements: &[Node<'p>],
    uses: &[Node<'p>],
) -> Option<Patch<'p>> {
    let (first, last, target) = (*statements.first()?, *statements.last()?, *uses.first()?);
    let mut patch = Patch::default();
    let local = patch.local(program, first, target, "new")?;
    let reads_itself = |value: Node| uses.iter().any(|node| value.contains(*node));
    // A first statement that only sets the value becomes the declaration, unless that puts off
    // a failure of the access itself.
    let set = first.update().filter(|u| u.operator == "=" && u.target == target);
    let set = set.filter(|_| program.failures(target).is_empty());
    let start = set.and_then(|update| update.value).filter(|value| !reads_itself(*value));
    patch.add_before(
        first,
        &[&format!("{} = {};", local.declaration, start.unwrap_or(target).text())],
    );
    if start.is_some() {
        patch.remove(first);
    }
    for node in &uses[usize::from(start.is_some())..] {
        patch.substitute(*node, &local.name);
    }
    let (stored, name, function) = (target.text(), &local.name, first.callable()?);
    let always_written =
        statements.iter().any(|s| stored_target(*s).is_some_and(|t| same(t, target)));
    let store = if always_written || function.is_constructor() || program.always_writes(function) {
        format!("{stored} = {name};")
    } else if matches!(target.ty(), Type::UserValue(_)) {
        // It has no `!=` of its own.
        return None;
    } else {
        format!("if ({name} != {stored}) {stored} = {name};")
    };
    patch.add_after(last, &[&store]);
    patch.reuse_after(program, last, target, name);
    for statement in [first, last].into_iter().filter(|s| !s.is_loop() && !s.is(Kind::If)) {
        patch.claim(Claim::Node(statement.id));
    }
    Some(patch)
}
