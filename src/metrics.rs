//! Prometheus metrics. Every label value but a pool's name is a constant, so no user can add a series.

use std::sync::atomic::AtomicU64;

use prometheus_client::encoding::text;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::metrics::{counter::Counter, family::Family, gauge::Gauge};
use prometheus_client::registry::{Metric, Registry};
use strum::{IntoStaticStr, VariantArray};

use crate::decide::finding::Reason;
use crate::k8s::Str;
use crate::k8s::amounts::PerResource;
use crate::policy::size_totals::{SizeTotals, in_hours};

type Labelled<M, const N: usize = 1> = Family<[(&'static str, &'static str); N], M>;

/// Why a request got no review in answer.
#[derive(Clone, Copy, Debug, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum RefusalCause {
    BadRequest,
    TooLarge,
    TooSlow,
    Busy,
    NotReady,
    Connections,
    TenantPod,
}

/// What became of a pod that the fit rule shrank.
#[derive(Clone, Copy, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum ClampOutcome {
    Started,
    /// The scheduler refused it for a minute.
    Pending,
    Killed,
}

#[derive(Clone, Copy, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Unchanged,
    Patched,
    Denied,
    /// Another kind, operation or subresource.
    Skipped,
    Unreadable,
    Panicked,
}

pub struct RouteMetrics {
    outcomes: Vec<Counter>,
    duration: Histogram,
}

impl RouteMetrics {
    pub fn observe(&self, outcome: Outcome, seconds: f64) {
        self.outcomes[outcome as usize].inc();
        self.duration.observe(seconds);
    }
}

#[derive(Clone)]
pub struct WatchMetrics {
    pub healthy: Gauge,
    pub errors: Counter,
    pub undecodable: Counter,
}

