//! Creates, updates and deletes objects.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value as Json, json};
use terrane_model::{ApplyRequest, Diagnostic, Diagnostics, Object, Proposal, Reply};
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

use crate::api::{Error, Write};
use crate::discovery::Located;
use crate::identity::{Identity, Reference};
use crate::plan::HANDED_OVER;
use crate::resource::{self, Resource};
use crate::runtime::Cluster;
use crate::{forecast, manifest, ownership, refusal};

/// How long a kind may take to be served once its definition has been applied.
const ESTABLISHMENT: Duration = Duration::from_secs(30);
/// How long a changed definition may take to come into force.
const SETTLING: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(250);

/// Why an object was not applied.
pub(crate) enum Failure {
    Request(Error),
    Explained(Diagnostics),
}

impl Failure {
    pub(crate) fn request(&self) -> Option<&Error> {
        match self {
            Self::Request(error) => Some(error),
            Self::Explained(_) => None,
        }
    }

    pub(crate) fn explain(self, object: &Identity) -> Diagnostics {
        self.explain_as("apply", object)
    }

    fn explain_as(self, verb: &str, object: &Identity) -> Diagnostics {
        match self {
            Self::Request(error) => refusal::explain(verb, object, &error),
            Self::Explained(errors) => errors,
        }
    }

    /// Whether the server is known not to have made the change.
    fn is_certain(&self) -> bool {
        self.request().is_none_or(|error| error.code().is_some_and(|code| code < 502))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Request(error)
    }
}

impl From<Diagnostic> for Failure {
    fn from(error: Diagnostic) -> Self {
        Self::Explained(error.into())
    }
}

impl Cluster {
    pub(crate) async fn apply(&self, request: ApplyRequest<'_>) -> Reply<Proposal> {
        let (prior, planned) = (Resource::of(request.prior), Resource::of(&request.planned.value));
        let gone = || Proposal::from(Object::from(resource::absent()));
        let Some(subject) = planned.as_ref().or(prior.as_ref()) else { return Reply::ok(gone()) };
        let reference = match subject.reference() {
            Ok(reference) => reference,
            Err(error) => return Reply::failed(error),
        };
        let (verb, result) = match &planned {
            Some(planned) => ("apply", self.put(&reference, prior.as_ref(), planned).await),
            None if request.planned.private == HANDED_OVER => return Reply::ok(gone()),
            None => ("delete", self.delete(&reference, subject.uid()).await.map(|()| gone())),
        };
        match result {
            Ok(proposal) => Reply::ok(proposal),
            Err(failure) => {
                let value = failure.is_certain().then(|| Object::from(request.prior.clone()).into());
                let located = self.discovery.locate(&self.api, &reference).await.ok().flatten();
                let identity = located.map_or(reference, |located| located.reference).identity;
                Reply { value, diagnostics: failure.explain_as(verb, &identity) }
            }
        }
    }

    /// One server-side apply. It is forced if every conflict is over a field that is terrane's by right, given the
    /// manifest that it applied `last`.
    pub(crate) async fn submit(
        &self,
        located: &Located,
        body: &Json,
        last: Option<&Json>,
        write: Write,
    ) -> Result<Json, Failure> {
        let error = match self.api.apply(&located.path, body, write, self.options.force_conflicts).await {
            Ok(object) => return Ok(object),
            Err(error) => error,
        };
        let mut conflicts = error.status().map(ownership::conflicts).unwrap_or_default();
        if conflicts.is_empty() {
            return Err(error.into());
        }
        conflicts.retain(|conflict| !conflict.is_ours(last));
        if !conflicts.is_empty() {
            return Err(Failure::Explained(refusal::explain_conflicts(&located.reference.identity, &conflicts)));
        }
        Ok(self.api.apply(&located.path, body, write, true).await?)
    }

    async fn put(
        &self,
        reference: &Reference,
        prior: Option<&Resource>,
        planned: &Resource,
    ) -> Result<Proposal, Failure> {
        let located = self.await_kind(reference).await?;
        let mut written = self.turn(&located).await;
        let body = manifest::body(&planned.manifest, &located.reference)?;
        let last = prior.map(|prior| manifest::body(&prior.manifest, &located.reference)).transpose()?;
        let began = Instant::now();
        let object = loop {
            match self.write(&located, &body, last.as_ref()).await {
                // A server takes a moment to act on a definition that has just been applied.
                Err(Failure::Request(error))
                    if error.code().is_some()
                        && self.is_redefined(&reference.identity)
                        && began.elapsed() < SETTLING =>
                {
                    self.api.pause(POLL).await?;
                }
                result => break result?,
            }
        };
        *written = true;
        self.watchlist.add(&self.api, &located, &object);

        let private = resource::seal(&object);
        let mut made = Resource::found(planned.manifest.clone(), &located.reference, object);
        // What others have written since the plan is left for the next refresh, so that dependents get what was
        // promised. An object that was deleted meanwhile has been made anew, and no promise holds.
        let reborn = planned.uid().is_some() && planned.uid() != made.uid();
        if !reborn {
            made.object = forecast::fulfil(&planned.object, Some(&made.object));
        }
        Ok(Proposal { lenient: reborn, ..Object { value: made.into_value(), private }.into() })
    }

