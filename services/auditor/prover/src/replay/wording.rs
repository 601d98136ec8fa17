//! A replay's call and its difference, in words.

use alloy_dyn_abi::{DynSolType, DynSolValue};
use alloy_primitives::{Address, U256, hex};
use gaswise_evm::{Behaviour, Effect};

use crate::entry::{Entry, Kind};

/// Longer data is cut.
const SHOWN_BYTES: usize = 200;

pub fn number(value: U256) -> String {
    if value.bit_len() > 128 { format!("{value:#x}") } else { value.to_string() }
}

pub fn call(entry: &Entry, data: &[u8], caller: Address, value: U256) -> String {
    let arguments = data.get(entry.selector().map_or(0, |_| 4)..).unwrap_or_default();
    let decoded = entry
        .types
        .clone()
        .and_then(|types| DynSolType::Tuple(types).abi_decode_params(arguments).ok());
    let name = match entry.kind {
        Kind::Function(_) => entry.name.split('(').next().unwrap_or_default(),
        _ => &entry.name,
    };
    let call = match decoded.filter(|values| values.abi_encode_params() == arguments) {
        Some(values) => format!("{name}{}", argument(&values)),
        None => format!("{name} with the calldata {}", hex::encode_prefixed(data)),
    };
    let value = if value.is_zero() { String::new() } else { format!(" and sends {value} wei") };
    format!("{caller} calls {call}{value}")
}

fn argument(value: &DynSolValue) -> String {
    let list = |values: &[DynSolValue]| Vec::from_iter(values.iter().map(argument)).join(", ");
    match value {
        DynSolValue::Bool(value) => value.to_string(),
        DynSolValue::Int(value, _) => value.to_string(),
        DynSolValue::Uint(value, _) => number(*value),
        DynSolValue::Address(address) => address.to_string(),
        DynSolValue::String(text) => format!("{text:?}"),
        DynSolValue::Array(items) | DynSolValue::FixedArray(items) => format!("[{}]", list(items)),
        _ => match value.as_fixed_seq() {
            Some(items) => format!("({})", list(items)),
            None => hex::encode_prefixed(value.abi_encode_packed()),
        },
    }
}

/// What differs that others can see, and how it is on each side.
pub fn visible(sides: [&Behaviour; 2]) -> Option<(String, [String; 2])> {
    let [old, new] = sides;
    if (old.status, &old.output) != (new.status, &new.output) {
        return Some((
            "the outcome".into(),
            sides.map(|side| ending(side.succeeded(), &side.output)),
        ));
    }
    let same = old.effects.iter().zip(&new.effects).take_while(|(a, b)| a == b).count();
    let effects = sides.map(|side| side.effects.get(same));
    (effects != [None; 2]).then(|| ("what the call does".into(), effects.map(effect)))
}

pub fn ending(succeeds: bool, output: &[u8]) -> String {
    format!("{} {}", if succeeds { "returns" } else { "reverts with" }, bytes(output))
}

fn effect(effect: Option<&Effect>) -> String {
    match effect {
        None => "nothing more".into(),
        Some(Effect::Log(log)) => format!("logs {:?} with {}", log.topics(), bytes(&log.data.data)),
        Some(Effect::Call(call)) => {
            format!("calls {} with {} wei and {}", call.to, call.value, bytes(&call.data))
        }
        Some(Effect::Returned { success, output }) => ending(*success, output),
        Some(Effect::SelfDestruct { beneficiary, .. }) => {
            format!("destroys itself, for {beneficiary}")
        }
    }
}

fn bytes(data: &[u8]) -> String {
    match data.len() {
        0 => "no data".into(),
        1..=SHOWN_BYTES => hex::encode_prefixed(data),
        length => format!("{}… ({length} bytes)", hex::encode_prefixed(&data[..SHOWN_BYTES])),
    }
}
