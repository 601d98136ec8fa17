//! Code that recurses, allocates in a loop, or may not end: an edit must not add stack or memory to
//! each round, nor skip what never ends.

use std::collections::BTreeSet;

use super::{Hazard, HazardKind, change::Change};
use crate::{
    Program,
    analysis::{
        counting::counting_loop,
        paths::{Guards, guards, spelling},
        stack::width,
    },
    ast::{Flavor, Kind, Location, Node, Role, Type},
};

pub fn hazard<'p>(change: &Change<'p>, old: Node<'p>, new: Node<'p>) -> Option<Hazard> {
    let kind = if deepens_stack(old, new) {
        HazardKind::Recursion
    } else if grows_memory(old, new) {
        HazardKind::MemoryGrowth
    } else if skips_endless_code(change, old, new) {
        HazardKind::Termination
    } else {
        return None;
    };
    Some(kind.at(old))
}

/// The other code generator lays out each round's stack in its own way.
pub fn with_other_code_generator(code: Node) -> Option<Hazard> {
    recurses(code).then(|| HazardKind::Recursion.at(code))
}

/// Whether the function that this name calls gets the caller's stack and memory.
fn shares_frame(name: Node) -> bool {
    !matches!(name.ty().function_kind(), "external" | "delegatecall")
}

/// These functions, and all that they run on the same stack and memory.
fn in_same_frame(mut pending: Vec<Node<'_>>) -> BTreeSet<Node<'_>> {
    let mut reached = BTreeSet::new();
    while let Some(code) = pending.pop() {
        if reached.insert(code) {
            pending
                .extend(code.subtree().filter(|name| shares_frame(*name)).flat_map(Node::callees));
        }
    }
    reached
}

fn recurses(code: Node) -> bool {
    let callees = code.subtree().filter(|name| shares_frame(*name)).flat_map(Node::callees);
    let leading_back = callees.filter(|callee| callee.with_callees().contains(&code));
    in_same_frame(leading_back.collect()).contains(&code)
}

fn deepens_stack<'p>(old: Node<'p>, new: Node<'p>) -> bool {
    let leads_back =
        |name: &Node<'p>| name.callees().iter().any(|f| f.with_callees().contains(&old));
    let back: BTreeSet<_> = old.subtree().filter(leads_back).map(Node::name).collect();
    let rounds = |code: Node| {
        let is_call = |name: &Node| shares_frame(*name) && !name.callees().is_empty();
        code.subtree().filter(|name| back.contains(name.name()) && is_call(name)).count()
    };
    let frame = |code: Node| {
        let modifiers = code.all(Role::Modifier).flat_map(Node::callees);
        let nodes = modifiers.chain([code]).flat_map(Node::subtree);
        nodes.filter(|node| node.is(Kind::Variable)).map(width).sum::<usize>()
    };
    // A modifier's locals stay on the stack while the function that it wraps runs.
    let in_round = || match old.kind() {
        Kind::Modifier => old.references().filter_map(Node::callable).any(recurses),
        _ => rounds(new) > 0 && recurses(old),
    };
    let recursions = |code| in_same_frame(vec![code]).into_iter().filter(|f| recurses(*f)).count();
    // Frames above and below a recursion share its stack, and so decide how deep it can go.
    let shares_stack =
        || in_round() || recursions(new) > 0 || old.with_callers().into_iter().any(recurses);
    let frames = |code| in_same_frame(vec![code]).len();
    rounds(new) > rounds(old)
        || recursions(new) > recursions(old)
        || (recurses(new) && !recurses(old))
        || ((frame(new) > frame(old) || frames(new) > frames(old)) && shares_stack())
}

fn grows_memory(old: Node, new: Node) -> bool {
    let grows = |counts: fn(Node) -> bool| allocations(new, counts) > allocations(old, counts);
    grows(|node| node.repeated_by().is_some()) || (grows(|_| true) && is_repeated(old))
}

/// Whether a loop or a recursion may run this function again and again in one call.
fn is_repeated(code: Node) -> bool {
    let in_loop = |function: &Node| {
        let mut names =
            function.overrides().into_iter().chain([*function]).flat_map(Node::references);
        names.any(|name| {
            shares_frame(name) && (name.repeated_by().is_some() || name.takes_address())
        })
    };
    code.with_callers().iter().any(|caller| in_loop(caller) || recurses(*caller))
}

/// How many places allocate, among the nodes that count and in the functions that they call.
fn allocations(code: Node, counts: fn(Node) -> bool) -> usize {
    // A place in a callee's loop allocates more than a copy of its result would.
    let weight = |node: Node| 1 + usize::from(node.repeated_by().is_some());
    let own =
        |code: Node| code.subtree().filter(|node| allocates(*node)).map(weight).sum::<usize>();
    let of = |node: Node| {
        let callees = node.callees().into_iter().filter(|_| shares_frame(node)).collect();
        usize::from(allocates(node)) + in_same_frame(callees).into_iter().map(own).sum::<usize>()
    };
    code.subtree().filter(|node| counts(*node)).map(of).sum()
}

