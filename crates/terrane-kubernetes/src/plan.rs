//! Plans an object by a server-side dry run.

use serde_json::Value as Json;
use terrane_model::value::{Path, Value};
use terrane_model::{Diagnostic, Diagnostics, Object, PlanRequest, PlanResponse, Severity};

use crate::api::{ApiError, MANAGER, Write};
use crate::apply::ApplyError;
use crate::discovery::Located;
use crate::forecast::Field;
use crate::identity::{Identity, Reference, namespace_of, split_version};
use crate::notes::{Notes, Origin};
use crate::provider::Cluster;
use crate::refusal::{self, explain};
use crate::resource::{self, Resource, content, to_value};
use crate::submit::{ATTEMPTS, Submission};
use crate::{cascade, manifest};

impl Cluster {
    pub(crate) async fn plan(
        &self,
        request: PlanRequest<'_>,
        warnings: &mut Diagnostics,
    ) -> Result<PlanResponse, Diagnostics> {
        let prior = Resource::of(&request.prior.value);
        // The plan's private data names the cluster, so that the apply can refuse any other.
        let notes = Notes { cluster: Some(self.id.clone()), ..Notes::decode(&request.prior.private)? };
        let response = |value| PlanResponse::from(Object { value, private: notes.encode(), identity: None });
        let Some(manifest) = request.config.get("manifest") else {
            let reason = match prior {
                Some(prior) => self.reason_to_forget(&prior, notes.origin).await?,
                None => None,
            };
            let forgets = reason.is_some();
            warnings.extend(reason);
            return Ok(PlanResponse { forgets, ..response(resource::absent()) });
        };
        if let Some(prior) = &prior {
            let identity = self.identify(&prior.reference()?).await?;
            let requires_replace = renamed(&identity, manifest);
            if request.replacing || !requires_replace.is_empty() {
                self.check_replacement(&identity, prior, notes.origin, !requires_replace.is_empty()).await?;
            }
            if !requires_replace.is_empty() {
                self.check_successor(manifest).await?;
                return Ok(PlanResponse { requires_replace, ..response(Resource::unchecked(manifest).into_value()) });
            }
        }
        let planned = self.plan_write(prior, manifest, &notes, request.replacing, warnings).await?;
        Ok(response(planned.into_value()))
    }

    /// Plans the create or the update of the object that `manifest` names, and notes that a resource describes it.
    async fn plan_write(
        &self,
        prior: Option<Resource>,
        manifest: &Value,
        notes: &Notes,
        replacing: bool,
        warnings: &mut Diagnostics,
    ) -> Result<Resource, Diagnostics> {
        let mut planned = Resource::unchecked(manifest);
        let Some(reference) = Reference::of(manifest) else { return Ok(planned) };
        let located = self.discovery.locate(&self.api, &reference).await;
        let located = located.map_err(|error| explain("plan", &reference.identity, &error))?;
        let identity = &located.as_ref().map_or(&reference, |located| &located.reference).identity;
        self.claimed.lock().insert(identity.clone());
        let first_time = !self.checked.lock().contains(identity);
        if let Some(located) = &located {
            planned.id = located.reference.id().into();
        }

        let untouched = notes.applied_version.is_some();
        let updated = if replacing { None } else { prior.as_ref() };
        match (&located, updated) {
            (None, _) if self.is_redefined(identity) => {}
            (None, _) if prior.is_some() => return Err(refusal::unserved(&reference).into()),
            // An operator that is applied first may yet install it.
            (None, _) if first_time => warnings.push(tentative(refusal::unserved(&reference))),
            // Nobody has written to it since this very manifest was applied.
            (Some(_), Some(prior)) if untouched && prior.manifest == *manifest => planned.object = prior.object.clone(),
            (Some(located), Some(prior)) if manifest.is_wholly_known() => {
                self.plan_update(located, prior, notes.manager(), &mut planned)
                    .await
                    .map_err(|failure| failure.explain(identity))?;
            }
            // A create is planned a second time just before its apply, which makes the same checks.
            (Some(located), None) if manifest.is_wholly_known() && first_time => {
                let found = self.check_create(located, manifest).await.unwrap_or_else(|f| f.explain(identity));
                let found = found.into_iter().filter(|one| !(replacing && refusal::blames_existing(one)));
                warnings.extend(found.collect::<Diagnostics>().into_result()?);
            }
            _ => {}
        }
        if identity.is_definition()
            && prior.is_none_or(|prior| prior.object != planned.object)
            && let Some((_plural, group)) = identity.name.split_once('.')
        {
            self.redefined.lock().insert(group.into());
        }
        self.checked.lock().insert(identity.clone());
        Ok(planned)
    }

