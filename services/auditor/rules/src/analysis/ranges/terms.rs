//! Upper bounds of expressions, in terms of the ceilings of the variables that they read.

use std::collections::{BTreeMap, BTreeSet};

use alloy_primitives::U256;

use super::Ceiling;
use crate::{
    Program,
    analysis::{
        accesses::mapping_of,
        bounds::constant,
        facts::{Facts, Relation, Side, number_key},
        place::Place,
    },
    ast::{Kind, Location, Node, NodeId, Role, Type},
};

/// How many guards one bound may rest on in a chain.
const HOPS: usize = 2;

pub enum Term {
    Known(Ceiling),
    /// A variable, a field, or any entry of a mapping.
    Value(NodeId),
    Sum(Box<[Term; 2]>),
    Product(Box<[Term; 2]>),
    Quotient(Box<Term>, U256),
    LessOne(Box<Term>),
    Least(Vec<Term>),
    Greatest(Vec<Term>),
}

impl Term {
    pub const ANY: Self = Self::Least(Vec::new());

    pub fn at_most(most: U256) -> Self {
        Self::Known(Ceiling::exactly(most))
    }

    pub fn below_if(self, strictly: bool) -> Self {
        if strictly { Self::LessOne(self.into()) } else { self }
    }

    pub fn value(&self, known: &BTreeMap<NodeId, Ceiling>) -> Ceiling {
        let (of, any) = (|term: &Self| term.value(known), Ceiling::exactly(U256::MAX));
        match self {
            Self::Known(ceiling) => *ceiling,
            Self::Value(id) => known.get(id).copied().unwrap_or(any),
            Self::Sum(parts) => of(&parts[0]).plus(of(&parts[1])),
            Self::Product(parts) => of(&parts[0]).times(of(&parts[1])),
            // A ceiling that did not fit a word says no more than the type does.
            Self::Quotient(term, divisor) => of(term).within(U256::MAX).over(*divisor),
            Self::LessOne(term) => of(term).within(U256::MAX).less_one(),
            Self::Least(terms) => terms.iter().map(of).fold(any, Ceiling::least),
            Self::Greatest(terms) => terms.iter().map(of).fold(Ceiling::default(), Ceiling::or),
        }
    }

    pub fn add_inputs(&self, inputs: &mut BTreeSet<NodeId>) {
        let parts = match self {
            Self::Known(_) => return,
            Self::Value(id) => return inputs.extend([*id]),
            Self::Sum(parts) | Self::Product(parts) => &parts[..],
            Self::Quotient(term, _) | Self::LessOne(term) => std::slice::from_ref(&**term),
            Self::Least(terms) | Self::Greatest(terms) => terms,
        };
        parts.iter().for_each(|part| part.add_inputs(inputs));
    }
}

