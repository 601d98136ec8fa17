//! Reads `blocks`, asks the node what each one created, and writes `deployments`. The same
//! receipts give `usage`, and `contracts` tells it which of the much used ones are worth a `sample`.
//!
//! It is a stage of its own, so that a slow trace never delays a header. The node is asked on other
//! threads, so that a slow block never delays another.

mod background;
mod losses;
mod proxies;
mod queue;
mod ranges;
mod rescan;
mod sampler;
mod search;
mod tally;

use std::{collections::BTreeSet, num::NonZeroU64, path::Path, sync::Arc, time::Duration};

use alloy_primitives::{Address, B256};
use gaswise_bus::{Condition, Health, Record, Stage, StageError, Step};
use gaswise_chain::{Node, NodeError, Route};
use gaswise_schemas::{
    Topic,
    block::BlockEvent,
    contract::{Contract, Deployment, DeploymentEvent, Sighting},
    usage::Usage,
};
use gaswise_store::{
    Database, Json, Number, RoTxn, RwTxn, Store,
    heed::types::{Bytes, Str, Unit},
};
use losses::{Loss, Losses};
use proxies::Proxies;
use queue::Queue;
pub use ranges::Blocks;
use rescan::Inbox;
pub use rescan::Request;
use sampler::Sampler;
pub use search::Discovery;
use search::{Scan, Search, Task};
use tally::Tally;

use crate::{cursor::REORG_BLOCKS, metrics::METRICS};

const FORMAT_VERSION: u32 = 1;
const NAME: &str = "deployments";
const NEWEST: &str = "newest";
/// Watched addresses without code are asked about on every so many blocks, since most are senders.
const WATCH_EVERY_BLOCKS: u32 = 1000;
/// A step takes no more results once they hold this many events.
const EVENTS_PER_STEP: usize = 256;
/// A step with nothing to do waits this long for a result.
const WAIT_FOR_RESULT: Duration = Duration::from_millis(20);
const SET_ASIDE_SHOWN: usize = 20;

pub struct ScanOptions {
    pub discovery: Discovery,
    /// If there are any, only contracts at, from or by these addresses count.
    pub watch: BTreeSet<Address>,
    /// The transactions in a day from which a contract is sampled. Absent: never.
    pub sample_after: Option<NonZeroU64>,
}

pub struct DeploymentScanner {
    chain_id: u64,
    health: Health,
    search: Arc<Search>,
    queue: Queue,
    losses: Losses,
    inbox: Inbox,
    proxies: Proxies,
    tally: Tally,
    sampler: Sampler,
    /// The newest block that the topic has given, and a recent hash.
    newest: Database<Str, Json<(u64, B256)>>,
    /// Found, and committed a step before they are published: after any crash, whatever may have
    /// reached the topic is known here, so a reorg can retract it.
    unsent: Database<Number, Json<Vec<DeploymentEvent>>>,
    created: Database<Number, Json<Vec<Deployment>>>,
    /// Watched addresses whose code has been announced.
    announced: Database<Bytes, Unit>,
    tries_until_watching: u32,
    /// Why the last try failed.
    failure: Option<NodeError>,
    busy: bool,
}

impl DeploymentScanner {
    pub fn open(
        folder: &Path,
        chain_id: u64,
        node: &Node,
        ScanOptions { discovery, watch, sample_after }: ScanOptions,
        health: Health,
    ) -> Result<(Store, Self), StageError> {
        let store = Store::open(folder, FORMAT_VERSION)?;
        store.pin("chain", &chain_id.to_string())?;
        let inbox = Inbox::open(folder)
            .map_err(|cause| StageError::Fatal(format!("{}: {cause}", folder.display())))?;
        let search = Search::new(chain_id, node.background(), discovery, watch, health.clone());
        let scanner = Self {
            chain_id,
            search: Arc::new(search),
            queue: Queue::open(&store)?,
            losses: Losses::open(&store, chain_id, health.clone())?,
            inbox,
            proxies: Proxies::open(&store, node.background(), health.clone())?,
            tally: Tally::open(&store)?,
            sampler: Sampler::open(
                &store,
                chain_id,
                node.background(),
                sample_after,
                health.clone(),
            )?,
            health,
            newest: store.table(NEWEST)?,
            unsent: store.table("unsent")?,
            created: store.table("created")?,
            announced: store.table("announced")?,
            tries_until_watching: 0,
            failure: None,
            busy: true,
        };
        Ok((store, scanner))
    }

