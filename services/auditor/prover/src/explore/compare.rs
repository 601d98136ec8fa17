//! What must be the same on both sides, at an outgoing call and at the end.

use std::collections::BTreeSet;

use gaswise_evm::revm::bytecode::opcode::DELEGATECALL;

use super::{Explorer, Pair};
use crate::{
    context::Assumption,
    failure::{Failure, Mismatch},
    machine::{Call, Ending},
    storage::{Entry, select, unstack},
    term::{Range, Symbol, Term, ZERO},
};

/// `Panic(0x41)`: too much memory was asked for.
const OUT_OF_MEMORY: [u8; 36] = alloy_primitives::hex!(
    "4e487b71 00000000000000000000000000000000 00000000000000000000000000000041"
);

impl Pair {
    pub(super) fn drop_matched_logs(&mut self) {
        let [a, b] = &mut self.sides;
        let matched = a.logs.iter().zip(&b.logs).take_while(|(a, b)| a == b).count();
        a.logs.drain(..matched);
        b.logs.drain(..matched);
    }
}

impl Explorer<'_, '_> {
    pub(super) fn call(&mut self, pair: &mut Pair, [a, b]: [&Call; 2]) -> Result<(), Failure> {
        let terms = &mut self.context.terms;
        let parts = [a, b].map(|call| {
            [&[terms.number(call.opcode.into()), call.callee], &call.settings[..]].concat()
        });
        for test in [terms.all_equal(&parts[0], &parts[1]), terms.same_bytes(a.data, b.data)] {
            self.require(pair, test, "an outgoing call", None)?;
        }
        self.same_logs(pair)?;
        let delegates = a.opcode == DELEGATECALL;
        if delegates && !self.context.relation.is_identity {
            return Err(Failure::Relation(
                "it delegates to code that may read what has moved".into(),
            ));
        }
        self.context.assumptions.extend(delegates.then_some(Assumption::Delegates));
        // Nobody can call a contract that is still being deployed.
        let is_open = delegates || !self.context.deploys;
        if is_open {
            self.same_storage(pair)?;
        }
        let terms = &mut self.context.terms;
        let seen = [a.callee, a.data, terms.fresh(Range::ANY)];
        let answer = terms.opaque(Symbol::Answer, &seen, Range::ANY);
        for (side, call) in pair.sides.iter_mut().zip([a, b]) {
            side.resume(&mut self.context.terms, call, answer);
            side.logs.clear();
            if is_open {
                side.storage = side.storage.after_call(self.context, answer);
            }
        }
        Ok(())
    }

    pub(super) fn end(&mut self, pair: &Pair, [a, b]: [(Ending, Term); 2]) -> Result<(), Failure> {
        if a.0 != b.0 {
            return self.rule_out(pair, "the outcome");
        }
        let terms = &mut self.context.terms;
        let same = terms.same_bytes(a.1, b.1);
        match a.0 {
            // Where one side runs out of memory, as where it runs out of gas, any failure will do.
            Ending::Revert
                if a.1 == b.1 || [a.1, b.1].contains(&terms.constant_data(&OUT_OF_MEMORY)) =>
            {
                return Ok(());
            }
            Ending::Revert => return self.require(pair, same, "the revert data", None),
            Ending::Return if self.context.deploys => self.deployed.push(pair.clone()),
            Ending::Return => self.require(pair, same, "the return data", None)?,
            Ending::SelfDestruct => self.require(pair, same, "the beneficiary", None)?,
        }
        if pair.sides[0].wrote != pair.sides[1].wrote && !self.context.deploys {
            self.context.assumptions.insert(Assumption::NotStatic(self.name.into()));
        }
        let keeps_lock = pair.sides[0].storage.keeps_lock(self.context, self.epoch);
        if keeps_lock.is_some_and(|test| !self.context.shows(&pair.facts, test)) {
            return Err(Failure::Relation(
                "a lock was not shown to be left as it was found".into(),
            ));
        }
        self.same_logs(pair)?;
        self.same_storage(pair)
    }

    fn same_logs(&mut self, pair: &Pair) -> Result<(), Failure> {
        let [a, b] = &pair.sides;
        if a.logs.len() != b.logs.len() {
            return self.rule_out(pair, "the logs");
        }
        for (a, b) in a.logs.iter().zip(&b.logs) {
            let terms = &mut self.context.terms;
            for test in [terms.same_bytes(a[0], b[0]), terms.all_equal(&a[1..], &b[1..])] {
                self.require(pair, test, "the logs", None)?;
            }
        }
        Ok(())
    }

    fn same_storage(&mut self, pair: &Pair) -> Result<(), Failure> {
        let changed = pair.sides.iter().flat_map(|side| side.storage.changed.keys().copied());
        for id in BTreeSet::from_iter(changed) {
            let (field, terms) = (self.context.relation.field(id), &mut self.context.terms);
            let contents =
                pair.sides.each_ref().map(|side| side.storage.content(terms, id, &field));
            if field.is_removed || contents[0] == contents[1] {
                continue;
            }
            let mut written = BTreeSet::from([Vec::new()]);
            if field.has_keys {
                let [(first, a), (second, b)] = contents.map(|table| unstack(terms, table));
                written = a.iter().chain(&b).map(|store| store[1..].to_vec()).collect();
                if first != second {
                    return self.rule_out(pair, &field.name);
                }
            }
            for keys in written {
                let terms = &mut self.context.terms;
                let [a, b] = contents.map(|content| select(terms, content, &keys, field.found));
                let same = terms.equal(a, b);
                self.require(pair, same, &field.name, Some(Entry { field: id, keys }))?;
            }
        }
        Ok(())
    }

    /// The sides differ on this path, so nothing may take it.
    pub(super) fn rule_out(&mut self, pair: &Pair, what: &str) -> Result<(), Failure> {
        self.require(pair, ZERO, what, None)
    }

    fn require(
        &mut self,
        pair: &Pair,
        test: Term,
        what: &str,
        entry: Option<Entry>,
    ) -> Result<(), Failure> {
        if self.context.shows(&pair.facts, test) {
            return Ok(());
        }
        let (test, value) = self.context.terms.literal(test);
        let literals = [&pair.facts.literals[..], &[(test, !value)]].concat();
        Err(Failure::Mismatch(Mismatch { what: what.into(), literals, entry }.into()))
    }
}
