//! One call of `RunFunction`.

use std::collections::BTreeMap;

use prost::Message;
use sha2::{Digest, Sha256};
use terrane_select::{Input, Match, Query, Requirement, queries};

use crate::proto::selection_value::{List, ListValue, ObjectValue, Struct};
use crate::proto::{
    self, Capability, Duration, MatchLabels, Requirements, Resource, ResourceSelector, ResponseMeta,
    RunFunctionRequest, RunFunctionResponse, SelectionValue, Severity, Target, resource_selector,
};
use crate::wire::Wire;

/// How long Crossplane may reuse a response.
const TTL: Duration = Duration { seconds: 60 };

#[derive(Debug, thiserror::Error)]
enum Fatal {
    #[error("the step's input cannot be read: it is malformed, too deeply nested, or has a number that is not finite")]
    Undecodable,
    #[error(transparent)]
    Selection(#[from] terrane_select::Error),
}

/// Answers a request. What earlier steps left in `desired` and `context` is passed on, whatever happens.
pub(crate) fn run(mut request: RunFunctionRequest) -> RunFunctionResponse {
    let tag = request.meta.as_ref().map_or("", |meta| &meta.tag).to_owned();
    let mut response =
        RunFunctionResponse { desired: request.desired.take(), context: request.context.take(), ..<_>::default() };
    match add_selection(&request, &mut response) {
        Ok(selected) => tracing::debug!(tag, selected, "answered a call"),
        Err(fatal) => {
            let message = fatal.to_string();
            tracing::debug!(tag, fatal = message, "answered a call");
            response.results.push(proto::Result {
                severity: Severity::Fatal.into(),
                message,
                target: Some(Target::Composite.into()),
            });
        }
    }
    response.meta = Some(ResponseMeta { tag, ttl: Some(TTL) });
    response
}

/// Adds the requirements and, once all are answered, the selection. Says whether it got that far.
fn add_selection(request: &RunFunctionRequest, response: &mut RunFunctionResponse) -> Result<bool, Fatal> {
    let spec = Input::from_json(Wire::Map(&request.input).to_json().ok_or(Fatal::Undecodable)?)?.spec;
    let composite = request.observed.as_ref().and_then(|observed| observed.composite.as_ref());
    let composite = Wire::Map(composite.map_or(&[], |composite| &composite.resource));
    let queries = queries(&spec.extra_resources, spec.policy.resolution, composite)?;
    response.requirements = requirements(request, &queries);

    let Some(all_fetched) = queries.iter().map(|query| fetched(request, query)).collect::<Option<Vec<_>>>() else {
        return Ok(false);
    };
    let mut fields = BTreeMap::new();
    for (query, found) in queries.iter().zip(all_fetched) {
        if let Some(items) = query.select_by(found, |item| Wire::Map(&item.resource))? {
            let values = items.iter().map(|item| ObjectValue { struct_value: Some(item.resource.clone()) }).collect();
            fields.insert(query.name().to_owned(), ListValue { list_value: Some(List { values }) });
        }
    }
    if response.requirements.is_some() {
        let selection = SelectionValue { struct_value: Some(Struct { fields }) }.encode_to_vec();
        response.context.get_or_insert_default().fields.insert(spec.context.key, selection.into());
    }
    Ok(true)
}

/// What Crossplane found for a query. `None` if it has not looked yet, which is not the same as finding nothing.
fn fetched<'a>(request: &'a RunFunctionRequest, query: &Query<'_>) -> Option<&'a [Resource]> {
    let Some((name, _)) = named_selector(query) else { return Some(&[]) };
    let fetched = request.required_resources.get(&name).or_else(|| request.extra_resources.get(&name));
    fetched.map(|fetched| fetched.items.as_slice())
}

/// The resources that Crossplane is asked to fetch, or `None` if there are none.
fn requirements(request: &RunFunctionRequest, queries: &[Query<'_>]) -> Option<Requirements> {
    let resources: BTreeMap<_, _> = queries.iter().filter_map(named_selector).collect();
    // Crossplane 1 and 2.0 look alike to a function, and the first reads only the older field.
    let newer = i32::from(Capability::RequiredResources);
    let knows_newer = request.meta.as_ref().is_some_and(|meta| meta.capabilities.contains(&newer));
    let extra_resources = if knows_newer { BTreeMap::new() } else { resources.clone() };
    (!resources.is_empty()).then_some(Requirements { extra_resources, resources })
}

/// The selector of a query, and the name of its requirement.
///
/// The name has a digest of the selector in it. Crossplane seeds a first call with what it fetched for the selectors of
/// an earlier reconcile, and only the name tells whether that is still what is wanted.
fn named_selector(query: &Query<'_>) -> Option<(String, ResourceSelector)> {
    let selector = selector(query.requirement()?.clone());
    let digest = Sha256::digest(selector.encode_to_vec());
    Some((format!("{}-{}", query.name(), hex::encode(&digest[..8])), selector))
}

fn selector(Requirement { api_version, kind, namespace, matching }: Requirement) -> ResourceSelector {
    let matching = Some(match matching {
        Match::Name(name) => resource_selector::Match::MatchName(name),
        Match::Labels(labels) => resource_selector::Match::MatchLabels(MatchLabels { labels }),
    });
    ResourceSelector { api_version, kind, namespace, r#match: matching }
}
