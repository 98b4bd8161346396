//! `-profile` and `-timings`, and the counters by which they hold costs in line with a module's size.

use std::collections::BTreeMap;

use harness::process::{Running, assert_says};
use serde_json::Value as Json;

use crate::support::sandbox::Sandbox;

/// `last` waits for both of the others, and `slow` is the one that keeps it waiting.
const DIAMOND: &str = r#"
    variable "secret" {
      default   = "marker-7f3a"
      sensitive = true
    }
    resource "random_pet" "quick" {}
    resource "terraform_data" "slow" {
      input = var.secret
      provisioner "local-exec" { command = "until grep -qs random_pet terraform.tfstate; do sleep 0.05; done" }
    }
    resource "random_id" "last" {
      byte_length = 2
      keepers     = { quick = random_pet.quick.id, slow = terraform_data.slow.id }
    }
"#;

struct Trace(Json);

impl Trace {
    fn of(sandbox: &Sandbox, line: &str) -> Self {
        sandbox.ok(&format!("{line} -profile=trace.json"));
        Self(serde_json::from_str(&sandbox.read("trace.json")).unwrap())
    }

    fn slices(&self) -> impl Iterator<Item = &Json> {
        self.0["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X")
    }

    fn names(&self, category: &str) -> Vec<&str> {
        self.slices().filter(|slice| slice["cat"] == category).map(|slice| slice["name"].as_str().unwrap()).collect()
    }

    fn calls(&self, method: &str) -> usize {
        self.names("provider").iter().filter(|name| name.ends_with(method)).count()
    }

    fn counters(&self) -> BTreeMap<String, u64> {
        let mut counters: BTreeMap<_, _> = serde_json::from_value(self.0["otherData"].clone()).unwrap();
        counters.insert("provider calls".into(), self.names("provider").len() as u64);
        counters
    }
}

#[test]
fn a_trace_has_the_phases_the_calls_and_the_critical_path_and_no_value() {
    let sandbox = Sandbox::with(DIAMOND);

    let trace = Trace::of(&sandbox, "apply -auto-approve");

    assert_eq!(trace.names("phase")[2..6], ["Validate", "Plan", "Show the plan", "Apply"]);
    assert_eq!(trace.calls("hashicorp/random: ApplyResourceChange"), 2);
    let mut path = trace.names("step");
    path.dedup();
    assert_eq!(path[path.len() - 2..], ["terraform_data.slow", "random_id.last"]);
    assert!(!sandbox.read("trace.json").contains("marker-7f3a"));
}

/// A viewer drops a slice that straddles the end of another on its track.
#[test]
fn the_slices_of_a_track_nest() {
    let sandbox = Sandbox::with("resource \"random_pet\" \"many\" { count = 30 }");

    let trace = Trace::of(&sandbox, "apply -auto-approve");

    let mut open_ends: BTreeMap<u64, Vec<u64>> = BTreeMap::new();
    for slice in trace.slices() {
        let [track, start, length] = ["tid", "ts", "dur"].map(|field| slice[field].as_u64().unwrap());
        let ends = open_ends.entry(track).or_default();
        while ends.pop_if(|end| *end <= start).is_some() {}
        assert!(ends.last().is_none_or(|end| start + length <= *end), "{slice}");
        ends.push(start + length);
    }
    assert_eq!(trace.names("object").len(), 60);
    assert!((12..30).contains(&open_ends.len()), "{} tracks", open_ends.len());
}

#[test]
fn timings_name_what_a_run_waited_for_and_stay_out_of_its_output() {
    let sandbox = Sandbox::with(DIAMOND);

    let ran = sandbox.run("apply -auto-approve -json -timings");

    let (tables, path) = ran.err.split_once("Critical path: Apply").unwrap();
    assert_says(
        tables,
        &["Timings: ", " Plan\n", "hashicorp/random: ApplyResourceChange (random_", "Write the journal"],
    );
    assert!(path.contains("terraform_data.slow") && !path.contains("random_pet.quick"), "{path}");
    assert!(ran.succeeded().lines().all(|line| serde_json::from_str::<Json>(line).is_ok()));
}

