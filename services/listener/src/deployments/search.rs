//! Asks the node about one block, in the best way that it offers. It stores nothing, so many run at once.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use alloy_primitives::{Address, B256, Bytes, keccak256};
use gaswise_bus::{Condition, Health};
use gaswise_chain::{Call, Creation, Node, NodeError, NodeHeader, Receipt, Route, TraceApi};
use gaswise_schemas::contract::Deployment;

const TRACES: &str = "traces";
const UPGRADES: &str = "upgrades";
const USAGE: &str = "usage";
/// A block whose receipts alone keep failing is left uncounted after this many tries.
const USAGE_TRIES: u32 = 4;
/// For this long a node is taken to offer, or to lack, a trace API as it last did: its plan may change.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(300);

/// How creations are found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Discovery {
    /// Creation transactions only.
    Receipts,
    /// Factories' creations too.
    Traces,
}

/// One try at a block.
#[derive(Clone, Default)]
pub struct Task {
    pub number: u64,
    /// Absent for a block that an operator asked for.
    pub hash: Option<B256>,
    pub failures: u32,
    pub wants_upgrades: bool,
    /// Watched addresses that may hold a contract which is older than the listener.
    pub watched: Vec<Address>,
    /// A recent block to ask for if this one fails, to tell a node that lacks it from one that is down.
    pub probe: Option<B256>,
}

/// What a try found. It holds all that could be found, even if a part failed.
#[derive(Default)]
pub struct Scan {
    pub found: Vec<(Deployment, Route)>,
    /// The contracts that announced an upgrade.
    pub upgraded: Vec<Address>,
    pub time_s: Option<u64>,
    /// Absent without the block's receipts.
    pub calls: Option<Vec<Call>>,
    pub failure: Option<NodeError>,
    pub probe_answered: bool,
    /// Traces were wanted, and the node offers none.
    pub untraced: bool,
}

impl Scan {
    /// Of several failures, a transient one decides: it is no reason to give up.
    fn fail(&mut self, error: NodeError) {
        if !self.failure.as_ref().is_some_and(NodeError::is_transient) {
            self.failure = Some(error);
        }
    }
}

pub struct Search {
    pub node: Node,
    pub watch: BTreeSet<Address>,
    chain_id: u64,
    discovery: Discovery,
    health: Health,
    /// For each trace API, whether the node offers it, and when it showed that.
    offers: Mutex<[Option<(bool, Instant)>; 2]>,
}

impl Search {
    pub fn new(
        chain_id: u64,
        node: Node,
        discovery: Discovery,
        watch: BTreeSet<Address>,
        health: Health,
    ) -> Self {
        Self { node, watch, chain_id, discovery, health, offers: Mutex::default() }
    }

    pub fn scan(&self, task: &Task) -> Scan {
        let mut scan = self.try_once(task);
        if let (Some(failure), Some(recent)) = (&scan.failure, task.probe)
            && self.probe(recent, failure, task).is_ok()
        {
            // An outage may have ended just before the probe, so only a failure after it counts.
            scan = Scan { probe_answered: true, ..self.try_once(task) };
        }
        scan
    }

    fn try_once(&self, task: &Task) -> Scan {
        let mut scan = Scan::default();
        if let Err(error) = self.search(task, &mut scan) {
            scan.fail(error);
        }
        scan
    }

    /// Asks about a recent block with no fallback, which would hide an outage of one method.
    fn probe(&self, recent: B256, failure: &NodeError, task: &Task) -> Result<(), NodeError> {
        let block = self.node.header_by_hash(recent)?;
        if self.discovery == Discovery::Traces && failure.is_transient() {
            self.traced(&block, task)?;
        }
        match self.node.block_receipts(&block) {
            Err(NodeError::Unsupported(_)) => self.node.creating_receipts(&block).map(drop),
            other => other.map(drop),
        }
    }

    fn search(&self, task: &Task, scan: &mut Scan) -> Result<(), NodeError> {
        let block = &match task.hash {
            Some(hash) => self.node.header_by_hash(hash)?,
            None => self.node.headers(task.number..=task.number)?.remove(0),
        };
        let (mut receipts, mut codes) = (None, HashMap::new());
        let mut creations = self.creations(block, task, &mut receipts, scan)?;
        let receipts = match receipts {
            _ if block.transactions.is_empty() => Ok(Vec::new()),
            Some(fetched) => fetched,
            None => self.node.block_receipts(block),
        };
        scan.time_s = block.row.timestamp;
        self.calls(&receipts, task, scan);
        if task.wants_upgrades && !block.transactions.is_empty() {
            self.upgrades(block, receipts, scan);
        }
        creations.retain(|creation| {
            let parties = [Some(creation.address), Some(creation.sender), creation.factory];
            self.watch.is_empty() || parties.iter().flatten().any(|one| self.watch.contains(one))
        });
        for Creation { address, code, sender, factory, transaction_hash } in creations {
            let (deployer, transaction_hash) = (Some(sender), Some(transaction_hash));
            let deployment = self.deployment(address, &code, block);
            let deployment = Deployment { deployer, factory, transaction_hash, ..deployment };
            match self.node.route(address, code, &mut codes) {
                Ok(route) => scan.found.push((deployment, route)),
                Err(error) if error.is_transient() => return Err(error),
                Err(error) => scan.fail(error),
            }
        }
        for &address in &task.watched {
            if scan.found.iter().all(|(deployment, _)| deployment.address != address) {
                let code = self.node.code_at(address, block.hash)?;
                if !code.is_empty() {
                    let deployment = self.deployment(address, &code, block);
                    scan.found.push((deployment, self.node.route(address, code, &mut codes)?));
                }
            }
        }
        Ok(())
    }

