//! The indexes and the fit rule against brute force, in process, over seeded cases that shrink.

mod secrecy;
pub mod states;
mod verdicts;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use proptest::{option, sample::select};
use serde_json::{Value, json};

use crate::cluster::{settings::Settings, view::View};
use crate::k8s::{pod::Pod, quantity::Quantity, well_known::ZONE};
use crate::schedule::{constraints::Constraints, feasible::FeasibleNodes, filters};
use crate::simulate::pod_request::PodRequest;
use crate::source::{documents, feed::Coverage, state::Loader};

const KEYS: [&str; 6] = [
    "agentpool",
    "disk",
    ZONE,
    "kubernetes.io/hostname",
    "example.org/id",
    "karpenter.sh/capacity-type",
];
const VALUES: [&str; 4] = ["0", "1", "2", "3"];

fn view(objects: Vec<Value>) -> View {
    let mut loader = Loader::new(&Settings::default(), Coverage::Webhook);
    let list = json!({"kind": "List", "items": objects}).to_string();
    for document in documents::parse("state.json", &list).unwrap().documents {
        loader.add(&document).unwrap();
    }
    loader.finish("default").view
}

fn labels(keys: &'static [&'static str], most: usize) -> impl Strategy<Value = Value> {
    vec((select(keys), select(&VALUES[..])), 0..=most).prop_map(Value::from_iter)
}

fn requirement(operators: &'static [&'static str]) -> impl Strategy<Value = Value> {
    (select(&KEYS[..]), select(operators), vec(select(&VALUES[..]), 1..3)).prop_map(
        |(key, operator, values)| {
            let count = match operator {
                "In" | "NotIn" => values.len(),
                "Gt" | "Lt" => 1,
                _ => 0,
            };
            json!({"key": key, "operator": operator, "values": values[..count]})
        },
    )
}

fn taint() -> impl Strategy<Value = Value> {
    (
        select(&["a", "b"][..]),
        select(&VALUES[..2]),
        select(&["NoSchedule", "NoExecute", "PreferNoSchedule"][..]),
    )
        .prop_map(|(key, value, effect)| json!({"key": key, "value": value, "effect": effect}))
}

/// Nodes, declared shapes and records.
fn fleet() -> impl Strategy<Value = Vec<Value>> {
    vec((0..6_u8, labels(&KEYS[..3], 3), vec(taint(), 0..2)), 1..12).prop_map(|all| {
        let object = |(index, (kind, mut labels, taints)): (usize, (u8, Value, Vec<Value>))| {
            let name = index.to_string();
            let size = json!({"memory": "8Gi", "cpu": 4});
            if kind > 3 {
                let spec = json!({"labels": labels, "taints": taints, "allocatable": size, "record": (kind == 5).then(|| json!({}))});
                return json!({"apiVersion": "podberth.io/v1", "kind": "NodeShape", "metadata": {"name": name}, "spec": spec});
            }
            labels[KEYS[3]] = json!(name);
            labels[KEYS[4]] = json!(name);
            json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "spec": {"taints": taints}, "status": {"allocatable": size}})
        };
        all.into_iter().enumerate().map(object).collect()
    })
}

