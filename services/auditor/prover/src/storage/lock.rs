//! TLOAD and TSTORE, and a lock that the rewrite keeps in transient storage.
//!
//! Such a lock is one field on both sides. The rewrite's first transient slot holds the busy value
//! exactly when the field does, and else zero or the idle value. The end of a transaction clears that
//! slot, which changes nothing as long as every call leaves the lock as it found it.

use alloy_primitives::U256;

use super::{Entry, Storage, TRANSIENT};
use crate::{
    context::Context,
    failure::Failure,
    term::{Range, Term, ZERO},
};

const MIXED: Failure = Failure::Unmodelled("a transient lock beside other transient storage");

#[derive(Clone, Copy, Debug)]
pub struct Lock {
    pub busy: U256,
    pub idle: U256,
}

impl Storage {
    pub fn load_transient(
        &self,
        context: &mut Context,
        side: usize,
        slot: Term,
    ) -> Result<Term, Failure> {
        let Some((field, lock)) = context.relation.lock() else {
            return self.get(context, &Entry { field: TRANSIENT, keys: vec![slot] });
        };
        ((side, slot) == (1, ZERO)).then_some(()).ok_or(MIXED)?;
        let (value, terms) =
            (self.get(context, &Entry { field, keys: Vec::new() })?, &mut context.terms);
        let [busy, idle] = [lock.busy, lock.idle].map(|value| terms.constant(value));
        let (is_busy, was_taken) = (terms.equal(value, busy), terms.fresh(Range::BOOLEAN));
        let free = terms.ite(was_taken, idle, ZERO);
        Ok(terms.ite(is_busy, busy, free))
    }

    pub fn store_transient(
        &mut self,
        context: &mut Context,
        side: usize,
        [slot, value]: [Term; 2],
    ) -> Result<(), Failure> {
        let entry = match context.relation.lock() {
            None => Entry { field: TRANSIENT, keys: vec![slot] },
            Some((field, Lock { busy, idle })) => {
                let is_known =
                    context.terms.value(value).is_some_and(|value| [busy, idle].contains(&value));
                ((side, slot) == (1, ZERO) && is_known).then_some(()).ok_or(MIXED)?;
                Entry { field, keys: Vec::new() }
            }
        };
        self.set(&mut context.terms, &entry, &context.relation.field(entry.field), value);
        Ok(())
    }

    /// What other code leaves behind. By induction, it leaves a transient lock as it was.
    pub fn after_call(&self, context: &mut Context, epoch: Term) -> Self {
        let kept = context
            .relation
            .lock()
            .map(|(id, _)| (id, self.content(&mut context.terms, id, &context.relation.field(id))));
        Self { epoch, changed: kept.into_iter().collect() }
    }

    /// The test that a transient lock is as it was in the call's first epoch, or idle once deployed.
    pub fn keeps_lock(&self, context: &mut Context, first: Term) -> Option<Term> {
        let (id, lock) = context.relation.lock()?;
        let (terms, field) = (&mut context.terms, context.relation.field(id));
        let before = if first == ZERO {
            terms.constant(lock.idle)
        } else {
            Self::new(first).content(terms, id, &field)
        };
        let after = self.content(terms, id, &field);
        Some(terms.equal(before, after))
    }
}
