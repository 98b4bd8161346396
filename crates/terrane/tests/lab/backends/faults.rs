//! Backends that fail in the middle of an apply, runs that race, and signals while a lock is held.

use std::io::{BufRead, BufReader};
use std::process::Child;
use std::time::Duration;

use harness::cluster::Namespace;
use harness::process::assert_says;
use nix::sys::signal::Signal;
use serde_json::Value as Json;

use super::gate::{Gate, Mode};
use super::s3::{FILE, KEYS};
use super::{Aws, kubernetes};
use crate::support::backends::{APPLY, crash, halfway, id_of_made, lock_id, module, set_backend};
use crate::support::http_backend::Server;
use crate::support::sandbox::Sandbox;

/// The test cluster in plain HTTP, behind a gate.
struct GatedCluster {
    namespace: Namespace,
    proxy: Child,
    gate: Gate,
}

impl GatedCluster {
    fn start() -> Self {
        let (namespace, scratch) = (Namespace::new(), Sandbox::new());
        let mut proxy =
            scratch.command("kubectl", "proxy --port=0 --kubeconfig").arg(namespace.kubeconfig).spawn().unwrap();
        let said = BufReader::new(proxy.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { namespace, proxy, gate: Gate::before(said.rsplit(' ').next().unwrap()) }
    }

    fn settings(&self) -> String {
        format!("secret_suffix = \"app\"\nnamespace = {:?}\nhost = {:?}\n", self.namespace.name, self.gate.url)
    }
}

impl Drop for GatedCluster {
    fn drop(&mut self) {
        self.proxy.kill().unwrap();
        self.proxy.wait().unwrap();
    }
}

fn gated_http() -> (Server, Gate, String) {
    let server = Server::start();
    let gate = Gate::before(&server.url);
    let settings = server.settings().replace(&server.url, &format!("{}/state", gate.url)) + "retry_max = 0";
    (server, gate, settings)
}

/// A short fault costs nothing. After a long one, the run's message leads to a state with every result.
fn check_failures(kind: &str, settings: &str, gate: &Gate) {
    for mode in [Mode::Hiccup(2), Mode::Unavailable, Mode::Answer(500), Mode::Answer(409)] {
        let sandbox = module(kind, settings);
        let running = halfway(&sandbox);
        let made = id_of_made(&sandbox);

        gate.set(mode);
        sandbox.write("go", "");
        let ran = running.finish();

        if mode == Mode::Hiccup(2) {
            ran.succeeded();
            assert_eq!(gate.mode(), Mode::Hiccup(0));
        } else {
            let error = ran.failed();
            assert_says(&error, &["Failed to save state", "terrane state push errored.tfstate", "(lock id "]);
            gate.set(Mode::Open);
            let id = error.split_once("(lock id ").unwrap().1.split_once(')').unwrap().0;
            sandbox.ok(&format!("force-unlock -force {id}"));
            // The journal of `http` is in the directory, and has taken the result.
            if kind != "http" {
                assert_says(&sandbox.said("plan"), &["A state was not saved", "terraform_data.slow is tainted"]);
                sandbox.write("pulled", &sandbox.ok("state pull"));
                for write in [APPLY, "untaint terraform_data.slow", "state push pulled"] {
                    assert_says(&sandbox.fails(write), &["A state was not saved"]);
                }
                assert_says(&sandbox.said("state recover -dry-run"), &["journal terraform_data.slow: applied"]);
            }
            sandbox.ok("state push errored.tfstate");
        }
        let settled = sandbox.said("plan -detailed-exitcode");
        assert!(!settled.contains("Warning"), "{mode:?}: {settled}");
        assert_eq!(id_of_made(&sandbox), made);
        sandbox.ok("destroy -auto-approve");
    }
}

#[test]
fn http_fails_in_mid_apply() {
    let (_server, gate, settings) = gated_http();
    check_failures("http", &settings, &gate);
}

#[test]
fn s3_fails_in_mid_apply() {
    let aws = Aws::start();
    let gate = Gate::before(&aws.0.url);
    check_failures("s3", &aws.settings(&[KEYS, FILE, "max_retries = 0"]).replace(&aws.0.url, &gate.url), &gate);
}

#[test]
fn kubernetes_fails_in_mid_apply() {
    let cluster = GatedCluster::start();
    check_failures("kubernetes", &cluster.settings(), &cluster.gate);
}

#[test]
fn a_state_that_cannot_be_kept_in_the_directory_goes_to_the_temporary_one() {
    let (_server, gate, settings) = gated_http();
    let sandbox = module("http", &settings);
    for name in ["errored.tfstate", "errored.tfstate.backup/in-the-way"] {
        sandbox.write(name, "");
    }
    let running = halfway(&sandbox);

    gate.set(Mode::Unavailable);
    sandbox.write("go", "");

    let error = running.finish().failed();
    let file = error.split_once("has been written to ").unwrap().1.split(' ').next().unwrap();
    assert_says(&sandbox.read(file), &["\"slow\""]);
    std::fs::remove_file(file).unwrap();
}

#[test]
fn two_signals_while_the_backend_hangs_leave_the_results_in_a_file() {
    let (_server, gate, settings) = gated_http();
    let sandbox = module("http", &settings);
    let mut running = halfway(&sandbox);
    gate.set(Mode::HoldAfter(0));
    sandbox.write("go", "");
    while gate.mode() != Mode::Holding {
        std::thread::sleep(Duration::from_millis(10));
    }

    running.signal(Signal::SIGINT);
    running.wait_for("Interrupt received");
    running.signal(Signal::SIGINT);

    assert_says(&running.finish().failed(), &["terrane state push errored.tfstate"]);
    let rescued = serde_json::from_str::<Json>(&sandbox.read("errored.tfstate")).unwrap()["resources"].to_string();
    assert!(rescued.contains("\"slow\"") && !rescued.contains("tainted"), "{rescued}");
}

#[test]
fn of_applies_that_start_at_once_only_one_creates() {
    let (shared, server, aws, namespace) = (Sandbox::new(), Server::start(), Aws::start(), Namespace::new());
    for (kind, settings) in [
        ("local", format!("path = {:?}", shared.path("state"))),
        ("http", server.settings()),
        ("s3", aws.settings(&[KEYS, FILE])),
        ("kubernetes", kubernetes::settings(&namespace)),
    ] {
        let sandboxes = [(); 3].map(|()| module(kind, &settings));
        let runs = sandboxes.each_ref().map(|sandbox| sandbox.start(&format!("{APPLY} -lock-timeout=5m")));

        let outputs = runs.map(|running| running.finish().succeeded());

        assert_eq!(outputs.iter().filter(|said| said.contains("1 added")).count(), 1, "{kind}: {outputs:?}");
    }
}

/// Interrupts a command during each of its requests in turn. `prepare` gives its directory and its line.
fn check_signals(gate: &Gate, prepare: impl Fn(usize) -> (Sandbox, String), is_locked: impl Fn() -> bool) {
    for passing in 0.. {
        let (sandbox, line) = prepare(passing);
        gate.set(Mode::HoldAfter(passing));
        let mut running = sandbox.start(&line);
        while gate.mode() != Mode::Holding {
            if running.child.try_wait().unwrap().is_some() {
                running.finish().succeeded();
                gate.set(Mode::Open);
                return assert!(passing >= 3, "{line} took no lock");
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        running.signal(Signal::SIGINT);
        // A command that abandons its request needs this long to do so. One that waits for it shows nothing.
        std::thread::sleep(Duration::from_millis(200));
        gate.set(Mode::Open);
        let ran = running.finish();
        assert!(!is_locked(), "{line}, in request {passing}: {ran:?}");
    }
}

#[test]
fn a_signal_to_init_or_a_state_command_leaves_no_lock() {
    let (server, gate, settings) = gated_http();
    let is_locked = || server.held.lock().lock.is_some();
    let local = || {
        let sandbox = Sandbox::with(r#"resource "terraform_data" "note" {}"#);
        sandbox.ok(APPLY);
        set_backend(&sandbox, "http", &settings);
        server.held.lock().state.clear();
        sandbox
    };
    check_signals(&gate, |_| (local(), "init -force-copy".into()), is_locked);

    let applied = |_| {
        let sandbox = module("http", &settings);
        sandbox.ok(APPLY);
        (sandbox, "state rm terraform_data.note".into())
    };
    check_signals(&gate, applied, is_locked);
}

#[test]
fn a_signal_to_a_workspace_command_leaves_no_lock() {
    let cluster = GatedCluster::start();
    let holders = || cluster.namespace.kubectl("get leases --output jsonpath={..holderIdentity}", "").succeeded();
    let prepare = |number| (module("kubernetes", &cluster.settings()), format!("workspace new w{number}"));
    check_signals(&cluster.gate, prepare, || !holders().trim().is_empty());
}

#[test]
fn a_result_too_large_for_the_journal_of_kubernetes_survives_a_kill() {
    let namespace = Namespace::new();
    let sandbox = module("kubernetes", &kubernetes::settings(&namespace));
    assert!(
        sandbox.command("sh", "-c").arg("head -c 1200000 /dev/urandom | base64 > noise").status().unwrap().success()
    );
    sandbox.write(
        "more_override.tf",
        r#"resource "terraform_data" "made" { triggers_replace = sensitive(file("noise")) }"#,
    );

    let made = crash(&sandbox);

    sandbox.ok(&format!("force-unlock -force {}", lock_id(&sandbox.fails("plan"))));
    assert_says(&sandbox.ok(APPLY), &["terraform_data.slow is tainted"]);
    assert_eq!(id_of_made(&sandbox), made);
    assert!(namespace.get("secret/tfstate-default-app-part-1").is_some());
}

#[test]
fn a_large_state_stays_readable_when_its_second_piece_is_refused() {
    let namespace = Namespace::new();
    let sandbox = module("kubernetes", &kubernetes::settings(&namespace));
    assert!(
        sandbox.command("sh", "-c").arg("head -c 1200000 /dev/urandom | base64 > noise").status().unwrap().success()
    );
    // The second result comes after the first has torn the state, so that another one is then to be written.
    sandbox.write(
        "more.tf",
        r#"resource "terraform_data" "made" { triggers_replace = sensitive(file("noise")) }
        resource "time_sleep" "later" { create_duration = "4s" }"#,
    );
    let name = "tfstate-default-app-part-1";
    let metadata = serde_json::json!({"name": name, "labels": {"tfstateSecretSuffix": "app"}});
    let obstacle = serde_json::json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "immutable": true});
    namespace.kubectl("create --filename -", &obstacle.to_string()).succeeded();

    assert_says(&sandbox.fails(APPLY), &["terrane state push errored.tfstate"]);

    namespace.kubectl(&format!("delete secret {name}"), "").succeeded();
    sandbox.ok("state push errored.tfstate");
    assert_says(&sandbox.ok("state list"), &["terraform_data.made", "time_sleep.later"]);
}
