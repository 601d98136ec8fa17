//! Runs both sides of one entry point in step, down every path, and compares what others can see.

mod compare;
mod heap;
mod mirror;
mod summary;

use std::{cell::RefCell, rc::Rc};

use alloy_primitives::map::HashMap;

pub use self::mirror::{Mirror, partings};
use self::{
    mirror::Point,
    summary::{Outcome, Summary},
};
use crate::{
    context::Context,
    facts::{Facts, Literal},
    failure::Failure,
    machine::{Ending, Machine, Pause},
    term::Term,
};

/// A loop that has no summary is cut after this many trips.
pub const TRIPS: usize = 2;
/// This many paths pass a branch on their own before later ones are merged there.
const PATHS_BEFORE_MERGING: usize = 6;
/// What a fork and a summary cost, in instructions.
const FORK_COST: u64 = 20;
const SUMMARY_COST: u64 = 200;

/// Where paths are replaced by one that stands for them all. That may lose what a proof needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merging {
    Everywhere,
    InLoops,
    Never,
}

#[derive(Clone)]
pub struct Pair {
    pub sides: [Machine; 2],
    pub facts: Facts,
    /// The forks on this path, but for those within loops that a summary has replaced.
    forks: Vec<Fork>,
    /// The side that last forked alone.
    leader: usize,
    /// Where it was last merged with other paths. That stays once a side has then forked alone.
    joined: Option<Join>,
    is_in_step: bool,
}

/// The two places in the code at which paths were merged.
pub type Join = [usize; 2];

/// For one side or both: the place in the code, and the return addresses with their depths.
type Place = Rc<[usize]>;

#[derive(Clone)]
struct Fork {
    place: Place,
    /// The states in which this path has been here.
    trips: Option<Rc<RefCell<Summary>>>,
}

pub struct Explorer<'a, 'b> {
    pub context: &'a mut Context<'b>,
    /// The entry point.
    name: &'a str,
    /// The one in which the call began.
    epoch: Term,
    merging: Merging,
    limit: u64,
    waiting: Vec<Pair>,
    joins: HashMap<(Place, Vec<Term>), (usize, Summary)>,

    /// No paths are merged here.
    pub avoided: Vec<Join>,
    /// The merge that may have lost what a path needed, when that path failed or was cut.
    pub blamed: Option<Join>,
    /// A path was left because of [`TRIPS`].
    pub is_cut: bool,
    pub has_succeeded: bool,
    /// The ends of the constructors' successful paths.
    pub deployed: Vec<Pair>,
}

impl Pair {
    pub fn new(sides: [Machine; 2], facts: Facts) -> Self {
        Self { sides, facts, forks: Vec::new(), leader: 1, joined: None, is_in_step: true }
    }

    fn place(&self, sides: &[usize]) -> Place {
        let mut place = Vec::new();
        for side in sides.iter().map(|&side| &self.sides[side]) {
            place.extend([side.side, side.pc, side.stack.len()]);
            for (depth, item) in side.stack.iter().enumerate().filter(|(_, item)| item.is_label) {
                place.extend([depth, item.term.index()]);
            }
        }
        place.into()
    }

    fn visits(&self, place: &Place) -> usize {
        self.forks.iter().filter(|fork| fork.place == *place).count()
    }
}

impl<'a, 'b> Explorer<'a, 'b> {
    /// It stops once the context has spent `limit`.
    pub fn new(
        context: &'a mut Context<'b>,
        name: &'a str,
        start: Pair,
        merging: Merging,
        limit: u64,
    ) -> Self {
        let (joins, avoided, blamed, is_cut, has_succeeded, deployed) = Default::default();
        let (epoch, waiting) = (start.sides[0].storage.epoch, vec![start]);
        Self {
            context,
            name,
            epoch,
            merging,
            limit,
            waiting,
            joins,
            avoided,
            blamed,
            is_cut,
            has_succeeded,
            deployed,
        }
    }

