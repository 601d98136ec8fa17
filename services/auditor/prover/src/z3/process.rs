//! One z3 process. It serves one proof, so that its failure costs no other.

use std::{
    io::{BufRead, BufReader, Read, Write},
    path::Path,
    process::{Child, Command, Stdio},
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    thread,
    time::{Duration, Instant},
};

/// A question's own limit ends it within a second or so. This is for a solver that hangs.
pub const PATIENCE: Duration = Duration::from_secs(30);
const MEMORY_LIMIT: &str = "-memory:400";
const MAX_ANSWER_BYTES: usize = 4 << 20;
const END: &str = "end-of-answer";

pub struct Process {
    child: Child,
    questions: Sender<String>,
    lines: Receiver<String>,
    patience: Duration,
}

impl Process {
    pub fn start(command: &Path, patience: Duration) -> Result<Self, String> {
        let mut command = Command::new(command);
        command.args(["-in", MEMORY_LIMIT]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().map_err(|error| format!("z3 does not start: {error}"))?;
        let (Some(mut input), Some(output)) = (child.stdin.take(), child.stdout.take()) else {
            unreachable!("both are piped")
        };
        // A solver that has stopped reading would block a write, so that too is on a thread.
        let ((questions, asked), (answers, lines)) =
            (mpsc::channel::<String>(), mpsc::sync_channel(1024));
        thread::spawn(move || asked.iter().try_for_each(|text| input.write_all(text.as_bytes())));
        thread::spawn(move || {
            let mut output = BufReader::new(output);
            loop {
                let mut line = String::new();
                let read = output.by_ref().take(MAX_ANSWER_BYTES as u64).read_line(&mut line);
                if !matches!(read, Ok(1..)) || answers.send(line).is_err() {
                    return;
                }
            }
        });
        Ok(Self { child, questions, lines, patience })
    }

    /// All that it prints for these commands.
    pub fn ask(&mut self, commands: &str) -> Result<String, String> {
        let stopped = || "z3 stopped".to_owned();
        self.questions.send(format!("{commands}\n(echo \"{END}\")\n")).map_err(|_| stopped())?;
        let (deadline, mut answer) = (Instant::now() + self.patience, String::new());
        while answer.len() < MAX_ANSWER_BYTES {
            match self.lines.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(line) if line.trim_end() == END => return Ok(answer),
                Ok(line) => answer += &line,
                Err(RecvTimeoutError::Timeout) => return Err("z3 did not answer".into()),
                Err(RecvTimeoutError::Disconnected) => return Err(stopped()),
            }
        }
        Err("z3 gave an answer that has no end".into())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_solver_that_hangs_stops_or_babbles_is_an_error() {
        let folder = tempfile::tempdir().unwrap();
        let cases = [
            ("exec sleep 600", 1, "did not answer"),
            ("exit 3", 600, "stopped"),
            ("exec yes $(seq 99)", 600, "no end"),
        ];
        for (index, (script, seconds, cause)) in cases.into_iter().enumerate() {
            let path = folder.path().join(index.to_string());
            // Written by another process, so that none of this one's children holds it open.
            let write = format!("printf '#!/bin/sh\\n%s\\n' '{script}' > {}", path.display());
            assert!(Command::new("sh").args(["-c", &write]).status().unwrap().success());
            std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
            let mut process = Process::start(&path, Duration::from_secs(seconds)).unwrap();
            let error = process.ask(&"(check-sat)".repeat(100_000)).unwrap_err();
            assert!(error.contains(cause), "{script}: {error}");
        }
    }
}
