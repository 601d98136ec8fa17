//! The time and memory that a command takes.

use std::{
    fmt,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use gaswise_testkit::{Process, anonymous_rss_mb};

pub struct Usage {
    pub seconds: f64,
    /// Anonymous resident memory, sampled every few milliseconds.
    pub peak_mb: f64,
}

impl Usage {
    /// Runs the command to its end, which must be a success.
    pub fn of(command: &mut Command) -> Self {
        let (started, mut process) = (Instant::now(), Process::start(command));
        let mut peak_mb: f64 = 0.0;
        while process.ended().is_none() {
            peak_mb = peak_mb.max(anonymous_rss_mb(process.id()).unwrap_or_default());
            thread::sleep(Duration::from_millis(5));
        }
        assert!(process.wait().success(), "{command:?} failed");
        Self { seconds: started.elapsed().as_secs_f64(), peak_mb }
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2} s, {:.0} MB", self.seconds, self.peak_mb)
    }
}
