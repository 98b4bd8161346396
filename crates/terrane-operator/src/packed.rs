//! What the operator keeps in Secrets: gzipped JSON, after a line that names the format and its version.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use k8s_openapi::ByteString;
use serde::Serialize;
use serde::de::DeserializeOwned;
use terrane_run::store::{Codec, PackedError, PackedFormat};

/// The limit on the JSON. A Job writes its own report, and must not be able to fill the operator's memory.
const LARGEST: usize = 16 << 20;

pub(crate) trait Packed: Serialize + DeserializeOwned {
    /// The first line, without the version.
    const FORMAT: &str;
    /// The version that is written. Each earlier one is read as this one with fields left out.
    const VERSION: u8;

    fn pack(&self) -> io::Result<ByteString> {
        Codec::default().pack(&format_of::<Self>(), self).map(ByteString)
    }

    fn unpack(bytes: &[u8]) -> io::Result<Self> {
        Codec::default().unpack(&format_of::<Self>(), bytes).map_err(|error| match error {
            PackedError::OtherFormat | PackedError::Newer => {
                io::Error::other(format!("it is not a {} of version {} or earlier", Self::FORMAT, Self::VERSION))
            }
            damaged => io::Error::other(damaged),
        })
    }
}

fn format_of<T: Packed>() -> PackedFormat {
    PackedFormat { heading: T::FORMAT, version: T::VERSION, largest: LARGEST, compact: true }
}

/// About how many bytes `value` adds to something that is packed.
pub(crate) fn packed_size(value: &impl Serialize) -> usize {
    let size = || {
        let json = serde_json::to_vec(value)?;
        // A small value is far below every limit, so it is not compressed just to be measured.
        if json.len() < 64 << 10 {
            return Ok(json.len());
        }
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(&json)?;
        encoder.finish().map(|packed| packed.len())
    };
    size().unwrap_or(usize::MAX)
}
