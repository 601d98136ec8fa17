//! Mappings whose entries hand amounts to each other, so that none exceeds all that was minted.
//!
//! Each function is followed along its paths, with the amounts as sums of unknowns. An addition is
//! a mere transfer if, on every path, the same call has already taken at least as much from entries.

use std::collections::{BTreeMap, BTreeSet};

use super::change::Change;
use crate::{
    Program,
    analysis::{bounds::constant, facts::unwidened},
    ast::{Kind, Node, NodeId, Role, Update},
};

/// Past this many paths through a function, they are all forgotten.
const MOST_PATHS: usize = 32;

/// How often each unknown counts. None is the number one.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Amount(BTreeMap<Option<usize>, i128>);

impl Amount {
    fn of(unknown: Option<usize>, times: i128) -> Self {
        Self::default().add(&Self([(unknown, times)].into()), 1)
    }

    fn add(mut self, other: &Self, sign: i128) -> Self {
        for (unknown, times) in &other.0 {
            *self.0.entry(*unknown).or_default() += sign * times;
        }
        self.0.retain(|_, times| *times != 0);
        self
    }

    /// Whether it is built from so few parts that sums of such amounts cannot overflow.
    fn is_small(&self) -> bool {
        self.0.values().all(|times| times.unsigned_abs() <= u64::MAX.into())
    }
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Path {
    locals: BTreeMap<NodeId, Amount>,
    /// Taken from entries, and not yet given to others.
    in_hand: Amount,
}

impl Path {
    /// Every unknown and every local is an unsigned number.
    fn can_pay(&self, amount: &Amount) -> bool {
        let rest = self.in_hand.clone().add(amount, -1);
        let is_natural = |amount: &Amount| amount.0.values().all(|times| *times > 0);
        is_natural(&rest) || self.locals.values().any(|l| is_natural(&rest.clone().add(l, -1)))
    }
}

struct Walk<'p> {
    program: &'p Program,
    changes: BTreeMap<Node<'p>, Change<'p>>,
    transfers: BTreeSet<Node<'p>>,
    unknowns: usize,
}

impl Program {
    /// Of all the updates of a mapping, those that may add to the sum of its entries, each with the
    /// most that it adds.
    pub(super) fn mints<'p>(
        &'p self,
        updates: &[(Update<'p>, Change<'p>)],
    ) -> Option<Vec<(Update<'p>, Option<Node<'p>>)>> {
        let changes = updates.iter().map(|(update, change)| (update.node, *change)).collect();
        let mut walk = Walk { program: self, changes, transfers: BTreeSet::new(), unknowns: 0 };
        let takers = updates.iter().filter(|(_, change)| matches!(change, Change::Takes(_)));
        for body in BTreeSet::from_iter(takers.filter_map(|(one, _)| one.node.callable()?.body())) {
            walk.follow(body, vec![Path::default()]);
        }
        let mut mints = Vec::new();
        for &(update, change) in updates {
            match change {
                Change::Clears | Change::Takes(_) => {}
                Change::Adds { .. } if walk.transfers.contains(&update.node) => {}
                Change::Adds { amount, .. } => mints.push((update, amount)),
                Change::Sets(value) => mints.push((update, Some(value))),
                Change::Unknown => return None,
            }
        }
        Some(mints)
    }
}

impl<'p> Walk<'p> {
    /// A jump only cuts a path short, so it is passed like any other statement.
    fn follow(&mut self, statement: Node<'p>, mut paths: Vec<Path>) -> Vec<Path> {
        if statement.is_block() {
            return statement.children().fold(paths, |paths, part| self.follow(part, paths));
        }
        if statement.is(Kind::If) {
            statement.all(Role::Condition).for_each(|condition| self.forget(condition, &mut paths));
            let branches = [Role::Then, Role::Else].map(|role| match statement.child(role) {
                Some(branch) => self.follow(branch, paths.clone()),
                None => paths.clone(),
            });
            let all = BTreeSet::from_iter(branches.concat());
            return if all.len() > MOST_PATHS {
                vec![Path::default()]
            } else {
                Vec::from_iter(all)
            };
        }
        let update = statement.update();
        let value = statement.child(Role::Value).or(update.and_then(|update| update.value));
        let operands = value.into_iter().chain(update.map(|update| update.target));
        if !self.program.effects_of_all(operands).assigns.is_empty() {
            self.forget(statement, &mut paths);
            return paths;
        }
        let local = statement.declared().or(update.and_then(|update| update.target.variable()));
        let local = local.filter(|local| local.is_local() && local.ty().max().is_some());
        match (
            update.and_then(|update| Some((update.node, *self.changes.get(&update.node)?))),
            local,
            value,
        ) {
            (Some((node, change)), ..) => self.book(node, change, &mut paths),
            (_, Some(local), Some(value)) => {
                let operator = update.map_or("=", |update| update.operator);
                let is_exact = self.program.checks_overflow_at(statement);
                for path in &mut paths {
                    let (old, value) = (self.local(local, path), self.amount(Some(value), path));
                    let new = match operator {
                        "=" => Some(value),
                        "+" if is_exact => Some(old.add(&value, 1)),
                        "-" if is_exact => Some(old.add(&value, -1)),
                        _ => None,
                    };
                    let new = new.filter(Amount::is_small).unwrap_or_else(|| self.unknown());
                    path.locals.insert(local.id, new);
                }
            }
            _ => self.forget(statement, &mut paths),
        }
        // Each trip of a loop has to pay for itself.
        if let Some(body) = statement.body().filter(|_| statement.is_loop()) {
            self.follow(body, vec![Path::default()]);
        }
        paths
    }

    fn book(&mut self, node: Node<'p>, change: Change<'p>, paths: &mut [Path]) {
        let (amount, sign) = match change {
            Change::Takes(amount) => (amount, 1),
            Change::Adds { amount, .. } => (amount, -1),
            _ => return,
        };
        let amounts = Vec::from_iter(paths.iter_mut().map(|path| self.amount(amount, path)));
        if sign < 0 {
            if !paths.iter().zip(&amounts).all(|(path, amount)| path.can_pay(amount)) {
                return;
            }
            self.transfers.insert(node);
        }
        for (path, amount) in paths.iter_mut().zip(&amounts) {
            path.in_hand = path.in_hand.clone().add(amount, sign);
        }
    }

    fn forget(&self, code: Node, paths: &mut [Path]) {
        let assigned = &self.program.effects(code).assigns;
        paths.iter_mut().for_each(|path| path.locals.retain(|id, _| !assigned.contains(id)));
    }

    fn unknown(&mut self) -> Amount {
        self.unknowns += 1;
        Amount::of(Some(self.unknowns), 1)
    }

    fn local(&mut self, local: Node, path: &mut Path) -> Amount {
        path.locals.entry(local.id).or_insert_with(|| self.unknown()).clone()
    }

    fn amount(&mut self, expression: Option<Node<'p>>, path: &mut Path) -> Amount {
        let Some(node) = expression.map(unwidened) else { return Amount::of(None, 1) };
        if let Some(number) = constant(node).and_then(|number| u64::try_from(number).ok()) {
            return Amount::of(None, number.into());
        }
        if let Some(local) = node.variable().filter(|variable| variable.is_local()) {
            return self.local(local, path);
        }
        match self.program.operation(node).filter(|one| matches!(one.operator, "+" | "-")) {
            Some(operation) if self.program.is_exact(operation) => {
                let sign = if operation.operator == "+" { 1 } else { -1 };
                let left = self.amount(Some(operation.left), path);
                left.add(&self.amount(Some(operation.right), path), sign)
            }
            _ => self.unknown(),
        }
    }
}
