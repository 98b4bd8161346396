//! Reads and edits a state by itself, without providers and without the modules that the root calls.

use std::path::PathBuf;
use std::sync::Arc;

use terrane_engine::{Divergence, Merged, Side, next_version, object_key};
use terrane_model::{Diagnostic, Diagnostics, ObjectAddr, Record, Recovered, State, Store, StoreError, Stored};
use terrane_store::{Backend, Codec, Intent, Local};

use crate::backend::{back_up, back_up_displaced_state, encoded};
use crate::locking::with_lock;
use crate::rescue::Rescue;
use crate::{BackendChoice, Backup, Locking, StateContext, StateFile, StateFiles, surgery};

/// The state of one workspace.
pub struct StateAccess<'a> {
    context: &'a StateContext,
    choice: BackendChoice,
    workspace: String,
    files: StateFiles,
    /// For the files that `files` names.
    codec: Codec,
}

impl<'a> StateAccess<'a> {
    /// Reaches no backend yet.
    pub fn new(context: &'a StateContext, choice: BackendChoice, workspace: &str) -> Self {
        let codec = context.files.codec(context, &choice, context.codec());
        Self { context, choice, workspace: workspace.into(), files: context.files.clone(), codec }
    }

    /// The state in the file `path`, for objects to be moved to. Absent if that is this state's own file.
    pub async fn other(&self, path: PathBuf, backup: Backup) -> Result<Option<Self>, Diagnostic> {
        let context = self.context;
        let other = Local::at(context.environment.directory.join(&path));
        let files = StateFiles { state: Some(path), state_out: None, backup, overrules_backend: true };
        if let Some(own) = self.find_backend().await?.0.file() {
            if other.is_at(own) {
                return Ok(None);
            }
            files.check_backup_spares(context, &Local::at(own))?;
            self.files.check_backup_spares(context, &other)?;
            self.files.check_backups_differ(context, &files)?;
        }
        let codec = files.codec(context, &self.choice, &self.codec);
        Ok(Some(Self { context, choice: self.choice.clone(), workspace: self.workspace.clone(), files, codec }))
    }

    async fn find_backend(&self) -> Result<(Arc<dyn Backend>, Option<Diagnostic>), Diagnostic> {
        let backend = match self.files.overruling(self.context, &self.codec) {
            Some(file) => file,
            None => self.choice.open(self.context, &self.workspace).await?,
        };
        self.files.redirect(self.context, &self.codec, backend)
    }

    async fn backend(&self) -> Result<Arc<dyn Backend>, Diagnostic> {
        let (backend, warning) = self.find_backend().await?;
        self.context.warn(warning);
        Ok(backend)
    }

    /// The state with what its journal adds. It takes no lock, and [warns](StateContext::take_warnings) of results that
    /// the state lacks.
    pub async fn read(&self) -> Result<State, Diagnostics> {
        let backend = self.backend().await?;
        let (stored, diverged) = backend.read_diverged().await.map_err(Diagnostic::from)?;
        self.context.warn(Rescue::of(self.context, &backend, &self.workspace).unsaved_warning(&stored, diverged));
        if !diverged {
            return Ok(stored.recover().state);
        }
        self.context.warn(diverged_journal_warning(&Divergence::of(&stored, true)));
        Ok(stored.state)
    }

    /// Locks the state, lets `edit` change it, and stores the result unless `edit` fails. A lasting backup is kept.
    ///
    /// The serial grows if the content has changed. `edit` may raise it further, or give another lineage.
    pub async fn edit<T>(
        &self,
        locking: Locking,
        edit: impl FnOnce(&mut State) -> Result<T, Diagnostic>,
    ) -> Result<T, Diagnostics> {
        Ok(self.rewrite(locking, async |state: &mut State| edit(state)).await?)
    }

    /// As [`edit`](Self::edit), for this state and `other` together. That is stored first, so a failure in between
    /// leaves what has moved there in both.
    pub async fn edit_with<T>(
        &self,
        other: &Self,
        locking: Locking,
        edit: impl FnOnce(&mut State, &mut State) -> Result<T, Diagnostic>,
    ) -> Result<T, Diagnostics> {
        let both = async |own: &mut State| other.rewrite(locking, async |theirs: &mut State| edit(own, theirs)).await;
        Ok(self.rewrite(locking, both).await?)
    }

