//! Which variable of a rewrite is which of the original, and what moved.

use std::collections::BTreeSet;

use alloy_primitives::U256;

use super::{
    Key, Layout, Path,
    layout::{Kind, Member},
};

/// What a rewrite declares of a state variable: that its values are stored differently on purpose,
/// as in a 1/2 lock, or that they stay below a limit.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Remap {
    /// The name of the contract that declares it.
    pub contract: String,
    pub variable: String,
    /// Each old value with its new one. `false` and `true` are 0 and 1.
    pub values: Vec<(u64, u64)>,
    pub limit: Option<Limit>,
}

/// The most that the original ever stores in a variable, or in each of its entries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    /// The struct member that it is about, if any.
    pub member: Option<String>,
    pub most: U256,
}

impl Remap {
    /// Whether it gives new values for this variable.
    pub fn encodes(&self, contract: &str, variable: &str) -> bool {
        self.limit.is_none() && self.contract == contract && self.variable == variable
    }

    /// Whether it says that the variable always equals another, and so may leave storage although
    /// the original writes it.
    pub fn is_mirror(&self) -> bool {
        self.limit.is_none() && self.values.is_empty()
    }

    /// Whether a value at these keys of a variable is above its limit. An earlier rewrite may have
    /// added underscores to the name.
    pub fn rules_out(&self, contract: &str, variable: &str, keys: &[Key], value: U256) -> bool {
        let member = keys.iter().rev().find_map(|key| match key {
            Key::Member(name) => Some(name),
            _ => None,
        });
        self.contract == contract
            && self.variable.trim_matches('_') == variable.trim_matches('_')
            && self.limit.as_ref().is_some_and(|l| l.member.as_ref() == member && value > l.most)
    }

    /// The new value for an old one.
    pub fn apply(&self, old: U256) -> U256 {
        let pair = self.values.iter().find(|(from, _)| U256::from(*from) == old);
        pair.map_or(old, |(_, to)| U256::from(*to))
    }
}

/// A variable that became a member of a struct, below the same mapping keys.
struct Merged {
    /// Its index in the original, and that of the rewrite's variable that holds it.
    variables: [usize; 2],
    keys: usize,
    member: String,
}

pub struct Pairing {
    /// For each of the original's variables, the rewrite's; then the other way round.
    pub partners: [Vec<Option<usize>>; 2],
    /// What would make the rewrite misread the original's storage.
    pub changes: Vec<String>,
    merged: Vec<Merged>,
}

impl Pairing {
    pub fn new(contract: &str, original: &Layout, rewrite: &Layout) -> Self {
        let merged = Merged::all(original, rewrite);
        let mut forward = pair(&original.variables, &rewrite.variables);
        // A variable that left storage is not the new mapping that happens to have its slot.
        for (old, partner) in forward.iter_mut().enumerate() {
            partner.take_if(|&mut new| {
                merged.iter().any(|one| one.variables[1] == new)
                    && merged.iter().all(|one| one.variables != [old, new])
                    && !is_namesake(&original.variables[old], &rewrite.variables[new])
            });
        }
        let backward =
            (0..rewrite.variables.len()).map(|new| forward.iter().position(|&p| p == Some(new)));
        let mut walk = Walk { original, rewrite, seen: BTreeSet::new(), changes: Vec::new() };
        walk.members(contract, &original.variables, &rewrite.variables);
        let backward = backward.collect();
        Self { partners: [forward, backward], changes: walk.changes, merged }
    }

    /// The other side's path to the value at a path of `side`: 0 for the original, 1 for the rewrite.
    pub fn translate(&self, side: usize, path: &Path) -> Option<Path> {
        let mut keys = path.keys.clone();
        for Merged { variables, keys: depth, member } in &self.merged {
            let member = Key::Member(member.clone());
            match side {
                _ if variables[side] != path.variable || keys.len() < *depth => continue,
                0 => keys.insert(*depth, member),
                _ if keys.get(*depth) == Some(&member) => drop(keys.remove(*depth)),
                _ => continue,
            }
            return Some(Path { variable: variables[1 - side], keys });
        }
        Some(Path { variable: (*self.partners[side].get(path.variable)?)?, keys })
    }

    /// Whether the rewrite has a variable that holds none of the original's.
    pub fn adds_variables(&self) -> bool {
        let holds_merged = |new| self.merged.iter().any(|merged| merged.variables[1] == new);
        self.partners[1].iter().enumerate().any(|(new, old)| old.is_none() && !holds_merged(new))
    }
}

