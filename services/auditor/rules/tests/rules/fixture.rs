//! Compiles, audits, fixes and verifies one source file.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use gaswise_compiler::{Solc, SolcConfig, SolcSource};
use gaswise_rules::{
    Compiler, Context, Finding, HazardKind, Program, Representation, Rewrite, Source,
};
use gaswise_solidity::release;
use gaswise_verifier::{
    Baseline, Build, Check, Comparison, ContractId, OUTPUTS, Options, StoragePolicy,
};
use serde_json::{Value, json};

pub const FILE: &str = "Fixture.sol";
/// Findings that conflict take a round each.
pub const MOST_ROUNDS: usize = 12;

pub static SOLC: LazyLock<Solc> =
    LazyLock::new(|| Solc::new(SolcConfig { source: SolcSource::Npm, ..SolcConfig::from_env() }));

#[derive(Clone)]
pub struct Fixture {
    pub name: String,
    pub text: String,
}

/// For tests that build a program by hand.
pub fn usual_compiler() -> Compiler {
    Compiler {
        version: "0.8.30".parse().unwrap(),
        optimizer: true,
        runs: 200,
        via_ir: false,
        transient_variables: false,
    }
}

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

/// All of them, or those whose names start with `$FIXTURE`.
pub fn fixtures() -> Vec<Fixture> {
    let wanted = std::env::var("FIXTURE").unwrap_or_default();
    let files =
        folder().read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names: BTreeSet<_> =
        files.filter_map(|file| file.strip_suffix(".sol").map(String::from)).collect();
    names.iter().filter(|name| name.starts_with(&wanted)).map(|name| Fixture::named(name)).collect()
}

/// The findings with edits that can be applied in one round.
pub fn compatible(findings: Vec<Finding>) -> Vec<Finding> {
    let mut round = Vec::<Finding>::new();
    for finding in findings.into_iter().filter(crate::has_edits) {
        if !round.iter().any(|earlier| earlier.conflicts_with(&finding)) {
            round.push(finding);
        }
    }
    round
}

pub fn apply(findings: &[Finding], file: &str, text: &str) -> String {
    let mut edits = Vec::new();
    for finding in findings {
        if let Rewrite::Source { edits: own, .. } = &finding.rewrite {
            edits.extend(own.iter().filter(|edit| edit.file == file));
        }
    }
    edits.sort_by_key(|edit| (edit.range.start, edit.range.end));
    let mut fixed = text.to_string();
    for edit in edits.into_iter().rev() {
        fixed.replace_range(edit.range.clone(), &edit.text);
    }
    fixed
}

impl Fixture {
    pub fn named(name: &str) -> Self {
        let text = std::fs::read_to_string(folder().join(format!("{name}.sol"))).unwrap();
        Self { name: name.into(), text }
    }

    pub fn path(&self) -> PathBuf {
        folder().join(format!("{}.sol", self.name))
    }

    pub fn marks(&self) -> BTreeSet<(u32, String)> {
        let marked =
            self.text.lines().zip(1..).filter_map(|(line, n)| Some((n, line.split_once("//~")?.1)));
        marked
            .flat_map(|(n, rules)| rules.split_whitespace().map(move |rule| (n, rule.into())))
            .collect()
    }

    fn compiler(&self) -> Compiler {
        let runs = self.text.lines().find_map(|line| line.strip_prefix("// runs: "));
        Compiler {
            version: release::for_sources([self.text.as_str()]).unwrap(),
            optimizer: !self.text.contains("// optimizer: off"),
            runs: runs.map_or(200, |runs| runs.parse().unwrap()),
            via_ir: self.text.contains("// via-ir"),
            transient_variables: self.text.contains("// transient"),
        }
    }

    fn compile(&self, selection: Value) -> Result<Value, String> {
        let compiler = self.compiler();
        let mut settings = json!({
            "optimizer": {"enabled": compiler.optimizer, "runs": compiler.runs},
            "outputSelection": {"*": selection},
        });
        if compiler.via_ir {
            settings["viaIR"] = true.into();
        }
        let input = json!({"language": "Solidity", "sources": {FILE: {"content": self.text}}, "settings": settings});
        SOLC.compile(&compiler.version, &input).map_err(|error| format!("{}: {error}", self.name))
    }

    pub fn ast(&self) -> Value {
        let mut output =
            self.compile(json!({"": ["ast"]})).unwrap_or_else(|error| panic!("{error}"));
        output["sources"][FILE]["ast"].take()
    }

