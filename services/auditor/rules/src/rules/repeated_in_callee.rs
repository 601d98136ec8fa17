use std::collections::{BTreeMap, BTreeSet};

use crate::{
    Program,
    analysis::{
        flow::is_on_revert_path,
        value::{bound_key, key},
    },
    ast::{Kind, Node, Role},
    finding::Draft,
    rewrite::{
        patch::{Claim, Patch},
        reuse::{anchor_of, is_worth_keeping, unshadowed_holder},
    },
};

rule! {
    /// An internal function loads or works out a value that each of its callers has just had.
    ///
    /// ```diff
    ///  uint256 price = oracle.price(id);
    /// -if (price > 0) _settle(id);
    /// +if (price > 0) _settle(id, price);
    ///  …
    /// -function _settle(uint256 id) private {
    /// -    uint256 price = oracle.price(id);
    /// +function _settle(uint256 id, uint256 price) private {
    /// ```
    ///
    /// Only for a function whose calls are all in sight, and where nothing on the way may change the value.
    "repeated-in-callee", "1.2"
}

/// More callers would make a wide edit of a small saving.
const MOST_CALLS: usize = 4;

fn check(program: &Program) -> Vec<Draft<'_>> {
    let functions = program.live_callables().filter(|function| program.sees_all_calls(*function));
    functions.filter_map(|function| check_function(program, function)).flatten().collect()
}

fn check_function<'p>(program: &'p Program, function: Node<'p>) -> Option<Vec<Draft<'p>>> {
    let calls = calls_of(function)?;
    let body = function.body()?;
    let start = body.children().next()?;
    let mut by_value = BTreeMap::<String, Vec<Node>>::new();
    for node in body.subtree().filter(|node| is_worth_keeping(program, *node)) {
        let mut locals = node.subtree().filter_map(Node::variable).filter(|v| v.is_local());
        if locals.all(|local| local.role() == Role::Parameter && local.ty().is_value())
            && !program.disturbs(&program.between(start, node), node)
            && let Some(key) = key(node)
        {
            by_value.entry(key).or_default().push(node);
        }
    }
    let mut groups = Vec::from_iter(by_value.into_values());
    groups.sort_by_key(|uses| (std::cmp::Reverse(uses[0].size()), uses[0]));
    let (mut drafts, mut replaced) = (Vec::new(), Vec::<Node>::new());
    for mut uses in groups {
        uses.retain(|node| !replaced.iter().any(|outer| outer.contains(*node)));
        if let Some(draft) = pass_on(program, function, &calls, &uses) {
            drafts.push(draft);
            replaced.extend(uses);
        }
    }
    Some(drafts)
}

