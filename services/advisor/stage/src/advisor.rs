//! Handles the records of `blocks`.

use std::path::Path;

use gaswise_bus::{Context, Record, Stage, StageError, Step};
use gaswise_schemas::{
    Topic, Wei,
    block::{BlockEvent, Header},
};
use gaswise_store::{RwTxn, Store};
use gaswise_timing::{
    Quote, STALE_BLOCKS, Tip,
    live::{Live, Plan, Settings, TRAINING_BLOCKS},
};

use crate::{
    FORMAT,
    metrics::METRICS,
    refits::{REFIT_BLOCKS, Refits},
    tables::{Progress, Readings, STATE, Tables, read_all},
};

/// Catching up decides only on this many blocks below the head, which start the scoreboard.
const DECIDED_BACKLOG: u64 = 2048;
/// A training range stays whole for as long as its fit is in force.
const KEPT_BLOCKS: usize = TRAINING_BLOCKS + 2 * REFIT_BLOCKS as usize;
/// The newest header is looked for among this many records, which all chains share.
const RECENT_RECORDS: u32 = 4096;
/// Older blocks are dropped this many at a time.
const DROPPED_AT_ONCE: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AdvisorOptions {
    /// Records of other chains are ignored.
    pub chain_id: u64,
    /// The tip to advise when the source suggests none, as on a replay.
    pub tip_wei: u64,
    /// How many blocks before a deadline the advice turns to submit.
    pub margin_blocks: u32,
    /// Decide on, and score, blocks long past too. Advice is still published only near the head.
    pub decide_every_block: bool,
}

impl AdvisorOptions {
    /// A tip of 1.5 gwei and a margin of three blocks.
    pub fn new(chain_id: u64) -> Self {
        let Settings { tip_wei, margin_blocks } = Settings::default();
        Self { chain_id, tip_wei, margin_blocks, decide_every_block: false }
    }
}

/// One chain's advisor.
pub struct Advisor {
    options: AdvisorOptions,
    tables: Tables,
    live: Live,
    progress: Progress,
    readings: Readings,
    refits: Refits,
    /// This step has handled a record.
    changed: bool,
    lag_blocks: u64,
    /// The offset and number of the newest header at start-up. An older header's own `head` is
    /// only what the listener knew then.
    newest_at_start: (i64, u64),
}

impl Advisor {
    /// Opens or creates the advisor's state in `folder`. Run it by `gaswise_bus::follow`, with this store.
    pub fn open(folder: &Path, options: AdvisorOptions) -> Result<(Store, Self), StageError> {
        let store = Store::open(folder, FORMAT)?;
        store.pin("chain", &options.chain_id.to_string())?;
        let tables = Tables::open(&store)?;
        let txn = store.read()?;
        let history = read_all(tables.history, &txn)?;
        let progress = tables.progress.get(&txn, STATE)?.unwrap_or_default();
        let ledger = tables.ledger.get(&txn, STATE)?.unwrap_or_default();
        let readings = tables.readings.get(&txn, STATE)?.unwrap_or_default();
        drop(txn);

        let settings = Settings { tip_wei: options.tip_wei, margin_blocks: options.margin_blocks };
        let (refits, plan) =
            Refits::resume(&folder.join("fits"), settings, &progress.schedule, &history)?;
        let live = Live::new(settings, history, plan, ledger);
        Ok((
            store,
            Self {
                options,
                tables,
                live,
                progress,
                readings,
                refits,
                changed: false,
                lag_blocks: 0,
                newest_at_start: (0, 0),
            },
        ))
    }