    /// Drops the namespace if the kind is known to have none.
    async fn identify(&self, reference: &Reference) -> Result<Identity, Diagnostics> {
        let located = self.discovery.locate_in_any_version(&self.api, reference).await;
        let located = located.map_err(|error| explain("plan", &reference.identity, &error))?;
        Ok(located.map_or_else(|| reference.identity.clone(), |located| located.reference.identity))
    }

    pub(crate) fn is_redefined(&self, identity: &Identity) -> bool {
        self.redefined.lock().contains(&identity.group)
    }

    /// Why the object is only to be forgotten, if it is.
    async fn reason_to_forget(&self, prior: &Resource, origin: Origin) -> Result<Option<Diagnostic>, Diagnostics> {
        let identity = self.identify(&prior.reference()?).await?;
        // An object whose resource gets another address is adopted under the new one. The engine plans what has left
        // the program last, so the new claim is known by now.
        if self.claimed.lock().contains(&identity) {
            let detail = format!("Another resource now describes {identity}, so only the old record of it is removed.");
            return Ok(Some(cascade::stays(detail)));
        }
        if matches!(origin, Origin::Adopting | Origin::Found) {
            return Ok(Some(cascade::was_found(&identity)));
        }
        let reason = self.reason_to_spare_contents(&identity, prior, origin).await;
        reason.map_err(|failure| failure.explain_as("delete", &identity))
    }

    /// Fails if `prior` must not be deleted. Whoever asks to replace an object that is being adopted means that one.
    async fn check_replacement(
        &self,
        identity: &Identity,
        prior: &Resource,
        origin: Origin,
        is_renamed: bool,
    ) -> Result<(), Diagnostics> {
        let reason = if origin == Origin::Found || origin == Origin::Adopting && is_renamed {
            Ok(Some(cascade::was_found(identity)))
        } else {
            self.reason_to_spare_contents(identity, prior, origin).await
        };
        let Some(reason) = reason.map_err(|failure| failure.explain_as("replace", identity))? else { return Ok(()) };
        let detail = format!("{} To make another beside it, give its resource a new name or id too.", reason.detail);
        Err(Diagnostic::error("Instance cannot be replaced", detail).into())
    }

    /// Fails if the new object of a replacement would overwrite one that the state does not have. The apply would
    /// refuse that too, but only after it had deleted the old one.
    async fn check_successor(&self, manifest: &Value) -> Result<(), Diagnostics> {
        if !manifest.is_wholly_known() {
            return Ok(());
        }
        let Some(reference) = Reference::of(manifest) else { return Ok(()) };
        // Errors are ignored here, because the plan of the create, which comes next, reports them.
        let Ok(Some((located, live))) = self.fetch(&reference).await else { return Ok(()) };
        let identity = &located.reference.identity;
        if self.records().notes_on(resource::uid(&live)).is_some() {
            return Ok(());
        }
        let body = manifest::body(manifest, &located.reference)?;
        let notes = self.notes_on_newcomer(identity, &live);
        let submission = Submission { located: &located, body: &body, last: None, manager: notes.manager() };
        if !self.would_overwrite(submission, &live).await.unwrap_or(false) {
            return Ok(());
        }
        let detail = format!(
            "The replacement would overwrite {identity}, which is not in the state. To adopt that, give its resource a \
             new name or id too."
        );
        Err(Diagnostic::error("Kubernetes object already exists", detail).into())
    }

