//! Proves one entry point, in the cheapest way that works.

use std::collections::{BTreeMap, BTreeSet};

use alloy_dyn_abi::DynSolType;
use alloy_primitives::{Selector, U256};

use crate::{
    calldata::{self, Input, SHAPES},
    code::Contract,
    context::Context,
    explore::{Explorer, Join, Merging, Pair, partings},
    facts::Facts,
    failure::{Failure, Mismatch},
    machine::Machine,
    term::{Range, ZERO},
};

/// In the units of [`Context::spent`]: for one way of proving an entry point, and for all of a proof.
const ATTEMPT_LIMIT: u64 = 10_000_000;
const PROOF_LIMIT: u64 = 40_000_000;
const PARTING_LIMIT: u64 = 400_000;
const MAX_AVOIDED: usize = 16;
/// How many paths that may differ are kept for the solver to find calls for.
const MAX_LEADS: usize = 3;

pub struct Entry {
    pub name: String,
    pub kind: Kind,
    /// Absent where no ABI declares them.
    pub types: Option<Vec<DynSolType>>,
}

pub enum Kind {
    Constructor,
    Function(Selector),
    /// Any calldata that starts with none of these.
    Other(Vec<Selector>),
}

/// What an entry point's proof leaves out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bound {
    Trips,
    Shapes,
}

#[derive(Default)]
pub struct Shown {
    pub bounds: BTreeSet<Bound>,
    pub deployed: Vec<Pair>,
    has_succeeded: bool,
    blamed: Option<Join>,
}

pub struct Stuck {
    pub failure: Failure,
    /// Paths that lost nothing by merging, on which the sides may differ.
    pub leads: Vec<(Input, Mismatch)>,
    blamed: Option<Join>,
}

impl Entry {
    pub fn constructor(contract: &Contract) -> Self {
        let inputs = contract.artifact.abi.constructor().map_or(&[][..], |one| &one.inputs);
        Self {
            name: "the constructor".into(),
            kind: Kind::Constructor,
            types: calldata::types(inputs),
        }
    }

    /// Together they take any calldata.
    pub fn all(contracts: [&Contract; 2]) -> Vec<Self> {
        let functions = contracts.into_iter().flat_map(|one| one.artifact.abi.functions());
        let functions = BTreeMap::from_iter(functions.map(|one| (one.selector(), one)));
        let mut all = Vec::from_iter(functions.iter().map(|(&selector, function)| Self {
            name: function.signature(),
            kind: Kind::Function(selector),
            types: calldata::types(&function.inputs),
        }));
        all.sort_by(|a, b| a.name.cmp(&b.name));
        let kind = Kind::Other(functions.into_keys().collect());
        all.push(Self { name: "the fallback".into(), kind, types: None });
        all
    }

    pub fn selector(&self) -> Option<Selector> {
        if let Kind::Function(selector) = self.kind { Some(selector) } else { None }
    }

    /// For a constructor whose code is the same but for its end. Nothing is learned of the values that
    /// it stores.
    pub fn prove_from_partings(&self, context: &mut Context) -> Option<Shown> {
        context.input = Input::any(&mut context.terms, None);
        let (mut shown, limit) = (Shown::default(), context.spent() + PARTING_LIMIT);
        for start in partings(&mut context.terms, &context.codes, &mut context.steps)? {
            let mut explorer = Explorer::new(context, &self.name, start, Merging::Never, limit);
            (explorer.run().is_ok() && !explorer.is_cut).then_some(())?;
            shown.deployed.append(&mut explorer.deployed);
        }
        Some(shown).filter(|shown| !shown.deployed.is_empty())
    }

    pub fn prove(&self, context: &mut Context) -> Result<Shown, Stuck> {
        let any = [Input::any(&mut context.terms, self.selector())];
        let general = self.generally(context, &any);
        let Err(general) = general else { return general };
        let types = self.types.as_ref().filter(|types| types.iter().any(calldata::is_dynamic));
        let Some(types) = types else { return self.attempt(context, &any, Merging::Never, &[]) };
        let shape = |shape| Input::well_formed(&mut context.terms, self.selector(), types, shape);
        let Some(inputs) = SHAPES.into_iter().map(shape).collect::<Option<Vec<_>>>() else {
            return Err(general);
        };
        let mut shown = match self.attempt(context, &inputs, Merging::Never, &[]) {
            Err(Stuck { failure: Failure::Budget, .. }) => {
                self.attempt(context, &inputs, Merging::Everywhere, &[])
            }
            precise => precise,
        }?;
        shown.bounds.insert(Bound::Shapes);
        shown.unless_vacuous()
    }

