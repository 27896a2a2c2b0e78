//! Advice that changes no pod: sizes from a history, and the machines that hold them.

pub mod from_records;
pub mod history;
pub mod machines;
pub mod patch;
pub mod policy;
pub mod recommend;
pub mod room;
pub mod rule;