    /// Makes a dry run of a create. Fails if the real one is sure to fail, and gives warnings if that depends on what
    /// is applied before it.
    async fn check_create(&self, located: &Located, manifest: &Value) -> Result<Diagnostics, ApplyError> {
        let identity = &located.reference.identity;
        let body = manifest::body(manifest, &located.reference)?;
        if identity.namespace.as_ref().is_some_and(|name| self.missing_namespaces.lock().contains(name)) {
            return Ok(Diagnostics::new());
        }
        let submission = Submission { located, body: &body, last: None, manager: MANAGER };
        let Err(failure) = self.submit(submission, Write::DryRun).await else {
            return Ok(Diagnostics::new());
        };
        let refusal = failure.request().filter(|error| !error.is_schema_mismatch()).and_then(ApiError::status);
        let missing = refusal.filter(|status| status.code == 404).and_then(|status| status.details.as_ref());
        self.missing_namespaces.lock().extend(missing.filter(|it| it.kind == "namespaces").map(|it| it.name.clone()));
        match refusal.map(|status| (status.code, &status.message)) {
            // Its namespace, or a service account or the like, may come first.
            Some((404, _)) => Ok(Diagnostics::new()),
            Some((403, message)) if message.ends_with("not found") => Ok(Diagnostics::new()),
            // A permission, a quota or a webhook's server may also be applied first, but that is less likely.
            Some((403 | 500.., _)) => Ok(failure.explain(identity).map(tentative)),
            _ if self.is_redefined(identity) => Ok(Diagnostics::new()),
            _ if self.api.get(&located.path).await?.is_some_and(|live| resource::is_terminating(&live)) => {
                Ok(Diagnostics::new())
            }
            _ => Err(failure),
        }
    }

    /// Fills in the `planned` object from a dry run. It stays unknown if the dry run cannot tell.
    async fn plan_update(
        &self,
        located: &Located,
        prior: &Resource,
        manager: &str,
        planned: &mut Resource,
    ) -> Result<(), ApplyError> {
        let body = manifest::body(&planned.manifest, &located.reference)?;
        let last = manifest::body(&prior.manifest, &located.reference)?;
        let submission = Submission { located, body: &body, last: Some(&last), manager };
        let is_alike = manifest::alike(&last, &body);
        let (live, tried) = match self.try_out(submission, is_alike.then_some(prior)).await {
            Ok(Some(both)) => both,
            Ok(None) => return Ok(()),
            // The definition that the manifest was written for is not in force yet.
            Err(ApplyError::Request(_)) if self.is_redefined(&located.reference.identity) => return Ok(()),
            Err(failure) => return Err(failure),
        };
        let current = to_value(&content(live.clone()));
        let wanted = to_value(&body);
        let same_version = prior.object.get("apiVersion") == current.get("apiVersion");
        let base = if same_version { &prior.object } else { &current };
        let forecast = |tried: Json| {
            let tried = to_value(&content(tried));
            let field = Field { prior: Some(base), live: Some(&current), tried: Some(&tried), wanted: Some(&wanted) };
            field.forecast().unwrap_or_else(Value::dynamic)
        };
        if is_alike && forecast(tried.clone()) == prior.object {
            planned.manifest = prior.manifest.clone();
            planned.object = prior.object.clone();
        } else {
            planned.object = forecast(self.try_inheriting(submission, &live, tried).await?);
        }
        Ok(())
    }

    /// The object at one moment, and what an apply would have made of it. Absent if it is gone. A dry run that gives
    /// the `expected` object stands for both.
    async fn try_out(
        &self,
        submission: Submission<'_>,
        expected: Option<&Resource>,
    ) -> Result<Option<(Json, Json)>, ApplyError> {
        let mut attempt = 1;
        loop {
            let tried = self.submit(submission, Write::DryRun).await?;
            if expected.is_some_and(|expected| to_value(&content(tried.clone())) == expected.object) {
                return Ok(Some((tried.clone(), tried)));
            }
            let Some(live) = self.api.get(&submission.located.path).await? else { return Ok(None) };
            if resource::version(&live) == resource::version(&tried) || attempt == ATTEMPTS {
                return Ok(Some((live, tried)));
            }
            attempt += 1;
        }
    }
}

/// An error as a warning, because the apply may find things otherwise.
fn tentative(error: Diagnostic) -> Diagnostic {
    Diagnostic { severity: Severity::Warning, summary: "Kubernetes object could not be checked".into(), ..error }
}

/// The fields by which `manifest` names, or may come to name, another object than `prior`.
fn renamed(prior: &Identity, manifest: &Value) -> Vec<Path> {
    let text = |keys: &[&str]| keys.iter().try_fold(manifest, |value, key| value.get(key))?.as_str();
    let fields = [
        (&["apiVersion"][..], text(&["apiVersion"]).is_some_and(|both| split_version(both).0 == prior.group)),
        (&["kind"], text(&["kind"]) == Some(&prior.kind)),
        (&["metadata", "name"], text(&["metadata", "name"]) == Some(&prior.name)),
        (&["metadata", "namespace"], prior.namespace.is_none() || namespace_of(manifest) == prior.namespace.as_deref()),
    ];
    fields.into_iter().filter(|(_, kept)| !kept).map(|(keys, _)| manifest::path(keys.iter().copied())).collect()
}
