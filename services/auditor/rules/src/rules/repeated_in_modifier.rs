use crate::{
    Program,
    analysis::{
        effects::Mark,
        flow::{self, is_on_revert_path},
        value::{Bindings, bound_key, key},
    },
    ast::{Kind, Node, Role},
    finding::Draft,
    rewrite::{
        inline::{bind, is_portable, on_one_line, render, sole_callee},
        patch::{Claim, Patch},
        reuse::{anchor_of, is_worth_keeping},
    },
};

rule! {
    /// A modifier's check asks another contract for a value, and the function asks again.
    ///
    /// ```diff
    /// -function sell(uint256 id) external priced(id) {
    /// -    owed += oracle.price(id);
    /// +function sell(uint256 id) external {
    /// +    uint256 price = oracle.price(id);
    /// +    require(price > 0, "no price");
    /// +    owed += price;
    /// ```
    ///
    /// Only for a function's last modifier, if that does nothing but check. A repeated load alone is not
    /// reported: it saves about 100 gas, which is not worth hiding a guard such as `onlyOwner`.
    "repeated-in-modifier", "1.2"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    program.live_callables().filter_map(|function| check_function(program, function)).collect()
}

fn check_function<'p>(program: &'p Program, function: Node<'p>) -> Option<Draft<'p>> {
    let invocation = function.all(Role::Modifier).last()?;
    let modifier = sole_callee(invocation)?.body()?;
    let statements = Vec::from_iter(modifier.children());
    let (placeholder, checks) = statements.split_last()?;
    let only_checks = |statement: &Node| {
        flow::check(*statement).is_some()
            && program.effects(*statement).is_inert()
            && !statement.file().has_comment(statement.extent())
    };
    // An earlier modifier may run the body twice, and an argument is evaluated anew each time.
    let bindings = bind(program, invocation, &[])?;
    let start = function.body()?.children().next()?;
    if !placeholder.is(Kind::Placeholder)
        || !checks.iter().all(only_checks)
        || !is_portable(modifier, start)
    {
        return None;
    }
    let values = checks.iter().flat_map(|check| check.subtree());
    let mut calls = values.filter(|value| {
        value.is(Kind::Call)
            && is_worth_keeping(program, *value)
            && program.effects(*value).has(Mark::Outside)
    });
    calls.find_map(|value| share(program, invocation, checks, &bindings, value))
}

fn share<'p>(
    program: &'p Program,
    invocation: Node<'p>,
    checks: &[Node<'p>],
    bindings: &Bindings<'p>,
    value: Node<'p>,
) -> Option<Draft<'p>> {
    let (wanted, anchor) = (bound_key(value, bindings)?, anchor_of(program, value)?);
    let (file, function) = (invocation.file(), invocation.parent()?);
    let start = function.body()?.children().next()?;
    let again: Vec<_> = (function.body()?.subtree())
        .filter(|node| node.is(Kind::Call) && key(*node).as_ref() == Some(&wanted))
        .filter(|node| node.as_statement().is_none() && !node.parent().is_some_and(is_try))
        .filter(|node| !program.disturbs(&program.between(start, *node), *node))
        .collect();
    let shown = *again.iter().find(|node| !is_on_revert_path(**node))?;
    (checks.contains(&anchor)).then_some(())?;

    let mut patch = Patch::default();
    let local = patch.local(program, start, shown, "cached")?;
    let mut lines = Vec::new();
    for &check in checks {
        if check == anchor {
            let value = render(value, bindings, &|_, _| None);
            lines.push(on_one_line(&format!("{} = {value};", local.declaration)));
        }
        let text = render(check, bindings, &|node, bindings| {
            let is_shared = check >= anchor && bound_key(node, bindings).as_ref() == Some(&wanted);
            is_shared.then(|| local.name.clone())
        });
        let end = &check.file().text[check.span().end..check.extent().end];
        lines.push(on_one_line(&(text + end)));
    }
    patch.add_before(start, &Vec::from_iter(lines.iter().map(String::as_str)));
    again.iter().for_each(|node| patch.substitute(*node, &local.name));
    let previous = file.tokens(function.span().start..invocation.span().start).last()?;
    (!previous.is_comment()).then_some(())?;
    patch.splice(invocation, previous.span().end..invocation.span().end, "");
    // Nothing else may come before the checks, or lean on them as a modifier's.
    patch.reserve(function.body()?);
    patch.claim(Claim::Node(function.id));
    patch.rely_on_call(invocation)?;
    let message = format!(
        "`{}` repeats a call that `{}` makes",
        shown.excerpt(),
        invocation.callee()?.name()
    );
    Some(Draft::new(shown, shown.text(), message, patch))
}

fn is_try(statement: Node) -> bool {
    statement.is(Kind::Try)
}
