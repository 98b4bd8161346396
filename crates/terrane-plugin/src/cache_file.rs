//! Reads and writes the files of caches, whose directories other runs and other users may share.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

/// Who may read a file.
#[derive(Clone, Copy)]
pub enum Readers {
    /// The user who wrote it.
    Owner,
    /// As far as the umask allows, as with the providers beside it.
    Anyone,
}

/// The content of a regular file of at most `largest` bytes. Reading a pipe or a device might never end.
pub fn read(path: &Path, largest: u64) -> Option<Vec<u8>> {
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= largest)?;
    fs::read(path).ok()
}

/// Replaces the file at once, so that another run reads either all of it or what was there before.
pub fn write(path: &Path, parts: &[&[u8]], readers: Readers) -> io::Result<()> {
    let (directory_mode, file_mode) = match readers {
        Readers::Owner => (0o700, 0o600),
        Readers::Anyone => (0o777, 0o666),
    };
    let directory = path.parent().unwrap_or(Path::new("."));
    DirBuilder::new().recursive(true).mode(directory_mode).create(directory)?;
    let mut file = tempfile::Builder::new().permissions(PermissionsExt::from_mode(file_mode)).tempfile_in(directory)?;
    parts.iter().try_for_each(|part| file.write_all(part))?;
    file.persist(path)?;
    Ok(())
}
