//! Two weeks of a shared cluster, in process and with a fake clock. Each seed is played twice, with
//! podberth and without, and the endings are compared. The decision and the reconciler are the
//! real ones; Kubernetes is a model. `PODBERTH_SEEDS=2000` plays more seeds.

mod cluster;
mod controllers;
mod kubelet;
mod objects;
mod podberth;
mod run;
mod scenario;

use std::thread;

use crate::k8s::amounts::Resource;
use crate::policy::{size_totals::in_hours, spec::SizingMode};
use cluster::Tally;
use run::{Ending, play};
use scenario::Story;

type Counter = fn(&Tally) -> u64;

struct Compared {
    seed: u64,
    story: Story,
    with: Ending,
    without: Ending,
}

fn play_seeds() -> Vec<Compared> {
    let count = std::env::var("PODBERTH_SEEDS").map_or(200, |count| count.parse().unwrap());
    let compare = |seed| {
        let story = Story::of(seed);
        Compared { seed, with: play(&story, true), without: play(&story, false), story }
    };
    let every_other = |first| (first..count).step_by(2).map(compare).collect::<Vec<_>>();
    thread::scope(|scope| {
        let odd = scope.spawn(|| every_other(1));
        every_other(0).into_iter().chain(odd.join().unwrap()).collect()
    })
}

#[test]
fn no_workload_is_worse_off_with_podberth_and_every_promise_holds() {
    let all = play_seeds();
    let mut harmed = Vec::new();
    let mut helped = 0;
    let mut workloads = 0;
    for Compared { seed, story, with, without } in &all {
        for (app, (with, without)) in with.achieved.iter().zip(&without.achieved).enumerate() {
            workloads += 1;
            helped += usize::from(with > without);
            if with < without {
                harmed.push(format!(
                    "seed {seed}: {with} in place of {without}: {:?}",
                    story.apps[app]
                ));
            }
        }
    }
    let with = |count: Counter| all.iter().map(|one| count(&one.with.tally)).sum::<u64>();
    let without = |count: Counter| all.iter().map(|one| count(&one.without.tally)).sum::<u64>();
    println!(
        "{} seeds, {workloads} workloads: {helped} better off, {} worse off",
        all.len(),
        harmed.len()
    );
    let counts: [(&str, Counter); 13] = [
        ("kills", |tally| tally.kills),
        ("evictions by kubelets", |tally| tally.evictions_by_kubelets),
        ("evictions by podberth", |tally| tally.evictions_by_podberth),
        ("healthy pods evicted", |tally| tally.healthy_pods_evicted),
        ("growth returned to a quota", |tally| tally.growth_returned),
        ("requests restored", |tally| tally.requests_restored),
        ("evictions by kubelets within the author's request", |tally| tally.innocent_pods_evicted),
        ("GiB-hours reserved", |tally| in_hours(tally.reserved).memory as u64),
        ("core-hours reserved", |tally| in_hours(tally.reserved).cpu as u64),
        ("node-hours", |tally| tally.node_seconds / 3600),
        ("promises kept", |tally| tally.promises_kept),
        ("promises overtaken by a change", |tally| tally.promises_overtaken),
        ("promises broken", |tally| tally.promises_broken),
    ];
    for (name, count) in counts {
        println!("{name}: {} with podberth, {} without", with(count), without(count));
    }

    let mut worst_error: f64 = 0.0;
    for Compared { with, .. } in &all {
        let counted = in_hours(with.tally.reserved_by_groups);
        for resource in Resource::ALL.into_iter().filter(|resource| counted[*resource] > 0.0) {
            let said = with.given_by_savings.map_or(0.0, |given| given[resource]);
            worst_error = worst_error.max((said / counted[resource] - 1.0).abs());
        }
    }
    println!("savings is off by at most {:.1}%", 100.0 * worst_error);

    assert!(harmed.is_empty(), "{}", harmed.join("\n"));
    assert_eq!(with(|tally| tally.healthy_pods_evicted), 0);
    assert_eq!(with(|tally| tally.promises_broken), 0);
    assert!(worst_error <= 0.02);
    // So that doing nothing cannot pass.
    assert!(helped * 10 > workloads);
    assert!(with(|tally| tally.kills) * 3 < without(|tally| tally.kills) * 2);
    assert!(with(|tally| tally.requests_restored) > 0);
    assert!(with(|tally| tally.promises_kept) > 5 * with(|tally| tally.promises_overtaken));
}

#[test]
fn full_frees_nodes_that_auto_does_not() {
    let node_hours = |mode| {
        let hours = |seed| {
            let mut story = Story::of(seed);
            story.projects.iter_mut().for_each(|project| project.mode = mode);
            story.pools.iter_mut().for_each(|pool| pool.min_nodes = 1);
            play(&story, true).tally.node_seconds / 3600
        };
        (0..12).map(hours).sum::<u64>()
    };
    let [advise, grow, auto, full] =
        [SizingMode::Advise, SizingMode::Grow, SizingMode::Auto, SizingMode::Full].map(node_hours);
    println!(
        "node-hours: {advise} under Advise, {grow} under Grow, {auto} under Auto, {full} under Full"
    );
    assert!(full < auto && auto <= grow);
}
