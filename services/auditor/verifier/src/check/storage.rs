//! Compares the two sides' storage by variable, at each outgoing call and at the end.

use std::{cell::OnceCell, sync::Arc};

use alloy_primitives::{Address, U256, map::HashMap};
use gaswise_bytecode::{
    Artifact,
    storage::{Cell, Field, Layout, Pairing, Path, Preimages},
};
use gaswise_evm::Pause;
use index_vec::IndexVec;

use crate::{
    Remap, Side,
    execute::{Run, World},
    program::{ContractIndex, Program},
    search::{Played, Setup},
    step::Seed,
};

/// A value that the two sides store differently.
#[derive(Clone, Debug)]
pub struct Mismatch {
    pub address: Address,
    /// The original's contract at that address.
    pub contract: Option<ContractIndex>,
    /// The side whose layout names it, and its place there. None outside the declared variables.
    pub field: Option<(Side, Field)>,
    pub slot: U256,
    /// None on a side that has no such variable.
    pub values: [Option<U256>; 2],
    /// Who was being called at the time. None at the end of the transaction.
    pub during: Option<Address>,
}

/// One value, as a side's layout has it, and as the other side's does.
struct Link {
    own: Field,
    other: Option<Field>,
}

struct Twins {
    artifacts: [Arc<Artifact>; 2],
    pairing: Pairing,
    /// For each of the original's variables.
    declarers: Vec<String>,
    remaps: Vec<Option<Remap>>,
    /// Equal slots mean equal values.
    identical: bool,
    folded: [OnceCell<Preimages>; 2],
    links: [HashMap<U256, Arc<[Link]>>; 2],
}

pub struct Storage {
    /// By the original's contract.
    twins: IndexVec<ContractIndex, Option<Twins>>,
    constants: Vec<U256>,
    declared: Vec<Remap>,
}

type Overlay = HashMap<(Address, U256), U256>;

impl Storage {
    pub fn new(setup: &Setup, rewrite: &Program, remaps: &[Remap]) -> Self {
        let twins = setup.program.contracts.iter().map(|contract| {
            let artifacts =
                [contract, rewrite.find(&contract.id)?].map(|side| Arc::clone(&side.artifact));
            let pairing =
                Pairing::new(&contract.id.name, &artifacts[0].layout, &artifacts[1].layout);
            let variables = || artifacts[0].layout.variables.iter();
            let declarers = Vec::from_iter(variables().map(|variable| {
                setup.program.build.declarers.get(&variable.ast_id).cloned().unwrap_or_default()
            }));
            let remaps = Vec::from_iter(variables().zip(&declarers).map(|(variable, declarer)| {
                remaps.iter().find(|remap| remap.encodes(declarer, &variable.name)).cloned()
            }));
            let identical = pairing.changes.is_empty()
                && remaps.iter().all(Option::is_none)
                && !pairing.partners[1].contains(&None);
            Some(Twins {
                artifacts,
                pairing,
                declarers,
                remaps,
                identical,
                folded: Default::default(),
                links: Default::default(),
            })
        });
        let small = (0..8).map(U256::from);
        let constants =
            small.chain(setup.dictionary.numbers.iter().copied().filter(|n| n.bit_len() > 3));
        Self { twins: twins.collect(), constants: constants.collect(), declared: remaps.to_vec() }
    }

    pub fn layout_changes(&self) -> Vec<String> {
        self.twins
            .iter()
            .flatten()
            .flat_map(|twins| twins.pairing.changes.iter().cloned())
            .collect()
    }

    pub fn layout(&self, contract: ContractIndex, side: Side) -> Option<&Layout> {
        Some(&self.twins[contract].as_ref()?.artifacts[side as usize].layout)
    }

    /// Where a seed goes in the rewrite. None if the variable has no like value there, or is declared
    /// never to get this one.
    pub fn translate(&self, world: &World, seed: &Seed) -> Option<(Address, Cell, U256)> {
        let twins = self.twins[world.contract_at(seed.address)?].as_ref()?;
        let Some(path) = &seed.path else {
            return twins.identical.then_some((seed.address, seed.cell, seed.value));
        };
        let cell = twins.partner(Side::Original, path)?.cell;
        let remapped = twins.remaps.get(path.variable)?.is_some();
        let (declarer, name) = (
            &twins.declarers[path.variable],
            &twins.artifacts[0].layout.variables[path.variable].name,
        );
        let unreachable =
            self.declared.iter().any(|one| one.rules_out(declarer, name, &path.keys, seed.value));
        (!remapped && !unreachable && seed.value <= cell.mask()).then_some((
            seed.address,
            cell,
            seed.value,
        ))
    }

    /// Both runs succeeded. Each world is the one that its run started in.
    pub fn compare(&mut self, sides: [&Played; 2], deploys: bool) -> Vec<Mismatch> {
        let [original, rewrite] = sides.map(|side| &*side.run);
        let identical = self.twins.iter().flatten().all(|twins| twins.identical);
        if identical && original.writes == rewrite.writes && original.pauses == rewrite.pauses {
            return Vec::new();
        }
        // Nobody can call a contract that is still being deployed.
        let mut moments = if deploys { Vec::new() } else { shared_pauses(original, rewrite) };
        moments.push(([original.writes.len(), rewrite.writes.len()], None));

        let mut found = Vec::new();
        let mut overlays = <[Overlay; 2]>::default();
        let mut done = [0, 0];
        for (until, during) in moments {
            let mut dirty = Vec::new();
            for side in [Side::Original, Side::Rewrite] {
                let index = side as usize;
                for write in &sides[index].run.writes[done[index]..until[index]] {
                    overlays[index].insert((write.address, write.slot), write.value);
                    dirty.push((side, write.address, write.slot));
                }
            }
            dirty.sort_unstable();
            dirty.dedup();
            done = until;
            let load = |side: Side, address, slot| {
                let written = overlays[side as usize].get(&(address, slot)).copied();
                written.unwrap_or_else(|| sides[side as usize].world.load(address, slot))
            };
            for (side, address, slot) in dirty {
                let place = Place { side, address, slot, deploys, during };
                self.compare_slot(&place, sides, &load, &mut found);
            }
        }
        found
    }

