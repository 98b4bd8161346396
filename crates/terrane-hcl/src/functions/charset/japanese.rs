//! Shift_JIS, EUC-JP and ISO-2022-JP. All three write the place of a character in a table with 94 to a row.

use std::sync::LazyLock;

use encoding_rs::{EUC_JP, SHIFT_JIS};

use super::{Codes, character, first_codes, is_private};

const ESCAPE: u8 = 0x1b;
const FIRST_KATAKANA: u32 = 0xff61;

/// JIS X 0208 and JIS X 0212, with the bytes of EUC-JP.
static MAIN: LazyLock<Codes> =
    LazyLock::new(|| first_codes(|pair| character(EUC_JP, &pair).filter(|&c| katakana(c).is_none())));
static SUPPLEMENT: LazyLock<Codes> = LazyLock::new(|| first_codes(|[row, cell]| character(EUC_JP, &[0x8f, row, cell])));

/// What the bytes of ISO-2022-JP mean until the next escape.
#[derive(Clone, Copy, PartialEq)]
enum Table {
    Ascii,
    Katakana,
    Main,
    Supplement,
}

/// The first for each table is the one that is written.
const ESCAPES: [(Table, &[u8]); 6] = [
    (Table::Ascii, b"(B"),
    (Table::Ascii, b"(J"),
    (Table::Katakana, b"(I"),
    (Table::Main, b"$B"),
    (Table::Main, b"$@"),
    (Table::Supplement, b"$(D"),
];

/// The byte of a half-width katakana.
fn katakana(c: char) -> Option<u8> {
    u32::from(c).checked_sub(FIRST_KATAKANA).filter(|&place| place < 63).map(|place| 0xa1 + place as u8)
}

/// Shift_JIS has two rows for each first byte.
fn shifted(place: usize) -> Option<[u8; 2]> {
    let lead = place / 188;
    let trail = place % 188;
    let lead = lead + if lead < 31 { 0x81 } else { 0xc1 };
    let trail = trail + if trail < 63 { 0x40 } else { 0x41 };
    Some([lead.try_into().ok()?, trail.try_into().ok()?])
}

pub(super) fn shift_jis(c: char) -> Option<Vec<u8>> {
    if let Some(byte) = katakana(c) {
        return Some(vec![byte]);
    }
    let [row, cell] = MAIN.get(&c)?.map(|byte| usize::from(byte - 0xa1));
    shifted(row * 94 + cell).map(Vec::from)
}

pub(super) fn euc(c: char) -> Option<Vec<u8>> {
    match (katakana(c), MAIN.get(&c)) {
        (Some(byte), _) => Some(vec![0x8e, byte]),
        (None, Some(pair)) => Some(pair.to_vec()),
        (None, None) => SUPPLEMENT.get(&c).map(|&[row, cell]| vec![0x8f, row, cell]),
    }
}

pub(super) fn encode_iso_2022(text: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut current = Table::Ascii;
    let mut write = |table: Table, code: &[u8]| {
        if table != current {
            bytes.push(ESCAPE);
            bytes.extend(ESCAPES.iter().find(|(named, _)| *named == table).into_iter().flat_map(|found| found.1));
            current = table;
        }
        bytes.extend(code.iter().map(|byte| byte & 0x7f));
    };
    for c in text.chars() {
        if c.is_ascii() {
            write(Table::Ascii, &[c as u8]);
        } else if let Some(byte) = katakana(c) {
            write(Table::Katakana, &[byte]);
        } else {
            write(Table::Main, MAIN.get(&c)?);
        }
    }
    write(Table::Ascii, &[]);
    Some(bytes)
}

pub(super) fn decode_iso_2022(mut bytes: &[u8]) -> Option<String> {
    let mut text = String::new();
    let mut table = Table::Ascii;
    while let Some(&first) = bytes.split_off_first() {
        match (first, table) {
            (0x80.., _) => return None,
            (ESCAPE, _) => {
                (table, bytes) = ESCAPES.iter().find_map(|(table, name)| Some((*table, bytes.strip_prefix(*name)?)))?;
            }
            (_, Table::Ascii) => text.push(first.into()),
            (0x21..0x60, Table::Katakana) => text.push(char::from_u32(FIRST_KATAKANA + u32::from(first - 0x21))?),
            (_, Table::Katakana) => return None,
            (b'\n', _) => {
                text.push('\n');
                table = Table::Ascii;
            }
            _ => {
                // As in OpenTofu, a cell past the end of its row is one in a later row.
                let [row, cell] = [first, *bytes.split_off_first()?].map(|byte| usize::from(byte.wrapping_sub(0x21)));
                let place = row * 94 + cell;
                text.push(if table == Table::Main {
                    character(SHIFT_JIS, &shifted(place)?).filter(|&c| !is_private(c))?
                } else {
                    character(EUC_JP, &[0x8f, (0xa1 + place / 94).try_into().ok()?, 0xa1 + (place % 94) as u8])?
                });
            }
        }
    }
    Some(text)
}