    fn grow(&mut self, number: u64, hash: B256, txn: &mut RwTxn) -> Result<(), StageError> {
        let newest = self.newest.get(txn, NEWEST)?.map(|newest| newest.0);
        let before = Blocks { first: 0, last: number.saturating_sub(1) };
        if let Some(gap) = newest.and_then(|newest| Blocks::after(newest).within(before)) {
            self.losses.add(txn, gap, Loss::Gap)?;
        }
        if newest.is_none_or(|newest| number > newest) {
            self.newest.put(txn, NEWEST, &(number, hash))?;
        }
        self.created.delete_range(txn, &(..number.saturating_sub(REORG_BLOCKS)))?;
        self.proxies.next_block();
        self.queue.push(txn, number, hash)
    }

    fn roll_back(&mut self, to_block: u64, step: &mut Step) -> Result<(), StageError> {
        self.send(step)?;
        let dropped = Blocks::after(to_block);
        let created = self.created.range(&step.txn, &dropped.numbers())?;
        for deployment in created.collect::<Result<Vec<_>, _>>()?.into_iter().flat_map(|all| all.1)
        {
            self.proxies.forget(&mut step.txn, deployment.address)?;
            self.announced.delete(&mut step.txn, deployment.address.as_slice())?;
            self.emit(&DeploymentEvent::Retracted(deployment), step);
        }
        if let Some((newest, hash)) = self.newest.get(&step.txn, NEWEST)? {
            self.newest.put(&mut step.txn, NEWEST, &(newest.min(to_block), hash))?;
        }
        for contract in self.tally.roll_back(&mut step.txn, to_block)? {
            self.sampler.roll_back(&mut step.txn, contract, to_block)?;
        }
        self.proxies.recheck_changes_after(&mut step.txn, to_block)?;
        self.created.delete_range(&mut step.txn, &dropped.numbers())?;
        self.losses.take(&mut step.txn, dropped)?;
        self.queue.remove(&mut step.txn, dropped)
    }

    /// Contracts from before this store was made are known only from the resolver.
    fn learn(&mut self, contract: Contract, txn: &mut RwTxn) -> Result<(), StageError> {
        if contract.deployment.chain_id != self.chain_id {
            return Ok(());
        }
        let (newest, _) = self.newest.get(txn, NEWEST)?.unwrap_or_default();
        self.tally.know(txn, contract.deployment.address)?;
        self.sampler.learn(txn, &self.tally, contract, newest)
    }

    /// Like `unsent`, sums are committed a step before they are published, so a reorg can correct them.
    fn send_usage(&self, step: &mut Step) -> Result<(), StageError> {
        let (block, _) = self.tally.newest(&step.txn)?;
        for (address, day) in self.tally.take_changes(&mut step.txn)? {
            step.emit(&Usage { chain_id: self.chain_id, address, block, day });
            self.sampler.consider(&mut step.txn, &self.tally, address)?;
        }
        Ok(())
    }

