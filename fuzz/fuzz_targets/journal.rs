//! The journal: any bytes are refused or replayed, and what was replayed reads back the same after it is written again.
//!
//! An input is tried as it is, and with its checksums made right, without which no change would get past them.

#![no_main]

// The module is private, and its crate brings every backend's client with it.
#[path = "../../crates/terrane-store/src/codec/journal.rs"]
#[allow(dead_code, reason = "only reading and writing are fuzzed")]
mod journal;

use journal::Base;
use terrane_model::State;

fn with_right_checksums(input: &str) -> String {
    let mend = |(place, line): (usize, &str)| match line.split_once(' ') {
        Some((_, json)) if place > 0 => format!("{:08x} {json}\n", crc32fast::hash(json.as_bytes())),
        _ => format!("{line}\n"),
    };
    input.lines().enumerate().map(mend).collect()
}

fn check(bytes: &[u8]) {
    let stored = Base::of(&State::default(), b"");
    let Ok(found) = journal::replay(bytes, &stored) else { return };
    let found = found.beside(State::default());
    let rewritten = journal::rewritten(&found, &stored).expect("what was read can be written");
    let again = journal::replay(rewritten.as_bytes(), &stored).expect("what was written can be read");
    let again = again.beside(State::default());
    assert_eq!((again.0.journal, again.1), (found.0.journal, found.1));
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    check(input);
    check(with_right_checksums(&String::from_utf8_lossy(input)).as_bytes());
});
