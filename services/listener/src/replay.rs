//! Publishes a block file as if its blocks were arriving.

use gaswise_bus::{Context, Message, StageError};
use gaswise_schemas::{
    Wei,
    block::{BlockEvent, BlockRow, BlockSource},
};
use gaswise_timing::FeeRule;

use crate::{CursorStore, header_of, metrics::record_head};

const BATCH_BLOCKS: usize = 4096;

/// Publishes the sorted `rows` that the topic does not have yet.
pub fn replay(
    context: &Context,
    cursor: &CursorStore,
    rows: &[BlockRow],
) -> Result<(), StageError> {
    let Some(head) = rows.last().map(|row| row.number) else { return Ok(()) };
    let tip = cursor.load(context)?.tip;
    let first = rows.partition_point(|row| Some(row.number) <= tip);
    match tip {
        Some(tip) if tip > head => {
            return Err(StageError::Fatal(format!(
                "the file ends at block {head}, but this pipeline has already seen block {tip}; choose another --data-dir or --topic-prefix"
            )));
        }
        Some(tip) => {
            tracing::info!("going on after block {tip}, with {} blocks left", rows.len() - first)
        }
        None => tracing::info!("replaying {} blocks, up to {head}", rows.len()),
    }

    for start in (first..rows.len()).step_by(BATCH_BLOCKS) {
        let batch = start..rows.len().min(start + BATCH_BLOCKS);
        let header = |index| {
            header_of(
                cursor.chain_id,
                &rows[index],
                next_base_fee(rows, index),
                head,
                BlockSource::Replay,
            )
        };
        let messages: Vec<Message> =
            batch.clone().map(|index| Message::of(&BlockEvent::Header(header(index)))).collect();
        context.publish(&messages)?;
        record_head(&header(batch.end - 1));
    }
    Ok(())
}

/// From the next row. Before a gap and at the end, from the fee rule of the rows so far.
fn next_base_fee(rows: &[BlockRow], index: usize) -> Wei {
    let row = &rows[index];
    let stated = rows
        .get(index + 1)
        .filter(|next| next.number == row.number + 1)
        .map(|next| next.base_fee_wei);
    Wei(stated.unwrap_or_else(|| FeeRule::infer(&rows[..=index]).next_base_fee_wei(row)).into())
}
