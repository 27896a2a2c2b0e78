//! Jobs and pods that Kueue holds.

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::process::with_state;
use crate::support::{assert_says, text};

const KUEUE: &str = "kueue.x-k8s.io/v1beta2";
const IN_QUEUE: &str = "kueue.x-k8s.io/queue-name: q";
const ACME_TAINT: &str = "{key: customer, value: acme, effect: NoExecute}";

/// Queue q of namespace t, with flavors f0, f1 and so on.
fn queue(flavors: &[&str]) -> Vec<Value> {
    let mut objects = vec![object(KUEUE, "LocalQueue", "q").within("t").spec("clusterQueue: all")];
    let mut names = Vec::new();
    for (index, spec) in flavors.iter().enumerate() {
        names.push(json!({"name": format!("f{index}")}));
        objects.push(object(KUEUE, "ResourceFlavor", &format!("f{index}")).spec(spec));
    }
    let group =
        format!("resourceGroups: [{{coveredResources: [memory], flavors: {}}}]", json!(names));
    objects.push(object(KUEUE, "ClusterQueue", "all").spec(&group));
    objects
}

fn acme(in_namespace: &str) -> Vec<Value> {
    vec![
        namespace(in_namespace, "dedicated.podberth.io/customer: acme"),
        customer_node("a", "acme"),
    ]
}

fn job() -> Value {
    workload("Job", "j", &asking("1Gi")).labelled(IN_QUEUE).spec("suspend: true")
}

fn gated(memory: &str) -> Value {
    asking(memory).labelled(IN_QUEUE).spec("schedulingGates: [{name: kueue.x-k8s.io/admission}]")
}

fn workload_of(kind: &str, name: &str, status: &str) -> Value {
    let workload = object(KUEUE, "Workload", "w").within("t").spec("queueName: q");
    owned_by(kind, name, workload).with(&format!("status: {{{status}}}"))
}

/// The answer is the same from a snapshot.
fn explain(target: &str, parts: &[Vec<Value>]) -> Value {
    let scratch = with_state(&parts.concat());
    scratch.write("snapshot.yaml", scratch.run("snapshot --state state.json").exited(0).stdout);
    let [direct, shared] = ["state.json", "snapshot.yaml"].map(|file| {
        scratch.run(&format!("explain {target} -n t --state {file} -o json")).json()[0].take()
    });
    assert_eq!(direct["summary"], shared["summary"]);
    direct
}

#[test]
fn what_kueue_holds_is_explained_by_its_workload_and_its_gate_stays() {
    let no_quota =
        "conditions: [{type: QuotaReserved, status: 'False', message: insufficient quota}]";
    for (target, kind, name, held) in
        [("job/j", "Job", "j", job()), ("p", "Pod", "p", gated("1Gi"))]
    {
        let own = vec![node("a", "8Gi"), held, workload_of(kind, name, no_quota)];
        let entry = explain(target, &[queue(&[""]), own]);
        assert_eq!([&entry["verdict"], &entry["causes"][0]], ["not-now", "queue"]);
        assert_says(
            text(&entry["summary"]),
            &["queue q", "QuotaReserved is False: insufficient quota"],
        );
        assert!(!entry["mend"].to_string().contains("gate"), "{entry}");
    }
    let too_large = explain("p", &[queue(&[""]), vec![node("a", "8Gi"), gated("9Gi")]]);
    assert_eq!(too_large["remedies"][0]["text"], "lower the memory request to 8Gi");
    let paused = job().meta("labels: null");
    assert_says(
        text(&explain("job/j", &[vec![node("a", "8Gi"), paused]])["summary"]),
        &["suspended"],
    );
}

#[test]
fn a_job_that_is_yet_to_be_queued_fits_with_its_queue_not_judged() {
    let entry =
        explain("job/j", &[queue(&[""]), vec![node("a", "8Gi"), job().spec("suspend: false")]]);
    assert_eq!(entry["verdict"], "fits");
    assert_says(&entry["notJudged"].to_string(), &["queue"]);
}

#[test]
fn a_flavor_that_contradicts_the_namespaces_placement_is_named() {
    let own = "nodeLabels: {customer: acme}";
    let other = "nodeLabels: {customer: globex}";
    let tainted = format!("{own}, nodeTaints: [{ACME_TAINT}]");
    for (flavors, verdict, why) in [
        (&[other][..], "never", "flavor f0 adds labels"),
        (&[other, own], "unknown", "if Kueue picks flavor f0"),
        (&[&tainted], "never", "flavor f0 has the taint customer=acme:NoExecute"),
        (&[own, other], "not-now", "queue q"),
    ] {
        let entry = explain("job/j", &[acme("t"), queue(flavors), vec![job()]]);
        assert_eq!(entry["verdict"], verdict, "{flavors:?}");
        assert_says(text(&entry["summary"]), &[why]);
    }
}

#[test]
fn a_flavor_that_a_gated_pod_cannot_take_is_named() {
    let admitted = "admission: {podSetAssignments: [{flavors: {memory: f0}}]}";
    let open = || vec![node("large", "64Gi"), node("small", "12Gi").labelled("pool: small")];
    for (flavor, why) in [
        (format!("tolerations: [{ACME_TAINT}]"), "podberth denies the pod"),
        ("nodeLabels: {pool: small}".to_owned(), "has more than 12Gi"),
    ] {
        let own = vec![gated("14Gi"), workload_of("Pod", "p", admitted)];
        let entry = explain("p", &[acme("acme"), open(), queue(&[&flavor]), own]);
        assert_eq!(entry["verdict"], "never");
        assert_says(text(&entry["summary"]), &["flavor f0", why]);
    }
}

#[test]
fn a_flavor_whose_labels_strand_an_ungated_pod_is_named_since_a_new_pod_would_get_them_too() {
    let admitted = "admission: {podSetAssignments: [{flavors: {memory: f0}}]}";
    for (memory, is_flavors_fault) in [("14Gi", true), ("100Gi", false)] {
        let own = vec![
            namespace("t", "podberth.io/fit: clamp"),
            node("large", "64Gi"),
            node("small", "12Gi").labelled("pool: small"),
            asking(memory).labelled(IN_QUEUE).spec("nodeSelector: {pool: small}"),
            workload_of("Pod", "p", admitted),
        ];
        let entry = explain("p", &[queue(&["nodeLabels: {pool: small}"]), own]);
        assert_eq!(entry["verdict"], "never");
        assert_eq!(text(&entry["mend"][0]).contains("without f0"), is_flavors_fault, "{entry}");
    }
}
