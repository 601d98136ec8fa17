//! Every error is JSON with its cause.

use axum::{
    Json,
    extract::rejection::{PathRejection, QueryRejection},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use gaswise_bus::StageError;
use gaswise_schemas::{api::Problem, json::TooManyValues};

/// A cause may quote its input.
const MAX_CAUSE_BYTES: usize = 2000;

#[derive(Debug)]
pub struct ApiError(pub StatusCode, pub String);

impl ApiError {
    pub fn bad_request(cause: impl ToString) -> Self {
        Self(StatusCode::BAD_REQUEST, cause.to_string())
    }

    pub fn not_found(cause: impl ToString) -> Self {
        Self(StatusCode::NOT_FOUND, cause.to_string())
    }

    pub fn conflict(cause: impl ToString) -> Self {
        Self(StatusCode::CONFLICT, cause.to_string())
    }

    pub fn too_large(cause: impl ToString) -> Self {
        Self(StatusCode::PAYLOAD_TOO_LARGE, cause.to_string())
    }

    pub fn too_many(cause: impl ToString) -> Self {
        Self(StatusCode::TOO_MANY_REQUESTS, cause.to_string())
    }

    pub fn unavailable(cause: impl ToString) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, cause.to_string())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let advice = match self.0 {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some([(header::RETRY_AFTER, "2")])
            }
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            _ => None,
        };
        let error = self.1[..self.1.floor_char_boundary(MAX_CAUSE_BYTES)].to_owned();
        (self.0, advice, Json(Problem { error })).into_response()
    }
}

impl From<StageError> for ApiError {
    fn from(error: StageError) -> Self {
        Self::unavailable(error)
    }
}

impl From<TooManyValues> for ApiError {
    fn from(error: TooManyValues) -> Self {
        Self::bad_request(error)
    }
}

macro_rules! from_rejections {
    ($($rejection:ty),*) => {
        $(impl From<$rejection> for ApiError {
            fn from(rejection: $rejection) -> Self {
                Self(rejection.status(), rejection.body_text())
            }
        })*
    };
}

from_rejections!(PathRejection, QueryRejection);
