//! Finds where the node's chain parts from the one that was published.

use gaswise_bus::StageError;
use gaswise_chain::{Node, NodeError, NodeHeader};

use crate::{
    CursorStore,
    cursor::{Cursor, REORG_BLOCKS},
    transient,
};

/// The newest published block that is still on the chain of `block`, which is on the new branch.
pub fn common_ancestor(
    cursor: &Cursor,
    store: &CursorStore,
    node: &Node,
    block: &NodeHeader,
) -> Result<u64, StageError> {
    let kept = Vec::from_iter(cursor.hashes.range(..block.row.number).rev());
    let is_shared = |index: usize| {
        let (&number, &hash) = kept[index];
        let on_chain = match number + 1 == block.row.number {
            true => block.parent_hash,
            false => node.headers(number..=number).map_err(transient)?[0].hash,
        };
        Ok(on_chain == hash)
    };
    if let Some(index) = first_that_holds(kept.len(), is_shared)? {
        return Ok(*kept[index].0);
    }
    store.check_genesis(node)?;
    let oldest = cursor.hashes.keys().next().copied().unwrap_or_default();
    let tip = cursor.tip.unwrap_or_default();
    let cause = if oldest == 0 {
        "the node has another genesis block than before, so this is a new chain".into()
    } else if cursor.first_hashed == Some(oldest) {
        // Below a first start's headers lies fee history, which has no hashes to compare.
        return Ok((oldest - 1).min(tip.saturating_sub(REORG_BLOCKS)));
    } else {
        format!(
            "a reorg replaced blocks {oldest} to {tip}, and perhaps older ones, whose hashes are no longer kept; if the node is right"
        )
    };
    Err(StageError::Fatal(format!("{cause}, choose another --data-dir (and --topic-prefix)")))
}

/// The node's block at the newest published height, if it is another one. Across a gap, no parent
/// hash would show that.
pub fn replaced_tip(cursor: &Cursor, node: &Node) -> Result<Option<NodeHeader>, StageError> {
    let Some((&number, &hash)) = cursor.hashes.last_key_value() else { return Ok(None) };
    match node.headers(number..=number) {
        Ok(mut headers) => Ok(headers.pop().filter(|header| header.hash != hash)),
        Err(NodeError::Missing(_) | NodeError::Pruned(_) | NodeError::Refused(_)) => Ok(None),
        Err(other) => Err(transient(other)),
    }
}

/// The lowest index below `count` at which `holds` does, given that it holds at all higher ones.
/// Low indices are tried first: most reorgs are shallow, and a node may lack old headers.
fn first_that_holds(
    count: usize,
    mut holds: impl FnMut(usize) -> Result<bool, StageError>,
) -> Result<Option<usize>, StageError> {
    let (mut low, mut high) = (0, count);
    while low < high {
        let index = if high == count { (2 * low).min(count - 1) } else { low.midpoint(high) };
        if holds(index)? { high = index } else { low = index + 1 }
    }
    Ok((high < count).then_some(high))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fork_is_found_at_every_depth_in_few_calls() {
        for depth in 0..=4097 {
            let mut calls = 0;
            let found = first_that_holds(4097, |index| {
                calls += 1;
                Ok(index >= depth)
            });
            assert_eq!(found.unwrap(), (depth < 4097).then_some(depth));
            assert!(calls <= 24, "{calls} calls for depth {depth}");
        }
    }
}
