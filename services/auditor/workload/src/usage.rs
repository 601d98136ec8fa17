//! Which stored values each transaction uses together.

use std::collections::BTreeSet;

use alloy_primitives::{Address, U256};
use gaswise_bytecode::storage::{Field, StoredValue, Usage};

use crate::{Replay, contract::Contract, replay::Played};

impl Replay {
    /// One for each transaction, and each account that it runs one of the contracts on.
    pub fn usage(&self) -> Vec<Usage> {
        let mut all = Vec::new();
        for played in &self.calls {
            let entries = || self.entries(played).map(|(one, entry)| ((one, entry.storage), entry));
            for account @ (index, address) in BTreeSet::from_iter(entries().map(|(one, _)| one)) {
                let contract = &self.contracts[index];
                let functions = entries().filter(|(one, _)| *one == account).map(|(_, entry)| {
                    let signature = contract.function(entry.selector).0;
                    signature.split('(').next().unwrap_or_default().to_owned()
                });
                all.push(Usage {
                    contract: contract.id.name.clone(),
                    functions: functions.collect(),
                    times: played.transaction.times,
                    values: values(contract, played, address),
                });
            }
        }
        all
    }
}

fn values(contract: &Contract, played: &Played, address: Address) -> Vec<StoredValue> {
    let (behaviour, layout) = (&played.before.behaviour, contract.layout());
    let touched = played.before.seen.slots(address);
    let slots = BTreeSet::from_iter(layout.variables.iter().map(|variable| variable.slot));
    let mut values = Vec::new();
    for &slot in slots.union(&touched.iter().copied().collect()) {
        let (before, touched) =
            (played.transaction.state.load(address, slot), touched.contains(&slot));
        if !touched && before == U256::ZERO {
            continue;
        }
        let write = behaviour.changed.iter().find(|one| (one.address, one.slot) == (address, slot));
        let words = [before, write.map_or(before, |write| write.value)];
        for Field { path, cell, .. } in contract.fields(slot, &behaviour.preimages) {
            let [before, after] = words.map(|word| cell.extract(word));
            values.push(StoredValue {
                declarer: contract.declarers[path.variable].clone(),
                variable: layout.variables[path.variable].name.clone(),
                keys: path.keys,
                touched,
                changed: before != after,
                is_zero: [before.is_zero(), after.is_zero()],
            });
        }
    }
    values
}
