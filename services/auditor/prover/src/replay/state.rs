//! The two states that a replay starts in. Each value is put in both, through their layouts, so
//! that they stand for each other whatever the model says.

use std::collections::BTreeSet;

use alloy_primitives::{Address, Bytes, U256, hex};
use gaswise_bytecode::storage::{Cell, Key};
use gaswise_evm::{Behaviour, Code, State, revm::bytecode::opcode as op};

use super::{account, wording::number};
use crate::{
    context::Context,
    solver::Model,
    storage::{Entry, FieldId, RAW, Role, unstack},
    term::{Node, Symbol, Term, Terms},
};

pub struct Start {
    pub states: [State; 2],
    pub notes: Vec<String>,
    /// The greatest stored number.
    pub largest: U256,
    own: Address,
    taken: BTreeSet<(U256, usize)>,
}

/// Where a value lies on each side.
struct Located {
    name: String,
    cells: [Option<Cell>; 2],
    is_number: bool,
}

impl Start {
    pub fn new(context: &Context, model: &Model, own: Address) -> Self {
        let (states, notes, largest, taken) = Default::default();
        let (mut start, terms) = (Self { states, notes, largest, own, taken }, &context.terms);
        for (&field, frozen) in &context.relation.frozen {
            for store in frozen.map(|table| unstack(terms, table).1).unwrap_or_default() {
                start.set(
                    context,
                    model,
                    &Entry { field, keys: store[1..].to_vec() },
                    model.value(store[0]),
                );
            }
            if let Some(value) = frozen.filter(|_| !context.relation.field(field).has_keys) {
                start.set(context, model, &Entry { field, keys: Vec::new() }, model.value(value));
            }
        }
        // The earliest epoch comes first. What is read only after a call is there from the start.
        for (&term, &value) in &model.values {
            match terms.node(term) {
                Node::Opaque(Symbol::Select, of, _)
                    if let Node::Opaque(Symbol::Table(field), ..) = terms.node(of[0]) =>
                {
                    start.set(
                        context,
                        model,
                        &Entry { field: FieldId(*field), keys: of[1..].to_vec() },
                        value,
                    )
                }
                Node::Opaque(Symbol::Outside(opcode), of, _)
                    if !value.is_zero() || *opcode == op::BALANCE =>
                {
                    start.set_outside(terms, model, *opcode, of.last().copied(), value)
                }
                _ => {}
            }
        }
        for field in context.relation.ids().filter(|_| !context.deploys) {
            let found = context.relation.field(field);
            if !found.offset.is_zero() || !found.found.low.is_zero() {
                start.set(context, model, &Entry { field, keys: Vec::new() }, found.found.low);
            }
        }
        start
    }

    fn set(&mut self, context: &Context, model: &Model, entry: &Entry, value: U256) {
        let Some(Located { name, cells, is_number }) = locate(context, model, entry) else {
            return;
        };
        if !cells[0].is_some_and(|cell| self.taken.insert((cell.slot, cell.offset))) {
            return;
        }
        let values = [value, value + context.relation.field(entry.field).offset];
        for ((state, cell), value) in self.states.iter_mut().zip(cells).zip(values) {
            if let Some(cell) = cell {
                state.store(
                    self.own,
                    cell.slot,
                    cell.insert(state.load(self.own, cell.slot), value),
                );
            }
        }
        self.largest = self.largest.max(if is_number { value } else { U256::ZERO });
        self.notes.extend((!value.is_zero()).then(|| format!("{name} = {}", number(value))));
    }

    fn set_outside(
        &mut self,
        terms: &Terms,
        model: &Model,
        opcode: u8,
        of: Option<Term>,
        value: U256,
    ) {
        let address = account(of.map(|term| model.value(term)).unwrap_or_default());
        match opcode {
            op::TIMESTAMP => self.notes.push(format!("block.timestamp = {value}")),
            op::NUMBER => self.notes.push(format!("block.number = {value}")),
            op::EXTCODESIZE if address != self.own => self
                .states
                .iter_mut()
                .for_each(|state| state.install(address, Code::new(Bytes::from([0])))),
            op::BALANCE if !self.states[0].balances.contains_key(&address) => {
                let is_sent = |term: &&Term| {
                    matches!(terms.node(**term), Node::Opaque(Symbol::Outside(op::CALLVALUE), ..))
                };
                let sent = model.values.keys().find(is_sent).filter(|_| address == self.own);
                let before =
                    value.saturating_sub(sent.map(|&term| model.value(term)).unwrap_or_default());
                for state in &mut self.states {
                    state.balances.insert(address, before);
                }
                self.notes.push(format!("{before} wei in {address}"));
            }
            _ => {}
        }
    }

    /// An entry's name, and its two values if they differ after the call.
    pub fn after(
        &self,
        context: &Context,
        model: &Model,
        entry: &Entry,
        behaviours: [&Behaviour; 2],
    ) -> Option<(String, [String; 2])> {
        let Located { name, cells, .. } =
            locate(context, model, entry).filter(|_| !context.deploys)?;
        let value = |side: usize| {
            let (mut state, cell) = (self.states[side].clone(), cells[side]?);
            state.apply(behaviours[side]);
            Some(cell.extract(state.load(self.own, cell.slot)))
        };
        let (old, new) = (value(0)?, value(1)?);
        (old + context.relation.field(entry.field).offset != new)
            .then(|| (name, [old, new].map(number)))
    }
}

fn locate(context: &Context, model: &Model, entry: &Entry) -> Option<Located> {
    let Context { relation, terms, .. } = context;
    if entry.field == RAW {
        let slot = model.value(*entry.keys.first()?);
        let name = format!("slot {}", number(slot));
        return Some(Located { name, cells: [Some(Cell::whole(slot)); 2], is_number: true });
    }
    let (field, old) = (relation.field(entry.field), relation.layout(0));
    let (mut path, mut keys) = (field.path.clone()?, entry.keys.iter());
    let (blank, last) = (old.locate(&path)?, path.keys.len().wrapping_sub(1));
    for (at, key) in path.keys.iter_mut().enumerate() {
        match key {
            Key::Member(_) => {}
            Key::Entry(bytes) => *bytes = key_bytes(terms, model, *keys.next()?)?,
            Key::Index(index) if at == last && field.role == Role::Words => {
                *index = model.value(*keys.next()?) * U256::from(32 / blank.cell.size)
            }
            Key::Index(index) | Key::Word(index) => *index = model.value(*keys.next()?),
        }
    }
    let moved = relation.pairing.translate(0, &path).filter(|_| !field.is_removed);
    let found = [old.locate(&path), moved.and_then(|path| relation.layout(1).locate(&path))];
    let whole = |cell: Cell| if field.role == Role::Words { Cell::whole(cell.slot) } else { cell };
    let show = |_: &str, key: &[u8]| match key.len() {
        32 => number(U256::from_be_slice(key)),
        _ => hex::encode_prefixed(key),
    };
    Some(Located {
        name: old.name(&path, show),
        cells: found.map(|found| Some(whole(found?.cell))),
        is_number: old.types[blank.ty].label.starts_with("uint"),
    })
}

fn key_bytes(terms: &Terms, model: &Model, key: Term) -> Option<Vec<u8>> {
    match terms.node(key) {
        Node::Opaque(Symbol::Data, data, _) => {
            let bytes = data[1..].iter().flat_map(|&word| model.value(word).to_be_bytes::<32>());
            Some(bytes.take(terms.small(data[0])?).collect())
        }
        Node::Opaque(Symbol::Slice, ..) => None,
        _ => Some(model.value(key).to_be_bytes_vec()),
    }
}
