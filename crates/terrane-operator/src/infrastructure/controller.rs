//! Watches `Infrastructure` objects, and goes through Gardener's protocol for each operation.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use kube::runtime::controller::{Action, Config};
use kube::runtime::events::{Event, EventType, Recorder};
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::{Controller, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use parking_lot::Mutex;

use super::openstack::{self, OpenStack, ProviderVersions};
use super::operation::{Request, Trigger, choose, is_due};
use super::record::Record;
use super::schedule::{Circumstances, Schedule};
use super::{Cluster, Infrastructure, OperationKind, Problem};
use crate::Error;
use crate::execution::Executors;
use crate::names::shortened;
use crate::objects::Objects;
use crate::terraformer::{Executor, Terraformer};

/// Part of the names of Terraformer's objects.
const PURPOSE: &str = "infra";
/// The most that an Event's note holds.
const LONGEST_NOTE: usize = 1024;

/// What an administrator decides for all Infrastructures.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct InfrastructureSettings {
    /// The providers of the built-in module.
    pub providers: ProviderVersions,
    /// The `spec.class` of the objects that this controller is responsible for.
    pub class: String,
    /// Where runs take place.
    pub executor: Executor,
    /// See [`Terraformer::disable_projected_token_mount`].
    pub disable_projected_token_mount: bool,
    /// Reconcile at start-up and for each new generation of an object or its Cluster, and not for the annotation.
    pub ignore_operation_annotation: bool,
    /// How many objects are worked on at once.
    pub concurrency: u16,
}

impl InfrastructureSettings {
    /// For the class `shoot`, in this process, and as Gardener asks.
    pub fn new(providers: ProviderVersions) -> Self {
        Self {
            providers,
            class: "shoot".into(),
            executor: Executor::InProcess,
            disable_projected_token_mount: true,
            ignore_operation_annotation: false,
            concurrency: 50,
        }
    }
}

struct Reconciler {
    client: Client,
    executors: Arc<Executors>,
    settings: InfrastructureSettings,
    openstack: OpenStack,
    events: Recorder,
    watched: Store<Infrastructure>,
    /// By the objects' ids.
    schedules: Mutex<HashMap<Option<String>, Schedule>>,
}

/// Works until the future is dropped. An operation that is cut short is taken up again by the next process.
pub async fn run(client: Client, executors: Arc<Executors>, settings: InfrastructureSettings) {
    let controller = Controller::new(Api::<Infrastructure>::all(client.clone()), watcher::Config::default())
        .with_config(Config::default().concurrency(settings.concurrency));
    let reconciler = Arc::new(Reconciler {
        openstack: OpenStack {
            client: client.clone(),
            versions: settings.providers.clone(),
            environment: executors.environment().clone(),
            pins: Mutex::default(),
        },
        events: Recorder::new(client.clone(), "terrane".into()),
        watched: controller.store(),
        schedules: Mutex::default(),
        client: client.clone(),
        executors,
        settings,
    });
    let watched = controller.store();
    let of_cluster = move |cluster: Cluster| {
        let all = watched.state().into_iter();
        all.filter(move |infra| infra.metadata.namespace == cluster.metadata.name)
            .map(|infra| ObjectRef::from_obj(&*infra))
    };
    let retry = |infra: Arc<Infrastructure>, error: &Error, _| {
        tracing::warn!(infrastructure = %ObjectRef::from_obj(&*infra), error = error.explain(), "trying again");
        Action::requeue(Duration::from_secs(10))
    };
    controller
        .watches(Api::<Cluster>::all(client), watcher::Config::default(), of_cluster)
        .run(|infra, reconciler| async move { reconciler.pass(&infra).await }, retry, reconciler)
        .for_each(|outcome| async {
            if let Err(kube::runtime::controller::Error::QueueError(error)) = outcome {
                tracing::warn!(%error, "cannot watch Gardener's objects");
            }
        })
        .await;
}

impl Reconciler {
    fn is_responsible(&self, infra: &Infrastructure) -> bool {
        infra.spec.cloud == openstack::TYPE && infra.spec.class.as_deref().unwrap_or("shoot") == self.settings.class
    }

    fn trigger(&self, cluster_changed: bool) -> Trigger {
        if self.settings.ignore_operation_annotation {
            Trigger::Change { cluster_changed }
        } else {
            Trigger::Annotation
        }
    }

