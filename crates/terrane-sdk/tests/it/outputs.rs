//! Outputs and their combinators, under mocks.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use generated_random::{Integer, Password, Pet};
use terrane_sdk::prelude::*;

use crate::support::{RANDOM, note, plain};

#[test]
fn a_preview_skips_closures_over_unknowns_and_keeps_what_is_known() -> Result<()> {
    let program = |cx: &mut Context| {
        let pet = Pet::builder().length(2).register(cx, "a");
        cx.export("name", pet.id().map(|id| id.to_uppercase()));
        cx.export("pair", (pet.length(), pet.id()));
        cx.export("text", interpolate!("{}:{:03}:{}", pet.id(), pet.length(), "x"));
        cx.export("urn", pet.urn());
    };

    let preview = Mocks::new().stack("dev").preview(plain(program))?;
    let up = Mocks::new().up(plain(program))?;

    assert!(!preview.output("name").is_known() && !preview.output("text").is_known());
    assert_eq!(format!("{:?}", preview.output("pair")), "[2, (unknown)]");
    assert_eq!(preview.output("urn").read::<String>()?, "urn:terrane:dev::random_pet.a");
    assert_eq!(up.output("name").read::<String>()?, "A-ID");
    assert_eq!(up.output("text").read::<String>()?, "a-id:002:x");
    Ok(())
}

#[test]
fn whatever_comes_of_a_secret_is_secret_and_debug_shows_none() -> Result<()> {
    let mocks = Mocks::new().config("token", "hunter2").new_resource(|_| Ok(json!({ "result": "swordfish" })));
    let program = |cx: &mut Context| {
        let token = cx.secret_config::<String>("token");
        let builder = Password::builder(9).keepers([("token", &token)]);
        assert!(!format!("{builder:?} {token:?} {cx:?}").contains("hunter2"));
        let password = builder.register(cx, "a").result();
        cx.export("length", password.map(|text| text.len()));
        cx.export("joined", all(vec![token, Output::new("open")]).map(|all| all.concat()));
        cx.export("part", Output::secret(vec![1, 2]).at(0));
        cx.export("each", Output::secret(vec![1, 2]).each(|_| "constant"));
        cx.export("chosen", Output::secret(true).apply(&[], |_| Output::new("open")));
    };

    for mocked in [mocks.preview(plain(program))?, mocks.up(plain(program))?] {
        assert!(mocked.outputs.values().all(terrane_sdk::Value::is_secret), "{mocked:?}");
        let shown = format!("{mocked:?}");
        assert!(!shown.contains("hunter2") && !shown.contains("swordfish"), "{shown}");
    }
    Ok(())
}

#[test]
fn apply_chooses_among_the_outputs_that_it_announces() -> Result<()> {
    let program = |announce: bool| {
        plain(move |cx| {
            let (blue, green) = (Pet::builder().register(cx, "blue"), Pet::builder().length(3).register(cx, "green"));
            let (a, b) = (blue.length(), green.length());
            let uses: &[&dyn terrane_sdk::Dependency] = if announce { &[&blue, &green] } else { &[&blue] };
            let chosen = Output::new(false).apply(uses, move |first| if first { a.clone() } else { b.clone() });
            note(cx, "user", chosen, Options::new());
        })
    };

    let preview = Mocks::new().preview(program(true))?;

    let user = preview.resource("terraform_data.user");
    assert_eq!(user.inputs.get("input").read::<u8>()?, 3);
    assert_eq!(user.dependencies, ["random_pet.blue", "random_pet.green"]);
    assert_eq!(Mocks::new().preview(program(false)).unwrap_err()[0].summary, "Undeclared dependency");
    Ok(())
}

#[test]
fn null_is_not_unset_and_only_an_option_takes_it() -> Result<()> {
    let up = Mocks::new().up(plain(|cx| {
        let pet = Pet::builder().prefix(None::<&str>).register(cx, "a");
        cx.export("default", pet.prefix().nullable().map(|prefix| prefix.unwrap_or("none".into())));
        cx.export("count", pet.keepers().map(|all| all.len()));
    }))?;
    let refused = Mocks::new().up(plain(|cx| {
        let prefix = Pet::builder().register(cx, "a").prefix();
        cx.export("length", prefix.map(|prefix| prefix.len()));
    }));

    assert_eq!(up.resource("random_pet.a").inputs.read::<Json>()?, json!({ "prefix": null }));
    assert_eq!((up.output("default").read()?, up.output("count").read()?), ("none".to_owned(), 0));
    assert!(refused.unwrap_err()[0].detail.contains("it is null"));
    Ok(())
}

