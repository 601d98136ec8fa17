//! Exact nearest neighbours among fee states, of which a flat fee makes thousands alike.

use super::knn::{AXES, NEIGHBOURS, State, squared_distance};

const LEAF_POINTS: usize = 32;

/// Squared distances and ids, nearest first.
type Nearest = [(f32, u32); NEIGHBOURS];

/// A balanced k-d tree. Node `n` has the children `2n` and `2n + 1`, and the leaves come last.
pub(crate) struct KdTree {
    /// The axis and value of each inner node's split.
    splits: Vec<(usize, f32)>,
    leaves: Vec<Leaf>,
}

/// Points by axis, so that their distances are worked out side by side. Spare places lie at infinity.
struct Leaf {
    axes: [[f32; LEAF_POINTS]; AXES],
    ids: [u32; LEAF_POINTS],
}

impl KdTree {
    /// A state's id is its position.
    pub fn new(states: &[State]) -> Self {
        let mut points: Vec<_> = states.iter().copied().zip(0..).collect();
        let leaves = points.len().div_ceil(LEAF_POINTS).next_power_of_two();
        let mut tree = Self { splits: vec![(0, 0.0); leaves], leaves: Vec::with_capacity(leaves) };
        tree.split(&mut points, 1);
        tree
    }

    /// The tree must hold at least [`NEIGHBOURS`] states.
    pub fn nearest(&self, query: &State) -> Nearest {
        let mut nearest = [(f32::INFINITY, 0); NEIGHBOURS];
        self.search(1, query, *query, &mut nearest);
        nearest
    }

    /// Halves the points along the axis on which a sample of them varies most.
    fn split(&mut self, points: &mut [(State, u32)], node: usize) {
        if node >= self.splits.len() {
            return self.leaves.push(Leaf::new(points));
        }
        let variances: State = std::array::from_fn(|axis| {
            let sample =
                || points.iter().step_by(points.len().div_ceil(64)).map(|point| point.0[axis]);
            let mean = sample().sum::<f32>() / sample().len() as f32;
            sample().map(|value| (value - mean).powi(2)).sum()
        });
        let axis = (0..AXES).max_by(|a, b| variances[*a].total_cmp(&variances[*b])).unwrap_or(0);
        let middle = points.len() / 2;
        points.select_nth_unstable_by(middle, |a, b| a.0[axis].total_cmp(&b.0[axis]));
        self.splits[node] = (axis, points[middle].0[axis]);
        let (low, high) = points.split_at_mut(middle);
        self.split(low, 2 * node);
        self.split(high, 2 * node + 1);
    }

    /// `corner` is the point of this node's cell that is nearest to the query.
    fn search(&self, node: usize, query: &State, mut corner: State, nearest: &mut Nearest) {
        let Some(&(axis, value)) = self.splits.get(node) else {
            return self.leaves[node - self.splits.len()].scan(query, nearest);
        };
        let near = 2 * node + usize::from(query[axis] >= value);
        self.search(near, query, corner, nearest);
        corner[axis] = value;
        if squared_distance(query, &corner) < nearest[NEIGHBOURS - 1].0 {
            self.search(near ^ 1, query, corner, nearest);
        }
    }
}

impl Leaf {
    fn new(points: &[(State, u32)]) -> Self {
        let point = |place: usize| points.get(place).copied().unwrap_or(([f32::INFINITY; AXES], 0));
        Self {
            axes: std::array::from_fn(|axis| std::array::from_fn(|place| point(place).0[axis])),
            ids: std::array::from_fn(|place| point(place).1),
        }
    }

    fn scan(&self, query: &State, nearest: &mut Nearest) {
        let mut distances = [0.0; LEAF_POINTS];
        for (values, wanted) in self.axes.iter().zip(query) {
            for place in 0..LEAF_POINTS {
                distances[place] += (wanted - values[place]) * (wanted - values[place]);
            }
        }
        // Most leaves hold no better point, and a mask finds that out without a branch for each.
        let mut better = 0u32;
        for (place, distance) in distances.iter().enumerate() {
            better |= u32::from(*distance < nearest[NEIGHBOURS - 1].0) << place;
        }
        while better != 0 {
            let place = better.trailing_zeros() as usize;
            better &= better - 1;
            let mut rank = NEIGHBOURS - 1;
            if distances[place] < nearest[rank].0 {
                while rank > 0 && nearest[rank - 1].0 > distances[place] {
                    nearest[rank] = nearest[rank - 1];
                    rank -= 1;
                }
                nearest[rank] = (distances[place], self.ids[place]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_finds_what_a_scan_finds(
            coarse in prop::collection::vec(prop::array::uniform5(-3..3i8), NEIGHBOURS..400),
            query in prop::array::uniform5(-4.0..4.0f32),
        ) {
            let states: Vec<State> = coarse.iter().map(|state| state.map(f32::from)).collect();
            let mut scanned: Vec<f32> = states.iter().map(|state| squared_distance(&query, state)).collect();
            scanned.sort_by(f32::total_cmp);
            let found = KdTree::new(&states).nearest(&query);
            let distances = found.map(|(_, id)| squared_distance(&query, &states[id as usize]));
            prop_assert_eq!(&distances[..], &scanned[..NEIGHBOURS]);
        }
    }
}
