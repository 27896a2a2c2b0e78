//! The chart, the generated files, the examples and the docs stay true to the code.

use std::collections::BTreeSet;
use std::fs::read_to_string;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::support::process::{Output, PODBERTH, Scratch, podberth, tool};
use crate::support::server::{Server, serve_command, write_certificate};
use crate::support::{ROOT, assert_says, documents, items, text, yaml};

fn read(path: &str) -> String {
    read_to_string(Path::new(ROOT).join(path)).unwrap()
}

fn in_root(mut command: Command, arguments: &str) -> Output {
    Output::of(command.current_dir(ROOT).args(arguments.split_whitespace()))
}

fn pages() -> Vec<PathBuf> {
    let below = |folder| walkdir::WalkDir::new(Path::new(ROOT).join(folder));
    let all =
        ["README.md", "CHANGELOG.md", "docs", "examples", "certs"].into_iter().flat_map(below);
    let paths = all.map(|entry| entry.unwrap().into_path());
    paths.filter(|path| path.extension().is_some_and(|each| each == "md")).collect()
}

fn folders(parent: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(Path::new(ROOT).join(parent)).unwrap();
    let found: Vec<_> =
        entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert!(!found.is_empty());
    found
}

/// The bodies of a page's code blocks in one language.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let fence = format!("```{language}\n");
    page.split(&fence).skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()).collect()
}

#[test]
fn the_chart_works_as_a_subchart() {
    needs_tools!();
    let parent = Scratch::new();
    let dependency = "{name: podberth, version: '*', condition: podberth.enabled}";
    parent.write(
        "Chart.yaml",
        format!("{{apiVersion: v2, name: platform, version: 1.0.0, dependencies: [{dependency}]}}"),
    );
    parent.write("values.yaml", "global: {region: x}");
    std::fs::create_dir(parent.path().join("charts")).unwrap();
    Output::of(
        Command::new("cp")
            .args(["-r", &format!("{ROOT}/deploy/chart")])
            .arg(parent.path().join("charts/podberth")),
    )
    .exited(0);
    let has_webhook = |enabled: bool| {
        let flags =
            format!("template {} --set podberth.enabled={enabled}", parent.path().display());
        in_root(tool("helm"), &flags)
            .exited(0)
            .stdout
            .contains("kind: MutatingWebhookConfiguration")
    };
    assert_eq!([has_webhook(true), has_webhook(false)], [true, false]);
}

#[test]
fn generated_files_have_not_drifted() {
    needs_tools!();
    let copy = Scratch::new();
    Output::of(
        Command::new("cp").current_dir(ROOT).args(["-r", "deploy", "schemas"]).arg(copy.path()),
    )
    .exited(0);
    let mut render = Command::new(copy.path().join("deploy/render"));
    Output::of(render.env("PODBERTH", PODBERTH).env("HELM", tool("helm").get_program())).exited(0);
    for folder in ["deploy", "schemas"] {
        let difference = in_root(
            Command::new("diff"),
            &format!("-ru {folder} {}/{folder}", copy.path().display()),
        );
        assert_eq!(difference.code, 0, "run deploy/render:\n{}", difference.stdout);
    }
}