impl Merged {
    /// A variable goes to a new member of its name, but for underscores around it. Failing that, a
    /// mapping goes to the first new member of its own, or to the only one that is left.
    fn all(original: &Layout, rewrite: &Layout) -> Vec<Self> {
        let mut free = Vec::new();
        for (new, holder) in rewrite.variables.iter().enumerate() {
            let (keys, members) = keys_and_members(rewrite, holder);
            let before = original.variables.iter().filter(|one| is_namesake(one, holder));
            let known = Vec::from_iter(before.flat_map(|one| keys_and_members(original, one).1));
            let added = members.iter().filter(|one| !known.iter().any(|k| is_namesake(k, one)));
            free.extend(added.map(|member| (new, keys.clone(), member)));
        }
        let mut merged = Vec::<Self>::new();
        for by_name in [true, false] {
            for (old, variable) in original.variables.iter().enumerate() {
                let (keys, members) = keys_and_members(original, variable);
                let kept = rewrite.variables.iter().position(|new| is_namesake(new, variable));
                let fits = |&at: &usize| {
                    let (new, new_keys, member) = &free[at];
                    let is_guessable = !keys.is_empty() && members.is_empty();
                    (*new_keys == keys && kept.is_none_or(|kept| kept == *new))
                        && if by_name { is_namesake(member, variable) } else { is_guessable }
                };
                let fitting = Vec::from_iter((0..free.len()).filter(fits));
                let is_clear = by_name || kept.is_some() || fitting.len() == 1;
                let is_open = merged.iter().all(|one| one.variables[0] != old);
                if let Some(&at) = fitting.first().filter(|_| is_clear && is_open) {
                    let (new, _, member) = free.remove(at);
                    let (keys, member) = (keys.len(), member.name.clone());
                    merged.push(Self { variables: [old, new], keys, member });
                }
            }
        }
        merged
    }
}

/// The types of a variable's mapping keys, and the members of what they lead to.
fn keys_and_members<'a>(layout: &'a Layout, variable: &Member) -> (Vec<&'a str>, &'a [Member]) {
    let (mut keys, mut ty) = (Vec::new(), variable.ty);
    loop {
        match &layout.types[ty].kind {
            Kind::Mapping { key, value } => {
                keys.push(layout.types[*key].label.as_str());
                ty = *value;
            }
            Kind::Struct(members) => return (keys, members),
            _ => return (keys, &[]),
        }
    }
}

fn is_namesake(one: &Member, other: &Member) -> bool {
    one.name.trim_matches('_') == other.name.trim_matches('_')
}

/// Pairs by name, in order, since base contracts may each have a private variable of one name.
/// What is left was renamed: it gained an underscore to make room for a getter, or kept its place.
fn pair(old: &[Member], new: &[Member]) -> Vec<Option<usize>> {
    let mut partners = vec![None; old.len()];
    let mut taken = vec![false; new.len()];
    let rules: [fn(&Member, &Member) -> bool; 3] =
        [|a, b| a.name == b.name, is_namesake, |a, b| (a.slot, a.offset) == (b.slot, b.offset)];
    for matches in rules {
        for (member, partner) in
            old.iter().zip(&mut partners).filter(|(_, partner)| partner.is_none())
        {
            *partner = (0..new.len()).find(|&index| !taken[index] && matches(member, &new[index]));
            if let Some(index) = *partner {
                taken[index] = true;
            }
        }
    }
    partners
}

struct Walk<'a> {
    original: &'a Layout,
    rewrite: &'a Layout,
    seen: BTreeSet<(usize, usize)>,
    changes: Vec<String>,
}

impl Walk<'_> {
    fn members(&mut self, owner: &str, old: &[Member], new: &[Member]) {
        let place = |member: &Member| match member.offset {
            0 => format!("slot {}", member.slot),
            offset => format!("slot {}, byte {offset}", member.slot),
        };
        for (member, partner) in old.iter().zip(pair(old, new)) {
            let name = format!("{owner}.{}", member.name);
            let Some(partner) = partner.map(|index| &new[index]) else {
                self.changes.push(format!("{name} left storage"));
                continue;
            };
            if (member.slot, member.offset) != (partner.slot, partner.offset) {
                self.changes.push(format!(
                    "{name} moved from {} to {}",
                    place(member),
                    place(partner)
                ));
            }
            self.types(&name, member.ty, partner.ty);
        }
    }

    fn types(&mut self, name: &str, old: usize, new: usize) {
        let (before, after) = (&self.original.types[old], &self.rewrite.types[new]);
        let same = match (&before.kind, &after.kind) {
            (Kind::Struct(old_members), Kind::Struct(new_members)) => {
                if self.seen.insert((old, new)) {
                    self.members(
                        before.label.trim_start_matches("struct "),
                        old_members,
                        new_members,
                    );
                }
                true
            }
            (Kind::Mapping { value: old, .. }, Kind::Mapping { value: new, .. }) => {
                self.types(name, *old, *new);
                true
            }
            (Kind::Array { item: old, dynamic }, Kind::Array { item: new, dynamic: still }) => {
                let known = self.changes.len();
                self.types(name, *old, *new);
                let same_stride = self.original.types[*old].bytes == self.rewrite.types[*new].bytes;
                dynamic == still && (same_stride || self.changes.len() > known)
            }
            (Kind::Value, Kind::Value) | (Kind::Bytes, Kind::Bytes) => before.bytes == after.bytes,
            _ => false,
        };
        if !same {
            self.changes.push(if before.label == after.label {
                format!("{name} changed its size")
            } else {
                format!("{name} changed from {} to {}", before.label, after.label)
            });
        }
    }
}
