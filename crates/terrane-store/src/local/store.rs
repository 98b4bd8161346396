//! Loading, journalling and checkpointing a local state.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use terrane_model::{Advice, Diagnostic, Interrupted, Record, State, Store, StoreError, Stored, StoredBytes};
use terrane_statefile::indented;

use super::blocking;
use super::files::{self, Paths, StateFile, UNFINISHED, if_found};
use crate::checkpoint::{Before, Checkpoint, NewState};
use crate::codec::journal::{Base, Frame, Replay};
use crate::codec::{Decoded, unreadable};
use crate::{Codec, LockInfo, Purpose};

/// Below this size a journal is never worth a checkpoint.
const SMALL_JOURNAL: usize = 1 << 20;

type Cause = Box<dyn std::error::Error + Send + Sync>;

fn reading<E: Into<Cause>>(path: &Path) -> impl FnOnce(E) -> StoreError {
    move |cause| unreadable(path.display().to_string(), cause.into())
}

fn writing<E: Into<Cause>>(path: &Path) -> impl FnOnce(E) -> StoreError {
    move |cause| StoreError::Write { place: path.display().to_string(), cause: cause.into() }
}

pub(super) struct LocalStore(Arc<Mutex<Open>>);

struct Open {
    paths: Paths,
    codec: Codec,
    /// Without the lock it is opened only for a checkpoint, so that a plan works where nothing can be written.
    file: Option<StateFile>,
    locked: bool,
    /// The checkpoint that is stored, and its size. Unknown after a failure to write one.
    stored: Option<(Base, usize)>,
    /// As [`Store::is_outdated`].
    is_outdated: bool,
    /// What was loaded, until it has been backed up.
    original: Vec<u8>,
    /// The backup has the state from before this store's first change, whatever has been loaded since.
    is_backed_up: bool,
    /// All that the journal must hold. Empty until the state has been loaded.
    journal: String,
    /// Open while the file is known to hold exactly that. Otherwise the next write replaces the file, which also
    /// gets rid of a torn tail.
    journal_file: Option<File>,
    /// The source's checkpoint, from when it is loaded until it has been copied into the state file.
    source: Option<Source>,
    /// Where the state that the source has replaced is kept.
    displaced: Option<PathBuf>,
}

/// The checkpoint that a state starts from.
struct Source {
    bytes: Vec<u8>,
    base: Base,
    /// The state file has objects that this checkpoint lacks.
    displaces_objects: bool,
}

impl LocalStore {
    /// Takes the lock if there is a `purpose` for it, without waiting.
    pub(super) fn open(paths: Paths, codec: Codec, purpose: Option<Purpose>) -> Result<Self, StoreError> {
        let file = purpose.map(|_| open_locked(&paths)).transpose()?;

        let open = Open {
            paths,
            codec,
            file,
            locked: purpose.is_some(),
            stored: None,
            is_outdated: false,
            original: Vec::new(),
            is_backed_up: false,
            journal: String::new(),
            journal_file: None,
            source: None,
            displaced: None,
        };
        if let Some(purpose) = purpose {
            let note = || -> Result<_, Cause> {
                let info = LockInfo::new(purpose, open.paths.state.display().to_string())?;
                Ok(files::write(&open.paths.lock_info, info.encode()?.as_bytes())?)
            };
            note().map_err(writing(&open.paths.lock_info))?;
        }
        Ok(Self(Arc::new(Mutex::new(open))))
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Open) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let open = Arc::clone(&self.0);
        blocking(move || work(&mut lock_ignoring_poison(&open))).await
    }
}

fn lock_ignoring_poison(open: &Mutex<Open>) -> MutexGuard<'_, Open> {
    open.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Opens the state file and takes its lock, without waiting.
fn open_locked(paths: &Paths) -> Result<StateFile, StoreError> {
    loop {
        let file = StateFile::open(&paths.state).map_err(writing(&paths.state))?;
        if !file.try_lock().map_err(writing(&paths.state))? {
            return Err(locked(paths));
        }
        // The last holder may have removed an empty file between our opening and locking it.
        if file.is_in_place().map_err(reading(&paths.state))? {
            return Ok(file);
        }
    }
}

