//! What one seed asks of a cluster: its pools, its projects, and what happens to them when.

use fastrand::Rng;
use jiff::SignedDuration;

use crate::k8s::amounts::PerResource;
use crate::policy::spec::SizingMode;

/// The time between two samples of use. It is long, so that a seed can cover weeks.
pub const STEP: SignedDuration = SignedDuration::from_hours(2);
pub const STEPS_A_DAY: usize = 12;
pub const STEPS: usize = 14 * STEPS_A_DAY;
/// From this step on nothing new happens, and every service uses all that it needs.
pub const CALM_FROM: usize = STEPS - 3 * STEPS_A_DAY;
pub const NODE_MIB: u32 = 16 << 10;
pub const NODE_MILLICORES: u32 = 4_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Controller {
    Deployment,
    StatefulSet,
    CronJob,
    /// A script makes each Job, under a new name.
    Script,
}

/// In MiB.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mebibytes {
    pub request: u32,
    pub limit: u32,
}

/// One version of a workload.
#[derive(Clone, Copy, Debug)]
pub struct Release {
    pub memory: Mebibytes,
    /// The most that a pod uses, in MiB.
    pub need: u32,
    /// Its CPU request, in millicores.
    pub cpu: u32,
    /// The most CPU that a pod wants.
    pub cpu_need: u32,
}

#[derive(Clone, Debug)]
pub struct App {
    pub project: usize,
    pub name: String,
    pub controller: Controller,
    /// For Jobs, how many may run at once.
    pub replicas: u32,
    pub release: Release,
    pub keeps_apart: bool,
    pub has_budget: bool,
    pub has_local_data: bool,
}

#[derive(Clone, Debug)]
pub struct Project {
    pub name: String,
    pub pool: usize,
    pub mode: SizingMode,
    pub quota_mib: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub struct PoolSize {
    pub min_nodes: usize,
    pub max_nodes: usize,
}

#[derive(Clone, Copy, Debug)]
pub enum Happening {
    Rollout {
        app: usize,
        release: Release,
    },
    Job {
        app: usize,
        release: Release,
        steps: usize,
    },
    /// For one step, a service's first pod uses this much.
    Spike {
        app: usize,
        mib: u32,
    },
    MetricsFail {
        steps: usize,
    },
    /// The same old readings are served again.
    MetricsLag {
        steps: usize,
    },
    NewLeader,
}

#[derive(Clone, Debug)]
pub struct Story {
    pub pools: Vec<PoolSize>,
    pub projects: Vec<Project>,
    pub apps: Vec<App>,
    /// By step.
    pub happenings: Vec<Vec<Happening>>,
}

impl App {
    pub fn is_service(&self) -> bool {
        matches!(self.controller, Controller::Deployment | Controller::StatefulSet)
    }
}

/// Most authors ask for far too much, some for about the right amount, and some for too little.
fn release(random: &mut Rng) -> Release {
    let request = random.choice([256, 512, 1024, 2048]).unwrap();
    let limit = request * random.choice([1, 2, 2, 4]).unwrap();
    let need = match random.u8(..10) {
        0..5 => request * random.u32(5..30) / 100,
        5..7 => request * random.u32(60..100) / 100,
        _ => limit * random.u32(105..200) / 100,
    };
    let cpu = random.choice([250, 500, 1000]).unwrap();
    let cpu_need = cpu * random.choice([10, 20, 40, 100, 200]).unwrap() / 100;
    Release { memory: Mebibytes { request, limit }, need, cpu, cpu_need }
}

fn app(random: &mut Rng, project: usize, number: usize) -> App {
    use Controller::*;
    let controller = random.choice([Deployment, Deployment, StatefulSet, CronJob, Script]).unwrap();
    let replicas = match controller {
        Deployment => random.choice([1, 2, 4, 8]).unwrap(),
        StatefulSet => random.u32(1..=3),
        CronJob | Script => 1,
    };
    App {
        project,
        name: format!("app{number}"),
        controller,
        replicas,
        release: release(random),
        keeps_apart: replicas == 2 && random.bool(),
        has_budget: replicas > 1 && random.u8(..5) == 0,
        has_local_data: random.u8(..8) == 0,
    }
}

impl Story {
    pub fn of(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let mut story = Self {
            pools: Vec::new(),
            projects: Vec::new(),
            apps: Vec::new(),
            happenings: vec![Vec::new(); STEPS],
        };
        // By project, the MiB of the nodes that its authors' requests ever fill at once.
        let mut demands = Vec::new();
        for project in 0..random.usize(2..=3) {
            let mut demand = 0;
            let mut millicores = 0;
            for _ in 0..random.usize(1..=3) {
                let app = app(random, project, story.apps.len());
                let most = story.add_app(random, app);
                demand += most.memory;
                millicores += most.cpu;
            }
            let modes = [
                SizingMode::Advise,
                SizingMode::Grow,
                SizingMode::Auto,
                SizingMode::Full,
                SizingMode::Full,
            ];
            story.projects.push(Project {
                name: format!("project{project}"),
                pool: usize::from(project == 2 && random.bool()),
                mode: random.choice(modes).unwrap(),
                quota_mib: (random.u8(..3) == 0).then(|| demand * random.u32(100..200) / 100),
            });
            demands.push(demand.max(millicores * (NODE_MIB / 1024) / (NODE_MILLICORES / 1000)));
        }
        for pool in 0..2 {
            let in_pool = story.projects.iter().zip(&demands).filter(|(own, _)| own.pool == pool);
            let demand: u32 = in_pool.map(|(_, demand)| demand).sum();
            let enough = ((demand * 5 / 4).div_ceil(NODE_MIB) as usize).max(2);
            story.pools.push(if random.bool() {
                PoolSize { min_nodes: enough, max_nodes: enough }
            } else {
                PoolSize { min_nodes: 1, max_nodes: enough + random.usize(1..6) }
            });
        }
        for _ in 0..random.usize(..8) {
            let steps = random.usize(1..STEPS_A_DAY);
            let troubles = [
                Happening::MetricsFail { steps },
                Happening::MetricsLag { steps },
                Happening::NewLeader,
            ];
            story.happenings[random.usize(1..CALM_FROM)].push(random.choice(troubles).unwrap());
        }
        story
    }

