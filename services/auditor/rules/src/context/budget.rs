//! Code that may run on a gas budget: no path of it may cost more, not even one that skips the edit.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Hazard, HazardKind,
    calls::{Call, Entry, Gas, Names, place_of},
    change::Change,
};
use crate::{
    Program,
    analysis::{
        effects::Mark,
        flow::is_on_revert_path,
        layout::{slots, storage_of},
        paths::{Guards, guards, spelling},
        place::Place,
        steps::Action,
    },
    ast::{Kind, Location, Mutability, Node, Role, Type},
};

/// What standards and well-known protocols call back, often with a limit on gas.
const HOOKS: &str = "supportsInterface isValidSignature tokensToSend validateUserOp \
    validatePaymasterUserOp postOp performUpkeep lzCompose executeOperation";
/// Words in the names of other callbacks.
const HOOK_WORDS: &str = "callback fallback hook receive fulfil";
const HOOK_PREFIXES: &str = "on before after handle";

/// Whether it looks made to be called back by a contract outside the project: by its name, or by
/// answering with a selector.
fn is_hook(entry: &Entry) -> bool {
    let Some(function) = entry.function.filter(|function| !function.is_fallback()) else {
        return false;
    };
    let (name, lowercase) = (entry.name.trim_start_matches('_'), entry.name.to_ascii_lowercase());
    let starts_with = |prefix| {
        name.strip_prefix(prefix).is_some_and(|rest: &str| rest.starts_with(char::is_uppercase))
    };
    // `setFeeReceiver` names an account.
    let lowercase = lowercase.replace("receiver", "");
    HOOKS.split_whitespace().any(|hook| hook == name)
        || HOOK_WORDS.split_whitespace().any(|word| lowercase.contains(word))
        || HOOK_PREFIXES.split_whitespace().any(starts_with)
        || function.child(Role::Result).is_some_and(|first| *first.ty() == Type::FixedBytes(4))
}

pub fn functions(entries: &[Entry], calls: &[Call]) -> Names {
    let mut names = Names::default();
    // A limit that the sender picks, for a call that the sender picks, is like a transaction's.
    let is_limited = |call: &&Call| {
        call.gas == Gas::Fixed || (call.gas == Gas::Chosen && call.functions.is_some())
    };
    for call in calls.iter().filter(is_limited) {
        let why = format!("{} limits the gas of a call", place_of(call.node));
        names.add(call.functions.as_deref(), &why);
    }
    names.spread_to_any(entries);
    for name in ["receive", "fallback"] {
        names.insert(name, &format!("`transfer` and `send` give `{name}` 2,300 gas"));
    }
    for Entry { name, .. } in entries.iter().filter(|entry| is_hook(entry)) {
        names.insert(name, &format!("`{name}` looks like a hook, whose caller may limit its gas"));
    }
    names.spread(entries);
    if calls.iter().any(|call| call.gas == Gas::AllButReserve) {
        for entry in entries {
            if let Some(call) = entry.calls().find(|call| call.gas == Gas::AllButReserve) {
                let why =
                    format!("{} keeps only a reserve of gas after a call", place_of(call.node));
                names.insert(&entry.name, &why);
            }
        }
    }
    names
}

pub fn hazard<'p>(budgeted: &Names, change: &Change<'p>, entry: &Entry<'p>) -> Option<Hazard> {
    let is_creation = entry.name.starts_with("new ");
    let why =
        if is_creation { budgeted.why_named(&entry.name) } else { budgeted.why(&entry.name) }?;
    let (old, new) = (&change.before.compiler, &change.after.compiler);
    let optimises_less =
        old.via_ir != new.via_ir || (old.optimizer && (!new.optimizer || new.runs < old.runs));
    let has_code = |function: &Node| function.body().is_some_and(|body| body.size() > 1);
    let edited = (entry.function.filter(|function| optimises_less && has_code(function)))
        .or_else(|| {
            let mut edits = change.among(entry.code());
            edits.find(|&(old, new)| may_cost_more(change, old, new)).map(|(old, _)| old)
        })
        .or_else(|| {
            let stays = |old: &Node<'p>| change.among([*old]).all(|(_, new)| !is_in_code(new));
            entry.code().filter(stays).find(|variable| change.repacked.contains(variable))
        })
        .or_else(|| stops_warming(change, entry))?;
    Some(HazardKind::GasBudget.at(edited).because(why))
}

