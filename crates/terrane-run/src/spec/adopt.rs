//! Takes over the state of a Kusion installation.

use std::collections::BTreeMap;
use std::sync::Arc;

use terrane_model::value::{Type, json};
use terrane_model::{Attributes, Diagnostic, Diagnostics, PlanOptions, Schemas, Source, State, StoredObject};
use terrane_spec::{Recorded, Release};

use super::{SpecFront, SpecOptions, with_ids};
use crate::runner::blocking;
use crate::{Locking, Project, Run, Runner};

impl Runner {
    /// Puts the objects of a Kusion release into the state, as their providers and their cluster find them now. It
    /// changes none of them. Returns the new state, and any warnings.
    pub async fn adopt(
        &self,
        release: Arc<Source>,
        options: SpecOptions,
        locking: Locking,
    ) -> Result<(State, Diagnostics), Diagnostics> {
        let context = self.context().clone();
        let read = move || {
            let Release { document, objects } = Release::parse(&release)?;
            Ok((Project::of_spec(&context, SpecFront::new(&context, document, options))?, objects))
        };
        let (project, objects) = blocking(read).await?;
        let mut run = self.begin(project, locking).await?;
        let mut problems = Diagnostics::new();
        let adopted = problems.absorb(self.refresh_recorded(&mut run, &objects).await);
        problems.extend(run.finish().await);
        let (state, warnings) = adopted.unwrap_or_default();
        problems.extend(warnings);
        with_ids(problems).into_result().map(|warnings| (state, warnings))
    }

    async fn refresh_recorded(&self, run: &mut Run, objects: &[Recorded]) -> Result<(State, Diagnostics), Diagnostics> {
        let schemas = self.providers.schemas(objects.iter().map(|object| object.provider.clone()).collect()).await?;
        if run.has_objects() {
            let detail =
                "A release can be adopted only into a state without objects. Use another directory or workspace.";
            return Err(Diagnostic::error("The state is not empty", detail).into());
        }
        for object in objects {
            run.starting_state().write(object.addr.current(), Some(Arc::new(stored(object, &schemas)?)));
        }
        let planned = run.plan(&PlanOptions::import(BTreeMap::new())).await;
        let mut warnings = planned.diagnostics.into_result()?;
        let Some(plan) = planned.value else { return Err(warnings) };
        warnings.extend(objects.iter().filter(|it| !plan.prior.objects.contains_key(&it.addr.current())).map(|it| {
            Diagnostic::warning("Object not found", format!("Kusion recorded {}, but it no longer exists.", it.addr))
        }));
        let applied = run.apply(&plan).await;
        warnings.extend(applied.diagnostics);
        Ok((applied.state, warnings.into_result()?))
    }
}

/// Kusion keeps no schema version. It is that of the pinned provider, which made the object: assuming zero, as Kusion
/// does, would run upgrades that change attributes.
fn stored(recorded: &Recorded, schemas: &Schemas) -> Result<StoredObject, Diagnostic> {
    let Recorded { addr, provider, attributes } = recorded;
    let refuse = |why: &str| Diagnostic::error("Cannot adopt an object", format!("{addr}: {why}."));
    let schema =
        schemas.schema(provider, &addr.resource).ok_or_else(|| refuse("its provider has no such resource type"))?;
    // Only a dynamic attribute is stored with its type. The provider reads the others as they are.
    let types = attributes.entries().into_iter().flatten().map(|(name, value)| {
        let dynamic = schema.block.attributes.get(name).is_some_and(|attribute| attribute.ty == Type::Dynamic);
        (name.clone(), if dynamic { Type::Dynamic } else { value.ty() })
    });
    let text = json::encode(attributes, &Type::object(types)).map_err(|error| refuse(&error.message))?;
    Ok(StoredObject {
        sensitive_paths: attributes.marked_paths().into_iter().map(|(path, _)| path).collect(),
        ..StoredObject::new(provider.clone().into(), schema.version, Attributes::Json(text.into()))
    })
}
