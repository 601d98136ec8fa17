//! What the rewrite changed, and which of that has run.

use std::collections::{BTreeMap, BTreeSet};

use alloy_primitives::map::HashMap;
use gaswise_bytecode::source_map::SourceId;
use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::{
    clauses::{Clause, clauses},
    witness::{Placed, witnesses},
};
use crate::{
    Line, Side,
    execute::Run,
    program::{Program, Site},
    search::Node,
};

pub struct Aim {
    targets: Vec<Target>,
    /// The targets of each changed function, on each side.
    functions: [Vec<Vec<usize>>; 2],
    sides: [Marks; 2],
}

/// A changed clause, or one way of the branch that witnesses it.
struct Target {
    line: Line,
    aborts: bool,
    only_steers: bool,
    ran: bool,
    /// It ran in a call that failed.
    ran_in_vain: bool,
    /// Its function ran in a call that succeeded.
    function_ran: bool,
}

impl Target {
    /// A branch such as `return false` or `valid = false` may only ever lead to a revert.
    fn counts(&self) -> bool {
        self.ran || self.only_steers && self.ran_in_vain && self.function_ran
    }
}

#[derive(Default)]
struct Marks {
    /// The targets in each basic block.
    blocks: HashMap<Site, Vec<usize>>,
    /// For each site, whether it is in a function that has a changed clause.
    near: Vec<bool>,
    /// For each basic block of such a function, that function's targets.
    neighbours: HashMap<Site, Vec<usize>>,
    /// The same for the functions of that file that call such a function.
    callers: HashMap<Site, Vec<usize>>,
}

impl Aim {
    pub fn new(original: &Program, rewrite: &Program) -> Self {
        let programs = [original, rewrite];
        let marks = |program: &Program| Marks {
            near: vec![false; program.sites.authored.len()],
            ..Marks::default()
        };
        let mut aim =
            Self { targets: Vec::new(), functions: Default::default(), sides: programs.map(marks) };
        let mut files = BTreeMap::<&str, [Option<(SourceId, &str)>; 2]>::new();
        for (side, program) in programs.iter().enumerate() {
            for (&id, source) in &program.build.sources {
                files.entry(&source.path).or_default()[side] = Some((id, &source.text));
            }
        }
        for (path, versions) in files {
            let [old, new] = versions.map(|version| version.map_or("", |(_, text)| text));
            if old == new {
                continue;
            }
            let cut = [clauses(old), clauses(new)];
            let [old, new] =
                cut.each_ref().map(|side| side.iter().map(|c| c.key.as_str()).collect::<Vec<_>>());
            let mut changed = [vec![false; old.len()], vec![false; new.len()]];
            for step in capture_diff_slices(Algorithm::Patience, &old, &new) {
                let (tag, old, new) = step.as_tag_tuple();
                changed[0][old].fill(tag != DiffTag::Equal);
                changed[1][new].fill(tag != DiffTag::Equal);
            }
            for side in [Side::Original, Side::Rewrite] {
                let index = side as usize;
                if let Some((id, _)) = versions[index] {
                    aim.mark(programs[index], side, (id, path), &cut[index], &changed[index]);
                }
            }
        }
        aim
    }

    fn mark(
        &mut self,
        program: &Program,
        side: Side,
        file: (SourceId, &str),
        clauses: &[Clause],
        changed: &[bool],
    ) {
        let marks = &mut self.sides[side as usize];
        let instructions =
            program.codes().flat_map(|code| code.instructions.iter().map(|i| (i, code.from(i)[0])));
        let mut placed: Vec<_> = instructions
            .filter(|(i, _)| i.source == Some(file.0) && program.sites.authored[i.site as usize])
            .filter_map(|(instruction, opcode)| {
                let start = instruction.start as usize;
                let clause = clauses.partition_point(|clause| clause.range.end <= start);
                let is_within = clauses.get(clause)?.range.contains(&start);
                is_within.then_some(Placed { instruction, opcode, clause })
            })
            .collect();
        placed.sort_by_key(|one| one.clause);
        let mut members = BTreeMap::<_, Vec<_>>::new();
        for (index, clause) in clauses.iter().enumerate().filter(|(index, _)| changed[*index]) {
            for blocks in witnesses(clauses, index, &placed) {
                let target = self.targets.len();
                self.targets.push(Target {
                    line: Line { file: file.1.into(), line: clause.line, side },
                    aborts: clause.aborts(),
                    only_steers: clause.only_exits() || clause.only_sets_a_flag(clauses),
                    ran: false,
                    ran_in_vain: false,
                    function_ran: false,
                });
                for block in BTreeSet::from_iter(blocks) {
                    marks.blocks.entry(block).or_default().push(target);
                }
                members.entry(clause.member).or_default().push(target);
            }
        }
        let mut callers = BTreeMap::<_, Vec<usize>>::new();
        for header in clauses {
            if let (Some(name), Some(targets)) = (header.declares(), members.get(&header.member)) {
                let uses = clauses
                    .iter()
                    .filter(|clause| clause.member != header.member && clause.mentions(name));
                for member in uses.map(|clause| clause.member).collect::<BTreeSet<_>>() {
                    callers.entry(member).or_default().extend(targets);
                }
            }
        }
        for Placed { instruction, clause: index, .. } in placed {
            if let Some(targets) = callers.get(&clauses[index].member) {
                marks.callers.entry(instruction.block).or_insert_with(|| targets.clone());
            }
            if let Some(targets) = members.get(&clauses[index].member) {
                marks.near[instruction.site as usize] = true;
                marks.neighbours.entry(instruction.block).or_insert_with(|| targets.clone());
            }
        }
        self.functions[side as usize].extend(members.into_values());
    }

