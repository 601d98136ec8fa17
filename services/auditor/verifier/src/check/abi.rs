//! How two ABIs differ for a caller.

use std::collections::{BTreeMap, BTreeSet};

use alloy_json_abi::{Error, Event, EventParam, JsonAbi, Param, StateMutability};

use crate::program::Program;

pub fn changes(original: &Program, rewrite: &Program) -> Vec<String> {
    let mut changes = Vec::new();
    for (index, contract) in
        original.contracts.iter().enumerate().filter(|(_, c)| c.library.is_none())
    {
        let Some(partner) = rewrite.find(&contract.id) else { continue };
        let prefix = if index == 0 { String::new() } else { format!("{}.", contract.id.name) };
        // Only its parent calls a child's constructor.
        let [old, new] = [contract, partner].map(|side| entries(&side.artifact.abi, index == 0));
        for (name, before) in &old {
            match new.get(name) {
                None => changes.push(format!("{prefix}{name} was removed")),
                Some(after) if after != before => {
                    changes.push(format!("{prefix}{name} changed from `{before}` to `{after}`"));
                }
                Some(_) => {}
            }
        }
        let added = new.keys().filter(|name| !old.contains_key(*name));
        changes.extend(added.map(|name| format!("{prefix}{name} was added")));
        // No line of code need change with these, so a search would not be aimed at them.
        let [old, new] = [contract, partner].map(|side| announcements(&side.artifact.abi));
        for (name, before) in &old {
            if let Some(after) = new.get(name).filter(|after| *after != before) {
                changes.push(format!("{prefix}{name} changed from `{before}` to `{after}`"));
            }
        }
    }
    changes
}

/// Each event and error, with how it is encoded.
fn announcements(abi: &JsonAbi) -> BTreeMap<String, String> {
    let field = |param: &EventParam| {
        format!("{}{}", param.selector_type(), if param.indexed { " indexed" } else { "" })
    };
    let event = |event: &Event| {
        let fields = Vec::from_iter(event.inputs.iter().map(field)).join(",");
        format!("{}({fields}){}", event.name, if event.anonymous { " anonymous" } else { "" })
    };
    let overloads = |forms: BTreeSet<String>| Vec::from_iter(forms).join(", ");
    let events = abi
        .events
        .iter()
        .map(|(name, all)| (format!("event {name}"), overloads(all.iter().map(event).collect())));
    let errors = abi.errors.iter().map(|(name, all)| {
        (format!("error {name}"), overloads(all.iter().map(Error::signature).collect()))
    });
    events.chain(errors).collect()
}

/// Each way in, with what a caller may rely on. `view` and `pure` are the same to a caller.
pub fn entries(abi: &JsonAbi, with_constructor: bool) -> BTreeMap<String, String> {
    let kind = |mutability| match mutability {
        StateMutability::Payable => "payable",
        StateMutability::NonPayable => "nonpayable",
        StateMutability::View | StateMutability::Pure => "view",
    };
    let types =
        |params: &[Param]| params.iter().map(Param::selector_type).collect::<Vec<_>>().join(",");
    let functions = abi.functions().map(|function| {
        (
            function.signature(),
            format!("{} returns ({})", kind(function.state_mutability), types(&function.outputs)),
        )
    });
    let constructor = abi.constructor.as_ref().map_or("() nonpayable".into(), |constructor| {
        format!("({}) {}", types(&constructor.inputs), kind(constructor.state_mutability))
    });
    functions
        .chain(with_constructor.then(|| ("the constructor".into(), constructor)))
        .chain(
            abi.receive.map(|receive| ("receive()".into(), kind(receive.state_mutability).into())),
        )
        .chain(
            abi.fallback
                .map(|fallback| ("fallback()".into(), kind(fallback.state_mutability).into())),
        )
        .collect()
}
