//! Watches the search, plays each of its calls on the rewrite, and keeps the score.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use alloy_primitives::U256;
use gaswise_evm::sandbox::Mode;

use super::{
    aim::Aim,
    pair::{Difference, Pair, Turn, Worlds},
    sensitivity::Sensitivity,
    storage::Mismatch,
};
use crate::{
    Remap, Side,
    execute::{Interfaces, Run, selector_of},
    program::{ContractIndex, FunctionId, Site},
    search::{Corpus, Node, Watcher},
    step::{Setting, Step},
};

/// How many calls that store a variable differently are kept, for each function, to go on from.
const LEADS_PER_VARIABLE: usize = 3;
/// A lock or a flag has no more values than this.
const MAX_ENCODED: usize = 4;

pub struct Checker<'a> {
    pub pair: Pair<'a>,
    pub aim: Aim,
    pub sensitivity: Sensitivity,
    /// Whether a difference in storage alone ends the search.
    pub strict: bool,
    /// The steps that show a difference.
    pub found: Option<Vec<Arc<Step>>>,
    /// By variable: its first mismatch, and how often each function had one.
    pub leads: BTreeMap<Variable, (Mismatch, BTreeMap<FunctionId, usize>)>,
    /// By variable: the pairs of values that were seen to differ, up to one too many.
    pub encodings: BTreeMap<Variable, BTreeSet<[Option<U256>; 2]>>,
    /// Calls that were the first to run some changed code.
    pub firsts: Vec<Node>,
    /// The steps of the calls that were kept as leads.
    pub lead_steps: Vec<Arc<Step>>,
    pub delegates: bool,
    /// The rewrite made fewer calls among its own contracts than the original.
    pub drops_frames: bool,
    pub compared: u64,
}

/// A contract, and a side's variable in it. None for slots that no variable names.
type Variable = (Option<ContractIndex>, Option<(Side, usize)>);

impl Checker<'_> {
    /// Compares a step that the search does not see. `steps` gives the sequence that ends with it.
    pub fn probe(
        &mut self,
        worlds: &Worlds,
        step: Arc<Step>,
        steps: impl FnOnce() -> Vec<Arc<Step>>,
    ) -> Option<Turn> {
        let turn = self.pair.play_both(worlds, step)?;
        self.compared += 1;
        if turn.difference.as_ref().is_some_and(|found| self.strict || found.is_visible()) {
            self.found = Some(steps());
        }
        Some(turn)
    }

    fn note_leads(&mut self, function: FunctionId, mismatches: Vec<Mismatch>) -> bool {
        let mut new = false;
        for mismatch in mismatches {
            let variable =
                mismatch.field.as_ref().map(|(side, field)| (*side, field.path.variable));
            let pairs = self.encodings.entry((mismatch.contract, variable)).or_default();
            pairs.extend((pairs.len() <= MAX_ENCODED).then_some(mismatch.values));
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

    /// None if some variable is stored in a way that no table of values describes.
    pub fn encodings(&self) -> Option<Vec<Remap>> {
        let (program, mut remaps) = (&self.pair.setup.program, Vec::<Remap>::new());
        for (key @ (contract, _), pairs) in &self.encodings {
            // No recorded state has a value for what only the rewrite stores.
            if pairs.iter().any(|[old, _]| old.is_none()) {
                return None;
            }
            let (side, field) = self.leads.get(key)?.0.field.as_ref()?;
            let named =
                &self.pair.storage.layout((*contract)?, *side)?.variables[field.path.variable];
            let variables = &program.contracts[(*contract)?].artifact.layout.variables;
            let variable = variables.iter().find(|one| one.name == named.name)?;
            let small = |value: Option<U256>| u8::try_from(value?).ok().map(u64::from);
            let both = pairs.iter().filter(|pair| !pair.contains(&None));
            let values =
                both.map(|[old, new]| small(*old).zip(small(*new))).collect::<Option<Vec<_>>>()?;
            let contract = program.build.declarers.get(&variable.ast_id)?.clone();
            match remaps
                .iter_mut()
                .find(|one| (&one.contract, &one.variable) == (&contract, &variable.name))
            {
                Some(known) => known.values.extend(values),
                None if values.is_empty() => {}
                None => remaps.push(Remap {
                    contract,
                    variable: variable.name.clone(),
                    values,
                    limit: None,
                }),
            }
        }
        for Remap { values, .. } in &mut remaps {
            values.sort_unstable();
            values.dedup();
            if values.len() > MAX_ENCODED || values.windows(2).any(|pair| pair[0].0 == pair[1].0) {
                return None;
            }
        }
        Some(remaps)
    }

    /// A value of the original means something else in a variable that is stored differently.
    fn seeds_a_lead(&self, trial: &Node) -> bool {
        trial.step().seeds.iter().any(|seed| {
            let variable = seed.path.as_ref().map(|path| (Side::Original, path.variable));
            self.leads.contains_key(&(trial.original.world.contract_at(seed.address), variable))
        })
    }
}

/// The stricter ways to make a call, in which only one side may still succeed.
fn modes_at_risk(
    interfaces: &Interfaces,
    trial: &Node,
    rewrite: &Run,
) -> impl Iterator<Item = Mode> + use<> {
    let (original, step) = (trial.run(), trial.step());
    let writes = |run: &Run| !run.writes.is_empty() || run.trace.uses_transient_storage;
    let is_plain = trial.parent.is_some() && step.mode == Mode::Plain && original.succeeded();
    // A static call is made for its result, or because an interface says `view`.
    let declared = || interfaces.get(selector_of(&trial.transaction.data)?);
    let is_read = || !original.output.is_empty() || declared().is_some_and(|d| d.called_statically);
    let adds_write = !writes(original) && writes(rewrite) && step.call.value.is_zero() && is_read();
    // No SSTORE is allowed on a stipend.
    let may_starve = trial.transaction.data.is_empty()
        && (original.writes.is_empty() || rewrite.writes.is_empty())
        && rewrite.gas != original.gas;
    let modes = [(Mode::Static, adds_write), (Mode::Stipend, may_starve)];
    modes.into_iter().filter_map(move |(mode, at_risk)| (is_plain && at_risk).then_some(mode))
}

impl Watcher for Checker<'_> {
    fn watch(&mut self, corpus: &Corpus, trial: &mut Node) -> Option<bool> {
        let worlds = match corpus.history(trial.parent).next() {
            Some(parent) => {
                [&parent.original, parent.rewrite.as_ref()?].map(|s| Arc::clone(&s.world))
            }
            None => self.pair.genesis(Setting::Direct),
        };
        let steps =
            |last: &Arc<Step>| [corpus.steps(trial.parent), vec![Arc::clone(last)]].concat();
        if self.seeds_a_lead(trial) {
            return None;
        }
        let (rewrite, difference) =
            self.pair.play(&worlds[1], &trial.transaction, &trial.original)?;
        self.compared += 1;
        let mut wanted = false;
        match difference {
            Some(Difference::Storage(mismatches)) if !self.strict => {
                wanted = self.note_leads(trial.function(), mismatches);
                self.lead_steps.extend(wanted.then(|| Arc::clone(&trial.transaction.step)));
            }
            Some(_) => {
                self.found = Some(steps(&trial.transaction.step));
                return None;
            }
            None => {}
        }
        for mode in modes_at_risk(&self.pair.setup.interfaces, trial, &rewrite.run) {
            let step = Arc::new(Step { mode, ..trial.step().clone() });
            self.probe(&worlds, Arc::clone(&step), || steps(&step));
        }
        self.drops_frames |= rewrite.run.trace.frames < trial.run().trace.frames;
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
