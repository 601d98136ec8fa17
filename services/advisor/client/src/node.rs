//! Advice by the rank rule, straight from a node's fee history.

use std::{collections::BTreeMap, time::Duration};

use gaswise_chain::{FEE_HISTORY_LENGTHS, FeeHistory, Node, NodeError, NodeHeader, NodeLimits};
use gaswise_schemas::{
    advice::AdviceEvent,
    block::{BlockSource, Header},
};
use gaswise_timing::{
    Question, Quote, block_time_s,
    live::{Settings, advise_by_rank},
};

use crate::{AdviceError, now_ms};

/// A long deadline asks for this many of itself in history, within a number of calls.
const HISTORY: (f64, u64) = (6.0, 48);
/// The block time is taken from this many headers.
const TIMED_BLOCKS: u64 = 16;
/// Each update fetches this many known blocks again, in case a reorg replaced them.
const REORG_BLOCKS: u64 = 8;
/// The head is polled this many times a block, within these pauses in seconds.
const POLLING: (f64, f64, f64) = (12.0, 0.2, 1.0);

pub struct RankFromNode {
    node: Node,
    chain_id: Option<u64>,
    headers: BTreeMap<u64, Header>,
    latest: Option<AdviceEvent>,
    /// The most blocks that one call for fee history gives.
    page_blocks: u64,
}

impl RankFromNode {
    /// Later URLs take over when the first fails. A node on another chain than `chain_id` is refused.
    pub fn new(urls: &[String], chain_id: Option<u64>) -> Result<Self, AdviceError> {
        let node = Node::new(urls, NodeLimits::default())?;
        let page_blocks = FEE_HISTORY_LENGTHS[0];
        Ok(Self { node, chain_id, headers: BTreeMap::new(), latest: None, page_blocks })
    }

    /// The advice at the node's head.
    pub(crate) fn event(&mut self, question: &Question) -> Result<AdviceEvent, AdviceError> {
        let chain_id = self.node.chain_id()?;
        if let Some(wanted) = self.chain_id.filter(|wanted| *wanted != chain_id) {
            return Err(AdviceError::Refused(format!(
                "the node is on chain {chain_id}, not {wanted}"
            )));
        }
        let head = self.node.head()?;
        // A load-balanced node may answer with an older head.
        let is_known =
            |event: &&AdviceEvent| event.hash == Some(head.hash) || event.block > head.row.number;
        if let Some(event) = self.latest.as_ref().filter(is_known) {
            return Ok(event.clone());
        }
        self.update(chain_id, &head, question)?;
        let headers: Vec<Header> = self.headers.values().cloned().collect();
        let event = advise_by_rank(Settings::default(), &headers)
            .ok_or_else(|| AdviceError::Refused("the node's base fee is out of range".into()))?;
        Ok(self.latest.insert(event).clone())
    }

    pub(crate) fn wait_for_head(&self) {
        let block_time_s = self.latest.as_ref().map_or(f64::MAX, |event| event.block_time_s);
        let pause = Duration::from_secs_f64((block_time_s / POLLING.0).clamp(POLLING.1, POLLING.2));
        self.node.wait_for_head(pause, 3 * pause);
    }

    fn update(
        &mut self,
        chain_id: u64,
        head: &NodeHeader,
        question: &Question,
    ) -> Result<(), NodeError> {
        let number = head.row.number;
        if let Some(unseen) = self.latest.as_ref().map(|event| number - event.block) {
            self.fetch(
                chain_id,
                unseen.saturating_add(REORG_BLOCKS).min(self.page_blocks),
                number,
            )?;
        } else {
            self.fetch_first_page(chain_id, number)?;
        }
        let Some(newest) = self.headers.get_mut(&number) else {
            return Err(NodeError::Missing(format!(
                "the node has no fee history for block {number}"
            )));
        };
        (newest.hash, newest.timestamp) = (Some(head.hash), head.row.timestamp);
        if self.latest.is_some() {
            return Ok(());
        }

        for timed in self.node.headers(number.saturating_sub(TIMED_BLOCKS)..=number)? {
            self.headers
                .entry(timed.row.number)
                .and_modify(|header| header.timestamp = timed.row.timestamp);
        }
        let quotes: Vec<Quote> = self.headers.values().filter_map(Quote::after).collect();
        let wanted = HISTORY.0 * question.deadline().as_secs_f64() / block_time_s(&quotes);
        for _ in 1..HISTORY.1 {
            let older = self.headers.keys().next().and_then(|oldest| oldest.checked_sub(1));
            let Some(older) = older.filter(|_| (self.headers.len() as f64) < wanted) else { break };
            // Many nodes keep only recent fee history; the deadline then rounds down further.
            if !matches!(self.fetch(chain_id, self.page_blocks, older), Ok(1..)) {
                break;
            }
        }
        Ok(())
    }

    fn fetch_first_page(&mut self, chain_id: u64, newest: u64) -> Result<(), NodeError> {
        let mut outcome = Ok(());
        for length in FEE_HISTORY_LENGTHS {
            self.page_blocks = length;
            outcome = self.fetch(chain_id, length, newest).map(drop);
            if !matches!(outcome, Err(NodeError::Refused(_) | NodeError::Unsupported(_))) {
                break;
            }
        }
        outcome
    }

    /// Stores up to `count` blocks of fee history that end at `newest`, and says how many.
    fn fetch(&mut self, chain_id: u64, count: u64, newest: u64) -> Result<usize, NodeError> {
        let mut blocks =
            self.node.fee_history(count.min(newest.saturating_add(1)), Some(newest))?;
        blocks.retain(|block| block.number <= newest);
        for &FeeHistory { number, base_fee_wei, next_base_fee_wei, gas_used_ratio, tip_wei } in
            &blocks
        {
            let header = Header {
                chain_id,
                number,
                hash: None,
                timestamp: self.headers.get(&number).and_then(|known| known.timestamp),
                base_fee_wei,
                next_base_fee_wei,
                gas_used_ratio,
                tip_wei,
                head: newest,
                source: BlockSource::Node,
                received_at_ms: now_ms(),
            };
            self.headers.insert(number, header);
        }
        Ok(blocks.len())
    }
}
