//! Watches the search, plays each of its calls on the rewrite, and keeps the score.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    aim::Aim,
    pair::{Difference, Pair},
    sensitivity::Sensitivity,
    storage::Mismatch,
};
use crate::{
    Side,
    program::Site,
    search::{Corpus, Node, Watcher},
    step::Step,
};

/// How many calls that store a variable differently are kept, for each function, to go on from.
const LEADS_PER_VARIABLE: usize = 3;

pub struct Referee<'a> {
    pub pair: Pair<'a>,
    pub aim: Aim,
    pub sensitivity: Sensitivity,
    /// Whether a difference in storage alone ends the search.
    pub strict: bool,
    /// The steps that show a difference.
    pub found: Option<Vec<Arc<Step>>>,
    /// By variable: its first mismatch, and how often each function had one.
    pub leads: BTreeMap<Variable, (Mismatch, BTreeMap<usize, usize>)>,
    /// Calls that were the first to run some changed code.
    pub firsts: Vec<Node>,
    /// The steps of the calls that were kept as leads.
    pub lead_steps: Vec<Arc<Step>>,
    pub delegates: bool,
    pub compared: u64,
}

/// A contract, and a side's variable in it. None for slots that no variable names.
type Variable = (Option<usize>, Option<(Side, usize)>);

impl Referee<'_> {
    fn note_leads(&mut self, function: usize, mismatches: Vec<Mismatch>) -> bool {
        let mut new = false;
        for mismatch in mismatches {
            let variable =
                mismatch.field.as_ref().map(|(side, field)| (*side, field.path.variable));
            let (_, counts) = self
                .leads
                .entry((mismatch.contract, variable))
                .or_insert((mismatch, BTreeMap::new()));
            let count = counts.entry(function).or_default();
            *count += 1;
            new |= *count <= LEADS_PER_VARIABLE;
        }
        new
    }

    /// A value of the original means something else in a variable that is stored differently.
    fn seeds_a_lead(&self, trial: &Node) -> bool {
        trial.step().seeds.iter().any(|seed| {
            let variable = seed.path.as_ref().map(|path| (Side::Original, path.variable));
            self.leads.contains_key(&(trial.original.world.contract_at(seed.address), variable))
        })
    }
}

impl Watcher for Referee<'_> {
    fn watch(&mut self, corpus: &Corpus, trial: &mut Node) -> Option<bool> {
        let world = match trial.parent {
            Some(parent) => &corpus.nodes[parent].rewrite.as_ref()?.world,
            None => &self.pair.genesis,
        };
        if self.seeds_a_lead(trial) {
            return None;
        }
        let (rewrite, difference) =
            self.pair.play(&Arc::clone(world), &trial.transaction, &trial.original)?;
        self.compared += 1;
        let mut wanted = false;
        match difference {
            Some(Difference::Storage(mismatches)) if !self.strict => {
                wanted = self.note_leads(trial.function(), mismatches);
                self.lead_steps.extend(wanted.then(|| Arc::clone(&trial.transaction.step)));
            }
            Some(_) => {
                let history = std::iter::once(&*trial).chain(corpus.history(trial.parent));
                let mut steps: Vec<_> =
                    history.map(|node| Arc::clone(&node.transaction.step)).collect();
                steps.reverse();
                self.found = Some(steps);
                return None;
            }
            None => {}
        }
        self.sensitivity.note(trial.run(), &rewrite.run);
        self.delegates |= trial.run().outgoing().any(|call| call.delegated);
        let first =
            self.aim.note(Side::Original, trial.run()) | self.aim.note(Side::Rewrite, &rewrite.run);
        trial.rewrite = Some(rewrite);
        if first {
            self.firsts.push(trial.clone());
        }
        Some(wanted || first)
    }

    fn aims_at(&self, side: Side, site: Site) -> bool {
        self.aim.is_near(side, site)
    }

    fn is_done(&self) -> bool {
        self.found.is_some()
    }
}
