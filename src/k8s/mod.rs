//! Kubernetes' own rules and arithmetic, on types trimmed to what podberth reads.

pub mod amounts;
pub mod event;
pub mod image;
pub mod json;
pub mod limit_range;
pub mod map;
pub mod memory_setting;
pub mod meta;
pub mod names;
pub mod node;
pub mod pod;
pub mod pod_affinity;
pub mod pod_autoscaler;
pub mod pod_details;
pub mod pod_status;
pub mod quantity;
pub mod quota;
pub mod resources;
pub mod review;
pub mod scale;
pub mod selector;
pub mod size_bound;
pub mod text;
pub mod toleration;
pub mod units;
pub mod unread;
pub mod volume;
pub mod well_known;

/// Most names and label values are short enough to be stored inline.
pub type Str = smol_str::SmolStr;
