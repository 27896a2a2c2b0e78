//! Resizes, and tenants who try the doors.

use std::io::Read;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use crate::support::api::path;
use crate::support::cluster::Cluster;
use crate::support::objects::*;
use crate::support::process::Scratch;
use crate::support::{assert_says, eventually, server::connect_as, text};

#[test]
fn a_resize_cannot_undo_what_a_policy_set() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    let with_role = |role: &str, spec: &str| {
        policy(role, &format!("podSelector: {{matchLabels: {{role: {role}}}}}, {spec}"))
    };
    api.create_all(&[
        namespace("t", ""),
        node("a", "16Gi"),
        with_role("forced", "resources: [{limits: {memory: 1Gi}}]"),
        with_role("share", "resources: [{nodeShare: 1/4}]"),
        with_role("deny", "fit: {memory: Deny, headroom: {memory: 4Gi}}"),
        with_role("clamp", "fit: {memory: Clamp, headroom: {memory: 4Gi}}"),
    ]);
    let _replica = cluster.podberth();
    for (role, resources, refusal) in [
        ("forced", json!({"limits": {"memory": "12Gi"}}), Some("sets the memory limit")),
        ("forced", json!({"requests": {"memory": "700Mi"}}), None),
        (
            "share",
            json!({"requests": {"memory": "15Gi"}, "limits": {"memory": "15Gi"}}),
            Some("1/4 of a node"),
        ),
        ("share", json!({"requests": {"memory": "3Gi"}}), None),
        ("deny", json!({"requests": {"memory": "13Gi"}}), Some("denies that")),
        ("deny", json!({"requests": {"memory": "11Gi"}}), None),
        ("clamp", json!({"requests": {"memory": "13Gi"}}), None),
    ] {
        let created = api.create(&asking("512Mi").labelled(&format!("role: {role}")));
        assert!(cluster.node_of(&created).is_some());
        let mut pod = api.read(&created);
        json_patch::merge(&mut pod["spec"]["containers"][0]["resources"], &resources);
        let reply = api.call("PUT", &format!("{}/resize", path(&pod)), pod.to_string());
        match refusal {
            Some(words) => assert_says(reply.refusal(), &[words]),
            None => assert_eq!(memory_of(&reply.json()), memory_of(&pod)),
        }
        api.delete(&pod);
    }
}

#[test]
fn neither_a_losing_policy_nor_a_new_node_opens_a_reserved_one() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    let dedicated = |key: &str, priority| {
        policy(
            key,
            &format!(
                "priority: {priority}, reservedTaints: [{key}], dedicated: [{{key: {key}, value: x, nodeLabel: {{key: pool, value: {key}}}}}]"
            ),
        )
    };
    api.create_all(&[namespace("t", ""), dedicated("strong", 2), dedicated("weak", 1)]);
    let _replica = cluster.podberth();
    assert_eq!(tolerations_of(&api.dry_run(&plain_pod()).json()).as_array().map(Vec::len), Some(1));
    assert_says(
        api.dry_run(&plain_pod().spec("tolerations: [{key: weak, value: x, effect: NoExecute}]"))
            .refusal(),
        &["reserves"],
    );
    for number in 0..40 {
        api.create(&node(&format!("n{number}"), "8Gi").tainted("weak=x:NoSchedule"));
        assert_says(
            api.dry_run(&plain_pod().spec(&format!("nodeName: n{number}"))).refusal(),
            &["reserves"],
        );
    }
}

#[test]
fn only_named_groups_change_the_labels_that_grant_placement() {
    needs_tools!();
    let cluster = Cluster::new("--set labelGuard.enabled=true --set labelGuard.labels={customer} --set legacyAnnotations=true
         --set networkPolicy.enabled=true --set networkPolicy.apiServer[0].ipBlock.cidr=10.0.0.0/28");
    let (api, own) = (&cluster.api, namespace("t", "dedicated.podberth.io/customer: mine"));
    let binding = object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "tenant");
    api.create_all(&[own.clone(), binding.with("roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: tenant}]")]);
    let tenant = api.with_header("impersonate-user", "tenant");
    eventually(true, || {
        tenant
            .dry_run(&namespace("new", "podberth.io/policy: theirs"))
            .body
            .contains("grant placement")
    });
    for change in [
        "labels: {dedicated.podberth.io/customer: theirs}",
        "labels: {dedicated.podberth.io/customer: null}",
        "labels: {customer: theirs}",
        "annotations: {openshift.io/node-selector: a=b}",
    ] {
        assert_says(
            tenant.try_patch(&own, &format!("metadata: {{{change}}}")).refusal(),
            &["grant placement"],
        );
    }
    let through_status =
        json!({"metadata": {"labels": {"toleration.podberth.io/x": "y"}}}).to_string();
    assert_says(
        tenant.call("PATCH", "/api/v1/namespaces/t/status", through_status).refusal(),
        &["grant placement"],
    );
    tenant.patch(&own, "metadata: {labels: {colour: red, podberth.io/fit: trim}}");
    api.patch(&own, "metadata: {labels: {dedicated.podberth.io/customer: other}}");
    let network =
        api.read(&object("networking.k8s.io/v1", "NetworkPolicy", "podberth").within("podberth"));
    assert_eq!(
        network["spec"]["ingress"],
        json!([{"from": [{"ipBlock": {"cidr": "10.0.0.0/28"}}], "ports": [{"port": 8443, "protocol": "TCP"}]}])
    );
}

#[test]
fn with_a_client_ca_only_the_api_server_gets_an_answer() {
    needs_tools!();
    let scratch = Scratch::new();
    let pair = rcgen::generate_simple_self_signed(["kube-apiserver".to_owned()]).unwrap();
    let (certificate, key) = (
        scratch.write("client.crt", pair.cert.pem()),
        scratch.write("client.key", pair.signing_key.serialize_pem()),
    );
    let users = json!({"apiVersion": "v1", "kind": "Config", "users": [{"name": "*", "user": {"client-certificate": certificate, "client-key": key}}]});
    let configuration = json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "WebhookAdmissionConfiguration", "kubeConfigFile": scratch.write("users.json", users.to_string())});
    let plugins = ["MutatingAdmissionWebhook", "ValidatingAdmissionWebhook"]
        .map(|name| json!({"name": name, "configuration": configuration}));
    let admission = json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration", "plugins": plugins});
    let flags = format!(
        "--admission-control-config-file {}",
        scratch.write("admission.json", admission.to_string())
    );
    let cluster =
        Cluster::with_api_server_flags(&format!("--set-file clientCA={certificate}"), &flags);
    let replica = cluster.podberth();
    let secret = cluster.api.read(&object("v1", "Secret", "podberth-tls").within("podberth"));
    let ca = String::from_utf8(BASE64_STANDARD.decode(text(&secret["data"]["ca.crt"])).unwrap())
        .unwrap();
    let mut stranger = connect_as(&replica.address, "podberth.podberth.svc", &ca).unwrap();
    assert_says(&stranger.read(&mut [0]).unwrap_err().to_string(), &["CertificateRequired"]);
}
