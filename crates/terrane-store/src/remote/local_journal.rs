//! The journal of a backend that cannot hold one: a file in the working directory's `.terraform`.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::local::files;

pub(super) struct LocalJournal {
    path: PathBuf,
    /// Open while the file is known to hold all that the journal does.
    file: Option<File>,
    /// Whether there may be a file.
    exists: bool,
}

impl LocalJournal {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, file: None, exists: false }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Whether there may be a file.
    pub(super) fn exists(&self) -> bool {
        self.exists
    }

    /// The content of the file, which is empty if there is none.
    pub(super) async fn read(&mut self) -> io::Result<Vec<u8>> {
        let path = self.path.clone();
        let bytes = blocking(move || if path.exists() { files::read(&path) } else { Ok(Vec::new()) }).await?;
        self.file = None;
        self.exists = !bytes.is_empty();
        Ok(bytes)
    }

    /// Makes the file hold `earlier` and then `line`, durably.
    pub(super) async fn append(&mut self, earlier: &str, line: &str) -> io::Result<()> {
        let Some(mut file) = self.file.take() else { return self.replace([earlier, line].concat()).await };
        let line = line.to_owned();
        let append = move || file.write_all(line.as_bytes()).and_then(|()| file.sync_data()).map(|()| file);
        self.file = Some(blocking(append).await?);
        Ok(())
    }

    /// Makes `text` the whole content of the file, durably.
    pub(super) async fn replace(&mut self, text: String) -> io::Result<()> {
        let path = self.path.clone();
        self.file = None;
        self.exists = true;
        self.file = Some(blocking(move || files::replace(&path, text.as_bytes())).await?);
        Ok(())
    }

    /// Removes the file, durably.
    pub(super) async fn remove(&mut self) -> io::Result<()> {
        let path = self.path.clone();
        self.file = None;
        if self.exists && path.exists() {
            blocking(move || files::remove(&path).and_then(|()| files::sync_directory_of(&path))).await?;
        }
        self.exists = false;
        Ok(())
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