    /// Returns the most that its author ever requests at once, in MiB and millicores.
    fn add_app(&mut self, random: &mut Rng, app: App) -> PerResource<u32> {
        let index = self.apps.len();
        let mut current = app.release;
        let mut largest = PerResource { memory: current.memory.request, cpu: current.cpu };
        let mut step = if app.is_service() { random.usize(1..60) } else { random.usize(..6) };
        while step < CALM_FROM {
            let chance_of_change = if app.is_service() { 3 } else { 12 };
            if random.u8(..chance_of_change) == 0 {
                // Sometimes the new version needs more, and its author has not noticed.
                let new = release(random);
                let heavier = Release { need: current.need.max(current.memory.request), ..current };
                current = if random.u8(..3) == 0 { heavier } else { new };
                largest.memory = largest.memory.max(current.memory.request);
                largest.cpu = largest.cpu.max(current.cpu);
            }
            let happening = if !app.is_service() {
                let release =
                    Release { need: current.need * random.u32(70..=100) / 100, ..current };
                Happening::Job { app: index, release, steps: random.usize(1..=5) }
            } else if random.u8(..4) == 0 {
                self.happenings[step].push(Happening::Rollout { app: index, release: current });
                step += 1;
                Happening::Spike { app: index, mib: current.memory.limit * 11 / 10 }
            } else {
                Happening::Rollout { app: index, release: current }
            };
            self.happenings[step].push(happening);
            step += if app.is_service() { random.usize(6..60) } else { random.usize(6..10) };
        }
        let surge =
            if app.controller == Controller::Deployment { app.replicas.div_ceil(4) } else { 0 };
        let demand = PerResource::from_fn(|resource| largest[resource] * (app.replicas + surge));
        self.apps.push(app);
        demand
    }
}