fn locked(paths: &Paths) -> StoreError {
    let info = fs::read(&paths.lock_info).ok().and_then(|json| serde_json::from_slice::<LockInfo>(&json).ok());
    let who = info.map(|info| format!("\n\n{info}")).unwrap_or_default();
    let state = paths.state.display();
    StoreError::Locked {
        holder: format!("Another run holds the lock on {state}. {}{who}", Advice::AwaitLock),
        advice: Advice::AwaitLock,
    }
}

#[async_trait]
impl Store for LocalStore {
    async fn load(&mut self) -> Result<Stored, StoreError> {
        self.with(|open| match open.load()? {
            (stored, false) => Ok(stored),
            (_, true) => Err(StoreError::Diverged { journal: open.paths.journal.display().to_string() }),
        })
        .await
    }

    async fn load_diverged(&mut self) -> Result<(Stored, bool), StoreError> {
        self.with(Open::load).await
    }

    async fn load_bytes(&mut self) -> Result<StoredBytes, StoreError> {
        self.with(Open::load_bytes).await
    }

    async fn append(&mut self, batch: &[Record]) -> Result<(), StoreError> {
        let batch = batch.to_vec();
        self.with(move |open| {
            let line = open.codec.journal_line(&Frame::Batch(batch.into())).map_err(writing(&open.paths.journal))?;
            open.copy_source()?;
            open.append(&line)
        })
        .await
    }

    async fn checkpoint(&mut self, state: &State, open: &[Interrupted]) -> Result<(), StoreError> {
        let state = state.clone();
        let begun = open.to_vec();
        self.with(move |open| open.checkpoint(&state, &begun)).await
    }

    fn wants_checkpoint(&self) -> bool {
        let open = lock_ignoring_poison(&self.0);
        open.journal.len() > open.stored.as_ref().map_or(0, |(_, size)| *size).max(SMALL_JOURNAL)
    }

    fn is_outdated(&self) -> bool {
        lock_ignoring_poison(&self.0).is_outdated
    }

    fn warnings(&self) -> Vec<Diagnostic> {
        let open = lock_ignoring_poison(&self.0);
        let warn = |kept: &PathBuf| {
            let detail = format!(
                "{} had objects that are not in the state that this run began with. What it held is kept in {}.",
                open.paths.state.display(),
                kept.display()
            );
            Diagnostic::warning("Another state was overwritten", detail)
        };
        open.displaced.iter().map(warn).collect()
    }

    async fn unlock(self: Box<Self>) -> Result<(), StoreError> {
        self.with(Open::release).await
    }
}

impl Open {
    fn load(&mut self) -> Result<(Stored, bool), StoreError> {
        let own = self.load_own()?;
        let Some(source) = &self.paths.source else { return Ok(own) };
        if !own.0.journal.is_empty() {
            let path = &self.paths.state;
            return Err(writing(path)(format!(
                "an interrupted run has left a journal beside it, which would be lost; go on from there with \
                 -state={}",
                path.display()
            )));
        }
        let (bytes, base, loaded) = read_steadily(source, |bytes| {
            let Decoded { state, base, .. } = decode(source, &self.codec, bytes)?;
            let loaded = replay(source, &self.codec, &base)?.beside(state);
            Ok((bytes.to_vec(), base, loaded))
        })?;
        let kept = &loaded.0.state.objects;
        let displaces_objects = (own.0.state.managed())
            .any(|(addr, object)| kept.get(addr).is_none_or(|other| other.attributes != object.attributes));
        self.journal = self.codec.rewrite_journal(&loaded, &base).map_err(reading(&source.journal))?;
        self.source = Some(Source { bytes, base, displaces_objects });
        Ok(loaded)
    }

    /// Gives the state file the source's checkpoint, if there is one. The source's journal follows with the next write.
    fn copy_source(&mut self) -> Result<(), StoreError> {
        let Some(source) = &self.source else { return Ok(()) };
        let path = self.paths.state.clone();
        // The usual backup is overwritten by the next run, and nothing else may record these objects.
        if source.displaces_objects && self.displaced.is_none() {
            let original = self.codec.copy_of(&self.original).map_err(writing(&path))?;
            self.displaced = Some(files::keep_lasting_backup(&path, &original).map_err(writing(&path))?);
        }
        let bytes = self.codec.copy_of(&source.bytes).map_err(writing(&path))?;
        let copy = NewState { announcement: None, bytes, base: source.base.clone() };
        // A journal without records may be left, which names the old checkpoint.
        files::remove(&self.paths.journal).map_err(writing(&self.paths.journal))?;
        if copy.bytes.is_empty() {
            self.back_up()?;
            self.file()?.clear().map_err(writing(&path))?;
            self.stored = Some((copy.base, 0));
        } else {
            self.store(copy)?;
        }
        self.source = None;
        self.paths.source = None;
        Ok(())
    }

