//! Names a workload by what it holds, so that results can be kept for a later run.

use alloy_primitives::{B256, Keccak256};

use crate::{Workload, transaction::Transaction};

impl Workload {
    /// It covers all that a replay depends on, and nothing else, such as how long a test took.
    pub fn digest(&self) -> B256 {
        let mut hasher = Keccak256::new();
        hasher.update(format!("{:?}", self.credited));
        for checked in &self.checked {
            hash(&checked.transaction, &mut hasher);
        }
        hasher.finalize()
    }
}

fn hash(transaction: &Transaction, hasher: &mut Keccak256) {
    let Transaction { name, times, fork, chain_id, block, env, state, partial, script } =
        transaction;
    let (balances, hashes) = (&state.balances, &state.block_hashes);
    hasher.update(format!(
        "{name:?} {times} {fork:?} {chain_id} {block:?} {env:?} {partial} {script:?} {balances:?} {hashes:?}"
    ));
    for (address, account) in &state.accounts {
        let mut slots = Vec::from_iter(account.storage.iter());
        slots.sort_unstable();
        hasher.update(format!(
            "{address:?} {} {} {}",
            account.nonce,
            account.code.hash,
            slots.len()
        ));
        for (slot, value) in slots {
            hasher.update(slot.as_le_bytes());
            hasher.update(value.as_le_bytes());
        }
    }
}
