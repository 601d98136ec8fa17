//! One state of a project, and the builds and runs that compare a rewrite with it.
//!
//! Each contract is compiled alone with its imports, the same way on both sides, so that a build
//! is as small as it can be and no other contract's edit can colour its figures.
//!
//! Results go to the store, so whatever a step comes to depend on must be added to its key.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, OnceLock},
};

use alloy_json_abi::JsonAbi;
use alloy_primitives::{B256, keccak256};
use gaswise_compiler::{Project, Unit};
use gaswise_evm::State;
use gaswise_rules::{Context, Hazard, Host, Program};
use gaswise_solidity::{Input, Selection};
use gaswise_verifier::{
    Baseline, Build, Check, Comparison, Delegation, Effort, FunctionReach, OUTPUTS, Remap, Side,
    StoragePolicy,
};
use gaswise_workload::Replay;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    analysis::{self, Analysis, Subject, SubjectId, UnitId},
    arguments,
    candidate::{self, Candidate},
    error::{Error, Failure},
    evidence::{Compared, Evidence, Pin},
    fingerprint::{self, CodeLines},
    run::Run,
    scenes::Scenes,
    store::Memo,
    vendored::Vendored,
};

/// Other contracts of the project that may be deployed beside a subject, in place of mocks.
const MAX_NEIGHBOURS: usize = 4;

pub struct Snapshot<'a> {
    pub run: &'a Run<'a>,
    pub project: Project,
    pub analysis: Analysis,
    pub vendored: Vendored,
    /// Present after earlier rounds of edits, with what those store differently.
    pub earlier_remaps: Option<Vec<Remap>>,
    context: OnceLock<Context>,
    /// Of the whole project, on which hazards depend.
    fingerprint: OnceLock<B256>,
    subject_keys: Memo<SubjectId, B256>,
    baselines: Memo<SubjectId, Result<Exploration, Failure>>,
    scenes: Memo<SubjectId, Arc<Scenes>>,
    /// How far each original is explored.
    effort: Effort,
}

/// With the functions that the subject calls in other contracts.
type Exploration = (Arc<Baseline>, BTreeSet<String>);

/// What is kept of a subject's exploration.
#[derive(Serialize, Deserialize)]
pub struct Explored {
    pub functions: Vec<FunctionReach>,
    /// The functions that it calls in other contracts.
    mocked: BTreeSet<String>,
}

impl<'a> Snapshot<'a> {
    pub fn new(run: &'a Run<'a>, mut project: Project, effort: Effort) -> Result<Self, Error> {
        let analysis = Analysis::new(run, &project)?;
        project.units = analysis.units.iter().map(|analysed| analysed.unit.clone()).collect();
        let (vendored, context) = (Vendored::new(&project, &analysis), OnceLock::new());
        Ok(Self {
            run,
            project,
            analysis,
            vendored,
            earlier_remaps: None,
            context,
            fingerprint: OnceLock::new(),
            subject_keys: Memo::new(),
            baselines: Memo::new(),
            scenes: Memo::new(),
            effort,
        })
    }

    /// The project as the user gave it.
    pub fn first(run: &'a Run<'a>, project: Project, effort: Effort) -> Result<Self, Error> {
        let snapshot = Self::new(run, project, effort)?;
        run.given.get_or_init(|| snapshot.project.clone());
        let is_known =
            |name: &&String| snapshot.analysis.subjects.iter().any(|s| s.name.name == **name);
        match run.options.constructor_arguments.keys().find(|name| !is_known(name)) {
            Some(name) => Err(Error::Input(format!(
                "--constructor-args: there is no deployable contract {name:?}"
            ))),
            None => Ok(snapshot),
        }
    }

    pub fn subject(&self, subject: SubjectId) -> &Subject {
        &self.analysis.subjects[subject]
    }

    pub fn unit(&self, subject: SubjectId) -> &Unit {
        &self.analysis.units[self.subject(subject).unit].unit
    }

    /// The deployed contract, when the audit is of one.
    pub fn target(&self) -> Option<&Subject> {
        self.project.deployment.target.as_ref().and(self.analysis.subjects.first())
    }

    /// Whether a file is in the target, and in the paths that the user chose.
    pub fn is_chosen(&self, file: &str) -> bool {
        self.project.focus.as_ref().is_none_or(|focus| focus.contains(file))
            && self.run.filter.keeps_path(&self.project.files[file].path)
    }

