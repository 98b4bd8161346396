//! ASCII armor: packets as Base64 between a `BEGIN` and an `END` line (RFC 9580, section 6).

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

use super::Malformed;

/// The packets in `bytes`, which are binary or armored.
pub(super) fn decode_if_armored(bytes: &[u8]) -> Result<Cow<'_, [u8]>, Malformed> {
    // The first byte of a packet always has its highest bit set.
    if bytes.first().is_some_and(|first| !first.is_ascii()) {
        Ok(bytes.into())
    } else {
        decode(&String::from_utf8_lossy(bytes)).map(Cow::Owned)
    }
}

/// The packets in the first armored block of `text`. OpenTofu reads no further blocks either.
pub(super) fn decode(text: &str) -> Result<Vec<u8>, Malformed> {
    let (_, block) = text.split_once("-----BEGIN PGP ").ok_or(Malformed("it has no line -----BEGIN PGP"))?;
    let (block, _) = block.split_once("-----END PGP ").ok_or(Malformed("it has no line -----END PGP"))?;
    let after_headers = block.lines().skip(1).map(str::trim).skip_while(|line| line.contains(':'));
    // A line that begins with = has the CRC-24, which section 6.1 says not to check.
    let base64: String = after_headers.take_while(|line| !line.starts_with('=')).collect();
    BASE64_STANDARD_NO_PAD.decode(base64.trim_end_matches('=')).map_err(|_| Malformed("its armor is not Base64"))
}
