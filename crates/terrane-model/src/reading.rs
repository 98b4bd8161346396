//! Reading input that may have no end, or may unpack to any size.

use std::io::{self, ErrorKind, Read};

/// The most bytes in a state or a saved plan, once unpacked.
pub const MAX_STORED: usize = 1 << 30;

/// All of `input`, or an error of the kind `FileTooLarge` if it has more than `limit` bytes.
pub fn read_at_most(input: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if input.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
        return Err(io::Error::new(ErrorKind::FileTooLarge, format!("it is larger than {} MiB", limit >> 20)));
    }
    Ok(bytes)
}
