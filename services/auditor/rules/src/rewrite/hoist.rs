//! Moves what a loop does not change to just before it.

use super::patch::Patch;
use crate::{
    Program,
    analysis::{
        counting::{counting_loop, start_of},
        effects::Marks,
        flow::{jumps_out, skippers},
        value::key,
    },
    ast::{Kind, Node, Role},
};

/// Whether an expression has one value from just before a loop until its end.
pub fn is_invariant(program: &Program, expression: Node, of: Node) -> bool {
    program.is_repeatable(expression) && !program.disturbs(program.effects(of), expression)
}

/// Whether an expression in a loop can be evaluated before it with no new way to fail.
pub fn can_move_before<'p>(program: &'p Program, expression: Node<'p>, of: Node<'p>) -> bool {
    program.is_total(expression) || fails_alike_earlier(program, expression, of) == Some(true)
}

/// Whether the first trip always evaluates the expression, before anything else that could fail.
fn fails_alike_earlier<'p>(
    program: &'p Program,
    expression: Node<'p>,
    of: Node<'p>,
) -> Option<bool> {
    let (condition, body) = (of.child(Role::Condition)?, of.body()?);
    let statement = expression.statement().filter(|_| skippers(expression).next().is_none())?;
    let mut before: Vec<_> = of.all(Role::Init).collect();
    let mut failures = Marks::default();
    if statement == of && condition.contains(expression) && !of.is(Kind::DoWhile) {
        before.extend(
            condition.subtree().filter(|n| !n.contains(expression) && !expression.contains(*n)),
        );
    } else {
        let counting = counting_loop(of).filter(|counting| of.contains(counting.counter))?;
        let runs = is_invariant(program, counting.limit, of)
            && program.facts_at(of).bounds(counting.limit)?.low > start_of(counting.counter)?;
        if !runs
            || statement.parent() != Some(body)
            || !statement.is_listed()
            || statement.is_loop()
            || statement.preceding().any(jumps_out)
        {
            return None;
        }
        before.push(condition);
        failures = program.failures_between(body.children().next()?, expression);
    }
    let failures = before.into_iter().fold(failures, |all, code| all.with(program.failures(code)));
    let ends = failures.is_empty() || program.always_ends(expression);
    Some(ends && failures.commute_with(program.effects(expression).marks.failures()))
}

/// Declares a local before the loop, and uses it for the expression in the loop and after it.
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
    patch.reuse_after(program, of, expression, &local.name);
    Some(patch)
}
