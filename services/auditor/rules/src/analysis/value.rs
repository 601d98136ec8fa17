//! When two expressions have the same value.

use super::{
    bounds::constant,
    effects::{Effects, Mark},
    steps::Action,
};
use crate::{
    Program,
    ast::{Kind, Location, Mutability, Node, Type},
};

/// A modifier's parameters, each with the argument that it was given.
pub type Bindings<'p> = [(Node<'p>, Node<'p>)];

/// The same text for expressions that are written alike and name the same things.
pub fn key(expression: Node) -> Option<String> {
    bound_key(expression, &[])
}

pub fn bound_key(expression: Node, bindings: &Bindings) -> Option<String> {
    let node = expression.bare();
    if let Type::Number(Some(value)) = node.ty() {
        return Some(value.to_string());
    }
    if let Some(declaration) = node.variable().or(node.is(Kind::Variable).then_some(node)) {
        return match bindings.iter().find(|(_, parameter)| parameter.id == declaration.id) {
            Some((argument, _)) => key(*argument),
            // A constant is worked out where it is used, and may wrap there instead of failing.
            None if may_wrap(declaration) && node.in_unchecked() => {
                Some(format!("#{} unchecked", declaration.id))
            }
            None => Some(format!("#{}", declaration.id)),
        };
    }
    let head = match node.kind() {
        Kind::Literal | Kind::TypeExpression => return Some(node.text().into()),
        _ if node.is_builtin("super") => return Some(format!("super#{}", node.contract()?.id)),
        Kind::Identifier => {
            return Some(node.target().map_or(node.name().into(), |t| format!("#{}", t.id)));
        }
        _ if node.is_irregular() || node.update().is_some() => return None,
        Kind::Member => {
            let base = bound_key(node.inner()?, bindings)?;
            // `using for` and `super` give one name different meanings in different contracts.
            let function = node.target().filter(|target| target.is(Kind::Function));
            let meaning = function.map_or(String::new(), |function| format!("#{}", function.id));
            return Some(format!("{base}.{}{meaning}", node.name()));
        }
        Kind::Binary | Kind::Unary
            if node.ty().max().is_some() || matches!(node.ty(), Type::Int(_)) =>
        {
            format!("{}{}", node.name(), if node.in_unchecked() { " unchecked" } else { "" })
        }
        Kind::Binary | Kind::Unary => node.name().into(),
        Kind::Index | Kind::Call | Kind::Conditional | Kind::Tuple => format!("{:?}", node.kind()),
        _ => return None,
    };
    let parts: Option<Vec<_>> = node.children().map(|part| bound_key(part, bindings)).collect();
    Some(format!("{head}({})", parts?.join(",")))
}

fn may_wrap(variable: Node) -> bool {
    let value = variable.initial_value().filter(|_| variable.mutability() == Mutability::Constant);
    value.is_some_and(|value| constant(value).is_none() && !value.is(Kind::Literal))
}

pub fn same(a: Node, b: Node) -> bool {
    key(a).is_some_and(|a| Some(a) == key(b))
}

impl Program {
    /// Whether evaluating it leaves no trace, and gives the same again while nothing disturbs it.
    pub(crate) fn is_repeatable(&self, expression: Node) -> bool {
        let effects = self.effects(expression);
        // A callee that is handed no memory can only write to memory of its own.
        let own_memory =
            !effects.has(Mark::RawMemory) && memory_inputs(expression).next().is_none();
        !effects.changes_state()
            && effects.assigns.is_empty()
            && !effects.has(Mark::Unrepeatable)
            && (own_memory || !effects.has(Mark::WritesMemory))
    }

    /// Whether code with these effects may change the value of an expression.
    pub(crate) fn disturbs(&self, effects: &Effects, expression: Node) -> bool {
        let assigned = |node: Node| node.target().is_some_and(|v| effects.assigns.contains(&v.id));
        let overwritten = |input: Node| match input.accessed_by().and_then(Node::measured) {
            Some(_) => effects.has(Mark::RawMemory),
            None => effects.has(Mark::WritesMemory),
        };
        // A callee may read an immutable that construction assigns.
        let hides_immutable = || {
            self.steps(expression).iter().any(|step| matches!(step.action, Action::Call(_)))
                && effects.assigns.iter().any(|&id| !self.tree.node(id).is_local())
        };
        expression.subtree().any(assigned)
            || hides_immutable()
            || memory_inputs(expression).any(overwritten)
            || self.feeds(effects, self.effects(expression))
    }

    /// Whether code with these effects may change which storage an access leads to.
    pub(crate) fn redirects(&self, effects: &Effects, access: Node) -> bool {
        let access = access.bare();
        match (access.kind(), access.inner()) {
            (Kind::Member | Kind::Index, Some(base)) if access.variable().is_none() => {
                let length = super::place::Place::of(base).filter(|_| base.ty().is_dynamic());
                self.redirects(effects, base)
                    || base.following().any(|index| self.disturbs(effects, index))
                    || length.is_some_and(|array| self.may_write(effects, &array.length()))
            }
            _ => match access.variable() {
                Some(variable) => effects.assigns.contains(&variable.id),
                None => self.disturbs(effects, access),
            },
        }
    }
}

/// The names of arrays and structs in memory that an expression uses.
fn memory_inputs<'p>(expression: Node<'p>) -> impl Iterator<Item = Node<'p>> {
    expression.subtree().filter(|node| {
        node.ty().is_in(Location::Memory) && node.variable().is_some_and(Node::is_local)
    })
}