#[test]
fn numbers_are_exact() -> Result<()> {
    let up = Mocks::new().up(plain(|cx| {
        let drawn = Integer::builder(i64::MAX, 0.1_f32).register(cx, "a");
        cx.export("less", drawn.max().cast::<i64>().map(|max| max - 1));
        cx.export("tenth", drawn.min().cast::<String>());
    }))?;

    assert_eq!(up.output("less").read::<i64>()?, i64::MAX - 1);
    assert_eq!(up.output("tenth").read::<String>()?, "0.1");
    assert!(up.output("less").read::<u8>().is_err());
    assert!(Mocks::new().up(plain(|cx| cx.export("odd", f64::NAN))).unwrap_err()[0].detail.contains("NaN"));
    Ok(())
}

#[test]
fn a_shared_output_is_computed_once() -> Result<()> {
    let calls = Arc::new(AtomicUsize::new(0));

    let up = Mocks::new().up(plain(|cx| {
        let doubled = (0..40).fold(Output::new(1_u64), |so_far, _| {
            let calls = Arc::clone(&calls);
            all((&so_far, &so_far)).map(move |(a, b)| (calls.fetch_add(1, Ordering::Relaxed), a + b).1)
        });
        cx.export("doubled", doubled);
    }))?;

    assert_eq!((up.output("doubled").read::<u64>()?, calls.load(Ordering::Relaxed)), (1 << 40, 40));
    Ok(())
}

#[test]
fn loops_nest_and_collect_by_key() -> Result<()> {
    let up = Mocks::new().config("teams", json!({ "red": ["ann", "bo"], "blue": [] })).up(|cx| {
        let teams = Output::new(cx.config::<Map<Vec<String>>>("teams"));
        let names = cx.for_each("team", &teams, |cx, team, members| {
            let mascot = Pet::builder().prefix(team).register(cx, "mascot");
            cx.for_each("member", &members, |cx, member, _| {
                Ok(Pet::builder().prefix(interpolate!("{}/{}", mascot.prefix(), member)).register(cx, "pet").prefix())
            })
        })?;
        cx.export("names", names);
        Ok(())
    })?;

    let wanted = json!({ "blue": {}, "red": { "ann": "red/ann", "bo": "red/bo" } });
    assert_eq!(up.output("names").read::<Json>()?, wanted);
    let pet = up.resource(r#"module.team["red"].module.member["bo"].random_pet.pet"#);
    assert_eq!(pet.dependencies, ["module.team.random_pet.mascot"]);
    assert_eq!(up.resources.len(), 4);
    Ok(())
}

#[test]
fn children_inherit_from_their_components() -> Result<()> {
    let preview = Mocks::new().preview(plain(|cx| {
        let first = note(cx, "first", 1, Options::new());
        let other = cx.provider_as(RANDOM, "other", value!({ "seed": first.get("input") }));
        let outer = cx.component_with("outer", Options::new().protect().provider(&other).depends_on(&first));
        note(cx, "last", 2, Options::new().depends_on(&outer));
        let inner = cx.within(&outer, |cx| cx.component("inner"));
        Pet::builder().register_with(cx, "a", Options::new().parent(&inner));
        note(cx, "b", 3, Options::new().parent(&inner).protect_if(false));
    }))?;

    let [a, b] = ["random_pet.a", "terraform_data.b"].map(|it| format!("module.outer.module.inner.{it}"));
    let pet = preview.resource(&a);
    assert!(pet.protect && !preview.resource(&b).protect);
    assert_eq!(pet.provider, r#"provider["registry.opentofu.org/hashicorp/random"].other"#);
    assert_eq!(pet.provider_settings.get("seed").read::<i32>()?, 1);
    assert_eq!(preview.resource(&b).dependencies, ["terraform_data.first"]);
    assert_eq!(preview.resource("terraform_data.last").dependencies, [&*a, &*b, "terraform_data.first"]);
    Ok(())
}

#[test]
fn a_preview_reads_only_the_lookups_that_need_nothing_new() -> Result<()> {
    let preview =
        Mocks::new().lookup(|call| Ok(json!({ "seen": call.inputs.read::<Json>()? }))).preview(plain(|cx| {
            let fresh = note(cx, "fresh", 1, Options::new());
            let early = cx.lookup("terraform_remote_state", "early", value!({ "list": [1, -2, null, { "a": [] }] }));
            let late = cx.lookup_with("terraform_remote_state", "late", value!({}), Options::new().depends_on(&fresh));
            cx.export("both", [early.get("seen"), late.get("seen")]);
        }))?;

    assert_eq!(format!("{:?}", preview.output("both")), r#"[{"list": [1, -2, null, {"a": []}]}, (unknown)]"#);
    Ok(())
}
