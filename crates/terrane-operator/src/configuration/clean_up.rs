//! Cleans up after a Configuration whose finalizer was removed by hand, so that no pass finished its deletion.

use kube::ResourceExt;

use super::ledger::{LedgerSecret, Running};
use super::{Controller, claim};
use crate::Error;
use crate::api::Configuration;
use crate::execution::Slot;
use crate::manager::ObjectKey;
use crate::objects::Objects;

impl Controller {
    /// Releases the state, and deletes the ledger and the last Job's rights. Without a ledger there is nothing to do.
    pub(super) async fn clean_up_after(&self, gone: &ObjectKey, uid: &str) -> Result<(), Error> {
        let operator = &self.operator;
        let owner = gone.to_string();
        let (_, Some(ledger)) = LedgerSecret::open(operator, uid, &owner).await? else { return Ok(()) };
        if !ledger.is_closed {
            for location in [&ledger.state, &ledger.former].into_iter().flatten() {
                claim::abandon(operator, gone, location).await?;
            }
        }
        LedgerSecret::discard(operator, uid).await?;
        // A Job that is going on keeps its rights, and the place for its results, until it ends.
        let mut unreleased = ledger.unreleased;
        if let Some(Running { slot, ticket, granted: Some(granted), .. }) = ledger.running {
            operator.executors.await_end(&slot, &ticket).await?;
            unreleased = Some((slot, granted));
        }
        if let Some((slot, granted)) = unreleased {
            let _no_run_starts = self.launching.write().await;
            let successor = self.granted_to_successor(gone, &slot).await?;
            operator.executors.release_job(&slot, &owner, &granted, successor.as_deref()).await?;
        }
        operator.executors.rescued(uid).remove_if_empty().await.map(drop)
    }

    /// If a new Configuration of the same name has a Job in `slot`: the namespaces in which that has rights.
    async fn granted_to_successor(&self, gone: &ObjectKey, slot: &Slot) -> Result<Option<Vec<String>>, Error> {
        let configurations = Objects::<Configuration>::new(&self.operator.client, &gone.namespace);
        let Some(uid) = configurations.get(&gone.name).await?.and_then(|it| it.uid()) else { return Ok(None) };
        let (_, ledger) = LedgerSecret::open(&self.operator, &uid, &gone.to_string()).await?;
        let run = ledger.and_then(|ledger| ledger.running).filter(|run| run.slot == *slot);
        Ok(run.and_then(|run| run.granted))
    }
}
