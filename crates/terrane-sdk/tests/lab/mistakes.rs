//! Mistakes that take a real provider to find are named, with the line of Rust that made them.

use generated_random::{Password, Pet};
use terrane_sdk::prelude::*;

use crate::support::{RANDOM, Sandbox, marked, note};

const SOURCE: &str = include_str!("mistakes.rs");

#[tokio::test]
async fn what_a_schema_or_a_provider_refuses_points_at_its_call() {
    let stack = Sandbox::new();
    let errors = stack.stack(|cx| {
        let fine = Password::builder(9).min_upper(1);
        let short = Password::builder(0); // setter
        fine.register(cx, "fine");
        short.register(cx, "short");
        cx.resource("random_integer", "a", value!({ "min": "few", "colour": 1, "result": 2 })); // untyped
        let pet = cx.resource("random_pet", "b", value!({}));
        cx.export("typo", pet.get("lenght")); // getter
        note(cx, "c", 1, Options::new().ignore_changes(Field::untyped("inptu"))); // ignore
        cx.provider_as(RANDOM, "odd", value!({}));
    });

    let errors = errors.up().await.unwrap_err();

    let wanted = [
        "setter: Invalid Attribute Value",
        "untyped: Incorrect attribute value type",
        "untyped: Missing required argument",
        "untyped: Unsupported argument",
        "untyped: Value for unconfigurable attribute",
        "getter: Unsupported attribute",
        "ignore: Invalid option",
    ];
    let mut got = marked(SOURCE, &errors);
    got.dedup();
    assert_eq!(got, wanted);
    assert_eq!(errors[0].path.as_deref(), Some(".length"));
    assert_eq!(errors[0].address.as_deref(), Some("random_password.short"));
}

#[tokio::test]
async fn a_panic_in_a_closure_loses_nothing_that_was_made() {
    let sandbox = Sandbox::new();
    let program = |panics: bool| {
        move |cx: &mut Context| {
            let id = Pet::builder().register(cx, "first").id();
            let checked = id.map(move |id| if panics { panic!("oh no") } else { id }); // closure
            Pet::builder().prefix(checked).register(cx, "second");
        }
    };

    let errors = sandbox.stack(program(true)).up().await.unwrap_err();

    assert_eq!(marked(SOURCE, &errors), ["closure: A closure panicked"]);
    assert_eq!((&*errors[0].detail, sandbox.stored()), ("oh no", vec!["first".to_owned()]));
    assert_eq!(sandbox.stack(program(false)).up().await.unwrap().tally.add, 1);
}

#[tokio::test]
async fn keys_and_import_ids_must_be_known_and_open() {
    let sandbox = Sandbox::new();
    let stack = sandbox.stack(|cx| {
        let id = Pet::builder().register(cx, "a").id();
        cx.for_each("unknown", &all([&id]), |_, _, _| Ok(())).unwrap(); // unknown keys
        cx.for_each("secret", &Output::secret(["a"]), |_, _, _| Ok(())).unwrap(); // secret keys
        note(cx, "b", 1, Options::new().import(&id)); // unknown id
        note(cx, "c", 1, Options::new().import(Output::secret("id"))); // secret id
    });

    let wanted = [
        "unknown keys: Invalid for_each argument",
        "secret keys: Invalid for_each argument",
        "unknown id: Invalid import id argument",
        "secret id: Invalid import id argument",
    ];
    assert_eq!(marked(SOURCE, &stack.preview().await.unwrap_err()), wanted);
    assert_eq!(marked(SOURCE, &stack.up().await.unwrap_err()), [wanted[1], wanted[3]]);
}