    fn take_request(&mut self, newest: u64, txn: &mut RwTxn) -> Result<(), StageError> {
        let request = self.inbox.take().unwrap_or_else(|cause| {
            let cause = format!("a request could not be read: {cause}");
            self.health.report("rescan", Condition::Degraded(cause));
            None
        });
        let Some(request) = request else { return Ok(()) };
        self.health.recover("rescan");
        let (Request::Rescan(named) | Request::Dismiss(named)) = &request;
        let all =
            if named.is_empty() { self.losses.take(txn, Blocks::ALL)? } else { named.clone() };
        for blocks in all {
            let Some(blocks) = blocks.within(Blocks { first: 0, last: newest }) else {
                tracing::warn!("blocks {blocks} are past the newest, {newest}");
                continue;
            };
            self.losses.take(txn, blocks)?;
            if let Request::Rescan(_) = request {
                tracing::info!("searching blocks {blocks} again");
                self.queue.request(txn, blocks)?;
            } else {
                tracing::info!("blocks {blocks} are dismissed");
                self.queue.remove(txn, blocks)?;
            }
        }
        Ok(())
    }

    /// Stores the results that have come in, and tells whether there were any.
    fn collect(&mut self, newest: u64, txn: &mut RwTxn) -> Result<bool, StageError> {
        let (mut events, mut collected) = (Vec::new(), false);
        while events.len() < EVENTS_PER_STEP
            && let Some((task, mut scan, loss)) = self.queue.finished(txn)?
        {
            collected = true;
            self.store(&task, &mut scan, newest, txn, &mut events)?;
            let (number, blocks) = (task.number, Blocks::one(task.number));
            match (loss, scan.failure) {
                (Some(loss), Some(error)) => {
                    tracing::warn!("block {number} is given up: {error}");
                    self.losses.add(txn, blocks, loss)?;
                }
                (_, Some(error)) => {
                    METRICS.failed_scans.with_label_values(&[self.chain_id.to_string()]).inc();
                    self.failure = Some(error);
                }
                _ if scan.untraced => self.losses.add(txn, blocks, Loss::Untraced)?,
                _ => {}
            }
        }
        for (deployment, route) in self.proxies.rerouted(txn, newest)? {
            events.push(DeploymentEvent::Upgraded(sighting(deployment, route)));
        }
        if !events.is_empty() {
            self.unsent.put(txn, &newest, &events)?;
        }
        Ok(collected || !events.is_empty())
    }

    /// A block may be searched many times, and each of its contracts is announced once.
    fn store(
        &mut self,
        task: &Task,
        scan: &mut Scan,
        newest: u64,
        txn: &mut RwTxn,
        events: &mut Vec<DeploymentEvent>,
    ) -> Result<(), StageError> {
        if scan.failure.is_some() && !task.watched.is_empty() {
            self.tries_until_watching = 0;
        }
        self.proxies.recheck_upgraded(txn, &scan.upgraded)?;
        let mut created = self.created.get(txn, &task.number)?.unwrap_or_default();
        let known: BTreeSet<_> = created.iter().map(|one| (one.address, one.block_hash)).collect();
        for (deployment, route) in scan.found.drain(..) {
            let (address, is_creation) =
                (deployment.address, deployment.transaction_hash.is_some());
            let was_announced = self.search.watch.contains(&address)
                && self.announced.get_or_put(txn, address.as_slice(), &())?.is_some();
            if known.contains(&(address, deployment.block_hash)) || (was_announced && !is_creation)
            {
                continue;
            }
            created.extend(is_creation.then(|| deployment.clone()));
            self.tally.know(txn, address)?;
            self.proxies.remember(txn, &deployment, &route, newest)?;
            events.push(DeploymentEvent::Created(sighting(deployment, route)));
        }
        if created.len() > known.len() {
            self.created.put(txn, &task.number, &created)?;
        }
        let Some(time_s) = scan.time_s else { return Ok(()) };
        self.tally.count(txn, task.number, time_s, scan.calls.as_deref())
    }

    fn start(&mut self, newest: (u64, B256), txn: &mut RwTxn) -> Result<(), StageError> {
        let wants_upgrades = !self.proxies.is_empty(txn)?;
        self.queue.start(txn, &self.search, newest, |txn, task| {
            task.wants_upgrades = wants_upgrades;
            if task.failures == 0 && task.hash.is_some() {
                if self.tries_until_watching == 0 {
                    self.tries_until_watching = WATCH_EVERY_BLOCKS;
                    for address in &self.search.watch {
                        let is_new = self.announced.get(txn, address.as_slice())?.is_none();
                        task.watched.extend(is_new.then_some(address));
                    }
                }
                self.tries_until_watching -= 1;
            }
            Ok(())
        })?;
        self.proxies.start(txn)
    }

