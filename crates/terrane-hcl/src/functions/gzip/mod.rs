//! The gzip stream that OpenTofu's `base64gzip` writes, byte for byte.
//!
//! Any valid stream unpacks to the same text, but the bytes themselves end up in arguments such as `user_data`, where a
//! difference replaces a server. So this makes the choices that `compress/gzip` makes at its default level in Go 1.25
//! and 1.26, which build OpenTofu 1.11. The formats are those of RFC 1951 and RFC 1952.

mod blocks;
mod huffman;
mod matching;

use self::blocks::BlockWriter;

/// Deflate, with no name, no time and an unknown operating system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];

/// A part of the input, as deflate writes it.
#[derive(Clone, Copy)]
enum Token {
    Literal(u8),
    Repeat(Repeat),
}

/// The `length` bytes that begin `distance` bytes earlier.
#[derive(Clone, Copy)]
struct Repeat {
    length: usize,
    distance: usize,
}

pub(super) fn compress(input: &[u8]) -> Vec<u8> {
    let mut writer = BlockWriter::after(HEADER.to_vec());
    matching::for_each_block(input, |tokens, bytes| writer.smallest(tokens, bytes));
    // OpenTofu flushes and then closes, and each of those writes an empty block.
    writer.stored(&[], false);
    writer.stored(&[], true);

    let mut checksum = flate2::Crc::new();
    checksum.update(input);
    let mut stream = writer.into_bytes();
    stream.extend(checksum.sum().to_le_bytes());
    stream.extend(checksum.amount().to_le_bytes());
    stream
}
