//! How providers name their objects. From that, users are told how to find and import the object of a create that was
//! interrupted.

use std::collections::BTreeMap;

use terrane_engine::CreateHints;
use terrane_model::value::Value;
use terrane_model::{Change, Interrupted, ProviderSource};

use crate::names;

/// The attributes by which providers commonly name and place an object.
const CLUES: [&str; 11] = [
    "id",
    "name",
    "bucket",
    "identifier",
    "project",
    "resource_group_name",
    "location",
    "zone",
    "region",
    "cluster",
    "instance",
];
const LONGEST_CLUE: usize = 256;

/// Suggests an `import` block, with an id that is guessed from the habits of the common providers.
pub struct ImportHints;

impl CreateHints for ImportHints {
    fn clues(&self, planned: &Value) -> BTreeMap<String, String> {
        let clue = |key: &str| {
            let value = planned.get(key).filter(|value| (planned.marks() | value.marks()).is_empty())?;
            let text = value.as_str().filter(|text| (1..=LONGEST_CLUE).contains(&text.len()))?;
            Some((key.to_owned(), text.to_owned()))
        };
        CLUES.into_iter().filter_map(clue).collect()
    }

    fn explain(&self, begun: &Interrupted, change: Option<&Change>) -> String {
        let addr = &begun.object.instance;
        let clues: Vec<_> = begun.clues.iter().map(|(key, value)| format!("{key} = {}", literal(value))).collect();
        let clues = if clues.is_empty() { String::new() } else { format!(" It would have {}.", clues.join(", ")) };
        if change.is_some_and(|change| change.provider.addr.source == ProviderSource::kubernetes()) {
            format!(
                "An earlier run ended while it was creating {addr}. If the object exists, this plan's apply adopts it."
            )
        } else if begun.replaces {
            format!(
                "An earlier run ended while it was creating a replacement for {addr}, so the new object may exist beside \
             the one in the state.{clues} Compare their ids, as another tool may have adopted it since. If it is not \
             the state's object, delete it by hand."
            )
        } else {
            let (id, caveat) = match likely_id(begun) {
                Some(id) => (literal(&id), "The id is a guess: the provider's documentation gives its form."),
                None => ("\"...\"".into(), "The provider's documentation gives the form of the id."),
            };
            format!(
                "An earlier run ended while it was creating {addr}, so the object may exist without being in the \
             state.{clues} If it does, adopt it before you apply:\n\n  import {{\n    to = {addr}\n    id = {id}\n  \
             }}\n\n{caveat}"
            )
        }
    }

    fn keeps_name(&self, replacement: &Change) -> bool {
        names::is_kept_by(replacement)
    }
}

/// The protocol does not say what an import id looks like, so this goes by the providers' habits.
fn likely_id(begun: &Interrupted) -> Option<String> {
    let first = |keys: &[&str]| keys.iter().find_map(|key| begun.clues.get(*key).cloned());
    let kind = &begun.object.instance.resource.type_name;
    first(&["id"]).or_else(|| match kind.split('_').next() {
        Some("google") => {
            let name = first(&["name"])?;
            // A bucket has a location, but its id does not.
            let place = if kind.starts_with("google_storage_") { None } else { first(&["location", "zone", "region"]) };
            let path = [first(&["project"]), place, first(&["cluster", "instance"]), Some(name)];
            Some(path.into_iter().flatten().collect::<Vec<_>>().join("/"))
        }
        // Their ids begin with a subscription, which no attribute holds.
        Some("azurerm") => None,
        _ => first(&["name", "bucket", "identifier"]),
    })
}

/// `text` as a string of HCL.
fn literal(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace("${", "$${").replace("%{", "%%{")
}

#[cfg(test)]
mod tests {
    use terrane_model::value::Marks;
    use terrane_model::{Operation, OperationId};

    use super::*;

    fn begun(address: &str, planned: &[(&str, &str)]) -> Interrupted {
        let mut begun = Interrupted::new(OperationId(1), address.parse().unwrap(), Operation::Create);
        begun.clues = ImportHints.clues(&Value::object(planned.iter().map(|(name, text)| (*name, (*text).into()))));
        begun
    }

    #[test]
    fn the_import_block_has_the_id_that_the_provider_is_likely_to_want() {
        let placed = [("project", "p"), ("location", "eu"), ("name", "main")];
        for (address, planned, id) in [
            ("thing.cluster", &[("name", "${a}")][..], "$${a}"),
            ("google_container_cluster.main", &placed, "p/eu/main"),
            ("google_storage_bucket.main", &placed, "p/main"),
            ("azurerm_resource_group.main", &placed, "..."),
        ] {
            let text = ImportHints.explain(&begun(address, planned), None);
            assert!(text.contains(&format!("to = {address}\n    id = \"{id}\"")), "{text}");
        }
    }

    #[test]
    fn a_replacement_gets_no_import_block_as_its_address_is_taken() {
        let mut begun = begun("thing.server", &[("name", "web")]);
        begun.replaces = true;

        let text = ImportHints.explain(&begun, None);

        assert!(text.contains("a replacement for thing.server") && !text.contains("import {"), "{text}");
    }

    #[test]
    fn a_sensitive_name_is_no_clue() {
        let planned = Value::object([("name", Value::string("secret").with_marks(Marks::SENSITIVE))]);
        assert_eq!(ImportHints.clues(&planned), BTreeMap::new());
    }
}
