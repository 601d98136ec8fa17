//! Plans which stored values should share a slot, from what transactions use together.

mod search;
mod traces;

use std::collections::BTreeMap;

pub use search::{Layout, Problem};
pub use traces::{Touch, Trace};

use crate::{
    Program, Rewrite,
    analysis::{
        accesses::{accesses, keys_and_leaf},
        layout::{SLOT_BYTES, size},
    },
    ast::{Node, Type},
    finding::Draft,
    rewrite::{names::listed, relayout::Relayout},
};

/// The width that a number without a bound is hoped to fit: what an address leaves of a slot.
const HOPED_BYTES: usize = 12;
/// A packing that is out of reach is reported from this much a transaction: one cold slot.
const WORTH_TELLING_GAS: i64 = 2000;

/// A state variable, a field or a mapping, and what may be done to it.
#[derive(Clone)]
pub struct Item<'p> {
    pub node: Node<'p>,
    /// Of its value, or of one entry.
    bytes: usize,
    /// What it could be narrowed to.
    least_bytes: usize,
    may_move: bool,
    /// A mapping that may become a field.
    is_guest: bool,
}

impl<'p> Item<'p> {
    /// It stays as it is, and where it is.
    pub fn fixed(node: Node<'p>) -> Self {
        Self { node, bytes: size(node), least_bytes: size(node), may_move: false, is_guest: false }
    }

    pub fn value(program: &'p Program, node: Node<'p>, may_move: bool) -> Self {
        let item = Self { may_move, ..Self::fixed(node) };
        Self { least_bytes: narrowed(program, node).unwrap_or(item.bytes), ..item }
    }

    /// None unless it is a mapping to values whose every use can be respelled.
    pub fn guest(program: &'p Program, node: Node<'p>) -> Option<Self> {
        let (keys, leaf) = keys_and_leaf(node)?;
        let is_plain = !keys.is_empty() && keys.iter().chain([&leaf]).all(|ty| ty.ty().is_value());
        accesses(node).filter(|_| is_plain && Relayout::may_rename(program, node))?;
        let least_bytes = narrowed(program, node).unwrap_or(size(leaf));
        Some(Self { node, bytes: size(leaf), least_bytes, may_move: true, is_guest: true })
    }

    /// As if a wide number had a bound.
    fn hoped(&self) -> Self {
        let is_number = keys_and_leaf(self.node).is_some_and(|(keys, leaf)| {
            matches!(leaf.ty(), Type::Uint(_) | Type::Int(_)) && keys.is_empty() != self.is_guest
        });
        let is_wide = is_number && self.may_move && self.least_bytes == SLOT_BYTES;
        Self { least_bytes: if is_wide { HOPED_BYTES } else { self.least_bytes }, ..self.clone() }
    }
}

/// The bytes of the usual type that holds all its values, if all its uses can take that type.
fn narrowed<'p>(program: &'p Program, declaration: Node<'p>) -> Option<usize> {
    let bytes = match program.ceiling_of(declaration)?.most().byte_len() {
        bytes @ (0..=2 | 29..) => bytes.max(1),
        bytes => bytes.next_multiple_of(4),
    };
    let is_less = bytes < size(keys_and_leaf(declaration)?.1);
    (is_less && Relayout::may_narrow(program, declaration, bytes)).then_some(bytes)
}

impl Program {
    /// Whether the storage that a contract declares may be laid out anew.
    pub(crate) fn may_lay_out(&self, contract: Node) -> bool {
        let mut code = contract.derived().flat_map(Node::reach);
        contract.file().audited
            && self.sees_family(contract)
            && !self.is_pinned(contract)
            && !code.any(|code| code.is_code() && code.subtree().any(may_reach_neighbours))
    }
}

/// Whether assembly learns a state variable's slot, or may do arithmetic on any slot.
fn may_reach_neighbours(node: Node) -> bool {
    node.assembly().is_some_and(|block| {
        let has = |test: fn(Node<'_>) -> bool| block.variables().any(|id| test(node.at(id)));
        let computes = ["add", "sub", "mul", "or", "xor", "shl"].iter().any(|op| block.uses(op));
        has(|one| one.is_stored()) || (computes && has(|one| one.is_storage_pointer()))
    })
}

/// The mappings among some variables that may become fields, by the types of their keys.
pub fn guests<'p>(
    program: &'p Program,
    variables: impl Iterator<Item = Node<'p>>,
) -> BTreeMap<Vec<String>, Vec<Item<'p>>> {
    let mut by_keys = BTreeMap::<_, Vec<_>>::new();
    for item in variables.filter_map(|variable| Item::guest(program, variable)) {
        by_keys.entry(key_types(item.node)).or_default().push(item);
    }
    by_keys
}

pub fn key_types(mapping: Node) -> Vec<String> {
    let keys = keys_and_leaf(mapping).into_iter().flat_map(|(keys, _)| keys);
    keys.map(Node::type_name).collect()
}

/// What a finding says of the types that it narrows.
pub fn narrowing_note(program: &Program, widths: &[(Node, usize)]) -> String {
    let mut groups = BTreeMap::<_, Vec<Node>>::new();
    for &(node, bytes) in widths {
        let assumption = program.ceiling_of(node).and_then(|ceiling| ceiling.assumption());
        groups.entry((bytes, assumption)).or_default().push(node);
    }
    let notes = groups.into_iter().map(|((bytes, assumption), nodes)| {
        let verb = if nodes.len() == 1 { "fits" } else { "fit" };
        let condition = assumption.map_or(String::new(), |what| format!(" as long as {what}"));
        format!("; {} always {verb} `uint{}`{condition}", listed(&nodes), 8 * bytes)
    });
    notes.collect()
}

impl<'p> Problem<'p> {
    /// What a workload would save beyond `best`, if wide numbers had bounds. `why` says what stands
    /// in the way, given their names.
    pub fn out_of_reach(&self, best: &Layout, why: impl Fn(&str) -> String) -> Option<Draft<'p>> {
        let transactions = self.measured?;
        // Beside a struct, a mapping would be told of twice.
        let has_fields = self.items.iter().any(|item| !item.is_guest);
        let hoped =
            |item: &Item<'p>| if has_fields && item.is_guest { item.clone() } else { item.hoped() };
        let hoped = self.with_items(self.items.iter().map(hoped).collect());
        let wished = hoped.improve(best.clone());
        let gas = self.gas(best) - hoped.gas(&wished);
        let mut wide = hoped.narrowed(&wished);
        wide.retain(|(node, _)| {
            self.items.iter().any(|i| i.node == *node && i.least_bytes == SLOT_BYTES)
        });
        let wide = Vec::from_iter(wide.into_iter().map(|(node, _)| node));
        let message = format!(
            "keeping {} at full width costs the workload about {gas} gas more than `uint{}` would, \
             packed with what is used at the same time",
            listed(&wide),
            8 * HOPED_BYTES
        );
        let (at, rewrite) = (*wide.first()?, Rewrite::None { reason: why(&listed(&wide)) });
        (gas >= WORTH_TELLING_GAS * transactions).then(|| {
            Draft::without_edits(at, &format!("{} unbounded", at.name()), message, rewrite)
        })
    }
}

pub fn unbounded(names: &str) -> String {
    format!(
        "no rewrite: a narrower type for {names} cannot be shown to keep every value and every revert"
    )
}