    /// After a failure it can be run again, for the paths that are left.
    pub fn run(&mut self) -> Result<(), Failure> {
        while let Some(mut pair) = self.waiting.pop() {
            if self.context.solver.has_ruled_out(&pair.facts.literals) {
                continue;
            }
            if self.is_mirrored(&pair) {
                self.has_succeeded = true;
                continue;
            }
            match self.follow(&mut pair) {
                Err(Failure::Unmodelled(_) | Failure::Layout(_) | Failure::Relation(_))
                    if self.is_impossible(&pair) => {}
                result => result.inspect_err(|_| self.blamed = pair.joined)?,
            }
        }
        Ok(())
    }

    fn is_mirrored(&mut self, pair: &Pair) -> bool {
        let Context { mirror: Some(mirror), terms, codes, steps, .. } = self.context else {
            return false;
        };
        let is_running = pair.sides.iter().all(|side| side.pause.is_none());
        is_running && Point::of(terms, pair).is_some_and(|point| mirror.holds(codes, point, steps))
    }

    fn is_impossible(&mut self, pair: &Pair) -> bool {
        self.context.solver.rules_out_after_guessing(&self.context.terms, &pair.facts.literals)
    }

    /// Goes on until the path ends or forks.
    fn follow(&mut self, pair: &mut Pair) -> Result<(), Failure> {
        loop {
            let mut tests = [None; 2];
            for (side, open) in pair.sides.iter_mut().zip(&mut tests) {
                loop {
                    side.run(self.context, &mut pair.facts, self.limit);
                    match &side.pause {
                        Some(Pause::Failed(failure)) => return Err(failure.clone()),
                        Some(Pause::Branch(test) | Pause::Split(test)) => {
                            if pair.facts.decide(&mut self.context.terms, *test).is_none() {
                                break *open = Some(self.context.terms.literal(*test).0);
                            }
                            side.pause = None;
                        }
                        _ => break,
                    }
                }
            }
            pair.drop_matched_logs();
            match (tests, pair.sides[0].pause.clone(), pair.sides[1].pause.clone()) {
                ([Some(a), Some(b)], Some(Pause::Branch(_)), Some(Pause::Branch(_))) if a == b => {
                    return self.fork_together(pair, a);
                }
                ([Some(a), Some(b)], Some(Pause::Split(_)), Some(Pause::Split(_))) if a == b => {
                    let children = self.children(pair, a);
                    self.waiting.extend(children);
                    return Ok(());
                }
                ([None, None], Some(Pause::Call(a)), Some(Pause::Call(b))) => {
                    self.call(pair, [&a, &b])?
                }
                ([None, None], Some(Pause::End(a, first)), Some(Pause::End(b, second))) => {
                    self.end(pair, [(a, first), (b, second)])?;
                    self.has_succeeded |= a == b && a != Ending::Revert;
                    return Ok(());
                }
                ([None, None], ..) => return self.rule_out(pair, "the outgoing calls"),
                _ => match tests.into_iter().flatten().find_map(|test| self.implied(pair, test)) {
                    Some(literal) => pair.facts.add(&mut self.context.terms, literal),
                    None => {
                        let side = 1 - pair.leader;
                        let side = if tests[side].is_some() { side } else { 1 - side };
                        tests[side].into_iter().for_each(|test| self.fork_alone(pair, side, test));
                        return Ok(());
                    }
                },
            }
        }
    }

    /// Only one side tests this, so there is a good chance that it always comes out one way.
    fn implied(&mut self, pair: &Pair, test: Term) -> Option<Literal> {
        let Context { solver, terms, .. } = self.context;
        let impossible =
            |&holds: &bool| solver.rules_out_nearby(terms, &pair.facts.literals, (test, holds));
        [true, false].into_iter().find(impossible).map(|holds| (test, !holds))
    }

