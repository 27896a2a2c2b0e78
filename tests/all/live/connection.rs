//! The way to the API server: silent networks, proxies and credentials.

use std::sync::atomic::Ordering::Relaxed;
use std::{thread::sleep, time::Duration};

use axum::{Router, http::StatusCode, routing::get, routing::post};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::objects::*;
use crate::support::process::{Output, podberth};
use crate::support::proxy::Proxy;
use crate::support::server::Server;
use crate::support::{ROOT, assert_says, eventually, https, text};

fn replica_behind(proxy: &Proxy, cluster: &Cluster) -> Server {
    let mut command = podberth();
    command
        .env("HTTPS_PROXY", format!("http://{}", proxy.address))
        .env("NO_PROXY", "")
        .env("no_proxy", "");
    let replica = cluster.spawn_replica_of(command);
    replica.await_ready();
    cluster.await_webhooks();
    cluster.await_guard(&replica);
    replica
}

#[test]
fn mutate_alone_keeps_a_pod_off_a_reserved_node_that_the_watch_has_not_shown() {
    needs_tools!();
    let cluster = Cluster::shared();
    let (api, proxy) = (&cluster.api, Proxy::to(cluster.address()));
    api.create_all(&[namespace("t", ""), policy("gpus", "reservedTaints: [gpu]")]);
    let _replica = replica_behind(&proxy, &cluster);

    // A connection that lost data stays dead, and so does the watch of nodes. New ones work.
    proxy.is_black_hole.store(true, Relaxed);
    api.create(&node("new", "8Gi").tainted("gpu=yes:NoSchedule"));
    sleep(Duration::from_millis(500));
    proxy.is_black_hole.store(false, Relaxed);

    // A lookup may draw a dead connection too, and then the guard refuses the pod in its place.
    let pinned = plain_pod().spec("nodeName: new");
    let refusals = [(); 3].map(|()| api.dry_run(&pinned).refusal().to_owned());
    assert_says(&refusals.concat(), &[r#"\"pods.podberth.io\" denied the request: nodeName new"#]);
}

#[test]
fn a_replica_in_a_black_hole_turns_stale_and_shrinks_no_large_pod() {
    needs_tools!();
    let cluster = Cluster::shared();
    let (api, proxy) = (&cluster.api, Proxy::to(cluster.address()));
    api.create_all(&[clamping().labelled("toleration.podberth.io/team: t"), node("small", "8Gi")]);
    let replica = replica_behind(&proxy, &cluster);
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

/// Only the nodes are withheld, so the replica sees a new policy and is able to write.
#[test]
fn a_stale_replica_writes_no_status() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    api.create(&namespace("t", ""));
    let replica = cluster.podberth();
    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "podberth");
    let rules = api.read(&role)["rules"].to_string();
    api.patch(&role, &format!("rules: {}", rules.replace(r#""nodes","#, "")));
    eventually(1.0, || replica.metric("view_stale"));

    let new = policy("new", "nodeSelector: {a: b}");
    api.create(&new);
    eventually(true, || api.dry_run(&plain_pod()).json()["spec"]["nodeSelector"].is_object());
    // A round of writes follows a change within a second.
    sleep(Duration::from_secs(3));
    assert_eq!(api.read(&new)["status"], Value::Null);
    api.patch(&role, &format!("rules: {rules}"));
    eventually(true, || api.read(&new)["status"].is_object());
}

#[test]
fn commands_go_through_a_proxy_unless_no_proxy_covers_the_cluster() {
    needs_tools!();
    let cluster = Cluster::shared();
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
fn an_expired_oidc_token_is_refreshed() {
    needs_tools!();
    let cluster = Cluster::shared();
    // Any token that the API server takes will do for the issuer's.
    let account = "/api/v1/namespaces/podberth/serviceaccounts/podberth/token";
    let granted = cluster.api.post(account, &json!({"spec": {}})).json();
    let fresh = json!({"id_token": text(&granted["status"]["token"])}).to_string();
    let (issuer, certificate) = https::serve(|url| {
        let discovery = json!({"token_endpoint": format!("{url}/token")}).to_string();
        let refresh = async move |form: String| {
            if form.contains("refresh_token=current") {
                Ok(fresh)
            } else {
                Err(StatusCode::BAD_REQUEST)
            }
        };
        Router::new()
            .route("/.well-known/openid-configuration", get(async move || discovery))
            .route("/token", post(refresh))
    });
    let trusted = cluster.scratch.write("issuer.crt", certificate);
    let run = |more: Value| {
        let expired = format!("e30.{}.x", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp":1}"#));
        let mut provider =
            json!({"idp-issuer-url": issuer, "client-id": "kubectl", "id-token": expired});
        json_patch::merge(&mut provider, &more);
        let mut config: Value =
            serde_json::from_slice(&std::fs::read(&cluster.kubeconfig).unwrap()).unwrap();
        config["users"][0]["user"] = json!({"auth-provider": {"name": "oidc", "config": provider}});
        let file = cluster.scratch.write("oidc.kubeconfig", config.to_string());
        Output::of(podberth().env("SSL_CERT_FILE", &trusted).args([
            "capacity",
            "--kubeconfig",
            &file,
        ]))
    };
    run(json!({"refresh-token": "current", "client-secret": "s"})).exited(0);
    run(json!({"refresh-token": "current"})).exited(0);
    assert_says(
        &run(json!({"refresh-token": "revoked"})).exited(2).stderr,
        &["ID token expired", "refreshing failed"],
    );
}
