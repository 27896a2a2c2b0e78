//! Default and forced requests and limits.

use std::{collections::BTreeMap, fmt, sync::Arc};

use super::{Denial, Reason};
use crate::k8s::amounts::Resource;
use crate::k8s::quantity::Quantity;
use crate::k8s::sizes::{Container, Role, Sizes, Span};
use crate::policy::{Policy, is_extended_resource, spec::ResourceRule, values::Share};

/// Bounds containers times rule entries, both of which a project controls.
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
pub struct Setting<'a> {
    pub amount: Amount,
    pub source: &'a Policy,
    /// Lower is stronger.
    pub rank: usize,
}

/// What the rules want for one resource of one container.
#[derive(Clone, Copy, Default)]
pub struct Wanted<'a> {
    default_request: Option<Setting<'a>>,
    default_limit: Option<Setting<'a>>,
    pub request: Option<Setting<'a>>,
    limit: Option<Setting<'a>>,
}

impl<'a> Wanted<'a> {
    pub fn fields(&self) -> impl Iterator<Item = (&'static str, Setting<'a>)> + use<'a> {
        let Self { default_request, default_limit, request, limit } = *self;
        [
            ("requests", request),
            ("limits", limit),
            ("defaultRequests", default_request),
            ("defaultLimits", default_limit),
        ]
        .into_iter()
        .filter_map(|(field, setting)| Some((field, setting?)))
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
    pub fn settle(&self, resource: &str, own: Span, share: Option<Quantity>) -> Span {
        let amount = |setting: Option<Setting>| match setting?.amount {
            Amount::Fixed(amount) => Some(amount),
            Amount::Share(_) => share,
        };
        let (forced_request, forced_limit) = (amount(self.request), amount(self.limit));
        let rank = |setting: Option<Setting>| {
            amount(setting).and(setting).map_or(usize::MAX, |setting| setting.rank)
        };
        let request_wins = rank(self.request) < rank(self.limit);
        if is_extended_resource(resource) {
            let forced = if request_wins { forced_request } else { forced_limit };
            let count = forced
                .or(own.limit)
                .or(own.request)
                .or(amount(self.default_limit))
                .or(amount(self.default_request));
            return Span { request: count, limit: count };
        }

        let limit = forced_limit.or(own.limit);
        // A default yields to what the container has.
        let default_request =
            amount(self.default_request).map(|default| default.min(limit.unwrap_or(default)));
        let request = forced_request.or(own.request).or(default_request);
        let limit = limit
            .or(amount(self.default_limit).map(|default| default.max(request.unwrap_or(default))));
        // After a patch the API server would fill a missing request in from the limit.
        let request = request.or(limit);
        match limit {
            Some(_) if request > limit && request_wins => Span { request, limit: request },
            Some(_) if request > limit && forced_limit.is_some() => Span { request: limit, limit },
            _ => Span { request, limit },
        }
    }
}

/// All the policies' resource rules, strongest first.
pub struct SizeRules<'a>(Vec<(&'a Policy, &'a ResourceRule)>);

impl<'a> SizeRules<'a> {
    pub fn new(policies: &'a [Arc<Policy>]) -> Self {
        let rules = |source: &'a Arc<Policy>| {
            source.spec.resources.iter().rev().map(move |rule| (&**source, rule))
        };
        Self(policies.iter().flat_map(rules).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn within_limits(&self, sizes: &Sizes) -> Result<(), Denial> {
        let entries = |rule: &ResourceRule| {
            let lists =
                [&rule.default_requests, &rule.default_limits, &rule.requests, &rule.limits];
            rule.containers.as_ref().map_or(1, Vec::len)
                + lists.iter().map(|list| list.len()).sum::<usize>()
        };
        let (containers, entries) =
            (sizes.containers.len(), self.0.iter().map(|(_, rule)| entries(rule)).sum::<usize>());
        if containers.saturating_mul(entries) <= MAX_WORK {
            return Ok(());
        }
        Err(Reason::Limit.because(format!(
            "the pod's {containers} containers times its policies' {entries} resource entries is over the limit of {MAX_WORK}"
        )))
    }

    pub fn wanted(&self, container: &Container) -> BTreeMap<&'a str, Wanted<'a>> {
        type Field<'w, 'a> = &'w mut Option<Setting<'a>>;
        let mut all = BTreeMap::<&str, Wanted>::new();
        for (rank, &(source, rule)) in self.0.iter().enumerate() {
            let names = rule.containers.as_ref();
            if !names
                .map_or(container.role == Role::Regular, |names| names.contains(&container.name))
            {
                continue;
            }
            let mut want =
                |resource, field: for<'w> fn(&'w mut Wanted<'a>) -> Field<'w, 'a>, amount| {
                    field(all.entry(resource).or_default()).get_or_insert(Setting {
                        amount,
                        source,
                        rank,
                    });
                };
            let fixed = |list: &'a crate::k8s::map::ResourceList| {
                list.iter().map(|(name, amount)| (name.as_str(), Amount::Fixed(*amount)))
            };
            fixed(&rule.default_requests)
                .for_each(|(name, amount)| want(name, |each| &mut each.default_request, amount));
            fixed(&rule.default_limits)
                .for_each(|(name, amount)| want(name, |each| &mut each.default_limit, amount));
            fixed(&rule.requests)
                .for_each(|(name, amount)| want(name, |each| &mut each.request, amount));
            fixed(&rule.limits)
                .for_each(|(name, amount)| want(name, |each| &mut each.limit, amount));
            if let Some(share) =
                rule.node_share.filter(|_| container.role != Role::Init).map(Amount::Share)
            {
                want(Resource::Memory.name(), |each| &mut each.request, share);
                want(Resource::Memory.name(), |each| &mut each.limit, share);
                want(Resource::Cpu.name(), |each| &mut each.request, share);
            }
        }
        all
    }
}
