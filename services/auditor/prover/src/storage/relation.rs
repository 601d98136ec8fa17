//! Which field of the rewrite is which of the original, and what values each may hold.

use std::{cell::OnceCell, collections::BTreeMap, mem::discriminant, rc::Rc};

use alloy_primitives::{U256, map::HashMap};
use gaswise_bytecode::{
    instructions,
    storage::{Key, Kind, Layout, Pairing, Path, Preimages, Remap},
};

use super::{
    FieldId, RAW,
    lock::Lock,
    place::{self, SLACK, Unplaced, is_word},
};
use crate::{
    code::Contract,
    failure::Failure,
    term::{Op, Range, Term, Terms, mask},
};

/// No array is longer than 2^this, since solc refuses to push past it.
const LENGTH_BITS: usize = 64;

#[derive(Clone, Debug)]
pub struct Field {
    /// As in `listings[…].price`.
    pub name: String,
    /// In the original's layout, with blank keys. Absent for raw slots.
    pub path: Option<Path>,
    pub has_keys: bool,
    pub role: Role,
    /// What may be written.
    pub allowed: Range,
    /// What is found there. It is less than what is allowed only by a stated assumption.
    pub found: Range,
    /// A rule's analysis says that the original writes only what is allowed.
    pub is_vouched: bool,
    /// The rewrite stores each value plus this.
    pub offset: U256,
    /// The rewrite does not store it.
    pub is_removed: bool,
    pub lock: Option<Lock>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Value,
    Length,
    /// The slot of a `bytes` or `string` that holds its length.
    Head,
    /// Whole slots of items or bytes.
    Words,
}

/// What the original was seen to write in a field.
#[derive(Clone, Copy, Debug, Default)]
pub struct Written {
    pub most: U256,
    /// The most that it adds to what was there, where that says more.
    pub step: U256,
}

/// The fields in one slot, from the lowest bit up, each with its first bit and its width.
pub struct Slot {
    pub cells: Vec<(FieldId, usize, usize)>,
    pub keys: Vec<Term>,
    pub limits: Vec<(Term, U256)>,
}

pub struct Relation<'a> {
    contracts: [&'a Contract<'a>; 2],
    pub pairing: Pairing,
    /// For each of the original's variables.
    remaps: Vec<Vec<&'a Remap>>,
    /// Each slot means the same on both sides.
    pub is_identity: bool,
    fields: Vec<Rc<Field>>,
    ids: HashMap<String, FieldId>,
    slots: HashMap<(usize, Term), Rc<Slot>>,
    folded: [OnceCell<Preimages>; 2],
    /// The most that each field is known to hold, by [`Self::label`].
    pub bounds: BTreeMap<String, U256>,
    /// What each removed field holds for ever. Nothing, if deployments differ in that too much.
    pub frozen: BTreeMap<FieldId, Option<Term>>,
    pub written: BTreeMap<FieldId, Written>,
}

impl<'a> Relation<'a> {
    pub fn new(terms: &mut Terms, contracts: [&'a Contract; 2], remaps: &'a [Remap]) -> Self {
        let [old, new] = contracts.map(|contract| &contract.artifact.layout);
        let pairing = Pairing::new("", old, new);
        let remaps = Vec::from_iter(old.variables.iter().map(|variable| {
            let declarer = contracts[0].build.declarers.get(&variable.ast_id);
            let is_its = |remap: &&Remap| {
                Some(&remap.contract) == declarer
                    && remap.variable.trim_matches('_') == variable.name.trim_matches('_')
            };
            Vec::from_iter(remaps.iter().filter(is_its))
        }));
        for variable in old.variables.iter().chain(&new.variables) {
            let slot = terms.constant(variable.slot);
            terms.apply(Op::Keccak(32), &[slot]);
        }
        let raw = |name: &str| Rc::new(Field::words(name.into(), None));
        let (ids, slots, folded, bounds, frozen, written) = Default::default();
        Self {
            is_identity: pairing.changes.is_empty()
                && remaps.iter().flatten().all(|remap| remap.values.is_empty()),
            fields: vec![raw("storage"), raw("transient storage")],
            contracts,
            pairing,
            remaps,
            ids,
            slots,
            folded,
            bounds,
            frozen,
            written,
        }
    }

    pub fn layout(&self, side: usize) -> &'a Layout {
        &self.contracts[side].artifact.layout
    }

    pub fn field(&self, id: FieldId) -> Rc<Field> {
        self.fields[id.0 as usize].clone()
    }

