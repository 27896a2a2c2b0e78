//! Small builders for Kubernetes objects. What is particular to a test is merged in as YAML.

use serde_json::{Value, json};

use super::{items, text, yaml};

pub const MI: i128 = 1000 << 20;
pub const DAEMON_SET_CONTROLLER: &str = "system:serviceaccount:kube-system:daemon-set-controller";

pub trait Build {
    /// Merges YAML in, as a JSON merge patch.
    fn with(self, patch: &str) -> Value;
    fn spec(self, fields: &str) -> Value;
    fn meta(self, fields: &str) -> Value;
    fn labelled(self, labels: &str) -> Value;
    fn tainted(self, taint: &str) -> Value;
    fn named(self, name: &str) -> Value;
    fn within(self, namespace: &str) -> Value;
}

impl Build for Value {
    fn with(mut self, patch: &str) -> Value {
        json_patch::merge(&mut self, &yaml(&format!("{{{patch}}}")));
        self
    }
    fn spec(self, fields: &str) -> Value {
        self.with(&format!("spec: {{{fields}}}"))
    }
    fn meta(self, fields: &str) -> Value {
        self.with(&format!("metadata: {{{fields}}}"))
    }
    fn labelled(self, labels: &str) -> Value {
        self.meta(&format!("labels: {{{labels}}}"))
    }
    fn tainted(mut self, taint: &str) -> Value {
        let (key, rest) = taint.split_once('=').unwrap();
        let (value, effect) = rest.split_once(':').unwrap();
        let added = json!({"key": key, "value": value, "effect": effect});
        self["spec"]["taints"] =
            items(&self["spec"]["taints"]).iter().cloned().chain([added]).collect();
        self
    }
    fn named(mut self, name: &str) -> Value {
        self["metadata"]["name"] = name.into();
        self
    }
    fn within(mut self, namespace: &str) -> Value {
        self["metadata"]["namespace"] = namespace.into();
        self
    }
}

pub fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

pub fn namespace(name: &str, labels: &str) -> Value {
    object("v1", "Namespace", name).labelled(labels)
}

/// The namespace that pods are in unless told otherwise, with memory clamped.
pub fn clamping() -> Value {
    namespace("t", "podberth.io/fit: clamp")
}

pub fn sized_node(name: &str, memory: &str, cpu: &str) -> Value {
    let mut node = object("v1", "Node", name);
    let size = json!({"memory": memory, "cpu": cpu, "pods": "110"});
    node["metadata"]["labels"] = json!({"kubernetes.io/hostname": name});
    node["status"] = json!({"allocatable": size, "capacity": size});
    node
}

pub fn node(name: &str, memory: &str) -> Value {
    sized_node(name, memory, "8")
}

pub fn pooled(name: &str, pool: &str, memory: &str) -> Value {
    node(name, memory).labelled(&format!("agentpool: {pool}"))
}

pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const TYPE: &str = "node.kubernetes.io/instance-type";

/// A claim in namespace `t`, and the volume that it is bound to, in a zone.
pub fn disk(name: &str, zone: &str) -> [Value; 2] {
    let both = "accessModes: [ReadWriteOnce], storageClassName: ''";
    let volume = object("v1", "PersistentVolume", name).spec(&format!(
        "{both}, capacity: {{storage: 1Gi}}, csi: {{driver: example.org, volumeHandle: {name}}}, claimRef: {{namespace: t, name: {name}}},
         nodeAffinity: {{required: {{nodeSelectorTerms: [{}]}}}}",
        term(ZONE, "In", zone)
    ));
    let claim = object("v1", "PersistentVolumeClaim", name).within("t");
    [
        volume,
        claim.spec(&format!(
            "{both}, volumeName: {name}, resources: {{requests: {{storage: 1Gi}}}}"
        )),
    ]
}

/// A Karpenter NodePool on AWS, with these requirements.
pub fn node_pool(name: &str, requirements: &str) -> Value {
    object("karpenter.sh/v1", "NodePool", name)
        .spec(&format!("template: {{spec: {{nodeClassRef: {{kind: EC2NodeClass, name: default}}, requirements: [{requirements}]}}}}"))
}

