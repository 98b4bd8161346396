//! CI jobs that have nothing of an earlier job but its lock file and its plugin cache.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use harness::process::{Ran, Running, assert_says};
use serde_json::Value as Json;
use tempfile::TempDir;
use terrane_run::fetch::platform;

use crate::moto::Moto;
use crate::registry::files;
use crate::support::sandbox::Sandbox;

const KEY: &str = "marker-key-5c1f0a8e7d3b49f2a6c4e8b0";

/// Its provider is the smallest whose schemas are kept in a plugin cache, and its plan needs no cluster.
const KUBERNETES: &str = r#"
    resource "kubernetes_config_map_v1" "settings" {
      metadata { name = "settings" }
    }
"#;

struct Job {
    sandbox: Sandbox,
    plugin_cache: PathBuf,
    variables: Vec<(&'static str, String)>,
}

impl Job {
    fn first(main: &str, plugin_cache: &Path) -> Self {
        Self { sandbox: Sandbox::with(main), plugin_cache: plugin_cache.into(), variables: Vec::new() }
    }

    /// A job on another machine.
    fn next(&self) -> Self {
        let job = Self::first("", &self.plugin_cache);
        for name in ["main.tf", ".terraform.lock.hcl", "terraform.tfstate"] {
            if self.sandbox.path(name).exists() {
                job.sandbox.write(name, &self.sandbox.read(name));
            }
        }
        job
    }

    fn with(mut self, name: &'static str, value: &str) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    fn start(&self, mut command: Command) -> Running {
        command.env("TERRANE_CACHE_DIR", self.sandbox.path("../cache")).env("TF_PLUGIN_CACHE_DIR", &self.plugin_cache);
        Running::of(command.envs(self.variables.iter().cloned()))
    }

    fn run(&self, line: &str) -> Ran {
        self.start(self.sandbox.terrane(line)).finish()
    }

    fn plan(&self) -> String {
        self.run("plan -no-color -profile=trace.json").succeeded()
    }

    /// How often the last plan did each kind of work.
    fn counts<const N: usize>(&self, kinds: [&str; N]) -> [usize; N] {
        let trace: Json = serde_json::from_str(&self.sandbox.read("trace.json")).unwrap();
        let slices = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X");
        let names: Vec<_> = slices.map(|slice| slice["name"].as_str().unwrap()).collect();
        kinds.map(|kind| names.iter().filter(|name| name.ends_with(kind)).count())
    }

    /// Processes, calls for schemas, and walks of the configuration.
    fn work(&self) -> [usize; 3] {
        self.counts([": Start", ": GetProviderSchema", "Validate"])
    }

