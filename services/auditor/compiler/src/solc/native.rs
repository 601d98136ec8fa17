//! Runs a native solc, one process for each input.

use std::{
    io::{self, ErrorKind, Read, Write},
    path::Path,
    process::{Child, Command, Stdio},
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use semver::Version;

use super::reports;
use crate::Error;

pub fn is_release(binary: &Path, version: &Version) -> bool {
    let output = spawn(Command::new(binary).arg("--version")).and_then(Child::wait_with_output);
    output.is_ok_and(|output| {
        let text = String::from_utf8_lossy(&output.stdout);
        text.split_once("Version:").is_some_and(|(_, line)| reports(line, version))
    })
}

fn spawn(command: &mut Command) -> io::Result<Child> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    // A file just written stays busy while a child that another thread forked still holds it.
    for _ in 0..20 {
        match command.spawn() {
            Err(error) if error.kind() == ErrorKind::ExecutableFileBusy => {
                thread::sleep(Duration::from_millis(25));
            }
            result => return result,
        }
    }
    command.spawn()
}

pub fn compile(
    binary: &Path,
    version: &Version,
    input: &str,
    deadline: Option<Instant>,
) -> Result<Vec<u8>, Error> {
    let crashed = |cause: String| Error::Crashed { version: version.clone(), cause };
    // solc looks for a missing import under its working folder, so that one is empty.
    let empty = tempfile::tempdir().map_err(|error| crashed(error.to_string()))?;
    let mut child = spawn(Command::new(binary).arg("--standard-json").current_dir(empty.path()))
        .map_err(|error| crashed(error.to_string()))?;
    limit_memory(&child);
    let (mut stdin, mut stdout) =
        child.stdin.take().zip(child.stdout.take()).expect("both are piped");
    let (sender, receiver) = mpsc::channel();
    let input = input.to_owned();
    thread::spawn(move || {
        // solc reads all of its input before it writes.
        let written = stdin.write_all(input.as_bytes());
        drop(stdin);
        let mut output = Vec::new();
        let _ = sender.send(written.and_then(|()| stdout.read_to_end(&mut output)).map(|_| output));
    });
    let answer = receive(&receiver, deadline);
    if answer.is_err() {
        let _ = child.kill();
    }
    let status = child.wait().map_err(|error| crashed(error.to_string()))?;
    match answer {
        Err(RecvTimeoutError::Timeout) => Err(Error::OutOfTime),
        Ok(Ok(output)) if status.success() => Ok(output),
        _ => Err(crashed(status.to_string())),
    }
}

pub fn receive<T>(from: &Receiver<T>, deadline: Option<Instant>) -> Result<T, RecvTimeoutError> {
    match deadline {
        Some(deadline) => from.recv_timeout(deadline.saturating_duration_since(Instant::now())),
        None => Ok(from.recv()?),
    }
}

#[cfg(target_os = "linux")]
fn limit_memory(child: &Child) {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};
    let limit = Some(super::MAX_MEMORY_BYTES);
    let limit = Rlimit { current: limit, maximum: limit };
    // Fails only where a lower limit holds already, or the child has ended.
    let _ = prlimit(Some(Pid::from_child(child)), Resource::Data, limit);
}

#[cfg(not(target_os = "linux"))]
fn limit_memory(_: &Child) {}