pub fn one_of(key: &str, values: &str) -> String {
    format!("{{key: {key}, operator: In, values: [{values}]}}")
}

/// An autoscaled OpenShift MachineSet of 4 vCPUs.
pub fn machine_set(name: &str, mib: u32) -> Value {
    let annotations = format!(
        "machine.openshift.io/vCPU: '4', machine.openshift.io/memoryMb: '{mib}', machine.openshift.io/cluster-api-autoscaler-node-group-max-size: '5'"
    );
    object("machine.openshift.io/v1beta1", "MachineSet", name)
        .within("default")
        .meta(&format!("annotations: {{{annotations}}}"))
}

pub fn mounting(claim: &str) -> String {
    format!("volumes: [{{name: data, persistentVolumeClaim: {{claimName: {claim}}}}}]")
}

pub fn customer_node(name: &str, customer: &str) -> Value {
    node(name, "16Gi")
        .labelled(&format!("customer: {customer}"))
        .tainted(&format!("customer={customer}:NoExecute"))
}

/// A ClusterPodPolicy for every namespace.
pub fn policy(name: &str, spec: &str) -> Value {
    object("podberth.io/v1", "ClusterPodPolicy", name).spec("namespaceSelector: {}").spec(spec)
}

pub fn pod_policy(name: &str, spec: &str) -> Value {
    object("podberth.io/v1", "PodPolicy", name).within("t").spec(spec)
}

pub fn shape(name: &str, spec: &str) -> Value {
    object("podberth.io/v1", "NodeShape", name).spec(spec)
}

pub fn limit_range(limit: &str) -> Value {
    object("v1", "LimitRange", "limits").within("t").spec(&format!("limits: [{{{limit}}}]"))
}

pub fn container(name: &str, resources: &str) -> Value {
    json!({"name": name, "image": "example.org/image"}).with(&format!("resources: {{{resources}}}"))
}

/// A pod in namespace `t` whose containers, `c0` and on, have these resources.
pub fn pod(resources: &[&str]) -> Value {
    let mut pod = object("v1", "Pod", "p").within("t");
    pod["spec"]["containers"] = resources
        .iter()
        .enumerate()
        .map(|(index, each)| container(&format!("c{index}"), each))
        .collect();
    pod
}

pub fn plain_pod() -> Value {
    pod(&[""])
}

pub fn asking(memory: &str) -> Value {
    pod(&[&format!("requests: {{memory: {memory}}}")])
}

pub fn sized(request: &str, limit: &str) -> Value {
    pod(&[&format!("requests: {{memory: {request}}}, limits: {{memory: {limit}}}")])
}

pub fn required(terms: &str) -> String {
    format!(
        "nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{terms}]}}}}"
    )
}

pub fn term(key: &str, operator: &str, values: &str) -> String {
    format!("{{matchExpressions: [{{key: {key}, operator: {operator}, values: [{values}]}}]}}")
}

/// A Deployment, DaemonSet or Job that makes this pod, in the pod's namespace.
pub fn workload(kind: &str, name: &str, pod: &Value) -> Value {
    let mut workload = object(if kind == "Job" { "batch/v1" } else { "apps/v1" }, kind, name)
        .within(text(&pod["metadata"]["namespace"]));
    let mut template =
        json!({"metadata": {"labels": pod["metadata"]["labels"]}, "spec": pod["spec"]});
    template["metadata"]["labels"]["app"] = name.into();
    workload["spec"]["template"] = template;
    match kind {
        "Job" => workload.spec("template: {spec: {restartPolicy: Never}}"),
        _ => workload.spec(&format!("selector: {{matchLabels: {{app: {name}}}}}")),
    }
}

/// A DaemonSet in kube-system that tolerates everything.
pub fn agent(name: &str, resources: &str) -> Value {
    workload(
        "DaemonSet",
        name,
        &pod(&[resources]).within("kube-system").spec("tolerations: [{operator: Exists}]"),
    )
}

