use alloy_primitives::U256;
use gaswise_schemas::report::Consent;

use crate::{
    Program, Representation,
    analysis::{
        bounds::constant,
        layout::{slots, storage_of},
        live::is_named_elsewhere,
        place::Place,
    },
    ast::{Kind, Node, Role, Type},
    finding::Draft,
    rewrite::patch::{Claim, Patch},
};

rule! {
    /// A lock that goes from zero to one and back within a call.
    ///
    /// Filling an empty slot costs 20,000 gas, and the refund for emptying it is capped at a fifth of
    /// the transaction. Going between 1 and 2 costs 2,900, most of which is refunded.
    ///
    /// ```diff
    /// -bool private locked;
    /// +uint256 private locked = 1;
    ///  modifier guarded() {
    /// -    require(!locked); locked = true; _; locked = false;
    /// +    require(locked != 2); locked = 2; _; locked = 1;
    ///  }
    /// ```
    ///
    /// Only for a lock with no getter and a slot of its own. Zero still counts as idle, so a clone, where
    /// the initial value is never set, is not locked out. Needs `layout`, since what is stored changes.
    "zero-one-lock", "1.3"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    let locks = program.stored_variables().filter(|variable| is_lock(program, *variable));
    locks
        .filter_map(|lock| {
            let message =
                format!("`{}` fills and empties a slot in every call that it guards", lock.name());
            Some(Draft::new(lock, lock.name(), message, rewrite(lock)?).needing(Consent::Layout))
        })
        .collect()
}

fn is_lock(program: &Program, variable: Node) -> bool {
    let Some(contract) = variable.contract() else { return false };
    let writes: Vec<_> = variable.references().filter_map(Node::updated_by).collect();
    let sets = |statement: Node, to| {
        writes.iter().any(|w| {
            w.node.as_statement() == Some(statement) && w.value.and_then(state) == Some(to)
        })
    };
    let toggles = |callable: Node| {
        let statements = callable.body().into_iter().flat_map(Node::children);
        statements.skip_while(|s| !sets(*s, 1)).any(|s| sets(s, 0))
    };
    let alone = |derived| slots(storage_of(derived)).iter().any(|slot| slot[..] == [variable]);
    let place = Place::whole(variable);
    let early = || program.before_initial_value(variable);
    matches!(variable.ty(), Type::Bool | Type::Uint(_) | Type::Enum)
        && !variable.is_exposed()
        && !writes.is_empty()
        && variable.initial_value().is_none_or(|value| state(value) == Some(0))
        && program.live_callables().any(toggles)
        && program.sees_all_uses(variable)
        && !program.is_pinned(contract)
        && contract.derived().all(alone)
        && !program.names_in_read(&early(), &place)
        && !program.names_in_write(&early(), &place)
}

/// 0 for idle and 1 for busy, if the expression is one of those constants.
fn state(value: Node) -> Option<u8> {
    if let Some(members) = enum_of(value) {
        return members
            .children()
            .take(2)
            .position(|member| member.name() == value.name())
            .map(|at| at as u8);
    }
    match value.bare().text() {
        "false" => Some(0),
        "true" => Some(1),
        _ => constant(value).filter(|number| *number <= U256::ONE).map(|number| number.to()),
    }
}

