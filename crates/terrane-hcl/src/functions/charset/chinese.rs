//! GBK, GB18030 and HZ, with the tables of GB18030's edition of 2000. The web has moved on to that of 2022.

use std::sync::LazyLock;

use encoding_rs::GB18030;

use super::{Codes, character, first_codes, is_private};

/// The number of the four-byte code for U+10000. The later characters follow it in order.
const FIRST_ASTRAL: u32 = 189_000;

static TWO_BYTES: LazyLock<Codes> = LazyLock::new(|| first_codes(from_pair));

/// The characters below U+10000 that have four bytes, in the order of their codes, which is also their own.
static FOUR_BYTES: LazyLock<Vec<char>> = LazyLock::new(|| {
    let decode = |number| if number == 7457 { Some('\u{1e3f}') } else { character(GB18030, &four_bytes(number)) };
    (0..).map_while(decode).collect()
});

fn from_pair(pair: [u8; 2]) -> Option<char> {
    let is_newer = |c| matches!(c, '\u{1e3f}' | '\u{9fb4}'..='\u{9fbb}' | '\u{fe10}'..='\u{fe19}');
    character(GB18030, &pair).filter(|&c| !is_private(c) && !is_newer(c))
}

fn four_bytes(number: u32) -> [u8; 4] {
    [0x81 + number / 12_600, 0x30 + number / 1260 % 10, 0x81 + number / 10 % 126, 0x30 + number % 10]
        .map(|byte| byte as u8)
}

pub(super) fn gbk(c: char) -> Option<Vec<u8>> {
    if c == '€' { Some(vec![0x80]) } else { Some(TWO_BYTES.get(&c)?.to_vec()) }
}

pub(super) fn gb18030(c: char) -> Option<Vec<u8>> {
    if let Some(pair) = TWO_BYTES.get(&c) {
        return Some(pair.to_vec());
    }
    let number = match u32::from(c).checked_sub(0x10000) {
        Some(astral) => FIRST_ASTRAL + astral,
        // For a private character that has no code, OpenTofu counts on from the last one that has.
        None => {
            let before = FOUR_BYTES.partition_point(|&known| known <= c).checked_sub(1)?;
            before as u32 + (u32::from(c) - u32::from(FOUR_BYTES[before]))
        }
    };
    Some(four_bytes(number).to_vec())
}

pub(super) fn decode(mut bytes: &[u8], has_four_bytes: bool) -> Option<String> {
    let mut text = String::new();
    loop {
        let (next, length) = match *bytes {
            [] => return Some(text),
            [ascii @ ..0x80, ..] => (ascii.into(), 1),
            [0x80, ..] => ('€', 1),
            [a @ ..=0xfe, b @ 0x30..=0x3f, c @ 0x81..=0xfe, d @ 0x30..=0x39, ..] if has_four_bytes => {
                let [a, b, c, d] = [a - 0x81, b - 0x30, c - 0x81, d - 0x30].map(u32::from);
                let number = ((a * 10 + b) * 126 + c) * 10 + d;
                match number.checked_sub(FIRST_ASTRAL) {
                    Some(astral) => (char::from_u32(0x10000 + astral)?, 4),
                    None => (*FOUR_BYTES.get(number as usize)?, 4),
                }
            }
            [lead, trail, ..] => (from_pair([lead, trail])?, 2),
            [_] => return None,
        };
        text.push(next);
        bytes = &bytes[length..];
    }
}

/// HZ writes the pairs of GB2312 as ASCII, between `~{` and `~}`.
fn is_hz_pair([row, cell]: [u8; 2]) -> bool {
    (0x21..0x7e).contains(&row) && (0x21..0x7f).contains(&cell)
}

/// As in OpenTofu, neither a tilde nor the end of the text closes a run of pairs.
pub(super) fn encode_hz(text: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut in_pairs = false;
    for c in text.chars() {
        if c == '~' {
            bytes.extend(b"~~");
            continue;
        }
        if in_pairs == c.is_ascii() {
            bytes.extend(if in_pairs { b"~}" } else { b"~{" });
            in_pairs = !in_pairs;
        }
        if in_pairs {
            bytes.extend(Some(TWO_BYTES.get(&c)?.map(|byte| byte ^ 0x80)).filter(|&pair| is_hz_pair(pair))?);
        } else {
            bytes.push(c as u8);
        }
    }
    Some(bytes)
}

pub(super) fn decode_hz(mut bytes: &[u8]) -> Option<String> {
    let mut text = String::new();
    let mut in_pairs = false;
    while let Some(&first) = bytes.split_off_first() {
        if first == b'~' {
            match bytes.split_off_first()? {
                b'{' => in_pairs = true,
                b'}' => in_pairs = false,
                b'~' => text.push('~'),
                b'\n' => {}
                _ => return None,
            }
        } else if in_pairs {
            let pair = Some([first, *bytes.split_off_first()?]).filter(|&pair| is_hz_pair(pair))?;
            text.push(from_pair(pair.map(|byte| byte | 0x80))?);
        } else {
            text.push(first.is_ascii().then_some(first.into())?);
        }
    }
    Some(text)
}
