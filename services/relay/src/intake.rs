//! Takes transactions in, and cancels them.

use std::sync::atomic::Ordering::Relaxed;

use alloy_primitives::B256;
use gaswise_bus::{StageError, now_ms};
use gaswise_schemas::transaction::{
    TransactionReason as Reason, TransactionState as State, TransactionStatus,
};

use crate::{
    Refusal, Relay, Request,
    decide::admission::{Arrival, admit, check_form},
    entry::{Entry, Phase},
    lock,
    market::{Block, Market},
    senders::Queue,
    signed::Signed,
};

pub struct Submitted {
    pub status: TransactionStatus,
    /// False if the relay had it already. Its terms are then as they were.
    pub is_new: bool,
}

impl Relay {
    /// Takes a signed transaction in hex. It is on disk when this returns, and with the node if it is due.
    pub fn submit(&self, raw: &str, request: &Request) -> Result<Submitted, Refusal> {
        let (at_ms, signed) = (now_ms(), Signed::from_hex(raw)?);
        if let Some(known) = self.known(signed.hash)? {
            return Ok(known);
        }
        check_form(&signed, self.chain_id()?)?;
        let arrival = self.read_arrival(&signed, at_ms)?;

        let sender = self.senders.get(signed.from);
        let mut queue = lock(&sender.queue);
        if let Some(known) = self.known(signed.hash)? {
            return Ok(known);
        }
        let others = self.senders.live.fetch_add(1, Relaxed);
        let stored = self.store_new(&mut queue, &signed, request, &arrival, others);
        self.senders.live.fetch_sub(1, Relaxed);
        let replaced = stored?;

        // From here on it is accepted, unless the node itself refuses it.
        (queue.mined, queue.pause) = (queue.mined.max(arrival.mined), None);
        let market = Market { head: Some(arrival.head), ..self.market() };
        if let Err(cause) = self.send_due(&mut queue, &market, Some(signed.hash)) {
            tracing::debug!("relay: {} could not go at once: {cause}", signed.hash);
        }
        let status = self.status(signed.hash)?;
        if status.state != State::Failed {
            return Ok(Submitted { status, is_new: true });
        }
        if let Some((entry, signed)) = replaced {
            self.restore(&mut queue, entry, &signed)?;
        }
        let detail = self.ledger.entry(signed.hash)?.and_then(|entry| entry.detail);
        Err(Refusal::Invalid(detail.unwrap_or(status.reason)))
    }

    /// Cancels a transaction that has not left the relay. Its nonce is free again.
    pub fn cancel(&self, hash: B256) -> Result<TransactionStatus, Refusal> {
        let sender = self.senders.get(self.status(hash)?.from);
        let mut queue = lock(&sender.queue);
        let is_held = |entry: &Entry| entry.is_live() && entry.phase == Phase::Held;
        if let Some(index) =
            queue.entries.iter().position(|entry| entry.hash == hash && is_held(entry))
        {
            self.commit_one(&mut queue, index, |entry| entry.end(Reason::Deleted, None, now_ms()))?;
        }
        let status = self.status(hash)?;
        match status.state {
            State::Cancelled => Ok(status),
            State::Sent => Err(Refusal::Conflict(format!(
                "it has been sent. To cancel it, send an empty transaction to its sender with nonce {} and both fees 10% higher",
                status.nonce
            ))),
            other => Err(Refusal::Conflict(format!(
                "it is {other}, and only one that is held can be cancelled"
            ))),
        }
    }

    /// One that has ended counts as unknown: it may be handed over again.
    fn known(&self, hash: B256) -> Result<Option<Submitted>, Refusal> {
        let entry =
            self.ledger.entry(hash)?.filter(|entry| entry.is_live() || entry.bill().is_some());
        let status = entry.map(|entry| entry.status(self.market().next_base_fee(), now_ms()));
        Ok(status.map(|status| Submitted { status, is_new: false }))
    }

    /// New work leaves the node's budget to headers, and to what is held already.
    fn read_arrival(&self, signed: &Signed, at_ms: u64) -> Result<Arrival, Refusal> {
        let node = self.node.background();
        let head = Block::from(&node.head()?);
        let ran = match signed.trial().map(|call| node.try_call(&call)) {
            Some(Err(error)) if error.is_transient() => return Err(error.into()),
            trial => matches!(trial, Some(Ok(()))),
        };
        Ok(Arrival {
            at_ms,
            head,
            mined: node.nonce_at(signed.from, head.number)?,
            pooled: node.pending_nonce(signed.from)?,
            balance: node.balance_at(signed.from, head.number)?,
            ran,
        })
    }

    /// Gives the transaction that it replaced, as that was.
    fn store_new(
        &self,
        queue: &mut Queue,
        signed: &Signed,
        request: &Request,
        arrival: &Arrival,
        live_in_all: usize,
    ) -> Result<Option<(Entry, Signed)>, Refusal> {
        let mut entries = queue.entries.clone();
        admit(&mut entries, signed, request, arrival, self.limits, live_in_all)?;
        let nonce = alloy_consensus::Transaction::nonce(&signed.transaction);
        let replaced = match queue.entries.iter().find(|old| old.is_live() && old.nonce == nonce) {
            Some(old) => self.vault.get(old.hash)?.map(|signed| (old.clone(), signed)),
            None => None,
        };
        self.vault.put(signed)?;
        self.commit(queue, entries).inspect_err(|_| self.vault.remove(signed.hash))?;
        Ok(replaced)
    }

    /// Its replacement was refused, and the sender is told so: the original stands.
    fn restore(&self, queue: &mut Queue, entry: Entry, signed: &Signed) -> Result<(), StageError> {
        self.vault.put(signed)?;
        let mut entries = queue.entries.clone();
        entries.retain(|other| other.hash != entry.hash);
        entries.insert(entries.partition_point(|other| other.nonce <= entry.nonce), entry);
        self.commit(queue, entries)
    }
}
