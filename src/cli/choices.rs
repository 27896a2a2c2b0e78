//! `podberth choices`

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};

use super::options::ClusterOptions;
use super::overview::amount;
use super::page::{self, Page};
use crate::k8s::amounts::{PerResource, Resource};
use crate::k8s::{quantity::Quantity, selector::LabelSelector, toleration::Taint};
use crate::policy::values::Headroom;
use crate::report::choices::{self, Choice, ChoiceOptions, PoolChoices};
use crate::report::{question::Question, reach::Reach};
use crate::source::feed::Coverage;

#[derive(Clone, Copy, clap::ValueEnum)]
enum ChoicesOutput {
    #[value(alias = "table")]
    Text,
    Json,
    /// YAML for a KubeSpawner profile's profile_options
    Kubespawner,
}

#[derive(clap::Args)]
pub struct ChoicesArgs {
    /// Only the pools that this namespace's pods can reach
    #[arg(short, long)]
    namespace: Option<String>,
    /// Only this pool
    #[arg(long, value_name = "NAME")]
    pool: Option<String>,
    /// Only pools with a node that has these labels
    #[arg(short = 'l', long)]
    selector: Option<LabelSelector>,
    /// How many sizes to list, each half the next
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..=10))]
    count: u8,
    /// A percentage of both resources to keep free, or 0 [default: 2%, at most 2Gi and 1 CPU]
    #[arg(long, value_name = "PERCENT", value_parser = for_both)]
    headroom: Option<Headroom>,
    /// Memory to keep free: a quantity or a percentage
    #[arg(long, value_name = "AMOUNT")]
    headroom_memory: Option<Headroom>,
    /// CPU to keep free: a quantity or a percentage
    #[arg(long, value_name = "AMOUNT")]
    headroom_cpu: Option<Headroom>,
    /// The memory that each pod's other containers request
    #[arg(long, value_name = "QUANTITY", default_value = "0")]
    sidecar_memory: Quantity,
    /// The CPU that each pod's other containers request
    #[arg(long, value_name = "QUANTITY", default_value = "0")]
    sidecar_cpu: Quantity,
    /// Select nodes by instance type alone, and not by pool, since pools get renamed
    #[arg(long)]
    by_instance_type: bool,
    /// What to print
    #[arg(short, long, default_value = "text")]
    output: ChoicesOutput,
    #[command(flatten)]
    cluster: ClusterOptions,
}

fn for_both(text: &str) -> Result<Headroom, String> {
    match text.parse()? {
        Headroom::Fixed(amount) if amount != Quantity::ZERO => {
            Err("give a percentage, or a quantity with --headroom-memory or --headroom-cpu"
                .to_owned())
        }
        headroom => Ok(headroom),
    }
}

impl ChoicesArgs {
    pub fn run(self) -> Result<()> {
        ensure!(
            self.sidecar_memory.min(self.sidecar_cpu) >= Quantity::ZERO,
            "a sidecar's request cannot be negative"
        );
        let options = ChoiceOptions {
            pool: self.pool,
            selector: self.selector.unwrap_or_default(),
            headroom: PerResource {
                memory: self.headroom_memory.or(self.headroom),
                cpu: self.headroom_cpu.or(self.headroom),
            },
            sidecars: PerResource { memory: self.sidecar_memory, cpu: self.sidecar_cpu },
            count: self.count,
            by_instance_type: self.by_instance_type,
        };
        let namespace = self.namespace.as_deref();
        let pools: Vec<PoolChoices> = match self.cluster.load_if_allowed(Coverage::Webhook)? {
            None => self.cluster.ask(namespace, &Question::Choices(options))?,
            Some(state) => {
                state.pods_in(namespace)?;
                let fleet = &state.view.fleet;
                let reach = namespace.map(|name| Reach::of(&state.view, name));
                let pools =
                    choices::all(fleet, &options, reach.as_ref()).map_err(anyhow::Error::msg)?;
                if fleet.daemons.is_empty() {
                    page::remark(
                        "the state has no DaemonSets, so these sizes are too large for a cluster that has any",
                    );
                }
                pools
            }
        };
        match self.output {
            ChoicesOutput::Text => table(&pools).emit(),
            ChoicesOutput::Json => page::emit_json(&json!({"pools": pools})),
            ChoicesOutput::Kubespawner => {
                pools.iter().for_each(remark_on_taints);
                page::emit_yaml([kubespawner(&pools)])
            }
        }
    }
}

