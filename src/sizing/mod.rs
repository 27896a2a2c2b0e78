//! Learned sizes: which pods form a group, what counts as a run, and the size that follows from
//! them. It is pure, and knows no node: `decide` applies the bounds that need those.

pub mod container;
pub mod evidence;
pub mod group;
mod held_back;
pub mod learn;
pub mod meter;
pub mod mode;
pub mod rule;
pub mod runs;
#[cfg(test)]
mod tests;
pub mod tools;
pub mod usage;
