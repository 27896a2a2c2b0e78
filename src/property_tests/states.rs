//! Small seeded clusters, each with a ReplicaSet `t/web` whose pod may or may not fit.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::cluster::settings::Settings;
use crate::source::state::{Loader, State};
use crate::source::{documents, feed::Coverage};

pub fn load_list(list: &Value) -> State {
    let file = tempfile::Builder::new().suffix(".json").tempfile().unwrap();
    std::fs::write(&file, list.to_string()).unwrap();
    let mut loader = Loader::new(&Settings::default(), Coverage::Everything);
    loader.add_paths(&[file.path().to_owned()]).unwrap();
    loader.finish("t")
}

pub fn load(objects: &[Value]) -> State {
    let mut loader = Loader::new(&Settings::default(), Coverage::Everything);
    let list = json!({"kind": "List", "items": objects}).to_string();
    for document in documents::parse("state.json", &list).unwrap().documents {
        loader.add(&document).unwrap();
    }
    loader.finish("t")
}

pub fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "t"}, "spec": spec})
}

pub fn policy(name: &str, mut spec: Value) -> Value {
    spec["namespaceSelector"] = json!({});
    object("podberth.io/v1", "ClusterPodPolicy", name, spec)
}

fn asking(gib: u32) -> Value {
    json!({"containers": [{"name": "main", "resources": {"requests": {"memory": format!("{gib}Gi"), "cpu": "1"}}}]})
}

fn one_in(random: &mut Rng, times: u8) -> bool {
    random.u8(..times) == 0
}

