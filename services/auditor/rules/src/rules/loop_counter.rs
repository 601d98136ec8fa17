use super::small_integer::can_widen;
use crate::{
    Program,
    analysis::counting::{counting_loop, has_continue},
    ast::{Kind, Node, Role, Type},
    finding::Draft,
    rewrite::{
        patch::{Claim, Patch},
        statements::indent_unit,
    },
};

rule! {
    /// A `for` loop checks its counter for an overflow that its condition rules out.
    ///
    /// ```diff
    /// -for (uint256 i; i < count; i++) {
    /// +for (uint256 i; i < count;) {
    ///      total += amounts[i];
    /// +    unchecked {
    /// +        i++;
    /// +    }
    ///  }
    /// ```
    ///
    /// From 0.8.22 solc drops the check on a plain `i < n; ++i` itself, so only other shapes are reported
    /// there, and `i += 1` becomes `++i`. A loop with `continue` keeps its step.
    "loop-counter", "2.2"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    program
        .live_nodes()
        .filter(|node| node.is(Kind::For))
        .filter_map(|of| uncheck_step(program, of))
        .collect()
}

fn uncheck_step<'p>(program: &'p Program, of: Node<'p>) -> Option<Draft<'p>> {
    let (step, body) = (of.child(Role::Step)?, of.body()?);
    let update = step.update()?;
    let counter = update.target.variable().filter(|variable| variable.is_local())?;
    let mut checked = program.checked_operations(step);
    if checked.next()? != update.node
        || !program.cannot_overflow(update.node)
        || checked.next().is_some()
    {
        return None;
    }
    let mut patch = Patch::default();
    patch.rely_on(Claim::Node(counter.id));
    // What solc recognises: the comparison is made in the counter's own type.
    let plain = counting_loop(of).is_some_and(|counting| match counting.limit.ty() {
        Type::Number(limit) => *limit <= counter.ty().max(),
        ty => ty.max() <= counter.ty().max(),
    });
    if program.compiler.since(8, 22) && plain {
        update.value?;
        patch.replace(update.node, format!("++{}", counter.name()));
    } else {
        let hides = |name: Node| {
            body.subtree().any(|node| node.is(Kind::Variable) && node.name() == name.name())
        };
        let left_to_widening = program.compiler.since(8, 22) && can_widen(program, counter);
        if has_continue(body, of) || left_to_widening || step.subtree().any(hides) {
            return None;
        }
        let semicolon = of.file().code(of.span().start..step.span().start).last()?;
        patch.splice(step, semicolon.span().end..step.span().end, "");
        let increment =
            format!("{}{};", indent_unit(body.children().last().unwrap_or(body)), step.text());
        patch.append(body, &["unchecked {", &increment, "}"]);
    }
    let message =
        format!("`{}` is checked for overflow on every trip, and cannot overflow", step.excerpt());
    Some(Draft::new(step, counter.name(), message, patch))
}