    fn children(&mut self, pair: &Pair, test: Term) -> [Pair; 2] {
        self.context.steps += FORK_COST + (pair.facts.literals.len() + pair.forks.len()) as u64;
        [false, true].map(|holds| {
            let mut child = pair.clone();
            child.facts.add(&mut self.context.terms, (test, holds));
            child
        })
    }

    /// Counts a visit, or says that the loop has gone on for too long.
    fn visit(&mut self, pair: &mut Pair, sides: &[usize]) -> bool {
        let place = pair.place(sides);
        if pair.visits(&place) > TRIPS {
            if !self.is_cut && !self.is_impossible(pair) {
                (self.is_cut, self.blamed) = (true, pair.joined);
            }
            return false;
        }
        pair.forks.push(Fork { place, trips: None });
        true
    }

    fn fork_alone(&mut self, pair: &mut Pair, side: usize, test: Term) {
        (pair.leader, pair.is_in_step) = (side, pair.joined.is_none());
        if self.visit(pair, &[side]) {
            let children = self.children(pair, test);
            self.waiting.extend(children);
        }
    }

    fn fork_together(&mut self, pair: &mut Pair, test: Term) -> Result<(), Failure> {
        let has_logs = pair.sides.iter().any(|side| !side.logs.is_empty());
        let can_merge = self.merging != Merging::Never && !has_logs;
        if !can_merge && !self.visit(pair, &[0, 1]) {
            return Ok(());
        }
        for mut child in self.children(pair, test) {
            // Merging comes after the jump, so that the test is not among what is forgotten.
            for side in &mut child.sides {
                side.pause = side.step(self.context, &mut child.facts).err();
            }
            let is_running = child.sides.iter().all(|side| side.pause.is_none());
            let merged = if can_merge && is_running { self.merge(child)? } else { Some(child) };
            self.waiting.extend(merged);
        }
        Ok(())
    }

    /// The path to go on with. Nothing, if one that is explored anyway stands for it.
    fn merge(&mut self, mut pair: Pair) -> Result<Option<Pair>, Failure> {
        let place = pair.place(&[0, 1]);
        let earlier =
            pair.forks.iter().rposition(|fork| fork.place == place && fork.trips.is_some());
        if let Some(at) = earlier
            && let Some(trips) = pair.forks[at].trips.clone()
        {
            // Another branch of the loop may be passed with no pointer into storage on the stack.
            let mut trips = trips.borrow_mut();
            if trips.moves_pointers(&mut self.context.terms, &pair) && pair.visits(&place) < TRIPS {
                pair.forks.push(Fork { place, trips: None });
                return Ok(Some(pair));
            }
            self.context.steps += SUMMARY_COST;
            pair.forks.truncate(at + 1);
            return match trips.add(self.context, &mut pair, true) {
                Outcome::Covered => Ok(None),
                Outcome::Widened => Ok(Some(pair)),
                Outcome::Refused => Err(Failure::Budget),
            };
        }
        let pcs = pair.sides.each_ref().map(|side| side.pc);
        if self.merging == Merging::Everywhere && !self.avoided.contains(&pcs) {
            let pointers = summary::pointers(&mut self.context.terms, &pair);
            let (count, join) = self.joins.entry((place.clone(), pointers)).or_default();
            *count += 1;
            if *count == PATHS_BEFORE_MERGING {
                *join = Summary::new(&pair);
            } else if *count > PATHS_BEFORE_MERGING {
                self.context.steps += SUMMARY_COST;
                let outcome = join.add(self.context, &mut pair, false);

                if outcome == Outcome::Widened && pair.is_in_step {
                    pair.joined = Some(pcs);
                }
                if outcome == Outcome::Covered {
                    return Ok(None);
                }
            }
        }
        let trips = Some(Rc::new(RefCell::new(Summary::new(&pair))));
        pair.forks.push(Fork { place, trips });
        Ok(Some(pair))
    }
}
