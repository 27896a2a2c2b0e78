//! Can this pod go on this node? The webhook, the reports and the DaemonSets' overhead all ask here.

mod attempt;
pub mod autoscaler;
pub mod candidate;
mod ceiling;
pub mod constraints;
pub mod cycle;
pub mod domains;
pub mod evaluate;
pub mod feasible;
pub mod filters;
pub mod instance_types;
pub mod node_match;
pub mod occupancy;
pub mod offer;
pub mod pod_info;
pub mod preemption;
mod prefilter;
pub mod quota;
pub mod rejection;
pub mod scenario;
mod shortlist;
pub mod uncertainty;
pub mod verdict;
pub mod wording;
