//! Puts a control plane back as it was, in etcd itself, so that no finalizer or grace period delays that.

use std::collections::BTreeMap;
use std::{thread, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::api::{Api, Reply};
use super::{eventually, items, text};

/// What the control plane itself keeps writing, and needs.
const ITS_OWN: [&str; 6] = [
    "/registry/serviceaccounts/kube-system/",
    "/registry/leases/kube-system/",
    "/registry/configmaps/kube-",
    "/registry/flowschemas/",
    "/registry/apiregistration.k8s.io/apiservices/v1.",
    "/registry/apiextensions.k8s.io/customresourcedefinitions/",
];
/// The most operations that etcd takes in one transaction.
const MAX_OPERATIONS: usize = 128;

/// Values by key, both in base64 as etcd's JSON gateway has them.
pub type Contents = BTreeMap<String, Value>;

pub struct Etcd(Api);

impl Etcd {
    pub fn at(url: &str) -> Self {
        Self(Api::new(url, ""))
    }

    /// It fails if they are over 4 MiB.
    fn read_all(&self) -> Reply {
        let [key, range_end] = ["/registry/", "/registry0"].map(|end| BASE64_STANDARD.encode(end));
        self.0.post("/v3/kv/range", &json!({"key": key, "range_end": range_end}))
    }

    /// After a test that made many objects, the scheduler would still count them for a while.
    pub fn is_quick_to_restore(&self, wanted: &Contents) -> bool {
        self.read_all().is_ok() && self.contents().len() < wanted.len() + 300
    }

    pub fn contents(&self) -> Contents {
        let range = self.read_all().json();
        let mut contents = Contents::new();
        for entry in items(&range["kvs"]) {
            let key = BASE64_STANDARD.decode(text(&entry["key"])).unwrap();
            if !ITS_OWN.iter().any(|prefix| key.starts_with(prefix.as_bytes())) {
                contents.insert(text(&entry["key"]).to_owned(), entry["value"].clone());
            }
        }
        contents
    }

    /// A controller may yet write something for an object that has just gone, so this looks again.
    pub fn restore(&self, wanted: &Contents) {
        eventually(Vec::<String>::new(), || {
            let found = self.contents();
            let mut operations = Vec::new();
            let mut keys = Vec::new();
            for key in found.keys().filter(|key| !wanted.contains_key(*key)) {
                operations.push(json!({"request_delete_range": {"key": key}}));
                keys.push(key);
            }
            for (key, value) in wanted.iter().filter(|(key, value)| found.get(*key) != Some(value))
            {
                operations.push(json!({"request_put": {"key": key, "value": value}}));
                keys.push(key);
            }
            for part in operations.chunks(MAX_OPERATIONS) {
                self.0.post("/v3/kv/txn", &json!({"success": part})).json();
            }
            if !keys.is_empty() {
                thread::sleep(Duration::from_millis(300));
            }
            let decoded = |key| String::from_utf8(BASE64_STANDARD.decode(key).unwrap()).unwrap();
            keys.into_iter().map(decoded).collect::<Vec<_>>()
        });
    }
}
