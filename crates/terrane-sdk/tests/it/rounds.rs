//! A loop over keys that another resource makes.

use std::sync::Arc;

use parking_lot::Mutex;
use terrane_sdk::Report;
use terrane_sdk::mock::Mocks;
use terrane_sdk::prelude::*;

use crate::support::{Sandbox, actions, note, plain};

fn zones(cx: &mut Context) {
    let zones = note(cx, "zones", value!({ "a": 1, "b": 2 }), Options::new()).get("output").cast::<Map<u8>>();
    let sizes = cx.for_each("zone", &zones, |cx, _, size| Ok(note(cx, "pool", size, Options::new()).get("output")));
    cx.export("sizes", sizes.unwrap());
}

#[tokio::test]
async fn one_up_goes_through_every_round() -> Result<()> {
    let sandbox = Sandbox::new();
    let stack = sandbox.stack(zones);

    let up = stack.up().await?;

    let pools = ["a", "b"].map(|key| format!("Create module.zone[{key:?}].terraform_data.pool"));
    assert_eq!(actions(&up), ["Create terraform_data.zones", &pools[0], &pools[1]]);
    assert_eq!((up.tally.add, up.waiting.len()), (3, 0));
    assert_eq!(up.outputs["sizes"].get("b").read::<u8>()?, 2);
    assert!(stack.preview().await?.changes.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_preview_gives_a_part_only_on_request() -> Result<()> {
    let sandbox = Sandbox::new();
    let stack = sandbox.stack(zones);

    let refused = stack.preview().await.unwrap_err();
    let part = stack.preview().allow_deferral().await?;

    assert!(refused.to_string().contains("`allow_deferral`"), "{refused}");
    assert_eq!(actions(&part), ["Create terraform_data.zones"]);
    let waiting: Vec<_> = part.waiting.iter().map(|it| (&*it.address, &*it.waits_for)).collect();
    let awaited = "the keys of module.zone, after the changes of terraform_data.zones";
    assert_eq!(waiting, [("module.zone[*].terraform_data.pool", awaited)]);
    Ok(())
}

#[tokio::test]
async fn each_round_is_approved_and_a_refusal_keeps_the_earlier_ones() {
    let sandbox = Sandbox::new();
    let asked = Arc::new(Mutex::new(Vec::new()));
    let record = Arc::clone(&asked);
    let only_the_first = move |plan: Report| {
        record.lock().push(plan.tally.add);
        std::future::ready(!plan.waiting.is_empty())
    };

    let refused = sandbox.stack(zones).up().approve_each_round(only_the_first).await.unwrap_err();

    assert_eq!((&*refused[0].summary, &**asked.lock()), ("Operation cancelled", &[1, 2][..]));
    assert_eq!(sandbox.stored(), ["zones"]);
}

#[tokio::test]
async fn a_single_approval_does_not_cover_several_rounds() {
    let sandbox = Sandbox::new();

    let refused = sandbox.stack(zones).up().approve(async |_| true).await.unwrap_err();

    assert!(refused.to_string().contains("`approve_each_round`"), "{refused}");
    assert!(sandbox.stack(|_| {}).destroy().await.unwrap().changes.is_empty());
}

#[test]
fn a_mocked_preview_lists_what_waits() -> Result<()> {
    let preview = Mocks::new().preview(plain(zones))?;

    assert_eq!(preview.resources.keys().collect::<Vec<_>>(), ["terraform_data.zones"]);
    assert_eq!(preview.waiting, ["module.zone.terraform_data.pool"]);
    Ok(())
}
