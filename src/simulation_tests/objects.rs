//! The model's objects as the API server would serve them.

use serde_json::{Value, json};

use super::cluster::{Life, ModelCluster, ModelJob, ModelPod};
use super::scenario::{Controller, NODE_MIB, NODE_MILLICORES};

pub fn mib(amount: u32) -> String {
    format!("{amount}Mi")
}

pub fn node_name(node: usize) -> String {
    format!("node{node}")
}

fn pool_labels(pool: usize) -> Value {
    json!({"agentpool": format!("pool{pool}")})
}

fn allocatable() -> Value {
    json!({"memory": mib(NODE_MIB), "cpu": format!("{NODE_MILLICORES}m"), "pods": "110"})
}

pub fn node(node: usize, pool: usize) -> Value {
    let mut labels = pool_labels(pool);
    labels["kubernetes.io/hostname"] = node_name(node).into();
    json!({"metadata": {"name": node_name(node), "labels": labels}, "status": {"allocatable": allocatable()}})
}

pub fn node_shape(pool: usize, max_nodes: usize) -> Value {
    json!({"spec": {"labels": pool_labels(pool), "allocatable": allocatable(), "maxNodes": max_nodes}})
}

fn owner_reference(kind: &str, name: &str) -> Value {
    let api_version = if kind == "Job" { "batch/v1" } else { "apps/v1" };
    json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": name, "controller": true}])
}

impl ModelCluster {
    pub fn namespace_of(&self, app: usize) -> &str {
        &self.story.projects[self.story.apps[app].project].name
    }

    /// The kind and name of a pod's controller.
    pub fn controller_of(&self, app: usize, owner: usize) -> (&'static str, String) {
        let name = &self.story.apps[app].name;
        match self.story.apps[app].controller {
            Controller::Deployment => ("ReplicaSet", format!("{name}-r{owner}")),
            Controller::StatefulSet => ("StatefulSet", name.clone()),
            Controller::CronJob => ("Job", format!("{name}-{}", 29_000_000 + owner)),
            Controller::Script => ("Job", format!("{name}-run{owner}")),
        }
    }

    pub fn pod_name(&self, pod: &ModelPod) -> String {
        let (kind, controller) = self.controller_of(pod.app, pod.owner);
        format!("{controller}-{}", if kind == "StatefulSet" { pod.ordinal } else { pod.uid })
    }

    pub fn pod_json(&self, pod: &ModelPod) -> Value {
        let app = &self.story.apps[pod.app];
        let (kind, controller) = self.controller_of(pod.app, pod.owner);
        let resources = json!({
            "requests": {"memory": mib(pod.memory.request), "cpu": format!("{}m", pod.cpu)},
            "limits": {"memory": mib(pod.memory.limit)},
        });
        let mut json = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "name": pod.name,
                "namespace": self.namespace_of(pod.app),
                "uid": format!("{:08}", pod.uid),
                "generation": 1 + u8::from(pod.is_resized),
                "creationTimestamp": pod.created,
                "labels": {"app": app.name, "pod-template-hash": format!("r{}", pod.owner)},
                "ownerReferences": owner_reference(kind, &controller),
            },
            "spec": {
                "containers": [{"name": "main", "image": app.name, "resources": resources}],
                "restartPolicy": if app.is_service() { "Always" } else { "Never" },
                "nodeSelector": pool_labels(self.story.projects[app.project].pool),
            },
        });
        json["status"] = status(pod, &resources);
        if !pod.annotations.is_null() {
            json["metadata"]["annotations"] = pod.annotations.clone();
        }
        if let Some(node) = pod.node {
            json["spec"]["nodeName"] = node_name(node).into();
        }
        if app.keeps_apart {
            let term = json!({"labelSelector": {"matchLabels": {"app": app.name}}, "topologyKey": "kubernetes.io/hostname"});
            json["spec"]["affinity"] = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        }
        if app.has_local_data {
            json["spec"]["volumes"] = json!([{"name": "data", "emptyDir": {}}]);
        }
        json
    }

    /// A Job, a ReplicaSet or a StatefulSet.
    pub fn controller_json(&self, app: usize, owner: usize) -> Value {
        let (kind, name) = self.controller_of(app, owner);
        let pod = self.pod_json(&self.template(app, owner, 0));
        let template =
            json!({"metadata": {"labels": pod["metadata"]["labels"]}, "spec": pod["spec"]});
        let mut json = json!({"kind": kind, "metadata": {"name": name, "uid": name}, "spec": {"template": template}});
        match kind {
            "ReplicaSet" => {
                json["spec"]["replicas"] = self.revisions[app][owner].replicas.into();
                json["metadata"]["ownerReferences"] =
                    owner_reference("Deployment", &self.story.apps[app].name);
            }
            "StatefulSet" => json["spec"]["replicas"] = self.story.apps[app].replicas.into(),
            _ => {
                let job = &self.jobs[owner];
                let failed = json!({"type": "Failed", "status": if job.has_failed() { "True" } else { "False" }});
                json["spec"]["backoffLimit"] = ModelJob::BACKOFF_LIMIT.into();
                json["status"] = json!({"failed": job.failures, "active": self.pods_of(app).count(), "conditions": [failed]});
            }
        }
        json
    }
}

fn status(pod: &ModelPod, resources: &Value) -> Value {
    let killed = json!({"terminated": {
        "reason": "OOMKilled",
        "exitCode": 137,
        "finishedAt": pod.last_kill,
        "containerID": format!("{}-{}", pod.uid, pod.kills),
    }});
    let mut container = json!({"name": "main", "resources": resources, "restartCount": pod.kills});
    let phase = match pod.life {
        Life::New => return json!({"phase": "Pending"}),
        Life::Refused(since) => {
            let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": since});
            return json!({"phase": "Pending", "conditions": [refusal]});
        }
        Life::Evicted { used } => {
            let message = format!(
                "The node was low on resource: memory. Container main was using {used}Mi, request is less. "
            );
            let disrupted =
                json!({"type": "DisruptionTarget", "lastTransitionTime": pod.last_kill});
            return json!({"phase": "Failed", "reason": "Evicted", "message": message, "conditions": [disrupted]});
        }
        Life::Running | Life::Crashing => {
            container["state"] =
                if pod.is_ready() { json!({"running": {}}) } else { json!({"waiting": {}}) };
            if pod.kills > 0 {
                container["lastState"] = killed;
            }
            "Running"
        }
        Life::Succeeded => "Succeeded",
        Life::Killed => {
            container["state"] = killed;
            "Failed"
        }
    };
    let ready = json!({"type": "Ready", "status": if pod.is_ready() { "True" } else { "False" }});
    json!({"phase": phase, "startTime": pod.started, "conditions": [ready], "containerStatuses": [container]})
}
