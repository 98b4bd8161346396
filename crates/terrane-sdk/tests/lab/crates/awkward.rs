//! Uses the crate of the awkward provider by the names that the generator promises.

use odd::thing::{ByName, Deep, Empty, Grid, One, String_, Thing_, deep, string};
use terrane_sdk::prelude::*;

pub fn infra(cx: &mut Context) -> Output<(String, String, bool, String)> {
    let thing = odd::Thing::builder(value!({ "any": [1, "two"] }))
        .self_("a")
        .r#fn("b")
        .clone_("c")
        .a_b("the plain name keeps its own")
        .n1st("d")
        .pair(("e", 1))
        .grid([("row", [[Grid::new().r#loop(true)]])])
        .one(One::new().r#type("f").new_("g"))
        .by_name([("h", ByName::new())])
        .string(String_::new().string(string::String_::new()))
        .thing(Thing_::new())
        .deep(Deep::new().deep(deep::Deep::new()))
        .empty(Empty::new())
        .register(cx, "it");
    odd::data::Type::builder(1).lookup(cx, "it");
    odd::Provider_::builder(true).register(cx, "it");
    all((thing.urn_(), thing.one().map_(), thing.grid().get("row").at(0).at(0).r#loop(), thing.one().secret()))
}