    pub fn ids(&self) -> impl Iterator<Item = FieldId> + use<> {
        (0..self.fields.len() as u32).map(FieldId)
    }

    /// Names a field in any relation with the same original.
    pub fn label(path: &Path) -> String {
        format!("{path:?}")
    }

    /// Makes the fields of the variables that the rewrite stores as other numbers.
    pub fn declare_encodings(&mut self) -> Result<(), Failure> {
        for variable in 0..self.remaps.len() {
            if self.remaps[variable].iter().any(|remap| !remap.values.is_empty()) {
                self.field_at(0, &Path { variable, keys: Vec::new() })?;
            }
        }
        match self.fields.iter().filter(|field| field.lock.is_some()).count() {
            0 | 1 => Ok(()),
            _ => Err(Failure::Unmodelled("several transient locks")),
        }
    }

    /// The variable that the rewrite keeps in transient storage.
    pub fn lock(&self) -> Option<(FieldId, Lock)> {
        self.ids().find_map(|id| Some((id, self.fields[id.0 as usize].lock?)))
    }

    /// The plain variable of this name that the rewrite does not store.
    pub fn removed(&mut self, name: &str) -> Option<FieldId> {
        let variables = self.layout(0).variables.iter().enumerate();
        variables.filter(|(_, one)| one.name.trim_matches('_') == name).find_map(|(variable, _)| {
            let id = self.field_at(0, &Path { variable, keys: Vec::new() }).ok()?;
            Some(id).filter(|&id| self.field(id).is_removed && self.field(id).role == Role::Value)
        })
    }

    /// Nothing, for a slot that no variable leads to.
    pub fn slot(
        &mut self,
        terms: &mut Terms,
        side: usize,
        slot: Term,
    ) -> Result<Option<Rc<Slot>>, Failure> {
        if let Some(known) = self.slots.get(&(side, slot)) {
            return Ok(Some(known.clone()));
        }
        let place = loop {
            match place::find(terms, self.layout(side), slot) {
                Ok(place) => break place,
                Err(Unplaced::Foreign(hash)) if self.learn(terms, side, hash) => {}
                Err(Unplaced::Foreign(_)) => return Ok(None),
                Err(Unplaced::Unclear) => {
                    return Err(Failure::Layout(
                        "uses a slot that its layout does not explain".into(),
                    ));
                }
            }
        };
        let mut cells = Vec::new();
        for leaf in &place.leaves {
            cells.push((self.field_at(side, &leaf.path)?, leaf.from, leaf.width));
        }
        cells.sort_unstable_by_key(|cell| cell.1);
        let found = Rc::new(Slot { cells, keys: place.keys, limits: place.limits });
        self.slots.insert((side, slot), found.clone());
        Ok(Some(found))
    }

    /// Looks for a hash that the optimizer worked out.
    fn learn(&self, terms: &mut Terms, side: usize, hash: U256) -> bool {
        let folded = self.folded[side].get_or_init(|| {
            let pushed = instructions(&self.contracts[side].creation).map(|one| one.operand);
            let mut constants = Vec::from_iter(pushed.map(U256::from_be_slice));
            constants.sort_unstable();
            constants.dedup();
            self.layout(side).folded_hashes(&constants)
        });
        let Some((key, slot, _)) = folded.explain(hash + SLACK) else { return false };
        let preimage = terms.constant_data(&[key, &slot.to_be_bytes::<32>()].concat());
        terms.hash(preimage);
        terms.hash_before(hash + SLACK).is_some()
    }