    fn grow(&mut self, header: &Header, head: u64, step: &mut Step) -> Result<(), StageError> {
        let quote = quote_after(header)?;
        // A header may follow the same block's fee history, which has no time.
        let untimed = |newest: &Quote| newest.block == quote.block && newest.parent_time.is_none();
        if quote.parent_time.is_some() && self.live.history().last().is_some_and(untimed) {
            self.live.truncate(header.number);
        }
        if self.live.history().last().is_some_and(|newest| newest.block >= quote.block) {
            return Ok(());
        }
        self.readings.tips.observe(header);
        self.readings.clock_offset_s = header.clock_offset_s;
        let quote = self.tipped(quote);
        self.live.push(quote);
        self.tables.history.put(&mut step.txn, &quote.block, &quote)?;
        let behind = header.head.max(head).saturating_sub(header.number);
        self.lag_blocks = behind;
        if behind > DECIDED_BACKLOG && !self.options.decide_every_block {
            self.progress.decided = None;
            return Ok(());
        }
        self.advise(header, behind <= STALE_BLOCKS, step)
    }

    /// Withdraws advice by advising again on the newest block that survives.
    fn roll_back(
        &mut self,
        to_block: u64,
        publish: bool,
        step: &mut Step,
    ) -> Result<(), StageError> {
        let last = to_block.saturating_add(1);
        if self.live.history().last().is_none_or(|newest| newest.block <= last) {
            return Ok(());
        }
        self.live.truncate(last);
        self.readings.tips.roll_back(to_block);
        for table in [self.tables.history, self.tables.backfill] {
            table.delete_range(&mut step.txn, &(last + 1..))?;
        }
        let (decided, newest) = (self.progress.decided, self.live.history().last().copied());
        if self.progress.schedule.reaches_past(newest.map_or(0, |quote| quote.block)) {
            self.refits.discard(&mut self.progress.schedule);
            self.live.adopt(Plan::default());
            self.progress.decided = None;
        }
        let (Some((source, received_at_ms)), Some(quote)) = (decided, newest) else {
            return Ok(());
        };
        let header = Header {
            chain_id: self.options.chain_id,
            number: quote.block - 1,
            timestamp: quote.parent_time,
            clock_offset_s: self.readings.clock_offset_s,
            next_base_fee_wei: Wei(quote.base_fee_wei.into()),
            gas_used_ratio: quote.parent_gas_ratio,
            head: to_block,
            source,
            received_at_ms,
            ..Header::default()
        };
        self.advise(&header, publish, step)
    }

    fn tip(&self) -> Tip {
        self.readings.tips.advise(self.options.chain_id, self.options.tip_wei)
    }

    /// A fit takes its tip from its newest quote.
    fn tipped(&self, quote: Quote) -> Quote {
        Quote { parent_tip_wei: Some(self.tip().usual_wei), ..quote }
    }

    fn backfill(&mut self, header: &Header, txn: &mut RwTxn) -> Result<(), StageError> {
        let quote = self.tipped(quote_after(header)?);
        let history = self.live.history();
        let is_news = match history.binary_search_by_key(&quote.block, |known| known.block) {
            Ok(index) => history[index].parent_time.is_none() && quote.parent_time.is_some(),
            Err(index) => index < history.len() && history.len() - index < KEPT_BLOCKS,
        };
        if is_news {
            self.tables.backfill.put(txn, &quote.block, &quote)?;
        }
        Ok(())
    }

    fn advise(
        &mut self,
        header: &Header,
        publish: bool,
        step: &mut Step,
    ) -> Result<(), StageError> {
        let block = header.number + 1;
        let resumes =
            self.progress.decided.replace((header.source, header.received_at_ms)).is_none();
        // After skipping far, there is no advice that waiting for a fit could delay.
        let at_once = resumes
            && self.progress.schedule.is_outdated(block)
            && self.start_refit(&mut step.txn)?;
        if at_once || self.progress.schedule.takes_effect(block) {
            self.live.adopt(self.refits.promote(&mut self.progress.schedule)?);
        }
        let indexed = self.refits.nearest(self.live.query())?;
        if let Some(decisions) = self.live.decide(&indexed, self.tip()).filter(|_| publish) {
            let event = self.live.event(decisions, header);
            METRICS.observe(&event);
            step.emit(&event);
        }
        let backfilled = self.tables.backfill.len(&step.txn)? as usize;
        let schedule = &mut self.progress.schedule;
        schedule.due =
            schedule.wants_refit(block, self.live.history().len() + backfilled, backfilled);
        Ok(())
    }