/// Its calls, if one more parameter can go into each, and no other function has its name.
fn calls_of(function: Node<'_>) -> Option<Vec<Node<'_>>> {
    let family = function.contract()?.derived().flat_map(Node::linearization);
    let mut members = family.flat_map(Node::children);
    if function.child(Role::Modifier).is_some()
        || members.any(|other| other != function && other.name() == function.name())
    {
        return None;
    }
    let calls = function.references().map(|name| {
        let call = name.parent().filter(|call| call.is(Kind::Call) && !call.is_irregular())?;
        let recurses = function.with_callees().contains(&call.callable()?);
        (name.is(Kind::Identifier) && name.role() == Role::Inner && !recurses).then_some(call)
    });
    calls.collect::<Option<Vec<_>>>().filter(|calls| (1..=MOST_CALLS).contains(&calls.len()))
}

fn pass_on<'p>(
    program: &'p Program,
    function: Node<'p>,
    calls: &[Node<'p>],
    uses: &[Node<'p>],
) -> Option<Draft<'p>> {
    // A check that cannot fail goes as a whole, by another rule.
    let is_needed =
        |node: Node<'p>| node.statement().is_some_and(|s| !program.always_passes(s, true));
    let value = *uses.iter().find(|node| !is_on_revert_path(**node) && is_needed(**node))?;
    let (body, mut patch) = (function.body()?, Patch::default());
    let (mut names, mut callers) = (BTreeMap::<Node, String>::new(), BTreeSet::new());
    for &call in calls {
        let (source, anchor) = source_for(program, call, value)?;
        let name = match (names.get(&source), unshadowed_holder(source)) {
            (Some(name), _) => name.clone(),
            (None, Some(local)) => {
                patch.rely_on(Claim::Node(anchor.id));
                local.name().into()
            }
            // A second new local would get the same name.
            _ if !callers.insert(call.callable()) => return None,
            _ => {
                let local = patch.local(program, anchor, source, "cached")?;
                patch.add_before(anchor, &[&format!("{} = {};", local.declaration, source.text())]);
                patch.substitute(source, &local.name);
                local.name
            }
        };
        patch.take_stack(program, call.statement()?, 1)?;
        match call.arguments().last() {
            Some(last) => patch.insert(call, last.span().end, format!(", {name}")),
            None => patch.insert(call, call.span().end - 1, &name),
        }
        names.insert(source, name);
    }

    let declared = unshadowed_holder(value).filter(|local| {
        let statement = local.parent().filter(|statement| statement.parent() == Some(body));
        let before = function.span().start..local.span().start;
        statement.is_some() && !local.file().mentions(before, local.name())
    });
    let (name, declaration) = match declared {
        Some(local) => {
            patch.take_stack(program, body, 1)?;
            patch.remove(local.parent()?);
            (local.name().to_owned(), local.text().to_owned())
        }
        None => {
            let local = patch.local(program, body, value, "cached")?;
            (local.name, local.declaration)
        }
    };
    for &node in uses.iter().filter(|node| declared.is_none() || **node != value) {
        patch.read_from(node, &name)?;
    }
    let file = function.file();
    match function.all(Role::Parameter).last() {
        Some(last) => {
            let (start, end) = (last.span().start, last.span().end);
            let gap = match file.starts_line(start) {
                true => format!("{}{}", file.newline(start), file.indent(start)),
                false => " ".into(),
            };
            patch.insert(function, end, format!(",{gap}{declaration}"));
        }
        None => {
            let open = file.code(function.span()).find(|token| token.text == "(")?;
            patch.insert(function, open.span().end, declaration);
        }
    }
    // Its list of parameters, and so each call, can take one change at a time.
    patch.claim(Claim::Node(function.id));
    patch.rely_on_storage_of(value);
    let message =
        format!("`{}` repeats what each caller of `{}` has", value.excerpt(), function.name());
    Some(Draft::new(value, value.text(), message, patch))
}

/// The caller's own evaluation of the callee's value, which still holds once the call begins, and the
/// statement that it is in.
fn source_for<'p>(
    program: &'p Program,
    call: Node<'p>,
    value: Node<'p>,
) -> Option<(Node<'p>, Node<'p>)> {
    let bindings = call.bindings()?;
    let is_faithful = |&(argument, parameter): &(Node, Node)| {
        !parameter.references().any(|name| value.contains(name))
            || (argument.type_name() == parameter.type_name() && program.is_repeatable(argument))
    };
    let wanted = bound_key(value, &bindings).filter(|_| bindings.iter().all(is_faithful))?;
    let earlier = call.callable()?.body()?.subtree().take_while(|node| *node != call);
    let mut alike = earlier.filter(|node| {
        node.kind() == value.kind()
            && node.updated_by().is_none()
            && !node.contains(call)
            && is_worth_keeping(program, *node)
            && key(*node).as_ref() == Some(&wanted)
    });
    alike.find_map(|source| {
        let anchor = anchor_of(program, source)?;
        let mut between = program.between(anchor, call);
        between.add(&program.effects_of_all(call.arguments()));
        let holds = anchor.parent()?.contains(call) && !program.disturbs(&between, source);
        holds.then_some((source, anchor))
    })
}
