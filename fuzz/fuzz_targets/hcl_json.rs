//! The JSON syntax: what it accepts is JSON, and is refused with a reason or loads.

#![no_main]

use serde::de::IgnoredAny;
use terrane_fuzz::{check_refusal, load};
use terrane_hcl::syntax;
use terrane_model::Source;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Err(problems) = syntax::parse(&Source::new("main.tf.json", text)) {
        return check_refusal(&problems);
    }
    serde_json::from_str::<IgnoredAny>(text.trim_start_matches('\u{feff}')).expect("serde_json accepts it too");
    load("main.tf.json", text);
});
