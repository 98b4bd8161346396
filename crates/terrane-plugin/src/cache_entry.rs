//! One file of a cache: a header of 64 hexadecimal digits, and then its content.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use hmac::{Hmac, Mac};
use sha2::Sha256;

const HEADER_BYTES: usize = 64;
/// The aws provider's schemas have 7 MB.
const LARGEST_FILE: u64 = 256 << 20;

/// The place of one thing in a cache.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) file: PathBuf,
    pub(crate) header: Header,
    pub(crate) readers: Readers,
}

/// What the file must begin with.
#[derive(Clone)]
pub(crate) enum Header {
    /// A digest that says what the content is about.
    Plain(String),
    /// The result of this, once it has been fed with the content too.
    Signature(Box<Hmac<Sha256>>),
}

/// Who may read a file.
#[derive(Clone, Copy)]
pub(crate) enum Readers {
    Owner,
    /// As far as the umask allows, as with the providers beside it.
    Anyone,
}

impl Entry {
    pub(crate) fn read(&self) -> Option<Bytes> {
        // Reading a pipe or a device might never end.
        self.file.metadata().ok().filter(|file| file.is_file() && file.len() <= LARGEST_FILE)?;
        let file = Bytes::from(fs::read(&self.file).ok()?);
        let (header, content) = file.split_at_checked(HEADER_BYTES)?;
        let fits = match &self.header {
            Header::Plain(digest) => header == digest.as_bytes(),
            Header::Signature(signer) => {
                signer.clone().chain_update(content).verify_slice(&hex::decode(header).ok()?).is_ok()
            }
        };
        fits.then(|| file.slice(HEADER_BYTES..))
    }

    pub(crate) fn write(&self, content: &[u8]) {
        let header = match &self.header {
            Header::Plain(digest) => digest.clone(),
            Header::Signature(signer) => hex::encode(signer.clone().chain_update(content).finalize().into_bytes()),
        };
        if let Err(error) = write_atomically(&self.file, &[header.as_bytes(), content], self.readers) {
            tracing::debug!(path = %self.file.display(), %error, "could not write to the cache");
        }
    }
}

/// Replaces the file at once, so that another run reads either all of it or what was there before.
pub(crate) fn write_atomically(path: &Path, parts: &[&[u8]], readers: Readers) -> io::Result<()> {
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
