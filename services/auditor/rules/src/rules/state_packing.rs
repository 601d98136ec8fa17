use gaswise_schemas::report::Consent;

use crate::{
    Program,
    analysis::layout::storage_of,
    ast::{Kind, Node},
    finding::Draft,
    rewrite::{packing::pack, patch::Claim},
};

rule! {
    /// Small state variables that are used together lie in different slots.
    ///
    /// ```diff
    ///  bool closed;
    /// +uint64 closedAt;
    ///  uint256 raised;
    /// -uint64 closedAt;
    /// ```
    ///
    /// Reported when a new order frees a slot. Variables that can be constant or immutable are left out
    /// of the count, and comments move with their declarations. Needs `layout`.
    "state-packing", "1.1"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    let contracts = program.tree.of_kind(Kind::Contract).filter(|contract| contract.file().audited);
    contracts.filter_map(|contract| repack(program, contract)).collect()
}

fn repack<'p>(program: &'p Program, contract: Node<'p>) -> Option<Draft<'p>> {
    contract.children().filter(|member| member.is_stored()).nth(2)?;
    if !contract.is_closed() || program.is_pinned(contract) {
        return None;
    }
    let (own, inherited): (Vec<_>, Vec<_>) = storage_of(contract)
        .filter(|variable| program.fixed(*variable).is_none())
        .partition(|variable| variable.parent() == Some(contract));
    let packing = pack(program, &inherited, &own, |one| program.may_be_set_at_any_turn(one))?;
    let mut patch = packing.patch();
    own.iter().for_each(|variable| patch.rely_on(Claim::Node(variable.id)));
    let message = format!("moving {} frees {}", packing.moved_names(), packing.freed());
    Some(Draft::new(*packing.moved().first()?, "", message, patch).needing(Consent::Layout))
}
