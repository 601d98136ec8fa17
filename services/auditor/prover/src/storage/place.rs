//! From a slot, as a term, to the fields of the layout that lie in it and their keys.

use alloy_primitives::U256;
use gaswise_bytecode::storage::{Key, Kind, Layout, Member, Path};

use crate::term::{Linear, Node, Op, Symbol, Term, Terms};

/// An index of `length - 1` puts a slot's constant a little before its hash.
pub const SLACK: U256 = U256::from_limbs([1 << 10, 0, 0, 0]);
/// Constants with more bits than this are hashes.
pub const SLOT_BITS: usize = 128;
/// An index below this cannot lead from one hash to another.
const MAX_INDEX: U256 = U256::from_limbs([0, 0, 1, 0]);

#[derive(Clone, Default)]
pub struct Place {
    pub leaves: Vec<Leaf>,
    pub keys: Vec<Term>,
    /// Each index, with the number that it must be below.
    pub limits: Vec<(Term, U256)>,
}

#[derive(Clone)]
pub struct Leaf {
    /// Its keys are blank.
    pub path: Path,
    pub ty: usize,
    /// In bits.
    pub from: usize,
    pub width: usize,
}

pub enum Unplaced {
    /// It is this constant, or a hash of it, which no variable is known to lead to.
    Foreign(U256),
    Unclear,
}

pub fn find(terms: &mut Terms, layout: &Layout, slot: Term) -> Result<Place, Unplaced> {
    let mut rest = terms.linear(slot);
    let Some((key, parent)) = take_hash(terms, &mut rest)? else {
        let mut walk = Walk { terms, layout, place: Place::default() };
        let path = |variable, _: &Member| Path { variable, keys: Vec::new() };
        walk.members(&layout.variables, &rest, path).ok_or(Unplaced::Unclear)?;
        return Ok(walk.place);
    };
    let mut place = find(terms, layout, parent)?;
    let leaves = std::mem::take(&mut place.leaves);
    let [Leaf { path, ty, .. }] = &leaves[..] else { return Err(Unplaced::Unclear) };
    let (words, is_head) = (terms.arguments_of(key, Symbol::Data), !is_word(path));
    let length = words.as_ref().and_then(|words| terms.small(words[0]));
    let mut walk = Walk { terms, layout, place };
    let found = match (&layout.types[*ty].kind, length) {
        (&Kind::Mapping { key: key_type, value }, _) => {
            let key = match (&layout.types[key_type].kind, length) {
                (Kind::Bytes, _) => Some(key),
                (_, Some(32)) => words.map(|words| words[1]),
                _ => None,
            };
            walk.place.keys.push(key.ok_or(Unplaced::Unclear)?);
            walk.inside(value, 0, rest, with(path, Key::Entry(Vec::new())))
        }
        (&Kind::Array { item, .. }, Some(0)) => walk.items(item, rest, path, MAX_INDEX),
        (Kind::Bytes, Some(0)) if is_head => {
            walk.place.keys.push(walk.terms.sum(rest));
            walk.leaf(with(path, Key::Word(U256::ZERO)), *ty, 0, 256)
        }
        _ => None,
    };
    found.map(|()| walk.place).ok_or(Unplaced::Unclear)
}

pub fn is_word(path: &Path) -> bool {
    matches!(path.keys.last(), Some(Key::Word(_)))
}

fn with(path: &Path, key: Key) -> Path {
    Path { variable: path.variable, keys: [&path.keys[..], &[key]].concat() }
}

