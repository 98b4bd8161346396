use terrane_model::{InstanceAddr, InstanceKey, ObjectAddr, ProviderInstance, ProviderSource, TargetAddr};

#[test]
fn addresses_print_as_they_parse() {
    for text in
        ["a_b.c", "data.a.b[0]", r#"module.m["x.y[0]"].module.größe[2].ephemeral.a.b"#, "a.b (deposed object 00c0ffee)"]
    {
        assert_eq!(text.parse::<ObjectAddr>().unwrap().to_string(), text);
    }
    for text in [r#"provider["example.com:8443/a/b"]"#, r#"module.m.provider["registry.opentofu.org/a/b"].by["eu"]"#] {
        assert_eq!(text.parse::<ProviderInstance>().unwrap().to_string(), text);
    }
}

#[test]
fn keys_are_quoted_as_in_the_language() {
    for (key, quoted) in [
        ("", r#""""#),
        ("say \"hi\"\\", r#""say \"hi\"\\""#),
        ("${x} %{y} $$ $${z}", r#""$${x} %%{y} $$ $$${z}""#),
        ("日本\n語", r#""日本\n語""#),
        ("\u{1b}[0m\u{200b}", r#""\u001b[0m\u200b""#),
    ] {
        let addr = InstanceAddr { key: InstanceKey::Str(key.into()), .."a.b".parse().unwrap() };
        assert_eq!(addr.to_string(), format!("a.b[{quoted}]"));
        assert_eq!(addr.to_string().parse(), Ok(addr));
    }
}

#[test]
fn what_is_no_address_is_refused() {
    for text in
        ["", "a", "a.", "a.b.c", "a[0].b", "a.b[", "a.b[-1]", "a.b[\"x]", "a.b[\"\\u12\"]", "data.a", "module", "1.b"]
    {
        assert!(text.parse::<TargetAddr>().is_err(), "{text}");
    }
    for text in ["", "a/b/c/d", "../a/b", "a/..", "a/b_c", "host:port/a/b"] {
        assert!(text.parse::<ProviderSource>().is_err(), "{text}");
    }
}

#[test]
fn a_target_without_its_last_key_holds_every_instance() {
    let instance = r#"module.m[0].module.n["k"].a.b[1]"#.parse().unwrap();
    let holds = |target: &str| target.parse::<TargetAddr>().unwrap().contains(&instance);

    assert!(
        ["module.m", "module.m[0]", "module.m[0].module.n", r#"module.m[0].module.n["k"].a.b"#].into_iter().all(holds)
    );
    assert!(
        !["module.m[1]", "module.n", "module.m.module.n", "a.b", r#"module.m[0].module.n["k"].a.b[0]"#]
            .into_iter()
            .any(holds)
    );
}
