//! What users meet after a kill or on a full disk, and how they go on.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::Child;
use std::time::Duration;

use harness::process::{Running, assert_says};
use serde_json::Value as Json;

use crate::support::sandbox::Sandbox;

const APPLY: &str = "apply -auto-approve";

fn id(sandbox: &Sandbox, name: &str) -> String {
    sandbox.instance(name)["attributes"]["id"].as_str().unwrap().into()
}

/// `NAME: ID` for each create that `output` reports.
fn completed(output: &str) -> Vec<(&str, &str)> {
    let lines =
        output.lines().filter_map(|line| line.strip_prefix("terraform_data.")?.split_once(": Creation complete"));
    lines.map(|(name, rest)| (name, rest.split_once("[id=").unwrap().1.trim_end_matches(']'))).collect()
}

/// `a`, `b` and `c` are made, and only the journal knows. Gives their ids.
fn killed() -> (Sandbox, [String; 3]) {
    let declare = |name| format!("resource \"terraform_data\" {name:?} {{}}\n");
    let things = ["a", "b", "c"].map(declare).concat();
    // On a busy machine the pause before a checkpoint may pass before the kill.
    loop {
        let sandbox = Sandbox::with(&things);
        sandbox.write(
            "killer.tf",
            r#"resource "terraform_data" "killer" {
              depends_on = [terraform_data.a, terraform_data.b, terraform_data.c]
              provisioner "local-exec" { command = "echo begun; while kill -0 $PPID; do sleep 0.1; done" }
            }"#,
        );
        let mut apply = sandbox.start(APPLY);
        apply.wait_for("(local-exec): begun");
        apply.child.kill().unwrap();
        let ran = apply.finish();
        assert_eq!(ran.code, None, "{ran:?}");
        sandbox.write("killer.tf", &declare("killer"));
        if sandbox.resources().is_empty() {
            let made = completed(&ran.out);
            return (sandbox, ["a", "b", "c"].map(|name| made.iter().find(|it| it.0 == name).unwrap().1.into()));
        }
    }
}

#[test]
fn the_next_run_says_what_it_recovered_and_recover_shows_it_to_other_tools() {
    let (sandbox, [a, ..]) = killed();

    assert_says(&sandbox.said("plan"), &["Recovered from an interrupted run", "terraform_data.a, terraform_data.b"]);
    assert_says(
        &sandbox.ok("state recover -dry-run"),
        &[&format!("\n  journal   terraform_data.a: applied, id={a}\n")],
    );
    assert_says(&sandbox.answer("state recover", "no\n").failed(), &["Recovery cancelled"]);
    assert!(sandbox.resources().is_empty());

    sandbox.answer("state recover", "yes\n").succeeded();
    assert_says(&sandbox.tofu("state show -no-color terraform_data.a").succeeded(), &[&a]);
    assert!(!sandbox.path("terraform.tfstate.journal").exists());
    assert_says(&sandbox.ok("state recover"), &["No run has left results"]);
}

#[test]
fn after_a_write_by_tofu_a_run_stops_and_recover_settles_the_difference() {
    let (sandbox, [a, b, c]) = killed();
    // It makes another `a`, and adopts `b` under a new name.
    sandbox.write("main.tf", &sandbox.read("main.tf").replace("\"b\"", "\"renamed\""));
    sandbox.tofu("apply -auto-approve -target=terraform_data.a").succeeded();
    sandbox.tofu(&format!("import terraform_data.renamed {b}")).succeeded();
    let files = || ["terraform.tfstate", "terraform.tfstate.journal"].map(|name| sandbox.read(name));
    let (before, second_a) = (files(), id(&sandbox, "a"));

    for command in [APPLY, "plan", "state rm terraform_data.a"] {
        assert_says(&sandbox.fails(command), &["The state and its journal disagree", "terrane state recover"]);
    }
    for command in ["state list", "state pull", "output -json", "show -json", "state show terraform_data.a"] {
        let ran = sandbox.run(command);
        assert_says(&ran.err, &["The state and its journal disagree", "terraform_data.c"]);
        assert!(!ran.succeeded().contains("disagree"), "{command}");
    }
    assert_says(
        &sandbox.ok("state recover -dry-run"),
        &[
            &format!("CONFLICT  terraform_data.a: the journal has id={a}, and the state has id={second_a}"),
            &format!(
                "state     terraform_data.b: the journal has id={b}, which the state has as terraform_data.renamed"
            ),
            &format!("journal   terraform_data.c: the run created id={c}"),
        ],
    );
    assert_says(&sandbox.fails("state recover -auto-approve"), &["-prefer=journal"]);
    assert_says(&sandbox.fails("state recover -from-state=terraform_data.typo"), &["do not differ"]);
    assert_eq!(files(), before);

    let said = sandbox.said("state recover -auto-approve -prefer=journal -from-state=terraform_data.killer");

    assert_eq!(["a", "renamed", "c"].map(|name| id(&sandbox, name)), [a, b, c]);
    let rejected = said.split_whitespace().find(|word| word.contains("/rejected-default-")).unwrap();
    assert_says(&sandbox.read(rejected), &[&second_a, "\"killer\""]);
    assert_says(&sandbox.ok(APPLY), &["1 added, 0 changed, 0 destroyed"]);
    sandbox.tofu("plan -detailed-exitcode").succeeded();
}

