//! One file of a cache: a header of 64 hexadecimal digits, and then its content.

use std::path::PathBuf;

use bytes::Bytes;
use hmac::{Hmac, Mac};
use sha2::Sha256;

use crate::cache_file::{self, Readers};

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

impl Entry {
    pub(crate) fn read(&self) -> Option<Bytes> {
        let file = Bytes::from(cache_file::read(&self.file, LARGEST_FILE)?);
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
        if let Err(error) = cache_file::write(&self.file, &[header.as_bytes(), content], self.readers) {
            tracing::debug!(path = %self.file.display(), %error, "could not write to the cache");
        }
    }
}
