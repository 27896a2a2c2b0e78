//! HTTP error responses, sent in place of an AdmissionReview.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use crate::{k8s::text::printable, metrics::RefusalCause};

/// An HTTP error in place of an AdmissionReview. The webhook's `failurePolicy` then decides on the pod.
#[derive(Debug)]
pub struct Refusal(pub RefusalCause, pub String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(cause, mut message) = self;
        printable(&mut message);
        let status = match cause {
            RefusalCause::BadRequest => StatusCode::BAD_REQUEST,
            RefusalCause::TenantPod => StatusCode::FORBIDDEN,
            RefusalCause::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            RefusalCause::TooSlow => StatusCode::REQUEST_TIMEOUT,
            RefusalCause::Busy | RefusalCause::NotReady | RefusalCause::Connections => {
                StatusCode::SERVICE_UNAVAILABLE
            }
        };
        (status, message + "\n").into_response()
    }
}

pub fn not_a_review(cause: String) -> Refusal {
    Refusal(RefusalCause::BadRequest, format!("the body is not an AdmissionReview: {cause}"))
}
