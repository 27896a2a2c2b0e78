//! What must hold for any pod, over seeded ones.

use serde_json::{Value, json};

use crate::random::{Random, effective_request};
use crate::support::objects::*;
use crate::support::process::check_all;

#[test]
fn every_patch_applies_and_a_second_pass_is_empty() {
    let mut patched = 0;
    for seed in 0..300 {
        let mut random = Random::new(seed);
        let cluster = [random.nodes(), random.project("t")].concat();
        let pods: Vec<_> = (0..30).map(|_| random.placed_pod()).collect();
        let mut results = Vec::new();
        for (pod, entry) in pods.iter().zip(check_all(&cluster, &pods, "")) {
            if entry["patch"] != json!([]) {
                let mut result = pod.clone();
                json_patch::patch(
                    &mut result,
                    &serde_json::from_value::<json_patch::Patch>(entry["patch"].clone()).unwrap(),
                )
                .unwrap();
                results.push(result);
            }
        }
        patched += results.len();
        results.push(plain_pod().within("kube-system"));
        for (result, again) in results.iter().zip(check_all(&cluster, &results, "")) {
            assert_eq!(
                (&again["patch"], &again["message"]),
                (&json!([]), &Value::Null),
                "seed {seed}: {result} in {}",
                json!(cluster)
            );
        }
    }
    assert!(patched > 4000, "only {patched} pods were patched");
}

/// The fit rule by brute force: the node that costs the pod least, then its pool's lowest within 5%.
fn right_room(
    nodes: &[Value],
    pod: &Value,
    resource: &str,
    room: impl Fn(&Value, &str) -> i128,
) -> i128 {
    let kept = |node: &Value| {
        [("memory", MI), ("cpu", 1)].map(|(name, step)| match effective_request(pod, name) {
            asked if asked <= room(node, name) => asked,
            _ => room(node, name) / step * step,
        })
    };
    let best = nodes.iter().rev().max_by_key(|node| kept(node)).unwrap();
    let is_near = |node: &&Value| {
        let enough = |name| match effective_request(pod, name) {
            asked if asked <= room(best, name) => room(node, name) >= asked,
            _ => room(node, name) * 100 >= room(best, name) * 95,
        };
        node["metadata"]["labels"]["agentpool"] == best["metadata"]["labels"]["agentpool"]
            && enough("memory")
            && enough("cpu")
    };
    nodes.iter().filter(is_near).map(|node| room(node, resource)).min().unwrap()
}

#[test]
fn a_clamp_raises_nothing_fits_and_wastes_nothing() {
    let mut clamps = 0;
    for seed in 0..150 {
        let mut random = Random::new(seed);
        let nodes = random.nodes();
        let pods: Vec<_> = (0..30).map(|_| random.sized_pod()).collect();
        let with_fit = |mode: &str| {
            let spec = format!(
                "tolerations: [{{operator: Exists, effect: ''}}], fit: {{memory: {mode}, cpu: {mode}}}"
            );
            check_all(
                &[
                    &nodes[..],
                    &[policy("p", &spec), agent("logs", "requests: {memory: 300Mi, cpu: 50m}")],
                ]
                .concat(),
                &pods,
                "",
            )
        };
        let room = |node: &Value, resource: &str| {
            millis(&node["status"]["allocatable"][resource])
                - if resource == "cpu" { 50 } else { 300 * MI }
        };
        for (before, after) in with_fit("Ignore").iter().zip(with_fit("Clamp")) {
            let (old, new) = (&before["pod"], &after["pod"]);
            let fits = |pod: &Value, node: &Value| {
                ["memory", "cpu"]
                    .iter()
                    .all(|each| effective_request(pod, each) <= room(node, each))
            };
            assert!(nodes.iter().any(|node| fits(new, node)), "seed {seed}: {after}");
            assert_eq!(
                nodes.iter().any(|node| fits(old, node)),
                old["spec"] == new["spec"],
                "seed {seed}: {after}"
            );
            for (resource, step) in [("memory", MI), ("cpu", 1)] {
                for (old, new) in containers_of(old)
                    .chain([&old["spec"]])
                    .zip(containers_of(new).chain([&new["spec"]]))
                {
                    for field in ["requests", "limits"] {
                        assert!(
                            millis(&new["resources"][field][resource])
                                <= millis(&old["resources"][field][resource]),
                            "seed {seed}: {after}"
                        );
                    }
                }
                if effective_request(new, resource) < effective_request(old, resource) {
                    let unused =
                        right_room(&nodes, old, resource, room) - effective_request(new, resource);
                    assert!(
                        (0..step * containers_of(new).count() as i128).contains(&unused),
                        "seed {seed}: {unused} unused in {after}"
                    );
                    clamps += 1;
                }
            }
        }
    }
    assert!(clamps > 1000, "only {clamps} clamps were made");
}
