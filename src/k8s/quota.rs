//! ResourceQuotas.

use serde::Deserialize;

use super::selector::{Relation, Requirement};
use super::{Str, json::nullable, map::ResourceList, quantity::Quantity};

#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "WireQuota")]
pub struct Quota {
    pub hard: ResourceList,
    /// Absent from a manifest.
    pub used: Option<ResourceList>,
    /// Each scope's name is its key. A pod must be in them all.
    pub scopes: Vec<Requirement>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireQuota {
    spec: WireQuotaSpec,
    status: Option<WireQuotaStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireQuotaSpec {
    hard: ResourceList,
    #[serde(deserialize_with = "nullable")]
    scopes: Vec<Str>,
    scope_selector: Option<WireSelector>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireSelector {
    match_expressions: Vec<WireScope>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireScope {
    scope_name: Str,
    operator: Relation,
    values: Option<Vec<Str>>,
}

#[derive(Deserialize)]
struct WireQuotaStatus {
    used: Option<ResourceList>,
}

impl From<WireQuota> for Quota {
    fn from(WireQuota { spec, status }: WireQuota) -> Self {
        let named =
            spec.scopes.iter().map(|name| Requirement::new(name, Relation::Exists, Vec::new()));
        let selected = spec.scope_selector.unwrap_or_default().match_expressions.into_iter();
        let selected = selected.map(|scope| {
            Requirement::new(&scope.scope_name, scope.operator, scope.values.unwrap_or_default())
        });
        Self {
            hard: spec.hard,
            used: status.and_then(|status| status.used),
            scopes: named.chain(selected).collect(),
        }
    }
}

/// One resource for which a quota refused a pod.
pub struct QuotaExcess<'a> {
    pub resource: &'a str,
    pub requested: Quantity,
    pub used: Quantity,
    pub hard: Quantity,
}

impl<'a> QuotaExcess<'a> {
    /// Reads `… forbidden: exceeded quota: NAME, requested: a=1,b=2, used: a=3,b=4, limited: a=3,b=4`.
    pub fn all_in(message: &'a str) -> Option<Vec<Self>> {
        let (_, sums) = message.split_once("forbidden: exceeded quota: ")?;
        let amount = |pair: &'a str| {
            let (resource, amount) = pair.split_once('=')?;
            Some((resource, amount.parse::<Quantity>().ok()?))
        };
        let amounts = |title: &str| -> Option<Vec<_>> {
            sums.split(", ")
                .find_map(|part| part.strip_prefix(title))?
                .split(',')
                .map(amount)
                .collect()
        };
        let all =
            amounts("requested: ")?.into_iter().zip(amounts("used: ")?).zip(amounts("limited: ")?);
        Some(
            all.map(|(((resource, requested), (_, used)), (_, hard))| Self {
                resource,
                requested,
                used,
                hard,
            })
            .collect(),
        )
    }
}
