//! What an engine remembers from one round to the next, so that a later one does only what is left.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};
use terrane_model::value::Value;
use terrane_model::{
    BlockAddr, Change, Code, Diagnostics, InstanceAddr, Object, ObjectAddr, Plan, PlanOptions, ProviderInstance, Reply,
    SavedValue, State, Stored,
};

use crate::{Engine, plan, varying};

/// The pauses before a round is planned again because a provider still defers. A server takes a moment to serve the kind
/// that was just defined: five seconds, if a cluster has several.
const PAUSES: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(4)];

/// What was found of each object that has been read, and by which provider.
pub(crate) type Reads = HashMap<ObjectAddr, (ProviderInstance, Object)>;

#[derive(Default)]
pub(crate) struct Rounds {
    /// How many have been applied.
    applied: usize,
    plan_time: Option<SystemTime>,
    /// The instances that need nothing more in this run.
    settled: HashSet<InstanceAddr>,
    reads: Reads,
    /// The objects that the last plan has not read because of `-minimal-refresh`. A later round may have to.
    unread: HashSet<ObjectAddr>,
    pub(crate) varying: Arc<varying::Kept>,
    /// The objects that are only observed.
    pub(crate) observed: BTreeMap<InstanceAddr, Value>,
}

/// What the apply of a round has done.
#[derive(Default)]
pub(crate) struct Done {
    /// The instances that are as the program wants them.
    pub(crate) finished: HashSet<InstanceAddr>,
    /// The instances whose objects have turned out to be gone.
    pub(crate) lost: Vec<InstanceAddr>,
    /// The objects that it has changed or deleted.
    pub(crate) changed: Vec<ObjectAddr>,
    /// The old objects of replacements that stay for now, each with the address at which it is deposed.
    pub(crate) deposed: Vec<(ObjectAddr, ObjectAddr)>,
    /// The blocks in which it has deleted an object.
    pub(crate) deleted_in: HashSet<BlockAddr>,
    pub(crate) observed: BTreeMap<InstanceAddr, Value>,
}

impl Rounds {
    /// When the first round was planned, in whole seconds.
    pub(crate) fn plan_time(&mut self) -> SystemTime {
        *self.plan_time.get_or_insert_with(|| {
            SystemTime::UNIX_EPOCH + Duration::from_secs(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs())
        })
    }

    pub(crate) fn is_settled(&self, addr: &InstanceAddr) -> bool {
        self.settled.contains(addr)
    }

    pub(crate) fn has_read(&self, addr: &ObjectAddr) -> bool {
        self.reads.contains_key(addr) || addr.deposed.is_none() && self.is_settled(&addr.instance)
    }

    /// The object as `provider` has found it in an earlier round.
    pub(crate) fn read(&self, addr: &ObjectAddr, provider: &ProviderInstance) -> Option<Object> {
        self.reads.get(addr).filter(|(by, _)| by == provider).map(|(_, object)| object.clone())
    }

    pub(crate) fn note_plan(&mut self, reads: Reads, unread: Vec<ObjectAddr>) {
        self.reads.extend(reads);
        self.unread = unread.into_iter().collect();
    }

    /// Takes note of a round that has left `state`. Gives whether another is worth planning: this one has got further than
    /// the last, and there have not been more than a program of so many `nodes` can need.
    pub(crate) fn note_apply(&mut self, done: Done, state: &State, nodes: usize) -> bool {
        let settled_before = self.settled.len();
        self.settled.extend(done.finished.into_iter().filter(|addr| !self.unread.contains(&addr.current())));
        let has_advanced = self.settled.len() > settled_before || !done.changed.is_empty();
        for addr in &done.lost {
            // A value may hold the id of the object.
            self.varying = Arc::default();
            self.settled.remove(addr);
            self.reads.remove(&addr.current());
        }
        for (addr, deposed) in done.deposed {
            let read = self.reads.remove(&addr);
            self.reads.extend(read.map(|read| (deposed, read)));
        }
        for addr in &done.changed {
            self.reads.remove(addr);
        }
        // What needed a deleted object may have gone with it.
        self.reads.retain(|addr, _| {
            state.objects.get(addr).is_none_or(|object| {
                !object.reminders().location_replaced
                    && !object.dependencies.iter().any(|block| done.deleted_in.contains(block))
            })
        });
        self.observed = done.observed;
        self.applied += 1;
        has_advanced && self.applied <= nodes
    }
}

/// A digest of the new object that a `replacement` plans, for [`Reminders`](terrane_model::Reminders).
pub(crate) fn successor(replacement: &Change) -> String {
    hex::encode(Sha256::digest(serde_json::to_vec(&SavedValue(replacement.after.clone())).unwrap_or_default()))
}

/// Plans a round after the first, with providers that remember nothing of how things were before.
pub(crate) async fn plan_next(engine: &Engine, stored: &Stored, options: &PlanOptions) -> Reply<Plan> {
    let mut pauses = PAUSES.into_iter();
    loop {
        engine.providers.release_all(engine.options.providers.as_ref()).await;
        let reply = plan::plan(engine, stored, options, Diagnostics::new()).await;
        let Some(pause) = pauses.next().filter(|_| only_defers(&reply.diagnostics)) else { return reply };
        if tokio::time::timeout(pause, engine.options.interrupt.requested()).await.is_ok() {
            return reply;
        }
    }
}

fn only_defers(diagnostics: &Diagnostics) -> bool {
    let mut errors = diagnostics.iter().filter(|it| it.is_error());
    diagnostics.has_errors() && errors.all(|error| matches!(error.code, Some(Code::ProviderDeferred(_))))
}
