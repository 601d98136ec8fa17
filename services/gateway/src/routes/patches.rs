//! The edits of a report that were verified together, as one unified diff.

use axum::{
    Json,
    extract::{
        Path, Query, State,
        rejection::{PathRejection, QueryRejection},
    },
    http::StatusCode,
};
use gaswise_schemas::report::{Consent, Report};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{audits, contracts};
use crate::{Gateway, error::ApiError};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PatchQuery {
    /// The side effects that are accepted, with commas between them: layout, settings, tradeoff, model, vendored.
    allow: Option<String>,
}

impl PatchQuery {
    fn consents(&self) -> Result<Vec<Consent>, ApiError> {
        let names = self.allow.iter().flat_map(|list| list.split(',')).map(str::trim);
        let consent = |name: &str| {
            Consent::ALL.into_iter().find(|consent| consent.name() == name).ok_or_else(|| {
                let known = Consent::ALL.map(Consent::name).join(", ");
                ApiError::bad_request(format!("allow takes {known}, and not {name:?}"))
            })
        };
        names.filter(|name| !name.is_empty()).map(consent).collect()
    }
}

pub async fn of_audit(
    gateway: State<Gateway>,
    id: Result<Path<String>, PathRejection>,
    query: Result<Query<PatchQuery>, QueryRejection>,
) -> Result<String, ApiError> {
    let allow = query?.consents()?;
    let Json(status) = audits::status(gateway, id).await?;
    diff(status.report, &allow)
}

pub async fn of_contract(
    gateway: State<Gateway>,
    path: Result<Path<(u64, String)>, PathRejection>,
    query: Result<Query<PatchQuery>, QueryRejection>,
) -> Result<String, ApiError> {
    let allow = query?.consents()?;
    let Json(status) = contracts::one(gateway, path).await?;
    diff(status.report, &allow)
}

fn diff(report: Option<Report>, allow: &[Consent]) -> Result<String, ApiError> {
    let none = |why: &str| ApiError(StatusCode::CONFLICT, format!("there is no patch: {why}"));
    let report = report.ok_or_else(|| none("the audit is not done"))?;
    if report.is_outdated() {
        return Err(none("an older engine wrote the report"));
    }
    let patch =
        report.patch_for(allow).ok_or_else(|| none("the edits were not checked together"))?;
    Ok(patch.diff.clone())
}
