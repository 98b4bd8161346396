//! A real etcd and kube-apiserver on loopback, shared by all tests. Each test gets a namespace of its own.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value as Json;

use crate::lab;
use crate::process::{Ran, Running};

/// Stops the cluster when its input ends, which is when the tests' process does, in whatever way.
const WATCHDOG: &str = r#""$0" up "$1" 2>&1; exec >/dev/null; cat; "$0" down "$1"; rm -rf "$1""#;

struct Cluster {
    kubeconfig: PathBuf,
    _watchdog: Child,
}

static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
    let mut watchdog = Command::new("sh")
        .args(["-c", WATCHDOG, concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/cluster.sh")])
        .arg(tempfile::tempdir().unwrap().keep())
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let said: Vec<_> = BufReader::new(watchdog.stdout.take().unwrap()).lines().map(Result::unwrap).collect();
    let kubeconfig = PathBuf::from(said.last().unwrap());
    assert!(kubeconfig.is_file(), "the cluster did not start:\n{}", said.join("\n"));
    Cluster { kubeconfig, _watchdog: watchdog }
});

/// One test's part of the cluster.
pub struct Namespace {
    /// `test-NUMBER`.
    pub name: String,
    /// An administrator's access to the cluster. Its own namespace is `default`.
    pub kubeconfig: &'static Path,
}

impl Namespace {
    /// Starts the cluster if no test has yet.
    #[expect(clippy::new_without_default, reason = "it starts servers")]
    pub fn new() -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        // Outside the lab each test says so, which a poisoned `CLUSTER` would not.
        lab::directory();
        let name = format!("test-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let namespace = Self { name, kubeconfig: &CLUSTER.kubeconfig };
        namespace.kubectl(&format!("create namespace {}", namespace.name), "").succeeded();
        namespace
    }

    /// Runs `kubectl` in this namespace, with `input` as its standard input. `line` is split at spaces.
    pub fn kubectl(&self, line: &str, input: &str) -> Ran {
        let mut command = lab::command("kubectl");
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("KUBECONFIG", self.kubeconfig).env("KUBECACHEDIR", self.kubeconfig.with_file_name("cache"));
        command.args(["--namespace", &self.name]).args(line.split_whitespace());
        let mut running = Running::of(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()));
        running.child.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
        running.finish()
    }

    /// An object such as `secret/NAME`, if it exists, or a list such as `secrets`.
    #[track_caller]
    pub fn get(&self, what: &str) -> Option<Json> {
        let json = self.kubectl(&format!("get {what} --ignore-not-found --output json"), "").succeeded();
        (!json.is_empty()).then(|| serde_json::from_str(&json).unwrap())
    }
}
