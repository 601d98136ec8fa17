//! Which paths run a node, in terms that can be compared between two versions of a function.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    bounds::constant,
    effects::Mark,
    flow::{check, is_jump, reverts},
    steps::Action,
};
use crate::{
    Program,
    ast::{Kind, Mutability, Node, Role},
};

/// The conditions under which a node runs in a call that succeeds. With fewer, it runs more often.
pub type Guards = BTreeSet<String>;

/// The value that a local is declared with, or else the only one that it is ever assigned.
pub fn definition(local: Node<'_>) -> Option<Node<'_>> {
    local.initial_value().or_else(|| {
        let mut updates = local.references().filter_map(Node::updated_by);
        let only = updates.next().filter(|update| update.operator == "=")?;
        only.value.filter(|_| only.target.variable() == Some(local) && updates.next().is_none())
    })
}

/// An expression with its locals written out, so that it reads the same once a part is cached.
pub fn spelling(expression: Node) -> String {
    let mut text = String::new();
    spell(expression, 0, &mut text);
    text
}

fn spell(expression: Node, depth: usize, text: &mut String) {
    const MOST_LOCALS: usize = 12;
    const LONGEST: usize = 1_000;
    let node = expression.bare();
    if text.len() > LONGEST || depth > MOST_LOCALS {
        return;
    }
    if let Some(local) = node.variable().filter(|variable| variable.role() == Role::Declared) {
        let counts = |start: &Node| local.is_reassigned() && constant(*start).is_some();
        return match definition(local).filter(|start| !counts(start)) {
            Some(value) => spell(value, depth + 1, text),
            None => text.push('_'),
        };
    }
    if let Some(inner) = node.converted() {
        return spell(inner, depth, text);
    }
    text.push_str(if node.is(Kind::Literal) { node.text() } else { node.name() });
    for part in node.children().filter(|part| !part.is_builtin("this")) {
        text.push('(');
        spell(part, depth, text);
        text.push(')');
    }
}

pub fn guards(node: Node) -> Guards {
    let mut guards = Guards::new();
    for part in within_callable(node) {
        guards.extend(branch(part));
        let Some(parent) = part.parent() else { break };
        // A jump anywhere in a loop may skip a later trip.
        let earlier: Vec<_> = match part.role() {
            Role::Statement => part.preceding().collect(),
            Role::Body | Role::Step if parent.is_loop() => parent.all(Role::Body).collect(),
            _ => continue,
        };
        for code in earlier {
            let skips = |jump: &Node| match jump.assembly() {
                Some(block) => block.uses("return") || block.uses("stop"),
                None if jump.is(Kind::Return) => true,
                None => is_jump(*jump) && jump.repeated_by().is_none_or(|of| !code.contains(of)),
            };
            for jump in code.subtree().filter(skips) {
                let way: Vec<_> = within_callable(jump).filter_map(branch).collect();
                guards.insert(format!("unless {}", way.join(" in ")));
            }
        }
    }
    guards
}

fn within_callable(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    std::iter::once(node).chain(node.ancestors()).take_while(|part| !part.is_declaration())
}

/// The condition under which its parent runs this part, unless the other way reverts.
fn branch(part: Node) -> Option<String> {
    let (parent, role) = (part.parent()?, part.role());
    let condition = match (parent.kind(), role) {
        (Kind::If | Kind::Conditional, Role::Then | Role::Else) => {
            let other = if role == Role::Then { Role::Else } else { Role::Then };
            let condition = parent.child(Role::Condition);
            condition.filter(|_| !parent.child(other).is_some_and(reverts))?
        }
        (Kind::For | Kind::While, Role::Body | Role::Step) => {
            return Some(format!("while {}", spelling(parent.child(Role::Condition)?)));
        }
        (Kind::Binary, Role::Right) if matches!(parent.name(), "&&" | "||") => {
            let must_hold = parent.statement().and_then(check).is_some_and(|(whole, value)| {
                let operator = if value { "&&" } else { "||" };
                let mut outer = part.ancestors().take_while(|outer| whole.contains(*outer));
                outer.all(|outer| outer.name() == operator || outer.bare() != outer)
            });
            let left = parent.child(Role::Left).filter(|_| !must_hold)?;
            return Some(format!("{} {}", spelling(left), parent.name()));
        }
        (Kind::Try, Role::Other) => return Some(format!("try {}", part.preceding().count())),
        _ => return None,
    };
    Some(format!("{role:?} {}", spelling(condition)))
}

/// Whether every modifier of a function runs its body in every call that succeeds.
pub fn always_runs_body(function: Node) -> bool {
    let runs = |node: Node| node.is(Kind::Placeholder) && guards(node).is_empty();
    function.all(Role::Modifier).flat_map(Node::callees).all(|m| m.subtree().any(runs))
}

/// Deleting a struct of mappings, or an array of them, touches no slot.
pub fn may_write_nothing(write: Node) -> bool {
    write.update().is_some_and(|u| u.operator == "delete" && !u.target.ty().is_value())
}

impl Program {
    /// Whether every call that succeeds writes or logs, so that none does under `STATICCALL`.
    pub(crate) fn always_writes<'p>(&'p self, callable: Node<'p>) -> bool {
        self.writes_on_every_path(callable, &mut BTreeMap::new())
    }

    /// Whether a callee may end the whole call with success before this node of a function is done.
    pub(crate) fn may_halt_before(&self, callable: Node, node: Node) -> bool {
        self.steps(callable).iter().any(|step| {
            let Action::Call(name) = step.action else { return false };
            let mut callees = self.tree.node(name).callees().into_iter();
            step.node != node.id
                && step.node < node.ids().end
                && callees.any(|callee| self.summary(callee).has(Mark::Halts))
        })
    }

    fn writes_on_every_path<'p>(
        &'p self,
        callable: Node<'p>,
        known: &mut BTreeMap<Node<'p>, bool>,
    ) -> bool {
        if let Some(&writes) = known.get(&callable) {
            return writes;
        }
        known.insert(callable, false);
        let writes = callable.mutability() != Mutability::ReadOnly
            && always_runs_body(callable)
            && self.steps(callable).iter().any(|step| {
                let node = self.tree.node(step.node);
                let writes = match step.action {
                    Action::Write(..) => !may_write_nothing(node),
                    Action::Call(name) if !self.tree.node(name).takes_address() => {
                        let mut callees = self.tree.node(name).callees().into_iter().peekable();
                        callees.peek().is_some()
                            && callees.all(|callee| self.writes_on_every_path(callee, known))
                    }
                    _ => node.call_kind() == "event",
                };
                writes && guards(node).is_empty() && !self.may_halt_before(callable, node)
            });
        known.insert(callable, writes);
        writes
    }
}
