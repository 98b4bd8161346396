//! Lets users name a resource by the id that its front end gives it, as a Spec does, wherever they can give an address.

use std::str::FromStr;

use terrane_model::{AddressError, Diagnostic, Diagnostics, PlanOptions, ResourceAddr, State};

use crate::front_ends::FRONT_ENDS;

/// Reads an address, or an id. An id only suggests its resource's type: see [`correct_type`].
pub fn parse_address<A: FromStr<Err = AddressError>>(text: &str) -> Result<A, AddressError> {
    text.parse().or_else(|error| {
        let likely = FRONT_ENDS.iter().find_map(|kind| kind.likely_address(text.trim()));
        likely.and_then(|address| address.to_string().parse().ok()).ok_or(error)
    })
}

/// The id that `resource` stands for, and the noun for its front end.
fn id_of(resource: &ResourceAddr) -> Option<(String, &'static str)> {
    FRONT_ENDS.iter().find_map(|kind| Some((kind.labels().id(resource)?, kind.noun())))
}

/// Gives the address of an id the type that the id has among the `known` resources. False if it is such an
/// address, and none has that id.
pub fn correct_type<'a>(resource: &mut ResourceAddr, known: impl IntoIterator<Item = &'a ResourceAddr>) -> bool {
    if id_of(resource).is_none() {
        return true;
    }
    let namesakes: Vec<_> = known.into_iter().filter(|other| other.name == resource.name).collect();
    if let Some(first) = namesakes.first()
        && !namesakes.contains(&&*resource)
    {
        resource.clone_from(first);
    }
    !namesakes.is_empty()
}

/// The resources of the objects in `state`.
pub fn resources_in(state: &State) -> impl Iterator<Item = &ResourceAddr> + Clone {
    state.objects.keys().map(|addr| &addr.instance.resource)
}

/// Corrects each address in `options`, and reports the ids that name nothing.
pub(crate) fn correct_options<'a>(
    options: &mut PlanOptions,
    known: impl Iterator<Item = &'a ResourceAddr> + Clone,
) -> Diagnostics {
    const SUMMARY: &str = "Unknown resource";
    let mut problems = Diagnostics::new();
    let missing = |resource: &mut ResourceAddr| {
        if correct_type(resource, known.clone()) {
            return None;
        }
        let (id, noun) = id_of(resource)?;
        Some(format!("Neither the {noun} nor the state has a resource with the id {id:?}."))
    };
    for (resource, _) in options.targets.iter_mut().filter_map(|target| target.resource.as_mut()) {
        problems.extend(missing(resource).map(|detail| Diagnostic::warning(SUMMARY, detail)));
    }
    // An unknown `-exclude` is an error, as the plan would include what was to be spared.
    for (resource, _) in options.excludes.iter_mut().filter_map(|target| target.resource.as_mut()) {
        problems.extend(missing(resource).map(|detail| Diagnostic::error(SUMMARY, detail)));
    }
    // The planner reports these if they name nothing.
    for instance in &mut options.replace {
        correct_type(&mut instance.resource, known.clone());
    }
    if let Some(imports) = &mut options.imports {
        let corrected = std::mem::take(imports).into_iter().map(|(mut instance, id)| {
            correct_type(&mut instance.resource, known.clone());
            (instance, id)
        });
        *imports = corrected.collect();
    }
    problems
}
