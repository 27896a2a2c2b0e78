//! Silent networks, proxies, resizes, and tenants who try the doors.

use std::sync::atomic::Ordering::Relaxed;
use std::{io::Read, thread::sleep, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::support::api::path;
use crate::support::cluster::Cluster;
use crate::support::objects::*;
use crate::support::process::{Output, Scratch, podberth};
use crate::support::proxy::Proxy;
use crate::support::{ROOT, assert_says, eventually, server::connect_as, text};

#[test]
fn a_replica_in_a_black_hole_turns_stale_and_shrinks_no_large_pod() {
    let cluster = Cluster::new("");
    let (api, proxy) = (&cluster.api, Proxy::to(cluster.address()));
    api.create_all(&[clamping().labelled("toleration.podberth.io/team: t"), node("small", "8Gi")]);
    let mut command = podberth();
    command
        .env("HTTPS_PROXY", format!("http://{}", proxy.address))
        .env("NO_PROXY", "")
        .env("no_proxy", "");
    let replica = cluster.spawn_replica_of(command);
    replica.await_ready();
    cluster.await_webhooks();
    let admitted = |memory| api.dry_run(&asking(memory)).json();
    assert_eq!(memory_of(&admitted("40Gi")), ["8Gi"]);

    proxy.is_black_hole.store(true, Relaxed);
    api.create(&node("large", "64Gi"));
    // The promise is a deadline, not a speed.
    assert!((0..60).any(|_| {
        sleep(Duration::from_millis(500));
        replica.metric("view_stale") == 1.0
    }));
    eventually(["40Gi"], || memory_of(&admitted("40Gi")));
    assert_eq!(memory_of(&admitted("9Gi")), ["8Gi"]);
    assert_eq!(tolerations_of(&admitted("40Gi"))[0]["key"], "team");

    proxy.is_black_hole.store(false, Relaxed);
    eventually(["9Gi"], || memory_of(&admitted("9Gi")));
    eventually(0.0, || replica.metric("view_stale"));
}

#[test]
fn commands_go_through_a_proxy_unless_no_proxy_covers_the_cluster() {
    let cluster = Cluster::new("");
    let (address, proxy) = (cluster.address(), Proxy::to(cluster.address()));
    let is_proxied = |scheme, no_proxy| {
        let (before, mut command) = (proxy.connections.load(Relaxed), cluster.as_admin(podberth()));
        command
            .env("HTTPS_PROXY", format!("{scheme}://{}", proxy.address))
            .env("NO_PROXY", no_proxy)
            .env("no_proxy", no_proxy);
        Output::of(command.arg("capacity")).exited(0);
        proxy.connections.load(Relaxed) > before
    };
    let host = address.split(':').next().unwrap();
    assert_eq!(
        [
            is_proxied("http", ""),
            is_proxied("socks5", ""),
            is_proxied("http", host),
            is_proxied("http", "127.0.0.0/8")
        ],
        [true, true, false, false]
    );

    let mut config: Value =
        serde_json::from_slice(&std::fs::read(&cluster.kubeconfig).unwrap()).unwrap();
    let key = cluster.scratch.path().join("api.key");
    config["users"][0]["user"] = json!({"client-certificate": format!("{ROOT}/tests/fixtures/version-1.crt"), "client-key": key});
    cluster.scratch.write("old.kubeconfig", config.to_string());
    assert_says(
        &cluster.run("podberth capacity --kubeconfig old.kubeconfig").exited(2).stderr,
        &["X.509 version 1", "reissued"],
    );
}

#[test]
fn a_resize_cannot_undo_what_a_policy_set() {
    let cluster = Cluster::new("");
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
    let cluster = Cluster::new("");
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
