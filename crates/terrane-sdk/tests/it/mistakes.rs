//! Each mistake is named, with the line of Rust that made it.

use generated_random::{Password, Pet};
use terrane_sdk::prelude::*;

use crate::lab::{Lab, RANDOM, note, place, plain};
use crate::process::assert_says;

const SOURCE: &str = include_str!("mistakes.rs");

/// Each diagnostic's summary, after the mark of the line that it points at.
fn marked(errors: &Diagnostics) -> Vec<String> {
    let one = |error: &terrane_sdk::Diagnostic| {
        let location = error.location.as_ref().unwrap_or_else(|| panic!("{error} has no place"));
        assert_eq!(location.file, file!());
        let line = SOURCE.lines().nth(location.line - 1).unwrap();
        format!("{}: {}", line.rsplit("// ").next().unwrap(), error.summary)
    };
    errors.iter().filter(|it| it.is_error()).map(one).collect()
}

#[test]
fn all_mistakes_of_declaration_are_reported_at_once() {
    let mut stale = None;
    Mocks::new().up(plain(|cx| stale = Some(Pet::builder().register(cx, "old")))).unwrap();

    let errors = Mocks::new().preview(|cx| {
        Pet::builder().register(cx, "twin"); // first
        Pet::builder().register(cx, "twin"); // second
        Pet::builder().register(cx, "no good"); // name
        cx.export("stale", stale.unwrap().id()); // stale
        let mut leaked = None;
        cx.for_each("loop", &Output::new(["a"]), |_, key, _| Ok(leaked.replace(key).is_none()))?;
        cx.export("leaked", leaked); // leak
        cx.component_with("group", Options::new().import("id")); // option
        note(cx, "renamed", 1, Options::new().alias("module.a")); // alias
        cx.provider(Plugin::new("hashicorp/random", "3.8.0"), value!({})); // version
        cx.export("long", (0..600).fold(Output::new(0_u32), |n, _| n.map(|n| n + 1))); // chain
        cx.resource("aws_vpc", "main", value!({})); // provider
        Ok(())
    });

    let errors = errors.unwrap_err();
    let wanted = [
        "second: Duplicate resource",
        "name: Invalid name",
        "stale: Reference to undeclared resource",
        "leak: Output used outside its loop",
        "option: Invalid option",
        "alias: Invalid option",
        "version: Invalid provider requirement",
        "chain: Invalid value",
        "provider: Missing required provider",
    ];
    assert_eq!(marked(&errors), wanted);
    assert_says(&errors[0].detail, &["random_pet.twin", &place(SOURCE, "first")]);
}

#[test]
fn every_missing_key_is_reported_and_not_what_comes_of_it() {
    let errors = Mocks::new().config("size", "big").preview(|cx| {
        let zone: String = cx.config("zone"); // zone
        cx.secret_config::<String>("token"); // token
        cx.config_or("size", 1); // size
        zone.parse::<u8>()?;
        Ok(())
    });

    let wanted = [
        "zone: No value for required variable",
        "token: No value for required variable",
        "size: Invalid value for input variable",
    ];
    assert_eq!(marked(&errors.unwrap_err()), wanted);
}

#[test]
fn a_program_that_fails_or_panics_gives_a_diagnostic() {
    let failed = Mocks::new().up(|_| Err("no quota".into())).unwrap_err();
    let panicked = Mocks::new().up(|_| panic!("out of {}", "luck")).unwrap_err();

    assert_eq!(format!("{failed}; {panicked}"), "The program failed: no quota; The program panicked: out of luck");
}

#[test]
fn the_failure_of_a_closure_over_a_secret_quotes_nothing() {
    let run = |text: Output<String>| {
        let parsed = text.try_map(|text| Err::<u8, _>(format!("cannot parse {text}")));
        Mocks::new().up(plain(|cx| cx.export("parsed", parsed))).unwrap_err().to_string()
    };

    assert_says(&run(Output::new("hunter2")), &["A closure failed: cannot parse hunter2"]);
    assert!(!run(Output::secret("hunter2")).contains("hunter2"));
}

#[tokio::test]
async fn what_a_schema_or_a_provider_refuses_points_at_its_call() {
    let stack = Lab::new();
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
    let mut got = marked(&errors);
    got.dedup();
    assert_eq!(got, wanted);
    assert_eq!(errors[0].path.as_deref(), Some(".length"));
    assert_eq!(errors[0].address.as_deref(), Some("random_password.short"));
}

#[tokio::test]
async fn a_panic_in_a_closure_loses_nothing_that_was_made() {
    let lab = Lab::new();
    let program = |panics: bool| {
        move |cx: &mut Context| {
            let id = Pet::builder().register(cx, "first").id();
            let checked = id.map(move |id| if panics { panic!("oh no") } else { id }); // closure
            Pet::builder().prefix(checked).register(cx, "second");
        }
    };

    let errors = lab.stack(program(true)).up().await.unwrap_err();

    assert_eq!(marked(&errors), ["closure: A closure panicked"]);
    assert_eq!((&*errors[0].detail, lab.stored()), ("oh no", vec!["first".to_owned()]));
    assert_eq!(lab.stack(program(false)).up().await.unwrap().tally.add, 1);
}

#[tokio::test]
async fn keys_and_import_ids_must_be_known_and_open() {
    let lab = Lab::new();
    let stack = lab.stack(|cx| {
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
    assert_eq!(marked(&stack.up().await.unwrap_err()), wanted);
}
