//! Can this pod go on this node? The webhook, the reports and the DaemonSets' overhead all ask here.

pub mod feasible;
pub mod filters;
pub mod for_good;
pub mod instance_types;
pub mod now;
pub mod offer;
pub mod pod_info;
pub mod rejection;
mod shortlist;
pub mod unknown;
