//! A control plane with the chart installed, and podberth run as the chart would run it.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::ops::{Deref, DerefMut};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

use super::api::Api;
use super::control_plane::ControlPlane;
use super::objects::{Build, namespace, object, plain_pod, policy};
use super::process::{Output, Running, podberth};
use super::server::Server;
use super::{ROOT, etcd, eventually, items, text};

/// Port 443 would need root.
const SERVICE_PORT: u16 = 18443;

/// The control planes of `Cluster::shared` that no test is using.
static IDLE: Mutex<Vec<SharedPlane>> = Mutex::new(Vec::new());

struct SharedPlane {
    plane: ControlPlane,
    service: Arc<Service>,
    reset: Reset,
}

/// What a shared control plane needs between tests.
struct Reset {
    contents: etcd::Contents,
    _reaper: Running,
}

/// podberth's Service, as kube-proxy would have it.
#[derive(Default)]
struct Service {
    /// Each replica's address, and its admin port.
    endpoints: Mutex<Vec<(String, Api)>>,
    /// The API server's side of each connection to the Service.
    connections: Mutex<Vec<TcpStream>>,
    /// How many of the next connections to the Service are lost.
    to_lose: AtomicUsize,
}

pub struct Cluster {
    /// Taken only when it is dropped.
    plane: Option<ControlPlane>,
    service: Arc<Service>,
    reset: Option<Reset>,
}

impl Deref for Cluster {
    type Target = ControlPlane;
    fn deref(&self) -> &ControlPlane {
        self.plane.as_ref().unwrap()
    }
}

impl DerefMut for Cluster {
    fn deref_mut(&mut self) -> &mut ControlPlane {
        self.plane.as_mut().unwrap()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if !thread::panicking()
            && let Some(reset) = self.reset.take()
            && self.etcd().is_quick_to_restore(&reset.contents)
            && let Some(plane) = self.plane.take()
        {
            let service = Arc::clone(&self.service);
            IDLE.lock().unwrap().push(SharedPlane { plane, service, reset });
        }
    }
}

impl Cluster {
    /// With the chart's defaults, on a control plane that earlier tests have used and left clean.
    /// Not for a test that adds a CRD or stops the API server.
    pub fn shared() -> Self {
        let idle = IDLE.lock().unwrap().pop();
        let Some(SharedPlane { plane, service, reset }) = idle else {
            let mut cluster = Self::new("");
            let contents = cluster.settled_contents();
            cluster.reset = Some(Reset { contents, _reaper: Running(cluster.reaper()) });
            return cluster;
        };
        plane.etcd().restore(&reset.contents);
        service.endpoints.lock().unwrap().clear();
        service.connections.lock().unwrap().clear();
        service.to_lose.store(0, Relaxed);
        Self { plane: Some(plane), service, reset: Some(reset) }
    }

    /// What etcd holds once the controllers have done all that the chart gives them to do.
    fn settled_contents(&self) -> etcd::Contents {
        eventually(2, || self.api.pods("podberth", "").len());
        let mut last = etcd::Contents::new();
        eventually(true, || {
            thread::sleep(std::time::Duration::from_secs(1));
            std::mem::replace(&mut last, self.etcd().contents()) == last
        });
        last
    }

    /// On a control plane of its own. `values` are Helm's flags. podberth is not running yet.
    pub fn new(values: &str) -> Self {
        Self::with_api_server_flags(values, "")
    }

    pub fn with_api_server_flags(values: &str, flags: &str) -> Self {
        Self::of_checkout(ROOT, values, flags)
    }

    pub fn of_checkout(root: &str, values: &str, flags: &str) -> Self {
        let mut plane = ControlPlane::start(flags);
        plane.start_controllers();
        plane.api.create(&namespace("podberth", "pod-security.kubernetes.io/enforce: restricted"));
        plane.api.create(&namespace("probe", "toleration.podberth.io/probe: x"));
        let cluster = Self { plane: Some(plane), service: Arc::default(), reset: None };
        // podberth's own pods would take room on the tests' nodes.
        cluster.helm_from(root, "install", &format!("--set nodeSelector.podberth=here {values}"));
        let service = cluster.api.read(&object("v1", "Service", "podberth").within("podberth"));
        let socket =
            TcpListener::bind((text(&service["spec"]["clusterIP"]), SERVICE_PORT)).unwrap();
        let service = Arc::clone(&cluster.service);
        thread::spawn(move || forward(&socket, &service));
        cluster
    }

