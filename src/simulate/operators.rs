//! Pod templates at any depth of an operator's object, and the objects that make pods without one.

use serde_json::Value;

/// Groups whose objects make no pods, though some quote a pod's fields.
const HARMLESS_GROUPS: &[&str] = &[
    "cluster.x-k8s.io",
    "machine.openshift.io",
    "networking.k8s.io",
    "authorization.k8s.io",
    "apiextensions.k8s.io",
    "admissionregistration.k8s.io",
    "storage.k8s.io",
    "scheduling.k8s.io",
    "node.k8s.io",
    "resource.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "certificates.k8s.io",
    "apiserver.k8s.io",
    "apiregistration.k8s.io",
    "events.k8s.io",
    "autoscaling.k8s.io",
    "podberth.io",
    "kyverno.io",
    "gatekeeper.sh",
    "cert-manager.io",
    "istio.io",
    "karpenter.sh",
    "karpenter.k8s.aws",
    "karpenter.azure.com",
    "external-secrets.io",
    "traefik.io",
    "route.openshift.io",
    "cilium.io",
];
const HARMLESS_KINDS: [&str; 6] = [
    "ServiceMonitor",
    "PodMonitor",
    "PrometheusRule",
    "ScaledObject",
    "TriggerAuthentication",
    "SealedSecret",
];

/// Their operators size or make pods from fields other than a pod template.
const BEYOND_TEMPLATES: [&str; 8] = [
    "SparkApplication",
    "ScheduledSparkApplication",
    "FlinkDeployment",
    "Workflow",
    "CronWorkflow",
    "WorkflowTemplate",
    "ClusterWorkflowTemplate",
    "InferenceService",
];

/// Whether it is a custom resource that is not known to make no pods.
pub fn may_make_pods(object: &Value) -> bool {
    let group = object["apiVersion"]
        .as_str()
        .and_then(|version| version.split_once('/'))
        .map_or("", |(group, _)| group);
    group.contains('.')
        && !HARMLESS_GROUPS.iter().any(|harmless| group.ends_with(harmless))
        && !HARMLESS_KINDS.iter().any(|kind| object["kind"] == *kind)
}

/// The kind of the object, or of one that it holds, which makes pods that no template describes.
pub fn beyond_templates(value: &Value) -> Option<&str> {
    match value {
        Value::Object(fields) => {
            if let Some(kind) = value["kind"].as_str()
                && fields.contains_key("spec")
                && BEYOND_TEMPLATES.contains(&kind)
            {
                return Some(kind);
            }
            fields.values().find_map(beyond_templates)
        }
        Value::Array(items) => items.iter().find_map(beyond_templates),
        _ => None,
    }
}

/// The JSON pointer of each template: an object with a pod's `spec`, or a bare `podSpec`.
pub fn templates(object: &Value) -> Vec<String> {
    let mut found = Vec::new();
    for (name, value) in object.as_object().into_iter().flatten() {
        if name != "metadata" && name != "status" {
            search(value, step("", name), &mut found);
        }
    }
    found
}

fn step(path: &str, name: &str) -> String {
    format!("{path}/{}", name.replace('~', "~0").replace('/', "~1"))
}

fn search(value: &Value, path: String, found: &mut Vec<String>) {
    let has_containers =
        |spec: &Value| spec["containers"].as_array().is_some_and(|all| !all.is_empty());
    match value {
        _ if has_containers(&value["spec"])
            || path.ends_with("/podSpec") && has_containers(value) =>
        {
            found.push(path)
        }
        Value::Object(fields) => {
            fields.iter().for_each(|(name, field)| search(field, step(&path, name), found))
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, item)| search(item, format!("{path}/{index}"), found)),
        _ => {}
    }
}

/// What a well-known operator adds to the pods of that template, which a `podSelector` may need.
pub fn labels(object: &Value, path: &str, name: &str) -> Vec<(&'static str, String)> {
    let group = object["apiVersion"].as_str().and_then(|version| version.split('/').next());
    let steps: Vec<_> = path.split('/').collect();
    // A field of the object that holds the template, so many levels up.
    let above = |levels: usize, field: &str| {
        let holder = object.pointer(&steps[..steps.len().saturating_sub(levels)].join("/"));
        holder.and_then(|holder| holder[field].as_str()).unwrap_or_default().to_owned()
    };
    let name = name.to_owned();
    let role = steps[steps.len().saturating_sub(2)].to_lowercase();
    match (group.unwrap_or_default(), object["kind"].as_str().unwrap_or_default()) {
        ("ray.io", _) if path.contains("GroupSpec") => {
            let (role, group) = if role == "headgroupspec" {
                ("head", "headgroup".to_owned())
            } else {
                ("worker", above(1, "groupName"))
            };
            vec![
                ("ray.io/cluster", name),
                ("ray.io/is-ray-node", "yes".to_owned()),
                ("ray.io/node-type", role.to_owned()),
                ("ray.io/group", group),
            ]
        }
        ("jobset.x-k8s.io", _) => vec![
            ("jobset.sigs.k8s.io/jobset-name", name),
            ("jobset.sigs.k8s.io/replicatedjob-name", above(3, "name")),
        ],
        ("keda.sh", "ScaledJob") => vec![
            ("scaledjob.keda.sh/name", name),
            ("app.kubernetes.io/managed-by", "keda-operator".to_owned()),
        ],
        ("kubeflow.org", "Notebook") => {
            vec![("notebook-name", name.clone()), ("statefulset", name)]
        }
        ("kubeflow.org", _) if path.contains("ReplicaSpecs/") => vec![
            ("training.kubeflow.org/job-name", name),
            ("training.kubeflow.org/replica-type", role),
        ],
        ("kubernetes.dask.org", "DaskCluster") => vec![
            ("dask.org/cluster-name", name),
            ("dask.org/component", steps[steps.len() - 1].to_owned()),
        ],
        ("leaderworkerset.x-k8s.io", _) => vec![("leaderworkerset.sigs.k8s.io/name", name)],
        ("batch.volcano.sh", _) => {
            vec![("volcano.sh/job-name", name), ("volcano.sh/task-spec", above(1, "name"))]
        }
        ("serving.knative.dev", "Service") => vec![("serving.knative.dev/service", name)],
        _ => Vec::new(),
    }
}
