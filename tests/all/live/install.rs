//! The chart, certificates, and policies' status.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::objects::*;
use crate::support::{ROOT, assert_says, eventually, items, text};

const DAY: Duration = Duration::from_secs(86_400);

fn secret() -> Value {
    object("v1", "Secret", "podberth-tls").within("podberth")
}

fn configuration() -> Value {
    object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "podberth")
}

/// What AKS documents of its admissions enforcer.
fn enforce_as_aks_does(cluster: &Cluster) {
    for kind in ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
        let mut stored =
            cluster.api.read(&object("admissionregistration.k8s.io/v1", kind, "podberth"));
        if stored["metadata"]["annotations"]["admissions.enforcer/disabled"] == "true" {
            continue;
        }
        let expressions = &mut stored["webhooks"][1]["namespaceSelector"]["matchExpressions"];
        expressions
            .as_array_mut()
            .unwrap()
            .push(json!({"key": "control-plane", "operator": "DoesNotExist"}));
        let path =
            format!("{}?fieldManager=admissionsenforcer", crate::support::api::path(&stored));
        cluster.api.call("PUT", &path, stored.to_string()).json();
    }
}

#[test]
fn an_upgrade_does_not_conflict_with_the_admissions_enforcer() {
    needs_tools!();
    let cluster = Cluster::new("");
    enforce_as_aks_does(&cluster);
    cluster.helm("upgrade", "");

    // As release 0.1.0 left it.
    cluster
        .api
        .patch(&configuration(), "metadata: {annotations: {admissions.enforcer/disabled: null}}");
    enforce_as_aks_does(&cluster);
    let upgrade = format!("helm upgrade podberth {ROOT}/deploy/chart --namespace podberth");
    assert_says(&cluster.run(&upgrade).exited(1).stderr, &["conflict", "admissionsenforcer"]);
    cluster.helm("upgrade", "--force-conflicts");
    enforce_as_aks_does(&cluster);
    cluster.helm("upgrade", "");
}

#[test]
fn install_upgrade_and_uninstall() {
    needs_tools!();
    let cluster = Cluster::new("");
    let api = &cluster.api;
    // Restricted pod security admits the Deployment's pods.
    eventually(2, || api.pods("podberth", "").len());
    let podberth = cluster.podberth();
    let first = api.read(&secret())["data"].take();
    let account = api.with_header("impersonate-user", "system:serviceaccount:podberth:podberth");
    assert_eq!(account.get("/api/v1/namespaces/podberth/secrets").status, 403);
    assert_eq!(account.try_create(&secret().named("other")).status, 403);

    let kept = policy("kept", "");
    api.create(&kept);
    cluster.helm("upgrade", "--set strict=true --set timeoutSeconds=7");
    cluster.await_webhooks();
    assert_eq!(
        (
            &api.read(&configuration())["webhooks"][0]["timeoutSeconds"],
            &api.read(&secret())["data"]
        ),
        (&json!(7), &first)
    );
    // A replica that answers within the webhook's timeout must not be dropped as unready.
    let deployment = api.read(&object("apps/v1", "Deployment", "podberth").within("podberth"));
    let container = &deployment["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["readinessProbe"]["timeoutSeconds"], 7);

    // A GitOps sync resets caBundle and empties the Secret. Another tool's change stays.
    let mut reset = api.read(&configuration());
    for webhook in reset["webhooks"].as_array_mut().unwrap() {
        *webhook = webhook.take().with("clientConfig: {caBundle: null}, objectSelector: {matchExpressions: [{key: a, operator: DoesNotExist}]}");
    }
    api.call("PUT", &crate::support::api::path(&reset), reset.to_string()).json();
    api.patch(&secret(), "data: null");
    eventually(first["ca.crt"].clone(), || {
        api.read(&configuration())["webhooks"][1]["clientConfig"]["caBundle"].take()
    });
    assert_eq!(
        api.read(&configuration())["webhooks"][1]["objectSelector"],
        reset["webhooks"][1]["objectSelector"]
    );
    eventually(first.clone(), || api.read(&secret())["data"].take());
    api.delete(&secret());
    eventually(true, || {
        api.get(&crate::support::api::path(&secret())).body.contains(text(&first["tls.crt"]))
    });
    cluster.await_webhooks();
    assert!(!podberth.log().contains("WARN"));

    let leases = || api.list("/apis/coordination.k8s.io/v1/namespaces/podberth/leases").len();
    eventually(1, leases);
    cluster.run("helm uninstall podberth --namespace podberth").exited(0);
    eventually(0, leases);
    drop(podberth);
    assert_eq!(
        cluster
            .run(
                "kubectl get mutatingwebhookconfigurations,validatingwebhookconfigurations -o name"
            )
            .exited(0)
            .stdout,
        ""
    );
    api.read(&kept);
    cluster.run(&format!("kubectl apply -k {ROOT}/deploy/manifests")).exited(0);
}

/// A CA and its key, made as the first release made them, that started `age` days ago.
fn authority(name: &str, age: u32) -> (rcgen::CertificateParams, rcgen::KeyPair) {
    let mut params = rcgen::CertificateParams::default();
    params.distinguished_name.push(rcgen::DnType::CommonName, name);
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Constrained(0));
    params.not_before = (SystemTime::now() - DAY * age - Duration::from_secs(300)).into();
    params.not_after = params.not_before + DAY * 1825;
    (params, rcgen::KeyPair::generate().unwrap())
}

