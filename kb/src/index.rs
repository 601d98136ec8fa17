//! The vectors of numbered entries, each of which has several.

use gaswise_store::{Metric, RoTxn, RwTxn, Store, VectorIndex, VectorSettings};

use crate::{Error, entry::MAX_SIGNS};

/// The vector ids that each entry owns.
const STRIDE: u32 = MAX_SIGNS as u32 + 2;
/// Changes are scanned by every query until there are this many.
const BUILD_AFTER: u64 = 256;
const TREES: usize = 24;
const SPLIT_AFTER: usize = 64;
const SEARCH_K: usize = 4000;

#[derive(Clone, Copy)]
pub(crate) struct Index(VectorIndex);

/// An entry's number, and the cosine of its nearest vector.
pub(crate) type Match = (u32, f32);

impl Index {
    pub fn open(store: &Store, name: &str, dimensions: usize) -> Result<Self, Error> {
        let settings = VectorSettings {
            dimensions,
            metric: Metric::Cosine,
            trees: TREES,
            split_after: SPLIT_AFTER,
            search_k: SEARCH_K,
        };
        Ok(Self(VectorIndex::open(store, name, settings)?))
    }

    pub fn add(&self, txn: &mut RwTxn, entry: u32, vectors: &[Vec<f32>]) -> Result<(), Error> {
        for (id, vector) in (entry * STRIDE..).zip(vectors) {
            self.0.add(txn, id, vector)?;
        }
        self.tidy(txn)
    }

    pub fn remove(&self, txn: &mut RwTxn, entry: u32) -> Result<(), Error> {
        for id in entry * STRIDE..(entry + 1) * STRIDE {
            self.0.remove(txn, id)?;
        }
        self.tidy(txn)
    }

    pub fn clear(&self, txn: &mut RwTxn) -> Result<(), Error> {
        Ok(self.0.clear(txn)?)
    }

    fn tidy(&self, txn: &mut RwTxn) -> Result<(), Error> {
        if self.0.unindexed(txn)? >= BUILD_AFTER {
            self.0.build(txn, 0)?;
        }
        Ok(())
    }

    /// Up to `count` entries, nearest first.
    pub fn nearest(&self, txn: &RoTxn, query: &[f32], count: usize) -> Result<Vec<Match>, Error> {
        let vectors = if count == 1 { 1 } else { count * STRIDE as usize };
        let mut matches: Vec<Match> = Vec::new();
        for neighbour in self.0.nearest(txn, query, vectors)? {
            let entry = neighbour.id / STRIDE;
            if matches.len() < count && matches.iter().all(|(seen, _)| *seen != entry) {
                matches.push((entry, 1.0 - neighbour.distance));
            }
        }
        Ok(matches)
    }

    /// The nearest entry, if its cosine is above `threshold`.
    pub fn above(
        &self,
        txn: &RoTxn,
        query: &[f32],
        threshold: f32,
    ) -> Result<Option<Match>, Error> {
        if threshold >= 1.0 {
            return Ok(None);
        }
        Ok(self.nearest(txn, query, 1)?.pop().filter(|(_, cosine)| *cosine > threshold))
    }
}
