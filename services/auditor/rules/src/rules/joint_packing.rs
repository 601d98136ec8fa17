use std::collections::BTreeSet;

use gaswise_schemas::report::Consent;

use crate::{
    Program,
    analysis::{
        accesses::{keys_and_leaf, literals_of},
        layout::storage_of,
    },
    ast::{Kind, Node, Role},
    finding::Draft,
    plan::{Item, Layout, Problem, Touch, Trace, guests, key_types, narrowing_note, unbounded},
    rewrite::{
        names::listed,
        patch::Patch,
        relayout::{Relayout, field_name, hidden_name},
    },
};

rule! {
    /// State variables or fields are used in one transaction, and would share a slot if they were
    /// no wider than their values.
    ///
    /// ```diff
    ///  address private keeper;
    /// -uint256 private rounds;
    /// +uint64 private rounds;
    /// ```
    ///
    /// A number is narrowed only if [every write to it is bounded](storage.md#bounds). Arithmetic keeps
    /// its old width, and getters are written out. A variable may come to share a slot with a base
    /// contract's, and a mapping may become a field of a struct that has the same keys. With a workload,
    /// its transactions say what is used together. Needs `layout`.
    "joint-packing", "1.1"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    let contracts = program.products().filter(|c| c.is_deployable() && program.may_lay_out(*c));
    let contracts = Vec::from_iter(contracts.map(|contract| (contract, program.traces(contract))));
    let mut drafts = Vec::new();
    for (contract, traces) in &contracts {
        drafts.extend(state(program, *contract, traces).into_iter().flatten());
    }
    for structure in program.tree.of_kind(Kind::Struct).filter(|one| one.file().audited) {
        let touches = |trace: &&Trace| trace.touches.iter().any(|t| structure.contains(t.item));
        let users = contracts.iter().filter(|(_, traces)| traces.iter().any(|t| touches(&t)));
        let traces = Vec::from_iter(users.flat_map(|(_, traces)| traces).cloned());
        if !traces.is_empty() {
            drafts.extend(fields(program, structure, &traces).into_iter().flatten());
        }
    }
    drafts
}

fn state<'p>(
    program: &'p Program,
    contract: Node<'p>,
    traces: &[Trace<'p>],
) -> [Option<Draft<'p>>; 2] {
    let item = |variable: Node<'p>| {
        let is_free = variable.ty().is_value()
            && variable.parent().is_some_and(|owner| program.may_lay_out(owner))
            && program.fixed(variable).is_none();
        match is_free {
            true => Item::value(program, variable, program.may_be_set_at_any_turn(variable)),
            false => Item::fixed(variable),
        }
    };
    let items = storage_of(contract).map(item).collect();
    let problem = Problem::new(items, traces, |touch| touch.keys.clone(), |_| false);
    let best = problem.improve(problem.as_it_is());
    let found = draft(program, &problem, &best, |order, moved, widths| {
        Relayout::new(program).state(order, moved, widths)
    });
    [found, problem.out_of_reach(&best, unbounded)]
}

fn fields<'p>(
    program: &'p Program,
    structure: Node<'p>,
    traces: &[Trace<'p>],
) -> [Option<Draft<'p>>; 2] {
    // A getter is written out only for a variable that holds the struct itself.
    let is_free = |holder: &Node<'p>| {
        let is_direct = || {
            holder.all(Role::Type).flat_map(Node::subtree).any(|ty| ty.target() == Some(structure))
        };
        holder.parent().is_some_and(|owner| program.may_lay_out(owner))
            && (!holder.is_exposed()
                || (is_direct()
                    && Relayout::may_rename(program, *holder)
                    && hidden_name(*holder).is_some()))
    };
    let holders = program.holders(structure).filter(|holders| {
        !holders.is_empty()
            && holders.iter().all(is_free)
            && literals_of(structure).all(|l| l.file().audited)
    });
    let may_move =
        holders.is_none() || literals_of(structure).all(|one| program.has_free_order(one));
    let mut items = Vec::from_iter(structure.children().map(|f| Item::value(program, f, may_move)));
    let host = holders.as_deref().and_then(|holders| match *holders {
        [only] if may_move && Relayout::may_host(program, only, structure) => Some(only),
        _ => None,
    });
    if let Some(host) =
        host.filter(|host| keys_and_leaf(*host).is_some_and(|(keys, _)| !keys.is_empty()))
    {
        let is_new =
            |mapping: &Node| structure.children().all(|f| field_name(f) != field_name(*mapping));
        let neighbours =
            host.parent().into_iter().flat_map(Node::children).filter(|one| one.is_stored());
        items.extend(
            guests(program, neighbours.filter(is_new))
                .remove(&key_types(host))
                .into_iter()
                .flatten(),
        );
    }
    let instance = |touch: &Touch<'p>| (host.is_none().then_some(touch.root), touch.keys.clone());
    let problem = Problem::new(items, traces, instance, |_| false);
    if holders.is_none() {
        let why = |_: &str| {
            format!(
                "no rewrite: the shape of `{}` shows in the ABI, or to code that cannot be edited",
                structure.name()
            )
        };
        return [None, problem.out_of_reach(&problem.as_it_is(), why)];
    }
    let best = problem.improve(problem.as_it_is());
    let found = draft(program, &problem, &best, |order, moved, widths| {
        Relayout::new(program).fields(structure, order, moved, widths)
    });
    [found, problem.out_of_reach(&best, unbounded)]
}

fn draft<'p>(
    program: &'p Program,
    problem: &Problem<'p>,
    best: &Layout,
    rewrite: impl FnOnce(&[Node<'p>], &BTreeSet<Node<'p>>, &[(Node<'p>, usize)]) -> Option<Patch<'p>>,
) -> Option<Draft<'p>> {
    let (rows, widths, moved) = (problem.rows(best), problem.narrowed(best), problem.moved(best));
    // Without a workload, a mere change of order is for `state-packing` and `struct-packing`.
    let adopts = rows[0].len() > problem.rows(&problem.as_it_is())[0].len();
    let changed = widths.iter().map(|(node, _)| *node).chain(moved.iter().copied());
    let at = changed.max().filter(|_| problem.is_measured() || adopts || !widths.is_empty())?;
    let (names, note) = (listed(&problem.joined(best)), narrowing_note(program, &widths));
    let message = format!("{names} are used together, and can share slots{note}");
    Some(
        Draft::new(at, &names, message, rewrite(&rows[0], &moved, &widths)?)
            .needing(Consent::Layout),
    )
}
