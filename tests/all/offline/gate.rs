//! `check` and `test` as a CI gate: operators' kinds, and what is skipped.

use serde_json::{Value, json};

use crate::support::assert_says;
use crate::support::objects::*;
use crate::support::process::{check_all, with_state};

fn custom(api_version: &str, kind: &str, spec: &str) -> Value {
    let template = json!({"spec": asking("9Gi")["spec"]}).to_string();
    object(api_version, kind, "x").within("t").spec(&spec.replace("TEMPLATE", &template))
}

#[test]
fn every_template_is_found_with_its_operators_labels() {
    let objects = [
        custom("keda.sh/v1alpha1", "ScaledJob", "jobTargetRef: {template: TEMPLATE}"),
        custom(
            "ray.io/v1",
            "RayCluster",
            "headGroupSpec: {template: TEMPLATE}, workerGroupSpecs: [{groupName: gpu, template: TEMPLATE}]",
        ),
        custom(
            "jobset.x-k8s.io/v1alpha2",
            "JobSet",
            "replicatedJobs: [{name: driver, template: {spec: {template: TEMPLATE}}}]",
        ),
        custom(
            "kubeflow.org/v1",
            "PyTorchJob",
            "pytorchReplicaSpecs: {Master: {template: TEMPLATE}}",
        ),
        custom("kyverno.io/v1", "ClusterPolicy", "rules: [{validate: {pattern: TEMPLATE}}]"),
    ];
    let entries = check_all(&[clamping(), node("a", "8Gi")], &objects, "");
    let expected = [
        ("scaledjob.keda.sh/name", "x"),
        ("ray.io/node-type", "head"),
        ("ray.io/group", "gpu"),
        ("jobset.sigs.k8s.io/replicatedjob-name", "driver"),
        ("training.kubeflow.org/replica-type", "master"),
    ];
    assert_eq!(entries.len(), expected.len());
    for (entry, (label, value)) in entries.iter().zip(expected) {
        assert_eq!(entry["pod"]["metadata"]["labels"][label], value);
        assert_eq!(memory_of(&entry["pod"]), ["8Gi"]);
    }
}

#[test]
fn what_is_skipped_is_named_and_can_fail_the_gate() {
    let scratch = with_state(&[namespace("t", ""), node("a", "8Gi")]);
    let spark = custom("sparkoperator.k8s.io/v1beta2", "SparkApplication", "driver: {memory: 9g}");
    scratch.list("app.json", &[spark, asking("9Gi"), clamping()]);
    let check = |flags| scratch.run(&format!("check app.json --state state.json {flags}"));
    let passed = check("--fail-on warning --hide-unchanged").exited(0);
    assert_says(
        &passed.stderr,
        &[
            "SparkApplication t/x is not judged",
            "Namespace t is not used",
            "Pod t/p will never fit",
        ],
    );
    assert_eq!(
        passed.stdout,
        "1 pod: 0 changed, 0 denied, 0 with a warning, 1 that will never fit; 1 object skipped\n"
    );
    for flags in ["--fail-on skipped", "--fail-on never-fits", "--with app.json --fail-on warning"]
    {
        check(flags).exited(1);
    }
    check("--with app.json --fail-on never-fits").exited(0);

    let suite = object("podberth.io/v1", "TestSuite", "s")
        .with("state: [state.json], cases: [{name: c, file: app.json, expect: {allowed: true}}]");
    scratch.write("suite.json", suite.to_string());
    assert_says(&scratch.run("test suite.json").exited(0).stdout, &["1 object not judged"]);
    assert_says(
        &scratch.run("test suite.json --fail-on skipped").exited(1).stderr,
        &["SparkApplication t/x"],
    );
}

#[test]
fn a_template_that_is_not_the_whole_story_counts_as_skipped() {
    let scratch = with_state(&[namespace("t", ""), node("a", "16Gi")]);
    let spark = |spec| custom("sparkoperator.k8s.io/v1beta2", "SparkApplication", spec);
    let mut bundle = object("template.openshift.io/v1", "Template", "x").within("t");
    bundle["objects"] =
        json!([workload("Deployment", "web", &plain_pod()), spark("executor: {memory: 40g}")]);
    for object in [spark("driver: {template: TEMPLATE}, executor: {memory: 40g}"), bundle] {
        scratch.list("app.json", &[object]);
        let output = scratch.run("check app.json --state state.json --fail-on skipped").exited(1);
        assert_says(&output.stderr, &["t/x is not judged in full: the pods of a SparkApplication"]);
    }
}