    /// Where merging paths has lost something, it tries again without that merge, and in the end
    /// without any.
    fn generally(&self, context: &mut Context, inputs: &[Input]) -> Result<Shown, Stuck> {
        let (mut avoided, mut bounded, limit) = (Vec::new(), None, context.spent() + ATTEMPT_LIMIT);
        loop {
            let result = self.attempt(context, inputs, Merging::Everywhere, &avoided);
            let blamed = match &result {
                Ok(shown) if shown.bounds.is_empty() => return result,
                Err(Stuck { failure: Failure::Budget, .. }) => None,
                Ok(Shown { blamed, .. }) | Err(Stuck { blamed, .. }) => *blamed,
            };
            let best = result.or_else(|stuck| bounded.take().ok_or(stuck));
            match blamed {
                None => return best,
                Some(join) if avoided.len() < MAX_AVOIDED && context.spent() < limit => {
                    avoided.push(join)
                }
                Some(_) => return self.attempt(context, inputs, Merging::InLoops, &[]).or(best),
            }
            bounded = best.ok();
        }
    }

    /// By field if that works, and else by slot if no slot has moved.
    fn attempt(
        &self,
        context: &mut Context,
        inputs: &[Input],
        merging: Merging,
        avoided: &[Join],
    ) -> Result<Shown, Stuck> {
        let assumed = context.assumptions.clone();
        let mut result = self.explore(context, inputs, merging, avoided);
        if let Err(Stuck { failure: Failure::Layout(_) | Failure::Relation(_), .. }) = result
            && context.relation.is_identity
        {
            (context.is_raw, context.was_raw) = (true, true);
            result = self.explore(context, inputs, merging, avoided);
            context.is_raw = false;
        }
        result.and_then(Shown::unless_vacuous).inspect_err(|_| context.assumptions = assumed)
    }

    fn explore(
        &self,
        context: &mut Context,
        inputs: &[Input],
        merging: Merging,
        avoided: &[Join],
    ) -> Result<Shown, Stuck> {
        let (mut shown, limit) =
            (Shown::default(), (context.spent() + ATTEMPT_LIMIT).min(PROOF_LIMIT));
        let (mut stuck, mut leads) = (None, Vec::new());
        'inputs: for &input in inputs {
            context.input = input;
            for start in self.starts(context) {
                let mut explorer = Explorer::new(context, &self.name, start, merging, limit);
                explorer.avoided = avoided.to_vec();
                while let Err(failure) = explorer.run() {
                    shown.blamed = explorer.blamed.or(shown.blamed);
                    let known = leads.len();
                    if let (Failure::Mismatch(mismatch), Merging::Never) = (&failure, merging) {
                        leads.push((input, Mismatch::clone(mismatch)));
                    }
                    stuck.get_or_insert(failure);
                    if leads.len() == known || leads.len() == MAX_LEADS {
                        break 'inputs;
                    }
                }
                shown.bounds.extend(explorer.is_cut.then_some(Bound::Trips));
                shown.blamed = explorer.blamed.or(shown.blamed);
                shown.has_succeeded |= explorer.has_succeeded;
                shown.deployed.append(&mut explorer.deployed);
            }
        }
        let blamed = shown.blamed;
        stuck.map_or(Ok(shown), |failure| Err(Stuck { failure, leads, blamed }))
    }

    fn starts(&self, context: &mut Context) -> Vec<Pair> {
        let (terms, input) = (&mut context.terms, context.input);
        let world = terms.fresh(Range::ANY);
        let epoch = if let Kind::Constructor = self.kind { ZERO } else { world };
        let mut sides = [0, 1].map(|side| Machine::new(side, epoch, world));
        // A slot of the rewrite that was never written does not stand for zero.
        for id in context.relation.ids().filter(|_| epoch == ZERO) {
            let field = context.relation.field(id);
            let value = field.lock.map_or(-field.offset, |lock| lock.idle);
            sides[1]
                .storage
                .changed
                .extend((!value.is_zero()).then(|| (id, terms.constant(value))));
        }
        let start = |facts| Pair::new(sides.clone(), facts);
        let Kind::Other(selectors) = &self.kind else { return vec![start(Facts::default())] };
        let (four, first) = (terms.number(4), terms.word(input.bytes, ZERO));
        let (is_short, selector) = (terms.less(input.size, four), terms.extract(first, 224, 32));
        let [mut short, mut long] = [(); 2].map(|()| Facts::default());
        short.assume(terms, is_short, true);
        long.assume(terms, is_short, false);
        for known in selectors {
            let known = terms.constant(U256::from_be_slice(&known[..]));
            let is_known = terms.equal(selector, known);
            long.assume(terms, is_known, false);
        }
        vec![start(short), start(long)]
    }
}

impl Shown {
    /// A bound within which no call succeeds says nothing.
    fn unless_vacuous(self) -> Result<Self, Stuck> {
        match self.has_succeeded || self.bounds.is_empty() {
            true => Ok(self),
            false => Err(Stuck::from(Failure::Vacuous)),
        }
    }
}

impl From<Failure> for Stuck {
    fn from(failure: Failure) -> Self {
        Self { failure, leads: Vec::new(), blamed: None }
    }
}
