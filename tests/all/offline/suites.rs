//! `podberth test`

use serde_json::json;

use crate::support::assert_says;
use crate::support::objects::*;
use crate::support::process::{Output, Scratch};

fn run(cases: &str, flags: &str) -> Output {
    let scratch = Scratch::new();
    let policies = [
        policy("reserve", "namespaceSelector: null, reservedTaints: [customer]"),
        policy("idle", "namespaceSelector: null"),
    ];
    let project = namespace("t", "podberth.io/fit: clamp, dedicated.podberth.io/customer: c1");
    scratch.list(
        "ci/state.json",
        &[&policies[..], &[project, customer_node("a", "c1"), node("b", "1Gi")]].concat(),
    );
    scratch.list("ci/large.json", &[asking("20Gi")]);
    scratch.write(
        "ci/suite.yaml",
        format!(
            "apiVersion: podberth.io/v1\nkind: TestSuite\nstate: [state.json]\ncases: [{cases}]\n"
        ),
    );
    scratch.run(&format!("test . {flags}"))
}

fn large(expect: &str) -> String {
    format!("{{name: 'a <large> pod', file: large.json, expect: {{{expect}}}}}")
}

#[test]
fn right_expectations_pass() {
    let cases = [
        large("pools: [a], warnings: [20Gi -> 16Gi], pod: {spec: {tolerations: [{value: c1}], imagePullSecrets: [], affinity: {nodeAffinity: {}}, nodeSelector: {disk: null}, containers: [{resources: {requests: {memory: 16384Mi}}}]}}"),
        "{name: elsewhere, file: large.json, namespace: default, expect: {unchanged: true, warnings: []}}".to_owned(),
        "{name: trespass, object: {spec: {nodeName: a, containers: [{name: c}]}}, expect: {message: reserves}}".to_owned(),
    ];
    assert_says(
        &run(&cases.join(","), "").exited(0).stdout,
        &["No case exercised: ClusterPodPolicy/idle\n3 passed, 0 failed"],
    );
    let filtered = run(&cases.join(","), "--filter else -o json").exited(0).json();
    assert_eq!(
        (&filtered["passed"], &filtered["unexercisedPolicies"][1]),
        (&json!(1), &json!("ClusterPodPolicy/reserve"))
    );
}

#[test]
fn each_wrong_expectation_fails_with_a_diff() {
    for (expect, diff) in [
        (
            "pod: {spec: {containers: [{name: c0, resources: {requests: {memory: 15Gi}}}]}}",
            "-         memory: 15Gi\n+         memory: 16Gi",
        ),
        ("pod: {spec: {tolerations: []}}", "+   - effect: NoExecute"),
        ("pod: {spec: {nodeSelector: {disk: ssd}}}", "-     disk: ssd"),
        ("pod: {spec: {nodeSelector: {customer: null}}}", "+     customer: c1"),
        ("pod: {spec: {securityContext: {runAsUser: 1}}}", "-     runAsUser: 1"),
        ("allowed: false", "+ allowed"),
        ("message: too large", "- denied: ...too large..."),
        ("warnings: []", "+ podberth: memory 20Gi -> 16Gi"),
        ("warnings: [cpu]", "- ...cpu..."),
        ("unchanged: true", "+     customer: c1"),
        ("pools: [a, b]", "  a\n- b"),
    ] {
        assert_says(
            &run(&large(expect), "").exited(1).stdout,
            &["FAIL a <large> pod", diff, "0 passed, 1 failed"],
        );
    }
    let xml = run(&large("unchanged: true"), "-o junit").exited(1).stdout;
    assert_says(&xml, &[r#"tests="1" failures="1""#, r#"name="a &lt;large&gt; pod"><failure"#]);
}

#[test]
fn a_suite_that_could_not_fail_is_an_error() {
    for (cases, flags, cause) in [
        (large("alowed: true"), "", "cases[0].expect.alowed"),
        (large(""), "", "expects nothing"),
        (large("pod: {spec: {nodeSelecter: {}}}"), "", "`nodeSelecter` is expected to be empty"),
        (large("pod: {spec: {containers: [{resorces: null}]}}"), "", "`resorces`"),
        (large("pod: {}"), "", "would match anything"),
        (
            large("allowed: true").replace("file:", "namespace: tt, file:"),
            "",
            "namespace tt is not in",
        ),
        (large("allowed: true").replace("large.json", "absent.json"), "", "absent.json"),
        (large("allowed: true"), "--filter nothing", "no case matches"),
        (large("allowed: true"), "ci/state.json", "there is no TestSuite"),
        (String::new(), "", "cases: there is none"),
    ] {
        assert_says(&run(&cases, flags).exited(2).stderr, &[cause]);
    }
}
