//! The Kubernetes provider, in a build with the feature `provider-kubernetes`.

use std::sync::Arc;

use terrane_kubernetes::Options;
pub(crate) use terrane_kubernetes::{Kubernetes, check_deletions};
use terrane_model::Event;

use crate::Context;

/// The provider with the run's options. It reaches no cluster until it is configured.
pub(crate) fn provider(context: &Context) -> Kubernetes {
    let observer = Arc::clone(&context.observer);
    Kubernetes::new(Options {
        force_conflicts: context.cluster.force_conflicts,
        move_cluster: context.cluster.move_cluster,
        wait: context.cluster.wait,
        timeout: context.cluster.timeout,
        progress: Arc::new(move |object, awaited| {
            observer.event(Event::Waiting { object: object.into(), awaited: awaited.into() })
        }),
        ..Options::new(context.directory.clone(), context.environment.clone())
    })
}
