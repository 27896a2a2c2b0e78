//! Certificates.

pub mod authority;
pub mod client_ca;
pub mod files;
pub mod identity;
pub mod pair;
