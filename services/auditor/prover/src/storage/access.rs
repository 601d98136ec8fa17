//! SLOAD and SSTORE, through a side's layout.

use std::rc::Rc;

use alloy_primitives::U256;

use super::{COUNT_BITS, Entry, Field, FieldId, RAW, Role, Storage, relation::Slot, select};
use crate::{
    context::{Assumption, Context},
    facts::Facts,
    failure::Failure,
    machine::Pause,
    term::{Node, Piece, Term, ZERO},
};

impl Storage {
    pub fn get(&self, context: &mut Context, entry: &Entry) -> Result<Term, Failure> {
        let field = context.relation.field(entry.field);
        let content = match context.relation.frozen.get(&entry.field) {
            _ if !field.is_removed || context.deploys => {
                self.content(&mut context.terms, entry.field, &field)
            }
            Some(frozen) => frozen.ok_or_else(|| not_frozen(&field))?,
            None => ZERO,
        };
        Ok(select(&mut context.terms, content, &entry.keys, field.found))
    }

    pub fn load(
        &self,
        context: &mut Context,
        facts: &mut Facts,
        side: usize,
        slot: Term,
    ) -> Result<Term, Pause> {
        let (slot, mut pieces, mut at) = (find(context, facts, side, slot)?, Vec::new(), 0);
        for &(id, from, width) in &slot.cells {
            let field = context.relation.field(id);
            let mut value = self.get(context, &Entry { field: id, keys: slot.keys.clone() })?;
            if field.role == Role::Head {
                value = well_formed(context, facts, value)?;
            }
            let offset = context.terms.constant(field.offset * U256::from(side));
            let value = context.terms.add(value, offset);
            pieces.push(Piece::low(ZERO, from.checked_sub(at).ok_or_else(overlap)?));
            pieces.extend(context.terms.cut(value, 0, width));
            at = from + width;
        }
        Ok(context.terms.concat(&pieces))
    }

    pub fn store(
        &mut self,
        context: &mut Context,
        facts: &mut Facts,
        side: usize,
        [slot, word]: [Term; 2],
    ) -> Result<(), Failure> {
        let (slot, mut unused, mut at) = (find(context, facts, side, slot)?, Vec::new(), 0);
        for &(id, from, width) in &slot.cells {
            let (field, entry) =
                (context.relation.field(id), Entry { field: id, keys: slot.keys.clone() });
            unused.extend(context.terms.cut(word, at, from.checked_sub(at).ok_or_else(overlap)?));
            at = from + width;
            let offset = context.terms.constant(field.offset * U256::from(side));
            let stored = context.terms.extract(word, from, width);
            let (new, old) = (context.terms.sub(stored, offset), self.get(context, &entry)?);
            if new == old {
                continue;
            }
            if field.is_removed && !context.deploys {
                let is_kept = context.terms.equal(new, old);
                context.shows(facts, is_kept).then_some(()).ok_or_else(|| not_frozen(&field))?;
                continue;
            }
            check_allowed(context, facts, side, &field, new)?;
            note(context, facts, id, [old, new], width);
            self.set(&mut context.terms, &entry, &field, new);
        }
        unused.extend(context.terms.cut(word, at, 256 - at));
        let unused = context.terms.concat(&unused);
        let is_clean = context.terms.is_zero(unused);
        match context.shows(facts, is_clean) {
            true => Ok(()),
            false => Err(Failure::Layout("may write to bits that no variable has".into())),
        }
    }
}

fn find(
    context: &mut Context,
    facts: &Facts,
    side: usize,
    slot: Term,
) -> Result<Rc<Slot>, Failure> {
    let found = match context.is_raw {
        true => None,
        false => context.relation.slot(&mut context.terms, side, slot)?,
    };
    let Some(found) = found else {
        if !context.is_raw && context.relation.is_identity {
            return Err(Failure::Layout("uses a slot outside its layout".into()));
        }
        context.assumptions.extend((!context.is_raw).then_some(Assumption::ForeignSlots));
        let cells = vec![(RAW, 0, 256)];
        return Ok(Slot { cells, keys: vec![slot], limits: Vec::new() }.into());
    };
    for &(index, limit) in &found.limits {
        let limit = context.terms.constant(limit);
        let is_inside = context.terms.less(index, limit);
        if !context.shows(facts, is_inside) {
            return Err(Failure::Layout("may reach past the end of a stored array".into()));
        }
    }
    Ok(found)
}

/// Keeps count of how large a field can get.
fn note(context: &mut Context, facts: &Facts, id: FieldId, [old, new]: [Term; 2], width: usize) {
    let terms = &mut context.terms;
    let (next, gain) = (terms.plus(old, 1), terms.sub(new, old));
    let step = if new == terms.extract(next, 0, width) {
        U256::ONE
    } else {
        facts.range(terms, gain).high
    };
    let (most, written) =
        (facts.range(terms, new).high, context.relation.written.entry(id).or_default());
    if step.leading_zeros() > COUNT_BITS && step << COUNT_BITS < most {
        written.step = written.step.max(step);
    } else if !facts.at_most(terms, new, old) {
        written.most = written.most.max(most);
    }
}

fn check_allowed(
    context: &mut Context,
    facts: &mut Facts,
    side: usize,
    field: &Field,
    value: Term,
) -> Result<(), Failure> {
    let terms = &mut context.terms;
    let [low, high] = [field.allowed.low, field.allowed.high].map(|end| terms.constant(end));
    let outside = [terms.less(value, low), terms.less(high, value)];
    let fits = terms.all_equal(&outside, &[ZERO, ZERO]);
    if context.shows(facts, fits) {
        return Ok(());
    }
    if field.is_vouched && side == 0 && facts.assume(&mut context.terms, fits, true) {
        context.assumptions.insert(Assumption::Limit(field.name.clone(), field.allowed.high));
        return Ok(());
    }
    let what = format!("{} was not shown to stay within {}", field.name, field.allowed.high);
    Err(match context.relation.is_identity {
        true => Failure::Layout(format!("writes values of another type: {what}")),
        false => Failure::Relation(what),
    })
}

/// A short string has twice its length in its lowest byte. A long one has twice its length plus
/// one in the whole slot.
fn well_formed(context: &mut Context, facts: &mut Facts, head: Term) -> Result<Term, Pause> {
    let terms = &mut context.terms;
    if !matches!(terms.node(head), Node::Opaque(..)) {
        return Ok(head);
    }
    let is_long = terms.extract(head, 0, 1);
    let is_long = facts.decide(terms, is_long).ok_or(Pause::Split(is_long))?;
    let mut pieces = vec![Piece::low(terms.number(is_long.into()), 1)];
    if is_long {
        pieces.extend(terms.cut(head, 1, 64));
        let (length, word) = (terms.extract(head, 1, 64), terms.number(32));
        let is_short = terms.less(length, word);
        facts.assume(terms, is_short, false);
    } else {
        pieces.extend(terms.cut(head, 1, 5));
        pieces.push(Piece::low(ZERO, 2));
        pieces.extend(terms.cut(head, 8, 248));
    }
    let value = terms.concat(&pieces);
    let is_it = terms.equal(head, value);
    facts.assume(terms, is_it, true);
    Ok(value)
}

fn not_frozen(field: &Field) -> Failure {
    Failure::Relation(format!("{} left storage, and was not shown to keep one value", field.name))
}

fn overlap() -> Failure {
    Failure::Layout("has variables that overlap".into())
}
