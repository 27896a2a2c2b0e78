//! A pod lands on its project's nodes and fits there.

use std::io::{BufRead, BufReader, Read, Write};
use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::objects::*;
use crate::support::{assert_says, eventually, items, text, yaml};

#[test]
fn each_project_binds_to_its_own_nodes() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    let owners = [("a", "customer1"), ("b", "customer1"), ("c", "customer2"), ("d", "customer2")];
    api.create_all(&owners.map(|(name, customer)| customer_node(name, customer)));
    api.create(&node("e", "64Gi"));
    let _podberth = cluster.podberth();

    for customer in ["customer1", "customer2"] {
        api.create(&namespace(customer, &format!("dedicated.podberth.io/customer: {customer}")));
        let pod = asking("100Mi").within(customer);
        api.create_all(&[
            workload("Deployment", "web", &pod).spec("replicas: 6"),
            workload("Job", "batch", &pod).spec("parallelism: 3"),
            pod,
        ]);
        eventually(10, || {
            api.pods(customer, "").iter().filter(|pod| pod["spec"]["nodeName"].is_string()).count()
        });
        for pod in api.pods(customer, "") {
            assert!(owners.contains(&(text(&pod["spec"]["nodeName"]), customer)), "{pod}");
            assert_eq!(
                tolerations_of(&pod),
                json!([{"key": "customer", "operator": "Equal", "value": customer, "effect": "NoExecute"}])
            );
        }
    }
}

#[test]
fn an_oversized_runner_hangs_without_podberth_and_binds_with_it() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    api.create_all(&[clamping(), node("aks", "12881168Ki"), asking("14Gi")]);
    assert_eq!(cluster.node_of(&asking("14Gi")), None);
    assert_says(
        &cluster.run("podberth explain p -n t").exited(0).stdout,
        &["will never fit", "14336Mi is more than 12579Mi allocatable", "create the pod again"],
    );
    api.delete(&asking("14Gi"));

    let _podberth = cluster.podberth();
    cluster.scratch.write("runner.json", asking("14Gi").to_string());
    assert_says(
        &cluster.run("kubectl create -f runner.json").exited(0).stderr,
        &["Warning: podberth: memory 14Gi -> 12579Mi: 12881168Ki allocatable"],
    );
    assert_eq!(cluster.node_of(&asking("14Gi")).as_deref(), Some("aks"));
    api.delete(&asking("14Gi"));
    api.delete(&node("aks", "0"));

    for (objects, pod, expected) in fit_table() {
        api.create_all(&objects);
        eventually(expected.clone(), || {
            let reply = api.dry_run(&pod);
            if reply.warnings.concat().contains("no node or NodeShape") {
                Vec::new()
            } else {
                memory_of(&reply.json())
            }
        });
        if objects.iter().any(|object| object["kind"] == "DaemonSet") {
            eventually(["aks"], || cluster.nodes_of("kube-system", "logs"));
        }
        assert_eq!(memory_of(&api.create(&pod)), expected);
        // The pod that fits only the cordoned node waits for it.
        if objects[0]["spec"]["unschedulable"] == true {
            assert_eq!(cluster.node_of(&pod), None);
            api.patch(&objects[0], "spec: {unschedulable: false, taints: null}");
        }
        eventually(true, || cluster.node_of(&pod).is_some());
        objects.iter().rev().chain([&pod]).for_each(|object| api.delete(object));
        api.call("DELETE", "/api/v1/namespaces/kube-system/pods?gracePeriodSeconds=0", "").json();
        eventually(true, || api.dry_run(&pod).warnings.concat().contains("no node or NodeShape"));
    }
}

#[test]
fn a_hub_that_is_10m_short_binds_once_a_policy_forces_less() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    let hub = plain_pod()
        .named("hub")
        .spec(&format!("containers: [{}]", container("hub", "requests: {cpu: 500m}")));
    api.create_all(&[
        namespace("t", ""),
        sized_node("core", "4Gi", "940m"),
        pod(&["requests: {cpu: 450m}"]).spec("nodeName: core"),
    ]);
    let _podberth = cluster.podberth();
    assert_eq!(cluster.node_of(&api.create(&hub)), None);
    assert_says(
        &cluster.run("podberth explain hub -n t").exited(0).stdout,
        &["does not fit at the moment", "10m CPU short", "490m free"],
    );
    api.delete(&hub);

    api.create(&policy("hub", "resources: [{containers: [hub], requests: {cpu: 400m}}]"));
    eventually(["400m"], || sizes_of(&api.dry_run(&hub).json(), "cpu"));
    assert_eq!(cluster.node_of(&api.create(&hub)).as_deref(), Some("core"));
}

#[test]
fn changes_take_effect_and_no_new_namespace_is_missed() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    let (project, machine, logs, spare) = (
        namespace("t", ""),
        node("a", "8Gi"),
        agent("logs", "requests: {memory: 1Gi}"),
        policy("p", "fit: {headroom: {memory: 1Gi}}"),
    );
    api.create_all(&[project.clone(), machine.clone()]);
    let podberth = cluster.podberth();
    let becomes =
        |expected: &str| eventually([expected], || memory_of(&api.dry_run(&asking("20Gi")).json()));
    becomes("20Gi");
    api.patch(&project, "metadata: {labels: {podberth.io/fit: clamp}}");
    becomes("8Gi");
    api.create(&logs);
    becomes("7Gi");
    api.create(&spare);
    becomes("6Gi");
    api.create(&node("b", "16Gi"));
    becomes("14Gi");
    api.delete(&logs);
    api.delete(&spare);
    becomes("16Gi");
    let mirror = asking("2Gi")
        .within("kube-system")
        .spec("nodeName: b")
        .meta("annotations: {kubernetes.io/config.mirror: x}");
    api.create(&mirror);
    becomes("14Gi");

    // A heartbeat changes nothing that podberth reads. The label after it shows that it was seen.
    let rebuilds = podberth.metric("room_rebuilds_total");
    for second in 10..30 {
        let condition = format!(
            "{{type: Ready, status: 'True', lastHeartbeatTime: '2030-01-01T00:00:{second}Z'}}"
        );
        api.call(
            "PATCH",
            "/api/v1/nodes/a/status",
            yaml(&format!("{{status: {{conditions: [{condition}]}}}}")).to_string(),
        )
        .json();
    }
    api.delete(&node("b", "0"));
    becomes("8Gi");
    assert_eq!(podberth.metric("room_rebuilds_total"), rebuilds + 1.0);

    for index in 0..50 {
        let name = format!("new-{index}");
        api.create(&namespace(&name, "dedicated.podberth.io/customer: c1"));
        assert_eq!(
            api.create(&plain_pod().within(&name))["spec"]["nodeSelector"],
            json!({"customer": "c1"})
        );
    }
}

