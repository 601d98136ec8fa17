//! Carries a plan forward over the quotes that came after it.

use gaswise_schemas::advice::Policy;

use super::{Plan, analogs::Tail};
use crate::{
    Neighbour, Quote, State,
    policy::{
        knn,
        regressors::{Regressors, Row},
        stopping::Costs,
        under_threshold,
    },
};

pub(super) struct Cursor {
    block: u64,
    regressors: Option<Regressors>,
    row: Option<Row>,
    tail: Tail,
}

/// What kNN and stopping make of the newest quote.
pub(crate) struct View {
    /// Each analog's index in the history, and its distance.
    pub analogs: Vec<(usize, f32)>,
    pub analog_saving: Option<f32>,
    costs: Option<Costs>,
}

impl Cursor {
    pub fn at_end_of(plan: &Plan) -> Self {
        let regressors = plan.stopping.as_ref().map(|(_, regressors)| regressors.clone());
        Self { block: plan.last_block, regressors, row: None, tail: Tail::default() }
    }

    pub fn view(
        &mut self,
        history: &[Quote],
        plan: &Plan,
        query: Option<State>,
        indexed: &[Neighbour],
    ) -> View {
        for index in history.partition_point(|quote| quote.block <= self.block)..history.len() {
            self.block = history[index].block;
            self.row = self.regressors.as_mut().map(|regressors| regressors.push(&history[index]));
            if let Some(scale) = &plan.scale {
                self.tail.learn(&history[..=index], scale);
            }
        }
        let analogs = query.map_or(Vec::new(), |query| self.tail.nearest(history, &query, indexed));
        let savings =
            analogs.iter().map(|(index, _)| knn::best_saving(history, *index, plan.tip_gwei));
        View {
            analog_saving: (!analogs.is_empty()).then(|| knn::signal(savings)),
            analogs,
            costs: plan.stopping.as_ref().zip(self.row).map(|((model, _), row)| model.costs(&row)),
        }
    }
}

impl View {
    /// A policy's decision at a knob, if it has what it needs.
    pub fn submit_within(&self, policy: Policy, rank: f32, knob: f32) -> Option<u32> {
        Some(match policy {
            Policy::Rank => under_threshold(rank, knob),
            Policy::Knn => under_threshold(self.analog_saving?, knob),
            Policy::Stopping => self.costs.as_ref()?.submit_within(knob),
        })
    }
}
