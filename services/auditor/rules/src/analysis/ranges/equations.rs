//! For each variable, field, parameter and result, all that it is given and all that is added to it.

use std::collections::{BTreeMap, BTreeSet};

use alloy_primitives::U256;

use super::{Ceiling, callers::Callers, change::Change, terms::Term};
use crate::{
    Program,
    analysis::accesses::{accesses, argument_for, keys_and_leaf, literals_of},
    ast::{Kind, Mutability, Node, NodeId, Role, Update},
};

pub struct Equation {
    /// Of its type.
    pub max: U256,
    given: Vec<Term>,
    added: Vec<Addition>,
    /// For a mapping, all that makes the sum of its entries grow.
    minted: Option<Vec<Addition>>,
}

struct Addition {
    amount: Term,
    /// None if there is no limit.
    runs: Option<u64>,
    /// What guards say of the result.
    cap: Term,
}

impl Equation {
    pub fn value(&self, known: &BTreeMap<NodeId, Ceiling>) -> Ceiling {
        let grown = |start: Ceiling, additions: &[Addition]| {
            let (mut ceiling, mut on_top) = (start, Ceiling::default());
            for Addition { amount, runs, cap } in additions {
                let (sum, cap) = (amount.value(known).repeated(*runs), cap.value(known));
                match runs {
                    _ if cap.most() <= sum.most() => ceiling = ceiling.or(cap),
                    Some(_) => on_top = on_top.plus(sum),
                    None => ceiling = ceiling.or(sum),
                }
            }
            ceiling.plus(on_top).within(self.max)
        };
        let given = self.given.iter().map(|term| term.value(known));
        let alone = grown(given.fold(Ceiling::default(), Ceiling::or), &self.added);
        self.minted.as_ref().map_or(alone, |minted| alone.least(grown(Ceiling::default(), minted)))
    }

    pub fn inputs(&self) -> BTreeSet<NodeId> {
        let additions = self.added.iter().chain(self.minted.iter().flatten());
        let mut inputs = BTreeSet::new();
        for term in additions.flat_map(|one| [&one.amount, &one.cap]).chain(&self.given) {
            term.add_inputs(&mut inputs);
        }
        inputs
    }
}

pub struct Equations<'p> {
    program: &'p Program,
    callers: Callers<'p>,
}

impl<'p> Equations<'p> {
    /// Those of these declarations, and of all that flows into them. Whatever has none may hold
    /// anything.
    pub fn leading_to(
        program: &'p Program,
        declarations: impl Iterator<Item = Node<'p>>,
    ) -> BTreeMap<NodeId, Equation> {
        let this = Self { program, callers: Callers::new(program) };
        let (mut all, mut seen) = (BTreeMap::new(), BTreeSet::new());
        let mut pending = Vec::from_iter(declarations.map(|declaration| declaration.id));
        while let Some(id) = pending.pop() {
            if seen.insert(id)
                && let Some(equation) = this.of(program.tree.node(id))
            {
                pending.extend(equation.inputs());
                all.insert(id, equation);
            }
        }
        all
    }

    fn of(&self, declaration: Node<'p>) -> Option<Equation> {
        let (keys, leaf) = keys_and_leaf(declaration)?;
        let (max, given) = (leaf.ty().max()?, self.first_values(declaration)?);
        let mut equation = Equation { max, given, added: Vec::new(), minted: None };
        let mut changes = Vec::new();
        for (_, access) in accesses(declaration)? {
            let Some(update) = access.updated_by().filter(|_| self.callers.is_live(access)) else {
                continue;
            };
            let change = self.program.change(update);
            changes.push((update, change));
            let late = self.program.late_guards_on(update);
            match change {
                _ if update.target != access => equation.given.push(self.in_tuple(update, access)?),
                Change::Clears | Change::Takes(_) => {}
                Change::Sets(value) => {
                    equation.given.push(Term::Least(vec![self.program.term(value), late]));
                }
                Change::Adds { old, amount } => {
                    let cap = Term::Least(vec![self.cap(update, old, amount), late]);
                    equation.added.push(self.addition(update, amount, cap));
                }
                Change::Unknown => return None,
            }
        }
        if !keys.is_empty() {
            equation.minted = self.program.mints(&changes).map(|mints| {
                mints.into_iter().map(|(at, amount)| self.addition(at, amount, Term::ANY)).collect()
            });
        }
        Some(equation)
    }

