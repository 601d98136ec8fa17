//! Unsigned arithmetic, whether an operator or a library like SafeMath does it.

use super::{
    facts::{Relation, unwidened},
    flow,
};
use crate::{
    Program,
    ast::{Flavor, Kind, Node, Role, Type},
};

#[derive(Clone, Copy)]
pub struct Operation<'p> {
    pub node: Node<'p>,
    pub operator: &'p str,
    pub left: Node<'p>,
    pub right: Node<'p>,
    /// It reverts where it would wrap.
    is_checked: bool,
}

impl Program {
    pub(crate) fn checks_overflow_at(&self, node: Node) -> bool {
        self.compiler.since(8, 0) && !node.in_unchecked()
    }

    pub(crate) fn operation<'p>(&self, expression: Node<'p>) -> Option<Operation<'p>> {
        let node = Some(expression.bare()).filter(|node| node.ty().max().is_some())?;
        if node.is(Kind::Binary) {
            let ((left, right), is_checked) = (node.operands()?, self.checks_overflow_at(node));
            return Some(Operation { node, operator: node.name(), left, right, is_checked });
        }
        let (operator, is_guarded) =
            arithmetic_of(node.callee().filter(|_| node.call_kind() == "internal")?, 0)?;
        let (bindings, is_checked) = (node.bindings()?, is_guarded || self.compiler.since(8, 0));
        let (left, right) = (bindings.first()?.0.bare(), bindings.get(1)?.0.bare());
        Some(Operation { node, operator, left, right, is_checked })
    }

    /// Whether a sum or a difference is the true one, if there is a result at all.
    pub(crate) fn is_exact<'p>(&'p self, operation: Operation<'p>) -> bool {
        let Operation { node, operator, left, right, is_checked } = operation;
        is_checked || (operator == "-" && self.facts_at(node).hold(right, Relation::AtMost, left))
    }

    /// The parts that add up to a value without wrapping: itself, if it is no such sum.
    pub(crate) fn summands<'p>(&self, expression: Node<'p>) -> Vec<Node<'p>> {
        let node = unwidened(expression);
        match self.operation(node).filter(|sum| sum.operator == "+" && sum.is_checked) {
            Some(sum) => [self.summands(sum.left), self.summands(sum.right)].concat(),
            None => vec![node],
        }
    }
}

/// The operator that a library function amounts to, and whether it fails in a way of its own.
pub fn arithmetic_of(function: Node<'_>, depth: usize) -> Option<(&'static str, bool)> {
    let mut numbers = function.all(Role::Parameter).take(2).chain(function.all(Role::Result));
    if depth > 1
        || function.contract()?.flavor() != Flavor::Library
        || function.child(Role::Modifier).is_some()
        || function.all(Role::Result).count() != 1
        || function.all(Role::Parameter).count() < 2
        || !numbers.all(|variable| *variable.ty() == Type::Uint(256))
    {
        return None;
    }
    let mut body = function.body()?;
    let unchecked =
        body.children().next().filter(|s| s.is(Kind::Unchecked) && s.following().next().is_none());
    body = unchecked.unwrap_or(body);
    if let Some(call) = body.children().next().filter(|s| s.is(Kind::Return)).and_then(Node::inner)
        && call.is(Kind::Call)
    {
        let passed: Vec<_> = call.arguments().into_iter().map(|a| shape(a, function)).collect();
        // Names, or a value before the dot, bind the arguments to other parameters.
        let as_given = !call.is_irregular()
            && call.bindings()?.len() == passed.len()
            && passed.starts_with(&["a".into(), "b".into()])
            && call.arguments()[2..].iter().all(|m| m.is(Kind::Literal));
        return arithmetic_of(call.callee().filter(|_| as_given)?, depth + 1);
    }
    // `require` evaluates its message whether or not it needs it.
    let messages = body.children().filter_map(flow::check).flat_map(|(check, _)| check.following());
    let is_idle = |part: Node| {
        matches!(part.kind(), Kind::Literal | Kind::Identifier | Kind::Member)
            || part.call_kind() == "error"
    };
    if !messages.flat_map(Node::subtree).all(is_idle) {
        return None;
    }
    let shapes: Vec<_> = body.children().map(|statement| shape(statement, function)).collect();
    let shapes: Vec<_> = shapes.iter().map(String::as_str).collect();
    ["+", "-", "*", "/", "%"].into_iter().find_map(|operator| {
        let (guard, rest) = match (operator, shapes.split_first()?) {
            ("-", (&"check b<=a" | &"check a>=b", rest))
            | ("/" | "%", (&"check b>0" | &"check b!=0", rest)) => (true, rest),
            ("*", (&"ifa==0return0", rest)) => (false, rest),
            _ => (false, &shapes[..]),
        };
        let (direct, named) = (format!("returna{operator}b"), format!("uint256c=a{operator}b"));
        let is_operation = match (operator, rest) {
            (_, [only]) => *only == direct,
            (_, [first, "returnc"]) | ("+", [first, "check c>=a", "returnc"]) => *first == named,
            ("*", [first, "check c/a==b", "returnc"]) => *first == named && shapes.len() == 4,
            _ => false,
        };
        (is_operation && (guard || unchecked.is_none())).then_some((operator, guard))
    })
}

/// Code without spacing or grouping marks, with the operands called `a` and `b` and a local `c`.
fn shape(code: Node, function: Node) -> String {
    if let Some((condition, true)) = flow::check(code) {
        return format!("check {}", shape(condition, function));
    }
    let local = function.subtree().find(|node| node.role() == Role::Declared);
    let names: Vec<_> =
        function.all(Role::Parameter).take(2).chain(local).map(Node::name).collect();
    (code.file().code(code.span()))
        .filter(|token| !["(", ")", "{", "}", ";"].contains(&token.text))
        .map(|token| match names.iter().position(|name| *name == token.text) {
            Some(at) => ["a", "b", "c"][at],
            None if token.text == "uint" => "uint256",
            None if matches!(token.text, "a" | "b" | "c") => "?",
            None => token.text,
        })
        .collect()
}
