//! Makes a state one Configuration's own, and lets its Jobs reach that state and no other.

use std::collections::BTreeMap;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use terrane_run::model::{Diagnostic, Recovered};
use terrane_run::store::{RunEnvironment, SecretState};

use super::backend::locate;
use super::outputs::CREATED_BY;
use super::pass::Pass;
use super::standing::{Halt, State, invalid};
use crate::Error;
use crate::execution::{Job, RunRequest, StateLocation, for_status, is_blank};
use crate::objects::{OWNER, Objects, owner_of};
use crate::runtime::{Operator, Subject};

/// On a state in the Configuration's own namespace, which would otherwise go before the resources do.
const KEEP: &str = "terrane.dev/state";
/// On a state that has been given up: whose it was.
pub(super) const FORMER_OWNER: &str = "terrane.dev/former-owner";
pub(super) const SUFFIX: &str = "tfstateSecretSuffix";
const CONTENT: &str = "tfstate";
/// Begins the names of the Secrets through which a state of several pieces is written.
const COPY: &str = "terrane-next-";

/// Whose a state is.
pub(super) enum Tenure {
    /// Nothing is there.
    Vacant,
    /// It is this Configuration's, or free to become so.
    Ours(Box<Secret>),
    /// Another's, for this reason.
    Taken(String),
}

