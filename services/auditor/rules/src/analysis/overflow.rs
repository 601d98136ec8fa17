//! Which of the ways that code could fail are ruled out where it stands.

use std::collections::BTreeMap;

use alloy_primitives::U256;

use super::{
    bounds::{Bounds, constant},
    counting::outlasts_the_gas,
    effects::{Effects, Mark, Marks},
    facts::{Relation, number_key},
    steps::{Action, overflowing_operator},
    value::key,
};
use crate::{
    Program,
    ast::{Kind, Location, Node, NodeId, Role, Type},
};

impl Program {
    /// The arithmetic in this code that the compiler checks for overflow.
    pub(crate) fn checked_operations(
        &self,
        code: Node,
    ) -> impl Iterator<Item = Node<'_>> + use<'_> {
        (self.steps(code).iter())
            .filter(|step| matches!(step.action, Action::Mark(Mark::Overflows)))
            .map(|step| self.tree.node(step.node))
    }

    /// Whether the result of an arithmetic operation always fits its type.
    pub(crate) fn cannot_overflow<'p>(&'p self, operation: Node<'p>) -> bool {
        self.fits(operation, true).unwrap_or(false)
    }

    /// The same, whatever other functions have left in storage.
    pub(crate) fn fits_by_guards<'p>(&'p self, operation: Node<'p>) -> bool {
        self.fits(operation, false).unwrap_or(false)
    }

    fn fits<'p>(&'p self, operation: Node<'p>, whole_program: bool) -> Option<bool> {
        let (operator, max) = (overflowing_operator(operation)?, operation.ty().max()?);
        let update = operation.update();
        let (a, b) = match update {
            Some(update) => (update.target, update.value),
            None => operation.operands().map(|(a, b)| (a, Some(b)))?,
        };
        let mut facts = self.facts_at(operation);
        facts.whole_program = whole_program;
        let one = Bounds { low: U256::ONE, high: U256::ONE };
        let (x, y) = (facts.bounds(a)?, b.map_or(Some(one), |b| facts.bounds(b))?);
        if x.apply(operator, y).is_some_and(|result| result.high <= max) {
            return Some(true);
        }
        Some(match operator {
            "-" => facts.hold(b?, Relation::AtMost, a),
            "+" if y == one => {
                a.variable().is_some_and(outlasts_the_gas)
                    || (whole_program && max.bit_len() >= 128 && self.is_count(a))
                    || self
                        .most_after_counting(update?, whole_program)
                        .is_some_and(|most| most <= max)
            }
            _ => false,
        })
    }

    pub(crate) fn is_in_bounds<'p>(&'p self, access: Node<'p>) -> Option<bool> {
        let (array, index) = (access.inner()?, access.child(Role::Index)?);
        let facts = self.facts_at(access);
        if let Type::Array { dynamic: false, .. } = array.ty() {
            let name = array.type_name();
            let length: U256 = name.rsplit('[').next()?.trim_end_matches(']').parse().ok()?;
            return Some(facts.bounds(index)?.high < length);
        }
        let (length, index) = (format!("{}.length", key(array)?), number_key(index)?);
        let mut aliases =
            facts.opposite(&length, true).filter(|(link, _)| *link == Relation::Equal);
        let below = |limit: &str| facts.state(&index, Relation::Less, limit);
        Some(below(&length) || aliases.any(|(_, side)| side.key.as_deref().is_some_and(below)))
    }

    /// The ways in which this code can really fail, given the guards before and in it.
    pub(crate) fn failures<'p>(&'p self, code: Node<'p>) -> Marks {
        let mut effects = Effects::default();
        for step in self.steps(code) {
            let node = self.tree.node(step.node);
            let ruled_out = match step.action {
                Action::Mark(mark) if effects.has(mark) => true,
                // Only for a loop's step does a hazard show that an edit rests on the own writers.
                Action::Mark(Mark::Overflows)
                    if node.ancestors().any(|up| up.role() == Role::Step) =>
                {
                    self.cannot_overflow(node)
                }
                Action::Mark(Mark::Overflows) => self.fits_by_guards(node),
                Action::Mark(Mark::OutOfBounds) => self.is_in_bounds(node) == Some(true),
                Action::Mark(Mark::DividesByZero) => {
                    node.child(Role::Right).is_some_and(|divisor| {
                        self.facts_at(node)
                            .bounds(divisor)
                            .is_some_and(|bounds| !bounds.low.is_zero())
                    })
                }
                _ => false,
            };
            if !ruled_out {
                self.add_step(step, &mut effects);
            }
        }
        effects.marks.failures()
    }

    /// Whether an expression ends and cannot fail, wherever it is put.
    pub(crate) fn is_total(&self, expression: Node) -> bool {
        let mut effects = Effects::default();
        for step in self.steps(expression) {
            let node = self.tree.node(step.node);
            let by_constant = matches!(step.action, Action::Mark(Mark::DividesByZero))
                && node.child(Role::Right).and_then(constant).is_some_and(|by| !by.is_zero());
            if !(by_constant || (node.is(Kind::Binary) && constant(node).is_some())) {
                self.add_step(step, &mut effects);
            }
        }
        effects.marks.failures().is_empty() && self.always_ends(expression)
    }

    /// Whether code reaches no loop and no recursion, either of which may need a guard to end.
    pub(crate) fn always_ends(&self, code: Node) -> bool {
        self.ends(code, &mut BTreeMap::new())
    }

    /// `known` is false for the functions that are still being looked at.
    fn ends(&self, code: Node, known: &mut BTreeMap<NodeId, bool>) -> bool {
        let loops = |node: Node| {
            node.is_loop()
                || node.assembly().is_some_and(|block| block.uses("for") || block.uses("function"))
        };
        let is_pointed_at = |node: Node| {
            let bindings = node.parent().and_then(Node::bindings).unwrap_or_default();
            bindings.iter().any(|(given, to)| given.id == node.id && to.is_storage_pointer())
        };
        // The compiler loops to copy a stored array.
        let copies = |node: Node| {
            node.ty().is_dynamic()
                && node.ty().is_in(Location::Storage)
                && node.accessed_by().is_none()
                && !is_pointed_at(node)
        };
        !code.subtree().any(loops)
            && self.steps(code).iter().all(|step| {
                let name = match step.action {
                    Action::Call(name) => name,
                    Action::Read(_) => return !copies(self.tree.node(step.node)),
                    _ => return true,
                };
                self.tree.node(name).targets().is_some_and(|targets| {
                    targets.into_iter().all(|callee| {
                        if let Some(&ends) = known.get(&callee.id) {
                            return ends;
                        }
                        known.insert(callee.id, false);
                        let ends = self.ends(callee, known);
                        known.insert(callee.id, ends);
                        ends
                    })
                })
            })
    }
}
