//! Asks the node for a block's creations in the best way that it offers.

use std::collections::{BTreeSet, HashMap};

use alloy_primitives::{Address, B256, Bytes, keccak256};
use gaswise_bus::{Condition, Health, StageError};
use gaswise_chain::{Creation, Node, NodeError, NodeHeader, Route, TraceApi};
use gaswise_schemas::contract::Deployment;

use super::tries::{Tries, is_denial};
use crate::{metrics::METRICS, passing};

const TRACES: &str = "traces";
const RECEIPTS: &str = "receipts";
/// A node that lacked both trace APIs is asked again after this many blocks: its plan may change.
const BLOCKS_BEFORE_ASKING_AGAIN: u32 = 100;
/// Watched addresses without code are asked about on every so many blocks, since most are senders.
const WATCH_EVERY_BLOCKS: u32 = 1000;

/// How creations are found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Discovery {
    /// Creation transactions only.
    Receipts,
    /// Factories' creations too.
    Traces,
}

pub struct Search {
    pub node: Node,
    chain_id: u64,
    discovery: Discovery,
    watch: BTreeSet<Address>,
    health: Health,
    /// The APIs that the node has not declined, in the order to try them.
    apis: Vec<TraceApi>,
    /// Blocks begun since the process started, and the hash of the one in hand.
    blocks: u32,
    in_hand: B256,
    traces: Tries,
    receipts: Tries,
}

impl Search {
    pub fn new(
        chain_id: u64,
        node: Node,
        discovery: Discovery,
        watch: BTreeSet<Address>,
        health: Health,
    ) -> Self {
        Self {
            node,
            chain_id,
            discovery,
            watch,
            health,
            apis: Vec::new(),
            blocks: 0,
            in_hand: B256::ZERO,
            traces: Tries::default(),
            receipts: Tries::default(),
        }
    }

    /// Begins a block, or tries it again.
    pub fn block(&mut self, hash: B256) -> Result<NodeHeader, StageError> {
        if hash != self.in_hand {
            if self.discovery == Discovery::Traces
                && self.blocks.is_multiple_of(BLOCKS_BEFORE_ASKING_AGAIN)
            {
                self.apis = vec![TraceApi::Parity, TraceApi::Geth];
            }
            (self.in_hand, self.blocks) = (hash, self.blocks.wrapping_add(1));
            self.traces.begin_block();
            self.receipts.begin_block();
        }
        self.node.header_by_hash(hash).map_err(passing)
    }

    pub fn watches(&self, address: Address) -> bool {
        self.watch.contains(&address)
    }

    /// The watched addresses, on the blocks at which they are due to be asked about.
    pub fn watched(&self) -> Vec<Address> {
        self.watch.iter().copied().filter(|_| self.blocks % WATCH_EVERY_BLOCKS == 1).collect()
    }

    /// `far_newer` is the newest block, if this one is old enough to have been pruned.
    pub fn creations(
        &mut self,
        block: &NodeHeader,
        far_newer: Option<B256>,
    ) -> Result<Vec<(Deployment, Route)>, StageError> {
        if block.transactions.is_empty() {
            return Ok(Vec::new());
        }
        let mut creations = match self.ask(block) {
            Err(error) => {
                return self.pass_over(error, far_newer).map(|()| Vec::new()).map_err(passing);
            }
            Ok(creations) => creations,
        };
        self.receipts.succeed();
        self.health.recover(RECEIPTS);
        creations.retain(|creation| {
            let parties = [Some(creation.address), Some(creation.sender), creation.factory];
            self.watch.is_empty() || parties.into_iter().flatten().any(|party| self.watches(party))
        });
        let mut codes = HashMap::new();
        let found = creations.into_iter().map(
            |Creation { address, code, sender, factory, transaction_hash }| {
                let (deployment, route) = self.sight(address, code, block, &mut codes)?;
                Ok((
                    Deployment {
                        deployer: Some(sender),
                        factory,
                        transaction_hash: Some(transaction_hash),
                        ..deployment
                    },
                    route,
                ))
            },
        );
        found.collect()
    }

    /// The contracts that announced an upgrade. If the node refuses logs, upgrades are found only in turn.
    pub fn upgraded(&self, block: &NodeHeader) -> Result<Vec<Address>, StageError> {
        match self.node.upgraded_in(block.hash) {
            Err(NodeError::Unsupported(cause) | NodeError::Refused(cause)) => {
                self.health.report(
                    "upgrades",
                    Condition::Degraded(format!("they are noticed late: {cause}")),
                );
                Ok(Vec::new())
            }
            other => other.inspect(|_| self.health.recover("upgrades")).map_err(passing),
        }
    }

    /// A watched contract whose creation the listener did not see.
    pub fn older_contract(
        &self,
        address: Address,
        block: &NodeHeader,
    ) -> Result<Option<(Deployment, Route)>, StageError> {
        let code = self.node.code_at(address, block.hash).map_err(passing)?;
        (!code.is_empty())
            .then(|| self.sight(address, code, block, &mut HashMap::new()))
            .transpose()
    }

    fn sight(
        &self,
        address: Address,
        code: Bytes,
        block: &NodeHeader,
        codes: &mut HashMap<Address, Bytes>,
    ) -> Result<(Deployment, Route), StageError> {
        let deployment = Deployment {
            chain_id: self.chain_id,
            address,
            block: block.row.number,
            block_hash: block.hash,
            code_hash: keccak256(&code),
            deployer: None,
            factory: None,
            transaction_hash: None,
        };
        Ok((deployment, self.node.route(address, code, codes).map_err(passing)?))
    }

    fn ask(&mut self, block: &NodeHeader) -> Result<Vec<Creation>, NodeError> {
        let mut failure = None;
        for api in self.apis.clone() {
            match self.node.creations_from_traces(block, api) {
                Ok(creations) => {
                    self.traces.succeed();
                    self.health.recover(TRACES);
                    return Ok(creations);
                }
                Err(NodeError::Unsupported(cause)) => {
                    self.apis.retain(|offered| *offered != api);
                    if self.apis.is_empty() {
                        self.fall_back(&cause);
                    }
                }
                Err(error @ NodeError::OverBudget(_)) => return Err(error),
                // The node has just given the header, so it is up.
                Err(error) => failure = Some(error),
            }
        }
        if let Some(error) = failure {
            if !self.traces.fail(&error) {
                return Err(error);
            }
            self.traces.give_up();
            let creations = self.node.creations_from_receipts(block)?;
            self.fall_back(&error.to_string());
            self.count_skipped(TRACES);
            return Ok(creations);
        }
        self.node.creations_from_receipts(block)
    }

    /// Gives up on an old block if the node keeps denying it, and yet serves a new one.
    fn pass_over(&mut self, error: NodeError, far_newer: Option<B256>) -> Result<(), NodeError> {
        let spent = is_denial(&error) && self.receipts.fail(&error);
        let Some(newer) = far_newer.filter(|_| spent) else { return Err(error) };
        self.node.creations_from_receipts(&self.node.header_by_hash(newer)?)?;
        self.receipts.give_up();
        let message = format!("old blocks are not searched, since they seem pruned: {error}");
        self.health.report(RECEIPTS, Condition::Degraded(message));
        self.count_skipped("deployments");
        Ok(())
    }

    fn count_skipped(&self, work: &str) {
        METRICS.skipped.with_label_values(&[&self.chain_id.to_string(), work]).inc();
    }

    fn fall_back(&self, cause: &str) {
        let message =
            format!("falling back to receipts, which miss what factories create: {cause}");
        self.health.report(TRACES, Condition::Degraded(message));
    }
}
