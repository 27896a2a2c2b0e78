//! The audit inside `serve`, and the gauges of each pool. It holds one pod at a time.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use kube::Client;
use strum::VariantArray;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use crate::cluster::{view::View, workloads::Workloads};
use crate::k8s::{Str, amounts::Resource, meta::Key, node::Basis, quantity::Quantity};
use crate::metrics::{Metrics, PoolGauges};
use crate::report::audit::auditor::{Auditor, UnknownFit};
use crate::report::audit::{setup, violation::ViolationKind};
use crate::source::kinds::{self, workload};
use crate::source::{feed::Feed, latest::Latest};

/// Delays the first audit, so that controllers can create the pods that were refused while podberth was down.
const FIRST_DELAY: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(60);
/// The log names this many unreadable objects, and as many reasons that a fit is not known.
const MAX_NAMED: i64 = 20;
const POOL_PERIOD: Duration = Duration::from_secs(10);

pub async fn run(
    client: Client,
    latest: Arc<Latest>,
    metrics: Arc<Metrics>,
    period: Duration,
) -> Result<()> {
    let mut pause = FIRST_DELAY;
    loop {
        sleep(pause).await;
        let Some(view) = latest.get().filter(|view| !view.is_stale) else {
            pause = FIRST_DELAY;
            continue;
        };
        pause = period;
        if let Err(error) = audit(&client, &view, &metrics).await {
            warn!(cause = %error, "the audit failed, and will run again");
            pause = period.min(RETRY);
        }
    }
}

async fn audit(client: &Client, view: &View, metrics: &Metrics) -> Result<()> {
    let no_context = Workloads::default();
    let mut auditor = Auditor::new(view, &no_context);
    let started = Instant::now();
    let mut not_judged = 0;
    let mut pass_over = |kind: &str, key: Key, cause: String| {
        not_judged += 1;
        if not_judged <= MAX_NAMED {
            warn!(kind, %key, cause, "the audit cannot read an object");
        }
    };
    for kind in [
        &workload::DEPLOYMENT,
        &workload::REPLICA_SET,
        &workload::STATEFUL_SET,
        &workload::JOB,
        &workload::CRON_JOB,
        &kinds::daemon_set::KIND,
    ] {
        let feed = Feed::whole(kind);
        let listed = feed.list(client, |raw| match workload::read(kind, &raw.key(), raw.json()) {
            Ok(Some(workload)) => match workload.pod.check_size() {
                Ok(()) => auditor.add_workload(&raw.key(), kind.name, &workload),
                Err(cause) => pass_over(kind.name, raw.key(), cause),
            },
            Ok(None) => {}
            Err(cause) => pass_over(kind.name, raw.key(), cause),
        });
        if let Some(refusal) = listed.await? {
            bail!("{refusal}");
        }
    }
    let mut pods = 0;
    let mut totals = BTreeMap::<ViolationKind, i64>::new();
    let mut requested = BTreeMap::<&Str, Quantity>::new();
    let feed = Feed::whole(&kinds::pod::KIND);
    let listed = feed.list(client, |raw| {
        let pod = match kinds::pod::read(raw.json()) {
            Ok(pod) => pod,
            Err(cause) => return pass_over(kinds::pod::KIND.name, raw.key(), cause),
        };
        pods += 1;
        for violation in auditor.judge_pod(&raw.key(), &pod) {
            *totals.entry(violation.kind).or_default() += 1;
        }
        if !pod.finished
            && let Some(node) = view.fleet.index_of(&pod.spec.placement.node_name)
        {
            let pool = &view.fleet.variant_of(&view.fleet.node_infos[node]).name;
            *requested.entry(pool).or_default() +=
                pod.details().status.held(&pod.spec.sizes).cpu_and_memory.memory;
        }
    });
    listed.await?;
    let others = auditor
        .of_workloads()
        .map(|(_, violation)| violation)
        .chain(setup::flaws(view).into_iter().map(|(.., violation)| violation));
    for violation in others {
        *totals.entry(violation.kind).or_default() += 1;
    }
    for kind in ViolationKind::VARIANTS {
        metrics.audit_findings(kind.into()).set(totals.get(kind).copied().unwrap_or(0));
    }
    let largest = pools(view)
        .into_iter()
        .map(|(name, _)| (name, bytes(requested.get(name).copied().unwrap_or_default())));
    metrics.pools.requested.replace(largest);
    for (index, (cause, UnknownFit { count, example })) in (0..).zip(auditor.unknown_fits()) {
        if index < MAX_NAMED {
            info!(count, %example, cause, "the audit does not know whether these fit");
        }
        not_judged += count as i64;
    }
    metrics.audit_not_judged.set(not_judged);
    info!(
        pods,
        not_judged,
        findings = totals.values().sum::<i64>(),
        seconds = started.elapsed().as_secs_f32(),
        "audited the cluster"
    );
    metrics.audited_at.set(jiff::Timestamp::now().as_second());
    Ok(())
}

fn bytes(amount: Quantity) -> i64 {
    amount.count(Quantity::ONE).try_into().unwrap_or(i64::MAX)
}

#[derive(Default)]
struct PoolSize {
    nodes: i64,
    allocatable: Quantity,
    room: Quantity,
}

/// The pools that get gauges: those with the most nodes.
fn pools(view: &View) -> Vec<(&Str, PoolSize)> {
    let mut by_name = BTreeMap::<_, PoolSize>::new();
    for info in &view.fleet.node_infos {
        let size = by_name.entry(&view.fleet.variant_of(info).name).or_default();
        size.room = size.room.max(info.room.cpu_and_memory[Resource::Memory]);
        if info.node.basis == Basis::Live {
            size.nodes += 1;
            size.allocatable += info.node.allocatable.cpu_and_memory.memory;
        }
    }
    let mut pools: Vec<_> = by_name.into_iter().collect();
    pools.sort_by_key(|(_, size)| -size.nodes);
    pools.truncate(PoolGauges::MAX_POOLS);
    pools
}

pub async fn export_pools(latest: Arc<Latest>, metrics: Arc<Metrics>) -> Result<()> {
    let mut changes = latest.changes();
    loop {
        changes.changed().await?;
        if let Some(view) = latest.get() {
            let pools = pools(&view);
            let gauges = &metrics.pools;
            gauges.nodes.replace(pools.iter().map(|(name, size)| (*name, size.nodes)));
            gauges
                .allocatable
                .replace(pools.iter().map(|(name, size)| (*name, bytes(size.allocatable))));
            gauges.room.replace(pools.iter().map(|(name, size)| (*name, bytes(size.room))));
        }
        sleep(POOL_PERIOD).await;
    }
}
