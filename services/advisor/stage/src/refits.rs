//! Runs refits in the background. Each starts at one block and takes effect at a later one, both
//! fixed by the chain alone, so how long it takes changes no decision.

use std::{
    fs,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    thread::{self, JoinHandle},
    time::Instant,
};

use gaswise_bus::StageError;
use gaswise_store::StoreError;
use gaswise_timing::{
    Neighbour, Quote, State, block_time_s,
    live::{Fit, LEAST_FIT_BLOCKS, Plan, Settings, TRAINING_BLOCKS},
};
use serde::{Deserialize, Serialize};

use crate::{generation::Generation, metrics::METRICS};

/// A refit starts at each multiple of this height: daily on Ethereum.
pub(crate) const REFIT_BLOCKS: u64 = 7200;
/// While history is short, one also starts whenever it has grown by this fraction.
const GROWTH_DIVISOR: usize = 4;
/// A range ends this far below the newest block, out of the reach of usual reorgs.
const UNFITTED_BLOCKS: usize = 64;
/// A refit has this many blocks to finish in, or this many seconds if that is more.
const ALLOWANCE: (u64, f64) = (32, 60.0);

/// Which fit is in force, and which comes next.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Schedule {
    current: Option<Range>,
    /// With the block at which it takes effect.
    next: Option<(Range, u64)>,
    started: u64,
    /// A refit is to start before the next record.
    pub due: bool,
}

/// The blocks of one fit.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Range {
    /// The name of its generation's folder.
    id: u64,
    blocks: RangeInclusive<u64>,
    count: usize,
}

impl Schedule {
    /// Whether the fit in force is missing, or too old to bridge the wait for another.
    pub fn is_outdated(&self, block: u64) -> bool {
        self.current.as_ref().is_none_or(|range| block > range.blocks.end() + REFIT_BLOCKS)
    }

    /// Whether a fit has seen blocks after this one.
    pub fn reaches_past(&self, block: u64) -> bool {
        self.ranges().any(|range| *range.blocks.end() >= block)
    }

    pub fn takes_effect(&self, block: u64) -> bool {
        self.next.as_ref().is_some_and(|(_, effective)| *effective <= block)
    }

    /// `known` counts the history and the backfill that waits to join it.
    pub fn wants_refit(&self, block: u64, known: usize, backfilled: usize) -> bool {
        let usable = known.saturating_sub(UNFITTED_BLOCKS).min(TRAINING_BLOCKS);
        let wanted = self.current.as_ref().is_none_or(|Range { blocks, count, .. }| {
            let past_multiple =
                block / REFIT_BLOCKS > (blocks.end() + REFIT_BLOCKS / 2) / REFIT_BLOCKS;
            past_multiple || usable.max(count + backfilled) >= count + count / GROWTH_DIVISOR
        });
        wanted && self.next.is_none() && usable >= LEAST_FIT_BLOCKS
    }

    fn ranges(&self) -> impl Iterator<Item = &Range> {
        self.current.iter().chain(self.next.as_ref().map(|(range, _)| range))
    }
}

type Built = Result<(Generation, Plan), StoreError>;

/// The generation in force, and the thread that builds the next.
pub(crate) struct Refits {
    folder: PathBuf,
    settings: Settings,
    current: Option<Generation>,
    building: Option<JoinHandle<Built>>,
    /// Folders of other generations may be left.
    untidy: bool,
}

impl Refits {
    /// Takes up a stored schedule, and gives the plan in force.
    pub fn resume(
        folder: &Path,
        settings: Settings,
        schedule: &Schedule,
        history: &[Quote],
    ) -> Result<(Self, Plan), StageError> {
        let mut refits =
            Self { folder: folder.into(), settings, current: None, building: None, untidy: true };
        let mut plan = Plan::default();
        if let Some(range) = &schedule.current {
            refits.build(range, history)?;
            plan = refits.finish()?;
        }
        if let Some((range, _)) = &schedule.next {
            refits.build(range, history)?;
        }
        Ok((refits, plan))
    }