    async fn rewrite<T>(
        &self,
        locking: Locking,
        edit: impl AsyncFnOnce(&mut State) -> Result<T, Diagnostic>,
    ) -> Result<T, Diagnostic> {
        let rewrite = async |store: &mut dyn Store, rescue: &Rescue| {
            let stored = rescue.load(store).await?;
            for file in rescue.allow_writing(&stored)? {
                rescue.note_stored(&file);
            }
            let Recovered { state: old, interrupted, .. } = stored.recover();
            let mut state = old.clone();
            let result = edit(&mut state).await?;
            // A local store makes the backup that the caller has chosen, but only of the checkpoint.
            if self.files.backup == Backup::Beside || rescue.backend.file().is_none() || !stored.journal.is_empty() {
                self.back_up_state(rescue, &old, &state)?;
            }
            let wanted = state.serial;
            advance_serial(&stored.state, &mut state, wanted)?;
            store.checkpoint(&state, &interrupted).await?;
            Ok(result)
        };
        self.locked(locking, rewrite).await
    }

    /// Holds the lock while `work` is done, which may read the state.
    pub async fn while_locked<T>(&self, locking: Locking, work: impl Future<Output = T>) -> Result<T, Diagnostic> {
        let (backend, _) = self.find_backend().await?;
        with_lock(self.context, &*backend, locking, async |_: &mut dyn Store| Ok(work.await)).await
    }

    /// Locks the state and replaces it by `file`. Without `force`, that must descend from it, journal included, and a
    /// rescued state is merged instead. Gives the differences of such a merge.
    pub async fn push(
        &self,
        locking: Locking,
        file: StateFile,
        force: bool,
    ) -> Result<Option<Divergence>, Diagnostics> {
        let push = async |store: &mut dyn Store, rescue: &Rescue| {
            let stored = if force {
                self.load_even_if_damaged(store, rescue).await?
            } else {
                let (stored, diverged) = store.load_diverged().await?;
                rescue.check_origin(&file, &stored)?;
                // Merging the file a second time would bring back what later runs have deleted.
                if rescue.is_stored(&file) && file.state.lineage == stored.state.lineage {
                    let detail = format!("The results in {} were stored before, so nothing has changed.", file.name);
                    self.context.warn(Some(Diagnostic::warning("The state was not pushed", detail)));
                    return Ok(None);
                }
                if rescue.is_rescued(&file, &stored)
                    && let Some(divergence) = file.compare(&stored, diverged)
                {
                    check_no_conflict(&divergence, &file)?;
                    self.merge(store, rescue, &stored, divergence.clone(), Some(&file)).await?;
                    return Ok(Some(divergence));
                }
                let stored = if diverged { rescue.load(store).await? } else { stored };
                for file in rescue.allow_writing(&stored)? {
                    rescue.note_stored(&file);
                }
                check_nothing_is_forgotten(&stored.state, &stored.recover(), &file.state)?;
                stored
            };
            let Recovered { state: old, mut interrupted, .. } = stored.recover();
            let mut state = old.clone();
            surgery::replace(&mut state, file.state.clone(), force)?;
            // The given state may have the result that the journal lacks.
            let is_replaced = |addr: &ObjectAddr| {
                identity_at(&old, addr).zip(identity_at(&state, addr)).is_some_and(|(old, new)| old != new)
            };
            interrupted.retain(|begun| !(begun.replaces && is_replaced(&begun.object)));
            self.back_up_state(rescue, &old, &state)?;
            advance_serial(&stored.state, &mut state, file.state.serial)?;
            store.checkpoint(&state, &interrupted).await?;
            if rescue.is_rescued(&file, &stored) {
                rescue.note_stored(&file);
            }
            Ok(None)
        };
        Ok(self.locked(locking, push).await?)
    }