impl Pass<'_> {
    /// Makes the place that the spec names the ledger's.
    pub(super) async fn claim_state(&mut self) -> Result<(), Halt> {
        let located = self.locate()?;
        if let Some(former) = &located.former {
            self.migrate(former, &located.location).await?;
        }
        let location = located.location;
        let earlier = self.ledger.state.clone().filter(|earlier| earlier.to_string() != location.to_string());
        let is_empty = self.claim(&location).await?;
        if let Some(earlier) = earlier {
            let has_resources = self.ledger.adopted && !self.ledger.is_empty;
            let former = if has_resources { Some(earlier.clone()) } else { self.ledger.former.clone() };
            if let Some(former) = former.as_ref().filter(|former| is_empty == Some(true) && **former != location) {
                self.disclaim(&location, true).await?;
                let message = format!(
                    "The state is in {former}, and spec.backend now leads to {location}, which is empty. \
                     Copy the state there, or take the change back."
                );
                return Err(State::StateConflict.because(message).until(self.soon()).into());
            }
            if former.as_ref() != Some(&earlier) {
                self.disclaim(&earlier, self.ledger.is_empty).await?;
            }
            (self.ledger.former, self.ledger.adopted, self.ledger.is_empty) = (former, false, false);
        }
        if is_empty == Some(true) && !self.ledger.expects_state && !self.ledger.adopted {
            (self.ledger.adopted, self.ledger.is_empty) = (true, true);
        }
        self.ledger.state = Some(location);
        Ok(())
    }

    /// Tells whether the state is empty, where the operator can see that.
    pub(super) async fn claim(&self, location: &StateLocation) -> Result<Option<bool>, Halt> {
        let Some((state, namespace)) = self.in_cluster(location)? else {
            // No owner can be written on it, so the first to use it keeps it.
            let is_known = self.ledger.adopted && self.ledger.state.as_ref() == Some(location);
            return if is_known { Ok(None) } else { self.check_for_rivals(location).map(|()| None) };
        };
        let wanted = state.objects(0).state;
        let found = match self.tenure(location).await? {
            Tenure::Taken(why) => return Err(State::StateConflict.because(why).into()),
            Tenure::Vacant => None,
            Tenure::Ours(secret) => Some(*secret),
        };
        let mut secret = found.clone().unwrap_or(Secret { metadata: wanted.clone(), ..Secret::default() });
        for (label, value) in wanted.labels.into_iter().flatten() {
            secret.labels_mut().entry(label).or_insert(value);
        }
        secret.annotations_mut().insert(OWNER.into(), self.owner.clone());
        let is_kept = secret.finalizers().iter().any(|it| it == KEEP) || secret.metadata.deletion_timestamp.is_some();
        if namespace == self.subject.namespace && !is_kept {
            secret.finalizers_mut().push(KEEP.into());
        }
        match &found {
            None => drop(self.objects(namespace).create(&secret).await?),
            Some(found) if found.metadata != secret.metadata => drop(self.objects(namespace).replace(&secret).await?),
            Some(_) => {}
        }
        if size(&secret) == 0 {
            return Ok(Some(true));
        }
        let is_known = self.ledger.adopted && self.ledger.state.as_ref() == Some(location);
        Ok(Some(!is_known && is_blank(&self.read_state(location, None).await?)))
    }

    pub(super) async fn tenure(&self, location: &StateLocation) -> Result<Tenure, Halt> {
        let Some((state, namespace)) = self.in_cluster(location)? else { return Ok(Tenure::Vacant) };
        let wanted = state.objects(0).state;
        let name = wanted.name.as_deref().unwrap_or_default();
        let Some(secret) = self.objects::<Secret>(namespace).get(name).await? else { return Ok(Tenure::Vacant) };
        let is_state =
            secret.data.iter().flatten().all(|(key, _)| key == CONTENT) || secret.labels().contains_key(SUFFIX);
        let why = match owner_of(&secret) {
            Some(owner) if owner == self.owner || owner == heirs(&self.subject.namespace) => {
                return Ok(Tenure::Ours(secret.into()));
            }
            Some(owner) => {
                format!("The state in {location} belongs to {owner}. Set spec.backend.secretSuffix to use another.")
            }
            None if !is_state || !fits(&secret, &wanted) => {
                format!("There is something else than a state in {location}.")
            }
            None => {
                self.check_for_rivals(location)?;
                return Ok(Tenure::Ours(secret.into()));
            }
        };
        // The holder's own writes are no news, but they are rare.
        self.reader.follow::<Secret>(namespace, name);
        Ok(Tenure::Taken(why))
    }

    /// With no owner on record, nobody can tell whose resources a state lists if two lead to it.
    pub(super) fn check_for_rivals(&self, location: &StateLocation) -> Result<(), Halt> {
        let place = location.to_string();
        let rival = self.controller.all.find(|other| {
            let leads_there =
                |it: super::backend::Located| it.former.iter().chain([&it.location]).any(|it| it.to_string() == place);
            other.uid() != self.configuration.uid() && locate(other, self.settings()).is_ok_and(leads_there)
        });
        let Some(rival) = rival else { return Ok(()) };
        let message = format!(
            "{} uses the state in {location} too, so nothing is created or destroyed. Give one of them another backend, \
             or annotate the state with {OWNER}.",
            Subject::of(&*rival)
        );
        Err(State::StateConflict.because(message).until(self.soon()).into())
    }

    /// Gives a state up: it is deleted if it is `unwanted`, and is otherwise left for this namespace to use again.
    pub(super) async fn disclaim(&self, location: &StateLocation, unwanted: bool) -> Result<(), Halt> {
        let Some((state, namespace)) = self.in_cluster(location)? else { return Ok(()) };
        let Tenure::Ours(mut secret) = self.tenure(location).await? else { return Ok(()) };
        let before = secret.metadata.clone();
        let_go(&mut secret, &self.subject.namespace);
        if secret.metadata != before {
            self.objects(namespace).replace(&*secret).await?;
        }
        if unwanted {
            state.delete().await.map_err(Error::other("delete the state"))?;
        }
        Ok(())
    }

    /// A right to create cannot be limited to a name, so whatever the Job may come to write is made for it here.
    pub(super) async fn grant_state(&self, job: &mut Job) -> Result<(), Halt> {
        let Some(location) = &self.ledger.state else { return Ok(()) };
        let Some((state, namespace)) = self.in_cluster(location)? else { return Ok(()) };
        let (mut secrets, mut used) = (BTreeMap::new(), 0);
        // Room to grow fourfold. A run that needs more fails with its work in the journal, and the next has the room.
        // One that fails at its first write, as with large data sources, has stored nothing to go by.
        let has_lacked_room = self.ledger.failed.as_ref().is_some_and(|failed| failed.last.message.contains(COPY));
        let least = if has_lacked_room { 4 << 20 } else { 0 };
        let objects = loop {
            let objects = state.objects(least.max(used * 4));
            let all = [&objects.state, &objects.journal].into_iter().chain(&objects.spare);
            let missing: Vec<_> = all.filter(|wanted| !secrets.contains_key(&wanted.name)).cloned().collect();
            if missing.is_empty() {
                break objects;
            }
            for wanted in missing {
                let stored = self.furnish(namespace, &wanted, wanted.name == objects.state.name).await?;
                let is_copy = wanted.name.as_deref().is_some_and(|name| name.starts_with(COPY));
                used += if is_copy { 0 } else { stored };
                secrets.insert(wanted.name, ());
            }
        };
        let (leases, lease) = (self.objects::<Lease>(namespace), objects.lease.name.clone().unwrap_or_default());
        if leases.get(&lease).await?.is_none() {
            leases.create(&Lease { metadata: objects.lease, spec: None }).await?;
        }
        job.state_room = Some(used * 4);
        job.grant(namespace, "", "secrets", secrets.into_keys().flatten().collect());
        job.grant(namespace, "coordination.k8s.io", "leases", vec![lease]);
        Ok(())
    }

    /// Sees that a Secret of the state exists, and gives how much it holds.
    async fn furnish(&self, namespace: &str, wanted: &ObjectMeta, is_claimed: bool) -> Result<usize, Error> {
        let secrets = self.objects::<Secret>(namespace);
        match secrets.get(wanted.name.as_deref().unwrap_or_default()).await? {
            Some(found) if is_claimed || owner_of(&found).is_none() && fits(&found, wanted) => Ok(size(&found)),
            Some(found) => Err(secrets.occupied(&found, &self.owner)),
            None => secrets.create(&Secret { metadata: wanted.clone(), ..Secret::default() }).await.map(|_| 0),
        }
    }

    pub(super) fn in_cluster<'l>(&self, location: &'l StateLocation) -> Result<Option<(SecretState, &'l str)>, Halt> {
        let StateLocation::Kubernetes { namespace, suffix } = location else { return Ok(None) };
        let state = SecretState::new(self.operator.client.clone(), namespace, suffix);
        Ok(Some((state.map_err(|why| invalid(format!("spec.backend: {why}")))?, namespace)))
    }

    /// Reads a state without its lock. One in S3 takes the keys of `request`.
    pub(super) async fn read_state(
        &self,
        location: &StateLocation,
        request: Option<&RunRequest>,
    ) -> Result<Recovered, Error> {
        let read = async {
            let host =
                self.host_for(location, request).ok_or_else(|| Diagnostic::error("", "the Provider gives no keys"))?;
            Ok(location.open(&self.operator.client, &host).await?.read().await?.recover())
        };
        read.await.map_err(|problem: Diagnostic| {
            Error::other(format!("read the state in {location}"))(for_status(problem).detail)
        })
    }

    /// What the operator takes from a run's variables to reach S3 itself. Without keys there is nothing, as it would
    /// use its own identity.
    pub(super) fn host_for(&self, location: &StateLocation, request: Option<&RunRequest>) -> Option<RunEnvironment> {
        const TAKEN: [&str; 5] =
            ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_DEFAULT_REGION", "AWS_REGION"];
        let own = request.into_iter().flat_map(RunRequest::known_environment);
        let own: Vec<_> = own.filter(|(name, text)| TAKEN.contains(name) && !text.is_empty()).collect();
        let has_keys = TAKEN[..2].iter().all(|key| own.iter().any(|(name, _)| name == key));
        // With an endpoint of the tenant's own, the operator's would lead to another bucket of the same name.
        let is_elsewhere = request.is_some_and(|it| it.environment.keys().any(|name| name.contains("ENDPOINT")));
        let passed = self.operator.executors.environment().iter().map(|(name, text)| (name.as_str(), text.as_str()));
        let environment = passed.chain(own).map(|(name, text)| (name.into(), text.into())).collect();
        let host = RunEnvironment { directory: "/".into(), environment };
        (!matches!(location, StateLocation::S3 { .. }) || has_keys && !is_elsewhere).then_some(host)
    }
}

