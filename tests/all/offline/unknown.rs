//! A pod is shrunk only when it is known not to fit.

use serde_json::{Value, json};

use super::fit::{clamped, fitting};
use super::{assert_denied, assert_unchanged, assert_warns};
use crate::support::assert_says;
use crate::support::objects::*;
use crate::support::process::{Scratch, check, check_with};

pub fn small() -> Value {
    pooled("small", "small", "8Gi")
        .labelled(&format!("team: a, {ZONE}: east-b"))
        .with("status: {allocatable: {nvidia.com/gpu: 1}}")
}

pub fn large(rest: &str) -> Value {
    shape("large", "labels: {agentpool: large, team: a}, allocatable: {memory: 60Gi, cpu: 8, nvidia.com/gpu: 1}").spec(rest)
}

fn record(name: &str, pool: &str, instance_type: &str, memory: &str) -> Value {
    shape(
        name,
        &format!(
            "labels: {{{pool}, {TYPE}: {instance_type}}}, allocatable: {{memory: {memory}, cpu: 8}}, record: {{}}"
        ),
    )
}

fn in_zone(zone: &str, memory: &str) -> Value {
    asking(memory).spec(&format!("nodeSelector: {{{ZONE}: {zone}}}"))
}

#[track_caller]
fn quarter(cluster: &[Value]) -> String {
    let sharing = policy("share", "resources: [{nodeShare: 1/4}]");
    let pod = &check(&[cluster, &[sharing]].concat(), &plain_pod())["pod"];
    pod["spec"]["containers"][0]["resources"]["requests"]["memory"].as_str().unwrap().to_owned()
}

#[test]
fn a_node_that_is_starting_or_draining_hides_nothing() {
    let wanting = pod(&["requests: {memory: 40Gi}, limits: {nvidia.com/gpu: 1}"])
        .spec("nodeSelector: {team: a}");
    let without_gpu = pooled("live", "large", "60Gi").labelled("team: a");
    let whole = without_gpu.clone().with("status: {allocatable: {nvidia.com/gpu: 1}}");
    for live in [
        without_gpu,
        whole.clone().labelled("team: null"),
        whole.tainted("draining=yes:NoSchedule"),
    ] {
        for description in [large(""), large("record: {}")] {
            for mode in ["memory: Clamp", "memory: Deny"] {
                assert_unchanged(&check(
                    &[fitting(mode), small(), live.clone(), description.clone()],
                    &wanting,
                ));
            }
        }
        assert_eq!(clamped(&[small(), live.clone()], &wanting), ["8Gi"]);
        assert_eq!(clamped(&[small(), live, large("maxNodes: 0")], &wanting), ["8Gi"]);
    }
}

#[test]
fn more_taints_are_temporary_and_more_labels_name_pools() {
    let with = |taint: &str| {
        [clamping(), small(), node("big", "60Gi").tainted(&format!("{taint}=:NoSchedule"))]
    };
    for taint in ["cni.istio.io/not-ready", "readiness.k8s.io/gpu", "weave.works/kured-node-reboot"]
    {
        assert_unchanged(&check(&with(taint), &asking("40Gi")));
    }
    assert_unchanged(&check_with(
        &with("example.org/warming"),
        &asking("40Gi"),
        "--transient-taint example.org/*",
    ));
    for (label, flags) in [
        ("kops.k8s.io/instancegroup", ""),
        ("doks.digitalocean.com/node-pool", ""),
        ("mine", "--pool-label mine"),
    ] {
        let cluster = [clamping(), node("a", "8Gi").labelled(&format!("{label}: p"))];
        assert_warns(&check_with(&cluster, &asking("9Gi"), flags), &["on pool p"]);
    }
}