#[test]
fn a_secret_in_the_released_format_is_served_as_it_is() {
    needs_tools!();
    let [previous, current, next] =
        [("a", 1800), ("b", 1300), ("c", 0)].map(|(name, age)| authority(name, age));
    let pem = |(params, key): &(rcgen::CertificateParams, rcgen::KeyPair)| {
        params.self_signed(key).unwrap().pem()
    };
    let names = ["podberth.podberth.svc.cluster.local", "podberth.podberth.svc"].map(String::from);
    let mut leaf = rcgen::CertificateParams::new(names).unwrap();
    leaf.not_before = (SystemTime::now() - DAY).into();
    leaf.not_after = leaf.not_before + DAY * 90;
    let key = rcgen::KeyPair::generate().unwrap();
    let issuer = rcgen::Issuer::from_params(&current.0, &current.1);
    let entries = json!({
        "tls.crt": leaf.signed_by(&key, &issuer).unwrap().pem(), "tls.key": key.serialize_pem(),
        "ca.crt": pem(&current), "ca.key": current.1.serialize_pem(),
        "next-ca.crt": pem(&next), "next-ca.key": next.1.serialize_pem(),
        "previous-ca.crt": pem(&previous),
    });

    let cluster = Cluster::shared();
    let stored = cluster.api.patch(&secret(), &format!("stringData: {entries}"));
    let _podberth = cluster.podberth();
    assert_eq!(cluster.api.read(&secret())["data"], stored["data"]);
    let bundle = ["ca.crt", "next-ca.crt", "previous-ca.crt"].map(|key| text(&entries[key]));
    assert_eq!(
        cluster.api.read(&configuration())["webhooks"][0]["clientConfig"]["caBundle"],
        BASE64_STANDARD.encode(bundle.concat())
    );
}