/// The enum that an expression such as `Lock.Idle` names a member of.
fn enum_of(value: Node<'_>) -> Option<Node<'_>> {
    value.inner().filter(|_| value.is(Kind::Member))?.target().filter(|ty| ty.is(Kind::Enum))
}

fn rewrite(lock: Node<'_>) -> Option<Patch<'_>> {
    let mut patch = Patch::default();
    let is_bool = *lock.ty() == Type::Bool;
    let mut values = Vec::from_iter(lock.initial_value());
    for name in lock.references() {
        let (node, parent) = (name.wrapped(), name.wrapped().parent()?);
        let compares = parent.is(Kind::Binary) && matches!(parent.name(), "==" | "!=");
        let sets =
            name.updated_by().is_some_and(|u| u.operator == "=" && u.node.as_statement().is_some());
        if compares || (sets && parent.is(Kind::Assignment)) {
            values.push(parent.children().find(|other| *other != node)?.bare());
        } else if !is_bool || name.is(Kind::Assembly) || name.updated_by().is_some() {
            return None;
        } else if parent.is(Kind::Unary) {
            let operand = parent
                .parent()
                .is_some_and(|p| p.is(Kind::Unary) || matches!(p.name(), "==" | "!="));
            (!operand).then(|| patch.replace(parent, format!("{} != 2", name.text())))?;
        } else if parent.is(Kind::Member) {
            patch.replace(name, format!("({} == 2)", name.text()));
        } else {
            patch.insert(name, name.span().end, " == 2");
            patch.claim(Claim::Precedence(name.id));
        }
    }
    let idle = if *lock.ty() == Type::Enum {
        shift_enum(lock, &values, &mut patch)?
    } else {
        renumber(lock, &values, &mut patch)?
    };
    let busy = *values.iter().find(|value| state(**value) == Some(1))?;
    for value in values.iter().copied().filter(|value| is_idle_test(*value)) {
        let test = value.wrapped().parent()?;
        let gap = test.child(Role::Left)?.span().end..test.child(Role::Right)?.span().start;
        patch.splice(test, gap, if test.name() == "==" { " != " } else { " == " });
        let named =
            own_constant(busy, &values).is_some_and(|named| named.contract() == test.contract());
        let is_hidden =
            |local: Node| local.is_local() && busy.file().mentions(busy.span(), local.name());
        if test.callable().is_some_and(|code| code.subtree().any(is_hidden)) {
            return None;
        }
        patch.replace(value, if named || enum_of(busy).is_some() { busy.text() } else { "2" });
    }
    if is_bool {
        patch.replace(lock.child(Role::Type)?, "uint256");
    }
    if lock.initial_value().is_none() {
        patch.insert(lock, lock.span().end, format!(" = {idle}"));
    }
    patch.claim(Claim::Node(lock.id));
    patch.declare_representation(Representation::Remapped {
        contract: lock.contract()?.name().into(),
        variable: lock.name().into(),
        values: vec![(0, 1), (1, 2)],
    });
    Some(patch)
}

/// Adds one to each value that the lock meets, and gives the text of the new idle value.
fn renumber<'p>(lock: Node<'p>, values: &[Node<'p>], patch: &mut Patch<'p>) -> Option<String> {
    let mut idle = "1".to_string();
    let mut renumbered = Vec::new();
    for &value in values {
        let number = (state(value)? + 1).to_string();
        match own_constant(value, values) {
            Some(named) if !renumbered.contains(&named) => {
                patch.replace(named.initial_value()?, &number);
                renumbered.push(named);
                if number == "1" && named.parent() == lock.parent() {
                    idle = named.name().into();
                }
            }
            None if !is_idle_test(value) => patch.replace(value, number),
            _ => {}
        }
    }
    Some(idle)
}

/// The same for an enum that serves only this lock, by giving it a new first member.
fn shift_enum<'p>(lock: Node<'p>, values: &[Node<'p>], patch: &mut Patch<'p>) -> Option<String> {
    let ty = lock.child(Role::Type)?;
    let members = ty.target()?;
    let first = members.children().next()?;
    let serves_lock =
        |name: Node| name == ty || name.parent().is_some_and(|value| values.contains(&value));
    let unset = if first.name().contains(char::is_lowercase) { "Unset" } else { "UNSET" };
    if is_named_elsewhere(members)
        || !members.references().all(serves_lock)
        || !values.iter().all(|value| state(*value).is_some())
        || members.children().any(|member| member.name() == unset)
    {
        return None;
    }
    patch.add_before(first, &[&format!("{unset},")]);
    Some(format!("{}.{}", ty.text(), first.name()))
}

/// Whether the lock is compared with this value, and it is the idle one.
fn is_idle_test(value: Node) -> bool {
    state(value) == Some(0) && value.wrapped().parent().is_some_and(|test| test.is(Kind::Binary))
}

/// The constant that a value names, if it serves only this lock and so can change where it is defined.
fn own_constant<'p>(value: Node<'p>, values: &[Node<'p>]) -> Option<Node<'p>> {
    value.variable().filter(|named| {
        !named.is_exposed()
            && !is_named_elsewhere(*named)
            && named.references().all(|name| values.contains(&name))
    })
}
