//! Where Karpenter 1.13 and the Cluster Autoscaler add no node, though a node would take the pod.

use serde_json::{Value, json};

use super::{assert_unchanged, assert_warns};
use crate::support::objects::*;
use crate::support::process::{check, with_state};
use crate::support::{assert_says, text};

fn explained(cluster: &[Value], pod: Value) -> Value {
    let scratch = with_state(cluster);
    scratch.list("pod.json", &[pod]);
    scratch.run("explain pod.json --state state.json -o json").exited(0).json()[0].take()
}

fn xlarge() -> Value {
    node_pool("p", &one_of(TYPE, "m5.xlarge"))
}

fn repelled_over(key: &str) -> Value {
    asking("1Gi").spec(&format!("affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{{topologyKey: {key}, labelSelector: {{}}}}]}}}}"))
}

fn requiring(terms: &str) -> Value {
    asking("1Gi").spec(&format!("affinity: {{{}}}", required(terms)))
}

fn with_preference(terms: &str) -> Value {
    let preferred = format!("[{{weight: 10, preference: {}}}]", term("fixed", "In", "a"));
    requiring(terms).spec(&format!(
        "affinity: {{nodeAffinity: {{preferredDuringSchedulingIgnoredDuringExecution: {preferred}}}}}"
    ))
}

#[test]
fn no_node_is_promised_for_a_form_that_karpenter_refuses() {
    let own = term("karpenter.sh/nodepool", "In", "p");
    let other = term("fixed", "In", "a");
    let avoiding = requiring(&term("kubernetes.io/hostname", "NotIn", "a"));
    for (pod, why, remedy) in [
        (avoiding, "selects on kubernetes.io/hostname", "remove-node-affinity"),
        (repelled_over("rack"), "anti-affinity on rack", "relax-pod-anti-affinity"),
        (
            with_preference(&format!("{own}, {other}")),
            "before a preference",
            "remove-preferred-node-affinity",
        ),
    ] {
        let entry = explained(&[xlarge()], pod);
        assert_eq!([&entry["verdict"], &entry["causes"][0]], ["not-now", "autoscaler"], "{why}");
        assert_says(text(&entry["summary"]), &[why]);
        assert_eq!(entry["remedies"][0]["changes"][0]["change"], remedy);
    }
    for pod in
        [repelled_over("kubernetes.io/hostname"), with_preference(&format!("{other}, {own}"))]
    {
        assert_eq!(explained(&[xlarge()], pod)["verdict"], "after-scale-up");
    }
    for unmet in [
        term("karpenter.sh/capacity-type", "DoesNotExist", ""),
        term("karpenter.sh/capacity-type", "In", "SPOT"),
    ] {
        assert_eq!(explained(&[xlarge()], requiring(&unmet))["verdict"], "never");
    }
}

#[test]
fn a_pod_is_not_shrunk_for_a_node_that_will_not_be_added() {
    let large =
        asking("16Gi").spec(&format!("affinity: {}", repelled_over("rack")["spec"]["affinity"]));
    let entry = check(&[clamping(), xlarge()], &large);
    assert_unchanged(&entry);
    assert_warns(&entry, &["would still wait", "anti-affinity on rack"]);
}

#[test]
fn a_daemon_set_that_only_an_older_karpenter_charges_lowers_a_clamp_and_starts_none() {
    for selector in [
        "kubernetes.io/os: windows",
        "karpenter.k8s.aws/instance-gpu-count: '1'",
        "karpenter.sh/initialized: 'true'",
    ] {
        let daemon = agent("d", "requests: {memory: 300Mi}")
            .spec(&format!("template: {{spec: {{nodeSelector: {{{selector}}}}}}}"));
        let cluster = [clamping(), xlarge(), daemon];
        assert_eq!(memory_of(&check(&cluster, &asking("16Gi"))["pod"]), ["13862Mi"], "{selector}");
        assert_unchanged(&check(&cluster, &asking("14162Mi")));
        let between = explained(&cluster, asking("14162Mi"));
        assert_says(text(&between["summary"]), &["before 1.14", "13862Mi"]);
    }
    let elsewhere =
        agent("d", "requests: {memory: 300Mi}").spec("template: {spec: {nodeSelector: {team: a}}}");
    assert_eq!(
        memory_of(&check(&[clamping(), xlarge(), elsewhere], &asking("16Gi"))["pod"]),
        ["14162Mi"]
    );
}

