//! Storage by field, not by slot. Both sides start with the same value in each field, wherever
//! their layouts put it, and must hold the same whenever other code can look.

mod access;
mod lock;
mod place;
mod relation;

use std::collections::BTreeMap;

pub use relation::{Field, Relation, Role};

use crate::term::{Range, Symbol, Term, Terms, ZERO};

/// A variable, or a member of one, for all keys and indexes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FieldId(pub u32);

/// Nobody can pay for adding to a variable 2^this times.
const COUNT_BITS: usize = 48;

/// Whole slots by their number, where no layout names them.
pub const RAW: FieldId = FieldId(0);
pub const TRANSIENT: FieldId = FieldId(1);

/// One value of a field.
#[derive(Clone, Debug)]
pub struct Entry {
    pub field: FieldId,
    pub keys: Vec<Term>,
}

#[derive(Clone)]
pub struct Storage {
    /// Names what other code left behind. [`ZERO`] while a contract is deployed.
    pub epoch: Term,
    /// For each field that was written since: its value or, if it has keys, its table.
    pub changed: BTreeMap<FieldId, Term>,
}

impl Storage {
    pub fn new(epoch: Term) -> Self {
        Self { epoch, changed: BTreeMap::new() }
    }

    /// A field's value or, if it has keys, its table.
    pub fn content(&self, terms: &mut Terms, id: FieldId, field: &Field) -> Term {
        self.changed.get(&id).copied().unwrap_or_else(|| self.untouched(terms, id, field))
    }

    fn untouched(&self, terms: &mut Terms, id: FieldId, field: &Field) -> Term {
        if self.epoch == ZERO {
            return ZERO;
        }
        let table = terms.opaque(Symbol::Table(id.0), &[self.epoch], Range::ANY);
        if field.has_keys { table } else { terms.opaque(Symbol::Select, &[table], field.found) }
    }

    pub fn set(&mut self, terms: &mut Terms, entry: &Entry, field: &Field, value: Term) {
        let mut content = value;
        if field.has_keys {
            let old = self.content(terms, entry.field, field);
            let (mut table, stores) = unstack(terms, old);
            for store in stores.iter().rev().filter(|store| store[1..] != entry.keys) {
                table = terms.opaque(Symbol::Store, &[&[table], &store[..]].concat(), Range::ANY);
            }
            content = match select(terms, table, &entry.keys, field.found) == value {
                true => table,
                false => {
                    let arguments = [&[table, value], &entry.keys[..]].concat();
                    terms.opaque(Symbol::Store, &arguments, Range::ANY)
                }
            };
        }
        match content == self.untouched(terms, entry.field, field) {
            true => self.changed.remove(&entry.field),
            false => self.changed.insert(entry.field, content),
        };
    }
}

/// The table that was there first, and each value that was stored in it with its keys, newest first.
pub fn unstack(terms: &Terms, mut table: Term) -> (Term, Vec<Vec<Term>>) {
    let mut stores = Vec::new();
    while let Some(store) = terms.arguments_of(table, Symbol::Store) {
        table = store[0];
        stores.push(store[1..].to_vec());
    }
    (table, stores)
}

/// `range` is that of the values that were there first.
pub fn select(terms: &mut Terms, content: Term, keys: &[Term], range: Range) -> Term {
    if keys.is_empty() {
        return content;
    }
    let (table, stores) = unstack(terms, content);
    let first = match table {
        ZERO => ZERO,
        _ => terms.opaque(Symbol::Select, &[&[table], keys].concat(), range),
    };
    stores.iter().rev().fold(first, |older, store| {
        let is_it = terms.all_equal(&store[1..], keys);
        terms.ite(is_it, store[0], older)
    })
}