    fn field_at(&mut self, side: usize, own: &Path) -> Result<FieldId, Failure> {
        let there_and_back = |side, path: &Path| {
            let other = self.pairing.translate(side, path)?;
            let found = self.layout(1 - side).locate(&other)?;
            (self.pairing.translate(1 - side, &other)? == *path).then_some(found)
        };
        let path = match side {
            0 => own.clone(),
            _ => there_and_back(1, own).map(|found| found.path).ok_or_else(|| {
                let name = describe(self.layout(1), own);
                Failure::Relation(format!("the original has nothing like the rewrite's {name}"))
            })?,
        };
        let label = Self::label(&path);
        if let Some(&id) = self.ids.get(&label) {
            return Ok(id);
        }
        let (old, name) = (self.layout(0), describe(self.layout(0), &path));
        let changed =
            || Failure::Relation(format!("{name} is stored in a way that is not modelled"));
        let (own, partner) = (old.locate(&path).ok_or_else(changed)?, there_and_back(0, &path));
        // It is not gone, and code that is the same on both sides writes it unseen.
        if self.is_identity && partner.is_none() {
            return Err(Failure::Layout(format!("knows {name} by another name")));
        }
        let (ty, size) = (&old.types[own.ty], own.cell.size);
        let new_size = partner.as_ref().map_or(size, |partner| partner.cell.size);
        let is_packed = matches!(path.keys.last(), Some(Key::Index(_))) && size.min(new_size) <= 16;
        let new_type = partner.as_ref().map_or(ty, |partner| &self.layout(1).types[partner.ty]);
        if discriminant(&ty.kind) != discriminant(&new_type.kind) || is_packed && size != new_size {
            return Err(changed());
        }
        let is_keyed = |key: &Key| !matches!(key, Key::Member(_));
        let mut field = Field {
            has_keys: path.keys.iter().any(is_keyed),
            is_removed: partner.is_none(),
            ..Field::words(name.clone(), Some(path.clone()))
        };
        match ty.kind {
            _ if is_packed || is_word(&path) => {}
            Kind::Bytes => field.role = Role::Head,
            Kind::Array { .. } => {
                (field.role, field.found) = (Role::Length, Range::bits(LENGTH_BITS))
            }
            _ => {
                let bits = if ty.label == "bool" { 1 } else { 8 * size.min(new_size) };
                (field.role, field.allowed) = (Role::Value, Range::bits(bits));
                for remap in &self.remaps[path.variable] {
                    field.declare(remap, &path, mask(8 * new_size)).ok_or_else(changed)?;
                }
                field.found = field.allowed;
            }
        }
        let bound = self.bounds.get(&label).map(|&most| Range::up_to(most));
        field.found = bound.and_then(|bound| bound.meet(field.found)).unwrap_or(field.found);
        self.fields.push(field.into());
        let id = FieldId(self.fields.len() as u32 - 1);
        self.ids.insert(label, id);
        Ok(id)
    }

    /// The bounds that follow from all that the original writes, if `written` holds all of that.
    /// Each comes with whether it is of a counter.
    pub fn shown_bounds(&self) -> BTreeMap<String, (U256, bool)> {
        let bound = |id: FieldId| {
            let (field, written) =
                (self.field(id), self.written.get(&id).copied().unwrap_or_default());
            let most = written.most.saturating_add(written.step << super::COUNT_BITS);
            let path = field.path.as_ref().filter(|_| field.role == Role::Value)?;
            (most < field.found.high).then(|| (Self::label(path), (most, !written.step.is_zero())))
        };
        self.ids().filter(|&id| id != RAW).filter_map(bound).collect()
    }
}

impl Field {
    fn words(name: String, path: Option<Path>) -> Self {
        Self {
            name,
            path,
            has_keys: true,
            role: Role::Words,
            allowed: Range::ANY,
            found: Range::ANY,
            is_vouched: false,
            offset: U256::ZERO,
            is_removed: false,
            lock: None,
        }
    }

    /// Nothing, unless new values are the old ones plus one number, and at most `most`.
    fn declare(&mut self, remap: &Remap, path: &Path, most: U256) -> Option<()> {
        if let Some(limit) = &remap.limit {
            if remap.rules_out(&remap.contract, &remap.variable, &path.keys, U256::MAX) {
                self.allowed.high = self.allowed.high.min(limit.most);
                self.is_vouched = true;
            }
            return Some(());
        }
        if let ([(busy, idle)], true) = (&remap.values[..], self.is_removed) {
            let lock = Lock { busy: U256::from(*busy), idle: U256::from(*idle) };
            self.allowed = Range::exactly(lock.busy).join(Range::exactly(lock.idle));
            (self.lock, self.is_removed) = (Some(lock), false);
            return (busy.abs_diff(*idle) == 1 && *busy != 0 && !self.has_keys).then_some(());
        }
        let mut pairs = remap.values.iter().map(|&(old, new)| (U256::from(old), U256::from(new)));
        self.allowed = pairs.clone().map(|pair| Range::exactly(pair.0)).reduce(Range::join)?;
        self.offset = pairs.clone().next().map(|(old, new)| new - old)?;
        let is_shifted = pairs.all(|(old, new)| old + self.offset == new && new <= most);
        (is_shifted && !self.has_keys && !self.is_removed).then_some(())
    }
}

fn describe(layout: &Layout, path: &Path) -> String {
    path.keys.iter().fold(layout.variables[path.variable].name.clone(), |name, key| match key {
        Key::Member(member) => format!("{name}.{member}"),
        _ => name + "[…]",
    })
}
