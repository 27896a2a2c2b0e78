//! `podberth machines`

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::options::ClusterOptions;
use super::overview::amount;
use super::page::{self, Page, count, remark};
use crate::k8s::amounts::{PerResource, Resource};
use crate::k8s::{quantity::Quantity, well_known::OS};
use crate::machine::instance_type::InstanceType;
use crate::machine::reservation::{Machine, Provider};
use crate::plan::machines::{MachineQuestion, Packing, platform_labels};
use crate::plan::recommend::{Recommendation, total};
use crate::policy::API_VERSION;
use crate::source::{catalogue, documents, feed::Coverage, prices};

const SHOWN: usize = 10;

#[derive(Clone, Copy, clap::ValueEnum)]
enum MachinesOutput {
    Text,
    Json,
    /// A NodeShape of the best type
    Shape,
}

#[derive(clap::Args)]
pub struct MachinesArgs {
    /// Whose types and reservations to use
    #[arg(long, value_parser = super::options::provider())]
    provider: Provider,
    /// The pod's memory request
    #[arg(long, required_unless_present = "from")]
    memory: Option<Quantity>,
    /// The pod's CPU request
    #[arg(long)]
    cpu: Option<Quantity>,
    /// Take the size from what `recommend -o json` printed; - is standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["memory", "cpu"])]
    from: Option<PathBuf>,
    /// Which group of that file, as NAME, NAMESPACE/NAME or NAMESPACE/KIND/NAME
    #[arg(long, value_name = "NAME", requires = "from")]
    group: Option<String>,
    /// The pod's GPUs. Without any, types with an accelerator are left out
    #[arg(long, value_name = "N", default_value_t = 0)]
    gpus: u16,
    /// How many pods must run at once
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pods: Option<u32>,
    /// The kubelet's most pods on a node
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    max_pods: Option<u16>,
    /// Only these families, such as r5, n2, n2-highmem or Es_v5
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    family: Vec<String>,
    /// Only this architecture
    #[arg(long, value_parser = ["amd64", "arm64"])]
    arch: Option<String>,
    /// A CSV of types and prices, to rank by cost
    #[arg(long, value_name = "FILE")]
    prices: Option<PathBuf>,
    /// List every type, not only the best ten
    #[arg(long)]
    all: bool,
    /// What to print
    #[arg(short, long, default_value = "text")]
    output: MachinesOutput,
    #[command(flatten)]
    cluster: ClusterOptions,
}

/// What a pod of one group would request.
fn size_of_group(file: &Path, name: Option<&str>) -> Result<PerResource<Quantity>> {
    let mut entries: Vec<Recommendation> = Vec::new();
    for value in documents::values(file)? {
        let items = if let Value::Array(items) = value { items } else { vec![value] };
        entries.extend(Vec::deserialize(Value::from(items)).map_err(|cause| {
            anyhow!("{} is not what `recommend -o json` prints: {cause}", file.display())
        })?);
    }
    let names = |Recommendation { namespace, kind, group, .. }: &Recommendation| {
        [format!("{namespace}/{kind}/{group}"), format!("{namespace}/{group}"), group.to_string()]
    };
    entries.retain(|entry| name.is_none_or(|name| names(entry).iter().any(|own| own == name)));
    let has_a_size =
        |group: &&[Recommendation]| group.iter().any(|entry| entry.recommended.is_some());
    let sized: Vec<_> = entries.chunk_by(Recommendation::is_with).filter(has_a_size).collect();
    ensure!(!sized.is_empty(), "{} has no size for that group", file.display());
    let [group] = sized[..] else {
        let all: Vec<_> = sized.iter().map(|group| names(&group[0])[0].clone()).collect();
        bail!("give --group, as one of {}", all.join(", "));
    };
    for entry in group.iter().filter(|entry| entry.request(Resource::Memory).is_none()) {
        remark(format_args!(
            "container {} has no size and no request, so it is counted as nothing",
            entry.container
        ));
    }
    Ok(PerResource::from_fn(|resource| total(group, resource)))
}

