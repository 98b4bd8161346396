//! Finds repeats in the input, and cuts it into blocks. Every constant here shows in the output.

use super::{Repeat, Token};

/// How far back a repeat may begin.
const WINDOW: usize = 32 << 10;
/// Deflate allows three, but Go looks repeats up by their first four bytes.
const SHORTEST: usize = 4;
const LONGEST: usize = 258;
/// A repeat of the shortest length is used only from this near.
const NEAR: usize = 4096;
/// A repeat this long is taken without looking for a longer one at the next byte.
const TAKEN_AT_ONCE: usize = 16;
/// A repeat this long ends the search.
const ENDS_SEARCH: usize = 128;
/// How many earlier places with the same hash are tried.
const CANDIDATES: usize = 128;
const HASH_BITS: u32 = 17;
const HASH_FACTOR: u32 = 0x1e35_a7bd;
const TOKENS_IN_BLOCK: usize = 16 << 10;

/// Calls `write` with the tokens of each block, and with the bytes that they stand for if Go would still have those.
pub(super) fn for_each_block(input: &[u8], mut write: impl FnMut(&[Token], Option<&[u8]>)) {
    let mut history = History::new(input);
    let mut tokens = Vec::new();
    let mut block_start = 0;
    let mut position = 0;
    // The search at `position`, if deciding on the last token has already made it.
    let mut searched = None;
    while position < input.len() {
        let here = searched.take().unwrap_or_else(|| history.longest_repeat(position));
        let next = match here {
            Some(repeat) if repeat.length >= TAKEN_AT_ONCE => {
                history.advance_to(position + 1);
                None
            }
            _ => history.longest_repeat(position + 1),
        };
        match here {
            Some(repeat) if next.is_none_or(|next| next.length <= repeat.length) => {
                tokens.push(Token::Repeat(repeat));
                position += repeat.length;
            }
            _ => {
                tokens.push(Token::Literal(input[position]));
                position += 1;
                searched = Some(next);
            }
        }
        if tokens.len() == TOKENS_IN_BLOCK {
            write(&tokens, history.buffered(block_start, position));
            tokens.clear();
            block_start = position;
        }
    }
    if !tokens.is_empty() {
        history.advance_to(position);
        write(&tokens, history.buffered(block_start, position));
    }
}

/// The places that have been passed, chained by the hash of the four bytes at each.
struct History<'a> {
    input: &'a [u8],
    /// The last place with each hash.
    latest: Vec<Option<usize>>,
    /// For each place in the window, the one before it with the same hash.
    earlier: Vec<Option<usize>>,
    /// How many places have been chained.
    passed: usize,
    /// Go holds two windows of input, and drops the older one when it nears their end. This is where they begin.
    buffer_start: usize,
}

impl<'a> History<'a> {
    fn new(input: &'a [u8]) -> Self {
        Self { input, latest: vec![None; 1 << HASH_BITS], earlier: vec![None; WINDOW], passed: 0, buffer_start: 0 }
    }

    fn buffered(&self, start: usize, end: usize) -> Option<&'a [u8]> {
        (start >= self.buffer_start).then(|| &self.input[start..end])
    }

    /// Chains every place up to and including `position`.
    fn advance_to(&mut self, position: usize) {
        let buffer_end = self.buffer_start + 2 * WINDOW;
        if buffer_end < self.input.len() && position + SHORTEST + LONGEST > buffer_end {
            self.buffer_start += WINDOW;
        }
        for place in self.passed..=position {
            let Some(bytes) = self.input[place..].first_chunk() else { break };
            let hash = u32::from_be_bytes(*bytes).wrapping_mul(HASH_FACTOR) >> (u32::BITS - HASH_BITS);
            self.earlier[place % WINDOW] = self.latest[hash as usize].replace(place);
            self.passed = place + 1;
        }
    }

    /// The longest repeat that is found at `position`, and of equal ones the nearest.
    fn longest_repeat(&mut self, position: usize) -> Option<Repeat> {
        self.advance_to(position);
        let wanted = &self.input[position..self.input.len().min(position + LONGEST)];
        if wanted.len() < SHORTEST {
            return None;
        }
        let oldest = position.saturating_sub(WINDOW).max(self.buffer_start);
        // The link of the place that is a whole window back has just been overwritten, and leads forward.
        let before = |&place: &usize| self.earlier[place % WINDOW].filter(|found| (oldest..place).contains(found));
        let mut best = None;
        let mut to_beat = SHORTEST - 1;
        for place in std::iter::successors(before(&position), before).take(CANDIDATES) {
            if self.input[place + to_beat] != wanted[to_beat] {
                continue;
            }
            let length = self.input[place..].iter().zip(wanted).take_while(|(old, new)| old == new).count();
            let distance = position - place;
            if length > to_beat && (length > SHORTEST || distance <= NEAR) {
                best = Some(Repeat { length, distance });
                to_beat = length;
                if length >= ENDS_SEARCH.min(wanted.len()) {
                    break;
                }
            }
        }
        best
    }
}
