//! Finds the edits that will not be verified, several in one build.
//!
//! The edits of a group lie behind different entry points, so each function's change in gas has one
//! cause. A screen only ever sets an edit aside, and gives no figure. Any other edit is built alone.

use std::{collections::BTreeSet, ops::RangeInclusive};

use gaswise_compiler::Project;
use gaswise_schemas::report::Gas;
use gaswise_verifier::{Effort, Line, Side};
use similar::{Algorithm, DiffTag, capture_diff_slices};

use crate::{
    analysis::SubjectId,
    candidate::{self, Candidate, line_at},
    evidence::{Compared, Evidence},
    examine::without_building,
    replay,
    snapshot::Snapshot,
};

/// A smaller group would seldom spare a build.
const MIN_GROUP: usize = 2;

/// An edit counts as small under this share of a threshold, since its neighbours in the build may move
/// its figures by a few gas.
const MARGIN_PERCENT: u64 = 80;

pub struct Group {
    subject: SubjectId,
    members: Vec<Member>,
    /// On a second look at the same run: the members that have since been sent to be built alone.
    pub awaited: Vec<usize>,
}

#[derive(Clone)]
struct Member {
    /// Among the candidates.
    place: usize,
    /// Another subject holds its code too, and calls there may reach more of it.
    runs_elsewhere: bool,
    /// The names of the entry points that lead to its edits.
    entries: BTreeSet<String>,
    /// The files and lines of the functions and modifiers that it edits.
    code: Vec<(String, RangeInclusive<u32>)>,
}

/// Numbers are places among the candidates.
#[derive(Default)]
pub struct Outcome {
    pub settled: Vec<(usize, Vec<Evidence>)>,
    pub alone: Vec<usize>,
    pub again: Vec<Group>,
}

/// They depend on the candidates alone, and not on threads, time or what is cached.
pub fn groups(snapshot: &Snapshot, candidates: &[Candidate]) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    for (subject, member) in (0..candidates.len()).filter_map(|at| member(snapshot, candidates, at))
    {
        let is_apart = |other: &Member| {
            other.entries.is_disjoint(&member.entries)
                && !candidates[other.place].conflicts_with(&candidates[member.place])
        };
        let fits =
            |group: &&mut Group| group.subject == subject && group.members.iter().all(is_apart);
        match groups.iter_mut().find(fits) {
            Some(group) => group.members.push(member),
            None => groups.push(Group::new(subject, vec![member])),
        }
    }
    groups.retain(|group| group.members.len() >= MIN_GROUP);
    groups
}

/// Only an edit to the code of one contract can be screened. One to a declaration reaches further,
/// and nearly always saves enough to be shown.
fn member(
    snapshot: &Snapshot,
    candidates: &[Candidate],
    place: usize,
) -> Option<(SubjectId, Member)> {
    let candidate = &candidates[place];
    let options = snapshot.run.options;
    if !options.verify || options.min_saving == 0 || candidate.edits().is_empty() {
        return None;
    }
    let affected = snapshot.affected(candidate);
    let id = *affected.first()?;
    let (subject, tree) = (snapshot.subject(id), snapshot.analysis.tree(snapshot.subject(id)));
    let unit = &snapshot.analysis.units[subject.unit];
    let edited = unit.edited_code(candidate);
    if edited != unit.touched(candidate)
        || !edited.is_subset(&subject.reach.all)
        || !without_building(snapshot, candidate.clone()).awaits_a_run()
    {
        return None;
    }
    let entries = subject.reach.deployed.iter().flat_map(|&contract| {
        let leads = |&entry: &_| !tree.closure(contract, [entry]).is_disjoint(&edited);
        Vec::from_iter(tree.entries(contract).filter(leads))
    });
    let entries = entries.map(|entry| tree.node(entry).name().to_owned()).collect();
    let code = edited.iter().map(|&member| tree.node(member));
    let code = code.map(|node| {
        let (file, span) = (node.file(), node.span());
        (file.path.clone(), line_at(&file.text, span.start)..=line_at(&file.text, span.end))
    });
    Some((id, Member { place, runs_elsewhere: affected.len() > 1, entries, code: code.collect() }))
}

impl Group {
    fn new(subject: SubjectId, members: Vec<Member>) -> Self {
        Self { subject, members, awaited: Vec::new() }
    }

    pub fn places(&self) -> impl Iterator<Item = usize> {
        self.members.iter().map(|member| member.place)
    }