#[test]
fn recover_tells_passwords_apart_although_they_share_an_id() {
    let password = |name| format!("resource \"random_password\" {name:?} {{ length = 9 }}\n");
    let (sandbox, made) = loop {
        let sandbox = Sandbox::with(&(password("old") + &password("new") + &password("both")));
        sandbox.ok(&format!("{APPLY} -target=random_password.old"));
        sandbox.write(
            "slow.tf",
            r#"resource "time_sleep" "slow" {
              depends_on      = [random_password.new, random_password.both]
              create_duration = "1h"
            }"#,
        );
        let mut apply = sandbox.start(APPLY);
        apply.wait_for("time_sleep.slow: Creating");
        apply.child.kill().unwrap();
        apply.finish();
        if sandbox.resources().len() == 1 {
            let pulled = serde_json::from_str::<Json>(&sandbox.ok("state pull")).unwrap();
            let made = pulled["resources"].as_array().unwrap().iter().find(|it| it["name"] == "new").unwrap().clone();
            break (sandbox, made);
        }
    };
    sandbox.tofu("init").succeeded();
    sandbox.tofu("apply -auto-approve -target=random_password.both").succeeded();

    let said = sandbox.said("state recover -auto-approve -prefer=state");

    assert_says(&said, &["journal random_password.new", "must not be deleted"]);
    assert_eq!(sandbox.instance("new")["attributes"], made["instances"][0]["attributes"]);
    let serial = sandbox.state()["serial"].as_u64().unwrap() - 1;
    assert_says(&sandbox.read(&format!(".terraform/rejected-default-{serial}.tfstate")), &["\"both\""]);
}

#[test]
fn a_push_does_not_erase_what_only_the_journal_has() {
    let (sandbox, [a, ..]) = killed();
    let mut state = sandbox.state();
    state["serial"] = 100.into();
    sandbox.write("edited", &state.to_string());

    assert_says(&sandbox.fails("state push edited"), &["lacks terraform_data.a", "-force"]);

    let pulled = sandbox.ok("state pull");
    assert_says(&pulled, &[&a]);
    let mut other: Json = serde_json::from_str(&pulled.replace(&a, "made-elsewhere")).unwrap();
    other["serial"] = 100.into();
    sandbox.write("edited", &other.to_string());
    assert_says(&sandbox.fails("state push edited"), &["lacks terraform_data.a"]);

    state["serial"] = u64::MAX.into();
    sandbox.write("edited", &state.to_string());
    assert_says(&sandbox.fails("state push -force edited"), &["serial", "too large"]);
}

#[test]
fn each_edit_keeps_a_backup_that_has_the_journals_results_too() {
    let (sandbox, [a, b, _]) = killed();

    for edit in
        ["state rm terraform_data.a", "state mv terraform_data.b terraform_data.moved", "taint terraform_data.c"]
    {
        sandbox.ok(edit);
    }
    sandbox.write("terraform.tfstate", "damaged");
    sandbox.write("good", &sandbox.backups("")[0]);
    sandbox.ok("state push -force good");

    let backups = sandbox.backups("");
    assert_eq!(backups.iter().map(|text| text.contains(&a)).collect::<Vec<_>>(), [true, false, false, false]);
    assert_eq!((&*backups[3], id(&sandbox, "b")), ("damaged", b));
}

