//! Live objects as inputs: what each requirement matches now, kept up to date by watches.
//!
//! There is one watch for each service account and requirement, shared by all who read that. Nothing is shared between
//! accounts, so the API server alone decides who sees what.

mod feed;
mod reader;
mod view;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value as Json;
use terrane_select::Requirement;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use self::feed::{Feed, FeedState};
pub(crate) use self::reader::Account;
pub(crate) use self::view::{LAST_APPLIED, is_secret, is_unavailable};
use crate::manager::{ObjectKey, Operator};

/// How long a reconciliation waits for a new watch. After that it is woken when the objects have come.
const FIRST_LIST_TIMEOUT: Duration = Duration::from_secs(5);

type Key = (Account, Requirement);

/// Why a requirement has no answer.
pub(crate) enum Unanswered {
    /// The first list is on its way.
    Pending,
    /// With the reason, which holds nothing of any object.
    Unreadable(String),
}

pub(crate) struct Watches {
    operator: Arc<Operator>,
    index: Mutex<Index>,
}

#[derive(Default)]
struct Index {
    watches: HashMap<Key, Watch>,
    read: HashMap<ObjectKey, HashSet<Key>>,
}

struct Watch {
    state: watch::Receiver<FeedState>,
    readers: Arc<Mutex<HashSet<ObjectKey>>>,
    started: Instant,
    _feed: AbortOnDropHandle<()>,
}

impl Watches {
    pub(crate) fn new(operator: &Arc<Operator>) -> Self {
        Self { operator: Arc::clone(operator), index: Mutex::default() }
    }

    /// The objects that `account` finds for each requirement.
    ///
    /// `reader` is reconciled whenever an answer changes, until it reads other requirements or is forgotten.
    pub(crate) async fn read<'a>(
        &self,
        reader: &ObjectKey,
        account: &Account,
        requirements: impl Iterator<Item = &'a Requirement>,
    ) -> HashMap<Requirement, Result<Vec<Arc<Json>>, Unanswered>> {
        let keys = requirements.map(|requirement| (account.clone(), requirement.clone())).collect();
        let mut answers = HashMap::new();
        for (requirement, mut state, started) in self.subscribe(reader, keys) {
            let _late_or_not =
                timeout_at(started + FIRST_LIST_TIMEOUT, state.wait_for(|it| *it != FeedState::Pending)).await.is_ok();
            let answer = match &*state.borrow() {
                FeedState::Pending => Err(Unanswered::Pending),
                FeedState::Known(found) => Ok(found.objects().collect()),
                FeedState::Unreadable(failure) => Err(Unanswered::Unreadable(failure.to_string())),
            };
            answers.insert(requirement, answer);
        }
        answers
    }

    /// Ends the watches that nobody but `reader` needs.
    pub(crate) fn forget(&self, reader: &ObjectKey) {
        self.subscribe(reader, HashSet::new());
    }

    /// Makes `keys` all that `reader` follows.
    fn subscribe(
        &self,
        reader: &ObjectKey,
        keys: HashSet<Key>,
    ) -> Vec<(Requirement, watch::Receiver<FeedState>, Instant)> {
        let Index { watches, read } = &mut *self.index.lock();
        for key in read.remove(reader).unwrap_or_default().difference(&keys) {
            let is_unread = watches.get(key).is_some_and(|watch| {
                let mut readers = watch.readers.lock();
                readers.remove(reader) && readers.is_empty()
            });
            if is_unread {
                watches.remove(key);
            }
        }
        let join = |key: &Key| {
            let watch = watches.entry(key.clone()).or_insert_with(|| self.start(key.clone()));
            watch.readers.lock().insert(reader.clone());
            (key.1.clone(), watch.state.clone(), watch.started)
        };
        let joined = keys.iter().map(join).collect();
        if !keys.is_empty() {
            read.insert(reader.clone(), keys);
        }
        joined
    }

    fn start(&self, (account, requirement): Key) -> Watch {
        let (sender, state) = watch::channel(FeedState::Pending);
        let readers = Arc::<Mutex<HashSet<ObjectKey>>>::default();
        let operator = Arc::clone(&self.operator);
        let woken = Arc::clone(&readers);
        let feed = Feed {
            client: operator.bare_client.clone(),
            account,
            requirement,
            confined: operator.settings.no_cross_namespace_refs,
            state: sender,
            changed: move || {
                for reader in woken.lock().iter() {
                    operator.triggers.wake(reader);
                }
            },
        };
        Watch { state, readers, started: Instant::now(), _feed: AbortOnDropHandle::new(tokio::spawn(feed.run())) }
    }
}
