//! The relay, against real nodes and clients.

mod clients;
mod faults;
mod holding;
mod real_fees;
mod requests;

use std::sync::Arc;

use axum::{Json, Router};
use gaswise_testkit::{Server, client};
use serde_json::Value;

/// Stands in front of a node, and calls `hook` with each method before the node has it, and after.
fn tap(upstream: &str, hook: impl Fn(&str, bool) + Send + Sync + 'static) -> Server {
    client();
    let shared = Arc::new((upstream.to_owned(), hook));
    Server::start(Router::new().fallback(move |Json(request): Json<Value>| {
        let shared = shared.clone();
        let pass = move || {
            let ((upstream, hook), method) = (&*shared, request["method"].as_str().unwrap());
            hook(method, false);
            let answer = client().post(upstream).json(&request).send();
            hook(method, true);
            Json(answer.and_then(|answer| answer.json::<Value>()).unwrap_or_default())
        };
        async { tokio::task::spawn_blocking(pass).await.unwrap() }
    }))
}