    /// Locks the state, and compares it with the results of an interrupted run: those in `given`, or else in a rescued
    /// state in the directory or in the journal. `decide` is told the name of such a file. If it says yes, the state
    /// gets what was chosen, and those results are done with.
    pub async fn recover(
        &self,
        locking: Locking,
        given: Option<StateFile>,
        decide: impl AsyncFnOnce(&mut Divergence, Option<&str>) -> Result<bool, Diagnostic>,
    ) -> Result<(), Diagnostics> {
        let recover = async |store: &mut dyn Store, rescue: &Rescue| {
            let (stored, diverged) = store.load_diverged().await?;
            let of_journal = Divergence::of(&stored, diverged);
            let is_given = given.is_some();
            if let Some(file) = &given {
                rescue.check_origin(file, &stored)?;
            }
            let files = given.map_or_else(|| rescue.waiting(&stored), |file| vec![file]);
            let mut all: Vec<_> =
                files.iter().filter_map(|file| Some((file.compare(&stored, diverged)?, Some(file)))).collect();
            // A file without unsaved objects may still have deletes and outputs. It is offered only once the journal
            // has no results left.
            all.retain(|(divergence, file)| {
                let is_last = of_journal.differences.is_empty() && file.is_some_and(StateFile::has_journal);
                is_given || diverged || is_last || divergence.has_unsaved_results()
            });
            all.sort_by_key(|(divergence, _)| !divergence.has_unsaved_results());
            let (mut divergence, file) = all.into_iter().next().unwrap_or((of_journal, None));
            if is_given
                && file.is_none()
                && let Some(given) = files.first()
            {
                let detail = format!("The journal comes first. Run the command again for {}.", given.name);
                self.context.warn(Some(Diagnostic::warning("A state was not saved", detail)));
            }

            let has_work = file.is_some() || !stored.journal.is_empty();
            if decide(&mut divergence, file.map(|file| &*file.name)).await? && has_work {
                self.merge(store, rescue, &stored, divergence, file).await?;
            } else if file.is_none() {
                self.context.warn(rescue.unsaved_warning(&stored, diverged));
            }
            Ok(())
        };
        Ok(self.locked(locking, recover).await?)
    }

    /// Stores what was chosen of `divergence`, which compares `stored` with `file` or else with its own journal.
    async fn merge(
        &self,
        store: &mut dyn Store,
        rescue: &Rescue,
        stored: &Stored,
        divergence: Divergence,
        file: Option<&StateFile>,
    ) -> Result<(), Diagnostic> {
        let Merged { mut state, rejected, open, .. } = divergence.resolve()?;
        self.back_up_state(rescue, &stored.state, &state)?;
        advance_serial_after_merge(&stored.state, &mut state, file.map_or(0, |file| file.state.serial))?;
        let stem = format!("rejected-{}-{}", self.workspace, stored.state.serial);
        let rejected_file =
            rejected.map(|state| back_up_displaced_state(self.context, &self.workspace, &stem, &state)).transpose()?;
        store.checkpoint(&state, &open).await?;
        if let Some(file) = file {
            rescue.note_stored(file);
        }
        self.context.warn(rejected_file.map(|path| {
            let detail = format!(
                "{} lists them. One whose id the state still has may be a second record of a managed object, and must \
                 not be deleted. Nothing manages the others any more.",
                path.display()
            );
            Diagnostic::warning("Some objects were given up", detail)
        }));
        let journal = open.into_iter().map(Record::Begin).collect();
        self.context.warn(rescue.unsaved_warning(&Stored { state, journal }, false));
        Ok(())
    }

    /// Loads what a forced push replaces. A state or a journal that cannot be used is backed up as it is, unless
    /// it is only that the key is wrong.
    async fn load_even_if_damaged(&self, store: &mut dyn Store, rescue: &Rescue) -> Result<Stored, Diagnostic> {
        match store.load().await {
            Err(StoreError::Read { .. } | StoreError::Diverged { .. }) => {}
            loaded => return Ok(loaded?),
        }
        let bytes = store.load_bytes().await?;
        let back_up_as_it_is = |ending, bytes: &[u8]| {
            let copy = self.context.codec().copy_of(bytes);
            self.back_up(rescue, ending, &copy.map_err(|why| Diagnostic::from_error("Failed to keep a backup", &why))?)
        };
        for journal in &bytes.journals {
            back_up_as_it_is("journal.backup", journal)?;
        }
        let state = self
            .context
            .codec()
            .decode_state(&bytes.state)
            .or_else(|_| back_up_as_it_is("backup", &bytes.state).map(|()| State::default()))?;
        Ok(Stored { state, journal: Vec::new() })
    }

    fn back_up_state(&self, rescue: &Rescue, old: &State, new: &State) -> Result<(), Diagnostic> {
        if old.same_content(new) || old.same_content(&State::default()) {
            return Ok(());
        }
        self.back_up(rescue, "backup", &encoded(self.context.codec(), old)?)
    }

