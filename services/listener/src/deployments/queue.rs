//! The blocks that are still to be searched: which are tried when, and when one is given up.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use alloy_primitives::B256;
use gaswise_bus::StageError;
use gaswise_chain::NodeError;
use gaswise_store::{Database, Json, Number, RoTxn, RwTxn, Store};
use serde::{Deserialize, Serialize};

use super::{
    Blocks,
    background::Background,
    losses::Loss,
    ranges::Ranges,
    search::{Scan, Search, Task},
};

/// First tries at once. The node's overload halves the number, and each success adds one.
const MAX_WINDOW: usize = 16;
const MAX_RETRIES_AT_ONCE: usize = 48;
/// Tries that hang, or whose results wait for an earlier block, count only towards this.
const MAX_UNDER_WAY: usize = 128;
/// Results are taken in the order of their blocks, except that none waits longer for an earlier one.
const PATIENCE: Duration = Duration::from_secs(5);
/// From the start of one try to the start of the next. It doubles from a second.
const MAX_PAUSE: Duration = Duration::from_secs(30);
const OVER_BUDGET_PAUSE: Duration = Duration::from_secs(3);
/// A block this close to the newest is never given up: a node that lacks it may only lag.
const UNPRUNED_BLOCKS: u64 = 64;
/// The fewest failures in a row after which a block is given up.
const PRUNED_DENIALS: u32 = 3;

/// A block whose last try failed.
#[derive(Clone, Default, Serialize, Deserialize)]
struct SetAside {
    hash: Option<B256>,
    failures: u32,
    /// Failures in a row that may mean that the node will never serve it.
    denials: u32,
}

/// After how many such failures in a row an old block is given up. Never, for any other.
fn denial(error: &NodeError) -> Option<(u32, Loss)> {
    match error {
        NodeError::Pruned(_) => Some((PRUNED_DENIALS, Loss::Pruned)),
        NodeError::Missing(_) => Some((10, Loss::Pruned)),
        _ if error.is_transient() => None,
        _ => Some((40, Loss::Refused)),
    }
}

struct Try {
    task: Task,
    is_first: bool,
    work: Background<Scan>,
}

impl Try {
    fn holds_up_later_ones(&self) -> bool {
        self.is_first && !self.work.is_finished() && self.work.age() < PATIENCE
    }
}

pub struct Queue {
    /// Blocks that have not failed so far, with their hashes if they came from the topic.
    unscanned: Database<Number, Json<Option<B256>>>,
    set_aside: Database<Number, Json<SetAside>>,
    /// What an operator asked for. It joins `unscanned` when that runs low.
    requested: Ranges<()>,
    /// The next try of each block that is set aside. After a restart, all are due at once.
    due: BTreeSet<(Instant, u64)>,
    /// In the order of their start.
    under_way: Vec<Try>,
    window: usize,
    paused_until: Instant,
}

impl Queue {
    pub fn open(store: &Store) -> Result<Self, StageError> {
        let (set_aside, now) =
            (store.table::<Number, Json<SetAside>>("set-aside")?, Instant::now());
        let mut due = BTreeSet::new();
        for entry in set_aside.iter(&*store.read()?)? {
            due.insert((now, entry?.0));
        }
        Ok(Self {
            unscanned: store.table("unscanned")?,
            requested: Ranges::open(store, "requested")?,
            set_aside,
            due,
            under_way: Vec::new(),
            window: MAX_WINDOW,
            paused_until: now,
        })
    }

    pub fn push(&mut self, txn: &mut RwTxn, number: u64, hash: B256) -> Result<(), StageError> {
        let waiting = self.unscanned.get(txn, &number)?;
        match waiting.or(self.set_aside.get(txn, &number)?.map(|block| block.hash)) {
            Some(known) if known == Some(hash) => return Ok(()),
            Some(_) => self.remove(txn, Blocks::one(number))?,
            None => {}
        }
        Ok(self.unscanned.put(txn, &number, &Some(hash))?)
    }

    pub fn request(&self, txn: &mut RwTxn, blocks: Blocks) -> Result<(), StageError> {
        self.requested.insert(txn, blocks, ())
    }

