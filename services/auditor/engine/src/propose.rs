//! Turns findings into candidates, and keeps to what the user asked for.

use gaswise_compiler::Role;
use gaswise_rules::{Edit, Finding, Rewrite};
use gaswise_schemas::report::Consent;

use crate::{
    candidate::{Candidate, Place, line_at},
    evidence::Exclusion,
    heat::heat,
    settings,
    silence::Silences,
    snapshot::Snapshot,
};

/// The rules' findings, in the order that settles conflicts.
pub fn from_rules(snapshot: &Snapshot) -> Vec<Candidate> {
    let mut candidates: Vec<Candidate> = Vec::new();
    for analysed in &snapshot.analysis.units {
        let findings = match snapshot.run.replay.get() {
            Some(replay) => {
                analysed.program.plan_for(|| replay.usage());
                analysed.program.findings_for_workload()
            }
            None => analysed.program.findings(),
        };
        let findings = settings::with_search(snapshot, &analysed.unit, findings).into_iter();
        for candidate in findings.filter_map(|finding| candidate(snapshot, finding)) {
            let wanted = if candidate.changes_settings() {
                analysed.unit.main_settings
                    && !candidates.iter().any(|other| other.source.rule == candidate.source.rule)
            } else if candidate.source.needs_workload {
                // A guess is worth a build only in code that the workload runs.
                heat(snapshot, &candidate) > 0
            } else {
                // A deployed contract's bundle holds much code that was never deployed.
                snapshot.target().is_none() || !snapshot.affected(&candidate).is_empty()
            };
            candidates.extend(wanted.then_some(candidate));
        }
    }
    candidates.sort_by_key(|candidate| candidate.vendored);
    candidates
}

/// Nothing, if the user has silenced the finding or did not ask for it.
pub fn candidate(snapshot: &Snapshot, mut finding: Finding) -> Option<Candidate> {
    let project = &snapshot.project;
    let file = project.files.get(&finding.file)?;
    if project.focus.as_ref().is_some_and(|focus| !focus.contains(&finding.file))
        || Silences::read(&file.text).cover(finding.line, &[finding.rule, finding.pattern])
    {
        return None;
    }
    // Settings stand in `foundry.toml`, or belong to the deployed contract, where those exist.
    let is_setting = matches!(finding.rewrite, Rewrite::Optimizer { .. });
    let place = match (&project.foundry, snapshot.target()) {
        (Some(config), _) if is_setting => {
            Place::new(&config.path, &config.text, &config.optimizer_span())
        }
        (None, Some(target)) if is_setting => {
            let file = &project.files[&target.name.file];
            finding.contract.clone_from(&target.name.name);
            let span = snapshot.analysis.tree(target).node(target.contract).span();
            Place::new(&file.path, &file.text, &span)
        }
        _ => Place::new(&file.path, &file.text, &finding.span),
    };
    let mut candidate = Candidate::new(project, finding, place);
    let (source, vendored) = (&candidate.source, &snapshot.vendored);
    candidate.vendored = (!is_setting && vendored.holds(&source.file, source.span.start))
        || candidate.edits().iter().any(|edit| vendored.holds(&edit.file, edit.range.start));
    candidate.needs.extend(candidate.vendored.then_some(Consent::Vendored));
    snapshot.run.filter.keeps(source, &candidate.id, &candidate.place.path).then_some(candidate)
}

/// The first of a candidate's edits that lies out of bounds, wherever its finding lies.
pub fn exclusion(snapshot: &Snapshot, candidate: &Candidate) -> Option<Exclusion> {
    candidate.edits().iter().find_map(|Edit { file: name, range, .. }| {
        let file = snapshot.project.files.get(name)?;
        if !matches!(file.role, Role::Audited | Role::Vendored) || !snapshot.is_chosen(name) {
            return Some(Exclusion::File(file.path.clone()));
        }
        let (silences, source) = (Silences::read(&file.text), &candidate.source);
        let last = range.end.saturating_sub(1).max(range.start);
        let line = (line_at(&file.text, range.start)..=line_at(&file.text, last))
            .find(|&line| silences.cover(line, &[source.rule, source.pattern]))?;
        Some(Exclusion::Line { path: file.path.clone(), line })
    })
}
