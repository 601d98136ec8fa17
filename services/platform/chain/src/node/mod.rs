//! A JSON-RPC node, over HTTP or WebSocket, with a second URL for when the first fails.
//!
//! Answers are read into lean types of our own, so blocks of any EVM chain decode.

mod blocks;
mod clock;
mod creations;
mod endpoint;
mod error;
mod fees;
mod forwarding;
mod meter;
mod proxies;
mod receipts;
mod recording;
mod sending;
mod survey;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, OnceLock, PoisonError},
    time::{Duration, Instant},
};

use alloy_primitives::U64;
pub use blocks::NodeHeader;
pub use clock::Clock;
pub use creations::{Creation, TraceApi};
use endpoint::Endpoint;
pub use error::NodeError;
pub use fees::FeeHistory;
pub use forwarding::Forwarded;
use futures::{StreamExt, TryStreamExt, stream};
use gaswise_http::ServiceUrl;
use meter::Meter;
pub use meter::{NodeLimits, Spent};
pub use proxies::Route;
pub use receipts::{Call, Receipt};
pub use recording::{Found, Record, SearchEnd, Wanted};
pub use sending::Inclusion;
use serde::de::DeserializeOwned;
use serde_json::{Value, json, value::RawValue};
use tokio::{
    runtime::{Builder, Runtime},
    time::timeout,
};

/// Calls in flight at once, when many are needed.
const CONCURRENCY: usize = 8;
/// One call in a batch is tried again after these pauses, since losing the batch would cost all its calls.
const PAUSES_MS: [u64; 5] = [50, 150, 400, 800, 1200];
/// A call that has failed for this long is its caller's to try again.
const PERSIST_FOR: Duration = Duration::from_secs(5);
/// A method that can be done without, and has failed, gets single tries this short for so long.
const AILING: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(300));
/// How long a spare node serves before the first is tried again.
const FALL_BACK_AFTER: Duration = Duration::from_secs(300);

/// Clones share connections, limits and the budget.
#[derive(Clone)]
pub struct Node {
    shared: Arc<Shared>,
    background: bool,
}

struct Shared {
    endpoints: Vec<Endpoint>,
    /// The endpoint in use, and since when.
    current: Mutex<(usize, Instant)>,
    chain_id: OnceLock<u64>,
    /// Methods that can be done without, and since when they have failed.
    ailing: Mutex<BTreeMap<&'static str, Instant>>,
    meter: Meter,
    runtime: Runtime,
}

impl Node {
    /// Checks the URLs, and connects on the first call.
    pub fn new(urls: &[String], limits: NodeLimits) -> Result<Self, NodeError> {
        let parse = |url: &String| ServiceUrl::parse(url, "node", &["http", "https", "ws", "wss"]);
        let endpoints: Vec<_> =
            urls.iter().map(|url| parse(url).map(Endpoint::new)).collect::<Result<_, _>>()?;
        if endpoints.is_empty() {
            return Err(NodeError::Unreachable("there is no default node: give --rpc-url".into()));
        }
        let runtime =
            Builder::new_multi_thread().worker_threads(1).thread_name("node").enable_all().build();
        let runtime = runtime.map_err(|cause| {
            NodeError::Unreachable(format!("cannot start the node client: {cause}"))
        })?;
        let (current, meter) = (Mutex::new((0, Instant::now())), Meter::new(limits));
        let (chain_id, ailing) = Default::default();
        let shared = Shared { endpoints, current, chain_id, ailing, meter, runtime };
        Ok(Self { shared: Arc::new(shared), background: false })
    }

    /// The same node for work that must leave rate and budget to the following of headers.
    pub fn background(&self) -> Self {
        Self { shared: self.shared.clone(), background: true }
    }

    pub fn is_loopback(&self) -> bool {
        self.shared.endpoints.iter().all(|endpoint| endpoint.url.is_loopback())
    }

    /// Today's calls, to be stored and given to [`Node::count_spent`] after a restart.
    pub fn spent(&self) -> Spent {
        self.shared.meter.spent()
    }

    pub fn count_spent(&self, spent: Spent) {
        self.shared.meter.add(spent);
    }

    pub fn chain_id(&self) -> Result<u64, NodeError> {
        match self.shared.chain_id.get() {
            Some(id) => Ok(*id),
            None => self.block_on(self.call::<U64>("eth_chainId", json!([]))).map(|id| id.to()),
        }
    }

    /// Sleeps until the node announces a head, or for `polling` if it cannot, or at most `subscribed`.
    pub fn wait_for_head(&self, polling: Duration, subscribed: Duration) {
        self.block_on(
            self.shared.endpoints[self.first_choice()].wait_for_head(polling, subscribed),
        );
    }

    /// Moves on to the next URL, if there is one: this node answers, but has stopped following the chain.
    pub fn try_another(&self) {
        self.choose((self.first_choice() + 1) % self.shared.endpoints.len());
    }

    fn first_choice(&self) -> usize {
        let mut current = self.shared.current.lock().unwrap_or_else(PoisonError::into_inner);
        if current.1.elapsed() > FALL_BACK_AFTER {
            *current = (0, Instant::now());
        }
        current.0
    }

