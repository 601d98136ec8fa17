//! How a rewrite's run of a transaction differs from the original's.

use std::fmt;

use alloy_primitives::{Address, U256, hex};
use gaswise_evm::{Behaviour, Effect, Outgoing, Status};
use serde::{Deserialize, Serialize};

use crate::{carry::Mismatch, transaction::Transaction};

/// Longer data is cut in messages.
const SHOWN_BYTES: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Difference {
    /// Its hash, or the test that made it.
    pub transaction: String,
    pub what: String,
    /// The name of the state variable that differs, if one does.
    pub variable: Option<Box<str>>,
    pub original: String,
    pub rewrite: String,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { transaction, what, original, rewrite, .. } = self;
        write!(
            f,
            "{transaction}\ndifference in {what}\n  original: {original}\n  rewrite:  {rewrite}"
        )
    }
}

impl Difference {
    fn new(transaction: &Transaction, what: String, [original, rewrite]: [String; 2]) -> Self {
        Self { transaction: transaction.name.clone(), what, variable: None, original, rewrite }
    }

    pub(crate) fn stored(transaction: &Transaction, mismatch: Mismatch) -> Self {
        let Mismatch { name, variable, values } = mismatch;
        let shown = |value: Option<U256>| match value {
            Some(value) if value.bit_len() > 128 => format!("{value:#x}"),
            Some(value) => value.to_string(),
            None => "has no such variable".into(),
        };
        Self { variable, ..Self::new(transaction, name, values.map(shown)) }
    }

    /// In what callers and other contracts can see.
    pub(crate) fn visible(transaction: &Transaction, sides: [&Behaviour; 2]) -> Option<Self> {
        let [old, new] = sides;
        if (old.status, &old.output) != (new.status, &new.output) {
            return Some(Self::new(transaction, "the outcome".into(), sides.map(outcome)));
        }
        let same = old.effects.iter().zip(&new.effects).take_while(|(a, b)| alike(a, b)).count();
        if same < old.effects.len().max(new.effects.len()) {
            let effects = sides.map(|side| effect(side.effects.get(same)));
            return Some(Self::new(transaction, "what the transaction does".into(), effects));
        }
        let Transaction { env, block, state, .. } = transaction;
        let pays_for_gas =
            |address| env.gas_price > 0 && [env.caller, block.beneficiary].contains(&address);
        let balance = |side: &Behaviour, address: Address| {
            let changed = side.balances.iter().find(|(changed, _)| *changed == address);
            changed
                .map(|(_, balance)| balance)
                .or(state.balances.get(&address))
                .copied()
                .unwrap_or_default()
        };
        let mut changed = old.balances.iter().chain(&new.balances).map(|(address, _)| *address);
        let address =
            changed.find(|&one| !pays_for_gas(one) && balance(old, one) != balance(new, one))?;
        let balances = sides.map(|side| format!("{} wei", balance(side, address)));
        Some(Self::new(transaction, format!("the balance of {address}"), balances))
    }
}

/// Whether a call's gas looks like a limit depends on how much is left, so only two limits differ.
fn alike(old: &Effect, new: &Effect) -> bool {
    match (old, new) {
        (Effect::Call(old), Effect::Call(new)) if old.gas.is_none() || new.gas.is_none() => {
            Outgoing { gas: new.gas, ..old.clone() } == *new
        }
        _ => old == new,
    }
}

fn outcome(behaviour: &Behaviour) -> String {
    match behaviour.status {
        Status::Succeeded | Status::Failed => ending(behaviour.succeeded(), &behaviour.output),
        Status::Endless | Status::Exhausted => "runs out of gas".into(),
    }
}

fn ending(success: bool, output: &[u8]) -> String {
    format!("{} {}", if success { "returns" } else { "reverts with" }, data(output))
}

fn effect(effect: Option<&Effect>) -> String {
    match effect {
        None => "nothing more".into(),
        Some(Effect::Log(log)) => {
            format!("{} logs {:?} with {}", log.address, log.topics(), data(&log.data.data))
        }
        Some(Effect::Call(Outgoing { to, value, data: sent, gas, .. })) => {
            let gas = gas.map_or(String::new(), |gas| format!(", {gas} gas"));
            format!("calls {to} with {value} wei{gas} and {}", data(sent))
        }
        Some(Effect::Returned { success, output }) => ending(*success, output),
        Some(Effect::SelfDestruct { contract, beneficiary }) => {
            format!("{contract} destroys itself, for {beneficiary}")
        }
    }
}

fn data(bytes: &[u8]) -> String {
    match bytes.len() {
        0 => "no data".into(),
        1..=SHOWN_BYTES => hex::encode_prefixed(bytes),
        length => format!("{}… ({length} bytes)", hex::encode_prefixed(&bytes[..SHOWN_BYTES])),
    }
}