#[test]
fn a_state_and_a_backup_that_tofu_has_made_become_private() {
    let sandbox = Sandbox::with(r#"resource "terraform_data" "a" {}"#);
    for line in [APPLY, "apply -auto-approve -replace=terraform_data.a"] {
        sandbox.tofu(line).succeeded();
    }
    let files = ["terraform.tfstate", "terraform.tfstate.backup"].map(|name| sandbox.path(name));
    for file in files.iter() {
        std::fs::set_permissions(file, PermissionsExt::from_mode(0o644)).unwrap();
    }

    assert_says(&sandbox.ok(APPLY), &["0 added"]);

    assert_eq!(files.map(|file| file.metadata().unwrap().permissions().mode() & 0o777), [0o600; 2]);
}

/// Starts to replace `slow` by one whose create takes an hour, after the others have been replaced, and kills that apply.
fn killed_while_replacing() -> Sandbox {
    let module = |generation: u8, time| {
        format!(
            r#"resource "terraform_data" "quick" {{ triggers_replace = {generation} }}
            resource "random_integer" "same_id" {{
              min     = 1
              max     = 1
              keepers = {{ after = terraform_data.quick.id }}
            }}
            resource "time_sleep" "slow" {{
              triggers        = random_integer.same_id.keepers
              create_duration = "{time}"
              lifecycle {{ create_before_destroy = true }}
            }}"#
        )
    };
    loop {
        let sandbox = Sandbox::with(&module(1, "1ms"));
        sandbox.ok(APPLY);
        let before = sandbox.state();
        sandbox.write("main.tf", &module(2, "1h"));
        let mut apply = sandbox.start(APPLY);
        apply.wait_for("time_sleep.slow: Creating");
        // A checkpoint removes the journal for a moment.
        let journal = sandbox.path("terraform.tfstate.journal");
        while !std::fs::read_to_string(&journal).is_ok_and(|records| records.contains("time_sleep")) {
            std::thread::sleep(Duration::from_millis(10));
        }
        apply.child.kill().unwrap();
        apply.finish();
        if sandbox.instance("quick")["attributes"] == attributes(&mut before.clone(), "quick").take() {
            return sandbox;
        }
    }
}

fn attributes<'a>(state: &'a mut Json, name: &str) -> &'a mut Json {
    let resource = state["resources"].as_array_mut().unwrap().iter_mut().find(|it| it["name"] == name).unwrap();
    &mut resource["instances"][0]["attributes"]
}

#[test]
fn a_push_keeps_a_finished_replacement_and_settles_an_interrupted_one() {
    let sandbox = killed_while_replacing();
    let push = |mut state: Json| {
        state["serial"] = (sandbox.state()["serial"].as_u64().unwrap() + 1).into();
        sandbox.write("edited", &state.to_string());
        "state push edited"
    };
    let mut pulled: Json = serde_json::from_str(&sandbox.ok("state pull")).unwrap();
    for (kind, name) in [("terraform_data", "quick"), ("random_integer", "same_id")] {
        let mut stale = pulled.clone();
        *attributes(&mut stale, name) = attributes(&mut sandbox.state(), name).take();
        assert_says(&sandbox.fails(push(stale)), &[&format!("lacks {kind}.{name}")]);
    }

    sandbox.ok(push(pulled.clone()));
    assert_says(&sandbox.said("plan"), &["a replacement for time_sleep.slow", "Compare their ids"]);

    attributes(&mut pulled, "slow")["id"] = "2030-01-01T00:00:00Z".into();
    sandbox.ok(push(pulled));
    assert!(!sandbox.said("plan").contains("interrupted"));
}