    pub fn helm(&self, verb: &str, values: &str) {
        self.helm_from(ROOT, verb, values);
    }

    fn helm_from(&self, root: &str, verb: &str, values: &str) {
        let chart = format!(
            "podberth {root}/deploy/chart --namespace podberth --set servicePort={SERVICE_PORT}"
        );
        self.run(&format!("helm {verb} {chart} {values}")).exited(0);
    }

    /// A replica with the Deployment's arguments and its service account's token.
    pub fn spawn_replica(&self) -> Server {
        self.spawn_replica_of(podberth())
    }

    pub fn spawn_replica_of(&self, command: Command) -> Server {
        self.spawn_replica_with(command, &[])
    }

    pub fn spawn_replica_with(&self, mut command: Command, more_flags: &[&str]) -> Server {
        let token = self
            .api
            .post(
                "/api/v1/namespaces/podberth/serviceaccounts/podberth/token",
                &json!({"spec": {}}),
            )
            .json();
        let deployment =
            self.api.read(&object("apps/v1", "Deployment", "podberth").within("podberth"));
        let arguments = items(&deployment["spec"]["template"]["spec"]["containers"][0]["args"])
            .iter()
            .map(text);
        let user = format!("replica-{}", self.service.endpoints.lock().unwrap().len());

        command.env("KUBECONFIG", self.kubeconfig_for(&user, text(&token["status"]["token"])));
        // Replicas here share one network, so they cannot all have the chart's ports.
        let arguments = arguments.filter(|argument| !argument.contains("listen="));
        command.args(arguments.map(|argument| {
            argument.replace("=/client-ca/", &format!("={}/", self.scratch.path().display()))
        }));
        for volume in items(&deployment["spec"]["template"]["spec"]["volumes"])
            .iter()
            .filter(|volume| volume["name"] == "client-ca")
        {
            let mounted = self.api.read(
                &object("v1", "ConfigMap", text(&volume["configMap"]["name"])).within("podberth"),
            );
            self.scratch.write("ca.crt", text(&mounted["data"]["ca.crt"]));
        }
        command.args(more_flags);
        let server = Server::spawn(command);
        self.service.endpoints.lock().unwrap().push((server.address.clone(), server.admin.clone()));
        server
    }

    /// Starts a replica, which has seen all that exists by the time that this returns.
    pub fn podberth(&self) -> Server {
        let server = self.spawn_replica();
        server.await_ready();
        self.await_webhooks();
        self.await_guard(&server);
        server
    }

    /// Waits until the API server uses the outage guard's entries, which send new pods to `/validate`.
    pub fn await_guard(&self, replica: &Server) {
        eventually(1.0, || replica.metric("outage_guard_current"));
        let validated = || {
            let endpoints = self.service.endpoints.lock().unwrap().clone();
            let pages: String =
                endpoints.iter().map(|(_, admin)| admin.get("/metrics").body).collect();
            let series = r#"podberth_reviews_total{route="validate",outcome="unchanged"} "#;
            let counts = pages.lines().filter_map(|line| line.strip_prefix(series));
            counts.map(|count| count.parse::<u64>().unwrap()).sum::<u64>()
        };
        let before = validated();
        eventually(true, || self.mutates() && validated() > before);
    }

    pub fn await_webhooks(&self) {
        eventually(true, || self.mutates());
        let flawed = policy("probe", "resources: [{nodeShare: 2/1}]");
        eventually(true, || self.api.dry_run(&flawed).body.contains("denied the request"));
    }

    /// Makes the API server shake hands again for its next call.
    pub fn cut_connections(&self) {
        for mut connection in self.service.connections.lock().unwrap().drain(..) {
            // Waits for the API server to close its side, or it might write to a closed connection.
            let _ = connection.shutdown(Shutdown::Write);
            let _ = std::io::copy(&mut connection, &mut std::io::sink());
        }
    }

