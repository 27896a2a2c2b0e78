use serde_json::{Value, json};

use super::{assert_denied, assert_unchanged, assert_warns};
use crate::support::objects::*;
use crate::support::process::{check, check_all, check_with};
use crate::support::{items, yaml};

const GIVEN: &str = "{key: customer, operator: Equal, value: c1, effect: NoExecute}";

fn dedicated() -> Value {
    namespace("t", "dedicated.podberth.io/customer: c1")
}

fn with_affinity(terms: &str) -> Value {
    plain_pod().spec(&format!("affinity: {{{}}}", required(terms)))
}

fn terms_of(entry: &Value) -> &Value {
    &entry["pod"]["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
        ["nodeSelectorTerms"]
}

#[test]
fn labels_alone_are_a_policy() {
    let spec = &check(&[dedicated()], &plain_pod())["pod"]["spec"];
    assert_eq!(
        (&spec["tolerations"], &spec["nodeSelector"]),
        (&json!([yaml(GIVEN)]), &json!({"customer": "c1"}))
    );
    let spec = &check(&[namespace("t", "toleration.podberth.io/customer: c1")], &plain_pod())["pod"]
        ["spec"];
    assert_eq!(
        (&spec["tolerations"], &spec["nodeSelector"]),
        (&json!([yaml(GIVEN)]), &Value::Null)
    );
    assert_unchanged(&check(&[namespace("t", "customer: c1")], &plain_pod()));
}

#[test]
fn a_toleration_goes_where_it_counts_and_never_twice() {
    let wildcard = "{operator: Exists, effect: NoExecute, tolerationSeconds: 300}";
    let own_timer = "{key: customer, value: c1, effect: NoExecute, tolerationSeconds: 60}";
    let other = "{key: gpu, operator: Exists}";
    for (own, expected) in [
        (format!("{other}, {wildcard}"), format!("{other}, {GIVEN}, {wildcard}")),
        (other.to_owned(), format!("{other}, {GIVEN}")),
        (own_timer.to_owned(), own_timer.to_owned()),
        ("{key: customer, value: c1}".to_owned(), "{key: customer, value: c1}".to_owned()),
    ] {
        let entry = check(&[dedicated()], &plain_pod().spec(&format!("tolerations: [{own}]")));
        assert_eq!(entry["pod"]["spec"]["tolerations"], yaml(&format!("[{expected}]")));
    }
}

#[test]
fn a_policy_applies_by_selector_or_by_name() {
    let named = namespace("t", "podberth.io/policy: p, tier: gold");
    let selects = |policy: Value, namespace: &Value| {
        check(&[policy, namespace.clone()], &plain_pod())["patch"] != json!([])
    };
    let p = || policy("p", "nodeSelector: {a: b}");
    assert!(selects(p().spec("namespaceSelector: null"), &named));
    assert!(!selects(p().spec("namespaceSelector: null"), &namespace("t", "")));
    assert!(!selects(p().spec("podSelector: {matchLabels: {app: x}}"), &named));
    for (expression, expected) in [
        ("In, values: [gold, x]", true),
        ("NotIn, values: [gold]", false),
        ("Exists", true),
        ("DoesNotExist", false),
    ] {
        let selector = format!(
            "namespaceSelector: {{matchExpressions: [{{key: tier, operator: {expression}}}]}}"
        );
        assert_eq!(
            selects(p().spec(&selector), &namespace("t", "tier: gold")),
            expected,
            "{expression}"
        );
    }
    assert_denied(
        &check(std::slice::from_ref(&named), &plain_pod()),
        &["ClusterPodPolicy/p", "does not exist"],
    );
    let closed = p().spec("namespaceSelector: {matchLabels: {tier: lead}}");
    assert_denied(&check(&[named, closed], &plain_pod()), &["leaves this namespace out"]);
}

#[test]
fn a_value_comes_from_a_namespace_label_or_the_pod_is_denied() {
    let customers = policy(
        "customers",
        "dedicated: [{key: example.org/pool, valueFromNamespaceLabel: customer, effect: ''}]",
    );
    let spec = &check(
        &[customers.clone(), namespace("t", "customer: c1")],
        &plain_pod().spec("nodeSelector: {a: b}"),
    )["pod"]["spec"];
    assert_eq!(spec["nodeSelector"], json!({"a": "b", "example.org/pool": "c1"}));
    assert_eq!(spec["tolerations"], yaml("[{key: example.org/pool, operator: Equal, value: c1}]"));
    assert_denied(
        &check(&[customers], &plain_pod()),
        &["no label customer", "ClusterPodPolicy/customers"],
    );
}

#[test]
fn a_stronger_source_wins_its_key_and_a_project_undoes_nothing() {
    let weaker = [
        policy("p", "dedicated: [{key: customer, value: c2}]"),
        pod_policy("own", "onConflict: Replace, nodeSelector: {customer: c3, disk: ssd}"),
    ];
    let spec = &check(&[&weaker[..], &[dedicated()]].concat(), &plain_pod())["pod"]["spec"];
    assert_eq!(
        (&spec["tolerations"], &spec["nodeSelector"]),
        (&json!([yaml(GIVEN)]), &json!({"customer": "c1", "disk": "ssd"}))
    );

    let admins = policy("p", &required(&term("pool", "In", "a")));
    let entry = check(
        &[admins, pod_policy("own", "onConflict: Replace, nodeSelector: {pool: b}")],
        &plain_pod(),
    );
    assert_eq!(
        (terms_of(&entry), &entry["pod"]["spec"]["nodeSelector"]),
        (&json!([yaml(&term("pool", "In", "a"))]), &Value::Null)
    );
    assert_warns(&entry, &["PodPolicy/own wants pool=b"]);
}

#[test]
fn a_contradiction_is_denied_or_replaced() {
    let pool = || policy("pool", "nodeSelector: {pool: workers}");
    for own in [
        plain_pod().spec("nodeSelector: {pool: general}"),
        with_affinity(&term("pool", "In", "general")),
    ] {
        assert_denied(
            &check(&[pool()], &own),
            &["pool=general", "pool=workers", "ClusterPodPolicy/pool"],
        );
        let entry = check(&[pool().spec("onConflict: Replace")], &own);
        assert_eq!(
            (&entry["pod"]["spec"]["nodeSelector"], terms_of(&entry)),
            (&json!({"pool": "workers"}), &Value::Null)
        );
    }
    let either =
        with_affinity(&[term("pool", "In", "general"), term("disk", "In", "ssd")].join(","));
    assert_eq!(check(&[pool()], &either)["allowed"], true);
    let class = object("node.k8s.io/v1", "RuntimeClass", "kata")
        .with("scheduling: {nodeSelector: {pool: kata}}");
    assert_denied(
        &check(
            &[pool().spec("onConflict: Replace"), class],
            &plain_pod().spec("runtimeClassName: kata"),
        ),
        &["RuntimeClass kata"],
    );
}

#[test]
fn required_terms_are_anded_into_each_of_the_pods_and_unknown_fields_stay() {
    let own = with_affinity("{matchExpressions: [{key: a, operator: Exists}], future: 1}, {}")
        .spec("future: 2, affinity: {future: 3}");
    let entry = check(
        &[policy("p", &required(&[term("b", "In", "x"), term("c", "In", "z")].join(",")))],
        &own,
    );
    let both = |key, value| {
        format!(
            "{{matchExpressions: [{{key: a, operator: Exists}}, {{key: {key}, operator: In, values: [{value}]}}], future: 1}}"
        )
    };
    assert_eq!(*terms_of(&entry), yaml(&format!("[{}, {}, {{}}]", both("b", "x"), both("c", "z"))));
    assert_eq!(
        (&entry["pod"]["spec"]["future"], &entry["pod"]["spec"]["affinity"]["future"]),
        (&json!(2), &json!(3))
    );
}

#[test]
fn nodes_that_are_set_up_wrongly_are_named_with_the_mend() {
    let unlabelled = node("a", "8Gi").tainted("customer=c1:NoExecute");
    assert_warns(
        &check(&[dedicated(), unlabelled], &plain_pod()),
        &["kubectl label node a customer=c1"],
    );
    let other_effect = node("a", "8Gi").labelled("customer: c1").tainted("customer=c1:NoSchedule");
    assert_warns(
        &check(&[dedicated(), other_effect], &plain_pod()),
        &["customer=c1:NoSchedule", "effect: NoSchedule"],
    );
    assert_eq!(
        check(&[dedicated(), customer_node("a", "c1")], &plain_pod())["warnings"],
        json!([])
    );
}

#[test]
fn warn_mode_only_says_what_it_would_do() {
    let trial =
        policy("trial", "mode: Warn, dedicated: [{key: k, value: v}], fit: {memory: Clamp}");
    let cluster = [trial, node("a", "8Gi").labelled("k: v")];
    let entry = check(&cluster, &asking("9Gi"));
    assert_unchanged(&entry);
    assert_warns(
        &entry,
        &[
            "ClusterPodPolicy/trial",
            "add toleration k=v:NoExecute",
            "set nodeSelector k=v",
            "9Gi -> 8Gi",
        ],
    );
    let entry = check(&cluster, &plain_pod().spec("nodeSelector: {k: other}"));
    assert_unchanged(&entry);
    assert_warns(&entry, &["would deny", "k=other"]);
}

#[test]
fn exemptions_need_the_right_user_as_well() {
    let all = [policy("all", "nodeSelector: {a: b}")];
    let daemon = plain_pod().meta(
        "ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: d, controller: true}]",
    );
    let mirror = plain_pod().meta("annotations: {kubernetes.io/config.mirror: x}");
    let by = |pod: &Value, user: &str| {
        review(pod).with(&format!("request: {{userInfo: {{username: '{user}'}}}}"))
    };
    let exempt = [
        by(&daemon, DAEMON_SET_CONTROLLER),
        by(&daemon, "system:kube-controller-manager"),
        by(&mirror, "system:node:a"),
        workload("DaemonSet", "d", &plain_pod()),
        plain_pod().within("kube-system"),
        plain_pod().within("podberth"),
        plain_pod().within("openshift-dns"),
    ];
    check_all(&all, &exempt, "--system-namespace openshift-*").iter().for_each(assert_unchanged);
    let mutated = [
        by(&daemon, "tenant"),
        by(&mirror, "tenant"),
        by(&plain_pod(), "system:kube-controller-manager"),
    ];
    assert!(
        check_all(&all, &mutated, "")
            .iter()
            .all(|entry| entry["pod"]["spec"]["nodeSelector"]["a"] == "b")
    );
}

#[test]
fn pull_secrets_add_up() {
    let cluster = [
        policy("p", "imagePullSecrets: [{name: a}, {name: b}]"),
        pod_policy("own", "imagePullSecrets: [{name: c}]"),
    ];
    let entry = check(
        &cluster,
        &plain_pod().spec("serviceAccountName: other, imagePullSecrets: [{name: b}]"),
    );
    assert_eq!(entry["pod"]["spec"]["imagePullSecrets"], yaml("[{name: b}, {name: a}, {name: c}]"));
}

#[test]
fn the_warm_slot_opens_only_its_own_policys_placement() {
    let warm = policy(
        "warm",
        "podSelector: {}, nodeSelector: {pool: workers}, warmSlot: {key: warm, value: builds, scope: Cluster}",
    );
    let entry = check(
        &[dedicated(), warm.clone(), node("a", "8Gi").labelled("warm: builds")],
        &plain_pod(),
    );
    assert_eq!(
        *terms_of(&entry),
        json!([yaml(&term("pool", "In", "workers")), yaml(&term("warm", "In", "builds"))])
    );
    assert_eq!(
        (&entry["pod"]["spec"]["nodeSelector"], &entry["warnings"]),
        (&json!({"customer": "c1"}), &json!([]))
    );
    let repel = &entry["pod"]["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    assert_eq!(*repel, yaml("[{labelSelector: {}, namespaceSelector: {}, topologyKey: warm}]"));
    assert_warns(
        &check(&[warm, node("b", "8Gi").labelled("pool: workers, warm: 'no'")], &plain_pod()),
        &["warm nodes alone", "b has it too"],
    );
}

#[test]
fn a_projects_policies_cannot_cost_without_bound() {
    let many: Vec<_> = (10..30)
        .map(|index| {
            pod_policy(&format!("p{index}"), &format!("imagePullSecrets: [{{name: s{index}}}]"))
        })
        .collect();
    assert_eq!(items(&check(&many, &plain_pod())["pod"]["spec"]["imagePullSecrets"]).len(), 16);
    let sixteen = |key: usize| {
        (0..16)
            .map(|value| term(&format!("k{key}"), "In", &format!("v{value}")))
            .collect::<Vec<_>>()
            .join(",")
    };
    let explosive: Vec<_> =
        (0..16).map(|key| pod_policy(&format!("p{key}"), &required(&sixteen(key)))).collect();
    assert_denied(&check(&explosive, &plain_pod()), &["more than 256 requirements"]);
}

#[test]
fn legacy_annotations_count_only_when_asked_for() {
    let annotated = |annotations: &str| {
        [namespace("t", "").meta(&format!("annotations: {{{annotations}}}")), node("a", "8Gi")]
    };
    let run = |annotations: &str, pod: &Value| {
        check_with(&annotated(annotations), pod, "--legacy-annotations")
    };
    let openshift = "openshift.io/node-selector: 'a=b, a = c'";
    assert_unchanged(&check(&annotated(openshift), &plain_pod()));
    assert_eq!(run(openshift, &plain_pod())["pod"]["spec"]["nodeSelector"], json!({"a": "c"}));
    assert_denied(&run(openshift, &plain_pod().spec("nodeName: a")), &["names node a", "a=c"]);
    assert_unchanged(&run(
        &format!("{openshift}, scheduler.alpha.kubernetes.io/node-selector: ''"),
        &plain_pod(),
    ));
    assert_denied(
        &run("scheduler.alpha.kubernetes.io/defaultTolerations: '[{'", &plain_pod()),
        &["defaultTolerations"],
    );
}

#[test]
fn a_conflict_is_laid_to_the_policy_that_causes_it() {
    let pools =
        policy("pools", &required(&[term("pool", "In", "a"), term("pool", "In", "b")].join(",")));
    let disk = policy("disk", "nodeSelector: {disk: ssd}");
    let own = plain_pod().spec("nodeSelector: {pool: b, disk: hdd}");
    assert_denied(
        &check(&[pools.clone(), disk.clone()], &own),
        &["disk=hdd", "ClusterPodPolicy/disk"],
    );
    let entry = check(&[pools, disk.spec("onConflict: Replace")], &own);
    assert_eq!(entry["pod"]["spec"]["nodeSelector"], json!({"pool": "b", "disk": "ssd"}));
}

#[test]
fn a_weaker_source_that_agrees_with_a_warm_policy_still_binds() {
    let entry = "dedicated: [{key: customer, value: c1}]";
    let warm = |key| {
        policy("warm", &format!("{entry}, podSelector: {{}}, warmSlot: {{key: {key}, value: a}}"))
    };
    let result = &check(&[policy("customers", entry), warm("warm")], &plain_pod())["pod"];
    assert_eq!(result["spec"]["nodeSelector"], json!({"customer": "c1"}));
    assert_eq!(tolerations_of(result), json!([yaml(GIVEN)]));
    assert_warns(
        &check(&[warm("kubernetes.io/hostname"), node("a", "8Gi")], &plain_pod()),
        &["every node has it"],
    );
}

#[test]
fn a_workloads_pod_has_the_labels_that_its_controller_adds() {
    let job = workload("Job", "w", &plain_pod());
    let cron = object("batch/v1", "CronJob", "w")
        .within("t")
        .spec(&format!("jobTemplate: {{spec: {}}}", job["spec"]));
    for (object, key) in [
        (job, "job-name"),
        (cron, "batch.kubernetes.io/job-name"),
        (workload("StatefulSet", "w", &plain_pod()), "statefulset.kubernetes.io/pod-name"),
    ] {
        let selecting =
            format!("podSelector: {}, nodeSelector: {{pool: a}}", term(key, "Exists", ""));
        assert_eq!(
            check(&[policy("p", &selecting)], &object)["pod"]["spec"]["nodeSelector"],
            json!({"pool": "a"})
        );
    }
}
