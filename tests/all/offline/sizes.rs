use serde_json::Value;

use super::{assert_unchanged, assert_warns};
use crate::support::objects::*;
use crate::support::process::check;

fn rule(fields: &str) -> Value {
    policy("sizes", &format!("resources: [{{{fields}}}]"))
}

#[test]
fn forced_and_default_values_keep_the_pod_valid() {
    for (fields, own, expected) in [
        ("requests: {memory: 4Gi}", "requests: {memory: 1Gi}, limits: {memory: 2Gi}", "4Gi/4Gi"),
        ("requests: {memory: 1Gi}", "limits: {memory: 2Gi}", "1Gi/2Gi"),
        ("limits: {memory: 1Gi}", "requests: {memory: 2Gi}", "1Gi/1Gi"),
        ("limits: {memory: 4Gi}", "limits: {memory: 1Gi}", "1Gi/4Gi"),
        ("defaultRequests: {memory: 1Gi}", "", "1Gi"),
        ("defaultRequests: {memory: 1Gi}", "limits: {memory: 512Mi}", "512Mi/512Mi"),
        ("defaultLimits: {memory: 1Gi}", "requests: {memory: 2Gi}", "2Gi/2Gi"),
        ("defaultLimits: {memory: 2Gi}", "", "2Gi/2Gi"),
        ("containers: [other], requests: {memory: 1Gi}", "", ""),
    ] {
        assert_eq!(
            memory_of(&check(&[rule(fields)], &pod(&[own]))["pod"]),
            [expected],
            "{fields} on {own}"
        );
    }
    let entry =
        check(&[rule("requests: {nvidia.com/gpu: 1}")], &pod(&["limits: {nvidia.com/gpu: 4}"]));
    assert_eq!(sizes_of(&entry["pod"], "nvidia.com/gpu"), ["1/1"]);
    assert_unchanged(&check(&[rule("requests: {memory: 1536Mi}")], &asking("1.5Gi")));
}

#[test]
fn the_strongest_source_wins_each_field() {
    let own = pod_policy("own", "priority: 9, resources: [{requests: {memory: 8Gi, cpu: 1}}]");
    let result = &check(&[own, rule("limits: {memory: 2Gi}")], &plain_pod())["pod"];
    assert_eq!([memory_of(result), sizes_of(result, "cpu")], [["2Gi/2Gi"], ["1"]]);
    let forcing = |name, memory| rule(&format!("requests: {{memory: {memory}}}")).named(name);
    assert_eq!(
        memory_of(&check(&[forcing("a", "1Gi"), forcing("b", "2Gi")], &plain_pod())["pod"]),
        ["2Gi"]
    );
    assert_eq!(
        memory_of(
            &check(&[forcing("a", "1Gi").spec("priority: 1"), forcing("b", "2Gi")], &plain_pod())["pod"]
        ),
        ["1Gi"]
    );
}

#[test]
fn a_defaulted_pod_level_request_follows_a_forced_one() {
    let capped = asking("2Gi").spec("resources: {limits: {memory: 8Gi}}");
    for forced in ["1Gi", "3Gi"] {
        let entry = check(&[rule(&format!("requests: {{memory: {forced}}}"))], &capped);
        assert_eq!(entry["pod"]["spec"]["resources"]["requests"]["memory"], forced);
    }
}

#[test]
fn what_would_be_refused_is_left_undone() {
    let entry = check(
        &[rule("requests: {memory: 4Gi}"), limit_range("type: Container, max: {memory: 2Gi}")],
        &asking("1Gi"),
    );
    assert_unchanged(&entry);
    assert_warns(&entry, &["ClusterPodPolicy/sizes", "LimitRange limits has a maximum of 2Gi"]);
    let entry = check(
        &[rule("requests: {memory: 4Gi}")],
        &asking("1Gi").spec("resources: {limits: {memory: 2Gi}}"),
    );
    assert_unchanged(&entry);
    assert_warns(&entry, &["4Gi", "2Gi"]);
}

#[test]
fn a_forced_limit_stays_through_a_clamp_unless_the_request_is_forced_too() {
    let run = |fields| {
        memory_of(&check(&[clamping(), node("a", "8Gi"), rule(fields)], &asking("14Gi"))["pod"])
    };
    assert_eq!(run("limits: {memory: 14Gi}"), ["8Gi/14Gi"]);
    assert_eq!(run("limits: {memory: 14Gi}, requests: {memory: 14Gi}"), ["8Gi/8Gi"]);
}

#[test]
fn a_share_is_of_the_smallest_candidate_less_the_sidecars() {
    let cluster = [
        rule("containers: [c0], nodeShare: 1/4"),
        sized_node("a", "16Gi", "4"),
        sized_node("b", "64Gi", "16"),
    ];
    let notebook = || pod(&["", "requests: {memory: 64Mi, cpu: 100m}"]);
    let result = &check(&cluster, &notebook())["pod"];
    assert_eq!(
        [memory_of(result), sizes_of(result, "cpu")],
        [["4032Mi/4032Mi", "64Mi"], ["900m", "100m"]]
    );

    let picking = |share| {
        check(
            &cluster,
            &notebook().meta(&format!("annotations: {{podberth.io/node-share: {share}}}")),
        )
    };
    assert_eq!(memory_of(&picking("1/8")["pod"])[0], "1984Mi/1984Mi");
    for share in ["1/2", "1/0", "half"] {
        assert_eq!(memory_of(&picking(share)["pod"])[0], "4032Mi/4032Mi");
        assert_warns(&picking(share), &["podberth.io/node-share is ignored", share]);
    }
    let with_init = notebook()
        .spec(&format!("initContainers: [{}]", container("i", "requests: {memory: 10Gi}")));
    assert_eq!(memory_of(&check(&cluster, &with_init)["pod"])[0], "4Gi");
    assert_warns(&check(&cluster[..1], &notebook()), &["nodeShare 1/4 was not applied"]);
}

#[test]
fn a_share_is_of_a_node_that_has_the_cpu_that_a_stronger_rule_forces() {
    let rules = policy("p", "resources: [{nodeShare: 1/4}, {requests: {cpu: 6}}]");
    let cluster = [rules, sized_node("a", "16Gi", "4"), sized_node("b", "64Gi", "16")];
    assert_eq!(memory_of(&check(&cluster, &plain_pod())["pod"]), ["16Gi/16Gi"]);
}

#[test]
fn a_share_warns_of_a_mere_record_and_of_a_second_share() {
    let old =
        shape("r", "labels: {agentpool: old}, allocatable: {memory: 8Gi, cpu: 4}, record: {}");
    let beside_a_node =
        check(&[rule("nodeShare: 1/2"), node("a", "64Gi"), old.clone()], &plain_pod());
    assert_eq!(memory_of(&beside_a_node["pod"]), ["32Gi/32Gi"]);
    let entry = check(&[rule("nodeShare: 1/2"), old], &plain_pod());
    assert_eq!(memory_of(&entry["pod"]), ["4Gi/4Gi"]);
    assert_warns(&entry, &["recorded pool old"]);

    let two = policy(
        "p",
        "resources: [{containers: [c0], nodeShare: 1/2}, {containers: [c1], nodeShare: 1/8}]",
    );
    let entry = check(&[two, node("a", "64Gi")], &pod(&["", ""]));
    assert_eq!(memory_of(&entry["pod"]), ["4Gi/4Gi"; 2]);
    assert_warns(&entry, &["1/2 is left out", "split 1/8"]);
}
