//! A running `podberth serve`.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::Value;

use super::api::Api;
use super::process::{Output, Running, Scratch, podberth};
use super::{eventually, text};

pub struct Server {
    pub process: Running,
    pub address: String,
    pub admin_address: String,
    pub admin: Api,
    log: Arc<Mutex<String>>,
}

impl Server {
    /// Starts `command`, which must log JSON, on free ports.
    pub fn spawn(mut command: Command) -> Self {
        command.args(["--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0"]);
        let mut process = Running(command.stderr(Stdio::piped()).spawn().unwrap());
        let mut lines =
            BufReader::new(process.0.stderr.take().unwrap()).lines().map_while(Result::ok);
        let log = Arc::new(Mutex::new(String::new()));
        let keep = {
            let log = Arc::clone(&log);
            move |line: &String| log.lock().unwrap().push_str(&format!("{line}\n"))
        };
        let listening =
            lines.by_ref().inspect(&keep).find(|line| line.contains(r#""message":"listening""#));
        let listening: Value =
            serde_json::from_str(&listening.unwrap_or_else(|| panic!("{}", log.lock().unwrap())))
                .unwrap();
        std::thread::spawn(move || lines.for_each(|line| keep(&line)));
        let [address, admin_address] =
            ["reviews", "admin"].map(|field| text(&listening[field]).to_owned());
        Self {
            process,
            address,
            admin: Api::new(&format!("http://{admin_address}"), ""),
            admin_address,
            log,
        }
    }

    pub fn await_ready(&self) {
        eventually("ok\n", || self.admin.get("/readyz").body);
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn metric(&self, series: &str) -> f64 {
        let page = self.admin.get("/metrics").body;
        let value = page.lines().find_map(|line| {
            line.strip_prefix("podberth_")?.strip_prefix(series)?.strip_prefix(' ')
        });
        value.unwrap_or_else(|| panic!("no {series} in:\n{page}")).parse().unwrap()
    }

    pub fn signal(&self, name: &str) {
        Output::of(
            Command::new("sh").args(["-c", &format!("kill -{name} {}", self.process.0.id())]),
        )
        .exited(0);
    }

    pub fn peak_memory_mib(&self) -> f64 {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.process.0.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            eprintln!(
                "podberth's log ended:\n{}",
                &log[log.floor_char_boundary(log.len().saturating_sub(4000))..]
            );
        }
    }
}

/// Writes `tls.crt` and `tls.key` for loopback into a folder, and returns the certificate.
pub fn write_certificate(scratch: &Scratch, folder: &str) -> String {
    let pair = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    scratch.write(&format!("{folder}/tls.crt"), pair.cert.pem());
    scratch.write(&format!("{folder}/tls.key"), pair.signing_key.serialize_pem());
    pair.cert.pem()
}

/// `serve` with the certificate that `write_certificate` put in `tls`.
pub fn serve_command(scratch: &Scratch, flags: &str) -> Command {
    let mut command = podberth();
    let usual = "serve --tls-cert tls/tls.crt --tls-key tls/tls.key --log-format json";
    command.current_dir(scratch.path()).args(usual.split(' ')).args(flags.split_whitespace());
    command
}

pub type Tls = StreamOwned<ClientConnection, TcpStream>;

/// A connection for tests that must control each byte.
pub fn connect(address: &str, trusted_pem: &str) -> std::io::Result<Tls> {
    connect_as(address, "127.0.0.1", trusted_pem)
}

pub fn connect_as(address: &str, name: &'static str, trusted_pem: &str) -> std::io::Result<Tls> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(trusted_pem.as_bytes()).unwrap()).unwrap();
    let builder = ClientConfig::builder_with_provider(Arc::new(
        rustls::crypto::aws_lc_rs::default_provider(),
    ));
    let config = builder
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let mut socket = TcpStream::connect(address)?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(std::time::Duration::from_secs(60)))?;
    let mut session = ClientConnection::new(Arc::new(config), name.try_into().unwrap()).unwrap();
    session.complete_io(&mut socket)?;
    Ok(StreamOwned::new(session, socket))
}