    fn compare_slot(
        &mut self,
        &Place { side, address, slot, deploys, during }: &Place,
        sides: [&Played; 2],
        load: &dyn Fn(Side, Address, U256) -> U256,
        found: &mut Vec<Mismatch>,
    ) {
        let created = || sides[0].run.created.iter().find(|(created, _)| *created == address);
        let contract = sides[0]
            .world
            .contract_at(address)
            .or_else(|| Some(sides[0].run.contracts.iter().find(|(at, _)| *at == address)?.1));
        let raw = [Side::Original, Side::Rewrite].map(|side| load(side, address, slot));
        let twins = contract.and_then(|contract| self.twins[contract].as_mut());
        if twins.as_ref().is_none_or(|twins| twins.identical) && raw[0] == raw[1] {
            return;
        }
        let mut report =
            |field, values| found.push(Mismatch { address, contract, field, slot, values, during });
        let Some(twins) = twins else { return report(None, raw.map(Some)) };
        let links = twins.links(side, slot, &sides[side as usize].run.preimages, &self.constants);
        if links.is_empty() && raw[0] != raw[1] {
            report(None, raw.map(Some));
        }
        let [own, other] =
            if side == Side::Original { [side, Side::Rewrite] } else { [side, Side::Original] };
        let value = |side: Side, field: &Field, word| {
            twins.artifacts[side as usize].layout.value(field, word)
        };
        for link in links.iter() {
            let mut values = [None; 2];
            values[own as usize] = Some(value(own, &link.own, raw[own as usize]));
            values[other as usize] =
                link.other.as_ref().map(|f| value(other, f, load(other, address, f.cell.slot)));
            let original =
                if own == Side::Original { Some(&link.own) } else { link.other.as_ref() };
            let remap = original.and_then(|field| twins.remaps[field.path.variable].as_ref());
            let agrees = match values {
                [Some(old), Some(new)] => remap.map_or(old, |remap| remap.apply(old)) == new,
                // It became a constant or immutable, which holds only if nothing changes it later.
                [Some(old), None] => {
                    let before = value(own, &link.own, sides[0].world.load(address, slot));
                    // A lock that became transient is declared by its busy and idle values alone.
                    let is_held = during.is_some()
                        && remap.is_some_and(|r| r.values.len() == 1 && r.apply(old) == before);
                    deploys
                        || created().is_some()
                        || old == before
                        || is_held
                        || remap.is_some_and(Remap::is_mirror)
                }
                [None, new] => new == Some(U256::ZERO),
            };
            if !agrees {
                report(Some((own, link.own.clone())), values);
            }
        }
    }
}

struct Place {
    side: Side,
    address: Address,
    slot: U256,
    deploys: bool,
    during: Option<Address>,
}

/// The outgoing calls that both sides made, with how much each had written by then.
fn shared_pauses(original: &Run, rewrite: &Run) -> Vec<([usize; 2], Option<Address>)> {
    let mut shared = Vec::new();
    let mut rest = &rewrite.pauses[..];
    for (at, pause) in original.pauses.iter().enumerate() {
        // Where the rewrite drops a repeated static call, that must not be taken for a later one.
        let count = |pauses: &[Pause]| pauses.iter().filter(|one| one.call == pause.call).count();
        if original.pauses.len() - at > rest.len()
            && original.pauses[..at].contains(pause)
            && count(&original.pauses[at..]) > count(rest)
        {
            continue;
        }
        if let Some(index) = rest.iter().position(|other| other.call == pause.call) {
            shared.push(([pause.writes, rest[index].writes], Some(pause.callee)));
            rest = &rest[index + 1..];
        }
    }
    shared
}

impl Twins {
    /// The other side's field for a path of this side.
    fn partner(&self, side: Side, path: &Path) -> Option<Field> {
        let path = self.pairing.translate(side as usize, path)?;
        self.artifacts[1 - side as usize].layout.locate(&path)
    }

    fn links(
        &mut self,
        side: Side,
        slot: U256,
        preimages: &Preimages,
        constants: &[U256],
    ) -> Arc<[Link]> {
        let index = side as usize;
        if let Some(links) = self.links[index].get(&slot) {
            return Arc::clone(links);
        }
        let layout = &self.artifacts[index].layout;
        let mut fields = layout.fields(slot, &[preimages]);
        if fields.is_empty() {
            let folded = self.folded[index].get_or_init(|| layout.folded_hashes(constants));
            fields = layout.fields(slot, &[preimages, folded]);
        }
        let links: Arc<[Link]> = fields
            .into_iter()
            .map(|own| Link { other: self.partner(side, &own.path), own })
            .collect();
        self.links[index].insert(slot, Arc::clone(&links));
        links
    }
}
