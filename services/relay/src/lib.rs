//! The relay: holds signed transactions, sends them when the advice says so, and keeps a ledger.
//!
//! It holds no keys, and knows nothing of HTTP. A signed transaction goes to the vault and to the
//! node, and nowhere else. `decide` holds every decision and does no I/O; the rest carries them out.

mod bell;
mod decide;
mod entry;
mod following;
mod heads;
mod intake;
mod ledger;
mod market;
mod metrics;
mod refusal;
mod rpc;
mod scheduler;
mod senders;
mod sending;
mod signed;
mod topics;
mod vault;

use std::{
    path::Path,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
};

use alloy_primitives::B256;
use bell::Bell;
use following::BlockCache;
use gaswise_bus::{Health, Shutdown, StageError, now_ms};
use gaswise_chain::Node;
use gaswise_schemas::transaction::{TransactionPage, TransactionQuery, TransactionStatus};
use gaswise_timing::Question;
pub use intake::Submitted;
use ledger::Ledger;
use market::Market;
pub use refusal::Refusal;
use scheduler::Jobs;
pub use scheduler::WORKERS;
use senders::Senders;
use vault::Vault;

/// The most transactions that may be held, or sent and without a receipt.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub in_all: usize,
    pub per_sender: usize,
}

/// What the user asks for a transaction.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub question: Question,
    /// Send it even if it has come to revert.
    pub allow_revert: bool,
}

/// Its calls block. Each of `watch_heads`, `schedule`, `work`, `follow_advice` and `publish` needs
/// a thread, and only the last two need the bus.
pub struct Relay {
    node: Node,
    limits: Limits,
    health: Health,
    shutdown: Shutdown,
    chain_id: OnceLock<u64>,
    ledger: Ledger,
    vault: Vault,
    senders: Senders,
    market: Mutex<Market>,
    /// Rung when the market changes.
    news: Bell,
    jobs: Jobs,
    blocks: BlockCache,
}

impl Relay {
    /// Asks nothing of the node, so the ledger can be read while that is down.
    pub fn open(
        folder: &Path,
        node: Node,
        limits: Limits,
        health: Health,
        shutdown: Shutdown,
    ) -> Result<Arc<Self>, StageError> {
        let ledger = Ledger::open(&folder.join("ledger"))?;
        let open = ledger.open_entries()?;
        let needed = open.iter().filter(|entry| entry.may_be_sent()).map(|entry| entry.hash);
        let vault = Vault::open(&folder.join("signed"), &needed.collect())?;
        Ok(Arc::new(Self {
            node,
            limits,
            health,
            shutdown,
            chain_id: OnceLock::new(),
            ledger,
            vault,
            senders: Senders::of(open),
            market: Mutex::default(),
            news: Bell::default(),
            jobs: Jobs::default(),
            blocks: BlockCache::default(),
        }))
    }

    pub fn status(&self, hash: B256) -> Result<TransactionStatus, Refusal> {
        let entry = self.ledger.entry(hash)?.ok_or(Refusal::NotFound)?;
        Ok(entry.status(self.market().next_base_fee(), now_ms()))
    }

    pub fn page(&self, query: &TransactionQuery) -> Result<TransactionPage, Refusal> {
        let (entries, next, totals) = self.ledger.page(query)?;
        let (base_fee, now) = (self.market().next_base_fee(), now_ms());
        Ok(TransactionPage {
            transactions: entries.iter().map(|entry| entry.status(base_fee, now)).collect(),
            next,
            totals: self.senders.with_troubles(totals),
        })
    }

    /// The node's chain. A folder that belongs to another is a fatal error.
    fn chain_id(&self) -> Result<u64, StageError> {
        if let Some(id) = self.chain_id.get() {
            return Ok(*id);
        }
        let id = self.node.chain_id().map_err(transient)?;
        self.ledger.pin_chain(id)?;
        Ok(*self.chain_id.get_or_init(|| id))
    }

    fn market(&self) -> Market {
        lock(&self.market).clone()
    }

    fn change_market(&self, change: impl FnOnce(&mut Market)) {
        change(&mut lock(&self.market));
        self.news.ring();
    }
}

/// Whatever a node says, what is held stays held and is tried again.
fn transient(error: gaswise_chain::NodeError) -> StageError {
    StageError::Transient(error.to_string())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
