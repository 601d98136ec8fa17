//! The analogs whose outcome became known after the index was built.

use crate::{
    NEIGHBOURS, Neighbour, Quote, State,
    policy::knn::{self, OUTCOME_BLOCKS, Scale},
};

/// Blocks and their standardised states. There are few enough to scan.
#[derive(Default)]
pub(super) struct Tail(Vec<(u64, State)>);

impl Tail {
    /// Adds the analog whose outcome the newest quote completes.
    pub fn learn(&mut self, quotes: &[Quote], scale: &Scale) {
        let Some(index) = quotes.len().checked_sub(OUTCOME_BLOCKS + 1) else { return };
        let block = quotes[index].block;
        if quotes[quotes.len() - 1].block == block + OUTCOME_BLOCKS as u64 {
            self.0.push((block, scale.apply(knn::state(&quotes[..=index]))));
        }
    }

    /// The nearest of these and the `indexed` analogs, as indices in `history` with distances.
    pub fn nearest(
        &self,
        history: &[Quote],
        query: &State,
        indexed: &[Neighbour],
    ) -> Vec<(usize, f32)> {
        let full = indexed.len() >= NEIGHBOURS;
        let farthest = indexed.iter().map(|neighbour| neighbour.distance).fold(0.0, f32::max);
        let scanned = self.0.iter().filter_map(|(block, state)| {
            let distance = knn::squared_distance(query, state).sqrt();
            (!full || distance < farthest).then_some(Neighbour { block: *block, distance })
        });
        let mut found: Vec<Neighbour> = indexed.iter().copied().chain(scanned).collect();
        found.sort_by(|a, b| a.distance.total_cmp(&b.distance));
        let locate = |neighbour: &Neighbour| {
            let index = history.binary_search_by_key(&neighbour.block, |quote| quote.block).ok()?;
            Some((index, neighbour.distance))
        };
        found.iter().filter_map(locate).take(NEIGHBOURS).collect()
    }
}
