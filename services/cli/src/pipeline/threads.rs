//! The threads of a pipeline. The first fault in any of them stops them all.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex, PoisonError},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use anyhow::anyhow;
use gaswise_bus::{Shutdown, StageError};
use tokio::signal::unix::{SignalKind, signal};

/// Call traces nest as deep as the EVM's calls. The space is only reserved.
pub const STACK_BYTES: usize = 64 << 20;
/// A thread that is still inside a slow call after this is left behind: all work survives a kill.
const GRACE: Duration = Duration::from_secs(8);

#[derive(Clone)]
pub struct Threads {
    shutdown: Shutdown,
    handles: Arc<Mutex<Vec<JoinHandle<()>>>>,
    fault: Arc<Mutex<Option<String>>>,
}

impl Threads {
    /// From here on, SIGINT and SIGTERM request a stop.
    pub fn new(shutdown: &Shutdown) -> std::io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let _entered = runtime.enter();
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let signalled = shutdown.clone();
        thread::spawn(move || {
            runtime.block_on(async {
                tokio::select! {
                    _ = interrupt.recv() => {}
                    _ = terminate.recv() => {}
                }
            });
            tracing::info!("stopping");
            signalled.request();
        });
        Ok(Self { shutdown: shutdown.clone(), handles: Arc::default(), fault: Arc::default() })
    }

    pub fn spawn(
        &self,
        name: &'static str,
        work: impl FnOnce() -> Result<(), StageError> + Send + 'static,
    ) {
        let threads = self.clone();
        let body = move || match catch_unwind(AssertUnwindSafe(work)) {
            Ok(Ok(()) | Err(StageError::Stopping)) => {}
            Ok(Err(cause)) => threads.fail(format!("{name}: {cause}")),
            Err(_) => threads.fail(format!("{name} crashed; that is a bug in gaswise")),
        };
        match thread::Builder::new().name(name.into()).stack_size(STACK_BYTES).spawn(body) {
            Ok(handle) => self.handles.lock().unwrap_or_else(PoisonError::into_inner).push(handle),
            Err(cause) => self.fail(format!("cannot start a thread for {name}: {cause}")),
        }
    }

    fn fail(&self, cause: String) {
        self.fault.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(cause);
        self.shutdown.request();
    }

    /// Stops every thread, and gives the first fault.
    pub fn stop(&self) -> anyhow::Result<()> {
        self.shutdown.request();
        let started = Instant::now();
        let all_ended = || {
            self.handles
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .iter()
                .all(JoinHandle::is_finished)
        };
        while !all_ended() && started.elapsed() < GRACE {
            thread::sleep(Duration::from_millis(10));
        }
        self.fault
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take()
            .map_or(Ok(()), |cause| Err(anyhow!(cause)))
    }
}