#[test]
fn the_chart_renders_each_option_and_refuses_a_misspelt_one() {
    needs_tools!();
    let render = |values: &str| {
        in_root(
            tool("helm"),
            &format!("template podberth deploy/chart --namespace podberth {values}"),
        )
    };
    let of_kind = |values: &str, kind: &str| {
        let objects = documents(&render(values).exited(0).stdout);
        objects.into_iter().find(|each| each["kind"] == kind).unwrap_or_default()
    };
    let pod = |values: &str| of_kind(values, "Deployment")["spec"]["template"]["spec"].take();

    let cert_manager = "-f certs/cert-manager.values.yaml";
    assert_says(
        &pod(cert_manager).to_string(),
        &["--tls-cert=/tls/tls.crt", "podberth-cert-manager"],
    );
    assert!(!render(cert_manager).stdout.contains("resources: [secrets]"));
    assert!(
        !render("--set sizing.evictKillLoops=false").exited(0).stdout.contains("pods/eviction")
    );
    let annotations =
        &of_kind(cert_manager, "MutatingWebhookConfiguration")["metadata"]["annotations"];
    assert_eq!(annotations["cert-manager.io/inject-ca-from"], "podberth/podberth");

    let with_catalog = format!("{cert_manager} --set-file catalog=tests/fixtures/pools/az.json");
    let catalog = of_kind(&with_catalog, "ConfigMap");
    assert_eq!(catalog["data"]["catalog.json"], read("tests/fixtures/pools/az.json"));
    assert_eq!(pod(&with_catalog)["volumes"][1]["configMap"]["name"], catalog["metadata"]["name"]);
    assert_says(
        &pod(&with_catalog)["containers"][0].to_string(),
        &["--catalog=/catalog/catalog.json", r#""mountPath":"/catalog""#],
    );

    let on_host = pod("--set hostNetwork=true --set port=10260");
    assert_eq!(on_host["hostNetwork"], true);
    assert_says(
        &on_host["containers"][0].to_string(),
        &["--listen=0.0.0.0:10260", r#""containerPort":10260"#],
    );
    assert_eq!(pod("--set runAsUser=null")["securityContext"].get("runAsUser"), None);
    let monitor = of_kind(
        "--set serviceMonitor.enabled=true --set serviceMonitor.labels.release=main",
        "ServiceMonitor",
    );
    assert_eq!(monitor["metadata"]["labels"]["release"], "main");
    assert!(
        !items(
            &of_kind("--set alerts.enabled=true", "PrometheusRule")["spec"]["groups"][0]["rules"]
        )
        .is_empty()
    );

    assert_says(
        &render("--set networkPolicy.enabled=true").exited(1).stderr,
        &["networkPolicy.apiServer"],
    );
    assert_says(&render("--set strickt=true").exited(1).stderr, &["strickt"]);
    in_root(tool("helm"), "lint --strict deploy/chart").exited(0);
}

#[test]
fn the_docs_list_exactly_the_rights_that_the_chart_grants() {
    let mut granted = BTreeSet::new();
    for role in documents(&read("deploy/manifests/podberth.yaml")) {
        if ["podberth-edit", "podberth-view"].contains(&text(&role["metadata"]["name"])) {
            continue;
        }
        for rule in items(&role["rules"]) {
            for resource in items(&rule["resources"]) {
                let verbs = items(&rule["verbs"]).iter();
                granted.extend(verbs.map(|verb| format!("{} {}", text(verb), text(resource))));
            }
        }
    }
    let page = read("docs/security.md");
    let rows = page.lines().skip_while(|line| !line.starts_with("| Resources | Verbs")).skip(2);
    let mut listed = BTreeSet::new();
    for row in rows.take_while(|line| line.starts_with('|')) {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        for resource in cells[1].split('`').skip(1).step_by(2) {
            listed.extend(cells[2].split(", ").map(|verb| format!("{verb} {resource}")));
        }
    }
    assert!(granted.len() > 50);
    assert_eq!(listed, granted);
}

#[test]
fn workflows_pass_actionlint() {
    needs_tools!();
    in_root(tool("actionlint"), ".github/workflows/ci.yaml .github/workflows/release.yaml")
        .exited(0);
}

#[test]
fn a_release_has_an_archive_and_a_krew_entry_for_each_binary() {
    needs_tools!();
    let scratch = Scratch::new();
    scratch.write("podberth-linux-amd64/podberth", "a binary");
    scratch.write("podberth-windows-amd64/podberth.exe", "another");
    let mut package = Command::new(format!("{ROOT}/deploy/package-release"));
    package.env("HELM", tool("helm").get_program());
    let url = "https://example.org/podberth/releases/download/v9.0.0";
    in_root(package, &format!("{} 9.0.0 example.org/podberth {url}", scratch.path().display()))
        .exited(0);
    let of_release = |name| read_to_string(scratch.path().join(name)).unwrap();
    let windows = &yaml(&of_release("podberth.yaml"))["spec"]["platforms"][1];
    assert_eq!(
        [&windows["bin"], &windows["uri"]],
        ["podberth.exe", &format!("{url}/podberth-windows-amd64.tar.gz")]
    );
    assert_says(
        &of_release("checksums.txt"),
        &[windows["sha256"].as_str().unwrap(), "podberth-9.0.0.tgz"],
    );
    let chart = scratch.path().join("podberth-9.0.0.tgz");
    assert_says(
        &in_root(tool("helm"), &format!("template {}", chart.display())).stdout,
        &["example.org/podberth:9.0.0"],
    );
}

#[test]
fn every_example_has_a_readme_and_a_suite_that_passes_and_uses_each_policy() {
    for folder in folders("examples") {
        assert!(folder.join("README.md").is_file(), "{folder:?}");
        let report =
            Output::of(podberth().arg("test").arg(&folder).args(["-o", "json"])).exited(0).json();
        assert_eq!(report["unexercisedPolicies"], serde_json::json!([]), "{folder:?}");
    }
}

#[test]
fn the_aks_examples_shapes_are_what_import_prints() {
    let imported =
        in_root(podberth(), "import pools examples/aks-runners/nodepools.txt").exited(0).stdout;
    assert_eq!(imported, read("examples/aks-runners/shapes.yaml"));
}

#[test]
fn what_each_release_stored_still_opens_and_means_the_same() {
    for folder in folders("tests/stored") {
        let report =
            Output::of(podberth().arg("test").arg(&folder).args(["-o", "json"])).exited(0).json();
        assert_eq!(report["unexercisedPolicies"], serde_json::json!([]), "{folder:?}");
    }
}

#[test]
fn the_docs_policies_pass_the_real_parser() {
    let (scratch, mut count) = (Scratch::new(), 0);
    for page in pages() {
        for block in blocks(&read_to_string(&page).unwrap(), "yaml")
            .iter()
            .filter(|block| block.contains("podberth.io/v1"))
        {
            let file = scratch.write("block.yaml", block);
            if block.contains("kind: TestSuite") {
                // The suite in the docs is written for this example's files.
                in_root(
                    Command::new("cp"),
                    &format!("-r examples/open-data-hub/. {}", scratch.path().display()),
                )
                .exited(0);
                scratch.run_with(["test", &file]).exited(0);
            } else {
                scratch.run_with(["capacity", "--state", &file]).exited(0);
            }
            count += 1;
        }
    }
    assert!(count >= 6, "only {count} examples were found");
}

#[test]
fn links_in_the_docs_lead_somewhere() {
    for page in pages() {
        let content = read_to_string(&page).unwrap();
        for link in content.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target =
                if file.is_empty() { page.clone() } else { page.parent().unwrap().join(file) };
            assert!(target.exists(), "{page:?} links to {link}");
            let is_it = |line: &str| {
                line.starts_with('#')
                    && line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-")
                        == anchor
            };
            assert!(
                anchor.is_empty() || read_to_string(&target).unwrap().lines().any(is_it),
                "{page:?} links to {link}"
            );
        }
    }
}

#[test]
fn the_readme_shows_what_the_demo_prints() {
    let printed = in_root(podberth(), "demo").exited(0).stdout;
    let shown = blocks(&read("README.md"), "diff").remove(0);
    assert_says(&printed, &shown.lines().collect::<Vec<_>>());
}

#[test]
fn the_readmes_install_is_the_walk_throughs_which_the_end_to_end_test_runs() {
    let readme = read("README.md");
    let install = readme.split("\n## ").find(|section| section.starts_with("Install it")).unwrap();
    let commands = blocks(install, "sh")[1..].concat();
    assert!(commands.lines().count() > 6);
    assert_says(&read("docs/walkthrough.md"), &commands.lines().map(str::trim).collect::<Vec<_>>());
}

#[test]
fn the_docs_name_every_chart_value_metric_and_flag() {
    fn names(prefix: &str, value: &Value) -> Vec<String> {
        match value
            .as_object()
            .filter(|fields| !fields.is_empty() && !["resources", "nodeSelector"].contains(&prefix))
        {
            Some(fields) => fields
                .iter()
                .flat_map(|(key, field)| {
                    names(format!("{prefix}.{key}").trim_start_matches('.'), field)
                })
                .collect(),
            None => vec![format!("`{prefix}`")],
        }
    }
    let values = names("", &yaml(&read("deploy/chart/values.yaml")));
    assert_says(&read("docs/chart.md"), &values.iter().map(String::as_str).collect::<Vec<_>>());

    let scratch = Scratch::new();
    write_certificate(&scratch, "tls");
    let server = Server::spawn(serve_command(&scratch, &format!("--state {ROOT}/examples/nebari")));
    let page = server.admin.get("/metrics").body;
    let metrics: Vec<_> =
        page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()).collect();
    assert_says(&read("docs/monitoring.md"), &metrics);

    let completions = scratch.run("completions fish").exited(0).stdout;
    let flags: Vec<_> = completions
        .lines()
        .filter_map(|line| Some(line.strip_prefix("complete ")?.split_once(" -l ")?.1))
        .map(|rest| format!("--{}", rest.split_whitespace().next().unwrap()))
        .collect();
    assert!(flags.len() > 50);
    assert_says(&read("docs/commands.md"), &flags.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn a_checkout_that_converts_line_endings_leaves_the_scripts_alone() {
    let scratch = Scratch::new();
    scratch.write(".gitattributes", read(".gitattributes"));
    scratch.write("render", read("deploy/render"));
    for step in ["init", "add .", "checkout-index --all --prefix=out/"] {
        Output::of(
            Command::new("git")
                .current_dir(scratch.path())
                .args(["-c", "core.autocrlf=true"])
                .args(step.split(' ')),
        )
        .exited(0);
    }
    assert_eq!(
        std::fs::read_to_string(scratch.path().join("out/render")).unwrap(),
        read("deploy/render")
    );
}
