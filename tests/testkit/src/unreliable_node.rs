//! Stands in front of a real node, and fails in the ways that hosted ones do.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use axum::{
    Json, Router,
    http::{StatusCode, Uri},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use crate::{Server, client};

#[derive(Clone, Debug, Default)]
pub enum Fault {
    #[default]
    None,
    /// HTTP 503, with a body that repeats the request's path.
    Down,
    /// HTTP 429.
    Limited,
    /// Null for every question about a block.
    Null,
    /// This block is the latest.
    OldHead(u64),
    /// Of every ten calls, one gets HTTP 429 and, if it asks for a block, one gets null.
    Flaky,
    /// Null for the receipt of any transaction.
    NoReceipts,
    /// An empty list for receipts and traces.
    Short,
    /// The receipts of the blocks and transactions with these hashes are pruned.
    Pruned(Vec<Value>),
    /// An error for fee history of more blocks than this.
    ShortHistory(u64),
    /// Methods that start with any of these do not exist.
    Lacks(&'static [&'static str]),
    /// Methods that start with any of these get this HTTP status, JSON-RPC code and message.
    Rejects(&'static [&'static str], u16, i64, &'static str),
    /// No answer about the receipts of the block, or of the transaction, with one of these hashes.
    Hangs(Vec<Value>),
    /// Every answer takes this much longer.
    Delayed(Duration),
}

#[derive(Default)]
struct State {
    fault: Fault,
    methods: Vec<String>,
}

pub struct UnreliableNode {
    pub url: String,
    state: Arc<Mutex<State>>,
    _server: Server,
}

impl UnreliableNode {
    pub fn start(upstream: &str) -> Self {
        client();
        let (state, upstream) = (Arc::<Mutex<State>>::default(), upstream.to_owned());
        let shared = state.clone();
        let answer = move |uri: Uri, Json(request): Json<Value>| {
            let mut state = shared.lock().expect("no test panicked");
            state.methods.push(request["method"].as_str().unwrap_or_default().into());
            let fault = match (&state.fault, state.methods.len() % 10) {
                (Fault::Flaky, 3) => Fault::Limited,
                (Fault::Flaky, 7) => Fault::Null,
                (fault, _) => fault.clone(),
            };
            let upstream = upstream.clone();
            async move {
                let is_receipt = request["method"].to_string().contains("Receipt");
                match &fault {
                    Fault::Delayed(delay) => tokio::time::sleep(*delay).await,
                    Fault::Hangs(of) if is_receipt && of.contains(&request["params"][0]) => {
                        std::future::pending().await
                    }
                    _ => {}
                }
                tokio::task::spawn_blocking(move || respond(&fault, &upstream, &uri, request))
                    .await
                    .expect("no panic")
            }
        };
        let server = Server::start(Router::new().fallback(answer));
        Self { url: server.url.clone(), state, _server: server }
    }

    pub fn set(&self, fault: Fault) {
        self.state().fault = fault;
    }

    /// How many calls it has had of methods that start with `prefix`.
    pub fn calls(&self, prefix: &str) -> usize {
        self.state().methods.iter().filter(|method| method.starts_with(prefix)).count()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no request panicked")
    }
}

fn respond(fault: &Fault, upstream: &str, uri: &Uri, mut request: Value) -> Response {
    let (id, method) =
        (request["id"].clone(), request["method"].as_str().unwrap_or_default().to_owned());
    let answer = |key: &str, value: Value| {
        Json(json!({"jsonrpc": "2.0", "id": id, key: value})).into_response()
    };
    let lists = method.contains("trace") || method == "eth_getBlockReceipts";
    match fault {
        Fault::Down => {
            return (StatusCode::SERVICE_UNAVAILABLE, format!("no capacity for {uri}"))
                .into_response();
        }
        Fault::Limited => return StatusCode::TOO_MANY_REQUESTS.into_response(),
        Fault::Null if lists || method.starts_with("eth_getBlock") => {
            return answer("result", Value::Null);
        }
        Fault::NoReceipts if method == "eth_getTransactionReceipt" => {
            return answer("result", Value::Null);
        }
        Fault::Short if lists => return answer("result", json!([])),
        Fault::Pruned(hashes)
            if !method.contains("ByHash") && hashes.contains(&request["params"][0]) =>
        {
            let error = json!({"code": 4444, "message": "pruned history unavailable"});
            return answer("error", error);
        }
        Fault::ShortHistory(most) if method == "eth_feeHistory" => {
            let count = request["params"][0].as_str().unwrap_or_default().trim_start_matches("0x");
            if u64::from_str_radix(count, 16).is_ok_and(|count| count > *most) {
                return answer("error", json!({"code": -32602, "message": "range too large"}));
            }
        }
        Fault::Lacks(prefixes) if prefixes.iter().any(|prefix| method.starts_with(prefix)) => {
            return answer("error", json!({"code": -32601, "message": "Method not found"}));
        }
        Fault::Rejects(prefixes, status, code, message)
            if prefixes.iter().any(|prefix| method.starts_with(prefix)) =>
        {
            let error = answer("error", json!({"code": code, "message": message}));
            return (StatusCode::from_u16(*status).expect("a status"), error).into_response();
        }
        Fault::OldHead(number) if request["params"][0] == "latest" => {
            request["params"][0] = json!(format!("{number:#x}"))
        }
        _ => {}
    }
    match client()
        .post(upstream)
        .json(&request)
        .send()
        .and_then(|response| response.json::<Value>())
    {
        Ok(body) => Json(body).into_response(),
        Err(_) => StatusCode::BAD_GATEWAY.into_response(),
    }
}
