//! How large pods should be, from what they used.

pub mod learn;
pub mod runs;
