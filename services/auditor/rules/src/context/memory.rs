//! Assembly that uses memory which it does not own, where any edit in the same call may move what lies
//! there or leave something else behind; and assembly whose use of memory cannot be followed.

use super::{
    Hazard, HazardKind,
    assembly::{is_self_contained, number, prepares, reads_unwritten, writes_into_heap},
    calls::{Entry, place_of},
    change::Change,
};
use crate::ast::{Assembly, Kind, Location, Mutability, Node, Word};

pub fn hazard<'p>(change: &Change<'p>, entry: &Entry<'p>) -> Option<Hazard> {
    let rebuilt = change.settings_differ().then_some(entry.contract);
    let edited = change.first_in(entry.code()).or(rebuilt)?;
    let blocks = || entry.code().flat_map(Node::subtree).filter_map(|n| Some((n, n.assembly()?)));
    if let Some((node, _)) = blocks().find(|&(node, block)| trespasses(node, block)) {
        let why = format!("{} does so", place_of(node));
        return Some(HazardKind::MemoryLayout.at(edited).because(&why));
    }
    let open = blocks().filter(|&(node, block)| !is_self_contained(node, block));
    let open: Vec<_> = open.map(|(node, _)| node).collect();
    let why = format!("{} works with raw addresses", place_of(*open.first()?));
    Some(HazardKind::MemoryLayout.at(in_contact(change, entry, &open)?).because(&why))
}

/// An edit that runs one of these blocks, or handles arrays that they may have forged or point into.
fn in_contact<'p>(change: &Change<'p>, entry: &Entry<'p>, open: &[Node<'p>]) -> Option<Node<'p>> {
    let is_contact = |node: Node<'p>| {
        open.contains(&node) || node.ty().location().is_some_and(|at| at != Location::Storage)
    };
    let meets = |&(old, new): &(Node<'p>, Option<Node<'p>>)| match new {
        Some(new) if old.is_code() => {
            old.text() != new.text()
                && old.with_callees().into_iter().flat_map(Node::subtree).any(is_contact)
        }
        Some(_) if old.is(Kind::Struct) => entry
            .code()
            .flat_map(Node::subtree)
            .any(|node| is_contact(node) && node.has_nested_references()),
        // Construction keeps immutables in memory.
        Some(new) => entry.function.is_none() && new.mutability() == Mutability::Immutable,
        None => false,
    };
    let allocates_otherwise = change.before.compiler.via_ir != change.after.compiler.via_ir;
    (change.among(entry.code()).find(meets).map(|(old, _)| old))
        .or(allocates_otherwise.then_some(entry.contract))
}

fn trespasses(node: Node, block: &Assembly) -> bool {
    let goes_on = !block.uses("return") && !block.uses("revert");
    block.uses("msize")
        || (goes_on && writes_into_heap(block))
        || reads_unwritten(block)
        || reads_past_end(node, block)
        || trusts_answer(node, block)
}

fn names_memory(node: Node, words: &[Word]) -> bool {
    words.iter().filter_map(|word| word.variable).any(|id| node.at(id).ty().is_in(Location::Memory))
}

/// A read at a fixed offset in an array or string whose length the function never looks at. If it
/// is too short, the read gives whatever was allocated next.
fn reads_past_end(node: Node, block: &Assembly) -> bool {
    let is_measured = |array: Node| {
        array.references().any(|name| match name.assembly() {
            Some(block) => block
                .calls("mload")
                .any(|read| matches!(read[..], [[word]] if word.variable == Some(array.id))),
            None => {
                let bytes = name.parent().filter(|cast| cast.converted().is_some()).unwrap_or(name);
                bytes.accessed_by().and_then(Node::measured).is_some()
            }
        })
    };
    block.calls("mload").any(|read| {
        let [[add, _, a, _, b, _]] = read[..] else { return false };
        [(a, b), (b, a)].into_iter().any(|(array, offset)| {
            let array = array.variable.map(|id| node.at(id));
            &*add.text == "add"
                && number(std::slice::from_ref(offset)).is_some()
                && array.is_some_and(|array| {
                    array.ty().is_in(Location::Memory)
                        && array.ty().is_dynamic()
                        && !is_measured(array)
                })
        })
    })
}

/// A call whose answer, if it is short, leaves in place what was in memory before the block.
fn trusts_answer(node: Node, block: &Assembly) -> bool {
    let is_prepared = |place: &[Word]| names_memory(node, place) || prepares(block, place);
    let mut calls =
        ["call", "staticcall", "delegatecall"].into_iter().flat_map(|opcode| block.calls(opcode));
    !block.uses("returndatasize")
        && calls.any(|arguments| match arguments[..] {
            // Of the precompiles, only `ecrecover` succeeds with no answer.
            [_, target, .., place, size] => {
                number(target).is_none_or(|address| address == 1)
                    && number(size) != Some(0)
                    && !is_prepared(place)
            }
            _ => false,
        })
}