/// Takes the hash out of a sum, and gives what it is of: the bytes of a key, and a slot.
fn take_hash(terms: &mut Terms, sum: &mut Linear) -> Result<Option<(Term, Term)>, Unplaced> {
    let hashed = sum.parts.iter().position(|&(part, factor)| {
        let node = terms.node(part);
        factor == U256::ONE
            && matches!(node, Node::Apply(Op::Keccak(_), _) | Node::Opaque(Symbol::Hash, ..))
    });
    let (length, words) = match hashed.map(|at| terms.node(sum.parts.remove(at).0).clone()) {
        Some(Node::Apply(Op::Keccak(length), words)) => (length, words),
        Some(Node::Opaque(_, parts, _)) if let [key, slot] = parts[..] => {
            return Ok(Some((key, slot)));
        }
        Some(_) => return Err(Unplaced::Unclear),
        None if sum.constant.bit_len() <= SLOT_BITS => return Ok(None),
        None => {
            let known = terms.hash_before(sum.constant + SLACK);
            let (preimage, offset) = known.ok_or(Unplaced::Foreign(sum.constant))?;
            sum.constant = offset - SLACK;
            preimage
        }
    };
    let key_length = length.checked_sub(32).ok_or(Unplaced::Unclear)?;
    let (all, end) = (terms.data(length, &words), terms.number(key_length));
    let mut key = words[..key_length.div_ceil(32)].to_vec();
    if let Some(last) = key.last_mut() {
        let kept =
            terms.constant(U256::MAX << (8 * (key_length.next_multiple_of(32) - key_length)));
        *last = terms.apply(Op::And, &[*last, kept]);
    }
    Ok(Some((terms.data(key_length, &key), terms.word(all, end))))
}

struct Walk<'a> {
    terms: &'a mut Terms,
    layout: &'a Layout,
    place: Place,
}

impl Walk<'_> {
    fn members(
        &mut self,
        members: &[Member],
        distance: &Linear,
        path: impl Fn(usize, &Member) -> Path,
    ) -> Option<()> {
        for (index, member) in members.iter().enumerate() {
            let constant = distance.constant.checked_sub(member.slot);
            if let Some(constant) = constant.filter(|&at| at < self.layout.types[member.ty].slots())
            {
                let rest = Linear { constant, parts: distance.parts.clone() };
                self.inside(member.ty, 8 * member.offset, rest, path(index, member))?;
            }
        }
        (!self.place.leaves.is_empty()).then_some(())
    }

    fn inside(&mut self, ty: usize, from: usize, distance: Linear, path: Path) -> Option<()> {
        let found = &self.layout.types[ty];
        match &found.kind {
            Kind::Struct(members) => self.members(members, &distance, |_, member| {
                with(&path, Key::Member(member.name.clone()))
            }),
            &Kind::Array { item, dynamic: false } => {
                self.items(item, distance, &path, found.slots() / self.layout.types[item].slots())
            }
            _ if distance != Linear::default() => None,
            _ => self.leaf(path, ty, from, 8 * found.bytes.saturating_to::<usize>().min(32)),
        }
    }

    /// Items that share a slot are one field, whose key is the slot's number.
    fn items(&mut self, item: usize, distance: Linear, path: &Path, rows: U256) -> Option<()> {
        let found = &self.layout.types[item];
        let (stride, mut row, mut rest) = (found.slots(), Linear::default(), Linear::default());
        for part in distance.parts {
            let whole =
                Linear { constant: U256::ZERO, parts: vec![part] }.divided(stride).is_some();
            if whole { &mut row } else { &mut rest }.parts.push(part);
        }
        rest.constant = (distance.constant + SLACK * stride) % stride;
        row.constant = distance.constant - rest.constant;
        let row = self.terms.sum(row.divided(stride)?);
        self.place.keys.push(row);
        self.place.limits.push((row, rows));
        let path = with(path, Key::Index(U256::ZERO));
        match found.per_slot() {
            1 => self.inside(item, 0, rest, path),
            _ => self.leaf(path, item, 0, 256),
        }
    }

    fn leaf(&mut self, path: Path, ty: usize, from: usize, width: usize) -> Option<()> {
        (from + width <= 256).then(|| self.place.leaves.push(Leaf { path, ty, from, width }))
    }
}
