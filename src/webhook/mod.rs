//! The HTTP side: routes, the AdmissionReview wire format, limits, and connections.

mod answer;
mod body;
pub mod listener;
mod observe;
mod policies;
pub mod review;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{StatusCode, header::CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::{Router, routing::get, routing::post};
use tokio::sync::{mpsc, watch};

use crate::controller::events::Notice;
use crate::metrics::{Cause, Metrics};
use crate::source::Latest;
use crate::tls::Identity;
use answer::Route;
use listener::Phase;

/// All that the routes share.
pub struct Webhook {
    pub latest: Arc<Latest>,
    pub metrics: Arc<Metrics>,
    pub identity: Arc<Identity>,
    pub phase: watch::Sender<Phase>,
    /// Absent when serving from files.
    cluster: Option<(kube::Client, mpsc::Sender<Notice>)>,
    budget: body::Budget,
    log_limit: observe::LogLimit,
}

impl Webhook {
    pub fn new(cluster: Option<(kube::Client, mpsc::Sender<Notice>)>) -> Arc<Self> {
        let metrics = Arc::new(Metrics::default());
        Arc::new(Self {
            latest: Arc::default(),
            identity: Arc::new(Identity::new(metrics.certificate_expiry.clone())),
            metrics,
            phase: watch::Sender::default(),
            cluster,
            budget: body::Budget::default(),
            log_limit: observe::LogLimit::default(),
        })
    }

    pub fn routes(self: &Arc<Self>) -> Router {
        let handler = |route| {
            post(move |State(webhook), request: Request| answer::handle(webhook, route, request))
        };
        Router::new()
            .route("/mutate", handler(Route::Mutate))
            .route("/validate", handler(Route::Validate))
            .route("/validate-policy", handler(Route::ValidatePolicy))
            .with_state(Arc::clone(self))
    }

    pub fn admin_routes(self: &Arc<Self>) -> Router {
        let open_metrics =
            [(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
        Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(async |State(webhook): State<Arc<Self>>| webhook.readiness()))
            .route(
                "/metrics",
                get(async |State(webhook): State<Arc<Self>>| {
                    (open_metrics, webhook.metrics.render())
                }),
            )
            .with_state(Arc::clone(self))
    }

    fn readiness(&self) -> (StatusCode, &'static str) {
        let waiting_for = if *self.phase.borrow() != Phase::Serving {
            "shutting down\n"
        } else if self.latest.get().is_none() {
            "waiting for the watches to sync\n"
        } else if !self.identity.is_set() {
            "waiting for a certificate\n"
        } else {
            return (StatusCode::OK, "ok\n");
        };
        (StatusCode::SERVICE_UNAVAILABLE, waiting_for)
    }
}

/// An answer that is no review, which leaves the pod to the webhook's failure policy.
#[derive(Debug)]
pub struct Refusal(Cause, String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(cause, mut message) = self;
        crate::decide::printable(&mut message);
        let status = match cause {
            Cause::BadRequest => StatusCode::BAD_REQUEST,
            Cause::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Cause::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Cause::Busy | Cause::NotReady | Cause::Connections => StatusCode::SERVICE_UNAVAILABLE,
        };
        (status, message + "\n").into_response()
    }
}
