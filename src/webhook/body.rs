//! Reads a request's body within the limits on size, time, shape and memory.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::{extract::Request, http::header::EXPECT};
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::refusal::Refusal;
use crate::{k8s::Str, metrics::RefusalCause};

/// The largest legal review is about 36 MiB: an object and its old copy, with every byte escaped.
const MAX_BYTES: usize = 40 << 20;
const MAX_BYTES_IN_FLIGHT: usize = 96 << 20;
/// A body this small is outside the budget, so that large ones cannot crowd out ordinary pods.
const SMALL: usize = 64 << 10;
const TIME: Duration = Duration::from_secs(10);
/// The API server's own limit, and a little for the envelope.
const MAX_DEPTH: usize = 10_010;
/// A parsed value takes more memory than its text, which can be three bytes.
const MAX_VALUES: usize = 1_000_000;

pub struct Budget {
    bytes: Arc<Semaphore>,
}

impl Default for Budget {
    fn default() -> Self {
        Self { bytes: Arc::new(Semaphore::new(MAX_BYTES_IN_FLIGHT)) }
    }
}

pub struct Received {
    bytes: Bytes,
    _charged: Option<OwnedSemaphorePermit>,
}

impl Received {
    pub fn is_large(&self) -> bool {
        self.bytes.len() > SMALL
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// The request's namespace, which the API server writes before the object. It is found without
    /// parsing, and decides only whose turn the request takes.
    pub fn namespace(&self) -> Str {
        const FIELD: &[u8] = br#""namespace":""#;
        let Some(start) = memchr::memmem::find(&self.bytes, FIELD) else { return Str::default() };
        let name = self.bytes[start + FIELD.len()..].iter().take(63);
        name.take_while(|byte| **byte != b'"').map(|byte| char::from(*byte)).collect()
    }

    pub fn text(&self) -> Result<&str, Refusal> {
        if self.bytes.len() > MAX_DEPTH {
            within_shape(&self.bytes)?;
        }
        simdutf8::compat::from_utf8(&self.bytes).map_err(|error| {
            Refusal(RefusalCause::BadRequest, format!("the body is not UTF-8: {error}"))
        })
    }
}

fn too_large() -> Refusal {
    Refusal(
        RefusalCause::TooLarge,
        format!("the body is over the limit of {} MiB", MAX_BYTES >> 20),
    )
}

pub async fn read(request: Request, budget: &Budget) -> Result<Received, Refusal> {
    let waits_for_a_go_ahead = request.headers().contains_key(EXPECT);
    let mut body = request.into_body();
    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let refusal = match declared {
        ..=MAX_BYTES => match timeout(TIME, collect(&mut body, declared, budget)).await {
            Ok(Ok(received)) => return Ok(received),
            Ok(Err(refusal)) => refusal,
            Err(_) => {
                return Err(Refusal(
                    RefusalCause::TooSlow,
                    format!("the body took over {} seconds", TIME.as_secs()),
                ));
            }
        },
        _ if waits_for_a_go_ahead => return Err(too_large()),
        _ => too_large(),
    };
    // Closing on a client that is still sending would reset the connection, and lose the answer.
    tokio::spawn(timeout(TIME, async move { while let Some(Ok(_)) = body.frame().await {} }));
    Err(refusal)
}

async fn collect(body: &mut Body, declared: usize, budget: &Budget) -> Result<Received, Refusal> {
    let mut bytes = Vec::new();
    let mut charged = None::<OwnedSemaphorePermit>;
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| {
            Refusal(RefusalCause::BadRequest, format!("the body broke off: {error}"))
        })?;
        let Ok(chunk) = frame.into_data() else { continue };
        if chunk.len() == declared && bytes.is_empty() && declared <= SMALL && declared > 0 {
            return Ok(Received { bytes: chunk, _charged: None });
        }
        if bytes.len() + chunk.len() > MAX_BYTES {
            return Err(too_large());
        }
        // Charge the budget only for bytes that have arrived, so that a large
        // Content-Length alone blocks nobody.
        if bytes.len() + chunk.len() > SMALL {
            let busy = |_| {
                Refusal(
                    RefusalCause::Busy,
                    format!(
                        "over {} MiB of large reviews are in flight",
                        MAX_BYTES_IN_FLIGHT >> 20
                    ),
                )
            };
            let permit = Arc::clone(&budget.bytes)
                .try_acquire_many_owned(chunk.len() as u32)
                .map_err(busy)?;
            match &mut charged {
                Some(charged) => charged.merge(permit),
                None => charged = Some(permit),
            }
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(Received { bytes: bytes.into(), _charged: charged })
}

fn within_shape(json: &[u8]) -> Result<(), Refusal> {
    let mut depth = 0_usize;
    let mut values = 0;
    let mut in_string = false;
    let mut escaped = false;
    for byte in json {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if in_string => escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'{' | b'[' => (depth, values) = (depth + 1, values + 1),
            b'}' | b']' => depth = depth.saturating_sub(1),
            b',' => values += 1,
            _ => {}
        }
        if depth > MAX_DEPTH {
            return Err(Refusal(
                RefusalCause::BadRequest,
                format!("the body nests deeper than the limit of {MAX_DEPTH}"),
            ));
        }
    }
    match values {
        ..=MAX_VALUES => Ok(()),
        _ => Err(Refusal(
            RefusalCause::TooLarge,
            format!("the body has {values} JSON values, and the limit is {MAX_VALUES}"),
        )),
    }
}
