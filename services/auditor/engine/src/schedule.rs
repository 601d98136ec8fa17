//! Examines candidates in batches, those that promise most first, so that a run which is cut short
//! has spent its time well. The order has no bearing on the results.

use std::{
    cmp::Reverse,
    collections::BTreeSet,
    mem,
    sync::{Mutex, PoisonError},
    time::Instant,
};

use gaswise_verifier::Effort;

use crate::{
    analysis::SubjectId,
    candidate::Candidate,
    examine::{Examined, examine, without_building},
    heat::heat,
    joint::Candidates,
    screen::{self, Group},
    snapshot::Snapshot,
};

pub struct Schedule<'a> {
    snapshot: &'a Snapshot<'a>,
    stage: &'static str,
    candidates: &'a [Candidate],
    /// For each candidate that is wanted, its place in the order of work.
    ranks: Vec<Option<usize>>,
    examined: Vec<Option<Examined>>,
    waiting: Vec<Task>,
    /// Searches of the compiler's settings. One takes many builds, so they are a batch of their own.
    searches: Vec<Task>,
    batch: usize,
}

/// Numbers are places among the candidates.
enum Task {
    /// Explores the subject that this candidate is the first to need, while the candidate is built.
    Explore(usize, SubjectId),
    Alone(usize),
    Screen(Group),
}

/// What the threads of a batch share.
struct Board {
    waiting: Vec<Task>,
    examined: Vec<Option<Examined>>,
}

impl<'a> Schedule<'a> {
    /// Examines only the `wanted` ones, with the results that they would have among all.
    pub fn new(
        snapshot: &'a Snapshot<'a>,
        stage: &'static str,
        candidates: &'a [Candidate],
        wanted: impl Fn(&Candidate) -> bool,
    ) -> Self {
        let run = snapshot.run;
        let heat = Vec::from_iter(candidates.iter().map(|one| heat(snapshot, one)));
        let mut order = Vec::from_iter((0..candidates.len()).filter(|&at| wanted(&candidates[at])));
        order.sort_by_key(|&at| {
            let one = &candidates[at];
            let is_allowed = one.needs.iter().all(|need| run.options.allow.contains(need));
            // Most real savings come from storage, which is the first category of patterns.
            let is_storage = one.source.pattern.starts_with("1.");
            (one.changes_settings(), !is_allowed, Reverse(heat[at]), !is_storage)
        });
        let mut ranks = vec![None; candidates.len()];
        order.iter().enumerate().for_each(|(rank, &at)| ranks[at] = Some(rank));

        let (mut explored, mut waiting) = (BTreeSet::new(), Vec::new());
        for &at in order.iter().filter(|&&at| run.options.verify && candidates[at].diff.is_some()) {
            let subject = snapshot.affected(&candidates[at]).first().copied();
            waiting
                .extend(subject.filter(|&id| explored.insert(id)).map(|id| Task::Explore(at, id)));
        }
        let groups = screen::groups(snapshot, candidates);
        order.retain(|&at| groups.iter().flat_map(Group::places).all(|other| other != at));
        let is_search =
            |&at: &usize| candidates[at].changes_settings() && run.replay.get().is_some();
        let (searches, alone): (Vec<_>, Vec<_>) = order.into_iter().partition(is_search);
        waiting.extend(alone.into_iter().map(Task::Alone));
        waiting.extend(groups.into_iter().map(Task::Screen));
        Self {
            waiting,
            searches: searches.into_iter().map(Task::Alone).collect(),
            examined: candidates.iter().map(|_| None).collect(),
            snapshot,
            stage,
            candidates,
            ranks,
            batch: 0,
        }
    }

    pub fn is_done(&self) -> bool {
        self.waiting.is_empty() && self.searches.is_empty()
    }

