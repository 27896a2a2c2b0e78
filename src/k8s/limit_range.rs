//! LimitRanges: the defaults that they give and the sizes that they refuse.

use serde::Deserialize;

use super::resources::{PodResources, RequestAndLimit};
use super::{Str, map::ResourceList, meta::Meta, quantity::Quantity};

/// One entry of a LimitRange's `spec.limits`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Limit {
    #[serde(skip)]
    pub range: Str,
    #[serde(rename = "type")]
    scope: Scope,
    min: ResourceList,
    max: ResourceList,
    #[serde(rename = "default")]
    pub default_limit: ResourceList,
    pub default_request: ResourceList,
    max_limit_request_ratio: ResourceList,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum Scope {
    Container,
    Pod,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LimitRange {
    metadata: Meta,
    spec: WireLimitRangeSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireLimitRangeSpec {
    #[serde(deserialize_with = "super::json::nullable")]
    limits: Vec<Limit>,
}

impl LimitRange {
    /// The entries that concern pods, defaulted as the API server stores them.
    pub fn into_limits(self) -> Vec<Limit> {
        let mut limits = self.spec.limits;
        limits.retain(|limit| limit.scope != Scope::Other);
        for limit in &mut limits {
            limit.range = self.metadata.name.clone();
            if limit.scope == Scope::Container {
                limit.default_limit.fill_from(&limit.max);
                limit.default_request.fill_from(&limit.default_limit);
                limit.default_request.fill_from(&limit.min);
            }
        }
        limits
    }
}

/// The LimitRanger's own comparison. It divides in floating point, so it refuses some sizes
/// that are exactly at the ratio, and only the same sum agrees with it.
pub fn exceeds_ratio(limit: Quantity, request: Quantity, ratio: Quantity) -> bool {
    limit.millis() as f64 / request.millis() as f64 * 1000.0 > ratio.millis() as f64
}

impl Limit {
    fn objection(
        &self,
        resource: &str,
        RequestAndLimit { request, limit }: RequestAndLimit,
    ) -> Option<String> {
        let range = &self.range;
        if let Some(min) = self.min.amount(resource)
            && (request < Some(min) || limit.is_some_and(|limit| limit < min))
        {
            return Some(format!("LimitRange {range} has a minimum of {min}"));
        }
        if let Some(max) = self.max.amount(resource)
            && (request > Some(max) || limit.is_none_or(|limit| limit > max))
        {
            return Some(format!("LimitRange {range} has a maximum of {max}"));
        }
        let ratio = self.max_limit_request_ratio.amount(resource)?;
        let both = limit.zip(request.filter(|request| *request > Quantity::ZERO));
        both.is_none_or(|(limit, request)| exceeds_ratio(limit, request, ratio))
            .then(|| format!("LimitRange {range} has a maxLimitRequestRatio of {ratio}"))
    }
}

/// All the limits of one namespace.
#[derive(Default)]
pub struct Limits<'a>(pub Vec<&'a Limit>);

impl Limits<'_> {
    pub fn of(&self, scope: Scope) -> impl Iterator<Item = &Limit> {
        self.0.iter().copied().filter(move |limit| limit.scope == scope)
    }

    pub fn apply_defaults(&self, sizes: &mut PodResources) {
        for limit in self.of(Scope::Container) {
            for container in &mut sizes.containers {
                container.resources.limits.fill_from(&limit.default_limit);
                container.resources.requests.fill_from(&limit.default_request);
            }
        }
    }

    pub fn ratio(&self, scope: Scope, resource: &str) -> Option<Quantity> {
        self.of(scope).filter_map(|limit| limit.max_limit_request_ratio.amount(resource)).min()
    }

    pub fn container_minimum(&self, resource: &str) -> Option<Quantity> {
        self.of(Scope::Container).filter_map(|limit| limit.min.amount(resource)).max()
    }

    pub fn container_objection(&self, resource: &str, span: RequestAndLimit) -> Option<String> {
        self.of(Scope::Container).find_map(|limit| limit.objection(resource, span))
    }

    /// Why the pod as a whole would be refused for this resource.
    pub fn pod_objection(&self, resource: &str, sizes: &PodResources) -> Option<String> {
        sizes.pod_level_objection(resource).or_else(|| {
            self.of(Scope::Pod).next()?;
            let own = sizes.pod_span(resource);
            let total = sizes.containers_total(resource);
            let span = RequestAndLimit {
                request: own.request.or(total.request),
                limit: own.limit.or(total.limit),
            };
            self.of(Scope::Pod).find_map(|limit| limit.objection(resource, span))
        })
    }
}
