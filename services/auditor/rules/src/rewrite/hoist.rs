//! Moves what a loop does not change to just before it.

use super::patch::Patch;
use crate::{
    Program,
    analysis::value::key,
    ast::{Node, Role},
};

/// Whether an expression has one value from just before a loop until its end.
pub fn is_invariant(program: &Program, expression: Node, of: Node) -> bool {
    program.is_repeatable(expression) && !program.disturbs(program.effects(of), expression)
}

/// Whether an expression in a loop can be evaluated before it with no new way to fail.
pub fn can_move_before(program: &Program, expression: Node, of: Node) -> bool {
    let Some(condition) = of.child(Role::Condition) else { return program.is_total(expression) };
    // The condition runs at least once, so what it starts with may fail just as well earlier.
    let others =
        condition.subtree().filter(|n| !n.contains(expression) && !expression.contains(*n));
    let first = condition.contains(expression)
        && of.body().is_some_and(|body| body.id > condition.id)
        && crate::analysis::flow::skippers(expression).next().is_none()
        && program.effects_of_all(others.chain(of.child(Role::Init))).marks.failures().is_empty();
    first || program.is_total(expression)
}

/// Declares a local before the loop, and uses it wherever the loop has the expression.
pub fn hoist<'p>(program: &Program, expression: Node<'p>, of: Node<'p>) -> Option<Patch<'p>> {
    let mut patch = Patch::default();
    let local = patch.local(program, of, expression, "cached")?;
    patch.add_before(of, &[&format!("{} = {};", local.declaration, expression.text())]);
    let wanted = key(expression)?;
    for node in of.subtree().filter(|node| node.kind() == expression.kind()) {
        if key(node).as_ref() == Some(&wanted) {
            patch.substitute(node, &local.name);
        }
    }
    Some(patch)
}
