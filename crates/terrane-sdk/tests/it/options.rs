//! What each option does to a plan, with the real random provider.

use terrane_sdk::prelude::*;

use crate::support::{Sandbox, actions, note};

#[tokio::test]
async fn protection_holds_for_what_is_dropped_from_a_component_as_that_is_renamed() -> Result<()> {
    let sandbox = Sandbox::new();
    let before = sandbox.stack(|cx| {
        let old = cx.component_with("old", Options::new().protect());
        note(cx, "db", 1, Options::new().parent(&old));
    });
    before.up().await?;

    let after = sandbox.stack(|cx| drop(cx.component_with("new", Options::new().alias("old"))));

    assert_eq!(after.up().await.unwrap_err()[0].summary, "Instance cannot be destroyed");
    after.refresh().await?;
    assert_eq!(after.up().await.unwrap_err()[0].summary, "Instance cannot be destroyed");
    Ok(())
}

#[tokio::test]
async fn aliases_follow_new_names_and_parents_even_within_a_loop() -> Result<()> {
    let sandbox = Sandbox::new();
    let before = sandbox.stack(|cx| {
        note(cx, "a", 1, Options::new().protect());
        let old = cx.component("old");
        note(cx, "b", 1, Options::new().parent(&old));
        cx.for_each("each", &Output::new(["x"]), |cx, key, _| Ok(note(cx, "c", key, Options::new()).id())).unwrap();
    });
    let after = sandbox.stack(|cx| {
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
    let sandbox = Sandbox::new();
    let stack = |input: u8, trigger: u8| {
        sandbox.stack(move |cx| {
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
