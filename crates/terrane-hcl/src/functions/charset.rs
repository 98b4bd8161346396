//! Character encodings by their IANA names.
//!
//! `encoding_rs` follows the web, which reads some names as larger encodings and does not write UTF-16.

use encoding_rs::Encoding;

#[derive(Clone, Copy)]
pub(super) enum Charset {
    /// The first code points of Unicode up to this one, a byte each.
    Truncated(char),
    Utf16 {
        big_endian: bool,
        marked: bool,
    },
    Web(&'static Encoding),
}

impl Charset {
    pub(super) fn named(name: &str) -> Option<Charset> {
        const LATIN_1: &str = "iso-8859-1 iso_8859-1 iso_8859-1:1987 iso-ir-100 latin1 l1 ibm819 cp819 csisolatin1";
        const ASCII: &str = "us-ascii us ansi_x3.4-1968 ansi_x3.4-1986 iso-ir-6 iso646-us ibm367 cp367 csascii";
        const ALIASES: [&str; 7] = ["cs", "latin", "iso_", "iso-ir-", "ms_", "cp866", "cp936"];
        let name = name.trim().to_ascii_lowercase();
        match name.as_str() {
            "utf-16" | "csutf16" => Some(Charset::Utf16 { big_endian: true, marked: true }),
            "utf-16be" | "csutf16be" => Some(Charset::Utf16 { big_endian: true, marked: false }),
            "utf-16le" | "csutf16le" => Some(Charset::Utf16 { big_endian: false, marked: false }),
            name if LATIN_1.split(' ').any(|alias| alias == name) => Some(Charset::Truncated('\u{ff}')),
            name if ASCII.split(' ').any(|alias| alias == name) => Some(Charset::Truncated('\x7f')),
            name => {
                let encoding = Encoding::for_label_no_replacement(name.as_bytes())?;
                let is_alias = !encoding.name().starts_with("windows")
                    && !encoding.name().starts_with("UTF")
                    && ALIASES.iter().any(|prefix| name.starts_with(prefix));
                let exact = encoding.name().eq_ignore_ascii_case(name) && !name.starts_with("x-");
                (exact || is_alias).then_some(Charset::Web(encoding))
            }
        }
    }

    pub(super) fn encode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            Charset::Truncated(last) => text.chars().map(|c| u8::try_from(c).ok().filter(|_| c <= last)).collect(),
            Charset::Utf16 { big_endian, marked } => {
                let units = marked.then_some(0xfeff).into_iter().chain(text.encode_utf16());
                Some(units.flat_map(if big_endian { u16::to_be_bytes } else { u16::to_le_bytes }).collect())
            }
            Charset::Web(encoding) => {
                let (bytes, _, unmappable) = encoding.encode(text);
                (!unmappable && !has_filler(encoding, text)).then(|| bytes.into_owned())
            }
        }
    }

    pub(super) fn decode(self, bytes: &[u8]) -> Option<String> {
        let (encoding, bytes) = match (self, bytes) {
            (Charset::Truncated(last), _) => {
                return bytes.iter().map(|&byte| Some(char::from(byte)).filter(|&c| c <= last)).collect();
            }
            (Charset::Utf16 { marked: true, .. }, [0xff, 0xfe, rest @ ..]) => (encoding_rs::UTF_16LE, rest),
            (Charset::Utf16 { marked: true, .. }, [0xfe, 0xff, rest @ ..]) => (encoding_rs::UTF_16BE, rest),
            (Charset::Utf16 { big_endian: true, .. }, _) => (encoding_rs::UTF_16BE, bytes),
            (Charset::Utf16 { .. }, _) => (encoding_rs::UTF_16LE, bytes),
            (Charset::Web(encoding), _) => (encoding, bytes),
        };
        let text = encoding.decode_without_bom_handling_and_without_replacement(bytes)?;
        (!has_filler(encoding, &text)).then(|| text.into_owned())
    }
}

/// Whether `text` has one of the control characters with which the web fills the gaps in single-byte encodings.
fn has_filler(encoding: &'static Encoding, text: &str) -> bool {
    encoding.is_single_byte() && text.contains(|c| ('\u{80}'..='\u{9f}').contains(&c))
}
