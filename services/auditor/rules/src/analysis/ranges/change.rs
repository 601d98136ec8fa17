//! What an update does to the unsigned number that it writes.

use crate::{
    Program,
    analysis::{
        facts::{Relation, number_key},
        value::key,
    },
    ast::{Node, Update},
};

/// An amount of none is one.
#[derive(Clone, Copy)]
pub enum Change<'p> {
    Clears,
    Sets(Node<'p>),
    /// `old` is the value before.
    Adds {
        old: Node<'p>,
        amount: Option<Node<'p>>,
    },
    /// It never goes below zero.
    Takes(Option<Node<'p>>),
    Unknown,
}

impl Program {
    pub(super) fn change<'p>(&'p self, update: Update<'p>) -> Change<'p> {
        let Update { node, target, operator, value } = update;
        match (operator, value) {
            _ if target.ty().max().is_none() => Change::Unknown,
            ("delete", _) => Change::Clears,
            ("+", amount) => Change::Adds { old: target, amount },
            ("-", amount) if self.checks_overflow_at(node) || self.fits_by_guards(node) => {
                Change::Takes(amount)
            }
            ("=", Some(value)) => self.step(update, value).unwrap_or(Change::Sets(value)),
            _ => Change::Unknown,
        }
    }

    /// For `x = x + a` and `x = x - a`, also when locals hold the old or the new value.
    fn step<'p>(&'p self, update: Update<'p>, value: Node<'p>) -> Option<Change<'p>> {
        let is_local = value.variable().is_some_and(Node::is_local);
        if !is_local && self.operation(value).is_none() {
            return None;
        }
        let (facts, target) = (self.facts_at(update.node), update.target);
        let operation = self.operation(value).or_else(|| {
            let local = key(value)?;
            let mut equals = facts.opposite(&local, true).filter(|(relation, side)| {
                *relation == Relation::Equal && side.key.is_some() && side.key == key(side.node)
            });
            equals.find_map(|(_, side)| self.operation(side.node))
        })?;
        let is_steady = self.is_repeatable(target) && self.is_repeatable(value);
        let (own, is_whole) = (key(target)?, operation.node.ty() == target.ty());
        let is_old = |operand: Node| {
            number_key(operand).is_some_and(|k| k == own || facts.state(&k, Relation::Equal, &own))
        };
        let (a, b) = (operation.left, operation.right);
        match operation.operator {
            _ if !is_steady || !is_whole => None,
            "+" if is_old(a) => Some(Change::Adds { old: a, amount: Some(b) }),
            "+" if is_old(b) => Some(Change::Adds { old: b, amount: Some(a) }),
            "-" if is_old(a) && self.is_exact(operation) => Some(Change::Takes(Some(b))),
            _ => None,
        }
    }
}
