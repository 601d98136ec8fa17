//! The listener: a node or a block file in, the `blocks`, `deployments`, `usage` and `samples` topics out.
//!
//! It knows nothing of fee policies, explorers or audits.

mod backfill;
mod cursor;
mod deployments;
mod heads;
mod metrics;
mod reorg;
mod replay;
mod second_listener;

pub use backfill::backfill;
pub use cursor::CursorStore;
pub use deployments::{Blocks, DeploymentScanner, Discovery, Request, ScanOptions};
use gaswise_bus::StageError;
use gaswise_chain::NodeError;
use gaswise_schemas::{
    Wei,
    block::{BlockRow, BlockSource, Header},
};
pub use heads::{HeadOptions, follow_heads};
pub use replay::replay;
pub use second_listener::watch_for_second_listener;

/// Every failure of a node is transient, since it can be fixed without restarting the listener.
fn transient(error: NodeError) -> StageError {
    StageError::Transient(error.to_string())
}

fn header_of(
    chain_id: u64,
    row: &BlockRow,
    next_base_fee_wei: Wei,
    head: u64,
    source: BlockSource,
) -> Header {
    Header {
        chain_id,
        head,
        source,
        received_at_ms: gaswise_bus::now_ms(),
        ..Header::of_row(row, next_base_fee_wei)
    }
}
