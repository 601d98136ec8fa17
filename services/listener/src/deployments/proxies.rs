//! Keeps the proxies whose implementation can change, and notices when it has.

use std::{
    collections::{HashMap, HashSet},
    ops::Bound,
    time::{Duration, Instant},
};

use alloy_primitives::Address;
use gaswise_bus::{Condition, Health, StageError};
use gaswise_chain::{Node, NodeError, Route};
use gaswise_schemas::contract::Deployment;
use gaswise_store::{
    Database, Json, RoTxn, RwTxn, Store,
    heed::types::{Bytes, Unit},
};
use serde::{Deserialize, Serialize};

use super::background::Background;
use crate::cursor::REORG_BLOCKS;

const PART: &str = "proxies";
const READS_AT_ONCE: usize = 4;
/// A route is read at the node's head, which may be this far past the newest block on the topic.
const HEAD_LEAD_BLOCKS: u64 = 16;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
/// A proxy that could not be read is tried again after this long.
const RETRY_AFTER: Duration = Duration::from_secs(20);

/// No route means no code: a node that lags, or a reorg whose rollback is on its way.
type Reading = Background<Result<Option<Route>, NodeError>>;

#[derive(Serialize, Deserialize)]
struct Proxy {
    deployment: Deployment,
    implementation: Option<Address>,
    switches: Vec<Address>,
}

pub struct Proxies {
    by_address: Database<Bytes, Json<Proxy>>,
    /// The address of a contract whose upgrade would change a proxy's route, then the proxy's.
    by_switch: Database<Bytes, Unit>,
    /// A block's number, then the proxy whose route was set in it. Recent blocks only.
    by_change: Database<Bytes, Unit>,
    /// Proxies whose route must be read again.
    to_recheck: Database<Bytes, Unit>,
    /// Not every upgrade is announced, so all proxies are read in turn. This is the last one read.
    turn: Address,
    /// Each new block allows one such reading.
    turns_owed: usize,
    node: Node,
    health: Health,
    /// A reading is dropped when something happens that it may have missed.
    under_way: HashMap<Address, Reading>,
    skipped: HashSet<Address>,
    skipped_since: Instant,
    paused_until: Instant,
}

impl Proxies {
    pub fn open(store: &Store, node: Node, health: Health) -> Result<Self, StageError> {
        Ok(Self {
            by_address: store.table("proxies")?,
            by_switch: store.table("proxies-by-switch")?,
            by_change: store.table("proxies-by-change")?,
            to_recheck: store.table("proxies-doubted")?,
            turn: Address::ZERO,
            turns_owed: 0,
            node,
            health,
            under_way: HashMap::new(),
            skipped: HashSet::new(),
            skipped_since: Instant::now(),
            paused_until: Instant::now(),
        })
    }

    pub fn is_empty(&self, txn: &RoTxn) -> Result<bool, StageError> {
        Ok(self.by_address.is_empty(txn)?)
    }

    pub fn is_busy(&self) -> bool {
        !self.under_way.is_empty()
    }

    pub fn next_block(&mut self) {
        self.turns_owed = READS_AT_ONCE.min(self.turns_owed + 1);
    }

    /// `block` is the newest one at the time that the route was read.
    pub fn remember(
        &mut self,
        txn: &mut RwTxn,
        deployment: &Deployment,
        route: &Route,
        block: u64,
    ) -> Result<(), StageError> {
        let address = deployment.address;
        self.forget(txn, address)?;
        if route.switches.is_empty() {
            return Ok(());
        }
        for switch in &route.switches {
            self.by_switch.put(txn, &[switch.as_slice(), address.as_slice()].concat(), &())?;
        }
        self.by_change.put(txn, &[&block.to_be_bytes(), address.as_slice()].concat(), &())?;
        let too_old = block.saturating_sub(REORG_BLOCKS).to_be_bytes();
        self.by_change.delete_range(txn, &(Bound::Unbounded, Bound::Excluded(&too_old[..])))?;
        let Route { implementation, switches, .. } = route.clone();
        Ok(self.by_address.put(
            txn,
            address.as_slice(),
            &Proxy { deployment: deployment.clone(), implementation, switches },
        )?)
    }

    pub fn forget(&mut self, txn: &mut RwTxn, address: Address) -> Result<(), StageError> {
        self.under_way.remove(&address);
        for switch in self
            .by_address
            .get(txn, address.as_slice())?
            .into_iter()
            .flat_map(|proxy| proxy.switches)
        {
            self.by_switch.delete(txn, &[switch.as_slice(), address.as_slice()].concat())?;
        }
        self.by_address.delete(txn, address.as_slice())?;
        self.to_recheck.delete(txn, address.as_slice())?;
        Ok(())
    }