    /// Makes the API server's next calls to podberth fail.
    pub fn lose_calls(&self, count: usize) {
        self.cut_connections();
        self.service.to_lose.store(count, Relaxed);
    }

    pub fn mutates(&self) -> bool {
        self.api.dry_run(&plain_pod().within("probe")).body.contains("podberth.io/policies")
    }

    /// The API as a user who has only `edit` in one namespace.
    pub fn editor_of(&self, namespace: &str) -> Api {
        let binding =
            object("rbac.authorization.k8s.io/v1", "RoleBinding", "editor").within(namespace);
        self.api.create(&binding.with(
            "roleRef: {kind: ClusterRole, name: edit}, subjects: [{kind: User, name: tenant}]",
        ));
        let tenant = self.api.with_header("impersonate-user", "tenant");
        eventually(200, || {
            tenant.get(&format!("/apis/podberth.io/v1/namespaces/{namespace}/podpolicies")).status
        });
        tenant
    }

    /// Waits for the scheduler's word on a pod: its node, or none if it is unschedulable.
    pub fn node_of(&self, pod: &Value) -> Option<String> {
        let mut stored = Value::Null;
        eventually(true, || {
            stored = self.api.read(pod);
            !stored["spec"]["nodeName"].is_null()
                || items(&stored["status"]["conditions"])
                    .iter()
                    .any(|each| each["reason"] == "Unschedulable")
        });
        stored["spec"]["nodeName"].as_str().map(str::to_owned)
    }

    /// The nodes of a workload's bound pods, sorted.
    pub fn nodes_of(&self, namespace: &str, app: &str) -> Vec<String> {
        let pods = self.api.pods(namespace, &format!("app%3D{app}"));
        let mut nodes: Vec<_> = pods
            .iter()
            .filter_map(|pod| Some(pod["spec"]["nodeName"].as_str()?.to_owned()))
            .collect();
        nodes.sort();
        nodes
    }

    /// Waits for a pod's one Event of this reason, and returns its message.
    #[track_caller]
    pub fn told(&self, pod: &Value, reason: &str) -> String {
        let mut found = Vec::new();
        eventually(1, || {
            found = self.events(text(&pod["metadata"]["namespace"]), reason);
            found.retain(|event| event["involvedObject"]["uid"] == pod["metadata"]["uid"]);
            found.len()
        });
        assert_eq!(found[0]["involvedObject"]["name"], pod["metadata"]["name"]);
        text(&found[0]["message"]).to_owned()
    }

    /// Runs podberth as the user that `editor_of` made.
    pub fn run_as_tenant(&self, arguments: &str) -> Output {
        let mut config = super::yaml(&std::fs::read_to_string(&self.kubeconfig).unwrap());
        config["users"][0]["user"]["as"] = "tenant".into();
        let file = self.scratch.write("tenant.kubeconfig", config.to_string());
        self.run(&format!("podberth {arguments} --kubeconfig {file}"))
    }

    /// A namespace's Events that have this reason.
    pub fn events(&self, namespace: &str, reason: &str) -> Vec<Value> {
        self.api
            .list(&format!("/api/v1/namespaces/{namespace}/events?fieldSelector=reason%3D{reason}"))
    }
}

/// kube-proxy's job: each connection to the Service goes to any replica that is ready.
fn forward(socket: &TcpListener, Service { endpoints, connections, to_lose }: &Service) {
    let mut random = fastrand::Rng::with_seed(1);
    for client in socket.incoming().map_while(Result::ok) {
        if to_lose.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok() {
            continue;
        }
        let mut ready = endpoints.lock().unwrap().clone();
        ready.retain(|(_, admin)| admin.get("/readyz").is_ok());
        let Some(Ok(server)) =
            random.choice(&ready).map(|(address, _)| TcpStream::connect(address))
        else {
            continue;
        };
        {
            let mut known = connections.lock().unwrap();
            known.push(client.try_clone().unwrap());
            // Each is an open file.
            if known.len() > 16 {
                known.remove(0);
            }
        }
        for (mut from, mut to) in
            [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)]
        {
            let _ = to.set_nodelay(true);
            thread::spawn(move || {
                let _ = std::io::copy(&mut from, &mut to);
                let _ = to.shutdown(Shutdown::Both);
            });
        }
    }
}
