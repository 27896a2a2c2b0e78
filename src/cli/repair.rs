//! `podberth repair`

use std::io::stdin;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::options::{ClusterOptions, ExitStatus, duration, runtime};
use super::page::{self, Format, Page, count, remark};
use crate::controller::repair::Repairer;
use crate::report::audit::repair::{self, Action, Outcome};
use crate::schedule::now::occupancy::Occupancy;
use crate::source::feed::Scope;

#[derive(clap::Args)]
pub struct Repair {
    /// Only this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// Also evict misplaced pods that a controller brings back, one at a time
    #[arg(long)]
    evict: bool,
    /// Show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// How long to wait for an evicted pod's replacement
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = duration)]
    timeout: Duration,
    /// What to print
    #[arg(short, long, default_value = "text")]
    output: Format,
    #[command(flatten)]
    cluster: ClusterOptions,
}

impl Repair {
    pub fn run(self) -> Result<ExitStatus> {
        ensure!(
            self.dry_run || self.cluster.is_live()?,
            "--state is no cluster to change: add --dry-run"
        );
        ensure!(
            self.dry_run || self.cluster.with.is_empty(),
            "repair grants only what the cluster's own policies do: apply the files of --with, or add --dry-run"
        );
        let state = self.cluster.load(Scope::Everything)?;
        state.pods_in(self.namespace.as_deref())?;
        let mut actions = repair::plan(
            &Occupancy::new(&state.view, &state.workloads),
            self.namespace.as_deref(),
            self.evict,
        );
        let is_planned = |action: &Action| action.result == Outcome::Planned;
        if !self.dry_run && actions.iter().any(is_planned) {
            if !self.yes {
                confirm(&actions)?;
            }
            runtime()?.block_on(async {
                let client = self.cluster.connect().await?;
                let mut repairer = Repairer {
                    client,
                    view: &state.view,
                    workloads: state.workloads,
                    patience: self.timeout,
                    unreplaced: Vec::new(),
                };
                for action in actions.iter_mut().filter(|action| is_planned(action)) {
                    repairer.carry_out(action).await;
                    remark(format_args!("{} {}: {}", action.action, action.key(), action.result));
                }
                anyhow::Ok(())
            })?;
        }
        match self.output {
            Format::Json => page::emit_json(&serde_json::json!({"actions": actions})),
            Format::Text => table(&actions).emit(),
        }?;
        Ok(ExitStatus::fine_if(
            !actions
                .iter()
                .any(|action| matches!(action.result, Outcome::Blocked | Outcome::Failed)),
        ))
    }
}

fn confirm(actions: &[Action]) -> Result<()> {
    table(actions).uncoloured().lines().for_each(remark);
    let planned = actions.iter().filter(|action| action.result == Outcome::Planned).count();
    remark(format_args!("Carry out {}? [y/N]", count(planned, "action")));
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    ensure!(
        ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()),
        "nothing was changed: answer y, or give --yes"
    );
    Ok(())
}

fn table(actions: &[Action]) -> Page {
    let mut page = Page::default();
    let row = |action: &Action| {
        vec![
            action.action.to_string(),
            action.key().to_string(),
            action.result.to_string(),
            action.detail.clone(),
        ]
    };
    if actions.is_empty() {
        page.line(page::GOOD, "There is nothing to repair.");
    } else {
        page.table(&["ACTION", "POD", "RESULT", "DETAIL"], actions.iter().map(row));
    }
    page
}
