//! The routes.

mod advice;
mod audits;
mod contracts;
mod openapi;
mod operations;
pub mod page;
mod patches;
mod patterns;
mod source;
pub mod transactions;

use axum::{
    Router,
    http::StatusCode,
    middleware,
    routing::{get, post},
};

use crate::{Api, Gateway, error::ApiError, guard, metrics};

pub fn router(gateway: Gateway) -> Router {
    let mut router = Router::new()
        .route("/healthz", get(operations::health))
        .route("/readyz", get(operations::readiness))
        .route("/metrics", get(operations::metrics));
    if gateway.0.serves_api {
        router = router
            .merge(page::router())
            .route("/openapi.json", get(openapi::document))
            .route("/v1/advice", get(advice::advice))
            .route("/v1/advice/stream", get(advice::stream))
            .route("/v1/advice/events", get(advice::events))
            .route("/v1/scoreboard", get(advice::scoreboard))
            .route("/v1/contracts", get(contracts::list))
            .route("/v1/contracts/{chain_id}/{address}", get(contracts::one))
            .route("/v1/contracts/{chain_id}/{address}/patch", get(patches::of_contract))
            .route("/v1/patterns", get(patterns::list).post(patterns::add))
            .route("/v1/patterns/{id}", get(patterns::one).delete(patterns::remove))
            .route("/v1/audits", post(audits::submit))
            .route("/v1/audits/{id}", get(audits::status))
            .route("/v1/audits/{id}/patch", get(patches::of_audit))
            .route("/v1/transactions", get(transactions::list).post(transactions::submit))
            .route("/v1/transactions/{hash}", get(transactions::one).delete(transactions::cancel))
            .route("/rpc", post(transactions::rpc));
    }
    router
        .fallback(async || ApiError::not_found("there is no such route"))
        .method_not_allowed_fallback(async || {
            ApiError(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method".into())
        })
        .layer(middleware::from_fn_with_state(gateway.clone(), guard::admit))
        .layer(middleware::from_fn(metrics::count_request))
        .with_state(gateway)
}

/// Runs work that reads the disk or waits for the bus away from the threads that serve advice.
async fn blocking<T: Send + 'static>(
    gateway: Gateway,
    work: impl FnOnce(&Api) -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    off_thread(move || work(gateway.api()?)).await
}

async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|_| {
        Err(ApiError(
            StatusCode::INTERNAL_SERVER_ERROR,
            "the request failed inside the server".into(),
        ))
    })
}
