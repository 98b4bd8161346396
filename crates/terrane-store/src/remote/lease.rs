//! Locks with a heartbeat, which can be taken over from a run that has died.
//!
//! The heartbeat is a time in the `Info` of the lock's note. OpenTofu shows that text and writes none of its own, so
//! a lock that has one is terrane's. Clocks may disagree, so a heartbeat counts as stopped only after it has also
//! been watched standing still. On a server that cannot replace only a given version, a lock has no heartbeat, and is
//! like OpenTofu's.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use terrane_model::StoreError;
use tokio::sync::Mutex;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep, timeout};

use super::{BackendError, HeldLock, locked, locked_for};
use crate::{LockInfo, LockRequest};

const BEAT: Duration = Duration::from_secs(5);
/// A lock is taken over after this long a silence.
const EXPIRY: Duration = Duration::from_secs(30);
/// How much of the silence must be seen. A holder that has been silent for as long renews before it writes.
const WATCH: Duration = Duration::from_secs(12);
const POLL: Duration = Duration::from_secs(1);
const MARK: &str = ", heartbeat ";

/// A lock that is held.
pub(crate) struct Holder {
    /// Has only an id, or nothing, if the note cannot be read.
    pub(crate) info: LockInfo,
    /// Changes with every write of the lock.
    pub(crate) version: String,
}

impl Holder {
    fn heartbeat(&self) -> Option<Timestamp> {
        self.info.info.strip_prefix("terrane ")?.split_once(MARK)?.1.parse().ok()
    }

    fn without_heartbeat(mut self) -> Self {
        self.info.info.truncate(self.info.info.find(MARK).unwrap_or(usize::MAX));
        self
    }
}

/// Where a lock is kept. A write that finds another holder than it was told of fails with [`BackendError::Conflict`].
#[async_trait]
pub(crate) trait LockSlot: Send + Sync {
    async fn holder(&self) -> Result<Option<Holder>, BackendError>;

    /// `note` is the lock info of the id `id`.
    async fn fill(&self, id: &str, note: &str, over: Option<&Holder>) -> Result<(), BackendError>;

    async fn clear(&self, holder: &Holder) -> Result<(), BackendError>;

    /// Whether the server really refuses to write over another holder. Asked as soon as the lock is taken.
    async fn can_renew(&self) -> Result<bool, BackendError> {
        Ok(true)
    }
}

/// Takes all of `slots` in order, or none. `path` is for the note, and `place` for messages.
pub(crate) async fn take(
    slots: Vec<Arc<dyn LockSlot>>,
    request: &LockRequest,
    path: String,
    place: String,
) -> Result<Vec<Box<dyn HeldLock>>, StoreError> {
    let failed = |cause: BackendError| StoreError::Lock { place: place.clone(), cause: cause.into() };
    let info = LockInfo::new(request.purpose, path).map_err(|error| failed(error.to_string().into()))?;
    let deadline = request.deadline();
    let mut locks: Vec<Box<dyn HeldLock>> = Vec::new();
    for slot in slots {
        let claim = Claim { slot, info: info.clone(), renewed: Mutex::new(Instant::now()) };
        let error = match claim.acquire(request, deadline).await {
            Ok(None) => match claim.choose_heartbeat().await {
                Ok(has_heartbeat) => {
                    locks.push(Box::new(Lease::keep(claim, has_heartbeat)));
                    continue;
                }
                Err(error) => {
                    let _expires = free(&*claim.slot, &info.id).await;
                    failed(error)
                }
            },
            Ok(Some(holder)) if holder.heartbeat().is_some() => locked_for(&place, Some(&holder.info), Some(EXPIRY)),
            Ok(Some(holder)) => locked(&place, Some(&holder.info)),
            Err(error) => failed(error),
        };
        for lock in locks {
            let _expires = lock.release().await;
        }
        return Err(error);
    }
    Ok(locks)
}

/// Releases those of `slots` that `id` holds, and fails if it holds none.
pub(crate) async fn force(slots: Vec<Arc<dyn LockSlot>>, id: &str) -> Result<(), BackendError> {
    let mut outcome = Err("it is not locked".into());
    for slot in slots {
        match free(&*slot, id).await? {
            Freed::Yes => outcome = Ok(()),
            Freed::HeldBy(other) if outcome.is_err() => {
                outcome = Err(format!("its lock has the id {other:?}, not {id:?}").into());
            }
            _ => {}
        }
    }
    outcome
}

enum Freed {
    Yes,
    Already,
    HeldBy(String),
}

async fn free(slot: &dyn LockSlot, id: &str) -> Result<Freed, BackendError> {
    // A conflict is a heartbeat, or our own request that was repeated after its answer got lost.
    for attempt in 0..5 {
        match slot.holder().await? {
            Some(holder) if holder.info.id == id => match slot.clear(&holder).await {
                Err(BackendError::Conflict) => {}
                cleared => return cleared.map(|()| Freed::Yes),
            },
            _ if attempt > 0 => return Ok(Freed::Yes),
            Some(holder) => return Ok(Freed::HeldBy(holder.info.id)),
            None => return Ok(Freed::Already),
        }
    }
    Err(BackendError::Conflict)
}

struct Claim {
    slot: Arc<dyn LockSlot>,
    info: LockInfo,
    /// When the last write that succeeded was sent. Holding it keeps our own requests from overtaking each other.
    renewed: Mutex<Instant>,
}

