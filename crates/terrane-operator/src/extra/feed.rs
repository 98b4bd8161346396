//! Keeps the objects of one requirement up to date, and tells when what a module would see of them has changed.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use kube::Client;
use kube::api::WatchEvent;
use serde_json::Value as Json;
use terrane_select::Requirement;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::reader::{Account, CollectionReader, LARGEST, ReadError};
use super::view::as_input;

/// The shortest and the longest pause after a failure. No watch reports a new RBAC rule or a new kind, so even a
/// refusal is tried again.
const PAUSES: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(30));
/// A watch that is silent for this long has a dead connection: the API server would have ended it earlier.
const SILENCE: Duration = Duration::from_secs(330);

/// Objects by namespace and name, each with the size of its JSON.
#[derive(Default, PartialEq)]
pub(super) struct Found {
    objects: BTreeMap<(String, String), (Arc<Json>, usize)>,
    size: usize,
}

impl Found {
    pub(super) fn objects(&self) -> impl Iterator<Item = Arc<Json>> {
        self.objects.values().map(|(object, _)| Arc::clone(object))
    }

    /// Adds or replaces an object, and says whether that changed anything.
    fn insert(&mut self, object: Json) -> bool {
        let key = key(&object);
        let size = object.to_string().len();
        let is_new = self.objects.get(&key).is_none_or(|(known, _)| **known != object);
        self.size += size;
        self.size -= self.objects.insert(key, (Arc::new(object), size)).map_or(0, |(_, size)| size);
        is_new
    }

    fn remove(&mut self, object: &Json) -> bool {
        self.objects.remove(&key(object)).inspect(|(_, size)| self.size -= size).is_some()
    }

    fn check_size(&self) -> Result<(), ReadError> {
        if self.size > LARGEST { Err(ReadError::too_large()) } else { Ok(()) }
    }
}

fn key(object: &Json) -> (String, String) {
    let text = |key: &str| object["metadata"][key].as_str().unwrap_or_default().to_owned();
    (text("namespace"), text("name"))
}

/// What is known of a requirement's objects. There is never a partial list.
#[derive(PartialEq)]
pub(super) enum FeedState {
    Pending,
    Known(Found),
    Unreadable(ReadError),
}

pub(super) struct Feed<F> {
    pub(super) client: Client,
    pub(super) account: Account,
    pub(super) requirement: Requirement,
    pub(super) confined: bool,
    pub(super) state: watch::Sender<FeedState>,
    /// Called after each change of `state`.
    pub(super) changed: F,
}

impl<F: Fn()> Feed<F> {
    pub(super) async fn run(self) {
        let mut pause = PAUSES.0;
        loop {
            let began = Instant::now();
            let Err(failure) = self.follow().await;
            if let ReadError::Unavailable(error) = &failure {
                tracing::warn!(kind = self.requirement.kind, error, "a watch of extra resources has failed");
            }
            // While the API server is unavailable, the last list stays in use. After a refusal it must not.
            let is_known = matches!(*self.state.borrow(), FeedState::Known(_));
            if !is_known || matches!(failure, ReadError::Refused(_)) {
                self.set_state(FeedState::Unreadable(failure));
            }
            pause = if began.elapsed() > PAUSES.1 { PAUSES.0 } else { PAUSES.1.min(pause * 2) };
            sleep(pause).await;
        }
    }

    /// Lists the objects and then watches them, until something fails.
    async fn follow(&self) -> Result<Infallible, ReadError> {
        let reader =
            CollectionReader::new(self.client.clone(), &self.account, &self.requirement, self.confined).await?;
        let (found, mut version) = self.list(&reader).await?;
        let mut listed = Some(found);
        loop {
            let earliest_next = Instant::now() + PAUSES.0;
            let mut events = pin!(reader.watch(&version).await?);
            // The list is published only once the watch works. Otherwise, for an account that may list but not watch,
            // the objects would come and go with each retry.
            if let Some(found) = listed.take() {
                self.set_state(FeedState::Known(found));
            }
            while let Ok(Some(event)) = timeout(SILENCE, events.next()).await {
                version = self.follow_event(event?)?;
            }
            sleep_until(earliest_next).await;
        }
    }

    async fn list(&self, reader: &CollectionReader) -> Result<(Found, String), ReadError> {
        let mut found = Found::default();
        let mut token = None;
        loop {
            let page = reader.list(token).await?;
            for object in page.items.into_iter().flatten() {
                found.insert(as_input(object, &self.requirement));
            }
            found.check_size()?;
            token = page.metadata.continue_.filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok((found, page.metadata.resource_version.unwrap_or_default()));
            }
        }
    }

    /// Gives the version from which to go on watching.
    fn follow_event(&self, event: WatchEvent<Json>) -> Result<String, ReadError> {
        let (object, exists) = match event {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, true),
            WatchEvent::Deleted(object) => (object, false),
            WatchEvent::Bookmark(bookmark) => return Ok(bookmark.metadata.resource_version),
            WatchEvent::Error(status) => return Err(kube::Error::Api(status).into()),
        };
        let version = object["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned();
        let mut fits = Ok(());
        self.update(|state| {
            let FeedState::Known(found) = state else { return false };
            let is_new = if exists { found.insert(as_input(object, &self.requirement)) } else { found.remove(&object) };
            fits = found.check_size();
            is_new && fits.is_ok()
        });
        fits.map(|()| version)
    }

    fn set_state(&self, new: FeedState) {
        self.update(|state| std::mem::replace(state, new) != *state);
    }

    fn update(&self, change: impl FnOnce(&mut FeedState) -> bool) {
        if self.state.send_if_modified(change) {
            (self.changed)();
        }
    }
}
