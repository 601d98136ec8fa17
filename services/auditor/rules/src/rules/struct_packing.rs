use gaswise_schemas::report::Consent;

use crate::{
    Program,
    analysis::accesses::literals_of,
    ast::{Kind, Node},
    finding::Draft,
    rewrite::{
        packing::{Packing, pack},
        patch::Patch,
    },
};

rule! {
    /// Small fields of a stored struct that are used together lie in different slots.
    ///
    /// ```diff
    ///  struct Order {
    ///      address maker;
    /// +    uint64 expiry;
    ///      uint256 amount;
    /// -    uint64 expiry;
    ///  }
    /// ```
    ///
    /// Literals that give the fields by position are reordered to match. Not reported if the order shows
    /// in the ABI, in `abi.encode` or to assembly. Needs `layout`.
    "struct-packing", "1.1"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    let structs = program.tree.of_kind(Kind::Struct).filter(|structure| structure.file().audited);
    structs.filter_map(|structure| repack(program, structure)).collect()
}

fn repack<'p>(program: &'p Program, structure: Node<'p>) -> Option<Draft<'p>> {
    let fields: Vec<_> = structure.children().collect();
    let packing =
        pack(program, &[], &fields, |_| true).filter(|_| order_is_private(program, structure))?;
    let mut patch = packing.patch();
    for literal in literals_of(structure) {
        reorder_literal(program, literal, &fields, &packing, &mut patch)?;
    }
    let message = format!(
        "moving {} frees {} in each `{}`",
        packing.moved_names(),
        packing.freed(),
        structure.name()
    );
    Some(Draft::new(structure, structure.name(), message, patch).needing(Consent::Layout))
}

/// Whether the struct is stored, and nothing but the compiler depends on the order of its fields.
fn order_is_private(program: &Program, structure: Node) -> bool {
    let is_free = |variable: &Node| {
        !variable.is_exposed()
            && variable.contract().is_some_and(|c| c.is_closed() && !program.is_pinned(c))
    };
    program.holders(structure).is_some_and(|all| !all.is_empty() && all.iter().all(is_free))
}

fn reorder_literal<'p>(
    program: &'p Program,
    literal: Node<'p>,
    fields: &[Node<'p>],
    packing: &Packing<'p>,
    patch: &mut Patch<'p>,
) -> Option<()> {
    let arguments = literal.arguments();
    let free = program.has_free_order(literal);
    if literal.is_irregular() {
        return free.then_some(());
    }
    // A comment beside an argument would end up beside another.
    if !free || arguments.len() != fields.len() || literal.file().has_comment(literal.span()) {
        return None;
    }
    for (argument, field) in arguments.iter().zip(&packing.order) {
        let moved = arguments[fields.iter().position(|old| old == field)?];
        if moved != *argument {
            patch.replace(*argument, moved.text());
        }
    }
    Some(())
}