    /// A reorg may have undone these upgrades.
    pub fn recheck_changes_after(&mut self, txn: &mut RwTxn, block: u64) -> Result<(), StageError> {
        self.under_way.clear();
        let first = block.saturating_sub(HEAD_LEAD_BLOCKS).to_be_bytes();
        let changes =
            self.by_change.range(txn, &(Bound::Included(&first[..]), Bound::Unbounded))?;
        let proxies = changes.map(|entry| entry.map(|(key, ())| last_address(key)));
        let proxies = proxies.collect::<Result<_, _>>()?;
        self.recheck(txn, proxies)
    }

    /// These contracts announced an upgrade.
    pub fn recheck_upgraded(
        &mut self,
        txn: &mut RwTxn,
        switches: &[Address],
    ) -> Result<(), StageError> {
        let mut proxies = Vec::new();
        for switch in switches.iter().collect::<HashSet<_>>() {
            for entry in self.by_switch.prefix_iter(txn, switch.as_slice())? {
                proxies.push(last_address(entry?.0));
            }
        }
        self.recheck(txn, proxies)
    }

    fn recheck(&mut self, txn: &mut RwTxn, proxies: Vec<Address>) -> Result<(), StageError> {
        for address in proxies {
            if self.by_address.get(txn, address.as_slice())?.is_some() {
                self.under_way.remove(&address);
                self.skipped.remove(&address);
                self.to_recheck.put(txn, address.as_slice(), &())?;
            }
        }
        Ok(())
    }

    /// Starts to read the routes that may have changed, and then those whose turn it is.
    pub fn start(&mut self, txn: &RoTxn) -> Result<(), StageError> {
        if Instant::now() < self.paused_until {
            return Ok(());
        }
        if self.skipped_since.elapsed() > RETRY_AFTER {
            (self.skipped, self.skipped_since) = (HashSet::new(), Instant::now());
        }
        for entry in self.to_recheck.iter(txn)? {
            if self.under_way.len() >= READS_AT_ONCE {
                break;
            }
            self.read(last_address(entry?.0))?;
        }
        while self.turns_owed > 0 && self.under_way.len() < READS_AT_ONCE {
            self.turns_owed -= 1;
            let next = self.by_address.get_greater_than(txn, self.turn.as_slice())?;
            if let Some((key, _)) = next.or(self.by_address.first(txn)?) {
                self.turn = last_address(key);
                self.read(self.turn)?;
            }
        }
        Ok(())
    }

    fn read(&mut self, address: Address) -> Result<(), StageError> {
        if !self.skipped.contains(&address) && !self.under_way.contains_key(&address) {
            let node = self.node.clone();
            let reading = Background::start(move || {
                let code = Some(node.code(address)?).filter(|code| !code.is_empty());
                code.map(|code| node.route(address, code, &mut HashMap::new())).transpose()
            })?;
            self.under_way.insert(address, reading);
        }
        Ok(())
    }

    /// Stores the readings that have come in, and gives the routes that changed.
    pub fn rerouted(
        &mut self,
        txn: &mut RwTxn,
        newest: u64,
    ) -> Result<Vec<(Deployment, Route)>, StageError> {
        let mut rerouted = Vec::new();
        let finished = self.under_way.extract_if(|_, reading| reading.is_finished());
        for (address, reading) in Vec::from_iter(finished) {
            match (reading.finish(), self.by_address.get(txn, address.as_slice())?) {
                (_, None) => self.forget(txn, address)?,
                (Ok(Some(route)), Some(proxy)) => {
                    self.health.recover(PART);
                    self.to_recheck.delete(txn, address.as_slice())?;
                    if (route.implementation, &route.switches)
                        != (proxy.implementation, &proxy.switches)
                    {
                        self.remember(txn, &proxy.deployment, &route, newest)?;
                        rerouted.push((proxy.deployment, route));
                    }
                }
                (Ok(None), _) => self.skipped.extend([address]),
                (Err(error), _) => {
                    let cause = format!("{address} could not be read again: {error}");
                    self.health.report(PART, Condition::Degraded(cause));
                    self.to_recheck.put(txn, address.as_slice(), &())?;
                    self.skipped.insert(address);
                    self.paused_until = Instant::now() + PAUSE_AFTER_FAILURE;
                }
            }
        }
        Ok(rerouted)
    }
}

fn last_address(key: &[u8]) -> Address {
    key.last_chunk().map(Address::from).unwrap_or_default()
}