    /// Where traces fail, receipts still give the direct creations at once.
    fn creations(
        &self,
        block: &NodeHeader,
        task: &Task,
        receipts: &mut Option<Result<Vec<Receipt>, NodeError>>,
        scan: &mut Scan,
    ) -> Result<Vec<Creation>, NodeError> {
        if self.discovery == Discovery::Traces {
            match self.traced(block, task) {
                Ok(Some(creations)) => return Ok(creations),
                Ok(None) => scan.untraced = true,
                Err(error) => scan.fail(error),
            }
        }
        if block.transactions.is_empty() {
            return Ok(Vec::new());
        }
        self.node.creations_from_receipts(block, &self.creating_receipts(block, receipts)?)
    }

    /// The receipts of the block's creations. The answer for all its receipts is left in `whole`.
    fn creating_receipts(
        &self,
        block: &NodeHeader,
        whole: &mut Option<Result<Vec<Receipt>, NodeError>>,
    ) -> Result<Vec<Receipt>, NodeError> {
        match whole.insert(self.node.block_receipts(block)) {
            Ok(all) => Ok(all.iter().filter(|one| one.created().is_some()).cloned().collect()),
            // If `eth_getBlockReceipts` failed transiently, a lasting failure of the fallback must not hide that.
            Err(first) => self.node.creating_receipts(block).map_err(|second| match first {
                NodeError::Busy(_) | NodeError::Unreachable(_) => {
                    NodeError::Busy(first.to_string())
                }
                _ => second,
            }),
        }
    }

    /// Nothing, if the node offers neither API.
    fn traced(&self, block: &NodeHeader, task: &Task) -> Result<Option<Vec<Creation>>, NodeError> {
        let offers = || self.offers.lock().unwrap_or_else(PoisonError::into_inner);
        let is_offered = |api: TraceApi| {
            let (is_offered, since) = offers()[api as usize]?;
            (since.elapsed() < ASK_AGAIN_AFTER).then_some(is_offered)
        };
        // A try waits for only one API that hangs, so the next try starts with the other.
        let mut apis = [TraceApi::Parity, TraceApi::Geth];
        apis.rotate_left(task.failures as usize % 2);
        let mut failed = Scan::default();
        for api in apis {
            if is_offered(api) == Some(false) {
                continue;
            }
            if block.transactions.is_empty() {
                return Ok(Some(Vec::new()));
            }
            match self.node.creations_from_traces(block, api) {
                Ok(creations) => {
                    offers()[api as usize] = Some((true, Instant::now()));
                    self.health.recover(TRACES);
                    return Ok(Some(creations));
                }
                // Behind a load balancer, only some backends may lack what others have just served.
                Err(NodeError::Unsupported(_)) if is_offered(api) != Some(true) => {
                    offers()[api as usize] = Some((false, Instant::now()));
                }
                Err(error @ NodeError::Unreachable(_)) => return Err(error),
                Err(error) => failed.fail(error),
            }
        }
        if matches!(failed.failure, None | Some(NodeError::Unsupported(_))) {
            let cause = "falling back to receipts, which miss what factories create: the node offers neither trace_block nor debug_traceBlockByHash";
            self.health.report(TRACES, Condition::Degraded(cause.into()));
        }
        failed.failure.map_or(Ok(None), Err)
    }

    fn calls(&self, receipts: &Result<Vec<Receipt>, NodeError>, task: &Task, scan: &mut Scan) {
        match receipts {
            Ok(receipts) => {
                if !receipts.is_empty() {
                    self.health.recover(USAGE);
                }
                scan.calls = Some(receipts.iter().flat_map(Receipt::calls).collect());
            }
            Err(NodeError::OverBudget(cause)) => scan.fail(NodeError::OverBudget(cause.clone())),
            Err(error) if error.is_transient() && task.failures + 1 < USAGE_TRIES => {
                scan.fail(NodeError::Busy(error.to_string()));
            }
            Err(error) => {
                let cause = format!("block {} is not counted: {error}", task.number);
                self.health.report(USAGE, Condition::Degraded(cause));
            }
        }
    }

    /// From the receipts, else from logs. If the node offers neither, upgrades are found only in turn.
    fn upgrades(
        &self,
        block: &NodeHeader,
        receipts: Result<Vec<Receipt>, NodeError>,
        scan: &mut Scan,
    ) {
        let upgraded = match receipts {
            Ok(receipts) => Ok(receipts.iter().flat_map(Receipt::upgraded).collect()),
            Err(first) => self.node.upgraded_in(block.hash).map_err(|second| (first, second)),
        };
        match upgraded {
            Ok(upgraded) => {
                self.health.recover(UPGRADES);
                scan.upgraded = upgraded;
            }
            Err((first, _)) if first.is_transient() => scan.fail(first),
            Err((_, second)) => {
                let cause = format!("they are noticed late: {second}");
                self.health.report(UPGRADES, Condition::Degraded(cause));
            }
        }
    }

    fn deployment(&self, address: Address, code: &Bytes, block: &NodeHeader) -> Deployment {
        Deployment {
            chain_id: self.chain_id,
            address,
            block: block.row.number,
            block_hash: block.hash,
            code_hash: keccak256(code),
            deployer: None,
            factory: None,
            transaction_hash: None,
        }
    }
}
