//! Guesses whether the two objects of a replacement have one name. The protocol does not say which attribute is a name.

use terrane_model::Change;
use terrane_model::value::{Step, Value};

/// The attributes that name an object even if its id does not show it.
const NAMES: [&str; 5] = ["name", "identifier", "filename", "path", "key"];

/// Whether the object has names, and none of them changes.
pub(crate) fn is_kept_by(Change { before, after, replace_paths, .. }: &Change) -> bool {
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

#[cfg(test)]
mod tests {
    use terrane_model::value::{Path, Type};
    use terrane_model::{Action, ProviderAddr, ProviderSource};

    use super::*;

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
            ("a database", &[("id", "db-X7", "?"), ("identifier", "shop", "shop")], true),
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
            assert_eq!(is_kept_by(&replacement(attributes)), keeps, "{why}");
        }
    }
}