fn allocates(node: Node) -> bool {
    if let Some(block) = node.assembly() {
        return block.operands("mstore").any(|word| matches!(&*word.text, "0x40" | "64"));
    }
    let in_memory = |node: Node| node.ty().is_in(Location::Memory);
    match node.kind() {
        Kind::Variable => {
            let is_given = node.role() == Role::Parameter || node.initial_value().is_some();
            in_memory(node) && !is_given && !node.ty().is_dynamic()
        }
        Kind::TypeName => false,
        Kind::Call if in_memory(node) => {
            node.call_kind() != "internal" && node.converted().is_none()
        }
        Kind::Tuple if in_memory(node) => node.is_irregular(),
        _ => {
            let is_text = node.is(Kind::Literal) && node.type_name().starts_with("literal_string");
            // A constant is worked out anew wherever it is used.
            let is_constant = node.variable().filter(|_| node.is_compile_time()).is_some_and(|v| {
                in_memory(node)
                    || v.initial_value().into_iter().flat_map(Node::subtree).any(is_built)
            });
            let elsewhere = node.ty().location().is_some() && !in_memory(node);
            is_constant || ((is_text || elsewhere) && is_copied_to_memory(node) == Some(true))
        }
    }
}

/// The compiler hashes plain text itself.
fn is_built(part: Node) -> bool {
    !part.is(Kind::Literal) && allocates(part)
}

fn is_copied_to_memory(value: Node) -> Option<bool> {
    let user = value.parent()?;
    let receiver = match user.kind() {
        Kind::Declaration => user.declared()?,
        Kind::Assignment if value.role() == Role::Right => user.child(Role::Left)?,
        Kind::Return => user.callable()?.child(Role::Result)?,
        Kind::Call if user.flavor() == Flavor::StructLiteral => user,
        Kind::Call if matches!(user.call_kind(), "keccak256" | "sha256") => return Some(true),
        Kind::Call | Kind::Invocation if user.call_kind() != "external" => {
            user.bindings()?.into_iter().find(|(argument, _)| *argument == value)?.1
        }
        _ => return None,
    };
    Some(receiver.ty().is_in(Location::Memory) && user.call_kind() != "event")
}

/// Whether a loop counts up to a limit that its counter can reach, or reverts on the way.
fn ends(program: &Program, of: Node) -> bool {
    counting_loop(of).is_some_and(|counting| {
        let (counter, limit) = (counting.counter, counting.limit);
        let fits = match limit.ty() {
            Type::Number(limit) => *limit <= counter.ty().max(),
            ty => ty.max() <= counter.ty().max(),
        };
        let moves =
            |name: Node| name.target().is_some_and(|v| program.effects(of).assigns.contains(&v.id));
        (fits || program.has_checked_step(of, counter)) && !limit.subtree().any(moves)
    })
}

fn may_not_end(program: &Program, function: Node) -> bool {
    function.subtree().any(|node| {
        node.assembly().is_some_and(|block| block.uses("for") || block.uses("function"))
            || (node.is_loop() && !ends(program, node))
            || node.callees().iter().any(|callee| callee.with_callees().contains(&function))
    })
}

/// A loop by its condition, or a call by its callee and arguments; and when it runs to its end.
fn describe(node: Node) -> (String, Guards) {
    let Some(body) = node.body() else {
        let call = node.parent().filter(|_| node.role() == Role::Inner).unwrap_or(node);
        return (spelling(call), guards(node));
    };
    let exits = body.subtree().filter(|n| matches!(n.kind(), Kind::Break | Kind::Return));
    let exits = (0..exits.count()).map(|exit| format!("exit {exit}"));
    let condition = node.child(Role::Condition).map(spelling).unwrap_or_default();
    (format!("while {condition}"), guards(node).into_iter().chain(exits).collect())
}

fn skips_endless_code<'p>(change: &Change<'p>, old: Node<'p>, new: Node<'p>) -> bool {
    let callees: BTreeSet<_> =
        old.subtree().flat_map(Node::callees).flat_map(Node::with_callees).collect();
    let endless: BTreeSet<_> =
        callees.into_iter().filter(|f| may_not_end(change.before, *f)).collect();
    let is_endless = |node: &Node<'p>| match node.is_loop() {
        true => !ends(change.before, *node),
        false => node.callees().iter().any(|callee| !callee.with_callees().is_disjoint(&endless)),
    };
    let kept = new.subtree().filter(|node| node.is_loop() || !node.callees().is_empty());
    let kept: Vec<_> = kept.map(|node| (node, describe(node))).collect();
    old.subtree().filter(is_endless).any(|node| {
        let (code, guards) = describe(node);
        // A counter that wraps around must go on doing so.
        let wraps = node.is_loop() && counting_loop(node).is_some();
        !kept.iter().any(|(other, (same, fewer))| {
            *same == code && fewer.is_subset(&guards) && !(wraps && ends(change.after, *other))
        })
    })
}