#[test]
fn replicas_share_one_ca_and_no_pod_is_missed_while_it_is_renewed() {
    needs_tools!();
    let cluster = Cluster::new("--set certificate.lifetime=15s --set certificate.caLifetime=40s");
    let replicas = [cluster.spawn_replica(), cluster.spawn_replica()];
    replicas.iter().for_each(|replica| replica.await_ready());
    cluster.await_webhooks();
    let bundle = BASE64_STANDARD
        .decode(text(
            &cluster.api.read(&configuration())["webhooks"][0]["clientConfig"]["caBundle"],
        ))
        .unwrap();
    assert_eq!(String::from_utf8(bundle).unwrap().matches("BEGIN").count(), 1);

    let (mut leaves, mut authorities, mut pods) = (HashSet::new(), HashSet::new(), 0);
    eventually(true, || {
        // On old connections a bad certificate would go unnoticed.
        cluster.cut_connections();
        let pod = cluster.api.create(&plain_pod().within("probe").named(&format!("p{pods}")));
        assert_eq!(tolerations_of(&pod)[0]["key"], "probe", "pod {pods} was missed");
        pods += 1;
        let data = cluster.api.read(&secret())["data"].take();
        leaves.insert(data["tls.crt"].clone());
        authorities.insert(data["ca.crt"].clone());
        authorities.len() == 2 && data["previous-ca.crt"].is_null()
    });
    let shares = replicas
        .each_ref()
        .map(|replica| replica.metric(r#"reviews_total{route="mutate",outcome="patched"}"#));
    println!("{pods} pods through {} leaves and 2 CAs; by replica: {shares:?}", leaves.len());
    assert!(leaves.len() >= 4 && shares.iter().all(|share| *share > 10.0));
}

#[test]
fn an_invalid_policy_is_refused_or_says_why_it_is_skipped() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    for spec in [
        "fit: {memroy: Clamp}",
        "fit: {memory: clamp}",
        "fit: {headroom: {memory: 16GB}}",
        "fit: {maxShrinkPercent: 101}",
        "tolerations: [{key: a, operator: Exists, value: b}]",
        "tolerations: [{key: a, effect: NoSchedule, tolerationSeconds: 1}]",
        "dedicated: [{key: 'a b'}]",
        "dedicated: [{key: a, value: b, valueFromNamespaceLabel: c}]",
        "warmSlot: {key: a, value: b}",
        "podSelector: {matchExpressions: [{key: a, operator: In}]}",
        "resources: [{requests: {memory: -1Gi}}]",
    ] {
        assert!(
            matches!(api.try_create(&policy("bad", spec)).status, 400 | 422),
            "the CRD alone admits {spec}"
        );
    }
    let slipped_in = policy(
        "slipped-in",
        "reservedTaints: [gpu], nodeSelector: {a: b}, resources: [{requests: {cpu: 2}, limits: {cpu: 1}}]",
    );
    let defaults = policy(
        "defaults",
        "namespaceSelector: {matchLabels: {tier: gold}}, resources: [{defaultRequests: {memory: 1Gi}}], nodeSelector: {c: d}",
    );
    api.create_all(&[
        namespace("t", "tier: gold"),
        limit_range("type: Container, default: {memory: 2Gi}"),
        slipped_in.clone(),
        defaults.clone(),
    ]);
    let _podberth = cluster.podberth();

    assert_says(
        api.try_create(&slipped_in.clone().named("again")).refusal(),
        &["2 is above the limit of 1"],
    );
    assert_eq!(api.dry_run(&plain_pod()).json()["spec"]["nodeSelector"], json!({"c": "d"}));
    assert_says(
        api.dry_run(&plain_pod().spec("tolerations: [{key: gpu}]")).refusal(),
        &["slipped-in"],
    );
    eventually(true, || {
        [&slipped_in, &defaults].iter().all(|each| api.read(each)["status"].is_object())
    });
    assert_eq!(api.read(&defaults)["status"]["matchedNamespaces"], 1);
    let table = cluster.run("kubectl get clusterpodpolicies").exited(0).stdout;
    assert_says(
        &table,
        &[
            "True",
            "defaultRequests.memory is hidden by LimitRange t/limits",
            "False",
            "2 is above the limit of 1",
        ],
    );

    (0..16).for_each(|index| drop(api.create(&pod_policy(&format!("p{index}"), ""))));
    eventually(true, || api.dry_run(&pod_policy("surplus", "")).body.contains("already has 16"));
    eventually(16, || {
        api.list("/apis/podberth.io/v1/podpolicies")
            .iter()
            .filter(|each| !items(&each["status"]["conditions"]).is_empty())
            .count()
    });
}

#[test]
fn a_write_that_would_empty_a_size_record_is_refused() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    api.create(&namespace("t", ""));
    let record = object("podberth.io/v1", "SizeRecord", "r").within("t").spec("group: {pod: p}");
    api.create(&record.clone().spec("containers: [{name: a, killedAt: 1Gi}]"));
    api.patch(&record, "spec: {containers: [{name: a, asked: {limit: 1Gi}, killedAt: 2Gi}]}");
    let afresh = json!({"spec": {"containers": [{"name": "a", "killedAt": "1Gi"}]}});
    let answer = api.call("PATCH", &crate::support::api::path(&record), afresh.to_string());
    assert!(answer.body.contains("would drop all that was learnt"), "{}", answer.body);
}