    fn amount(&self, amount: Option<Node<'p>>) -> Term {
        amount.map_or(Term::at_most(U256::ONE), |amount| self.program.term(amount))
    }

    fn addition(&self, update: Update<'p>, amount: Option<Node<'p>>, cap: Term) -> Addition {
        let runs = self.callers.runs(self.program, update.node);
        Addition { amount: self.amount(amount), runs, cap }
    }

    /// What the guards before an addition say of its result.
    fn cap(&self, update: Update<'p>, old: Node<'p>, amount: Option<Node<'p>>) -> Term {
        let (program, facts) = (self.program, self.program.facts_at(update.node));
        let mut caps =
            vec![Term::Sum([program.guards_on(old, &facts), self.amount(amount)].into())];
        caps.extend(amount.map(|amount| program.guards_on_sum([old, amount], &facts)));
        let whole = update.value.filter(|_| update.operator == "=");
        caps.extend(whole.map(|whole| program.guards_on(whole, &facts)));
        Term::Least(caps)
    }

    fn in_tuple(&self, update: Update<'p>, access: Node<'p>) -> Option<Term> {
        let part = access.wrapped();
        let is_plain = part.parent() == Some(update.target) && !update.target.is_irregular();
        let whole = update.value.filter(|_| is_plain && update.operator == "=")?;
        Some(self.program.term_of_part(whole, part.preceding().count()))
    }

    /// What it is given other than by an update. None if that, or an update, may be out of sight.
    fn first_values(&self, declaration: Node<'p>) -> Option<Vec<Term>> {
        let (program, owner) = (self.program, declaration.parent());
        let initial = || Vec::from_iter(declaration.initial_value().map(|v| program.term(v)));
        let Some(owner) = owner else { return Some(initial()) };
        let index = owner.all(declaration.role()).position(|other| other == declaration)?;
        let several = owner.is_irregular() || owner.all(declaration.role()).count() > 1;
        let part = |whole| match several {
            true => program.term_of_part(whole, index),
            false => program.term(whole),
        };
        match (owner.kind(), declaration.role()) {
            (Kind::Contract, _) => match declaration.mutability() {
                Mutability::Constant | Mutability::Immutable => Some(initial()),
                Mutability::Mutable => (program.sees_family(owner)
                    && program.knows_all_writes(declaration))
                .then(initial),
                _ => None,
            },
            (Kind::Struct, _) => {
                let is_known = |holder: &Node| {
                    holder.contract().is_some_and(|contract| program.sees_family(contract))
                        && program.knows_all_writes(*holder)
                };
                let literals = literals_of(owner).filter(|literal| self.callers.is_live(*literal));
                let values =
                    literals.map(|one| Some(program.term(argument_for(one, declaration)?)));
                program.holders(owner)?.iter().all(is_known).then(|| values.collect())?
            }
            (Kind::Declaration, _) if !owner.is_irregular() => {
                Some(owner.all(Role::Value).map(part).collect())
            }
            (Kind::Function, Role::Result) => {
                let returns = owner.body()?.subtree().filter(|node| node.is(Kind::Return));
                Some(returns.filter_map(Node::inner).map(part).collect())
            }
            (Kind::Function | Kind::Modifier, Role::Parameter) => {
                let calls = self.callers.of(program, owner)?.into_iter();
                calls.map(|call| Some(program.term(call.bindings()?.get(index)?.0))).collect()
            }
            _ => None,
        }
    }
}
