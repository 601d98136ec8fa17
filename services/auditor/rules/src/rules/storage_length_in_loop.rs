use crate::{
    Program,
    analysis::effects::Mark,
    ast::{Location, Node, Role},
    finding::Draft,
    rewrite::hoist::{can_move_before, hoist, is_invariant},
};

rule! {
    /// A loop's condition loads the length of a stored array on every trip.
    ///
    /// ```diff
    /// -for (uint256 i; i < holders.length; ++i) {
    /// +uint256 holdersLength = holders.length;
    /// +for (uint256 i; i < holdersLength; ++i) {
    /// ```
    ///
    /// Not reported if the loop, a function that it calls or a re-entrant call could change the length,
    /// nor via IR for a loop that writes nothing, where the optimizer moves the load itself.
    "storage-length-in-loop", "2.2"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    let loops = program.live_nodes().filter(|node| node.is_loop() && node.is_listed());
    loops.filter_map(|node| cache_length(program, node)).collect()
}

fn cache_length<'p>(program: &'p Program, of: Node<'p>) -> Option<Draft<'p>> {
    let effects = program.effects(of);
    let optimised = program.compiler.via_ir && program.compiler.optimizer;
    if optimised && !effects.writes_storage() && !effects.has(Mark::Calls) {
        return None;
    }
    let length = of.child(Role::Condition)?.subtree().find(|node| {
        node.measured()
            .is_some_and(|array| array.ty().is_in(Location::Storage) && array.ty().is_dynamic())
            && is_invariant(program, *node, of)
            && can_move_before(program, *node, of)
    })?;
    let message =
        format!("`{}` is loaded from storage on every trip of the loop", length.excerpt());
    Some(Draft::new(length, length.text(), message, hoist(program, length, of)?))
}
