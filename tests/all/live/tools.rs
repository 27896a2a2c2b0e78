//! Each well-known tool's next attempt grows, and its other work does not.

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::kubelet::report_kill;
use crate::support::objects::*;
use crate::support::{ROOT, assert_says, eventually, text};

/// A pod that was killed at 32Mi, the next attempt at its work, and a pod that does other work.
struct Attempts {
    tool: &'static str,
    killed: Value,
    retry: Value,
    other: Value,
}

/// From a pod's metadata, in which RUN stands for what differs between runs and WORK for the kind of work.
fn shaped_like(tool: &'static str, metadata: &str, container: &str, image: &str) -> Attempts {
    let pod = |run: &str, work: &str| {
        let filled = |text: &str| text.replace("RUN", run).replace("WORK", work);
        let mut pod = sized("32Mi", "32Mi")
            .named(&filled("p-RUN"))
            .meta(&filled(metadata))
            .spec("restartPolicy: Never");
        pod["spec"]["containers"][0]["name"] = filled(container).into();
        pod["spec"]["containers"][0]["image"] = filled(image).into();
        pod
    };
    Attempts {
        tool,
        killed: pod("x7k2p", "small"),
        retry: pod("b9z4q", "small"),
        other: pod("c5d6f", "large"),
    }
}

fn owner(kind: &str, name: &str) -> String {
    format!(
        "ownerReferences: [{{apiVersion: example.org/v1, kind: {kind}, name: {name}, uid: u, controller: true}}]"
    )
}

/// The pods that the real tools made.
fn recorded(tool: &'static str) -> Attempts {
    let file = std::fs::read_to_string(format!("{ROOT}/tests/fixtures/tools/{tool}.json")).unwrap();
    let pods: Value = serde_json::from_str(&file).unwrap();
    let [killed, retry, other] = ["killed", "retry", "other"].map(|role| pods[role].clone());
    Attempts { tool, killed, retry, other }
}

fn all() -> Vec<Attempts> {
    let by_labels = |tool, labels: &str| {
        shaped_like(tool, &format!("labels: {{{labels}}}"), "main", "one-image")
    };
    let argo = |tool, workflow: &str| {
        let metadata = format!(
            "labels: {{workflows.argoproj.io/workflow: {workflow}}}, annotations: {{workflows.argoproj.io/node-name: '{workflow}[0].step(1)'}}"
        );
        shaped_like(tool, &metadata, "main", "one-image")
    };
    let mut airflow_operator = by_labels(
        "airflow-operator",
        "dag_id: d, task_id: t, run_id: RUN, kubernetes_pod_operator: 'True'",
    );
    airflow_operator.other = airflow_operator
        .other
        .labelled("kubernetes_pod_operator: null, kubernetes_executor: 'True'");
    let mut all = Vec::from(["dagster", "prefect", "dask", "snakemake"].map(recorded));
    all.extend([
        shaped_like("nextflow", "name: nf-RUN, labels: {nextflow.io/processName: WORK, nextflow.io/runName: RUN}", "nf-RUN", "one-image"),
        shaped_like("flyte", "name: RUN-n0-0, labels: {project: p, domain: d, task-name: WORK, execution-id: RUN}", "RUN-n0-0", "one-image"),
        shaped_like("keda", &format!("labels: {{scaledjob.keda.sh/name: WORK}}, {}", owner("Job", "WORK-RUN")), "main", "one-image"),
        by_labels("spark", "spark-app-name: WORK, spark-role: executor, spark-app-selector: RUN"),
        by_labels("spark-operator", "sparkoperator.k8s.io/app-name: WORK-RUN, spark-role: driver"),
        by_labels("ray", "ray.io/cluster: train-RUN, ray.io/group: WORK"),
        shaped_like("argo-rollouts", &format!("labels: {{rollouts-pod-template-hash: RUN}}, {}", owner("ReplicaSet", "WORK-RUN")), "main", "one-image"),
        shaped_like("github-workflow", "name: ci-runner-RUN-workflow, labels: {runner-pod: ci-runner-RUN}", "job", "example.org/WORK:RUN"),
        by_labels("github-runner", "actions.github.com/scale-set-name: WORK, pod-template-hash: RUN"),
        by_labels("airflow", "dag_id: d, task_id: WORK, run_id: RUN"),
        airflow_operator,
        argo("argo-workflows", "train-WORK-RUN"),
        argo("argo-dotted", "v1.2-WORK-RUN"),
        by_labels("tekton", "tekton.dev/pipeline: ci, tekton.dev/pipelineTask: WORK, tekton.dev/taskRun: RUN"),
        by_labels("jupyterhub", "hub.jupyter.org/username: WORK"),
        shaped_like("gitlab", "annotations: {project.runner.gitlab.com/id: '7', job.runner.gitlab.com/name: WORK, job.runner.gitlab.com/id: RUN}", "build", "one-image"),
        shaped_like("unlisted", &owner("Job", "made-up-RUN"), "main", "example.org/WORK:RUN"),
    ]);
    all
}

