//! Writes each block in the smallest of deflate's three forms: stored, with the fixed codes, or with codes of its own.

use super::huffman::Code;
use super::{Repeat, Token};

const END_OF_BLOCK: usize = 256;
const LITERAL_SYMBOLS: usize = 286;
const DISTANCE_SYMBOLS: usize = 30;
/// The order in which a block gives the lengths of the code that describes its other two.
const LENGTH_ORDER: [usize; 19] = [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];

/// A symbol, and the plain bits that follow its word.
#[derive(Clone, Copy)]
struct Symbol {
    number: usize,
    extra: usize,
    extra_bits: usize,
}

impl Symbol {
    fn plain(number: usize) -> Self {
        Self { number, extra: 0, extra_bits: 0 }
    }

    /// Lengths and distances are written like floating-point numbers, with `precision` bits after the leading one.
    fn ranged(first: usize, value: usize, precision: usize) -> Self {
        let extra_bits = (value.max(1).ilog2() as usize).saturating_sub(precision);
        let number = first + (extra_bits << precision) + (value >> extra_bits);
        Self { number, extra: value % (1 << extra_bits), extra_bits }
    }

    /// A token's symbol in the code for literals and lengths, and that in the code for distances.
    fn of(token: Token) -> (Self, Option<Self>) {
        match token {
            Token::Literal(byte) => (Self::plain(byte.into()), None),
            Token::Repeat(Repeat { length, distance }) => {
                let length = if length == 258 { Self::plain(285) } else { Self::ranged(257, length - 3, 2) };
                (length, Some(Self::ranged(0, distance - 1, 1)))
            }
        }
    }
}

/// The two codes that a block's tokens are written in.
struct Codes {
    literals: Code,
    distances: Code,
}

impl Codes {
    fn fixed() -> Self {
        let lengths = [(144, 8), (112, 9), (24, 7), (8, 8)].map(|(symbols, length)| vec![length; symbols]);
        Self {
            literals: Code::with_lengths(lengths.concat()),
            distances: Code::with_lengths(vec![5; DISTANCE_SYMBOLS]),
        }
    }
}

/// How a block describes codes of its own: their lengths, shortened by runs and written in a third code.
struct Description {
    runs: Vec<Symbol>,
    code: Code,
    /// How many of that code's lengths are written.
    listed: usize,
}

impl Description {
    fn of(codes: &Codes) -> Self {
        let lengths = [codes.literals.used_lengths(), codes.distances.used_lengths()].concat();
        let mut runs = Vec::new();
        for run in lengths.chunk_by(|a, b| a == b) {
            let length = usize::from(run[0]);
            let mut left = run.len();
            if length > 0 {
                runs.push(Symbol::plain(length));
                left -= 1;
            }
            while left >= 3 {
                let (number, least, most, extra_bits) = match (length, left) {
                    (1.., _) => (16, 3, 6, 2),
                    (0, ..=10) => (17, 3, 10, 3),
                    (0, _) => (18, 11, 138, 7),
                };
                let taken = left.min(most);
                runs.push(Symbol { number, extra: taken - least, extra_bits });
                left -= taken;
            }
            runs.extend(std::iter::repeat_n(Symbol::plain(length), left));
        }
        let mut counts = [0; LENGTH_ORDER.len()];
        for symbol in runs.iter() {
            counts[symbol.number] += 1;
        }
        let last = LENGTH_ORDER.iter().rposition(|&symbol| counts[symbol] > 0).unwrap_or(0);
        Self { runs, code: Code::optimal(&counts, 7), listed: (last + 1).max(4) }
    }

    fn bits(&self) -> usize {
        let runs: usize = self.runs.iter().map(|symbol| self.code.length(symbol.number) + symbol.extra_bits).sum();
        5 + 5 + 4 + 3 * self.listed + runs
    }
}

pub(super) struct BlockWriter {
    bytes: Vec<u8>,
    /// The bits that do not fill a byte yet, and how many they are.
    pending: usize,
    pending_bits: usize,
}

impl BlockWriter {
    pub(super) fn after(bytes: Vec<u8>) -> Self {
        Self { bytes, pending: 0, pending_bits: 0 }
    }

    /// All that was written, if the last block was a stored one.
    pub(super) fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// Writes a block that is not the last. It can be stored only if its `bytes` are given.
    pub(super) fn smallest(&mut self, tokens: &[Token], bytes: Option<&[u8]>) {
        let mut literals = [0; LITERAL_SYMBOLS];
        let mut distances = [0; DISTANCE_SYMBOLS];
        let mut extra_bits = 0;
        for (literal, distance) in tokens.iter().copied().map(Symbol::of) {
            literals[literal.number] += 1;
            extra_bits += literal.extra_bits;
            if let Some(distance) = distance {
                distances[distance.number] += 1;
                extra_bits += distance.extra_bits;
            }
        }
        literals[END_OF_BLOCK] = 1;
        if distances == [0; DISTANCE_SYMBOLS] {
            // Go describes no empty code, and counts this distance in the sizes that it compares.
            distances[0] = 1;
        }

        let bits = |codes: &Codes| 3 + codes.literals.cost(&literals) + codes.distances.cost(&distances) + extra_bits;
        let fixed = Codes::fixed();
        let own = Codes { literals: Code::optimal(&literals, 15), distances: Code::optimal(&distances, 15) };
        let description = Description::of(&own);
        let fixed_bits = bits(&fixed);
        let own_bits = bits(&own) + description.bits();
        if let Some(bytes) = bytes
            && bytes.len() <= u16::MAX.into()
            && (bytes.len() + 5) * 8 < fixed_bits.min(own_bits)
        {
            self.stored(bytes, false);
        } else if own_bits < fixed_bits {
            self.bits(0b100, 3);
            self.describe(&own, &description);
            self.tokens(&own, tokens);
        } else {
            self.bits(0b010, 3);
            self.tokens(&fixed, tokens);
        }
    }

    pub(super) fn stored(&mut self, bytes: &[u8], is_last: bool) {
        self.bits(is_last.into(), 3);
        self.bits(0, (8 - self.pending_bits) % 8);
        self.bits(bytes.len(), 16);
        self.bits(bytes.len() ^ 0xffff, 16);
        self.bytes.extend(bytes);
    }

    fn describe(&mut self, codes: &Codes, description: &Description) {
        self.bits(codes.literals.used_lengths().len() - 257, 5);
        self.bits(codes.distances.used_lengths().len() - 1, 5);
        self.bits(description.listed - 4, 4);
        for &symbol in &LENGTH_ORDER[..description.listed] {
            self.bits(description.code.length(symbol), 3);
        }
        for &run in &description.runs {
            self.symbol(&description.code, run);
        }
    }

    fn tokens(&mut self, codes: &Codes, tokens: &[Token]) {
        for (literal, distance) in tokens.iter().copied().map(Symbol::of) {
            self.symbol(&codes.literals, literal);
            if let Some(distance) = distance {
                self.symbol(&codes.distances, distance);
            }
        }
        self.symbol(&codes.literals, Symbol::plain(END_OF_BLOCK));
    }

    fn symbol(&mut self, code: &Code, symbol: Symbol) {
        self.bits(code.word(symbol.number), code.length(symbol.number));
        self.bits(symbol.extra, symbol.extra_bits);
    }

    fn bits(&mut self, value: usize, count: usize) {
        self.pending |= value << self.pending_bits;
        self.pending_bits += count;
        while self.pending_bits >= 8 {
            self.bytes.push(self.pending as u8);
            self.pending >>= 8;
            self.pending_bits -= 8;
        }
    }
}
