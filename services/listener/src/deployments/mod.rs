//! Reads `blocks`, asks the node what each one created, and writes `deployments`.
//!
//! It is a stage of its own, so that a slow trace never delays a header.

mod proxies;
mod search;
mod tries;

use std::{collections::BTreeSet, path::Path};

use alloy_primitives::{Address, B256};
use gaswise_bus::{Health, Record, Stage, StageError, Step};
use gaswise_chain::Node;
use gaswise_schemas::{
    Topic,
    block::BlockEvent,
    contract::{Deployment, DeploymentEvent, Sighting},
};
use gaswise_store::{
    Database, Json, Number, Store,
    heed::types::{Bytes, Unit},
};
use proxies::Proxies;
pub use search::Discovery;
use search::Search;

use crate::metrics::METRICS;

const FORMAT_VERSION: u32 = 1;
/// Blocks that may wait for the node. Past it the oldest are passed over.
const MAX_UNSCANNED_BLOCKS: u64 = 1_000_000;
/// How many blocks back a creation can be retracted.
const RETRACTABLE_BLOCKS: u64 = 4096;
/// Only a block this far below the newest may be taken for pruned.
const UNPRUNED_BLOCKS: u64 = 64;
/// Empty blocks are cheap, so a step searches several.
const BLOCKS_PER_STEP: usize = 16;

pub struct DeploymentScanner {
    chain_id: u64,
    search: Search,
    proxies: Proxies,
    /// A block waits here until the node answers for it or has pruned it, or a rollback drops it.
    unscanned: Database<Number, Json<B256>>,
    /// Found, and committed a step before they are published: after any crash, whatever may have
    /// reached the topic is known here, so a reorg can retract it.
    unsent: Database<Number, Json<Vec<DeploymentEvent>>>,
    created: Database<Number, Json<Vec<Deployment>>>,
    /// Watched addresses whose code has been announced.
    announced: Database<Bytes, Unit>,
    busy: bool,
}

impl DeploymentScanner {
    /// With a `watch` list, only contracts at, from or by those addresses count.
    pub fn open(
        folder: &Path,
        chain_id: u64,
        node: &Node,
        discovery: Discovery,
        watch: BTreeSet<Address>,
        health: Health,
    ) -> Result<(Store, Self), StageError> {
        let store = Store::open(folder, FORMAT_VERSION)?;
        store.pin("chain", &chain_id.to_string())?;
        let scanner = Self {
            chain_id,
            search: Search::new(chain_id, node.background(), discovery, watch, health),
            proxies: Proxies::open(&store)?,
            unscanned: store.table("unscanned")?,
            unsent: store.table("unsent")?,
            created: store.table("created")?,
            announced: store.table("announced")?,
            busy: true,
        };
        Ok((store, scanner))
    }

    fn roll_back(&mut self, to_block: u64, step: &mut Step) -> Result<(), StageError> {
        let dropped = to_block.saturating_add(1)..;
        let created = self.created.range(&step.txn, &dropped)?.collect::<Result<Vec<_>, _>>()?;
        for deployment in created.into_iter().flat_map(|(_, deployments)| deployments) {
            self.proxies.forget(&mut step.txn, deployment.address)?;
            self.announced.delete(&mut step.txn, deployment.address.as_slice())?;
            self.emit(&DeploymentEvent::Retracted(deployment), step);
        }
        let unsent = self.unsent.range(&step.txn, &dropped)?.collect::<Result<Vec<_>, _>>()?;
        for event in unsent.into_iter().flat_map(|(_, events)| events) {
            self.announced.delete(&mut step.txn, event.deployment().address.as_slice())?;
        }
        self.proxies.doubt_changes_after(&mut step.txn, to_block)?;
        self.unscanned.delete_range(&mut step.txn, &dropped)?;
        self.unsent.delete_range(&mut step.txn, &dropped)?;
        self.created.delete_range(&mut step.txn, &dropped)?;
        Ok(())
    }

