//! Compares one sender's transactions with the chain: receipts, used nonces, reorgs and finality.

use std::{
    collections::{HashMap, HashSet},
    sync::Mutex,
};

use alloy_primitives::{B256, U256};
use gaswise_bus::{StageError, now_ms};
use gaswise_chain::NodeError;
use gaswise_schemas::Wei;

use crate::{
    Relay,
    decide::settlement::{Receipt, displace, include, is_ripe, reopen},
    entry::Entry,
    lock,
    market::{Block, Market},
    senders::{Checked, Queue},
    transient,
};

/// A node behind a load balancer may lack the receipts of this many of the newest blocks.
const RECEIPT_LAG_BLOCKS: u64 = 16;

/// The blocks that were read under one head. Many senders need the same few.
#[derive(Default)]
pub struct BlockCache(Mutex<(B256, HashMap<u64, Block>)>);

impl Relay {
    pub(crate) fn check_chain(&self, queue: &mut Queue, market: &Market) -> Result<(), StageError> {
        let Some(head) = market.head else { return Ok(()) };
        let mut entries = queue.entries.clone();
        let outcome = self.compare(queue, &mut entries, market, &head);
        // What was found before an error is kept, or a long queue might never get through.
        self.commit(queue, entries)?;
        outcome.map_err(transient)?;
        queue.checked = Some(Checked { head: head.hash, reorgs: market.reorgs, at_ms: now_ms() });
        Ok(())
    }

    fn compare(
        &self,
        queue: &mut Queue,
        entries: &mut [Entry],
        market: &Market,
        head: &Block,
    ) -> Result<(), NodeError> {
        let now = now_ms();
        let reorged = queue.checked.is_none_or(|checked| checked.reorgs != market.reorgs);
        for entry in entries.iter_mut() {
            if let Some(outcome) = entry.outcome
                && (reorged || is_ripe(entry, head.number, now))
                && (outcome.block > head.number
                    || self.block(outcome.block, head)?.hash != outcome.block_hash)
            {
                queue.mined = queue.mined.min(entry.nonce);
                reopen(entry);
            }
        }
        if entries.iter().any(|entry| entry.outcome.is_none()) {
            queue.mined = self.node.nonce_at(queue.from, head.number)?;
        }
        let first_block = entries.iter().map(|entry| entry.terms.first_block).min().unwrap_or(0);
        let mut newest = None;
        for rivals in entries.chunk_by_mut(|a, b| a.nonce == b.nonce) {
            let is_new =
                rivals[0].nonce < queue.mined && rivals.iter().any(|entry| entry.outcome.is_none());
            let is_last_look = rivals.iter().any(|entry| {
                entry.outcome.is_some_and(|outcome| outcome.winner.is_none())
                    && is_ripe(entry, head.number, now)
            });
            if is_new || is_last_look {
                match self.find_receipt(rivals, market, head)? {
                    Some(receipt) => include(rivals, &receipt, now_ms()),
                    None if is_new => {
                        // A sender who is told "replaced" may pay again, so a missing receipt is not enough.
                        let newest = match &mut newest {
                            Some(newest) => newest,
                            none => none.insert(self.newest_transactions(first_block, head)?),
                        };
                        if let Some(entry) =
                            rivals.iter().find(|entry| newest.contains(&entry.hash))
                        {
                            let cause = format!("the node has no receipt of {} yet", entry.hash);
                            return Err(NodeError::Missing(cause));
                        }
                        displace(rivals, head, now_ms());
                    }
                    None => {}
                }
            }
            for entry in rivals {
                entry.is_final |= is_ripe(entry, head.number, now);
            }
        }
        Ok(())
    }

    /// Of one that was never sent too: its sender may have given it to a node as well.
    fn find_receipt(
        &self,
        rivals: &[Entry],
        market: &Market,
        head: &Block,
    ) -> Result<Option<Receipt>, NodeError> {
        for entry in rivals.iter().rev() {
            let Some(found) = self.node.inclusion(entry.hash)? else { continue };
            let Some(number) = found.block_number.map(|number| number.to::<u64>()) else {
                continue;
            };
            let block = self.block(number, head)?;
            if found.block_hash != Some(block.hash) {
                continue;
            }
            let first = match self.block(entry.terms.first_block.min(number), head) {
                Err(NodeError::Pruned(_)) => block,
                other => other?,
            };
            let wei = |amount: U256| Wei(amount.saturating_to());
            return Ok(Some(Receipt {
                hash: entry.hash,
                block,
                built_at_ms: market.time_of(&block),
                gas_used: found.gas_used.to(),
                price: found.effective_gas_price.map(wei),
                l1_fee: wei(found.l1_fee.unwrap_or_default()),
                reverted: found.status.is_some_and(|status| status.is_zero()),
                first_base_fee: first.base_fee,
            }));
        }
        Ok(None)
    }

    /// The transactions of the blocks whose receipts may lag, from block `first` on.
    fn newest_transactions(&self, first: u64, head: &Block) -> Result<HashSet<B256>, NodeError> {
        let first = first.clamp(head.number.saturating_sub(RECEIPT_LAG_BLOCKS), head.number);
        let headers = self.node.headers(first..=head.number)?;
        if headers.last().map(|header| header.hash) != Some(head.hash) {
            return Err(NodeError::Missing(format!("a reorg has dropped block {}", head.number)));
        }
        Ok(headers.into_iter().flat_map(|header| header.transactions).collect())
    }

    fn block(&self, number: u64, head: &Block) -> Result<Block, NodeError> {
        if number == head.number {
            return Ok(*head);
        }
        let cached = lock(&self.blocks.0);
        if let Some(block) = cached.1.get(&number).filter(|_| cached.0 == head.hash) {
            return Ok(*block);
        }
        drop(cached);
        let block = Block::from(&self.node.headers(number..=number)?[0]);
        let mut cached = lock(&self.blocks.0);
        if cached.0 != head.hash {
            *cached = (head.hash, HashMap::new());
        }
        cached.1.insert(number, block);
        Ok(block)
    }
}
