//! Blocks: the `blocks` topic, and the rows of a block file.

use alloy_primitives::B256;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Event, Topic, Wei};

/// One row of a block file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockRow {
    pub number: u64,
    /// Unix seconds.
    pub timestamp: Option<u64>,
    pub base_fee_wei: u64,
    pub gas_used: u64,
    pub gas_limit: u64,
}

/// A record of the `blocks` topic. Any record may arrive twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum BlockEvent {
    /// The chain grew. Numbers rise, by more than one only where the source has a gap.
    Header(Header),
    /// A header from before the newest one, fetched in the background as training history.
    Backfill(Header),
    /// A reorg dropped every block above `to_block`.
    Rollback { chain_id: u64, to_block: u64 },
}

/// What fee timing needs to know of a block.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Header {
    pub chain_id: u64,
    pub number: u64,
    /// Absent on a replay and in fee history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub hash: Option<B256>,
    /// Unix seconds. Absent in fee history, and in a file without times.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timestamp: Option<u64>,
    pub base_fee_wei: Wei,
    /// The base fee of block `number + 1`, which this header fixes.
    pub next_base_fee_wei: Wei,
    /// Gas used over the gas limit.
    pub gas_used_ratio: f64,
    /// The median tip paid in the block. Absent on a replay and for an empty block.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tip_wei: Option<Wei>,
    /// The newest block that the listener knew of: the node's head, or a file's last row.
    pub head: u64,
    pub source: BlockSource,
    /// When the listener got the header, in Unix milliseconds.
    pub received_at_ms: u64,
}

/// Where a header came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum BlockSource {
    Node,
    Replay,
}

impl BlockEvent {
    pub fn chain_id(&self) -> u64 {
        match self {
            Self::Header(header) | Self::Backfill(header) => header.chain_id,
            Self::Rollback { chain_id, .. } => *chain_id,
        }
    }
}

impl Event for BlockEvent {
    const TOPIC: Topic = Topic::Blocks;

    fn key(&self) -> String {
        self.chain_id().to_string()
    }
}
