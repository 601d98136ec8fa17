//! What the guards on the way to a node say about values there.

use std::cell::Cell;

use super::{
    effects::Effects,
    flow::{Passed, history, pass_all},
    value::{Bindings, bound_key},
};
use crate::{
    Program,
    ast::{Kind, Node, Role, Type},
};

/// Reasoning branches over every guard on a value, so past this many steps it concludes nothing.
const MOST_STEPS: u32 = 2_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Less,
    AtMost,
    Equal,
    Unequal,
}

/// One side of a comparison that held.
pub struct Side<'p> {
    pub node: Node<'p>,
    /// None if its value may have changed since.
    pub key: Option<String>,
}

pub struct Comparison<'p> {
    pub left: Side<'p>,
    pub relation: Relation,
    pub right: Side<'p>,
}

pub struct Facts<'p> {
    pub(super) program: &'p Program,
    pub(super) comparisons: Vec<Comparison<'p>>,
    /// Whole conditions, by key.
    truths: Vec<(String, bool)>,
    /// Whether to look at every write to an array for a bound on its length.
    pub(super) whole_program: bool,
    steps_left: Cell<u32>,
}

impl Program {
    /// What is known whenever this node's own operation runs.
    pub(crate) fn facts_at<'p>(&'p self, node: Node<'p>) -> Facts<'p> {
        let mut facts = Facts {
            program: self,
            comparisons: Vec::new(),
            truths: Vec::new(),
            whole_program: true,
            steps_left: Cell::new(MOST_STEPS),
        };
        let mut since = self.effects_of_all(node.children());
        facts.learn_from(history(node), &mut since, &[]);
        let invocations = node.callable().filter(|f| f.body().is_some_and(|b| b.contains(node)));
        let invocations: Vec<_> = invocations.iter().flat_map(|f| f.all(Role::Modifier)).collect();
        // A modifier that runs the body twice would let the first run undo an earlier guard.
        let preludes: Option<Vec<_>> = invocations.iter().map(|i| self.prelude(*i)).collect();
        for (invocation, prelude) in invocations.iter().zip(preludes.unwrap_or_default()).rev() {
            let mut passed = Vec::new();
            pass_all(prelude.iter().copied(), &mut passed);
            let mut later = since.clone();
            later.add(&self.effects_of_all(prelude));
            let mut bindings = invocation.bindings().unwrap_or_default();
            bindings.retain(|(argument, parameter)| {
                self.is_repeatable(*argument)
                    && !self.disturbs(&later, *argument)
                    && !parameter.is_reassigned()
                    && argument.ty() == parameter.ty()
            });
            facts.learn_from(passed, &mut since, &bindings);
            since.add(&self.effects_of_all(invocation.children()));
            // The same modifier may come again with other arguments.
            since.assigns.extend(
                invocation.target().into_iter().flat_map(|m| m.all(Role::Parameter)).map(|p| p.id),
            );
        }
        facts
    }

    /// The statements of a modifier before its only `_`.
    fn prelude<'p>(&'p self, invocation: Node<'p>) -> Option<Vec<Node<'p>>> {
        let [modifier] = Vec::from_iter(invocation.targets()?)[..] else { return None };
        let body = modifier.body().filter(|_| Some(modifier) == invocation.target())?;
        let mut placeholders = body.subtree().filter(|node| node.is(Kind::Placeholder));
        let only = placeholders.next().filter(|first| first.parent() == Some(body))?;
        placeholders.next().is_none().then(|| only.preceding().collect())
    }
}

/// A comparison as `left relation right`, given the value that it had.
pub fn compared<'p>(condition: Node<'p>, value: bool) -> Option<(Node<'p>, Relation, Node<'p>)> {
    let (a, b) = condition.operands().filter(|_| condition.target().is_none())?;
    Some(match (condition.name(), value) {
        ("<", true) | (">=", false) => (a, Relation::Less, b),
        (">", true) | ("<=", false) => (b, Relation::Less, a),
        ("<=", true) | (">", false) => (a, Relation::AtMost, b),
        (">=", true) | ("<", false) => (b, Relation::AtMost, a),
        ("==", true) | ("!=", false) => (a, Relation::Equal, b),
        ("!=", true) | ("==", false) => (a, Relation::Unequal, b),
        _ => return None,
    })
}

/// Without conversions that only widen an unsigned number.
pub fn unwidened(node: Node) -> Node {
    let node = node.bare();
    match (node.ty(), node.converted()) {
        (Type::Uint(to), Some(inner)) if matches!(inner.ty(), Type::Uint(from) if from <= to) => {
            unwidened(inner)
        }
        _ => node,
    }
}

pub fn number_key(node: Node) -> Option<String> {
    bound_key(unwidened(node), &[])
}

impl<'p> Facts<'p> {
    /// Counts a step of reasoning, and tells whether there was one left.
    pub(super) fn take_step(&self) -> bool {
        self.steps_left.replace(self.steps_left.get().saturating_sub(1)) > 0
    }