pub fn review(pod: &Value) -> Value {
    json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": "uid-1",
            "kind": {"group": "", "version": "v1", "kind": "Pod"},
            "operation": "CREATE",
            "namespace": pod["metadata"]["namespace"],
            "userInfo": {"username": "someone"},
            "object": pod,
        },
    })
}

/// Thousandths of a unit, by a parser that owes nothing to podberth's. Absent is zero.
pub fn millis(quantity: &Value) -> i128 {
    let written = quantity.as_str().unwrap_or("0");
    let (digits, suffix) =
        written.split_at(written.find(char::is_alphabetic).unwrap_or(written.len()));
    let units = [
        ("m", 1),
        ("", 1000),
        ("k", 1_000_000),
        ("M", 1_000_000_000),
        ("G", 1_000_000_000_000),
        ("Ki", MI >> 10),
        ("Mi", MI),
        ("Gi", MI << 10),
    ];
    digits.parse::<i128>().unwrap() * units.iter().find(|unit| unit.0 == suffix).unwrap().1
}

/// Each container's memory as "request" or "request/limit", init containers first.
pub fn memory_of(pod: &Value) -> Vec<String> {
    sizes_of(pod, "memory")
}

pub fn sizes_of(pod: &Value, resource: &str) -> Vec<String> {
    let size = |container: &Value| {
        let both =
            ["requests", "limits"].map(|field| container["resources"][field][resource].as_str());
        both.into_iter().flatten().collect::<Vec<_>>().join("/")
    };
    containers_of(pod).map(size).collect()
}

pub fn containers_of(pod: &Value) -> impl Iterator<Item = &Value> {
    items(&pod["spec"]["initContainers"]).iter().chain(items(&pod["spec"]["containers"]))
}

/// The tolerations, less the two that the API server gives every pod.
pub fn tolerations_of(pod: &Value) -> Value {
    let is_default = |each: &&Value| {
        each["tolerationSeconds"] == 300 && text(&each["key"]).starts_with("node.kubernetes.io/")
    };
    items(&pod["spec"]["tolerations"]).iter().filter(|each| !is_default(each)).cloned().collect()
}

/// The contract's table: the cluster, the pod, and the right memory for each container.
pub fn fit_table() -> Vec<(Vec<Value>, Value, Vec<&'static str>)> {
    let (aks, logs) = (|| node("aks", "12881168Ki"), || agent("logs", "limits: {memory: 300Mi}"));
    let equal = |size| format!("requests: {{memory: {size}}}, limits: {{memory: {size}}}");
    let big_and_small = |big: Value| vec![big, node("small", "8Gi")];
    vec![
        (vec![aks()], asking("14Gi"), vec!["12579Mi"]),
        (vec![aks()], asking("12Gi"), vec!["12Gi"]),
        (
            vec![node("seven", "7Gi")],
            pod(&["requests: {memory: 4Gi}"; 2]),
            vec!["3584Mi", "3584Mi"],
        ),
        (
            big_and_small(node("big", "32Gi").tainted("gpu=yes:NoSchedule")),
            asking("20Gi"),
            vec!["8Gi"],
        ),
        (
            big_and_small(
                node("big", "32Gi")
                    .spec("unschedulable: true")
                    .tainted("node.kubernetes.io/unschedulable=:NoSchedule"),
            ),
            asking("20Gi"),
            vec!["20Gi"],
        ),
        (vec![aks(), logs()], asking("14Gi"), vec!["12279Mi"]),
        (
            vec![aks(), logs()],
            pod(&[&equal("14Gi"), &equal("64Mi")]),
            vec!["12215Mi/12215Mi", "64Mi/64Mi"],
        ),
    ]
}

pub fn owned_by(kind: &str, name: &str, pod: Value) -> Value {
    pod.meta(&format!(
        "ownerReferences: [{{apiVersion: apps/v1, kind: {kind}, name: {name}, controller: true}}]"
    ))
}

pub fn aks(name: &str, allocatable: &str) -> Value {
    let node = sized_node(name, allocatable, "1900m")
        .with("status: {capacity: {memory: 16375056Ki, cpu: 2}}");
    node.labelled("agentpool: runners, node.kubernetes.io/instance-type: Standard_E2_v4")
}
