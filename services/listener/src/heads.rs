//! Follows a node's head: publishes each header once, fills gaps, and turns reorgs into rollbacks.

use std::time::{Duration, Instant};

use gaswise_bus::{Condition, Context, Message, StageError, now_ms};
use gaswise_chain::{Clock, FeeHistory, Node, NodeError, NodeHeader};
use gaswise_schemas::{
    Wei,
    block::{BlockEvent, BlockRow, BlockSource, Header, clock_trouble},
};
use gaswise_timing::FeeRule;

use crate::{
    CursorStore,
    cursor::Cursor,
    header_of,
    metrics::{METRICS, record_head},
    reorg::{common_ancestor, replaced_tip},
    transient,
};

/// Real headers at a first start: they give the block time, and hashes to find a reorg by.
const FIRST_HEADERS: u64 = 16;
/// Fee history at a first start: enough for the advisor to fit on at once.
const FIRST_HISTORY_BLOCKS: u64 = 16_384;
const BATCH_BLOCKS: u64 = 128;
/// Covers blocks that arrive between the call for the head and the call for its fees.
const FEE_HISTORY_SLACK: u64 = 4;
const ROWS_FOR_FEE_RULE: usize = 512;
/// A WebSocket node is asked this often even when it announces nothing.
const SUBSCRIBED_POLL: Duration = Duration::from_secs(3);
const STALLED_AFTER: Duration = Duration::from_secs(60);
/// A node whose head is more than this many blocks below the published one gets less time.
const LAG_BLOCKS: u64 = 4;
const LAGGING_STALLED_AFTER: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug)]
pub struct HeadOptions {
    /// Where a first start begins. Absent: at the head.
    pub from_block: Option<u64>,
    /// The most blocks that are fetched to close one gap.
    pub max_backfill: u64,
    pub poll_interval: Duration,
    /// Return once the node's head is published.
    pub stop_at_head: bool,
}

/// Runs until a stop is requested. `started` is called once the head has been reached.
pub fn follow_heads(
    context: &Context,
    store: &CursorStore,
    node: &Node,
    options: HeadOptions,
    started: impl FnOnce(),
) -> Result<(), StageError> {
    let cursor = store.load(context)?;
    if let (Some(tip), Some(_)) = (cursor.tip, options.from_block) {
        tracing::info!("going on after block {tip}: --from-block counts only at a first start");
    }
    let chain_id = store.chain_id;
    let mut follower = HeadFollower {
        context,
        store,
        node,
        options,
        chain_id,
        cursor,
        rows: Vec::new(),
        moved: Instant::now(),
        lags: false,
        clock: Clock::default(),
        held_tip: None,
    };
    let mut started = Some(started);
    loop {
        if context.health.persist("node", &context.shutdown, || follower.advance())?
            == Progress::AtHead
        {
            if let Some(started) = started.take() {
                tracing::info!(
                    "following chain {chain_id} from block {}",
                    follower.cursor.tip.unwrap_or(0)
                );
                started();
                store.note_genesis(node)?;
            }
            if options.stop_at_head {
                return Ok(());
            }
            follower.notice_a_stall();
            node.wait_for_head(options.poll_interval, options.poll_interval.max(SUBSCRIBED_POLL));
        }
    }
}

#[derive(PartialEq)]
enum Progress {
    AtHead,
    Behind,
}

struct HeadFollower<'a> {
    context: &'a Context,
    store: &'a CursorStore,
    node: &'a Node,
    options: HeadOptions,
    chain_id: u64,
    cursor: Cursor,
    /// Recent rows, to infer the fee rule from where the node has no fee history.
    rows: Vec<BlockRow>,
    /// When the last header was published.
    moved: Instant,
    lags: bool,
    clock: Clock,
    /// A suggested tip that may come from blocks which are not published yet.
    held_tip: Option<Wei>,
}

