//! Each mistake is named, with the line of Rust that made it.

use generated_random::Pet;
use harness::process::assert_says;
use terrane_sdk::prelude::*;

use crate::support::{marked, note, place, plain};

const SOURCE: &str = include_str!("mistakes.rs");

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
    assert_eq!(marked(SOURCE, &errors), wanted);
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
    assert_eq!(marked(SOURCE, &errors.unwrap_err()), wanted);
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