#[test]
fn in_a_zone_where_a_pool_was_never_seen_only_a_near_miss_is_clamped() {
    let live = pooled("live", "large", "60Gi").labelled(&format!("{ZONE}: east-a"));
    assert_eq!(
        clamped(
            &[small(), live.clone(), large("zones: [east-a, east-b], record: {}")],
            &in_zone("east-b", "32Gi")
        ),
        ["32Gi"]
    );
    for unsure in [live, large("zones: [east-a], record: {}")] {
        let entry = check(&[clamping(), small(), unsure.clone()], &in_zone("east-b", "32Gi"));
        assert_unchanged(&entry);
        assert_warns(&entry, &["pool large has the room, and may grow in a zone"]);
        assert_unchanged(&check(
            &[fitting("memory: Deny"), small(), unsure.clone()],
            &in_zone("east-b", "32Gi"),
        ));
        assert_eq!(clamped(&[small(), unsure.clone()], &in_zone("east-b", "9Gi")), ["8Gi"]);
        assert_eq!(clamped(&[small(), unsure], &in_zone("east-b", "99Gi")), ["8Gi"]);
    }
    assert_eq!(clamped(&[small(), large("zones: [east-a]")], &in_zone("east-b", "32Gi")), ["8Gi"]);
}

#[test]
fn a_label_that_a_shape_leaves_out_or_a_size_that_is_not_reported_is_unknown() {
    let on_linux = asking("32Gi").spec("nodeSelector: {kubernetes.io/os: linux}");
    let small = small().labelled("kubernetes.io/os: linux");
    assert_warns(
        &check(&[clamping(), small.clone(), large("")], &on_linux),
        &["left as it is", "its description leaves out"],
    );
    assert_warns(
        &check(&[clamping(), small, node("new", "0")], &asking("32Gi")),
        &["node new has not reported its size"],
    );
}

#[test]
fn a_gated_pod_may_be_given_any_toleration_that_is_not_reserved() {
    let spot = node("spot", "60Gi").tainted("spot=true:NoSchedule");
    let gated = |memory| asking(memory).spec("schedulingGates: [{name: queue}]");
    assert_eq!(clamped(&[small(), spot.clone()], &gated("32Gi")), ["32Gi"]);
    assert_eq!(clamped(&[small(), spot.clone()], &gated("70Gi")), ["60Gi"]);
    let reserving = policy("r", "reservedTaints: [spot]");
    assert_eq!(clamped(&[small(), spot.clone(), reserving.clone()], &gated("32Gi")), ["8Gi"]);
    let allowing = reserving.spec("allowedTolerations: [{key: spot, operator: Exists}]");
    assert_eq!(clamped(&[small(), spot, allowing], &gated("32Gi")), ["32Gi"]);
}

#[test]
fn a_second_pass_starts_from_the_original_unless_someone_else_changed_it() {
    let cluster = [clamping(), small(), node("spot", "60Gi").tainted("spot=true:NoSchedule")];
    let tolerating = |pod: Value| pod.spec("tolerations: [{key: spot, operator: Exists}]");
    let first =
        |memory| check(&cluster, &pod(&[&format!("limits: {{memory: {memory}}}")]))["pod"].take();
    let second = check(&cluster, &tolerating(first("32Gi")));
    assert_eq!(memory_of(&second["pod"]), ["32Gi/32Gi"]);
    assert_eq!(second["pod"]["metadata"]["annotations"], json!({}));
    assert_warns(&second, &["back up to 32Gi"]);
    assert_eq!(memory_of(&check(&cluster, &tolerating(first("70Gi")))["pod"]), ["60Gi/60Gi"]);

    let mut changed = tolerating(first("32Gi"));
    changed["spec"]["containers"][0]["resources"]["requests"]["memory"] = "2Gi".into();
    assert_unchanged(&check(&cluster, &changed));

    let forged = first("32Gi");
    assert_denied(&check(&[fitting("memory: Deny"), small()], &forged), &["32Gi"]);
    let capped =
        [clamping(), node("big", "60Gi"), limit_range("type: Container, max: {memory: 10Gi}")];
    assert_unchanged(&check(&capped, &forged));
    let forced = [policy("p", "resources: [{limits: {memory: 8Gi}}]"), node("big", "60Gi")];
    assert_unchanged(&check(&forced, &forged));
}

