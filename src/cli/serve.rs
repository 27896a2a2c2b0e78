//! `podberth serve`

use std::io::IsTerminal;
use std::net::{SocketAddr, TcpListener};
use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::TryFutureExt;
#[cfg(unix)]
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tracing::{Level, info, warn};
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use super::options::{ClusterOptions, duration, runtime};
use super::page::Format;
use crate::controller::pods::reconciler::ReconcilerOptions;
use crate::controller::{audit, leader::Leader, outage_guard::OutageGuard};
use crate::controller::{certificate::CertificateReconciler, events, records, status};
use crate::source::{api, watch::with_deadlines};
use crate::source::{catalogue, feed::Coverage, pod_cache::PodCache, watch::Watches};
use crate::tls::authority::{self, CertificateSpec};
use crate::tls::client_ca;
use crate::tls::{files::Files, pair::Pair};
use crate::webhook::listener::Listener;
use crate::webhook::state::{Phase, Webhook};

/// One core answers tens of thousands of reviews a second. More threads only cost memory.
const MAX_WORKERS: usize = 4;
const LOG_BUFFER_LINES: usize = 2048;

#[derive(clap::Args)]
pub struct ServeArgs {
    /// Where /mutate and /validate listen, with TLS
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:8443")]
    listen: SocketAddr,
    /// Where /healthz, /readyz and /metrics listen, in plain HTTP
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:8080")]
    admin_listen: SocketAddr,
    /// After SIGTERM, how long to go on answering while clients move to another replica
    #[arg(long, value_name = "TIME", default_value = "3s", value_parser = duration)]
    shutdown_delay: Duration,
    /// Save each labelled pool's size, labels and taints as a NodeShape, so that it is still known at zero nodes
    #[arg(long, value_name = "BOOL", default_value = "true", action = clap::ArgAction::Set)]
    record_shapes: bool,
    /// How long the record of a pool with no nodes is kept
    #[arg(long, value_name = "TIME", default_value = "30d", value_parser = lifetime)]
    record_lifetime: Duration,
    /// How long a pool's new taint or smaller size must last before it is recorded in a NodeShape
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = duration)]
    record_settle: Duration,
    /// How often to audit the cluster's pods for the metrics; 0s turns that off
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = duration)]
    audit_interval: Duration,
    /// Refuse connections from pods' addresses, unless the pod is in a system namespace or has hostNetwork
    #[arg(long, value_name = "BOOL", default_value = "true", action = clap::ArgAction::Set)]
    refuse_pod_clients: bool,
    /// How often to sample memory and CPU use in the namespaces that ask for sizing
    #[arg(long, value_name = "TIME", default_value = "15s", value_parser = period)]
    sample_interval: Duration,
    /// Where sizes are learnt, evict a pod that is OOM-killed again and again, so that it returns with more memory
    #[arg(long, value_name = "BOOL", default_value = "true", action = clap::ArgAction::Set)]
    evict_kill_loops: bool,
    /// The log's format
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: Format,
    /// error, warn, info, or debug for a line on every pod
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: Level,
    #[command(flatten)]
    certificate: Certificate,
    #[command(flatten)]
    cluster: ClusterOptions,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Certificate")]
struct Certificate {
    /// A PEM certificate chain, reloaded when it changes. Without it, podberth makes its own
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its PEM key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Take reviews only from a client with a certificate of this PEM CA
    #[arg(long, value_name = "FILE")]
    client_ca: Option<PathBuf>,
    /// The Service that podberth's own certificate is for
    #[arg(long, value_name = "NAME", default_value = "podberth")]
    service: String,
    /// The Secret in which replicas share it
    #[arg(long, value_name = "NAME", default_value = "podberth-tls")]
    tls_secret: String,
    /// The mutating and validating configuration whose caBundle is kept current
    #[arg(long, value_name = "NAME", default_value = "podberth")]
    webhook_configuration: String,
    /// How long that certificate lasts. It is renewed after two thirds of this
    #[arg(long, value_name = "TIME", default_value = "90d", value_parser = lifetime)]
    cert_lifetime: Duration,
    /// How long its CA lasts. It is renewed after two thirds of this
    #[arg(long, value_name = "TIME", default_value = "1825d", value_parser = lifetime)]
    ca_lifetime: Duration,
}

fn lifetime(text: &str) -> Result<Duration> {
    let duration = duration(text)?;
    ensure!(duration.as_secs() >= 5, "the least is 5s");
    Ok(duration)
}

fn period(text: &str) -> Result<Duration> {
    let duration = duration(text)?;
    ensure!((1..=86_400).contains(&duration.as_secs()), "the least is 1s, and the most 1d");
    Ok(duration)
}