impl Program {
    /// With what the guards on the way to it say.
    pub(super) fn term<'p>(&'p self, expression: Node<'p>) -> Term {
        let has_guards = expression.callable().is_some() && constant(expression).is_none();
        self.term_under(expression, has_guards.then(|| self.facts_at(expression)).as_ref())
    }

    /// Of one part of a tuple, or of one of a call's results.
    pub(super) fn term_of_part<'p>(&'p self, whole: Node<'p>, index: usize) -> Term {
        let whole = whole.bare();
        let part = match whole.kind() {
            Kind::Tuple if !whole.is_irregular() => {
                whole.children().nth(index).map(|p| self.term(p))
            }
            _ => result(whole, index),
        };
        part.unwrap_or(Term::ANY)
    }

    pub(super) fn term_under<'p>(
        &'p self,
        expression: Node<'p>,
        facts: Option<&Facts<'p>>,
    ) -> Term {
        let node = expression.bare();
        let is_number = matches!(node.ty(), Type::Number(_) | Type::Uint(_));
        if let Some(value) = constant(node).filter(|_| is_number) {
            return Term::at_most(value);
        }
        let Some(max) = node.ty().max() else { return Term::ANY };
        let mut terms = vec![Term::at_most(max)];
        terms.extend(self.by_shape(node, facts));
        terms.extend(facts.map(|facts| self.guards_on(node, facts)));
        Term::Least(terms)
    }

    /// The caller caps it by its type, which is all that is known of a result that wrapped.
    fn by_shape<'p>(&'p self, node: Node<'p>, facts: Option<&Facts<'p>>) -> Option<Term> {
        let of = |part: Node<'p>| self.term_under(part, facts);
        let field = node.target().filter(|one| one.parent().is_some_and(|p| p.is(Kind::Struct)));
        let itself = node.is(Kind::Variable).then_some(node);
        if let Some(declaration) = node.variable().or(field).or(mapping_of(node)).or(itself) {
            return Some(Term::Value(declaration.id));
        }
        if let Some(update) = node.update() {
            return Some(self.term_under(update.target, None));
        }
        if let Some(operation) = self.operation(node) {
            let (a, b) = (of(operation.left), of(operation.right));
            return Some(match operation.operator {
                "+" => Term::Sum([a, b].into()),
                "*" => Term::Product([a, b].into()),
                "/" => Term::Quotient(a.into(), constant(operation.right).unwrap_or(U256::ONE)),
                "%" => Term::Least(vec![a, b.below_if(true)]),
                "&" => Term::Least(vec![a, b]),
                ">>" => a,
                "-" if self.is_exact(operation) => a,
                _ => return None,
            });
        }
        let is_time = matches!(node.name(), "timestamp" | "number")
            && node.inner().is_some_and(|base| base.is_builtin("block"));
        match node.kind() {
            _ if is_time || node.is_builtin("now") => Some(Term::Known(Ceiling::time())),
            Kind::Member => self.length(node.measured()?),
            Kind::Conditional => {
                let branches = node.children().filter(|part| part.role() != Role::Condition);
                let term = |branch| if facts.is_some() { self.term(branch) } else { of(branch) };
                Some(Term::Greatest(branches.map(term).collect()))
            }
            Kind::Call => node.converted().map(of).or_else(|| result(node, 0)),
            _ => None,
        }
    }

    /// Each item of a stored array took a step to get there. Before 0.6, code could set the length.
    fn length(&self, array: Node) -> Option<Term> {
        let root = self.tree.node(Place::of(array)?.root?);
        let grows_by_items = array.ty().is_dynamic()
            && array.ty().is_in(Location::Storage)
            && matches!(array.ty(), Type::Array { .. })
            && self.compiler.since(6, 0)
            && self.knows_all_writes(root);
        grows_by_items.then(|| Term::Known(Ceiling::exactly(U256::ONE).repeated(None)))
    }

    /// What guards alone say of a value.
    pub(super) fn guards_on<'p>(&'p self, value: Node<'p>, facts: &Facts<'p>) -> Term {
        number_key(value).map_or(Term::ANY, |key| self.guards_on_key(&key, facts, HOPS))
    }

    fn guards_on_key<'p>(&'p self, key: &str, facts: &Facts<'p>, hops: usize) -> Term {
        self.caps(facts, hops, |side| {
            side.key.as_deref() == Some(key) || self.summand_keys(side).iter().any(|k| k == key)
        })
    }

    /// What guards say of the sum of two values.
    pub(super) fn guards_on_sum<'p>(&'p self, parts: [Node<'p>; 2], facts: &Facts<'p>) -> Term {
        let [Some(a), Some(b)] = parts.map(number_key) else { return Term::ANY };
        self.caps(facts, HOPS, |side| {
            let keys = self.summand_keys(side);
            a != b && keys.contains(&a) && keys.contains(&b)
        })
    }

    /// None for a side that has changed since, or that a modifier's arguments were put into.
    fn summand_keys<'p>(&'p self, side: &Side<'p>) -> Vec<String> {
        let summands = self.summands(side.node);
        let holds = summands.len() > 1 && side.key.is_some() && side.key == number_key(side.node);
        summands.into_iter().filter(|_| holds).filter_map(number_key).collect()
    }

    fn caps<'p>(
        &'p self,
        facts: &Facts<'p>,
        hops: usize,
        is_it: impl Fn(&Side<'p>) -> bool,
    ) -> Term {
        let mut caps = Vec::new();
        for known in facts.comparisons.iter().filter(|known| known.relation != Relation::Unequal) {
            let mirrored =
                (known.relation == Relation::Equal).then_some((&known.right, &known.left));
            for (_, cap) in mirrored
                .into_iter()
                .chain([(&known.left, &known.right)])
                .filter(|(low, _)| is_it(low))
            {
                // The guards that held where the other side stands may be about an older value.
                let mut terms = vec![self.term_under(cap.node, None)];
                let further = cap.key.as_ref().zip(hops.checked_sub(1));
                terms.extend(further.map(|(key, hops)| self.guards_on_key(key, facts, hops)));
                caps.push(Term::Least(terms).below_if(known.relation == Relation::Less));
            }
        }
        Term::Least(caps)
    }
}

/// One result of an internal call.
fn result(call: Node, index: usize) -> Option<Term> {
    let name = call.inner().filter(|_| call.call_kind() == "internal" && !call.calls_pointer())?;
    let results = name.bare().targets()?.into_iter().map(|function| {
        let result = function.all(Role::Result).nth(index).filter(|_| function.body().is_some());
        result.map(|result| Term::Value(result.id))
    });
    Some(Term::Greatest(results.collect::<Option<_>>()?))
}
