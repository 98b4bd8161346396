//! Leader election on a Lease, by the rules and periods of client-go, so that it also excludes terraform-controller.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::ObjectMeta;
use kube::{Client, ResourceExt};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout_at};

use super::Operator;
use crate::names::digest;
use crate::objects::Objects;
use crate::{Controller, Error};

/// The name of terraform-controller's Lease.
const LEASE: &str = "ce329a9c.core.oam.dev";
const DURATION: Duration = Duration::from_secs(15);
/// A leader that has not renewed for this long steps down, before anyone may take its place.
const DEADLINE: Duration = Duration::from_secs(10);
const PERIOD: Duration = Duration::from_secs(2);

pub(super) struct Election {
    leases: Objects<Lease>,
    name: String,
    identity: String,
    /// The version of the Lease that was last seen, and since when. Clocks may disagree, so its own times do not count.
    seen: Mutex<(Option<String>, Instant)>,
}

impl Election {
    /// `client` must be used for nothing else, so that a renewal never waits for a busy connection.
    pub(super) fn new(operator: &Operator, client: &Client, host: &str) -> Result<Self, Error> {
        let settings = &operator.settings;
        // Operators that serve different objects do not compete.
        let name = match (&settings.selector, settings.controllers.contains(&Controller::Configuration)) {
            (None, true) => LEASE.into(),
            share => format!("terrane-{}", &digest([format!("{share:?}")])[..12]),
        };
        let id = terrane_run::store::random_id().map_err(Error::other("choose an identity"))?;
        Ok(Self {
            leases: Objects::new(client, &operator.namespace),
            name,
            identity: format!("{host}_{id}"),
            seen: Mutex::new((None, Instant::now())),
        })
    }

    /// Completes when this operator has become the leader.
    pub(super) async fn win(self: Arc<Self>) {
        tracing::info!(lease = self.name, "waiting to become the leader");
        while !self.attempt(Instant::now() + DEADLINE).await {
            sleep(PERIOD).await;
        }
    }

    /// Completes when leadership is lost.
    pub(super) async fn hold(self: Arc<Self>) {
        let mut deadline = Instant::now() + DEADLINE - PERIOD;
        while Instant::now() < deadline {
            sleep(PERIOD).await;
            let sent = Instant::now();
            if self.attempt(deadline).await {
                deadline = sent + DEADLINE;
            }
        }
    }

    /// Lets the next leader begin at once.
    pub(super) async fn resign(self: Arc<Self>) -> Result<(), Error> {
        let Some(mut lease) = self.leases.get(&self.name).await? else { return Ok(()) };
        if lease.spec.get_or_insert_default().holder_identity.take_if(|holder| *holder == self.identity).is_some() {
            self.leases.replace(&lease).await?;
        }
        Ok(())
    }

    async fn attempt(&self, deadline: Instant) -> bool {
        match timeout_at(deadline, self.take_or_renew()).await {
            Ok(Ok(is_leader)) => return is_leader,
            Ok(Err(error)) if !error.is_conflict() => tracing::warn!(error = error.explain(), "leader election failed"),
            _ => {}
        }
        false
    }

    async fn take_or_renew(&self) -> Result<bool, Error> {
        let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
        let mut lease = self.leases.get(&self.name).await?.unwrap_or(Lease { metadata, spec: None });
        let version = lease.resource_version();
        let now = Some(MicroTime(Timestamp::now()));
        let unchanged_for = {
            let mut seen = self.seen.lock();
            if seen.0 != version {
                *seen = (version.clone(), Instant::now());
            }
            seen.1.elapsed()
        };
        let spec = lease.spec.get_or_insert_default();
        let holder = spec.holder_identity.replace(self.identity.clone()).unwrap_or_default();
        if holder != self.identity {
            let lasts =
                spec.lease_duration_seconds.map_or(DURATION, |it| Duration::from_secs(it.unsigned_abs().into()));
            if !holder.is_empty() && unchanged_for < lasts {
                return Ok(false);
            }
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = DURATION.as_secs().try_into().ok();
        match version {
            Some(_) => self.leases.replace(&lease).await.map(|_| true),
            None => self.leases.create(&lease).await.map(|_| true),
        }
    }
}