impl Claim {
    async fn write(&self, over: Option<&Holder>) -> Result<Instant, BackendError> {
        let sent = Instant::now();
        let info = LockInfo { info: format!("{}{MARK}{:.3}", self.info.info, Timestamp::now()), ..self.info.clone() };
        self.slot.fill(&info.id, &info.encode().map_err(|error| error.to_string())?, over).await.map(|()| sent)
    }

    /// Returns the holder if someone else still has the lock at `deadline`.
    async fn acquire(&self, request: &LockRequest, deadline: Instant) -> Result<Option<Holder>, BackendError> {
        let mut watched: Option<(String, Instant)> = None;
        let mut stopped = None;
        let mut unexplained = 0;
        loop {
            match self.write(stopped.as_ref()).await {
                Err(BackendError::Conflict) => stopped = None,
                // The server allows no take-over.
                Err(BackendError::Denied(_) | BackendError::Other(_)) if stopped.is_some() => {
                    return Ok(stopped.map(Holder::without_heartbeat));
                }
                written => return written.map(|_| None),
            }
            while let Some(holder) = self.slot.holder().await? {
                if holder.info.id == self.info.id {
                    return Ok(None);
                }
                let moved = watched.take_if(|(version, _)| *version != holder.version).is_some();
                let seen = watched.get_or_insert_with(|| (holder.version.clone(), Instant::now())).1.elapsed();
                let age = holder.heartbeat().map(|beat| Timestamp::now().duration_since(beat));
                let overdue = age.is_some_and(|age| age.is_positive() && age.unsigned_abs() >= EXPIRY);
                if overdue && seen >= WATCH || age.is_some() && seen >= EXPIRY {
                    stopped = Some(holder);
                    break;
                }
                if Instant::now() >= deadline && (moved || !overdue) || !request.pause(Instant::now() + POLL).await {
                    return Ok(Some(holder));
                }
            }
            unexplained += 1;
            if unexplained > 5 && (Instant::now() >= deadline || !request.pause(Instant::now() + POLL).await) {
                return Err("the server keeps refusing the lock, and names no live holder".into());
            }
        }
    }

    /// Says whether the lock, which has just been taken, can have a heartbeat. If not, it takes the one out of the
    /// note, which others would soon find stopped.
    async fn choose_heartbeat(&self) -> Result<bool, BackendError> {
        if self.slot.can_renew().await? {
            return Ok(true);
        }
        let note = self.info.encode().map_err(|error| error.to_string())?;
        match self.slot.fill(&self.info.id, &note, Some(&self.ours().await?)).await {
            // A policy that lets nobody overwrite the lock lets nobody take it over.
            Ok(()) | Err(BackendError::Denied(_)) => Ok(false),
            Err(error) => Err(error),
        }
    }

    async fn ours(&self) -> Result<Holder, BackendError> {
        match self.slot.holder().await? {
            Some(holder) if holder.info.id == self.info.id => Ok(holder),
            Some(holder) => Err(format!("this run has lost its lock to {}", holder.info.who).into()),
            None => Err("this run has lost its lock, which someone has released".into()),
        }
    }

    /// Checks that the lock is ours, and renews it if that was last done at least `after` ago.
    async fn renew(&self, after: Duration) -> Result<(), BackendError> {
        let mut renewed = self.renewed.lock().await;
        let holder = self.ours().await?;
        if renewed.elapsed() >= after {
            *renewed = self.write(Some(&holder)).await?;
        }
        Ok(())
    }
}

/// Dropping it only stops the heartbeat.
struct Lease {
    claim: Arc<Claim>,
    heart: Option<AbortHandle>,
}

impl Lease {
    fn keep(claim: Claim, has_heartbeat: bool) -> Self {
        let claim = Arc::new(claim);
        let beating = Arc::clone(&claim);
        let beat = async move {
            loop {
                sleep(BEAT).await;
                let _noticed_by_the_next_write = timeout(WATCH, beating.renew(Duration::ZERO)).await;
            }
        };
        Self { claim, heart: has_heartbeat.then(|| tokio::spawn(beat).abort_handle()) }
    }

    fn stop_heartbeat(&self) {
        if let Some(heart) = &self.heart {
            heart.abort();
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.stop_heartbeat();
    }
}

#[async_trait]
impl HeldLock for Lease {
    fn id(&self) -> &str {
        &self.claim.info.id
    }

    async fn confirm(&self) -> Result<(), BackendError> {
        if self.heart.is_none() {
            return self.claim.ours().await.map(drop);
        }
        // As a task, since the heartbeat waits for it, and the caller's thread may turn to a long computation.
        let (claim, mut task) = (Arc::clone(&self.claim), JoinSet::new());
        task.spawn(async move { claim.renew(WATCH).await });
        task.join_next().await.and_then(Result::ok).unwrap_or_else(|| Err("its lock could not be checked".into()))
    }

    async fn release(&self) -> Result<(), BackendError> {
        let _no_beat_is_under_way = self.claim.renewed.lock().await;
        self.stop_heartbeat();
        match free(&*self.claim.slot, self.id()).await? {
            Freed::Yes => Ok(()),
            Freed::Already | Freed::HeldBy(_) => Err("this run had lost its lock already".into()),
        }
    }
}
