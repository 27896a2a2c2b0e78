//! `podberth repair`

use std::io::stdin;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::options::{ClusterOptions, ExitStatus, duration, runtime};
use super::page::{self, Format, Page, count, remark};
use crate::controller::repair::Repairer;
use crate::report::audit::repair::{self, Action, ActionResult, Verb};
use crate::report::eviction_check::Allowances;
use crate::schedule::occupancy::Occupancy;
use crate::source::{api, catalogue, feed::Coverage, state::SETTINGS_FORBIDDEN};

#[derive(clap::Args)]
pub struct RepairArgs {
    /// Only this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// Also evict misplaced pods that a controller brings back, one at a time
    #[arg(long)]
    evict: bool,
    /// With --evict, also evict pods that have emptyDir or hostPath volumes
    #[arg(long)]
    delete_local_data: bool,
    /// With --evict, also evict a workload's only pod
    #[arg(long)]
    allow_downtime: bool,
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

impl RepairArgs {
    fn allowances(&self) -> Allowances {
        Allowances {
            delete_local_data: self.delete_local_data,
            allow_downtime: self.allow_downtime,
            ..Allowances::default()
        }
    }

    pub fn run(self) -> Result<ExitStatus> {
        ensure!(
            self.dry_run || self.cluster.is_live()?,
            "--state is no cluster to change: add --dry-run"
        );
        ensure!(
            self.dry_run || self.cluster.with.is_empty(),
            "repair grants only what the cluster's own policies do: apply the files of --with, or add --dry-run"
        );
        let state = self.cluster.load(Coverage::Everything)?;
        state.pods_in(self.namespace.as_deref())?;
        let mut actions = repair::plan(
            &Occupancy::with_running_pods(&state.view, &state.workloads),
            self.namespace.as_deref(),
            self.evict.then_some(self.allowances()),
        );
        if !self.dry_run && actions.iter().any(|action| action.result == ActionResult::Planned) {
            ensure!(
                !state.skipped.iter().any(|line| line == SETTINGS_FORBIDDEN),
                "nothing was changed: without the webhook's settings, repair cannot tell which namespaces are system ones"
            );
            drop(state);
            runtime()?.block_on(self.carry_out(&mut actions))?;
        }
        match self.output {
            Format::Json => page::emit_json(&serde_json::json!({"actions": actions})),
            Format::Text => table(&actions).emit(),
        }?;
        Ok(ExitStatus::fine_if(
            !actions.iter().any(|action| {
                matches!(action.result, ActionResult::Blocked | ActionResult::Failed)
            }),
        ))
    }

    async fn carry_out(&self, actions: &mut [Action]) -> Result<()> {
        let mut config = self.cluster.config().await?;
        if !self.yes {
            confirm(
                actions,
                &format!("context {} ({})", self.cluster.context_name(), config.cluster_url),
            )?;
        }
        // The client would retry a refused eviction by itself, long after the checks.
        config.default_retry = false;
        let settings = catalogue::added_to(&self.cluster.flags.settings())?;
        let mut repairer =
            Repairer::new(api::client(config)?, settings, self.allowances(), self.timeout);
        let mut failed_move = None;
        for action in actions.iter_mut().filter(|action| action.result == ActionResult::Planned) {
            if let Some(key) = &failed_move {
                action.result = ActionResult::Skipped;
                action.detail = format!("the run stopped when the move of {key} failed");
                continue;
            }
            repairer.carry_out(action).await;
            remark(format_args!("{} {}: {}", action.action, action.key(), action.result));
            if (action.action, action.result) == (Verb::Evict, ActionResult::Failed) {
                failed_move = Some(action.key());
            }
        }
        Ok(())
    }
}

fn confirm(actions: &[Action], cluster: &str) -> Result<()> {
    table(actions).uncoloured().lines().for_each(remark);
    let planned = actions.iter().filter(|action| action.result == ActionResult::Planned).count();
    remark(format_args!("Carry out {} in {cluster}? [y/N]", count(planned, "action")));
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
