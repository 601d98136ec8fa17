//! Reentrancy locks: variables that are idle between transactions.

use std::collections::{BTreeMap, BTreeSet};

use crate::ast::{Kind, Mutability, Node, Role, Type, Visibility};

/// With these, assembly may use the lock's transient slot, or leave before its release.
const DISTURBING: [&str; 5] = ["tload", "tstore", "return", "stop", "selfdestruct"];

/// A variable that each function sets to one constant and then releases, in statements of its own body.
#[derive(Clone, Copy)]
pub struct Lock<'a> {
    pub variable: Node<'a>,
    pub contract: Node<'a>,
    pub idle: u64,
    pub busy: u64,
    /// The busy value, as the code spells it.
    pub taken_with: Node<'a>,
}

impl<'a> Lock<'a> {
    pub fn read(variable: Node<'a>) -> Option<Self> {
        let contract = variable.contract()?;
        if !matches!(variable.ty(), Type::Bool | Type::Uint(_) | Type::Enum)
            || !(variable.visibility() == Visibility::Private || contract.is_closed())
            || variable.references().any(|name| name.is(Kind::Assembly))
        {
            return None;
        }
        let (mut writers, mut values) = (BTreeMap::<Node, BTreeMap<Node, u64>>::new(), Vec::new());
        for write in variable.references().filter_map(Node::updated_by) {
            let statement = write.node.as_statement()?;
            let value = match write.operator {
                "delete" => 0,
                "=" => write.value.and_then(constant)?,
                _ => return None,
            };
            values.extend(write.value);
            for statement in in_callers(statement, variable)? {
                let writer = statement.callable().filter(|f| statement.parent() == f.body())?;
                writers.entry(writer).or_default().insert(statement, value);
            }
        }
        let initial = variable.initial_value().map_or(Some(0), constant)?;
        let idle = match contract.constructor().and_then(|one| writers.remove(&one)) {
            Some(_) if variable.initial_value().is_some() => return None,
            Some(writes) => writes.values().copied().next().filter(|_| writes.len() == 1)?,
            None => initial,
        };
        let mut taken = BTreeSet::new();
        for (writer, writes) in writers {
            let [(set, busy), (release, released)] = Vec::from_iter(writes)[..] else {
                return None;
            };
            let skips = |node: Node| node.is(Kind::Return) && set < node && node < release;
            if released != idle || busy == idle || writer.subtree().any(skips) {
                return None;
            }
            taken.insert(busy);
        }
        let busy = *taken.first().filter(|_| taken.len() == 1)?;
        let taken_with = values.into_iter().find(|value| constant(*value) == Some(busy))?;
        Some(Self { variable, contract, idle, busy, taken_with })
    }

    /// Whether nothing but its starting value could tell a transient lock from a stored one.
    pub fn may_leave_storage(&self) -> bool {
        let disturbs = |node: Node| match node.kind() {
            Kind::Assembly => node.file().code(node.span()).any(|t| DISTURBING.contains(&t.text)),
            _ => node.call_kind() == "selfdestruct",
        };
        let mut code = self.contract.derived().flat_map(Node::reach).flat_map(Node::subtree);
        let writes = Vec::from_iter(self.variable.references().filter_map(Node::updated_by));
        // `SSTORE` fails on the 2,300 gas of a `transfer`, and `TSTORE` does not.
        let writers = writes.iter().filter_map(|write| write.node.callable());
        let mut callers = writers.flat_map(Node::with_callers);
        // Via IR, solc 0.8.28 to 0.8.33 may clear the wrong kind of storage.
        let deletes = writes.iter().any(|write| write.operator == "delete");
        !code.any(disturbs) && !callers.any(Node::is_fallback) && !deletes
    }

    /// A transient lock starts each transaction at zero, which must read as idle. Gives the comparisons
    /// that must then test for the busy value instead, each with its constant. None if that is not enough.
    pub fn idle_tests(&self) -> Option<Vec<(Node<'a>, Node<'a>)>> {
        if self.idle == 0 {
            return Some(Vec::new());
        } else if self.busy == 0 || self.variable.is_exposed() {
            return None;
        }
        let mut tests = Vec::new();
        for name in self.variable.references().filter(|name| name.updated_by().is_none()) {
            let test = name.wrapped().parent().filter(|test| matches!(test.name(), "==" | "!="))?;
            let other = test.children().find(|side| side.bare() != name)?.bare();
            let value = constant(other)?;
            // Until a constructor has set it, the lock is neither idle nor busy.
            let is_idle = value == self.idle
                && self.variable.initial_value().is_some()
                && matches!(self.variable.ty(), Type::Uint(_));
            (is_idle || value == self.busy).then_some(())?;
            tests.extend(is_idle.then_some((test, other)));
        }
        Some(tests)
    }
}

/// A write, or else the calls of the private function that holds only this one, as OpenZeppelin's
/// `_nonReentrantBefore` does.
fn in_callers<'a>(statement: Node<'a>, variable: Node<'a>) -> Option<Vec<Node<'a>>> {
    let function = statement.callable()?;
    let writes = variable.references().filter(|name| name.updated_by().is_some());
    let is_half = function.is(Kind::Function)
        && function.visibility() == Visibility::Private
        && writes.filter(|name| function.contains(*name)).count() == 1;
    if !is_half {
        return Some(vec![statement]);
    }
    let always_writes = statement.parent() == function.body()
        && function.child(Role::Modifier).is_none()
        && !function.subtree().any(|node| node.is(Kind::Return));
    let call =
        |name: Node<'a>| name.parent().filter(|_| name.role() == Role::Inner)?.as_statement();
    function.references().map(call).collect::<Option<_>>().filter(|_| always_writes)
}

/// The stored form of a literal, a named constant or an enum's member.
fn constant(value: Node) -> Option<u64> {
    let value = value.bare();
    let named = value.variable().filter(|named| named.mutability() == Mutability::Constant);
    match (named, value.ty(), value.text()) {
        (Some(named), ..) => constant(named.initial_value()?),
        (_, Type::Number(number), _) => u64::try_from((*number)?).ok(),
        (_, _, "false") => Some(0),
        (_, _, "true") => Some(1),
        _ => {
            let owner = value.inner().filter(|_| value.is(Kind::Member))?.target()?;
            let position = owner.all(Role::Member).position(|one| one.name() == value.name())?;
            owner.is(Kind::Enum).then_some(position as u64)
        }
    }
}
