//! What happens to a state variable while its contract is constructed.

use super::{bounds::constant, effects::Effects, place::Place};
use crate::{
    Program,
    ast::{Flavor, Kind, Location, Node, Role, Type},
};

/// The code that a contract itself adds to construction.
pub fn own_code<'p>(contract: Node<'p>) -> impl Iterator<Item = Node<'p>> {
    contract.children().filter(|member| {
        member.is(Kind::Inheritance)
            || member.is_constructor()
            || member.child(Role::Value).is_some()
    })
}

/// Which keyword could take a variable out of storage.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fixed {
    Constant,
    Immutable,
}

impl Program {
    /// The audited state variables that take up storage.
    pub(crate) fn stored_variables(&self) -> impl Iterator<Item = Node<'_>> {
        (self.tree.of_kind(Kind::Contract))
            .filter(|contract| contract.file().audited && contract.flavor() == Flavor::Plain)
            .flat_map(|contract| contract.children().filter(|member| member.is_stored()))
    }

    /// What may run before a state variable's initial value is set.
    pub(crate) fn before_initial_value(&self, variable: Node) -> Effects {
        // The legacy code generator sets all initial values before it runs any constructor.
        let runs = |code: &Node| self.compiler.via_ir || code.is(Kind::Variable);
        let earlier = variable.preceding().filter(|member| member.is(Kind::Variable));
        let outside = variable.contract().map(|own| self.before_own_turn(own)).unwrap_or_default();
        self.effects_of_all(outside.into_iter().filter(runs).chain(earlier))
    }

    /// What may run before a statement in the body of a constructor.
    pub(crate) fn before_in_constructor(&self, statement: Node) -> Effects {
        let Some(own) = statement.contract() else { return Effects::default() };
        let values =
            self.heirs(own).flat_map(Node::linearization).flat_map(|c| c.members(Kind::Variable));
        let mut effects = self.effects_of_all(self.before_own_turn(own));
        effects.add(&self.effects_of_all(values));
        effects.add(&self.effects_of_all(statement.preceding()));
        effects
    }

    /// The construction of the contracts that come first in any heir, and all arguments to bases.
    fn before_own_turn<'p>(&'p self, own: Node<'p>) -> Vec<Node<'p>> {
        let mut code = Vec::new();
        for heir in self.heirs(own) {
            code.extend(heir.linearization().rev().take_while(|c| *c != own).flat_map(own_code));
            for contract in heir.linearization() {
                code.extend(contract.members(Kind::Inheritance));
                code.extend(contract.constructor().into_iter().flat_map(|c| c.all(Role::Modifier)));
            }
        }
        code
    }

    /// Whether a state variable could be constant or immutable, on this compiler.
    pub(crate) fn fixed(&self, variable: Node) -> Option<Fixed> {
        let is_text = matches!(variable.ty(), Type::Bytes(_));
        if !(variable.ty().is_value() || is_text)
            || !self.sees_all_uses(variable)
            || self.is_pinned(variable.contract()?)
            || variable.references().any(|name| name.is(Kind::Assembly))
        {
            return None;
        }
        let writes: Vec<_> = variable.references().filter(|r| r.updated_by().is_some()).collect();
        let value = variable.initial_value();
        if value.is_some()
            && self.names_in_read(&self.before_initial_value(variable), &Place::whole(variable))
        {
            return None;
        }
        if writes.is_empty() && value.is_some_and(Node::is_compile_time) {
            let compiles = variable.references().all(|name| match is_text {
                true => is_only_copied(name),
                false => {
                    !is_constant_divisor(name)
                        || value.and_then(constant).is_some_and(|v| !v.is_zero())
                }
            });
            return compiles.then_some(Fixed::Constant);
        }
        (!is_text && self.may_be_immutable(variable, &writes)).then_some(Fixed::Immutable)
    }

    fn may_be_immutable(&self, variable: Node, writes: &[Node]) -> bool {
        let Some(own) = variable.contract() else { return false };
        let body = own.constructor().and_then(Node::body);
        let has_value = variable.initial_value().is_some();
        if !self.compiler.since(6, 5)
            || (writes.is_empty() && !has_value)
            || !writes.iter().all(|&write| body.is_some_and(|body| body.contains(write)))
        {
            return false;
        }
        if self.compiler.since(8, 21) {
            return true;
        }
        // Until then: assigned once, on every path, and not read before (from 0.8.8) or at all.
        let place = Place::whole(variable);
        let too_early = match (writes, has_value) {
            ([], true) => self.effects_of_all(self.before_own_turn(own)),
            ([write], false) => {
                let Some(update) = write.updated_by().filter(|u| u.operator == "=") else {
                    return false;
                };
                let Some(statement) = update.node.as_statement().filter(|s| s.parent() == body)
                else {
                    return false;
                };
                if body.is_some_and(|body| body.subtree().any(|node| node.is(Kind::Return))) {
                    return false;
                }
                let mut before = self.before_in_constructor(statement);
                before.add(self.effects(statement));
                before
            }
            _ => return false,
        };
        let construction = self.heirs(own).flat_map(Node::linearization).flat_map(own_code);
        !self.names_in_read(&too_early, &place)
            && (self.compiler.since(8, 8)
                || !self.names_in_read(&self.effects_of_all(construction), &place))
    }
}

/// solc works out constant divisors, and refuses zero.
fn is_constant_divisor(name: Node) -> bool {
    let node = name.wrapped();
    node.role() == Role::Right && node.parent().is_some_and(|p| matches!(p.name(), "/" | "%"))
}

/// Whether a stored string or `bytes` is only read here, and never pointed at.
fn is_only_copied(name: Node) -> bool {
    let node = name.wrapped();
    let Some(parent) = node.parent() else { return false };
    let in_memory = |receiver: Node| !receiver.ty().is_in(Location::Storage);
    match parent.kind() {
        Kind::Call if parent.converted().is_some() => is_only_copied(parent),
        Kind::Index if node.role() == Role::Index => true,
        Kind::Index | Kind::Member => {
            parent.ty().function_kind().is_empty() && parent.updated_by().is_none()
        }
        Kind::Call | Kind::Invocation => {
            parent.callee().is_none_or(|callee| callee.all(Role::Parameter).all(in_memory))
        }
        Kind::Declaration => parent.all(Role::Declared).all(in_memory),
        Kind::Assignment => parent.update().is_some_and(|update| {
            node.role() == Role::Right
                && !update.target.subtree().filter_map(Node::variable).any(Node::is_storage_pointer)
        }),
        Kind::Return => parent.callable().is_some_and(|f| f.all(Role::Result).all(in_memory)),
        Kind::Tuple | Kind::Conditional => is_only_copied(parent),
        Kind::Variable => true,
        _ => false,
    }
}
