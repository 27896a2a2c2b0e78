//! What the routes share.

use std::sync::Arc;

use tokio::sync::{mpsc, watch};

use super::{body, lane::Lane, log_limit::LogLimit};
use crate::controller::events::Notice;
use crate::source::{kinds, latest::Latest, pod_cache::PodAddresses};
use crate::{metrics::Metrics, tls::identity::Identity};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Phase {
    #[default]
    Serving,
    /// Not ready, and asking each client to go elsewhere, but still answering.
    Draining,
    Closed,
}

pub struct Webhook {
    pub latest: Arc<Latest>,
    pub metrics: Arc<Metrics>,
    pub identity: Arc<Identity>,
    pub phase: watch::Sender<Phase>,
    /// Absent when serving from files.
    pub(super) cluster: Option<(kube::Client, mpsc::Sender<Notice>)>,
    /// Connections from tenants' pods among these are refused.
    pub pod_addresses: Arc<PodAddresses>,
    pub(super) costly_reviews: Lane,
    /// Separate from `costly_reviews`, so that a question never delays a review.
    pub(super) questions: Lane,
    pub(super) budget: body::Budget,
    pub(super) log_limit: LogLimit,
}

impl Webhook {
    pub fn new(cluster: Option<(kube::Client, mpsc::Sender<Notice>)>) -> Arc<Self> {
        let metrics = Arc::new(Metrics::default());
        for kind in kinds::watched() {
            metrics.watch(kind);
        }
        Arc::new(Self {
            latest: Arc::default(),
            identity: Arc::new(Identity::new(metrics.certificate_expiry.clone())),
            metrics,
            phase: watch::Sender::default(),
            cluster,
            pod_addresses: Arc::default(),
            costly_reviews: Lane::default(),
            questions: Lane::default(),
            budget: body::Budget::default(),
            log_limit: LogLimit::default(),
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Mutate,
    Validate,
    ValidatePolicy,
}
