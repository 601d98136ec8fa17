use crate::{
    Program,
    analysis::chains::Chain,
    ast::{Kind, Node, Role},
    finding::Draft,
    rewrite::{
        inline::{grouped, on_one_line, render},
        patch::{Claim, Patch},
        statements::{stands_alone, start_with_comments},
    },
};

rule! {
    /// A local is loaded from storage on paths that never use it.
    ///
    /// ```diff
    /// -uint256 rate = feeRate;
    ///  if (taxed) {
    /// +    uint256 rate = feeRate;
    ///      fee = amount * rate / 100;
    /// ```
    ///
    /// The load moves into its branch, past an early `return`, or into the operand of `&&` or `||` that uses
    /// it. It must be unable to fail, with nothing in between that may change it. Where that operand comes
    /// first, it moves to the end, which is reported only with a workload.
    "eager-load", "1.2"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    let locals = program.live_nodes().filter(|node| node.is_listed()).filter_map(Node::declared);
    (locals.filter(|local| is_movable(program, *local)))
        .filter_map(|local| into_branch(program, local).or_else(|| into_operand(program, local)))
        .collect()
}

/// Whether a local keeps a value that could as well be worked out later in its block.
fn is_movable(program: &Program, local: Node) -> bool {
    let (Some(value), Some(statement)) = (local.initial_value(), local.parent()) else {
        return false;
    };
    let is_redeclared = |name: Node| {
        let mut later = statement.following().flat_map(Node::subtree);
        name.is(Kind::Identifier) && later.any(|n| n.is(Kind::Variable) && n.name() == name.name())
    };
    let start = statement.span().start;
    local.ty().is_value()
        && !local.is_reassigned()
        && !local.references().any(|name| name.is(Kind::Assembly))
        && statement.is_listed()
        && !local
            .file()
            .has_comment(start_with_comments(statement).min(start)..statement.span().end)
        && program.is_free_to_move(value)
        && !value.subtree().any(is_redeclared)
}

fn holds_until(program: &Program, local: Node, place: Node) -> bool {
    let (value, statement) = (local.initial_value(), local.parent());
    value.zip(statement).is_some_and(|(value, statement)| {
        place.repeated_by() == statement.repeated_by()
            && !program.disturbs(&program.between(statement, place), value)
    })
}

fn into_branch<'p>(program: &'p Program, local: Node<'p>) -> Option<Draft<'p>> {
    let (statement, value) = (local.parent()?, local.initial_value()?);
    let uses = |code: &Node| local.references().any(|name| code.contains(name));
    let user =
        statement.following().find(uses).filter(|_| program.effects(value).reads_storage())?;
    let holds_all = |block: &Node| {
        block.is(Kind::Block) && user.is(Kind::If) && local.references().all(|n| block.contains(n))
    };
    let passed = statement.following().take_while(|later| *later != user);
    let returns = || passed.flat_map(Node::subtree).any(|node| node.is(Kind::Return));
    let place = match user.children().find(holds_all) {
        Some(branch) => branch.children().next()?,
        None => returns().then_some(user)?,
    };
    // Until its declaration, its name may mean something else.
    let skipped = statement.extent().end..place.span().start;
    if !holds_until(program, local, place) || local.file().mentions(skipped, local.name()) {
        return None;
    }
    let mut patch = Patch::default();
    patch.remove(statement);
    patch.add_before(place, &[&on_one_line(&local.file().text[statement.extent()])]);
    // Nothing else may be declared there, since it may use this local.
    patch.reserve(place);
    patch.rely_on_text_of(value);
    Some(Draft::new(value, local.name(), message(local), patch))
}

fn into_operand<'p>(program: &'p Program, local: Node<'p>) -> Option<Draft<'p>> {
    let name = sole_use(local)?;
    let chain = Chain::around(name)?;
    let mut moved = vec![local];
    let mut at = 0;
    while let Some(value) = moved.get(at).and_then(|local| local.initial_value()) {
        let feeds = |one: &Node| {
            one.role() == Role::Declared
                && sole_use(*one).is_some()
                && is_movable(program, *one)
                && holds_until(program, *one, name)
        };
        moved.extend(
            value
                .subtree()
                .filter(|n| n.is(Kind::Identifier))
                .filter_map(Node::variable)
                .filter(feeds),
        );
        at += 1;
    }
    let values = Vec::from_iter(moved.iter().filter_map(|local| local.initial_value()));
    if !program.effects_of_all(values.iter().copied()).reads_storage()
        || !holds_until(program, local, name)
        || !moved.iter().all(|local| local.parent().is_some_and(stands_alone))
    {
        return None;
    }
    let mut patch = Patch::default();
    moved.iter().filter_map(|local| local.parent()).for_each(|one| patch.remove(one));
    values.iter().for_each(|value| patch.rely_on_text_of(*value));
    let at = local.initial_value()?;
    let (first, others) = chain.operands.split_first()?;
    if !first.contains(name) {
        patch.replace(name, written_out(name, &moved));
        patch.claim(Claim::Precedence(name.id));
        return Some(Draft::new(at, local.name(), message(local), patch));
    }
    chain.operands.iter().all(|operand| program.is_free_to_move(*operand)).then_some(())?;
    let others = others.iter().map(|operand| operand.text().to_owned());
    let texts = Vec::from_iter(others.chain([written_out(*first, &moved)]));
    patch.rearrange(&chain, &chain.operands, &texts)?;
    Some(Draft::new(at, local.name(), message(local), patch).on_workload())
}

/// The only use of a local, if its value could stand there with the same type.
fn sole_use(local: Node<'_>) -> Option<Node<'_>> {
    let [name] = Vec::from_iter(local.references())[..] else { return None };
    (local.initial_value()?.type_name() == local.type_name()).then_some(name)
}

fn written_out<'p>(code: Node<'p>, locals: &[Node<'p>]) -> String {
    on_one_line(&render(code, &[], &|name, _| {
        let local = locals
            .iter()
            .find(|local| name.is(Kind::Identifier) && name.target() == Some(**local))?;
        let value = local.initial_value()?.bare();
        Some(grouped(written_out(value, locals), value, name))
    }))
}

fn message(local: Node) -> String {
    format!("`{}` is loaded from storage on paths that do not use it", local.name())
}