fn table(pools: &[PoolChoices]) -> Page {
    let mut page = Page::default();
    for pool in pools {
        page.gap();
        page.line(page::BOLD, &pool.title);
        Resource::ALL.iter().for_each(|resource| {
            page.line(page::DIM, format_args!("  {resource}: {}", pool.arithmetic[*resource]))
        });
        let row = |choice: &Choice| {
            let sizes = Resource::ALL.map(|resource| amount(resource, choice.requests[resource]));
            [choice.share.clone()]
                .into_iter()
                .chain(sizes)
                .chain([amount(Resource::Cpu, choice.limits.cpu)])
                .collect()
        };
        page.table(&["SHARE", "MEMORY", "CPU", "CPU LIMIT"], pool.choices.iter().map(row));
    }
    page
}

/// Tolerations in a profile replace the hub's own, so only a GPU pool's profiles have any.
fn remark_on_taints(pool: &PoolChoices) {
    if pool.choices.iter().any(|choice| choice.gpus.is_empty()) {
        for taint in pool.taints.iter().filter(|taint| taint.keeps_pods_out()) {
            page::remark(format_args!(
                "{} has the taint {taint}: the hub or a policy must give its toleration",
                pool.title
            ));
        }
    }
}

fn kubespawner(pools: &[PoolChoices]) -> Value {
    let all = choices::merged(pools);
    let option = |(index, (pool, choice)): (usize, &(&PoolChoices, &Choice))| {
        let cores = |amount: Quantity| amount.millis() as f64 / 1000.0;
        let bytes = choice.requests.memory.count(Quantity::ONE) as f64;
        let suffix = if pools.len() > 1 { format!(" on {}", pool.pool) } else { String::new() };
        let gpus: i128 = choice.gpus.iter().map(|(_, count)| count.count(Quantity::ONE)).sum();
        let suffix = if gpus > 0 {
            format!(", {}{suffix}", page::count(gpus as usize, "GPU"))
        } else {
            suffix
        };
        let mut entry = json!({
            "display_name": format!("{:.1} GiB RAM, {} CPUs{suffix}", bytes / f64::from(1 << 30), cores(choice.requests.cpu)),
            "kubespawner_override": {
                "mem_guarantee": bytes as u64,
                "mem_limit": bytes as u64,
                "cpu_guarantee": cores(choice.requests.cpu),
                "cpu_limit": cores(choice.limits.cpu),
                "node_selector": pool.node_selector,
            },
        });
        if index == 0 {
            entry["default"] = true.into();
        }
        if gpus > 0 {
            let tolerate = |taint: &Taint| json!({"key": taint.key, "operator": "Equal", "value": taint.value, "effect": taint.effect});
            entry["kubespawner_override"]["extra_resource_limits"] = json!(choice.gpus);
            // This replaces the hub's own tolerations, so it covers all the pool's taints.
            if !pool.taints.is_empty() {
                entry["kubespawner_override"]["tolerations"] =
                    pool.taints.iter().map(tolerate).collect();
            }
        }
        // Helm sorts a map's keys, and KubeSpawner shows them in that order.
        let digits = all.len().to_string().len();
        (format!("{:0digits$}-{}-1-of-{}", index + 1, pool.pool, choice.pods_per_node), entry)
    };
    let choices: Map<_, _> = all.iter().enumerate().map(option).collect();
    json!({"size": {"display_name": "Size", "choices": choices}})
}