    /// The subjects that the user asked about, whether or not they have findings.
    pub fn listed(&self) -> Vec<SubjectId> {
        let listed = |&id: &SubjectId| {
            let subject = self.subject(id);
            self.target().is_some() || (!subject.is_mock && self.is_chosen(&subject.name.file))
        };
        self.analysis.subjects.indices().filter(listed).collect()
    }

    /// Whether a transaction of the workload runs the subject.
    pub fn is_called(&self, subject: SubjectId) -> bool {
        let called =
            |replay: &Replay| self.target().is_some() || replay.calls(&self.subject(subject).name);
        self.run.replay.get().is_some_and(called)
    }

    /// The subjects whose code a candidate may change, the best one to measure it on first: one that
    /// the workload calls, a real
    /// contract before a mock, its own code before that of a contract which it creates, a derived
    /// contract before its base, and then the cheapest to build.
    pub fn affected(&self, candidate: &Candidate) -> Vec<SubjectId> {
        let Analysis { units, subjects, .. } = &self.analysis;
        let touched: Vec<_> = units.iter().map(|unit| unit.touched(candidate)).collect();
        let mut ranked = Vec::new();
        for (id, subject) in subjects.iter_enumerated() {
            let touched = &touched[subject.unit.index()];
            let elsewhere = subject.name.name != candidate.source.contract;
            let (affected, indirect) = if candidate.changes_settings() {
                (
                    units[subject.unit].unit.main_settings
                        && (!subject.is_mock || self.is_called(id)),
                    false,
                )
            } else {
                (!touched.is_disjoint(&subject.reach.all), touched.is_disjoint(&subject.reach.own))
            };
            // The calls of a test that creates a contract say nothing of that contract's gas.
            if affected && !(subject.is_mock && indirect) {
                let rank =
                    (!self.is_called(id), subject.is_mock, indirect, subject.is_base, elsewhere);
                ranked.push((rank, subject.reach.all.len(), id));
            }
        }
        ranked.sort_unstable();
        ranked.into_iter().map(|(.., id)| id).collect()
    }

    /// The input that builds a subject from `project`, which is this project or a rewrite of it.
    pub fn input(&self, subject: SubjectId, project: &Project) -> Input {
        let subject = self.subject(subject);
        let mut selection = outline();
        for &contract in subject.reach.deployed.union(&subject.reach.linked) {
            let contract = self.analysis.tree(subject).node(contract);
            selection = selection.with(&contract.file().path, contract.name(), OUTPUTS);
        }
        let unit = &project.units[subject.unit.index()];
        let mut input = project.input(unit, [&subject.name.file], selection);
        // The verifier deploys and links libraries itself.
        input.settings.libraries.clear();
        input
    }

    pub fn build(&self, subject: SubjectId, project: &Project) -> Result<Build, Failure> {
        read_build(&self.run.compile(self.unit(subject), &self.input(subject, project))?, project)
    }

    /// solc's output for a subject as it stands.
    pub fn output(&self, subject: SubjectId) -> Result<Value, Failure> {
        let output = self.run.compile(self.unit(subject), &self.input(subject, &self.project));
        output.map_err(|error| Failure::from(error).of_the_original())
    }

    pub fn baseline(&self, subject: SubjectId) -> Result<Arc<Baseline>, Failure> {
        Ok(self.exploration(subject)?.0)
    }

    /// From the store if it is there, and so without a build.
    pub fn explored(&self, subject: SubjectId) -> Result<Explored, Failure> {
        self.run.store.get(self.subject_key(subject), || {
            let (baseline, mocked) = self.exploration(subject)?;
            Ok(Explored { functions: baseline.functions(), mocked })
        })
    }

    fn exploration(&self, subject: SubjectId) -> Result<Exploration, Failure> {
        self.baselines.get(subject, || self.explore(subject).map_err(Failure::of_the_original))
    }

    /// Names all that a subject's exploration depends on, other than its neighbours.
    fn subject_key(&self, subject: SubjectId) -> B256 {
        self.subject_keys.get(subject, || {
            let (name, unit) = (&self.subject(subject).name, self.unit(subject));
            let code =
                (name, &unit.version, fingerprint::of_input(&self.input(subject, &self.project)));
            let given = self.run.options.constructor_arguments.get(&name.name);
            let arguments = (given, &self.project.deployment.constructor_arguments);
            let world = (self.run.fork(unit), self.context().host(&name.name), self.effort);
            let workload = self.run.workload_key().map(|key| (key, self.earlier_in(subject)));
            keccak256(format!("explore {:?}", (code, arguments, world, workload)))
        })
    }

