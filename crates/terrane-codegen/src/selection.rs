//! Chooses the resource types to generate, and shortens their names.

use terrane_model::value::Str;
use terrane_model::{Diagnostic, Diagnostics, Mode, ProviderSchema};

use crate::Request;

pub(crate) struct Selection {
    pub(crate) resources: Vec<Chosen>,
    pub(crate) lookups: Vec<Chosen>,
}

pub(crate) struct Chosen {
    /// As the provider calls it.
    pub(crate) type_name: Str,
    /// What Rust's names are made from.
    pub(crate) short: String,
}

pub(crate) fn select(provider_schema: &dyn ProviderSchema, request: &Request) -> Result<Selection, Diagnostics> {
    // The types of google-beta begin with google_.
    let prefix = format!("{}_", request.source.name.split('-').next().unwrap_or_default());
    let fits =
        |pattern: &str, type_name: &str| matches(pattern, type_name) || matches(pattern, without(type_name, &prefix));
    let [resources, lookups] = [Mode::Managed, Mode::Data].map(|mode| {
        let mut type_names = provider_schema.type_names(mode);
        type_names
            .retain(|type_name| request.only.is_empty() || request.only.iter().any(|pattern| fits(pattern, type_name)));
        let chosen = |type_name: Str| Chosen {
            short: without(without(&type_name, &prefix), &request.strip_prefix).into(),
            type_name,
        };
        Vec::from_iter(type_names.into_iter().map(chosen))
    });
    let idle =
        request.only.iter().filter(|pattern| !resources.iter().chain(&lookups).any(|it| fits(pattern, &it.type_name)));
    let refusals = idle.map(|pattern| {
        let detail = format!(
            "{} has no resource type or data source like {pattern:?}. A pattern covers a whole name; * stands for any text.",
            request.source.short()
        );
        Diagnostic::error("Invalid resource type", detail)
    });
    refusals.collect::<Diagnostics>().into_result()?;
    Ok(Selection { resources, lookups })
}

/// `name` without `prefix`, unless nothing would be left.
fn without<'a>(name: &'a str, prefix: &str) -> &'a str {
    name.strip_prefix(prefix).filter(|rest| !rest.is_empty()).unwrap_or(name)
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((fixed, rest)) = pattern.split_once('*') else { return pattern == name };
    let Some(tail) = name.strip_prefix(fixed) else { return false };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let left = middle.split('*').try_fold(tail, |tail, part| Some(tail.split_once(part)?.1));
    left.is_some_and(|tail| tail.ends_with(last))
}
