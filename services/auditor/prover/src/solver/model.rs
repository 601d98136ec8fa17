//! Values under which some literals hold.

use std::collections::BTreeMap;

use alloy_primitives::U256;

use super::{Answer, Solver, script};
use crate::{
    facts::Literal,
    term::{Node, Op, Term, Terms, fold},
};

/// How often a model is mended before it is taken as it is.
const MAX_ROUNDS: usize = 24;

#[derive(Default)]
pub struct Model {
    pub values: BTreeMap<Term, U256>,
    /// Hashes that have to equal a constant of the code: each true value, with that constant.
    pub supposed: BTreeMap<U256, U256>,
    /// Every other operation has its true value.
    pub is_exact: bool,
}

impl Model {
    pub fn value(&self, term: Term) -> U256 {
        self.values.get(&term).copied().unwrap_or_default()
    }
}

impl Solver<'_> {
    /// It also has values for `wanted`. z3 knows little of hashes, products and the like, so where
    /// it gives one a wrong value, the operands are fixed and it is told the right one.
    pub fn model(
        &mut self,
        terms: &mut Terms,
        literals: &[Literal],
        wanted: &[Term],
    ) -> Option<Model> {
        let (mut literals, mut left) = (literals.to_vec(), Vec::new());
        let mut model = self.values(terms, &literals, wanted)?;
        for _ in 0..MAX_ROUNDS {
            let wrong = wrong(terms, &model).into_iter().find(|(term, ..)| !left.contains(term));
            let Some((term, op, operands)) = wrong else { break };
            let mut mended = None;
            for fixed in fixings(terms, op, &operands, &model) {
                let result = terms.apply(op, &fixed);
                let holds = [terms.all_equal(&operands, &fixed), terms.plainly_equal(term, result)];
                let tried = [&literals[..], &holds.map(|test| terms.literal(test))].concat();
                if let Some(model) = self.values(terms, &tried, wanted) {
                    mended = Some((tried, model));
                    break;
                }
            }
            match mended {
                Some(mended) => (literals, model) = mended,
                None => left.push(term),
            }
        }
        let wrong = wrong(terms, &model);
        model.is_exact = wrong.iter().all(|(_, op, _)| matches!(op, Op::Keccak(_)));
        for (term, op, operands) in wrong {
            let needed = model.value(term);
            if let Op::Keccak(_) = op
                && model.values.keys().any(|&one| terms.value(one) == Some(needed))
            {
                let words = Vec::from_iter(operands.iter().map(|&word| model.value(word)));
                model.supposed.insert(fold(op, &words), needed);
            }
        }
        Some(model)
    }

    fn values(&mut self, terms: &Terms, literals: &[Literal], wanted: &[Term]) -> Option<Model> {
        let roots = literals.iter().map(|literal| literal.0).chain(wanted.iter().copied());
        let all = terms.below(roots, |_| true);
        let Answer::Possible = self.check(terms, &all, |_| true, literals) else { return None };
        let (constants, unknown): (Vec<_>, Vec<_>) =
            all.iter().partition(|&&one| terms.value(one).is_some());
        let mut model = Model::default();
        model.values.extend(constants.into_iter().filter_map(|one| Some((one, terms.value(one)?))));
        if !unknown.is_empty() {
            let names = Vec::from_iter(unknown.iter().copied().map(script::name)).join(" ");
            let answer = self.ask(&format!("(get-value ({names}))"))?.replace(['(', ')'], " ");
            let values =
                answer.split_whitespace().skip(1).step_by(2).map(|value| value.parse().ok());
            model.values.extend(unknown.into_iter().zip(values.collect::<Option<Vec<U256>>>()?));
        }
        Some(model)
    }
}

/// The operations whose values do not follow from their operands', innermost first.
fn wrong(terms: &Terms, model: &Model) -> Vec<(Term, Op, Vec<Term>)> {
    let check = |(&term, &value): (&Term, &U256)| {
        let Node::Apply(op, operands) = terms.node(term) else { return None };
        let values = Vec::from_iter(operands.iter().map(|&operand| model.value(operand)));
        (fold(*op, &values) != value).then(|| (term, *op, operands.to_vec()))
    };
    model.values.iter().filter_map(check).collect()
}

/// Ways to make an operation exact. With one constant operand, many are.
fn fixings(terms: &mut Terms, op: Op, operands: &[Term], model: &Model) -> Vec<Vec<Term>> {
    let all = Vec::from_iter(operands.iter().map(|&operand| terms.constant(model.value(operand))));
    let few = terms.number(3);
    match (op, operands) {
        (Op::Mul | Op::Fits, &[a, b]) => vec![vec![a, all[1]], vec![all[0], b], vec![a, few]],
        (Op::Div | Op::Mod, &[a, _]) => vec![vec![a, all[1]], vec![a, few]],
        (Op::Shl | Op::Shr | Op::Byte | Op::SignExtend, &[_, b]) => vec![vec![all[0], b]],
        _ => vec![all],
    }
}