impl HeadFollower<'_> {
    fn advance(&mut self) -> Result<Progress, StageError> {
        let head = self.node.head().map_err(transient)?;
        let received_at_ms = now_ms();
        let clock_offset_s = self.read_clock(&head, received_at_ms);
        let newest = head.row.number;
        let lags = self.cursor.tip.is_some_and(|tip| tip.saturating_sub(newest) > LAG_BLOCKS);
        let lagged = std::mem::replace(&mut self.lags, lags);
        if self.cursor.tip.is_some_and(|tip| newest <= tip) {
            // An older head is a lagging node, not a reorg: only a different hash is.
            match self.cursor.hashes.get(&newest) {
                Some(known) if *known != head.hash => return self.roll_back(&head),
                None if lags && !lagged => self.store.check_genesis(self.node)?,
                _ => {}
            }
            return Ok(Progress::AtHead);
        }

        let first = self.first_to_fetch(newest)?;
        let last = newest.min(first + BATCH_BLOCKS - 1);
        // One header more than is published: it states the next base fee.
        let mut fetched = match newest.checked_sub(1) {
            Some(before_head) if first <= before_head => {
                self.node.headers(first..=before_head.min(last + 1)).map_err(transient)?
            }
            _ => Vec::new(),
        };
        fetched.extend((last + 1 >= newest).then_some(head));
        if fetched.windows(2).any(|pair| pair[1].parent_hash != pair[0].hash) {
            return Err(StageError::Transient("the node's blocks do not link up".into()));
        }
        let parent = first.checked_sub(1).and_then(|number| self.cursor.hashes.get(&number));
        if parent.is_some_and(|known| *known != fetched[0].parent_hash) {
            return self.roll_back(&fetched[0]);
        }
        if parent.is_none()
            && let Some(block) = replaced_tip(&self.cursor, self.node)?
        {
            return self.roll_back(&block);
        }

        let mut headers = Vec::new();
        if self.cursor.tip.is_none_or(|tip| first > tip + 1) {
            headers = self.history_before(&fetched[0], newest)?;
        }
        headers.extend(self.with_fees(&fetched, last, newest)?);
        // A first fit, on the older headers, must know the tip.
        headers[0].suggested_tip_wei = headers[headers.len() - 1].suggested_tip_wei;
        for header in &mut headers {
            header.received_at_ms = received_at_ms;
            header.clock_offset_s = header.timestamp.and(clock_offset_s);
        }
        let skipped = self.cursor.tip.map_or(0..0, |tip| tip + 1..first);
        self.publish(headers.into_iter().map(BlockEvent::Header).collect())?;
        if !skipped.is_empty() {
            let (from, to) = (skipped.start, skipped.end - 1);
            tracing::warn!(
                "the gap is longer than --max-backfill, so blocks {from} to {to} are not searched"
            );
            METRICS
                .skipped
                .with_label_values(&[&self.chain_id.to_string(), "headers"])
                .inc_by(first - from);
        }
        Ok(if last == newest { Progress::AtHead } else { Progress::Behind })
    }

    fn first_to_fetch(&self, newest: u64) -> Result<u64, StageError> {
        let HeadOptions { from_block, max_backfill, .. } = self.options;
        let oldest_allowed = newest.saturating_sub(max_backfill);
        match (self.cursor.tip, from_block) {
            (Some(tip), _) if tip + 1 >= oldest_allowed => Ok(tip + 1),
            // Half of the bound, so that a chain which moves on meanwhile does not force a second gap.
            (Some(_), _) => Ok(newest - max_backfill / 2),
            (None, None) => Ok(newest.saturating_sub(FIRST_HEADERS - 1).max(oldest_allowed)),
            (None, Some(from)) if from > newest => Err(StageError::Transient(format!(
                "--from-block {from} is past the node's head, {newest}"
            ))),
            (None, Some(from)) if from < oldest_allowed => Err(StageError::Fatal(format!(
                "--from-block {from} is {} blocks behind the head, and --max-backfill allows {max_backfill}",
                newest - from
            ))),
            (None, Some(from)) => Ok(from),
        }
    }

    /// `block` is on the new branch.
    fn roll_back(&mut self, block: &NodeHeader) -> Result<Progress, StageError> {
        let to_block = common_ancestor(&self.cursor, self.store, self.node, block)?;
        let dropped = self.cursor.tip.unwrap_or(0).saturating_sub(to_block);
        self.publish(vec![BlockEvent::Rollback { chain_id: self.chain_id, to_block }])?;
        tracing::info!("a reorg dropped {dropped} blocks after {to_block}");
        METRICS.reorgs.with_label_values(&[self.chain_id.to_string()]).inc();
        self.rows.clear();
        Ok(Progress::Behind)
    }

    /// The fee history before the first real header, so that the advisor can fit at once.
    fn history_before(&self, first: &NodeHeader, head: u64) -> Result<Vec<Header>, StageError> {
        let (first, tip) = (first.row.number, self.cursor.tip);
        let missing = first.saturating_sub(tip.map_or(0, |tip| tip + 1));
        if missing == 0 {
            return Ok(Vec::new());
        }
        // Up to `first` itself, whose base fee is the next one of the block before.
        let mut history = self.if_offered(self.node.newest_fee_page(first))?;
        self.node.extend_fee_history(&mut history, FIRST_HISTORY_BLOCKS.min(missing + 1));
        history.retain(|block| block.number < first && Some(block.number) > tip);
        Ok(history.iter().map(|block| block.header(self.chain_id, head)).collect())
    }

    /// Adds tips and next base fees to the fetched headers up to `last`.
    fn with_fees(
        &mut self,
        fetched: &[NodeHeader],
        last: u64,
        head: u64,
    ) -> Result<Vec<Header>, StageError> {
        let count = last - fetched[0].row.number + 1;
        let suggested = self.node.suggested_tip().ok().flatten();
        // At the head, ask for "latest": some nodes end any history with the present next base fee.
        let history =
            self.node.fee_history(count + FEE_HISTORY_SLACK, (last < head).then_some(last));
        let history = self.if_offered(history)?;
        // The advisor must see the blocks that a suggestion comes from before it sees the suggestion.
        let is_early = history.last().is_some_and(|fees| fees.number > head);
        let held = std::mem::replace(&mut self.held_tip, suggested.filter(|_| is_early));
        let suggested = if is_early { held } else { suggested };
        let tips = self.node.tips_paid(&fetched[..count as usize], &history);
        let mut headers = Vec::new();
        for (index, (block, tips)) in fetched.iter().zip(tips).enumerate() {
            if self.rows.len() >= 2 * ROWS_FOR_FEE_RULE {
                self.rows.drain(..ROWS_FOR_FEE_RULE);
            }
            self.rows.push(block.row);
            let fees = history.iter().find(|fees| fees.is_of(block));
            let next_base_fee_wei = match (fetched.get(index + 1), fees) {
                (Some(next), _) => Wei(next.row.base_fee_wei.into()),
                (None, Some(fees)) => fees.next_base_fee_wei,
                (None, None) => {
                    Wei(FeeRule::infer(&self.rows).next_base_fee_wei(&block.row).into())
                }
            };
            let header =
                header_of(self.chain_id, &block.row, next_base_fee_wei, head, BlockSource::Node);
            headers.push(Header {
                hash: Some(block.hash),
                suggested_tip_wei: suggested.filter(|_| block.row.number == last),
                ..header.with_tips(tips)
            });
        }
        Ok(headers)
    }

    /// Headers go out without it if the node refuses, or takes too long.
    fn if_offered(
        &self,
        history: Result<Vec<FeeHistory>, NodeError>,
    ) -> Result<Vec<FeeHistory>, StageError> {
        match history {
            Err(cause) if !matches!(cause, NodeError::OverBudget(_)) => {
                self.context.health.report("fee-history", Condition::Degraded(cause.to_string()));
                Ok(Vec::new())
            }
            other => {
                other.inspect(|_| self.context.health.recover("fee-history")).map_err(transient)
            }
        }
    }

    fn publish(&mut self, events: Vec<BlockEvent>) -> Result<(), StageError> {
        self.store.own_headers.note(&events);
        self.context.publish(&events.iter().map(Message::of).collect::<Vec<_>>())?;
        events.iter().for_each(|event| self.cursor.apply(event));
        if let Some(BlockEvent::Header(header)) = events.last() {
            record_head(header);
            self.moved = Instant::now();
            self.context.health.recover("head");
        }
        Ok(())
    }

    fn read_clock(&mut self, head: &NodeHeader, now_ms: u64) -> Option<i64> {
        let offset_s = self.clock.offset_s(self.node, head, now_ms);
        match offset_s.and_then(clock_trouble) {
            Some(cause) => self.context.health.report("clock", Condition::Degraded(cause)),
            None => self.context.health.recover("clock"),
        }
        offset_s
    }

    fn notice_a_stall(&mut self) {
        if self.moved.elapsed() > if self.lags { LAGGING_STALLED_AFTER } else { STALLED_AFTER } {
            let tip = self.cursor.tip.unwrap_or(0);
            self.context
                .health
                .report("head", Condition::Degraded(format!("the node has no block after {tip}")));
            self.node.try_another();
            self.moved = Instant::now();
        }
    }
}
