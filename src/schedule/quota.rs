//! ResourceQuota, which stops a pod before it exists.

use super::{pod_info::PodInfo, rejection::Rejection, scenario::Scenario};
use crate::cluster::{rules::in_namespace, workloads::Workloads};
use crate::k8s::amounts::Resource;
use crate::k8s::selector::{Relation, Requirement};
use crate::k8s::{Str, pod::Pod, quantity::Quantity, resources::PodResources};

/// The names under which a quota counts memory.
pub const MEMORY_NAMES: [&str; 3] = ["memory", "requests.memory", "limits.memory"];

/// The ResourceQuotas that would refuse the pod. Pods that the scenario takes to have left do not count.
pub fn rejections(scenario: &Scenario, pod_info: &PodInfo) -> Vec<Rejection> {
    let workloads = scenario.occupancy.workloads;
    let namespace = &pod_info.key.namespace;
    let sizes = &pod_info.pod.spec.sizes;
    let mut found = Vec::new();
    for (name, quota) in scenario.occupancy.view.quotas_in(namespace) {
        let is_counted =
            |pod: &Pod| quota.scopes.iter().all(|scope| is_in_scope(workloads, scope, pod));
        if !is_counted(&pod_info.pod) {
            continue;
        }
        for (resource, &hard) in quota.hard.iter() {
            let name = name.clone();
            let asked = usage(resource, sizes);
            let of_pods = || {
                let pods = in_namespace(&workloads.pods, namespace)
                    .filter(|(_, pod)| !pod.finished && is_counted(pod));
                pods.map(|(_, pod)| usage(resource, &pod.spec.sizes)).sum()
            };
            let used =
                quota.used.as_ref().and_then(|used| used.amount(resource)).unwrap_or_else(of_pods);
            let leaving = scenario.absent.iter().filter(|key| key.namespace == *namespace);
            let freed =
                leaving.filter_map(|key| workloads.pods.get(key)).filter(|pod| is_counted(pod));
            let used = used.less(freed.map(|pod| usage(resource, &pod.spec.sizes)).sum());
            if lacks_value(resource, sizes) {
                found.push(Rejection::QuotaNeedsValue { name, resource: resource.clone() });
            } else if asked > Quantity::ZERO && used + asked > hard {
                found.push(Rejection::Quota {
                    name,
                    resource: resource.clone(),
                    asked,
                    used,
                    hard,
                });
            }
        }
    }
    found
}

fn is_in_scope(workloads: &Workloads, scope: &Requirement, pod: &Pod) -> bool {
    let details = pod.details();
    let is_best_effort = || {
        let mut amounts = pod
            .spec
            .sizes
            .requirements()
            .flat_map(|own| own.requests.iter().chain(own.limits.iter()));
        !amounts.any(|(name, amount)| Resource::named(name).is_some() && *amount > Quantity::ZERO)
    };
    match scope.key.as_str() {
        "Terminating" => details.has_deadline,
        "NotTerminating" => !details.has_deadline,
        "BestEffort" => is_best_effort(),
        "NotBestEffort" => !is_best_effort(),
        "CrossNamespacePodAffinity" => details.crosses_namespaces,
        "PriorityClass" => {
            let default = workloads.priority_classes.iter().find(|(_, class)| class.global_default);
            let class: Option<&Str> = Some(&details.priority_class)
                .filter(|name| !name.is_empty())
                .or(default.map(|(name, _)| name));
            if scope.operator == Relation::Exists { class.is_some() } else { scope.accepts(class) }
        }
        _ => false,
    }
}

pub fn usage(resource: &str, sizes: &PodResources) -> Quantity {
    if let Some(name) = resource.strip_prefix("limits.") {
        let limit = sizes.pod_span(name).limit.or(sizes.containers_total(name).limit);
        return limit.map_or(Quantity::ZERO, |limit| {
            limit + sizes.overhead.amount(name).unwrap_or_default()
        });
    }
    match resource.strip_prefix("requests.") {
        Some(name) => sizes.requested().get(name),
        None if resource == "count/pods" => Quantity::ONE,
        // A device is counted only under its requests. name.
        None if resource.contains('/') => Quantity::ZERO,
        None => sizes.requested().get(resource),
    }
}

/// Whether a container omits a request or limit that a quota on memory or CPU makes mandatory.
fn lacks_value(resource: &str, sizes: &PodResources) -> bool {
    let name = resource.trim_start_matches("requests.").trim_start_matches("limits.");
    let has_pod_level = sizes.pod_level.as_ref().is_some_and(|level| !level.requests.is_empty());
    let mut spans = sizes.containers.iter().map(|container| container.resources.span(name));
    Resource::named(name).is_some()
        && !has_pod_level
        && spans.any(|span| {
            if resource.starts_with("limits.") { span.limit } else { span.request }.is_none()
        })
}
