//! Plans an object by a server-side dry run.

use serde_json::Value as Json;
use terrane_model::value::{Path, Value};
use terrane_model::{Diagnostic, Diagnostics, Object, PlanRequest, Proposal, Severity};

use crate::api::{Error, Write};
use crate::apply::Failure;
use crate::discovery::Located;
use crate::forecast::{self, Field};
use crate::identity::{Identity, Reference, namespace_of, split_version};
use crate::refusal::{self, explain};
use crate::resource::{self, Resource, content, to_value};
use crate::runtime::Cluster;
use crate::{manifest, ownership};

/// The private notes of a planned delete that is to leave the object in the cluster.
pub(crate) const HANDED_OVER: &[u8] = b"handed-over/1";

/// How often a dry run is repeated because the object changed meanwhile.
const ATTEMPTS: usize = 5;

impl Cluster {
    pub(crate) async fn plan(
        &self,
        request: PlanRequest<'_>,
        warnings: &mut Diagnostics,
    ) -> Result<Proposal, Diagnostics> {
        let prior = Resource::of(&request.prior.value);
        let Some(manifest) = request.config.get("manifest") else {
            let private = match prior {
                Some(prior) => self.plan_delete(&prior, warnings).await?,
                None => Vec::new(),
            };
            return Ok(Object { value: resource::absent(), private }.into());
        };
        let mut planned = Resource::unchecked(manifest);
        if let Some(prior) = &prior {
            let requires_replace = renamed(&self.identify(&prior.reference()?).await?, manifest);
            if !requires_replace.is_empty() {
                return Ok(Proposal { requires_replace, ..Object::from(planned.into_value()).into() });
            }
        }
        let Some(reference) = Reference::of(manifest) else { return Ok(Object::from(planned.into_value()).into()) };
        let located = self.discovery.locate(&self.api, &reference).await;
        let located = located.map_err(|error| explain("plan", &reference.identity, &error))?;
        let identity = &located.as_ref().map_or(&reference, |located| &located.reference).identity;
        let first_time = self.claimed.lock().insert(identity.clone());
        if let Some(located) = &located {
            planned.id = located.reference.id().into();
        }

        let untouched = !request.prior.private.is_empty();
        match (&located, prior.as_ref().filter(|_| !request.replacing)) {
            (None, _) if self.is_redefined(identity) => {}
            (None, _) if prior.is_some() => return Err(refusal::unserved(&reference).into()),
            // An operator that is applied first may yet install it.
            (None, _) if first_time => warnings.push(tentative(refusal::unserved(&reference))),
            // Nobody has written to it since this very manifest was applied.
            (Some(_), Some(prior)) if untouched && prior.manifest == *manifest => planned.object = prior.object.clone(),
            (Some(located), Some(prior)) if manifest.is_wholly_known() => {
                self.plan_update(located, prior, &mut planned).await.map_err(|failure| failure.explain(identity))?;
            }
            // A create is planned a second time just before its apply, which makes the same checks.
            (Some(located), None) if manifest.is_wholly_known() && first_time => {
                let found = self.check_create(located, manifest).await.unwrap_or_else(|f| f.explain(identity));
                let found = found.into_iter().filter(|one| !(request.replacing && refusal::blames_existing(one)));
                warnings.extend(found.collect::<Diagnostics>().into_result()?);
            }
            _ => {}
        }
        if identity.is("apiextensions.k8s.io", "CustomResourceDefinition")
            && prior.is_none_or(|prior| prior.object != planned.object)
            && let Some((_plural, group)) = identity.name.split_once('.')
        {
            self.redefined.lock().insert(group.into());
        }
        Ok(Object::from(planned.into_value()).into())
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

    /// An object whose resource gets another address is deleted under the old one and created under the new one.
    /// The engine plans what has left the program last, so the new claim is known by now.
    async fn plan_delete(&self, prior: &Resource, warnings: &mut Diagnostics) -> Result<Vec<u8>, Diagnostics> {
        let identity = self.identify(&prior.reference()?).await?;
        if !self.claimed.lock().contains(&identity) {
            return Ok(Vec::new());
        }
        let detail = format!("Another resource now describes {identity}, so only the old record of it is removed.");
        warnings.push(Diagnostic::warning("Kubernetes object stays in the cluster", detail));
        Ok(HANDED_OVER.into())
    }

    /// Fails if the create is sure to. Gives warnings if it may, unless something else is applied first.
    async fn check_create(&self, located: &Located, manifest: &Value) -> Result<Diagnostics, Failure> {
        let (identity, body) = (&located.reference.identity, manifest::body(manifest, &located.reference)?);
        if identity.namespace.as_ref().is_some_and(|name| self.unborn.lock().contains(name)) {
            return Ok(Diagnostics::new());
        }
        let Err(failure) = self.submit(located, &body, None, Write::DryRun).await else {
            return Ok(Diagnostics::new());
        };
        let refusal = failure.request().filter(|error| !error.is_schema_mismatch()).and_then(Error::status);
        let missing = refusal.filter(|status| status.code == 404).and_then(|status| status.details.as_ref());
        self.unborn.lock().extend(missing.filter(|it| it.kind == "namespaces").map(|it| it.name.clone()));
        match refusal.map(|status| (status.code, &status.message)) {
            // Its namespace, or a service account or the like, may come first.
            Some((404, _)) => Ok(Diagnostics::new()),
            Some((403, message)) if message.ends_with("not found") => Ok(Diagnostics::new()),
            // So may a permission, a quota or a webhook's server.
            Some((403 | 500.., _)) => Ok(failure.explain(identity).map(tentative)),
            _ if self.is_redefined(identity) => Ok(Diagnostics::new()),
            _ if self.api.get(&located.path).await?.is_some_and(|live| resource::is_terminating(&live)) => {
                Ok(Diagnostics::new())
            }
            _ => Err(failure),
        }
    }

    /// Fills in what can be told of `planned`.
    async fn plan_update(&self, located: &Located, prior: &Resource, planned: &mut Resource) -> Result<(), Failure> {
        let body = manifest::body(&planned.manifest, &located.reference)?;
        let last = manifest::body(&prior.manifest, &located.reference)?;
        let (live, tried) = match self.try_out(located, prior, &body, &last).await {
            Ok(Some(both)) => both,
            Ok(None) => return Ok(()),
            // The definition that the manifest was written for is not in force yet.
            Err(Failure::Request(_)) if self.is_redefined(&located.reference.identity) => return Ok(()),
            Err(failure) => return Err(failure),
        };
        let inherits = ownership::inheritance(&live).is_some();
        let [live, tried, wanted] = [&content(live), &content(tried), &body].map(to_value);
        let same_version = prior.object.get("apiVersion") == live.get("apiVersion");
        let base = if same_version { &prior.object } else { &live };
        let field = Field { prior: Some(base), live: Some(&live), tried: Some(&tried), wanted: Some(&wanted) };
        planned.object = field.forecast().unwrap_or_else(Value::dynamic);
        if planned.object == prior.object && manifest::alike(&last, &body) {
            planned.manifest = prior.manifest.clone();
        } else if inherits {
            // The dry run has kept for Kusion what the apply, which inherits first, will prune.
            planned.object = forecast::blur_dropped(&planned.object, &to_value(&last), Some(&wanted));
        }
        Ok(())
    }

    /// The object at one moment, and what an apply would have made of it. Absent if it is gone.
    async fn try_out(
        &self,
        located: &Located,
        prior: &Resource,
        body: &Json,
        last: &Json,
    ) -> Result<Option<(Json, Json)>, Failure> {
        let mut attempt = 1;
        loop {
            let tried = self.submit(located, body, Some(last), Write::DryRun).await?;
            if to_value(&content(tried.clone())) == prior.object {
                return Ok(Some((tried.clone(), tried)));
            }
            let Some(live) = self.api.get(&located.path).await? else { return Ok(None) };
            if live["metadata"]["resourceVersion"] == tried["metadata"]["resourceVersion"] || attempt == ATTEMPTS {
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
