//! What a release offered, every later one offers. `tests/interface` has a list for each release,
//! which `RELEASE=NAME cargo test interface` writes.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use crate::support::process::{Scratch, in_fixtures};
use crate::support::prometheus::{Constant, Prometheus, hours_ago, past_pod};
use crate::support::server::{Server, serve_command, write_certificate};
use crate::support::{ROOT, documents, items, text, yaml};

type Names = BTreeSet<String>;

/// The path and the type of each value.
fn add_paths(path: &str, value: &Value, names: &mut Names) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (name, field) in fields {
                add_paths(&format!("{path}.{name}"), field, names);
            }
        }
        Value::Array(list) if !list.is_empty() => {
            for item in list {
                add_paths(&format!("{path}[]"), item, names);
            }
        }
        Value::String(_) => names.extend([format!("{path}: string")]),
        Value::Number(_) => names.extend([format!("{path}: number")]),
        Value::Bool(_) => names.extend([format!("{path}: boolean")]),
        Value::Null | Value::Object(_) | Value::Array(_) => {}
    }
    names.insert(path.to_owned());
}

fn add_schema_fields(path: &str, schema: &Value, names: &mut Names) {
    for choice in items(&schema["enum"]) {
        names.insert(format!("{path} = {choice}"));
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        names.insert(format!("{path}.{name}"));
        add_schema_fields(&format!("{path}.{name}"), field, names);
    }
    if schema["items"].is_object() {
        add_schema_fields(&format!("{path}[]"), &schema["items"], names);
    }
}

fn add_flags(command: &str, names: &mut Names) {
    let help = in_fixtures(&format!("{command} -h")).exited(0).stdout;
    let mut section = "";
    for line in help.lines().filter(|line| !line.is_empty()) {
        let mut words = line.split_whitespace().map(|word| word.trim_end_matches(','));
        if !line.starts_with(' ') {
            section = line;
        } else if !section.to_lowercase().ends_with("commands:") {
            let flags = words.take_while(|word| word.starts_with('-'));
            names.extend(flags.map(|flag| format!("flag{command} {flag}")));
        } else if let Some(name) = words.next().filter(|name| *name != "help") {
            add_flags(&format!("{command} {name}"), names);
        }
    }
}

fn add_metrics(names: &mut Names) {
    let scratch = Scratch::new();
    write_certificate(&scratch, "tls");
    let state = format!("--state {ROOT}/tests/fixtures/cluster.yaml");
    let page = Server::spawn(serve_command(&scratch, &state)).admin.get("/metrics").body;
    for line in page.lines().filter(|line| !line.starts_with('#')) {
        names.insert(format!("metric {}", line.rsplit_once(' ').unwrap().0));
    }
}

fn add_savings(names: &mut Names) {
    let scratch = Scratch::new();
    let records = fs::read_to_string(format!("{ROOT}/src/cli/demo/records.yaml")).unwrap();
    let today = jiff::Timestamp::now().strftime("%F").to_string();
    scratch.write("records.yaml", records.replace("2026-03-02", &today));
    let savings = scratch.run("savings --state records.yaml -o json").exited(0).json();
    add_paths("json savings ", &savings, names);
}

fn offered() -> Names {
    let mut names = Names::new();
    add_flags("", &mut names);
    add_metrics(&mut names);
    for command in [
        "audit --state cluster.yaml",
        "audit --state cluster.yaml --with adopted.yaml",
        "repair --dry-run --evict --state cluster.yaml --with adopted.yaml",
        "machines --provider eks --memory 7Gi --cpu 1 --pods 3",
        "repair --dry-run --evict --state cluster.yaml",
        "capacity --state cluster.yaml",
        "check pods.yaml --state cluster.yaml",
        "choices --state cluster.yaml",
        "estimate --provider aks --memory 16Gi --cpu 2",
        "explain pods.yaml --state cluster.yaml",
        "explain killed -n acme --state cluster.yaml --with killed.yaml",
        "preview-taint k=v:NoExecute -l agentpool=shared --state cluster.yaml",
        "test suite.yaml",
    ] {
        let output = in_fixtures(&format!("{command} -o json")).json();
        add_paths(&format!("json {} ", command.split(' ').next().unwrap()), &output, &mut names);
    }
    add_savings(&mut names);
    let prometheus = Prometheus::start(&[], "");
    let requests: Constant = (
        "kube_pod_container_resource_requests",
        &[("container", "main"), ("resource", "memory")],
        1e9,
    );
    let owner: Constant =
        ("kube_pod_owner", &[("owner_kind", "Job"), ("owner_name", "build")], 1.0);
    let run = |number: u32| {
        past_pod(
            &format!("build-{number}"),
            hours_ago(1 + i64::from(number)),
            &[10, 100 + number, 30],
            &[owner, requests],
        )
    };
    prometheus.plant(&(0..5).flat_map(run).collect::<Vec<_>>());
    let recommended = in_fixtures(&format!(
        "recommend --prometheus {} --window 1d --state cluster.yaml -o json",
        prometheus.url
    ));
    add_paths("json recommend ", &recommended.json(), &mut names);
    for crd in documents(&in_fixtures("crds").stdout) {
        let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        let kind = text(&crd["spec"]["names"]["kind"]);
        add_schema_fields(&format!("field {kind}"), schema, &mut names);
    }
    add_schema_fields("field TestSuite", &in_fixtures("schema testsuite").json(), &mut names);
    let chart_file = |name| fs::read_to_string(format!("{ROOT}/deploy/chart/{name}")).unwrap();
    add_paths("default ", &yaml(&chart_file("values.yaml")), &mut names);
    add_schema_fields("value ", &yaml(&chart_file("values.schema.json")), &mut names);
    names
}

#[test]
fn all_that_a_release_offered_is_still_there() {
    needs_tools!();
    let (offered, folder) = (offered(), format!("{ROOT}/tests/interface"));
    if let Ok(release) = std::env::var("RELEASE") {
        let lines: String = offered.iter().map(|name| format!("{name}\n")).collect();
        fs::write(format!("{folder}/{release}.txt"), lines).unwrap();
    }
    let lists = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let released: String = lists.map(|path| fs::read_to_string(path).unwrap()).collect();
    assert!(released.lines().count() > 500);
    let lost: Vec<_> = released.lines().filter(|name| !offered.contains(*name)).collect();
    assert!(lost.is_empty(), "no longer offered: {lost:#?}");
}