/// Registers a webhook, called after podberth, that adds this to a pod's list unless it is there.
pub fn add_later_webhook(cluster: &Cluster, list: &'static str, item: Value) {
    let pair = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let builder = rustls::ServerConfig::builder_with_provider(Arc::new(
        rustls::crypto::aws_lc_rs::default_provider(),
    ));
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let key = rustls::pki_types::PrivateKeyDer::Pkcs8(pair.signing_key.serialize_der().into());
    let config = Arc::new(builder.with_single_cert(vec![pair.cert.der().clone()], key).unwrap());
    let socket = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let client = json!({"url": format!("https://{}", socket.local_addr().unwrap()), "caBundle": BASE64_STANDARD.encode(pair.cert.pem())});
    let answer = move |stream| -> std::io::Result<()> {
        let mut stream = BufReader::new(rustls::StreamOwned::new(
            rustls::ServerConnection::new(config.clone()).unwrap(),
            stream,
        ));
        let headers: Vec<_> = stream
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let length = headers
            .iter()
            .find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok())
            .unwrap_or(0);
        let mut review: Value = serde_json::from_reader(stream.by_ref().take(length))?;
        let has_it = items(&review["request"]["object"]["spec"][list])
            .iter()
            .any(|each| each.get("name").is_some() && each["name"] == item["name"]);
        let patch = if has_it {
            json!([])
        } else {
            json!([{"op": "add", "path": format!("/spec/{list}/-"), "value": item}])
        };
        review["response"] = json!({"uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string())});
        let body = review.to_string();
        write!(
            stream.get_mut(),
            "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
    };
    std::thread::spawn(move || {
        socket.incoming().map_while(Result::ok).for_each(|stream| drop(answer(stream)))
    });
    let webhook = format!(
        "name: later.example.org, sideEffects: None, admissionReviewVersions: [v1], reinvocationPolicy: IfNeeded, clientConfig: {client},
         objectSelector: {{matchLabels: {{inject: 'yes'}}}}, rules: [{{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE]}}]"
    );
    cluster.api.create(
        &object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "zz-later")
            .with(&format!("webhooks: [{{{webhook}}}]")),
    );
}

#[test]
fn daemon_pods_are_left_alone_and_a_later_sidecar_still_fits() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    api.create_all(&[
        clamping().labelled("dedicated.podberth.io/customer: c1"),
        customer_node("a", "c1"),
        node("b", "8Gi"),
    ]);
    let _podberth = cluster.podberth();
    api.create(&agent("own", "").within("t"));
    eventually(["a", "b"], || cluster.nodes_of("t", "own"));

    add_later_webhook(&cluster, "containers", container("mesh", "requests: {memory: 1Gi}"));
    let meshed = asking("20Gi").labelled("inject: 'yes'");
    eventually(["15Gi", "1Gi"], || memory_of(&api.dry_run(&meshed).json()));
    let created = api.create(&meshed);
    assert_eq!(
        created["metadata"]["annotations"]["podberth.io/original-resources"],
        r#"{"c0":{"requests":{"memory":"20Gi"}}}"#
    );
    assert_eq!(cluster.node_of(&created).as_deref(), Some("a"));

    api.create(&workload("Deployment", "large", &asking("20Gi")).spec("replicas: 3"));
    let on_owners = || {
        let mut events = cluster.events("t", "Clamped");
        events.retain(|event| event["involvedObject"]["kind"] != "Pod");
        events
    };
    eventually(1, || on_owners().len());
    let event = &on_owners()[0];
    assert_eq!(event["involvedObject"]["kind"], "ReplicaSet");
    assert_says(text(&event["message"]), &["20Gi -> 16Gi"]);
    // Events are written in order, so one for the dry run would come before the real pod's.
    let owned = |name: &str| {
        asking("20Gi").named(name).meta(&format!("ownerReferences: [{{apiVersion: example.org/v1, kind: Owner, name: {name}, uid: {name}, controller: true}}]"))
    };
    api.dry_run(&owned("dry")).json();
    api.create(&owned("real"));
    eventually(true, || on_owners().iter().any(|event| event["involvedObject"]["name"] == "real"));
    assert_eq!(on_owners().len(), 2);

    assert!(api.pods("t", "app%3Down").iter().all(
        |pod| pod["metadata"]["annotations"].is_null() && pod["spec"]["nodeSelector"].is_null()
    ));
    let by_daemon_set = cluster
        .events("t", "SuccessfulCreate")
        .into_iter()
        .filter(|event| event["involvedObject"]["kind"] == "DaemonSet");
    assert_eq!((by_daemon_set.count(), cluster.events("t", "SuccessfulDelete").len()), (2, 0));
}
