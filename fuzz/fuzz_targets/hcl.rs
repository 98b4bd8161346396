//! The native syntax: a file is refused with a reason, or loads, and `fmt` keeps its meaning.

#![no_main]

use terrane_fuzz::{check_refusal, load};
use terrane_hcl::syntax::{self, Body, Item};
use terrane_model::Source;
use terrane_model::value::Value;

/// Each name in `body`, in order, with its value if it is an argument with a constant one.
fn meaning(body: &Body) -> Vec<(String, Option<Value>)> {
    let of_item = |item: &Item| match item {
        Item::Attribute(attribute) => vec![(attribute.name.to_string(), attribute.value.constant().ok())],
        Item::Block(block) => {
            let header = [&block.kind].into_iter().chain(&block.labels);
            header.map(|name| (name.to_string(), None)).chain(meaning(&block.body)).collect()
        }
        other => panic!("the native syntax gave {other:?}"),
    };
    body.items().iter().flat_map(of_item).collect()
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let source = Source::new("main.tf", text);
    let body = match syntax::parse(&source) {
        Ok(body) => body,
        Err(problems) => return check_refusal(&problems),
    };
    load("main.tf", text);

    let formatted = syntax::format(&source).expect("what parses can be formatted");
    let again = syntax::parse(&Source::new("main.tf", formatted)).expect("what is formatted parses");
    // Old spellings of a variable's type, such as `"list"`, are rewritten on purpose.
    let comparable = |body| meaning(body).into_iter().filter(|(name, _)| name != "type").collect::<Vec<_>>();
    assert_eq!(comparable(&body), comparable(&again));
});
