//! How providers name their objects. From that, users are told how to find and import the object of a create that was
//! interrupted.

use std::collections::BTreeMap;

use terrane_engine::CreateHints;
use terrane_model::value::{Step, Value};
use terrane_model::{Change, Interrupted, ProviderSource};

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
/// The attributes that name an object even if its id does not show it.
const NAMES: [&str; 4] = ["name", "filename", "path", "key"];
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

    fn keeps_name(&self, Change { before, after, replace_paths, .. }: &Change) -> bool {
        let metadata = |object: &Value| object.get("metadata")?.elements()?.first().cloned();
        let (before, after) = metadata(before).zip(metadata(after)).unwrap_or_else(|| (before.clone(), after.clone()));
        let id = before.get("id").and_then(Value::as_str).unwrap_or_default();
        let is_forcing = |key: &str| {
            replace_paths
                .iter()
                .flat_map(|path| path.iter())
                .any(|it| matches!(it, Step::Attribute(name) if **name == *key))
        };
        let verdicts = before.entries().into_iter().flatten().filter_map(|(key, old)| {
            let old = old.as_str().filter(|text| !text.is_empty())?;
            let is_in_id = id.strip_suffix(old).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'));
            let new = after.get(key).filter(|_| is_in_id || NAMES.contains(&&**key))?;
            // A name that is configured and not known yet may turn out the same. One that the provider makes up will not.
            if new.is_known() { Some(new.as_str() == Some(old)) } else { is_forcing(key).then_some(true) }
        });
        verdicts.reduce(|all, one| all && one).unwrap_or(false)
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
    use terrane_model::value::{Marks, Path, Type};
    use terrane_model::{Action, Operation, OperationId, ProviderAddr};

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

    /// `?` is a value that is not known, and `!` one that also forces the replacement.
    fn replacement(attributes: &[(&str, &str, &str)]) -> Change {
        let new = |text: &str| if ["?", "!"].contains(&text) { Value::unknown(Type::String) } else { text.into() };
        let before = Value::object(attributes.iter().map(|(key, old, _)| (*key, (*old).into())));
        let after = Value::object(attributes.iter().map(|(key, _, text)| (*key, new(text))));
        let forcing = attributes.iter().filter(|it| it.2 == "!").map(|it| Path(vec![Step::Attribute(it.0.into())]));
        let provider = ProviderAddr::default_for(ProviderSource::implied("any")).into();
        Change { replace_paths: forcing.collect(), ..Change::new(Action::Create, provider, before, after) }
    }

    #[test]
    fn a_replacement_keeps_its_name_unless_one_of_its_names_changes() {
        for (why, attributes, keeps) in [
            ("a cluster", &[("id", "p/eu/main", "?"), ("name", "main", "main"), ("network", "a", "b")][..], true),
            ("renamed", &[("id", "p/eu/main", "?"), ("name", "main", "next")], false),
            ("a file", &[("id", "da39a3", "?"), ("filename", "a.txt", "a.txt"), ("content", "a", "b")], true),
            (
                "named as its id",
                &[("id", "logs", "?"), ("bucket", "logs", "logs"), ("arn", "arn:s3:::/logs", "?")],
                true,
            ),
            ("a name that may stay", &[("id", "x", "?"), ("name", "web", "!")], true),
            ("a name from a prefix", &[("id", "web-1", "?"), ("name", "web-1", "?")], false),
            ("a network", &[("id", "vpc-1", "?"), ("cidr_block", "10.0.0.0/16", "10.1.0.0/16")], false),
        ] {
            assert_eq!(ImportHints.keeps_name(&replacement(attributes)), keeps, "{why}");
        }
    }

    #[test]
    fn a_sensitive_name_is_no_clue() {
        let planned = Value::object([("name", Value::string("secret").with_marks(Marks::SENSITIVE))]);
        assert_eq!(ImportHints.clues(&planned), BTreeMap::new());
    }
}