    pub fn remove(&mut self, txn: &mut RwTxn, blocks: Blocks) -> Result<(), StageError> {
        let numbers = blocks.numbers();
        self.unscanned.delete_range(txn, &numbers)?;
        if self.set_aside.delete_range(txn, &numbers)? > 0 {
            self.due.retain(|(_, number)| !numbers.contains(number));
        }
        self.under_way.retain(|one| !numbers.contains(&one.task.number));
        self.requested.take(txn, blocks).map(drop)
    }

    /// How many blocks wait in all.
    pub fn waiting(&self, txn: &RoTxn) -> Result<u64, StageError> {
        let requested = self.requested.iter(txn)?.map(|entry| Ok(entry?.0.count()));
        let requested = requested.sum::<Result<u64, StageError>>()?;
        Ok(self.unscanned.len(txn)? + self.set_aside.len(txn)? + requested)
    }

    /// How many blocks are set aside, and the lowest of them.
    pub fn set_aside(&self, txn: &RoTxn, shown: usize) -> Result<(u64, Vec<u64>), StageError> {
        let lowest = self.set_aside.iter(txn)?.take(shown).map(|entry| entry.map(|entry| entry.0));
        Ok((self.set_aside.len(txn)?, lowest.collect::<Result<_, _>>()?))
    }

    /// Starts the tries that are due and have room. `newest` is the chain's newest block, and
    /// `prepare` adds what else a try is to ask.
    pub fn start(
        &mut self,
        txn: &mut RwTxn,
        search: &Arc<Search>,
        newest: (u64, B256),
        mut prepare: impl FnMut(&RoTxn, &mut Task) -> Result<(), StageError>,
    ) -> Result<(), StageError> {
        if self.is_paused() {
            return Ok(());
        }
        let now = Instant::now();
        self.take_requested(txn)?;
        let mut start = |number, block: SetAside, is_first| {
            let is_old = newest.0.saturating_sub(number) > UNPRUNED_BLOCKS;
            let mut task = Task {
                number,
                hash: block.hash,
                failures: block.failures,
                probe: (is_old && block.denials + 1 >= PRUNED_DENIALS).then_some(newest.1),
                wants_upgrades: false,
                watched: Vec::new(),
            };
            prepare(txn, &mut task)?;
            let (search, given) = (search.clone(), task.clone());
            let work = Background::start(move || search.scan(&given))?;
            Ok::<_, StageError>(Try { task, is_first, work })
        };

        let retries = self.under_way.iter().filter(|one| !one.is_first).count();
        for _ in retries..MAX_RETRIES_AT_ONCE {
            let Some(&(_, number)) = self.due.first().filter(|due| due.0 <= now) else { break };
            let block = self.set_aside.get(txn, &number)?.unwrap_or_default();
            self.under_way.push(start(number, block, false)?);
            self.due.pop_first();
        }

        let running = self.under_way.iter().filter(|one| one.holds_up_later_ones()).count();
        let mut room = (self.window.saturating_sub(running))
            .min(MAX_UNDER_WAY.saturating_sub(self.under_way.len()));
        for entry in self.unscanned.iter(txn)? {
            if room == 0 {
                break;
            }
            let (number, hash) = entry?;
            if self.under_way.iter().all(|one| one.task.number != number) {
                self.under_way.push(start(number, SetAside { hash, ..SetAside::default() }, true)?);
                room -= 1;
            }
        }
        Ok(())
    }

    fn take_requested(&self, txn: &mut RwTxn) -> Result<(), StageError> {
        let next = self.requested.iter(txn)?.next().transpose()?;
        let Some((blocks, ())) = next else { return Ok(()) };
        if self.unscanned.len(txn)? < MAX_UNDER_WAY as u64 {
            let last = blocks.last.min(blocks.first.saturating_add(MAX_WINDOW as u64));
            let blocks = Blocks { last, ..blocks };
            self.requested.take(txn, blocks)?;
            for number in blocks.numbers() {
                if self.set_aside.get(txn, &number)?.is_none() {
                    self.unscanned.get_or_put(txn, &number, &None)?;
                }
            }
        }
        Ok(())
    }

    pub fn is_paused(&self) -> bool {
        Instant::now() < self.paused_until
    }

    /// Whether the search needs the node, and its budget, for itself.
    pub fn is_behind(&self, txn: &RoTxn) -> Result<bool, StageError> {
        Ok(self.is_paused() || self.unscanned.len(txn)? > 2 * MAX_WINDOW as u64)
    }

