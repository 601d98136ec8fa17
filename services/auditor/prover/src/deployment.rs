//! From the constructors' ends to the contracts that they leave: the values of immutables, and of
//! the variables that the rewrite no longer stores.

use std::collections::{BTreeMap, BTreeSet};

use alloy_primitives::U256;

use crate::{
    code::{Code, Contract, Immutable},
    context::Context,
    entry::{Bound, Entry, Stuck},
    explore::Pair,
    failure::Failure,
    machine::Pause,
    memory::{Memory, Reader, Source, Write},
    storage::{FieldId, unstack},
    term::{Op, Range, Term, Terms, ZERO},
};

/// Proves the constructors alike, and makes the context ready to run the deployed code.
pub fn prove<'a>(
    context: &mut Context<'a>,
    contracts: [&'a Contract; 2],
    constructor: &Entry,
    may_mirror: bool,
) -> Result<BTreeSet<Bound>, Stuck> {
    context.relation.declare_encodings()?;
    // Only a run from the start shows which values the immutables can have.
    let has_immutables = contracts.iter().any(|contract| !contract.immutables.is_empty());
    let mirrored = |context: &mut Context<'a>| {
        let shown = may_mirror.then(|| constructor.prove_from_partings(context)).flatten();
        shown.is_some_and(|shown| conclude(context, contracts, &shown.deployed).is_ok())
    };
    if !has_immutables && mirrored(context) {
        return Ok(BTreeSet::new());
    }
    let shown = constructor.prove(context);
    let is_whole = shown.as_ref().is_ok_and(|shown| shown.bounds.is_empty());
    if has_immutables && !is_whole && mirrored(context) {
        return Ok(BTreeSet::new());
    }
    let shown = shown?;
    conclude(context, contracts, &shown.deployed)?;
    Ok(shown.bounds)
}

fn conclude<'a>(
    context: &mut Context<'a>,
    contracts: [&'a Contract; 2],
    ends: &[Pair],
) -> Result<(), Failure> {
    if ends.is_empty() {
        return Err(Failure::Vacuous);
    }
    let twins = twins(context, contracts);
    let mut ranges = BTreeMap::<&Immutable, Range>::new();
    for end in ends {
        let (old, new) = (
            immutables(context, contracts[0], end, 0)?,
            immutables(context, contracts[1], end, 1)?,
        );
        for (name, &value) in old.iter().chain(&new) {
            let range = end.facts.range(&mut context.terms, value);
            ranges.entry(name).and_modify(|all| *all = all.join(range)).or_insert(range);
        }
        for (name, &value) in &new {
            let stored = twins.get(name).map(|&id| (id, content(context, end, id)));
            let stored = stored.map(|(id, stored)| as_immutable(context, id, stored));
            let same = stored.or(old.get(name).copied()).map(|was| context.terms.equal(was, value));
            if same.is_some_and(|same| !context.shows(&end.facts, same)) {
                return Err(Failure::Relation(format!(
                    "{} was not shown to get the same value",
                    name.0
                )));
            }
        }
    }
    let changed = ends.iter().flat_map(|end| end.sides[0].storage.changed.keys().copied());
    for id in BTreeSet::from_iter(changed.chain(twins.values().copied())) {
        if context.relation.field(id).is_removed {
            let frozen = frozen(context, ends, id);
            context.relation.frozen.insert(id, frozen);
        }
    }
    let mut values = BTreeMap::new();
    for (name, range) in ranges {
        let twin = twins.get(name).and_then(|&id| Some((id, context.relation.frozen[&id]?)));
        values.insert(
            name,
            match twin {
                Some((id, stored)) => as_immutable(context, id, stored),
                None => context.terms.fresh(range),
            },
        );
    }
    context.deploys = false;
    context.codes = contracts.map(|contract| {
        let mut code = Code::new(&contract.runtime);
        for (name, places) in &contract.immutables {
            code.immutables.extend(places.iter().map(|&place| (place, values[name])));
        }
        code
    });
    Ok(())
}

/// The rewrite's new immutables, each with the variable that it replaces.
fn twins<'a>(
    context: &mut Context,
    [old, new]: [&'a Contract; 2],
) -> BTreeMap<&'a Immutable, FieldId> {
    let added = new.immutables.keys().filter(|name| !old.immutables.contains_key(name));
    added.filter_map(|name| Some((name, context.relation.removed(&name.0)?))).collect()
}

/// What a constructor put in the code that it returned, which must be the runtime code otherwise.
fn immutables<'a>(
    context: &mut Context,
    contract: &'a Contract,
    end: &Pair,
    side: usize,
) -> Result<BTreeMap<&'a Immutable, Term>, Failure> {
    let other = Failure::Unmodelled("code that is made as it runs");
    let Some(Pause::End(_, returned)) = end.sides[side].pause else { return Err(other) };
    let (terms, mut expected, mut values) =
        (&mut context.terms, Memory::default(), BTreeMap::new());
    let (size, word) = (terms.number(contract.runtime.len()), terms.number(32));
    let source = Source::Bytes(terms.constant_data(&contract.runtime), ZERO);
    expected.write(terms, Write { address: ZERO, length: size, source });
    for (name, places) in &contract.immutables {
        for &place in places {
            let address = terms.number(place);
            let value = *values.entry(name).or_insert_with(|| terms.word(returned, address));
            expected.write(terms, Write { address, length: word, source: Source::Value(value) });
        }
    }
    let expected = Reader { terms, facts: &end.facts }.bytes(&expected.writes, ZERO, size);
    if expected == returned { Ok(values) } else { Err(other) }
}

fn content(context: &mut Context, end: &Pair, id: FieldId) -> Term {
    end.sides[0].storage.content(&mut context.terms, id, &context.relation.field(id))
}

/// A value may differ between deployments. A table has to be made of constants.
fn frozen(context: &mut Context, ends: &[Pair], id: FieldId) -> Option<Term> {
    let contents = Vec::from_iter(ends.iter().map(|end| content(context, end, id)));
    let terms = &mut context.terms;
    if context.relation.field(id).has_keys {
        let (first, stores) = unstack(terms, contents[0]);
        let is_constant = stores.iter().flatten().all(|&term| terms.value(term).is_some());
        let is_shared = contents.iter().all(|&content| content == contents[0]);
        return (first == ZERO && is_constant && is_shared).then_some(contents[0]);
    }
    let ranges = ends.iter().zip(contents).map(|(end, value)| end.facts.range(terms, value));
    let range = ranges.reduce(Range::join)?;
    Some(terms.fresh(range))
}

/// A stored value as it is on the stack.
fn as_immutable(context: &mut Context, id: FieldId, stored: Term) -> Term {
    let (layout, field) = (context.relation.layout(0), context.relation.field(id));
    let Some(found) = field.path.as_ref().and_then(|path| layout.locate(path)) else {
        return stored;
    };
    let (label, terms): (_, &mut Terms) = (&layout.types[found.ty].label, &mut context.terms);
    if label.starts_with("int") {
        let bytes = terms.number(found.cell.size - 1);
        terms.apply(Op::SignExtend, &[bytes, stored])
    } else if label.starts_with("bytes") {
        terms.scale(stored, U256::ONE << (256 - 8 * found.cell.size))
    } else {
        stored
    }
}
