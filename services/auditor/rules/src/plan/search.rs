//! Prices a layout on what transactions touch, and looks for a cheaper one.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{Item, Touch, Trace, traces::State};
use crate::{analysis::layout::SLOT_BYTES, ast::Node};

/// EIP-2929 and EIP-3529.
const COLD_GAS: i64 = 2100;
const FILL_GAS: i64 = 20_000;
const CHANGE_GAS: i64 = 2900;
const CLEAR_REFUND: i64 = 4800;
/// About what masks and shifts add to a read, and to a write, of a part of a slot.
const PACKED_GAS: [i64; 2] = [30, 150];
/// A step that saves less on all transactions together is not worth its edits.
const LEAST_GAIN: i64 = 1000;
/// Only the pairs that are used together most are tried, this many times over.
const MOST_PAIRS: usize = 150;
const PASSES: usize = 2;

/// What one transaction does to the items, or to the items at one key.
type Sample = Vec<(usize, State)>;

pub struct Problem<'p> {
    pub(super) items: Vec<Item<'p>>,
    /// Each with how often it occurs.
    samples: BTreeMap<Sample, i64>,
    /// How many transactions of a workload use the items. None if the samples come from the code.
    pub(super) measured: Option<i64>,
    /// Whether these mappings may become one struct.
    may_merge: fn(&[Node]) -> bool,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Layout {
    /// Items that follow each other in storage: first those that are no guests, if any, and then
    /// a row for each mapping.
    rows: Vec<Vec<usize>>,
    narrowed: BTreeSet<usize>,
    moved: BTreeSet<usize>,
}

#[derive(Clone, Copy)]
enum To {
    Stay,
    After(usize),
    Before(usize),
    /// Of its contract or struct.
    Front,
    End,
}

impl<'p> Problem<'p> {
    /// Touches that `instance` gives the same answer for can share a slot.
    pub fn new<K: Ord>(
        items: Vec<Item<'p>>,
        traces: &[Trace<'p>],
        instance: impl Fn(&Touch<'p>) -> K,
        may_merge: fn(&[Node]) -> bool,
    ) -> Self {
        let numbers = BTreeMap::from_iter(items.iter().enumerate().map(|(at, one)| (one.node, at)));
        let (mut samples, mut measured) = (BTreeMap::new(), None);
        for trace in traces {
            let mut instances = BTreeMap::<K, BTreeMap<usize, State>>::new();
            for touch in &trace.touches {
                let Some(&item) = numbers.get(&touch.item) else { continue };
                let state = instances.entry(instance(touch)).or_default().entry(item).or_default();
                *state = state.or(touch.state);
            }
            instances.retain(|_, states| states.values().any(|state| state.used));
            if let Some(times) = trace.times.filter(|_| !instances.is_empty()) {
                *measured.get_or_insert(0) += times;
            }
            for states in instances.into_values() {
                *samples.entry(Vec::from_iter(states)).or_default() += trace.times.unwrap_or(1);
            }
        }
        Self { items, samples, measured, may_merge }
    }

    pub(super) fn with_items(&self, items: Vec<Item<'p>>) -> Self {
        Self { items, samples: self.samples.clone(), ..*self }
    }

    pub fn is_measured(&self) -> bool {
        self.measured.is_some()
    }

    pub fn as_it_is(&self) -> Layout {
        let (guests, own): (Vec<_>, Vec<_>) =
            (0..self.items.len()).partition(|&item| self.items[item].is_guest);
        let rows = [own].into_iter().chain(guests.into_iter().map(|guest| vec![guest])).collect();
        Layout { rows, narrowed: BTreeSet::new(), moved: BTreeSet::new() }
    }

    pub fn rows(&self, layout: &Layout) -> Vec<Vec<Node<'p>>> {
        let nodes = |row: &Vec<usize>| row.iter().map(|&item| self.items[item].node).collect();
        layout.rows.iter().map(nodes).collect()
    }

    /// Each with its new bytes.
    pub fn narrowed(&self, layout: &Layout) -> Vec<(Node<'p>, usize)> {
        let items = layout.narrowed.iter().map(|&item| &self.items[item]);
        items.map(|item| (item.node, item.least_bytes)).collect()
    }

    pub fn moved(&self, layout: &Layout) -> BTreeSet<Node<'p>> {
        layout.moved.iter().map(|&item| self.items[item].node).collect()
    }

