//! The answers that a pod can get.

use serde::{Deserialize, Serialize};

use super::rejection::{Cause, Rejection};

/// Best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Fits,
    /// The pod can reach no node of the pool now, and a new one would do.
    AfterScaleUp,
    NotNow,
    Unknown,
    Never,
    /// For one pool: it is ruled out for more than its size.
    Unreachable,
    /// podberth would deny the pod. Only `explain` gives this verdict.
    Denied,
}

impl Verdict {
    pub fn of(rejections: &[Rejection]) -> Self {
        let mut permanent =
            rejections.iter().filter(|rejection| rejection.is_permanent()).peekable();
        if rejections.is_empty() {
            Self::Fits
        } else if permanent.peek().is_none() {
            Self::NotNow
        } else if permanent.all(|rejection| rejection.cause() == Cause::Resources) {
            Self::Never
        } else {
            Self::Unreachable
        }
    }

    pub fn is_permanent(self) -> bool {
        matches!(self, Self::Never | Self::Unreachable)
    }

    pub fn worst_of(self, other: Self) -> Self {
        self.max(other)
    }
}