    fn back_up(&self, rescue: &Rescue, ending: &str, bytes: &[u8]) -> Result<(), Diagnostic> {
        back_up(self.context, &*rescue.backend, &self.workspace, ending, bytes).map(drop)
    }

    async fn locked<T>(
        &self,
        locking: Locking,
        work: impl AsyncFnOnce(&mut dyn Store, &Rescue) -> Result<T, Diagnostic>,
    ) -> Result<T, Diagnostic> {
        let context = self.context;
        let backend = self.backend().await?;
        context.warn(backend.admit(Intent::Edit).await?);
        let rescue = Rescue::of(context, &backend, &self.workspace);
        with_lock(context, &*backend, locking, async |store: &mut dyn Store| work(store, &rescue).await).await
    }
}

/// Warns of the results in a journal that another tool's write has overtaken.
fn diverged_journal_warning(divergence: &Divergence) -> Option<Diagnostic> {
    const LISTED: usize = 10;
    let lacking = divergence.differences.iter().filter(|difference| difference.choice != Some(Side::State));
    let mut names: Vec<_> = lacking.map(|difference| difference.instance.to_string()).collect();
    if names.len() > LISTED {
        let rest = names.split_off(LISTED).len();
        names.push(format!("and {rest} more"));
    }
    let detail = format!(
        "Another tool has written the state since an interrupted run, whose results for these are only in the journal \
         and are left out here: {}. `terrane state recover` shows the difference and resolves it.",
        names.join(", ")
    );
    (!names.is_empty()).then(|| Diagnostic::warning("The state and its journal disagree", detail))
}

fn check_no_conflict(divergence: &Divergence, file: &StateFile) -> Result<(), Diagnostic> {
    let conflicts: String =
        divergence.conflicts().map(|it| format!("  {}: {}\n", it.instance, it.description)).collect();
    if conflicts.is_empty() {
        return Ok(());
    }
    let detail = format!(
        "The state may have changed since {name} was written, and the two disagree:\n\n{conflicts}\nChoose with \
         `terrane state recover {name}`, where that file is the journal. Nothing has changed.",
        name = file.name
    );
    Err(Diagnostic::error("Failed to write state", detail))
}

fn identity_at(state: &State, addr: &ObjectAddr) -> Option<(String, String)> {
    state.objects.get(addr).map(|object| object_key(addr, object))
}

/// Fails if `new` lacks a result that only the journal after `checkpoint` has.
fn check_nothing_is_forgotten(checkpoint: &State, recovered: &Recovered, new: &State) -> Result<(), Diagnostic> {
    let is_forgotten = |addr: &&ObjectAddr| {
        let [before, journalled, pushed] = [checkpoint, &recovered.state, new]
            .map(|state| state.objects.get(*addr).map(|object| object.untyped_attributes()));
        if journalled.is_none() || pushed == journalled {
            return false;
        }
        // An operation that has no end in the journal may have given a rescued state another object.
        let is_open = recovered.interrupted.iter().any(|begun| begun.object == **addr);
        let is_another = identity_at(new, addr) != identity_at(&recovered.state, addr);
        pushed.is_none() || pushed == before || (is_another && !is_open)
    };
    recovered.replayed.iter().filter(|addr| addr.deposed.is_none()).find(is_forgotten).map_or(Ok(()), |addr| {
        let detail = format!(
            "The given state lacks {addr} as an interrupted run has left it in the journal. Pull the state again, or \
             use -force to forget that object."
        );
        Err(Diagnostic::error("Failed to write state", detail))
    })
}

/// Makes `state` the successor of `stored`, with a serial of at least `wanted`. One of another lineage starts anew.
fn advance_serial(stored: &State, state: &mut State, wanted: u64) -> Result<(), StoreError> {
    if state.lineage == stored.lineage || state.lineage.is_empty() {
        next_version(stored, state)?;
    }
    state.serial = state.serial.max(wanted);
    Ok(())
}

/// Like [`advance_serial`], for a state that was merged with one of the serial `rescued`. If the merge changed nothing,
/// that serial is ignored.
pub(crate) fn advance_serial_after_merge(stored: &State, state: &mut State, rescued: u64) -> Result<(), StoreError> {
    let is_same = state.lineage == stored.lineage && state.same_content(stored);
    advance_serial(stored, state, if is_same { 0 } else { rescued })
}