    /// Starts a fit in place of any that is running, unless history is too short.
    pub fn start(
        &mut self,
        schedule: &mut Schedule,
        history: &[Quote],
    ) -> Result<bool, StageError> {
        let end = history.len().saturating_sub(UNFITTED_BLOCKS);
        let quotes = &history[end.saturating_sub(TRAINING_BLOCKS)..end];
        if quotes.len() < LEAST_FIT_BLOCKS {
            return Ok(false);
        }
        schedule.started += 1;
        let blocks = quotes[0].block..=quotes[quotes.len() - 1].block;
        let range = Range { id: schedule.started, blocks, count: quotes.len() };
        let allowance = ALLOWANCE.0.max((ALLOWANCE.1 / block_time_s(&history[end..])) as u64);
        self.build(&range, history)?;
        schedule.next = Some((range, history[history.len() - 1].block + allowance));
        Ok(true)
    }

    /// Puts the next fit in force. Only blocks that come faster than a chain's have to wait for it.
    pub fn promote(&mut self, schedule: &mut Schedule) -> Result<Plan, StageError> {
        schedule.current = schedule.next.take().map(|(range, _)| range);
        self.finish()
    }

    /// Withdraws every fit.
    pub fn discard(&mut self, schedule: &mut Schedule) {
        *schedule = Schedule { started: schedule.started, ..Schedule::default() };
        (self.current, self.untidy) = (None, true);
        self.abandon();
    }

    pub fn nearest(&self, query: Option<State>) -> Result<Vec<Neighbour>, StoreError> {
        match (&self.current, query) {
            (Some(generation), Some(query)) => generation.nearest(&query),
            _ => Ok(Vec::new()),
        }
    }

    /// Deletes the generations that a committed schedule no longer names.
    pub fn tidy(&mut self, schedule: &Schedule) {
        if !std::mem::take(&mut self.untidy) {
            return;
        }
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let id = entry.file_name().to_str().and_then(|name| name.parse::<u64>().ok());
            if id.is_some_and(|id| schedule.ranges().all(|range| range.id != id))
                && let Err(cause) = fs::remove_dir_all(entry.path())
            {
                tracing::warn!("advisor: cannot delete {}: {cause}", entry.path().display());
            }
        }
    }

    fn build(&mut self, range: &Range, history: &[Quote]) -> Result<(), StageError> {
        self.abandon();
        let Range { id, blocks, .. } = range.clone();
        let quotes: Vec<Quote> =
            history.iter().filter(|quote| blocks.contains(&quote.block)).copied().collect();
        let (folder, settings) = (self.folder.join(id.to_string()), self.settings);
        let work = move || {
            let started = Instant::now();
            let built =
                Generation::open_or_build(&folder, *blocks.end(), || Fit::new(&quotes, settings));
            METRICS.refit_seconds.observe(started.elapsed().as_secs_f64());
            tracing::debug!("advisor: the fit on blocks {blocks:?} took {:.1?}", started.elapsed());
            built
        };
        let thread = thread::Builder::new().name("refit".into()).spawn(work);
        self.building = Some(
            thread.map_err(|cause| StageError::Fatal(format!("cannot start a refit: {cause}")))?,
        );
        Ok(())
    }

    fn finish(&mut self) -> Result<Plan, StageError> {
        let built = self.building.take().and_then(|thread| thread.join().ok());
        let (generation, plan) =
            built.ok_or_else(|| StageError::Fatal("a refit failed".into()))??;
        (self.current, self.untidy) = (Some(generation), true);
        Ok(plan)
    }

    /// Waits for the thread, which holds its folder's lock.
    fn abandon(&mut self) {
        drop(self.building.take().map(JoinHandle::join));
    }
}

impl Drop for Refits {
    fn drop(&mut self) {
        self.abandon();
    }
}
