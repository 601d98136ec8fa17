//! An audit from start to end.

use std::path::Path;

use gaswise_compiler::{Project, Solc};
use gaswise_kb::Library;
use gaswise_schemas::{
    pattern::Pattern,
    report::{Consent, Report},
};
use gaswise_verifier::Effort;

use crate::{
    diff,
    error::Error,
    examine::Examined,
    fix,
    joint::{self, Candidates},
    models,
    options::{Fixing, Options},
    patches, propose, prove, replay,
    report::{self, Results},
    run::Run,
    schedule::Schedule,
    snapshot::Snapshot,
    write,
};

/// A report, with the edits that [`Options::fixing`] asked for.
pub struct Audit {
    pub report: Report,
    /// New patterns that models found and the verifier confirmed, for [`crate::teach`].
    pub learned: Vec<Pattern>,
    original: Project,
    fixed: Project,
}

impl Audit {
    /// Writes the report's patch: every file, or none.
    pub fn write(&self) -> Result<(), Error> {
        write::write(&self.original, &self.fixed)
    }

    /// The files that [`Self::write`] would write, with their new text.
    pub fn changes(&self) -> Vec<(&Path, &str)> {
        let changed = diff::changed(&self.original, &self.fixed).into_iter();
        changed.filter_map(|file| Some((file.disk?, file.after))).collect()
    }

    /// Adds what it learned to a knowledge base that is not shared over a topic.
    pub fn teach(&mut self, library: &Library) {
        let learned = std::mem::take(&mut self.learned);
        models::teach(&mut self.report, learned, |learned| library.open()?.add(learned));
    }

    /// Fails if a file has changed since the audit read it.
    pub fn ensure_current(&self) -> Result<(), Error> {
        write::ensure_unchanged(&self.original)
    }
}

/// Audits a project. It blocks, and changes none of the project's files.
pub fn audit(original: Project, solc: &Solc, options: &Options) -> Result<Audit, Error> {
    Run::start(solc, options, |run| match replay::open(run, original.clone(), Effort::Quick) {
        Ok(snapshot) => {
            let (results, learned) = investigate(&snapshot)?;
            let report = report::build(&snapshot, &results);
            let fixed = results.plan.map_or_else(|| original.clone(), |plan| plan.project);
            Ok(Audit { report, learned, original, fixed })
        }
        Err(_) if run.was_cut_short() => {
            let report = report::without_findings(run, &original);
            Ok(Audit { report, learned: Vec::new(), fixed: original.clone(), original })
        }
        Err(error) => Err(error),
    })
}

/// What the rules propose, examined. Between batches it secures what has been verified so far.
fn examine_rules(snapshot: &Snapshot) -> Candidates {
    let options = snapshot.run.options;
    let effort = (options.fixing != Fixing::Skip).then_some(Effort::Thorough).or(options.patches);
    let proposed = propose::from_rules(snapshot);
    let mut schedule = Schedule::new(snapshot, "verifying", &proposed, |_| true);
    if let Some(effort) = effort.filter(|_| options.verify) {
        while !schedule.is_done() {
            schedule.work_until(snapshot.run.next_pause());
            fix::secure(snapshot, schedule.examined(), effort);
        }
    }
    schedule.finish()
}

fn investigate(snapshot: &Snapshot) -> Result<(Results, Vec<Pattern>), Error> {
    let options = snapshot.run.options;
    let mut candidates = examine_rules(snapshot);
    let reasoner = models::consult(snapshot, &mut candidates)?;
    prove::all(snapshot, &mut candidates, |_| options.verify);

    let mut together = joint::combine(snapshot, &mut candidates, |_| true, Effort::Quick);
    let plan = (options.verify && options.fixing != Fixing::Skip)
        .then(|| fix::plan(snapshot, &mut candidates));
    let patches = options.patches.map_or_else(Vec::new, |effort| {
        patches::for_each_choice(snapshot, &mut candidates, plan.as_ref(), effort)
    });
    if plan.is_some() || options.patches.is_some() {
        // Their longer searches may have found more. If they have not, this repeats no work.
        together = joint::combine(snapshot, &mut candidates, |_| true, Effort::Quick);
    }
    // The pipeline serves one report for a contract and for every proxy that later points at it.
    let stays = |one: &Examined| !one.decision().needs.contains(&Consent::Layout);
    let moves = candidates.iter().any(|one| one.is_verified() && !stays(one));
    let keeping_layout = (moves && snapshot.target().is_some())
        .then(|| joint::combine(snapshot, &mut candidates, stays, Effort::Quick));
    // The report also says how far the search got in contracts that have no findings.
    let listed = snapshot.listed().into_iter().filter(|_| options.verify).collect();
    snapshot.run.each("exploring", listed, |subject| _ = snapshot.explored(subject));
    let (models, learned) = reasoner.map(|one| models::conclude(one, &candidates)).unzip();
    Ok((
        Results { candidates, together, keeping_layout, plan, patches, models },
        learned.unwrap_or_default(),
    ))
}
