//! Turns a replayed difference into the report's words.

use super::{
    narrate::{self, Narrator},
    pair::{Difference, Pair},
    shrink::Replay,
    storage::Mismatch,
};
use crate::Counterexample;

pub fn describe(pair: &Pair, replay: &Replay) -> Counterexample {
    let narrator = Narrator::new(pair.setup);
    let mut calls = Vec::new();
    for run in replay.transactions.chunk_by(|a, b| a.step == b.step) {
        let call = narrator.transaction(&run[0]);
        calls.push(if run.len() > 1 { format!("{call} ({} times)", run.len()) } else { call });
    }
    let (function, inner) = replay.transactions.last().map_or((0, 0), |last| {
        let function = last.step.call.function;
        (function, last.step.reentry.as_ref().map_or(function, |reentry| reentry.call.function))
    });
    let (what, [original, rewrite]) = match &replay.difference {
        Difference::Outcome => (
            "the outcome".into(),
            replay.sides.each_ref().map(|side| narrator.outcome(function, &side.run)),
        ),
        Difference::Effect(effects) => (
            "what the call does".into(),
            effects.each_ref().map(|effect| narrator.effect(effect.as_ref(), inner)),
        ),
        Difference::Ether(address, balances) => (
            format!("the balance of {}", narrate::address(*address)),
            balances.map(|balance| format!("{balance} wei")),
        ),
        Difference::Storage(mismatches) => {
            let mismatch = &mismatches[0];
            let label = mismatch.field.as_ref().and_then(|(side, field)| {
                Some(&pair.storage.layout(mismatch.contract?, *side)?.types[field.ty].label)
            });
            let label = label.map_or("bytes32", String::as_str);
            let when = mismatch
                .during
                .map(|callee| format!(", while {} is being called", narrate::address(callee)));
            (
                variable(pair, mismatch, true) + &when.unwrap_or_default(),
                mismatch.values.map(|value| {
                    value.map_or("has no such variable".into(), |value| {
                        narrate::stored(label, value)
                    })
                }),
            )
        }
    };
    let forged = |transaction: &crate::evm::Transaction| {
        let step = &transaction.step;
        let mut senders =
            step.reentry.iter().map(|reentry| reentry.call.sender).chain([step.call.sender]);
        !step.seeds.is_empty()
            || senders.any(|sender| replay.sides[0].world.accounts.contains_key(&sender))
    };
    let seeded = replay.transactions.iter().any(forged);
    Counterexample {
        calls,
        what,
        original,
        rewrite,
        visible: replay.difference.is_visible(),
        seeded,
    }
}

/// The variable that differs; with `in_full`, down to the entry and member.
pub fn variable(pair: &Pair, mismatch: &Mismatch, in_full: bool) -> String {
    let program = &pair.setup.program;
    let owner = mismatch.contract.map_or_else(
        || narrate::address(mismatch.address),
        |c| program.contracts[c].id.name.clone(),
    );
    let name = mismatch.field.as_ref().and_then(|(side, field)| {
        let layout = pair.storage.layout(mismatch.contract?, *side)?;
        Some(if in_full {
            layout.name(&field.path, narrate::key)
        } else {
            layout.variables[field.path.variable].name.clone()
        })
    });
    name.map_or_else(
        || format!("slot {:#x} of {owner}", mismatch.slot),
        |name| format!("{owner}.{name}"),
    )
}
