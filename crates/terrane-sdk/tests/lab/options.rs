//! The options of resources, with a real provider.

use generated_random::{Integer, Pet};
use harness::process::assert_says;
use terrane_sdk::prelude::*;

use crate::support::{Sandbox, actions, note};

#[tokio::test]
async fn protection_outlives_the_code_until_it_is_taken_back() -> Result<()> {
    let sandbox = Sandbox::new();
    let with = |length: u8, protected: bool| {
        sandbox.stack(move |cx| {
            Pet::builder().length(length).register_with(cx, "db", Options::new().protect_if(protected));
        })
    };
    let without = sandbox.stack(|_| {});
    with(2, true).up().await?;

    for run in [with(3, true).up(), with(2, true).destroy(), without.up(), without.destroy()] {
        assert_eq!(run.await.unwrap_err()[0].summary, "Instance cannot be destroyed");
    }
    without.refresh().await?;
    assert!(without.up().await.is_err());
    assert_eq!(sandbox.stored(), ["db"]);

    with(2, false).up().await?;
    assert_eq!(actions(&without.up().await?), ["Delete random_pet.db"]);
    Ok(())
}

#[tokio::test]
async fn ignored_changes_plan_nothing() -> Result<()> {
    let sandbox = Sandbox::new();
    let stack = |ignored: &'static str, heeded: &'static str| {
        sandbox.stack(move |cx| {
            let pet = Pet::builder().keepers([("ignored", ignored), ("heeded", heeded)]);
            pet.clone().register_with(cx, "some", Options::new().ignore_changes(Pet::KEEPERS.key("ignored")));
            pet.register_with(cx, "all", Options::new().ignore_all_changes());
            let input = value!({"ignored": ignored, "heeded": heeded});
            note(cx, "untyped", input, Options::new().ignore_changes(Field::untyped("input").key("ignored")));
        })
    };
    stack("a", "a").up().await?;

    assert!(stack("b", "a").preview().await?.changes.is_empty());
    let heeded = ["Replace(DeleteFirst) random_pet.some", "Update terraform_data.untyped"];
    assert_eq!(actions(&stack("b", "b").preview().await?), heeded);
    Ok(())
}

#[tokio::test]
async fn import_adopts_once_and_get_never_stores() -> Result<()> {
    let sandbox = Sandbox::new();
    let stack = sandbox.stack(|cx| {
        let adopted = Integer::builder(9, 1).register_with(cx, "adopted", Options::new().import("7,1,9"));
        let fresh = note(cx, "fresh", "4,1,5", Options::new());
        let now = Integer::get(cx, "now", "2,1,3");
        let computed = Integer::get(cx, "computed", fresh.get("output").cast::<String>());
        let waiting = Integer::get_with(cx, "waiting", "6,1,8", Options::new().depends_on(&fresh));
        cx.export("all", [adopted.result(), now.result(), computed.result(), waiting.result()]);
    });

    let preview = stack.preview().await?;
    let up = stack.up().await?;

    assert_eq!(format!("{:?}", preview.outputs["all"]), "[7, 2, (unknown), (unknown)]");
    assert_eq!((up.outputs["all"].read::<Vec<u8>>()?, up.tally.import), (vec![7, 2, 4, 6], 1));
    assert_eq!(sandbox.stored(), ["adopted", "fresh"]);
    assert_says(&stack.preview().await?.diff, &["No changes"]);
    assert_eq!(stack.destroy().await?.tally.destroy, 2);
    Ok(())
}

#[tokio::test]
async fn a_loop_follows_its_keys_while_its_items_are_still_unknown() -> Result<()> {
    let sandbox = Sandbox::new();
    let stack = sandbox.stack(|cx| {
        let id = Pet::builder().register(cx, "seed").id();
        let items: Map<_> = cx.config::<Vec<String>>("keys").into_iter().map(|key| (key, id.clone())).collect();
        let made =
            cx.for_each("each", &all(items), |cx, _, item| Ok(note(cx, "it", item, Options::new()).get("output")));
        cx.export("same", all((id, made.unwrap())).map(|(id, made)| made.values().filter(|it| **it == *id).count()));
    });
    let first = stack.clone().config("keys", ["a", "b"]).up().await?;

    let second = stack.config("keys", ["b", "c"]).up().await?;

    let wanted = [r#"Delete module.each["a"].terraform_data.it"#, r#"Create module.each["c"].terraform_data.it"#];
    assert_eq!(actions(&second), wanted);
    assert_eq!((first.outputs["same"].read()?, second.outputs["same"].read()?), (2, 2));
    Ok(())
}
