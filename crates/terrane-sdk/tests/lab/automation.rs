//! Stacks that a program runs itself, with a real provider.

use std::sync::Arc;

use generated_random::{Password, Pet};
use parking_lot::Mutex;
use terrane_sdk::prelude::*;
use terrane_sdk::{Backend, Event, Operation, Stack};

use crate::support::{Sandbox, actions};

fn site(cx: &mut Context) {
    let pet = Pet::builder().prefix(cx.stack().to_owned()).length(cx.config_or("words", 1)).register(cx, "name");
    let password = Password::builder(12).keepers([("name", pet.id())]).register(cx, "admin");
    cx.export("name", pet.id());
    cx.export("login", interpolate!("admin:{}", password.result()));
}

#[tokio::test]
async fn a_generated_crate_is_previewed_applied_changed_and_destroyed() -> Result<()> {
    let (sandbox, events) = (Sandbox::new(), Arc::new(Mutex::new(Vec::new())));
    let (stack, seen) = (sandbox.stack(site), Arc::clone(&events));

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
    assert!(sandbox.stored().is_empty() && stack.outputs().await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn many_stacks_run_at_once_in_one_directory() -> Result<()> {
    let sandbox = Sandbox::new();
    let stacks =
        ["a", "b", "c", "d"].map(|name| (name, sandbox.stack_at(name, Backend::new("local", json!({})), site)));

    let running = stacks.map(|(name, stack)| (name, tokio::spawn(stack.up().into_future())));

    for (name, run) in running {
        assert!(run.await??.outputs["name"].read::<String>()?.starts_with(&format!("{name}-")));
        assert!(sandbox.path(&format!("terraform.tfstate.d/{name}/terraform.tfstate")).is_file());
    }
    Ok(())
}

#[tokio::test]
async fn a_spec_runs_from_its_text() -> Result<()> {
    let sandbox = Sandbox::new();
    let spec = json!({ "resources": [{
        "id": "hashicorp:random:random_pet:name",
        "type": "Terraform",
        "attributes": { "length": 1 },
        "extensions": { "provider": "registry.terraform.io/hashicorp/random/3.9.0", "resourceType": "random_pet" },
    }] });
    let stack = sandbox.host(Stack::spec("default", spec.to_string()));

    assert_eq!(stack.up().await?.tally.add, 1);
    assert!(stack.preview().await?.changes.is_empty());
    assert_eq!(stack.clone().config("a", 1).up().await.unwrap_err()[0].summary, "Value for undeclared variable");
    assert_eq!(stack.destroy().await?.tally.destroy, 1);
    Ok(())
}