    /// Asks the node first and writes afterwards, so a failure leaves the block as it was.
    fn scan(&mut self, number: u64, hash: B256, step: &mut Step) -> Result<bool, StageError> {
        let block = self.search.block(hash)?;
        let newest = self.unscanned.last(&step.txn)?;
        let far_newer = newest.filter(|(newest, _)| newest - number > UNPRUNED_BLOCKS);
        let mut found = self.search.creations(&block, far_newer.map(|(_, hash)| hash))?;
        let created: Vec<Deployment> =
            found.iter().map(|(deployment, _)| deployment.clone()).collect();
        for address in self.search.watched() {
            let known = self.announced.get(&step.txn, address.as_slice())?.is_some();
            if !known && !created.iter().any(|deployment| deployment.address == address) {
                found.extend(self.search.older_contract(address, &block)?);
            }
        }
        let rerouted = self.proxies.rerouted(&step.txn, &self.search, &block)?;

        let mut events = Vec::new();
        let found = found.into_iter().map(|found| (found, DeploymentEvent::Created as fn(_) -> _));
        for ((deployment, route), event) in
            found.chain(rerouted.into_iter().map(|found| (found, DeploymentEvent::Upgraded as _)))
        {
            if self.search.watches(deployment.address) {
                self.announced.put(&mut step.txn, deployment.address.as_slice(), &())?;
            }
            self.proxies.remember(&mut step.txn, &deployment, &route, number)?;
            events.push(event(Sighting {
                deployment,
                implementation: route.implementation,
                code: route.code,
            }));
        }
        if !created.is_empty() {
            self.created.put(&mut step.txn, &number, &created)?;
        }
        if !events.is_empty() {
            self.unsent.put(&mut step.txn, &number, &events)?;
        }
        self.proxies.checked(&mut step.txn)?;
        self.created.delete_range(&mut step.txn, &(..number.saturating_sub(RETRACTABLE_BLOCKS)))?;
        self.unscanned.delete(&mut step.txn, &number)?;
        Ok(!events.is_empty())
    }

    fn emit(&self, event: &DeploymentEvent, step: &mut Step) {
        let kind = match event {
            DeploymentEvent::Created(_) => "created",
            DeploymentEvent::Upgraded(_) => "upgraded",
            DeploymentEvent::Retracted(_) => "retracted",
        };
        METRICS.deployments.with_label_values(&[&self.chain_id.to_string(), kind]).inc();
        step.emit(event);
    }
}

impl Stage for DeploymentScanner {
    fn name(&self) -> &'static str {
        "deployments"
    }

    fn inputs(&self) -> &'static [Topic] {
        &[Topic::Blocks]
    }

    fn handle(&mut self, record: &Record, step: &mut Step) -> Result<(), StageError> {
        match record.decode::<BlockEvent>()? {
            event if event.chain_id() != self.chain_id => Ok(()),
            BlockEvent::Backfill(_) => Ok(()),
            BlockEvent::Rollback { to_block, .. } => self.roll_back(to_block, step),
            BlockEvent::Header(header) => {
                let Some(hash) = header.hash else { return Ok(()) };
                self.unscanned.put(&mut step.txn, &header.number, &hash)?;
                if self.unscanned.len(&step.txn)? > MAX_UNSCANNED_BLOCKS
                    && let Some((oldest, _)) = self.unscanned.first(&step.txn)?
                {
                    self.unscanned.delete(&mut step.txn, &oldest)?;
                    tracing::warn!(
                        "block {oldest} is never searched for deployments: too many wait for the node"
                    );
                    METRICS
                        .skipped
                        .with_label_values(&[&self.chain_id.to_string(), "deployments"])
                        .inc();
                }
                Ok(())
            }
        }
    }

    fn flush(&mut self, step: &mut Step) -> Result<(), StageError> {
        self.busy = true;
        if let Some((number, events)) = self.unsent.first(&step.txn)? {
            events.iter().for_each(|event| self.emit(event, step));
            self.unsent.delete(&mut step.txn, &number)?;
            return Ok(());
        }
        let waiting = self.unscanned.len(&step.txn)?;
        METRICS.unscanned.with_label_values(&[self.chain_id.to_string()]).set(waiting as i64);
        for _ in 0..BLOCKS_PER_STEP {
            let Some((number, hash)) = self.unscanned.first(&step.txn)? else {
                self.busy = false;
                break;
            };
            if self.scan(number, hash, step)? {
                break;
            }
        }
        Ok(())
    }

    fn busy(&self) -> bool {
        self.busy
    }
}
