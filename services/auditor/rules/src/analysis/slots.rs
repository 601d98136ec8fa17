//! Assembly that addresses storage, and whether it depends on where variables lie.

use std::collections::HashSet;

use alloy_primitives::U256;

use super::{bounds::constant, place::type_key};
use crate::ast::{Assembly, Kind, Mutability, Node, Role, Tree, Word};

/// A slot number or seed this large was picked to stay clear of the compiler's own layout.
const FAR_BITS: usize = 24;

/// Whether a word is a number that is, or is not, far from the slots that variables get.
fn is_far(tree: &Tree, word: &Word) -> Option<bool> {
    let value = match word.variable.map(|id| tree.node(id)).filter(|_| !word.is_slot()) {
        Some(variable) => {
            let fixed = variable.mutability() == Mutability::Constant
                || (variable.is_local() && !variable.is_reassigned());
            let value = variable.initial_value().filter(|v| fixed && v.is_compile_time())?;
            match constant(value) {
                Some(number) => number,
                // A hash, or a constant made from one.
                None => return Some(true),
            }
        }
        None if word.text.starts_with(|c: char| c.is_ascii_digit()) => {
            word.text.parse::<U256>().ok()?
        }
        None => return None,
    };
    Some(value.bit_len() > FAR_BITS)
}

/// The types of storage pointers that assembly may aim at other variables.
pub fn forged_pointer_types(tree: &Tree) -> HashSet<String> {
    (tree.of_kind(Kind::Assembly).filter_map(Node::assembly))
        .flat_map(Assembly::slot_assignments)
        .filter(|(_, value)| is_far(tree, value) != Some(true))
        .filter_map(|(pointer, _)| Some(type_key(tree.node(pointer.variable?))))
        .collect()
}

/// Whether an assembly block may reach a variable by its number or by its neighbours.
pub fn depends_on_layout(tree: &Tree, node: Node) -> bool {
    let Some(block) = node.assembly() else { return false };
    let variable = |word: &Word| word.variable.map(|id| tree.node(id));
    // A value shares its slot with its neighbours, and arithmetic on its slot leads to them.
    let of_value = |word: &Word| variable(word).is_some_and(|v| v.is_stored() && v.ty().is_value());
    let assigned: Vec<_> = block.slot_assignments().collect();
    let is_assigned =
        |word: &Word| assigned.iter().any(|(pointer, _)| std::ptr::eq(*pointer, word));
    let anchored = block.words.iter().any(|word| {
        (word.is_slot() && !is_assigned(word))
            || (word.variable.is_some() && is_far(tree, word) == Some(true))
    });
    let mut operands = block
        .operands("sload")
        .chain(block.operands("sstore"))
        .chain(assigned.iter().map(|(_, value)| *value));
    block.words.iter().any(of_value)
        || operands.any(|operand| match is_far(tree, operand) {
            Some(far) => !far,
            None => match variable(operand).filter(|_| !operand.is_slot()) {
                Some(local) => !is_given_symbolic_slot(local),
                None => !anchored,
            },
        })
}

/// Whether a local holds a slot that came from some variable's `.slot`, or from a far constant.
fn is_given_symbolic_slot(local: Node) -> bool {
    let is_symbolic = |source: Node| {
        let far =
            source.is_compile_time() && constant(source).is_none_or(|n| n.bit_len() > FAR_BITS);
        let mut blocks =
            source.callee().into_iter().flat_map(Node::subtree).filter_map(Node::assembly);
        far || blocks.any(|block| block.words.iter().any(Word::is_slot))
    };
    match (local.role(), local.parent()) {
        (Role::Declared, Some(declaration)) => {
            declaration.child(Role::Value).is_some_and(is_symbolic)
        }
        (Role::Parameter, Some(function)) if !function.is_exposed() => {
            function.references().all(|name| {
                let bindings = name.parent().and_then(Node::bindings).unwrap_or_default();
                bindings
                    .iter()
                    .any(|(argument, parameter)| *parameter == local && is_symbolic(*argument))
            })
        }
        _ => false,
    }
}
