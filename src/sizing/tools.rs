//! How each well-known tool marks the pods of one kind of work. A new tool is one row.

use crate::k8s::meta::annotation::{ARGO_NODE, GITLAB_JOB, GITLAB_PROJECT};

pub struct Tool {
    /// A pod must have all of these, and all of `annotations`.
    pub labels: &'static [&'static str],
    pub annotations: &'static [&'static str],
    /// These split the group further, where a pod has them.
    pub optional_labels: &'static [&'static str],
    /// Whether the labels' values may end in the id of one run, which is then left out.
    pub has_run_ids: bool,
}

const fn by_labels(labels: &'static [&'static str]) -> Tool {
    Tool { labels, annotations: &[], optional_labels: &[], has_run_ids: false }
}

const fn by_annotations(annotations: &'static [&'static str]) -> Tool {
    Tool { annotations, ..by_labels(&[]) }
}

/// The labels that name an Argo workflow's run, and what it was made from.
pub const ARGO_RUN: &str = "workflows.argoproj.io/workflow";
pub const ARGO_TEMPLATES: [&str; 2] =
    ["workflows.argoproj.io/cron-workflow", "workflows.argoproj.io/workflow-template"];

/// The first row that a pod matches counts.
pub const TOOLS: &[Tool] = &[
    // GitHub's runners exist before they have a job, so their scale set is all there is to go by.
    by_labels(&["actions.github.com/scale-set-name"]),
    by_annotations(&[GITLAB_PROJECT, GITLAB_JOB]),
    Tool { annotations: &[GITLAB_JOB], ..by_labels(&[GITLAB_PROJECT]) },
    by_annotations(&[GITLAB_JOB]),
    by_labels(&["hub.jupyter.org/username"]),
    by_annotations(&[ARGO_NODE]),
    by_labels(&["tekton.dev/pipeline", "tekton.dev/pipelineTask"]),
    by_labels(&["tekton.dev/task"]),
    // Airflow. The executor's pod and the operator's have the same task and container name.
    Tool { optional_labels: &["kubernetes_pod_operator"], ..by_labels(&["dag_id", "task_id"]) },
    by_labels(&["nextflow.io/processName"]),
    // Flyte
    Tool { optional_labels: &["workflow-name"], ..by_labels(&["project", "domain", "task-name"]) },
    Tool {
        optional_labels: &["dagster/op", "dagster/code-location"],
        ..by_labels(&["dagster/job"])
    },
    Tool {
        optional_labels: &["prefect.io/deployment-name"],
        ..by_labels(&["prefect.io/flow-name"])
    },
    by_labels(&["scaledjob.keda.sh/name"]),
    // Dask's operator makes a Deployment for each worker.
    Tool {
        optional_labels: &["dask.org/workergroup-name"],
        has_run_ids: true,
        ..by_labels(&["dask.org/cluster-name", "dask.org/component"])
    },
    Tool { has_run_ids: true, ..by_labels(&["sparkoperator.k8s.io/app-name", "spark-role"]) },
    Tool { has_run_ids: true, ..by_labels(&["spark-app-name", "spark-role"]) },
    Tool { has_run_ids: true, ..by_labels(&["ray.io/cluster", "ray.io/group"]) },
];
