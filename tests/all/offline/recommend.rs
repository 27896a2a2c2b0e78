//! Histories that must not give a size, or a policy, that harms a workload.

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::process::{Output, with_state};
use crate::support::prometheus::{Constant, Prometheus, Series, hours_ago, past_pod};
use crate::support::{assert_says, documents, items};

/// Three pods of a workload, one after another.
fn pods_of(kind: &str, name: &str, mib: &[u32]) -> Vec<Series> {
    let owner: Constant = ("kube_pod_owner", &[("owner_kind", kind), ("owner_name", name)], 1.0);
    (0..3)
        .flat_map(|number| {
            past_pod(&format!("{name}-{number}"), hours_ago(4 - number), mib, &[owner])
        })
        .collect()
}

fn relabelled(
    mut history: Vec<Series>,
    key: &'static str,
    value: &str,
    applies: impl Fn(&Series) -> bool,
) -> Vec<Series> {
    for series in history.iter_mut().filter(|series| applies(series)) {
        series.0.retain(|(own, _)| *own != key);
        series.0.push((key, value.to_owned()));
    }
    history
}

fn has(series: &Series, key: &str, value: &str) -> bool {
    series.0.iter().any(|(own, given)| *own == key && given == value)
}

fn recommend(prometheus: &Prometheus, state: &[Value], flags: &str) -> Output {
    with_state(state).run(&format!(
        "recommend --state state.json --window 6h --prometheus {} {flags}",
        prometheus.url
    ))
}

#[test]
fn two_clusters_are_not_merged() {
    needs_tools!();
    let prometheus = Prometheus::start(&[], "");
    let site = |name, mib| relabelled(pods_of("Job", "build", &[mib; 4]), "site", name, |_| true);
    prometheus.plant(&[site("east", 1000), site("west", 9000)].concat());
    assert_says(
        &recommend(&prometheus, &[], "").exited(2).stderr,
        &["label site", "--match site=east"],
    );
    assert_eq!(
        recommend(&prometheus, &[], "--match site=east -o json").json()[0]["recommended"]["memory"],
        "2279Mi"
    );
}

#[test]
fn a_history_that_misleads_lowers_nothing_and_says_why() {
    needs_tools!();
    let prometheus = Prometheus::start(&[], "");
    let renamed =
        relabelled(pods_of("Deployment", "renamed", &[5000; 130]), "container", "old", |series| {
            has(series, "pod", "renamed-0") && has(series, "container", "main")
        });
    let runner = |number| {
        past_pod(
            &format!("runner-{number}"),
            hours_ago(2),
            &[100, 100],
            &[("kube_pod_labels", &[("label_actions_github_com_scale_set_name", "big")], 1.0)],
        )
    };
    prometheus.plant(
        &[
            renamed,
            pods_of("Deployment", "rare", &[60; 3]),
            pods_of(
                "Deployment",
                "leak",
                &(500..590).map(|step| 4 * step - 1500).collect::<Vec<_>>(),
            ),
            (0..3).flat_map(runner).collect(),
        ]
        .concat(),
    );
    let entries =
        recommend(&prometheus, &[node("a", "12Gi")], "--min-pods 1 -o json").exited(0).json();
    let summary: Vec<_> = items(&entries)
        .iter()
        .map(|entry| json!([entry["group"], entry["container"], entry["recommended"]["memory"]]))
        .collect();
    assert_eq!(
        json!(summary),
        json!([
            ["leak", "main", "4Gi"],
            ["rare", "main", null],
            ["renamed", "main", "11012Mi"],
            ["renamed", "old", null],
            ["big", "main", "577Mi"]
        ])
    );
    assert_says(
        &entries.to_string(),
        &["as a leak's does", "too few to know", "no longer have this container"],
    );
}

