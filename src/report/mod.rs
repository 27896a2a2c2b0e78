//! Answers about a cluster, from the same arithmetic that the webhook uses. All of it is pure.

pub mod audit;
pub mod autoscaler;
pub mod capacity;
pub mod choices;
pub mod eviction;
pub mod explain;
pub mod import;
pub mod settings;
pub mod shapes;
pub mod sizing;
pub mod status;
pub mod usage;