#[test]
fn with_the_label_alone_each_tools_next_attempt_grows_and_its_other_work_does_not() {
    needs_tools!();
    // With no garbage collector, a pod may name an owner that does not exist.
    let mut cluster = Cluster::new("");
    cluster.stop_controllers();
    let api = &cluster.api;
    api.create(&node("a", "8Gi"));
    let all = all();
    all.iter().for_each(|one| drop(api.create(&namespace(one.tool, "podberth.io/sizing: grow"))));
    let _podberth = cluster.podberth();
    for Attempts { tool, killed, retry, other } in all {
        let killed = api.create(&killed.within(tool).spec("nodeName: a"));
        report_kill(api, &killed, "Failed", 1);
        // Snakemake asks for 32M.
        let grown = if tool == "snakemake" { "62Mi" } else { "64Mi" };
        assert_says(&cluster.told(&killed, "OutOfMemory"), &[&format!("gets {grown}")]);
        api.delete(&killed);
        let next = |pod: &Value| (tool, memory_of(&api.dry_run(&pod.clone().within(tool)).json()));
        eventually((tool, vec![format!("{grown}/{grown}")]), || next(&retry));
        assert_eq!(next(&other), (tool, memory_of(&other)));
    }
}

#[test]
fn any_legal_name_label_or_image_fits_a_record_and_no_image_is_named() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    api.create_all(&[namespace("t", "podberth.io/sizing: grow"), node("a", "8Gi")]);
    let _podberth = cluster.podberth();
    let own = || sized("32Mi", "32Mi").spec("nodeName: a, restartPolicy: Never");
    let mut odd_text = own().named("odd");
    odd_text["metadata"]["annotations"] =
        json!({"job.runner.gitlab.com/name": "\u{1b}[31m'\"{}\n日本語 ".repeat(2000)});
    let mut long = own().named(&["n"; 127].join("."));
    long["spec"]["containers"][0]["name"] = "c".repeat(63).into();
    long["spec"]["containers"][0]["image"] =
        format!("secret.example.org/{}", "é/".repeat(2000)).into();
    let labelled = own()
        .named("labelled")
        .labelled(&format!("dag_id: {}, task_id: ''", "A_.".repeat(20) + "xyz"));
    for pod in [odd_text, long, labelled] {
        let killed = api.create(&pod);
        report_kill(api, &killed, "Failed", 1);
        assert!(!cluster.told(&killed, "OutOfMemory").contains(char::is_control));
        api.delete(&killed);
        eventually(["64Mi/64Mi"], || memory_of(&api.dry_run(&pod).json()));
    }
    for record in api.list("/apis/podberth.io/v1/sizerecords") {
        assert!(record["spec"].to_string().len() < 2048, "{record}");
        assert!(!text(&record["status"]["group"]).contains(char::is_control), "{record}");
    }
    assert!(!cluster.run("podberth snapshot").exited(0).stdout.contains("secret.example.org"));
}
