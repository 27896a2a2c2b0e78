//! NodeShapes: pools that may have no node just now.

use std::sync::LazyLock;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::validate::{self, at, ensure};
use super::{Manifest, schema::Spelling};
use crate::k8s::amounts::{EPHEMERAL_STORAGE, PODS, PerResource};
use crate::k8s::json::{self, is_default};
use crate::k8s::map::{Labels, ResourceList};
use crate::k8s::names::{LabelValue, ObjectName, check_value};
use crate::k8s::node::{Basis, Node};
use crate::k8s::well_known::{ARCH, Conventions, INSTANCE_TYPE};
use crate::k8s::{Str, meta::Key, quantity::Quantity, toleration::Taint};
use crate::machine::{catalogue::Catalogue, reservation::Machine};

/// What a node of the pool looks like.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.allocatable) != has(self.machine)",
    "message": "give either allocatable or machine",
}]))]
pub struct ShapeSpec {
    /// The node's labels: its pool label, and all that pods and DaemonSets select.
    pub labels: Labels,
    /// The node's taints.
    #[schemars(length(max = 64))]
    pub taints: Vec<Taint>,
    /// The node's status.allocatable. If pods or ephemeral-storage is left out, there is enough.
    #[serde(skip_serializing_if = "is_default")]
    pub allocatable: Option<ResourceList>,
    /// The machine to estimate allocatable from.
    #[serde(skip_serializing_if = "is_default")]
    pub machine: Option<Machine>,
    /// The zones in which the pool adds nodes. If absent, that of its zone label, or else any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<LabelValue>", length(max = 64))]
    pub zones: Vec<Str>,
    /// The most nodes that the pool may have. With 0 it adds none.
    #[serde(rename = "maxNodes", skip_serializing_if = "is_default")]
    #[schemars(range(max = 1_000_000))]
    pub max_nodes: Option<u32>,
    /// Set by podberth on the shapes that it records.
    #[serde(skip_serializing_if = "is_default")]
    pub record: Option<Record>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Record {
    /// The DaemonSets that ran on the pool when it last had nodes.
    pub daemon_sets: Vec<RecordedDaemon>,
    /// What static pods requested on each node.
    pub static_pods: PerResource<Quantity>,
    /// When the pool was first seen with no node. The record expires some time after.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub empty_since: Option<Timestamp>,
    /// Whether the pool has kept nodes of another instance type beside these.
    #[serde(skip_serializing_if = "is_default")]
    pub mixed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RecordedDaemon {
    /// The DaemonSet's namespace.
    #[schemars(with = "ObjectName")]
    pub namespace: Str,
    /// The DaemonSet's name.
    #[schemars(with = "ObjectName")]
    pub name: Str,
    /// What its largest pod there requested.
    pub requests: PerResource<Quantity>,
}

impl RecordedDaemon {
    pub fn key(&self) -> Key {
        Key { namespace: self.namespace.clone(), name: self.name.clone() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Shape {
    pub spec: ShapeSpec,
    pub node: Node,
    pub resource_version: Str,
    /// Set if the catalogue lacks its instance type. It then has no size.
    pub unknown_type: Option<String>,
}

impl Shape {
    pub fn read(
        name: Str,
        object: &Value,
        conventions: &Conventions,
        catalogue: &Catalogue,
    ) -> Result<Self, String> {
        let spec = json::decode_value::<Manifest<ShapeSpec>>(object)?.spec;
        validate::in_spec(spec.check().and_then(|()| taint_fields(&object["spec"]["taints"])))?;
        static SPELLING: LazyLock<Spelling> = LazyLock::new(Spelling::of::<ShapeSpec>);
        SPELLING.check(&object["spec"])?;
        let mut labels = spec.labels.clone();
        let mut allocatable = spec.allocatable.clone().unwrap_or_default();
        let mut capacity = PerResource::default();
        let mut unknown_type = None;
        if let Some(machine) = &spec.machine {
            let mut implied = Labels::default();
            if let Some(name) = &machine.instance_type {
                check_value(name).map_err(|cause| format!("spec.machine.instanceType: {cause}"))?;
                implied.insert(INSTANCE_TYPE, name.clone());
            }
            match machine.look_up(catalogue) {
                Err(cause) => unknown_type = Some(format!("spec.machine.instanceType: {cause}")),
                Ok(known) => {
                    let estimate = machine
                        .estimate(known.as_ref())
                        .map_err(|cause| format!("spec.machine: {cause}"))?;
                    allocatable = estimate.allocatable_list();
                    capacity = estimate.capacity;
                    if let Some(known) = known {
                        implied.insert(ARCH, known.architecture().into());
                        implied.insert(INSTANCE_TYPE, known.name);
                    }
                }
            }
            labels.fill_from(&implied);
        }
        let basis = if spec.record.is_some() { Basis::Recorded } else { Basis::Declared };
        let mut node = Node {
            capacity,
            ..Node::new(name, basis, &labels, spec.taints.clone(), &allocatable, conventions)
        };
        if let Some(open) = &mut node.open
            && !spec.zones.is_empty()
        {
            open.zones.clone_from(&spec.zones);
        }
        let resource_version =
            object["metadata"]["resourceVersion"].as_str().unwrap_or_default().into();
        Ok(Self { spec, node, resource_version, unknown_type })
    }
}

impl ShapeSpec {
    fn check(&self) -> validate::Validity {
        ensure(
            self.allocatable.is_some() != self.machine.is_some(),
            "give either allocatable or machine",
        )?;
        at("labels", validate::labels(&self.labels))?;
        validate::each("taints", &self.taints, 64, Taint::check)?;
        validate::each("zones", &self.zones, 64, |zone| check_value(zone))?;
        at("maxNodes", ensure(self.max_nodes <= Some(1_000_000), "the limit is 1000000"))?;
        let Some(allocatable) = &self.allocatable else { return Ok(()) };
        at("allocatable", self.check_allocatable(allocatable))
    }

    fn check_allocatable(&self, allocatable: &ResourceList) -> validate::Validity {
        // A record holds whatever its nodes reported.
        let is_declared = self.record.is_none();
        for (name, amount) in allocatable.iter() {
            let expected =
                "expected memory, cpu, pods, ephemeral-storage or a name such as nvidia.com/gpu";
            at(name, ensure(!is_declared || is_node_resource(name), expected))?;
            at(name, ensure(*amount >= Quantity::ZERO, "must not be negative"))?;
        }
        let has = |name| allocatable.amount(name) > Some(Quantity::ZERO);
        at("memory", ensure(has("memory"), "is needed"))?;
        at("cpu", ensure(has("cpu") || !is_declared, "is needed"))
    }
}

fn is_node_resource(name: &str) -> bool {
    ["memory", "cpu", PODS, EPHEMERAL_STORAGE].contains(&name)
        || name.contains('/')
        || ["hugepages-", "attachable-volumes-"].iter().any(|prefix| name.starts_with(prefix))
}

/// `Taint` also reads nodes, where a field that podberth does not know is no error.
fn taint_fields(taints: &Value) -> validate::Validity {
    validate::each("taints", taints.as_array().map_or(&[], Vec::as_slice), usize::MAX, |taint| {
        let mut fields = taint.as_object().into_iter().flat_map(|fields| fields.keys());
        let unknown = fields.find(|field| !["key", "value", "effect"].contains(&field.as_str()));
        unknown.map_or(Ok(()), |field| {
            Err(format!("unknown field `{field}`, expected `key`, `value` or `effect`"))
        })
    })
}
