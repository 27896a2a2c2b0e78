//! `dedicated` keeps other projects' pods off, unless they are node agents.

use serde_json::{Value, json};

use super::{assert_denied, assert_unchanged, assert_warns};
use crate::support::objects::*;
use crate::support::process::{check, with_state};
use crate::support::{assert_says, items, text, yaml};

const KEYLESS: &str = "tolerations: [{operator: Exists}]";

fn cluster(more: &[Value]) -> Vec<Value> {
    let usual = [
        namespace("t", ""),
        namespace("zsecret", "dedicated.podberth.io/customer: zsecret"),
        customer_node("theirs", "zsecret"),
        pooled("shared", "general", "8Gi"),
    ];
    [&usual, more].concat()
}

fn terms(entry: &Value) -> &Value {
    let affinity = &entry["pod"]["spec"]["affinity"]["nodeAffinity"];
    &affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
}

fn without_label(key: &str) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": "DoesNotExist"}]})
}

#[test]
fn a_keyless_pod_is_kept_off_and_told_of_no_other_project() {
    let entry = check(&cluster(&[]), &plain_pod().spec(KEYLESS));
    assert_eq!(*terms(&entry), json!([without_label("customer")]));
    assert_eq!(entry["codes"], json!(["kept-off-dedicated-nodes"]));
    assert_warns(&entry, &["dedicated to other projects"]);
    assert!(!entry.to_string().contains("zsecret"), "{entry}");

    let open = [
        node("open", "8Gi").labelled("customer: anyone"),
        namespace("other", "toleration.podberth.io/customer: zsecret2"),
        customer_node("tolerated", "zsecret2"),
        policy("own", "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: t}}")
            .spec("podSelector: {matchLabels: {a: b}}, dedicated: [{key: customer, value: ours}]"),
    ];
    let entry = check(&cluster(&open), &plain_pod().spec(KEYLESS));
    let listed = yaml(&term("customer", "In", "anyone, ours"));
    assert_eq!(*terms(&entry), json!([listed, without_label("customer")]));
}

#[test]
fn a_pool_with_no_node_yet_and_a_node_with_no_label_are_closed_too() {
    let no_node = &cluster(&[])[..2];
    assert_eq!(
        *terms(&check(no_node, &plain_pod().spec(KEYLESS))),
        json!([without_label("customer")])
    );
    // Any node may get this label later.
    let waiting = plain_pod().spec(KEYLESS).spec("nodeSelector: {made: up}");
    assert_eq!(*terms(&check(&cluster(&[]), &waiting)), json!([without_label("customer")]));

    for (unlabelled, key, open) in [
        (pooled("zsecret-2", "zsecret", "8Gi"), "agentpool", "general"),
        (pooled("zsecret-2", "general", "8Gi"), "kubernetes.io/hostname", "shared"),
    ] {
        let state = cluster(&[unlabelled.tainted("customer=zsecret:NoSchedule")]);
        let entry = check(&state, &plain_pod().spec(KEYLESS));
        assert_eq!(terms(&entry)[0]["matchExpressions"][1], yaml(&one_of(key, open)));
        assert!(!entry.to_string().contains("zsecret"), "{entry}");
    }
}

#[test]
fn a_pod_that_cannot_reach_one_or_may_is_unchanged() {
    for fields in [
        "tolerations: [{operator: Exists, effect: NoSchedule}]".to_owned(),
        format!("{KEYLESS}, nodeSelector: {{agentpool: general}}"),
        format!("{KEYLESS}, nodeSelector: {{kubernetes.io/hostname: shared}}"),
        format!("{KEYLESS}, nodeName: shared"),
    ] {
        assert_unchanged(&check(&cluster(&[]), &plain_pod().spec(&fields)));
    }
    let allowed = policy("allow", "allowedTolerations: [{key: customer, operator: Exists}]");
    assert_unchanged(&check(&cluster(&[allowed]), &plain_pod().spec(KEYLESS)));
    let own = check(&cluster(&[]), &plain_pod().within("zsecret").spec(KEYLESS));
    assert_eq!((terms(&own), &own["warnings"]), (&Value::Null, &json!([])));
}

