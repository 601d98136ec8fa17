//! What a piece of code may do, with all that it calls.

use std::collections::BTreeSet;

use super::{
    place::Place,
    steps::{ANYTHING, Action, Step},
};
use crate::{
    Program,
    ast::{Node, NodeId},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// Reads storage that cannot be named.
    ReadsAny,
    WritesAny,
    /// Writes storage from assembly.
    RawStorage,
    /// Calls out in a way that can change state, here or elsewhere.
    Calls,
    /// Lets foreign code run on this contract's storage.
    Delegates,
    /// Deploys bytecode from assembly, as a maker of clones does.
    DeploysRaw,
    /// Reads balances, code or other contracts.
    Outside,
    Logs,
    /// Writes into an array or struct in memory.
    WritesMemory,
    /// Writes memory from assembly, so even a length may change.
    RawMemory,
    /// Reads `msg`.
    Message,
    /// May give another result the next time, with nothing written in between.
    Unrepeatable,
    GasLeft,
    /// Has a `return` statement of its own.
    Returns,
    /// Ends the whole call with success.
    Halts,
    Overflows,
    OutOfBounds,
    DividesByZero,
    /// Fails in any other way.
    Reverts,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks(u32);

impl Marks {
    pub fn of(marks: &[Mark]) -> Self {
        Self(marks.iter().fold(0, |bits, &mark| bits | 1 << mark as u32))
    }

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn any(self, marks: &[Mark]) -> bool {
        self.0 & Self::of(marks).0 != 0
    }

    /// Only the ways to stop early.
    pub fn failures(self) -> Self {
        use Mark::{DividesByZero, Halts, OutOfBounds, Overflows, Reverts};
        Self(self.0 & Self::of(&[Overflows, OutOfBounds, DividesByZero, Reverts, Halts]).0)
    }

    /// Whether two pieces of code with these failures give a caller the same error in either
    /// order: one cannot fail, or both can only panic with the same code.
    pub fn commute_with(self, other: Self) -> bool {
        let both = self.with(other);
        self.is_empty()
            || other.is_empty()
            || (both.0.count_ones() == 1 && !both.any(&[Mark::Reverts, Mark::Halts]))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Effects {
    reads: BTreeSet<usize>,
    writes: BTreeSet<usize>,
    /// Local and immutable variables.
    pub assigns: BTreeSet<NodeId>,
    pub marks: Marks,
}

impl Effects {
    pub fn add(&mut self, other: &Self) {
        self.reads.extend(&other.reads);
        self.writes.extend(&other.writes);
        self.assigns.extend(&other.assigns);
        self.marks = self.marks.with(other.marks);
    }

    fn mark(&mut self, marks: &[Mark]) {
        self.marks = self.marks.with(Marks::of(marks));
    }

    pub fn has(&self, mark: Mark) -> bool {
        self.marks.any(&[mark])
    }

    pub fn reads_storage(&self) -> bool {
        !self.reads.is_empty() || self.has(Mark::ReadsAny)
    }

    pub fn writes_storage(&self) -> bool {
        !self.writes.is_empty() || self.has(Mark::WritesAny)
    }

    /// Whether it leaves a trace outside the function's own variables and memory.
    pub fn changes_state(&self) -> bool {
        self.writes_storage() || self.marks.any(&[Mark::Calls, Mark::Logs, Mark::Halts])
    }

    /// Whether it leaves no trace at all, though it may fail.
    pub fn is_inert(&self) -> bool {
        !self.changes_state() && self.assigns.is_empty() && !self.has(Mark::WritesMemory)
    }
}

impl Program {
    pub(crate) fn steps(&self, node: Node) -> &[Step] {
        let (steps, ids) = (&self.index.steps, node.ids());
        let from = |id| steps.partition_point(|step| step.node < id);
        &steps[from(ids.start)..from(ids.end)]
    }

    /// Whether this code itself, leaving aside its callees, has the mark.
    pub(crate) fn is_marked(&self, code: Node, mark: Mark) -> bool {
        self.steps(code).iter().any(|step| matches!(step.action, Action::Mark(m) if m == mark))
    }

    /// What a statement or expression may do.
    pub(crate) fn effects(&self, node: Node) -> &Effects {
        self.index.effects[node.id.index()].get_or_init(|| {
            let mut effects = Effects::default();
            for step in self.steps(node) {
                self.add_step(step, &mut effects);
            }
            Box::new(effects)
        })
    }

    pub(crate) fn effects_of_all<'p>(&self, nodes: impl IntoIterator<Item = Node<'p>>) -> Effects {
        let mut effects = Effects::default();
        nodes.into_iter().for_each(|node| effects.add(self.effects(node)));
        effects
    }

    pub(super) fn add_step(&self, step: &Step, effects: &mut Effects) {
        match step.action {
            Action::Read(place) => effects.reads.extend([place]),
            Action::Write(place, _) => effects.writes.extend([place]),
            Action::Assign(variable) => effects.assigns.extend([variable]),
            Action::Mark(mark) => effects.mark(&[mark]),
            Action::RunBody => add_unknown_code(effects),
            Action::Call(name) => match self.tree.node(name).targets() {
                Some(targets) => targets.into_iter().for_each(|f| effects.add(self.summary(f))),
                None => add_unknown_code(effects),
            },
        }
    }

    /// What a call to this function or modifier may do, as its caller sees it.
    pub(crate) fn summary(&self, callable: Node) -> &Effects {
        self.index.summaries[&callable.id].get_or_init(|| {
            let mut effects = Effects::default();
            let (mut seen, mut queue) = (BTreeSet::from([callable.id]), vec![callable]);
            while let Some(next) = queue.pop() {
                for step in self.steps(next) {
                    match step.action {
                        Action::Assign(_) | Action::RunBody | Action::Mark(Mark::Returns) => {}
                        Action::Call(name) => match self.tree.node(name).targets() {
                            Some(found) => queue.extend(found.iter().filter(|f| seen.insert(f.id))),
                            None => add_unknown_code(&mut effects),
                        },
                        _ => self.add_step(step, &mut effects),
                    }
                }
            }
            effects
        })
    }

    fn any_overlaps(&self, places: &BTreeSet<usize>, place: &Place) -> bool {
        places.iter().any(|&number| self.index.places[number].overlaps(place))
    }

    /// Whether it reads the place by name, leaving aside what unseen code may do.
    pub(crate) fn names_in_read(&self, effects: &Effects, place: &Place) -> bool {
        self.any_overlaps(&effects.reads, place)
    }

    /// Whether it writes the place by name, leaving aside what unseen code may do.
    pub(crate) fn names_in_write(&self, effects: &Effects, place: &Place) -> bool {
        self.any_overlaps(&effects.writes, place)
    }

    pub(crate) fn may_read(&self, effects: &Effects, place: &Place) -> bool {
        effects.has(Mark::ReadsAny)
            || self.names_in_read(effects, place)
            || (self.is_forged(place) && effects.reads_storage())
    }

    pub(crate) fn may_write(&self, effects: &Effects, place: &Place) -> bool {
        effects.has(Mark::WritesAny)
            || self.names_in_write(effects, place)
            || (self.is_forged(place) && effects.writes_storage())
    }

    /// Whether it lies behind a pointer that assembly may have aimed anywhere.
    fn is_forged(&self, place: &Place) -> bool {
        place.pointer_type().is_some_and(|ty| self.index.forged.contains(ty))
    }

    /// The same for the place that a step gives by its number.
    pub(crate) fn is_computed(&self, place: usize) -> bool {
        self.is_forged(&self.index.places[place])
    }

    /// Like `may_read`, but nothing can call back into a contract that has no code yet. Unseen code
    /// of its own shows by the mark `Halts`.
    pub(crate) fn may_read_at_deployment(&self, effects: &Effects, place: &Place) -> bool {
        effects.has(Mark::Halts)
            || effects.reads.iter().any(|&read| self.is_computed(read))
            || self.names_in_read(effects, place)
    }

    /// The same for writes.
    pub(crate) fn may_write_at_deployment(&self, effects: &Effects, place: &Place) -> bool {
        effects.marks.any(&[Mark::RawStorage, Mark::Delegates, Mark::Halts])
            || effects.writes.iter().any(|&written| self.is_computed(written))
            || self.names_in_write(effects, place)
    }

    /// Whether `writer` may change state that `reader` reads.
    pub(crate) fn feeds(&self, writer: &Effects, reader: &Effects) -> bool {
        (reader.has(Mark::ReadsAny) && writer.writes_storage())
            || (reader.has(Mark::Outside) && writer.has(Mark::Calls))
            || reader.reads.iter().any(|&place| self.may_write(writer, &self.index.places[place]))
    }

    /// Whether both may write the same storage.
    pub(crate) fn both_write(&self, a: &Effects, b: &Effects) -> bool {
        (a.has(Mark::WritesAny) && b.writes_storage())
            || a.writes.iter().any(|&place| self.may_write(b, &self.index.places[place]))
    }

    /// Every update, `push` and `pop` in the program that may write this place.
    pub(crate) fn writers(&self, place: &Place) -> Vec<Node<'_>> {
        let writes = |step: &&Step| matches!(step.action, Action::Write(number, _) if self.index.places[number].overlaps(place));
        self.index.steps.iter().filter(writes).map(|step| self.tree.node(step.node)).collect()
    }

    /// The expressions in this code that may read or write the place, in source order. None if a
    /// callee, assembly or another contract may do so as well.
    pub(crate) fn direct_accesses(&self, code: Node, place: &Place) -> Option<Vec<Node<'_>>> {
        if self.is_forged(place) {
            let effects = self.effects(code);
            return (!effects.reads_storage() && !effects.writes_storage()).then(Vec::new);
        }
        let (mut accesses, mut indirect) = (BTreeSet::new(), Effects::default());
        for step in self.steps(code) {
            let (number, expression) = match step.action {
                Action::Read(number) => (number, step.node),
                Action::Write(number, target) => (number, target),
                _ => {
                    self.add_step(step, &mut indirect);
                    continue;
                }
            };
            if self.index.places[number].overlaps(place) {
                accesses.insert(expression);
            }
        }
        (!self.may_read(&indirect, place) && !self.may_write(&indirect, place))
            .then(|| accesses.into_iter().map(|id| self.tree.node(id)).collect())
    }
}

/// Unseen code that runs inside this contract, and so shares its memory too.
fn add_unknown_code(effects: &mut Effects) {
    use Mark::{Halts, Message, RawMemory, Unrepeatable, WritesMemory};
    effects.mark(ANYTHING);
    effects.mark(&[Halts, WritesMemory, RawMemory, Message, Unrepeatable]);
}
