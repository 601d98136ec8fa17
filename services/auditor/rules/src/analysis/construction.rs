//! What happens to a state variable while its contract is constructed.

use super::{bounds::constant, effects::Effects, place::Place};
use crate::{
    Program,
    ast::{Flavor, Kind, Location, Node, Role, Type},
};

/// The constructor's body, unless a modifier may skip or repeat it.
pub fn plain_constructor_body(contract: Node<'_>) -> Option<Node<'_>> {
    let constructor = contract.constructor()?;
    let mut invoked = constructor.all(Role::Modifier).filter_map(Node::target);
    constructor.body().filter(|_| !invoked.any(|target| target.is(Kind::Modifier)))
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

    /// Whether a state variable may be declared anywhere in its contract, although initial values
    /// are set in the order of the declarations.
    pub(crate) fn may_be_set_at_any_turn(&self, variable: Node) -> bool {
        variable.initial_value().is_none_or(|value| {
            let all = variable.parent().into_iter().flat_map(|owner| owner.members(Kind::Variable));
            let (initial, place) = (self.effects_of_all(all), Place::whole(variable));
            value.is_compile_time()
                && !self.may_read(&initial, &place)
                && !self.may_write(&initial, &place)
        })
    }

    /// What may run before a statement in the body of a constructor.
    pub(crate) fn before_in_constructor(&self, statement: Node) -> Effects {
        let Some(own) = statement.contract() else { return Effects::default() };
        let values =
            own.derived().flat_map(Node::linearization).flat_map(|c| c.members(Kind::Variable));
        let mut effects = self.effects_of_all(self.before_own_turn(own));
        effects.add(&self.effects_of_all(values));
        effects.add(&self.effects_of_all(statement.preceding()));
        effects
    }

    /// The construction of the contracts that may come before it, and all arguments to bases.
    pub(crate) fn before_own_turn<'p>(&'p self, own: Node<'p>) -> Vec<Node<'p>> {
        let mut code = Vec::new();
        for derived in own.derived() {
            code.extend(
                derived
                    .linearization()
                    .rev()
                    .take_while(|c| *c != own)
                    .flat_map(Node::construction),
            );
            for contract in derived.linearization() {
                code.extend(contract.members(Kind::Inheritance));
                code.extend(contract.constructor().into_iter().flat_map(|c| c.all(Role::Modifier)));
            }
        }
        code
    }

    /// Whether a state variable could be constant or immutable, on this compiler.
    pub(crate) fn fixed(&self, variable: Node) -> Option<Fixed> {
        *self.index.fixed.get(&variable.id)?.get_or_init(|| self.find_keyword(variable))
    }

    fn find_keyword(&self, variable: Node) -> Option<Fixed> {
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
            && self.may_read_at_deployment(
                &self.before_initial_value(variable),
                &Place::whole(variable),
            )
        {
            return None;
        }
        let may_be_constant = |value: Node| {
            let is_nonzero = constant(value).is_some_and(|number| !number.is_zero());
            let mut reads = variable.references().filter(|name| !writes.contains(name));
            // A constant is worked out wherever it is used, where it would call or allocate.
            let is_free = |part: Node| {
                matches!(part.call_kind(), "" | "keccak256" | "metatype" | "wrap" | "unwrap")
            };
            value.is_compile_time()
                && value.subtree().all(is_free)
                && reads.all(|name| {
                    if is_text {
                        is_only_copied(name)
                    } else {
                        is_nonzero || !is_constant_divisor(name)
                    }
                })
        };
        if writes.is_empty() && value.is_some_and(may_be_constant) {
            return Some(Fixed::Constant);
        }
        if !is_text && self.may_be_immutable(variable, &writes) {
            return Some(Fixed::Immutable);
        }
        let assigned = self.only_assignment(variable)?.update()?.value;
        assigned.is_some_and(may_be_constant).then_some(Fixed::Constant)
    }

    /// The statement that gives a variable its value, if that is the only write, stands directly in the
    /// constructor, and comes before every read.
    pub(crate) fn only_assignment<'p>(&self, variable: Node<'p>) -> Option<Node<'p>> {
        let body = plain_constructor_body(variable.contract()?)?;
        let mut updates = variable.references().filter_map(Node::updated_by);
        let update = updates
            .next()
            .filter(|u| u.operator == "=" && u.target.variable() == Some(variable))?;
        let statement =
            update.node.as_statement().filter(|statement| statement.parent() == Some(body))?;
        let mut before = self.before_in_constructor(statement);
        before.add(self.effects(statement));
        let alone = updates.next().is_none()
            && variable.initial_value().is_none()
            && !body.subtree().any(|node| node.is(Kind::Return));
        (alone && !self.may_read_at_deployment(&before, &Place::whole(variable)))
            .then_some(statement)
    }

    fn may_be_immutable(&self, variable: Node, writes: &[Node]) -> bool {
        let Some(own) = variable.contract() else { return false };
        let body = own.constructor().and_then(Node::body);
        let has_value = variable.initial_value().is_some();
        // solc cannot give the `runtimeCode` of a contract with immutables.
        let code_is_read = own.derived().flat_map(Node::references).any(|name| {
            name.parent()
                .and_then(Node::accessed_by)
                .is_some_and(|member| member.name() == "runtimeCode")
        });
        if code_is_read
            || !self.compiler.since(6, 5)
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
        let in_order = match writes {
            [] => !self.names_in_read(&self.effects_of_all(self.before_own_turn(own)), &place),
            _ => self.only_assignment(variable).is_some(),
        };
        let construction = own.derived().flat_map(Node::linearization).flat_map(Node::construction);
        in_order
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