    pub fn has_result(&self) -> bool {
        self.next_result().is_some()
    }

    fn next_result(&self) -> Option<usize> {
        let mut ready = self.under_way.iter().take_while(|one| !one.holds_up_later_ones());
        ready.position(|one| one.work.is_finished())
    }

    /// Takes the next result, and marks its block done, set aside, or given up (with a loss).
    pub fn finished(
        &mut self,
        txn: &mut RwTxn,
    ) -> Result<Option<(Task, Scan, Option<Loss>)>, StageError> {
        let Some(index) = self.next_result() else { return Ok(None) };
        let Try { task, work, is_first } = self.under_way.remove(index);
        let (number, took, scan) = (task.number, work.age(), work.finish());
        let mut block = self.set_aside.get(txn, &number)?.unwrap_or_default();
        self.unscanned.delete(txn, &number)?;
        self.set_aside.delete(txn, &number)?;
        let Some(error) = &scan.failure else {
            self.window = MAX_WINDOW.min(self.window + 1);
            return Ok(Some((task, scan, None)));
        };
        match error {
            // The budget is better spent on one whole block than on the first calls of many.
            NodeError::OverBudget(_) => {
                (self.window, self.paused_until) = (1, Instant::now() + OVER_BUDGET_PAUSE);
                self.unscanned.put(txn, &number, &task.hash)?;
                return Ok(Some((task, scan, None)));
            }
            NodeError::Busy(_) if is_first => self.window = (self.window / 2).max(2),
            _ => {}
        }
        let denial = denial(error);
        block.denials = denial.map_or(0, |_| block.denials + 1);
        if let Some((_, loss)) = denial.filter(|d| block.denials >= d.0 && scan.probe_answered) {
            return Ok(Some((task, scan, Some(loss))));
        }
        let pause = MAX_PAUSE.min(Duration::from_secs(2u64.saturating_pow(block.failures)));
        (block.hash, block.failures) = (task.hash, block.failures.saturating_add(1));
        self.set_aside.put(txn, &number, &block)?;
        self.due.insert((Instant::now() + pause.saturating_sub(took), number));
        Ok(Some((task, scan, None)))
    }
}

#[cfg(test)]
mod tests {
    use NodeError::{Busy, Incomplete, Missing, OverBudget, Pruned, Refused, Unreachable};

    use super::*;

    type Failure = fn(String) -> NodeError;

    /// Which of these failures in a row makes the queue give the block up, and with what loss.
    fn given_up(failures: &[Failure], probe_answered: bool) -> Option<(usize, Loss)> {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), 1).unwrap();
        let (mut queue, mut txn) = (Queue::open(&store).unwrap(), store.write().unwrap());
        failures.iter().zip(1..).find_map(|(failure, count)| {
            let scan =
                Scan { failure: Some(failure(String::new())), probe_answered, ..Scan::default() };
            let work = Background::start(move || scan).unwrap();
            queue.under_way.push(Try { task: Task::default(), is_first: false, work });
            while !queue.has_result() {
                std::thread::yield_now();
            }
            let (.., loss) = queue.finished(&mut txn).unwrap().unwrap();
            assert_eq!(queue.waiting(&txn).unwrap(), u64::from(loss.is_none()));
            Some((count, loss?))
        })
    }

    #[test]
    fn a_block_is_given_up_only_after_many_denials_by_a_node_that_serves_the_newest() {
        let cases: [(Failure, _); 3] = [
            (Pruned, (3, Loss::Pruned)),
            (Missing, (10, Loss::Pruned)),
            (Refused, (40, Loss::Refused)),
        ];
        for (failure, expected) in cases {
            assert_eq!(given_up(&[failure; 50], true), Some(expected));
            assert_eq!(given_up(&[failure; 50], false), None);
        }
    }

    #[test]
    fn an_outage_an_overload_or_a_short_answer_never_counts_towards_giving_up() {
        let failures: [Failure; 4] = [Unreachable, Busy, Incomplete, OverBudget];
        for failure in failures {
            assert_eq!(given_up(&[failure; 50], true), None);
        }
        let broken_runs: [Failure; 3] = [Pruned, Pruned, Busy];
        assert_eq!(given_up(&broken_runs.repeat(20), true), None);
    }
}
