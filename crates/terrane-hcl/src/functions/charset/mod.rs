//! Character encodings, with the bytes and the refusals of OpenTofu's.
//!
//! `encoding_rs` supplies the large tables. It follows the web, which reads some names as other encodings, fills the
//! gaps in code pages and often writes other bytes, so it is not used as it is.

mod chinese;
mod code_pages;
mod japanese;
mod names;

use std::collections::HashMap;
use std::sync::LazyLock;

use encoding_rs::{BIG5, EUC_JP, EUC_KR, Encoding, SHIFT_JIS, UTF_16BE, UTF_16LE};

#[derive(Clone, Copy)]
pub(super) enum Charset {
    Ascii,
    /// Latin-1, with these characters for its last bytes, and then these single bytes changed.
    Page(&'static str, &'static [(u8, char)]),
    /// A code page that the web has.
    Web(&'static Encoding),
    Utf8,
    /// Big-endian, unless a byte order mark says otherwise.
    Utf16,
    Utf16BigEndian,
    Utf16LittleEndian,
    ShiftJis,
    EucJp,
    Iso2022Jp,
    EucKr,
    Gbk,
    Gb18030,
    Hz,
    Big5,
}

/// The two bytes of each character that is not ASCII.
type Codes = HashMap<char, [u8; 2]>;

static KOREAN: LazyLock<Codes> = LazyLock::new(|| first_codes(|pair| character(EUC_KR, &pair)));
/// Of two codes for one character, the later one is written.
static TRADITIONAL: LazyLock<Codes> =
    LazyLock::new(|| pairs().filter_map(|pair| Some((character(BIG5, &pair)?, pair))).collect());

impl Charset {
    pub(super) fn named(name: &str) -> Option<Charset> {
        let is_named = |names: &str| names.split(' ').any(|known| known.eq_ignore_ascii_case(name.trim()));
        names::NAMES.iter().find(|(_, names)| is_named(names)).map(|(charset, _)| *charset)
    }

    /// Absent if the encoding lacks one of the characters.
    pub(super) fn encode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            Self::Ascii | Self::Page(..) | Self::Web(_) => {
                let bytes: HashMap<_, _> = self.page().into_iter().zip(0..=u8::MAX).collect();
                text.chars().map(|c| bytes.get(&Some(c)).copied()).collect()
            }
            Self::Utf8 => Some(text.into()),
            Self::Utf16 => Some([0xfeff].into_iter().chain(text.encode_utf16()).flat_map(u16::to_be_bytes).collect()),
            Self::Utf16BigEndian => Some(text.encode_utf16().flat_map(u16::to_be_bytes).collect()),
            Self::Utf16LittleEndian => Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect()),
            Self::ShiftJis => beside_ascii(text, japanese::shift_jis),
            Self::EucJp => beside_ascii(text, japanese::euc),
            Self::Iso2022Jp => japanese::encode_iso_2022(text),
            Self::EucKr => beside_ascii(text, |c| Some(KOREAN.get(&c)?.to_vec())),
            Self::Gbk => beside_ascii(text, chinese::gbk),
            Self::Gb18030 => beside_ascii(text, chinese::gb18030),
            Self::Hz => chinese::encode_hz(text),
            Self::Big5 => beside_ascii(text, |c| Some(TRADITIONAL.get(&c)?.to_vec())),
        }
    }

    /// Absent if the bytes are not text in this encoding.
    pub(super) fn decode(self, bytes: &[u8]) -> Option<String> {
        match self {
            Self::Ascii | Self::Page(..) | Self::Web(_) => {
                let page = self.page();
                bytes.iter().map(|&byte| page[usize::from(byte)]).collect()
            }
            Self::Utf8 => String::from_utf8(bytes.to_vec()).ok(),
            Self::Utf16 => match bytes {
                [0xff, 0xfe, rest @ ..] => text(UTF_16LE, rest),
                [0xfe, 0xff, rest @ ..] | rest => text(UTF_16BE, rest),
            },
            Self::Utf16BigEndian => text(UTF_16BE, bytes),
            Self::Utf16LittleEndian => text(UTF_16LE, bytes),
            Self::ShiftJis => text(SHIFT_JIS, bytes).filter(|text| !text.contains(is_private)),
            Self::EucJp => text(EUC_JP, bytes),
            Self::Iso2022Jp => japanese::decode_iso_2022(bytes),
            Self::EucKr => text(EUC_KR, bytes),
            Self::Gbk => chinese::decode(bytes, false),
            Self::Gb18030 => chinese::decode(bytes, true),
            Self::Hz => chinese::decode_hz(bytes),
            Self::Big5 => text(BIG5, bytes),
        }
    }

    /// The character of each byte in a single-byte encoding.
    fn page(self) -> Vec<Option<char>> {
        let bytes = 0..=u8::MAX;
        match self {
            Self::Page(last, changes) => {
                let first = bytes.map(char::from).take(256 - last.chars().count());
                let mut page: Vec<_> = first.chain(last.chars()).map(Some).collect();
                for &(byte, changed) in changes.iter() {
                    page[usize::from(byte)] = Some(changed);
                }
                page
            }
            // The web fills a page's gaps with these control characters.
            Self::Web(encoding) => {
                bytes.map(|byte| character(encoding, &[byte]).filter(|c| !('\u{80}'..='\u{9f}').contains(c))).collect()
            }
            _ => bytes.map(|byte| byte.is_ascii().then_some(byte.into())).collect(),
        }
    }
}

fn text(encoding: &'static Encoding, bytes: &[u8]) -> Option<String> {
    encoding.decode_without_bom_handling_and_without_replacement(bytes).map(Into::into)
}

/// The character that `bytes` stand for, if they stand for exactly one.
fn character(encoding: &'static Encoding, bytes: &[u8]) -> Option<char> {
    text(encoding, bytes)?.parse().ok()
}

/// The web gives codes that users may define to Unicode's private use area. OpenTofu refuses them.
fn is_private(c: char) -> bool {
    ('\u{e000}'..='\u{f8ff}').contains(&c)
}

/// Every pair of bytes that may be a character, in order.
fn pairs() -> impl DoubleEndedIterator<Item = [u8; 2]> {
    (0x81..=0xfe).flat_map(|lead| (0x40..=0xfe).map(move |trail| [lead, trail]))
}

/// The first pair that `decode` gives each character for.
fn first_codes(decode: impl Fn([u8; 2]) -> Option<char>) -> Codes {
    pairs().rev().filter_map(|pair| Some((decode(pair)?, pair))).collect()
}

/// Writes ASCII as it is, and other characters with `encode`.
fn beside_ascii(text: &str, encode: impl Fn(char) -> Option<Vec<u8>>) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    for c in text.chars() {
        if c.is_ascii() {
            bytes.push(c as u8);
        } else {
            bytes.extend(encode(c)?);
        }
    }
    Some(bytes)
}
