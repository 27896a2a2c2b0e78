//! podberth sends each pod to its project's nodes and makes sure that
//! it fits there. The interface is the command line and the webhook; see the README.

mod cli;
mod cluster;
mod controller;
mod decide;
mod import;
mod k8s;
mod machine;
mod metrics;
mod plan;
mod policy;
#[cfg(test)]
mod property_tests;
mod report;
mod schedule;
mod simulate;
#[cfg(test)]
mod simulation_tests;
mod sizing;
mod source;
mod suite;
mod tls;
mod webhook;

pub use cli::run;
