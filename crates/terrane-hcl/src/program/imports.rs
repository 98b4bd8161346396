//! Matches `import` blocks to the instances of a resource.

use std::collections::BTreeMap;
use std::sync::Arc;

use terrane_model::value::Type;
use terrane_model::{Diagnostic, Diagnostics, Instance, Phase, TargetAddr};

use super::expansion::Each;
use super::outline::ROOT;
use super::place::Place;
use super::walk::HclEvaluator;
use crate::config::Import;

impl HclEvaluator {
    /// Gives each of `instances` the id that one of `imports` has for it.
    pub(super) fn assign_imports(
        &self,
        imports: &[Arc<Import>],
        instances: &mut [Instance],
    ) -> Result<(), Diagnostics> {
        if imports.is_empty() || self.phase == Phase::Apply {
            return Ok(());
        }
        let Some(root) = self.frames(ROOT).next() else { return Ok(()) };
        let mut targets: BTreeMap<_, _> = instances
            .iter_mut()
            .map(|instance| (TargetAddr::from(instance.addr.clone()), &mut instance.import_id))
            .collect();
        for import in imports {
            let entries = match &import.for_each {
                Some(expr) => self.place(root, &Each::Single).for_each(expr, true)?,
                None => Each::only(Each::Single),
            };
            for each in entries.values() {
                let place = self.place(root, each);
                let Some(id) = import_id(import, &place)? else { continue };
                let to = import.to.resolve(|key| place.evaluate(key))?;
                let (summary, detail) = match targets.get_mut(&to).map(|slot| slot.replace(id)) {
                    Some(None) => continue,
                    Some(Some(_)) => (
                        format!("Duplicate import configuration for \"{to}\""),
                        "An instance can be imported only once.".to_owned(),
                    ),
                    None => (
                        "Configuration for import target does not exist".to_owned(),
                        format!("The configuration does not declare the instance {to}. Check its count or for_each."),
                    ),
                };
                return Err(Diagnostic::error(summary, detail).at(&import.span).into());
            }
        }
        // An empty id imports nothing, so that a variable can switch the block off.
        for id in targets.into_values() {
            id.take_if(|id| id.is_empty());
        }
        Ok(())
    }
}

/// The id to import. While validating it is only checked.
fn import_id(import: &Import, place: &Place<'_>) -> Result<Option<String>, Diagnostics> {
    let complaint = match place.evaluate(&import.id)?.convert(&Type::String) {
        Err(error) => format!("is unsuitable: {error}"),
        Ok(id) if id.is_null() => "cannot be null".to_owned(),
        Ok(id) if !id.marks().is_empty() => "is shown and stored, so it cannot be sensitive or ephemeral".to_owned(),
        Ok(_) if place.walk.phase == Phase::Validate => return Ok(None),
        Ok(id) if id.is_known() => return Ok(id.as_str().map(str::to_owned)),
        Ok(_) => "depends on attributes that cannot be determined until apply, but is needed for the plan".to_owned(),
    };
    Err(Diagnostic::error("Invalid import id argument", format!("The import id {complaint}."))
        .at(import.id.span())
        .into())
}
