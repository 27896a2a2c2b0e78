//! A blocking HTTP client, for the API server and for podberth alike.

use std::sync::LazyLock;

use axum::http::Request;
use http_body_util::BodyExt;
use kube::api::{ApiResource, GroupVersionKind};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::Value;
use tokio::runtime::Runtime;

use super::{items, text};

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

#[derive(Debug, Default)]
pub struct Reply {
    /// 0 if there was no answer.
    pub status: u16,
    pub warnings: Vec<String>,
    pub body: String,
}

impl Reply {
    pub fn is_ok(&self) -> bool {
        (200..300).contains(&self.status)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert!(self.is_ok(), "{self:?}");
        serde_json::from_str(&self.body).unwrap()
    }

    #[track_caller]
    pub fn refusal(&self) -> &str {
        assert!(!self.is_ok(), "it was admitted: {}", self.body);
        &self.body
    }
}

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    headers: Vec<(&'static str, String)>,
}

/// The path of an object's collection.
pub fn collection(object: &Value) -> String {
    let api_version = text(&object["apiVersion"]);
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let plural =
        ApiResource::from_gvk(&GroupVersionKind::gvk("", "", text(&object["kind"]))).plural;
    let scope = object["metadata"]["namespace"].as_str().map(|name| format!("namespaces/{name}/"));
    format!("/{root}/{api_version}/{}{plural}", scope.unwrap_or_default())
}

pub fn path(object: &Value) -> String {
    format!("{}/{}", collection(object), text(&object["metadata"]["name"]))
}

impl Api {
    pub fn new(url: &str, trusted_pem: &str) -> Self {
        let mut config = kube::Config::new(url.parse().unwrap());
        config.root_cert = Some(
            CertificateDer::pem_slice_iter(trusted_pem.as_bytes())
                .map(|each| each.unwrap().to_vec())
                .collect(),
        );
        config.default_retry = false;
        let _inside = RUNTIME.enter();
        Self { client: config.try_into().unwrap(), headers: Vec::new() }
    }

    pub fn with_header(&self, name: &'static str, value: &str) -> Self {
        let mut api = self.clone();
        api.headers.push((name, value.to_owned()));
        api
    }

    pub fn call(&self, method: &str, path: &str, body: impl Into<Vec<u8>>) -> Reply {
        let format =
            if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = Request::builder().method(method).uri(path).header("content-type", format);
        let request = self
            .headers
            .iter()
            .fold(request, |request, (name, value)| request.header(*name, value));
        let answer = RUNTIME.block_on(async {
            let (head, body) =
                self.client.send(request.body(body.into().into()).unwrap()).await?.into_parts();
            let warnings = head
                .headers
                .get_all("warning")
                .iter()
                .map(|each| each.to_str().unwrap().to_owned())
                .collect();
            let body = String::from_utf8(body.collect().await?.to_bytes().into()).unwrap();
            kube::Result::<_>::Ok(Reply { status: head.status.as_u16(), warnings, body })
        });
        answer.unwrap_or_else(|error| Reply { body: format!("{error:?}"), ..Reply::default() })
    }

    pub fn get(&self, path: &str) -> Reply {
        self.call("GET", path, "")
    }

    pub fn post(&self, path: &str, body: &Value) -> Reply {
        self.call("POST", path, body.to_string())
    }

    pub fn try_create(&self, object: &Value) -> Reply {
        self.post(&format!("{}?fieldValidation=Strict", collection(object)), object)
    }

    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        let created = self.try_create(object).json();
        // The controller would add this a moment later, and no pod is admitted without it.
        if object["kind"] == "Namespace" {
            let accounts = format!("{}/serviceaccounts", path(object));
            self.post(&accounts, &super::objects::object("v1", "ServiceAccount", "default"));
        }
        created
    }

    #[track_caller]
    pub fn create_all(&self, objects: &[Value]) {
        for object in objects {
            self.create(object);
        }
    }

    pub fn dry_run(&self, object: &Value) -> Reply {
        self.post(&format!("{}?dryRun=All", collection(object)), object)
    }

    #[track_caller]
    pub fn read(&self, object: &Value) -> Value {
        self.get(&path(object)).json()
    }

    pub fn try_patch(&self, object: &Value, fields: &str) -> Reply {
        self.call("PATCH", &path(object), super::yaml(&format!("{{{fields}}}")).to_string())
    }

    #[track_caller]
    pub fn patch(&self, object: &Value, fields: &str) -> Value {
        self.try_patch(object, fields).json()
    }

    /// At once, as there is no kubelet to finish a graceful deletion.
    pub fn delete(&self, object: &Value) {
        self.call("DELETE", &format!("{}?gracePeriodSeconds=0", path(object)), "").json();
    }

    /// The items of a list, each with its kind.
    pub fn list(&self, path: &str) -> Vec<Value> {
        let list = self.get(path).json();
        let typed = |item: &Value| {
            let mut item = item.clone();
            (item["apiVersion"], item["kind"]) =
                (list["apiVersion"].clone(), text(&list["kind"]).trim_end_matches("List").into());
            item
        };
        items(&list["items"]).iter().map(typed).collect()
    }

    pub fn pods(&self, namespace: &str, labels: &str) -> Vec<Value> {
        self.list(&format!("/api/v1/namespaces/{namespace}/pods?labelSelector={labels}"))
    }
}
