//! A durable queue in which lanes take turns, and whose items can be put off.

use std::ops::Bound;

use alloy_primitives::Address;
use gaswise_store::{
    Database, Number, RoTxn, RwTxn, Store, StoreError,
    heed::types::{Bytes, DecodeIgnore},
};

/// Everything but first tries shares this lane, so that it never crowds them out.
pub const RETRY_LANE: Address = Address::ZERO;

/// A place in the queue: a big-endian number (its round, or the time it is due), then its item.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ticket(Vec<u8>);

impl Ticket {
    fn new(number: u64, item: &[u8]) -> Self {
        Self([&number.to_be_bytes(), item].concat())
    }

    fn number(&self) -> u64 {
        self.0.first_chunk().map_or(0, |number| u64::from_be_bytes(*number))
    }

    pub fn item(&self) -> &[u8] {
        &self.0[8..]
    }
}

/// Each lane has at most one item in a round, and a new lane joins the present round. So an item
/// waits for about one item of each other lane, however long those are.
pub struct FairQueue {
    /// Ticket to lane.
    ready: Database<Bytes, Bytes>,
    later: Database<Bytes, Bytes>,
    last_rounds: Database<Bytes, Number>,
}

impl FairQueue {
    pub fn open(store: &Store, name: &str) -> Result<Self, StoreError> {
        let table = |part| store.table::<Bytes, Bytes>(&format!("{name}-{part}"));
        Ok(Self {
            ready: table("ready")?,
            later: table("later")?,
            last_rounds: table("rounds")?.remap_data_type(),
        })
    }

    pub fn push(&self, txn: &mut RwTxn, lane: Address, item: &[u8]) -> Result<(), StoreError> {
        let present = self.tickets(txn)?.next().transpose()?.map_or(0, |ticket| ticket.number());
        let round = self
            .last_rounds
            .get(txn, lane.as_slice())?
            .map_or(present, |last| present.max(last + 1));
        self.last_rounds.put(txn, lane.as_slice(), &round)?;
        Ok(self.ready.put(txn, &Ticket::new(round, item).0, lane.as_slice())?)
    }

    pub fn postpone(&self, txn: &mut RwTxn, due_ms: u64, item: &[u8]) -> Result<(), StoreError> {
        Ok(self.later.put(txn, &Ticket::new(due_ms, item).0, &[])?)
    }

    /// Takes out the items that were put off until `now_ms` or before.
    pub fn take_due(&self, txn: &mut RwTxn, now_ms: u64) -> Result<Vec<Vec<u8>>, StoreError> {
        let end = (now_ms + 1).to_be_bytes();
        let due = (Bound::Unbounded, Bound::Excluded(&end[..]));
        let items =
            self.later.range(txn, &due)?.map(|entry| entry.map(|(key, _)| key[8..].to_vec()));
        let items = items.collect::<Result<Vec<_>, _>>()?;
        if !items.is_empty() {
            self.later.delete_range(txn, &due)?;
        }
        Ok(items)
    }

    /// The ready items, in their order. They stay until removed, so a crash loses none.
    pub fn tickets<'t>(
        &self,
        txn: &'t RoTxn,
    ) -> Result<impl Iterator<Item = Result<Ticket, StoreError>> + use<'t>, StoreError> {
        Ok(self
            .ready
            .remap_data_type::<DecodeIgnore>()
            .iter(txn)?
            .map(|entry| Ok(Ticket(entry?.0.to_vec()))))
    }

    pub fn remove(&self, txn: &mut RwTxn, ticket: &Ticket) -> Result<(), StoreError> {
        let Some(lane) = self.ready.get(txn, &ticket.0)?.map(<[u8]>::to_vec) else { return Ok(()) };
        if self.last_rounds.get(txn, &lane)? == Some(ticket.number()) {
            self.last_rounds.delete(txn, &lane)?;
        }
        self.ready.delete(txn, &ticket.0)?;
        Ok(())
    }

    pub fn ready(&self, txn: &RoTxn) -> Result<u64, StoreError> {
        Ok(self.ready.len(txn)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_queue(test: impl FnOnce(&FairQueue, &mut RwTxn)) {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), 1).unwrap();
        let queue = FairQueue::open(&store, "test").unwrap();
        test(&queue, &mut store.write().unwrap());
    }

    fn pop(queue: &FairQueue, txn: &mut RwTxn, count: usize) -> Vec<u8> {
        let mut one = |_| {
            let ticket = queue.tickets(txn).unwrap().next().unwrap().unwrap();
            queue.remove(txn, &ticket).unwrap();
            ticket.item()[0]
        };
        (0..count).map(&mut one).collect()
    }

    #[test]
    fn a_late_lane_takes_turns_with_a_flood() {
        with_queue(|queue, txn| {
            (0..100).for_each(|item| queue.push(txn, Address::repeat_byte(1), &[item]).unwrap());
            assert_eq!(pop(queue, txn, 2), [0, 1]);
            (200..202).for_each(|item| queue.push(txn, Address::repeat_byte(2), &[item]).unwrap());
            assert_eq!(pop(queue, txn, 6), [2, 200, 3, 201, 4, 5]);
        });
    }

    #[test]
    fn an_item_that_was_put_off_comes_back_once_when_due() {
        with_queue(|queue, txn| {
            queue.postpone(txn, 50, b"x").unwrap();
            assert!(queue.take_due(txn, 49).unwrap().is_empty());
            assert_eq!(queue.take_due(txn, 50).unwrap(), [b"x"]);
            assert!(queue.take_due(txn, 51).unwrap().is_empty());
        });
    }
}
