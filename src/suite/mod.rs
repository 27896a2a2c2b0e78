//! Test suites: their format, and what comes of running one.

pub mod format;
pub mod results;
pub mod verify;