#[test]
fn with_no_known_bound_there_is_no_clamp_and_a_warning_says_why() {
    let auto = node("auto", "6Gi").labelled("cloud.google.com/gke-nodepool: nap-e2-1x9q");
    let class = object("resource.k8s.io/v1", "DeviceClass", "gpu")
        .spec("extendedResourceName: nvidia.com/gpu");
    let dedicated =
        asking("32Gi").spec("nodeSelector: {team: a}, tolerations: [{key: team, value: a}]");
    for (other, pod, flags, why) in [
        (small(), asking("32Gi").spec("schedulerName: fargate-scheduler"), "", "Fargate"),
        (small(), asking("32Gi").labelled("eks.amazonaws.com/fargate-profile: p"), "", "Fargate"),
        (
            small(),
            asking("32Gi").spec("resourceClaims: [{name: gpu}]"),
            "",
            "dynamic resource allocation",
        ),
        (
            class,
            pod(&["limits: {memory: 32Gi, nvidia.com/gpu: 1}"]),
            "",
            "dynamic resource allocation",
        ),
        (auto.clone(), asking("32Gi"), "", "GKE"),
        (auto.clone(), dedicated, "", "GKE"),
        (
            small(),
            asking("32Gi").spec("nodeSelector: {cloud.google.com/compute-class: big}"),
            "",
            "GKE",
        ),
        (small(), asking("32Gi"), "--open-ended-pool sm*", "pool small is open-ended"),
    ] {
        let entry = check_with(&[clamping(), small(), other], &pod, flags);
        assert_unchanged(&entry);
        assert_warns(&entry, &[why]);
    }
    assert_eq!(clamped(&[small()], &asking("32Gi").spec("schedulerName: hub")), ["8Gi"]);
    assert_eq!(clamped(&[small(), auto], &asking("32Gi").spec("nodeSelector: {team: a}")), ["8Gi"]);
}

#[test]
fn one_crowded_node_sets_nobodys_size() {
    let pinned = agent("cache", "requests: {memory: 15Gi}")
        .spec("template: {spec: {nodeSelector: {kubernetes.io/hostname: a}}}");
    let cluster =
        [pooled("a", "p", "16Gi"), pooled("b", "p", "16Gi"), pooled("c", "p", "16Gi"), pinned];
    assert_eq!(clamped(&cluster, &asking("17Gi")), ["16Gi"]);
    assert_eq!(quarter(&cluster), "4Gi");
    let typed = |name, memory| pooled(name, "p", memory).labelled(&format!("{TYPE}: {name}"));
    assert_eq!(
        clamped(
            &[typed("a", "10000Mi"), typed("b", "9500Mi"), typed("c", "9499Mi")],
            &asking("17Gi")
        ),
        ["9500Mi"]
    );
}

#[test]
fn a_record_yields_to_what_is_declared_and_to_what_came_later() {
    let karpenter = "karpenter.sh/nodepool: k";
    let declared =
        shape("k", &format!("labels: {{{karpenter}}}, allocatable: {{memory: 64Gi, cpu: 16}}"));
    assert_eq!(quarter(&[declared.clone(), record("r", karpenter, "t3.small", "2Gi")]), "16Gi");
    assert_eq!(
        clamped(&[declared, record("r", karpenter, "huge", "303Gi")], &asking("500Gi")),
        ["64Gi"]
    );

    let old = record("old", "agentpool: p", "small", "16Gi")
        .spec("record: {emptySince: '2026-01-01T00:00:00Z'}");
    assert_eq!(quarter(std::slice::from_ref(&old)), "4Gi");
    assert_eq!(
        quarter(&[old.clone(), pooled("a", "p", "128Gi").labelled(&format!("{TYPE}: big"))]),
        "32Gi"
    );
    assert_eq!(quarter(&[old, record("new", "agentpool: p", "big", "128Gi")]), "32Gi");
}

