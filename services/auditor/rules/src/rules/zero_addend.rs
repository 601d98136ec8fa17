use crate::{
    Program,
    analysis::{
        bounds::is_zero,
        flow::{self, is_on_revert_path},
        value::same,
    },
    ast::{Kind, Node, Role, Type},
    finding::Draft,
    rewrite::{localize::stored_target, patch::Patch, statements::indent_unit},
};

rule! {
    /// Storage is loaded and written to add an amount that is often zero.
    ///
    /// ```diff
    /// -score[player] += points;
    /// -total += points;
    ///  if (points > 0) {
    /// +    score[player] += points;
    /// +    total += points;
    ///      emit Scored(points);
    /// ```
    ///
    /// Reported where the function itself tests the amount for zero, or sets it only on some paths. A share
    /// at a stored rate, such as `fees * liquidityFee / totalFees`, is reported only with a workload.
    "zero-addend", "1.3"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    let additions = program.live_nodes().filter_map(|node| Some((node, addend(program, node)?)));
    additions
        .filter_map(|(statement, amount)| match amount.variable().filter(|v| v.is_local()) {
            Some(local) => guard_run(program, statement, local),
            None => guard_share(program, statement, amount),
        })
        .collect()
}

/// What a statement adds to storage or takes from it, if it does nothing else and that may be zero.
fn addend<'p>(program: &'p Program, statement: Node<'p>) -> Option<Node<'p>> {
    let update = statement.update().filter(|_| statement.is_listed())?;
    let (target, value) = (stored_target(statement)?, update.value?.bare());
    let amount = match (update.operator, value.name(), value.operands()) {
        ("+" | "-", ..) => value,
        ("=", "+" | "-", Some((old, amount))) if value.is(Kind::Binary) && same(old, target) => {
            amount
        }
        _ => return None,
    };
    let is_plain = [target, amount].iter().all(|part| matches!(part.ty(), Type::Uint(_)))
        && program.is_free_to_move(target)
        && !is_on_revert_path(statement);
    (is_plain && program.facts_at(update.node).bounds(amount)?.low.is_zero()).then_some(amount)
}

/// The local that an `if` tests for being above zero, unless it only reverts.
fn tested(statement: Node<'_>) -> Option<Node<'_>> {
    let is_branch = statement.is(Kind::If) && flow::check(statement).is_none();
    let condition = statement.child(Role::Condition).filter(|_| is_branch)?.bare();
    let (amount, zero) = condition.operands().filter(|_| matches!(condition.name(), ">" | "!="))?;
    amount.variable().filter(|_| is_zero(zero))
}

fn guard_run<'p>(program: &'p Program, first: Node<'p>, amount: Node<'p>) -> Option<Draft<'p>> {
    let adds = |one: &Node<'p>| addend(program, *one).and_then(Node::variable) == Some(amount);
    if first.preceding().last().as_ref().is_some_and(adds) {
        return None;
    }
    let mut writes = amount.references().filter_map(Node::updated_by).map(|update| update.node);
    let may_be_skipped = |write: Node| {
        let statement = write.statement().filter(|_| write.repeated_by().is_none());
        statement.is_some_and(|one| {
            !one.is_listed() || one.parent().is_some_and(|block| block.role() == Role::Then)
        }) && !write.ancestors().any(|outer| outer.child(Role::Else).is_some())
    };
    let may_stay_zero = amount.parent().and_then(Node::declared).is_some()
        && amount.initial_value().is_none_or(is_zero)
        && writes.all(may_be_skipped);
    let is_tested = first.callable()?.subtree().any(|node| tested(node) == Some(amount));
    if !may_stay_zero && !is_tested {
        return None;
    }
    let run = Vec::from_iter([first].into_iter().chain(first.following().take_while(adds)));
    let next = run.last()?.following().next();
    let mut patch = Patch::default();
    let joined = next.filter(|next| tested(*next) == Some(amount));
    if joined.and_then(|branch| patch.move_into(&run, branch)).is_none() {
        patch.guard(&run, &format!("{} != 0", amount.name()));
    }
    let message = format!("storage is written even when `{}` is zero", amount.name());
    Some(Draft::new(first, first.text(), message, patch))
}

fn guard_share<'p>(
    program: &'p Program,
    statement: Node<'p>,
    share: Node<'p>,
) -> Option<Draft<'p>> {
    let (product, _) = share.operands().filter(|_| share.name() == "/")?;
    let at_stored_rate = product.name() == "*"
        && product.children().any(|factor| factor.variable().is_some_and(Node::is_stored));
    if !at_stored_rate || !program.is_repeatable(share) || share.file().has_comment(share.span()) {
        return None;
    }
    let update = statement.update().filter(|update| update.reads_target())?;
    let mut patch = Patch::default();
    let local = patch.local(program, statement, share, "added")?;
    let (name, unit) = (&local.name, indent_unit(statement));
    let lines = [
        format!("{} = {};", local.declaration, share.text()),
        format!("if ({name} != 0) {{"),
        format!("{unit}{} {}= {name};", update.target.text(), update.operator),
        "}".into(),
    ];
    patch.add_before(statement, &lines.each_ref().map(String::as_str));
    patch.remove(statement);
    patch.rely_on_text_of(statement);
    let message = format!("`{}` is written even when its share is zero", update.target.excerpt());
    Some(Draft::new(statement, statement.text(), message, patch).on_workload())
}
