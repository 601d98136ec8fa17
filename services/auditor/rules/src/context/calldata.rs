//! Which malformed arguments are refused. A copy to memory checks every item and offset on entry,
//! while calldata is checked only where it is read.

use super::{Hazard, HazardKind, change::Change, dirty_bits::is_narrow};
use crate::{
    Program,
    analysis::{
        counting::{counting_loop, start_of},
        facts::Relation,
        flow::{is_jump, is_on_revert_path},
        paths::{Guards, always_runs_body, definition, guards, spelling},
        value::key,
    },
    ast::{Kind, Location, Node, Role, Type},
};

pub fn hazard<'p>(change: &Change<'p>, old: Node<'p>, new: Node<'p>) -> Option<Hazard> {
    let mut parameters = old.all(Role::Parameter).zip(new.all(Role::Parameter));
    let decodes_otherwise =
        |(ours, theirs): (Node<'p>, Node<'p>)| match (ours.ty().location(), theirs.ty().location())
        {
            (Some(Location::Memory), Some(Location::Calldata)) => !is_checked(change.after, theirs),
            (Some(Location::Calldata), Some(Location::Memory)) => !is_checked(change.before, ours),
            _ => false,
        };
    let (before, after) = (reads(old), reads(new));
    let differs = (old.is_exposed() && parameters.any(decodes_otherwise))
        || has_read_of_its_own(&before, &after)
        || has_read_of_its_own(&after, &before);
    (differs && validates(change.before)).then(|| HazardKind::CalldataValidation.at(old))
}

/// The first ABI coder cleans what the second refuses.
fn validates(program: &Program) -> bool {
    let asks = |text: &str| text.contains("ABIEncoderV2") || text.contains("abicoder");
    program.compiler.since(8, 0) || program.tree.files().any(|file| asks(&file.text))
}

/// A type's name, and those of all its parts.
fn parts(ty: Node<'_>) -> Vec<Node<'_>> {
    let (mut parts, mut structs, mut pending) = (Vec::new(), Vec::new(), vec![ty]);
    while let Some(next) = pending.pop() {
        for name in next.subtree().filter(|node| node.is(Kind::TypeName)) {
            parts.push(name);
            let inner = name.target().filter(|t| t.is(Kind::Struct) && !structs.contains(t));
            structs.extend(inner);
            pending.extend(inner);
        }
    }
    parts
}

fn has_narrow_part(ty: Node) -> bool {
    parts(ty).into_iter().any(|part| is_narrow(part) || !part.ty().function_kind().is_empty())
}

/// Reading through an offset never checks it as the decoder does: a negative one passes.
fn has_offsets(ty: Node) -> bool {
    parts(ty).iter().skip(1).any(|part| part.ty().is_dynamic())
}

/// Whether every call that succeeds has checked all of a parameter that stays in calldata.
fn is_checked<'p>(program: &'p Program, parameter: Node<'p>) -> bool {
    parameter.child(Role::Type).is_some_and(|ty| !has_offsets(ty)) && is_read(program, parameter, 0)
}

fn is_read<'p>(program: &'p Program, parameter: Node<'p>, depth: usize) -> bool {
    const MOST_CALLS: usize = 4;
    let (Some(ty), Some(function)) = (parameter.child(Role::Type), parameter.parent()) else {
        return false;
    };
    let uses = parameter.references().collect();
    !has_narrow_part(ty)
        || (depth < MOST_CALLS
            && always_runs_body(function)
            && !parameter.is_reassigned()
            && !parameter.references().any(|name| program.may_halt_before(function, name))
            && read_all(program, uses, ty, &Guards::new(), depth))
}