#[test]
fn a_record_beats_an_estimate_and_an_estimate_says_that_it_is_one() {
    let machine = shape(
        "m",
        "labels: {agentpool: p}, machine: {provider: aks, memory: 16Gi, cpu: 2, maxPods: 50}",
    );
    let entry = check(&[clamping(), machine.clone()], &asking("16Gi"));
    assert_eq!(memory_of(&entry["pod"]), ["14005Mi"]);
    assert_warns(&entry, &["on declared pool p (estimated)"]);
    let entry = check(
        &[clamping(), machine.clone(), record("r", "agentpool: p", "e2", "14800Mi")],
        &asking("16Gi"),
    );
    assert_eq!(
        entry["warnings"],
        json!(["podberth: memory 16Gi -> 14800Mi: 14800Mi allocatable on declared pool p (e2)"])
    );
    assert_eq!(
        clamped(&[machine, record("r", "agentpool: p", "tiny", "2Gi")], &asking("16Gi")),
        ["14005Mi"]
    );
}

#[test]
fn a_next_node_is_charged_what_its_pools_nodes_are_and_one_zones_daemons() {
    let selecting = |name, label: &str| {
        agent(name, "requests: {memory: 1Gi}")
            .spec(&format!("template: {{spec: {{nodeSelector: {{{label}}}}}}}"))
    };
    let live = pooled("live", "large", "60Gi").labelled("kubernetes.io/os: linux");
    assert_eq!(
        clamped(&[live, large(""), selecting("logs", "kubernetes.io/os: linux")], &asking("60Gi")),
        ["59Gi"]
    );
    let zonal = ["a", "b", "c"].map(|zone| selecting(zone, &format!("{ZONE}: {zone}")));
    assert_eq!(clamped(&[&zonal[..], &[large("")]].concat(), &asking("60Gi")), ["59Gi"]);
}

#[test]
fn volumes_narrow_the_candidates() {
    let with_disk = asking("32Gi").spec(&mounting("home"));
    let run = |objects: &[Value]| {
        clamped(&[&[small(), large("zones: [east-a]")], objects].concat(), &with_disk).remove(0)
    };
    assert_eq!(run(&disk("home", "east-b")), "8Gi");
    assert_eq!(run(&disk("home", "east-a")), "32Gi");
    assert_eq!(run(&[]), "32Gi");
    let [volume, claim] = disk("home", "east-b");
    let labelled = |zones| {
        volume
            .clone()
            .spec("nodeAffinity: null")
            .labelled(&format!("failure-domain.beta.kubernetes.io/zone: {zones}"))
    };
    assert_eq!(run(&[labelled("east-b"), claim.clone()]), "8Gi");
    assert_eq!(run(&[labelled("east-a__east-b"), claim.clone()]), "32Gi");
    let class = object("storage.k8s.io/v1", "StorageClass", "b").with(&format!(
        "allowedTopologies: [{{matchLabelExpressions: [{{key: {ZONE}, values: [east-b]}}]}}]"
    ));
    assert_eq!(run(&[class, claim.spec("volumeName: null, storageClassName: b")]), "8Gi");
}

#[test]
fn trim_takes_only_a_near_miss() {
    let run = |fit, memory| check(&[fitting(fit), node("a", "6Gi")], &asking(memory));
    assert_eq!(memory_of(&run("memory: Trim", "8Gi")["pod"]), ["6Gi"]);
    assert_unchanged(&run("memory: Trim", "8193Mi"));
    assert_warns(
        &run("memory: Trim", "8193Mi"),
        &["would lose 26%", "at most 25%", "8193Mi is more than 6Gi"],
    );
    assert_eq!(memory_of(&run("memory: Trim, maxShrinkPercent: 50", "12Gi")["pod"]), ["6Gi"]);
    assert_unchanged(&run("memory: Trim, maxShrinkPercent: 10", "7Gi"));
    let labelled = [namespace("t", "podberth.io/fit: trim"), node("a", "6Gi")];
    assert_eq!(memory_of(&check(&labelled, &asking("7Gi"))["pod"]), ["6Gi"]);
}

