//! Generated crates compile without a warning, and programs that misuse them do not compile.
//!
//! The crates are only checked, in one target directory that outlives the tests. None of them needs the engine.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use terrane_codegen::{Package, Request};
use terrane_run::model::value::{Str, Type};
use terrane_run::model::{Attribute, Block, Constraints, Mode, Nested, Nesting, ProviderSchema, Schema};

use crate::support::Sandbox;

const SDK: &str = env!("CARGO_MANIFEST_DIR");

fn generate(sandbox: &Sandbox, name: &str, provider_schema: &dyn ProviderSchema, mut request: Request) {
    let mut package = Package::new(name);
    (package.sdk_path, request.descriptions) = (Some(SDK.into()), true);
    let warnings =
        terrane_codegen::generate(provider_schema, &request).unwrap().write(&sandbox.path(name), &package).unwrap();
    assert_eq!(warnings.to_string(), "");
}

/// Runs Cargo in a workspace of the crates in `sandbox`, and gives what it prints.
fn cargo(sandbox: &Sandbox, line: &str) -> (bool, String) {
    let target = concat!(env!("CARGO_TARGET_TMPDIR"), "/generated");
    let crates =
        fs::read_dir(sandbox.path("")).unwrap().map(Result::unwrap).filter(|it| it.path().join("src").is_dir());
    let members = Vec::from_iter(crates.map(|it| it.file_name()));
    fs::write(sandbox.path("Cargo.toml"), format!("[workspace]\nresolver = \"3\"\nmembers = {members:?}\n")).unwrap();
    fs::copy(Path::new(SDK).join("../../Cargo.lock"), sandbox.path("Cargo.lock")).unwrap();
    let mut command = Command::new(env!("CARGO"));
    command.args(line.split(' ')).current_dir(sandbox.path("")).env("CARGO_NET_OFFLINE", "true");
    command.env("CARGO_TARGET_DIR", target).env("CARGO_BUILD_BUILD_DIR", target).env("CARGO_INCREMENTAL", "0");
    let ran = command.env("RUSTDOCFLAGS", "-Dwarnings").output().unwrap();
    (ran.status.success(), String::from_utf8([ran.stdout, ran.stderr].concat()).unwrap())
}

#[track_caller]
fn succeeds(sandbox: &Sandbox, line: &str) -> String {
    let (is_success, said) = cargo(sandbox, line);
    assert!(is_success && !said.contains("warning: "), "{said}");
    said
}

/// A library with the source `text`, which uses the SDK and the crate `name` at `path`.
fn user(sandbox: &Sandbox, text: &str, name: &str, path: &Path) {
    fs::create_dir_all(sandbox.path("user/src")).unwrap();
    fs::write(sandbox.path("user/src/lib.rs"), text).unwrap();
    let head = "[package]\nname = \"user\"\nedition = \"2024\"\n[dependencies]";
    fs::write(sandbox.path("user/Cargo.toml"), format!("{head}\nterrane-sdk.path = {SDK:?}\n{name}.path = {path:?}\n"))
        .unwrap();
}

#[tokio::test]
async fn crates_of_real_providers_have_no_warnings_and_need_no_engine() {
    let sandbox = Sandbox::new();
    let runner = sandbox.runner();
    let aws = [
        "vpc",
        "instance",
        "s3_bucket*",
        "iam_policy_document",
        "lambda_function",
        "wafv2_rule_group",
        "bedrockagent_agent",
    ];
    for (name, only) in [("random", &[][..]), ("tls", &[]), ("kubernetes", &[]), ("aws", &aws)] {
        let source = name.parse().unwrap();
        let (version, provider_schema) = runner.provider_schema(&source, &Constraints::default()).await.unwrap();
        let mut request = Request::new(source, version);
        request.only = only.iter().map(ToString::to_string).collect();
        generate(&sandbox, name, &*provider_schema, request);
    }
    runner.shutdown().await;

    succeeds(&sandbox, "clippy -- -Dwarnings -Dmissing-docs");
    succeeds(&sandbox, "doc --no-deps -p random -p tls");
    succeeds(&sandbox, "fmt --check");
    let tree = succeeds(&sandbox, "tree --prefix=none --format={lib}");
    let libraries: BTreeSet<_> = tree.split_whitespace().collect();
    assert!(libraries.contains("terrane_sdk"), "{tree}");
    assert!(["tonic", "kube", "tokio", "terrane_engine"].iter().all(|heavy| !libraries.contains(heavy)), "{tree}");
}

