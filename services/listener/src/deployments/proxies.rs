//! Keeps the proxies whose implementation can change, and notices when it has.

use std::{
    collections::{BTreeSet, HashMap},
    ops::Bound,
};

use alloy_primitives::Address;
use gaswise_bus::StageError;
use gaswise_chain::{NodeHeader, Route};
use gaswise_schemas::contract::Deployment;
use gaswise_store::{
    Database, Json, RoTxn, RwTxn, Store,
    heed::types::{Bytes, Unit},
};
use serde::{Deserialize, Serialize};

use super::{RETRACTABLE_BLOCKS, search::Search};
use crate::passing;

/// A beacon's upgrade can touch thousands of proxies; they are spread over blocks. At four calls
/// each, these fit in what a tight daily budget saves up for one block.
const DOUBTED_PER_BLOCK: usize = 96;

#[derive(Serialize, Deserialize)]
struct Proxy {
    deployment: Deployment,
    implementation: Option<Address>,
    switches: Vec<Address>,
}

pub struct Proxies {
    by_address: Database<Bytes, Json<Proxy>>,
    /// A switch's address, then a proxy's.
    by_switch: Database<Bytes, Unit>,
    /// A block's number, then the proxy whose route was set in it. Recent blocks only.
    by_change: Database<Bytes, Unit>,
    /// Proxies whose route must be read again.
    doubted: Database<Bytes, Unit>,
    /// The proxy last read in turn, since not every upgrade is announced.
    turn: Address,
    /// What the last `rerouted` read, and what it left for later blocks.
    read: Vec<Address>,
    left: Vec<Address>,
}

impl Proxies {
    pub fn open(store: &Store) -> Result<Self, StageError> {
        Ok(Self {
            by_address: store.table("proxies")?,
            by_switch: store.table("proxies-by-switch")?,
            by_change: store.table("proxies-by-change")?,
            doubted: store.table("proxies-doubted")?,
            turn: Address::ZERO,
            read: Vec::new(),
            left: Vec::new(),
        })
    }

    pub fn remember(
        &self,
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
        let too_old = block.saturating_sub(RETRACTABLE_BLOCKS).to_be_bytes();
        self.by_change.delete_range(txn, &(Bound::Unbounded, Bound::Excluded(&too_old[..])))?;
        let Route { implementation, switches, .. } = route.clone();
        Ok(self.by_address.put(
            txn,
            address.as_slice(),
            &Proxy { deployment: deployment.clone(), implementation, switches },
        )?)
    }

    pub fn forget(&self, txn: &mut RwTxn, address: Address) -> Result<(), StageError> {
        for switch in self
            .by_address
            .get(txn, address.as_slice())?
            .into_iter()
            .flat_map(|proxy| proxy.switches)
        {
            self.by_switch.delete(txn, &[switch.as_slice(), address.as_slice()].concat())?;
        }
        self.by_address.delete(txn, address.as_slice())?;
        Ok(())
    }

    /// A reorg may have undone these upgrades, and their announcement may never have been published.
    pub fn doubt_changes_after(&self, txn: &mut RwTxn, block: u64) -> Result<(), StageError> {
        let first = block.saturating_add(1).to_be_bytes();
        let changes =
            self.by_change.range(txn, &(Bound::Included(&first[..]), Bound::Unbounded))?;
        for address in changes
            .map(|entry| entry.map(|(key, ())| last_address(key)))
            .collect::<Result<Vec<_>, _>>()?
        {
            self.doubted.put(txn, address.as_slice(), &())?;
        }
        Ok(())
    }

    /// Reads the routes that this block may have changed, and one more in turn. It gives those
    /// that differ from what is stored, and all that were in doubt. Call `checked` once they are stored.
    pub fn rerouted(
        &mut self,
        txn: &RoTxn,
        search: &Search,
        block: &NodeHeader,
    ) -> Result<Vec<(Deployment, Route)>, StageError> {
        let mut doubted = BTreeSet::new();
        for entry in self.doubted.iter(txn)?.take(DOUBTED_PER_BLOCK) {
            doubted.insert(last_address(entry?.0));
        }
        if !block.transactions.is_empty() && !self.by_address.is_empty(txn)? {
            for switch in search.upgraded(block)? {
                for entry in self.by_switch.prefix_iter(txn, switch.as_slice())? {
                    doubted.insert(last_address(entry?.0));
                }
            }
        }
        self.read = doubted.iter().copied().take(DOUBTED_PER_BLOCK).collect();
        self.left = doubted.iter().copied().skip(DOUBTED_PER_BLOCK).collect();
        let next = self
            .by_address
            .get_greater_than(txn, self.turn.as_slice())?
            .or(self.by_address.first(txn)?);
        let in_turn =
            next.map(|(key, _)| last_address(key)).filter(|address| !doubted.contains(address));
        self.turn = in_turn.unwrap_or_default();

        let (mut rerouted, mut codes) = (Vec::new(), HashMap::new());
        for address in self.read.iter().copied().chain(in_turn) {
            let Some(proxy) = self.by_address.get(txn, address.as_slice())? else { continue };
            let code = search.node.code(address).map_err(passing)?;
            // No code means a node that lags, or a reorg whose rollback is on its way.
            if code.is_empty() {
                self.left.extend(doubted.get(&address));
                continue;
            }
            let route = search.node.route(address, code, &mut codes).map_err(passing)?;
            if doubted.contains(&address)
                || (route.implementation, &route.switches)
                    != (proxy.implementation, &proxy.switches)
            {
                rerouted.push((proxy.deployment, route));
            }
        }
        Ok(rerouted)
    }

    pub fn checked(&mut self, txn: &mut RwTxn) -> Result<(), StageError> {
        for address in self.read.drain(..) {
            self.doubted.delete(txn, address.as_slice())?;
        }
        for address in self.left.drain(..) {
            self.doubted.put(txn, address.as_slice(), &())?;
        }
        Ok(())
    }
}

fn last_address(key: &[u8]) -> Address {
    key.last_chunk().map(Address::from).unwrap_or_default()
}
