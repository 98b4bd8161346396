//! What the operator keeps in Secrets: gzipped JSON, after a line that names the format and its version.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use k8s_openapi::ByteString;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The limit on the JSON. A Job writes its own report, and must not be able to fill the operator's memory.
const LARGEST: u64 = 16 << 20;

pub(crate) trait Packed: Serialize + DeserializeOwned {
    /// The first line, without the version.
    const FORMAT: &str;
    /// The version that is written. Each earlier one is read as this one with fields left out.
    const VERSION: u8;

    fn pack(&self) -> io::Result<ByteString> {
        let heading = format!("{} {}\n", Self::FORMAT, Self::VERSION);
        let mut encoder = GzEncoder::new(heading.into_bytes(), Compression::default());
        encoder.write_all(&serde_json::to_vec(self)?)?;
        encoder.finish().map(ByteString)
    }

    fn unpack(bytes: &[u8]) -> io::Result<Self> {
        let mut headings = (1..=Self::VERSION).map(|version| format!("{} {version}\n", Self::FORMAT));
        let body = headings.find_map(|heading| bytes.strip_prefix(heading.as_bytes())).ok_or_else(|| {
            io::Error::other(format!("it is not a {} of version {} or earlier", Self::FORMAT, Self::VERSION))
        })?;
        let mut json = Vec::new();
        GzDecoder::new(body).take(LARGEST).read_to_end(&mut json)?;
        // The parser's message may quote a value.
        serde_json::from_slice(&json)
            .map_err(|error| io::Error::other(format!("it is damaged at byte {}", error.column())))
    }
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
