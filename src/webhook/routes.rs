//! The paths of both ports.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header::ALLOW, header::CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::{Router, routing::get};

use super::answer;
use super::state::{Phase, Route, Webhook};

const REVIEWS: [(&str, Route); 3] = [
    ("/mutate", Route::Mutate),
    ("/validate", Route::Validate),
    ("/validate-policy", Route::ValidatePolicy),
];

/// Reviews go through no router: its boxes and layers show in the benchmark.
pub async fn review(webhook: &Arc<Webhook>, request: Request) -> Response {
    match REVIEWS.into_iter().find(|(path, _)| *path == request.uri().path()) {
        Some((_, route)) if request.method() == Method::POST => {
            answer::handle(webhook, route, request).await
        }
        Some(_) => (StatusCode::METHOD_NOT_ALLOWED, [(ALLOW, "POST")]).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

pub fn for_admin(webhook: &Arc<Webhook>) -> Router {
    let open_metrics =
        [(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
    let metrics =
        async move |State(webhook): State<Arc<Webhook>>| (open_metrics, webhook.metrics.render());
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(async |State(webhook): State<Arc<Webhook>>| readiness(&webhook)))
        .route("/metrics", get(metrics))
        .with_state(Arc::clone(webhook))
}

fn readiness(webhook: &Webhook) -> (StatusCode, &'static str) {
    let waiting_for = if *webhook.phase.borrow() != Phase::Serving {
        "shutting down\n"
    } else if webhook.latest.get().is_none() {
        "waiting for the watches to sync\n"
    } else if !webhook.identity.is_set() {
        "waiting for a certificate\n"
    } else {
        return (StatusCode::OK, "ok\n");
    };
    (StatusCode::SERVICE_UNAVAILABLE, waiting_for)
}