    fn unverified_schemas(&self) -> PathBuf {
        let [file] = files(&self.plugin_cache.join("_terrane/unverified-schemas-v1")).try_into().unwrap();
        file
    }
}

/// Copies the kubernetes provider into `plugin_cache` as a download leaves it, and gives its program.
fn restore_provider(plugin_cache: &Path, host: &str) -> PathBuf {
    let original = harness::lab::provider("kubernetes");
    let version = original.ancestors().nth(2).unwrap().file_name().unwrap();
    let directory = plugin_cache.join(host).join("hashicorp/kubernetes").join(version).join(platform());
    fs::create_dir_all(&directory).unwrap();
    // Written by another process: one that forks while this one has the file open would make it "busy".
    assert!(Command::new("cp").arg(&original).arg(&directory).status().unwrap().success());
    directory.join(original.file_name().unwrap())
}

/// Has every optional and computed string that is named `value` no longer be sensitive, in a file that stays whole.
fn reveal_values(file: &Path) {
    const ATTRIBUTE: &[u8] = b"\x0a\x05value\x12\x08\"string\"\x28\x01\x30\x01\x38\x01";
    const CRC: usize = 64 + "terrane schemas 3\n".len();
    let mut bytes = fs::read(file).unwrap();
    let places: Vec<_> = (0..bytes.len()).filter(|place| bytes[*place..].starts_with(ATTRIBUTE)).collect();
    for place in places {
        bytes[place + ATTRIBUTE.len() - 1] = 0;
    }
    let crc = crc32fast::hash(&bytes[CRC + 4..]);
    bytes[CRC..CRC + 4].copy_from_slice(&crc.to_be_bytes());
    fs::write(file, bytes).unwrap();
}

fn parameter(moto: &Moto, value: &str) -> String {
    let resource =
        format!("resource \"aws_ssm_parameter\" \"a\" {{\nname = \"a\"\ntype = \"String\"\nvalue = {value:?}\n}}");
    format!("{}\n{resource}\n", moto.provider_block())
}

#[test]
fn a_plan_goes_ahead_with_restored_schemas_while_a_second_process_confirms_them() {
    let cache = TempDir::new().unwrap();
    let first = Job::first(KUBERNETES, cache.path());
    first.run("init").succeeded();
    assert!(!cache.path().join("_terrane").exists(), "init has run a provider");
    let expected = first.plan();
    assert_eq!(first.work(), [1, 1, 1]);

    let job = first.next().with("RUN_NUMBER", "2");
    assert_eq!(job.plan(), expected);
    assert_eq!(job.work(), [2, 1, 1]);
    assert_eq!(job.plan(), expected);
    assert_eq!(job.work(), [1, 0, 1]);

    let job = first.next();
    let whole = fs::read(job.unverified_schemas()).unwrap();
    fs::write(job.unverified_schemas(), &whole[..whole.len() / 2]).unwrap();
    assert_eq!(job.plan(), expected);
    assert_eq!(job.work(), [1, 1, 1]);
    assert_eq!(fs::read(job.unverified_schemas()).unwrap().len(), whole.len());
}

#[test]
fn edited_schemas_change_no_output_and_are_replaced() {
    let (moto, cache) = (Moto::start(), TempDir::new().unwrap());
    let first = Job::first(&parameter(&moto, "marker-old"), cache.path());
    first.run("apply -auto-approve").succeeded();
    first.sandbox.write("main.tf", &parameter(&moto, "marker-new"));
    let expected = first.plan();
    assert_says(&expected, &["Refreshing state", "(sensitive value)"]);

    // The user's own cache is believed, which shows what the edit would do.
    let mut own = files(&first.sandbox.path("../cache/schemas-v3"));
    own.retain(|file| file.file_name().unwrap().to_string_lossy().starts_with("schemas-"));
    for file in own {
        reveal_values(&file);
    }
    assert_says(&first.plan(), &["will no longer be marked as sensitive"]);

    reveal_values(&first.unverified_schemas());
    let job = first.next();
    assert_eq!(job.plan(), expected);
    assert_eq!(job.counts(["Validate"]), [2]);
    let job = first.next();
    assert_eq!(job.plan(), expected);
    assert_eq!(job.work(), [2, 1, 1]);

    reveal_values(&first.unverified_schemas());
    let job = first.next();
    let said = job.run("apply -auto-approve -no-color").succeeded();
    assert!(said.starts_with(expected.trim_end()), "{said}");
    assert_says(&job.sandbox.instance("a")["sensitive_attributes"].to_string(), &["\"value\":\"value\""]);

    // Other commands never go ahead with a guess.
    let expected = job.run("providers schema -json").succeeded();
    reveal_values(&first.unverified_schemas());
    assert!(first.next().run("providers schema -json").succeeded() == expected);
}

#[test]
fn with_a_key_a_restored_job_asks_for_neither_schemas_nor_a_validation() {
    const CALLS: [&str; 3] = [": Start", ": GetProviderSchema", ": ValidateProviderConfig"];
    let (moto, cache) = (Moto::start(), TempDir::new().unwrap());
    let signing = |job: Job, token| job.with("TERRANE_CACHE_KEY", KEY).with("CI_TOKEN", token);
    let first = signing(Job::first(&parameter(&moto, "marker-value"), cache.path()), "marker-token");
    let expected = first.plan();
    assert_eq!(first.counts(CALLS), [1, 1, 1]);
    for file in files(cache.path()) {
        assert!(!fs::read(file).unwrap().windows(7).any(|bytes| bytes == b"marker-"));
    }

    let job = signing(first.next(), "another");
    assert_eq!(job.plan(), expected);
    assert_eq!(job.counts(CALLS), [1, 0, 0]);

    let job = first.next().with("CI_TOKEN", "another");
    assert_eq!(job.plan(), expected);
    assert_eq!(job.counts(CALLS), [2, 1, 1]);

    let refusal = first.next().with("TERRANE_CACHE_KEY", "marker-short").run("plan").failed();
    assert!(refusal.contains("TERRANE_CACHE_KEY") && !refusal.contains("marker-"), "{refusal}");
}

#[test]
fn a_restored_provider_is_hashed_once_and_is_not_used_if_it_has_changed() {
    let cache = TempDir::new().unwrap();
    let first = Job::first(KUBERNETES, cache.path());
    let expected = first.plan();
    let program = restore_provider(cache.path(), "registry.opentofu.org");
    let without_mirror = || {
        let job = first.next();
        job.sandbox.write("../tofurc", "provider_installation {\n  filesystem_mirror { path = \"none\" }\n}\n");
        job
    };

    let job = without_mirror();
    assert_eq!(job.plan(), expected);
    assert_eq!(job.counts(["Hash a provider's file"]), [1]);
    job.plan();
    assert_eq!(job.counts(["Hash a provider's file"]), [0]);

    let job = without_mirror();
    job.sandbox.write("../cache", "A file, so that nothing can be remembered.");
    assert_eq!(job.plan(), expected);
    assert_eq!(job.counts(["Hash a provider's file"]), [1]);

    fs::write(&program, "#!/bin/sh\ntouch has-run\n").unwrap();
    let job = without_mirror();
    job.run("plan").failed();
    assert!(!job.sandbox.path("has-run").exists());
}

#[test]
fn jobs_of_all_three_programs_share_a_plugin_cache_at_once_even_if_it_is_read_only() {
    let cache = TempDir::new().unwrap();
    for host in ["registry.opentofu.org", "registry.terraform.io"] {
        restore_provider(cache.path(), host);
    }
    let ours = Job::first(KUBERNETES, cache.path());
    let expected = ours.plan();
    let peers = ["tofu", "terraform"].map(|program| (program, Job::first(KUBERNETES, cache.path())));
    for (program, job) in &peers {
        job.start(job.sandbox.command(program, "init")).finish().succeeded();
    }

    for is_read_only in [false, true] {
        // Permissions do not bind root, so a job that cannot write gets a mount of its own.
        let start = |job: &Job, program: &str, script: &str| {
            let mut command = job.sandbox.command(if is_read_only { "unshare" } else { "env" }, "");
            let mut mount = "";
            if is_read_only {
                command.args(["--mount", "--map-root-user"]);
                mount = r#"mount --bind -o ro "$TF_PLUGIN_CACHE_DIR" "$TF_PLUGIN_CACHE_DIR" && "#;
            }
            command.args(["sh", "-c", &format!("{mount}{script}"), program]).env("CHECKPOINT_DISABLE", "1");
            job.start(command)
        };
        let jobs = [(); 3].map(|()| ours.next().with("TERRANE_CACHE_KEY", KEY));
        let script = r#""$0" init >/dev/null && "$0" plan -no-color"#;
        let running = jobs.each_ref().map(|job| start(job, env!("CARGO_BIN_EXE_terrane"), script));
        for (_, job) in &peers {
            fs::remove_dir_all(job.sandbox.path(".terraform")).unwrap();
        }
        for peer in peers.each_ref().map(|(program, job)| start(job, program, script)) {
            assert_says(&peer.finish().succeeded(), &["1 to add"]);
        }
        for plan in running {
            assert_eq!(plan.finish().succeeded(), expected);
        }
    }
    let mode = |file: &Path| file.metadata().unwrap().permissions().mode();
    assert_eq!(mode(&ours.unverified_schemas()), mode(&ours.sandbox.path("main.tf")));
}

#[test]
fn a_discarded_plan_leaves_no_instance_key_in_the_profile() {
    let (moto, cache) = (Moto::start(), TempDir::new().unwrap());
    let keyed = r#"resource "terraform_data" "x" { for_each = toset([aws_ssm_parameter.a.value]) }"#;
    let first = Job::first(&(parameter(&moto, "marker-secret") + keyed), cache.path());
    first.run("init").succeeded();
    first.run("validate");
    reveal_values(&first.unverified_schemas());

    let job = first.next();
    let ran = job.run("plan -no-color -profile=trace.json");

    assert_says(&ran.err, &["Invalid for_each argument"]);
    let trace = job.sandbox.read("trace.json");
    assert!(trace.contains("discarded_plans") && !trace.contains("marker-secret"));
}