#[test]
fn each_use_of_the_host_makes_a_node_agent_even_in_a_snapshot() {
    let in_container = |fields: &str| format!("containers: [{{name: c, {fields}}}]");
    for (fields, is_agent) in [
        ("hostNetwork: true".to_owned(), true),
        ("hostPID: true".to_owned(), true),
        ("volumes: [{name: v, hostPath: {path: /var}}]".to_owned(), true),
        (in_container("ports: [{containerPort: 80, hostPort: 80}]"), true),
        (in_container("securityContext: {privileged: true}"), true),
        ("initContainers: [{name: i, securityContext: {privileged: true}}]".to_owned(), true),
        (in_container("ports: [{containerPort: 80}], securityContext: {privileged: false}"), false),
        ("hostNetwork: false".to_owned(), false),
    ] {
        let pod = plain_pod().spec(KEYLESS).spec(&fields).spec("nodeName: theirs");
        let scratch = with_state(&cluster(&[pod]));
        scratch.write("snapshot.yaml", scratch.run("snapshot --state state.json").exited(0).stdout);
        for state in ["state.json", "snapshot.yaml"] {
            let entry = &scratch.run(&format!("check {state} --state {state} -o json")).json()[0];
            assert_eq!(entry["allowed"], is_agent, "{fields} in {state}");
        }
    }
    let agent = plain_pod().spec("hostNetwork: true");
    assert_unchanged(&check(&cluster(&[]), &agent.clone().spec(KEYLESS)));
    let naming = agent.clone().spec("tolerations: [{key: customer, operator: Exists}]");
    assert_denied(&check(&cluster(&[]), &naming), &["dedicated to another project"]);
    let reserving = policy("reserve", "reservedTaints: [customer]");
    assert_denied(&check(&cluster(&[reserving]), &agent.spec(KEYLESS)), &["allowedTolerations"]);
}

#[test]
fn a_refused_daemon_set_takes_no_room_on_the_dedicated_node() {
    let large = || asking("20Gi").within("zsecret");
    let clamping = policy("clamp", "fit: {memory: Clamp}");
    for (fields, size) in [("hostNetwork: false", "16Gi"), ("hostNetwork: true", "15Gi")] {
        let daemon = workload("DaemonSet", "d", &asking("1Gi").spec(KEYLESS).spec(fields));
        let entry = check(&cluster(&[clamping.clone(), daemon]), &large());
        assert_eq!(memory_of(&entry["pod"]), [size]);
    }
}

#[test]
fn audit_names_each_pod_and_daemon_set_that_would_change() {
    let on = |node: &str, name: &str| {
        plain_pod().named(name).spec(KEYLESS).spec(&format!("nodeName: {node}"))
    };
    let admitted = check(&cluster(&[]), &plain_pod().spec(KEYLESS))["pod"].take();
    let scratch = with_state(&cluster(&[
        on("theirs", "visitor"),
        on("shared", "wanderer"),
        on("theirs", "agent").spec("hostPID: true"),
        admitted.named("kept-off").spec("nodeName: shared"),
        workload("DaemonSet", "everywhere", &plain_pod().spec(KEYLESS)),
        workload("DaemonSet", "network", &plain_pod().spec(KEYLESS).spec("hostNetwork: true")),
        workload("DaemonSet", "plain", &plain_pod()),
    ]));
    let audit = scratch.run("audit --state state.json -o json").exited(1).json();
    let findings = items(&audit["findings"]);
    let named: Vec<_> =
        findings.iter().map(|finding| [text(&finding["owner"]), text(&finding["kind"])]).collect();
    assert_eq!(
        named,
        [
            ["DaemonSet/everywhere", "would-be-denied"],
            ["Pod/visitor", "trespassing"],
            ["Pod/visitor", "would-be-kept-off"],
            ["Pod/wanderer", "would-be-kept-off"],
        ]
    );
    assert_says(text(&findings[0]["message"]), &["customer=zsecret", "allowedTolerations"]);
}

#[test]
fn a_keyless_pod_that_its_policies_send_only_to_another_projects_nodes_is_refused() {
    let only_theirs = pod_policy("own", &required(&term("customer", "In", "zsecret")));
    let entry = check(&cluster(&[only_theirs]), &plain_pod().spec(KEYLESS));
    assert_eq!(entry["codes"], json!(["placed-on-dedicated-nodes"]));
}