    /// Examines one batch. It starts nothing after `pause`.
    pub fn work_until(&mut self, pause: Option<Instant>) {
        if self.waiting.is_empty() {
            self.waiting = mem::take(&mut self.searches);
        }
        let (mut waiting, examined) = (mem::take(&mut self.waiting), mem::take(&mut self.examined));
        waiting.retain(|task| self.rank(task).is_some());
        let (tasks, board) = (waiting.len(), Mutex::new(Board { waiting, examined }));
        rayon::scope(|scope| self.spawn(scope, tasks, &board, pause));
        let board = board.into_inner().unwrap_or_else(PoisonError::into_inner);
        (self.waiting, self.examined) = (board.waiting, board.examined);
        self.batch += 1;
    }

    /// Starts `count` jobs. Each takes the task that is most urgent when its turn comes, so what
    /// follows from a screen does not wait for lesser tasks.
    fn spawn<'s>(
        &'s self,
        scope: &rayon::Scope<'s>,
        count: usize,
        board: &'s Mutex<Board>,
        pause: Option<Instant>,
    ) {
        let lock = || board.lock().unwrap_or_else(PoisonError::into_inner);
        let job = move |scope: &rayon::Scope<'s>| {
            if pause.is_some_and(|pause| pause <= Instant::now()) {
                return;
            }
            let Some(task) = self.take_most_urgent(&mut lock().waiting) else { return };
            let (examined, mut next) = self.perform(task);
            next.retain(|task| self.rank(task).is_some());
            let (count, mut held) = (next.len(), lock());
            held.waiting.extend(next);
            for (at, mut one) in examined {
                one.batch = self.batch;
                held.examined[at] = Some(one);
            }
            let done = held.examined.iter().flatten().count();
            self.snapshot.run.tell(self.stage, done, self.ranks.iter().flatten().count());
            drop(held);
            self.spawn(scope, count, board, pause);
        };
        (0..count).for_each(|_| scope.spawn(job));
    }

    /// Of equals, the one that has waited longest.
    fn take_most_urgent(&self, waiting: &mut Vec<Task>) -> Option<Task> {
        let first = (0..waiting.len()).min_by_key(|&at| self.rank(&waiting[at]))?;
        Some(waiting.remove(first))
    }

    /// Nothing, if no candidate that is wanted needs the task.
    fn rank(&self, task: &Task) -> Option<usize> {
        match task {
            Task::Explore(at, _) | Task::Alone(at) => self.ranks[*at],
            Task::Screen(group) => {
                let own = group.places().filter_map(|at| self.ranks[at]).min()?;
                Some(group.awaited.iter().filter_map(|&at| self.ranks[at]).fold(own, usize::max))
            }
        }
    }

    /// The candidates that the task settles, and the tasks that follow from it.
    fn perform(&self, task: Task) -> (Vec<(usize, Examined)>, Vec<Task>) {
        let candidate = |at: usize| self.candidates[at].clone();
        match task {
            Task::Explore(_, subject) => {
                // A failure is kept, for the candidates and the report to find.
                let _ = self.snapshot.explored(subject);
                Default::default()
            }
            Task::Alone(at) => {
                (vec![(at, examine(self.snapshot, candidate(at), Effort::Quick))], Vec::new())
            }
            Task::Screen(group) => {
                let outcome = group.screen(self.snapshot, self.candidates);
                let settled =
                    outcome.settled.into_iter().filter(|(at, _)| self.ranks[*at].is_some());
                let settled = settled.map(|(at, evidence)| {
                    let mut one = without_building(self.snapshot, candidate(at));
                    one.evidence.extend(evidence);
                    (at, one)
                });
                let next = outcome.alone.into_iter().map(Task::Alone);
                let next = next.chain(outcome.again.into_iter().map(Task::Screen));
                (settled.collect(), next.collect())
            }
        }
    }

    /// In the order in which they were given.
    pub fn examined(&self) -> Candidates {
        self.examined.iter().flatten().cloned().collect()
    }

    /// Examines all that is left.
    pub fn finish(mut self) -> Candidates {
        while !self.is_done() {
            self.work_until(None);
        }
        self.examined.into_iter().flatten().collect()
    }
}
