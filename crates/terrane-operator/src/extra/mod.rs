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

use self::feed::{Feed, Knowledge};
pub(crate) use self::reader::Account;
pub(crate) use self::view::{LAST_APPLIED, is_secret, is_unsettled};
use crate::runtime::{Operator, Subject};

/// How long a reconciliation waits for a new watch. After that it is woken when the objects have come.
const PATIENCE: Duration = Duration::from_secs(5);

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
    read: HashMap<Subject, HashSet<Key>>,
}

struct Watch {
    knowledge: watch::Receiver<Knowledge>,
    readers: Arc<Mutex<HashSet<Subject>>>,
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
        reader: &Subject,
        account: &Account,
        requirements: impl Iterator<Item = &'a Requirement>,
    ) -> HashMap<Requirement, Result<Vec<Arc<Json>>, Unanswered>> {
        let keys = requirements.map(|requirement| (account.clone(), requirement.clone())).collect();
        let mut answers = HashMap::new();
        for (requirement, mut knowledge, started) in self.subscribe(reader, keys) {
            let _late_or_not =
                timeout_at(started + PATIENCE, knowledge.wait_for(|it| *it != Knowledge::Pending)).await.is_ok();
            let answer = match &*knowledge.borrow() {
                Knowledge::Pending => Err(Unanswered::Pending),
                Knowledge::Known(found) => Ok(found.objects().collect()),
                Knowledge::Unreadable(failure) => Err(Unanswered::Unreadable(failure.to_string())),
            };
            answers.insert(requirement, answer);
        }
        answers
    }

    /// Ends the watches that nobody but `reader` needs.
    pub(crate) fn forget(&self, reader: &Subject) {
        self.subscribe(reader, HashSet::new());
    }

    /// Makes `keys` all that `reader` follows.
    fn subscribe(
        &self,
        reader: &Subject,
        keys: HashSet<Key>,
    ) -> Vec<(Requirement, watch::Receiver<Knowledge>, Instant)> {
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
            (key.1.clone(), watch.knowledge.clone(), watch.started)
        };
        let joined = keys.iter().map(join).collect();
        if !keys.is_empty() {
            read.insert(reader.clone(), keys);
        }
        joined
    }

    fn start(&self, (account, requirement): Key) -> Watch {
        let (sender, knowledge) = watch::channel(Knowledge::Pending);
        let readers = Arc::<Mutex<HashSet<Subject>>>::default();
        let (operator, woken) = (Arc::clone(&self.operator), Arc::clone(&readers));
        let feed = Feed {
            client: operator.bare_client.clone(),
            account,
            requirement,
            confined: operator.settings.no_cross_namespace_refs,
            knowledge: sender,
            changed: move || woken.lock().iter().for_each(|reader| operator.triggers.wake(reader)),
        };
        Watch { knowledge, readers, started: Instant::now(), _feed: AbortOnDropHandle::new(tokio::spawn(feed.run())) }
    }
}
