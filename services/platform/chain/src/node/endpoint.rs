//! The connection to one node URL.

use std::{
    error::Error,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use alloy_json_rpc::RpcError;
use alloy_primitives::{B256, U256};
use alloy_pubsub::RawSubscription;
use alloy_rpc_client::{ClientBuilder, RpcClient};
use alloy_transport_ws::{WebSocketConfig, WsConnect};
use gaswise_http::{AsyncClient, ServiceUrl};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json, value::RawValue};
use tokio::{
    sync::{Mutex as AsyncMutex, broadcast::error::RecvError},
    time::{sleep, timeout},
};

use super::{NodeError, error::Rejection};

const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the 30 s after which geth itself gives up on a request, and short enough that a
/// block whose traces and receipts all hang is still tried once a minute.
const TRACE_TIMEOUT: Duration = Duration::from_secs(35);
/// A full block's receipts or traces can pass the 16 MiB that WebSocket libraries allow a frame.
const MAX_ANSWER_BYTES: usize = 256 << 20;
/// The part of an error page that is looked at.
const ERROR_PAGE_BYTES: usize = 2048;

type Answer = Result<Box<RawValue>, Rejection>;

pub struct Endpoint {
    pub url: ServiceUrl,
    connection: Mutex<Option<Arc<Connection>>>,
    /// Asked again after every outage: another chain may have come up at the same URL.
    chain_id: Mutex<Option<u64>>,
}

enum Connection {
    /// Not alloy's transport, which drops the status of an answer that holds a JSON-RPC error.
    Http(AsyncClient),
    WebSocket {
        client: RpcClient,
        heads: AsyncMutex<Heads>,
    },
}

#[derive(Default, Deserialize)]
struct Response {
    #[serde(default, deserialize_with = "present")]
    result: Option<Box<RawValue>>,
    error: Option<Value>,
}

/// Tells a null result from none.
fn present<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Deserialize::deserialize(field).map(Some)
}

enum Heads {
    NotAsked,
    Subscribed(RawSubscription),
    NotOffered,
}

impl Endpoint {
    pub fn new(url: ServiceUrl) -> Self {
        Self { url, connection: Mutex::default(), chain_id: Mutex::default() }
    }

    pub fn chain_id(&self) -> Option<u64> {
        *lock(&self.chain_id)
    }

    pub fn set_chain_id(&self, id: u64) {
        *lock(&self.chain_id) = Some(id);
    }

    pub fn disconnect(&self) {
        *lock(&self.connection) = None;
        *lock(&self.chain_id) = None;
    }

    pub async fn request(
        &self,
        method: &'static str,
        params: &Value,
    ) -> Result<Box<RawValue>, NodeError> {
        self.exchange(method, params).await?.map_err(|rejection| self.rejected(method, &rejection))
    }