    fn load_own(&mut self) -> Result<(Stored, bool), StoreError> {
        let Paths { state: path, journal: journal_path, copy, .. } = &self.paths;
        let found = self.file.as_mut().map_or_else(|| files::read(path), StateFile::read).map_err(reading(path))?;
        let finished = finished_copy(&self.paths, &found)?;
        let Decoded { state, base, is_outdated } =
            decode(&self.paths, &self.codec, finished.as_ref().unwrap_or(&found))?;
        // Without the lock, the unfinished checkpoint may be one that a live run is writing.
        if self.locked
            && let (Some(bytes), Some(file)) = (&finished, &self.file)
        {
            file.rewrite(bytes).map_err(writing(path))?;
            files::remove(copy).map_err(writing(copy))?;
        }
        let loaded = replay(&self.paths, &self.codec, &base)?.beside(state);

        self.journal = self.codec.rewrite_journal(&loaded, &base).map_err(reading(journal_path))?;
        self.journal_file = None;
        self.is_outdated = is_outdated;
        self.original = finished.unwrap_or(found);
        self.stored = Some((base, self.original.len()));
        Ok(loaded)
    }

    fn load_bytes(&mut self) -> Result<StoredBytes, StoreError> {
        let Paths { state: path, journal: journal_path, .. } = &self.paths;
        let found = self.file.as_mut().map_or_else(|| files::read(path), StateFile::read).map_err(reading(path))?;
        let journal = if_found(fs::read(journal_path)).map_err(reading(journal_path))?;
        self.journal = self.codec.start_journal(&Base::default(), &[]).map_err(reading(journal_path))?;
        self.journal_file = None;
        // The backup may be the last state that can be read, so what is damaged does not take its place.
        self.original = Vec::new();
        self.stored = None;
        Ok(StoredBytes {
            state: finished_copy(&self.paths, &found)?.unwrap_or(found),
            journals: Vec::from_iter(journal),
        })
    }

    fn append(&mut self, line: &str) -> Result<(), StoreError> {
        let path = &self.paths.journal;
        if self.journal.is_empty() {
            return Err(writing(path)("the state has not been loaded"));
        }
        tracing::trace!(target: "profile", bytes_written = line.len());
        let file = match self.journal_file.take() {
            Some(mut file) => file.write_all(line.as_bytes()).and_then(|()| file.sync_data()).map(|()| file),
            None => files::replace(path, [self.journal.as_str(), line].concat().as_bytes()),
        };
        self.journal_file = Some(file.map_err(writing(path))?);
        self.journal.push_str(line);
        Ok(())
    }

    fn checkpoint(&mut self, state: &State, begun: &[Interrupted]) -> Result<(), StoreError> {
        files::make_private(&self.paths.state);
        if let Some(backup) = &self.paths.backup {
            files::make_private(backup);
        }
        self.copy_source()?;
        let base = self.stored.as_ref().map(|(base, _)| base);
        let before = Before { base, may_have_journal: self.paths.journal.exists() };
        let Checkpoint { new_state, journal, keeps_journal } =
            Checkpoint::of(&self.codec, before, state, begun, indented, Base::of)
                .map_err(writing(&self.paths.state))?;
        if let Some(new_state) = new_state {
            self.store(new_state)?;
        }
        let path = &self.paths.journal;
        self.journal = journal;
        self.journal_file = None;
        if keeps_journal {
            self.journal_file = Some(files::replace(path, self.journal.as_bytes()).map_err(writing(path))?);
        } else if path.exists() {
            files::remove(path).and_then(|()| files::sync_directory_of(path)).map_err(writing(path))?;
        }
        Ok(())
    }

    fn file(&mut self) -> Result<&StateFile, StoreError> {
        let file = self.file.take().map_or_else(|| StateFile::open(&self.paths.state), Ok);
        Ok(self.file.insert(file.map_err(writing(&self.paths.state))?))
    }

