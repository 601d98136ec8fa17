//! The most that a stored unsigned number can ever be, from all the code that can write it.
//!
//! Each variable, field, parameter and result has an equation: it is at most the greatest of what
//! it is given, plus what is added to it. Guards cap the terms where they stand. The equations are
//! solved upwards from zero, and whatever keeps growing gets the range of its type.

mod callers;
mod ceiling;
mod change;
mod equations;
mod ledger;
mod terms;
pub mod window;

use std::collections::{BTreeMap, BTreeSet};

pub use ceiling::Ceiling;
use equations::{Equation, Equations};

use super::accesses::keys_and_leaf;
use crate::{
    Program,
    ast::{Kind, Node, NodeId},
};

/// A value that has grown this often is taken to grow for ever.
const MOST_RISES: u32 = 24;
/// Passes that take back what the way up gave away.
const REFINEMENTS: usize = 3;

pub struct Ranges {
    ceilings: BTreeMap<NodeId, Ceiling>,
    inputs: BTreeMap<NodeId, BTreeSet<NodeId>>,
}

impl Ranges {
    fn solve(equations: &BTreeMap<NodeId, Equation>) -> Self {
        let mut ceilings =
            BTreeMap::from_iter(equations.keys().map(|&id| (id, Ceiling::default())));
        let (mut rises, mut settled) = (BTreeMap::<NodeId, u32>::new(), false);
        while !std::mem::replace(&mut settled, true) {
            for (&id, equation) in equations.iter().rev() {
                let (old, any) = (ceilings[&id], Ceiling::exactly(equation.max));
                let new = old.or(equation.value(&ceilings)).within(equation.max);
                if old != any && new != old {
                    let rises = rises.entry(id).or_default();
                    *rises += 1;
                    ceilings.insert(id, if *rises > MOST_RISES { any } else { new });
                    settled = false;
                }
            }
        }
        for (&id, equation) in (0..REFINEMENTS).flat_map(|_| equations.iter().rev()) {
            ceilings.insert(id, equation.value(&ceilings).least(ceilings[&id]));
        }
        let inputs = equations.iter().map(|(&id, equation)| (id, equation.inputs())).collect();
        Self { ceilings, inputs }
    }
}

impl Program {
    fn ranges(&self) -> &Ranges {
        self.index.ranges.get_or_init(|| {
            let structs = self.tree.of_kind(Kind::Struct).filter(|one| one.file().audited);
            let stored = self.stored_variables().chain(structs.flat_map(Node::children));
            Ranges::solve(&Equations::leading_to(self, stored))
        })
    }

    /// Of a state variable, each entry of a mapping, or a field. None unless that is less than its
    /// type allows.
    pub(crate) fn ceiling_of(&self, declaration: Node) -> Option<Ceiling> {
        let max = keys_and_leaf(declaration)?.1.ty().max()?;
        self.ranges().ceilings.get(&declaration.id).copied().filter(|one| one.most() < max)
    }

    /// This declaration, and the other state variables and fields whose ceilings its own rests on.
    pub(crate) fn ceilings_behind(&self, declaration: Node) -> Vec<(Node<'_>, Ceiling)> {
        let (mut seen, mut pending) = (BTreeSet::new(), vec![declaration.id]);
        while let Some(id) = pending.pop() {
            if seen.insert(id) {
                pending.extend(self.ranges().inputs.get(&id).into_iter().flatten());
            }
        }
        let found = seen.into_iter().map(|id| self.tree.node(id)).filter(|one| !one.is_local());
        found.filter_map(|one| Some((one, self.ceiling_of(one)?))).collect()
    }
}
