//! State variables that are written first and checked afterwards.
//!
//! Such a variable exceeds its ceiling until the check reverts the call. That is harmless only
//! while nothing else can see it, so only plain statements may stand in between.

use super::terms::Term;
use crate::{
    Program,
    analysis::{
        facts::{Relation, compared},
        flow,
        place::Place,
    },
    ast::{Flavor, Kind, Node, Role, Update},
};

/// Statements in a row, from a write to the last check that caps one of their writes.
pub struct Window<'p> {
    pub statements: Vec<Node<'p>>,
    /// A write, what it stays below or reaches, and whether it stays below.
    caps: Vec<(Node<'p>, Node<'p>, bool)>,
}

/// The state variable that a statement updates.
pub fn written_by(statement: Node<'_>) -> Option<(Node<'_>, Update<'_>)> {
    let update = statement.update().filter(|update| matches!(update.operator, "=" | "+" | "-"))?;
    let variable = update.target.variable().filter(|v| v.is_stored() && v.ty().is_value())?;
    Some((variable, update))
}

impl Program {
    /// What the checks after an update say of the value that it writes.
    pub(super) fn late_guards_on<'p>(&'p self, update: Update<'p>) -> Term {
        let window = update.node.as_statement().and_then(|statement| self.window_around(statement));
        let caps = window.iter().flat_map(|window| &window.caps).filter(|cap| cap.0 == update.node);
        // Guards on the cap may rest on the very values that it is to bound.
        Term::Least(caps.map(|&(_, cap, less)| self.term_under(cap, None).below_if(less)).collect())
    }

    pub(crate) fn window_around<'p>(&'p self, statement: Node<'p>) -> Option<Window<'p>> {
        written_by(statement).filter(|_| statement.is_listed())?;
        let block = Vec::from_iter(statement.parent()?.children());
        let run = block.split(|one| !self.is_plain(*one)).find(|run| run.contains(&statement))?;
        let first = run.iter().position(|one| written_by(*one).is_some())?;
        let last = run.iter().rposition(|one| flow::check(*one).is_some())?;
        let statements = run.get(first..=last).filter(|part| part.contains(&statement))?.to_vec();

        let writes = Vec::from_iter(statements.iter().filter_map(|one| written_by(*one)));
        let reads_written = |code: Node| {
            writes.iter().any(|(one, _)| self.may_read(self.effects(code), &Place::whole(*one)))
        };
        let is_repeated = |(at, (one, _)): (usize, &(Node, Update))| {
            writes[..at].iter().any(|(earlier, _)| earlier == one)
        };
        let mut calls =
            statements.iter().flat_map(|one| one.subtree()).filter(|n| takes_nothing(*n));
        if writes.iter().enumerate().any(is_repeated) || calls.any(reads_written) {
            return None;
        }
        let mut caps = Vec::new();
        for (checked, cap, less) in statements.iter().flat_map(|one| upper_limits(*one)) {
            let mut pending = Vec::from_iter((!reads_written(cap)).then_some(checked));
            while let Some(sum) = pending.pop() {
                for variable in self.summands(sum).into_iter().filter_map(Node::variable) {
                    for (written, update) in &writes {
                        let given = update.value.filter(|_| update.operator == "=");
                        if *written == variable && update.node.ids().end <= sum.id {
                            caps.push((update.node, cap, less));
                            pending.extend(given);
                        } else if variable.is_local()
                            && given.and_then(Node::variable) == Some(variable)
                        {
                            caps.push((update.node, cap, less));
                        }
                    }
                }
            }
        }
        (!caps.is_empty()).then_some(Window { statements, caps })
    }

    /// Whether it is one write, check or log, whose operands call nothing that could keep a value.
    fn is_plain<'p>(&'p self, statement: Node<'p>) -> bool {
        let own = written_by(statement).map(|(_, update)| update.node);
        let is_harmless = |node: Node<'p>| match node.kind() {
            Kind::Assembly | Kind::Variable => false,
            _ if node.update().is_some() => node == statement || Some(node) == own,
            Kind::Binary | Kind::Unary => node.target().is_none(),
            Kind::Call => {
                node.flavor() == Flavor::Conversion
                    || matches!(
                        node.call_kind(),
                        "require" | "assert" | "revert" | "error" | "event" | "metatype"
                    )
                    || self.operation(node).is_some()
                    || (takes_nothing(node) && self.effects(node).is_inert())
            }
            _ => true,
        };
        (own.is_some() || flow::check(statement).is_some() || statement.is(Kind::Emit))
            && statement.subtree().all(is_harmless)
    }
}

fn takes_nothing(call: Node) -> bool {
    call.call_kind() == "internal"
        && !call.calls_pointer()
        && call.callee().is_some_and(|callee| callee.child(Role::Parameter).is_none())
}

/// Each value that a check caps, with its cap, and whether it must stay below.
fn upper_limits(statement: Node<'_>) -> Vec<(Node<'_>, Node<'_>, bool)> {
    let comparisons = flow::conjuncts(Vec::from_iter(flow::check(statement)))
        .filter_map(|(condition, value)| compared(condition, value));
    comparisons
        .filter(|(_, relation, _)| *relation != Relation::Unequal)
        .map(|(value, relation, cap)| (value, cap, relation == Relation::Less))
        .collect()
}
