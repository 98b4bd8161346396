//! What each option does to a plan, with the real random provider.

use generated_random::{Integer, Pet};
use terrane_sdk::prelude::*;

use crate::lab::{Lab, actions, note};
use crate::process::assert_says;

#[tokio::test]
async fn protection_outlives_the_code_until_it_is_taken_back() -> Result<()> {
    let lab = Lab::new();
    let with = |length: u8, protected: bool| {
        lab.stack(move |cx| {
            Pet::builder().length(length).register_with(cx, "db", Options::new().protect_if(protected));
        })
    };
    let without = lab.stack(|_| {});
    with(2, true).up().await?;

    for run in [with(3, true).up(), with(2, true).destroy(), without.up(), without.destroy()] {
        assert_eq!(run.await.unwrap_err()[0].summary, "Instance cannot be destroyed");
    }
    without.refresh().await?;
    assert!(without.up().await.is_err());
    assert_eq!(lab.stored(), ["db"]);

    with(2, false).up().await?;
    assert_eq!(actions(&without.up().await?), ["Delete random_pet.db"]);
    Ok(())
}

#[tokio::test]
async fn protection_holds_for_what_is_dropped_from_a_component_as_that_is_renamed() -> Result<()> {
    let lab = Lab::new();
    let before = lab.stack(|cx| {
        let old = cx.component_with("old", Options::new().protect());
        note(cx, "db", 1, Options::new().parent(&old));
    });
    before.up().await?;

    let after = lab.stack(|cx| drop(cx.component_with("new", Options::new().alias("old"))));

    assert_eq!(after.up().await.unwrap_err()[0].summary, "Instance cannot be destroyed");
    after.refresh().await?;
    assert_eq!(after.up().await.unwrap_err()[0].summary, "Instance cannot be destroyed");
    Ok(())
}

#[tokio::test]
async fn aliases_follow_new_names_and_parents_even_within_a_loop() -> Result<()> {
    let lab = Lab::new();
    let before = lab.stack(|cx| {
        note(cx, "a", 1, Options::new().protect());
        let old = cx.component("old");
        note(cx, "b", 1, Options::new().parent(&old));
        cx.for_each("each", &Output::new(["x"]), |cx, key, _| Ok(note(cx, "c", key, Options::new()).id())).unwrap();
    });
    let after = lab.stack(|cx| {
        let new = cx.component_with("new", Options::new().alias("old"));
        note(cx, "a2", 1, Options::new().parent(&new).alias("terraform_data.a").alias("never"));
        note(cx, "b2", 1, Options::new().parent(&new).alias("b"));
        let renamed = |cx: &mut Context, key, _| Ok(note(cx, "c2", key, Options::new().alias("c")).id());
        cx.for_each_with("all", &Output::new(["x"]), Options::new().alias("each"), renamed).unwrap();
    });
    before.up().await?;

    let report = after.up().await?;

    let moves =
        report.changes.iter().map(|it| format!("{:?} {} {}", it.action, it.moved_from.as_ref().unwrap(), it.address));
    let wanted = [
        r#"NoOp module.each["x"].terraform_data.c module.all["x"].terraform_data.c2"#,
        "NoOp terraform_data.a module.new.terraform_data.a2",
        "NoOp module.old.terraform_data.b module.new.terraform_data.b2",
    ];
    assert_eq!(Vec::from_iter(moves), wanted);
    assert!(after.preview().await?.changes.is_empty());
    Ok(())
}

#[tokio::test]
async fn replace_with_follows_a_replacement_in_another_component_and_no_update() -> Result<()> {
    let lab = Lab::new();
    let stack = |input: u8, trigger: u8| {
        lab.stack(move |cx| {
            let leader =
                cx.resource("terraform_data", "leader", value!({ "input": input, "triggers_replace": trigger }));
            let group = cx.component("group");
            note(cx, "follower", 1, Options::new().parent(&group).replace_with(&leader));
            cx.resource_with(
                "terraform_data",
                "eager",
                value!({ "triggers_replace": trigger }),
                Options::new().create_before_destroy(),
            );
        })
    };
    stack(1, 1).up().await?;

    assert_eq!(actions(&stack(2, 1).up().await?), ["Update terraform_data.leader"]);
    let wanted = [
        "Replace(CreateFirst) terraform_data.eager",
        "Replace(DeleteFirst) terraform_data.leader",
        "Replace(DeleteFirst) module.group.terraform_data.follower",
    ];
    assert_eq!(actions(&stack(2, 2).up().await?), wanted);
    Ok(())
}

#[tokio::test]
async fn ignored_changes_plan_nothing() -> Result<()> {
    let lab = Lab::new();
    let stack = |ignored: &'static str, heeded: &'static str| {
        lab.stack(move |cx| {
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
    let lab = Lab::new();
    let stack = lab.stack(|cx| {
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
    assert_eq!(lab.stored(), ["adopted", "fresh"]);
    assert_says(&stack.preview().await?.diff, &["No changes"]);
    assert_eq!(stack.destroy().await?.tally.destroy, 2);
    Ok(())
}

#[tokio::test]
async fn a_loop_follows_its_keys_while_its_items_are_still_unknown() -> Result<()> {
    let lab = Lab::new();
    let stack = lab.stack(|cx| {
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
