//! Which slots state variables and struct fields get.

use crate::ast::{Node, Role, Type};

pub const SLOT_BYTES: usize = 32;

/// The bytes that a variable takes. Structs, arrays and mappings share a slot with nothing, so each
/// counts as one.
pub fn size(variable: Node) -> usize {
    match variable.ty() {
        Type::Uint(bits) | Type::Int(bits) => bits / 8,
        Type::Bool | Type::Enum => 1,
        Type::Address => 20,
        Type::FixedBytes(bytes) => *bytes,
        Type::Function { kind, .. } if &**kind == "external" => 24,
        Type::Function { .. } => 8,
        Type::UserValue(_) => {
            variable.type_declaration().and_then(|ty| ty.child(Role::Type)).map_or(SLOT_BYTES, size)
        }
        _ => SLOT_BYTES,
    }
}

/// The variables of each slot, when they are declared in this order.
pub fn slots<'p>(variables: impl IntoIterator<Item = Node<'p>>) -> Vec<Vec<Node<'p>>> {
    let (mut slots, mut used) = (Vec::<Vec<Node>>::new(), 0);
    for variable in variables {
        used += size(variable);
        match slots.last_mut() {
            Some(slot) if used <= SLOT_BYTES => slot.push(variable),
            _ => {
                slots.push(vec![variable]);
                used = size(variable);
            }
        }
    }
    slots
}

/// A contract's stored variables, inherited ones first.
pub fn storage_of<'p>(contract: Node<'p>) -> impl Iterator<Item = Node<'p>> {
    contract.linearization().rev().flat_map(Node::children).filter(|member| member.is_stored())
}