/// Whether these uses of a value read every narrow part of it, on each path that `scope` guards.
fn read_all<'p>(
    program: &'p Program,
    mut uses: Vec<Node<'p>>,
    ty: Node<'p>,
    scope: &Guards,
    depth: usize,
) -> bool {
    let pointers = uses.iter().filter_map(|value| value.parent()?.declared());
    let pointers = pointers.filter(|v| v.ty().is_in(Location::Calldata) && !v.is_reassigned());
    uses.extend(pointers.flat_map(Node::references).collect::<Vec<_>>());
    let reads_whole = |value: &Node<'p>| {
        let Some(call) = value.parent() else { return false };
        let passed_on = |(argument, parameter): (Node<'p>, Node<'p>)| {
            argument == *value
                && parameter.ty().is_in(Location::Calldata)
                && parameter.parent().is_some_and(|callee| callee.overrides().is_empty())
                && is_read(program, parameter, depth + 1)
        };
        let is_whole = match call.call_kind() {
            _ if ty.ty().is_value() => !value.is(Kind::Assembly) && value.as_statement().is_none(),
            "internal" => call.bindings().into_iter().flatten().any(passed_on),
            _ => encodes(call),
        };
        is_whole && guards(*value) == *scope
    };
    if !has_narrow_part(ty) || uses.iter().any(reads_whole) {
        return true;
    }
    let accesses = || uses.iter().filter_map(|value| value.accessed_by());
    if let Some(structure) = ty.target().filter(|target| target.is(Kind::Struct)) {
        return structure.children().all(|field| {
            let uses = accesses().filter(|access| access.target() == Some(field)).collect();
            field.child(Role::Type).is_some_and(|ty| read_all(program, uses, ty, scope, depth))
        });
    }
    let Some(item) = ty.child(Role::Type).filter(|_| matches!(ty.ty(), Type::Array { .. })) else {
        return false;
    };
    accesses().filter_map(|access| Some((access, loop_over(program, access)?))).any(|(_, of)| {
        let uses = accesses().filter(|access| loop_over(program, *access) == Some(of)).collect();
        guards(of) == *scope
            && of.body().is_some_and(|body| read_all(program, uses, item, &guards(body), depth))
    })
}

/// Encoding checks every item of an argument.
fn encodes(call: Node) -> bool {
    let kind = call.call_kind();
    matches!(kind, "event" | "external" | "creation" | "delegatecall")
        || kind.starts_with("abiencode")
}

/// The loop that takes this index through every item of its array, with no way out.
fn loop_over<'p>(program: &'p Program, access: Node<'p>) -> Option<Node<'p>> {
    let index = access.child(Role::Index)?.variable()?;
    let counts =
        |of: &Node<'p>| of.is_loop() && counting_loop(*of).is_some_and(|c| c.counter == index);
    let of = access.ancestors().find(counts)?;
    let limit = counting_loop(of)?.limit;
    let cached = limit.variable().filter(|local| local.is_local() && !local.is_reassigned());
    let limit = key(cached.and_then(definition).unwrap_or(limit))?;
    let length = format!("{}.length", key(access.inner()?)?);
    let is_whole = limit == length || program.facts_at(of).state(&limit, Relation::Equal, &length);
    let starts_at_zero = start_of(index)?.is_zero()
        && index.references().filter(|name| name.updated_by().is_some()).count() == 1;
    (is_whole && starts_at_zero && !of.subtree().any(is_jump)).then_some(of)
}

/// A use of an argument, which may check it if it is in calldata.
struct Read {
    spelling: String,
    is_encoded: bool,
    guards: Guards,
    checks: bool,
}

fn reads(code: Node) -> Vec<Read> {
    let read = |name: Node| {
        let variable = name.variable().filter(|v| name.is(Kind::Identifier) && v.is_local())?;
        let (location, ty) = (variable.ty().location()?, variable.child(Role::Type)?);
        let is_part = |access: &Node| access.ty().function_kind().is_empty();
        let whole =
            std::iter::successors(Some(name), |part| part.accessed_by().filter(is_part)).last()?;
        let is_pointer =
            whole.parent()?.declared().is_some_and(|v| v.ty().location() == Some(location));
        let checks = match whole.ty().location() {
            None if has_offsets(ty) => whole.measured() != Some(name),
            None => is_narrow(whole) && has_narrow_part(ty),
            Some(_) => !is_pointer && (has_narrow_part(ty) || has_offsets(ty)),
        };
        (location != Location::Storage && !is_on_revert_path(name)).then(|| Read {
            spelling: spelling(whole),
            is_encoded: whole.ty().location().is_some() && whole.parent().is_some_and(encodes),
            guards: guards(whole),
            checks: checks && location == Location::Calldata,
        })
    };
    code.subtree().filter_map(read).collect()
}

/// Whether one side reads calldata on a path where the other does not.
fn has_read_of_its_own(ours: &[Read], theirs: &[Read]) -> bool {
    ours.iter().filter(|read| read.checks).any(|read| {
        !theirs.iter().any(|t| {
            (&t.spelling, t.is_encoded) == (&read.spelling, read.is_encoded)
                && t.guards.is_subset(&read.guards)
        })
    })
}
