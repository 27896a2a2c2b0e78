//! The leader's work on pods: it tells their owners what happened, learns sizes, and undoes a
//! size that was wrong.
//!
//! `steps` says what is due for a pod, from the pod, the view, the time and what has been done.
//! `tracker` puts that in one fair queue, and `reconciler` takes each turn through a `ClusterApi`.

pub mod cluster_api;
mod event_budget;
mod kept_pods;
mod kube_api;
mod progress;
mod queue;
pub mod quota_relief;
mod quota_watch;
pub mod reconciler;
mod record;
mod record_store;
mod replace;
mod restore;
mod sampler;
mod steps;
pub mod term;
mod tracker;