/// The owner of a state that was kept when its Configuration went.
fn heirs(namespace: &str) -> String {
    format!("the namespace {namespace}")
}

fn let_go(state: &mut Secret, namespace: &str) {
    state.metadata.finalizers.iter_mut().for_each(|all| all.retain(|finalizer| finalizer != KEEP));
    let former = state.annotations_mut().insert(OWNER.into(), heirs(namespace));
    if let Some(former) = former.filter(|former| *former != heirs(namespace)) {
        state.annotations_mut().insert(FORMER_OWNER.into(), former);
    }
}

/// Gives up the state of a Configuration that has gone with its finalizer taken off by hand.
pub(super) async fn abandon(operator: &Operator, gone: &Subject, location: &StateLocation) -> Result<(), Error> {
    let StateLocation::Kubernetes { namespace, suffix } = location else { return Ok(()) };
    let Ok(state) = SecretState::new(operator.client.clone(), namespace, suffix) else { return Ok(()) };
    let (secrets, name) = (Objects::<Secret>::new(&operator.client, namespace), state.objects(0).state.name);
    let found = secrets.get(&name.unwrap_or_default()).await?;
    if let Some(mut secret) = found.filter(|secret| owner_of(secret) == Some(&gone.to_string())) {
        let_go(&mut secret, &gone.namespace);
        secrets.replace(&secret).await?;
    }
    Ok(())
}

/// Whether `found` can be what `wanted` names, and not a connection Secret or a piece of another state.
fn fits(found: &Secret, wanted: &ObjectMeta) -> bool {
    let suffix = wanted.labels.as_ref().and_then(|labels| labels.get(SUFFIX));
    !found.labels().contains_key(CREATED_BY) && found.labels().get(SUFFIX).is_none_or(|found| Some(found) == suffix)
}

fn size(secret: &Secret) -> usize {
    secret.data.iter().flatten().map(|(_, bytes)| bytes.0.len()).sum()
}
