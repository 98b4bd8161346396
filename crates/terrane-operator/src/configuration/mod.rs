//! The controller of `Configuration`.
//!
//! A reconciliation is one [`Pass`]. It records the report of a run that has ended, gathers the inputs, lets
//! [`schedule`] say what is due, starts that, and shows the outcome in the status. It never waits for a run.
//!
//! The controller replaces KubeVela's terraform-controller, and takes over the Configurations, states and Secrets that
//! it finds. What must be remembered from one pass to the next is in the Configuration's [`ledger`].

mod backend;
mod claim;
mod clean_up;
mod converge;
mod cycles;
mod deletion;
mod dependencies;
mod inputs;
mod keys;
mod launch;
mod ledger;
mod mirror;
mod outputs;
mod pass;
mod pins;
mod policy;
mod predecessor;
mod references;
mod relocation;
mod restore;
mod schedule;
mod selected;
mod spec_error;
mod standing;
mod status;
#[cfg(test)]
mod stored_formats;
mod terraform;
mod terraform_inputs;
mod text;
mod unsaved;
mod upgrade;

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::ResourceExt;
use kube::runtime::reflector::Store;
use tokio::sync::RwLock;

use self::ledger::Moment;
pub(crate) use self::outputs::is_whole_output;
use self::pass::Pass;
use crate::api::Configuration;
use crate::extra::{LAST_APPLIED, Watches};
use crate::manager::{ObjectKey, Operator, Watched};

/// What all passes share.
struct Controller {
    operator: Arc<Operator>,
    /// Every Configuration, without its source, variables and outputs.
    all: Store<Configuration>,
    watches: Watches,
    /// When this operator began to work. Drift checks that were due earlier are skipped.
    started: Moment,
    /// Shared while a run is put into a ledger. Exclusive while a Job's rights are taken back for a Configuration that
    /// is gone, as a new one of the same name would make the same objects.
    launching: RwLock<()>,
}

/// Reconciles Configurations until the operator stops.
pub(crate) async fn control(operator: Arc<Operator>) {
    let watched = Watched::new(&operator, slim).with_annotations("");
    let controller = Arc::new(Controller {
        all: watched.store(),
        watches: Watches::new(&operator),
        started: Moment::now(),
        launching: RwLock::default(),
        operator: Arc::clone(&operator),
    });
    let all = watched.store();
    operator.metrics.count_by_state.get_or_init(|| Box::new(move || count_by_state(&all)));

    let reconcile = |key| {
        let controller = Arc::clone(&controller);
        async move { Box::pin(Pass::reconcile(&controller, &key)).await }
    };
    // If someone removed the finalizer by hand, no pass has deleted the ledger, which has credentials in it.
    let gone = |configuration: &Configuration| {
        controller.watches.forget(&ObjectKey::of(configuration));
        let controller = Arc::clone(&controller);
        let key = ObjectKey::of(configuration);
        let uid = configuration.uid();
        tokio::spawn(async move {
            if let Err(error) = controller.clean_up_after(&key, &uid.unwrap_or_default()).await {
                tracing::warn!(error = error.explain(), "a ledger is left behind");
            }
        });
    };
    watched.control(reconcile, gone).await;
}

/// Drops from the cached copy of a Configuration the large fields that no other Configuration looks up.
fn slim(configuration: &mut Configuration) {
    // A field path in `extraResources` may read any annotation, so all are kept, and a change of any starts a pass.
    let has_entries = configuration.spec.extra_resources.is_some();
    configuration
        .annotations_mut()
        .retain(|name, _| name.starts_with("terrane.dev/") || has_entries && name != LAST_APPLIED);
    let spec = &mut configuration.spec;
    spec.hcl = None;
    spec.resources = None;
    spec.variable = None;
    spec.extra_resources = None;
    spec.job_env = None;
    if let Some(status) = &mut configuration.status {
        status.conditions = Vec::new();
        if let Some(apply) = &mut status.apply {
            apply.message = None;
            apply.outputs.clear();
        }
    }
}

/// How many Configurations are in each state, for the metrics.
fn count_by_state(all: &Store<Configuration>) -> BTreeMap<String, i64> {
    let mut counts = BTreeMap::new();
    for configuration in all.state() {
        let status = configuration.status.as_ref();
        let state =
            status.and_then(|it| it.destroy.as_ref()?.state.clone()).or_else(|| status?.apply.as_ref()?.state.clone());
        *counts.entry(state.unwrap_or_else(|| "New".into())).or_default() += 1;
    }
    counts
}