fn pod_spec(random: &mut Rng) -> Value {
    let mut spec = asking(random.choice([1, 3, 6, 9, 15, 17, 40]).unwrap());
    let same_app = json!({"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "kubernetes.io/hostname"});
    let required = "requiredDuringSchedulingIgnoredDuringExecution";
    for (field, times, value) in [
        ("nodeSelector", 4, json!({"agentpool": format!("p{}", random.u8(..4))})),
        ("nodeSelector", 10, json!({"kubernetes.io/os": "linux"})),
        (
            "nodeSelector",
            12,
            json!({"topology.kubernetes.io/zone": format!("z{}", random.u8(..3))}),
        ),
        ("tolerations", 4, json!([{"key": "team", "operator": "Exists"}])),
        (
            "tolerations",
            8,
            json!([{"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 60}]),
        ),
        ("schedulingGates", 10, json!([{"name": "queue"}])),
        (
            "volumes",
            6,
            json!([{"name": "data", "persistentVolumeClaim": {"claimName": random.choice(["bound", "new", "absent"])}}]),
        ),
        ("resourceClaims", 25, json!([{"name": "gpu"}])),
        ("affinity", 10, json!({"podAntiAffinity": {required: [same_app]}})),
        (
            "affinity",
            14,
            json!({"podAffinity": {required: [{"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": "agentpool"}]}}),
        ),
        (
            "topologySpreadConstraints",
            10,
            json!([{"maxSkew": 1, "topologyKey": random.choice(["agentpool", "rack"]), "labelSelector": {"matchLabels": {"app": "web"}}}]),
        ),
    ] {
        if one_in(random, times) {
            spec[field] = value;
        }
    }
    if one_in(random, 6) {
        spec["containers"][0]["ports"] = json!([{"containerPort": 9100, "hostPort": 9100}]);
    }
    spec
}

fn nodes(random: &mut Rng, all: &mut Vec<Value>) {
    for pool in 0..random.u8(1..4) {
        let gib = random.choice([4, 8, 16]).unwrap();
        let is_tainted = one_in(random, 4);
        for number in 0..random.u8(1..5) {
            let name = format!("n{pool}-{number}");
            let mut node =
                object("v1", "Node", &name, json!({"unschedulable": one_in(random, 10)}));
            node["metadata"]["labels"] = json!({"agentpool": format!("p{pool}"), "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "topology.kubernetes.io/zone": format!("z{}", random.u8(..2))});
            let gib = if one_in(random, 8) { gib / 2 } else { gib };
            node["status"] =
                json!({"allocatable": {"memory": format!("{gib}Gi"), "cpu": "4", "pods": "110"}});
            if is_tainted {
                node["spec"]["taints"] =
                    json!([{"key": "team", "value": "a", "effect": "NoSchedule"}]);
            }
            all.push(node);
            if one_in(random, 2) {
                // `audit` names the first of several alike, which must be `web`.
                let mut pod =
                    object("v1", "Pod", &format!("x-{name}"), asking(random.u32(1..=gib)));
                pod["spec"]["nodeName"] = name.into();
                pod["metadata"]["labels"] = json!({"app": random.choice(["web", "db", "cache"])});
                all.push(pod);
            }
        }
    }
}

/// The ReplicaSet comes first, and has no pod.
pub fn seeded(seed: u64) -> Vec<Value> {
    let random = &mut Rng::with_seed(seed);
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": pod_spec(random)});
    let mut all = vec![
        object("apps/v1", "ReplicaSet", "web", json!({"template": template})),
        object("v1", "Namespace", "t", json!({})),
    ];
    nodes(random, &mut all);
    let mut agent =
        object("apps/v1", "DaemonSet", "agent", json!({"template": {"spec": asking(1)}}));
    agent["metadata"]["namespace"] = "kube-system".into();
    agent["spec"]["template"]["spec"]["containers"][0]["ports"] =
        json!([{"containerPort": 9100, "hostPort": 9100}]);
    let in_zone = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["z1"]}]}]}});
    let mut class = object("storage.k8s.io/v1", "StorageClass", "disks", json!({}));
    class["provisioner"] = "example.org".into();
    all.extend([
        class,
        object("v1", "PersistentVolume", "disk", json!({"nodeAffinity": in_zone})),
        object("v1", "PersistentVolumeClaim", "bound", json!({"volumeName": "disk"})),
        object("v1", "PersistentVolumeClaim", "new", json!({"storageClassName": "disks"})),
    ]);
    let types = json!([{"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["m5.large", random.choice(["r5.xlarge", "made.up"])]}]);
    for (times, extra) in [
        (3, agent),
        (
            5,
            object(
                "podberth.io/v1",
                "NodeShape",
                "spare",
                json!({"labels": {"agentpool": "p3"}, "allocatable": {"memory": "32Gi", "cpu": "8"}}),
            ),
        ),
        (
            10,
            object(
                "karpenter.sh/v1",
                "NodePool",
                "k",
                json!({"template": {"spec": {"nodeClassRef": {"kind": "EC2NodeClass"}, "requirements": types}}}),
            ),
        ),
        (8, object("v1", "ResourceQuota", "quota", json!({"hard": {"requests.memory": "14Gi"}}))),
        (3, policy("fit", json!({"fit": {"memory": random.choice(["Trim", "Clamp", "Warn"])}}))),
        (
            5,
            policy(
                "place",
                json!({"nodeSelector": {"agentpool": "p0"}, "onConflict": random.choice(["Deny", "Replace"])}),
            ),
        ),
        (
            4,
            policy(
                "tolerate",
                json!({"tolerations": [{"key": "k", "value": "v"}, {"key": "team", "operator": "Exists", "tolerationSeconds": 30}]}),
            ),
        ),
        (8, policy("reserve", json!({"reservedTaints": ["team"]}))),
    ] {
        if one_in(random, times) {
            all.push(extra);
        }
    }
    all
}

/// A pod of the ReplicaSet, as its template has it.
pub fn pod_of_web(objects: &[Value], node: &str) -> Value {
    let mut pod = object("v1", "Pod", "web-1", objects[0]["spec"]["template"]["spec"].clone());
    pod["metadata"]["labels"] = json!({"app": "web"});
    pod["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "controller": true}]);
    pod["spec"]["nodeName"] = node.into();
    pod
}
