//! `savings`, against reading the same records.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::load::{alternate, seconds};
use crate::support::objects::*;
use crate::support::process::{PODBERTH, Scratch};
use crate::targets::at_most;

fn record(number: usize) -> Value {
    let both = json!({"memory": 88_473_600 + number, "cpu": 86_400_000});
    let day = |ago: i64| {
        let date = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24 * ago);
        let totals = json!({"asked": both, "given": both, "used": both, "underGrow": both, "underAuto": both, "underFull": both, "podSeconds": 86_400, "sampledSeconds": 86_000});
        json!({"date": date.strftime("%F").to_string(), "pool": "main", "totals": totals})
    };
    let mut record = object("podberth.io/v1", "SizeRecord", &format!("r{number}"))
        .within(&format!("n{}", number % 500));
    record["spec"] = json!({"group": {"owner": format!("Deployment/d{number}")}, "containers": [{"name": "main", "peaks": vec!["1Gi"; 7]}]});
    record["status"] = json!({"days": (0..7).map(day).collect::<Value>()});
    record
}

/// Seconds, and the peak memory in MiB.
fn cost(scratch: &Scratch, arguments: &str) -> (f64, f64) {
    let mut command = Command::new(PODBERTH);
    command.current_dir(scratch.path()).args(arguments.split(' ')).stdout(Stdio::null());
    let mut peak = 0.0;
    let time = seconds(|| {
        let mut child = command.spawn().unwrap();
        while child.try_wait().unwrap().is_none() {
            let status =
                std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
            if let Some(line) = status.lines().find_map(|line| line.strip_prefix("VmHWM:")) {
                peak = line.trim().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0;
            }
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        assert!(child.wait().unwrap().success());
    });
    (time, peak)
}

pub fn run() {
    let scratch = Scratch::new();
    for count in [2_000, 20_000] {
        let state: Vec<_> = (0..count).map(record).chain([pooled("a", "main", "32Gi")]).collect();
        scratch.list(&format!("{count}.json"), &state);
    }
    // `capacity` reads the same state, and does nothing with the records.
    let commands =
        ["savings --state 2000.json", "savings --state 20000.json", "capacity --state 20000.json"];
    let [small, large, read] = alternate(3, |index| cost(&scratch, commands[index]).0);
    let [small_peak, large_peak] = [0, 1].map(|index| cost(&scratch, commands[index]).1);
    println!(
        "20,000 records with a week of totals: {large:.2} s and {large_peak:.0} MiB; reading them takes {read:.2} s"
    );
    at_most("against reading them", large / read, "x", &[2.0]);
    at_most("ten times the records, in time", large / small, "x", &[15.0]);
    at_most("and in memory", large_peak / small_peak, "x", &[15.0]);
}
