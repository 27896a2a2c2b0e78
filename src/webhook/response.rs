//! The AdmissionReview that goes back.

use std::sync::LazyLock;

use base64::engine::{Engine, Simd, general_purpose::PAD};
use serde::Serialize;
use serde_json::json;

use crate::decide::{decision::Decision, finding::Reason};
use crate::k8s::review::Review;

static BASE64: LazyLock<Simd> = LazyLock::new(|| Simd::standard(PAD));

/// Written piece by piece, so that the fixed text and the patch are not scanned for escapes.
pub fn body<O>(review: &Review<O>, decision: &Decision, warnings: &[String]) -> Vec<u8> {
    fn member(body: &mut Vec<u8>, lead: &str, value: &(impl Serialize + ?Sized)) {
        body.extend(lead.as_bytes());
        // Writing to memory cannot fail.
        let _ = serde_json::to_writer(body, value);
    }
    let Decision { denial, patch, .. } = decision;
    let warning_bytes: usize = warnings.iter().map(String::len).sum();
    let mut body = Vec::with_capacity(256 + patch.json().len() / 3 * 4 + warning_bytes);
    member(&mut body, r#"{"apiVersion":"#, &review.api_version);
    member(&mut body, r#","kind":"AdmissionReview","response":{"uid":"#, &review.uid);
    member(&mut body, r#","allowed":"#, &denial.is_none());
    if let Some(message) = decision.message() {
        // Answer 503 for a pod that missed `/mutate`, since a retry will pass and clients do not retry a 403.
        let status = if denial.as_ref().is_some_and(|denial| denial.reason() == Reason::Unplaced) {
            let details = json!({"retryAfterSeconds": 1});
            json!({"code": 503, "reason": "ServiceUnavailable", "message": message, "details": details})
        } else {
            json!({"code": 403, "reason": "Forbidden", "message": message})
        };
        member(&mut body, r#","status":"#, &status);
    }
    if !patch.is_empty() {
        body.extend(br#","patchType":"JSONPatch","patch":""#);
        let start = body.len();
        body.resize(start + patch.json().len().div_ceil(3) * 4, 0);
        // The buffer has exactly the length that the encoded patch needs, so this cannot fail.
        let _ = BASE64.encode_slice(patch.json(), &mut body[start..]);
        body.push(b'"');
    }
    if !warnings.is_empty() {
        member(&mut body, r#","warnings":"#, warnings);
    }
    body.extend(b"}}");
    body
}
