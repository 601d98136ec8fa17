//! A finding with its rewrite, as a rule or a model proposed it. Nothing changes it afterwards.

use std::{collections::BTreeMap, fmt, ops::Range};

use alloy_primitives::{hex, keccak256};
use gaswise_compiler::Project;
use gaswise_rules::{Edit, Representation, Rewrite};
use gaswise_schemas::report::{Consent, Excerpt, ModelBasis};
use gaswise_verifier::Remap;

use crate::diff;

/// Longer lines are cut in excerpts.
const MAX_EXCERPT_CHARS: usize = 400;

#[derive(Clone)]
pub struct Candidate {
    pub id: String,
    pub source: gaswise_rules::Finding,
    /// Where the report points.
    pub place: Place,
    /// What it is known to need before it has run.
    pub needs: Vec<Consent>,
    /// Absent when it changes no file of the project.
    pub diff: Option<String>,
    pub vendored: bool,
    pub model: Option<ModelBasis>,
    /// Beside the optimizer, it turns the IR pipeline on.
    via_ir: bool,
    /// The first file of the unit whose analysis it rests on.
    unit: Option<String>,
}

#[derive(Clone)]
pub struct Place {
    pub path: String,
    pub line: u32,
    pub excerpt: Option<Excerpt>,
}

/// What a change of settings sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Setting {
    pub runs: u64,
    /// It turns the IR pipeline on.
    pub via_ir: bool,
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} runs{}", self.runs, if self.via_ir { " via IR" } else { "" })
    }
}

impl Place {
    pub fn new(path: &str, text: &str, span: &Range<usize>) -> Self {
        Self { path: path.into(), line: line_at(text, span.start), excerpt: excerpt(text, span) }
    }
}

impl Candidate {
    pub fn new(project: &Project, source: gaswise_rules::Finding, place: Place) -> Self {
        let is_setting = matches!(source.rewrite, Rewrite::Optimizer { .. });
        let id = match is_setting
            && (project.foundry.is_some() || project.deployment.target.is_some())
        {
            true => keccak256(source.rule),
            false => keccak256(format!("{}\n{}\n{}", place.path, source.rule, source.key)),
        };
        let unit = project.units.iter().find(|unit| unit.roots.contains(&source.file));
        let mut candidate = Self {
            id: hex::encode(&id[..6]),
            needs: source.needs.clone(),
            unit: unit.map(|unit| unit.roots[0].clone()),
            source,
            place,
            diff: None,
            vendored: false,
            model: None,
            via_ir: false,
        };
        // Values that are stored in a new way are lost to a proxy, just as moved slots are.
        candidate.needs.extend(remaps(&[&candidate]).first().map(|_| Consent::Layout));
        candidate.with_diff(project)
    }

    /// The same finding with these settings.
    pub fn with_setting(&self, project: &Project, Setting { runs, via_ir }: Setting) -> Self {
        let mut candidate = Self { via_ir, ..self.clone() };
        candidate.source.rewrite = Rewrite::Optimizer { runs: vec![runs] };
        candidate.with_diff(project)
    }

    fn with_diff(self, project: &Project) -> Self {
        let diff = apply(project, &[&self]).map(|rewritten| diff::patch(project, &rewritten));
        Self { diff: diff.filter(|diff| !diff.is_empty()), ..self }
    }

    pub fn setting(&self) -> Option<Setting> {
        let Rewrite::Optimizer { runs } = &self.source.rewrite else { return None };
        Some(Setting { runs: *runs.first()?, via_ir: self.via_ir })
    }

    pub fn edits(&self) -> &[Edit] {
        match &self.source.rewrite {
            Rewrite::Source { edits, .. } => edits,
            _ => &[],
        }
    }

    pub fn edits_within(&self, file: &str, span: &Range<usize>) -> bool {
        let within = |edit: &Edit| edit.range.start < span.end && span.start < edit.range.end;
        self.edits().iter().any(|edit| edit.file == file && within(edit))
    }

    pub fn changes_settings(&self) -> bool {
        matches!(self.source.rewrite, Rewrite::Optimizer { .. })
    }

    pub fn conflicts_with(&self, other: &Self) -> bool {
        if self.unit == other.unit {
            return self.source.conflicts_with(&other.source);
        }
        // The rules can compare findings of one unit only, so these keep to different files.
        let shares = |edit: &Edit| other.edits().iter().any(|theirs| theirs.file == edit.file);
        self.edits().iter().any(shares) || (self.changes_settings() && other.changes_settings())
    }
}

/// From 1.
pub fn line_at(text: &str, offset: usize) -> u32 {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() as u32 + 1
}

fn excerpt(text: &str, span: &Range<usize>) -> Option<Excerpt> {
    let line_start = text.get(..span.start)?.rfind('\n').map_or(0, |at| at + 1);
    let line = text[line_start..].lines().next()?;
    let line: String = line.trim_end().chars().take(MAX_EXCERPT_CHARS).collect();
    let column = |offset: usize| {
        line.char_indices().take_while(|(at, _)| line_start + at < offset).count() as u32 + 1
    };
    Some(Excerpt { column: column(span.start), end_column: column(span.end), text: line })
}

/// The project with these rewrites. Nothing, if their edits overlap or do not fit the text.
pub fn apply(project: &Project, candidates: &[&Candidate]) -> Option<Project> {
    let mut rewritten = project.clone();
    let mut by_file: BTreeMap<&str, Vec<&Edit>> = BTreeMap::new();
    for candidate in candidates {
        for edit in candidate.edits() {
            by_file.entry(&edit.file).or_default().push(edit);
        }
        if let Some(setting) = candidate.setting() {
            rewritten.set_optimizer(setting.runs);
            if setting.via_ir {
                rewritten.set_via_ir(true);
            }
        }
    }
    for (name, mut edits) in by_file {
        edits.sort_by_key(|edit| (edit.range.start, edit.range.end));
        let old = &project.files.get(name)?.text;
        let (mut new, mut kept_from) = (String::with_capacity(old.len()), 0);
        for edit in edits {
            old.get(edit.range.clone())?;
            new.push_str(old.get(kept_from..edit.range.start)?);
            new.push_str(&edit.text);
            kept_from = edit.range.end;
        }
        new.push_str(&old[kept_from..]);
        let line_length = project.foundry.as_ref().map(|config| config.line_length());
        rewritten.set_text(name, gaswise_solidity::reflow(old, &new, line_length).into());
    }
    Some(rewritten)
}

/// The variables whose values these rewrites store differently on purpose.
pub fn remaps(candidates: &[&Candidate]) -> Vec<Remap> {
    let declared = candidates.iter().flat_map(|candidate| match &candidate.source.rewrite {
        Rewrite::Source { representations, .. } => representations.as_slice(),
        _ => &[],
    });
    declared.filter_map(Representation::remap).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_counts_characters_and_ends_with_its_line() {
        let excerpt = excerpt("a\r\n/* é */ total +=\r\n 1;", &(12..24)).unwrap();
        assert_eq!(excerpt, Excerpt { text: "/* é */ total +=".into(), column: 9, end_column: 17 });
    }
}
