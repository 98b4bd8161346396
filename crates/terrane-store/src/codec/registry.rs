//! Renames a state's providers between OpenTofu's default registry and Terraform's.

use std::collections::BTreeSet;
use std::sync::Arc;

use terrane_model::{ProviderSource, State};

/// Moves the state's objects from Terraform's registry to the default one, as OpenTofu does when it takes a state over.
/// A provider stays if the configuration requires it with Terraform's host, which `is_required` tells.
pub fn migrate_to_default_registry(state: &mut State, is_required: impl Fn(&ProviderSource) -> bool) {
    for object in state.objects.values_mut() {
        let source = &object.provider.addr.source;
        if let Some(renamed) = source.in_default_registry()
            && !is_required(source)
        {
            Arc::make_mut(object).provider.addr.source = renamed;
        }
    }
}

/// The reverse. A provider that is `required` from both registries keeps both addresses.
pub(super) fn under_terraform_registry(state: &State, required: &BTreeSet<ProviderSource>) -> State {
    let mut state = state.clone();
    for object in state.objects.values_mut() {
        if let Some(renamed) = object.provider.addr.source.in_terraform_registry()
            && !required.contains(&renamed)
        {
            Arc::make_mut(object).provider.addr.source = renamed;
        }
    }
    state
}
