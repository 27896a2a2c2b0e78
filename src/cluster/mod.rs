//! The indexed view of a cluster. It is worked out when the cluster changes, so that a request
//! only looks things up.

pub mod dedications;
pub mod fleet;
pub mod inventory;
pub mod kueue;
pub mod launchable;
pub mod node_load;
pub mod overhead;
pub mod pools;
pub mod rules;
pub mod settings;
pub mod storage;
pub mod view;
pub mod workloads;
