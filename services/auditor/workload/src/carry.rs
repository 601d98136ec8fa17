//! Carries an account's storage from the original's layout to the rewrite's, by variable.

use alloy_primitives::{U256, hex};
use gaswise_bytecode::storage::{Field, Pairing, Preimages, Remap};
use gaswise_evm::Storage;

use crate::contract::{Contract, is_fixed};

const OLD: usize = 0;
const NEW: usize = 1;

/// A contract and its rewrite.
pub struct Twins<'a> {
    pub sides: [&'a Contract; 2],
    pairing: Pairing,
    /// For each of the original's variables.
    remaps: Vec<Option<&'a Remap>>,
    /// Some slot means something else to the rewrite.
    pub moves: bool,
}

/// A value that the two sides do not hold alike.
pub struct Mismatch {
    pub name: String,
    /// The state variable that holds it, if one is known to.
    pub variable: Option<Box<str>>,
    /// None on a side that has no such variable.
    pub values: [Option<U256>; 2],
}

impl<'a> Twins<'a> {
    pub fn new(old: &'a Contract, new: &'a Contract, remaps: &'a [Remap]) -> Self {
        let pairing = Pairing::new(&old.id.name, old.layout(), new.layout());
        let variables = old.layout().variables.iter().zip(&old.declarers);
        let remaps = Vec::from_iter(variables.map(|(variable, declarer)| {
            remaps.iter().find(|one| one.encodes(declarer, &variable.name))
        }));
        let moves = !pairing.changes.is_empty()
            || pairing.partners[NEW].contains(&None)
            || remaps.iter().any(Option::is_some);
        Self { sides: [old, new], pairing, remaps, moves }
    }

    /// Whether the rewrite stores something that no variable of the original gives a value for.
    pub fn adds_variables(&self) -> bool {
        self.pairing.adds_variables()
    }

    /// The other side's field for one of `side`'s.
    fn counterpart(&self, side: usize, field: &Field) -> Option<Field> {
        self.sides[1 - side].layout().locate(&self.pairing.translate(side, &field.path)?)
    }

    fn value(&self, side: usize, field: &Field, storage: &Storage) -> U256 {
        self.sides[side].layout().value(field, storage.get(field.cell.slot))
    }

    /// What the rewrite should hold for one of the original's fields.
    fn expected(&self, old: &Field, storage: &Storage) -> U256 {
        let value = self.value(OLD, old, storage);
        self.remaps[old.path.variable].map_or(value, |remap| remap.apply(value))
    }

    /// Of a variable that has become immutable.
    pub fn stored(&self, contract: &str, name: &str, storage: &Storage) -> Option<U256> {
        let old = self.sides[OLD];
        let mut variables = old.layout().variables.iter().zip(&old.declarers);
        let variable = variables.position(|(one, declarer)| {
            declarer == contract
                && one.name.trim_matches('_').eq_ignore_ascii_case(name.trim_matches('_'))
        })?;
        let field =
            old.layout().locate(&gaswise_bytecode::storage::Path { variable, keys: Vec::new() })?;
        Some(self.value(OLD, &field, storage))
    }

    /// Copies what one of the original's slots holds, and gives the slots that it went to. None if
    /// no variable is known to own the slot: then it stays where it is.
    pub fn forward(
        &self,
        slot: U256,
        preimages: &Preimages,
        from: &Storage,
        to: &mut Storage,
    ) -> Result<Option<Vec<U256>>, Mismatch> {
        let fields = self.sides[OLD].fields(slot, preimages);
        if fields.is_empty() {
            to.set(slot, from.get(slot));
            return Ok(None);
        }
        let mut went = Vec::new();
        for old in &fields {
            let Some(new) = self.counterpart(OLD, old) else { continue };
            let value = self.expected(old, from);
            to.set(
                new.cell.slot,
                self.sides[NEW].layout().store(&new, to.get(new.cell.slot), value),
            );
            let kept = self.value(NEW, &new, to);
            if kept != value {
                return Err(self.mismatch(OLD, old, [Some(value), Some(kept)]));
            }
            went.push(new.cell.slot);
        }
        Ok(Some(went))
    }

    /// All that one of the rewrite's slots should hold. Variables that only the rewrite has are as
    /// its constructor left them, in `initial`.
    pub fn word(
        &self,
        slot: U256,
        preimages: &Preimages,
        from: &Storage,
        initial: &Storage,
    ) -> Option<U256> {
        let fields = self.sides[NEW].fields(slot, preimages);
        let word = fields.iter().fold(U256::ZERO, |word, new| {
            let old = self.counterpart(NEW, new);
            let value =
                old.map_or_else(|| self.value(NEW, new, initial), |old| self.expected(&old, from));
            self.sides[NEW].layout().store(new, word, value)
        });
        if fields.is_empty() { (!is_fixed(slot)).then(|| from.get(slot)) } else { Some(word) }
    }

    /// Compares the values in a slot that one side changed. `start` is that side's storage before.
    pub fn compare(
        &self,
        (side, slot, preimages): (usize, U256, &Preimages),
        start: Option<&Storage>,
        ends: [&Storage; 2],
    ) -> Option<Mismatch> {
        let fields = self.sides[side].fields(slot, preimages);
        if fields.is_empty() {
            let values = ends.map(|storage| Some(storage.get(slot)));
            let name = format!("slot {slot:#x} of {}", self.sides[OLD].id.name);
            return (values[OLD] != values[NEW]).then_some(Mismatch {
                name,
                variable: None,
                values,
            });
        }
        fields.iter().find_map(|own| {
            let mut values = [None; 2];
            let other = self.counterpart(side, own);
            let [old, new] =
                if side == OLD { [Some(own), other.as_ref()] } else { [other.as_ref(), Some(own)] };
            values[OLD] = old.map(|old| self.expected(old, ends[OLD]));
            values[NEW] = new.map(|new| self.value(NEW, new, ends[NEW]));
            let agrees = match (&other, start) {
                (Some(_), _) => values[OLD] == values[NEW],
                (None, _)
                    if side == OLD
                        && self.remaps[own.path.variable].is_some_and(Remap::is_mirror) =>
                {
                    true
                }
                // A variable may leave storage if only the constructor changes it.
                (None, Some(start)) => {
                    self.value(side, own, start) == self.value(side, own, ends[side])
                }
                (None, None) => true,
            };
            (!agrees).then(|| self.mismatch(side, own, values))
        })
    }

    fn mismatch(&self, side: usize, field: &Field, values: [Option<U256>; 2]) -> Mismatch {
        let contract = self.sides[side];
        let key = |_: &str, key: &[u8]| match U256::try_from_be_slice(key) {
            Some(word) if key.len() == 32 => format!("{word:#x}"),
            _ => hex::encode_prefixed(key),
        };
        let path = contract.layout().name(&field.path, key);
        let name = format!("{}.{path}", contract.declarers[field.path.variable]);
        let variable = contract.layout().variables[field.path.variable].name.clone();
        Mismatch { name, variable: Some(variable.into()), values }
    }
}