/// A made-up provider with names and shapes that are awkward in Rust.
struct Awkward;

impl Awkward {
    fn block() -> Block {
        let text = || Attribute::optional(Type::String);
        let leaf = || Block::of([("type", text()), ("map", text()), ("new", text()), ("secret", text())]);
        let names = "self crate fn gen clone urn builder register a_b a-b A_B 1st a__b größe _ into to_string len add";
        let mut all: BTreeMap<Str, _> = names.split(' ').map(|name| (name.into(), text())).collect();
        let mut described = Attribute::required(Type::Dynamic);
        described.description.text = "- [a] <b>\r\n```\nnot rust\n```\n\n    code \u{202e} ` *x* [^1] ~~~ # y".into();
        let pair = Type::tuple([Type::String, Type::Number]);
        let grid = Type::map(Type::list(Type::set(Type::object([("loop", Type::Bool)]))));
        let nested = |nesting| Attribute { optional: true, ..Attribute::nesting(Nested::new(nesting, leaf())) };
        all.extend([
            ("type".into(), described),
            ("pair".into(), Attribute::optional(pair)),
            ("grid".into(), Attribute::optional(grid)),
            ("one".into(), nested(Nesting::Single)),
            ("by_name".into(), nested(Nesting::Map)),
            ("token".into(), Attribute { write_only: true, deprecated: true, ..text() }),
        ]);
        let single = |block| Nested { max_items: 1, ..Nested::new(Nesting::List, block) };
        let around = |name: &str, inner| Block::new(BTreeMap::new(), [(name.into(), single(inner))].into());
        let names = "string vec self_ mod sdk generated option result str bool thing thing_builder x x_fields core std";
        let mut blocks: BTreeMap<Str, _> = names.split(' ').map(|it| (it.into(), single(around(it, leaf())))).collect();
        blocks.insert("deep".into(), single((0..30).fold(leaf(), |inner, _| around("deep", inner))));
        blocks.insert("empty".into(), Nested::new(Nesting::Group, Block::default()));
        Block::new(all, blocks)
    }
}

impl ProviderSchema for Awkward {
    fn provider(&self) -> Arc<Schema> {
        Arc::new(Schema { version: 0, block: Self::block() })
    }

    fn resource(&self, _mode: Mode, _kind: &str) -> Option<Arc<Schema>> {
        Some(self.provider())
    }

    fn type_names(&self, _mode: Mode) -> Vec<Str> {
        "odd odd_data odd_lib odd_main odd_provider odd_self odd_string odd_thing odd_type thing"
            .split(' ')
            .map(Str::from)
            .collect()
    }
}

#[test]
fn awkward_names_and_shapes_give_a_crate_that_can_be_used() {
    let sandbox = Sandbox::new();
    generate(&sandbox, "odd", &Awkward, Request::new("odd".parse().unwrap(), Some("1.0.0".parse().unwrap())));
    user(&sandbox, include_str!("crates/awkward.rs"), "odd", &sandbox.path("odd"));

    succeeds(&sandbox, "clippy -- -Dwarnings");
    succeeds(&sandbox, "doc --no-deps -p odd");
}

#[test]
fn a_missing_argument_or_a_wrong_type_does_not_compile() {
    let (sandbox, source) = (Sandbox::new(), include_str!("crates/misuse.rs"));
    user(&sandbox, source, "terrane-gke", &Path::new(SDK).join("../terrane-gke"));

    let (_, said) = cargo(&sandbox, "check --message-format=short");

    let errors = said.lines().filter_map(|line| {
        let (place, rest) = line.strip_prefix("user/src/lib.rs:")?.split_once(": error[")?;
        Some((place.split_once(':')?.0.parse().ok()?, rest.split_once(']')?.0))
    });
    let marks = (1..).zip(source.lines()).filter_map(|(line, text)| Some((line, text.split_once("// error ")?.1)));
    let marks = marks.flat_map(|(line, codes)| codes.split(' ').map(move |code| (line, code)));
    assert_eq!(BTreeSet::<(u32, _)>::from_iter(errors), BTreeSet::from_iter(marks), "{said}");
    assert!(said.contains("`&str` cannot be given where `f64` is wanted"), "{said}");
}
