//! Counters: loops that count, values that only grow in ones, and arrays with a longest length.

use alloy_primitives::U256;

use super::{bounds::constant, place::Place, value::key};
use crate::{
    Program,
    ast::{Kind, Node, NodeId, Role, Type, Update},
};

/// A loop `for (…; counter < limit; ++counter)` whose body leaves the counter alone, or a `while`
/// loop that ends with the increment.
#[derive(Clone, Copy)]
pub struct CountingLoop<'p> {
    pub counter: Node<'p>,
    pub limit: Node<'p>,
}

pub fn counting_loop<'p>(node: Node<'p>) -> Option<CountingLoop<'p>> {
    let condition = node.child(Role::Condition)?.bare();
    let (name, limit) = condition.operands().filter(|_| condition.name() == "<")?;
    let counter = name.variable().filter(|v| v.is_local() && v.ty().max().is_some())?;
    let step = node.child(Role::Step).or_else(|| {
        let mut last = node.body().filter(|body| !has_continue(*body, node))?;
        while last.is_block() {
            last = last.children().last()?;
        }
        Some(last)
    })?;
    let step = step.update().filter(|s| s.adds_one() && s.target.variable() == Some(counter))?;
    let changed_elsewhere = counter.references().any(|name| {
        let in_init = node.child(Role::Init).is_some_and(|init| init.contains(name));
        let writes = name.is(Kind::Assembly) || name.updated_by().is_some();
        writes && node.contains(name) && !in_init && name != step.target
    });
    (!changed_elsewhere && !node.is(Kind::DoWhile)).then_some(CountingLoop { counter, limit })
}

pub fn has_continue(code: Node, of: Node) -> bool {
    code.subtree()
        .any(|node| node.is(Kind::Continue) && node.repeated_by().is_some_and(|l| l.id == of.id))
}

/// The constant that a local declared in a body starts with.
pub fn start_of(local: Node) -> Option<U256> {
    let declaration = local.parent().filter(|parent| parent.declared().is_some())?;
    declaration.child(Role::Value).map_or(Some(U256::ZERO), constant)
}

/// The start of a local that can only rise from it.
pub fn rising_from(local: Node) -> Option<U256> {
    start_of(local).filter(|_| outlasts_the_gas(local))
}

/// Whether a local of 32 bits or more starts low and only ever has one added: no transaction has
/// the gas for enough steps to overflow it.
pub fn outlasts_the_gas(local: Node) -> bool {
    let rises =
        |name: Node| !name.is(Kind::Assembly) && name.updated_by().is_none_or(Update::adds_one);
    matches!(local.ty(), Type::Uint(32..))
        && start_of(local).is_some_and(|start| start.bit_len() <= 16)
        && local.references().all(rises)
}

/// Whether a modifier may run the body again, with what a `return` has left in the results.
fn may_rerun_after_return(function: Node) -> bool {
    function.child(Role::Modifier).is_some()
        && function.subtree().any(|node| node.is(Kind::Return) && node.inner().is_some())
}

fn is_small(value: U256) -> bool {
    value.bit_len() <= 64
}

impl Program {
    /// The most times that a node can run in one go of its loop, if that is known.
    pub(super) fn most_trips(&self, node: Node, whole_program: bool) -> Option<U256> {
        let counting = counting_loop(node.repeated_by()?)?;
        let mut facts = self.facts_at(counting.limit);
        facts.whole_program = whole_program;
        let most = facts.bounds(counting.limit)?.high;
        // A counter that wraps around starts over.
        (most <= counting.counter.ty().max()?
            || self.has_checked_step(node.repeated_by()?, counting.counter))
        .then_some(most)
    }

