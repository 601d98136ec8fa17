//! Nearest-neighbour search: arroy's trees, and a scanned tail of changes since their last build.

use std::num::NonZeroUsize;

use arroy::{Reader, Writer, distances::Euclidean};
use heed::{
    RoTxn, RwTxn,
    byteorder::BigEndian,
    types::{Bytes, U32},
};
use rand::{SeedableRng, rngs::StdRng};

use crate::{Database, Store, StoreError};

/// arroy's splitting planes all pass through the origin, which is useless for points around it.
/// Appending this constant and normalising lays standardised points on a nearly flat patch of the
/// unit sphere, where such planes cut as well as any.
const LIFT: f32 = 15.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    /// For standardised vectors. The distance is the Euclidean one.
    Euclidean,
    /// For embeddings. The distance is one minus the cosine.
    Cosine,
}

#[derive(Clone, Copy, Debug)]
pub struct VectorSettings {
    pub dimensions: usize,
    pub metric: Metric,
    pub trees: usize,
    /// The most items in a leaf.
    pub split_after: usize,
    /// How many candidates a query inspects.
    pub search_k: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Neighbour {
    pub id: u32,
    pub distance: f32,
}

/// Vectors by id. A change shows at once; `build` only makes queries quick again.
#[derive(Clone, Copy)]
pub struct VectorIndex {
    trees: arroy::Database<'static, Euclidean>,
    /// Added vectors, and an empty value for each removal. arroy's readers fail between a change
    /// and its build, so changes wait here.
    tail: Database<U32<BigEndian>, Bytes>,
    settings: VectorSettings,
}

impl VectorIndex {
    /// Opens or creates the index. Call it outside any transaction.
    pub fn open(store: &Store, name: &str, settings: VectorSettings) -> Result<Self, StoreError> {
        let trees = store.table(&format!("{name}-trees"))?;
        Ok(Self { trees, tail: store.table(&format!("{name}-tail"))?, settings })
    }

    /// Adds a vector, or replaces the one with this id.
    pub fn add(&self, txn: &mut RwTxn, id: u32, vector: &[f32]) -> Result<(), StoreError> {
        self.check(vector)?;
        let bytes: Vec<u8> = vector.iter().flat_map(|value| value.to_le_bytes()).collect();
        Ok(self.tail.put(txn, &id, &bytes)?)
    }

    pub fn remove(&self, txn: &mut RwTxn, id: u32) -> Result<(), StoreError> {
        Ok(self.tail.put(txn, &id, &[])?)
    }

    pub fn clear(&self, txn: &mut RwTxn) -> Result<(), StoreError> {
        self.trees.clear(txn)?;
        Ok(self.tail.clear(txn)?)
    }

    /// The changes since the last build, each of which every query scans.
    pub fn unindexed(&self, txn: &RoTxn) -> Result<u64, StoreError> {
        Ok(self.tail.len(txn)?)
    }

    /// Moves the tail into the trees.
    pub fn build(&self, txn: &mut RwTxn, seed: u64) -> Result<(), StoreError> {
        let lifted = usize::from(self.settings.metric == Metric::Euclidean);
        let writer = Writer::new(self.trees, 0, self.settings.dimensions + lifted);
        let changes = self
            .tail
            .iter(txn)?
            .map(|entry| entry.map(|(id, bytes)| (id, floats(bytes).collect())));
        for (id, vector) in changes.collect::<heed::Result<Vec<(u32, Vec<f32>)>>>()? {
            if vector.is_empty() {
                writer.del_item(txn, id)?;
            } else {
                writer.add_item(txn, id, &self.on_sphere(&vector))?;
            }
        }
        let mut rng = StdRng::seed_from_u64(seed);
        let VectorSettings { trees, split_after, .. } = self.settings;
        writer.builder(&mut rng).n_trees(trees).split_after(split_after).build(txn)?;
        Ok(self.tail.clear(txn)?)
    }

    /// Up to `count` neighbours, nearest first; the lower id wins a tie.
    pub fn nearest(
        &self,
        txn: &RoTxn,
        query: &[f32],
        count: usize,
    ) -> Result<Vec<Neighbour>, StoreError> {
        self.check(query)?;
        let mut found = self.nearest_in_trees(txn, query, count)?;
        let mut vector = Vec::with_capacity(query.len());
        for entry in self.tail.iter(txn)? {
            let (id, bytes) = entry?;
            if !bytes.is_empty() {
                vector.clear();
                vector.extend(floats(bytes));
                found.push(Neighbour { id, distance: self.distance(query, &vector) });
            }
        }
        let order =
            |a: &Neighbour, b: &Neighbour| a.distance.total_cmp(&b.distance).then(a.id.cmp(&b.id));
        if found.len() > count {
            found.select_nth_unstable_by(count, order);
            found.truncate(count);
        }
        found.sort_by(order);
        Ok(found)
    }

