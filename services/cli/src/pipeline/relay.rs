//! Starts the relay, and hands it to the gateway.

use std::{path::Path, sync::Arc};

use alloy_primitives::B256;
use gaswise_bus::{Context, Health, Shutdown, StageError};
use gaswise_chain::Node;
use gaswise_gateway::ApiError;
use gaswise_relay::{Limits, Refusal, Relay, Request, WORKERS};
use gaswise_schemas::transaction::{TransactionPage, TransactionQuery, TransactionStatus};
use gaswise_timing::Question;
use serde_json::Value;

use super::{options::RelayOptions, threads::Threads};

#[derive(Clone)]
pub struct RunningRelay(Arc<Relay>);

impl RunningRelay {
    /// It needs no bus for this: what it holds goes out in time even if the broker never comes.
    pub fn start(
        folder: &Path,
        node: Node,
        options: &RelayOptions,
        (health, shutdown): (&Health, &Shutdown),
        threads: &Threads,
    ) -> Result<Self, StageError> {
        let limits = Limits {
            in_all: options.relay_max_held.get(),
            per_sender: options.relay_max_per_sender.get(),
        };
        let relay = Self(Relay::open(folder, node, limits, health.clone(), shutdown.clone())?);
        relay.spawn(threads, Relay::watch_heads);
        relay.spawn(threads, Relay::schedule);
        (0..WORKERS).for_each(|_| relay.spawn(threads, Relay::work));
        Ok(relay)
    }

    pub fn join(&self, context: &Context, threads: &Threads) {
        for work in [Relay::follow_advice, Relay::publish] {
            let context = context.clone();
            self.spawn(threads, move |relay| work(relay, &context));
        }
    }

    fn spawn(
        &self,
        threads: &Threads,
        work: impl FnOnce(&Relay) -> Result<(), StageError> + Send + 'static,
    ) {
        let relay = self.0.clone();
        threads.spawn("relay", move || work(&relay));
    }
}

impl gaswise_gateway::Relay for RunningRelay {
    fn rpc(&self, body: &Value, question: Question, allow_revert: bool) -> String {
        self.0.rpc(body, &Request { question, allow_revert })
    }

    fn submit(
        &self,
        raw: &str,
        question: Question,
        allow_revert: bool,
    ) -> Result<(TransactionStatus, bool), ApiError> {
        let submitted = self.0.submit(raw, &Request { question, allow_revert }).map_err(answer)?;
        Ok((submitted.status, submitted.is_new))
    }

    fn status(&self, hash: B256) -> Result<TransactionStatus, ApiError> {
        self.0.status(hash).map_err(answer)
    }

    fn cancel(&self, hash: B256) -> Result<TransactionStatus, ApiError> {
        self.0.cancel(hash).map_err(answer)
    }

    fn page(&self, query: &TransactionQuery) -> Result<TransactionPage, ApiError> {
        self.0.page(query).map_err(answer)
    }
}

fn answer(refusal: Refusal) -> ApiError {
    match refusal {
        Refusal::Invalid(_) => ApiError::bad_request(refusal),
        Refusal::Conflict(_) => ApiError::conflict(refusal),
        Refusal::Full(_) => ApiError::too_many(refusal),
        Refusal::Unavailable(_) => ApiError::unavailable(refusal),
        Refusal::NotFound => ApiError::not_found(refusal),
    }
}
