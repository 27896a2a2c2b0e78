//! What controllers and the API server do before podberth sees a pod.

pub mod daemons;
pub mod dry_run;
pub mod operators;
pub mod overhead;
pub mod pod_request;
pub mod replacement;
pub mod successor;
pub mod taint;
pub mod workload;