    /// Backs up what was loaded, announces the checkpoint in the journal, and rewrites the state file, with a whole
    /// copy in `NAME.next` meanwhile.
    fn store(&mut self, NewState { announcement, bytes, base }: NewState) -> Result<(), StoreError> {
        let paths = self.paths.clone();
        tracing::trace!(target: "profile", bytes_written = bytes.len());
        if !self.file()?.is_in_place().map_err(writing(&paths.state))? {
            return Err(writing(&paths.state)("another program replaced or removed the file during this run"));
        }
        self.back_up()?;

        if let Some(line) = announcement {
            self.append(&line)?;
        }
        files::replace(&paths.copy, &bytes).map_err(writing(&paths.copy))?;
        self.stored = None;
        self.file()?.rewrite(&bytes).map_err(writing(&paths.state))?;
        self.stored = Some((base, bytes.len()));
        self.is_outdated = false;
        // The copy is read only while the state file is unfinished, so one that stays behind does no harm.
        let _ = files::remove(&paths.copy);
        Ok(())
    }

    /// Backs up what was loaded, once.
    fn back_up(&mut self) -> Result<(), StoreError> {
        if let Some(backup) = &self.paths.backup
            && !self.original.is_empty()
            && !self.is_backed_up
        {
            let original = self.codec.copy_of(&self.original).map_err(writing(backup))?;
            files::replace(backup, &original).map_err(writing(backup))?;
        }
        self.original = Vec::new();
        self.is_backed_up = true;
        Ok(())
    }

    /// Removes the lock info and an empty state file, and then unlocks. In that order, so that it cannot remove the
    /// next holder's files.
    fn release(&mut self) -> Result<(), StoreError> {
        if !std::mem::take(&mut self.locked) {
            return Ok(());
        }
        let Some(file) = &self.file else { return Ok(()) };
        let tidied = files::remove(&self.paths.lock_info).and_then(|()| file.remove_if_empty());
        file.unlock().and(tidied).map_err(writing(&self.paths.lock_info))
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        let _ = self.release();
    }
}

/// What the state file should hold, if `found` is a checkpoint that was cut short.
fn finished_copy(paths: &Paths, found: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
    if found.first() != Some(&UNFINISHED) {
        return Ok(None);
    }
    Ok(Some(files::read(&paths.copy).map_err(reading(&paths.copy))?).filter(|copy| !copy.is_empty()))
}

fn decode(paths: &Paths, codec: &Codec, bytes: &[u8]) -> Result<Decoded, StoreError> {
    codec.decode_stored(bytes, Base::of).map_err(reading(&paths.state))
}

fn replay(paths: &Paths, codec: &Codec, base: &Base) -> Result<Replay, StoreError> {
    match if_found(fs::read(&paths.journal)).map_err(reading(&paths.journal))? {
        Some(journal) => codec.replay_journal(&journal, base).map_err(reading(&paths.journal)),
        None => Ok(Replay::default()),
    }
}

pub(super) fn read_unlocked(paths: &Paths, codec: &Codec) -> Result<(Stored, bool), StoreError> {
    read_steadily(paths, |bytes| {
        let Decoded { state, base, .. } = decode(paths, codec, bytes)?;
        Ok(replay(paths, codec, &base)?.beside(state))
    })
}

pub(super) fn read_checkpoint(paths: &Paths, codec: &Codec) -> Result<State, StoreError> {
    read_steadily(paths, |bytes| Ok(decode(paths, codec, bytes)?.state))
}

/// Reads the state file without the lock, and interprets it. A run may be writing meanwhile, so this is repeated until
/// the file is the same afterwards.
fn read_steadily<T>(paths: &Paths, interpret: impl Fn(&[u8]) -> Result<T, StoreError>) -> Result<T, StoreError> {
    let read = || files::read(&paths.state).map_err(reading(&paths.state));
    let mut found = read()?;
    loop {
        let result = finished_copy(paths, &found).and_then(|finished| interpret(finished.as_ref().unwrap_or(&found)));
        // A pipe can be read only once.
        if paths.state.metadata().is_ok_and(|found| !found.is_file()) {
            return result;
        }
        let again = read()?;
        if again == found {
            return result;
        }
        found = again;
    }
}