#[test]
fn an_interrupted_first_create_is_not_forgotten_with_its_workspace_or_backend() {
    let sandbox = Sandbox::with(r#"resource "time_sleep" "slow" { create_duration = "1h" }"#);
    for (choose, journal) in [("new w", "terraform.tfstate.d/w/"), ("select default", "")] {
        sandbox.ok(&format!("workspace {choose}"));
        let mut apply = sandbox.start(APPLY);
        while !sandbox.path(&format!("{journal}terraform.tfstate.journal")).exists() {
            assert!(apply.child.try_wait().unwrap().is_none(), "{:?}", apply.finish());
            std::thread::sleep(Duration::from_millis(10));
        }
        apply.child.kill().unwrap();
        apply.finish();
    }

    assert_says(&sandbox.fails("workspace delete w"), &["time_sleep.slow, whose create was interrupted"]);

    sandbox.write("backend.tf", "terraform {\n backend \"local\" { path = \"moved\" }\n}\n");
    sandbox.ok("init -force-copy");
    assert_says(&sandbox.said("plan"), &["A create was interrupted"]);
}

/// A limit on the size of files stands for the disk. It stops in turn the journal, the state and `errored.tfstate`.
#[test]
fn wherever_the_disk_fills_up_nothing_that_was_reported_is_lost() {
    let link = |n: usize| format!("resource \"terraform_data\" \"t{}\" {{ input = terraform_data.t{n}.id }}\n", n + 1);
    let module = "resource \"terraform_data\" \"t0\" {}\n".to_owned() + &(0..5).map(link).collect::<String>();
    for blocks in 0.. {
        let sandbox = Sandbox::with(&module);
        let mut limited = sandbox.command("sh", "-c");
        limited
            .arg(format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" {APPLY}"))
            .arg(env!("CARGO_BIN_EXE_terrane"));
        let ran = Running::of(limited.env("TMPDIR", sandbox.path(""))).finish();
        if ran.code == Some(0) {
            assert!(blocks > 5);
            break;
        }
        let reported = ran.out.clone();
        let error = ran.failed();
        assert_says(&error, &["File too large"]);
        if error.contains("state push errored.tfstate") {
            sandbox.ok("state push errored.tfstate");
        }

        sandbox.ok(APPLY);

        for (name, made) in completed(&reported) {
            assert_eq!(id(&sandbox, name), made, "with {blocks} blocks");
        }
        assert_eq!(sandbox.resources().len(), 6);
    }
}

struct Gke(Child);

impl Drop for Gke {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
fn the_offered_import_block_adopts_a_cluster_whose_create_was_killed() {
    const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests");
    let sandbox = Sandbox::with(&std::fs::read_to_string(format!("{TESTS}/gke/gke.tf")).unwrap());
    let mut server = sandbox.command("python3", "");
    let mut server = Gke(server
        .arg(format!("{TESTS}/support/stand_ins/gke_api.py"))
        .args(["--log=log", "--op-seconds=3"])
        .spawn()
        .unwrap());
    let api = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let start = |line| Running::of(sandbox.terrane(line).env("TF_VAR_api", &api).env("HTTPS_PROXY", &api));
    let changes = |method: &str| {
        let log = sandbox.read("log");
        let requests = log.lines().filter_map(|line| serde_json::from_str::<Json>(line).ok());
        let is_of_cluster = |path: &str| path.ends_with("/clusters") || path.ends_with("/clusters/main");
        requests.filter(|it| it["method"] == method && is_of_cluster(it["path"].as_str().unwrap())).count()
    };
    let mut apply = start(APPLY);
    apply.wait_for("google_container_cluster.main: Creating");
    while changes("POST") == 0 {
        assert!(apply.child.try_wait().unwrap().is_none(), "{:?}", apply.finish());
        std::thread::sleep(Duration::from_millis(20));
    }
    apply.child.kill().unwrap();
    apply.child.wait().unwrap();

    let warned = start("plan").finish().all();
    assert_says(&warned, &["A create was interrupted", "creating google_container_cluster.main"]);
    let offered = warned.split_once("import {").unwrap().1.split_once('}').unwrap().0;
    sandbox.write("adopt.tf", &format!("import {{{offered}}}"));
    let adopted = start(APPLY).finish().all();

    assert_says(&adopted, &["1 imported, 1 added", "0 destroyed"]);
    assert!(!adopted.contains("interrupted"), "{adopted}");
    assert_eq!((changes("POST"), changes("DELETE")), (1, 0));
    start("plan -detailed-exitcode").finish().succeeded();
}
