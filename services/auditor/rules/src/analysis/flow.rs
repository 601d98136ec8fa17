//! What ran before a node, and which conditions held on the way to it.

use super::{
    effects::{Effects, Marks},
    value::same,
};
use crate::{
    Program,
    ast::{Kind, Node, Role},
};

/// One thing on the way to a node.
#[derive(Clone, Copy)]
pub enum Passed<'p> {
    /// This code may have run.
    Ran(Node<'p>),
    /// This condition had this value.
    Held(Node<'p>, bool),
    /// A local (or a name of one) was given this value.
    Defined(Node<'p>, Node<'p>),
    /// The first was at most the second.
    Ordered(Node<'p>, Node<'p>),
    /// This statement began.
    Began(Node<'p>),
}

/// The way from the start of its function to a node, latest first. Operands of one expression
/// count as running before each other, since Solidity leaves their order open.
pub fn history<'p>(mut node: Node<'p>) -> Vec<Passed<'p>> {
    let mut passed = Vec::new();
    while let Some(parent) = node.parent().filter(|_| node.callable() != Some(node)) {
        if node.is_listed() {
            passed.push(Passed::Began(node));
        }
        let condition = parent.child(Role::Condition);
        let mut held = |condition: Option<Node<'p>>, value| {
            passed.extend(
                condition.into_iter().flat_map(|c| [Passed::Ran(c), Passed::Held(c, value)]),
            );
        };
        match (parent.kind(), node.role()) {
            (Kind::Block | Kind::Unchecked, _) => pass_all(node.preceding(), &mut passed),
            (Kind::If | Kind::Conditional, Role::Then) => held(condition, true),
            (Kind::If | Kind::Conditional, Role::Else) => held(condition, false),
            (Kind::If | Kind::Conditional, _) | (Kind::For, Role::Init) => {}
            (Kind::For | Kind::While, Role::Body) => {
                held(condition, true);
                passed.push(Passed::Ran(parent));
            }
            (Kind::For, Role::Step) => {
                passed.extend(parent.body().map(Passed::Ran));
                passed.extend(
                    condition.into_iter().flat_map(|c| [Passed::Ran(c), Passed::Held(c, true)]),
                );
                passed.push(Passed::Ran(parent));
            }
            (Kind::For | Kind::While | Kind::DoWhile, _) => passed.push(Passed::Ran(parent)),
            (Kind::Binary, role) if matches!(parent.name(), "&&" | "||") => {
                held(
                    parent.child(Role::Left).filter(|_| role == Role::Right),
                    parent.name() == "&&",
                );
            }
            (Kind::Try, role) => {
                passed.extend(parent.inner().filter(|_| role != Role::Inner).map(Passed::Ran));
            }
            (Kind::Function | Kind::Modifier | Kind::Declaration, _) => {}
            _ => passed.extend(parent.children().filter(|other| *other != node).map(Passed::Ran)),
        }
        node = parent;
    }
    passed
}

/// Adds statements that ran one after the other and fell through, latest first.
pub fn pass_all<'p>(statements: impl Iterator<Item = Node<'p>>, passed: &mut Vec<Passed<'p>>) {
    for statement in statements.collect::<Vec<_>>().into_iter().rev() {
        pass(statement, passed);
        passed.push(Passed::Began(statement));
    }
}

fn pass<'p>(statement: Node<'p>, passed: &mut Vec<Passed<'p>>) {
    if statement.is_block() {
        return pass_all(statement.children(), passed);
    }
    if let Some(condition) = statement.child(Role::Condition).filter(|_| statement.is(Kind::If)) {
        let (then, otherwise) = (statement.child(Role::Then), statement.child(Role::Else));
        for (gone, taken, value) in [(then, otherwise, false), (otherwise, then, true)] {
            if gone.is_some_and(leaves) {
                taken.into_iter().for_each(|branch| pass(branch, passed));
                return passed.extend([Passed::Ran(condition), Passed::Held(condition, value)]);
            }
        }
    }
    if let (Some(variable), Some(value)) = (statement.declared(), statement.child(Role::Value)) {
        passed.push(Passed::Defined(variable, value));
    } else if let Some(update) = statement.update().filter(|update| update.operator == "=")
        && let Some(local) = update.target.variable().filter(|variable| variable.is_local())
        && let Some(value) = update.value.filter(|v| v.subtree().all(|n| n.target() != Some(local)))
    {
        passed.push(Passed::Defined(local, value));
    }
    passed.extend(clamp(statement));
    passed.push(Passed::Ran(statement));
    passed.extend(required(statement).map(|condition| Passed::Held(condition, true)));
}

