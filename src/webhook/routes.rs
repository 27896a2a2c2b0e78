//! The paths of both ports.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{StatusCode, header::CONTENT_TYPE};
use axum::{Router, routing::get, routing::post};

use super::answer;
use super::state::{Phase, Route, Webhook};

pub fn for_reviews(webhook: &Arc<Webhook>) -> Router {
    let handler = |route| {
        post(move |State(webhook), request: Request| answer::handle(webhook, route, request))
    };
    Router::new()
        .route("/mutate", handler(Route::Mutate))
        .route("/validate", handler(Route::Validate))
        .route("/validate-policy", handler(Route::ValidatePolicy))
        .with_state(Arc::clone(webhook))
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
