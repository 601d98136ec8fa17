//! Which code can run at all, who calls it, and how often in a contract's life.

use std::collections::BTreeSet;

use crate::{
    Program,
    ast::{Flavor, Kind, Node, Role},
};

/// How many calls deep construction is followed.
const MOST_DEPTH: usize = 6;

pub struct Callers<'p> {
    live: BTreeSet<Node<'p>>,
}

impl Program {
    /// Whether all contracts that will ever inherit this one are in the program, and complete.
    pub(crate) fn sees_family(&self, contract: Node) -> bool {
        let is_complete = |c: Node| !c.file().shared && c.derived().any(Node::is_deployable);
        contract.is_closed() && contract.derived().all(is_complete)
    }
}

impl<'p> Callers<'p> {
    pub fn new(program: &'p Program) -> Self {
        let runs_alone = |c: &Node| c.is_deployable() || c.flavor() == Flavor::Library;
        let contracts = program.tree.of_kind(Kind::Contract).filter(runs_alone);
        Self { live: contracts.flat_map(Node::reach).collect() }
    }

    /// Code of an abstract contract that nothing completes counts as live.
    pub fn is_live(&self, node: Node<'p>) -> bool {
        let is_open =
            |c: Node| c.flavor() == Flavor::Plain && !c.derived().any(Node::is_deployable);
        node.callable()
            .is_none_or(|code| self.live.contains(&code) || code.contract().is_some_and(is_open))
    }

    /// The calls and invocations that can run a function or modifier. None if there may be others.
    pub fn of(&self, program: &Program, code: Node<'p>) -> Option<Vec<Node<'p>>> {
        let is_seen = |c: Node| c.flavor() == Flavor::Library || program.sees_family(c);
        let is_entry = code.is(Kind::Function) && (code.is_exposed() || code.is_constructor());
        if !code.is_code() || is_entry || code.file().shared || !code.contract().is_none_or(is_seen)
        {
            return None;
        }
        let names = code.overrides().into_iter().chain([code]).flat_map(Node::references);
        names
            .filter(|name| self.is_live(*name) && name.callees().contains(&code))
            .map(|name| match name.wrapped() {
                invocation if invocation.is(Kind::Invocation) => Some(invocation),
                name => name.parent().filter(|p| p.is(Kind::Call) && name.role() == Role::Inner),
            })
            .collect()
    }

    /// The most times that a node runs in one account, if only construction leads to it.
    pub fn runs(&self, program: &Program, node: Node<'p>) -> Option<u64> {
        self.runs_within(program, node, MOST_DEPTH)
    }

    fn runs_within(&self, program: &Program, node: Node<'p>, depth: usize) -> Option<u64> {
        let Some(code) = node.callable() else { return Some(1) };
        let repeats_body = |modifier: Node| {
            let placeholders = || modifier.subtree().filter(|part| part.is(Kind::Placeholder));
            placeholders().count() > 1 || placeholders().any(|one| one.repeated_by().is_some())
        };
        let mut modifiers = code.all(Role::Modifier).flat_map(Node::callees);
        if node.repeated_by().is_some() || modifiers.any(repeats_body) || code.is(Kind::Modifier) {
            return None;
        }
        if code.is_constructor() {
            return Some(1);
        }
        let depth = depth.checked_sub(1)?;
        let mut calls = self.of(program, code)?.into_iter();
        calls.try_fold(0_u64, |sum, call| sum.checked_add(self.runs_within(program, call, depth)?))
    }
}
