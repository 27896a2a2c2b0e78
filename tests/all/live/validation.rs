//! The CRDs' schema and CEL against podberth's own validation.

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::objects::*;
use crate::support::{ROOT, documents, eventually};

/// The pointer to every value below this one.
fn pointers(value: &Value, path: String, all: &mut Vec<String>) {
    for (name, field) in value.as_object().into_iter().flatten() {
        pointers(field, format!("{path}/{}", name.replace('/', "~1")), all);
    }
    if let Some(first) = value.get(0) {
        pointers(first, format!("{path}/0"), all);
    }
    all.push(path);
}

fn odd_values(like: &Value) -> Vec<Value> {
    let texts = [
        "",
        " 1Gi",
        "500m%",
        "1e1%",
        "+2%",
        "2.0001%",
        "100%",
        "-0",
        "-1",
        "1 / 4",
        "01/4",
        "1/10000",
        "0/1",
        "A",
        "a b",
        "Exists",
        "Gt",
        "NoSchedule",
    ];
    match like {
        Value::Array(items) => {
            vec![json!([]), vec![items[0].clone(); 17].into(), vec![items[0].clone(); 65].into()]
        }
        Value::Object(_) => vec![json!({})],
        Value::String(_) => {
            texts.map(Value::from).into_iter().chain([json!("1".repeat(65)), json!(1)]).collect()
        }
        _ => [-1, 0, 101, 70_000, 1 << 40].map(|number: i64| json!(number)).into(),
    }
}

#[test]
fn the_command_line_and_the_cluster_take_the_same_policies_and_shapes() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    api.create(&namespace("t", ""));
    let valid = documents(
        &std::fs::read_to_string(format!("{ROOT}/tests/fixtures/every-field.yaml")).unwrap(),
    );
    let mut variants = Vec::new();
    for object in &valid {
        eventually(true, || api.dry_run(object).is_ok());
        let mut paths = Vec::new();
        pointers(&object["spec"], "/spec".to_owned(), &mut paths);
        for path in paths {
            for value in odd_values(object.pointer(&path).unwrap()) {
                let mut variant = object.clone();
                *variant.pointer_mut(&path).unwrap() = value.clone();
                variants.push((format!("{path}: {value}"), variant));
            }
        }
    }
    // With the webhook up, the cluster's answer is the schema's, CEL's and podberth's together.
    let _podberth = cluster.podberth();
    let (mut taken, mut differences) = (0, Vec::new());
    for (change, variant) in &variants {
        cluster.scratch.list("variant.json", std::slice::from_ref(variant));
        let ours = cluster.scratch.run("capacity --state variant.json").code == 0;
        if ours != api.dry_run(variant).is_ok() {
            differences.push((ours, change));
        }
        taken += usize::from(ours);
    }
    println!("{} variants, of which both take {taken}", variants.len());
    assert!(differences.is_empty(), "{differences:#?}");
    assert!(taken > 100 && variants.len() - taken > 100);
}