    fn learn_from(&mut self, way: Vec<Passed<'p>>, since: &mut Effects, bindings: &Bindings) {
        for passed in way {
            match passed {
                Passed::Ran(code) => since.add(self.program.effects(code)),
                Passed::Held(condition, value) => self.learn(condition, value, since, bindings),
                Passed::Ordered(a, b) => {
                    let (left, right) =
                        (self.side(a, since, bindings), self.side(b, since, bindings));
                    self.comparisons.push(Comparison { left, relation: Relation::AtMost, right });
                }
                Passed::Defined(variable, value) if !since.assigns.contains(&variable.id) => {
                    let left = Side { node: variable, key: bound_key(variable, &[]) };
                    let right = self.side(value, since, bindings);
                    if variable.ty().is_value() {
                        self.comparisons.push(Comparison {
                            left,
                            relation: Relation::Equal,
                            right,
                        });
                    }
                }
                _ => {}
            }
        }
    }

    fn side(&self, node: Node<'p>, since: &Effects, bindings: &Bindings) -> Side<'p> {
        let node = unwidened(node);
        let holds = self.program.is_repeatable(node) && !self.program.disturbs(since, node);
        Side { node, key: bound_key(node, bindings).filter(|_| holds) }
    }

    fn learn(&mut self, condition: Node<'p>, value: bool, since: &Effects, bindings: &Bindings) {
        let condition = condition.bare();
        self.truths.extend(self.side(condition, since, bindings).key.map(|key| (key, value)));
        match (condition.kind(), condition.name(), value) {
            (Kind::Unary, "!", _) | (Kind::Binary, "&&", true) | (Kind::Binary, "||", false) => {
                for part in condition.children() {
                    self.learn(part, value != condition.is(Kind::Unary), since, bindings);
                }
            }
            _ => {
                if let Some((left, relation, right)) = compared(condition, value) {
                    let (left, right) =
                        (self.side(left, since, bindings), self.side(right, since, bindings));
                    self.comparisons.push(Comparison { left, relation, right });
                }
            }
        }
    }

    /// Whether this very condition was evaluated, with this result, and nothing has changed it.
    fn has_seen(&self, condition: Node, value: bool) -> bool {
        number_key(condition).is_some_and(|key| self.truths.contains(&(key, value)))
    }

    /// The same for a condition in a function that is called here with these arguments.
    pub fn has_seen_in_callee(&self, condition: Node, value: bool, bindings: &Bindings) -> bool {
        bound_key(condition, bindings).is_some_and(|key| self.truths.contains(&(key, value)))
    }

    /// Whether an expression was evaluated without failing, and nothing has changed it.
    pub fn has_evaluated(&self, expression: Node) -> bool {
        let Some(key) = number_key(expression) else { return false };
        let mut sides = self.comparisons.iter().flat_map(|c| [&c.left, &c.right]);
        sides.any(|side| side.key.as_ref() == Some(&key)) || self.truths.iter().any(|t| t.0 == key)
    }

    /// Whether a condition must have this value.
    pub fn imply(&self, condition: Node<'p>, value: bool) -> bool {
        let condition = condition.bare();
        let mut parts = condition.children();
        self.has_seen(condition, value)
            || match (condition.kind(), condition.name(), value) {
                (Kind::Unary, "!", _) => parts.all(|part| self.imply(part, !value)),
                (Kind::Binary, "&&", true) | (Kind::Binary, "||", false) => {
                    parts.all(|part| self.imply(part, value))
                }
                (Kind::Binary, "&&" | "||", _) => parts.any(|part| self.imply(part, value)),
                _ => compared(condition, value)
                    .is_some_and(|(a, relation, b)| self.hold(a, relation, b)),
            }
    }

    /// Whether a guard said so, of the values with these keys.
    pub fn state(&self, a: &str, relation: Relation, b: &str) -> bool {
        use Relation::{AtMost, Equal, Less, Unequal};
        self.comparisons.iter().any(|known| {
            let keys = (known.left.key.as_deref(), known.right.key.as_deref());
            let (forwards, backwards) = (keys == (Some(a), Some(b)), keys == (Some(b), Some(a)));
            match (known.relation, relation) {
                (Less, Less | AtMost) | (AtMost, AtMost) => forwards,
                (Equal, Equal | AtMost) | (Less | Unequal, Unequal) => forwards || backwards,
                _ => false,
            }
        })
    }

    /// The other sides of the comparisons that put a value on the left, or else on the right.
    pub(super) fn opposite<'a>(
        &'a self,
        key: &'a str,
        on_left: bool,
    ) -> impl Iterator<Item = (Relation, &'a Side<'p>)> {
        self.comparisons.iter().filter_map(move |known| {
            let is = |side: &Side| side.key.as_deref() == Some(key);
            let symmetric = matches!(known.relation, Relation::Equal | Relation::Unequal);
            if is(&known.left) && (on_left || symmetric) {
                Some((known.relation, &known.right))
            } else {
                (is(&known.right) && (!on_left || symmetric))
                    .then_some((known.relation, &known.left))
            }
        })
    }
}