    pub async fn exchange(
        &self,
        method: &'static str,
        params: &Value,
    ) -> Result<Answer, NodeError> {
        let limit = if method.contains("trace") { TRACE_TIMEOUT } else { CALL_TIMEOUT };
        let error = match timeout(limit, self.send(method, params)).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) => error,
            Err(_) => self.unreachable(&format!("no answer to {method} in {} s", limit.as_secs())),
        };
        if matches!(error, NodeError::Unreachable(_)) {
            self.disconnect();
        }
        Err(error)
    }

    /// An announcement is only a hint to ask for the head: subscriptions lose some.
    pub async fn wait_for_head(&self, polling: Duration, subscribed: Duration) {
        let connection = lock(&self.connection).clone();
        let Some(Connection::WebSocket { client, heads }) = connection.as_deref() else {
            return sleep(polling).await;
        };
        let mut heads = heads.lock().await;
        match &mut *heads {
            Heads::NotAsked => {
                let subscription = timeout(CALL_TIMEOUT, subscribe(client)).await;
                *heads = subscription.ok().flatten().map_or(Heads::NotOffered, Heads::Subscribed);
            }
            Heads::NotOffered => sleep(polling).await,
            Heads::Subscribed(subscription) => match timeout(subscribed, subscription.recv()).await
            {
                Ok(Err(RecvError::Closed)) => *heads = Heads::NotOffered,
                _ => while subscription.try_recv().is_ok() {},
            },
        }
    }

    async fn send(&self, method: &'static str, params: &Value) -> Result<Answer, NodeError> {
        match &*self.connection().await? {
            Connection::Http(client) => self.post(client, method, params).await,
            Connection::WebSocket { client, .. } => match client.request(method, params).await {
                Ok(result) => Ok(Ok(result)),
                Err(RpcError::ErrorResp(error)) => {
                    let data = error.data.and_then(|data| serde_json::from_str(data.get()).ok());
                    let (code, message) = (Some(error.code), error.message.into());
                    Ok(Err(Rejection { status: None, code, message, data }))
                }
                Err(other) => Err(self.failed(&other)),
            },
        }
    }

    async fn post(
        &self,
        client: &AsyncClient,
        method: &str,
        params: &Value,
    ) -> Result<Answer, NodeError> {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        let response = client.post(self.url.expose().clone()).json(&request).send().await;
        let mut response = response.map_err(|error| self.failed(&error))?;
        let (status, mut body) = (response.status(), Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(|error| self.failed(&error))? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_ANSWER_BYTES {
                let (url, limit) = (&self.url, MAX_ANSWER_BYTES >> 20);
                let cause = format!("the node at {url} gave over {limit} MiB for {method}");
                return Err(NodeError::Refused(cause));
            }
        }
        let (code, message, data) = match serde_json::from_slice(&body).unwrap_or_default() {
            Response { error: Some(error), .. } => {
                let message = error["message"].as_str().map(String::from);
                let data = error["data"].as_str().and_then(|data| data.parse().ok());
                (error["code"].as_i64(), message.unwrap_or_else(|| error.to_string()), data)
            }
            _ if !status.is_success() => {
                let page = String::from_utf8_lossy(&body[..body.len().min(ERROR_PAGE_BYTES)]);
                (None, page.into(), None)
            }
            Response { result, .. } => {
                return result
                    .map(Ok)
                    .ok_or_else(|| self.unreachable("its answer is not JSON-RPC"));
            }
        };
        let status = (!status.is_success()).then_some(status.as_u16());
        Ok(Err(Rejection { status, code, message, data }))
    }

    async fn connection(&self) -> Result<Arc<Connection>, NodeError> {
        if let Some(connection) = lock(&self.connection).clone() {
            return Ok(connection);
        }
        let url = self.url.expose();
        let connection = if url.scheme().starts_with("ws") {
            gaswise_http::install_tls_provider();
            let limit = Some(MAX_ANSWER_BYTES);
            let limits = WebSocketConfig::default().max_frame_size(limit).max_message_size(limit);
            let socket = WsConnect::new(url.as_str()).with_config(limits).with_max_retries(0);
            let client = ClientBuilder::default().pubsub(socket).await;
            let client = client.map_err(|error| self.failed(&error))?;
            Connection::WebSocket { client, heads: AsyncMutex::new(Heads::NotAsked) }
        } else {
            let client = gaswise_http::async_client(&self.url);
            Connection::Http(client.map_err(|error| self.failed(&error))?)
        };
        Ok(lock(&self.connection).get_or_insert(Arc::new(connection)).clone())
    }

    pub fn rejected(&self, method: &str, rejection: &Rejection) -> NodeError {
        let status = rejection.status.map(|status| format!("HTTP {status} ")).unwrap_or_default();
        let said = status + &self.url.scrub(&rejection.message);
        rejection.classify()(format!("the node at {} refused {method}: {}", self.url, said.trim()))
    }

    fn failed(&self, error: &dyn Error) -> NodeError {
        self.unreachable(&self.url.describe(error))
    }

    fn unreachable(&self, cause: &str) -> NodeError {
        NodeError::Unreachable(format!("cannot reach the node at {}: {cause}", self.url))
    }
}

async fn subscribe(client: &RpcClient) -> Option<RawSubscription> {
    let frontend = client.pubsub_frontend()?;
    let id: U256 = client.request("eth_subscribe", json!(["newHeads"])).await.ok()?;
    frontend.get_subscription(B256::from(id)).await.ok()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
