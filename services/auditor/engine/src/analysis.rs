//! Compiles each unit to its AST, and lists the contracts that can be deployed and run.

use std::collections::BTreeSet;

use gaswise_compiler::{Diagnostic, Error as CompileError, Project, Role, Unit};
use gaswise_rules::{Compiler, Program, Source};
use gaswise_solidity::{ContractId, ContractKind, MemberId, Reach, Selection, ast::Tree};
use index_vec::{IndexVec, define_index_type};
use serde_json::Value;

use crate::{candidate::Candidate, error::Error, run::Run};

define_index_type! {
    /// Also a place in a snapshot's `project.units`.
    pub struct UnitId = u32;
}

define_index_type! {
    pub struct SubjectId = u32;
}

/// One unit, understood.
pub struct Analysed {
    /// Without the tests that do not compile.
    pub unit: Unit,
    pub program: Program,
    /// The files that code outside this unit imports.
    pub shared: BTreeSet<String>,
}

/// A contract to deploy and call.
pub struct Subject {
    pub unit: UnitId,
    pub contract: ContractId,
    /// Its file and name, which stay the same in a rewrite.
    pub name: gaswise_verifier::ContractId,
    pub reach: Reach,
    /// A mock from the project's tests, used only for code that no real contract reaches.
    pub is_mock: bool,
    /// Another real subject inherits it, so it may never be deployed by itself.
    pub is_base: bool,
}

#[derive(Default)]
pub struct Analysis {
    pub units: IndexVec<UnitId, Analysed>,
    pub subjects: IndexVec<SubjectId, Subject>,
    pub notes: Vec<String>,
}

impl Analysed {
    /// The members that a candidate changes, or points at when it has no edits.
    pub fn touched(&self, candidate: &Candidate) -> BTreeSet<MemberId> {
        let (tree, source) = (self.program.tree(), &candidate.source);
        match candidate.edits() {
            [] => tree.touched(&source.file, &source.span).into_iter().collect(),
            edits => edits.iter().flat_map(|edit| tree.touched(&edit.file, &edit.range)).collect(),
        }
    }

    /// The functions and modifiers that a candidate edits.
    pub fn edited_code(&self, candidate: &Candidate) -> BTreeSet<MemberId> {
        let mut members = self.touched(candidate);
        members.retain(|&member| {
            let node = self.program.tree().node(member);
            node.is_code() && candidate.edits_within(&node.file().path, &node.span())
        });
        members
    }
}

impl Analysis {
    pub fn new(run: &Run, project: &Project) -> Result<Self, Error> {
        let mut analysis = Self::default();
        let units = project.units.iter().collect();
        for result in run.each("compiling", units, |unit| analyse_tolerantly(run, project, unit)) {
            let (analysed, note) = result?;
            analysis.units.extend(analysed);
            analysis.notes.extend(note);
        }
        analysis.subjects = match &project.deployment.target {
            Some(target) => vec![analysis.target(project, target)?].into(),
            None => analysis.deployable(project),
        };
        Ok(analysis)
    }

    pub fn tree(&self, subject: &Subject) -> &Tree {
        self.units[subject.unit].program.tree()
    }

    fn contracts(&self) -> impl Iterator<Item = (UnitId, &Tree, ContractId)> {
        self.units.iter_enumerated().flat_map(|(unit, analysed)| {
            let tree = analysed.program.tree();
            tree.contracts().map(move |contract| (unit, tree, contract))
        })
    }

    fn deployable(&self, project: &Project) -> IndexVec<SubjectId, Subject> {
        let mut subjects = IndexVec::new();
        for (unit, tree, contract) in self.contracts() {
            let (files, file) = (&self.units[unit].unit, &tree.node(contract).file().path);
            let beside = files.support.contains(file) && !tree.is_test(contract);
            if tree.kind(contract) == ContractKind::Deployable
                && (beside || files.roots.contains(file))
            {
                let is_mock = beside && project.files[file].role != Role::Neighbour;
                let subject = Subject { is_mock, ..Subject::new(unit, tree, contract) };
                // A test need not say that it is one: it creates audited code and inherits none.
                let audited =
                    |other: ContractId| files.roots.contains(&tree.node(other).file().path);
                let is_test = is_mock
                    && subject.reach.deployed.iter().copied().any(audited)
                    && !tree.bases(contract).any(audited);
                subjects.extend((!is_test).then_some(subject));
            }
        }
        let inherited: BTreeSet<_> = (subjects.iter().filter(|derived| !derived.is_mock))
            .flat_map(|derived| {
                self.tree(derived).bases(derived.contract).skip(1).map(|base| (derived.unit, base))
            })
            .collect();
        for subject in &mut subjects {
            subject.is_base = inherited.contains(&(subject.unit, subject.contract));
        }
        subjects
    }

