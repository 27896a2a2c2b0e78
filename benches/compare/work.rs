//! The clusters that are measured. Each customer has a policy, ten namespaces and a pool of five
//! nodes in three zones, so that few nodes are alike.

use std::ops::Range;

use serde_json::{Value, json};

use crate::support::objects::*;

pub const REVIEW: &str = include_str!("review.json");
/// What the floor, OPA and the MutatingAdmissionPolicy do to the pod. podberth does it too, lowers
/// the limit with the request, and adds two annotations and a warning.
pub const PATCH: &str = r#"[{"op":"add","path":"/spec/tolerations/-","value":{"key":"customer","operator":"Equal","value":"c1","effect":"NoExecute"}},{"op":"add","path":"/spec/nodeSelector","value":{"customer":"c1"}},{"op":"replace","path":"/spec/containers/0/resources/requests/memory","value":"12215Mi"}]"#;

pub const SMALL: usize = 2;
pub const LARGE: usize = 1000;
pub const NODES_EACH: usize = 5;

pub fn node_name(index: usize) -> String {
    format!("aks-c{}-38211374-vmss{index:06}", index / NODES_EACH)
}

fn realistic_node(index: usize) -> Value {
    let (name, customer, zone) =
        (node_name(index), format!("c{}", index / NODES_EACH), format!("westeurope-{}", index % 3));
    let mut node = node(&name, "0").tainted(&format!("customer={customer}:NoExecute"));
    node["metadata"]["labels"] = json!({
        "kubernetes.io/hostname": name, "customer": customer, "agentpool": customer, "kubernetes.azure.com/agentpool": customer,
        "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64", "beta.kubernetes.io/os": "linux", "beta.kubernetes.io/arch": "amd64",
        "node.kubernetes.io/instance-type": "Standard_E2_v4", "beta.kubernetes.io/instance-type": "Standard_E2_v4",
        "topology.kubernetes.io/region": "westeurope", "topology.kubernetes.io/zone": zone, "topology.disk.csi.azure.com/zone": zone,
        "kubernetes.azure.com/cluster": "MC_shared-clusters_notebooks_westeurope", "kubernetes.azure.com/mode": "user",
        "kubernetes.azure.com/node-image-version": "AKSUbuntu-2204gen2containerd-202611.03.0", "kubernetes.azure.com/role": "agent",
    });
    let size = |memory: usize, cpu| json!({"memory": format!("{memory}Ki"), "cpu": cpu, "pods": "110", "ephemeral-storage": "119703055367", "hugepages-2Mi": "0"});
    let image = |number| json!({"names": [format!("example.org/team/image-{number}@sha256:{number:064}"), format!("example.org/team/image-{number}:1.2.3")], "sizeBytes": 123_456_789});
    let condition = |kind| json!({"type": kind, "status": "False", "reason": "KubeletHasNoPressure", "message": "kubelet has no pressure", "lastHeartbeatTime": "2026-01-01T00:00:00Z", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    node["status"] = json!({
        "capacity": size(16_375_056, "2"),
        "allocatable": size(12_881_168 + index % NODES_EACH * 4, "1900m"),
        "images": (0..40).map(image).collect::<Value>(),
        "conditions": (["MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable", "Ready"].map(condition)),
        "addresses": [{"type": "Hostname", "address": name}],
        "nodeInfo": {"kubeletVersion": "v1.34.3", "osImage": "Ubuntu 22.04.5 LTS", "containerRuntimeVersion": "containerd://1.7.27"},
    });
    node
}

pub fn customers(range: Range<usize>) -> Vec<Value> {
    let of = |number: usize| {
        let selector = format!("namespaceSelector: {{matchLabels: {{customer: c{number}}}}}");
        let spec = format!(
            "{selector}, dedicated: [{{key: customer, value: c{number}}}], reservedTaints: [customer], fit: {{memory: Clamp}}"
        );
        let name = move |index| {
            if (number, index) == (1, 0) {
                "t".to_owned()
            } else {
                format!("c{number}-project-{index}")
            }
        };
        let namespaces = (0..10).map(move |index| {
            namespace(&name(index), &format!("customer: c{number}, team: team-{index}"))
        });
        let nodes = (number * NODES_EACH..(number + 1) * NODES_EACH).map(realistic_node);
        namespaces.chain(nodes).chain([policy(&format!("c{number}"), &spec)])
    };
    range.flat_map(of).collect()
}

pub fn daemon_sets() -> Vec<Value> {
    (0..10)
        .map(|index| agent(&format!("agent-{index}"), "requests: {memory: 30Mi, cpu: 10m}"))
        .collect()
}

/// Ten for each node of the large cluster.
pub fn daemon_pods() -> Vec<Value> {
    let template = pod(&["requests: {memory: 30Mi, cpu: 10m}"])
        .within("kube-system")
        .labelled("pod-template-generation: '1'");
    let each = |index: usize| {
        let owner = format!("agent-{}", index % 10);
        let mut pod = template.clone().named(&format!("{owner}-{:05}", index / 10));
        pod["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": owner, "uid": owner, "controller": true}]);
        pod["spec"]["nodeName"] = node_name(index / 10).into();
        pod
    };
    (0..LARGE * NODES_EACH * 10).map(each).collect()
}

/// As a storage driver labels each node.
pub fn with_own_label(object: Value) -> Value {
    let label = format!("disk.example.com/node: {}", object["metadata"]["name"]);
    if object["kind"] == "Node" { object.labelled(&label) } else { object }
}

/// Thirty for each node of the large cluster, ten to a ReplicaSet, which comes before its pods.
pub fn replicas(range: Range<usize>) -> Vec<Value> {
    let (template, mut all) = (pod(&["requests: {memory: 300Mi, cpu: 10m}"]), Vec::new());
    for index in range {
        let (owner, node) = (format!("web-{}", index / 10), index / 30);
        let mut pod = template
            .clone()
            .named(&format!("web-{index}"))
            .within(&format!("c{}-project-1", node / NODES_EACH));
        if index % 10 == 0 {
            all.push(workload("ReplicaSet", &owner, &pod));
        }
        pod["metadata"]["labels"] = json!({"app": owner});
        pod["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner, "uid": owner, "controller": true}]);
        pod["spec"]["nodeName"] = node_name(node).into();
        all.push(pod);
    }
    all
}

/// A claim and its volume, named as a provisioner names them.
pub fn bound_volume(index: usize) -> [Value; 2] {
    let (claim, volume) =
        (format!("claim-of-user-{index}"), format!("pvc-{index:08}-7c1e-4b7a-9a55-3f0d2c6b8e11"));
    let [mut first, mut second] = disk("x", &format!("westeurope-{}", index % 3));
    for object in [&mut first, &mut second] {
        if object["kind"] == "PersistentVolume" {
            object["metadata"]["name"] = volume.as_str().into();
        } else {
            (object["metadata"]["name"], object["spec"]["volumeName"]) =
                (claim.as_str().into(), volume.as_str().into());
        }
    }
    [first, second]
}
