//! The HTTP side: routes, the AdmissionReview's answer, limits, and connections.

mod answer;
mod body;
mod idle;
mod lane;
pub mod listener;
mod log_limit;
mod observe;
mod policies;
mod question;
mod refusal;
mod response;
mod routes;
pub mod state;
