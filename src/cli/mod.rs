//! The command line: one file a command.

mod audit;
mod capacity;
mod check;
mod choices;
mod decision_flags;
mod demo;
mod estimate;
mod explain;
mod html;
mod import;
mod machines;
mod options;
mod overview;
mod packaging;
mod page;
mod pod_report;
mod preview_taint;
mod progress;
mod recommend;
mod repair;
mod savings;
mod serve;
mod snapshot;
mod status;
mod test;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use options::ExitStatus;

/// Places each pod on its project's nodes, makes it fit there, and gives a killed task more on its retry.
#[derive(Parser)]
#[command(
    name = "podberth",
    version,
    after_help = "Exit status: 0 fine, 1 a denial, a failed test or a finding, 2 bad input."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the admission webhook
    Serve(serve::ServeArgs),
    /// Is podberth reviewing pods? If not, says why
    Status(status::StatusArgs),
    /// What does podberth do? Shows it on a built-in cluster
    Demo(demo::DemoArgs),
    /// What would podberth change in this manifest? Shows the diff
    Check(check::CheckArgs),
    /// Do my policies still give the outcomes that I wrote down? Runs suites, with no cluster
    Test(test::TestArgs),
    /// Why does this pod wait, or why did it die? For a file: would it get a node?
    Explain(explain::ExplainArgs),
    /// Which pods break their policies, are stuck or ran out of memory?
    Audit(audit::AuditArgs),
    /// Give running pods the tolerations that they lack, and move misplaced ones
    Repair(repair::RepairArgs),
    /// How large may one pod be on each pool that I have?
    Capacity(capacity::CapacityArgs),
    /// Which pod sizes divide the nodes that I have evenly?
    Choices(choices::ChoicesArgs),
    /// Which sizes should my manifests have? Reads SizeRecords or Prometheus
    Recommend(recommend::RecommendArgs),
    /// What did learned sizes save, and which pods did they rescue or harm?
    Savings(savings::SavingsArgs),
    /// Which instance type should I rent for pods of this size?
    Machines(machines::MachinesArgs),
    /// How much of this one machine would be allocatable?
    Estimate(estimate::EstimateArgs),
    /// What would this taint evict?
    PreviewTaint(preview_taint::PreviewTaintArgs),
    /// Write the cluster as a --state file, with nothing secret in it
    Snapshot(snapshot::SnapshotArgs),
    /// Turn a cloud's node pools into NodeShapes, or another tool's settings into policies
    #[command(subcommand)]
    Import(import::Import),
    /// Print the CustomResourceDefinitions
    Crds,
    /// Print a JSON Schema, for editors
    Schema(packaging::Schema),
    /// Print a shell completion script
    Completions(packaging::Completions),
}

/// The commands by job, for `--help`.
const JOBS: [(&str, &[&str]); 6] = [
    ("Run", &["serve", "status", "demo"]),
    ("Check", &["check", "test", "snapshot"]),
    ("Diagnose", &["explain", "audit", "capacity"]),
    ("Adopt", &["preview-taint", "repair", "import"]),
    ("Plan", &["savings", "recommend", "choices", "machines", "estimate"]),
    ("Other", &["crds", "schema", "completions"]),
];

/// clap has one heading for all subcommands, so their list is written here.
fn command() -> clap::Command {
    let command = Cli::command();
    let mut template = "{about}\n\n{usage-heading} {usage}\n".to_owned();
    for (job, names) in JOBS {
        template += &format!(
            "\n{}\n",
            page::paint(page::BOLD.underline(), format_args!("{job} commands:"))
        );
        for found in names.iter().filter_map(|name| command.find_subcommand(name)) {
            let name = page::paint(page::BOLD, format_args!("{:13}", found.get_name()));
            template += &format!("  {name}  {}\n", found.get_about().unwrap_or_default());
        }
    }
    let options = page::paint(page::BOLD.underline(), "Options:");
    command.help_template(format!("{template}\n{options}\n{{options}}{{after-help}}"))
}

fn dispatch(command: Command) -> Result<ExitStatus> {
    match command {
        Command::Check(command) => return command.run(),
        Command::Status(command) => return command.run(),
        Command::Test(command) => return command.run(),
        Command::Explain(command) => return command.run(),
        Command::Audit(command) => return command.run(),
        Command::Repair(command) => return command.run(),
        Command::PreviewTaint(command) => return command.run(),
        Command::Serve(command) => command.run(),
        Command::Demo(command) => command.run(),
        Command::Capacity(command) => command.run(),
        Command::Choices(command) => command.run(),
        Command::Recommend(command) => command.run(),
        Command::Savings(command) => command.run(),
        Command::Machines(command) => command.run(),
        Command::Estimate(command) => command.run(),
        Command::Snapshot(command) => command.run(),
        Command::Import(command) => command.run(),
        Command::Crds => packaging::crds(),
        Command::Schema(command) => command.run(),
        Command::Completions(command) => command.run(Cli::command()),
    }
    .map(|()| ExitStatus::Fine)
}

/// Runs the command line that the process was started with.
pub fn run() -> ExitCode {
    let cli = Cli::from_arg_matches(&command().get_matches()).unwrap_or_else(|error| error.exit());
    match dispatch(cli.command) {
        Ok(ExitStatus::Fine) => ExitCode::SUCCESS,
        Ok(ExitStatus::Negative) => ExitCode::from(1),
        Err(error) => {
            let message =
                page::paint(page::BAD, "error:") + " " + &page::plain(format!("{error:#}"));
            let _ = writeln!(anstream::stderr(), "{message}");
            ExitCode::from(2)
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_help_lists_every_command() {
        let mut command = super::command();
        let help = command.render_help().to_string();
        for name in
            command.get_subcommands().map(clap::Command::get_name).filter(|name| *name != "help")
        {
            assert!(help.contains(&format!("\n  {name} ")), "{name}");
        }
    }
}
