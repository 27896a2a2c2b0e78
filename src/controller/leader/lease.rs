//! Elects the one replica that writes pods' Events and SizeRecords. No review waits for it.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, OwnerReference};
use kube::{Api, Client, ResourceExt};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::warn;

use crate::controller::{lost_a_race, pods::term::TermStatus, post_params};
use crate::source::api;
use crate::source::installation::{LEASE as NAME, SAMPLE_GAP};

/// Stores the time of the last reported kill, so a new leader starts from there.
const REPORTED_UNTIL: &str = "podberth.io/told-until";
// These three durations are client-go's defaults for leader election.
const DURATION: Duration = Duration::from_secs(15);
/// A leader that cannot renew for this long stops, well before another may start.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const PERIOD: Duration = Duration::from_secs(2);

pub struct Election {
    leases: Api<Lease>,
    identity: String,
    /// As this replica last wrote it.
    held: Option<Lease>,
}

impl Election {
    pub fn new(client: &Client, namespace: &str) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_default();
        let identity =
            format!("{host}_{}_{}", std::process::id(), Timestamp::now().subsec_nanosecond());
        Self { leases: Api::namespaced(client.clone(), namespace), identity, held: None }
    }

    /// Returns once this replica leads, with the time up to which the last leader had reported every kill.
    pub async fn win(&mut self) -> Option<Timestamp> {
        // Clocks differ, so a Lease is stale when it has not changed for a while by this replica's own.
        let mut seen = (None, Instant::now());
        let mut last_cause = String::new();
        loop {
            match self.try_to_take(&mut seen).await {
                Ok(Some(lease)) => {
                    return self.held.insert(lease).annotations().get(REPORTED_UNTIL)?.parse().ok();
                }
                Err(error) if !lost_a_race(&error) && last_cause != api::describe(&error) => {
                    last_cause = api::describe(&error);
                    warn!(
                        cause = last_cause,
                        "cannot take part in the election, so this replica tells no owner and learns no size"
                    );
                }
                Ok(None) | Err(_) => {}
            }
            sleep(PERIOD / 2).await;
        }
    }

    async fn try_to_take(
        &self,
        seen: &mut (Option<String>, Instant),
    ) -> kube::Result<Option<Lease>> {
        let now = Some(MicroTime(Timestamp::now()));
        let spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(DURATION.as_secs() as i32),
            acquire_time: now.clone(),
            renew_time: now,
            ..LeaseSpec::default()
        });
        let Some(mut lease) = self.leases.get_opt(NAME).await? else {
            let mut lease = Lease { spec, ..Lease::default() };
            lease.metadata.name = Some(NAME.to_owned());
            lease.metadata.owner_references = self.owners().await;
            return self.leases.create(&post_params(), &lease).await.map(Some);
        };
        if seen.0 != lease.resource_version() {
            *seen = (lease.resource_version(), Instant::now());
        }
        let holder = lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_ref());
        if holder.is_some_and(|holder| *holder != self.identity) && seen.1.elapsed() < DURATION {
            return Ok(None);
        }
        lease.metadata.owner_references = self.owners().await;
        self.leases.replace(NAME, &post_params(), &Lease { spec, ..lease }).await.map(Some)
    }

    /// The ServiceAccount that this replica runs as. It owns the Lease, so an uninstall deletes that too.
    async fn owners(&self) -> Option<Vec<OwnerReference>> {
        let reviews = Api::<SelfSubjectReview>::all(self.leases.clone().into_client());
        let review = reviews.create(&post_params(), &SelfSubjectReview::default()).await.ok()?;
        let user = review.status?.user_info?;
        let prefix = format!("system:serviceaccount:{}:", self.leases.namespace()?);
        Some(vec![OwnerReference {
            api_version: "v1".to_owned(),
            kind: "ServiceAccount".to_owned(),
            name: user.username?.strip_prefix(&prefix)?.to_owned(),
            uid: user.uid?,
            ..OwnerReference::default()
        }])
    }

    /// Returns once the Lease is lost.
    pub async fn keep(&mut self, status: impl Fn() -> TermStatus) {
        let mut renewed = Instant::now();
        while self.held.is_some() {
            sleep(PERIOD).await;
            let sent = Instant::now();
            match timeout_at(renewed + RENEW_DEADLINE, self.renew(status())).await {
                Ok(Ok(held)) => {
                    self.held = held;
                    renewed = sent;
                }
                Ok(Err(_)) if renewed.elapsed() + PERIOD < RENEW_DEADLINE => {}
                Ok(Err(_)) | Err(_) => self.held = None,
            }
        }
    }

    /// None if another replica has taken the Lease.
    async fn renew(&self, status: TermStatus) -> kube::Result<Option<Lease>> {
        let Some(held) = self.held.clone() else { return Ok(None) };
        match self.write(held, status).await {
            Err(error) if lost_a_race(&error) => {}
            written => return written.map(Some),
        }
        // A write whose answer was lost, or a new label, changes the version but not the holder.
        let holder = |lease: &Lease| lease.spec.as_ref()?.holder_identity.clone();
        match self.leases.get_opt(NAME).await? {
            Some(lease) if holder(&lease).as_ref() == Some(&self.identity) => {
                self.write(lease, status).await.map(Some)
            }
            Some(_) | None => Ok(None),
        }
    }

    async fn write(&self, mut lease: Lease, status: TermStatus) -> kube::Result<Lease> {
        lease.spec.get_or_insert_default().renew_time = Some(MicroTime(Timestamp::now()));
        let annotations = lease.annotations_mut();
        if let Some(time) = status.reported_until {
            annotations.insert(REPORTED_UNTIL.to_owned(), time.to_string());
        }
        annotations.remove(SAMPLE_GAP);
        annotations.extend(
            status.sample_gap.map(|gap| (SAMPLE_GAP.to_owned(), gap.as_secs().to_string())),
        );
        self.leases.replace(NAME, &post_params(), &lease).await
    }

    /// Lets another replica take over at once.
    pub async fn resign(&mut self) {
        if let Some(mut lease) = self.held.take() {
            lease.spec.get_or_insert_default().holder_identity = None;
            let _ = timeout(PERIOD, self.leases.replace(NAME, &post_params(), &lease)).await;
        }
    }
}
