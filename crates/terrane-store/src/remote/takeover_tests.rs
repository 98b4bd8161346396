//! Suspends the holder of a lock at each of its requests, for so long that a second run takes the lock over.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use terrane_model::{Attributes, ObjectAddr, ProviderAddr, ProviderSource, Record, StoredObject};
use tokio_util::sync::CancellationToken;

use super::lease::{Holder, LockSlot};
use super::*;
use crate::Purpose;

const LOCK: usize = 2;

/// The state, the journal and the lock, each with its version.
#[derive(Default)]
struct Server {
    items: [Option<(Vec<u8>, String)>; 3],
    writes: usize,
    ignores_conditions: bool,
}

/// One run's way to the server.
#[derive(Clone, Default)]
struct Client {
    server: Arc<Mutex<Server>>,
    moment: Arc<AtomicUsize>,
    /// The number of the moment, before or after a request, at which its process is suspended.
    suspended_at: Option<usize>,
    suspended: CancellationToken,
    resumed: CancellationToken,
}

impl Client {
    async fn pass_a_moment(&self) {
        if Some(self.moment.fetch_add(1, Ordering::Relaxed)) == self.suspended_at {
            self.suspended.cancel();
        }
        if self.suspended.is_cancelled() {
            self.resumed.cancelled().await;
        }
    }

    async fn request<T>(&self, work: impl FnOnce(&mut Server) -> T) -> T {
        self.pass_a_moment().await;
        let response = work(&mut self.server.lock().unwrap());
        self.pass_a_moment().await;
        response
    }

    async fn write(
        &self,
        item: usize,
        bytes: Option<&[u8]>,
        over: Option<&str>,
    ) -> Result<Option<String>, BackendError> {
        let write = |server: &mut Server| {
            if server.items[item].as_ref().map(|(_, version)| &**version) != over
                && (item == LOCK || !server.ignores_conditions)
            {
                return Err(BackendError::Conflict);
            }
            server.writes += 1;
            server.items[item] = bytes.map(|bytes| (bytes.to_vec(), server.writes.to_string()));
            Ok(Some(server.writes.to_string()))
        };
        self.request(write).await
    }

    fn other(&self) -> Self {
        Self { server: Arc::clone(&self.server), ..Self::default() }
    }
}

#[async_trait]
impl RemoteClient for Client {
    fn place(&self, _: Item) -> String {
        "a stand-in".into()
    }

    async fn get(&self, item: Item) -> Result<Payload, BackendError> {
        let found = self.request(|server| server.items[item as usize].clone()).await;
        Ok(found
            .map(|(bytes, version)| Payload { bytes, version: Some(version), ..Payload::default() })
            .unwrap_or_default())
    }

    async fn put(
        &self,
        item: Item,
        bytes: &[u8],
        over: Option<&str>,
        _: Option<&str>,
    ) -> Result<Option<String>, BackendError> {
        self.write(item as usize, Some(bytes), over).await
    }

    async fn remove(&self, item: Item, over: Option<&str>) -> Result<(), BackendError> {
        self.write(item as usize, None, over).await.map(drop)
    }

    async fn lock(&self, request: &LockRequest) -> Result<Vec<Box<dyn HeldLock>>, StoreError> {
        lease::lock_all(vec![Arc::new(self.clone())], request, String::new(), String::new()).await
    }

    async fn force_unlock(&self, id: &str) -> Result<(), BackendError> {
        lease::force_unlock(vec![Arc::new(self.clone())], id).await
    }
}

#[async_trait]
impl LockSlot for Client {
    async fn holder(&self) -> Result<Option<Holder>, BackendError> {
        let found = self.request(|server| server.items[LOCK].clone()).await;
        Ok(found.map(|(note, version)| Holder { info: serde_json::from_slice(&note).unwrap(), version }))
    }

    async fn write_lock(&self, _: &str, note: &str, over: Option<&Holder>) -> Result<(), BackendError> {
        self.write(LOCK, Some(note.as_bytes()), over.map(|holder| &*holder.version)).await.map(drop)
    }

    async fn delete_lock(&self, holder: &Holder) -> Result<(), BackendError> {
        self.write(LOCK, None, Some(&holder.version)).await.map(drop)
    }
}

/// Makes `count` objects as an apply does, with a checkpoint at the start and after every second one. Adds each to
/// `done` once the store has confirmed it.
async fn apply(
    client: &Client,
    name: &str,
    count: usize,
    done: &mut BTreeSet<ObjectAddr>,
) -> Result<Box<dyn Store>, StoreError> {
    let mut store = backend(client.clone(), None, &crate::Codec::default())
        .lock(&LockRequest::new(Purpose::Apply, Duration::from_mins(1)))
        .await?;
    let mut state = store.load().await?.recover().state;
    state.lineage = "lineage".into();
    for index in 0..=count {
        if index > 0 {
            let addr: ObjectAddr = format!("terraform_data.{name}[{index}]").parse().unwrap();
            let provider = ProviderAddr::default_for(ProviderSource::builtin()).into();
            let object = Some(Arc::new(StoredObject::new(provider, 0, Attributes::Json("{}".into()))));
            // Long enough for a heartbeat.
            tokio::time::sleep(Duration::from_secs(3)).await;
            store.append(&[Record::End { id: None, writes: vec![(addr.clone(), object.clone())] }]).await?;
            state.write(addr.clone(), object);
            done.insert(addr);
        }
        if index % 2 == 0 {
            state.serial += 1;
            store.checkpoint(&state, &[]).await?;
        }
    }
    Ok(store)
}

/// Gives the number of histories, or the first in which a confirmed result is lost. With an odd `second_count` the
/// second run is killed while its last result is only in the journal.
async fn explore(second_count: usize, ignores_conditions: bool) -> Result<usize, String> {
    for moment in 0.. {
        let server = Arc::new(Mutex::new(Server { ignores_conditions, ..Server::default() }));
        let first = Client { server, suspended_at: Some(moment), ..Client::default() };
        let (mut of_first, mut of_second) = (BTreeSet::new(), BTreeSet::new());
        let ended = CancellationToken::new();
        let first_run = async {
            if let Ok(store) = apply(&first, "first", 4, &mut of_first).await {
                let _may_be_lost = store.unlock().await;
            }
            ended.cancel();
        };
        let second_run = async {
            ended.run_until_cancelled(first.suspended.cancelled()).await?;
            let store = apply(&first.other(), "second", second_count, &mut of_second).await.unwrap();
            if second_count.is_multiple_of(2) {
                store.unlock().await.unwrap();
            }
            first.resumed.cancel();
            Some(())
        };
        if tokio::join!(first_run, second_run).1.is_none() {
            return Ok(moment);
        }

        // A journal that has diverged still has its results, for `state recover`.
        let (stored, _) = backend(first.other(), None, &crate::Codec::default()).read_diverged().await.unwrap();
        let found = stored.recover().state;
        if let Some(lost) = of_first.union(&of_second).find(|addr| !found.objects.contains_key(addr)) {
            return Err(format!("{lost} is lost after a suspension at moment {moment}"));
        }
    }
    unreachable!()
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_wakes_after_a_takeover_erases_nothing() {
    for second_count in [1, 2, 3] {
        assert!(explore(second_count, false).await.unwrap() > 40);
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_only_pretends_to_check_versions_is_caught() {
    assert!(explore(1, true).await.unwrap_err().contains("terraform_data.second"));
}