/// Background work, none of which is meant to end.
#[derive(Default)]
struct Tasks(JoinSet<Result<()>>);

impl Tasks {
    fn start(
        &mut self,
        name: &'static str,
        task: impl Future<Output = Result<()>> + Send + 'static,
    ) {
        self.0.spawn(async move {
            Err(task
                .await
                .err()
                .unwrap_or_else(|| anyhow!("it returned"))
                .context(format!("the {name} task ended")))
        });
    }

    /// Resolves only if a task ends or panics.
    async fn failure(&mut self) -> anyhow::Error {
        match self.0.join_next().await {
            Some(Ok(outcome)) => {
                outcome.err().unwrap_or_else(|| anyhow!("a background task ended"))
            }
            Some(Err(panic)) => panic.into(),
            None => std::future::pending().await,
        }
    }
}

impl ServeArgs {
    pub fn run(self) -> Result<()> {
        let (dropped_lines, _flush_on_exit) = self.start_logging();
        // Reviews have threads of their own, so that no relisting or rebuilding can delay one.
        let workers = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS);
        let reviews = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(workers)
            .enable_all()
            .build()?;
        let outcome = runtime()?.block_on(self.serve(reviews.handle(), dropped_lines));
        reviews.shutdown_background();
        outcome
    }

    /// Lines are written on a thread of their own, and dropped if nobody reads them.
    fn start_logging(&self) -> (ErrorCounter, WorkerGuard) {
        let (writer, guard) = NonBlockingBuilder::default()
            .buffered_lines_limit(LOG_BUFFER_LINES)
            .finish(std::io::stderr());
        let dropped = writer.error_counter();
        let log = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false);
        let log = match self.log_format {
            Format::Text => log
                .with_ansi(
                    std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none(),
                )
                .boxed(),
            Format::Json => log.json().flatten_event(true).boxed(),
        };
        // Other crates stay silent: kube's logs can hold whole objects.
        tracing_subscriber::registry()
            .with(log)
            .with(Targets::new().with_target("podberth", self.log_level))
            .init();
        (dropped, guard)
    }

    async fn serve(
        &self,
        reviews: &tokio::runtime::Handle,
        dropped_lines: ErrorCounter,
    ) -> Result<()> {
        #[cfg(unix)]
        let mut terminate = signal(SignalKind::terminate())?;
        #[cfg(unix)]
        let mut interrupt = signal(SignalKind::interrupt())?;
        #[cfg(windows)]
        let mut terminate = tokio::signal::windows::ctrl_shutdown()?;
        #[cfg(windows)]
        let mut interrupt = tokio::signal::windows::ctrl_c()?;
        let mut tasks = Tasks::default();
        let mut connection = None;
        if self.cluster.is_live()? {
            let config = with_deadlines(self.cluster.config().await?);
            connection = Some((api::client(config.clone())?, config));
        }
        let webhook = match &connection {
            Some((client, config)) => self.watching(client, config, &mut tasks)?,
            None => {
                let webhook = Webhook::new(None);
                webhook.latest.set(self.cluster.load(Coverage::Webhook)?.view);
                webhook
            }
        };
        self.certify(&webhook, connection.map(|(client, _)| client), &mut tasks)?;
        let counted = webhook.metrics.log_lines_dropped.clone();
        tasks.start("log", async move {
            loop {
                tokio::time::sleep(Duration::from_secs(1)).await;
                counted.inc_by(dropped_lines.dropped_lines() as u64 - counted.get());
            }
        });
        let client_ca =
            self.certificate.client_ca.as_deref().map(client_ca::verifier).transpose()?;

        let bind = |address| {
            TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))
        };
        let socket = bind(self.listen)?;
        let admin_socket = bind(self.admin_listen)?;
        info!(reviews = %socket.local_addr()?, admin = %admin_socket.local_addr()?, "listening");
        let admin = reviews.spawn(Listener::for_admin(&webhook).serve(admin_socket));
        tasks.start("admin", admin.unwrap_or_else(|panic| Err(panic.into())));
        let mut server = reviews.spawn(Listener::for_reviews(&webhook, client_ca)?.serve(socket));

        let delay = tokio::select! {
            _ = terminate.recv() => self.shutdown_delay,
            _ = interrupt.recv() => Duration::ZERO,
            error = tasks.failure() => return Err(error),
            ended = &mut server => { ended??; bail!("the server ended") }
        };
        info!("draining");
        webhook.phase.send_replace(Phase::Draining);
        tokio::time::sleep(delay).await;
        webhook.phase.send_replace(Phase::Closed);
        server.await?
    }

    fn watching(
        &self,
        client: &kube::Client,
        config: &kube::Config,
        tasks: &mut Tasks,
    ) -> Result<Arc<Webhook>> {
        ensure!(
            self.cluster.with.is_empty(),
            "serve takes --with only beside --state: apply the objects instead"
        );
        let (sender, notices) = events::channel();
        let webhook = Webhook::new(Some((client.clone(), sender)));
        let Webhook { latest, metrics, .. } = &*webhook;
        metrics.view_stale.set(1);
        let settings = Arc::new(catalogue::added_to(&self.cluster.flags.settings())?);
        tasks.start(
            "watch",
            Watches::new(client.clone(), settings, latest.clone(), metrics.clone()).run(),
        );
        let guard = OutageGuard {
            client: client.clone(),
            configuration: self.certificate.webhook_configuration.clone(),
            latest: latest.clone(),
            metrics: metrics.clone(),
        };
        tasks.start("outage guard", guard.run());
        self.look_at_pods(client, config, &webhook, tasks)?;
        tasks.start("status", status::run(client.clone(), latest.clone()));
        tasks.start("event", events::run(client.clone(), notices, metrics.events_dropped.clone()));
        tasks.start("pool", audit::export_pools(latest.clone(), metrics.clone()));
        if !self.audit_interval.is_zero() {
            tasks.start(
                "audit",
                audit::run(client.clone(), latest.clone(), metrics.clone(), self.audit_interval),
            );
        }
        if self.record_shapes {
            tasks.start(
                "record",
                records::run(
                    client.clone(),
                    latest.clone(),
                    self.record_lifetime,
                    self.record_settle,
                ),
            );
        }
        Ok(webhook)
    }

    fn look_at_pods(
        &self,
        client: &kube::Client,
        config: &kube::Config,
        webhook: &Webhook,
        tasks: &mut Tasks,
    ) -> Result<()> {
        let Webhook { latest, metrics, .. } = webhook;
        let (updates, leader) = tokio::sync::watch::channel(None);
        let addresses =
            if self.refuse_pod_clients { webhook.pod_addresses.clone() } else { Arc::default() };
        let cache = PodCache {
            client: client.clone(),
            latest: latest.clone(),
            metrics: metrics.clone(),
            addresses,
            leader,
        };
        tasks.start("pod cache", cache.run());
        let leader = Leader {
            config: config.clone(),
            latest: latest.clone(),
            metrics: metrics.clone(),
            updates,
            options: ReconcilerOptions {
                sample_period: self.sample_interval.try_into()?,
                may_evict: self.evict_kill_loops,
            },
        };
        let mut phase = webhook.phase.subscribe();
        tasks.start(
            "leader",
            leader.run(async move { drop(phase.wait_for(|phase| *phase != Phase::Serving).await) }),
        );
        Ok(())
    }

    fn certify(
        &self,
        webhook: &Webhook,
        client: Option<kube::Client>,
        tasks: &mut Tasks,
    ) -> Result<()> {
        let options = &self.certificate;
        let identity = Arc::clone(&webhook.identity);
        match (options.tls_cert.clone().zip(options.tls_key.clone()), client) {
            (Some((certificate, key)), _) => {
                let files = Files { certificate, key };
                let pair = files.load(&identity, &Pair::default())?;
                tasks.start("certificate", files.keep_loaded(identity, pair));
            }
            (None, Some(client)) => {
                let namespace = self.cluster.flags.settings().own_namespace().to_owned();
                let name = format!("{}.{namespace}.svc", options.service);
                let names = vec![format!("{name}.cluster.local"), name];
                let spec = CertificateSpec {
                    names,
                    ca_lifetime: options.ca_lifetime,
                    leaf_lifetime: options.cert_lifetime,
                };
                let secret = options.tls_secret.clone();
                let configuration = options.webhook_configuration.clone();
                tasks.start(
                    "certificate",
                    CertificateReconciler {
                        client,
                        namespace,
                        secret,
                        configuration,
                        spec,
                        identity,
                    }
                    .run(),
                );
            }
            (None, None) => {
                warn!(
                    "serving with a throwaway certificate; give --tls-cert and --tls-key for one that a client can trust"
                );
                identity.set(&authority::throwaway(jiff::Timestamp::now().as_second())?.leaf)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_returns_or_panics_is_a_failure() {
        let mut tasks = Tasks::default();
        tasks.start("idle", std::future::pending());
        tasks.start("watch", async { Ok(()) });
        assert_eq!(tasks.failure().await.to_string(), "the watch task ended");
        tasks.start("status", async { panic!("a fault") });
        assert!(tasks.failure().await.to_string().contains("a fault"));
    }
}
