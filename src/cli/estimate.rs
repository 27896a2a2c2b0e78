//! `podberth estimate`

use anyhow::Result;

use super::options::provider;
use super::page::{self, Format, Page};
use crate::k8s::Str;
use crate::k8s::amounts::PerResource;
use crate::k8s::quantity::Quantity;
use crate::machine::reservation::{Machine, Provider};
use crate::source::catalogue;

#[derive(clap::Args)]
pub struct EstimateArgs {
    /// Whose reservations apply. aks-legacy is AKS before 1.29
    #[arg(long, value_parser = provider())]
    provider: Provider,
    /// A type in the catalogue, which then gives the memory, the vCPUs, the GPUs and on eks the pods
    #[arg(long, value_name = "NAME")]
    instance_type: Option<Str>,
    /// The machine's nominal memory, such as 16Gi
    #[arg(long, required_unless_present = "instance_type")]
    memory: Option<Quantity>,
    /// The number of vCPUs
    #[arg(long, required_unless_present = "instance_type")]
    cpu: Option<Quantity>,
    /// The most pods on a node. eks needs it or an instance type; aks assumes 250, its maximum
    #[arg(long)]
    max_pods: Option<u16>,
    /// The memory that such a node reports. If absent, 92.5% of nominal, which is a lower bound
    #[arg(long)]
    capacity: Option<Quantity>,
    /// For gke: a shared-core E2 machine
    #[arg(long)]
    shared_core: bool,
    /// More instance types, as `aws`, `az` or `gcloud` lists them in JSON (repeatable)
    #[arg(long, value_name = "FILE")]
    catalog: Vec<std::path::PathBuf>,
    /// What to print
    #[arg(short, long, default_value = "text")]
    output: Format,
}

impl EstimateArgs {
    pub fn run(self) -> Result<()> {
        let Self { provider, instance_type, memory, cpu, max_pods, capacity, shared_core, .. } =
            self;
        let machine = Machine {
            provider,
            instance_type,
            memory,
            cpu,
            max_pods,
            capacity,
            shared_core,
            gpus: None,
        };
        let known =
            machine.look_up(&catalogue::read(&self.catalog)?).map_err(anyhow::Error::msg)?;
        let estimate = machine.estimate(known.as_ref()).map_err(anyhow::Error::msg)?;
        if self.output == Format::Json {
            return page::emit_json(&estimate);
        }
        let row = |name: &str, amounts: PerResource<Quantity>| {
            let memory = amounts.memory;
            let ki = memory.count(Quantity::KI);
            let mi = memory.count(Quantity::MI);
            vec![
                name.to_owned(),
                format!("{ki}Ki"),
                format!("{mi}Mi"),
                format!("{}m", amounts.cpu.millis()),
            ]
        };
        let mut page = Page::default();
        let rows = [
            row("capacity", estimate.capacity),
            row("- reserved", estimate.reserved),
            row("- eviction threshold", estimate.eviction),
            row("allocatable", estimate.allocatable),
        ];
        page.table(&["", "MEMORY", "", "CPU"], rows);
        page.gap();
        page.line(page::PLAIN, format_args!("Reserved memory: {}", estimate.rule.memory));
        page.line(page::PLAIN, format_args!("Reserved CPU: {}", estimate.rule.cpu));
        if estimate.lower_bound {
            let nominal = estimate.nominal_memory;
            page.line(page::NOTICE, format_args!("This is a lower bound: capacity is taken as 92.5% of {nominal}. Give --capacity if you know it."));
        }
        page.emit()
    }
}