impl MachinesArgs {
    pub fn run(self) -> Result<()> {
        let size = match &self.from {
            Some(file) => size_of_group(file, self.group.as_deref())?,
            None => PerResource {
                memory: self.memory.unwrap_or_default(),
                cpu: self.cpu.unwrap_or_default(),
            },
        };
        ensure!(
            size.memory >= Quantity::MI && size.cpu >= Quantity::ZERO,
            "give memory with its unit, such as 7Gi, and no negative CPU"
        );
        let prices = self.prices.as_deref().map_or(Ok(BTreeMap::new()), prices::read)?;
        let state = self
            .cluster
            .names_a_cluster()
            .then(|| self.cluster.load(Coverage::Webhook))
            .transpose()?;
        if state.is_none() {
            remark("no DaemonSets are counted: give the cluster with --context or --state");
        }
        let daemons = state.as_ref().map_or(&[][..], |state| &state.view.fleet.daemons);
        let machine = Machine { max_pods: self.max_pods, ..Machine::of(self.provider) };
        let catalogue = catalogue::read(&self.cluster.flags.settings().catalog_files)?;
        let types: Vec<_> =
            self.provider.clouds().iter().flat_map(|cloud| &catalogue.of(*cloud).types).collect();
        let known: BTreeSet<_> = types.iter().map(|one| one.name.to_lowercase()).collect();
        let unknown: Vec<_> = prices.keys().filter(|name| !known.contains(name.as_str())).collect();
        if let Some(first) = unknown.first() {
            remark(format_args!(
                "--prices has {} that the catalogue lacks, such as {first}",
                count(unknown.len(), "type")
            ));
        }
        for family in &self.family {
            ensure!(
                types.iter().any(|one| is_of_family(one, family)),
                "the catalogue has no family {family} for that provider"
            );
        }
        let is_wanted = |one: &&InstanceType| {
            self.arch.as_ref().is_none_or(|arch| arch == one.architecture())
                && (self.family.is_empty()
                    || self.family.iter().any(|family| is_of_family(one, family)))
        };
        let question = MachineQuestion {
            machine: machine.clone(),
            size,
            gpus: self.gpus,
            pods: self.pods,
            daemons,
            labels: platform_labels(self.provider, state.as_ref().map(|state| &*state.view.fleet)),
            prices: &prices,
        };
        let packings = question.rank(types.into_iter().filter(is_wanted));
        let best = packings.first().context("no such type holds even one pod of that size")?;
        ensure!(
            prices.is_empty() || best.cost_per_pod.is_some(),
            "--prices has none of the types that hold the pod"
        );
        match self.output {
            MachinesOutput::Text => self.text(size, &packings).emit(),
            MachinesOutput::Json => page::emit_json(&packings),
            MachinesOutput::Shape => {
                let name = best.instance_type.to_lowercase().replace(['.', '_'], "-");
                let machine =
                    Machine { instance_type: Some(best.instance_type.clone()), ..machine };
                let spec = json!({"labels": {self.provider.pool_label(): name, OS: "linux"}, "machine": machine});
                remark("put the pool's own name and taints into the shape");
                page::emit_yaml([
                    json!({"apiVersion": API_VERSION, "kind": "NodeShape", "metadata": {"name": name}, "spec": spec}),
                ])
            }
        }
    }

    fn text(&self, size: PerResource<Quantity>, packings: &[Packing]) -> Page {
        let shown = &packings[..if self.all { packings.len() } else { packings.len().min(SHOWN) }];
        let both = |size: PerResource<Quantity>| {
            format!(
                "memory {}, cpu {}",
                amount(Resource::Memory, size.memory),
                amount(Resource::Cpu, size.cpu)
            )
        };
        let mut header = vec!["TYPE", "PODS A NODE", "STRANDED MEMORY", "STRANDED CPU"];
        header.extend(self.pods.map(|_| "NODES"));
        header.extend(self.prices.as_ref().map(|_| "COST A POD"));
        let row = |each: &Packing| {
            let mut row = vec![
                each.instance_type.to_string(),
                each.pods_per_node.to_string(),
                amount(Resource::Memory, each.stranded_memory),
                amount(Resource::Cpu, each.stranded_cpu),
            ];
            row.extend(each.nodes.map(|nodes| nodes.to_string()));
            row.extend(each.cost_per_pod.map(|cost| format!("{cost:.4}")));
            row
        };
        let mut page = Page::default();
        page.line(
            page::BOLD,
            format_args!(
                "For pods of {}: the best {} of {}, by estimated allocatable",
                both(size),
                shown.len(),
                count(packings.len(), "type")
            ),
        );
        page.table(&header, shown.iter().map(row));
        for each in shown {
            if let Some(smaller) = each.near_miss {
                page.line(
                    page::NOTICE,
                    format_args!(
                        "Near miss: at {}, {} holds {}, not {}.",
                        both(smaller),
                        each.instance_type,
                        each.pods_per_node + 1,
                        each.pods_per_node
                    ),
                );
            }
        }
        page
    }
}

fn is_of_family(one: &InstanceType, family: &str) -> bool {
    let own = one.family();
    own.eq_ignore_ascii_case(family)
        || own.split_once('-').is_some_and(|(series, _)| series.eq_ignore_ascii_case(family))
}