fn pod() -> impl Strategy<Value = Value> {
    let toleration = (taint(), 0..4).prop_map(|(taint, kind)| match kind {
        0 => json!({"operator": "Exists", "effect": taint["effect"]}),
        1 => json!({"operator": "Exists", "key": taint["key"]}),
        _ => taint,
    });
    let name = (select(&["In", "NotIn"][..]), select(&VALUES[..]))
        .prop_map(|(operator, name)| json!([{"key": "metadata.name", "operator": operator, "values": [name]}]));
    let term = (
        vec(requirement(&["In", "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]), 0..3),
        option::weighted(0.2, name),
    )
        .prop_map(|(labels, fields)| json!({"matchExpressions": labels, "matchFields": fields}));
    (labels(&KEYS, 1), vec(term, 0..3), vec(toleration, 0..3), option::weighted(0.1, select(&VALUES[..]))).prop_map(
        |(selector, terms, tolerations, node)| {
            let affinity = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
            json!({"spec": {"nodeSelector": selector, "affinity": affinity, "tolerations": tolerations, "nodeName": node}})
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_shortlist_loses_no_node(objects in fleet(), pods in vec(pod(), 1..8)) {
        let fleet = view(objects).fleet;
        for pod in pods {
            let pod: Pod = serde_json::from_value(pod).unwrap();
            let pod = Constraints::new(&pod.spec.placement, &[]);
            let all = fleet.node_infos.iter().filter(|info| filters::placement(pod, &info.node).is_ok());
            let mut expected: Vec<_> = all.map(|info| &info.node.name).collect();
            let mut found: Vec<_> = FeasibleNodes::new(&fleet, pod).nodes().map(|info| &info.node.name).collect();
            expected.sort();
            found.sort();
            prop_assert_eq!(found, expected);
        }
    }

    #[test]
    fn the_policy_index_loses_no_policy(
        selectors in vec((labels(&KEYS[..3], 2), vec(requirement(&["In", "NotIn", "Exists", "DoesNotExist"]), 0..2)), 1..8),
        pod_selectors in vec(option::of(labels(&KEYS[..2], 1)), 8),
        namespace_labels in labels(&KEYS, 6),
        pod_labels in labels(&KEYS[..2], 2),
    ) {
        let mut objects = vec![json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "t", "labels": namespace_labels}})];
        for (index, (labels, expressions)) in selectors.into_iter().enumerate() {
            let pod_selector = pod_selectors[index].as_ref().map(|labels| json!({"matchLabels": labels}));
            let spec = json!({"namespaceSelector": {"matchLabels": labels, "matchExpressions": expressions}, "podSelector": pod_selector});
            objects.push(json!({"apiVersion": "podberth.io/v1", "kind": "ClusterPodPolicy", "metadata": {"name": index.to_string()}, "spec": spec}));
        }
        let rules = view(objects).rules;
        let pod_labels = serde_json::from_value(pod_labels).unwrap();
        let namespace = rules.namespace("t");
        let mut expected = Vec::new();
        for policy in rules.cluster_policies.by_name.values().rev() {
            let selects_namespace = policy.spec.namespace_selector.as_ref().unwrap().matches(&namespace.labels);
            if selects_namespace && policy.spec.pod_selector.as_ref().is_none_or(|selector| selector.matches(&pod_labels)) {
                expected.push(policy.clone());
            }
        }
        prop_assert_eq!(rules.sources_for(&namespace, &pod_labels).policies, expected);
    }

    #[test]
    fn a_clamp_takes_the_lowest_room_near_the_best(nodes in vec((0..3_u8, 0..2_u8, 900..1200_i128), 1..10), asked in 800..1400_i128) {
        let mut objects = vec![json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "t", "labels": {"podberth.io/fit": "clamp"}}})];
        for (index, (pool, instance_type, mib)) in nodes.iter().enumerate() {
            let labels = json!({"agentpool": pool.to_string(), "node.kubernetes.io/instance-type": instance_type.to_string()});
            let status = json!({"allocatable": {"memory": format!("{mib}Mi")}});
            objects.push(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": index.to_string(), "labels": labels}, "status": status}));
        }
        let container = json!({"resources": {"requests": {"memory": format!("{asked}Mi")}}});
        let pod = json!({"kind": "Pod", "metadata": {"namespace": "t"}, "spec": {"containers": [container]}});
        let result = PodRequest::of(&pod).unwrap()[0].decide(&view(objects)).result.unwrap();
        let given = result.sizes.effective().cpu_and_memory.memory.count(Quantity::MI);

        let most = nodes.iter().map(|node| node.2).max().unwrap();
        let lowest_near = |pool| nodes.iter().filter(|node| node.0 == pool && node.2 * 100 >= most * 95).map(|node| node.2).min().unwrap();
        let right: Vec<_> = nodes.iter().filter(|node| node.2 == most).map(|node| if asked <= most { asked } else { lowest_near(node.0) }).collect();
        prop_assert!(right.contains(&given), "{given} is not among {right:?}");
    }
}