    fn choose(&self, index: usize) {
        let mut current = self.shared.current.lock().unwrap_or_else(PoisonError::into_inner);
        if current.0 != index {
            tracing::warn!("the node at {} takes over", self.shared.endpoints[index].url);
            *current = (index, Instant::now());
        }
    }

    fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.shared.runtime.block_on(work)
    }

    /// Runs several calls at once, and keeps their order.
    fn all<T>(
        &self,
        calls: impl Iterator<Item = impl Future<Output = Result<T, NodeError>>>,
    ) -> Result<Vec<T>, NodeError> {
        self.block_on(stream::iter(calls).buffered(CONCURRENCY).try_collect())
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: &'static str,
        params: Value,
    ) -> Result<T, NodeError> {
        persist(
            |error| matches!(error, NodeError::Busy(_)),
            async || self.call_any(method, &params).await,
        )
        .await
    }

    /// For a method that advice can do without. A node that always fails it, or hangs on it, must
    /// not hold up every header.
    async fn call_optional<T: DeserializeOwned>(
        &self,
        method: &'static str,
        params: Value,
    ) -> Result<T, NodeError> {
        let ailing = || self.shared.ailing.lock().unwrap_or_else(PoisonError::into_inner);
        let is_ailing = ailing().get(method).is_some_and(|since| since.elapsed() < AILING.1);
        let answer = if is_ailing {
            let hangs =
                |_| Err(NodeError::Busy(format!("the node still does not answer {method}")));
            timeout(AILING.0, self.call_any(method, &params)).await.unwrap_or_else(hangs)
        } else {
            self.call(method, params).await
        };
        match &answer {
            Ok(_) => ailing().remove(method),
            Err(error) if error.is_transient() && !is_ailing => {
                ailing().insert(method, Instant::now())
            }
            Err(_) => None,
        };
        answer
    }

    /// If every URL fails or answers null, the outcome is that of the one in use: a spare's would
    /// mislead.
    async fn call_any<T: DeserializeOwned>(
        &self,
        method: &'static str,
        params: &Value,
    ) -> Result<T, NodeError> {
        let endpoints = &self.shared.endpoints;
        let first = self.first_choice();
        let error = match self.call_at(&endpoints[first], method, params).await {
            Ok(Some(answer)) => return Ok(answer),
            Ok(None) => None,
            Err(error) => Some(error),
        };
        for index in (first + 1..endpoints.len()).chain(0..first) {
            if let Ok(Some(answer)) = self.call_at(&endpoints[index], method, params).await {
                // A node that only lacks one method keeps its place.
                if !self.background && !matches!(error, Some(NodeError::Unsupported(_))) {
                    self.choose(index);
                }
                return Ok(answer);
            }
        }
        error.map_or(Ok(()), Err)?;
        T::deserialize(Value::Null).map_err(|_| {
            let url = &endpoints[first].url;
            NodeError::Unreachable(format!("the node at {url} answered null to {method}"))
        })
    }

    async fn call_at<T: DeserializeOwned>(
        &self,
        endpoint: &Endpoint,
        method: &'static str,
        params: &Value,
    ) -> Result<T, NodeError> {
        self.check_chain(endpoint).await?;
        self.metered(endpoint, method, params).await
    }

    async fn check_chain(&self, endpoint: &Endpoint) -> Result<(), NodeError> {
        if endpoint.chain_id().is_none() {
            let id: U64 = self.metered(endpoint, "eth_chainId", &json!([])).await?;
            endpoint.set_chain_id(id.to());
            self.shared.chain_id.get_or_init(|| id.to());
        }
        match (endpoint.chain_id(), self.shared.chain_id.get()) {
            (Some(own), Some(expected)) if own != *expected => {
                endpoint.disconnect();
                Err(NodeError::Unreachable(format!(
                    "the node at {} is on chain {own}, not {expected}",
                    endpoint.url
                )))
            }
            _ => Ok(()),
        }
    }

    async fn metered<T: DeserializeOwned>(
        &self,
        endpoint: &Endpoint,
        method: &'static str,
        params: &Value,
    ) -> Result<T, NodeError> {
        self.shared.meter.admit(self.background).await?;
        let answer = endpoint.request(method, params).await;
        meter::count(self.shared.chain_id.get().copied(), method, answer.is_ok());
        decode(&answer?).map_err(|cause| {
            let (url, cause) = (&endpoint.url, endpoint.url.scrub(&cause.to_string()));
            NodeError::Unreachable(format!(
                "the node at {url} gave an unreadable answer to {method}: {cause}"
            ))
        })
    }
}

async fn persist<T>(
    passes: fn(&NodeError) -> bool,
    call: impl AsyncFn() -> Result<T, NodeError>,
) -> Result<T, NodeError> {
    let started = Instant::now();
    for pause in PAUSES_MS {
        match call().await {
            Err(error) if passes(&error) && started.elapsed() < PERSIST_FOR => {
                tokio::time::sleep(Duration::from_millis(pause)).await
            }
            outcome => return outcome,
        }
    }
    call().await
}

/// Call traces nest as deep as the EVM's calls do, which is past serde's usual limit.
fn decode<T: DeserializeOwned>(answer: &RawValue) -> serde_json::Result<T> {
    let mut deserializer = serde_json::Deserializer::from_str(answer.get());
    deserializer.disable_recursion_limit();
    T::deserialize(&mut deserializer)
}