#[test]
fn a_warm_slot_is_left_out_where_a_node_pool_takes_the_overflow() {
    let slot = policy(
        "workers",
        "podSelector: {matchLabels: {role: worker}}, nodeSelector: {pool: workers}, warmSlot: {key: warm, value: builds}",
    );
    let (warm, worker) =
        (node("warm", "16Gi").labelled("warm: builds"), asking("1Gi").labelled("role: worker"));
    let overflow = xlarge().spec("template: {metadata: {labels: {pool: workers}}}");
    let entry = check(&[slot.clone(), warm.clone(), overflow], &worker);
    assert_warns(&entry, &["warmSlot cannot be applied", "nodeAffinity"]);
    let spec = &entry["pod"]["spec"];
    assert_eq!(
        [&spec["nodeSelector"], &spec["affinity"]],
        [&json!({"pool": "workers"}), &Value::Null]
    );
    // This NodePool is out of the policy's reach.
    let kept = check(&[slot, warm, xlarge()], &worker);
    assert!(kept["pod"]["spec"]["affinity"]["podAntiAffinity"].is_object());
}

fn machine_deployment(annotations: &str) -> Value {
    let capacity = "capacity.cluster-autoscaler.kubernetes.io";
    object("cluster.x-k8s.io/v1beta1", "MachineDeployment", "big")
        .within("machines")
        .meta(&format!("annotations: {{cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: '3', {capacity}/cpu: '16', {capacity}/memory: 64Gi, {annotations}}}"))
        .spec("template: {metadata: {labels: {node.cluster.x-k8s.io/size: big}}}")
}

#[test]
fn a_group_at_zero_grows_only_for_what_its_annotations_announce() {
    let disk = pod(&["requests: {ephemeral-storage: 1Gi}"]);
    let labelled = asking("1Gi").spec("nodeSelector: {node.cluster.x-k8s.io/size: big}");
    for (pod, annotation, value) in
        [(disk, "ephemeral-disk", "100Gi"), (labelled, "labels", "node.cluster.x-k8s.io/size=big")]
    {
        let key = format!("capacity.cluster-autoscaler.kubernetes.io/{annotation}");
        let entry = explained(&[machine_deployment("")], pod.clone());
        assert_eq!(entry["verdict"], "not-now");
        assert_says(text(&entry["mend"][0]), &[&key]);
        let announced = machine_deployment(&format!("{key}: '{value}'"));
        assert_eq!(explained(&[announced], pod)["verdict"], "after-scale-up");
    }
}

#[test]
fn a_machine_groups_record_gives_its_size_for_as_long_as_the_group_exists() {
    let record = shape("recorded-big", "labels: {podberth.io/machine-group: big}, allocatable: {memory: 63Gi, cpu: 16}, record: {}")
        .labelled("podberth.io/recorded: 'true'");
    let with_group = [clamping(), record.clone(), machine_deployment("")];
    assert_eq!(memory_of(&check(&with_group, &asking("64Gi"))["pod"]), ["63Gi"]);
    assert_eq!(explained(&with_group, pod(&["requests: {cpu: 16}"]))["verdict"], "never");
    assert_eq!(explained(&[record, node("a", "8Gi")], asking("60Gi"))["verdict"], "never");
}

#[test]
fn only_the_last_word_of_the_pools_own_autoscaler_counts() {
    let event = |reason: &str, component: &str, second: u8| {
        object("v1", "Event", reason).within("t").with(&format!(
            "involvedObject: {{kind: Pod, name: p}}, reason: {reason}, message: why, source: {{component: {component}}}, lastTimestamp: '2026-01-01T00:00:0{second}Z'"
        ))
    };
    let declined = || event("FailedScheduling", "karpenter", 2);
    for (events, verdict) in [
        (vec![declined()], "not-now"),
        (vec![declined(), event("Nominated", "karpenter", 1)], "not-now"),
        (vec![declined(), event("Nominated", "karpenter", 3)], "after-scale-up"),
        (vec![event("NotTriggerScaleUp", "cluster-autoscaler", 2)], "after-scale-up"),
    ] {
        let scratch = with_state(&[&[xlarge(), asking("1Gi")][..], &events].concat());
        let entry = scratch.run("explain p -n t --state state.json -o json").exited(0).json();
        assert_eq!(entry[0]["verdict"], verdict, "{events:?}");
    }
}
