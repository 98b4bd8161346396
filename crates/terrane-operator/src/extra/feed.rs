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

use super::reader::{Account, Failure, LARGEST, Reader};
use super::view::as_input;

/// Nothing tells of a new right or a new kind, so a failure is tried again, after pauses that double.
const PAUSES: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(30));
/// Longer than the API server keeps a watch open, so the connection has died.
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

    /// Says whether that changed anything.
    fn put(&mut self, object: Json) -> bool {
        let (key, size) = (key(&object), object.to_string().len());
        let is_new = self.objects.get(&key).is_none_or(|(known, _)| **known != object);
        self.size += size;
        self.size -= self.objects.insert(key, (Arc::new(object), size)).map_or(0, |(_, size)| size);
        is_new
    }

    fn remove(&mut self, object: &Json) -> bool {
        self.objects.remove(&key(object)).inspect(|(_, size)| self.size -= size).is_some()
    }

    fn check_size(&self) -> Result<(), Failure> {
        if self.size > LARGEST { Err(Failure::too_large()) } else { Ok(()) }
    }
}

fn key(object: &Json) -> (String, String) {
    let text = |key: &str| object["metadata"][key].as_str().unwrap_or_default().to_owned();
    (text("namespace"), text("name"))
}

/// What is known of a requirement's objects. There is never a partial list.
#[derive(PartialEq)]
pub(super) enum Knowledge {
    Pending,
    Known(Found),
    Unreadable(Failure),
}

pub(super) struct Feed<F> {
    pub(super) client: Client,
    pub(super) account: Account,
    pub(super) requirement: Requirement,
    pub(super) confined: bool,
    pub(super) knowledge: watch::Sender<Knowledge>,
    /// Called after each change of `knowledge`.
    pub(super) changed: F,
}

impl<F: Fn()> Feed<F> {
    pub(super) async fn run(self) {
        let mut pause = PAUSES.0;
        loop {
            let began = Instant::now();
            let Err(failure) = self.follow().await;
            if let Failure::Unavailable(error) = &failure {
                tracing::warn!(kind = self.requirement.kind, error, "a watch of extra resources has failed");
            }
            // While the API server is away, what it said last is the best that is known.
            let is_known = matches!(*self.knowledge.borrow(), Knowledge::Known(_));
            if !is_known || matches!(failure, Failure::Refused(_)) {
                self.learn(Knowledge::Unreadable(failure));
            }
            pause = if began.elapsed() > PAUSES.1 { PAUSES.0 } else { PAUSES.1.min(pause * 2) };
            sleep(pause).await;
        }
    }

    async fn follow(&self) -> Result<Infallible, Failure> {
        let reader = Reader::new(self.client.clone(), &self.account, &self.requirement, self.confined).await?;
        let (found, mut version) = self.list(&reader).await?;
        let mut listed = Some(found);
        loop {
            let earliest_next = Instant::now() + PAUSES.0;
            let mut events = pin!(reader.watch(&version).await?);
            // Only now, or an account that may list and not watch would have its objects come and go.
            if let Some(found) = listed.take() {
                self.learn(Knowledge::Known(found));
            }
            while let Ok(Some(event)) = timeout(SILENCE, events.next()).await {
                version = self.follow_event(event?)?;
            }
            sleep_until(earliest_next).await;
        }
    }

    async fn list(&self, reader: &Reader) -> Result<(Found, String), Failure> {
        let (mut found, mut token) = (Found::default(), None);
        loop {
            let page = reader.list(token).await?;
            for object in page.items.into_iter().flatten() {
                found.put(as_input(object, &self.requirement));
            }
            found.check_size()?;
            token = page.metadata.continue_.filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok((found, page.metadata.resource_version.unwrap_or_default()));
            }
        }
    }

    /// Gives the version from which to go on watching.
    fn follow_event(&self, event: WatchEvent<Json>) -> Result<String, Failure> {
        let (object, exists) = match event {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, true),
            WatchEvent::Deleted(object) => (object, false),
            WatchEvent::Bookmark(bookmark) => return Ok(bookmark.metadata.resource_version),
            WatchEvent::Error(status) => return Err(kube::Error::Api(status).into()),
        };
        let version = object["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned();
        let mut fits = Ok(());
        self.update(|knowledge| {
            let Knowledge::Known(found) = knowledge else { return false };
            let is_new = if exists { found.put(as_input(object, &self.requirement)) } else { found.remove(&object) };
            fits = found.check_size();
            is_new && fits.is_ok()
        });
        fits.map(|()| version)
    }

    fn learn(&self, news: Knowledge) {
        self.update(|knowledge| std::mem::replace(knowledge, news) != *knowledge);
    }

    fn update(&self, change: impl FnOnce(&mut Knowledge) -> bool) {
        if self.knowledge.send_if_modified(change) {
            (self.changed)();
        }
    }
}
