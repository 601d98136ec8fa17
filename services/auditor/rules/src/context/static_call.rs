//! Code that may run under `STATICCALL` on some path: that path must not get a write.

use super::{
    Hazard, HazardKind,
    calls::{Call, Entry, Names, Opcode, place_of},
    change::Change,
};
use crate::{
    Program,
    analysis::{
        effects::Mark,
        flow::is_on_revert_path,
        paths::{Guards, guards, may_write_nothing},
        steps::{Action, Step},
        value::same,
    },
    ast::{Kind, Mutability, Node, Role},
};

pub fn functions(entries: &[Entry], calls: &[Call]) -> Names {
    let mut names = Names::default();
    for call in calls.iter().filter(|call| call.opcode == Opcode::Static) {
        let why = format!("{} may call it that way", place_of(call.node));
        names.add(call.functions.as_deref(), &why);
    }
    names.spread(entries);
    names
}

pub fn hazard<'p>(called: &Names, change: &Change<'p>, entry: &Entry<'p>) -> Option<Hazard> {
    let function = entry.function.filter(|f| f.mutability() != Mutability::ReadOnly)?;
    let answers = function.child(Role::Result).is_some() || function.name() == "fallback";
    let for_result = format!("any contract may call `{}` that way for its result", entry.name);
    let why = called.why(&entry.name).or(answers.then_some(&for_result))?;
    // Where the project asks for this very function, it may also rely on how the call fails.
    let is_probed = called.why_named(&entry.name).is_some();
    let (before, after) = (change.before, change.after);
    let (edited, _) = change.among(entry.code()).find(|&(old, new)| {
        new.filter(|_| old.is_code()).is_some_and(|new| {
            let is_rewritten = old.text() != new.text();
            let (old, mut new) = (writes(before, old), writes(after, new));
            new.retain(|write| !only_if_it_differs(write.node));
            (adds_write(&old, &new) && !before.always_writes(function))
                || (is_probed && is_rewritten && !old.is_empty())
        })
    })?;
    Some(HazardKind::StaticCall.at(edited).because(why))
}

/// Something that may fail under `STATICCALL`.
struct Write<'p> {
    node: Node<'p>,
    guards: Guards,
    /// The name of what it calls, if it does not always write.
    callee: Option<&'p str>,
}

fn adds_write(before: &[Write], after: &[Write]) -> bool {
    after.iter().any(|new| {
        let implies = |old: &Write| old.callee.is_none() || old.callee == new.callee;
        !before.iter().any(|old| implies(old) && old.guards.is_subset(&new.guards))
    })
}

fn writes<'p>(program: &'p Program, code: Node<'p>) -> Vec<Write<'p>> {
    let may_write = |step: &Step| {
        use Mark::{Calls, Logs, WritesAny};
        matches!(step.action, Action::Write(..) | Action::Mark(WritesAny | Calls | Logs))
    };
    let mut found = Vec::new();
    for step in program.steps(code) {
        let node = code.at(step.node);
        let callee = match step.action {
            Action::Write(..) => may_write_nothing(node).then_some("delete"),
            Action::Call(name) => {
                let (name, callees) = (code.at(name), code.at(name).callees());
                let mut run = callees.iter().flat_map(|callee| callee.with_callees());
                if !run.any(|callee| program.steps(callee).iter().any(may_write)) {
                    continue;
                }
                let always = callees.iter().all(|callee| program.always_writes(*callee));
                name.target().map(Node::name).filter(|_| !always)
            }
            _ if !may_write(step) => continue,
            _ if node.call_kind() == "event" => None,
            _ => Some(node.callee().map_or("", Node::name)),
        };
        if !is_on_revert_path(node) {
            let mut guards = guards(node);
            guards.extend(program.may_halt_before(code, node).then(|| "unless it halts".into()));
            found.push(Write { node, guards, callee });
        }
    }
    found
}

/// `if (value != stored) stored = value;` writes only where the original must have.
fn only_if_it_differs(write: Node) -> bool {
    let compares = || {
        let (update, branch) = (write.update()?, write.enclosing(|n| n.role() == Role::Then)?);
        let condition = branch.parent()?.child(Role::Condition)?.bare();
        let (a, b) = condition.operands().filter(|_| condition.name() == "!=")?;
        let value = update.value.filter(|v| update.operator == "=" && v.is(Kind::Identifier))?;
        Some([(a, b), (b, a)].iter().any(|(a, b)| same(*a, update.target) && same(*b, value)))
    };
    compares() == Some(true)
}
