//! Stacks, run from async Rust.

use std::sync::Arc;
use std::time::Duration;

use generated_random::{Password, Pet};
use parking_lot::Mutex;
use terrane_sdk::prelude::*;
use terrane_sdk::{Backend, Event, Operation, Stack};

use crate::lab::{Lab, actions, note};

fn site(cx: &mut Context) {
    let pet = Pet::builder().prefix(cx.stack().to_owned()).length(cx.config_or("words", 1)).register(cx, "name");
    let password = Password::builder(12).keepers([("name", pet.id())]).register(cx, "admin");
    cx.export("name", pet.id());
    cx.export("login", interpolate!("admin:{}", password.result()));
}

#[tokio::test]
async fn a_generated_crate_is_previewed_applied_changed_and_destroyed() -> Result<()> {
    let (lab, events) = (Lab::new(), Arc::new(Mutex::new(Vec::new())));
    let (stack, seen) = (lab.stack(site), Arc::clone(&events));

    let preview = stack.preview().await?;
    assert_eq!(actions(&preview), ["Create random_password.admin", "Create random_pet.name"]);
    assert_eq!(preview.changes[1].urn, "urn:terrane:dev::random_pet.name");
    assert!(!preview.outputs["name"].is_known() && stack.outputs().await?.is_empty());

    let up = stack.up().on_event(move |event| seen.lock().push(event)).await?;
    let finished = |event: &Event| match event {
        Event::Finished { address, operation: Operation::Create, failed: false, .. } => Some(address.clone()),
        _ => None,
    };
    assert_eq!(Vec::from_iter(events.lock().iter().filter_map(finished)), ["random_pet.name", "random_password.admin"]);
    assert!(up.outputs["name"].read::<String>()?.starts_with("dev-") && up.outputs["login"].is_secret());
    assert_eq!(stack.outputs().await?, up.outputs);
    assert!(stack.preview().await?.changes.is_empty() && stack.refresh().await?.changes.is_empty());

    let changed = stack.clone().config("words", 2).up().await?;
    assert_eq!((changed.tally.add, changed.tally.destroy), (2, 2));
    let password = up.outputs["login"].read::<String>()?.split_off("admin:".len());
    assert_eq!(changed.changes[0].before.get("result").read::<String>()?, password);
    assert!(!format!("{up:?} {changed:?} {:?}", events.lock()).contains(&password));

    assert_eq!(stack.destroy().dry_run().await?.tally.destroy, 2);
    assert_eq!(stack.destroy().await?.tally.destroy, 2);
    assert!(lab.stored().is_empty() && stack.outputs().await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn many_stacks_run_at_once_in_one_directory() -> Result<()> {
    let lab = Lab::new();
    let stacks = ["a", "b", "c", "d"].map(|name| (name, lab.stack_at(name, Backend::new("local", json!({})), site)));

    let running = stacks.map(|(name, stack)| (name, tokio::spawn(stack.up().into_future())));

    for (name, run) in running {
        assert!(run.await??.outputs["name"].read::<String>()?.starts_with(&format!("{name}-")));
        assert!(lab.path(&format!("terraform.tfstate.d/{name}/terraform.tfstate")).is_file());
    }
    Ok(())
}

fn chain(cx: &mut Context) {
    let first = note(cx, "first", 1, Options::new());
    note(cx, "second", first.id(), Options::new());
}

#[tokio::test]
async fn an_interrupt_keeps_what_was_finished_and_starts_nothing_new() -> Result<()> {
    let lab = Lab::new();
    let run = lab.stack(chain).up();
    let interrupt = run.interrupt();
    let after_one = move |event| matches!(event, Event::Finished { .. }).then(|| interrupt.drain()).unwrap_or(());

    let errors = run.on_event(after_one).await.unwrap_err();

    assert_eq!((&*errors[0].summary, lab.stored()), ("Operation cancelled", vec!["first".to_owned()]));
    Ok(())
}

#[tokio::test]
async fn a_dropped_run_saves_its_work_and_releases_the_lock() -> Result<()> {
    let lab = Lab::new();
    let (told, mut heard) = tokio::sync::mpsc::unbounded_channel();
    let (resume, paused) = std::sync::mpsc::channel::<()>();
    let paused = Mutex::new(paused);
    let pause = move |event| {
        if matches!(event, Event::Finished { .. }) && told.send(()).is_ok() {
            let _until_dropped = paused.lock().recv();
        }
    };

    tokio::select! {
        _ = lab.stack(chain).up().on_event(pause).into_future() => panic!("the run did not pause"),
        _ = heard.recv() => drop(heard),
    }
    drop(resume);

    let rest = lab.stack(chain).lock_timeout(Duration::from_secs(60)).up().await?;
    assert_eq!(actions(&rest), ["Create terraform_data.second"]);
    Ok(())
}

#[tokio::test]
async fn approval_is_asked_under_the_lock_and_a_refusal_changes_nothing() -> Result<()> {
    let lab = Lab::new();
    let (stack, rival) = (lab.stack(chain), lab.stack(chain));

    let refused = stack.up().approve(async |_| false).await.unwrap_err();
    let is_exclusive = async move |plan: terrane_sdk::Report| plan.tally.add == 2 && rival.up().await.is_err();
    let approved = stack.up().approve(is_exclusive).on_event(|_| panic!("a careless observer")).await?;

    assert_eq!((&*refused[0].summary, approved.tally.add), ("Operation cancelled", 2));
    Ok(())
}

#[tokio::test]
async fn a_run_can_be_narrowed_and_bad_options_are_refused() -> Result<()> {
    let lab = Lab::new();
    let stack = lab.stack(chain);

    assert_eq!(actions(&stack.up().target("terraform_data.first").await?), ["Create terraform_data.first"]);
    let replaced = stack.preview().exclude("terraform_data.second").replace("terraform_data.first").await?;
    assert_eq!(actions(&replaced), ["Replace(DeleteFirst) terraform_data.first"]);

    let refusals = [
        (stack.destroy().target("first"), "Invalid address"),
        (stack.destroy().replace("terraform_data.first"), "Incompatible plan options"),
        (stack.clone().config("typo", 1).destroy(), "Value for undeclared variable"),
        (stack.clone().directory(lab.path("absent")).destroy(), "No working directory"),
        (lab.stack_at("a", Backend::new("gcs", json!({})), chain).up(), "Unsupported backend type"),
        (lab.stack_at("../a", Backend::new("local", json!({})), chain).up(), "Invalid workspace name"),
    ];
    for (run, summary) in refusals {
        assert_eq!(run.await.unwrap_err()[0].summary, summary);
    }
    assert_eq!(lab.stored(), ["first"]);
    Ok(())
}

#[tokio::test]
async fn the_command_does_not_take_a_directory_without_resources_for_the_program() -> Result<()> {
    let lab = Lab::new();
    lab.stack(chain).up().await?;
    std::fs::write(lab.path("backend.tf"), "terraform {}\n")?;

    let errors = lab.host(Stack::module("default", ".")).up().await.unwrap_err();

    assert_eq!(errors[0].summary, "The state belongs to a program");
    Ok(())
}

#[tokio::test]
async fn a_module_runs_as_the_command_would_run_it() -> Result<()> {
    let lab = Lab::new();
    let module = r#"
        variable "zones" {}
        variable "word" {}
        resource "terraform_data" "note" {
          input = "${terraform.workspace} ${var.word} ${var.zones[1]}"
          provisioner "local-exec" { command = "echo made" }
        }
        output "note" { value = terraform_data.note.output }
    "#;
    std::fs::write(lab.path("main.tf"), module)?;
    std::fs::write(lab.path("terraform.tfvars"), "word = \"file\"\nzones = []\n")?;
    let stack = lab.host(Stack::module("dev", ".")).config("zones", ["a", "${b}"]);
    let (told, heard) = std::sync::mpsc::channel();

    let up = stack.up().on_event(move |event| told.send(event).unwrap()).await?;

    assert_eq!(up.outputs["note"].read::<String>()?, "dev file ${b}");
    assert!(heard.try_iter().any(|event| matches!(event, Event::Printed { line, .. } if line == "made")));
    assert!(lab.path("terraform.tfstate.d/dev/terraform.tfstate").is_file());
    assert_eq!(stack.outputs().await?, up.outputs);
    assert_eq!(stack.clone().config("typo", 1).up().await.unwrap_err()[0].summary, "Value for undeclared variable");
    std::fs::remove_file(lab.path("main.tf"))?;
    let emptied = lab.host(Stack::module("dev", "."));
    assert_eq!(emptied.up().await.unwrap_err()[0].summary, "No configuration files");
    assert_eq!(emptied.destroy().await?.tally.destroy, 1);
    Ok(())
}

#[tokio::test]
async fn a_spec_runs_from_its_text() -> Result<()> {
    let lab = Lab::new();
    let spec = json!({ "resources": [{
        "id": "hashicorp:random:random_pet:name",
        "type": "Terraform",
        "attributes": { "length": 1 },
        "extensions": { "provider": "registry.terraform.io/hashicorp/random/3.9.0", "resourceType": "random_pet" },
    }] });
    let stack = lab.host(Stack::spec("default", spec.to_string()));

    assert_eq!(stack.up().await?.tally.add, 1);
    assert!(stack.preview().await?.changes.is_empty());
    assert_eq!(stack.clone().config("a", 1).up().await.unwrap_err()[0].summary, "Value for undeclared variable");
    assert_eq!(stack.destroy().await?.tally.destroy, 1);
    Ok(())
}
