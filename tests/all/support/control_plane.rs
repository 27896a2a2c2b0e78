//! A real etcd, kube-apiserver, controller manager and scheduler on loopback. There is no kubelet:
//! nodes are objects, to which the scheduler binds pods.

use std::fs;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use super::api::Api;
use super::process::{Output, Running, Scratch, podberth, tool};
use super::{etcd::Etcd, eventually};

pub struct ControlPlane {
    pub api: Api,
    // Dropped in this order, so that nothing writes to the folder while it is removed.
    controllers: Vec<Running>,
    api_server: Option<Running>,
    etcd: Running,
    pub scratch: Scratch,
    /// A /24 of loopback for this control plane alone. Its Services get addresses from it too.
    network: String,
    flags: Vec<String>,
    pub kubeconfig: String,
}

fn start(scratch: &Scratch, name: &str, flags: &str) -> Running {
    let log = fs::File::create(scratch.path().join(format!("{name}.log"))).unwrap();
    let mut command = tool(name);
    command
        .current_dir(scratch.path())
        .args(flags.split_whitespace())
        .stdout(log.try_clone().unwrap())
        .stderr(log);
    Running(command.spawn().unwrap())
}

impl ControlPlane {
    pub fn start(api_server_flags: &str) -> Self {
        let scratch = Scratch::new();
        let networks = std::iter::repeat_with(|| {
            format!("127.{}.{}", fastrand::u8(100..250), fastrand::u8(..))
        });
        let network = networks
            .take(100)
            .find(|network| TcpListener::bind(format!("{network}.1:16443")).is_ok())
            .unwrap();
        let host = format!("{network}.1");
        let serving = rcgen::generate_simple_self_signed([host.clone()]).unwrap();
        scratch.write("api.crt", serving.cert.pem());
        scratch.write("api.key", serving.signing_key.serialize_pem());
        let accounts = rcgen::KeyPair::generate().unwrap();
        scratch.write("accounts.key", accounts.serialize_pem());
        scratch.write("accounts.pub", accounts.public_key_pem());
        let token: String = std::iter::repeat_with(fastrand::alphanumeric).take(32).collect();
        scratch.write("tokens.csv", format!("{token},admin,admin,system:masters\n"));

        let (client, peer) = (format!("http://{host}:12379"), format!("http://{host}:12380"));
        let etcd_flags = format!(
            "--data-dir etcd --unsafe-no-fsync --listen-client-urls {client} --advertise-client-urls {client}
             --listen-peer-urls {peer} --initial-advertise-peer-urls {peer} --initial-cluster default={peer}"
        );
        let flags = format!(
            "--etcd-servers {client} --bind-address {host} --advertise-address {host} --secure-port 16443
             --tls-cert-file api.crt --tls-private-key-file api.key --endpoint-reconciler-type none
             --service-cluster-ip-range {network}.0/24 --authorization-mode RBAC --token-auth-file tokens.csv
             --service-account-issuer https://kubernetes.default.svc --service-account-key-file accounts.pub
             --service-account-signing-key-file accounts.key --disable-admission-plugins TaintNodesByCondition
             --allow-privileged"
        );
        let api = Api::new(&format!("https://{host}:16443"), &serving.cert.pem());
        let mut plane = Self {
            api: api.with_header("authorization", &format!("Bearer {token}")),
            controllers: Vec::new(),
            api_server: None,
            etcd: start(&scratch, "etcd", &etcd_flags),
            scratch,
            network,
            flags: vec![flags, api_server_flags.to_owned()],
            kubeconfig: String::new(),
        };
        plane.kubeconfig = plane.kubeconfig_for("admin", &token);
        plane.start_api_server();
        plane
    }

    pub fn start_controllers(&mut self) {
        let common = "--kubeconfig admin.kubeconfig --leader-elect=false --secure-port 0 --kube-api-qps 500 --kube-api-burst 500";
        let manager = format!(
            "{common} --controllers *,-node-lifecycle-controller --use-service-account-credentials
             --service-account-private-key-file accounts.key --root-ca-file api.crt"
        );
        self.controllers = vec![
            start(&self.scratch, "kube-controller-manager", &manager),
            start(&self.scratch, "kube-scheduler", common),
        ];
    }

    pub fn stop_controllers(&mut self) {
        self.controllers.clear();
    }

    pub fn start_api_server(&mut self) {
        let mut process = start(&self.scratch, "kube-apiserver", &self.flags.join(" "));
        let log = || fs::read_to_string(self.scratch.path().join("kube-apiserver.log")).unwrap();
        eventually(200, || {
            assert!(process.0.try_wait().unwrap().is_none(), "kube-apiserver ended:\n{}", log());
            self.api.get("/readyz").status
        });
        self.api_server = Some(process);
    }

    pub fn address(&self) -> String {
        format!("{}.1:16443", self.network)
    }

    /// Stores an object past the API server's validation, as a later Kubernetes might have left it.
    pub fn store_in_etcd(&self, key: &str, object: &Value) {
        let endpoint = format!("--endpoints=http://{}.1:12379", self.network);
        Output::of(tool("etcdctl").args([&endpoint, "put", key, &object.to_string()])).exited(0);
    }

    pub fn etcd(&self) -> Etcd {
        Etcd::at(&format!("http://{}.1:12379", self.network))
    }

    /// A process that stops this control plane and removes its folder once the tests' process ends.
    /// One that is kept in a static is never dropped.
    pub fn reaper(&self) -> Child {
        let processes = self.controllers.iter().chain(&self.api_server).chain([&self.etcd]);
        let ids: Vec<_> = processes.map(|process| process.0.id().to_string()).collect();
        let script = format!("read _; kill -KILL {}; sleep 1; rm -rf \"$0\"", ids.join(" "));
        let mut shell = Command::new("sh");
        shell.args(["-c", &script]).arg(self.scratch.path());
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    }

    pub fn kill_api_server(&mut self) {
        self.api_server = None;
    }

    pub fn kubeconfig_for(&self, user: &str, token: &str) -> String {
        let cluster = json!({"server": format!("https://{}", self.address()), "certificate-authority": self.scratch.path().join("api.crt")});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
        });
        self.scratch.write(&format!("{user}.kubeconfig"), config.to_string())
    }

    /// Sets a command up to run as the administrator, in the scratch folder.
    pub fn as_admin(&self, mut command: Command) -> Command {
        command
            .current_dir(self.scratch.path())
            .env("KUBECONFIG", &self.kubeconfig)
            .env("HOME", self.scratch.path());
        command
    }

    /// Runs kubectl, helm or podberth, with arguments that are split at spaces.
    pub fn run(&self, line: &str) -> Output {
        let mut words = line.split_whitespace();
        let program =
            words.next().map(|name| if name == "podberth" { podberth() } else { tool(name) });
        Output::of(self.as_admin(program.unwrap()).args(words))
    }
}
