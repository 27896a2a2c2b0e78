//! What is already in a cluster, against its policies.

pub mod breach;