    /// The items that come to share a slot with one that they are used with.
    pub fn joined(&self, layout: &Layout) -> Vec<Node<'p>> {
        let (before, after) = (self.slots(&self.as_it_is()), self.slots(layout));
        let pairs = self.pairs().into_iter();
        let joined = pairs.filter(|&(a, b)| after[a] == after[b] && before[a] != before[b]);
        let joined = BTreeSet::from_iter(joined.flat_map(|(a, b)| [a, b]));
        joined.into_iter().map(|item| self.items[item].node).collect()
    }

    fn bytes(&self, layout: &Layout, item: usize) -> usize {
        let Item { bytes, least_bytes, .. } = self.items[item];
        if layout.narrowed.contains(&item) { least_bytes } else { bytes }
    }

    /// For each item, a number for its slot.
    fn slots(&self, layout: &Layout) -> Vec<usize> {
        let (mut slots, mut slot) = (vec![0; self.items.len()], 0);
        for row in &layout.rows {
            let mut used = SLOT_BYTES;
            for &item in row {
                let bytes = self.bytes(layout, item);
                if used + bytes > SLOT_BYTES {
                    (slot, used) = (slot + 1, 0);
                }
                (slots[item], used) = (slot, used + bytes);
            }
        }
        slots
    }

    /// What all samples pay for storage.
    pub(super) fn gas(&self, layout: &Layout) -> i64 {
        let (slots, mut gas) = (self.slots(layout), 0);
        let mut states = vec![State::default(); self.items.len() + 1];
        for (sample, times) in &self.samples {
            for &(item, state) in sample {
                states[slots[item]] = states[slots[item]].or(state);
                if state.used && self.bytes(layout, item) < SLOT_BYTES {
                    gas += times * PACKED_GAS[usize::from(state.changed)];
                }
            }
            for &(item, _) in sample {
                gas += times
                    * match std::mem::take(&mut states[slots[item]]) {
                        State { used: false, .. } => 0,
                        State { changed: false, .. } => COLD_GAS,
                        State { holds: [false, _], .. } => COLD_GAS + FILL_GAS,
                        State { holds: [_, false], .. } => COLD_GAS + CHANGE_GAS - CLEAR_REFUND,
                        _ => COLD_GAS + CHANGE_GAS,
                    };
            }
        }
        gas
    }

    /// The pairs that could gain from one slot, the most promising first.
    fn pairs(&self) -> Vec<(usize, usize)> {
        let mut gains = BTreeMap::<(usize, usize), i64>::new();
        for (sample, times) in &self.samples {
            for (at, &(b, second)) in sample.iter().enumerate() {
                for &(a, first) in &sample[..at] {
                    let spares_fill =
                        |x: State, y: State| x.changed && !x.holds[0] && (y.changed || y.holds[0]);
                    let gain = i64::from(first.used && second.used) * COLD_GAS
                        + i64::from(first.changed && second.changed) * CHANGE_GAS
                        + i64::from(spares_fill(first, second) || spares_fill(second, first))
                            * FILL_GAS;
                    if gain > 0
                        && self.items[a].least_bytes + self.items[b].least_bytes <= SLOT_BYTES
                    {
                        *gains.entry((a, b)).or_default() += times * gain;
                    }
                }
            }
        }
        let mut pairs = Vec::from_iter(gains.keys().copied());
        pairs.sort_by_key(|pair| Reverse(gains[pair]));
        pairs.truncate(MOST_PAIRS);
        pairs
    }

    /// Brings pair after pair into one slot, wherever that pays.
    pub fn improve(&self, mut layout: Layout) -> Layout {
        let (pairs, mut gas) = (self.pairs(), self.gas(&layout));
        for &(a, b) in (0..PASSES).flat_map(|_| &pairs) {
            let tried =
                self.ways_to_join(&layout, a, b).into_iter().map(|new| (self.gas(&new), new));
            let best = tried.min_by_key(|(gas, new)| (*gas, new.moved.len()));
            if let Some(best) = best.filter(|(new_gas, _)| new_gas + LEAST_GAIN <= gas) {
                (gas, layout) = best;
            }
        }
        for item in layout.narrowed.clone() {
            let mut wider = layout.clone();
            wider.narrowed.remove(&item);
            if self.gas(&wider) <= gas && self.is_valid(&wider) {
                (gas, layout) = (self.gas(&wider), wider);
            }
        }
        layout
    }

    /// `a` is declared before `b`, or is a field where `b` is a guest.
    fn ways_to_join(&self, layout: &Layout, a: usize, b: usize) -> Vec<Layout> {
        use To::{After, Before, End, Front, Stay};
        let slots = self.slots(layout);
        let is_across = !self.items[b].is_guest && self.owner(a) != self.owner(b);
        let ways: &[[(usize, To); 2]] = match is_across {
            _ if slots[a] == slots[b] => &[],
            true => &[
                [(a, Stay), (b, Stay)],
                [(a, Stay), (b, Front)],
                [(a, End), (b, Stay)],
                [(a, End), (b, Front)],
            ],
            false => &[
                [(a, Stay), (b, Stay)],
                [(a, Stay), (b, After(a))],
                [(b, Stay), (a, After(b))],
                [(a, Stay), (b, Before(a))],
                [(b, Stay), (a, Before(b))],
                [(a, End), (b, After(a))],
                [(a, Front), (b, After(a))],
            ],
        };
        let mut narrow = layout.clone();
        let narrows = |&item: &usize| self.items[item].least_bytes < self.items[item].bytes;
        narrow.narrowed.extend([a, b].into_iter().filter(narrows));
        let taken = ways.iter().filter_map(|steps| {
            steps
                .iter()
                .try_fold(narrow.clone(), |layout, &(item, to)| self.shift(layout, item, to))
        });
        let joins = |new: &Layout| {
            let slots = self.slots(new);
            slots[a] == slots[b] && self.is_valid(new)
        };
        taken.filter(joins).collect()
    }

    fn owner(&self, item: usize) -> Option<Node<'p>> {
        self.items[item].node.parent()
    }

    fn shift(&self, mut layout: Layout, item: usize, to: To) -> Option<Layout> {
        let find = |layout: &Layout, wanted: usize| {
            let mut rows = layout.rows.iter().enumerate();
            rows.find_map(|(row, items)| Some((row, items.iter().position(|i| *i == wanted)?)))
        };
        let (from, at) = find(&layout, item)?;
        let mut siblings = layout.rows[from].iter().filter(|&&i| self.owner(i) == self.owner(item));
        let (neighbour, after) = match to {
            To::Stay => return Some(layout),
            To::After(other) => (other, true),
            To::Before(other) => (other, false),
            To::Front => (*siblings.next()?, false),
            To::End => (*siblings.next_back()?, true),
        };
        layout.rows[from].remove(at);
        let (row, at) = find(&layout, neighbour)?;
        layout.rows[row].insert(at + usize::from(after), item);
        layout.moved.insert(item);
        (self.items[item].may_move && (row == from || self.items[item].is_guest)).then_some(layout)
    }

    /// Mappings that become a struct of their own fill one slot at most.
    fn is_valid(&self, layout: &Layout) -> bool {
        layout.rows[1..].iter().filter(|row| row.len() > 1).all(|row| {
            row.iter().map(|&item| self.bytes(layout, item)).sum::<usize>() <= SLOT_BYTES
                && (self.may_merge)(&Vec::from_iter(row.iter().map(|&item| self.items[item].node)))
        })
    }
}