    fn target(&self, project: &Project, target: &str) -> Result<Subject, Error> {
        let (file, name) = target.rsplit_once(':').map_or((None, target), |(f, n)| (Some(f), n));
        let named = self.contracts().filter(|(_, tree, contract)| {
            let node = tree.node(*contract);
            node.name() == name && file.is_none_or(|file| file == node.file().path)
        });
        let best = named.min_by_key(|(_, tree, contract)| {
            let role = project.files.get(&tree.node(*contract).file().path).map(|file| file.role);
            (tree.kind(*contract) != ContractKind::Deployable, role != Some(Role::Audited))
        });
        best.map(|(unit, tree, contract)| Subject::new(unit, tree, contract))
            .ok_or_else(|| Error::Input(format!("the source has no contract {target:?}")))
    }
}

impl Subject {
    fn new(unit: UnitId, tree: &Tree, contract: ContractId) -> Self {
        let node = tree.node(contract);
        let name = gaswise_verifier::ContractId::new(&node.file().path, node.name());
        Self { unit, contract, name, reach: tree.reach(contract), is_mock: false, is_base: false }
    }
}

/// A test that does not compile is left out, and does not stop the audit.
fn analyse_tolerantly(
    run: &Run,
    project: &Project,
    unit: &Unit,
) -> Result<(Option<Analysed>, Option<String>), Error> {
    let (mut unit, mut cause) = (unit.clone(), None);
    let all = unit.support.len();
    let analysed = loop {
        match analyse(run, project, unit.clone()) {
            Err(Error::Compiler(CompileError::Source(errors))) if !unit.support.is_empty() => {
                let broken: BTreeSet<&str> =
                    errors.iter().filter_map(|e| e.file.as_deref()).collect();
                if !project.closure(&unit.roots).is_disjoint(&broken) {
                    return Err(CompileError::Source(errors).into());
                }
                let before = unit.support.len();
                unit.support.retain(|file| project.closure([file]).is_disjoint(&broken));
                if unit.support.len() == before {
                    unit.support.clear();
                }
                let named = |e: &Diagnostic| {
                    format!("{}: {}", e.file.as_deref().unwrap_or("solc"), e.summary)
                };
                cause = cause.or(errors.first().map(named));
            }
            Err(error) if unit.roots.is_empty() => {
                cause = cause.or(Some(error.to_string()));
                unit.support.clear();
                break None;
            }
            result => break Some(result?),
        }
    };
    let left_out = all - unit.support.len();
    let note =
        |cause| format!("Edits are not checked against {left_out} test or script files: {cause}");
    Ok((analysed, cause.map(note)))
}

/// The audited files that the project's own code imports from outside this unit, with their imports.
fn shared_files(project: &Project, unit: &Unit) -> BTreeSet<String> {
    let inside = project.closure(unit.roots.iter().chain(&unit.support));
    let own = |name: &&String| matches!(project.files[*name].role, Role::Audited | Role::Neighbour);
    let outside = project.files.keys().filter(own).filter(|name| !inside.contains(name.as_str()));
    let imported = project.closure(outside);
    let shared = project.files.keys().filter(own).filter(|name| imported.contains(name.as_str()));
    project.closure(shared).into_iter().map(String::from).collect()
}

fn analyse(run: &Run, project: &Project, unit: Unit) -> Result<Analysed, Error> {
    let files = unit.roots.iter().chain(&unit.support);
    let input = project.input(&unit, files, Selection::default().with("*", "", &["ast"]));
    let output = run.compile(&unit, &input)?;
    let shared = shared_files(project, &unit);
    Ok(Analysed { program: read_program(project, &unit, &output, &shared)?, unit, shared })
}

/// From solc's output, which holds the ASTs.
pub fn read_program(
    project: &Project,
    unit: &Unit,
    output: &Value,
    shared: &BTreeSet<String>,
) -> Result<Program, gaswise_rules::Error> {
    let roots: BTreeSet<&String> = unit.roots.iter().collect();
    let sources: Vec<Source> = (output["sources"].as_object().into_iter().flatten())
        .filter_map(|(path, source)| {
            let file = project.files.get(path)?;
            // A neighbour counts as the project's own code; the focus hides its findings.
            let audited = roots.contains(path) || file.role == Role::Neighbour;
            Some(Source {
                path,
                text: &file.text,
                ast: &source["ast"],
                audited,
                shared: shared.contains(path),
            })
        })
        .collect();
    let optimizer = &unit.settings.optimizer;
    let compiler = Compiler {
        version: unit.version.clone(),
        optimizer: optimizer.enabled,
        runs: optimizer.runs,
        via_ir: unit.settings.via_ir,
        transient_variables: unit.settings.has_transient_variables(&unit.version),
    };
    Program::new(&sources, compiler)
}
