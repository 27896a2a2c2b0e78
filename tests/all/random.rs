//! Seeded clusters, policies and pods.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::{items, text};

pub struct Random(pub Rng);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(Rng::with_seed(seed))
    }

    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.0.usize(..options.len())]
    }

    pub fn one_in(&mut self, times: u32) -> bool {
        self.0.u32(..times) == 0
    }

    /// Each field, one time in `times`, joined for a YAML flow map.
    fn some_of(&mut self, times: u32, fields: impl IntoIterator<Item = String>) -> String {
        fields.into_iter().filter(|_| self.one_in(times)).collect::<Vec<_>>().join(", ")
    }

    /// One to three pools of one to three nodes, whose memory differs by a few MiB.
    pub fn nodes(&mut self) -> Vec<Value> {
        let mut nodes = Vec::new();
        for pool in &["a", "b", "c"][..self.0.usize(1..=3)] {
            let (memory, cpu, is_tainted) =
                (self.0.u32(2..24) << 20, self.pick(&["940m", "1900m", "4"]), self.one_in(3));
            for index in 0..self.0.usize(1..=3) {
                let node = sized_node(
                    &format!("{pool}{index}"),
                    &format!("{}Ki", memory - self.0.u32(..9000)),
                    cpu,
                );
                let node = node
                    .labelled(&format!("agentpool: {pool}, disk: {}", self.pick(&["ssd", "hdd"])));
                nodes.push(if is_tainted {
                    node.tainted(&format!("team={pool}:NoSchedule"))
                } else {
                    node
                });
            }
        }
        nodes
    }

    fn amount(&mut self, resource: &str) -> i128 {
        match (resource, self.0.u8(..3)) {
            ("memory", 0) => self.0.i128(16..300) << 20,
            ("memory", 1) => self.0.i128(1..16) << 30,
            ("memory", _) => self.0.i128(100_000_000..9_000_000_000),
            (_, 0) => self.0.i128(10..200),
            _ => self.0.i128(200..3000),
        }
    }

    fn written(resource: &str, amount: i128) -> Value {
        format!("{amount}{}", if resource == "cpu" { "m" } else { "" }).into()
    }

    pub fn resources(&mut self) -> Value {
        let mut resources = json!({});
        for resource in ["memory", "cpu"] {
            let request = self.amount(resource);
            let (has_request, limit) = self.pick(&[
                (false, 0),
                (true, 0),
                (true, 0),
                (true, 2),
                (true, 2),
                (true, 3),
                (false, 2),
            ]);
            if has_request {
                resources["requests"][resource] = Self::written(resource, request);
            }
            if limit > 0 {
                resources["limits"][resource] = Self::written(resource, request * limit / 2);
            }
        }
        resources
    }

    fn containers(&mut self, prefix: &str, count: usize) -> Vec<Value> {
        let each = |index| {
            let mut container = container(&format!("{prefix}{index}"), "");
            container["resources"] = self.resources();
            if prefix == "i" && self.0.bool() {
                container.with("restartPolicy: Always")
            } else {
                container
            }
        };
        (0..count).map(each).collect()
    }

    /// A valid pod with sizes of every kind, and no placement.
    pub fn sized_pod(&mut self) -> Value {
        let mut pod = plain_pod().labelled(&format!("kind: {}", self.pick(&["x", "z"])));
        let counts = (self.0.usize(1..4), self.pick(&[0, 0, 1, 2]));
        pod["spec"]["containers"] = self.containers("c", counts.0).into();
        pod["spec"]["initContainers"] = self.containers("i", counts.1).into();
        if self.one_in(6) {
            let field = self.pick(&["requests", "limits"]);
            let largest = |each: &Value| {
                ["requests", "limits"]
                    .map(|field| millis(&each["resources"][field]["memory"]))
                    .into_iter()
                    .max()
            };
            let total = containers_of(&pod).filter_map(largest).sum::<i128>() / 1000 + (1 << 30);
            pod["spec"]["resources"][field]["memory"] = total.to_string().into();
        }
        pod
    }

    pub fn toleration(&mut self) -> Value {
        let (key, effect) =
            (self.pick(&["team", "team", "gpu"]), self.pick(&["NoSchedule", "NoExecute", ""]));
        let mut toleration = match self.0.u8(..8) {
            0 => json!({"operator": "Exists"}),
            1 | 2 => json!({"key": key, "operator": "Exists"}),
            _ => json!({"key": key, "operator": "Equal", "value": self.pick(&["a", "b"])}),
        };
        if !effect.is_empty() {
            toleration["effect"] = effect.into();
        }
        if effect == "NoExecute" && self.one_in(3) {
            toleration["tolerationSeconds"] = self.pick(&[30, 600]).into();
        }
        toleration
    }

    pub fn tolerations(&mut self, most: usize) -> Value {
        (0..self.0.usize(..=most)).map(|_| self.toleration()).collect()
    }

    fn selector(&mut self) -> String {
        let labels = [
            format!("agentpool: {}", self.pick(&["a", "b"])),
            format!("disk: {}", self.pick(&["ssd", "hdd"])),
        ];
        format!("nodeSelector: {{{}}}", self.some_of(2, labels))
    }

    fn affinity(&mut self) -> String {
        let count = self.0.usize(1..3);
        let mut one = |_| {
            let (key, values) = self.pick(&[
                ("agentpool", "a"),
                ("agentpool", "b, c"),
                ("disk", "ssd"),
                ("kubernetes.io/hostname", "a0, b1"),
            ]);
            term(key, self.pick(&["In", "In", "NotIn"]), values)
        };
        required(&(0..count).map(&mut one).collect::<Vec<_>>().join(", "))
    }

    pub fn placed_pod(&mut self) -> Value {
        let fields = [
            self.selector(),
            format!("affinity: {{{}}}", self.affinity()),
            format!("tolerations: {}", self.tolerations(3)),
        ];
        self.sized_pod().spec(&self.some_of(3, fields))
    }

    fn resource_rule(&mut self) -> Value {
        let mut rule = match self.0.u8(..4) {
            0 => json!({"nodeShare": self.pick(&["1/2", "1/3", "1/8"])}),
            1 => {
                let resources = self.resources();
                json!({"defaultRequests": resources.get("requests").unwrap_or(&json!({})), "defaultLimits": resources.get("limits").unwrap_or(&json!({}))})
            }
            _ => self.resources(),
        };
        if self.0.bool() {
            rule["containers"] = json!([self.pick(&["c0", "c1", "i0"])]);
        }
        rule
    }

    fn policy_spec(&mut self) -> String {
        let modes = ["Clamp", "Clamp", "Clamp", "Warn", "Deny", "Ignore"];
        let fit = format!(
            "fit: {{memory: {}, cpu: {}, headroom: {{memory: {}}}}}",
            self.pick(&modes),
            self.pick(&modes),
            self.pick(&["0", "2%", "100Mi"])
        );
        let rules: Value = (0..self.0.usize(1..3)).map(|_| self.resource_rule()).collect();
        let placement = [
            self.selector(),
            self.affinity(),
            format!("tolerations: {}", self.tolerations(2)),
            format!(
                "dedicated: [{{key: team, value: {}, effect: NoSchedule, nodeLabel: {{key: agentpool}}}}]",
                self.pick(&["a", "b"])
            ),
            "podSelector: {matchLabels: {kind: x}}, warmSlot: {key: warm, value: here}".to_owned(),
            "imagePullSecrets: [{name: registry}]".to_owned(),
        ];
        let parts = [
            self.some_of(4, placement),
            self.some_of(2, [format!("resources: {rules}"), "onConflict: Replace".to_owned()]),
            fit,
        ];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ")
    }

    /// A namespace with policies of every kind, and sometimes a LimitRange.
    pub fn project(&mut self, name: &str) -> Vec<Value> {
        let mut objects = vec![namespace(name, "")];
        for index in 0..self.0.usize(1..3) {
            let only_here = format!(
                "namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {name}}}}}"
            );
            objects.push(policy(&format!("{name}-{index}"), &self.policy_spec()).spec(&only_here));
        }
        if self.one_in(3) {
            objects.push(pod_policy("own", &self.policy_spec()).within(name));
        }
        let limits = [
            "type: Container, min: {memory: 10Mi}, max: {memory: 64Gi}",
            "type: Container, default: {memory: 24Gi}, defaultRequest: {memory: 12Gi}, maxLimitRequestRatio: {memory: 2}",
            "type: Container, default: {cpu: 6}, defaultRequest: {cpu: 4}, maxLimitRequestRatio: {cpu: 1700m}",
            "type: Pod, min: {memory: 3Gi}",
        ];
        if self.one_in(3) {
            objects.push(limit_range(self.pick(&limits)).within(name));
        }
        objects
    }
}

/// The scheduler's sum, written apart from podberth's.
pub fn effective_request(pod: &Value, resource: &str) -> i128 {
    let request = |holder: &Value| millis(&holder["resources"]["requests"][resource]);
    if !pod["spec"]["resources"]["requests"][resource].is_null() {
        return request(&pod["spec"]);
    }
    let (mut sidecars, mut peak) = (0, 0);
    for init in items(&pod["spec"]["initContainers"]) {
        peak = peak.max(sidecars + request(init));
        sidecars += if text(&init["restartPolicy"]) == "Always" { request(init) } else { 0 };
    }
    peak.max(sidecars + items(&pod["spec"]["containers"]).iter().map(request).sum::<i128>())
}
