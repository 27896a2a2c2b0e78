//! The namespace annotations of PodTolerationRestriction, PodNodeSelector and OpenShift.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::{Origin, Policy, spec::PolicySpec};
use crate::k8s::meta::{Meta, annotation};
use crate::k8s::{json, map::Labels, names, toleration::Toleration};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Legacy {
    /// The default tolerations and the node selector; `problem` if they cannot be read.
    pub policy: Option<Arc<Policy>>,
    /// If not empty, every toleration must be covered by one of these.
    pub allow_list: Vec<Toleration>,
    pub allow_list_problem: Option<String>,
    /// OpenShift also holds a pod's `nodeName` to the selector.
    pub binds_node_name: bool,
}

impl Legacy {
    pub fn read(meta: &Meta) -> Option<Self> {
        let binds_node_name = meta.annotations.get(annotation::NODE_SELECTOR).is_none();
        let selector_key = if binds_node_name {
            annotation::OPENSHIFT_NODE_SELECTOR
        } else {
            annotation::NODE_SELECTOR
        };
        let defaults = parsed(meta, annotation::DEFAULT_TOLERATIONS, |text| {
            let list = tolerations(text)?;
            list.iter().try_for_each(Toleration::check).map(|()| list)
        });
        let spec = defaults.and_then(|defaults| {
            Ok(PolicySpec {
                tolerations: defaults.into_iter().map(Into::into).collect(),
                node_selector: parsed(meta, selector_key, selector)?,
                ..PolicySpec::default()
            })
        });
        let (spec, problem) = split(spec);
        let policy = (problem.is_some() || spec != PolicySpec::default()).then(|| {
            Arc::new(Policy {
                problem,
                ..Policy::new(Origin::NamespaceAnnotations, meta.name.clone(), spec)
            })
        });
        let (allow_list, allow_list_problem) =
            split(parsed(meta, annotation::ALLOW_LIST, tolerations));
        let says_something =
            policy.is_some() || !allow_list.is_empty() || allow_list_problem.is_some();
        says_something.then_some(Self { policy, allow_list, allow_list_problem, binds_node_name })
    }
}

fn split<T: Default>(result: Result<T, String>) -> (T, Option<String>) {
    result.map_or_else(|problem| (T::default(), Some(problem)), |value| (value, None))
}

fn parsed<T: Default>(
    meta: &Meta,
    key: &str,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<T, String> {
    let text = meta.annotations.get(key).filter(|text| !text.is_empty());
    text.map_or(Ok(T::default()), parse)
        .map_err(|cause| format!("namespace {} has a bad {key} annotation: {cause}", meta.name))
}

/// Go matches field names in any letter case.
fn tolerations(text: &str) -> Result<Vec<Toleration>, String> {
    const FIELDS: [&str; 5] = ["key", "operator", "value", "effect", "tolerationSeconds"];
    let entries: Option<Vec<Map<String, Value>>> =
        serde_json::from_str(text).map_err(|error| error.to_string())?;
    let respelt = entries.into_iter().flatten().map(|entry| {
        let known = entry.into_iter().filter_map(|(written, value)| {
            Some((*FIELDS.iter().find(|field| field.eq_ignore_ascii_case(&written))?, value))
        });
        known.collect::<Value>()
    });
    json::decode_value(&respelt.collect())
}

fn selector(text: &str) -> Result<Labels, String> {
    let label = |pair: &str| {
        let (key, value) =
            pair.split_once('=').ok_or_else(|| format!("{pair:?} is not KEY=VALUE"))?;
        let key = key.trim();
        let value = value.trim();
        names::check_key(key).and(names::check_value(value)).map(|()| (key.into(), value.into()))
    };
    text.split(',').map(label).collect()
}