    pub fn screen(self, snapshot: &Snapshot, candidates: &[Candidate]) -> Outcome {
        let with = Vec::from_iter(self.places().map(|at| &candidates[at]));
        let evidence = snapshot.compare(self.subject, &with, Effort::Quick);
        let run = evidence.iter().find_map(Evidence::compared);
        let Some((run, gas)) = run.and_then(|run| Some((run, clean_figures(run)?))) else {
            return self.halve();
        };
        let least = snapshot.run.options.min_saving.saturating_mul(MARGIN_PERCENT) / 100;
        let saving =
            gas.calls.iter().filter(|call| call.before >= call.after.saturating_add(least));
        let saving = BTreeSet::from_iter(saving.map(|call| function_name(&call.function)));
        let explains = |name: &&str| self.members.iter().any(|one| one.entries.contains(*name));
        let rewritten = candidate::apply(&snapshot.project, &with);
        let missed = run.comparison.missed.iter().map(|line| {
            let lines = in_original(line, &snapshot.project, rewritten.as_ref()?)?;
            let first = Line { line: *lines.start(), side: Side::Original, ..line.clone() };
            Some((self.owner(&line.file, &lines)?, first))
        });
        let missed: Option<Vec<_>> = missed.collect();
        let Some(missed) = missed.filter(|_| saving.iter().all(explains)) else {
            return self.halve();
        };

        let (mut outcome, mut small) = (Outcome::default(), Vec::new());
        for member in &self.members {
            let missed = missed.iter().find(|(owner, _)| *owner == member.place);
            let missed = missed.map(|(_, line)| line.clone());
            let bars = |fact: &&Evidence| {
                matches!(fact, Evidence::Hazard(one) if one.kind.consent().is_none()
                    && self.owner(&one.file, &(one.line..=one.line)) == Some(member.place))
            };
            let hazards = Vec::from_iter(evidence.iter().filter(bars).cloned());
            let saves = saving.iter().any(|name| member.entries.contains(*name));
            if missed.is_none() && !saves {
                small.push(member.clone());
            } else if hazards.is_empty() && (missed.is_none() || member.runs_elsewhere) {
                outcome.alone.push(member.place);
            } else {
                let screened = Evidence::Screened { missed, is_small: false };
                outcome.settled.push((member.place, [hazards, vec![screened]].concat()));
            }
        }
        let small = Self::new(self.subject, small);

        // A deployment, or a transaction of the workload, may hold any of the edits. The share of
        // those that are built alone anyway is known.
        let is_slight =
            |saving: i128| 100 * 100 * saving < (MARGIN_PERCENT * gas.deploy.before).into();
        if small.members.is_empty() {
            return outcome;
        } else if !self.awaited.is_empty() {
            outcome = Outcome::default();
        } else if !is_slight(deploy_saving(gas)) && !outcome.alone.is_empty() {
            outcome.again.push(Self { awaited: outcome.alone.clone(), ..self });
            return outcome;
        }
        let alone = |&at: &usize| snapshot.compare(self.subject, &[&candidates[at]], Effort::Quick);
        let shares = self.awaited.iter().map(alone).filter_map(|evidence| {
            Some(deploy_saving(clean_figures(evidence.iter().find_map(Evidence::compared)?)?))
        });
        if is_slight(deploy_saving(gas) - shares.sum::<i128>())
            && !may_save_on_workload(snapshot, &with, least)
        {
            let screened = || vec![Evidence::Screened { missed: None, is_small: true }];
            outcome.settled.extend(small.places().map(|at| (at, screened())));
            outcome
        } else if small.members.len() == self.members.len() {
            small.halve()
        } else {
            outcome.defer(small);
            outcome
        }
    }

    /// The place of the one member whose code is on these lines.
    fn owner(&self, file: &str, lines: &RangeInclusive<u32>) -> Option<usize> {
        let meets = |(path, own): &(String, RangeInclusive<u32>)| {
            path == file && own.start() <= lines.end() && lines.start() <= own.end()
        };
        let mut owners = self.members.iter().filter(|member| member.code.iter().any(meets));
        owners.next().filter(|_| owners.next().is_none()).map(|member| member.place)
    }

    fn halve(mut self) -> Outcome {
        let second = self.members.split_off(self.members.len() / 2);
        let mut outcome = Outcome::default();
        outcome.defer(Self::new(self.subject, second));
        outcome.defer(self);
        outcome
    }
}

impl Outcome {
    fn defer(&mut self, group: Group) {
        if group.members.len() < MIN_GROUP {
            self.alone.extend(group.places());
        } else {
            self.again.push(group);
        }
    }
}

/// The original's lines that a line of either side stands for.
fn in_original(
    line: &Line,
    original: &Project,
    rewritten: &Project,
) -> Option<RangeInclusive<u32>> {
    if line.side == Side::Original {
        return Some(line.line..=line.line);
    }
    let [old, new] = [original, rewritten].map(|side| side.files.get(&line.file));
    let [old, new] = [old?, new?].map(|file| Vec::from_iter(file.text.split('\n')));
    let at = (line.line as usize).checked_sub(1)?;
    let steps = capture_diff_slices(Algorithm::Patience, &old, &new);
    let (tag, old, new) = steps.iter().find(|step| step.new_range().contains(&at))?.as_tag_tuple();
    let first = 1 + old.start + if tag == DiffTag::Equal { at - new.start } else { 0 };
    let last = if tag == DiffTag::Equal { first } else { old.end.max(first) };
    Some(first as u32..=last as u32)
}

/// Nothing, if the run shows a fault: any of the edits may have caused it.
fn clean_figures(Compared { comparison, .. }: &Compared) -> Option<&Gas> {
    let is_clean = comparison.abi_changes.is_empty() && comparison.layout_changes.is_empty();
    comparison.gas.as_ref().filter(|_| is_clean)
}

fn deploy_saving(gas: &Gas) -> i128 {
    i128::from(gas.deploy.before) - i128::from(gas.deploy.after)
}

fn may_save_on_workload(snapshot: &Snapshot, with: &[&Candidate], least: u64) -> bool {
    let affected = BTreeSet::from_iter(with.iter().flat_map(|one| snapshot.affected(one)));
    replay::with_candidates(snapshot, &Vec::from_iter(affected), with).is_some_and(|fact| {
        fact.replayed().is_none_or(|run| run.difference.is_some() || run.ever_saves(least))
    })
}

/// Of a label such as `Child.claim(uint256)`.
fn function_name(label: &str) -> &str {
    label.split('(').next().and_then(|path| path.rsplit('.').next()).unwrap_or(label)
}
