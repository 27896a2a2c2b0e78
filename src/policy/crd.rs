//! CustomResourceDefinitions and JSON Schemas, generated from the types.

use serde_json::{Map, Value, json};

use super::schema::{schema_of, walk};
use super::size_record::{RecordSpec, RecordStatus};
use super::spec::{ADMINISTRATORS_FIELDS, PolicySpec};
use super::{API_VERSION, GROUP, shape::ShapeSpec, status::PolicyStatus};

/// One of podberth's kinds.
pub struct Definition {
    pub kind: &'static str,
    plural: &'static str,
    short_name: &'static str,
    scope: &'static str,
    description: &'static str,
    spec: Value,
    status: Option<Value>,
    columns: Value,
}

pub fn definitions() -> [Definition; 4] {
    let column = |name, kind, path| json!({"name": name, "type": kind, "jsonPath": path});
    let age = column("Age", "date", ".metadata.creationTimestamp");
    let policy_columns = json!([
        column("Valid", "string", r#".status.conditions[?(@.type=="Valid")].status"#),
        column("Mode", "string", ".spec.mode"),
        column("Priority", "integer", ".spec.priority"),
        column("Namespaces", "integer", ".status.matchedNamespaces"),
        column("Notes", "string", ".status.summary"),
        age,
    ]);
    let mut pod_policy_spec = schema_of::<PolicySpec>();
    if let Some(fields) = pod_policy_spec["properties"].as_object_mut() {
        fields.retain(|name, _| !ADMINISTRATORS_FIELDS.contains(&name.as_str()));
    }
    [
        Definition {
            kind: "ClusterPodPolicy",
            plural: "clusterpodpolicies",
            short_name: "cpp",
            scope: "Cluster",
            description: "An administrator's rules for where pods go and how large they may be.",
            spec: schema_of::<PolicySpec>(),
            status: Some(schema_of::<PolicyStatus>()),
            columns: policy_columns.clone(),
        },
        Definition {
            kind: "PodPolicy",
            plural: "podpolicies",
            short_name: "ppol",
            scope: "Namespaced",
            description: "A project's own rules for its pods. An administrator's rules are stronger.",
            spec: pod_policy_spec,
            status: Some(schema_of::<PolicyStatus>()),
            columns: policy_columns,
        },
        Definition {
            kind: "NodeShape",
            plural: "nodeshapes",
            short_name: "shape",
            scope: "Cluster",
            description: "A pool that may have no node just now.",
            spec: schema_of::<ShapeSpec>(),
            status: None,
            columns: json!([
                column("Memory", "string", ".spec.allocatable.memory"),
                column("CPU", "string", ".spec.allocatable.cpu"),
                column("Machine", "string", ".spec.machine.memory"),
                column("Type", "string", ".spec.machine.instanceType"),
                column("Recorded", "string", r".metadata.labels.podberth\.io/recorded"),
                column("Empty", "date", ".spec.record.emptySince"),
                age,
            ]),
        },
        Definition {
            kind: "SizeRecord",
            plural: "sizerecords",
            short_name: "size",
            scope: "Namespaced",
            description: "What podberth has learnt of one group of pods. Deleting it forgets the group.",
            spec: schema_of::<RecordSpec>(),
            status: Some(schema_of::<RecordStatus>()),
            columns: json!([
                column("Group", "string", ".status.group"),
                column("Runs", "integer", ".status.runs"),
                column("Peak", "string", ".status.peak"),
                column("Kills", "integer", ".status.kills"),
                column("Asked", "string", ".status.asked"),
                column("Next", "string", ".status.next"),
                column("Full-CPU", "string", ".status.cpuUnderFull"),
                column("Note", "string", ".status.note"),
                age,
            ]),
        },
    ]
}

impl Definition {
    fn object(&self) -> Value {
        let mut properties = json!({
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": self.spec,
        });
        if let Some(status) = &self.status {
            properties["status"] = status.clone();
        }
        json!({"type": "object", "description": self.description, "properties": properties})
    }

    pub fn crd(&self) -> Value {
        let mut schema = self.object();
        walk(&mut schema, &make_structural);
        if self.kind == "SizeRecord" {
            schema["x-kubernetes-validations"] = json!([keep_what_was_learnt()]);
        }
        let mut version = json!({
            "name": "v1",
            "served": true,
            "storage": true,
            "schema": {"openAPIV3Schema": schema},
            "additionalPrinterColumns": self.columns,
        });
        // A SizeRecord is written whole, so that a kill and its count are one write.
        if self.status.is_some() && self.kind != "SizeRecord" {
            version["subresources"] = json!({"status": {}});
        }
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {
                "name": format!("{}.{GROUP}", self.plural),
                // Deleting a CRD deletes its objects, so no deploy tool is to do that.
                "annotations": {
                    "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
                    "helm.sh/resource-policy": "keep",
                    "kustomize.toolkit.fluxcd.io/prune": "disabled",
                },
            },
            "spec": {
                "group": GROUP,
                "scope": self.scope,
                "names": {
                    "kind": self.kind,
                    "plural": self.plural,
                    "singular": self.kind.to_lowercase(),
                    "shortNames": [self.short_name],
                    "categories": ["podberth"],
                },
                "versions": [version],
            },
        })
    }

    /// For editors.
    pub fn json_schema(&self) -> Value {
        let mut schema = self.object();
        schema["additionalProperties"] = false.into();
        schema["required"] = json!(["apiVersion", "kind", "metadata"]);
        schema["properties"]["apiVersion"] = json!({"const": API_VERSION});
        schema["properties"]["kind"] = json!({"const": self.kind});
        walk(&mut schema, &|node| {
            node.remove("x-kubernetes-validations");
        });
        published(schema, self.kind)
    }
}

/// Release 0.3.0 replaces a record that it cannot read with an empty one, in an upgrade or after
/// a rollback. This rule has the API server refuse that.
fn keep_what_was_learnt() -> Value {
    let has_history = |record: &str| {
        format!(
            "(has({record}.status) && has({record}.status.days) || has({record}.spec) && \
             has({record}.spec.containers) && {record}.spec.containers.exists(c, has(c.asked)))"
        )
    };
    json!({
        "rule": format!("{} || !{}", has_history("self"), has_history("oldSelf")),
        "message": "this would drop all that was learnt; to start again, delete the SizeRecord",
    })
}

pub fn published(mut schema: Value, title: &str) -> Value {
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = title.into();
    schema
}

/// The API server takes only a subset of JSON Schema.
fn make_structural(node: &mut Map<String, Value>) {
    // kubectl reports unknown fields by itself.
    if node.get("additionalProperties") == Some(&false.into()) {
        node.remove("additionalProperties");
    }
    if node.get("type").is_some_and(Value::is_array) {
        node.remove("type");
        node.insert("anyOf".to_owned(), json!([{"type": "integer"}, {"type": "string"}]));
        node.insert("x-kubernetes-int-or-string".to_owned(), true.into());
    }
}
