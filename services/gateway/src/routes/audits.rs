//! Audits that users ask for. A request that is answered with an error has queued nothing.

use std::{
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use axum::{
    Json,
    extract::{Path, State, rejection::PathRejection},
    http::{StatusCode, header},
    response::IntoResponse,
};
use gaswise_bus::{Condition, Message, StageError};
use gaswise_schemas::{
    api::{AuditState, AuditStatus},
    job::{AuditJob, JobOrigin},
    json::check_density,
};

use super::{blocking, source::source_in};
use crate::{Api, Gateway, error::ApiError, upload::Upload};

const TURN_TIMEOUT: Duration = Duration::from_secs(20);
/// After this, a job that the bus has not acknowledged is kept on disk.
const ACKNOWLEDGE_TIMEOUT: Duration = Duration::from_secs(5);

pub async fn status(
    State(gateway): State<Gateway>,
    id: Result<Path<String>, PathRejection>,
) -> Result<Json<AuditStatus>, ApiError> {
    let Path(id) = id?;
    let status = blocking(gateway, move |api| Ok(api.audits.audit(&id)?)).await?;
    status.map(Json).ok_or_else(|| ApiError::not_found("there is no audit with this id"))
}

pub async fn submit(
    State(gateway): State<Gateway>,
    body: Upload,
) -> Result<impl IntoResponse, ApiError> {
    let turn = tokio::time::timeout(TURN_TIMEOUT, gateway.api()?.submitting.clone().lock_owned());
    let turn = turn.await.map_err(|_| ApiError::unavailable("other audits are being queued"))?;
    // Without this, jobs would pile up behind a broker that is down.
    for (part, condition) in gateway.0.health.conditions() {
        if let ("bus", Condition::Failing(cause)) = (part.as_str(), condition) {
            return Err(ApiError::unavailable(cause));
        }
    }
    let status = blocking(gateway, move |api| {
        let _turn = turn;
        let source = source_in(body.text())?;
        drop(body);
        let message = Message::of(&AuditJob::new(source, JobOrigin::User));
        queue(api, message)
    });
    let status = status.await?;
    let code =
        if status.state == AuditState::Queued { StatusCode::ACCEPTED } else { StatusCode::OK };
    Ok((code, [(header::LOCATION, format!("/v1/audits/{}", status.id))], Json(status)))
}

fn queue(api: &Api, job: Message) -> Result<AuditStatus, ApiError> {
    // The auditor's own check. Its limit grows with size, so the body may pass where the job fails.
    check_density(&job.value)?;
    let fits = api.context.bus.check_size(&job);
    fits.map_err(|cause| ApiError::too_large(format!("the source is too large: {cause}")))?;
    let id = job.key.clone();
    if api.audits.is_done_or_waiting(&id)?
        && let Some(status) = api.audits.audit(&id)?
    {
        return Ok(status);
    }
    if api.audits.waiting_count()? >= api.max_queued_audits {
        return Err(ApiError::too_many(format!(
            "the queue is full: {} audits are waiting",
            api.max_queued_audits
        )));
    }
    let failure_before = api.audits.audit(&id)?.and_then(|status| status.reason);
    send(api, job)?;
    // It is queued now, so a store that fails must not make the answer an error.
    let noted = api.audits.submitted(&id, failure_before.as_deref());
    let status = noted.and_then(|()| api.audits.audit(&id)).ok().flatten();
    let state = AuditState::Queued;
    Ok(status.unwrap_or(AuditStatus { id, state, reason: None, outdated: false, report: None }))
}

/// A job that the broker has not acknowledged may still arrive, so it is accepted. The client
/// keeps trying, and the job is sent again if this process ends first.
fn send(api: &Api, job: Message) -> Result<(), StageError> {
    let (job, (acknowledge, acknowledged)) = (Arc::new([job]), mpsc::channel());
    let (context, sent) = (api.context.clone(), job.clone());
    thread::spawn(move || drop(acknowledge.send(context.publish(&*sent))));
    match acknowledged.recv_timeout(ACKNOWLEDGE_TIMEOUT) {
        Ok(Err(StageError::Stopping)) | Err(_) => api.audits.keep_unsent(&job[0]),
        Ok(outcome) => outcome,
    }
}
