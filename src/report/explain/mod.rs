//! Why a pod does or does not start, and what would change that.

mod advice;
mod caveats;
mod ceiling;
mod change;
pub mod explanation;
pub mod judgement;
mod remedy;
mod words;