    /// The subjects that may be deployed beside this one, since they have a function that it calls.
    fn neighbours(&self, subject: SubjectId, mocked: &BTreeSet<String>) -> Vec<SubjectId> {
        let answers = |&id: &SubjectId| {
            let other = self.subject(id);
            let tree = self.analysis.tree(other);
            let mut entries = tree.entries(other.contract);
            (id != subject && !other.is_mock && !other.is_base)
                && entries.any(|entry| mocked.contains(tree.node(entry).name()))
        };
        self.analysis.subjects.indices().filter(answers).take(MAX_NEIGHBOURS).collect()
    }

    fn explore(&self, subject: SubjectId) -> Result<Exploration, Failure> {
        let (name, output) = (&self.subject(subject).name, self.output(subject)?);
        let build = read_build(&output, &self.project)?;
        self.run.in_time()?;
        let given = self.run.options.constructor_arguments.get(&name.name).map(|text| {
            let abi = JsonAbi::deserialize(&output["contracts"][&name.file][&name.name]["abi"]);
            arguments::encode(text, &abi.unwrap_or_default()).map_err(Failure::Original)
        });
        let on_chain = self.project.deployment.constructor_arguments.as_ref().map(|b| b.to_vec());
        let scenes = &self.scenes(subject, || Some(build.clone())).current;
        let recorded = scenes.iter().find(|scene| scene.creates).map(|scene| scene.data.to_vec());
        let is_given = given.is_some();
        let options = gaswise_verifier::Options {
            fork: self.run.fork(self.unit(subject)),
            constructor_arguments: given.transpose()?.or(recorded).or(on_chain),
            delegation: match self.context().host(&name.name) {
                None => Delegation::None,
                Some(Host::Proxy) => Delegation::Proxy,
                Some(Host::Module) => Delegation::Module,
            },
            effort: self.effort,
            ..Default::default()
        };
        let mut baseline = guarded(|| Baseline::explore_from(&build, name, &options, scenes))?;
        if is_given && !baseline.used_given_arguments() {
            return Err(Failure::Original("its constructor refuses --constructor-args".into()));
        }
        let mocked = baseline.mocked_functions();
        for id in self.neighbours(subject, &mocked) {
            let (build, name) = (self.build(id, &self.project), &self.subject(id).name);
            let added = build.and_then(|build| guarded(|| baseline.add_neighbour(&build, name)));
            // One that cannot be built or deployed stays a mock.
            if added == Err(Failure::OutOfTime) {
                return Err(Failure::OutOfTime);
            }
        }
        Ok((Arc::new(baseline), mocked))
    }

    /// The remaps of earlier rounds, if those rounds changed the subject.
    fn earlier_in(&self, subject: SubjectId) -> Option<&[Remap]> {
        let differs = |given| self.input(subject, given) != self.input(subject, &self.project);
        self.earlier_remaps.as_deref().filter(|_| self.run.given.get().is_none_or(differs))
    }

    /// `build` is the subject's as it stands.
    fn scenes(&self, subject: SubjectId, build: impl FnOnce() -> Option<Build>) -> Arc<Scenes> {
        let Some(replay) = self.run.replay.get() else { return Arc::default() };
        let (id, earlier) = (&self.subject(subject).name, self.earlier_in(subject));
        self.scenes.get(subject, || {
            build()
                .map_or_else(Arc::default, |build| Scenes::new(replay, id, &build, earlier).into())
        })
    }

    /// The rewrite's state in each of the scenes that the subject was explored from.
    pub fn carry(
        &self,
        subject: SubjectId,
        rewrite: &Build,
        remaps: &[Remap],
    ) -> Vec<Option<State>> {
        let Some(replay) = self.run.replay.get() else { return Vec::new() };
        let scenes = self.scenes(subject, || self.build(subject, &self.project).ok());
        scenes.carry(replay, rewrite, &self.with_earlier(remaps))
    }

    pub fn with_earlier(&self, remaps: &[Remap]) -> Vec<Remap> {
        self.earlier_remaps.iter().flatten().chain(remaps).cloned().collect()
    }

    /// Builds a subject with these candidates, and runs it beside the original.
    pub fn compare(
        &self,
        subject: SubjectId,
        with: &[&Candidate],
        effort: Effort,
    ) -> Vec<Evidence> {
        match candidate::apply(&self.project, with) {
            Some(rewritten) => {
                self.compare_with(subject, &rewritten, &candidate::remaps(with), effort)
            }
            None => vec![self.evidence(subject, Err(Failure::overlap()))],
        }
    }