/// What `if (x > cap) x = cap;` and its mirror images leave true of a local.
fn clamp(statement: Node<'_>) -> Option<Passed<'_>> {
    let condition =
        statement.child(Role::Condition).filter(|_| statement.child(Role::Else).is_none())?.bare();
    let mut then = statement.child(Role::Then)?;
    if then.is(Kind::Block) && then.children().count() == 1 {
        then = then.children().next()?;
    }
    let update = then.update().filter(|update| update.operator == "=")?;
    let local = update.target.variable().filter(|variable| variable.is_local())?;
    let bound = update.value.filter(|value| value.subtree().all(|n| n.target() != Some(local)))?;
    let (larger, smaller) = match (condition.name(), condition.operands()?) {
        (">" | ">=", (a, b)) | ("<" | "<=", (b, a)) => (a, b),
        _ => return None,
    };
    let is_pair = |a, b| same(a, update.target) && same(b, bound);
    (is_pair(larger, smaller) || is_pair(smaller, larger))
        .then_some(Passed::Ordered(larger, smaller))
}

/// The condition of a `require` or `assert` statement.
fn required<'p>(statement: Node<'p>) -> Option<Node<'p>> {
    let call = statement.inner().filter(|_| statement.is(Kind::ExpressionStatement))?;
    call.child(Role::Argument).filter(|_| matches!(call.call_kind(), "require" | "assert"))
}

/// The condition of a statement that does nothing but revert unless it has the given value.
pub fn check<'p>(statement: Node<'p>) -> Option<(Node<'p>, bool)> {
    if statement.is(Kind::If) && statement.child(Role::Else).is_none() {
        let condition = statement.child(Role::Condition)?;
        return statement.child(Role::Then).is_some_and(reverts).then_some((condition, false));
    }
    required(statement).map(|condition| (condition, true))
}

/// The simplest conditions that must each have their value, if these are to have theirs.
pub fn conjuncts(mut pending: Vec<(Node<'_>, bool)>) -> impl Iterator<Item = (Node<'_>, bool)> {
    std::iter::from_fn(move || {
        loop {
            let (condition, value) = pending.pop()?;
            let condition = condition.bare();
            match (condition.name(), value) {
                ("!", _) => pending.extend(condition.children().map(|part| (part, !value))),
                ("&&", true) | ("||", false) => {
                    pending.extend(condition.children().map(|part| (part, value)))
                }
                _ => return Some((condition, value)),
            }
        }
    })
}

/// Whether a statement always ends in a revert.
pub fn reverts(statement: Node) -> bool {
    match statement.kind() {
        Kind::Revert => true,
        Kind::ExpressionStatement => statement.inner().is_some_and(|e| e.call_kind() == "revert"),
        Kind::Block | Kind::Unchecked => {
            statement.children().last().is_some_and(reverts)
                && !statement.subtree().any(|node| is_jump(node) || node.is(Kind::Assembly))
        }
        _ => false,
    }
}

pub fn is_jump(node: Node) -> bool {
    matches!(node.kind(), Kind::Return | Kind::Break | Kind::Continue)
}

/// Whether the next statement never runs after this one.
pub fn leaves(statement: Node) -> bool {
    match statement.kind() {
        Kind::Block | Kind::Unchecked => statement.children().any(leaves),
        Kind::If => {
            [Role::Then, Role::Else].iter().all(|&r| statement.child(r).is_some_and(leaves))
        }
        _ => is_jump(statement) || reverts(statement),
    }
}

/// Whether code has a `return`, or a `break` or `continue` of a loop around it.
pub fn jumps_out(code: Node) -> bool {
    code.subtree()
        .filter(|node| is_jump(*node))
        .any(|jump| jump.is(Kind::Return) || jump.repeated_by().is_none_or(|of| !code.contains(of)))
}

/// Whether a node runs only in calls that then revert.
pub fn is_on_revert_path(node: Node) -> bool {
    node.ancestors().any(reverts)
}

/// The operations in its statement that may skip a node: `&&`, `||` and `?:`.
pub fn skippers<'p>(node: Node<'p>) -> impl Iterator<Item = Node<'p>> {
    let statement = node.statement();
    (std::iter::once(node).chain(node.ancestors()))
        .take_while(move |part| Some(*part) != statement)
        .filter_map(|part| {
            part.parent().filter(|parent| match parent.kind() {
                Kind::Conditional => part.role() != Role::Condition,
                Kind::Binary => part.role() == Role::Right && matches!(parent.name(), "&&" | "||"),
                _ => false,
            })
        })
}

impl Program {
    /// What may happen from the start of a statement until a node in it, or after it in its block.
    pub(crate) fn between(&self, statement: Node, node: Node) -> Effects {
        self.effects_of_all(ran_between(statement, node))
    }

    /// The ways in which that code can really fail, in the branches that leave it too.
    pub(crate) fn failures_between<'p>(&'p self, statement: Node<'p>, node: Node<'p>) -> Marks {
        let begun = way_between(statement, node).filter_map(|passed| match passed {
            Passed::Began(earlier) => Some(earlier),
            _ => None,
        });
        let finished = begun.chain([statement]).filter(|earlier| !earlier.contains(node));
        (ran_between(statement, node).chain(finished))
            .fold(Marks::default(), |all, code| all.with(self.failures(code)))
    }
}

fn way_between<'p>(statement: Node, node: Node<'p>) -> impl Iterator<Item = Passed<'p>> {
    let way = history(node).into_iter();
    way.take_while(move |passed| !matches!(passed, Passed::Began(s) if *s == statement))
}

fn ran_between<'p>(statement: Node, node: Node<'p>) -> impl Iterator<Item = Node<'p>> {
    way_between(statement, node).filter_map(|passed| match passed {
        Passed::Ran(code) => Some(code),
        _ => None,
    })
}
