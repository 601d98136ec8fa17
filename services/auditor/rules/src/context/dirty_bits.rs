//! What assembly sees and Solidity does not: the high bits of a narrow value.

use std::collections::BTreeSet;

use super::{Hazard, HazardKind};
use crate::{
    analysis::{
        layout::{SLOT_BYTES, size},
        paths::spelling,
    },
    ast::{Kind, Mutability, Node, Role, Type},
};

pub fn hazard<'p>(old: Node<'p>, new: Node<'p>) -> Option<Hazard> {
    let around: BTreeSet<_> = old.with_callers().into_iter().flat_map(Node::with_callees).collect();
    let result_is_seen = around.iter().any(|code| seen_by_assembly(*code).next().is_some());
    (exposures(old, result_is_seen) != exposures(new, result_is_seen))
        .then(|| HazardKind::DirtyBits.at(old))
}

/// The two code generators clean values at different points.
pub fn with_other_code_generator(code: Node) -> Option<Hazard> {
    let is_made_here = |(_, origin): &(String, String)| origin != ARGUMENT;
    exposures(code, false).iter().any(is_made_here).then(|| HazardKind::DirtyBits.at(code))
}

const ARGUMENT: &str = "an argument";

pub fn is_narrow(node: Node) -> bool {
    node.ty().is_value() && size(node) < SLOT_BYTES
}

/// The narrow variables that assembly in this code reads.
fn seen_by_assembly(code: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let read = code.subtree().filter_map(Node::assembly).flat_map(|block| block.read_variables());
    read.map(move |id| code.at(id)).filter(|variable| is_narrow(*variable) && !variable.is_stored())
}

/// Each way from this function to assembly, with where dirty bits on it may come from.
fn exposures(code: Node, result_is_seen: bool) -> Vec<(String, String)> {
    let mut found = Vec::new();
    let mut add = |way: String, value: Node| {
        let mut origins = BTreeSet::new();
        trace(value, &mut BTreeSet::new(), &mut origins);
        found.extend(origins.into_iter().map(|origin| (way.clone(), origin)));
    };
    BTreeSet::from_iter(seen_by_assembly(code)).into_iter().for_each(|v| add(v.name().into(), v));
    for call in code.subtree() {
        let name = match call.kind() {
            Kind::Call if call.calls_pointer() => call,
            Kind::Call if call.call_kind() == "internal" => call.inner().unwrap_or(call),
            Kind::Invocation | Kind::Binary | Kind::Unary => call,
            _ => continue,
        };
        let mut run = name.callees().into_iter().flat_map(Node::with_callees);
        if run.any(|callee| seen_by_assembly(callee).next().is_some()) {
            let bound = name.inner().filter(|_| name.is(Kind::Member));
            let values = bound.into_iter().chain(call.children().filter(|part| *part != name));
            values.enumerate().for_each(|(at, value)| add(format!("{} {at}", name.name()), value));
        }
    }
    if result_is_seen && is_called_internally(code) {
        results(code).for_each(|value| add("its result".into(), value));
    }
    found.sort();
    found
}

fn is_called_internally(code: Node) -> bool {
    let mut names = code.overrides().into_iter().chain([code]).flat_map(Node::references);
    !code.is_exposed() || names.any(|name| name.ty().function_kind() == "internal")
}

fn results(function: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let returned = function.subtree().filter(|node| node.is(Kind::Return)).filter_map(Node::inner);
    function.all(Role::Result).chain(returned)
}

/// Finds what may leave the high bits of a value set. Storage, memory, the ABI decoder and checked
/// arithmetic all clean them.
fn trace<'p>(value: Node<'p>, seen: &mut BTreeSet<Node<'p>>, origins: &mut BTreeSet<String>) {
    let node = value.variable().unwrap_or(value.bare());
    let is_tuple = *node.ty() == Type::Other && matches!(node.kind(), Kind::Tuple | Kind::Call);
    if !(is_narrow(node) || is_tuple) || !seen.insert(node) {
        return;
    }
    let mut sources = Vec::new();
    match (node.kind(), node.call_kind()) {
        (Kind::Variable, _) if node.is_local() => {
            if node.role() == Role::Parameter && node.parent().is_some_and(is_called_internally) {
                origins.insert(ARGUMENT.into());
            }
            sources.extend(node.parent().and_then(|declaration| declaration.child(Role::Value)));
            sources
                .extend(node.references().filter_map(Node::updated_by).map(|update| update.node));
            let mut blocks = node.references().filter_map(Node::assembly);
            if blocks.any(|block| block.assigned().any(|id| id == node.id)) {
                origins.insert("assembly".into());
            }
            // A tuple's assignment has no type to go by.
            let values = node.references().filter_map(Node::updated_by).filter_map(|u| u.value);
            sources.extend(values.filter(|value| *value.ty() == Type::Other));
        }
        (Kind::Variable, _) if node.mutability() == Mutability::Constant => {
            sources.extend(node.initial_value());
        }
        (Kind::Call, "internal") => {
            let name = node.inner().filter(|_| !node.calls_pointer()).unwrap_or(node);
            sources.extend(name.callees().into_iter().flat_map(results));
            sources.extend(node.arguments());
        }
        (Kind::Call, "wrap" | "unwrap") => sources.extend(node.arguments()),
        (Kind::Call, _) => match node.converted().filter(|inner| inner.ty().is_value()) {
            Some(inner) if size(inner) > size(node) => {
                // Widening has cleaned a value that is only narrowed again.
                let is_clean = inner.converted().is_some_and(|first| size(first) <= size(node));
                origins
                    .extend((!is_clean).then(|| format!("{} of {}", size(node), spelling(inner))));
            }
            Some(inner) if size(inner) == size(node) => sources.push(inner),
            _ => {}
        },
        (Kind::Conditional | Kind::Tuple, _) => sources.extend(node.children()),
        (Kind::Assignment, _) if node.name() == "=" => sources.extend(node.child(Role::Right)),
        (Kind::Binary | Kind::Unary | Kind::Assignment, _) if *node.ty() != Type::Bool => {
            let operator = node.update().map_or(node.name(), |update| update.operator);
            let wraps = if node.in_unchecked() { "unchecked " } else { "" };
            origins.insert(format!("{wraps}{operator}"));
        }
        _ => {}
    }
    sources.into_iter().for_each(|source| trace(source, seen, origins));
}
