//! Why a pod does or does not start, and what would change that.
//!
//! A `Subject` is judged once, into a typed `Explanation`. That is then put into words for an
//! administrator, for a project's member or for an Event.

pub mod advice;
mod caveats;
mod change;
pub mod context;
pub mod explained_pod;
pub mod explanation;
mod flavor;
pub mod for_administrator;
pub mod for_member;
mod owner_remedy;
pub mod remedy;
pub mod subject;
mod words;
