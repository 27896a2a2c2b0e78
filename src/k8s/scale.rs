//! How many pods a Deployment or StatefulSet has at once.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::Deserialize;

use super::Str;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scale {
    pub replicas: u32,
    pub surge: Surge,
}

/// The pods that a rollout adds before it removes any.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Surge {
    Pods(u32),
    Percent(u32),
}

impl Surge {
    /// A Deployment's default, and that of an Argo Rollout.
    pub const USUAL: Self = Self::Percent(25);
}

impl Scale {
    /// None for any other kind.
    pub fn of(kind: &str, spec: &ScaleSpec) -> Option<Self> {
        let surge = match kind {
            "Deployment" => spec.strategy.as_ref().map_or(Surge::USUAL, WireStrategy::surge),
            "StatefulSet" => Surge::Pods(0),
            _ => return None,
        };
        Some(Self { replicas: spec.replicas.unwrap_or(1), surge })
    }

    pub fn with_surge(self) -> u32 {
        let surge = match self.surge {
            Surge::Pods(count) => count,
            Surge::Percent(percent) => self.replicas.saturating_mul(percent).div_ceil(100),
        };
        self.replicas.saturating_add(surge)
    }
}

/// The fields of a workload's `spec` that give its scale.
#[derive(Default, Deserialize)]
pub struct ScaleSpec {
    replicas: Option<u32>,
    strategy: Option<WireStrategy>,
}

impl ScaleSpec {
    /// For a Deployment: whether its rollout stops no old pod until a new one is ready.
    /// `maxUnavailable` is rounded down, so the default of 25% of three replicas is none.
    pub fn keeps_every_replica(&self) -> bool {
        let update = self.strategy.as_ref().and_then(|strategy| strategy.rolling_update.as_ref());
        let percent = match update.and_then(|update| update.max_unavailable.as_ref()) {
            Some(IntOrString::Int(0)) => 0,
            Some(IntOrString::Int(_)) => return false,
            Some(IntOrString::String(text)) => text.trim_end_matches('%').parse().unwrap_or(25),
            None => 25,
        };
        let Some(scale) = Scale::of("Deployment", self) else { return false };
        scale.with_surge() > scale.replicas && scale.replicas.saturating_mul(percent) < 100
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireStrategy {
    r#type: Option<Str>,
    rolling_update: Option<WireRollingUpdate>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireRollingUpdate {
    max_surge: Option<IntOrString>,
    max_unavailable: Option<IntOrString>,
}

impl WireStrategy {
    fn surge(&self) -> Surge {
        if self.r#type.as_deref() == Some("Recreate") {
            return Surge::Pods(0);
        }
        match self.rolling_update.as_ref().and_then(|update| update.max_surge.as_ref()) {
            Some(IntOrString::Int(count)) => Surge::Pods(count.unsigned_abs()),
            Some(IntOrString::String(text)) => {
                text.trim_end_matches('%').parse().map_or(Surge::USUAL, Surge::Percent)
            }
            None => Surge::USUAL,
        }
    }
}