#[test]
fn a_policy_selects_its_own_group_through_every_release_or_is_not_written() {
    needs_tools!();
    let prometheus = Prometheus::start(&[], "");
    let steady = |kind, name| pods_of(kind, name, &[100; 90]);
    let system = relabelled(steady("Deployment", "dns"), "namespace", "kube-system", |_| true);
    prometheus.plant(
        &[
            steady("Deployment", "web"),
            steady("Deployment", "api"),
            steady("DaemonSet", "logs"),
            system,
        ]
        .concat(),
    );
    let batch = workload("Deployment", "web-batch", &plain_pod())
        .spec("template: {metadata: {labels: {app: web, mode: batch}}}");
    let api = workload(
        "Deployment",
        "api",
        &plain_pod().labelled("helm.sh/chart: api-1.2, app.kubernetes.io/version: '1.2'"),
    );
    let state = [
        workload("Deployment", "web", &plain_pod()),
        batch,
        api,
        workload("DaemonSet", "logs", &plain_pod()),
    ];
    let output = recommend(&prometheus, &state, "-o policy").exited(0);
    let selectors: Vec<_> = documents(&output.stdout)
        .iter()
        .map(|policy| policy["spec"]["podSelector"].clone())
        .collect();
    assert_eq!(selectors, [json!({"matchLabels": {"app": "api"}})]);
    assert_says(
        &output.stderr,
        &["t/web gets no policy", "t/logs gets no policy", "kube-system/dns gets no policy"],
    );
}

#[test]
fn with_no_prometheus_it_reads_size_records() {
    let record = object("podberth.io/v1", "SizeRecord", "r").within("t").spec(
        "group: {labels: {job: build}}, containers: [{name: c0, peaks: [1200Mi, 1310Mi, 1250Mi]}]",
    );
    let policy = &documents(
        &with_state(&[record]).run("recommend --state state.json -o policy").exited(0).stdout,
    )[0]["spec"];
    assert_eq!(
        json!([policy["podSelector"]["matchLabels"], policy["resources"][0]["requests"]]),
        json!([{"job": "build"}, {"memory": "2827Mi"}])
    );
    assert_says(
        &with_state(&[]).run("recommend --state state.json").exited(2).stderr,
        &["no SizeRecord"],
    );
}

#[test]
fn from_a_record_it_gives_the_webhooks_own_figure() {
    let record = |name: &str, owner: &str, entry: &str| {
        let spec = format!("group: {{owner: {owner}}}, containers: [{{name: c0, {entry}}}]");
        object("podberth.io/v1", "SizeRecord", name).within("t").spec(&spec)
    };
    let web =
        workload("Deployment", "web", &pod(&["requests: {memory: 256Mi}, limits: {memory: 1Gi}"]));
    let state = [
        namespace("t", "podberth.io/sizing: advise"),
        node("a", "16Gi"),
        web,
        record("a", "Deployment/web", "asked: {request: 256Mi, limit: 1Gi}, killedAt: 1Gi"),
        record("b", "Job/gone", "asked: {limit: 32Mi}, killedAt: 32Mi"),
        record("c", "Job/idle", "asked: {request: 8Gi}, peaks: [10Mi, 10Mi, 10Mi]"),
    ];
    let entries = with_state(&state).run("recommend --state state.json -o json").exited(0).json();
    let size = |entry: &Value| {
        json!([entry["recommended"]["memory"], entry["recommended"]["memoryLimit"]])
    };
    let sizes: Vec<_> = items(&entries).iter().map(size).collect();
    assert_eq!(json!(sizes), json!([["512Mi", "2Gi"], ["64Mi", "64Mi"], ["2Gi", null]]));
}

#[test]
fn page_cache_gives_no_size_and_a_sidecars_kill_counts() {
    needs_tools!();
    let prometheus = Prometheus::start(&[], "");
    let main = ("container", "main");
    let pods = |name: &str, extra: &[Constant]| {
        let owner: Constant =
            ("kube_pod_owner", &[("owner_kind", "Job"), ("owner_name", name)], 1.0);
        let extra = [extra, &[owner]].concat();
        let one = |number: i64| {
            past_pod(&format!("{name}-{number}"), hours_ago(4 - number), &[2000; 4], &extra)
        };
        (0..3).flat_map(one).collect::<Vec<_>>()
    };
    let backup = pods("backup", &[("container_memory_rss", &[main], 180e6)]);
    let proxy = pods(
        "proxy",
        &[
            (
                "kube_pod_init_container_status_last_terminated_reason",
                &[main, ("reason", "OOMKilled")],
                1.0,
            ),
            (
                "kube_pod_init_container_resource_limits",
                &[main, ("resource", "memory")],
                3.0 * 1_073_741_824.0,
            ),
        ],
    );
    prometheus.plant(&[backup, proxy].concat());
    let entries = recommend(&prometheus, &[], "-o json").exited(0).json();
    assert_eq!(entries[0]["recommended"], Value::Null);
    assert_says(&entries[0]["notes"].to_string(), &["page cache"]);
    assert_eq!(
        json!([entries[1]["oomKills"], entries[1]["recommended"]["memory"]]),
        json!([3, "6Gi"])
    );
}
