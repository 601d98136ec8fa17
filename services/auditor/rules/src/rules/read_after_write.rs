use crate::{
    Program,
    analysis::{flow::is_on_revert_path, value::same},
    ast::{Kind, Node, Role, Update},
    finding::Draft,
    rewrite::{
        localize::stored_target,
        patch::{Claim, Patch},
        reuse::is_optimised_away,
    },
};

rule! {
    /// A function loads a value from storage that it has just written.
    ///
    /// ```diff
    /// -total += amount;
    /// -emit Added(total);
    /// +uint256 newTotal = total + amount;
    /// +total = newTotal;
    /// +emit Added(newTotal);
    /// ```
    "read-after-write", "1.2"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    let statements = program.live_nodes().filter(|node| node.is_listed());
    statements.filter_map(|statement| reuse_written(program, statement)).collect()
}

fn reuse_written<'p>(program: &'p Program, statement: Node<'p>) -> Option<Draft<'p>> {
    let (update, target) =
        (statement.update().filter(|u| u.operator != "delete")?, stored_target(statement)?);
    let next = statement.following().next()?;
    if !program.is_repeatable(target) || program.redirects(program.effects(statement), target) {
        return None;
    }
    let reads: Vec<_> = (statement.following().flat_map(Node::subtree))
        .filter(|node| {
            node.kind() == target.kind() && node.name() == target.name() && same(*node, target)
        })
        .filter(|node| {
            node.updated_by().is_none() && !program.disturbs(&program.between(next, *node), *node)
        })
        .collect();
    let read = *reads.iter().find(|r| {
        !is_on_revert_path(**r) && (update.reads_target() || !is_optimised_away(program, next, **r))
    })?;
    let mut patch = Patch::default();
    let at_hand = update.value.filter(|value| {
        update.operator == "="
            && is_at_hand(*value)
            && value.type_name() == target.type_name()
            && reads.iter().all(|read| {
                let mut since =
                    statement.following().flat_map(Node::subtree).take_while(|node| node != read);
                !program.disturbs(&program.between(statement, *read), *value)
                    && !since.any(|node| node.is(Kind::Variable) && node.name() == value.name())
            })
    });
    let name = match at_hand {
        Some(value) => value.text().to_string(),
        None => keep_in_local(program, statement, update, &mut patch)?,
    };
    reads.iter().for_each(|read| patch.substitute(*read, &name));
    let message = format!("`{}` is loaded from storage just after it is written", target.excerpt());
    Some(Draft::new(read, target.text(), message, patch))
}

/// A local, or the like of `msg.sender`.
fn is_at_hand(value: Node) -> bool {
    let of_context = |base: Node| base.is_builtin("msg") || base.is_builtin("block");
    value.variable().is_some_and(Node::is_local)
        || (value.is(Kind::Member) && value.inner().is_some_and(of_context))
}

fn keep_in_local<'p>(
    program: &'p Program,
    statement: Node<'p>,
    update: Update<'p>,
    patch: &mut Patch<'p>,
) -> Option<String> {
    let target = update.target;
    let local = patch.local(program, statement, target, "new")?;
    let value = match update.value {
        Some(value) if !update.reads_target() => value.text().to_string(),
        Some(value) => {
            let (effects, fails) = (program.effects(value), program.failures(value));
            if program.disturbs(effects, target) || !fails.commute_with(program.failures(target)) {
                return None;
            }
            let grouped =
                matches!(value.kind(), Kind::Binary | Kind::Conditional | Kind::Assignment);
            let (open, close) = if grouped { ("(", ")") } else { ("", "") };
            format!("{} {} {open}{}{close}", target.text(), update.operator, value.text())
        }
        None => format!("{} {} 1", target.text(), update.operator),
    };
    patch.add_before(statement, &[&format!("{} = {value};", local.declaration)]);
    match update.node.child(Role::Left) {
        Some(left) => patch.splice(
            left,
            left.span().end..update.node.span().end,
            format!(" = {}", local.name),
        ),
        None => patch.replace(update.node, format!("{} = {}", target.text(), local.name)),
    }
    patch.claim(Claim::Node(statement.id));
    Some(local.name)
}
