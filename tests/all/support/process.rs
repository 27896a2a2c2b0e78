//! Running podberth and other programs.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::LazyLock;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::ROOT;

pub const PODBERTH: &str = env!("CARGO_BIN_EXE_podberth");

pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("no JSON in:\n{}\n{}", self.stdout, self.stderr))
    }
}

pub fn tools(set: &str) -> PathBuf {
    Output::of(Command::new(format!("{ROOT}/tests/tools")).arg(set)).exited(0).stdout.trim().into()
}

pub fn tool(name: &str) -> Command {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| tools("test"));
    Command::new(FOLDER.join(name))
}

/// podberth, cut off from any cluster of the person who runs the tests.
pub fn podberth() -> Command {
    let mut command = Command::new(PODBERTH);
    command.env_clear().env("KUBECONFIG", "/nonexistent");
    command
}

/// Runs podberth beside the files in `tests/fixtures`, with arguments that are split at spaces.
pub fn in_fixtures(arguments: &str) -> Output {
    let folder = format!("{ROOT}/tests/fixtures");
    Output::of(podberth().current_dir(folder).args(arguments.split_whitespace()))
}

/// A process that ends with its owner.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path.to_str().unwrap().to_owned()
    }

    pub fn list(&self, name: &str, objects: &[Value]) -> String {
        self.write(name, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())
    }

    /// Runs podberth in this folder, with arguments that are split at spaces.
    pub fn run(&self, arguments: &str) -> Output {
        self.run_with(arguments.split_whitespace())
    }

    pub fn run_with(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Output {
        Output::of(podberth().current_dir(self.path()).args(arguments))
    }
}

/// The entries of `check -o json`.
#[track_caller]
pub fn check_all(state: &[Value], pods: &[Value], flags: &str) -> Vec<Value> {
    let scratch = Scratch::new();
    scratch.list("state.json", state);
    scratch.list("pods.json", pods);
    let output = scratch.run(&format!("check pods.json --state state.json -o json {flags}"));
    let entries = super::items(&output.json()).to_vec();
    output.exited(entries.iter().any(|entry| entry["allowed"] == false).into());
    entries
}

/// One pod's entry. A second pass over the result must change and deny nothing.
#[track_caller]
pub fn check_with(state: &[Value], pod: &Value, flags: &str) -> Value {
    let entry = check_all(state, std::slice::from_ref(pod), flags).remove(0);
    if entry["patch"] != json!([]) {
        let again = check_all(state, std::slice::from_ref(&entry["pod"]), flags).remove(0);
        assert_eq!(
            (&again["patch"], &again["message"]),
            (&json!([]), &Value::Null),
            "a second pass over {entry}"
        );
    }
    entry
}

#[track_caller]
pub fn check(state: &[Value], pod: &Value) -> Value {
    check_with(state, pod, "")
}

/// A folder with these objects in `state.json`.
pub fn with_state(objects: &[Value]) -> Scratch {
    let scratch = Scratch::new();
    scratch.list("state.json", objects);
    scratch
}
