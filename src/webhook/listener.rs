//! Accepts connections, bounds how many there are and how slow they may be, and drains them.

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use axum::http::{HeaderValue, header::CONNECTION};
use axum::response::{IntoResponse, Response};
use axum::{Router, body::Body};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper::{Request, body::Incoming};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tokio_rustls::TlsAcceptor;
use tracing::{debug, warn};

use super::idle::{Activity, Connections};
use super::state::{Phase, Webhook};
use super::{refusal::Refusal, routes};
use crate::metrics::RefusalCause;
use crate::tls::client_ca::Verifier;

const MAX_CONNECTIONS: u32 = 1024;
const MAX_HEADER_BYTES: usize = 32 << 10;
/// For the handshake and the first request's headers.
const FIRST_REQUEST_TIME: Duration = Duration::from_secs(10);
/// Longer than the API server's 90 seconds, so that it closes first and never writes to a closed one.
const IDLE_TIME: Duration = Duration::from_secs(100);
/// Lets a request that is on its way arrive before its connection is closed.
const LAST_CALL: Duration = Duration::from_millis(500);
const DRAIN_TIME: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Listener {
    /// None on the port for reviews.
    admin_routes: Option<TowerToHyperService<Router>>,
    tls: Option<TlsAcceptor>,
    webhook: Arc<Webhook>,
    /// Set in the copy that serves one connection.
    peer: Option<IpAddr>,
}

impl Listener {
    pub fn for_reviews(webhook: &Arc<Webhook>, clients: Option<Verifier>) -> Result<Self> {
        let tls =
            TlsAcceptor::from(Arc::new(Arc::clone(&webhook.identity).server_config(clients)?));
        Ok(Self { admin_routes: None, tls: Some(tls), webhook: Arc::clone(webhook), peer: None })
    }

    pub fn for_admin(webhook: &Arc<Webhook>) -> Self {
        Self {
            admin_routes: Some(TowerToHyperService::new(routes::for_admin(webhook))),
            tls: None,
            webhook: Arc::clone(webhook),
            peer: None,
        }
    }

    /// Returns once the phase is `Closed` and what was accepted has been answered.
    pub async fn serve(self, socket: std::net::TcpListener) -> Result<()> {
        socket.set_nonblocking(true)?;
        let socket = TcpListener::from_std(socket)?;
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS as usize));
        let mut phase = self.webhook.phase.subscribe();
        let mut connections = Connections::new();
        loop {
            let accepted = tokio::select! {
                biased;
                accepted = socket.accept() => accepted,
                () = closed(&mut phase) => break,
            };
            if accepted.as_ref().is_ok_and(|(_, peer)| self.refuses(peer.ip())) {
                continue;
            }
            let mut slot = Arc::clone(&slots).try_acquire_owned().ok();
            if slot.is_none() && accepted.is_ok() && connections.close_idlest() {
                slot = timeout(LAST_CALL, Arc::clone(&slots).acquire_owned())
                    .await
                    .ok()
                    .and_then(Result::ok);
            }
            match (accepted, slot) {
                (Ok((stream, peer)), Some(slot)) => {
                    let listener = Self { peer: Some(peer.ip()), ..self.clone() };
                    let activity = connections.add();
                    tokio::spawn(async move {
                        tokio::select! {
                            biased;
                            () = listener.converse(stream, &activity) => {}
                            () = activity.must_close.notified() => {}
                        }
                        drop(slot);
                    });
                }
                (Ok(_), None) => {
                    self.webhook.metrics.refusal(RefusalCause::Connections).inc();
                }
                (Err(error), _) => {
                    warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
        drop(socket);
        let _ = timeout(DRAIN_TIME, slots.acquire_many(MAX_CONNECTIONS)).await;
        Ok(())
    }

    /// Whether to refuse the connection because a tenant's pod made it. A review's answer would reveal
    /// another namespace's placement and pool sizes.
    fn refuses(&self, address: IpAddr) -> bool {
        let is_refused =
            self.admin_routes.is_none() && self.webhook.pod_addresses.is_tenants(address);
        if is_refused {
            self.webhook.metrics.refusal(RefusalCause::TenantPod).inc();
            if self.webhook.log_limit.allows() {
                warn!(%address, "refused a connection from a pod outside the system namespaces");
            }
        }
        is_refused
    }

    async fn converse(&self, stream: TcpStream, activity: &Activity) {
        let deadline = Instant::now() + FIRST_REQUEST_TIME;
        // Without this an answer can wait 40 ms for an acknowledgement.
        let _ = stream.set_nodelay(true);
        let Some(tls) = &self.tls else {
            return self.answer_requests(stream, deadline, activity).await;
        };
        match timeout_at(deadline, tls.accept(stream)).await {
            Ok(Ok(stream)) => self.answer_requests(stream, deadline, activity).await,
            Ok(Err(error)) => debug!(%error, "a TLS handshake failed"),
            Err(_) => {
                self.webhook.metrics.refusal(RefusalCause::TooSlow).inc();
            }
        }
    }

    async fn respond(
        &self,
        request: Request<Incoming>,
        activity: &Activity,
    ) -> Result<Response, Infallible> {
        let mut response = match &self.admin_routes {
            Some(routes) => routes.call(request).await?,
            // A pod can connect before its status shows its address.
            None if self.peer.is_some_and(|address| self.refuses(address)) => {
                Refusal(RefusalCause::TenantPod, "only the API server may send reviews".to_owned())
                    .into_response()
            }
            None => routes::review(&self.webhook, request.map(Body::new)).await,
        };
        activity.set_idle();
        if *self.webhook.phase.borrow() != Phase::Serving {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok(response)
    }

    async fn answer_requests(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        deadline: Instant,
        activity: &Activity,
    ) {
        let has_asked = AtomicBool::new(false);
        let service = service_fn(|request| {
            has_asked.store(true, Relaxed);
            activity.set_busy();
            self.respond(request, activity)
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIME);
        http.max_header_size(MAX_HEADER_BYTES).max_buf_size(MAX_HEADER_BYTES);
        let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));
        let mut phase = self.webhook.phase.subscribe();
        let is_mute = async {
            sleep_until(deadline).await;
            if has_asked.load(Relaxed) {
                std::future::pending::<()>().await;
            }
        };
        tokio::select! {
            biased;
            _ = connection.as_mut() => {}
            () = is_mute => { self.webhook.metrics.refusal(RefusalCause::TooSlow).inc(); }
            () = async { closed(&mut phase).await; sleep(LAST_CALL).await } => {
                if has_asked.load(Relaxed) {
                    connection.as_mut().graceful_shutdown();
                    let _ = connection.await;
                }
            }
        }
    }
}

async fn closed(phase: &mut watch::Receiver<Phase>) {
    let _ = phase.wait_for(|phase| *phase == Phase::Closed).await;
}