    /// No rewrite is built without being checked for hazards.
    pub fn compare_with(
        &self,
        subject: SubjectId,
        rewritten: &Project,
        remaps: &[Remap],
        effort: Effort,
    ) -> Vec<Evidence> {
        let input = self.input(subject, rewritten);
        let key = self.rewrite_key(rewritten, &input);
        let output =
            LazyCell::new(|| self.run.compile(self.unit(subject), &input).map_err(Failure::from));
        let output = || (*output).as_ref().map_err(Failure::clone);
        // The rewrite is built first, since another thread may be exploring the original.
        let unit = self.subject(subject).unit;
        let hazards =
            match self.stored_hazards(unit, key, || self.hazards_in(unit, rewritten, output()?)) {
                Ok(hazards) => hazards,
                Err(Failure::OutOfTime) => {
                    return vec![self.evidence(subject, Err(Failure::OutOfTime))];
                }
                Err(failure) => {
                    // If the original does not build either, the rewrite is not to blame.
                    let of_original = self.output(subject).err();
                    return vec![self.evidence(subject, Err(of_original.unwrap_or(failure)))];
                }
            };
        let (found, tree) = (self.subject(subject), self.analysis.tree(self.subject(subject)));
        let holds = |remap: &&Remap| {
            let mut bases = found.reach.deployed.iter().flat_map(|&contract| tree.bases(contract));
            bases.any(|base| tree.node(base).name() == remap.contract)
        };
        let storage = StoragePolicy::Declared(remaps.iter().filter(holds).cloned().collect());
        let check = Check { calls: self.run.options.calls(), effort, storage };
        let comparison = self.explored(subject).and_then(|Explored { mocked, .. }| {
            let deployed = [subject].into_iter().chain(self.neighbours(subject, &mocked));
            let deployed = Vec::from_iter(deployed.map(|id| self.subject_key(id)));
            let key = keccak256(format!("compare {:?}", (deployed, key, &check)));
            let mut comparison = self.run.store.get(key, || {
                let (baseline, build) =
                    (self.baseline(subject)?, read_build(output()?, rewritten)?);
                self.run.in_time()?;
                let states = self.carry(subject, &build, remaps);
                let mut comparison = guarded(|| baseline.check_from(&build, &check, &states))?;
                self.renumber(lines_of(&mut comparison), rewritten, CodeLines::place_of);
                Ok(comparison)
            })?;
            self.renumber(lines_of(&mut comparison), rewritten, CodeLines::line_at);
            Ok(Arc::new(comparison))
        });
        let hazards = hazards.into_iter().map(Evidence::Hazard);
        hazards.chain([self.evidence(subject, comparison)]).collect()
    }

    /// Compiles files that no run covers, such as tests and abstract contracts, with these candidates.
    pub fn compile(&self, unit: UnitId, files: &[String], with: &[&Candidate]) -> Vec<Evidence> {
        let rewritten = candidate::apply(&self.project, with).ok_or_else(Failure::overlap);
        let hazards = rewritten.and_then(|rewritten| {
            let settings = &rewritten.units[unit.index()];
            let input = rewritten.input(settings, files, outline());
            self.stored_hazards(unit, self.rewrite_key(&rewritten, &input), || {
                self.hazards_in(unit, &rewritten, &self.run.compile(settings, &input)?)
            })
        });
        match hazards {
            Ok(hazards) => hazards.into_iter().map(Evidence::Hazard).collect(),
            Err(failure) => vec![Evidence::Failed { contract: files.join(", "), failure }],
        }
    }

    /// Names an input that is made of `rewritten`, and which of its files differ from this project's.
    fn rewrite_key(&self, rewritten: &Project, input: &Input) -> B256 {
        let differs = |name: &&String| {
            let [old, new] = [&self.project, rewritten].map(|side| side.files.get(*name));
            old.map(|file| &file.text) != new.map(|file| &file.text)
        };
        let changed = Vec::from_iter(input.sources.keys().filter(differs));
        keccak256(format!("{} {changed:?}", fingerprint::of_input(input)))
    }

