//! The child's side of a job. In come a line of JSON with all its settings, and the job's record;
//! out goes one verdict.

use std::{
    ffi::OsString,
    io::{self, BufRead, Read, Write},
    sync::Arc,
    time::Duration,
};

use gaswise_compiler::SolcConfig;
use gaswise_engine::{Audit, Effort, Error, Models, Options, Project, Solc, Z3, Z3Config, audit};
use gaswise_kb::{Embed, Library};
use gaswise_reasoner::Settings;
use gaswise_schemas::{
    job::{JobOrigin, SourceBundle},
    pattern::Pattern,
    report::Report,
    usage::Sample,
};
use rustix::process::{Signal, getpgrp, getpid, kill_current_process_group, nice};
use serde::{Deserialize, Serialize};

use crate::sample;

/// Audits yield the cores to the stages that give advice.
const NICENESS: i32 = 15;

/// What is the same for all of a worker's jobs.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ChildSettings {
    /// Zero means one a core.
    pub threads: usize,
    pub budget: Duration,
    pub solc: SolcConfig,
    /// Absent: no proofs are tried.
    pub z3: Option<Z3Config>,
    pub kb_folder: OsString,
    pub embedding_model: String,
    pub redundancy: f32,
    pub log: String,
}

/// It holds keys, which is why it comes on stdin and not as arguments or variables.
#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub settings: ChildSettings,
    pub(crate) models: Option<Settings>,
    /// The length of the record that follows. Only the child, whose memory is limited, parses it.
    pub(crate) job_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub enum Verdict {
    Done {
        report: Box<Report>,
        learned: Vec<Pattern>,
    },
    /// The source cannot be audited, however often it is tried.
    Refused(String),
    /// Another try may succeed.
    Broke(String),
}

/// The rest of a job, beside its source.
#[derive(Deserialize)]
struct Circumstances {
    origin: JobOrigin,
    sample: Option<Sample>,
}

impl Assignment {
    pub fn from_stdin() -> io::Result<Self> {
        let mut line = String::new();
        io::stdin().lock().read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }

    /// Audits the job on stdin, and writes the verdict to stdout. It ends when stdin closes, so
    /// neither it nor its compilers outlive a parent that was killed.
    pub fn run(self, embedder: Arc<dyn Embed>) -> io::Result<()> {
        let _ = nice(NICENESS);
        let mut job = Vec::new();
        io::stdin().take(self.job_bytes).read_to_end(&mut job)?;
        std::thread::spawn(|| {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            if getpgrp() == getpid() {
                let _ = kill_current_process_group(Signal::KILL);
            }
        });
        let verdict = match (serde_json::from_slice(&job), serde_json::from_slice(&job)) {
            (Ok(source), Ok(rest)) => self.judge(&source, &rest, embedder),
            (Err(cause), _) | (_, Err(cause)) => {
                Verdict::Refused(format!("the job is not valid: {cause}"))
            }
        };
        io::stdout().write_all(&serde_json::to_vec(&verdict)?)?;
        io::stdout().flush()
    }

    fn judge(
        self,
        source: &SourceBundle,
        Circumstances { origin, sample }: &Circumstances,
        embedder: Arc<dyn Embed>,
    ) -> Verdict {
        let ChildSettings { threads, budget, solc, z3, kb_folder, redundancy, .. } = self.settings;
        let library = Library { folder: kb_folder.into(), embedder, redundancy };
        let models = self.models.map(|settings| Models { settings, library });
        // A user waits for a fix. Most deployments' reports are never read.
        let patches =
            Some(if *origin == JobOrigin::User { Effort::Thorough } else { Effort::Quick });
        let sample = sample.as_ref();
        let prover = z3.map(|config| Arc::new(Z3::new(config)));
        let mut options =
            Options { threads, budget, models, patches, prover, ..Options::default() };
        if let Some(Err(cause)) = sample.map(|sample| sample::measure_on(sample, &mut options)) {
            return Verdict::Refused(format!("the sample cannot be used: {cause}"));
        }
        let project = Project::from_bundle(source).map_err(Error::from);
        match project.and_then(|project| audit(project, &Solc::new(solc), &options)) {
            // `done` is final, which a report with nothing in it must not be.
            Ok(Audit { report, .. }) if !report.complete && report.contracts.is_empty() => {
                Verdict::Broke(report.notes.join(" "))
            }
            Ok(Audit { mut report, learned, .. }) => {
                if let Some(saving) = sample.and_then(|sample| sample::saving(sample, &report)) {
                    report.set_saving(saving);
                }
                Verdict::Done { report: Box::new(report), learned }
            }
            Err(error) if error.is_transient() => Verdict::Broke(error.to_string()),
            Err(error) => Verdict::Refused(error.to_string()),
        }
    }
}
