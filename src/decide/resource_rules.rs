//! Default and forced requests and limits.

use std::{collections::BTreeMap, fmt, sync::Arc};

use super::finding::Denial;
use crate::k8s::amounts::Resource;
use crate::k8s::quantity::Quantity;
use crate::k8s::resources::{Container, PodResources, RequestAndLimit, Role};
use crate::policy::{Policy, is_extended_resource, spec::ResourceRule, values::Share};

/// The limit on the number of containers times the number of resource rule entries. A project controls both.
const MAX_WORK: usize = 500_000;

#[derive(Clone, Copy)]
pub enum Amount {
    Fixed(Quantity),
    Share(Share),
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Fixed(amount) => amount.fmt(f),
            Self::Share(share) => write!(f, "{share} of a node"),
        }
    }
}

#[derive(Clone, Copy)]
pub struct RuleValue<'a> {
    pub amount: Amount,
    pub source: &'a Policy,
    /// Lower is stronger.
    pub rank: usize,
}

/// What the rules want for one resource of one container.
#[derive(Clone, Copy, Default)]
pub struct Targets<'a> {
    default_request: Option<RuleValue<'a>>,
    default_limit: Option<RuleValue<'a>>,
    pub request: Option<RuleValue<'a>>,
    pub limit: Option<RuleValue<'a>>,
}

impl<'a> Targets<'a> {
    pub fn fields(&self) -> impl Iterator<Item = (&'static str, RuleValue<'a>)> + use<'a> {
        let Self { default_request, default_limit, request, limit } = *self;
        [
            ("requests", request),
            ("limits", limit),
            ("defaultRequests", default_request),
            ("defaultLimits", default_limit),
        ]
        .into_iter()
        .filter_map(|(field, value)| Some((field, value?)))
    }

    pub fn share(&self) -> Option<Share> {
        match self.request?.amount {
            Amount::Share(share) => Some(share),
            Amount::Fixed(_) => None,
        }
    }

    /// Whether the limit must stay when a clamp lowers the request.
    pub fn pins_limit(&self) -> bool {
        self.limit.is_some() && self.request.is_none()
    }

    /// The container's new request and limit. `share` is what a node share came to, if anything.
    pub fn resolve(
        &self,
        resource: &str,
        own: RequestAndLimit,
        share: Option<Quantity>,
    ) -> RequestAndLimit {
        let amount = |value: Option<RuleValue>| match value?.amount {
            Amount::Fixed(amount) => Some(amount),
            Amount::Share(_) => share,
        };
        let forced_request = amount(self.request);
        let forced_limit = amount(self.limit);
        let rank = |value: Option<RuleValue>| {
            amount(value).and(value).map_or(usize::MAX, |value| value.rank)
        };
        let request_wins = rank(self.request) < rank(self.limit);
        if is_extended_resource(resource) {
            let forced = if request_wins { forced_request } else { forced_limit };
            let count = forced
                .or(own.limit)
                .or(own.request)
                .or(amount(self.default_limit))
                .or(amount(self.default_request));
            return RequestAndLimit { request: count, limit: count };
        }

        let limit = forced_limit.or(own.limit);
        // A default request is capped at the container's limit, and a default limit is raised to its request.
        let default_request =
            amount(self.default_request).map(|default| default.min(limit.unwrap_or(default)));
        let request = forced_request.or(own.request).or(default_request);
        let limit = limit
            .or(amount(self.default_limit).map(|default| default.max(request.unwrap_or(default))));
        // After a patch the API server would fill a missing request in from the limit.
        let request = request.or(limit);
        match limit {
            Some(_) if request > limit && request_wins => {
                RequestAndLimit { request, limit: request }
            }
            Some(_) if request > limit && forced_limit.is_some() => {
                RequestAndLimit { request: limit, limit }
            }
            _ => RequestAndLimit { request, limit },
        }
    }
}

/// All the policies' resource rules, strongest first.
pub struct ResourceRules<'a>(Vec<(&'a Policy, &'a ResourceRule)>);

impl<'a> ResourceRules<'a> {
    pub fn new(policies: &'a [Arc<Policy>]) -> Self {
        let rules = |source: &'a Arc<Policy>| {
            source.spec.resources.iter().rev().map(move |rule| (&**source, rule))
        };
        Self(policies.iter().flat_map(rules).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn within_limits(&self, sizes: &PodResources) -> Result<(), Denial> {
        let entries = |rule: &ResourceRule| {
            let lists =
                [&rule.default_requests, &rule.default_limits, &rule.requests, &rule.limits];
            rule.containers.as_ref().map_or(1, Vec::len)
                + lists.iter().map(|list| list.len()).sum::<usize>()
        };
        let containers = sizes.containers.len();
        let entries = self.0.iter().map(|(_, rule)| entries(rule)).sum::<usize>();
        if containers.saturating_mul(entries) <= MAX_WORK {
            return Ok(());
        }
        Err(Denial::Limit(format!(
            "the pod's {containers} containers times its policies' {entries} resource entries is over the limit of {MAX_WORK}"
        )))
    }

    pub fn wanted(&self, container: &Container) -> BTreeMap<&'a str, Targets<'a>> {
        type Field<'w, 'a> = &'w mut Option<RuleValue<'a>>;
        let mut all = BTreeMap::<&str, Targets>::new();
        for (rank, &(source, rule)) in self.0.iter().enumerate() {
            let names = rule.containers.as_ref();
            if !names
                .map_or(container.role == Role::Regular, |names| names.contains(&container.name))
            {
                continue;
            }
            let mut want =
                |resource, field: for<'w> fn(&'w mut Targets<'a>) -> Field<'w, 'a>, amount| {
                    field(all.entry(resource).or_default()).get_or_insert(RuleValue {
                        amount,
                        source,
                        rank,
                    });
                };
            let fixed = |list: &'a crate::k8s::map::ResourceList| {
                list.iter().map(|(name, amount)| (name.as_str(), Amount::Fixed(*amount)))
            };
            fixed(&rule.default_requests).for_each(|(name, amount)| {
                want(name, |targets| &mut targets.default_request, amount)
            });
            fixed(&rule.default_limits).for_each(|(name, amount)| {
                want(name, |targets| &mut targets.default_limit, amount)
            });
            fixed(&rule.requests)
                .for_each(|(name, amount)| want(name, |targets| &mut targets.request, amount));
            fixed(&rule.limits)
                .for_each(|(name, amount)| want(name, |targets| &mut targets.limit, amount));
            if container.role != Role::Init
                && let Some(share) = rule.node_share.map(Amount::Share)
            {
                want(Resource::Memory.name(), |targets| &mut targets.request, share);
                want(Resource::Memory.name(), |targets| &mut targets.limit, share);
                want(Resource::Cpu.name(), |targets| &mut targets.request, share);
            }
        }
        all
    }
}
