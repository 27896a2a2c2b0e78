//! The filters that need the pods on each node. Only reports run them, never the webhook.

pub mod cycle;
mod domains;
mod inter_pod_affinity;
pub mod obstacle;
pub mod occupancy;
pub mod preemption;
pub mod quota;
pub mod subject;
mod topology_spread;
mod volumes;
