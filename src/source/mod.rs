//! Fills the view: from files, from one listing of a cluster, or from watches.

pub mod api;
pub mod catalogue;
pub mod documents;
pub mod family;
pub mod feed;
mod folder;
pub mod history;
pub mod installation;
pub mod kind;
pub mod kinds;
pub mod latest;
mod listing;
pub mod pod_cache;
pub mod pod_metrics;
pub mod pod_requests;
pub mod prices;
pub mod prometheus;
pub mod published;
pub mod question;
pub mod snapshot;
pub mod state;
pub mod store;
pub mod suites;
pub mod watch;
