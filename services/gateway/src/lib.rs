//! The gateway: an HTTP API over views that are built from the topics.
//!
//! It decides nothing itself, and knows nothing of nodes, explorers or compilers' output.

mod error;
mod guard;
mod metrics;
mod relay;
mod routes;
mod server;
mod upload;
mod views;

use std::{
    io,
    net::{SocketAddr, TcpListener},
    path::Path,
    sync::{Arc, OnceLock},
};

pub use error::ApiError;
use gaswise_bus::{Context, Health, Shutdown, Stage, StageError};
use gaswise_kb::Library;
use gaswise_schemas::advice::AdviceEvent;
use gaswise_store::Store;
pub use guard::Access;
use guard::Guard;
pub use relay::Relay;
use tokio::sync::Semaphore;
use views::{AdviceBoard, AdviceView, AuditView};

/// Open `/v1/advice/stream` requests.
const MAX_STREAMS: usize = 4096;

/// One process's HTTP server. It answers `/healthz`, `/readyz` and `/metrics` from the start, and
/// the rest once [`Gateway::open_views`] has been called.
#[derive(Clone)]
pub struct Gateway(Arc<Shared>);

struct Shared {
    health: Health,
    shutdown: Shutdown,
    guard: Guard,
    /// Whether this process runs the gateway stage, or only others.
    serves_api: bool,
    api: OnceLock<Api>,
    relay: OnceLock<Box<dyn Relay>>,
}

/// What the `/v1` routes read and write.
struct Api {
    context: Context,
    /// The stages that keep the views.
    stages: [&'static str; 2],
    advice: AdviceBoard,
    audits: AuditView,
    streams: Arc<Semaphore>,
    max_queued_audits: u64,
    /// One job is parsed at a time, and counting the queue and adding to it are one step.
    submitting: Arc<tokio::sync::Mutex<()>>,
    library: Library,
    library_turn: Arc<tokio::sync::Mutex<()>>,
}

/// A view's store, and the stage that keeps it up to date.
pub type View = (Store, Box<dyn Stage + Send>);

impl Gateway {
    /// Refuses an address beyond loopback unless `access` has a token.
    pub fn new(
        address: SocketAddr,
        access: Access,
        serves_api: bool,
        health: Health,
        shutdown: Shutdown,
    ) -> Result<Self, String> {
        let guard = Guard::new(address, access)?;
        let (api, relay) = Default::default();
        Ok(Self(Arc::new(Shared { health, shutdown, guard, serves_api, api, relay })))
    }

    /// Opens `/rpc` and `/v1/transactions`. Call it before [`Gateway::serve`].
    pub fn attach(&self, relay: Box<dyn Relay>) {
        self.0.relay.get_or_init(|| relay);
    }

    /// Advice has a stage of its own, so that a large report never delays it.
    pub fn open_views(
        &self,
        folder: &Path,
        context: &Context,
        max_queued_audits: u64,
        library: Library,
    ) -> Result<Vec<View>, StageError> {
        let (advice_store, advice_view) = AdviceView::open(&folder.join("advice"))?;
        let (audit_store, audits) = AuditView::open(&folder.join("audits"))?;
        self.0.api.get_or_init(|| Api {
            context: context.clone(),
            stages: [advice_view.name(), audits.name()],
            advice: advice_view.board(),
            audits: audits.clone(),
            streams: Arc::new(Semaphore::new(MAX_STREAMS)),
            max_queued_audits,
            submitting: Arc::default(),
            library,
            library_turn: Arc::default(),
        });
        Ok(vec![(advice_store, Box::new(advice_view)), (audit_store, Box::new(audits))])
    }

    /// The newest advice of each chain.
    pub fn newest_advice(&self) -> Vec<Arc<AdviceEvent>> {
        self.0
            .api
            .get()
            .map(|api| api.advice.borrow().values().cloned().collect())
            .unwrap_or_default()
    }

    /// Serves until a stop is requested.
    pub fn serve(&self, listener: TcpListener) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        let runtime =
            tokio::runtime::Builder::new_multi_thread().thread_name("http").enable_all().build()?;
        runtime.block_on(async {
            let listener = tokio::net::TcpListener::from_std(listener)?;
            server::serve(listener, routes::router(self.clone()), self.0.shutdown.clone()).await;
            Ok(())
        })
    }

    fn api(&self) -> Result<&Api, error::ApiError> {
        self.0.api.get().ok_or_else(|| {
            error::ApiError::unavailable(self.with_troubles("the gateway is starting"))
        })
    }

    /// Adds what is wrong, which is most often the cause.
    fn with_troubles(&self, message: &str) -> String {
        use gaswise_bus::Condition::{Degraded, Failing};
        let troubles = self.0.health.conditions().into_iter();
        troubles.fold(message.into(), |text, (_, Failing(cause) | Degraded(cause))| {
            format!("{text}; {cause}")
        })
    }
}
