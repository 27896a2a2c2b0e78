//! Answers about a cluster, from the same arithmetic that the webhook uses. All of it is pure.

pub mod audit;

pub mod capacity;
pub mod choices;
pub mod drivers;
pub mod eviction;
pub mod eviction_check;
pub mod explain;
pub mod fit;
pub mod notice;
pub mod post_mortem;
pub mod question;
pub mod reach;
pub mod savings;
pub mod settings;
pub mod shapes;

pub mod status;
pub mod usage;