/// Edited code that no longer touches storage which the entry reads, in a call that goes out and so
/// may come back to it. The read is then cold. A hook has gas enough for that.
fn stops_warming<'p>(change: &Change<'p>, entry: &Entry<'p>) -> Option<Node<'p>> {
    let is_hook = is_hook(entry);
    let used: BTreeSet<_> = entry.code().filter(|v| v.is_stored() && !is_hook).collect();
    let slots = slots(storage_of(entry.contract)).into_iter();
    let needed: Vec<_> =
        slots.filter(|slot| slot.iter().any(|v| used.contains(v))).flatten().collect();
    let places: Vec<_> = needed.iter().map(|variable| Place::whole(*variable)).collect();
    let touches = |program: &Program, code: Node<'p>| -> Vec<Node<'p>> {
        let steps = program.steps(code).iter();
        let nodes = steps.filter_map(|step| match step.action {
            Action::Read(_) | Action::Call(_) => Some(step.node),
            Action::Write(_, target) => Some(target),
            _ => None,
        });
        nodes.map(|id| code.at(id)).collect()
    };
    let stops = |&(old, new): &(Node<'p>, Option<Node<'p>>)| {
        let Some(new) = new.filter(|_| old.is_code() && !places.is_empty()) else { return false };
        let kept: BTreeSet<_> = touches(change.after, new).into_iter().map(spelling).collect();
        let warms = |node: Node<'p>| {
            let effects = change.before.effects(node);
            let stays = node.variable().is_none_or(|v| change.among([v]).count() == 0);
            stays && places.iter().any(|place| change.before.names_in_read(effects, place))
        };
        let calls_out = |caller: &Node| change.before.summary(*caller).has(Mark::Calls);
        touches(change.before, old)
            .into_iter()
            .any(|node| !kept.contains(&spelling(node)) && warms(node))
            && old.with_callers().iter().any(calls_out)
    };
    change.among(entry.contract.reach()).find(stops).map(|(old, _)| old)
}

fn is_in_code(variable: Option<Node>) -> bool {
    variable.is_some_and(|v| matches!(v.mutability(), Mutability::Constant | Mutability::Immutable))
}

fn may_cost_more<'p>(change: &Change<'p>, old: Node<'p>, new: Option<Node<'p>>) -> bool {
    // What has gone shows in the code that used it.
    let Some(new) = new else { return false };
    if old.is_stored() {
        return !is_in_code(Some(new)) && old.type_name() != new.type_name();
    } else if !old.is_code() {
        return true;
    }
    let before = costs(change.before, old);
    costs(change.after, new).into_iter().any(|(guards, new)| match before.get(&guards) {
        Some(old) => new.gas > old.gas || !new.operations.is_subset(&old.operations),
        None => new.gas > 0,
    })
}

/// The code that runs under one set of guards.
#[derive(Default)]
struct Cost {
    /// Roughly, with all storage warm and callees left out.
    gas: u32,
    /// What may be cold, or cost any amount.
    operations: BTreeSet<String>,
}

fn costs(program: &Program, code: Node) -> BTreeMap<Guards, Cost> {
    let mut costs = BTreeMap::<Guards, Cost>::new();
    let mut add = |node: Node, gas: u32, operation: Option<String>| {
        if !is_on_revert_path(node) {
            let cost = costs.entry(guards(node)).or_default();
            cost.gas += gas;
            cost.operations.extend(operation);
        }
    };
    for step in program.steps(code) {
        let node = code.at(step.node);
        match step.action {
            Action::Read(_) => add(node, 100, Some(spelling(node))),
            Action::Write(_, target) => {
                add(node, 100, Some(format!("{} =", spelling(code.at(target)))));
            }
            Action::Mark(Mark::Overflows) => add(node, 20, None),
            _ => {}
        }
    }
    for node in code.subtree() {
        let in_calldata = node.inner().is_some_and(|base| base.ty().is_in(Location::Calldata));
        match node.kind() {
            Kind::Call if node.converted().is_some() => {}
            Kind::Call if node.call_kind() == "external" => add(node, 200, Some(spelling(node))),
            Kind::Call | Kind::Invocation => add(node, 40, Some(spelling(node))),
            Kind::Assembly => add(node, 0, Some(node.text().split_whitespace().collect())),
            Kind::Variable if node.ty().is_in(Location::Memory) => {
                add(node, 5, Some(format!("memory {}", node.type_name())));
            }
            Kind::Index | Kind::Member if in_calldata => add(node, 60, None),
            Kind::Index => add(node, 30, None),
            Kind::Binary | Kind::Unary => {
                add(node, 5, Some(node.name().into()).filter(|o| o == "**"))
            }
            Kind::Variable | Kind::Assignment => add(node, 5, None),
            Kind::Identifier | Kind::Literal | Kind::Member => add(node, 3, None),
            _ => {}
        }
    }
    costs
}