    pub fn program(&self) -> Program {
        let source = Source {
            path: FILE,
            text: &self.text,
            ast: &self.ast(),
            audited: true,
            shared: self.text.contains("// shared"),
        };
        Program::new(&[source], self.compiler()).unwrap()
    }

    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = match self.text.contains("// workload") {
            true => self.program().findings_for_workload(),
            false => self.program().findings(),
        };
        let without = self.text.lines().find_map(|line| line.strip_prefix("// without: "));
        findings
            .retain(|finding| !without.unwrap_or("").split(' ').any(|rule| rule == finding.rule));
        findings
    }

    /// The hazards in turning this text into another.
    pub fn all_hazards(&self, edited: &Self) -> impl Iterator<Item = HazardKind> + use<> {
        let (before, after) = (self.program(), edited.program());
        let hazards = Context::new(&[&before], false).hazards(&before, &after);
        hazards.into_iter().map(|hazard| hazard.kind)
    }

    /// The codes of those that no consent rules out.
    pub fn hazards(&self, edited: &Self) -> BTreeSet<&'static str> {
        self.all_hazards(edited)
            .filter(|kind| kind.consent().is_none())
            .map(HazardKind::code)
            .collect()
    }

    pub fn with(&self, findings: &[Finding]) -> Self {
        Self { name: self.name.clone(), text: apply(findings, FILE, &self.text) }
    }

    /// Applies findings in rounds, until the rules have no more edits without a hazard.
    pub fn fixed(&self) -> (Self, Vec<Finding>) {
        let (mut fixed, mut applied) = (self.clone(), Vec::new());
        for _ in 0..MOST_ROUNDS {
            // With nothing to measure them on, guesses would undo each other for ever.
            let mut findings = fixed.findings();
            findings.retain(|finding| applied.is_empty() || !finding.needs_workload);
            let mut round = compatible(findings.clone());
            if !round.is_empty() && !fixed.hazards(&fixed.with(&round)).is_empty() {
                findings.retain(|f| fixed.hazards(&fixed.with(std::slice::from_ref(f))).is_empty());
                round = compatible(findings);
            }
            if round.is_empty() {
                return (fixed, applied);
            }
            fixed = fixed.with(&round);
            applied.extend(round);
        }
        panic!("{} does not settle:\n{}", self.name, fixed.text)
    }

    fn build(&self) -> Result<(Build, Value), String> {
        let output = self.compile(json!({"*": OUTPUTS, "": ["ast"]}))?;
        Ok((Build::from_solc(&output, |_| Some(self.text.as_str().into())).unwrap(), output))
    }

    /// One for each contract that has functions to call.
    pub fn baselines(&self) -> Vec<Baseline> {
        let (build, output) = self.build().unwrap_or_else(|error| panic!("{error}"));
        (output["contracts"][FILE].as_object().unwrap().iter())
            .filter(|(_, contract)| {
                contract["evm"]["bytecode"]["object"] != "" && contract["abi"] != json!([])
            })
            .map(|(name, _)| {
                Baseline::explore(&build, &ContractId::new(FILE, name), &Options::default())
            })
            .map(|baseline| baseline.unwrap_or_else(|error| panic!("{}: {error}", self.name)))
            .collect()
    }

    /// How this text compares with the original on each contract that changed. An error if it does
    /// not compile, or differs anywhere.
    pub fn comparisons(
        &self,
        originals: &[Baseline],
        applied: &[Finding],
    ) -> Result<Vec<Comparison>, String> {
        let mut remaps = Vec::new();
        for finding in applied {
            let Rewrite::Source { representations, .. } = &finding.rewrite else { continue };
            remaps.extend(representations.iter().filter_map(Representation::remap));
        }
        let check = Check { storage: StoragePolicy::Declared(remaps), ..Check::default() };
        let (build, _) = self.build()?;
        let mut comparisons = Vec::new();
        for original in originals {
            let comparison = original.check(&build, &check).map_err(|error| error.to_string())?;
            let consented = applied.iter().any(|finding| !finding.needs.is_empty());
            let moved = comparison.layout_changes.first().filter(|_| !consented);
            let difference = comparison.difference.as_ref().map(ToString::to_string);
            if let Some(problem) = difference.or(comparison.abi_changes.first().or(moved).cloned())
            {
                return Err(problem);
            }
            comparisons.extend((!comparison.same_code).then_some(comparison));
        }
        Ok(comparisons)
    }
}