    /// Brings `/readyz` and the metrics up to date, and tells how many blocks wait.
    fn show(&mut self, txn: &RoTxn) -> Result<u64, StageError> {
        self.losses.show(txn)?;
        let (waiting, (count, lowest)) =
            (self.queue.waiting(txn)?, self.queue.set_aside(txn, SET_ASIDE_SHOWN)?);
        let chain = [self.chain_id.to_string()];
        METRICS.unscanned.with_label_values(&chain).set(waiting as i64);
        METRICS.set_aside.with_label_values(&chain).set(count as i64);
        match self.failure.take() {
            Some(error) if count == 0 => {
                self.health.report(NAME, Condition::Degraded(format!("{error}; trying again")));
            }
            Some(error) => {
                let lowest = Vec::from_iter(lowest.iter().map(u64::to_string)).join(", ");
                let more = if count > SET_ASIDE_SHOWN as u64 { ", and more" } else { "" };
                let cause = format!("blocks {lowest}{more} are set aside and tried again: {error}");
                self.health.report(NAME, Condition::Degraded(cause));
            }
            None if count == 0 && !self.queue.is_paused() => self.health.recover(NAME),
            None => {}
        }
        Ok(waiting)
    }

    /// Publishes what earlier steps committed.
    fn send(&self, step: &mut Step) -> Result<(), StageError> {
        while let Some((key, events)) = self.unsent.first(&step.txn)? {
            events.iter().for_each(|event| self.emit(event, step));
            self.unsent.delete(&mut step.txn, &key)?;
        }
        Ok(())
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

fn sighting(deployment: Deployment, route: Route) -> Sighting {
    Sighting { deployment, implementation: route.implementation, code: route.code }
}

impl Stage for DeploymentScanner {
    fn name(&self) -> &'static str {
        NAME
    }

    fn inputs(&self) -> &'static [Topic] {
        &[Topic::Blocks, Topic::Contracts]
    }

    fn handle(&mut self, record: &Record, step: &mut Step) -> Result<(), StageError> {
        if record.topic == Topic::Contracts {
            return self.learn(record.decode()?, &mut step.txn);
        }
        match record.decode::<BlockEvent>()? {
            event if event.chain_id() != self.chain_id => Ok(()),
            BlockEvent::Backfill(_) => Ok(()),
            BlockEvent::Rollback { to_block, .. } => self.roll_back(to_block, step),
            BlockEvent::Header(header) => {
                header.hash.map_or(Ok(()), |hash| self.grow(header.number, hash, &mut step.txn))
            }
        }
    }

    fn flush(&mut self, step: &mut Step) -> Result<(), StageError> {
        self.send(step)?;
        self.send_usage(step)?;
        let may_ask = !self.queue.is_behind(&step.txn)?;
        let is_sampling = self.sampler.advance(step, &self.tally, may_ask)?;
        let txn = &mut step.txn;
        let newest = self.newest.get(txn, NEWEST)?.unwrap_or_default();
        // Requests wait for the first block, which says how far they may reach.
        if newest.0 > 0 {
            self.take_request(newest.0, txn)?;
        }
        if self.busy && !self.queue.has_result() {
            std::thread::park_timeout(WAIT_FOR_RESULT);
        }
        let collected = self.collect(newest.0, txn)?;
        self.start(newest, txn)?;
        let waiting = self.show(txn)?;
        self.busy = collected || waiting > 0 || self.proxies.is_busy() || self.inbox.is_active();
        self.busy |= is_sampling || self.tally.has_changes(txn)?;
        Ok(())
    }

    fn busy(&self) -> bool {
        self.busy
    }
}
