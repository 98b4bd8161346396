//! Matches `import` blocks to the instances of a resource.

use std::collections::BTreeMap;
use std::sync::Arc;

use terrane_model::value::{Type, Value};
use terrane_model::{Code, Diagnostic, Diagnostics, ImportBy, Instance, NodeId, Phase, TargetAddr};

use super::expansion::Each;
use super::outline::ROOT;
use super::place::Place;
use super::walk::HclEvaluator;
use crate::config::{Import, ImportSource};
use crate::syntax::Expr;

impl HclEvaluator {
    /// Gives each of `instances` the id or identity that one of `imports` has for it.
    pub(super) fn assign_imports(
        &self,
        node: NodeId,
        imports: &[Arc<Import>],
        instances: &mut [Instance],
    ) -> Result<(), Diagnostics> {
        if imports.is_empty() || self.phase == Phase::Apply {
            return Ok(());
        }
        let Some(root) = self.frames(ROOT).next() else { return Ok(()) };
        let mut targets: BTreeMap<_, _> = instances
            .iter_mut()
            .map(|instance| (TargetAddr::from(instance.addr.clone()), &mut instance.import))
            .collect();
        for import in imports {
            let entries = match &import.for_each {
                Some(expr) => self.place(root, &Each::Single).for_each(expr, true)?,
                None => Each::only(Each::Single),
            };
            for each in entries.values() {
                let place = self.place(root, each);
                let by = match &import.source {
                    ImportSource::Id(expr) => import_id(expr, &place)?.map(ImportBy::Id),
                    ImportSource::Identity(expr) => self.import_identity(node, expr, &place)?.map(ImportBy::Identity),
                };
                let Some(by) = by else { continue };
                let to = import.to.resolve(|key| place.evaluate(key))?;
                let (summary, detail) = match targets.get_mut(&to).map(|slot| slot.replace(by)) {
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
        for by in targets.into_values() {
            by.take_if(|by| matches!(by, ImportBy::Id(id) if id.is_empty()));
        }
        Ok(())
    }

    /// The identity by which to import into the block `node`. While validating it is only checked.
    fn import_identity(&self, node: NodeId, expr: &Expr, place: &Place<'_>) -> Result<Option<Value>, Diagnostics> {
        let invalid = |complaint: String| {
            let detail = format!("The import identity {complaint}.");
            Err(Diagnostic::error("Invalid import identity argument", detail).at(expr.span()).into())
        };
        let outline = &self.program.outline;
        let Some(resource) = outline[node].resource() else { return Ok(None) };
        let Some(provider) = outline.provider(resource.provider) else { return Ok(None) };
        let type_name = &resource.addr.resource.type_name;
        let Some(schema) = self.eval_context.provider_schema(provider)?.identity(type_name) else {
            return invalid(format!("cannot be used, as {type_name} has no identity schema. Give the object's `id`"));
        };
        let given = place.evaluate(expr)?;
        if !given.deep_marks().is_empty() {
            return invalid("is shown and stored, so it cannot be sensitive or ephemeral".to_owned());
        }
        if !given.is_wholly_known() && self.phase != Phase::Validate {
            return Err(not_known("identity", expr));
        }
        if !given.is_known() {
            return Ok(None);
        }
        let Some(entries) = given.entries() else { return invalid("must be an object".to_owned()) };
        let attributes = &schema.block.attributes;
        // A misspelt `region` that was dropped could import an object from another one.
        if let Some(name) = entries.keys().find(|name| !attributes.contains_key(*name)) {
            let known = attributes.keys().map(|name| &**name).collect::<Vec<_>>().join(", ");
            return invalid(format!("of {type_name} has no attribute named {name:?}, only {known}"));
        }
        let mut identity = BTreeMap::new();
        for (name, attribute) in attributes {
            match entries.get(name).unwrap_or(&Value::null(Type::Dynamic)).convert(&attribute.ty) {
                Ok(value) if value.is_null() && attribute.required => return invalid(format!("must set {name:?}")),
                Ok(value) => identity.insert(name.clone(), value),
                Err(error) => return invalid(format!("has an unsuitable {name:?}: {error}")),
            };
        }
        Ok((self.phase != Phase::Validate).then(|| Value::object(identity)))
    }
}

/// The error for the argument `name` of an import, whose value `expr` is not known.
fn not_known(name: &str, expr: &Expr) -> Diagnostics {
    let detail = format!(
        "The import {name} depends on attributes that cannot be determined until apply, but is needed for the plan."
    );
    Diagnostic::error(format!("Invalid import {name} argument"), detail)
        .at(expr.span())
        .with_code(Code::UnknownArgument)
        .into()
}

/// The id to import. While validating it is only checked.
fn import_id(expr: &Expr, place: &Place<'_>) -> Result<Option<String>, Diagnostics> {
    let complaint = match place.evaluate(expr)?.convert(&Type::String) {
        Err(error) => format!("is unsuitable: {error}"),
        Ok(id) if id.is_null() => "cannot be null".to_owned(),
        Ok(id) if !id.marks().is_empty() => "is shown and stored, so it cannot be sensitive or ephemeral".to_owned(),
        Ok(_) if place.walk.phase == Phase::Validate => return Ok(None),
        Ok(id) if id.is_known() => return Ok(id.as_str().map(str::to_owned)),
        Ok(_) => return Err(not_known("id", expr)),
    };
    Err(Diagnostic::error("Invalid import id argument", format!("The import id {complaint}.")).at(expr.span()).into())
}