#[test]
fn a_label_that_differs_on_every_node_splits_no_pool_and_can_still_be_selected() {
    let nodes = [("a", "8200Mi"), ("b", "8190Mi"), ("c", "8180Mi")]
        .map(|(name, memory)| node(name, memory).labelled(&format!("example.org/node: id-{name}")));
    assert_eq!(clamped(&nodes, &asking("9Gi")), ["8180Mi"]);
    assert_eq!(
        clamped(&nodes, &asking("9Gi").spec("nodeSelector: {example.org/node: id-b}")),
        ["8190Mi"]
    );
}

#[test]
fn capacity_says_where_settled_nodes_contradict_their_shape() {
    let scratch = Scratch::new();
    scratch.list(
        "state.json",
        &[large(""), pooled("live", "large", "30Gi").tainted("a=b:NoSchedule")],
    );
    assert_says(
        &scratch.run("capacity --state state.json").exited(0).stdout,
        &[
            "large has memory 60Gi, and its nodes have 30Gi",
            "nvidia.com/gpu 1",
            "the label team=a",
            "lacks the taint a=b:NoSchedule",
        ],
    );
}

#[test]
fn a_pool_that_has_had_no_node_may_get_the_labels_that_its_platform_adds() {
    let selecting = |key: &str| asking("40Gi").spec(&format!("nodeSelector: {{{key}: x}}"));
    for key in ["iam.gke.io/gke-metadata-server-enabled", "node-role.kubernetes.io/worker"] {
        let small = small().labelled(&format!("{key}: x"));
        let entry = check(&[clamping(), small.clone(), large("")], &selecting(key));
        assert_unchanged(&entry);
        assert_warns(&entry, &["declared pool large has the room, and may have a label"]);
        let has_had_one = pooled("live", "large", "60Gi");
        assert_eq!(clamped(&[small, large(""), has_had_one], &selecting(key)), ["8Gi"]);
    }
    for key in ["example.org/own", "cloud.google.com/gke-spot"] {
        assert_eq!(
            clamped(&[small().labelled(&format!("{key}: x")), large("")], &selecting(key)),
            ["8Gi"]
        );
    }

    let [volume, claim] = disk("data", "x");
    let volume = volume.spec(&format!(
        "nodeAffinity: {{required: {{nodeSelectorTerms: [{}]}}}}",
        term("region", "In", "x")
    ));
    let cluster = [small().labelled("region: x"), large(""), volume, claim];
    assert_eq!(clamped(&cluster, &asking("40Gi").spec(&mounting("data"))), ["40Gi"]);

    let key = "iam.gke.io/gke-metadata-server-enabled";
    let provisioned = node("nap", "4Gi")
        .labelled("cloud.google.com/gke-nodepool: nap-1")
        .tainted("a=b:NoSchedule");
    assert_eq!(
        clamped(&[small().labelled(&format!("{key}: x")), provisioned], &selecting(key)),
        ["40Gi"]
    );
}

#[test]
fn a_node_of_a_new_type_that_has_no_size_yet_may_be_large() {
    let with = |instance_type: &str| {
        let joining = object("v1", "Node", "new")
            .labelled(&format!("agentpool: small, {TYPE}: {instance_type}"));
        clamped(&[small().labelled(&format!("{TYPE}: known")), joining], &asking("40Gi"))
    };
    assert_eq!([with("known"), with("other")], [["8Gi"], ["40Gi"]]);
}

#[test]
fn the_taint_of_an_eks_update_is_temporary() {
    let with = |value: &str| {
        let old = pooled("old", "large", "60Gi")
            .tainted(&format!("eks.amazonaws.com/nodegroup={value}:NoSchedule"));
        clamped(&[small(), old], &asking("40Gi"))
    };
    assert_eq!([with("unschedulable"), with("large")], [["40Gi"], ["8Gi"]]);
}
