//! Certificates.

pub mod authority;
pub mod files;
pub mod identity;
pub mod pair;
