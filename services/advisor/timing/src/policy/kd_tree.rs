//! Exact nearest neighbours among fee states, of which a flat fee makes thousands alike.

use super::knn::{NEIGHBOURS, State, squared_distance};

const LEAF_POINTS: usize = 24;

/// Squared distances and ids, nearest first.
type Nearest = [(f32, u32); NEIGHBOURS];

/// A balanced k-d tree. Each node splits its run of `points` in the middle.
pub(crate) struct KdTree {
    points: Vec<(State, u32)>,
    /// The axis and value of each split. Node `n` has the children `2n` and `2n + 1`.
    splits: Vec<(usize, f32)>,
}

impl KdTree {
    /// A state's id is its position.
    pub fn new(states: &[State]) -> Self {
        let mut points: Vec<_> = states.iter().copied().zip(0..).collect();
        let mut splits = vec![(0, 0.0); points.len().div_ceil(LEAF_POINTS).next_power_of_two()];
        split(&mut points, 1, &mut splits);
        Self { points, splits }
    }

    /// The tree must hold at least [`NEIGHBOURS`] states.
    pub fn nearest(&self, query: &State) -> Nearest {
        let mut nearest = [(f32::INFINITY, 0); NEIGHBOURS];
        self.search(&self.points, 1, query, *query, &mut nearest);
        nearest
    }

    /// `corner` is the point of this node's cell that is nearest to the query.
    fn search(
        &self,
        points: &[(State, u32)],
        node: usize,
        query: &State,
        mut corner: State,
        nearest: &mut Nearest,
    ) {
        let Some(&(axis, value)) = self.splits.get(node) else {
            for (state, id) in points {
                let distance = squared_distance(query, state);
                let mut place = NEIGHBOURS - 1;
                if distance < nearest[place].0 {
                    while place > 0 && nearest[place - 1].0 > distance {
                        nearest[place] = nearest[place - 1];
                        place -= 1;
                    }
                    nearest[place] = (distance, *id);
                }
            }
            return;
        };
        let (low, high) = points.split_at(points.len() / 2);
        let (low, high) = ((low, 2 * node), (high, 2 * node + 1));
        let (near, far) = if query[axis] < value { (low, high) } else { (high, low) };
        self.search(near.0, near.1, query, corner, nearest);
        corner[axis] = value;
        if squared_distance(query, &corner) < nearest[NEIGHBOURS - 1].0 {
            self.search(far.0, far.1, query, corner, nearest);
        }
    }
}

/// Splits along the axis on which a sample of the points varies most.
fn split(points: &mut [(State, u32)], node: usize, splits: &mut [(usize, f32)]) {
    if node >= splits.len() {
        return;
    }
    let variance = |axis: usize| {
        let sample = || points.iter().step_by(points.len().div_ceil(64)).map(|point| point.0[axis]);
        let mean = sample().sum::<f32>() / sample().len() as f32;
        sample().map(|value| (value - mean).powi(2)).sum::<f32>()
    };
    let variances: State = std::array::from_fn(variance);
    let axis =
        (0..variances.len()).max_by(|a, b| variances[*a].total_cmp(&variances[*b])).unwrap_or(0);
    let middle = points.len() / 2;
    points.select_nth_unstable_by(middle, |a, b| a.0[axis].total_cmp(&b.0[axis]));
    splits[node] = (axis, points[middle].0[axis]);
    let (low, high) = points.split_at_mut(middle);
    split(low, 2 * node, splits);
    split(high, 2 * node + 1, splits);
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