    /// Called for every change of the object, the controller's own included.
    async fn pass(&self, seen: &Infrastructure) -> Result<Action, Error> {
        if !self.is_responsible(seen) || !is_due(seen, self.trigger(true)) {
            return Ok(Action::await_change());
        }
        // What was seen may be from before the last pass had ended.
        let infra = Record::of(&self.client, seen).read().await?.filter(|infra| self.is_responsible(infra));
        let Some(infra) = infra else { return Ok(Action::await_change()) };
        let namespace = infra.namespace().unwrap_or_default();
        let clusters = Api::<Cluster>::all(self.client.clone());
        let cluster = Objects::<Infrastructure>::new(&self.client, &namespace)
            .ask("read the Cluster of", &infra.name_any(), clusters.get_opt(&namespace))
            .await?;

        let mut schedule = self.schedules.lock().get(&infra.uid()).cloned().unwrap_or_default();
        let mut circumstances = Circumstances::of(&infra, cluster.as_ref());
        let cluster_changed = cluster.as_ref().is_none_or(|it| it.metadata.generation != schedule.cluster_generation);
        if !is_due(&infra, self.trigger(cluster_changed)) {
            return Ok(Action::await_change());
        }
        if let Some(remaining) = schedule.remaining(&circumstances, Instant::now()) {
            return Ok(Action::requeue(remaining));
        }
        let outcome = match &cluster {
            // Without it, nobody can tell whether the object is to be left alone, so its status is.
            None => Err(Error::other(format!("read the Cluster {namespace}"))("it does not exist").into()),
            Some(cluster) => match choose(&infra, cluster) {
                Some(kind) => self.operate(kind, &infra, cluster, &mut circumstances).await.map(|()| (kind, cluster)),
                None => return Ok(Action::await_change()),
            },
        };
        let action = match outcome {
            Ok((kind, cluster)) => {
                self.tell(&infra, EventType::Normal, &format!("{kind:?}Succeeded"), "The operation has succeeded")
                    .await;
                schedule.succeeded(cluster);
                Action::await_change()
            }
            Err(problem) => {
                self.tell(&infra, EventType::Warning, "OperationFailed", &problem.description).await;
                Action::requeue(schedule.failed(circumstances, Instant::now()))
            }
        };
        self.remember(&infra, schedule);
        Ok(action)
    }

    async fn operate(
        &self,
        kind: OperationKind,
        infra: &Infrastructure,
        cluster: &Cluster,
        circumstances: &mut Circumstances,
    ) -> Result<(), Problem> {
        use OperationKind::{Create, Delete, Migrate, Reconcile, Restore};
        let record = Record::of(&self.client, infra);
        // First, so that a request that comes during the operation is not taken for this one.
        record.acknowledge(Request::Reconcile).await?;
        circumstances.acknowledged();
        if matches!(kind, Create | Reconcile | Restore) {
            record.set_finalizer(true).await?;
        }
        record.processing(kind).await?;
        tracing::info!(?kind, "the operation begins");

        let terraformer = Terraformer::new(self.client.clone(), Arc::clone(&self.executors), PURPOSE, infra)
            .with_executor(self.settings.executor)
            .disable_projected_token_mount(self.settings.disable_projected_token_mount);
        let shoot = self.openstack.shoot(infra, cluster, &record, terraformer);
        let done = match kind {
            Create | Reconcile | Restore => shoot.apply(kind).await,
            Delete if cluster.forces_deletion() => Ok(()),
            Delete => shoot.delete().await,
            Migrate => shoot.migrate().await,
        };
        if let Err(problem) = done {
            record.failed(kind, &problem).await?;
            return Err(problem);
        }

        if kind == Restore {
            record.acknowledge(Request::Restore).await?;
        }
        record.succeeded(kind).await?;
        if matches!(kind, Delete | Migrate) {
            record.set_finalizer(false).await?;
        }
        if kind == Migrate {
            record.acknowledge(Request::Migrate).await?;
        }
        Ok(())
    }

    /// Also forgets the objects that are gone, once they are as many as the others.
    fn remember(&self, infra: &Infrastructure, schedule: Schedule) {
        let mut schedules = self.schedules.lock();
        if schedules.len() > 2 * self.watched.len() {
            let kept = self.watched.state().into_iter().filter_map(|infra| schedules.remove_entry(&infra.uid()));
            *schedules = kept.collect();
        }
        schedules.insert(infra.uid(), schedule);
    }

    async fn tell(&self, infra: &Infrastructure, type_: EventType, reason: &str, note: &str) {
        match type_ {
            EventType::Normal => tracing::info!(reason, "{note}"),
            EventType::Warning => tracing::warn!(reason, "{note}"),
        }
        let note = Some(shortened(note, LONGEST_NOTE));
        let event = Event { type_, reason: reason.into(), note, action: "Reconcile".into(), secondary: None };
        if let Err(error) = self.events.publish(&event, &infra.object_ref(&())).await {
            tracing::debug!(%error, "cannot record an Event");
        }
    }
}
