use crate::{
    Program,
    analysis::flow,
    ast::{Kind, Node, Role},
    finding::Draft,
    rewrite::patch::Patch,
};

rule! {
    /// A check that cannot fail, because of an earlier check, a modifier, its callers or the types.
    ///
    /// ```diff
    ///  require(amount >= 100, "too small");
    /// -require(amount > 0, "zero");
    /// ```
    ///
    /// Not reported if the check has side effects, or anything in between may change what it reads.
    "repeated-check", "4.2"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    let statements = program.live_nodes().filter(|node| node.is_listed());
    statements.filter_map(|statement| drop_check(program, statement)).collect()
}

fn drop_check<'p>(program: &'p Program, statement: Node<'p>) -> Option<Draft<'p>> {
    let (condition, passes_with) = flow::check(statement)?;
    // `require` evaluates its message whether or not it needs it.
    let mut message = condition.following().filter(|_| !statement.is(Kind::If));
    let is_idle = |part: Node| {
        let arguments = if part.call_kind() == "error" { part.arguments() } else { vec![part] };
        arguments
            .into_iter()
            .all(|value| program.effects(value).is_inert() && program.is_total(value))
    };
    if condition.is_compile_time() || !program.is_repeatable(condition) || !message.all(is_idle) {
        return None;
    }
    let facts = program.facts_at(condition);
    let cannot_fail =
        |part: Node<'p>| facts.has_evaluated(part) || program.failures(part).is_empty();
    let compares =
        |node: Node| node.is(Kind::Binary) && node.name().starts_with(['<', '>', '=', '!']);
    let bare = condition.bare();
    let is_implied = facts.imply(condition, passes_with)
        && (cannot_fail(bare) || (compares(bare) && bare.children().all(cannot_fail)));
    if !is_implied && every_caller_checks(program, condition, passes_with) != Some(true) {
        return None;
    }
    let mut patch = Patch::default();
    patch.remove(statement);
    let message = format!("`{}` is always {passes_with} here", condition.excerpt());
    Some(Draft::new(statement, condition.text(), message, patch))
}

fn every_caller_checks<'p>(program: &'p Program, condition: Node<'p>, value: bool) -> Option<bool> {
    let function = condition
        .callable()
        .filter(|f| program.sees_all_calls(*f) && f.child(Role::Modifier).is_none())?;
    let start = function.body()?.children().next()?;
    let checks = |name: Node<'p>| {
        let call = name
            .parent()
            .filter(|call| name.role() == Role::Inner && call.callable() != Some(function))?;
        let bindings = call.bindings()?;
        let as_given = bindings.iter().all(|(argument, parameter)| argument.ty() == parameter.ty());
        Some(as_given && program.facts_at(call).has_seen_in_callee(condition, value, &bindings))
    };
    Some(
        function.references().next().is_some()
            && !program.disturbs(&program.between(start, condition), condition)
            && function.references().all(|name| checks(name) == Some(true)),
    )
}
