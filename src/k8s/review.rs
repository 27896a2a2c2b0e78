//! The AdmissionReview wire format.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::json::{self, Object, nullable};
use super::{Str, pod::Pod};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "O: Deserialize<'de>, 'de: 'a"))]
struct Envelope<'a, O> {
    api_version: Str,
    kind: Str,
    request: Object<Review<'a, O>>,
}

/// A request, with its objects read as `O`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "O: Deserialize<'de>, 'de: 'a"))]
pub struct Review<'a, O> {
    #[serde(skip)]
    pub api_version: Str,
    #[serde(borrow)]
    pub uid: Cow<'a, str>,
    #[serde(default, deserialize_with = "nullable")]
    pub kind: GroupKind,
    #[serde(default, deserialize_with = "nullable")]
    sub_resource: Str,
    #[serde(default, deserialize_with = "nullable")]
    pub namespace: Str,
    #[serde(default, deserialize_with = "nullable")]
    pub name: Str,
    #[serde(default, deserialize_with = "nullable")]
    operation: Str,
    #[serde(default, deserialize_with = "nullable")]
    user_info: UserInfo<'a>,
    #[serde(default, deserialize_with = "nullable")]
    pub dry_run: bool,
    // Boxed, or each layer of the parser would copy them.
    pub object: Option<Box<O>>,
    pub old_object: Option<Box<O>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct GroupKind {
    pub group: Str,
    pub kind: Str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct UserInfo<'a> {
    #[serde(borrow)]
    username: Cow<'a, str>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    Create,
    Update,
    /// An update of `pods/resize`.
    Resize,
}

impl<'a, O: Deserialize<'a>> Review<'a, O> {
    pub fn parse(body: &'a str) -> Result<Self, String> {
        let Object(Envelope { api_version, kind, request: Object(review) }) =
            serde_json::from_str(body).map_err(|error| error.to_string())?;
        if kind != "AdmissionReview" || !api_version.starts_with("admission.k8s.io/") {
            return Err(format!("it is a {kind:?} of {api_version:?}"));
        }
        if review.uid.is_empty() {
            return Err("request.uid is empty".to_owned());
        }
        Ok(Self { api_version, ..review })
    }
}

impl<'a> Review<'a, Pod> {
    /// Reads the envelope and the pod in one pass. Only if that fails is the envelope read alone,
    /// and the reason that the pod is unreadable returned with it.
    pub fn with_pod(body: &'a str) -> Result<(Self, Option<String>), String> {
        if let Ok(review) = Self::parse(body) {
            return Ok((review, None));
        }
        #[derive(Deserialize)]
        struct Outer {
            #[serde(rename = "request")]
            _request: Inner,
        }
        #[derive(Deserialize)]
        struct Inner {
            #[serde(rename = "object")]
            _object: Option<Pod>,
            #[serde(rename = "oldObject")]
            _old_object: Option<Pod>,
        }
        let Review {
            api_version,
            uid,
            kind,
            sub_resource,
            namespace,
            name,
            operation,
            user_info,
            dry_run,
            ..
        } = Review::<IgnoredAny>::parse(body)?;
        let review = Self {
            api_version,
            uid,
            kind,
            sub_resource,
            namespace,
            name,
            operation,
            user_info,
            dry_run,
            object: None,
            old_object: None,
        };
        Ok((review, json::decode::<Outer>(body).err()))
    }

    /// The request's namespace, which a pod in it need not repeat.
    pub fn namespace(&self) -> &Str {
        match &self.object {
            Some(pod) if self.namespace.is_empty() => &pod.meta.namespace,
            Some(_) | None => &self.namespace,
        }
    }
}

impl<O> Review<'_, O> {
    pub fn user(&self) -> &str {
        &self.user_info.username
    }

    /// What is being done to the object itself, if it is created or updated.
    pub fn operation(&self) -> Option<Operation> {
        match self.operation.as_str() {
            _ if !self.sub_resource.is_empty() => None,
            "CREATE" => Some(Operation::Create),
            "UPDATE" => Some(Operation::Update),
            _ => None,
        }
    }

    pub fn pod_operation(&self) -> Option<Operation> {
        let resize = (self.sub_resource == "resize" && self.operation == "UPDATE")
            .then_some(Operation::Resize);
        let is_pod = self.kind.kind == "Pod" && self.kind.group.is_empty();
        if is_pod { self.operation().or(resize) } else { None }
    }
}
