//! The child's side of a job: one line of JSON in, one verdict out.

use std::io::{self, BufRead, Write};

use gaswise_engine::{Options, Solc, audit_bundle};
use gaswise_schemas::{job::SourceBundle, report::Report};
use rustix::process::{Signal, getpgrp, getpid, kill_current_process_group, nice};
use serde::{Deserialize, Serialize};

/// Audits yield the cores to the stages that give advice.
const NICENESS: i32 = 15;

#[derive(Serialize, Deserialize)]
pub enum Verdict {
    Done(Box<Report>),
    /// The source cannot be audited, however often it is tried.
    Refused(String),
    /// Another try may succeed.
    Broke(String),
}

/// Audits the source on stdin, and writes the verdict to stdout. It ends when stdin closes, so
/// neither it nor its compilers outlive a parent that was killed.
pub fn run_job_from_stdin(options: &Options) -> io::Result<()> {
    let _ = nice(NICENESS);
    let mut line = String::new();
    io::stdin().lock().read_line(&mut line)?;
    let source: SourceBundle = serde_json::from_str(&line)?;
    std::thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        if getpgrp() == getpid() {
            let _ = kill_current_process_group(Signal::KILL);
        }
    });
    let verdict = match audit_bundle(&source, &Solc::from_env(), options) {
        Ok(report) => Verdict::Done(Box::new(report)),
        Err(error) if error.is_passing() => Verdict::Broke(error.to_string()),
        Err(error) => Verdict::Refused(error.to_string()),
    };
    io::stdout().write_all(&serde_json::to_vec(&verdict)?)?;
    io::stdout().flush()
}
