//! Which objects a reference to a resource block sees.
//!
//! As in OpenTofu, it sees those that will exist after the run, which need not be those that the block declares. A
//! partial run or a refresh creates no instance that it leaves out, and deletes none.

use std::collections::HashSet;

use terrane_model::value::Value;
use terrane_model::{InstanceAddr, ObjectAddr, PlanMode, PlanOptions, Schema, State};

/// An instance's object as `state` has it, without asking a provider. Unknown if it does not follow `schema`.
pub(crate) fn stored_value(state: &State, addr: &InstanceAddr, schema: &Schema) -> Option<Value> {
    let object = state.objects.get(&addr.current())?;
    Some(object.decode(schema).unwrap_or_else(|_| unknown(schema)))
}

/// The [`stored_value`] of each of `instances` that has one.
pub(crate) fn stored_values(
    state: &State,
    instances: Vec<&InstanceAddr>,
    schema: &Schema,
) -> impl Iterator<Item = (InstanceAddr, Value)> {
    instances.into_iter().filter_map(|addr| Some((addr.clone(), stored_value(state, addr, schema)?)))
}

pub(crate) fn unknown(schema: &Schema) -> Value {
    Value::unknown(schema.block.ty().clone())
}

/// What references see of a declared instance that has no object and gets none. In a destroy or an import it is unknown
/// instead of missing, so that `cluster[0].endpoint` in a provider's configuration is no error.
pub(crate) fn absent(options: &PlanOptions, schema: &Schema) -> Option<Value> {
    (options.mode == PlanMode::Destroy || options.imports.is_some()).then(|| unknown(schema))
}

/// Of a block's `stored` objects, those that it no longer declares, but that stay. In a destroy all of them count, as
/// providers are configured before anything is deleted.
pub(crate) fn undeclared<'a>(
    stored: impl IntoIterator<Item = &'a ObjectAddr>,
    declared: &HashSet<InstanceAddr>,
    mode: PlanMode,
    is_planned: impl Fn(&ObjectAddr) -> bool,
) -> Vec<&'a InstanceAddr> {
    let stays = |addr: &ObjectAddr| mode == PlanMode::Destroy || !is_planned(addr);
    let left = stored.into_iter().filter(|addr| addr.deposed.is_none() && !declared.contains(&addr.instance));
    left.filter(|addr| stays(addr)).map(|addr| &addr.instance).collect()
}
