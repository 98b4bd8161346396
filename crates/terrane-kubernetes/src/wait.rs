//! The wait for applied objects to become ready.

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::Value as Json;
use terrane_model::{Diagnostic, Diagnostics};
use tracing::Instrument;

use crate::api::{AT_ONCE, Api};
use crate::discovery::Located;
use crate::identity::Identity;
use crate::readiness::{self, Readiness};
use crate::{Kubernetes, Options, refusal};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// The objects that were not ready when they were last seen.
#[derive(Default)]
pub(crate) struct Watchlist {
    applied: Mutex<Vec<Watched>>,
    /// The objects that a plan has read. They are awaited only on request.
    read: Mutex<Vec<Watched>>,
}

impl Kubernetes {
    /// Has the next wait include the objects that have been read so far, whether or not they are then applied.
    pub fn await_unchanged(&self) {
        let read = std::mem::take(&mut *self.shared.watchlist.read.lock());
        self.shared.watchlist.applied.lock().extend(read);
    }
}

struct Watched {
    api: Api,
    identity: Identity,
    path: String,
    /// A Job that is deleted when it finishes.
    expires: bool,
    /// It has only been read, so the apply may have deleted it.
    may_go: bool,
}

impl Watched {
    fn unless_ready(api: &Api, located: &Located, object: &Json) -> Option<Self> {
        let identity = located.reference.identity.clone();
        if readiness::of(&identity, object) == Readiness::Ready {
            return None;
        }
        let expires = !object["spec"]["ttlSecondsAfterFinished"].is_null();
        Some(Self { api: api.clone(), identity, path: located.path.clone(), expires, may_go: false })
    }
}

impl Watchlist {
    pub(crate) fn add(&self, api: &Api, located: &Located, object: &Json) {
        self.applied.lock().extend(Watched::unless_ready(api, located, object));
    }

    pub(crate) fn note_read(&self, api: &Api, located: &Located, object: &Json) {
        self.read.lock().extend(Watched::unless_ready(api, located, object).map(|it| Watched { may_go: true, ..it }));
    }

    /// Ends at the first round that finds a failure, as the rest may be waiting for what has failed.
    pub(crate) async fn wait(&self, options: &Options, interrupt: impl Future<Output = ()>) -> Diagnostics {
        let mut all = std::mem::take(&mut *self.applied.lock());
        if all.is_empty() {
            return Diagnostics::new();
        }
        let phase = tracing::trace_span!(target: "profile", "phase", what = "Wait for Kubernetes objects");
        all.sort_by(|a, b| a.identity.cmp(&b.identity));
        let mut pending: BTreeMap<_, _> = (0..all.len()).map(|index| (index, String::from("not looked at"))).collect();
        let mut problems = Diagnostics::new();
        let rounds = async {
            let mut pause = FIRST_PAUSE;
            loop {
                let looks: Vec<_> = pending.keys().map(|&index| look(index, &all[index])).collect();
                let mut looks = pin!(stream::iter(looks).buffered(AT_ONCE));
                while let Some((index, seen)) = looks.next().await {
                    match problems.absorb(seen).flatten() {
                        None => drop(pending.remove(&index)),
                        Some(missing) if pending.get(&index) == Some(&missing) => {}
                        Some(missing) => {
                            (options.progress)(&all[index].identity.to_string(), &missing);
                            pending.insert(index, missing);
                        }
                    }
                }
                if pending.is_empty() || problems.has_errors() {
                    break;
                }
                tokio::time::sleep(pause).await;
                pause = (pause * 2).min(LONGEST_PAUSE);
            }
        };
        let (summary, when) = tokio::select! {
            biased;
            finished = tokio::time::timeout(options.timeout, rounds.instrument(phase)) => match finished {
                Ok(()) => return problems,
                Err(_) => ("Timed out waiting for readiness", format!("after {:?}", options.timeout)),
            },
            () = interrupt => ("Interrupted while waiting for readiness", "when the wait was interrupted".into()),
        };
        problems.extend(pending.iter().map(|(&index, missing)| {
            let detail = format!("{} is applied, but was not ready {when}: {missing}.", all[index].identity);
            Diagnostic::error(summary, detail)
        }));
        problems
    }
}

/// What the object still lacks, if anything.
async fn look(index: usize, watched: &Watched) -> (usize, Result<Option<String>, Diagnostics>) {
    const FAILED: &str = "Kubernetes object failed";
    let identity = &watched.identity;
    let seen = match watched.api.get(&watched.path).await {
        Ok(None) if watched.may_go => Ok(None),
        Ok(Some(object)) if watched.may_go && !object["metadata"]["deletionTimestamp"].is_null() => Ok(None),
        Ok(Some(object)) => match readiness::of(identity, &object) {
            Readiness::Ready => Ok(None),
            Readiness::Waiting(missing) => Ok(Some(missing)),
            Readiness::Failed(why) => {
                Err(Diagnostic::error(FAILED, format!("{identity} is applied, but has failed: {why}.")).into())
            }
        },
        Ok(None) if watched.expires => {
            let detail = format!("{identity} finished and was cleaned up before its outcome could be read.");
            Err(Diagnostic::warning("Outcome of a Job is not known", detail).into())
        }
        Ok(None) => Err(Diagnostic::error(FAILED, format!("{identity} was deleted before it was ready.")).into()),
        Err(error) if matches!(error.code(), Some(401 | 403)) => Err(refusal::explain("read", identity, &error)),
        // A control plane that is unavailable for a while is no reason to give up on a rollout.
        Err(error) => Ok(Some(error.to_string())),
    };
    (index, seen)
}