/// One gauge for each pool.
#[derive(Clone, Default)]
pub struct ByPool(Family<[(&'static str, String); 1], Gauge>);

impl ByPool {
    pub fn replace<'a>(&self, values: impl Iterator<Item = (&'a Str, i64)>) {
        self.0.clear();
        for (pool, value) in values {
            // The encoder escapes nothing.
            let pool = pool.replace(
                |letter: char| !letter.is_ascii_alphanumeric() && !"-_.".contains(letter),
                "_",
            );
            self.0.get_or_create(&[("pool", pool)]).set(value);
        }
    }
}

pub struct PoolGauges {
    pub nodes: ByPool,
    pub allocatable: ByPool,
    pub room: ByPool,
    pub requested: ByPool,
}

impl PoolGauges {
    pub const MAX_POOLS: usize = 100;
}

/// What `podberth savings` adds up, as it goes into SizeRecords.
pub struct SizingMetrics {
    gib_hours: Labelled<Counter<f64, AtomicU64>>,
    core_hours: Labelled<Counter<f64, AtomicU64>>,
    outcomes: Labelled<Counter>,
}

impl SizingMetrics {
    fn new(registry: &mut Registry) -> Self {
        let metrics = Self {
            gib_hours: register(
                registry,
                "sizing_memory_gib_hours",
                "Memory that sized pods asked for, were given and used",
            ),
            core_hours: register(
                registry,
                "sizing_cpu_core_hours",
                "CPU that sized pods asked for, were given and used",
            ),
            outcomes: register(registry, "sizing_outcomes", "What became of sized pods"),
        };
        // So that each series starts at zero.
        metrics.add(&SizeTotals::default());
        metrics
    }

    pub fn add(&self, totals: &SizeTotals) {
        for (amount, seconds) in
            [("asked", totals.asked), ("given", totals.given), ("used", totals.used)]
        {
            let hours = in_hours(seconds);
            self.gib_hours.get_or_create(&[("amount", amount)]).inc_by(hours.memory);
            self.core_hours.get_or_create(&[("amount", amount)]).inc_by(hours.cpu);
        }
        for (outcome, count) in [
            ("run", totals.runs),
            ("unsampled_run", totals.unsampled_runs),
            ("killed", totals.kills),
            ("rescued", totals.rescued),
            ("cut_taken_back", totals.cuts_taken_back),
            ("lowered_and_killed", totals.lowered_and_killed),
            ("grown_and_waited", totals.grown_and_waited),
        ] {
            self.outcomes.get_or_create(&[("outcome", outcome)]).inc_by(count);
        }
    }
}

/// Each series is looked up once, here, and not on each request.
pub struct Metrics {
    registry: Registry,
    pub mutate: RouteMetrics,
    pub validate: RouteMetrics,
    pub clamps: PerResource<Counter>,
    denials: Vec<Counter>,
    refusals: Vec<Counter>,
    clamped_pods: Vec<Counter>,
    pub leader: Gauge,
    pub usage_available: Gauge,
    pub kill_loop_evictions: Counter,
    pub requests_restored: Counter,
    pub sizing: SizingMetrics,
    pub size_facts_dropped: Counter,
    watch_healthy: Labelled<Gauge>,
    watch_errors: Labelled<Counter>,
    undecodable: Labelled<Counter>,
    pub view_stale: Gauge,
    pub guard_current: Gauge,
    pub room_rebuilds: Counter,
    pub certificate_expiry: Gauge,
    pub events_dropped: Counter,
    pub log_lines_dropped: Counter,
    /// Absent until an audit has run.
    audit_findings: Labelled<Gauge>,
    pub audit_not_judged: Gauge,
    pub audited_at: Gauge,
    pub pools: PoolGauges,
    pub would_deny: Counter,
    pub would_change: Counter,
}

fn register<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

/// One for each of an enum's variants, in their order.
fn counters<E: VariantArray + Copy + Into<&'static str>>(
    counter: impl Fn(&'static str) -> Counter,
) -> Vec<Counter> {
    E::VARIANTS.iter().map(|variant| counter((*variant).into())).collect()
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("podberth");
        let all = &mut registry;
        let reviews: Labelled<Counter, 2> = register(all, "reviews", "Reviews answered");
        let durations = Labelled::<Histogram>::new_with_constructor(|| {
            Histogram::new(exponential_buckets(25e-6, 4.0, 10))
        });
        all.register(
            "review_duration_seconds",
            "Time from a review's headers to its answer",
            durations.clone(),
        );
        let clamps: Labelled<Counter> =
            register(all, "clamps", "Pods whose request was lowered to fit");
        let denials: Labelled<Counter> = register(all, "denials", "Pods denied");
        let refusals: Labelled<Counter> =
            register(all, "refusals", "Requests and connections that got no review");
        let clamped_pods: Labelled<Counter> =
            register(all, "clamped_pods", "What became of the pods that were shrunk to fit");
        let healthy: Labelled<Gauge> =
            register(all, "watch_healthy", "1 while a kind is being watched");
        let errors: Labelled<Counter> = register(all, "watch_errors", "Failed lists and watches");
        let undecodable: Labelled<Counter> =
            register(all, "undecodable_objects", "Objects that were skipped");

        let would: Labelled<Counter> = register(
            all,
            "warn_mode",
            "Pods that a policy with mode: Warn would have denied or changed",
        );
        let pools = PoolGauges {
            nodes: ByPool(register(all, "pool_nodes", "A pool's live nodes")),
            allocatable: ByPool(register(
                all,
                "pool_allocatable_memory_bytes",
                "The memory of all its live nodes",
            )),
            room: ByPool(register(
                all,
                "pool_room_memory_bytes",
                "The most memory that one pod can have there",
            )),
            requested: ByPool(register(
                all,
                "pool_requested_memory_bytes",
                "What its pods requested at the last audit",
            )),
        };

        let route = |route| RouteMetrics {
            outcomes: counters::<Outcome>(|outcome| {
                reviews.get_or_create_owned(&[("route", route), ("outcome", outcome)])
            }),
            duration: durations.get_or_create_owned(&[("route", route)]),
        };
        Self {
            mutate: route("mutate"),
            validate: route("validate"),
            clamps: PerResource::from_fn(|resource| {
                clamps.get_or_create_owned(&[("resource", resource.name())])
            }),
            denials: counters::<Reason>(|reason| {
                denials.get_or_create_owned(&[("reason", reason)])
            }),
            refusals: counters::<RefusalCause>(|cause| {
                refusals.get_or_create_owned(&[("cause", cause)])
            }),
            clamped_pods: counters::<ClampOutcome>(|outcome| {
                clamped_pods.get_or_create_owned(&[("outcome", outcome)])
            }),
            leader: register(
                all,
                "leader",
                "1 on the replica that writes pods' Events and SizeRecords",
            ),
            usage_available: register(
                all,
                "usage_available",
                "1 if the leader's last request to metrics.k8s.io worked",
            ),
            kill_loop_evictions: register(
                all,
                "kill_loop_evictions",
                "Pods that were evicted so that one of a better size replaces them",
            ),
            requests_restored: register(
                all,
                "requests_restored",
                "Running pods that outgrew a lowered request, and were resized to their author's",
            ),
            sizing: SizingMetrics::new(all),
            size_facts_dropped: register(
                all,
                "size_observations_dropped",
                "Kills and runs that could not be written to a SizeRecord",
            ),
            watch_healthy: healthy,
            watch_errors: errors,
            undecodable,
            view_stale: register(
                all,
                "view_stale",
                "1 while answers come from a view that is not being kept current",
            ),
            guard_current: register(
                all,
                "outage_guard_current",
                "1 while the entries that hold up pods in an outage are being kept current",
            ),
            room_rebuilds: register(
                all,
                "room_rebuilds",
                "Times that the nodes' room was worked out",
            ),
            certificate_expiry: register(
                all,
                "certificate_expiry_timestamp_seconds",
                "When the serving certificate expires",
            ),
            events_dropped: register(
                all,
                "events_dropped",
                "Events that were over the rate limit or failed",
            ),
            audit_findings: register(
                all,
                "audit_findings",
                "Pods, and objects with no pod, in the last audit's findings",
            ),
            audit_not_judged: register(
                all,
                "audit_not_judged",
                "Pods and workloads that the last audit could not read, or whose fit it does not know",
            ),
            audited_at: register(all, "audit_timestamp_seconds", "When the last audit ended"),
            log_lines_dropped: register(
                all,
                "log_lines_dropped",
                "Log lines that nobody read in time",
            ),
            pools,
            would_deny: would.get_or_create_owned(&[("would", "deny")]),
            would_change: would.get_or_create_owned(&[("would", "change")]),
            registry,
        }
    }
}

impl Metrics {
    pub fn denial(&self, reason: Reason) -> &Counter {
        &self.denials[reason as usize]
    }

    pub fn refusal(&self, cause: RefusalCause) -> &Counter {
        &self.refusals[cause as usize]
    }

    pub fn clamped_pods(&self, outcome: ClampOutcome) -> &Counter {
        &self.clamped_pods[outcome as usize]
    }

    pub fn audit_findings(&self, kind: &'static str) -> Gauge {
        self.audit_findings.get_or_create_owned(&[("kind", kind)])
    }

    pub fn watch(&self, kind: &'static str) -> WatchMetrics {
        let labels = [("kind", kind)];
        WatchMetrics {
            healthy: self.watch_healthy.get_or_create_owned(&labels),
            errors: self.watch_errors.get_or_create_owned(&labels),
            undecodable: self.undecodable.get_or_create_owned(&labels),
        }
    }

    pub fn render(&self) -> String {
        let mut page = String::new();
        // Writing to a string cannot fail.
        let _ = text::encode(&mut page, &self.registry);
        page
    }
}