    /// Whether a loop's counter fails rather than wraps around.
    pub(crate) fn has_checked_step<'p>(&'p self, of: Node<'p>, counter: Node<'p>) -> bool {
        self.checked_operations(of).any(|step| {
            step.repeated_by() == Some(of)
                && step.update().is_some_and(|u| u.target.variable() == Some(counter))
        })
    }

    /// The most that a local can be after this update, if it is its only one and counts the trips
    /// of a loop.
    pub(super) fn most_after_counting(&self, update: Update, whole_program: bool) -> Option<U256> {
        let local = update.target.variable().filter(|_| update.adds_one())?;
        let others = local.references().filter(|name| *name != update.target);
        let alone =
            !others.into_iter().any(|name| name.is(Kind::Assembly) || name.updated_by().is_some());
        let once = update.node.repeated_by()?.repeated_by() == local.repeated_by();
        let in_body = update.node.repeated_by()?.body()?.contains(update.node);
        start_of(local)
            .filter(|_| alone && once && in_body)?
            .checked_add(self.most_trips(update.node, whole_program)?)
    }

    /// Whether a value starts small and grows only by one at a time, so that no chain could pay for
    /// enough steps to overflow 128 bits.
    pub(super) fn is_count(&self, expression: Node) -> bool {
        self.counts(expression, &mut Vec::new())
    }

    /// `assumed` has the updates that are already being looked at.
    fn counts(&self, expression: Node, assumed: &mut Vec<NodeId>) -> bool {
        const MOST_UPDATES: usize = 64;
        let node = expression.bare();
        if let Some(value) = constant(node) {
            return is_small(value);
        }
        if assumed.len() > MOST_UPDATES || !self.compiler.since(8, 0) {
            return false;
        }
        if let Some(update) = node.update() {
            return self.keeps_count(update, assumed) && self.counts(update.target, assumed);
        }
        if let Some((a, b)) = node.operands() {
            let step = match node.name() {
                "+" => constant(b) == Some(U256::ONE),
                operator => operator == "-" && !node.in_unchecked(),
            };
            return step && self.counts(a, assumed);
        }
        let (start, writers) = if let Some(local) = node.variable().filter(|v| v.is_local()) {
            let from_outside = match local.role() {
                Role::Declared => local.parent().and_then(Node::declared).is_none(),
                Role::Result => local.parent().is_some_and(may_rerun_after_return),
                role => role == Role::Parameter,
            };
            if from_outside || local.references().any(|name| name.is(Kind::Assembly)) {
                return false;
            }
            let updates = local.references().filter_map(Node::updated_by);
            (local.initial_value(), updates.map(|update| update.node).collect())
        } else if let Some(place) = Place::of(node).filter(|_| node.measured().is_none())
            && let Some(root) = place.root.map(|root| self.tree.node(root))
            && self.knows_all_writes(root)
        {
            (root.initial_value(), self.writers(&place))
        } else {
            return false;
        };
        start.is_none_or(|start| self.counts(start, assumed))
            && writers
                .into_iter()
                .all(|w: Node| w.update().is_some_and(|u| self.keeps_count(u, assumed)))
    }

    fn keeps_count(&self, update: Update, assumed: &mut Vec<NodeId>) -> bool {
        if assumed.contains(&update.node.id) {
            return true;
        }
        assumed.push(update.node.id);
        match (update.operator, update.value) {
            ("delete", _) => true,
            ("-", _) => !update.node.in_unchecked(),
            ("=", Some(value)) => update.target.ty().max().is_some() && self.counts(value, assumed),
            _ => update.adds_one(),
        }
    }

    pub(super) fn knows_all_writes(&self, variable: Node) -> bool {
        let mut blocks = self.tree.of_kind(Kind::Assembly).filter_map(Node::assembly);
        self.sees_all_uses(variable)
            && !super::live::is_pointed_at_elsewhere(variable)
            && (variable.is_stored() || !blocks.any(|block| block.uses("tstore")))
            && variable.contract().is_some_and(|contract| !self.is_pinned(contract))
            && !variable.references().any(|name| name.is(Kind::Assembly))
            && !self.index.disclosed.iter().any(|place| place.overlaps(&Place::whole(variable)))
    }

    /// The longest that a stored array can get, by the guards on all that makes it longer.
    pub(crate) fn longest(&self, array: Node) -> Option<U256> {
        let starts_empty = array.ty().is_dynamic() && array.initial_value().is_none();
        if !array.is_stored() || !starts_empty || !self.knows_all_writes(array) {
            return None;
        }
        let length_at = |at: Node, of: Node| {
            let mut facts = self.facts_at(at);
            facts.whole_program = false;
            Some(facts.ceiling(&format!("{}.length", key(of)?)))
        };
        let writers = self.writers(&Place::whole(array).length());
        let growers = || writers.iter().filter(|w| w.call_kind() != "arraypop");
        growers().try_fold(U256::ZERO, |longest, &writer| {
            let length = match writer.update() {
                Some(update) if update.operator == "delete" => U256::ZERO,
                Some(update) if update.target.variable() == Some(array) => {
                    length_at(writer, update.value?)?
                }
                Some(_) => return None,
                None => length_at(writer, writer.inner()?.inner()?)?
                    .checked_add(U256::ONE)
                    .or_else(|| {
                        let once = super::construction::plain_constructor_body(writer.contract()?)?
                            .contains(writer)
                            && writer.repeated_by()?.body()?.contains(writer)
                            && writer.repeated_by()?.repeated_by().is_none()
                            && growers().count() == 1;
                        self.most_trips(writer, false).filter(|_| once)
                    })?,
            };
            Some(longest.max(length))
        })
    }
}