    /// Fetches twice what is wanted, since order on the sphere is only nearly the true order.
    fn nearest_in_trees(
        &self,
        txn: &RoTxn,
        query: &[f32],
        count: usize,
    ) -> Result<Vec<Neighbour>, StoreError> {
        if self.trees.is_empty(txn)? {
            return Ok(Vec::new());
        }
        let reader = Reader::open(txn, 0, self.trees)?;
        let point = self.on_sphere(query);
        let wanted = count.saturating_mul(2);
        let mut fetch = wanted;
        loop {
            let inspect = self.settings.search_k.max(fetch.saturating_mul(self.settings.trees));
            let inspect = NonZeroUsize::new(inspect).unwrap_or(NonZeroUsize::MIN);
            let mut found = Vec::new();
            for (id, _) in reader.nns(fetch).search_k(inspect).by_vector(txn, &point)? {
                if self.tail.get(txn, &id)?.is_none()
                    && let Some(stored) = reader.item_vector(txn, id)?
                {
                    found.push(Neighbour {
                        id,
                        distance: self.distance(query, &self.off_sphere(stored)),
                    });
                }
            }
            if found.len() >= wanted || fetch as u64 >= reader.n_items() {
                return Ok(found);
            }
            // The tail has removed or replaced some of them.
            fetch *= 2;
        }
    }

    fn check(&self, vector: &[f32]) -> Result<(), StoreError> {
        let dimensions = self.settings.dimensions;
        if vector.len() == dimensions && vector.iter().all(|value| value.is_finite()) {
            return Ok(());
        }
        Err(StoreError::Index(format!("a vector must hold {dimensions} finite numbers")))
    }

    fn on_sphere(&self, vector: &[f32]) -> Vec<f32> {
        let mut point = vector.to_vec();
        if self.settings.metric == Metric::Euclidean {
            point.push(LIFT);
        }
        let length = dot(&point, &point).sqrt().max(f32::MIN_POSITIVE);
        point.iter_mut().for_each(|value| *value /= length);
        point
    }

    fn off_sphere(&self, mut point: Vec<f32>) -> Vec<f32> {
        if self.settings.metric == Metric::Euclidean
            && let Some(height) = point.pop()
        {
            point.iter_mut().for_each(|value| *value *= LIFT / height);
        }
        point
    }

    fn distance(&self, a: &[f32], b: &[f32]) -> f32 {
        match self.settings.metric {
            Metric::Euclidean => {
                a.iter().zip(b).map(|(x, y)| (x - y) * (x - y)).sum::<f32>().sqrt()
            }
            Metric::Cosine => {
                1.0 - dot(a, b) / (dot(a, a) * dot(b, b)).sqrt().max(f32::MIN_POSITIVE)
            }
        }
    }
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(x, y)| x * y).sum()
}

fn floats(bytes: &[u8]) -> impl Iterator<Item = f32> {
    bytes.as_chunks().0.iter().map(|chunk| f32::from_le_bytes(*chunk))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(metric: Metric) -> (tempfile::TempDir, Store, VectorIndex) {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), 1).unwrap();
        let settings =
            VectorSettings { dimensions: 2, metric, trees: 4, split_after: 8, search_k: 100 };
        let index = VectorIndex::open(&store, "points", settings).unwrap();
        (folder, store, index)
    }

    fn ids(index: &VectorIndex, txn: &RoTxn, query: [f32; 2]) -> Vec<u32> {
        index.nearest(txn, &query, 3).unwrap().iter().map(|neighbour| neighbour.id).collect()
    }

    #[test]
    fn changes_show_alike_before_and_after_a_build() {
        let (_folder, store, index) = open(Metric::Euclidean);
        let mut txn = store.write().unwrap();
        assert!(ids(&index, &txn, [0.0, 0.0]).is_empty());
        for id in 0..200 {
            index.add(&mut txn, id, &[id as f32 / 50.0, 1.0]).unwrap();
        }
        index.build(&mut txn, 1).unwrap();
        assert_eq!(ids(&index, &txn, [0.0, 1.0]), [0, 1, 2]);

        for id in 0..50 {
            index.remove(&mut txn, id).unwrap();
        }
        index.add(&mut txn, 199, &[0.0, 1.5]).unwrap();
        assert_eq!(ids(&index, &txn, [0.0, 1.0]), [199, 50, 51]);
        index.build(&mut txn, 1).unwrap();
        assert_eq!(index.unindexed(&txn).unwrap(), 0);
        assert_eq!(ids(&index, &txn, [0.0, 1.0]), [199, 50, 51]);
        assert!((index.nearest(&txn, &[0.0, 1.0], 1).unwrap()[0].distance - 0.5).abs() < 1e-5);
    }

    #[test]
    fn cosine_ignores_length() {
        let (_folder, store, index) = open(Metric::Cosine);
        let mut txn = store.write().unwrap();
        for (id, vector) in [[0.0, 1.0], [90.0, 1.0], [1.0, 1.0]].iter().enumerate() {
            index.add(&mut txn, id as u32, vector).unwrap();
        }
        index.build(&mut txn, 1).unwrap();
        assert_eq!(ids(&index, &txn, [1.0, 0.0]), [1, 2, 0]);
    }

    #[test]
    fn a_vector_that_is_not_finite_is_refused() {
        let (_folder, store, index) = open(Metric::Euclidean);
        assert!(index.add(&mut store.write().unwrap(), 1, &[f32::NAN, 0.0]).is_err());
    }
}
