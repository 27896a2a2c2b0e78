pub mod api;
pub mod cluster;
pub mod control_plane;
pub mod etcd;
pub mod https;
pub mod kubelet;
pub mod objects;
pub mod pod_metrics;
pub mod process;
pub mod prometheus;
pub mod proxy;
pub mod server;
pub mod webhook;

use std::fmt::Debug;
use std::time::{Duration, Instant};

use serde_json::Value;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Polls until `look` gives `expected`. The bound only keeps a failing test from hanging.
#[track_caller]
pub fn eventually<T: PartialEq<E> + Debug, E: Debug>(expected: E, mut look: impl FnMut() -> T) {
    let deadline = Instant::now() + Duration::from_secs(90);
    loop {
        let seen = look();
        if seen == expected {
            return;
        }
        assert!(Instant::now() < deadline, "waited for {expected:?}, and still saw {seen:?}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

pub fn documents(text: &str) -> Vec<Value> {
    serde_saphyr::from_str_multiple(text).unwrap()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
