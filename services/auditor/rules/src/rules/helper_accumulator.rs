use alloy_primitives::U256;

use crate::{
    Program,
    analysis::{
        counting::{counting_loop, start_of},
        effects::{Mark, Marks},
        flow::{is_jump, jumps_out},
        place::Place,
        value::same,
    },
    ast::{Kind, Node, Role, Type},
    finding::Draft,
    rewrite::{
        hoist::is_invariant,
        inline::{can_stand_for, is_portable, on_one_line, render, sole_callee},
        localize::{private_uses, stored_target},
        patch::Patch,
        statements::stands_alone,
    },
};

rule! {
    /// A loop calls a helper that writes the same value in storage on every trip.
    ///
    /// ```diff
    /// -for (uint256 i; i < count; ++i) issue();
    /// +uint256 newNext = next;
    /// +for (uint256 i; i < count; ++i) {
    /// +    holder[newNext++] = msg.sender;
    /// +}
    /// +next = newNext;
    /// +sold += count;
    /// -function issue() private { holder[next++] = msg.sender; sold++; }
    /// ```
    ///
    /// The helper's statements move into the loop, and a private helper with no other caller goes. Not reported
    /// if the loop calls out, or any other code in it uses the value.
    "helper-accumulator", "1.3"
}

/// In nodes. A larger helper is not worth a second copy.
const LARGEST_HELPER: usize = 120;

/// Stands for a statement whose line goes. No source has it.
const GONE: &str = "\0";

/// A statement of a loop that calls a helper.
struct Site<'p> {
    of: Node<'p>,
    statement: Node<'p>,
    helper: Node<'p>,
    /// The arguments that stand for their parameters. The others get a local.
    direct: Vec<(Node<'p>, Node<'p>)>,
    declared: Vec<(Node<'p>, Node<'p>)>,
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    let statements = program.live_nodes().filter(|node| node.is(Kind::ExpressionStatement));
    statements.filter_map(|statement| write_once(program, &site(program, statement)?)).collect()
}

fn site<'p>(program: &'p Program, statement: Node<'p>) -> Option<Site<'p>> {
    let of = statement.repeated_by().filter(|of| of.is_listed() && stands_alone(*of))?;
    let is_at_top = match statement.is_listed() {
        true => statement.parent() == of.body() && stands_alone(statement),
        false => Some(statement) == of.body() && !of.is(Kind::DoWhile),
    };
    let call = statement.inner().filter(|_| is_at_top)?;
    let (helper, caller) = (sole_callee(call)?, statement.callable()?);
    let body = helper.body()?;
    let (direct, declared): (Vec<_>, Vec<_>) =
        call.bindings()?.into_iter().partition(|&(argument, parameter)| {
            can_stand_for(program, argument, parameter)
                && !program.disturbs(program.effects(call), argument)
        });
    let mut locals = (body.subtree().filter(|node| node.is(Kind::Variable)))
        .chain(declared.iter().map(|(_, parameter)| *parameter));
    let can_declare = |(_, parameter): &(Node, Node)| {
        parameter.ty().is_value() && !parameter.name().is_empty() && is_portable(*parameter, call)
    };
    let is_plain = body.size() <= LARGEST_HELPER
        && helper.child(Role::Result).is_none()
        && !body.subtree().any(|node| node.is(Kind::Return))
        && !helper.with_callees().contains(&caller)
        && !locals.any(|local| caller.file().mentions(caller.span(), local.name()))
        && declared.iter().all(can_declare)
        && is_portable(body, call)
        && !jumps_out(of)
        && !program.effects(of).marks.any(&[Mark::Calls, Mark::Halts]);
    is_plain.then_some(Site { of, statement, helper, direct, declared })
}

/// For each value that only the helper uses, and that lies in one place on all trips, its uses.
fn accumulators<'p>(program: &'p Program, site: &Site<'p>) -> Option<Vec<Vec<Node<'p>>>> {
    let (body, whole) = (site.helper.body()?, program.effects(site.of));
    let beside = site.of.children().chain(site.of.body()?.children());
    let beside =
        beside.filter(|code| !code.contains(site.statement) && !site.statement.contains(*code));
    let rest = program.effects_of_all(beside.chain(site.statement.inner()?.arguments()));
    let stays = |local: Node| {
        site.direct.iter().any(|&(argument, to)| to == local && !program.disturbs(whole, argument))
    };
    let mut found = Vec::<Vec<Node>>::new();
    let updates =
        body.subtree().filter(|node| matches!(node.kind(), Kind::Assignment | Kind::Unary));
    for target in updates.filter_map(stored_target) {
        let place = Place::of(target)?;
        let mut locals = target.subtree().filter_map(Node::variable).filter(|v| v.is_local());
        if !found.iter().any(|uses| same(uses[0], target))
            && !matches!(target.ty(), Type::UserValue(_))
            && locals.all(stays)
            && program.is_free_to_move(target)
            && !program.redirects(whole, target)
            && !program.may_read(&rest, &place)
            && !program.may_write(&rest, &place)
        {
            found.extend(private_uses(program, &[body], target));
        }
    }
    (!found.is_empty()).then_some(found)
}

