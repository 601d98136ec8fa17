use crate::{
    Program,
    analysis::{chains::Chain, value::key},
    ast::{Kind, Node},
    finding::Draft,
    rewrite::patch::Patch,
};

rule! {
    /// A condition loads storage before an operand that may settle it for less.
    ///
    /// ```diff
    /// -if (swapEnabled && to == PAIR) {
    /// +if (to == PAIR && swapEnabled) {
    /// ```
    ///
    /// Only operands that leave no trace and cannot fail change places. Which order wins depends on real
    /// calls, so this is reported only with a workload, for code that it runs.
    "condition-order", "1.2"
}

/// What evaluating an operand likely adds to a call.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cost {
    NoLoad,
    /// The function has the same load elsewhere, so its slot is paid for anyway.
    Shared,
    Cold,
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    let chains = program.live_nodes().filter_map(Chain::at);
    chains.filter_map(|chain| reorder(program, &chain)).collect()
}

fn cost(program: &Program, operand: Node) -> Cost {
    let is_load = |node: &Node| {
        matches!(node.kind(), Kind::Identifier | Kind::Member | Kind::Index | Kind::Call)
            && node.ty().is_value()
            && program.effects(*node).reads_storage()
    };
    let is_shared = |load: Node| {
        let (wanted, mut others) = (key(load), load.callable().into_iter().flat_map(Node::subtree));
        others.any(|other| other.kind() == load.kind() && other != load && key(other) == wanted)
    };
    let costs = operand.subtree().filter(is_load).map(is_shared);
    costs
        .map(|is_shared| if is_shared { Cost::Shared } else { Cost::Cold })
        .max()
        .unwrap_or(Cost::NoLoad)
}

fn reorder<'p>(program: &'p Program, chain: &Chain<'p>) -> Option<Draft<'p>> {
    let mut runs = chain.operands.split(|operand| !program.is_free_to_move(*operand));
    let (run, order) = runs.find_map(|run| {
        let mut order = run.to_vec();
        order.sort_by_cached_key(|operand| cost(program, *operand));
        // Among cold loads, a later one may be the one that usually decides.
        let cold = order.iter().position(|operand| cost(program, *operand) == Cost::Cold);
        if let Some(cold) = cold.filter(|_| order == run) {
            order[cold..].rotate_left(1);
        }
        (order != run).then_some((run, order))
    })?;
    let (first, _) = run.iter().zip(&order).find(|(old, new)| old != new)?;
    let mut patch = Patch::default();
    patch.rearrange(chain, run, &Vec::from_iter(order.iter().map(|one| one.text().to_owned())))?;
    let message = format!("`{}` is loaded before operands that may decide", first.excerpt());
    Some(Draft::new(*first, chain.whole.text(), message, patch).on_workload())
}