#[test]
fn timings_leave_out_what_a_wrapper_script_ran() {
    let sandbox = Sandbox::with("output \"x\" { value = 1 }");
    sandbox.write("wrapper", "python3 -c pass; exec \"$1\" plan -timings");

    let ran = Running::of(sandbox.command("sh", "wrapper").arg(env!("CARGO_BIN_EXE_terrane"))).finish();

    assert_says(&ran.err, &[", 0.0 ms in providers."]);
}

#[test]
fn a_failed_run_has_timings_too() {
    let sandbox = Sandbox::with("output \"x\" { value = var.missing }");

    assert_says(&sandbox.fails("plan -timings"), &["undeclared input variable", "Timings: "]);
}

#[test]
fn a_profile_that_cannot_be_written_stops_the_run_before_any_change() {
    let sandbox = Sandbox::with("resource \"terraform_data\" \"x\" {}");

    assert_says(&sandbox.fails("apply -auto-approve -profile=absent/x"), &["Cannot write the profile", "absent/x"]);
    assert!(!sandbox.path("terraform.tfstate").exists());
}

/// The traces of an apply and of the plan after it.
fn traces(workload: &str, size: usize) -> [Trace; 2] {
    let sandbox = Sandbox::new();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../benchmarks/workloads.py");
    let written =
        harness::lab::command("python3").args([script, workload, &size.to_string()]).arg(sandbox.path("")).status();
    assert!(written.unwrap().success());
    let source = if workload == "spec" { "-spec=spec.json" } else { "" };
    // Evaluations that begin together may each compute what they could have shared, which would blur the counts.
    ["apply -auto-approve", "plan -detailed-exitcode"]
        .map(|line| Trace::of(&sandbox, &format!("{line} -parallelism=1 {source}")))
}

#[test]
fn four_times_the_size_costs_four_times_as_much() {
    for (workload, size) in [("flat", 30), ("flatset", 30), ("linked", 20), ("modules", 8), ("spec", 30)] {
        for (small, large) in traces(workload, size).iter().zip(traces(workload, 4 * size)) {
            let (small, large) = (small.counters(), large.counters());
            assert!(small["edges"] > 0 && small["provider calls"] > size as u64, "{workload}: {small:?}");
            for (name, count) in &small {
                // On a slow machine, a pause may bring one more checkpoint.
                let allowed = if name == "bytes_written" { 6.5 } else { 4.2 };
                assert!(large[name] as f64 <= allowed * *count as f64, "{workload}: {small:?} grew to {large:?}");
            }
        }
    }
}

#[test]
fn each_object_takes_the_fewest_calls_and_is_written_twice() {
    let [apply, replan] = traces("flat", 40);

    // Each of the two providers starts again for the apply if the plan has taken a second.
    assert!((2..=4).contains(&apply.calls("Start")));
    assert_eq!(replan.calls("Start"), 2);
    let methods = ["ValidateResourceConfig", "UpgradeResourceState", "ReadResource", "PlanResourceChange"];
    assert_eq!(methods.map(|method| apply.calls(method)), [42, 0, 0, 40]);
    assert_eq!(methods.map(|method| replan.calls(method)), [42, 40, 40, 40]);
    assert_eq!(["GetProviderSchema", "ValidateProviderConfig"].map(|method| replan.calls(method)), [0, 2]);
    assert!((40 * 500..40 * 2000).contains(&apply.counters()["bytes_written"]), "{:?}", apply.counters());
    assert!((40..40 * 20).contains(&replan.counters()["evaluations"]), "{:?}", replan.counters());
    assert!(!replan.counters().contains_key("bytes_written"));
}