    fn start_refit(&mut self, txn: &mut RwTxn) -> Result<bool, StageError> {
        let older = read_all(self.tables.backfill, txn)?;
        if !older.is_empty() {
            for quote in &older {
                self.tables.history.put(txn, &quote.block, quote)?;
            }
            self.tables.backfill.clear(txn)?;
            self.live.merge(older);
        }
        self.refits.start(&mut self.progress.schedule, self.live.history())
    }

    /// Work that one record leaves to be done before the next, so that its advice goes out first.
    fn do_deferred_work(&mut self, txn: &mut RwTxn) -> Result<(), StageError> {
        if std::mem::take(&mut self.progress.schedule.due) {
            self.start_refit(txn)?;
            self.changed = true;
        }
        let history = self.live.history();
        if history.len() >= KEPT_BLOCKS + DROPPED_AT_ONCE {
            let oldest = history[history.len() - KEPT_BLOCKS].block;
            self.live.forget_before(oldest);
            self.tables.history.delete_range(txn, &(..oldest))?;
        }
        Ok(())
    }
}

impl Stage for Advisor {
    fn name(&self) -> &'static str {
        "advisor"
    }

    fn inputs(&self) -> &'static [Topic] {
        &[Topic::Blocks]
    }

    fn prepare(&mut self, context: &Context, _: &Store) -> Result<(), StageError> {
        let ends = context.on_bus(|bus| Ok(bus.ends(&[Topic::Blocks])?))?;
        context.read_to_end(Topic::Blocks, &mut ends.rewound(RECENT_RECORDS), |record| {
            if let Ok(BlockEvent::Header(header)) = record.decode()
                && header.chain_id == self.options.chain_id
                && Quote::after(&header).is_some()
            {
                self.newest_at_start = (record.offset, header.number);
            }
        })
    }

    fn handle(&mut self, record: &Record, step: &mut Step) -> Result<(), StageError> {
        let event: BlockEvent = record.decode()?;
        if event.chain_id() != self.options.chain_id {
            return Ok(());
        }
        // Blocks may come too closely for a step ever to be idle.
        if !std::mem::replace(&mut self.changed, true) {
            self.refits.tidy(&self.progress.schedule);
        }
        self.do_deferred_work(&mut step.txn)?;
        let (offset, number) = self.newest_at_start;
        let later = (record.offset < offset).then_some(number);
        match event {
            BlockEvent::Header(header) => self.grow(&header, later.unwrap_or(0), step),
            BlockEvent::Backfill(header) => self.backfill(&header, &mut step.txn),
            BlockEvent::Rollback { to_block, .. } => {
                self.roll_back(to_block, later.is_none(), step)
            }
        }
    }

    fn flush(&mut self, step: &mut Step) -> Result<(), StageError> {
        if !self.changed {
            self.refits.tidy(&self.progress.schedule);
            self.do_deferred_work(&mut step.txn)?;
        }
        if std::mem::take(&mut self.changed) {
            self.tables.progress.put(&mut step.txn, STATE, &self.progress)?;
            self.tables.readings.put(&mut step.txn, STATE, &self.readings)?;
            self.tables.ledger.put(&mut step.txn, STATE, self.live.ledger())?;
        }
        let chain = [self.options.chain_id.to_string()];
        METRICS.history_blocks.with_label_values(&chain).set(self.live.history().len() as i64);
        METRICS
            .lag_blocks
            .with_label_values(&chain)
            .set(self.lag_blocks.try_into().unwrap_or(i64::MAX));
        Ok(())
    }
}

fn quote_after(header: &Header) -> Result<Quote, StageError> {
    Quote::after(header).ok_or_else(|| {
        StageError::BadInput(format!(
            "block {} has a number, base fee or gas ratio out of range",
            header.number
        ))
    })
}