    async fn write(&self, located: &Located, body: &Json, last: Option<&Json>) -> Result<Json, Failure> {
        if last.is_none() {
            return self.create(located, body).await;
        }
        self.make_way(located).await?;
        self.submit(located, body, last, Write::Real).await
    }

    /// Takes one request, unless that meets an object that is in the way.
    async fn create(&self, located: &Located, body: &Json) -> Result<Json, Failure> {
        match self.submit(located, body, None, Write::Real).await {
            Ok(object) if !resource::is_terminating(&object) && ownership::inheritance(&object).is_none() => {
                return Ok(object);
            }
            Ok(_) => self.make_way(located).await?,
            Err(failure) => match self.api.get(&located.path).await {
                Ok(Some(live)) if resource::is_terminating(&live) => self.make_way(located).await?,
                // A namesake may have been there a moment ago.
                Ok(None) if failure.request().is_none_or(|error| error.code() == Some(422)) => {}
                _ => return Err(failure),
            },
        }
        self.submit(located, body, None, Write::Real).await
    }

    /// Waits for a terminating namesake to go, or inherits Kusion's fields in one that stays.
    async fn make_way(&self, located: &Located) -> Result<(), Failure> {
        let (began, identity, mut announced) = (Instant::now(), &located.reference.identity, false);
        while let Some(live) = self.api.get(&located.path).await? {
            let in_time = began.elapsed() < self.options.timeout;
            if !resource::is_terminating(&live) {
                let Some(patch) = ownership::inheritance(&live) else { break };
                match self.api.merge(&located.path, &patch).await {
                    Err(error) if error.code() == Some(409) && in_time => {}
                    answer => return Ok(answer.map(drop)?),
                }
            } else if !in_time {
                let detail = format!(
                    "An earlier {identity} is still being deleted. See to its finalizers, and then apply again."
                );
                return Err(Diagnostic::error("Kubernetes object is still terminating", detail).into());
            } else if !std::mem::replace(&mut announced, true) {
                (self.options.progress)(&identity.to_string(), "an earlier object of this name is being deleted");
            }
            self.api.pause(POLL).await?;
        }
        Ok(())
    }

    async fn await_kind(&self, reference: &Reference) -> Result<Located, Failure> {
        loop {
            if let Some(located) = self.discovery.locate(&self.api, reference).await? {
                return Ok(located);
            }
            // All objects of a kind share one wait.
            let kind = (reference.api_version(), reference.identity.kind.clone());
            let began = *self.missed.lock().entry(kind).or_insert_with(Instant::now);
            // Only a group with a dot in its name can be defined by a custom resource.
            if !reference.identity.group.contains('.') || began.elapsed() >= ESTABLISHMENT.min(self.options.timeout) {
                return Err(refusal::unserved(reference).into());
            }
            self.api.pause(POLL).await?;
        }
    }

    async fn delete(&self, reference: &Reference, uid: Option<&str>) -> Result<(), Failure> {
        let Some(located) = self.discovery.locate_in_any_version(&self.api, reference).await? else { return Ok(()) };
        let written = self.turn(&located).await;
        // A replacement that was created first, or another resource, has adopted this very object.
        if *written {
            return Ok(());
        }
        let options = json!({"propagationPolicy": "Background", "preconditions": {"uid": uid}});
        match self.api.delete(&located.path, &options).await {
            Ok(_) => Ok(()),
            Err(error) if error.code() == Some(404) => Ok(()),
            Err(error) if error.code() == Some(409) => match self.api.get(&located.path).await? {
                Some(live) if live["metadata"]["uid"].as_str() == uid && !resource::is_terminating(&live) => {
                    Err(error.into())
                }
                _ => Ok(()),
            },
            Err(error) => Err(error.into()),
        }
    }

    async fn turn(&self, located: &Located) -> OwnedMutexGuard<bool> {
        let lock = Arc::clone(self.written.lock().entry(located.reference.identity.clone()).or_default());
        lock.lock_owned().await
    }
}
