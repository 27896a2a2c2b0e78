//! Lists objects one at a time. A tenant's pod can have over a megabyte, so no page is held whole.

use std::pin::pin;

use futures::AsyncBufReadExt;
use kube::api::{ListParams, ObjectList};
use kube::{Client, core::Request};

use super::api::Raw;

/// Calls `each` for every object of every page, and returns the list's resource version.
pub async fn list<F: Future<Output = ()>>(
    client: &Client,
    url: &str,
    mut params: ListParams,
    mut each: impl FnMut(Raw) -> F,
) -> kube::Result<String> {
    loop {
        let request = Request::new(url).list(&params).map_err(kube::Error::BuildRequest)?;
        let mut body = pin!(client.request_stream(request).await?);
        let mut splitter = Splitter::default();
        loop {
            let chunk = body.fill_buf().await.map_err(kube::Error::ReadEvents)?;
            if chunk.is_empty() {
                break;
            }
            let (taken, item) = splitter.take(chunk);
            body.consume_unpin(taken);
            if let Some(json) = item {
                each(serde_json::from_slice(&json).map_err(kube::Error::SerdeError)?).await;
            }
        }
        // This also fails for a body that broke off.
        let page: ObjectList<serde_json::Value> =
            serde_json::from_slice(&splitter.envelope).map_err(kube::Error::SerdeError)?;
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(page.metadata.resource_version.unwrap_or_default());
        }
    }
}

/// Takes a List's items out as they arrive: the only objects in it that are three levels deep.
#[derive(Default)]
struct Splitter {
    /// The List with `null` for each item.
    envelope: Vec<u8>,
    item: Vec<u8>,
    depth: usize,
    is_in_array: bool,
    is_in_item: bool,
    is_in_string: bool,
    is_escaped: bool,
}

impl Splitter {
    /// Reads up to the start or the end of an item. Returns how many bytes that was, and a whole item.
    fn take(&mut self, chunk: &[u8]) -> (usize, Option<Vec<u8>>) {
        for (index, byte) in chunk.iter().enumerate() {
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'\\' => self.is_escaped = true,
                b'"' => self.is_in_string = !self.is_in_string,
                _ if self.is_in_string => {}
                b'{' if self.depth == 2 && self.is_in_array => {
                    self.envelope.extend(&chunk[..index]);
                    self.envelope.extend(b"null");
                    self.item.push(b'{');
                    self.depth = 3;
                    self.is_in_item = true;
                    return (index + 1, None);
                }
                b'}' if self.depth == 3 && self.is_in_item => {
                    self.item.extend(&chunk[..=index]);
                    self.depth = 2;
                    self.is_in_item = false;
                    return (index + 1, Some(std::mem::take(&mut self.item)));
                }
                b'{' | b'[' => {
                    self.depth += 1;
                    if self.depth == 2 {
                        self.is_in_array = *byte == b'[';
                    }
                }
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
        if self.is_in_item { &mut self.item } else { &mut self.envelope }.extend(chunk);
        (chunk.len(), None)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn items_come_out_whole_however_the_body_is_cut() {
        let items = [json!({"a": "}\"{\\", "b": [{"c": {}}]}), json!({}), json!({"d": "]"})];
        let body =
            json!({"items": items, "metadata": {"continue": "x", "nested": {"e": 1}}}).to_string();
        for size in 1..body.len() {
            let mut splitter = Splitter::default();
            let mut found = Vec::new();
            for mut chunk in body.as_bytes().chunks(size) {
                while !chunk.is_empty() {
                    let (taken, item) = splitter.take(chunk);
                    chunk = &chunk[taken..];
                    found.extend(item.map(|json| serde_json::from_slice::<Value>(&json).unwrap()));
                }
            }
            assert_eq!(found, items);
            let envelope: Value = serde_json::from_slice(&splitter.envelope).unwrap();
            assert_eq!(envelope["metadata"], json!({"continue": "x", "nested": {"e": 1}}));
        }
    }
}
