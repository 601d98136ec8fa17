//! The relay's routes. No error repeats any part of a body, which may be a signed transaction.

use alloy_primitives::B256;
use axum::{
    Json,
    extract::{
        Path, Query, State,
        rejection::{PathRejection, QueryRejection},
    },
    http::{StatusCode, header},
    response::IntoResponse,
};
use gaswise_bus::now_ms;
use gaswise_schemas::transaction::{TransactionPage, TransactionQuery, TransactionStatus};
use gaswise_timing::{Question, QuestionText};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::off_thread;
use crate::{
    Gateway, Relay,
    error::ApiError,
    upload::{Upload, parse},
};

const PARSE_ERROR: i64 = -32700;

/// Requests that may wait for the node at once. A slow node must not take every blocking thread.
static NODE_TURNS: Semaphore = Semaphore::const_new(128);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RpcQuery {
    /// By when each transaction must be included: a duration from 1s to 24h, counted from its
    /// arrival, or an RFC 3339 time within 24h. The default is 10m.
    deadline: Option<String>,
    /// low, medium or high. The default is medium.
    patience: Option<String>,
    /// Send a transaction even if it ran on arrival and has come to revert.
    allow_revert: Option<bool>,
    /// The server's token, for a client that cannot set headers.
    pub token: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Submission {
    /// The signed transaction, in hex.
    raw: String,
    /// By when it must be included: a duration from 1s to 24h, or an RFC 3339 time within 24h. The default is 10m.
    deadline: Option<String>,
    /// low, medium or high. The default is medium.
    patience: Option<String>,
    /// Send it even if it ran on arrival and has come to revert.
    allow_revert: Option<bool>,
}

pub async fn rpc(
    State(gateway): State<Gateway>,
    query: Result<Query<RpcQuery>, QueryRejection>,
    body: Upload,
) -> Result<impl IntoResponse, ApiError> {
    let Query(query) = query?;
    let question = question(query.deadline, query.patience)?;
    let answer = asking_node(gateway, move |relay| {
        Ok(match parse::<Value>(body.text()) {
            Ok(calls) => relay.rpc(&calls, question, query.allow_revert.unwrap_or(false)),
            Err(ApiError(_, message)) => {
                let error = json!({"code": PARSE_ERROR, "message": message});
                json!({"jsonrpc": "2.0", "id": null, "error": error}).to_string()
            }
        })
    });
    Ok(([(header::CONTENT_TYPE, "application/json")], answer.await?))
}

pub async fn submit(
    State(gateway): State<Gateway>,
    uri: axum::http::Uri,
    body: Upload,
) -> Result<impl IntoResponse, ApiError> {
    if uri.query().is_some_and(|query| !query.is_empty()) {
        return Err(ApiError::bad_request(
            "this route takes its deadline and patience in the body",
        ));
    }
    let submitted = asking_node(gateway, move |relay| {
        let asked = Submission::deserialize(parse::<Value>(body.text())?).map_err(|_| {
            ApiError::bad_request(
                "the body must have `raw`, and may have `deadline` and `patience`, all as strings, and `allow_revert`",
            )
        })?;
        let question = question(asked.deadline, asked.patience)?;
        relay.submit(&asked.raw, question, asked.allow_revert.unwrap_or(false))
    });
    let (status, is_new) = submitted.await?;
    let code = if is_new { StatusCode::ACCEPTED } else { StatusCode::OK };
    Ok((code, [(header::LOCATION, format!("/v1/transactions/{}", status.hash))], Json(status)))
}

pub async fn list(
    State(gateway): State<Gateway>,
    query: Result<Query<TransactionQuery>, QueryRejection>,
) -> Result<Json<TransactionPage>, ApiError> {
    let Query(query) = query?;
    with_relay(gateway, move |relay| relay.page(&query)).await.map(Json)
}

pub async fn one(
    State(gateway): State<Gateway>,
    path: Result<Path<String>, PathRejection>,
) -> Result<Json<TransactionStatus>, ApiError> {
    let hash = hash(&path?)?;
    with_relay(gateway, move |relay| relay.status(hash)).await.map(Json)
}

pub async fn cancel(
    State(gateway): State<Gateway>,
    path: Result<Path<String>, PathRejection>,
) -> Result<Json<TransactionStatus>, ApiError> {
    let hash = hash(&path?)?;
    with_relay(gateway, move |relay| relay.cancel(hash)).await.map(Json)
}

fn hash(text: &str) -> Result<B256, ApiError> {
    text.parse().map_err(|_| ApiError::bad_request("a transaction's hash is 0x and 64 hex digits"))
}

fn question(deadline: Option<String>, patience: Option<String>) -> Result<Question, ApiError> {
    let (deadline, patience) = (deadline.as_deref(), patience.as_deref());
    Question::parse(QuestionText { deadline, patience, ..QuestionText::default() }, now_ms())
        .map_err(ApiError::bad_request)
}

async fn asking_node<T: Send + 'static>(
    gateway: Gateway,
    work: impl FnOnce(&dyn Relay) -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    let turn = NODE_TURNS.acquire().await.map_err(ApiError::unavailable)?;
    with_relay(gateway, move |relay| {
        let _turn = turn;
        work(relay)
    })
    .await
}

async fn with_relay<T: Send + 'static>(
    gateway: Gateway,
    work: impl FnOnce(&dyn Relay) -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    let absent = || ApiError::not_found("this server has no relay: start it with --relay");
    off_thread(move || work(&**gateway.0.relay.get().ok_or_else(absent)?)).await
}
