//! Runs npm's solc in Node workers that stay alive, since loading it takes as long as a compile.

use std::{
    io::{self, BufRead, BufReader, Write},
    path::Path,
    process::{Child, ChildStdin, Command, Stdio},
    sync::{
        Mutex, PoisonError,
        mpsc::{self, Receiver, RecvTimeoutError},
    },
    thread,
    time::Instant,
};

use semver::Version;

use super::{MAX_MEMORY_BYTES, native::receive, reports};
use crate::Error;

const SCRIPT: &str = include_str!("worker.cjs");

/// The releases whose package of the same name is broken or holds another compiler.
const REPUBLISHED: [&str; 3] = ["0.8.7", "0.8.14", "0.8.23"];

/// solc never gives memory back, so a worker retires after this many inputs.
const INPUTS_PER_WORKER: usize = 200;

fn node(task: &str, folder: &Path) -> Command {
    let mut command = Command::new("node");
    command.arg(format!("--wasm-max-mem-pages={}", MAX_MEMORY_BYTES >> 16));
    command.args(["--no-warnings", "--stack-size=4000", "--input-type=commonjs"]);
    command.args(["-e", SCRIPT, task]).current_dir(folder).env_remove("NODE_OPTIONS");
    command
}

/// Fetches a release with the user's own npm, which checks its hash, and unpacks it for workers.
pub fn unpack(version: &Version, into: &Path) -> Result<(), String> {
    tracing::info!("installing solc {version} from npm");
    let suffix = if REPUBLISHED.contains(&version.to_string().as_str()) { "-fixed" } else { "" };
    let mut pack = Command::new(if cfg!(windows) { "npm.cmd" } else { "npm" });
    pack.args(["pack", "--ignore-scripts", "--prefer-offline", "--loglevel=error"]);
    run(pack.arg(format!("solc@{version}{suffix}")).current_dir(into))?;
    let line = run(&mut node("unpack", into))?;
    if reports(&line, version) { Ok(()) } else { Err(format!("its package holds {}", line.trim())) }
}

fn run(command: &mut Command) -> Result<String, String> {
    let program = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output();
    let output = output.map_err(|error| format!("cannot run {program}: {error}"))?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let log = String::from_utf8_lossy(&output.stderr);
    Err(format!("{program}: {}", log.lines().next().unwrap_or("it failed")))
}

/// The idle workers. There are never more workers than there have been compiles at one time.
#[derive(Default)]
pub struct Pool(Mutex<Vec<Worker>>);

impl Pool {
    pub fn compile(
        &self,
        folder: &Path,
        version: &Version,
        input: &str,
        deadline: Option<Instant>,
    ) -> Result<Vec<u8>, Error> {
        let idle = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let warm = {
            let mut idle = idle();
            let same = idle.iter().rposition(|worker| worker.version == *version);
            let at = same.or((!idle.is_empty()).then_some(0));
            at.map(|at| idle.remove(at))
        };
        let mut worker = match warm.filter(|worker| worker.version == *version) {
            Some(worker) => worker,
            None => Worker::start(folder, version).map_err(|error| Error::Unavailable {
                version: version.clone(),
                cause: format!("cannot run node: {error}"),
            })?,
        };
        let output = worker.compile(input, deadline)?;
        if worker.inputs < INPUTS_PER_WORKER {
            idle().push(worker);
        }
        Ok(output)
    }
}

/// Takes one line of JSON and answers with one. It ends when its input closes.
struct Worker {
    version: Version,
    child: Child,
    stdin: ChildStdin,
    answers: Receiver<Vec<u8>>,
    inputs: usize,
}

impl Worker {
    fn start(folder: &Path, version: &Version) -> io::Result<Self> {
        let mut command = node("serve", folder);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn()?;
        let (stdin, stdout) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let (sender, answers) = mpsc::channel();
        thread::spawn(move || {
            let mut lines = BufReader::with_capacity(1 << 16, stdout).split(b'\n');
            lines.try_for_each(|line| sender.send(line.ok()?).ok())
        });
        Ok(Self { version: version.clone(), child, stdin, answers, inputs: 0 })
    }

    fn compile(&mut self, input: &str, deadline: Option<Instant>) -> Result<Vec<u8>, Error> {
        self.inputs += 1;
        // A worker that has died is noticed below, by its closed output.
        let _ = self.stdin.write_all(input.as_bytes()).and_then(|()| self.stdin.write_all(b"\n"));
        let cause = match receive(&self.answers, deadline) {
            Ok(line) => match line.strip_prefix(b"!") {
                Some(fault) => String::from_utf8_lossy(fault).into_owned(),
                None => return Ok(line),
            },
            Err(RecvTimeoutError::Timeout) => return Err(Error::OutOfTime),
            Err(RecvTimeoutError::Disconnected) => match self.child.wait() {
                Ok(status) => format!("node ended with {status}"),
                Err(error) => error.to_string(),
            },
        };
        Err(Error::Crashed { version: self.version.clone(), cause })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