/// The local that holds the number of trips, if the loop is sure to make one.
fn trips<'p>(program: &'p Program, of: Node<'p>) -> Option<Node<'p>> {
    let counting = counting_loop(of).filter(|counting| of.contains(counting.counter))?;
    let limit = counting.limit.variable().filter(|limit| limit.is_local())?;
    // Nothing shows that a caller who reads a result does not use `STATICCALL`.
    let answers = |caller: &Node| caller.child(Role::Result).is_some() || caller.is_fallback();
    let runs = start_of(counting.counter)? == U256::ZERO
        && limit.ty().max() <= counting.counter.ty().max()
        && is_invariant(program, counting.limit, of)
        && !program.facts_at(of).bounds(counting.limit)?.low.is_zero()
        && !of.subtree().any(is_jump)
        && !of.callable()?.with_callers().iter().any(answers);
    runs.then_some(limit)
}

fn write_once<'p>(program: &'p Program, site: &Site<'p>) -> Option<Draft<'p>> {
    let Site { of, statement, helper, .. } = *site;
    let (body, accumulators) = (helper.body()?, accumulators(program, site)?);
    let trips = trips(program, of);
    let only_overflows = program.failures(of).commute_with(Marks::of(&[Mark::Overflows]));
    let mut patch = Patch::default();
    let (mut replaced, mut loads, mut stores) = (Vec::<(Node, String)>::new(), vec![], vec![]);
    for uses in &accumulators {
        let stored = on_one_line(&render(uses[0], &site.direct, &|_, _| None));
        let mut updates = uses.iter().filter_map(|node| node.updated_by());
        let certain = updates.find(|update| {
            update.node.as_statement().is_some_and(|statement| statement.parent() == Some(body))
                || is_index_of_top_write(update.node, body)
        });
        let step = certain.filter(|step| step.adds_one()).and_then(|step| step.node.as_statement());
        if let (Some(trips), Some(step), [counter]) = (trips, step, &uses[..])
            && *counter.ty() == Type::Uint(256)
            && only_overflows
            && stands_alone(step)
        {
            replaced.push((step, GONE.into()));
            stores.push(format!("{stored} += {};", trips.name()));
            patch.rely_on_storage_of(*counter);
            continue;
        }
        let local = patch.local(program, of, uses[0], "new")?;
        let name = local.name;
        if helper.file().mentions(helper.span(), &name) || replaced.iter().any(|(_, n)| *n == name)
        {
            return None;
        }
        loads.push(format!("{} = {stored};", local.declaration));
        stores.push(
            match (trips.is_some() && certain.is_some()) || program.always_writes(of.callable()?) {
                true => format!("{stored} = {name};"),
                false => format!("if ({name} != {stored}) {stored} = {name};"),
            },
        );
        replaced.extend(uses.iter().map(|node| (*node, name.clone())));
    }
    let locals = helper.subtree().filter(|node| node.is(Kind::Variable)).count();
    patch.take_stack(program, of, loads.len() + locals - site.direct.len())?;

    let text = render(body, &site.direct, &|node, _| {
        replaced.iter().find(|(old, _)| *old == node).map(|(_, new)| new.clone())
    });
    let declarations = (site.declared.iter())
        .map(|(argument, parameter)| format!("{} = {};", parameter.text(), argument.text()));
    let lines = Vec::from_iter(declarations.chain(lines_of(&text, body)));
    patch.add_before(of, &Vec::from_iter(loads.iter().map(String::as_str)));
    patch.expand(statement, &lines)?;
    patch.add_after(of, &Vec::from_iter(stores.iter().map(String::as_str)));
    if program.sees_all_calls(helper) && helper.references().count() == 1 {
        patch.remove_declaration(helper);
    }
    patch.reserve(of);
    patch.rely_on_call(statement.inner()?)?;
    let message = format!(
        "`{}` writes `{}` to storage on every trip of the loop",
        helper.name(),
        accumulators[0][0].excerpt()
    );
    Some(Draft::new(statement, helper.name(), message, patch))
}

/// Whether an update is the `n++` of a statement such as `owners[n++] = to;` directly in the body.
fn is_index_of_top_write(update: Node, body: Node) -> bool {
    let write = update.parent().filter(|_| update.role() == Role::Index).and_then(Node::updated_by);
    write.and_then(|write| write.node.as_statement()).is_some_and(|one| one.parent() == Some(body))
}

/// The lines between a body's braces, without its indentation or the statements that go.
fn lines_of(text: &str, body: Node) -> Vec<String> {
    let first = body.children().next().unwrap_or(body);
    let indent = body.file().indent(first.span().start);
    let lines = text[1..text.len() - 1].lines().map(|line| {
        let line = line.strip_prefix(indent).unwrap_or(line.trim_start());
        line.strip_prefix(GONE)
            .and_then(|rest| rest.strip_prefix(';'))
            .map_or(line, str::trim_start)
            .trim_end()
            .to_owned()
    });
    lines.filter(|line| !line.is_empty()).collect()
}
