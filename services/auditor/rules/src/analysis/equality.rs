//! Pairs of state variables that hold the same value whenever any code can look.
//!
//! Both start alike, and each write to one is followed in its block by a write that makes the other
//! equal again. What runs in between can neither see the two nor leave.

use std::collections::BTreeSet;

use super::{effects::Mark, flow::jumps_out, place::Place, value::same};
use crate::{
    Program,
    ast::{Kind, Node, Type, Update},
};

pub struct Equality<'p> {
    /// In the order of their declarations.
    pub variables: [Node<'p>; 2],
    /// The statements that change one, each with the statement that makes the other follow.
    pub pairs: Vec<[Node<'p>; 2]>,
    /// The statements that give one the value of the other while they are equal.
    pub idle: Vec<Node<'p>>,
}

/// Without conversions between addresses and contracts, which keep every bit.
pub fn unconverted(value: Node) -> Node {
    let value = value.bare();
    match value.converted() {
        Some(inner) if *value.ty() == Type::Address && *inner.ty() == Type::Address => {
            unconverted(inner)
        }
        _ => value,
    }
}

/// Whether an update sets its target to the value of this variable.
pub fn copies(update: Update, variable: Node) -> bool {
    update.operator == "="
        && update.value.is_some_and(|value| unconverted(value).variable() == Some(variable))
}

impl Program {
    /// They hold only while nothing but the contract's own code writes its storage.
    pub(crate) fn equalities(&self) -> Vec<Equality<'_>> {
        let is_written = |variable: &Node| variable.ty().is_value() && variable.is_reassigned();
        let variables: Vec<_> = self.stored_variables().filter(is_written).collect();
        let pairs = variables.iter().enumerate().flat_map(|(at, &a)| {
            let neighbours =
                variables[at + 1..].iter().take_while(move |b| b.parent() == a.parent());
            neighbours.map(move |&b| [a, b])
        });
        pairs.filter_map(|variables| self.equality(variables)).collect()
    }

    /// Whether every use of a variable is in sight and by name, and its slot may change.
    pub(crate) fn may_leave_storage(&self, variable: Node) -> bool {
        self.sees_all_uses(variable)
            && variable.contract().is_some_and(|contract| !self.is_pinned(contract))
            && !variable.references().any(|name| name.is(Kind::Assembly))
    }

    fn equality<'p>(&'p self, variables: [Node<'p>; 2]) -> Option<Equality<'p>> {
        let [a, b] = variables;
        let both_addresses = *a.ty() == Type::Address && *b.ty() == Type::Address;
        (both_addresses || a.type_name() == b.type_name()).then_some(())?;
        let mut writes = BTreeSet::new();
        for name in variables.into_iter().flat_map(Node::references) {
            if let Some(update) = name.updated_by() {
                let statement = update.node.as_statement().filter(|one| one.is_listed())?;
                writes.insert((update.target == name).then_some(statement)?);
            }
        }
        let (mut pairs, mut idle) = (Vec::new(), Vec::new());
        while let Some(statement) = writes.pop_first() {
            let update = statement.update()?;
            let other = if update.target.variable() == Some(a) { b } else { a };
            if copies(update, other) {
                idle.push(statement);
            } else {
                let second = self.follow_up(statement, other)?;
                writes.remove(&second).then(|| pairs.push([statement, second]))?;
            }
        }
        let is_known = variables.iter().all(|variable| self.may_leave_storage(*variable));
        (is_known && self.start_alike(variables)).then_some(Equality { variables, pairs, idle })
    }

    /// The statement after `first` that gives `other` the same value.
    fn follow_up<'p>(&'p self, first: Node<'p>, other: Node<'p>) -> Option<Node<'p>> {
        let lead = first.update()?;
        let written = lead.target.variable()?;
        let places = [written, other].map(Place::whole);
        let touches = |code: Node| {
            let effects = self.effects(code);
            places.iter().any(|at| self.may_read(effects, at) || self.may_write(effects, at))
        };
        let is_unaware = |statement: &Node| {
            !touches(*statement)
                && !self.effects(*statement).marks.any(&[Mark::Calls, Mark::Halts])
                && !jumps_out(*statement)
        };
        let second = first.following().find(|statement| !is_unaware(statement))?;
        let update = second.update().filter(|update| update.target.variable() == Some(other))?;
        let repeats = match (lead.value, update.value) {
            (None, None) => true,
            (Some(ours), Some(theirs)) => {
                same(unconverted(ours), unconverted(theirs))
                    && self.is_repeatable(ours)
                    && !touches(ours)
                    && !self.disturbs(&self.between(first, second), ours)
            }
            _ => false,
        };
        (copies(update, written) || (lead.operator == update.operator && repeats)).then_some(second)
    }

    fn start_alike(&self, variables: [Node; 2]) -> bool {
        let is_set_unseen = |variable: &Node| {
            let before = self.before_initial_value(*variable);
            variables.iter().all(|one| {
                let place = Place::whole(*one);
                !self.may_read_at_deployment(&before, &place)
                    && !self.may_write_at_deployment(&before, &place)
            })
        };
        match variables.map(Node::initial_value) {
            [None, None] => true,
            [Some(a), Some(b)] => {
                a.is_compile_time()
                    && same(unconverted(a), unconverted(b))
                    && variables.iter().all(is_set_unseen)
            }
            _ => false,
        }
    }
}
