//! Keeps a state that its store will not take.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use terrane_model::{Diagnostic, State, Stored};
use terrane_store::{codec, random_id};

use crate::{Context, private_file};

const FILE: &str = "errored.tfstate";

pub(crate) struct Rescue {
    file: PathBuf,
    /// For when the first place is on the disk that is full.
    spare_directory: PathBuf,
    /// Neither place outlasts the run.
    is_futile: bool,
}

impl Rescue {
    pub(crate) fn of(context: &Context) -> Self {
        let spare_directory = context.directory.join(context.variable("TMPDIR").unwrap_or("/tmp"));
        Self { file: context.directory.join(FILE), spare_directory, is_futile: context.patience.is_some() }
    }

    /// Writes `state` somewhere, and gives the error that says where.
    pub(crate) fn keep(&self, state: &State) -> Diagnostic {
        let beside = || {
            if self.file.exists() {
                fs::rename(&self.file, self.file.with_added_extension("backup"))?;
            }
            write(&self.file, state).map(|()| FILE.to_owned())
        };
        let elsewhere = |_: io::Error| {
            let path = self.spare_directory.join(format!("errored-{}.tfstate", random_id()?));
            write(&path, state).map(|()| path.display().to_string())
        };
        let detail = match (!self.is_futile).then(|| beside().or_else(elsewhere)) {
            None => "The journal has what was saved before the failure, and the next run names the rest.".into(),
            Some(Ok(file)) => format!(
                "The state has been written to {file} instead. Store it with `terrane state push {file}` before the \
                 next apply."
            ),
            Some(Err(error)) => format!(
                "It could not be written to {FILE} either: {error}. The journal has what was saved before the \
                 failure, and the next run names the rest."
            ),
        };
        Diagnostic::error("Failed to persist state to backend", detail)
    }

    /// Fails if there is a [reminder](Self::reminder). Any other state that is stored now would take the serial of the
    /// rescued one, which could then not be pushed.
    pub(crate) fn allow_writing(&self, stored: &Stored) -> Result<(), Diagnostic> {
        self.reminder(stored).map_or(Ok(()), |warning| Err(Diagnostic::error(warning.summary, warning.detail)))
    }

    /// As [`allow_writing`](Self::allow_writing), unless `new` has just what was rescued.
    pub(crate) fn allow_pushing(&self, stored: &Stored, new: &State) -> Result<(), Diagnostic> {
        if self.read().is_some_and(|rescued| rescued.objects == new.objects) {
            Ok(())
        } else {
            self.allow_writing(stored)
        }
    }

    fn read(&self) -> Option<State> {
        codec::decode(&fs::read(&self.file).ok()?).ok()
    }

    /// Warns if an earlier run has left results here that `stored` lacks.
    pub(crate) fn reminder(&self, stored: &Stored) -> Option<Diagnostic> {
        let rescued = self.read()?;
        let follows = rescued.lineage == stored.state.lineage && rescued.serial > stored.state.serial;
        let detail = format!(
            "{FILE} has results of an earlier run that the backend lacks. Store it with `terrane state push {FILE}` \
             before you apply, as what it records would be done again. To forget those results, delete the file."
        );
        (follows && rescued.objects != stored.recover().state.objects)
            .then(|| Diagnostic::warning("A state was not saved", detail))
    }
}

/// Leaves all of the file, durably, or none.
fn write(path: &Path, state: &State) -> io::Result<()> {
    let bytes = codec::encode(state).map_err(io::Error::other)?;
    let written = private_file::write(path, &bytes).and_then(|()| File::open(path)?.sync_all());
    written.inspect_err(|_| drop(fs::remove_file(path)))
}
