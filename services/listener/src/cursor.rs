//! How far the listener has come. The `blocks` topic is the record; the store only saves reading all of it.

use std::{collections::BTreeMap, path::Path, time::Duration};

use alloy_primitives::B256;
use gaswise_bus::{Context, Positions, StageError};
use gaswise_chain::{Node, Spent};
use gaswise_schemas::{
    Topic, Wei,
    block::{BlockEvent, Header},
};
use gaswise_store::{Database, Json, Store, heed::types::Str};
use serde::{Deserialize, Serialize};

use crate::second_listener::OwnHeaders;

const FORMAT_VERSION: u32 = 1;
/// The deepest reorg that is repaired: hashes and creations are kept this far back.
pub const REORG_BLOCKS: u64 = 4096;
const GENESIS: &str = "genesis block";
const SAVE_SPENT_EVERY: Duration = Duration::from_secs(10);
const SAVES_PER_CHECKPOINT: u32 = 60;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cursor {
    /// The newest block on the topic.
    pub tip: Option<u64>,
    pub hashes: BTreeMap<u64, B256>,
    /// The oldest block that was published with a hash, if that is known.
    #[serde(default)]
    pub first_hashed: Option<u64>,
    /// The number and base fee of the oldest block from which every header has its time.
    pub timed_from: Option<(u64, Wei)>,
}

impl Cursor {
    pub fn apply(&mut self, event: &BlockEvent) {
        let reaches =
            |header: &Header| header.timestamp.map(|_| (header.number, header.base_fee_wei));
        match event {
            BlockEvent::Header(header) => {
                let after_gap = self.tip.is_some_and(|tip| header.number > tip.saturating_add(1));
                if after_gap || self.timed_from.is_none_or(|(from, _)| header.number <= from) {
                    self.timed_from = reaches(header);
                }
                self.tip = self.tip.max(Some(header.number));
                if let Some(hash) = header.hash {
                    if self.hashes.is_empty() {
                        self.first_hashed = Some(header.number);
                    }
                    self.hashes.insert(header.number, hash);
                    let oldest = header.number.saturating_sub(REORG_BLOCKS);
                    while let Some(kept) = self.hashes.first_entry().filter(|e| *e.key() < oldest) {
                        kept.remove();
                    }
                }
            }
            BlockEvent::Backfill(header) => {
                if self
                    .timed_from
                    .is_some_and(|(from, _)| from.checked_sub(1) == Some(header.number))
                {
                    self.timed_from = reaches(header).or(self.timed_from);
                }
            }
            BlockEvent::Rollback { to_block, .. } => {
                self.tip = self.tip.min(Some(*to_block));
                self.hashes.retain(|number, _| number <= to_block);
            }
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Checkpoint {
    cursor: Cursor,
    positions: Positions,
}

/// The listener's folder.
#[derive(Clone)]
pub struct CursorStore {
    pub(crate) chain_id: u64,
    pub(crate) own_headers: OwnHeaders,
    store: Store,
    checkpoints: Database<Str, Json<Checkpoint>>,
    spent: Database<Str, Json<Spent>>,
}

impl CursorStore {
    pub fn open(folder: &Path, chain_id: u64) -> Result<Self, StageError> {
        let store = Store::open(folder, FORMAT_VERSION)?;
        store.pin("chain", &chain_id.to_string())?;
        crate::metrics::start_counters(chain_id);
        Ok(Self {
            chain_id,
            own_headers: OwnHeaders::default(),
            checkpoints: store.table("checkpoint")?,
            spent: store.table("spent")?,
            store,
        })
    }

    /// The cursor at the end of the topic, even if the process was killed right after a publish.
    pub(crate) fn load(&self, context: &Context) -> Result<Cursor, StageError> {
        context.claim(&self.store)?;
        let mut checkpoint =
            self.checkpoints.get(&*self.store.read()?, "newest")?.unwrap_or_default();
        let Checkpoint { cursor, positions } = &mut checkpoint;
        context.read_to_end(Topic::Blocks, positions, |record| {
            // Malformed records are the business of the stages that need them.
            if let Some(event) =
                record.decode::<BlockEvent>().ok().filter(|event| event.chain_id() == self.chain_id)
            {
                cursor.apply(&event);
            }
        })?;
        let mut txn = self.store.write()?;
        self.checkpoints.put(&mut txn, "newest", &checkpoint)?;
        txn.commit()?;
        Ok(checkpoint.cursor)
    }

    pub(crate) fn note_genesis(&self, node: &Node) -> Result<(), StageError> {
        if self.store.pinned(GENESIS)?.is_some() { Ok(()) } else { self.check_genesis(node) }
    }

    /// Tells a development chain that was started from scratch from a node that is far behind. Not
    /// every node has block 0.
    pub(crate) fn check_genesis(&self, node: &Node) -> Result<(), StageError> {
        let Ok(hash) = node.genesis_hash() else { return Ok(()) };
        Ok(self.store.pin(GENESIS, &hash.to_string())?)
    }

    /// Counts the calls made today before a restart against the node's budget.
    pub fn restore_spent(&self, node: &Node) -> Result<(), StageError> {
        node.count_spent(self.spent.get(&*self.store.read()?, "today")?.unwrap_or_default());
        Ok(())
    }

    /// Saves the node's spent calls, and now and then the cursor, until a stop is requested.
    pub fn keep(&self, context: &Context, node: &Node) -> Result<(), StageError> {
        for round in 1.. {
            let stopping = context.shutdown.sleep(SAVE_SPENT_EVERY);
            let mut txn = self.store.write()?;
            self.spent.put(&mut txn, "today", &node.spent())?;
            txn.commit()?;
            if stopping {
                break;
            }
            if round % SAVES_PER_CHECKPOINT == 0 {
                self.load(context)?;
            }
        }
        Ok(())
    }
}
