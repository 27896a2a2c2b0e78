//! Machines that are not rented yet: their sizes, and what each cloud keeps back on them.

mod aws;
mod azure;
pub mod catalogue;
mod gcp;
pub mod index;
pub mod instance_type;
pub mod karpenter;
pub mod reservation;
