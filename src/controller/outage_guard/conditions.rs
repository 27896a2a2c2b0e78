//! The guard's match conditions, in CEL. They pick the requests that podberth must see, and judge none.

use serde_json::json;

use crate::cluster::rules::Rules;
use crate::decide::request::DAEMON_SET_CONTROLLERS;
use crate::k8s::Str;
use crate::k8s::toleration::NODE_CONDITIONS;

/// Of a toleration `t`.
pub const KEY: &str = "t.?key.orValue('')";
const TOLERATIONS: &str = "object.spec.?tolerations.orValue([])";
const IS_FROM_NODE: &str = "request.userInfo.username.startsWith('system:node:')";
const IS_NODE_AGENT: &str = "(object.spec.?hostNetwork.orValue(false) || object.spec.?hostPID.orValue(false) || \
    object.spec.?volumes.orValue([]).exists(v, has(v.hostPath)) || \
    (object.spec.containers + object.spec.?initContainers.orValue([])).exists(c, \
    c.?securityContext.?privileged.orValue(false) || c.?ports.orValue([]).exists(p, p.?hostPort.orValue(0) > 0)))";
/// The size limit for the lists of taint keys and exempt namespaces, which each placement webhook repeats.
const MAX_REPEATED_BYTES: usize = 2 << 10;

/// The taint keys that not every pod may tolerate.
pub struct RestrictedKeys<'a> {
    pub reserved: Vec<&'a Str>,
    /// The keys of dedicated taints, except any that are also in `reserved`.
    pub dedicated: Vec<&'a Str>,
}

impl<'a> RestrictedKeys<'a> {
    pub fn of(rules: &'a Rules) -> Self {
        let reservations = &rules.cluster_policies.reservations;
        let is_enforced = |key: &&Str| reservations[*key].iter().any(|policy| policy.is_enforced());
        let reserved: Vec<_> = reservations.keys().filter(is_enforced).collect();
        let dedicated =
            rules.dedications.enforced_keys().filter(|key| !reserved.contains(key)).collect();
        Self { reserved, dedicated }
    }

    pub fn all(&self) -> impl Iterator<Item = &'a Str> {
        self.reserved.iter().chain(&self.dedicated).copied()
    }
}

fn is_node_condition(key: &str) -> bool {
    NODE_CONDITIONS.iter().any(|(condition, _)| *condition == key)
}

pub fn is_daemon_pod() -> String {
    format!(
        "(object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'DaemonSet') && \
         (request.operation == 'UPDATE' || request.userInfo.username in {}))",
        json!(DAEMON_SET_CONTROLLERS)
    )
}

/// In CEL, true for a new pod that policies apply to. It skips most pods that the webhook for taints matches,
/// to avoid a second review. In the `exempt` namespaces that webhook may not match, so no pod is skipped.
pub fn needs_placement(keys: &RestrictedKeys, exempt: &[&Str]) -> String {
    let is_placed_and_sized = format!("!{} && !{IS_FROM_NODE}", is_daemon_pod());
    let keys: Vec<_> = keys.all().filter(|key| !is_node_condition(key)).collect();
    let mut is_sent_anyway = format!("{TOLERATIONS}.exists(t, {KEY} in {})", json!(keys));
    if !exempt.is_empty() {
        is_sent_anyway += &format!(" && !(request.namespace in {})", json!(exempt));
    }
    if keys.is_empty() || is_sent_anyway.len() > MAX_REPEATED_BYTES {
        return is_placed_and_sized;
    }
    format!("!({is_sent_anyway}) && {is_placed_and_sized}")
}

/// In CEL, true for an eviction by anyone but podberth. podberth's own evictions need no guard, because it
/// evicts a pod only after a dry run of the replacement has passed.
pub fn is_anothers_eviction(rules: &Rules) -> String {
    let account = format!("system:serviceaccount:{}:podberth", rules.settings.own_namespace());
    format!("request.userInfo.username != {}", json!(account))
}

/// True for a request that could reach a reserved or dedicated taint. `is_allowed` is true for a
/// toleration `t` that the pod may have, and `may_name_any_node` for a pod that may have them all.
pub fn could_trespass(
    keys: &RestrictedKeys,
    is_allowed: Option<&str>,
    may_name_any_node: Option<&str>,
) -> String {
    let RestrictedKeys { reserved, dedicated } = keys;
    let daemon = is_daemon_pod();
    let mut reaches = Vec::new();
    let mut names_node =
        "request.operation == 'CREATE' && object.spec.?nodeName.orValue('') != ''".to_owned();
    if reserved.is_empty() {
        reaches.push(format!("{KEY} == '' && !{IS_NODE_AGENT} && !{IS_FROM_NODE}"));
        names_node += &format!(" && !{IS_NODE_AGENT} && !{IS_FROM_NODE}");
    } else {
        reaches.push(format!("{KEY} in {} || {KEY} == ''", json!(reserved)));
    }
    if !dedicated.is_empty() {
        reaches.push(format!("{KEY} in {} && !({daemon} && {IS_NODE_AGENT})", json!(dedicated)));
    }
    let mut is_suspect = format!(
        "({}) && (request.operation == 'CREATE' || !(t in oldObject.spec.?tolerations.orValue([])))",
        reaches.join(" || ")
    );
    if keys.all().any(|key| is_node_condition(key)) {
        // Kubernetes adds these itself.
        is_suspect += &format!(
            " && !({KEY} in {} && (t.?tolerationSeconds.orValue(301) <= 300 || {daemon}))",
            json!(NODE_CONDITIONS.map(|(key, _)| key))
        );
    }
    if let Some(is_allowed) = is_allowed {
        is_suspect += &format!(" && !({is_allowed})");
    }
    if let Some(may_name_any_node) = may_name_any_node {
        names_node += &format!(" && !({may_name_any_node})");
    }
    format!("{TOLERATIONS}.exists(t, {is_suspect}) || {names_node}")
}