    fn stored_hazards(
        &self,
        unit: UnitId,
        rewrite_key: B256,
        find: impl FnOnce() -> Result<Vec<Hazard>, Failure>,
    ) -> Result<Vec<Hazard>, Failure> {
        let project = &self.project;
        let whole = self
            .fingerprint
            .get_or_init(|| fingerprint::of_project(project, fingerprint::of_source));
        let renumber = |mut hazards: Vec<Hazard>, number| {
            let lines = hazards.iter_mut().map(|one| (Side::Original, &*one.file, &mut one.line));
            self.renumber(lines, project, number);
            hazards
        };
        let key = keccak256(format!("hazards {whole} {unit:?} {rewrite_key}"));
        let stored = self.run.store.get(key, || Ok(renumber(find()?, CodeLines::place_of)))?;
        Ok(renumber(stored, CodeLines::line_at))
    }

    /// The store holds a line as its place among the lines of code, which no comment moves.
    fn renumber<'l>(
        &self,
        lines: impl Iterator<Item = (Side, &'l str, &'l mut u32)>,
        rewritten: &Project,
        number: fn(&CodeLines, u32) -> u32,
    ) {
        let mut files = BTreeMap::new();
        for (side, name, line) in lines {
            let project = if side == Side::Original { &self.project } else { rewritten };
            if let Some(file) = project.files.get(name) {
                let known = files.entry((side, name)).or_insert_with(|| CodeLines::new(&file.text));
                *line = number(known, *line);
            }
        }
    }

    fn hazards_in(
        &self,
        unit: UnitId,
        rewritten: &Project,
        output: &Value,
    ) -> Result<Vec<Hazard>, Failure> {
        let (settings, shared) =
            (&rewritten.units[unit.index()], &self.analysis.units[unit].shared);
        let after = analysis::read_program(rewritten, settings, output, shared);
        Ok(self.hazards(unit, &after.map_err(|error| Failure::Fault(error.to_string()))?))
    }

    /// Where the context of a call could tell `after` from a unit of this project.
    pub fn hazards(&self, unit: UnitId, after: &Program) -> Vec<Hazard> {
        self.context().hazards(&self.analysis.units[unit].program, after)
    }

    fn context(&self) -> &Context {
        self.context.get_or_init(|| {
            let programs = Vec::from_iter(self.analysis.units.iter().map(|unit| &unit.program));
            Context::new(&programs, self.project.deployment.behind_proxy)
        })
    }

    fn evidence(&self, subject: SubjectId, outcome: Result<Arc<Comparison>, Failure>) -> Evidence {
        match outcome {
            Ok(comparison) => Evidence::Compared(self.observed(subject, comparison)),
            Err(failure) => {
                Evidence::Failed { contract: self.subject(subject).name.name.clone(), failure }
            }
        }
    }

    pub fn observed(&self, subject: SubjectId, comparison: Arc<Comparison>) -> Compared {
        let contract = self.subject(subject).name.name.clone();
        let seen = comparison.layout_pinned.clone().map(|why| Pin { contract, why });
        Compared { subject, comparison, pin: self.pin(subject).or(seen) }
    }

    /// Why a subject's storage must not move.
    pub fn pin(&self, subject: SubjectId) -> Option<Pin> {
        let Subject { unit, name, .. } = self.subject(subject);
        let why = match self.project.deployment.behind_proxy {
            true => "a proxy delegates to it".into(),
            false => self.analysis.units[*unit].program.pinned_layout(&name.file, &name.name)?,
        };
        Some(Pin { contract: name.name.clone(), why })
    }
}

fn lines_of(comparison: &mut Comparison) -> impl Iterator<Item = (Side, &str, &mut u32)> {
    let lines = comparison.ran.iter_mut().chain(&mut comparison.missed);
    lines.map(|one| (one.side, &*one.file, &mut one.line))
}

/// What every build gives, besides bytecode.
fn outline() -> Selection {
    Selection::default().with("*", "", &["ast"]).with("*", "*", &["abi"])
}

pub fn read_build(output: &Value, project: &Project) -> Result<Build, Failure> {
    Build::from_solc(output, |name| project.files.get(name).map(|file| file.text.clone()))
        .map_err(|error| Failure::Fault(error.to_string()))
}

/// Audited code is untrusted, so a fault in running one contract costs only that contract.
pub fn guarded<T>(work: impl FnOnce() -> Result<T, gaswise_verifier::Error>) -> Result<T, Failure> {
    use gaswise_verifier::Error::{NoBytecode, NotDeployable};
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(error @ (NoBytecode(_) | NotDeployable(_)))) => {
            Err(Failure::Undeployable(error.to_string()))
        }
        Ok(Err(error)) => Err(Failure::Fault(error.to_string())),
        Err(_) => Err(Failure::Fault("the verifier failed; please report this".into())),
    }
}