    pub fn is_near(&self, side: Side, site: Site) -> bool {
        self.sides[side as usize].near.get(site as usize) == Some(&true)
    }

    /// Whether the run entered a changed function; with `missed`, one with code that has yet to
    /// run, or a caller of one.
    pub fn approaches(&self, side: Side, run: &Run, missed: bool) -> bool {
        let Marks { neighbours, callers, .. } = &self.sides[side as usize];
        let near =
            |site| neighbours.get(site).into_iter().chain(callers.get(site).filter(|_| missed));
        let mut targets = run.trace.hits.iter().flat_map(|(site, _)| near(site)).flatten();
        targets.any(|&target| !missed || !self.targets[target].ran)
    }

    /// Whether a call was compared, and entered a changed function on either side.
    pub fn is_entered(&self, node: &Node) -> bool {
        node.rewrite.is_some() && node.runs().any(|(side, run)| self.approaches(side, run, false))
    }

    /// Notes the changed code that a run went through, and tells whether any of it was new. What a
    /// failed call did was rolled back and not compared, so there only a `revert` counts.
    pub fn note(&mut self, side: Side, run: &Run) -> bool {
        if self.all_ran() {
            return false;
        }
        let Marks { blocks, neighbours, .. } = &self.sides[side as usize];
        let compared = run.succeeded() && !run.mocked.reentry_failed;
        let mut new = false;
        for &target in run.trace.hits.iter().filter_map(|(site, _)| blocks.get(site)).flatten() {
            let target = &mut self.targets[target];
            if !target.ran && (compared || target.aborts) {
                (target.ran, new) = (true, true);
            }
            target.ran_in_vain = true;
        }
        for &target in run
            .trace
            .hits
            .iter()
            .filter(|_| compared)
            .filter_map(|(site, _)| neighbours.get(site))
            .flatten()
        {
            self.targets[target].function_ran = true;
        }
        new
    }

    /// Numbers for the changed clauses that a run went through.
    pub fn passed<'a>(&'a self, side: Side, run: &'a Run) -> impl Iterator<Item = usize> + 'a {
        let blocks = &self.sides[side as usize].blocks;
        run.trace.hits.iter().filter_map(|(site, _)| blocks.get(site)).flatten().copied()
    }

    /// How many functions have changed code that has yet to run.
    pub fn functions_missed(&self) -> usize {
        let is_missed = |&target: &usize| !self.targets[target].ran && !self.targets[target].aborts;
        let count =
            |side: &Vec<Vec<usize>>| side.iter().filter(|one| one.iter().any(is_missed)).count();
        self.functions.iter().map(count).max().unwrap_or(0)
    }

    pub fn all_ran(&self) -> bool {
        self.targets.iter().all(|target| target.ran)
    }

    /// The changed lines that ran, and those that did not. The `revert` of a check that was removed
    /// as redundant is searched for, but cannot be required: its condition is.
    pub fn lines(&self) -> (Vec<Line>, Vec<Line>) {
        let lines = |wanted: fn(&Target) -> bool| -> BTreeSet<Line> {
            self.targets
                .iter()
                .filter(|target| wanted(target))
                .map(|target| target.line.clone())
                .collect()
        };
        let missed = lines(|target| {
            !(target.counts() || target.aborts && target.line.side == Side::Original)
        });
        let ran = lines(Target::counts).difference(&missed).cloned().collect();
        (ran, missed.into_iter().collect())
    }
}
